// SPDX-License-Identifier: GPL-2.0
/*
 * Intel's architectural PMU, version 2, for QEMU's TCG with icount
 *
 * A cycle is one tick of icount.  So is an instruction, except that all the
 * turns of a REP retire as one.  Fills of the software TLB stand in for misses.
 *
 * Counters are brought up to date whenever the CPU starts or stops running,
 * changes privilege level or touches the PMU.  Its icount budget is then cut,
 * so that it stops at the next overflow.
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/main-loop.h"
#include "cpu.h"
#include "accel/tcg/cpu-loop.h"
#include "exec/icount.h"
#include "hw/i386/apic.h"
#include "tcg/helper-tcg.h"

/* A counter's index is its bit in the global registers. */
#define MAX_GENERAL     8
#define FIXED           32
#define MAX_FIXED       4
#define WIDTH           48
#define LIMIT           BIT_ULL(WIDTH)

#define MSR_A_PMC0      0x4c1
#define CAP_FULL_WIDTH  BIT(13)
#define RDPMC_FIXED     BIT(30)

#define SEL_USR         BIT(16)
#define SEL_OS          BIT(17)
#define SEL_INT         BIT(20)
#define SEL_ENABLE      BIT(22)
#define SEL_EVENT       0xff84ffff  /* with unit mask, edge, invert and counter mask */
#define SEL_VALID       0xffdfffff  /* AnyThread came with version 3 */

#define FIXED_OS        1
#define FIXED_USR       2
#define FIXED_INT       8

#define GLOBAL_METRICS  BIT_ULL(48)
#define GLOBAL_FLAGS    (BIT_ULL(62) | BIT_ULL(63))  /* OvfBuf and CondChgd */

/* Drivers choose event numbers by model. */
#define MODEL_SKYLAKE   94
#define MODEL_ALDERLAKE 151
#define LEAF_PMU        0xa
#define LEAF_TSC        0x15
#define LEAF_HYBRID     0x1a
#define CPUID_HYBRID    BIT(15)
#define KIND_ATOM       0x20
#define KIND_CORE       0x40

enum {
    CYCLES = BIT(0),
    INSTRUCTIONS = BIT(1),
    LOAD_MISSES = BIT(2),
    STORE_MISSES = BIT(3),
    FETCH_MISSES = BIT(4),
};

typedef struct Counter {
    uint64_t value;
    uint32_t select;    /* a fixed counter's settings are put in this form too */
    unsigned events;
} Counter;

typedef struct X86PMU {
    /* What CPUID reports, which on a hybrid is what both kinds of core have. */
    uint32_t general, fixed;
    uint32_t skid;
    bool hybrid;

    uint64_t present;
    Counter counters[FIXED + MAX_FIXED];
    uint64_t fixed_ctrl, global_ctrl, global_status;
    uint64_t active;    /* enabled both globally and by their own settings */

    bool running;
    int64_t counted;    /* icount at the last sync */
    enum { IDLE, MISSED, SKIDDING } interrupt;
    int64_t skid_left;
} X86PMU;

#define FOR_EACH_BIT(i, mask) \
    for (uint64_t m_ = (mask), i; i = ctz64(m_), m_; m_ &= m_ - 1)

/* Any other event counts nothing, as an undefined one may on hardware. */
static unsigned decode(uint32_t select)
{
    switch (select & SEL_EVENT) {
    case 0x003c: /* UnHalted Core Cycles */
    case 0x013c: /* UnHalted Reference Cycles */
        return CYCLES;
    case 0x00c0: /* Instructions Retired */
        return INSTRUCTIONS;
    case 0x412e: /* LLC Misses */
        return LOAD_MISSES | STORE_MISSES;
    case 0x0e08: /* DTLB_LOAD_MISSES.WALK_COMPLETED */
    case 0x0e12: /* the same on Alder Lake's big cores */
        return LOAD_MISSES;
    case 0x0e49: /* DTLB_STORE_MISSES.WALK_COMPLETED */
    case 0x0e13:
        return STORE_MISSES;
    case 0x0e85: /* ITLB_MISSES.WALK_COMPLETED */
    case 0x0e11:
        return FETCH_MISSES;
    }
    return 0;
}

