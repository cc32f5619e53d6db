// SPDX-License-Identifier: MIT OR Apache-2.0
/* Changes to a script's steps, and to their fields. */
#include <string.h>

#include "fuzz.h"

static uint64_t changed(uint64_t value, unsigned int bits)
{
	switch (below(8)) {
	case 0:
		return value + PICK(1, -1, 8, -8);
	case 1:
		return value ^ 1ULL << below(one_in(2) ? 8 : bits);
	case 2:
		return (1ULL << below(bits)) + PICK(0, 0, 1, -1);
	case 3:
		return PICK(-1, -1ULL >> (65 - bits), 1ULL << (bits - 1), random_word());
	case 4:
		/* Limits. */
		return PICK(16, 32, 64, 256, 575, 4096, 10000, 65536, 1 << 18, 1 << 30) + below(3) - 1;
	case 5:
		return 0;
	default:
		return below(PICK(4, 8, 16, 70));
	}
}

/* The ABI's structs have no padding, so every aligned 32 bits are a field or half of one. */
static void change_field(void *fields, size_t size)
{
	size_t width = size % 8 || one_in(2) ? 4 : 8;
	char *field = fields + width * below(size / width);
	uint64_t value = 0;

	memcpy(&value, field, width);
	value = changed(value, 8 * width);
	memcpy(field, &value, width);
}

static void change_name(char *name, size_t size)
{
	name[below(strnlen(name, size - 1) + 1)] = PICK(0, ':', ' ', '%', '+', 'a', 0xff);
}

/* How much of an argument the module reads. */
static size_t input_size(enum op op)
{
	switch (op) {
	case OP_INFO:
	case OP_STOP:
	case OP_COUNTS:
		return sizeof(struct pmu_notify_call);
	case OP_STATS:
		return offsetof(struct pmu_notify_stats, overflows);
	case OP_RESULT:
		return offsetof(struct pmu_notify_result, passes);
	default:
		return ops[op].size;
	}
}

static void change_argument(struct step *step)
{
	struct place *place = &ANY_OF(step->places);

	if (step->op == OP_CONFIGURE && one_in(20))
		change_field(&step->cpus, sizeof(step->cpus));
	else if (step->op == OP_CONFIGURE && one_in(2))
		change_field(&step->events[PICK(0, 0, 1, 2)], sizeof(step->events[0]));
	else if (step->op == OP_ATTACH && one_in(6))
		change_name(ANY_OF(place->names), sizeof(place->names[0]));
	else if (step->op == OP_ATTACH && one_in(2))
		change_field(&place->region, sizeof(place->region));
	else if (step->op == OP_RESULT && one_in(2))
		change_field(&step->argument.result.items, offsetof(struct pmu_notify_result, unseen_calls) -
			     offsetof(struct pmu_notify_result, items));
	else if (step->op == OP_SET_NAME && one_in(2))
		change_name((char *)step->argument.name.name, PMU_NOTIFY_NAME_SIZE);
	else if (input_size(step->op))
		change_field(&step->argument, input_size(step->op));
	else
		step->seed = random_word();
}

static void change_step(struct step *step)
{
	switch (below(16)) {
	case 0:
		step->pointer = below(POINTERS);
		break;
	case 1:
		step->caller = below(CALLERS);
		break;
	case 2:
		step->file = below(FILES);
		break;
	case 3:
		step->excess = PICK(0, 1, 0xff);
		if (IS_IOCTL(step->op))
			step->argument.call.size = ops[step->op].size + PICK(-16, -8, 1, 8, 1000);
		break;
	case 4:
	case 5:
		step->fail_nth = below(step->op == OP_CONFIGURE || step->op == OP_ATTACH ? 150 : 12);
		break;
	default:
		change_argument(step);
	}
}

/* The few steps that set a monitor up hold most of the fields. */
static struct step *choose_step(struct script *script)
{
	for (;;) {
		struct step *step = &script->steps[below(script->length)];

		if (step->op == OP_CONFIGURE || step->op == OP_ATTACH || one_in(6))
			return step;
	}
}

void script_mutate(struct script *script, const struct script *other, bool privileged)
{
	do {
		unsigned int at = below(script->length);
		struct step step;

		switch (below(8)) {
		case 0:
			if (script->length > 1)
				memmove(&script->steps[at], &script->steps[at + 1],
					(--script->length - at) * sizeof(step));
			break;
		case 1:
			step = random_step(script, privileged);
			script_insert_step(script, &step, at + below(2));
			break;
		case 2:
			for (unsigned int i = below(other->length), n = 1 + below(8);
			     n && i < other->length; n--)
				script_insert_step(script, &other->steps[i++], at++);
			break;
		case 3:
			/* A spoilt copy goes first, so that the rest of the script still has its monitor. */
			at = choose_step(script) - script->steps;
			step = script->steps[at];
			change_step(&step);
			script_insert_step(script, &step, at);
			break;
		default:
			change_step(choose_step(script));
		}
	} while (!one_in(4));
}
