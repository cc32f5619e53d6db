// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * The peer of function-vs-bpf: a counter's rise from entry to return, in a
 * histogram by powers of two. Its start is kept per CPU, which is the cheapest
 * way, though wrong for a function that sleeps. The peer of function-by has a
 * histogram for each name of a task, and that of the accuracy rows keeps each rise.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} counters SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} starts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 64);
	__type(key, __u32);
	__type(value, __u64);
} histogram SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_HASH);
	__uint(max_entries, 256);
	__type(key, char[16]);
	__type(value, __u64[64]);
} by_comm SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__uint(max_entries, 1024);
	__type(value, __u64);
} rises SEC(".maps");

enum outcome { HISTOGRAM, BY_COMM, EACH };

static const __u64 empty[64];

static __always_inline __u64 *bucket_by_comm(__u32 power)
{
	char comm[16];
	__u64 *buckets;

	bpf_get_current_comm(comm, sizeof(comm));
	buckets = bpf_map_lookup_elem(&by_comm, comm);
	if (!buckets) {
		bpf_map_update_elem(&by_comm, comm, empty, BPF_NOEXIST);
		buckets = bpf_map_lookup_elem(&by_comm, comm);
	}
	return buckets ? &buckets[power % 64] : 0;
}

static __always_inline int begin(void)
{
	struct bpf_perf_event_value value;
	__u32 zero = 0;
	__u64 *start = bpf_map_lookup_elem(&starts, &zero);

	if (start && !bpf_perf_event_read_value(&counters, BPF_F_CURRENT_CPU, &value, sizeof(value)))
		*start = value.counter;
	return 0;
}

static __always_inline int end(enum outcome outcome)
{
	struct bpf_perf_event_value value;
	__u32 zero = 0, power = 0;
	__u64 *start, *passes, rise;

	if (bpf_perf_event_read_value(&counters, BPF_F_CURRENT_CPU, &value, sizeof(value)))
		return 0;
	start = bpf_map_lookup_elem(&starts, &zero);
	if (!start)
		return 0;
	rise = value.counter - *start;
	if (outcome == EACH) {
		bpf_map_push_elem(&rises, &rise, 0);
		return 0;
	}
#pragma unroll
	for (int shift = 32; shift; shift /= 2) {
		if (rise >> shift) {
			rise >>= shift;
			power += shift;
		}
	}
	passes = outcome == BY_COMM ? bucket_by_comm(power) : bpf_map_lookup_elem(&histogram, &power);
	if (passes)
		++*passes;
	return 0;
}

#define PROGRAMS(name, entry, exit)		\
	SEC(entry) int name##_begin(void)	\
	{					\
		return begin();			\
	}					\
	SEC(exit) int name##_end(void)		\
	{					\
		return end(HISTOGRAM);		\
	}					\
	SEC(exit) int name##_by(void)		\
	{					\
		return end(BY_COMM);		\
	}					\
	SEC(exit) int name##_each(void)		\
	{					\
		return end(EACH);		\
	}

PROGRAMS(fentry, "fentry", "fexit")
PROGRAMS(multi, "kprobe.multi", "kretprobe.multi")
PROGRAMS(kprobe, "kprobe", "kretprobe")

char licence[] SEC("license") = "Dual MIT/GPL";
