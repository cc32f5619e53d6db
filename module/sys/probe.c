// SPDX-License-Identifier: GPL-2.0

#include <linux/fprobe.h>
#include <linux/kallsyms.h>
#include <linux/kprobes.h>
#include <linux/security.h>
#include <linux/slab.h>

#include "sites.h"

/* enum Role in probe.rs. */
enum pmn_role {
	PMN_ROLE_BEGIN,
	PMN_ROLE_END,
	PMN_ROLE_FUNCTION,
	PMN_ROLE_KRETPROBE,
};

/* struct Facts in probe.rs. */
struct pmn_facts {
	u64 no_slot;
	u64 reentered;
	u32 role;
	u32 site;
	bool gone;
};

#ifdef CONFIG_KRETPROBES

struct pmn_probe {
	struct pmn_hook hook;
	enum pmn_role role;
	/* For a function it stays disabled: it finds the symbol, and sees its module go. */
	struct kprobe place;
	union {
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
	fire_begin(&container_of(kprobe, struct pmn_probe, place)->hook, probed_count(kprobe));
}

static int before_last(struct kprobe *kprobe, struct pt_regs *regs)
{
	fire_end(&container_of(kprobe, struct pmn_probe, place)->hook, probed_count(kprobe));
	return 0;
}

/* A post handler keeps a kprobe from being optimised later, which would change its cost. */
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

/* Falls back to a kretprobe for what ftrace cannot see, such as Rust. */
static int arm_function(struct pmn_probe *probe, unsigned int calls)
{
	if (!(probe->place.flags & KPROBE_FLAG_ON_FUNC_ENTRY))
		return -EINVAL;
	if (probe->role == PMN_ROLE_FUNCTION) {
		int err = arm_fprobe(probe);

		if (!err || err == -ENOMEM)
			return err;
	}
	probe->role = PMN_ROLE_KRETPROBE;
	probe->kretprobe = (struct kretprobe) {
		.kp.addr = probe->place.addr,
		.entry_handler = kretprobe_entered,
		.handler = kretprobe_returned,
		.maxactive = calls,
	};
	return register_kretprobe(&probe->kretprobe);
}

/* Kprobes follow an offset into whatever symbol comes next. */
static int check_offset(struct kprobe *place)
{
	char *text __free(kfree) = kmalloc(KSYM_SYMBOL_LEN, GFP_KERNEL);
	unsigned long offset;
	char *plus;

	if (!text)
		return -ENOMEM;
	sprint_symbol(text, (unsigned long)place->addr);
	plus = strchr(text, '+');
	return plus && sscanf(plus, "+%lx/", &offset) == 1 && offset < place->offset ? -ERANGE : 0;
}

/*
 * @value is an offset from @symbol or, if @length is 0, an address. Only
 * calibration, which sets @own, may probe this module.
 */
struct pmn_probe *pmn_probe_new(const struct pmn_hook *hook, enum pmn_role role,
				const char *symbol, size_t length, unsigned long value,
				unsigned int calls, bool own)
{
	struct pmn_probe *probe __free(kfree) = kzalloc(struct_size(probe, symbol, length + 1),
							GFP_KERNEL_ACCOUNT);
	struct kprobe *place;
	int err;

	if (!probe)
		return NULL;
	probe->hook = *hook;
	probe->role = role;
	place = &probe->place;
	place->flags = KPROBE_FLAG_DISABLED;
	if (length) {
		if (value > UINT_MAX)
			return ERR_PTR(-ERANGE);
		place->symbol_name = memcpy(probe->symbol, symbol, length);
		place->offset = value;
	} else {
		place->addr = (kprobe_opcode_t *)value;
	}
	if (role == PMN_ROLE_END)
		place->pre_handler = before_last;
	if (role == PMN_ROLE_BEGIN)
		place->post_handler = after_first;
	else if (IS_ENABLED(CONFIG_OPTPROBES))
		place->post_handler = stay_a_trap;

	err = register_kprobe(place);
	if (err)
		return ERR_PTR(err);
	err = check_offset(place);
	if (!err && !own && within_module((unsigned long)place->addr, THIS_MODULE))
		err = -EINVAL;
	if (!err)
		err = role <= PMN_ROLE_END ? enable_kprobe(place) : arm_function(probe, calls);
	if (err) {
		unregister_kprobe(place);
		return ERR_PTR(err);
	}
	return no_free_ptr(probe);
}

void pmn_probe_free(struct pmn_probe *probe)
{
	if (probe->role == PMN_ROLE_FUNCTION)
		unregister_fprobe(&probe->fprobe);
	else if (probe->role == PMN_ROLE_KRETPROBE)
		unregister_kretprobe(&probe->kretprobe);
	/* This waits for a grace period, and so for every handler. */
	unregister_kprobe(&probe->place);
	kfree(probe);
}

void pmn_probe_facts(struct pmn_probe *probe, struct pmn_facts *facts)
{
	struct kprobe *place = &probe->place;

	*facts = (struct pmn_facts) {
		.role = probe->role,
		.gone = READ_ONCE(place->flags) & KPROBE_FLAG_GONE,
		.site = place->flags & KPROBE_FLAG_FTRACE ? PMN_SITE_TRACED :
			compat_kprobe_emulates(place) ? PMN_SITE_EMULATED : PMN_SITE_STEPPED,
	};
	if (probe->role == PMN_ROLE_FUNCTION) {
		facts->site = PMN_SITE_TRACED;
		facts->no_slot = READ_ONCE(probe->fprobe.nmissed);
	} else if (probe->role == PMN_ROLE_KRETPROBE) {
		facts->no_slot = (unsigned int)READ_ONCE(probe->kretprobe.nmissed);
		facts->reentered = READ_ONCE(probe->kretprobe.kp.nmissed);
	} else {
		facts->reentered = READ_ONCE(place->nmissed);
	}
}

#else

struct pmn_probe *pmn_probe_new(const struct pmn_hook *hook, enum pmn_role role,
				const char *symbol, size_t length, unsigned long value,
				unsigned int calls, bool own)
{
	return ERR_PTR(-EOPNOTSUPP);
}

void pmn_probe_free(struct pmn_probe *probe)
{
}

void pmn_probe_facts(struct pmn_probe *probe, struct pmn_facts *facts)
{
	*facts = (struct pmn_facts) {};
}

#endif

bool pmn_probes_locked_down(void)
{
	return security_locked_down(LOCKDOWN_KPROBES);
}
