// SPDX-License-Identifier: GPL-2.0

#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/topology.h>

/* Whole cache lines, so that no two allocations share one. */
void *pmn_words_new(size_t size, int cpu)
{
	/* A refusal is better than the OOM killer. */
	if (size >> PAGE_SHIFT >= si_mem_available() / 2)
		return NULL;
	return kvzalloc_node(ALIGN(size, SMP_CACHE_BYTES), GFP_KERNEL_ACCOUNT | __GFP_NOWARN,
			     cpu < 0 ? NUMA_NO_NODE : cpu_to_node(cpu));
}
