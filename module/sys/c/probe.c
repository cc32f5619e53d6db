// SPDX-License-Identifier: GPL-2.0

#include <linux/fprobe.h>
#include <linux/kprobes.h>
#include <linux/security.h>
#include <linux/slab.h>

#include "sites.h"

/* What a point is to its region. Where there can be no fprobe, a function gets a kretprobe. */
enum pmn_role {
	PMN_ROLE_BEGIN,
	PMN_ROLE_END,
	PMN_ROLE_FUNCTION,
	PMN_ROLE_KRETPROBE,
};

struct pmn_facts {
	u64 address;
	u64 no_slot;		/* Calls whose return there was no room to catch. */
	u64 reentered;		/* Hits inside another kprobe's handler. */
	enum pmn_site site;	/* Where a probe costs the same. */
	bool at_entry;
	bool gone;		/* Its module has been unloaded. */
};

#ifdef CONFIG_KRETPROBES

struct pmn_probe {
	struct pmn_hook hook;
	enum pmn_role role;
	bool armed;
	/*
	 * It stays disabled. It finds the symbol, and sees its module go. It also makes the kernel
	 * wrap every kprobe alike, as it wraps only those that share a place or can be optimised.
	 */
	struct kprobe place;
	union {
		struct kprobe kprobe;
		struct fprobe fprobe;
		struct kretprobe kretprobe;
	};
	char symbol[];
};

/* The preempt count of the code under a kprobe, whose trap may have counted as an NMI. */
static __always_inline unsigned long probed_count(struct kprobe *kprobe)
{
	unsigned long count = preempt_count();

	if (COMPAT_TRAP_IS_NMI && !(kprobe->flags & KPROBE_FLAG_FTRACE) && (count & NMI_MASK))
		count -= NMI_OFFSET + HARDIRQ_OFFSET;
	return count;
}

/* After the instruction, so that the cost of stepping over it lies outside the region. */
static void after_first(struct kprobe *kprobe, struct pt_regs *regs, unsigned long flags)
{
	fire_begin(&container_of(kprobe, struct pmn_probe, kprobe)->hook, probed_count(kprobe));
}

static int before_last(struct kprobe *kprobe, struct pt_regs *regs)
{
	fire_end(&container_of(kprobe, struct pmn_probe, kprobe)->hook, probed_count(kprobe));
	return 0;
}

/* A post handler keeps x86's kprobes from taking short cuts, whose costs differ. */
static void stay_a_trap(struct kprobe *kprobe, struct pt_regs *regs, unsigned long flags)
{
}

static int kretprobe_entered(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct kretprobe *kretprobe = get_kretprobe(instance);

	return !kretprobe || !fire_begin(&container_of(kretprobe, struct pmn_probe, kretprobe)->hook,
					 probed_count(&kretprobe->kp));
}

static int kretprobe_returned(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct kretprobe *kretprobe = get_kretprobe(instance);

	if (kretprobe)
		fire_end(&container_of(kretprobe, struct pmn_probe, kretprobe)->hook,
			 preempt_count());
	return 0;
}

#if defined(CONFIG_FPROBE) && defined(HAVE_GRAPH_FPROBE)
static int fprobe_entered(struct fprobe *fprobe, unsigned long ip, unsigned long caller,
			  struct ftrace_regs *regs, void *data)
{
	return !fire_begin(&container_of(fprobe, struct pmn_probe, fprobe)->hook, preempt_count());
}

static void fprobe_returned(struct fprobe *fprobe, unsigned long ip, unsigned long caller,
			    struct ftrace_regs *regs, void *data)
{
	fire_end(&container_of(fprobe, struct pmn_probe, fprobe)->hook, preempt_count());
}

static int arm_fprobe(struct pmn_probe *probe)
{
	unsigned long address = (unsigned long)probe->place.addr;

	probe->fprobe.entry_handler = fprobe_entered;
	probe->fprobe.exit_handler = fprobe_returned;
	return register_fprobe_ips(&probe->fprobe, &address, 1);
}
#else
/* An older fprobe is a kretprobe by another name, with the same pool of calls. */
static int arm_fprobe(struct pmn_probe *probe)
{
	return -EOPNOTSUPP;
}
#endif

