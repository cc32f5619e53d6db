// SPDX-License-Identifier: MIT OR Apache-2.0
/* The peer of record-vs-bpf: writes the same sample to a BPF ring buffer. */
#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>
#include <linux/pmu_notify.h>

#include <bpf/bpf_helpers.h>

/* The compiler's target is BPF, so the headers have to tell the architecture. */
#ifdef _ASM_X86_PTRACE_H
#define pc rip
#endif

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} ring SEC(".maps");

SEC("perf_event")
int record(struct bpf_perf_event_data *context)
{
	struct pmu_notify_record_sample *sample = bpf_ringbuf_reserve(&ring, sizeof(*sample), 0);
	__u64 ids;

	if (!sample)
		return 0;
	ids = bpf_get_current_pid_tgid();
	sample->ip = context->regs.pc;
	sample->period = context->sample_period;
	sample->time = bpf_ktime_get_ns();
	sample->pid = ids >> 32;
	sample->tid = ids;
	sample->cpu = bpf_get_smp_processor_id();
	bpf_ringbuf_submit(sample, BPF_RB_NO_WAKEUP);
	/* Keeps perf from writing a sample of its own. */
	return 0;
}

char licence[] SEC("license") = "Dual MIT/GPL";
