// SPDX-License-Identifier: GPL-2.0

#include <linux/compat.h>
#include <linux/sched/task_stack.h>
#include <linux/stacktrace.h>
#include <linux/uaccess.h>
#include <asm/syscall.h>
#ifdef CONFIG_X86
#include <asm/unwind.h>
#endif

unsigned int stack_trace_save(unsigned long *store, unsigned int size, unsigned int skipnr);
long copy_from_kernel_nofault(void *dst, const void *src, size_t size);

/* The link register, without its signature; 0 where there is none. */
u64 pmn_link_register(struct pt_regs *regs)
{
#if defined(CONFIG_ARM64)
	return user_mode(regs) ? ptrauth_strip_user_insn_pac(regs->regs[30]) :
				 ptrauth_strip_kernel_insn_pac(regs->regs[30]);
#elif defined(CONFIG_RISCV)
	return regs->ra;
#else
	return 0;
#endif
}

/*
 * Where the interrupt came. PEBS and IBS call back with a copy of its registers,
 * whose IP is the event's, and x86 keeps no pointer to an NMI's own.
 */
u64 pmn_interrupted_ip(struct pt_regs *regs)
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

/* How much of task_pt_regs() is from the task's present entry to the kernel, and not its last. */
enum pmn_saved { PMN_SAVED_NOTHING, PMN_SAVED_IP, PMN_SAVED_ALL };

/*
 * Only x86 can be interrupted on the way in, by an NMI, and then @regs has the
 * stack pointer of that moment. A system call pushes the registers one by one;
 * all else copies them before it moves to the task's stack.
 */
enum pmn_saved pmn_user_regs_saved(struct pt_regs *regs)
{
#ifdef CONFIG_X86
	struct pt_regs *user = task_pt_regs(current);

	/* An NMI from user mode runs on the task's stack. Any NMI counts as one interrupt. */
	if (!in_nmi() || object_is_on_stack((void *)current_stack_pointer) ||
	    hardirq_count() > HARDIRQ_OFFSET || in_serving_softirq())
		return PMN_SAVED_ALL;
	if (!object_is_on_stack((void *)regs->sp) || regs->sp > (unsigned long)&user->ip)
		return PMN_SAVED_NOTHING;
	if (regs->sp > (unsigned long)user)
		return PMN_SAVED_IP;
#endif
	return PMN_SAVED_ALL;
}

struct pmn_user_regs {
	u64 ip;
	u64 frame;	/* 0 in 32-bit code. */
	u64 link;	/* The same. */
	int syscall;	/* The one that the task is in, or -1. */
	int x8;		/* On arm64, the one that it may be about to make. */
	bool compat;	/* The call is a 32-bit one. */
	bool from_user;	/* If not, the rest means nothing. */
};

/* What the current task saved when it entered the kernel. */
__rust_safe struct pmn_user_regs pmn_user_regs(void)
{
	struct pt_regs *regs = task_pt_regs(current);
	struct pmn_user_regs user = {
		.ip = instruction_pointer(regs),
		.frame = in_compat_syscall() ? 0 : frame_pointer(regs),
		.link = in_compat_syscall() ? 0 : pmn_link_register(regs),
		.syscall = syscall_get_nr(current, regs),
		.compat = in_compat_syscall(),
		.from_user = !(current->flags & (PF_KTHREAD | PF_USER_WORKER)) && current->mm &&
			     user_mode(regs),
	};

#if defined(CONFIG_X86)
	user.frame = user_64bit_mode(regs) ? frame_pointer(regs) : 0;
#elif defined(CONFIG_ARM64)
	user.x8 = regs->regs[8];
#elif defined(CONFIG_RISCV)
	if (regs->cause != EXC_SYSCALL)
		user.syscall = -1;
#endif
	return user;
}

#ifdef CONFIG_ARM64
__rust_safe u64 pmn_strip_signature(u64 return_address)
{
	return ptrauth_strip_user_insn_pac(return_address);
}
#endif

__rust_safe bool pmn_is_user_address(u64 address)
{
	/* riscv looks in the mm for the length of a tag. */
	return current->mm && untagged_addr(address) < TASK_SIZE_MAX;
}

/* Without a fault. On arm64 the general copy is dear for so little. */
bool pmn_peek_words(u64 *to, const u64 __user *from, size_t words)
{
#ifdef CONFIG_ARM64
	bool done = false;

	if (!user_read_access_begin(from, words * sizeof(*from)))
		return false;
	pagefault_disable();
	while (words--)
		unsafe_get_user(to[words], &from[words], out);
	done = true;
out:
	pagefault_enable();
	user_read_access_end();
	return done;
#else
	return !copy_from_user_nofault(to, from, words * sizeof(*from));
#endif
}
