/* SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef FUZZ_H
#define FUZZ_H

#include "audit.h"
#include "machine.h"
#include "random.h"
#include "recipe.h"
#include "soak.h"
#include "worker.h"
#include "workload.h"

/* A script is a sequence of steps on a few open files. Any bytes make a step that can be run. */

enum op {
	OP_INFO, OP_CONFIGURE, OP_START, OP_STOP, OP_COUNTS, OP_RESET, OP_SET_PERIOD, OP_SET_BUDGET,
	OP_STATS, OP_TEARDOWN, OP_LEAVE, OP_ATTACH, OP_RESULT, OP_MARKERS, OP_SET_NAME,
	/* The other calls on the device. */
	OP_UNKNOWN_IOCTL, OP_MMAP, OP_READ, OP_POLL,
	/* What goes on around them. */
	OP_REMAP, OP_SCRIBBLE, OP_ASYNC, OP_REOPEN, OP_WORK, OP_EXEC,
	OPS
};

#define IS_IOCTL(op) ((op) <= OP_SET_NAME)
#define IS_CALL(op) ((op) <= OP_POLL)

extern const struct op_info {
	const char *name;
	/* Of its part of union argument. */
	size_t size;
	unsigned long request;
	/* How often it is chosen. */
	unsigned int weight;
} ops[OPS];

/* What a pointer in a step holds. Greater values wrap round. */
enum pointer {
	POINTER_NULL, POINTER_GOOD, POINTER_ODD, POINTER_READ_ONLY, POINTER_CUT_SHORT,
	POINTER_UNMAPPED, POINTER_KERNEL, POINTERS
};

/* What a pid or an eventfd in a step may hold, beside a number that is taken as it is. */
enum { PID_SELF = 1 << 24, PID_THREAD, PID_CHILD, PID_GONE, PIDS_END };
enum { FD_EVENTFD = 1 << 24, FD_DEVICE };

enum caller { CALLER_SELF, CALLER_THREAD, CALLER_CHILD, CALLERS };

union argument {
	struct pmu_notify_call call;
	struct pmu_notify_info info;
	struct pmu_notify_config config;
	struct pmu_notify_period period;
	struct pmu_notify_budget budget;
	struct pmu_notify_stats stats;
	struct pmu_notify_attach attach;
	struct pmu_notify_result result;
	struct pmu_notify_markers markers;
	struct pmu_notify_name name;
	uint32_t request;
	struct { uint64_t offset, size; uint32_t rights, flags; } mmap;
	struct { uint32_t size, blocks; } read;
	struct { uint32_t events, uses_epoll; } poll;
};

#define FILES 3
#define STEP_EVENTS 4
#define STEP_PLACES 2

struct step {
	uint8_t op, file, pointer, caller;
	/* The byte that fills what lies beyond the structs that we know. */
	uint8_t excess;
	uint16_t fail_nth;
	/* For the choices that it makes as it runs. */
	uint32_t seed;
	union argument argument;
	/* A longer array repeats these. */
	union {
		struct {
			struct pmu_notify_event events[STEP_EVENTS];
			uint64_t cpus;
		};
		struct place places[STEP_PLACES];
	};
};

#define MAX_STEPS 48

struct script {
	unsigned int length;
	struct step steps[MAX_STEPS];
};

/* script.c */
void script_generate(struct script *script, bool privileged);
void script_insert_step(struct script *script, const struct step *step, unsigned int at);
struct step random_step(const struct script *script, bool privileged);
void step_print(const struct step *step);

/* mutate.c. It may take steps from `other`. */
void script_mutate(struct script *script, const struct script *other, bool privileged);

/* memory.c: the user memory that a call is given. */

/* Readies the rooms for the next step, having checked that nothing was written outside them. */
void rooms_clear(void);

/* `size` bytes that end at a guard page. The call gets `address`; we use `bytes`. */
struct room {
	void *bytes;
	uint64_t address;
	size_t size;
};

/* For `count` items of `stride` bytes, unless they are too many or the pointer is a bad one. */
struct room room_for(uint64_t pointer, uint64_t count, uint64_t stride, uint8_t fill);

/* Copies in as much as fits. */
void room_put(struct room room, uint64_t offset, const void *bytes, size_t size);

/* Whether every pointer of this step was as good as it claimed. */
bool rooms_are_sound(void);

/* run.c, ioctl.c and mapping.c: running a script, and judging the answers. */

enum state { UNCONFIGURED, STOPPED, RUNNING, TORN_DOWN };

/* What the answers so far imply. */
struct file {
	int fd;
	enum state state;
	struct pmu_notify_config config;
	bool scribbled;
};

extern struct runner {
	bool privileged, can_inject;
	struct worker thread, child;
	pid_t gone;
	int eventfd;
} runner;

/* "fuzz --exit" does nothing. */
#define AFTER_EXEC "--exit"

void runner_prepare(bool privileged, bool can_inject);

/* Keeps `at` at the step under way. Returns the number of calls made. */
unsigned int script_run(const struct script *script, _Atomic unsigned int *at);

/* Around the system call that a step is about. The result is passed through, with errno. */
void call_begin(const struct step *step);
long call_end(const struct step *step, long result);

void run_ioctl(const struct step *step, struct file *file);
void run_mmap(const struct step *step, const struct file *file);
void run_remap(void);
void run_scribble(struct file *file);
void await_scribbler(void);
void unmap_all(void);

/* coverage.c: what has been reached, by all runners together. */

/* As root, before any fork. */
void coverage_prepare(void);

/* As root, in each runner. What the runners of one kind reach is news only once. */
#define KINDS 3
void coverage_open(unsigned int kind);

/* For the runner's main thread, or for one other thread or child at a time. */
void coverage_enable(enum caller caller);
void coverage_collect(void);

/* Answers count as coverage too, and guide the fuzzer where there is no KCOV. */
void coverage_of_answer(enum op op, uint32_t answer);

/* Whether this runner has reached anything new since it last asked. */
bool coverage_has_grown(void);

/* Prints a summary, and writes a line for each function to the file. */
void coverage_report(const char *path);

#endif