static uint32_t fixed_select(X86PMU *pmu, int n)
{
    /* The fourth counts pipeline slots, which are not emulated. */
    static const uint32_t event[MAX_FIXED] = { 0x00c0, 0x003c, 0x013c, 0x01a4 };
    int ctrl = extract64(pmu->fixed_ctrl, 4 * n, 4);

    return event[n] | (ctrl & FIXED_OS ? SEL_OS | SEL_ENABLE : 0) |
           (ctrl & FIXED_USR ? SEL_USR | SEL_ENABLE : 0) |
           (ctrl & FIXED_INT ? SEL_INT : 0);
}

static void apply_settings(X86PMU *pmu)
{
    pmu->active = 0;
    FOR_EACH_BIT(i, pmu->present) {
        Counter *c = &pmu->counters[i];

        if (i >= FIXED) {
            c->select = fixed_select(pmu, i - FIXED);
        }
        c->events = decode(c->select);
        if (c->select & SEL_ENABLE) {
            pmu->active |= pmu->global_ctrl & BIT_ULL(i);
        }
    }
}

/* Whether an active counter counts any of these at this privilege level. */
static bool counts(CPUX86State *env, int i, unsigned events)
{
    Counter *c = &env->pmu->counters[i];

    return (c->events & events) &&
           (c->select & (env->hflags & HF_CPL_MASK ? SEL_USR : SEL_OS));
}

/* Returns whether this calls for an interrupt that is not yet on its way. */
static bool add(X86PMU *pmu, int i, uint64_t n)
{
    Counter *c = &pmu->counters[i];
    uint64_t sum = c->value + n;

    c->value = sum % LIMIT;
    if (sum < LIMIT) {
        return false;
    }
    pmu->global_status |= BIT_ULL(i);
    return (c->select & SEL_INT) && pmu->interrupt == IDLE;
}

/* Counts what has run since the last call, and interrupts if that is due. */
static void sync_counters(CPUX86State *env)
{
    X86PMU *pmu = env->pmu;
    int64_t cycles, instructions;
    bool overflow = pmu->interrupt == MISSED;

    if (!pmu->running) {
        return;
    }
    /* icount steps back when an instruction faults after it has been read. */
    cycles = MAX(icount_get_raw() - pmu->counted, 0);
    instructions = MAX(cycles - env->pmu_repeats, 0);
    pmu->counted += cycles;
    env->pmu_repeats = 0;

    pmu->skid_left -= cycles;
    FOR_EACH_BIT(i, pmu->active) {
        if (counts(env, i, CYCLES)) {
            overflow |= add(pmu, i, cycles);
        } else if (counts(env, i, INSTRUCTIONS)) {
            overflow |= add(pmu, i, instructions);
        }
    }
    if (overflow) {
        pmu->interrupt = SKIDDING;
        pmu->skid_left = pmu->skid;
    }
    if (pmu->interrupt == SKIDDING &&
        (pmu->skid_left <= 0 || env_cpu(env)->halted)) {
        BQL_LOCK_GUARD();
        pmu->interrupt = IDLE;
        apic_deliver_pmi(env_archcpu(env)->apic_state);
    }
}

/* After a sync: makes the CPU stop in time for the next interrupt. */
static void cut_budget(CPUX86State *env)
{
    X86PMU *pmu = env->pmu;
    CPUState *cs = env_cpu(env);
    int64_t left = pmu->interrupt == SKIDDING ? pmu->skid_left : INT64_MAX;

    FOR_EACH_BIT(i, pmu->active) {
        if (counts(env, i, CYCLES | INSTRUCTIONS) &&
            (pmu->counters[i].select & SEL_INT)) {
            left = MIN(left, (int64_t)(LIMIT - pmu->counters[i].value));
        }
    }
    if (pmu->running && left < cs->icount_budget) {
        cs->icount_budget = left;
        cs->neg.icount_decr.u16.low = MIN(cs->neg.icount_decr.u16.low, left);
        cs->icount_extra = left - cs->neg.icount_decr.u16.low;
    }
}

