// SPDX-License-Identifier: GPL-2.0
/* Misbehaves on request, to show that the harness notices. */
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/string.h>

static char *fault = "none";
module_param(fault, charp, 0444);
MODULE_PARM_DESC(fault, "none, warning, oops, leak or hang");

static void *memory;

static int __init faulty_init(void)
{
	pr_info("faulty: %s\n", fault);
	WARN_ON(!strcmp(fault, "warning"));
	if (!strcmp(fault, "oops"))
		WRITE_ONCE(*(int *)READ_ONCE(memory), 1);
	/* Several, because a stale copy of one pointer would hide its leak. */
	for (int i = 0; i < 16 && !strcmp(fault, "leak"); i++)
		WRITE_ONCE(memory, kmalloc(1234, GFP_KERNEL));
	while (!strcmp(fault, "hang"))
		ssleep(1);
	return 0;
}
module_init(faulty_init);

static void __exit faulty_exit(void)
{
}
module_exit(faulty_exit);

MODULE_DESCRIPTION("Faults for testing pmu_notify's harness");
MODULE_LICENSE("GPL");
