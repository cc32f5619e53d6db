// SPDX-License-Identifier: GPL-2.0

#include <linux/mm.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

/* Whole cache lines, so that no two allocations share one. */
void *pmn_words_new(size_t size, int cpu)
{
	return kvzalloc_node(ALIGN(size, SMP_CACHE_BYTES), GFP_KERNEL_ACCOUNT | __GFP_NOWARN,
			     cpu < 0 ? NUMA_NO_NODE : cpu_to_node(cpu));
}

/* vmalloc_user() is charged to no cgroup, and warns when it fails. */
__rust_safe void *pmn_area_new(size_t size)
{
	return __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);
}

/* A private, executable or wrongly writable mapping is refused, now and at mprotect(). */
long pmn_vma_restrict(struct vm_area_struct *vma, size_t size, bool writable, unsigned long *start)
{
	if (!(vma->vm_flags & VM_MAYSHARE) || vma->vm_end - vma->vm_start > size)
		return -EINVAL;
	if (vma->vm_flags & (writable ? VM_EXEC : VM_EXEC | VM_WRITE))
		return -EPERM;
	vm_flags_mod(vma, VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP,
		     writable ? VM_MAYEXEC : VM_MAYEXEC | VM_MAYWRITE);
	*start = vma->vm_start;
	return vma->vm_end - vma->vm_start;
}

u64 pmn_word_or_zero(const u64 __user *from)
{
	u64 word;

	return get_user(word, from) ? 0 : word;
}

int pmn_put_word(u64 __user *to, u64 word)
{
	return put_user(word, to);
}

/* A struct pmu_notify_value. For so few bytes, copy_to_user() costs three times as much. */
int pmn_put_value(u64 __user *to, u64 count, u64 time_enabled, u64 time_running, u64 state)
{
	if (should_fail_usercopy() || !user_write_access_begin(to, sizeof(struct pmu_notify_value)))
		return -EFAULT;
	unsafe_put_user(count, &to[0], fault);
	unsafe_put_user(time_enabled, &to[1], fault);
	unsafe_put_user(time_running, &to[2], fault);
	unsafe_put_user(state, &to[3], fault);
	user_write_access_end();
	return 0;
fault:
	user_write_access_end();
	return -EFAULT;
}

int pmn_get_struct(void *to, size_t size, const void __user *from, size_t user_size)
{
	return copy_struct_from_user(to, size, from, user_size);
}
