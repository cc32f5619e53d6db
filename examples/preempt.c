// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * An interpreter that meters and preempts its guests, with no check in its loop.
 *
 *	preempt [EVENT [SLICE]]
 *
 * Each guest runs for a slice of events, and the handler then switches to the
 * scheduler. One that has used up its fuel is never resumed.
 */
#include <err.h>
#include <pmu_notify.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#define FUEL 20
#define STACK_SIZE (64 << 10)

struct guest {
	const char *code;
	ucontext_t context;
	long counter;
	unsigned long slices;
	int has_ended;
};

/* '+' adds 1, and '<' goes back to the start until the counter is 100,000. */
static struct guest guests[] = { { .code = "+<" }, { .code = "<" }, { .code = "++<" } };
static ucontext_t scheduler;

/* Set only while a guest's own code runs. That holds no lock, so it may be left at any point. */
static struct guest *volatile running;

static void interpret(int number)
{
	struct guest *guest = &guests[number];
	const volatile char *code = guest->code;

	running = guest;
	for (size_t at = 0; code[at];) {
		guest->counter += code[at] == '+';
		at = code[at] == '<' && guest->counter < 100000 ? 0 : at + 1;
	}
	running = NULL;
	guest->has_ended = 1;
}

static void end_slice(const struct pmu_notify_sample *sample, void *arg)
{
	struct guest *guest = running;

	(void)arg;
	if (!guest)
		return;
	guest->slices += sample->overflows;
	running = NULL;
	swapcontext(&guest->context, &scheduler);
	running = guest;
}

static void prepare(int number)
{
	ucontext_t *context = &guests[number].context;

	getcontext(context);
	context->uc_stack = (stack_t){ .ss_sp = malloc(STACK_SIZE), .ss_size = STACK_SIZE };
	context->uc_link = &scheduler;
	makecontext(context, (void (*)(void))interpret, 1, number);
}

/* Returns whether the guest wants another turn. */
static int take_turn(struct guest *guest)
{
	if (guest->has_ended || guest->slices >= FUEL)
		return 0;
	swapcontext(&scheduler, &guest->context);
	return 1;
}

int main(int argc, char **argv)
{
	const int count = sizeof(guests) / sizeof(guests[0]);
	struct pmu_notify_options options = {
		.size = sizeof(options),
		.mode = PMU_NOTIFY_MODE_IMMEDIATE,
		.scope = PMU_NOTIFY_SCOPE_THREAD,
		.flags = PMU_NOTIFY_WITH_THREAD_STACK,
		.events = argc > 1 ? argv[1] : "instructions:u",
		.period = argc > 2 ? strtoull(argv[2], NULL, 0) : 500000,
		.handler = end_slice,
	};
	struct pmu_notify *monitor = pmu_notify_open(&options);

	if (!monitor || pmu_notify_start(monitor, 0))
		errx(1, "%s", pmu_notify_error());
	for (int i = 0; i < count; i++)
		prepare(i);
	for (int busy = 1; busy;) {
		busy = 0;
		for (int i = 0; i < count; i++)
			busy |= take_turn(&guests[i]);
	}
	pmu_notify_unregister(monitor);
	for (int i = 0; i < count; i++)
		printf("%s %s after %lu slices\n", guests[i].code,
		       guests[i].has_ended ? "ended" : "ran out of fuel", guests[i].slices);
	return 0;
}
