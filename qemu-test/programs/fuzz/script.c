// SPDX-License-Identifier: MIT OR Apache-2.0
/* Sound scripts, from which the mutations start. */
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"

#define IOCTL(op, request, type, weight) \
	[OP_##op] = { #request, sizeof(struct pmu_notify_##type), PMU_NOTIFY_IOC_##request, weight }
#define OTHER(op, name, size, weight) [OP_##op] = { name, size, 0, weight }
#define SIZE_OF(member) sizeof(((union argument *)0)->member)

const struct op_info ops[OPS] = {
	IOCTL(INFO, INFO, info, 1),
	IOCTL(CONFIGURE, CONFIGURE, config, 3),
	IOCTL(START, START, call, 12),
	IOCTL(STOP, STOP, counts, 7),
	IOCTL(COUNTS, READ, counts, 6),
	IOCTL(RESET, RESET, call, 4),
	IOCTL(SET_PERIOD, SET_PERIOD, period, 4),
	IOCTL(SET_BUDGET, SET_BUDGET, budget, 4),
	IOCTL(STATS, STATS, stats, 4),
	IOCTL(TEARDOWN, TEARDOWN, call, 1),
	IOCTL(LEAVE, LEAVE, call, 1),
	IOCTL(ATTACH, ATTACH, attach, 2),
	IOCTL(RESULT, RESULT, result, 4),
	IOCTL(MARKERS, MARKERS, markers, 1),
	IOCTL(SET_NAME, SET_NAME, name, 2),
	OTHER(UNKNOWN_IOCTL, "ioctl", SIZE_OF(request), 1),
	OTHER(MMAP, "mmap", SIZE_OF(mmap), 5),
	OTHER(READ, "read", SIZE_OF(read), 9),
	OTHER(POLL, "poll", SIZE_OF(poll), 5),
	OTHER(REMAP, "remap", 0, 2),
	OTHER(SCRIBBLE, "scribble", 0, 2),
	OTHER(ASYNC, "async", 0, 1),
	OTHER(REOPEN, "reopen", 0, 1),
	OTHER(WORK, "work", 0, 10),
	OTHER(EXEC, "exec", 0, 0),
};

static void fill_config(struct step *step, bool privileged, bool for_regions)
{
	/* Now and then it asks for more than it may have. */
	bool bold = privileged || one_in(8);
	uint32_t target = for_regions ? 2 + below(2) : below(bold ? 4 : 2);
	unsigned int with = (for_regions ? WITH_TIMES : WITH_PERIODS | WITH_SIGNALS) | (bold ? WITH_KERNEL : 0);
	struct recipe recipe = random_recipe(target, with);
	struct pmu_notify_config *config = &step->argument.config;

	*config = recipe.config;
	config->events = POINTER_GOOD;
	config->cpus = config->cpus_size ? POINTER_GOOD : POINTER_NULL;
	step->cpus = recipe.cpus;
	for (size_t i = 0; i < STEP_EVENTS; i++)
		step->events[i] = recipe.events[i % config->nr_events];
	if (target <= PMU_NOTIFY_TARGET_PROCESS && one_in(3))
		config->pid = PID_SELF + below(PIDS_END - PID_SELF);
	if (target == PMU_NOTIFY_TARGET_PROCESS && bold && one_in(3))
		config->call.flags |= PMU_NOTIFY_CONFIG_CHILDREN;
	if (one_in(12))
		config->call.flags |= PMU_NOTIFY_CONFIG_WITHIN;
	if (target > PMU_NOTIFY_TARGET_PROCESS && one_in(8))
		config->delivery = PMU_NOTIFY_DELIVERY_KERNEL;
	if (config->delivery == PMU_NOTIFY_DELIVERY_WAKE && one_in(3)) {
		config->call.flags |= PMU_NOTIFY_CONFIG_EVENTFD;
		config->eventfd = one_in(10) ? FD_DEVICE : FD_EVENTFD;
	}
}

static void fill_attach(struct step *step)
{
	step->argument.attach = ARGUMENT(attach, .call.flags = PICK(0, 0, 1, 3, 5, 7),
					 .regions = POINTER_GOOD, .nr_regions = PICK(1, 1, 1, 2, 2, 3, 10),
					 .region_size = sizeof(struct pmu_notify_region),
					 .max_sleepers = PICK(0, 1, 16, 16));
	if (step->argument.attach.call.flags)
		step->argument.attach.pid = PICK(0, 0, PID_SELF, PID_CHILD);
	/* A tree takes as long as thousands of calls. */
	random_details(&step->argument.attach, one_in(4), one_in(30));
	for (size_t i = 0; i < STEP_PLACES; i++) {
		struct pmu_notify_region *region = &step->places[i].region;

		step->places[i] = random_place(one_in(2));
		if (one_in(12) && place_in_program(&step->places[i]))
			region->costs = PICK(POINTER_NULL, POINTER_GOOD);
		if (step->argument.attach.nr_regions > 3 || one_in(8))
			region->flags |= PMU_NOTIFY_REGION_OPTIONAL;
		region->begin.name = region->begin.name_size ? POINTER_GOOD : POINTER_NULL;
		region->end.name = region->end.name_size ? POINTER_GOOD : POINTER_NULL;
	}
}

static struct step step_of(enum op op, unsigned int file, bool privileged)
{
	struct step step = { .op = op, .file = file, .pointer = POINTER_GOOD, .seed = random_word() };
	union argument *a = &step.argument;
	size_t page = getpagesize();

	if (IS_IOCTL(op))
		a->call.size = ops[op].size;
	if (one_in(op == OP_WORK ? 6 : 60))
		step.caller = below(CALLERS);
	switch (op) {
	case OP_CONFIGURE:
		fill_config(&step, privileged, false);
		break;
	case OP_START:
		a->call.flags = PICK(0, 0, 0, 0, 1, 1, 2, 3);
		break;
	case OP_SET_PERIOD:
		a->period.counter = PICK(0, 0, 1);
		a->period.period = PICK(1, 5, 500000, 1000000, 20000000);
		break;
	case OP_SET_BUDGET:
		a->budget.overflows = PICK(0, 1, 2, 100);
		break;
	case OP_STATS:
		a->stats.counter = PICK(0, 1, PMU_NOTIFY_ALL_COUNTERS);
		break;
	case OP_ATTACH:
		fill_attach(&step);
		break;
	case OP_RESULT:
		a->result = ARGUMENT(result, .region = PICK(0, 0, 1), .counter = PICK(0, 0, 1),
				     .buckets = POINTER_GOOD, .max_buckets = PICK(0, 1, 4, 1000),
				     .group = PICK(0, 0, 0, 1, PMU_NOTIFY_GROUP_OTHER));
		if (one_in(2))
			break;
		a->call.flags = PICK(PMU_NOTIFY_LIST_GROUPS, PMU_NOTIFY_LIST_WORST, PMU_NOTIFY_LIST_NODES);
		a->result.items = POINTER_GOOD;
		a->result.item_size = PICK(32, sizeof(struct pmu_notify_worst), 1000);
		a->result.max_items = PICK(0, 1, 8);
		break;
	case OP_MARKERS:
		a->markers = ARGUMENT(markers, .names = POINTER_GOOD, .max_names = PICK(0, 1, 64));
		break;
	case OP_SET_NAME:
		sprintf((char *)a->name.name, "fuzz-%lu", below(3));
		break;
	case OP_UNKNOWN_IOCTL:
		a->request = PICK(_IO(PMU_NOTIFY_IOC_TYPE, below(256)), random_word());
		break;
	case OP_MMAP:
		a->mmap.offset = PICK(PMU_NOTIFY_MMAP_TAILS, PMU_NOTIFY_MMAP_RINGS);
		a->mmap.size = page * PICK(1, 1, 2, 8);
		a->mmap.rights = PICK(PROT_READ, PROT_READ, PROT_READ | PROT_WRITE);
		a->mmap.flags = MAP_SHARED;
		break;
	case OP_READ:
		a->read.size = PICK(8, 24, 48, 100, page, page, 8 * page);
		a->read.blocks = one_in(20);
		break;
	case OP_POLL:
		a->poll.events = POLLIN;
		a->poll.uses_epoll = one_in(5);
		break;
	default:
		break;
	}
	return step;
}

/* It is most likely for a file that the script already uses. */
struct step random_step(const struct script *script, bool privileged)
{
	unsigned int file = below(FILES), total = 0, op = 0;

	if (script->length && !one_in(16))
		file = script->steps[below(script->length)].file;
	/* An exec takes as long as a hundred calls. */
	if (one_in(500))
		return step_of(OP_EXEC, file, privileged);
	for (size_t i = 0; i < OPS; i++)
		total += ops[i].weight;
	for (unsigned int lot = below(total); lot >= ops[op].weight; op++)
		lot -= ops[op].weight;
	return step_of(op, file, privileged);
}

/* A full script loses its last step. */
void script_insert_step(struct script *script, const struct step *step, unsigned int at)
{
	if (at >= MAX_STEPS)
		return;
	if (script->length < MAX_STEPS)
		script->length++;
	memmove(&script->steps[at + 1], &script->steps[at], (script->length - 1 - at) * sizeof(*step));
	script->steps[at] = *step;
}

void script_generate(struct script *script, bool privileged)
{
	struct step *steps = script->steps;
	unsigned int length = 16 + below(MAX_STEPS - 16);

	script->length = 0;
	for (unsigned int file = 0, files = PICK(1, 1, 1, 2); file < files; file++) {
		steps[script->length++] = step_of(OP_CONFIGURE, file, privileged);
		if (steps[script->length - 1].argument.call.flags & PMU_NOTIFY_CONFIG_WITHIN) {
			steps[script->length++] = step_of(OP_ATTACH, file, privileged);
		} else if (privileged && one_in(3)) {
			fill_config(&steps[script->length - 1], privileged, true);
			steps[script->length++] = step_of(OP_ATTACH, file, privileged);
		}
		steps[script->length++] = step_of(OP_START, file, privileged);
	}
	for (; script->length < length; script->length++)
		steps[script->length] = random_step(script, privileged);
}

/* As offset:value, in hexadecimal, for each 32 bits that are not zero. */
static void print_words(const char *title, const void *bytes, size_t size)
{
	printf(" %s{", title);
	for (size_t at = 0; at < size; at += 4) {
		uint32_t word;

		memcpy(&word, bytes + at, sizeof(word));
		if (word)
			printf(" %zx:%x", at, word);
	}
	printf(" }");
}

void step_print(const struct step *step)
{
	size_t size = ops[step->op].size;

	printf("%s file %u pointer %u caller %u excess %u fail-nth %u seed %u", ops[step->op].name,
	       step->file, step->pointer, step->caller, step->excess, step->fail_nth, step->seed);
	print_words("", &step->argument, size < sizeof(step->argument) ? size : sizeof(step->argument));
	for (size_t i = 0; step->op == OP_CONFIGURE && i < STEP_EVENTS; i++) {
		if (i < step->argument.config.nr_events)
			print_words("event", &step->events[i], sizeof(step->events[i]));
	}
	for (size_t i = 0; step->op == OP_ATTACH && i < STEP_PLACES; i++) {
		const struct place *place = &step->places[i];

		print_words("region", &place->region, sizeof(place->region));
		printf(" '%.64s' '%.64s'", place->names[0], place->names[1]);
	}
	putchar('\n');
}
