// SPDX-License-Identifier: MIT OR Apache-2.0
/* What language runtimes do in their handlers, and with the library. */
#include <dlfcn.h>
#include <glob.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "library.h"

/* More than the library has seats for unfinished calls. */
#define MANY 1100

static struct heard heard;
static struct pmu_notify *shared;

static void give_alternate_stack(void)
{
	stack_t stack = { .ss_sp = calloc(1, 1 << 17), .ss_size = 1 << 17 };

	explicit_bzero(stack.ss_sp, stack.ss_size);
	CHECK_EQ(sigaltstack(&stack, NULL), 0);
}

/* Makes a context on so many bytes of stack, with nothing mapped below. */
static void make_context(ucontext_t *context, void (*run)(void), size_t bytes, ucontext_t *next)
{
	size_t guard = 1 << 16;
	char *start = mmap(NULL, guard + bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK_EQ(mprotect(start + guard, bytes, PROT_READ | PROT_WRITE), 0);
	memset(start + guard, 0, bytes);
	CHECK_EQ(getcontext(context), 0);
	context->uc_stack = (stack_t){ .ss_sp = start + guard, .ss_size = bytes };
	context->uc_link = next;
	makecontext(context, run, 0);
}

static char *pages;

static void touch_ten(void)
{
	touch_pages(pages, 10);
}

TEST_BOTH(a_coroutine_with_a_small_stack_survives)
{
	static ucontext_t coroutine, back;

	give_alternate_stack();
	make_context(&coroutine, touch_ten, 1024, &back);
	on_every_fault(note, &heard);
	pages = fresh_pages(10);
	CHECK_EQ(swapcontext(&back, &coroutine), 0);
	CHECK_EQ(heard.touches, 10);
}

static ucontext_t *tasks, scheduler;
static volatile int running, finished;

static void preempt(const struct pmu_notify_sample *sample, void *arg)
{
	note(sample, arg);
	if (sample->ip == (uintptr_t)touch_instruction)
		swapcontext(&tasks[running], &scheduler);
}

static void task(void)
{
	new_faults(2);
	finished++;
}

static void run_each_task(size_t count)
{
	for (running = 0; running < (int)count; running++)
		CHECK_EQ(swapcontext(&scheduler, &tasks[running]), 0);
}

static void start_tasks(size_t count, uint32_t flags)
{
	tasks = calloc(count, sizeof(*tasks));
	for (size_t i = 0; i < count; i++)
		make_context(&tasks[i], task, 32768, &scheduler);
	shared = started(OPEN(MODE(IMMEDIATE), .events = FAULTS, .flags = flags, .handler = preempt,
			      .arg = &heard));
	run_each_task(count);
	CHECK_EQ(heard.touches, count);
}

TEST_BOTH(many_tasks_may_be_switched_out_of_their_handlers)
{
	start_tasks(MANY, 0);
	run_each_task(MANY);
	CHECK(heard.touches == 2 * MANY && !finished);
	/* Their calls go on after the monitor has gone. */
	OK(pmu_notify_unregister(shared));
	run_each_task(MANY);
	CHECK_EQ(finished, MANY);
}

TEST_BOTH(a_task_may_go_on_in_another_thread)
{
	struct worker w = worker_thread();

	start_tasks(10, 0);
	worker_run(&w, run_each_task, 10);
	run_each_task(10);
	CHECK(heard.touches == 20 && finished == 10);
	OK(pmu_notify_unregister(shared));
}

TEST_BOTH(tasks_keep_their_own_stacks_beside_an_alternate_one)
{
	give_alternate_stack();
	start_tasks(10, PMU_NOTIFY_WITH_THREAD_STACK);
	run_each_task(10);
	run_each_task(10);
	CHECK(heard.touches == 20 && finished == 10);
	CHECK_FAILS(!pmu_notify_open(OPTIONS(MODE(IMMEDIATE), .events = FAULTS, NOTE_IN(&heard),
					     .signal = pmu_notify_signal(shared))), EINVAL, "other stack");
}

static _Thread_local sigjmp_buf escape;

static void jump_out(const struct pmu_notify_sample *sample, void *arg)
{
	note(sample, arg);
	if (sample->ip == (uintptr_t)touch_instruction)
		siglongjmp(escape, 1);
}

static void jump_once(size_t restore_mask)
{
	if (!sigsetjmp(escape, restore_mask)) {
		new_faults(1);
		FAIL("the handler returned");
	}
}

static void unregister(size_t unused)
{
	(void)unused;
	OK(pmu_notify_unregister(shared));
}

static size_t descriptors(void)
{
	glob_t found;

	CHECK_EQ(glob("/proc/self/fd/*", 0, NULL, &found), 0);
	return found.gl_pathc;
}

TEST_BOTH(a_handler_may_jump_out_again_and_again)
{
	size_t before = descriptors();

	shared = on_every_fault(jump_out, &heard);
	for (int i = 0; i < 2 * MANY; i++)
		jump_once(true);
	CHECK_EQ(heard.touches, 2 * MANY);
	OK(pmu_notify_set_period(shared, 5));
	unregister(0);
	CHECK_EQ(descriptors(), before);
}

TEST_BOTH(unregister_does_not_wait_for_a_thread_that_has_jumped)
{
	struct worker w = worker_thread();

	shared = on_every_fault(jump_out, &heard);
	jump_once(true);
	worker_run(&w, unregister, 0);
}

TEST_BOTH(unregister_gives_up_on_a_thread_that_seems_to_be_inside)
{
	struct worker w = worker_thread();

	shared = on_every_fault(jump_out, &heard);
	worker_run(&w, jump_once, false);
	CHECK_FAILS(pmu_notify_unregister(shared) < 0, ETIMEDOUT, "siglongjmp");
	on_every_fault(note, &heard);
	new_faults(5);
	CHECK_EQ(heard.touches, 6);
}

static void end_thread(const struct pmu_notify_sample *sample, void *arg)
{
	note(sample, arg);
	if (sample->ip == (uintptr_t)touch_instruction)
		pthread_exit(NULL);
}

static void *fault_once(void *unused)
{
	new_faults(1);
	return unused;
}

TEST_BOTH(many_threads_may_end_in_their_handlers)
{
	pthread_t thread;

	shared = OPEN(MODE(IMMEDIATE), .events = FAULTS, .handler = end_thread, .arg = &heard);
	started(shared);
	for (int i = 0; i < MANY; i++)
		CHECK(!pthread_create(&thread, NULL, fault_once, NULL) && !pthread_join(thread, NULL));
	CHECK_EQ(heard.touches, MANY);
	unregister(0);
}

/* As Python does to a foreign thread that calls it while it shuts down. */
TEST_BOTH(a_batched_handler_may_end_its_thread)
{
	shared = started(OPEN(MODE(BATCHED), .events = FAULTS, .handler = end_thread, .arg = &heard));
	new_faults(5);
	CHECK_FAILS(pmu_notify_flush(shared) < 0, EPIPE, "ended its thread");
	CHECK_EQ(heard.touches, 1);
	unregister(0);
}

/* Loads the plugin, runs it and closes it. */
static int run_plugin(int signal)
{
	FILE *path = popen("command -v plugin.so", "r");
	int (*run)(int signal);
	char name[4096];
	void *plugin;

	CHECK_EQ(fscanf(path, "%4095[^\n]", name), 1);
	pclose(path);
	plugin = dlopen(name, RTLD_NOW);
	CHECK(plugin);
	run = dlsym(plugin, "plugin_run");
	signal = run(signal);
	CHECK_GT(signal, 0);
	CHECK_EQ(dlclose(plugin), 0);
	return signal;
}

TEST_BOTH(a_plugin_that_is_loaded_again_takes_no_new_signal)
{
	int first = run_plugin(0);

	for (int i = 0; i < 3; i++)
		CHECK_EQ(run_plugin(0), first);
}

static void on_own_signal(int signal)
{
	heard.calls += signal == SIGPROF;
}

TEST_BOTH(the_hosts_handler_outlives_a_plugin_that_shared_its_signal)
{
	signal(SIGPROF, on_own_signal);
	run_plugin(SIGPROF);
	raise(SIGPROF);
	CHECK_EQ(heard.calls, 1);
}

TEST_BOTH(a_program_may_have_the_signal_alone)
{
	catch_signal(SIGUSR1, NULL);
	shared = started(OPEN(MODE(SIGNAL), SCOPE(THREAD), .events = FAULTS, .period = 10,
			      .signal = SIGUSR1, .signal_id = 3));
	new_faults(100);
	CHECK_EQ(stopped(shared).delivered, 10);
	CHECK_EQ(caught().calls_by_id[3], 10);
	CHECK(caught().info.si_ptr == touch_instruction && caught().context_ip == (uintptr_t)touch_instruction);
	CHECK_FAILS(!pmu_notify_open(OPTIONS(MODE(SIGNAL), .events = FAULTS)), EINVAL, "signal");
}
