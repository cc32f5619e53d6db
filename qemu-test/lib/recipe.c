// SPDX-License-Identifier: MIT OR Apache-2.0
#include <linux/hw_breakpoint.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "clients.h"
#include "machine.h"
#include "random.h"
#include "recipe.h"
#include "stock.h"
#include "workload.h"

/* In pairs that can begin and end a region. The module's own wake-ups pass through some. */
static const char *const tracepoint_names[] = {
	GETPPID_TRACEPOINT, "syscalls/sys_exit_getppid",
	"syscalls/sys_enter_clock_nanosleep", "syscalls/sys_exit_clock_nanosleep",
	"timer/hrtimer_expire_entry", "timer/hrtimer_expire_exit",
	"sched/sched_waking", "sched/sched_switch",
	"signal/signal_generate", "signal/signal_deliver",
	"task/task_newtask", "sched/sched_process_exit",
};

/* Some sleep, some run in interrupts, some never return, and the module itself calls some. */
static const char *const functions[] = {
	"hrtimer_nanosleep", "do_sys_poll", "vfs_read", "handle_mm_fault", "kernel_clone", "do_exit",
	"hrtimer_interrupt", "perf_event_overflow", "try_to_wake_up", "irq_work_queue",
	"__task_pid_nr_ns", "ktime_get_mono_fast_ns", "send_sig_info", "pmu_notify:pmn_on_overflow",
	"subject:subject_run_100", "subject:subject_recurse", "subject_marks",
};

static uint64_t tracepoints[LENGTH(tracepoint_names)];
static bool has_cycles, has_dtlb_misses, has_uprobes;
static uint32_t features;
static int cpus;
static volatile uint64_t watched;

void recipes_prepare(void)
{
	for (size_t i = 0; i < LENGTH(tracepoints); i++)
		tracepoints[i] = event_tracepoint(tracepoint_names[i], 0).config;
	has_cycles = have_cycles();
	has_dtlb_misses = stock_has(event_dtlb_misses(1000));
	has_uprobes = !access("/sys/bus/event_source/devices/uprobe", F_OK);
	features = device_info().features;
	cpus = get_nprocs_conf();
}

void recipes_hold(bool hold)
{
	static int files[LENGTH(tracepoints) + 3], held;

	while (!hold && held)
		close(files[--held]);
	if (!hold || held)
		return;
	for (size_t i = 0; i < LENGTH(tracepoints) + 2; i++) {
		struct perf_event_attr attr = stock_attr(i ? event_switches(0) : event_faults(0));

		if (i >= 2) {
			attr.type = PERF_TYPE_TRACEPOINT;
			attr.config = tracepoints[i - 2];
		}
		attr.disabled = 1;
		files[held++] = stock_open(attr, 0, -1);
	}
	/* This keeps the module's own probes on fork, exec and exit. */
	files[held++] = MONITOR(EVENTS(event_faults(0))).fd;
}

static struct pmu_notify_event random_event(bool overflows, bool kernel)
{
	uint64_t few = overflows ? PICK(1, 1, 1, 2, 7) : 0;
	uint64_t many = overflows ? PICK(100000, 1000000, 1000000, 5000000) * test_slowness() : 0;
	struct pmu_notify_event event = event_faults(few);

	switch (below(kernel ? 9 : 6)) {
	case 0:
	case 1:
		event = has_cycles ? event_cycles(many) : event_clock(many);
		break;
	case 2:
		event = event_user(PERF_TYPE_SOFTWARE,
				   PICK(PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_TASK_CLOCK), many);
		break;
	case 3:
		if (has_dtlb_misses) {
			event = event_dtlb_misses(1000 * few);
		} else if (features & PMU_NOTIFY_FEATURE_BREAKPOINTS) {
			event = event_user(PERF_TYPE_BREAKPOINT, 0, few);
			event.bp_type = HW_BREAKPOINT_W;
			event.config1 = (uintptr_t)&watched;
			event.config2 = sizeof(watched);
		}
		break;
	case 6:
		return event_switches(few);
	case 7:
	case 8:
		return with_kernel(event_user(PERF_TYPE_TRACEPOINT, ANY_OF(tracepoints), few));
	}
	return kernel && one_in(2) ? with_kernel(event) : event;
}

