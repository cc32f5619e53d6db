// SPDX-License-Identifier: GPL-2.0

#include <linux/namei.h>
#include <linux/uprobes.h>

#ifdef CONFIG_UPROBES

bool pmn_on_filter(void *handler);
void pmn_on_unwind(struct pmn_hook hook, struct pmn_here here, u64 stack_pointer);

struct pmn_uprobe {
	struct uprobe_consumer consumer;
	struct pmn_hook hook;
	struct path path;
	struct uprobe *uprobe;
	atomic64_t too_deep;
};

#define uprobe_of(pointer) container_of(pointer, struct pmn_uprobe, consumer)
#define uprobe_hook(pointer) (uprobe_of(pointer)->hook)

#ifdef HAVE_UPROBE_SESSION
#define UPROBE_HANDLER(name, ...) static int name(__VA_ARGS__, __u64 *data)
#else
#define UPROBE_HANDLER(name, ...) static int name(__VA_ARGS__)
#endif

/*
 * Another process cannot be told by its memory. It loses the probe at its first hit, unless it has
 * only borrowed that memory.
 */
static bool uprobe_filter(struct uprobe_consumer *consumer, struct mm_struct *mm)
{
	return mm != current->mm || current->vfork_done ||
	       pmn_on_filter(uprobe_hook(consumer).handler);
}

UPROBE_HANDLER(uprobe_entered, struct uprobe_consumer *consumer, struct pt_regs *regs)
{
	if (!uprobe_filter(consumer, current->mm))
		return UPROBE_HANDLER_REMOVE;
	/* The kernel would not tell of its return. */
	if (current->utask->depth >= MAX_URETPROBE_DEPTH)
		atomic64_inc(&uprobe_of(consumer)->too_deep);
	else
		fire_begin(uprobe_hook(consumer), 0, entry_of(regs_get_kernel_argument, regs));
	return 0;
}

UPROBE_HANDLER(uprobe_returned, struct uprobe_consumer *consumer, unsigned long function,
	       struct pt_regs *regs)
{
	/* x86 has popped the return address. */
	u64 at_entry = user_stack_pointer(regs) - (IS_ENABLED(CONFIG_X86) ? sizeof(long) : 0);

	scoped_guard(irqsave)
		pmn_on_unwind(uprobe_hook(consumer), here(0), at_entry);
	fire_end(uprobe_hook(consumer), 0, instruction_pointer(regs), regs_return_value(regs), 0);
	return 0;
}

struct pmn_uprobe *pmn_uprobe_new(struct pmn_hook hook, const char *path, u64 offset)
{
	struct pmn_uprobe *probe __free(kfree) = kzalloc(sizeof(*probe), GFP_KERNEL_ACCOUNT);
	int err = probe ? kern_path(path, LOOKUP_FOLLOW, &probe->path) : -ENOMEM;

	if (err)
		return ERR_PTR(err);
	probe->hook = hook;
	probe->consumer.handler = uprobe_entered;
	probe->consumer.ret_handler = uprobe_returned;
	probe->consumer.filter = uprobe_filter;
	probe->uprobe = !d_is_reg(probe->path.dentry) ? ERR_PTR(-ENOENT) :
		uprobe_register(d_real_inode(probe->path.dentry), offset, 0, &probe->consumer);
	if (!IS_ERR(probe->uprobe))
		return no_free_ptr(probe);
	path_put(&probe->path);
	return ERR_CAST(probe->uprobe);
}

u64 pmn_uprobe_missed(struct pmn_uprobe *probe)
{
	return atomic64_read(&probe->too_deep);
}

/* It waits for the handlers. */
void pmn_uprobe_free(struct pmn_uprobe *probe)
{
	uprobe_unregister_nosync(probe->uprobe, &probe->consumer);
	uprobe_unregister_sync();
	path_put(&probe->path);
	kfree(probe);
}

#endif
