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
	/* vmalloc() would warn, or wake the OOM killer. */
	if (size >> PAGE_SHIFT > si_mem_available())
		return NULL;
	return vmalloc_user(size);
}

void pmn_area_free(void *area)
{
	vfree(area);
}

int pmn_area_map(struct vm_area_struct *vma, void *area, bool writable, void *owner)
{
	int err;

	if (!(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;
	if (vma->vm_flags & (writable ? VM_EXEC : VM_EXEC | VM_WRITE))
		return -EPERM;
	vm_flags_mod(vma, VM_DONTCOPY, writable ? VM_MAYEXEC : VM_MAYEXEC | VM_MAYWRITE);
	err = remap_vmalloc_range(vma, area, 0);
	if (err)
		return err;
	vma->vm_private_data = owner;
	vma->vm_ops = &area_vm_ops;
	vma_open(vma);
	return 0;
}
