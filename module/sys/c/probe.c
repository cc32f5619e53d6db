// SPDX-License-Identifier: GPL-2.0

#include <linux/fprobe.h>
#include <linux/kprobes.h>

#ifdef CONFIG_KRETPROBES

void unregister_kprobe(struct kprobe *p);
void unregister_kretprobe(struct kretprobe *rp);
int unregister_fprobe(struct fprobe *fp);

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

/* A post handler keeps x86's kprobes from taking short cuts, whose costs differ. */
static void stay_a_trap(struct kprobe *kprobe, struct pt_regs *regs, unsigned long flags)
{
}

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
		.post_handler = IS_ENABLED(CONFIG_X86) ? stay_a_trap : NULL,
	};
	err = register_kprobe(&probe->place);
	return err ? ERR_PTR(err) : no_free_ptr(probe);
}

void pmn_probe_free(struct pmn_probe *probe)
{
	/* This waits for a grace period, and so for every handler. */
	unregister_kprobe(&probe->place);
	kfree(probe);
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
	fire_begin(probe_hook(kprobe, kprobe), probed_count(kprobe));
}

static int before_last(struct kprobe *kprobe, struct pt_regs *regs)
{
	fire_end(probe_hook(kprobe, kprobe), probed_count(kprobe));
	return 0;
}

int pmn_probe_arm_kprobe(struct pmn_probe *probe, bool begins)
{
	probe->kprobe = (struct kprobe){
		.addr = probe->place.addr,
		.pre_handler = begins ? NULL : before_last,
		.post_handler = begins ? after_first : NULL,
	};
	return register_kprobe(&probe->kprobe);
}

static int kretprobe_entered(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct kretprobe *probe = get_kretprobe(instance);

	return !probe || !fire_begin(probe_hook(probe, kretprobe), probed_count(&probe->kp));
}

static int kretprobe_returned(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct kretprobe *probe = get_kretprobe(instance);

	if (probe)
		fire_end(probe_hook(probe, kretprobe), preempt_count());
	return 0;
}

int pmn_probe_arm_kretprobe(struct pmn_probe *probe, u32 calls)
{
	probe->kretprobe = (struct kretprobe){
		.kp.addr = probe->place.addr, .maxactive = calls,
		.entry_handler = kretprobe_entered, .handler = kretprobe_returned,
	};
	return register_kretprobe(&probe->kretprobe);
}

#if defined(CONFIG_FPROBE) && defined(CONFIG_HAVE_FTRACE_GRAPH_FUNC)
static int fprobe_entered(struct fprobe *fprobe, unsigned long ip, unsigned long caller,
			  struct ftrace_regs *regs, void *data)
{
	return !fire_begin(probe_hook(fprobe, fprobe), preempt_count());
}

static void fprobe_returned(struct fprobe *fprobe, unsigned long ip, unsigned long caller,
			    struct ftrace_regs *regs, void *data)
{
	fire_end(probe_hook(fprobe, fprobe), preempt_count());
}

int pmn_probe_arm_fprobe(struct pmn_probe *probe)
{
	unsigned long address = (unsigned long)probe->place.addr;

	probe->fprobe.entry_handler = fprobe_entered;
	probe->fprobe.exit_handler = fprobe_returned;
	return register_fprobe_ips(&probe->fprobe, &address, 1);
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
