// SPDX-License-Identifier: GPL-2.0

#include <linux/mm.h>
#include <linux/vmalloc.h>

void pmn_on_vma_open(void *owner);
void pmn_on_vma_close(void *owner);

static void vma_open(struct vm_area_struct *vma)
{
	pmn_on_vma_open(vma->vm_private_data);
}

static void vma_close(struct vm_area_struct *vma)
{
	pmn_on_vma_close(vma->vm_private_data);
}

static const struct vm_operations_struct area_vm_ops = {
	.open = vma_open,
	.close = vma_close,
};

void *pmn_area_new(unsigned long size)
{
	/* A refusal is better than the OOM killer. */
	if (size >> PAGE_SHIFT > si_mem_available())
		return NULL;
	/* vmalloc_user() is charged to no cgroup, and warns when it fails. */
	return __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);
}

int pmn_area_map(struct vm_area_struct *vma, void *area, unsigned long size, bool writable,
		 void *owner)
{
	unsigned long length = vma->vm_end - vma->vm_start;

	if (!(vma->vm_flags & VM_MAYSHARE) || length > size)
		return -EINVAL;
	if (vma->vm_flags & (writable ? VM_EXEC : VM_EXEC | VM_WRITE))
		return -EPERM;
	vm_flags_mod(vma, VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP,
		     writable ? VM_MAYEXEC : VM_MAYEXEC | VM_MAYWRITE);
	for (unsigned long at = 0; at < length; at += PAGE_SIZE) {
		int err = vm_insert_page(vma, vma->vm_start + at, vmalloc_to_page(area + at));

		if (err)
			return err;
		cond_resched();
	}
	vma->vm_private_data = owner;
	vma->vm_ops = &area_vm_ops;
	vma_open(vma);
	return 0;
}
