/* SPDX-License-Identifier: GPL-2.0 */
/* Two modules of one size, so that each can take the other's address. */
#include <linux/module.h>

/* "echo N >/sys/module/NAME/parameters/spin" turns a loop in SPIN() so many times. */
static int SPIN(const char *text, const struct kernel_param *param)
{
	unsigned long left;
	int error = kstrtoul(text, 0, &left);

	while (!error && left--)
		asm volatile("" : "+r"(left));
	return error;
}

static const struct kernel_param_ops operations = { .set = SPIN };
module_param_cb(spin, &operations, NULL, 0200);

MODULE_DESCRIPTION("A loop to be sampled");
MODULE_LICENSE("GPL");