void x86_pmu_exec_enter(CPUX86State *env)
{
    env->pmu->running = true;
    env->pmu->counted = icount_get_raw();
    cut_budget(env);
}

void x86_pmu_exec_exit(CPUX86State *env)
{
    sync_counters(env);
    env->pmu->running = false;
}

void x86_pmu_set_cpl(CPUX86State *env, int cpl)
{
    if (env->pmu->active && cpl != (env->hflags & HF_CPL_MASK)) {
        sync_counters(env);
        env->hflags = (env->hflags & ~HF_CPL_MASK) | cpl;
        cut_budget(env);
    }
}

/*
 * A miss comes before its instruction retires, so the skid starts there.  icount
 * cannot be read inside a translation block: the CPU leaves it as for a fault,
 * and the instruction, when it runs again, finds the entry in the TLB.
 */
void x86_pmu_tlb_fill(CPUX86State *env, MMUAccessType type, int mmu_idx,
                      uintptr_t retaddr)
{
    unsigned miss = type == MMU_DATA_LOAD ? LOAD_MISSES :
                    type == MMU_DATA_STORE ? STORE_MISSES : FETCH_MISSES;
    bool overflow = false;

    /* These are the page walker's own accesses. */
    if (mmu_idx == MMU_PHYS_IDX || mmu_idx == MMU_NESTED_IDX) {
        return;
    }
    /* These deliver an interrupt or a fault, and belong to no instruction. */
    if (env->hflags & HF_CPL_MASK && !is_mmu_index_user(mmu_idx)) {
        return;
    }
    FOR_EACH_BIT(i, env->pmu->active) {
        if (counts(env, i, miss)) {
            overflow |= add(env->pmu, i, 1);
        }
    }
    if (overflow) {
        env->pmu->interrupt = MISSED;
        cpu_exit(env_cpu(env));
        if (retaddr) {
            cpu_loop_exit_restore(env_cpu(env), retaddr);
        }
    }
}

static bool is_big_core(CPUX86State *env)
{
    return env->pmu->hybrid && env_archcpu(env)->apic_id % 2 == 0;
}

static G_NORETURN void refuse(CPUX86State *env, uintptr_t retaddr)
{
    raise_exception_err_ra(env, EXCP0D_GPF, 0, retaddr);
}

static Counter *find_counter(CPUX86State *env, int i, uintptr_t retaddr)
{
    if (!(env->pmu->present & BIT_ULL(i))) {
        refuse(env, retaddr);
    }
    return &env->pmu->counters[i];
}

#define CASE_MSRS(first, count) case first ... first + count - 1

/* The counter that an MSR belongs to, or NULL. */
static Counter *msr_counter(CPUX86State *env, uint32_t msr, uintptr_t retaddr)
{
    switch (msr) {
    CASE_MSRS(MSR_P6_PERFCTR0, MAX_GENERAL):
        return find_counter(env, msr - MSR_P6_PERFCTR0, retaddr);
    CASE_MSRS(MSR_A_PMC0, MAX_GENERAL):
        return find_counter(env, msr - MSR_A_PMC0, retaddr);
    CASE_MSRS(MSR_P6_EVNTSEL0, MAX_GENERAL):
        return find_counter(env, msr - MSR_P6_EVNTSEL0, retaddr);
    CASE_MSRS(MSR_CORE_PERF_FIXED_CTR0, MAX_FIXED):
        return find_counter(env, FIXED + msr - MSR_CORE_PERF_FIXED_CTR0, retaddr);
    }
    return NULL;
}

static bool is_global(uint32_t msr)
{
    return msr == MSR_IA32_PERF_CAPABILITIES ||
           (msr >= MSR_CORE_PERF_FIXED_CTR_CTRL &&
            msr <= MSR_CORE_PERF_GLOBAL_OVF_CTRL);
}

static void set_edx_eax(CPUX86State *env, uint64_t val)
{
    env->regs[R_EAX] = (uint32_t)val;
    env->regs[R_EDX] = val >> 32;
}

