// SPDX-License-Identifier: MIT OR Apache-2.0
/* Runs a script. Each begins with fresh files, and ends with a check of their accounts. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/time.h>
#include <unistd.h>

#include "fuzz.h"
#include "injection.h"

struct runner runner;

/* Shared, because a child may make a call. */
static struct file *files;

/* A script can ask for any signal. Only the kernel's own SIGSEGV and the like are real. */
static void on_signal(int number, siginfo_t *info, void *context)
{
	(void)context;
	if (info->si_code == SI_TIMER)
		CHECK(runner.privileged || !is_kernel_address((uintptr_t)info->si_ptr));
	else if (number == SIGSEGV || number == SIGBUS || number == SIGILL)
		FAIL("signal %d, at address %p", number, info->si_addr);
}

void runner_prepare(bool privileged, bool can_inject)
{
	struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO };
	struct worker gone = worker_process();

	worker_end(&gone);
	for (int number = 1; number < NSIG; number++)
		sigaction(number, &action, NULL);
	runner = (struct runner){
		.privileged = privileged,
		.can_inject = can_inject,
		.child = worker_process(),
		.gone = gone.pid,
		.eventfd = eventfd(0, EFD_NONBLOCK),
	};
	runner.thread = worker_thread();
	files = shared_memory(FILES * sizeof(*files));
}

void call_begin(const struct step *step)
{
	if (step->fail_nth && runner.can_inject)
		injection_begin(step->fail_nth);
}

long call_end(const struct step *step, long result)
{
	if (step->fail_nth && runner.can_inject)
		injection_end();
	return result;
}

static void check_record(const struct pmu_notify_record *record, void *unused)
{
	struct sample sample;

	(void)unused;
	if (record->type != PMU_NOTIFY_RECORD_SAMPLE)
		return;
	sample = sample_parse(record);
	if (runner.privileged)
		return;
	CHECK(!is_kernel_address(sample.head.ip) && !is_kernel_address(sample.addr));
	CHECK(!sample.user_stack.length || !is_kernel_address(sample.user_stack.at[0]));
	CHECK_EQ(sample.kernel_stack.length, 0);
}

/* The timer ends a read that blocks. */
static void set_blocking(int fd, bool blocks)
{
	struct timeval every = { .tv_usec = blocks ? 2000 * test_slowness() : 0 };

	CHECK_EQ(setitimer(ITIMER_REAL, &(struct itimerval){ every, every }, NULL), 0);
	CHECK_EQ(ioctl(fd, FIONBIO, &(int){ !blocks }), 0);
}

static void run_read(const struct step *step, const struct file *file)
{
	struct room room = room_for(step->pointer, step->argument.read.size, 1, 0);
	/* The timer's signal goes to the main thread, and waits while a failure is armed. */
	bool blocks = step->argument.read.blocks && step->caller != CALLER_THREAD && !step->fail_nth;
	ssize_t size;
	int error;

	if (blocks)
		set_blocking(file->fd, true);
	call_begin(step);
	size = call_end(step, read(file->fd, (void *)room.address, step->argument.read.size));
	error = size < 0 ? errno : 0;
	if (blocks)
		set_blocking(file->fd, false);

	coverage_of_answer(OP_READ, size > 0 ? 256 : error);
	/* The VFS refuses a kernel address itself, even for no bytes. */
	CHECK(error != EFAULT || !rooms_are_sound() || step->fail_nth ||
	      step->pointer == POINTER_KERNEL);
	CHECK(error != EIO || file->scribbled);
	if (size <= 0)
		return;
	CHECK(file->state == STOPPED || file->state == RUNNING);
	CHECK(size % 8 == 0 && (size_t)size <= room.size);
	if (file->config.ring_size && !file->scribbled && step->pointer != POINTER_ODD && room.size % 8 == 0)
		records_walk(room.bytes, size, check_record, NULL);
}

static void run_poll(const struct step *step, const struct file *file)
{
	struct pollfd waiter = { .fd = file->fd, .events = step->argument.poll.events };
	struct epoll_event event = { .events = step->argument.poll.events };
	int epoll = step->argument.poll.uses_epoll ? epoll_create1(0) : -1;
	long ready;

	call_begin(step);
	if (epoll >= 0 && !epoll_ctl(epoll, EPOLL_CTL_ADD, file->fd, &event))
		epoll_wait(epoll, &event, 1, 0);
	ready = call_end(step, poll(&waiter, 1, 0));
	if (epoll >= 0)
		close(epoll);
	if (ready < 0)
		return;
	coverage_of_answer(OP_POLL, waiter.revents & (POLLIN | POLLHUP));
	CHECK(file->state != UNCONFIGURED || !waiter.revents);
	CHECK(file->state != TORN_DOWN || waiter.revents == POLLHUP);
}

