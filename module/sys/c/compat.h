/* SPDX-License-Identifier: GPL-2.0 */
/* One face for what differs between kernels, and between architectures. */
#ifndef PMU_NOTIFY_COMPAT_H
#define PMU_NOTIFY_COMPAT_H

#include <linux/compat.h>
#include <linux/perf_event.h>
#include <linux/sched/task_stack.h>
#include <linux/uaccess.h>
#include <linux/unistd.h>
#include <asm/syscall.h>
#ifdef CONFIG_X86
#include <asm/unwind.h>
#endif

#include "features.h"

#ifdef HAVE_CPUID_API
#include <asm/cpuid/api.h>
#endif

/* What to add to local_clock() for the time of an active event's context. */
static inline u64 compat_time_offset(struct perf_event *event)
{
	struct perf_event_context *ctx = event->ctx;

#ifdef HAVE_PERF_TIME_CTX
	return ctx->time.offset - (event->attr.exclude_guest ? ctx->timeguest.time : 0);
#else
	return ctx->timeoffset;
#endif
}

static inline int compat_allow_kernel(void)
{
#ifdef HAVE_ALLOW_KERNEL_ATTR
	struct perf_event_attr attr = { .size = sizeof(attr) };

	return perf_allow_kernel(&attr);
#else
	return perf_allow_kernel();
#endif
}

/* kCFI wants a probe's exact type. */
#ifdef HAVE_EXIT_GROUP_DEAD
#define COMPAT_EXIT_PROTO struct task_struct *task, bool group_dead
#else
#define COMPAT_EXIT_PROTO struct task_struct *task
#endif

static inline bool compat_ip_is_exact(struct pt_regs *regs)
{
#ifdef CONFIG_X86
	return regs->flags & PERF_EFLAGS_EXACT;
#else
	return false;
#endif
}

/*
 * Where the interrupt came. PEBS and IBS call back with a copy of its registers,
 * whose IP is the event's, and x86 keeps no pointer to an NMI's own.
 */
static inline unsigned long compat_interrupted_ip(struct pt_regs *regs)
{
#if defined(CONFIG_UNWINDER_ORC) || (defined(CONFIG_X86) && defined(CONFIG_UNWINDER_FRAME_POINTER))
	struct unwind_state state;

	for (unwind_start(&state, current, NULL, NULL); !unwind_done(&state);
	     unwind_next_frame(&state)) {
		struct pt_regs *entry = unwind_get_entry_regs(&state, NULL);

		if (entry && entry->sp == regs->sp)
			return entry->ip;
	}
#endif
	return instruction_pointer(regs);
}

/* enum Saved in overflow.rs. */
#define COMPAT_SAVED_NOTHING	0
#define COMPAT_SAVED_IP		1
#define COMPAT_SAVED_ALL	2

/*
 * How much of task_pt_regs() is from the task's present entry to the kernel, and
 * not from its last. Only x86 can be interrupted on the way in, by an NMI, and
 * then @regs has the stack pointer of that moment. A system call pushes the
 * registers one by one; all else copies them before it moves to the task's stack.
 */
static inline unsigned int compat_user_regs_saved(struct pt_regs *regs)
{
#ifdef CONFIG_X86
	struct pt_regs *user = task_pt_regs(current);

	/* An NMI runs on the task's stack if it came from user mode. */
	if (!in_nmi() || object_is_on_stack((void *)current_stack_pointer))
		return COMPAT_SAVED_ALL;
	/* The NMI itself counts as one interrupt. */
	if (hardirq_count() > HARDIRQ_OFFSET || in_serving_softirq())
		return COMPAT_SAVED_ALL;
	if (!object_is_on_stack((void *)regs->sp) || regs->sp > (unsigned long)&user->ip)
		return COMPAT_SAVED_NOTHING;
	if (regs->sp > (unsigned long)user)
		return COMPAT_SAVED_IP;
#endif
	return COMPAT_SAVED_ALL;
}

static inline bool compat_is_32bit(struct pt_regs *regs)
{
#if defined(CONFIG_X86)
	return !user_64bit_mode(regs);
#else
	return is_compat_task();
#endif
}

/* The system call that the current task is in, or -1. */
static inline int compat_syscall_nr(struct pt_regs *regs)
{
#ifdef CONFIG_RISCV
	if (regs->cause != EXC_SYSCALL)
		return -1;
#endif
	return syscall_get_nr(current, regs);
}

/* Whether a signal that is pending in this call would undo it, come at once again, or never come. */
static inline bool compat_syscall_is_fragile(int nr)
{
	/* i386 and arm agree: exit, fork, sigreturn, clone, rt_sigreturn, rt_sigprocmask, vfork. */
	if (!IS_ENABLED(CONFIG_RISCV) && in_compat_syscall())
		return nr == 1 || nr == 2 || nr == 119 || nr == 120 || nr == 173 || nr == 175 ||
		       nr == 190 || nr == __NR_clone3;
#ifdef __NR_fork
	if (nr == __NR_fork || nr == __NR_vfork)
		return true;
#endif
	return nr == __NR_clone || nr == __NR_clone3 || nr == __NR_rt_sigreturn ||
	       nr == __NR_rt_sigprocmask || nr == __NR_exit || nr == __NR_exit_group;
}

/*
 * arm64 takes interrupts, skidding ones above all, before it notes which call a
 * task is making. This may also hold just after such a call, which does no harm.
 */
static inline bool compat_enters_fragile_syscall(struct pt_regs *regs)
{
#ifdef CONFIG_ARM64
	const u32 svc = 0xd4000001;
	__le32 last;

	return !is_compat_task() && compat_syscall_is_fragile(regs->regs[8]) &&
	       !copy_from_user_nofault(&last, (void __user *)regs->pc - 4, 4) &&
	       le32_to_cpu(last) == svc;
#else
	return false;
#endif
}

/* Where a frame's saved frame pointer and return address lie, from its frame pointer. */
#define COMPAT_FRAME_OFFSET (IS_ENABLED(CONFIG_RISCV) ? -16 : 0)

static inline unsigned long compat_return_address(unsigned long saved)
{
#ifdef CONFIG_ARM64
	return ptrauth_strip_user_insn_pac(saved);
#else
	return saved;
#endif
}

/* Whether perf has stopped the whole PMU of an active event of this CPU, to reprogram it. */
static inline bool compat_pmu_disabled(struct perf_event *event)
{
#ifdef HAVE_CPC_DISABLE_COUNT
	return container_of(event->pmu_ctx, struct perf_cpu_pmu_context, epc)->pmu_disable_count;
#else
	return *this_cpu_ptr(event->pmu->pmu_disable_count);
#endif
}

/* Whether the trap of a kprobe counts as an NMI. */
#define COMPAT_TRAP_IS_NMI (!IS_ENABLED(CONFIG_ARM64))

#ifdef CONFIG_X86
#define compat_kprobe_emulates(kprobe) ((kprobe)->ainsn.emulate_op)
#else
#define compat_kprobe_emulates(kprobe) ((kprobe)->ainsn.api.handler)
#endif

#endif
