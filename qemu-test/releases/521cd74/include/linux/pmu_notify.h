/* SPDX-License-Identifier: GPL-2.0 */
/*
 * pmu_notify for kernel code: markers, which need nothing from pmu_notify.ko,
 * and direct calls, which do. docs/kernel.md is the guide.
 */
#ifndef _LINUX_PMU_NOTIFY_H
#define _LINUX_PMU_NOTIFY_H

#include <linux/instruction_pointer.h>
#include <linux/irqflags.h>
#include <linux/jump_label.h>
#include <linux/rculist.h>
#include <linux/tracepoint.h>
#include <uapi/linux/pmu_notify.h>

/*
 * Markers
 *
 *	DEFINE_PMU_NOTIFY_REGION(parse);
 *
 *	pmu_notify_begin(parse);
 *	...
 *	pmu_notify_end(parse);
 *
 * Each is a no-op until somebody attaches to the region. They work in every
 * context but noinstr code. A name has at most 63 characters.
 */

/* For the other files of the module, or of the kernel, that defines the region. */
#define DECLARE_PMU_NOTIFY_REGION(name)						\
	extern struct pmu_notify_marker __pmu_notify_marker_##name;		\
	void __pmu_notify_hit_##name(unsigned long what)

#define DEFINE_PMU_NOTIFY_REGION(name)						\
	static_assert(sizeof(#name) <= PMU_NOTIFY_NAME_SIZE);			\
	__PMU_NOTIFY_DEFINE(name, __PMU_NOTIFY_PREFIX #name);			\
	__PMU_NOTIFY_PUBLISH(name)

#define pmu_notify_begin(name)	__pmu_notify_point(name, __PMU_NOTIFY_BEGIN)
#define pmu_notify_end(name)	__pmu_notify_point(name, __PMU_NOTIFY_END)

/* Writes this address and the counters' values to the ring. It needs no begin. */
#define pmu_notify_mark(name)	__pmu_notify_point(name, _THIS_IP_)

/* Defines a region, and the stubs that region!() in pmu_notify.rs calls. */
#define DEFINE_PMU_NOTIFY_RUST_REGION(name)					\
	void __pmu_notify_rust_##name(unsigned long what);			\
	void __pmu_notify_rust_mark_##name(void);				\
	DECLARE_PMU_NOTIFY_REGION(name);					\
	notrace void __pmu_notify_rust_##name(unsigned long what)		\
	{									\
		/* Inlined, so that a pass costs what it does in C. */		\
		if (__pmu_notify_enabled(name))					\
			__pmu_notify_hit(&__pmu_notify_marker_##name, what);	\
	}									\
	notrace noinline void __pmu_notify_rust_mark_##name(void)		\
	{									\
		__pmu_notify_point(name, _RET_IP_);				\
	}									\
	DEFINE_PMU_NOTIFY_REGION(name)

/*
 * What a marker compiles to. It is private, but it is also ABI: another layout
 * or protocol needs another version in the prefix.
 *
 * The kernel lists every tracepoint, and tells of those that come and go with
 * a module, so a marker starts with one in order to be found. It never fires:
 * the marker calls its listeners itself, which costs far less.
 */
#define __PMU_NOTIFY_PREFIX	"pmu_notify_v1_"
#define __PMU_NOTIFY_BEGIN	0
#define __PMU_NOTIFY_END	1

struct pmu_notify_listener {
	struct hlist_node node;
	/* Interrupts are off. @what is a begin, an end, or a mark's address. */
	void (*hit)(struct pmu_notify_listener *listener, unsigned long what);
};

struct pmu_notify_marker {
	struct tracepoint tracepoint;
	struct static_key_false key;
	struct hlist_head listeners;
};

static __always_inline void __pmu_notify_hit(struct pmu_notify_marker *marker, unsigned long what)
{
	struct pmu_notify_listener *listener;
	unsigned long flags;

	local_irq_save(flags);
	hlist_for_each_entry_rcu_notrace(listener, &marker->listeners, node)
		listener->hit(listener, what);
	local_irq_restore(flags);
}

/* The kernel's tprobe events expect every tracepoint to have one. */
static inline void __pmu_notify_probestub(void *data)
{
}

#define __PMU_NOTIFY_DEFINE(id, string)						\
	DECLARE_PMU_NOTIFY_REGION(id);						\
	notrace noinline void __pmu_notify_hit_##id(unsigned long what)		\
	{									\
		__pmu_notify_hit(&__pmu_notify_marker_##id, what);		\
	}									\
	struct pmu_notify_marker __pmu_notify_marker_##id __used = {		\
		.tracepoint.name = string,					\
		.tracepoint.probestub = __pmu_notify_probestub,			\
		.key = STATIC_KEY_FALSE_INIT,					\
	}

#define __pmu_notify_enabled(name) \
	(IS_ENABLED(CONFIG_TRACEPOINTS) && static_branch_unlikely(&__pmu_notify_marker_##name.key))

#define __pmu_notify_point(name, what)						\
	do {									\
		if (__pmu_notify_enabled(name))					\
			__pmu_notify_hit_##name(what);				\
	} while (0)

#if !defined(CONFIG_TRACEPOINTS)
#define __PMU_NOTIFY_PUBLISH(name) static_assert(sizeof(__pmu_notify_marker_##name))
#elif defined(CONFIG_HAVE_ARCH_PREL32_RELOCATIONS)
#define __PMU_NOTIFY_PUBLISH(name)						\
	asm(".pushsection __tracepoints_ptrs, \"a\"; .balign 4;"		\
	    ".long __pmu_notify_marker_" #name " - .; .popsection")
#else
#define __PMU_NOTIFY_PUBLISH(name)						\
	static tracepoint_ptr_t __pmu_notify_entry_##name __used		\
	__section("__tracepoints_ptrs") = &__pmu_notify_marker_##name.tracepoint
#endif

/* Direct calls */

struct pmu_notify_monitor;

/**
 * pmu_notify_find() - take a reference to a monitor that user space has named
 * @name: its name
 *
 * Context: may sleep.
 * Return: the monitor, or an ERR_PTR(): -ENOENT or -ENOMEM.
 */
struct pmu_notify_monitor *pmu_notify_find(const char *name);

/**
 * pmu_notify_create() - make a monitor that counts on every CPU, from now on
 * @events: its counters
 * @nr_events: how many
 *
 * Context: may sleep.
 * Return: the monitor, or an ERR_PTR() with the errno that the ioctls give.
 */
#define pmu_notify_create(events, nr_events) \
	__pmu_notify_create(events, nr_events, sizeof(struct pmu_notify_event))

struct pmu_notify_monitor *__pmu_notify_create(const struct pmu_notify_event *events,
					       unsigned int nr_events, size_t event_size);

/**
 * pmu_notify_put() - give up a monitor, and the handler that was set through it
 * @monitor: from pmu_notify_find() or pmu_notify_create(); NULL and errors are ignored
 *
 * Context: may sleep; not in the handler, which it waits for.
 */
void pmu_notify_put(struct pmu_notify_monitor *monitor);

/**
 * pmu_notify_read() - read this CPU's running totals
 * @monitor: the monitor
 * @values: gets one for each counter, or PMU_NOTIFY_NO_VALUE
 * @nr_values: how many to read at most
 *
 * Context: any.
 * Return: how many were read, or -ENODATA if none of them is counting here.
 */
int pmu_notify_read(struct pmu_notify_monitor *monitor, u64 *values, unsigned int nr_values);

/**
 * struct pmu_notify_interval - a start and a stop, on one CPU
 * @values: after a stop, what each counter rose by, or PMU_NOTIFY_NO_VALUE
 * @origin: private
 */
struct pmu_notify_interval {
	u64 values[PMU_NOTIFY_MAX_COUNTERS];
	u64 origin[2];
};

/**
 * pmu_notify_start() - begin an interval
 * @monitor: the monitor, which any number of intervals may share
 * @interval: the caller's own
 *
 * Context: any.
 * Return: 0; -ENODATA if no counter is counting on this CPU; or -EBUSY if the
 * PMU is paused, as it is in its own interrupt.
 */
int pmu_notify_start(struct pmu_notify_monitor *monitor, struct pmu_notify_interval *interval);

/**
 * pmu_notify_stop() - end an interval
 * @monitor: as given to pmu_notify_start()
 * @interval: the same. After an error, every value is PMU_NOTIFY_NO_VALUE.
 *
 * Context: any.
 * Return: the number of counters; an error of pmu_notify_start(); -EXDEV if this
 * is another CPU; -ESTALE if counting was interrupted; or -EINVAL if the
 * start failed, or has been stopped already.
 */
int pmu_notify_stop(struct pmu_notify_monitor *monitor, struct pmu_notify_interval *interval);

/**
 * struct pmu_notify_overflow - what a handler is told. It grows at the end.
 * @ip: the instruction pointer
 * @overflows: how many this call stands for; the other fields tell of one
 * @counter: which counter
 * @cpu: where
 * @pid: the process that was running, in the initial pid namespace
 * @flags: PMU_NOTIFY_SAMPLE_*
 */
struct pmu_notify_overflow {
	u64 ip;
	u64 overflows;
	u32 counter;
	u32 cpu;
	u32 pid;
	u32 flags;
};

typedef void pmu_notify_handler_t(const struct pmu_notify_overflow *overflow, void *data);

/* Call the handler in a workqueue, where it may sleep, and not in the interrupt. */
#define PMU_NOTIFY_HANDLER_DEFERRED	(1U << 0)

/**
 * pmu_notify_set_handler() - hear of a monitor's overflows
 * @monitor: one from pmu_notify_create(), or one with PMU_NOTIFY_DELIVERY_KERNEL
 * @handler: runs on any CPU and, unless deferred, in any context up to NMI
 * @data: for the handler
 * @flags: PMU_NOTIFY_HANDLER_*
 *
 * Context: may sleep.
 * Return: 0; -EBUSY if the monitor has a handler; -EINVAL; or -ENOMEM.
 */
int pmu_notify_set_handler(struct pmu_notify_monitor *monitor, pmu_notify_handler_t *handler,
			   void *data, unsigned int flags);

#endif /* _LINUX_PMU_NOTIFY_H */
