// SPDX-License-Identifier: GPL-2.0

#include <linux/delay.h>
#include <linux/fprobe.h>
#include <linux/kprobes.h>

#ifdef CONFIG_KRETPROBES

void unregister_kprobe(struct kprobe *p);
void unregister_kprobes(struct kprobe **kps, int num);
void unregister_kretprobe(struct kretprobe *rp);

void pmn_on_detour(struct pmn_hook hook, struct pmn_here here);

struct pmn_probe {
	/* First, so that a pointer to the whole is one to whichever of these is registered. */
	union {
		struct kprobe kprobe;
		struct kretprobe kretprobe;
		struct fprobe fprobe;
	};
	struct pmn_hook hook;
	/*
	 * It stays disabled. It finds the symbol, and sees its module go. It also makes the kernel
	 * wrap every kprobe alike, as it wraps only those that share a place or can be optimised.
	 */
	struct kprobe place;
};

#define probe_hook(pointer, kind) (container_of(pointer, struct pmn_probe, kind)->hook)

/* It takes either a symbol and an offset, or an address. */
struct pmn_probe *pmn_probe_new(struct pmn_hook hook, const char *symbol, u32 offset, u64 address)
{
	struct pmn_probe *probe __free(kfree) = kzalloc(sizeof(*probe), GFP_KERNEL_ACCOUNT);
	int err;

	if (!probe)
		return NULL;
	probe->hook = hook;
	probe->place = (struct kprobe){
		.symbol_name = symbol, .offset = offset, .addr = (void *)address,
		.flags = KPROBE_FLAG_DISABLED,
	};
	err = register_kprobe(&probe->place);
	return err ? ERR_PTR(err) : no_free_ptr(probe);
}

/* To be unregistered before the probe is freed. That waits for a grace period. */
struct kprobe *pmn_probe_place(struct pmn_probe *probe)
{
	return &probe->place;
}

static void do_nothing(struct kprobe *kprobe, struct pt_regs *regs, unsigned long flags)
{
}

/*
 * A post handler on the first kprobe of a place keeps x86 from taking short cuts, whose costs
 * differ. A site of ftrace must never get one. That changes how everybody's kprobes there are
 * called, and older kernels then fail to disarm the last of them, and call it after it is freed.
 *
 * If this fails the place is not registered, and unregistering it again does nothing.
 */
static int keep_trap(struct pmn_probe *probe)
{
	kprobe_opcode_t *address = probe->place.addr;

	if (!IS_ENABLED(CONFIG_X86) || kprobe_ftrace(&probe->place))
		return 0;
	unregister_kprobe(&probe->place);
	probe->place = (struct kprobe){
		.addr = address, .flags = KPROBE_FLAG_DISABLED, .post_handler = do_nothing,
	};
	return register_kprobe(&probe->place);
}

/* The preempt count of the code under a kprobe, whose trap may have counted as an NMI. */
static __always_inline unsigned long probed_count(struct kprobe *kprobe)
{
	unsigned long count = preempt_count();

	if (!IS_ENABLED(CONFIG_ARM64) && !kprobe_ftrace(kprobe) && (count & NMI_MASK))
		count -= NMI_OFFSET + HARDIRQ_OFFSET;
	return count;
}

/* After the instruction, so that the cost of stepping over it lies outside the region. */
static void after_first(struct kprobe *kprobe, struct pt_regs *regs, unsigned long flags)
{
	fire_begin(probe_hook(kprobe, kprobe), probed_count(kprobe), NULL);
}

/* A site of ftrace has no instruction to step over. */
static int at_first(struct kprobe *kprobe, struct pt_regs *regs)
{
	after_first(kprobe, regs, 0);
	return 0;
}

static int before_last(struct kprobe *kprobe, struct pt_regs *regs)
{
	fire_end(probe_hook(kprobe, kprobe), probed_count(kprobe), (u64)kprobe->addr, 0, 0);
	return 0;
}

int pmn_probe_arm_kprobe(struct pmn_probe *probe, bool begins)
{
	probe->kprobe = (struct kprobe){ .addr = probe->place.addr };
	if (!begins)
		probe->kprobe.pre_handler = before_last;
	else if (kprobe_ftrace(&probe->place))
		probe->kprobe.pre_handler = at_first;
	else
		probe->kprobe.post_handler = after_first;
	return keep_trap(probe) ?: register_kprobe(&probe->kprobe);
}

static int kretprobe_entered(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct kretprobe *probe = get_kretprobe(instance);

	return !probe || !fire_begin(probe_hook(probe, kretprobe), probed_count(&probe->kp),
				     entry_of(regs_get_kernel_argument, regs));
}

/* The way into a function whose return is a pass's end. */
static int kretprobe_detours(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct kretprobe *probe = get_kretprobe(instance);

	guard(irqsave)();
	if (probe)
		pmn_on_detour(probe_hook(probe, kretprobe), here(probed_count(&probe->kp)));
	return 0;
}

