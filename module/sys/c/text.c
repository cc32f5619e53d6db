// SPDX-License-Identifier: GPL-2.0

#include <linux/ftrace.h>
#include <linux/kallsyms.h>

#define PMN_DESCRIPTION_SIZE 1024
static_assert(KSYM_SYMBOL_LEN <= PMN_DESCRIPTION_SIZE);

int sprint_symbol(char *buffer, unsigned long address);

/* ftrace_location() is not exported, but a filter takes only what that finds. */
__rust_safe int pmn_text_find_ftrace_site(unsigned long address)
{
#ifdef CONFIG_DYNAMIC_FTRACE
	struct ftrace_ops ops = {};
	int err = ftrace_set_filter_ip(&ops, address, 0, 0);

	ftrace_free_filter(&ops);
	return err;
#else
	return -EOPNOTSUPP;
#endif
}
