// SPDX-License-Identifier: GPL-2.0
/*
 * A marker in built-in code. Writing 0, 100 or 10000 to
 * /sys/module/builtin_marker/parameters/run makes a pass of so many instructions.
 */
#include <linux/kstrtox.h>
#include <linux/moduleparam.h>
#include <linux/pmu_notify.h>

DEFINE_PMU_NOTIFY_REGION(builtin);

#define PASS(instructions)						\
	static noinline int pass_##instructions(void)			\
	{								\
		pmu_notify_begin(builtin);				\
		asm volatile(".rept " #instructions "\nnop\n.endr");	\
		pmu_notify_end(builtin);				\
		return 0;						\
	}

PASS(0)
PASS(100)
PASS(10000)

static int run(const char *text, const struct kernel_param *param)
{
	unsigned int instructions;

	if (kstrtouint(text, 10, &instructions))
		return -EINVAL;
	switch (instructions) {
	case 0:
		return pass_0();
	case 100:
		return pass_100();
	case 10000:
		return pass_10000();
	default:
		return -EINVAL;
	}
}

module_param_call(run, run, NULL, NULL, 0200);
