// SPDX-License-Identifier: GPL-2.0
/*
 * A plugin for QEMU that counts what costs far more than one instruction on real hardware. The
 * guest is arm64 or x86_64, with one CPU, and reads the count as meter.h has it.
 *
 * count=atomics    Store-exclusives and LSE's operations; a lock prefix, or xchg with memory.
 * count=barriers   dmb, dsb, isb, sb, load-acquire and store-release; lfence, mfence and sfence.
 * count=pmu-reads  mrs from a register of the PMU; rdpmc and rdmsr.
 * count=lines      The lines of 64 bytes that are written, the stack's too. Each counts once
 *                  until the next reading, or the next entry from user mode to the kernel.
 */
#include <qemu-plugin.h>
#include <stdio.h>
#include <string.h>

#include "meter.h"

QEMU_PLUGIN_EXPORT int qemu_plugin_version = QEMU_PLUGIN_VERSION;

enum kind { ATOMIC, BARRIER, PMU_READ, LINE, READING, OTHER };

static enum kind counted;
static bool is_x86, in_kernel;
static uint64_t count;
static GHashTable *lines;
static struct qemu_plugin_register *result;

static enum kind kind_on_arm64(const uint8_t *bytes)
{
    uint32_t word, op1, crn, crm;

    memcpy(&word, bytes, sizeof(word));
    op1 = word >> 16 & 7;
    crn = word >> 12 & 15;
    crm = word >> 8 & 15;
    if (word == METER_READ_ARM64) {
        return READING;
    }
    if ((word & 0x3f000000) == 0x08000000) {
        bool ordered = word >> 23 & 1, loads = word >> 22 & 1, pair_or_swap = word >> 21 & 1;

        if (pair_or_swap && (ordered || !(word >> 31))) {
            return ATOMIC;
        }
        return ordered ? BARRIER : loads ? OTHER : ATOMIC;
    }
    if ((word & 0x3f200c00) == 0x38200000) {
        /* ldapr lies among them. */
        return crn == 12 ? BARRIER : ATOMIC;
    }
    if ((word & 0xfffff09f) == 0xd503309f) {
        return BARRIER;
    }
    if ((word & 0xfff80000) == 0xd5380000 && (crn == 9 ? crm >= 12 : op1 == 3 && crn == 14 && crm >= 8)) {
        return PMU_READ;
    }
    return OTHER;
}

static enum kind kind_on_x86(const uint8_t *bytes)
{
    const uint32_t displacement = METER_READ_X86;

    if (!memcmp(bytes, "\x0f\x1f\x80", 3) && !memcmp(bytes + 3, &displacement, sizeof(displacement))) {
        return READING;
    }
    if (!memcmp(bytes, "\x0f\xae", 2) && bytes[2] >= 0xe8) {
        return BARRIER;
    }
    /* The legacy prefixes, and REX. */
    for (; *bytes && (strchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf2\xf3", *bytes) || *bytes >> 4 == 4); bytes++) {
    }
    if (*bytes == 0xf0 || ((*bytes & 0xfe) == 0x86 && bytes[1] < 0xc0)) {
        return ATOMIC;
    }
    return *bytes == 0x0f && (bytes[1] & 0xfe) == 0x32 ? PMU_READ : OTHER;
}

static void add_one(unsigned int cpu, void *unused)
{
    count++;
}

static void give_reading(unsigned int cpu, void *unused)
{
    g_autoptr(GByteArray) bytes = g_byte_array_append(g_byte_array_new(), (guint8 *)&count, sizeof(count));

    qemu_plugin_write_register(result, bytes);
    g_hash_table_remove_all(lines);
}

static void note_mode(unsigned int cpu, void *is_kernels)
{
    if (is_kernels && !in_kernel) {
        g_hash_table_remove_all(lines);
    }
    in_kernel = is_kernels;
}

static void note_store(unsigned int cpu, qemu_plugin_meminfo_t info, uint64_t address, void *unused)
{
    uint64_t last = address + (1 << qemu_plugin_mem_size_shift(info)) - 1;

    for (uint64_t line = address / 64; line <= last / 64; line++) {
        count += g_hash_table_add(lines, GSIZE_TO_POINTER(line));
    }
}

static void translate(struct qemu_plugin_tb *block, void *unused)
{
    if (counted == LINE) {
        qemu_plugin_register_vcpu_tb_exec_cb(block, note_mode, QEMU_PLUGIN_CB_NO_REGS,
                                             GSIZE_TO_POINTER(qemu_plugin_tb_vaddr(block) >> 63));
    }
    for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
        struct qemu_plugin_insn *instruction = qemu_plugin_tb_get_insn(block, i);
        uint8_t bytes[24] = { 0 };
        enum kind kind;

        qemu_plugin_insn_data(instruction, bytes, sizeof(bytes));
        kind = is_x86 ? kind_on_x86(bytes) : kind_on_arm64(bytes);
        if (kind == READING) {
            qemu_plugin_register_vcpu_insn_exec_cb(instruction, give_reading, QEMU_PLUGIN_CB_RW_REGS, NULL);
        } else if (kind == counted) {
            qemu_plugin_register_vcpu_insn_exec_cb(instruction, add_one, QEMU_PLUGIN_CB_NO_REGS, NULL);
        } else if (counted == LINE) {
            qemu_plugin_register_vcpu_mem_cb(instruction, note_store, QEMU_PLUGIN_CB_NO_REGS,
                                             QEMU_PLUGIN_MEM_W, NULL);
        }
    }
}

static void find_result(unsigned int cpu, void *unused)
{
    g_autoptr(GArray) registers = qemu_plugin_get_registers();

    for (guint i = 0; i < registers->len; i++) {
        qemu_plugin_reg_descriptor *one = &g_array_index(registers, qemu_plugin_reg_descriptor, i);

        if (!strcmp(one->name, is_x86 ? "rax" : "x0")) {
            result = one->handle;
        }
    }
}

QEMU_PLUGIN_EXPORT int qemu_plugin_install(qemu_plugin_id_t id, const qemu_info_t *info, int argc, char **argv)
{
    static const char *const arguments[] = {
        [ATOMIC] = "count=atomics", [BARRIER] = "count=barriers",
        [PMU_READ] = "count=pmu-reads", [LINE] = "count=lines",
    };

    is_x86 = !strcmp(info->target_name, "x86_64");
    while (counted < READING && (argc != 1 || strcmp(argv[0], arguments[counted]))) {
        counted++;
    }
    if (counted == READING || info->system.max_vcpus != 1 || !(is_x86 || !strcmp(info->target_name, "aarch64"))) {
        fputs("the meter needs one count=, and an arm64 or x86_64 guest with one CPU\n", stderr);
        return 1;
    }
    lines = g_hash_table_new(NULL, NULL);
    qemu_plugin_register_vcpu_init_cb(id, find_result, NULL);
    qemu_plugin_register_vcpu_tb_trans_cb(id, translate, NULL);
    return 0;
}
