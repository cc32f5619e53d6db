// SPDX-License-Identifier: MIT OR Apache-2.0
/* Turns a step into an ioctl, and checks the answer against the header and the file's state. */
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "fuzz.h"

static pid_t real_pid(pid_t pid)
{
	switch (pid) {
	case PID_SELF:
		return getpid();
	case PID_THREAD:
		return runner.thread.tid;
	case PID_CHILD:
		return runner.child.pid;
	case PID_GONE:
		return runner.gone;
	}
	return pid;
}

/* An array of `count` items, which repeats the `known` that are given. */
static uint64_t put_array(const struct step *step, uint64_t pointer, uint32_t count, uint32_t stride,
			  const void *items, size_t known, size_t size)
{
	struct room room = room_for(pointer, count, stride, step->excess);

	for (uint64_t i = 0; i < count && i <= PMU_NOTIFY_MAX_REGIONS; i++)
		room_put(room, i * stride, items + i % known * size, MIN(size, stride));
	return room.address;
}

static uint64_t put_bytes(uint64_t pointer, uint32_t size, const void *bytes, size_t known)
{
	struct room room = room_for(pointer, size, 1, 0);

	room_put(room, 0, bytes, known);
	return room.address;
}

static void link_config(const struct step *step, struct pmu_notify_config *config, int fd)
{
	struct pmu_notify_event events[STEP_EVENTS];

	memcpy(events, step->events, sizeof(events));
	/* On arm64 this bit chains two counters. QEMU drops the carry, for stock perf too. */
	for (size_t i = 0; i < STEP_EVENTS; i++) {
		if (events[i].type != PERF_TYPE_BREAKPOINT)
			events[i].config1 &= ~1ULL;
	}
	config->events = put_array(step, config->events, config->nr_events, config->event_size,
				   events, STEP_EVENTS, sizeof(events[0]));
	config->cpus = put_bytes(config->cpus, config->cpus_size, &step->cpus, sizeof(step->cpus));
	config->pid = real_pid(config->pid);
	if (config->eventfd == FD_EVENTFD || config->eventfd == FD_DEVICE)
		config->eventfd = config->eventfd == FD_EVENTFD ? runner.eventfd : fd;
	/* The C library keeps these to itself, and dies of them. */
	if (config->signal >= __SIGRTMIN && config->signal < SIGRTMIN)
		config->signal = SIGRTMIN;
}

static void link_attach(const struct step *step, struct pmu_notify_attach *attach)
{
	struct pmu_notify_region regions[STEP_PLACES];
	struct place own;

	for (size_t i = 0; i < STEP_PLACES; i++) {
		struct pmu_notify_point *points[] = { &regions[i].begin, &regions[i].end };

		regions[i] = step->places[i].region;
		for (size_t end = 0; end < 2; end++)
			points[end]->name = put_bytes(points[end]->name, points[end]->name_size,
						      step->places[i].names[end],
						      sizeof(step->places[i].names[end]));
		regions[i].costs = room_for(regions[i].costs, regions[i].costs ? PMU_NOTIFY_MAX_COUNTERS : 0,
					    sizeof(struct pmu_notify_cost), step->excess).address;
		/* A probe in the middle of an instruction would spoil this very program. */
		if (points[0]->kind == PMU_NOTIFY_POINT_USER_FUNCTION && place_in_program(&own))
			points[0]->value = own.region.begin.value;
	}
	attach->regions = put_array(step, attach->regions, attach->nr_regions, attach->region_size,
				    regions, STEP_PLACES, sizeof(regions[0]));
	attach->pid = real_pid(attach->pid);
	if (trees_crawl())
		attach->call.flags &= ~PMU_NOTIFY_ATTACH_TREE;
}

static void link_result(struct pmu_notify_result *result)
{
	result->buckets = room_for(result->buckets, result->max_buckets, sizeof(struct pmu_notify_bucket), 0).address;
	result->items = room_for(result->items, result->max_items, result->item_size, 0).address;
}

/* The argument, with real pointers, pids and files. */
static union argument linked(const struct step *step, int fd)
{
	union argument a = step->argument;

	if (step->op == OP_CONFIGURE)
		link_config(step, &a.config, fd);
	else if (step->op == OP_ATTACH)
		link_attach(step, &a.attach);
	else if (step->op == OP_RESULT)
		link_result(&a.result);
	else if (step->op == OP_MARKERS)
		a.markers.names = room_for(a.markers.names, a.markers.max_names,
					   sizeof(struct pmu_notify_marker_name), 0).address;
	return a;
}

static void check_refusal(const struct step *step, const struct file *file,
			  struct pmu_notify_call call, int error)
{
	int expected = errno_of_reason(call.reason);

