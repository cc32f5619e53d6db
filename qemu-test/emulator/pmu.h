/* SPDX-License-Identifier: GPL-2.0 */
/* What hooks.patch makes QEMU call. A change here recompiles all of target/i386. */
#ifndef I386_TCG_PMU_H
#define I386_TCG_PMU_H

/* With "pmu=on", x86_pmu_realize() sets env->pmu. Call the rest only if it did. */
void x86_pmu_add_properties(X86CPU *cpu);
bool x86_pmu_realize(X86CPU *cpu, Error **errp);

void x86_pmu_exec_enter(CPUX86State *env);
void x86_pmu_exec_exit(CPUX86State *env);
void x86_pmu_set_cpl(CPUX86State *env, int cpl);

/* After a fill. If retaddr is not 0, this may restart the instruction. */
void x86_pmu_tlb_fill(CPUX86State *env, MMUAccessType type, int mmu_idx,
                      uintptr_t retaddr);

/* Amends what CPUID has left in the registers. */
void x86_pmu_cpuid(CPUX86State *env, uint32_t leaf, uint32_t subleaf,
                   uint32_t *eax, uint32_t *ebx, uint32_t *ecx, uint32_t *edx);

/* The instructions. The first two return false if the MSR is not the PMU's. */
bool x86_pmu_rdmsr(CPUX86State *env, uintptr_t retaddr);
bool x86_pmu_wrmsr(CPUX86State *env, uint64_t val, uintptr_t retaddr);
void x86_pmu_rdpmc(CPUX86State *env, uintptr_t retaddr);

#endif
