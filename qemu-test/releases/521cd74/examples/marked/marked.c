// SPDX-License-Identifier: GPL-2.0
/*
 * Markers in C. Writing a number sorts so many values, in the region "sorting":
 *
 *	insmod marked.ko
 *	pmu-notify between sorting -- sh -c 'echo 1000 >/sys/module/marked/parameters/sort'
 */
#include <linux/module.h>
#include <linux/pmu_notify.h>
#include <linux/random.h>
#include <linux/slab.h>
#include <linux/sort.h>

DEFINE_PMU_NOTIFY_REGION(sorting);

static int compare(const void *a, const void *b)
{
	return *(const u16 *)a - *(const u16 *)b;
}

static int sort_some(const char *text, const struct kernel_param *param)
{
	u16 count, *values;

	if (kstrtou16(text, 0, &count))
		return -EINVAL;
	values = kvmalloc_array(count, sizeof(*values), GFP_KERNEL);
	if (!values)
		return -ENOMEM;
	get_random_bytes(values, count * sizeof(*values));
	pmu_notify_mark(sorting);

	pmu_notify_begin(sorting);
	sort(values, count, sizeof(*values), compare, NULL);
	pmu_notify_end(sorting);

	kvfree(values);
	return 0;
}

module_param_call(sort, sort_some, NULL, NULL, 0200);
MODULE_PARM_DESC(sort, "Write a number to sort so many values");
MODULE_DESCRIPTION("An example of pmu_notify's markers");
MODULE_LICENSE("GPL");