static void choose_rings(struct pmu_notify_config *config, bool kernel)
{
	uint32_t fields = PMU_NOTIFY_FIELD_ADDR | PMU_NOTIFY_FIELD_USER_STACK;

	if (config->target != PMU_NOTIFY_TARGET_PROCESS)
		fields |= PMU_NOTIFY_FIELD_VALUES;
	if (kernel && features & PMU_NOTIFY_FEATURE_KERNEL_STACK)
		fields |= PMU_NOTIFY_FIELD_KERNEL_STACK;
	config->ring_size = getpagesize() << PICK(0, 0, 1, 3);
	config->watermark = PICK(0, 0, 64, config->ring_size / 2);
	config->fields = one_in(2) ? random_word() & fields : 0;
}

struct recipe random_recipe(uint32_t target, unsigned int with)
{
	struct recipe r = { .config = CONFIG(.target = target, .nr_events = PICK(1, 1, 2, 2, 3)) };
	struct pmu_notify_config *config = &r.config;
	bool overflows = with & WITH_PERIODS && !one_in(6);
	bool alarm = overflows && config->nr_events > 1 && target != PMU_NOTIFY_TARGET_PROCESS &&
		     one_in(4);

	for (uint32_t i = 0; i < config->nr_events; i++)
		r.events[i] = random_event(overflows && (!i || (!alarm && one_in(2))),
					   with & WITH_KERNEL);
	if (with & WITH_TIMES && one_in(3))
		r.events[below(config->nr_events)] = (struct pmu_notify_event){
			.type = PMU_NOTIFY_TYPE_TIME,
			.config = PICK(PMU_NOTIFY_TIME_DURATION, PMU_NOTIFY_TIME_OFF_CPU),
		};
	if (one_in(4))
		config->call.flags |= PICK(PMU_NOTIFY_CONFIG_NO_TIMES, PMU_NOTIFY_CONFIG_NO_STAMPS);
	if (alarm) {
		config->alarm_counter = 1;
		config->alarm_threshold = PICK(1, 3, 100000);
	}
	if (target == PMU_NOTIFY_TARGET_CPUS) {
		r.cpus = 1 + below((1ULL << (cpus < 63 ? cpus : 63)) - 1);
		config->cpus_size = sizeof(r.cpus);
	}
	if (target == PMU_NOTIFY_TARGET_PROCESS)
		config->max_threads = PICK(0, 64, 64, 100);
	if (overflows ? !one_in(3) : one_in(3))
		choose_rings(config, with & WITH_KERNEL);

	if (overflows && with & WITH_SIGNALS && target <= PMU_NOTIFY_TARGET_PROCESS && one_in(2)) {
		config->delivery = PMU_NOTIFY_DELIVERY_SIGNAL;
		config->signal = PICK(SIGPROF, SIGRTMIN);
		config->signal_id = below(4);
	} else if (one_in(4)) {
		config->delivery = PMU_NOTIFY_DELIVERY_NONE;
	}
	return r;
}

struct pmu_notify_config recipe_config(const struct recipe *recipe)
{
	struct pmu_notify_config config = recipe->config;

	config.events = (uintptr_t)recipe->events;
	config.cpus = config.cpus_size ? (uintptr_t)&recipe->cpus : 0;
	return config;
}

static struct pmu_notify_point named(uint32_t kind, char *room, const char *name)
{
	return (struct pmu_notify_point){ .kind = kind, .name_size = stpcpy(room, name) - room };
}

static struct pmu_notify_point tracepoint(size_t index)
{
	return (struct pmu_notify_point){
		.kind = PMU_NOTIFY_POINT_TRACEPOINT,
		.value = tracepoints[index],
	};
}