	if (expected && expected != error)
		FAIL("reason %u came with errno %d", call.reason, error);
	CHECK(call.index >= -1 && call.index < 2 * PMU_NOTIFY_MAX_MANY_REGIONS);
	switch (call.reason) {
	case PMU_NOTIFY_REASON_POINTER:
		CHECK(!rooms_are_sound() || step->fail_nth);
		break;
	case PMU_NOTIFY_REASON_UNCONFIGURED:
		CHECK_EQ(file->state, UNCONFIGURED);
		break;
	case PMU_NOTIFY_REASON_CONFIGURED:
		CHECK(file->state == STOPPED || file->state == RUNNING);
		break;
	case PMU_NOTIFY_REASON_RUNNING:
		CHECK_EQ(file->state, RUNNING);
		break;
	case PMU_NOTIFY_REASON_STOPPED:
		CHECK_EQ(file->state, STOPPED);
		break;
	case PMU_NOTIFY_REASON_TORN_DOWN:
		CHECK_EQ(file->state, TORN_DOWN);
		break;
	}
}

/* Without CAP_PERFMON, a monitor may see only its own process in user mode. */
static void check_rights(const struct step *step, const struct pmu_notify_config *config)
{
	CHECK_LE(config->target, PMU_NOTIFY_TARGET_PROCESS);
	CHECK(!(config->call.flags & PMU_NOTIFY_CONFIG_CHILDREN));
	CHECK(!(config->fields & PMU_NOTIFY_FIELD_KERNEL_STACK));
	CHECK(!config->pid || config->pid == getpid() || !tgkill(getpid(), config->pid, 0) ||
	      step->caller != CALLER_SELF);
	CHECK_NE(config->pid, runner.child.pid);
	for (uint32_t i = 0; i < config->nr_events && i < STEP_EVENTS; i++) {
		CHECK(step->events[i].exclude & PMU_NOTIFY_EXCLUDE_KERNEL);
		CHECK_NE(step->events[i].type, PERF_TYPE_TRACEPOINT);
	}
}

static void change_state(struct file *file, enum state from, enum state to)
{
	CHECK_EQ(file->state, from);
	file->state = to;
}

/* The size of its argument in the first header that had the call. */
static size_t first_size(enum op op)
{
	switch (op) {
	case OP_STATS:
		return PMU_NOTIFY_STATS_SIZE_VER0;
	case OP_ATTACH:
		return PMU_NOTIFY_ATTACH_SIZE_VER0;
	case OP_RESULT:
		return PMU_NOTIFY_RESULT_SIZE_VER0;
	default:
		return ops[op].size;
	}
}

static void check_success(const struct step *step, struct file *file, struct room room)
{
	union {
		union argument argument;
		struct pmu_notify_counts counts;
	} answer = { 0 };

	memcpy(&answer, room.bytes, MIN(room.size, ops[step->op].size));
	CHECK_GE(step->argument.call.size, first_size(step->op));
	switch (step->op) {
	case OP_INFO:
	case OP_MARKERS:
		return;
	case OP_TEARDOWN:
		CHECK_NE(file->state, TORN_DOWN);
		file->state = TORN_DOWN;
		return;
	case OP_CONFIGURE:
		change_state(file, UNCONFIGURED, STOPPED);
		file->config = answer.argument.config;
		if (!runner.privileged)
			check_rights(step, &file->config);
		break;
	case OP_START:
		change_state(file, STOPPED, RUNNING);
		break;
	case OP_STOP:
		change_state(file, RUNNING, STOPPED);
		/* fall through */
	case OP_COUNTS:
		audit_counts(&answer.counts, file->config.nr_events);
		break;
	case OP_STATS:
		CHECK_EQ(answer.argument.stats.state & PMU_NOTIFY_STATE_RUNNING, file->state == RUNNING);
		break;
	case OP_ATTACH:
		CHECK_EQ(file->state, STOPPED);
		/* fall through */
	case OP_SET_NAME:
	case OP_RESULT:
		CHECK(runner.privileged);
		break;
	}
	CHECK(file->state == STOPPED || file->state == RUNNING);
}

void run_ioctl(const struct step *step, struct file *file)
{
	union argument argument = linked(step, file->fd);
	size_t size = MAX(first_size(step->op), MIN(argument.call.size, 1U << 16));
	size_t known = MIN(size, ops[step->op].size);
	struct room room = room_for(step->pointer, size, 1, step->excess);
	bool has_reason = step->pointer == POINTER_GOOD || step->pointer == POINTER_ODD;
	struct pmu_notify_call call = { 0 };
	int error;

	argument.call.reason = 0;
	room_put(room, 0, &argument, MIN(known, sizeof(argument)));
	call_begin(step);
	error = call_end(step, ioctl(file->fd, ops[step->op].request, room.address)) ? errno : 0;

	if (error && has_reason) {
		memcpy(&call, room.bytes, sizeof(call));
		check_refusal(step, file, call, error);
	}
	coverage_of_answer(step->op, call.reason ?: 256 + (uint32_t)error);
	if (!error)
		check_success(step, file, room);
	/* A stop stands, even if the copy of its result is made to fail. */
	if (error == EFAULT && step->op == OP_STOP && step->fail_nth && file->state == RUNNING &&
	    !(monitor_stats(&(struct monitor){ .fd = file->fd }).state & PMU_NOTIFY_STATE_RUNNING))
		file->state = STOPPED;
}