bool x86_pmu_rdmsr(CPUX86State *env, uintptr_t retaddr)
{
    X86PMU *pmu = env->pmu;
    uint32_t msr = env->regs[R_ECX];
    Counter *c = msr_counter(env, msr, retaddr);
    uint64_t val;

    if (!c && !is_global(msr)) {
        return false;
    }
    sync_counters(env);
    cut_budget(env);
    switch (msr) {
    CASE_MSRS(MSR_P6_EVNTSEL0, MAX_GENERAL):
        val = c->select;
        break;
    case MSR_CORE_PERF_FIXED_CTR_CTRL:
        val = pmu->fixed_ctrl;
        break;
    case MSR_CORE_PERF_GLOBAL_STATUS:
        val = pmu->global_status;
        break;
    case MSR_CORE_PERF_GLOBAL_CTRL:
        val = pmu->global_ctrl;
        break;
    case MSR_CORE_PERF_GLOBAL_OVF_CTRL:
        val = 0;
        break;
    case MSR_IA32_PERF_CAPABILITIES:
        val = CAP_FULL_WIDTH;
        break;
    default:
        val = c->value;
    }
    set_edx_eax(env, val);
    return true;
}

/* Writing any other bit is a fault. */
static uint64_t writable_bits(CPUX86State *env, uint32_t msr)
{
    uint64_t present = env->pmu->present;
    uint64_t global = present | (is_big_core(env) ? GLOBAL_METRICS : 0);

    switch (msr) {
    CASE_MSRS(MSR_P6_PERFCTR0, MAX_GENERAL):
        return UINT64_MAX;
    CASE_MSRS(MSR_P6_EVNTSEL0, MAX_GENERAL):
        return SEL_VALID;
    case MSR_CORE_PERF_FIXED_CTR_CTRL:
        return 0x1111 * (FIXED_OS | FIXED_USR | FIXED_INT) &
               MAKE_64BIT_MASK(0, 4 * ctpop64(present >> FIXED));
    case MSR_CORE_PERF_GLOBAL_CTRL:
        return global;
    case MSR_CORE_PERF_GLOBAL_OVF_CTRL:
        return global | GLOBAL_FLAGS;
    }
    return LIMIT - 1;
}

bool x86_pmu_wrmsr(CPUX86State *env, uint64_t val, uintptr_t retaddr)
{
    X86PMU *pmu = env->pmu;
    uint32_t msr = env->regs[R_ECX];
    Counter *c = msr_counter(env, msr, retaddr);

    if (!c && !is_global(msr)) {
        return false;
    }
    if (msr == MSR_CORE_PERF_GLOBAL_STATUS || msr == MSR_IA32_PERF_CAPABILITIES ||
        (val & ~writable_bits(env, msr))) {
        refuse(env, retaddr);
    }
    sync_counters(env);
    switch (msr) {
    CASE_MSRS(MSR_P6_PERFCTR0, MAX_GENERAL):
        c->value = (uint64_t)(int32_t)val % LIMIT;
        break;
    CASE_MSRS(MSR_P6_EVNTSEL0, MAX_GENERAL):
        c->select = val;
        break;
    case MSR_CORE_PERF_FIXED_CTR_CTRL:
        pmu->fixed_ctrl = val;
        break;
    case MSR_CORE_PERF_GLOBAL_CTRL:
        pmu->global_ctrl = val;
        break;
    case MSR_CORE_PERF_GLOBAL_OVF_CTRL:
        pmu->global_status &= ~val;
        break;
    default:
        c->value = val;
    }
    apply_settings(pmu);
    cut_budget(env);
    return true;
}

void x86_pmu_rdpmc(CPUX86State *env, uintptr_t retaddr)
{
    uint32_t index = env->regs[R_ECX];
    Counter *c;

    if (index < MAX_GENERAL) {
        c = find_counter(env, index, retaddr);
    } else if (index >= RDPMC_FIXED && index < RDPMC_FIXED + MAX_FIXED) {
        c = find_counter(env, FIXED + index - RDPMC_FIXED, retaddr);
    } else {
        refuse(env, retaddr);
    }
    sync_counters(env);
    cut_budget(env);
    set_edx_eax(env, c->value);
}