struct place place_of_function(const char *name)
{
	struct place place = { 0 };

	place.region.begin = named(PMU_NOTIFY_POINT_FUNCTION, place.names[0], name);
	return place;
}

bool place_in_program(struct place *place)
{
	extern const char __ehdr_start[];

	if (!has_uprobes)
		return false;
	*place = place_of_function("/proc/self/exe");
	place->region.begin.kind = PMU_NOTIFY_POINT_USER_FUNCTION;
	/* The linker maps code at its offset in the file. */
	place->region.begin.value = (const char *)call_getppid - __ehdr_start;
	return true;
}

void random_details(struct pmu_notify_attach *attach, bool are_functions, bool may_be_tree)
{
	if (one_in(3)) {
		attach->by = PICK(PMU_NOTIFY_BY_COMM, PMU_NOTIFY_BY_PID, PMU_NOTIFY_BY_CPU);
		if (are_functions && one_in(2))
			attach->by = PMU_NOTIFY_BY_CALLER + below(PMU_NOTIFY_BY_ARG6 - PMU_NOTIFY_BY_CALLER + 1);
		if (attach->by >= PMU_NOTIFY_BY_RETVAL && one_in(2))
			attach->call.flags |= PMU_NOTIFY_ATTACH_LOG2;
		attach->max_groups = PICK(1, 2, 16);
	}
	if (one_in(3))
		attach->worst = PICK(1, 3, 50);
	if (one_in(6)) {
		attach->call.flags |= PMU_NOTIFY_ATTACH_ABOVE;
		attach->above = PICK(0, 1, 100000);
	}
	if (may_be_tree && features & PMU_NOTIFY_FEATURE_FPROBES && !trees_crawl()) {
		attach->call.flags |= PMU_NOTIFY_ATTACH_TREE;
		attach->tree_depth = PICK(0, 0, 2);
	}
}

static uint32_t instruction_or_return(void)
{
	return PICK(PMU_NOTIFY_POINT_INSTRUCTION, PMU_NOTIFY_POINT_RETURN);
}

struct place random_place(bool has_rings)
{
	size_t pair = 2 * below(LENGTH(tracepoints) / 2);
	struct place place = { 0 };
	struct pmu_notify_region *r = &place.region;

	switch (below(4)) {
	case 0:
		place = place_of_function(ANY_OF(functions));
		break;
	case 1:
		r->begin = tracepoint(pair);
		r->end = tracepoint(pair + 1);
		if (one_in(3))
			r->begin = named(instruction_or_return(), place.names[0], ANY_OF(functions));
		if (one_in(3))
			r->end = named(instruction_or_return(), place.names[1], ANY_OF(functions));
		r->flags = PICK(0, PMU_NOTIFY_REGION_RECURSIVE);
		break;
	default:
		r->begin = named(PMU_NOTIFY_POINT_MARKER, place.names[0], random_marker());
		r->flags = one_in(4) ? 0 : PMU_NOTIFY_REGION_WAIT;
	}
	if (has_rings && one_in(2))
		r->flags |= PMU_NOTIFY_REGION_RECORD;
	return place;
}

struct pmu_notify_region place_region(const struct place *place)
{
	struct pmu_notify_region region = place->region;

	region.begin.name = region.begin.name_size ? (uintptr_t)place->names[0] : 0;
	region.end.name = region.end.name_size ? (uintptr_t)place->names[1] : 0;
	return region;
}

void cause_events(void)
{
	switch (below(8)) {
	case 0:
		spin(50000);
		break;
	case 1:
		call_getppid(1 + below(20));
		break;
	case 2:
		usleep(below(2000));
		break;
	case 3:
		for (int i = 0; i < 5; i++)
			watched++;
		fault_in_kernel(2);
		sched_yield();
		break;
	case 4:
		use_clients();
		break;
	default:
		/* A hundred samples fill the smallest ring. */
		fault_pages(one_in(16) ? 100 : PICK(1, 2, 8));
	}
}