/* The requests that every file has, such as FIFREEZE, do not reach the module. */
static void run_unknown_ioctl(const struct step *step, const struct file *file)
{
	uint32_t request = (step->argument.request & ~_IO(0xff, 0)) | _IO(PMU_NOTIFY_IOC_TYPE, 0);

	for (size_t op = 0; op < OPS; op++) {
		if (request == ops[op].request)
			request |= _IOC(_IOC_READ, 0, 0, 8);
	}
	CHECK_ERRNO(ioctl(file->fd, request, room_for(step->pointer, 0, 1, 0).address), ENOTTY);
}

static void close_file(struct file *file)
{
	struct monitor m = { .fd = file->fd, .config = file->config };

	/* Some are closed while they run. */
	if (file->state == RUNNING && !one_in(3)) {
		monitor_stop(&m);
		file->state = STOPPED;
	}
	if (file->state == STOPPED)
		monitor_check_identity(&m);
	if (file->fd)
		CHECK_EQ(close(file->fd), 0);
	*file = (struct file){ 0 };
}

static void work(size_t seed)
{
	random_seed(seed);
	for (int i = 1 + below(2); i; i--)
		cause_events();
}

static void run_work(const struct step *step)
{
	const struct worker *other = one_in(2) ? &runner.child : &runner.thread;

	if (step->caller != CALLER_SELF || !one_in(5))
		return work(step->seed);
	await_scribbler();
	worker_run(other, work, step->seed);
}

static void run_here(const struct step *step)
{
	struct file *file = &files[step->file];

	random_seed(step->seed);
	if (IS_IOCTL(step->op))
		run_ioctl(step, file);
	switch (step->op) {
	case OP_UNKNOWN_IOCTL:
		run_unknown_ioctl(step, file);
		break;
	case OP_MMAP:
		run_mmap(step, file);
		break;
	case OP_READ:
		run_read(step, file);
		break;
	case OP_POLL:
		run_poll(step, file);
		break;
	case OP_REMAP:
		run_remap();
		break;
	case OP_SCRIBBLE:
		run_scribble(file);
		break;
	case OP_ASYNC:
		CHECK_EQ(fcntl(file->fd, F_SETOWN, getpid()), 0);
		CHECK_EQ(ioctl(file->fd, FIOASYNC, &(int){ !one_in(4) }), 0);
		break;
	case OP_REOPEN:
		close_file(file);
		break;
	case OP_WORK:
		run_work(step);
		break;
	case OP_EXEC:
		execl("/proc/self/exe", "fuzz", AFTER_EXEC, NULL);
		FAIL("cannot exec");
	}
	rooms_clear();
}

static void *run_in_thread(void *step)
{
	coverage_enable(CALLER_THREAD);
	run_here(step);
	return NULL;
}

static void run_in_child(size_t step)
{
	coverage_enable(CALLER_CHILD);
	run_here((const struct step *)step);
}

static void run_step(struct step step)
{
	struct file *file = &files[step.file];
	pthread_t thread;

	if (!file->fd) {
		file->fd = open(device_path, O_RDWR | O_NONBLOCK);
		CHECK_GT(file->fd, 0);
	}
	/* The rest change what only the main thread keeps track of. */
	if (step.op == OP_EXEC)
		step.caller = CALLER_CHILD;
	else if (step.op == OP_MMAP || (!IS_CALL(step.op) && step.op != OP_WORK))
		step.caller = CALLER_SELF;

	if (step.caller == CALLER_THREAD) {
		CHECK_EQ(pthread_create(&thread, NULL, run_in_thread, &step), 0);
		pthread_join(thread, NULL);
	} else if (step.caller == CALLER_CHILD) {
		in_child(run_in_child, (size_t)&step);
	} else {
		run_here(&step);
	}
}

unsigned int script_run(const struct script *script, _Atomic unsigned int *at)
{
	unsigned int calls = 0;

	rooms_clear();
	for (*at = 0; *at < script->length; ++*at) {
		run_step(script->steps[*at]);
		coverage_collect();
		calls += IS_CALL(script->steps[*at].op);
	}
	for (size_t i = 0; i < FILES; i++)
		close_file(&files[i]);
	await_scribbler();
	unmap_all();
	coverage_collect();
	return calls;
}