void x86_pmu_cpuid(CPUX86State *env, uint32_t leaf, uint32_t subleaf,
                   uint32_t *eax, uint32_t *ebx, uint32_t *ecx, uint32_t *edx)
{
    X86PMU *pmu = env->pmu;

    if (leaf == 1) {
        *ecx |= CPUID_EXT_PDCM;
    } else if (leaf == LEAF_PMU) {
        /* Of seven events, LLC references and both of branches are missing. */
        *eax = 2 | pmu->general << 8 | WIDTH << 16 | 7 << 24;
        *ebx = BIT(3) | BIT(5) | BIT(6);
        *ecx = 0;
        *edx = pmu->fixed | WIDTH << 5;
    } else if (leaf == LEAF_TSC) {
        /*
         * With icount, the TSC and the APIC's timer tick each nanosecond.  Told
         * so, Linux does not time them, which is most of an emulated boot.
         */
        *eax = *ebx = 1;
        *ecx = 1000 * 1000 * 1000;
        *edx = 0;
    } else if (pmu->hybrid && leaf == 7 && subleaf == 0) {
        *edx |= CPUID_HYBRID;
    } else if (pmu->hybrid && leaf == LEAF_HYBRID) {
        *eax = (is_big_core(env) ? KIND_CORE : KIND_ATOM) << 24 | 1;
    }
}

static bool get_hybrid(Object *cpu, Error **errp)
{
    return X86_CPU(cpu)->env.pmu->hybrid;
}

static void set_hybrid(Object *cpu, bool value, Error **errp)
{
    X86_CPU(cpu)->env.pmu->hybrid = value;
}

void x86_pmu_add_properties(X86CPU *cpu)
{
    X86PMU *pmu = cpu->env.pmu = g_new0(X86PMU, 1);
    Object *obj = OBJECT(cpu);

    pmu->general = 4;
    pmu->fixed = 3;
    object_property_add_uint32_ptr(obj, "x-pmu-counters", &pmu->general,
                                   OBJ_PROP_FLAG_READWRITE);
    object_property_add_uint32_ptr(obj, "x-pmu-fixed", &pmu->fixed,
                                   OBJ_PROP_FLAG_READWRITE);
    object_property_add_uint32_ptr(obj, "x-pmu-skid", &pmu->skid,
                                   OBJ_PROP_FLAG_READWRITE);
    object_property_add_bool(obj, "x-pmu-hybrid", get_hybrid, set_hybrid);
}

bool x86_pmu_realize(X86CPU *cpu, Error **errp)
{
    CPUX86State *env = &cpu->env;
    X86PMU *pmu = env->pmu;
    /* As on Alder Lake, a big core has two more counters, and one more fixed. */
    int big = is_big_core(env), most = MAX_GENERAL - 2 * pmu->hybrid;

    if (!cpu->enable_pmu) {
        g_clear_pointer(&env->pmu, g_free);
        return true;
    }
    if (!icount_enabled()) {
        error_setg(errp, "the emulated PMU needs -icount");
        return false;
    }
    /* Linux takes a CPU with one counter to have no PMU. */
    if (pmu->general < 2 || pmu->general > most) {
        error_setg(errp, "x-pmu-counters must be from 2 to %d", most);
        return false;
    }
    if (pmu->fixed < 1 || pmu->fixed > MAX_FIXED - 1) {
        error_setg(errp, "x-pmu-fixed must be from 1 to %d", MAX_FIXED - 1);
        return false;
    }

    /* A reset sets the general counters' enable bits, for drivers of version 1. */
    pmu->global_ctrl = MAKE_64BIT_MASK(0, pmu->general + 2 * big);
    pmu->present = pmu->global_ctrl | MAKE_64BIT_MASK(FIXED, pmu->fixed + big);
    env->cpuid_level = MAX(env->cpuid_level, pmu->hybrid ? LEAF_HYBRID : LEAF_TSC);
    return object_property_set_int(OBJECT(cpu), "model",
                                   pmu->hybrid ? MODEL_ALDERLAKE : MODEL_SKYLAKE, errp);
}