static int kretprobe_begins(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct kretprobe *probe = get_kretprobe(instance);

	if (probe)
		fire_begin(probe_hook(probe, kretprobe), preempt_count(), NULL);
	return 0;
}

static int kretprobe_returned(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct kretprobe *probe = get_kretprobe(instance);

	if (probe)
		fire_end(probe_hook(probe, kretprobe), preempt_count(),
			 get_kretprobe_retaddr(instance), regs_return_value(regs), 0);
	return 0;
}

/* If it both @begins and @ends passes, they are the function's calls. */
int pmn_probe_arm_kretprobe(struct pmn_probe *probe, u32 calls, bool begins, bool ends)
{
	probe->kretprobe = (struct kretprobe){
		.kp.addr = probe->place.addr, .maxactive = calls,
		.entry_handler = !begins ? kretprobe_detours : ends ? kretprobe_entered : NULL,
		.handler = ends ? kretprobe_returned : kretprobe_begins,
	};
	return keep_trap(probe) ?: register_kretprobe(&probe->kretprobe);
}

#if defined(CONFIG_FPROBE) && defined(CONFIG_HAVE_FTRACE_GRAPH_FUNC)
static int fprobe_entered(struct fprobe *fprobe, unsigned long ip, unsigned long caller,
			  struct ftrace_regs *regs, void *data)
{
	guard(irqsave)();
	return !pmn_on_begin(probe_hook(fprobe, fprobe), here(preempt_count()));
}

static void fprobe_returned(struct fprobe *fprobe, unsigned long ip, unsigned long caller,
			    struct ftrace_regs *regs, void *data)
{
	guard(irqsave)();
	pmn_on_end(probe_hook(fprobe, fprobe), here(preempt_count()));
}

static __always_inline int fire_entry(struct pmn_hook hook, struct ftrace_regs *regs)
{
	return !fire_begin(hook, preempt_count(), entry_of(ftrace_regs_get_argument, regs));
}

static __always_inline void fire_return(struct pmn_hook hook, u64 caller, struct ftrace_regs *regs)
{
	fire_end(hook, preempt_count(), caller, ftrace_regs_get_return_value(regs),
		 IS_ENABLED(CONFIG_ARM64) ? ftrace_regs_get_frame_pointer(regs) : 0);
}

static int fprobe_entered_with(struct fprobe *fprobe, unsigned long ip, unsigned long caller,
			       struct ftrace_regs *regs, void *data)
{
	return fire_entry(probe_hook(fprobe, fprobe), regs);
}

static void fprobe_returned_with(struct fprobe *fprobe, unsigned long ip, unsigned long caller,
				 struct ftrace_regs *regs, void *data)
{
	fire_return(probe_hook(fprobe, fprobe), caller, regs);
}

int pmn_probe_arm_fprobe(struct pmn_probe *probe, bool details)
{
	unsigned long address = (unsigned long)probe->place.addr;

	probe->fprobe.entry_handler = details ? fprobe_entered_with : fprobe_entered;
	probe->fprobe.exit_handler = details ? fprobe_returned_with : fprobe_returned;
	return register_fprobe_ips(&probe->fprobe, &address, 1);
}

/* Returns whether it was registered. Older kernels allocate here, and if they cannot, it stays. */
bool pmn_fprobe_unregister(struct fprobe *fprobe)
{
	int err;

	while ((err = unregister_fprobe(fprobe)) == -ENOMEM)
		msleep(100);
	return !err;
}
#endif

/* Each count of misses means something only if the probe has been armed as that kind. */
struct pmn_facts {
	u64 address;
	bool by_ftrace;
	bool emulated;
	bool at_entry;
	bool gone;
	u64 kprobe_misses;
	u64 kretprobe_misses;
	u64 fprobe_misses;
};

struct pmn_facts pmn_probe_facts(struct pmn_probe *probe)
{
	return (struct pmn_facts){
		.address = (unsigned long)probe->place.addr,
		.by_ftrace = kprobe_ftrace(&probe->place),
#ifdef CONFIG_X86
		.emulated = probe->place.ainsn.emulate_op,
#else
		.emulated = probe->place.ainsn.api.handler,
#endif
		.at_entry = probe->place.flags & KPROBE_FLAG_ON_FUNC_ENTRY,
		.gone = READ_ONCE(probe->place.flags) & KPROBE_FLAG_GONE,
		/* A kretprobe starts with a kprobe. */
		.kprobe_misses = READ_ONCE(probe->kprobe.nmissed),
		.kretprobe_misses = (unsigned int)READ_ONCE(probe->kretprobe.nmissed),
		.fprobe_misses = READ_ONCE(probe->fprobe.nmissed),
	};
}

#endif