/* It is not armed. @value is an offset from @symbol or, if @length is 0, an address. */
struct pmn_probe *pmn_probe_new(const struct pmn_hook *hook, const char *symbol, size_t length,
				unsigned long value)
{
	struct pmn_probe *probe __free(kfree) = kzalloc(struct_size(probe, symbol, length + 1),
							GFP_KERNEL_ACCOUNT);
	int err;

	if (!probe)
		return NULL;
	probe->hook = *hook;
	probe->place.flags = KPROBE_FLAG_DISABLED;
	if (IS_ENABLED(CONFIG_X86))
		probe->place.post_handler = stay_a_trap;
	if (length) {
		probe->place.symbol_name = memcpy(probe->symbol, symbol, length);
		probe->place.offset = value;
	} else {
		probe->place.addr = (kprobe_opcode_t *)value;
	}
	err = register_kprobe(&probe->place);
	return err ? ERR_PTR(err) : no_free_ptr(probe);
}

int pmn_probe_arm(struct pmn_probe *probe, enum pmn_role role, unsigned int calls)
{
	int err;

	if (role == PMN_ROLE_FUNCTION) {
		err = arm_fprobe(probe);
	} else if (role == PMN_ROLE_KRETPROBE) {
		probe->kretprobe = (struct kretprobe) {
			.kp.addr = probe->place.addr,
			.entry_handler = kretprobe_entered,
			.handler = kretprobe_returned,
			.maxactive = calls,
		};
		err = register_kretprobe(&probe->kretprobe);
	} else {
		probe->kprobe = (struct kprobe) {
			.addr = probe->place.addr,
			.pre_handler = role == PMN_ROLE_END ? before_last : NULL,
			.post_handler = role == PMN_ROLE_BEGIN ? after_first : NULL,
		};
		err = register_kprobe(&probe->kprobe);
	}
	probe->role = role;
	probe->armed = !err;
	return err;
}

void pmn_probe_free(struct pmn_probe *probe)
{
	if (probe->armed && probe->role == PMN_ROLE_FUNCTION)
		unregister_fprobe(&probe->fprobe);
	else if (probe->armed && probe->role == PMN_ROLE_KRETPROBE)
		unregister_kretprobe(&probe->kretprobe);
	else if (probe->armed)
		unregister_kprobe(&probe->kprobe);
	/* This waits for a grace period, and so for every handler. */
	unregister_kprobe(&probe->place);
	kfree(probe);
}

void pmn_probe_facts(struct pmn_probe *probe, struct pmn_facts *facts)
{
	struct kprobe *place = &probe->place;

	*facts = (struct pmn_facts) {
		.address = (unsigned long)place->addr,
		.site = place->flags & KPROBE_FLAG_FTRACE ? PMN_SITE_TRACED :
			compat_kprobe_emulates(place) ? PMN_SITE_EMULATED : PMN_SITE_STEPPED,
		.at_entry = place->flags & KPROBE_FLAG_ON_FUNC_ENTRY,
		.gone = READ_ONCE(place->flags) & KPROBE_FLAG_GONE,
	};
	if (probe->role == PMN_ROLE_FUNCTION) {
		facts->site = PMN_SITE_TRACED;
		facts->no_slot = READ_ONCE(probe->fprobe.nmissed);
	} else if (probe->role == PMN_ROLE_KRETPROBE) {
		facts->no_slot = (unsigned int)READ_ONCE(probe->kretprobe.nmissed);
		facts->reentered = READ_ONCE(probe->kretprobe.kp.nmissed);
	} else {
		facts->reentered = READ_ONCE(probe->kprobe.nmissed);
	}
}

#else

struct pmn_probe *pmn_probe_new(const struct pmn_hook *hook, const char *symbol, size_t length,
				unsigned long value)
{
	return ERR_PTR(-EOPNOTSUPP);
}

int pmn_probe_arm(struct pmn_probe *probe, enum pmn_role role, unsigned int calls)
{
	return -EOPNOTSUPP;
}

void pmn_probe_free(struct pmn_probe *probe)
{
}

void pmn_probe_facts(struct pmn_probe *probe, struct pmn_facts *facts)
{
	*facts = (struct pmn_facts) {};
}

#endif

__rust_safe bool pmn_probes_locked_down(void)
{
	return security_locked_down(LOCKDOWN_KPROBES);
}
