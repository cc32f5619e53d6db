// SPDX-License-Identifier: GPL-2.0

#include <linux/elf.h>
#include <linux/ftrace.h>
#include <linux/kallsyms.h>
#include <linux/kobject.h>

/* DESCRIPTION_SIZE in text.rs. */
static_assert(KSYM_SYMBOL_LEN <= 1024);

int pmn_text_describe(char *description, unsigned long address)
{
	return sprint_symbol(description, address);
}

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

/* A module's memory outlasts its folder in sysfs. Its removal waits, and does not fail. */
struct module *pmn_module_hold(const char *name)
{
#ifdef CONFIG_SYSFS
	struct kobject *folder = kset_find_obj(THIS_MODULE->mkobj.kobj.kset, name);
	struct module *module = folder ? container_of(folder, struct module_kobject, kobj)->mod : NULL;

	if (module)
		return module;
	kobject_put(folder);
#endif
	return NULL;
}

void pmn_module_release(struct module *module)
{
	kobject_put(&module->mkobj.kobj);
}

/* Returns the name of one of its symbols, or NULL after the last. */
const char *pmn_module_symbol(struct module *module, unsigned int index, u64 *address,
			      bool *is_function, size_t *length)
{
#ifdef CONFIG_KALLSYMS
	const struct mod_kallsyms *all = &module->core_kallsyms;

	if (index < all->num_symtab) {
		const char *name = all->strtab + all->symtab[index].st_name;

		*address = all->symtab[index].st_value;
		*is_function = ELF_ST_TYPE(all->symtab[index].st_info) == STT_FUNC;
		*length = strlen(name);
		return name;
	}
#endif
	return NULL;
}
