// SPDX-License-Identifier: GPL-2.0

#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/poll.h>

void *pmn_on_open(void);
void pmn_on_release(void *monitor);
long pmn_on_ioctl(void *monitor, unsigned int command, unsigned long argument);
long pmn_on_read(void *monitor, char __user *to, size_t size, bool blocking);
u32 pmn_on_poll(void *monitor, struct file *file, struct poll_table_struct *table);
int pmn_on_fasync(void *monitor, int fd, struct file *file, int on);
int pmn_on_mmap(void *monitor, struct vm_area_struct *vma, u64 offset);

static int device_open(struct inode *inode, struct file *file)
{
	file->private_data = pmn_on_open();
	if (!file->private_data)
		return -ENOMEM;
	return stream_open(inode, file);
}

static int device_release(struct inode *inode, struct file *file)
{
	pmn_on_release(file->private_data);
	return 0;
}

static long device_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	return pmn_on_ioctl(file->private_data, command, argument);
}

static ssize_t device_read(struct file *file, char __user *to, size_t size, loff_t *position)
{
	return pmn_on_read(file->private_data, to, size, !(file->f_flags & O_NONBLOCK));
}

static __poll_t device_poll(struct file *file, poll_table *table)
{
	return pmn_on_poll(file->private_data, file, table);
}

static int device_fasync(int fd, struct file *file, int on)
{
	return pmn_on_fasync(file->private_data, fd, file, on);
}

static int device_mmap(struct file *file, struct vm_area_struct *vma)
{
	return pmn_on_mmap(file->private_data, vma, (u64)vma->vm_pgoff << PAGE_SHIFT);
}

static const struct file_operations device_fops = {
	.owner = THIS_MODULE,
	.open = device_open,
	.release = device_release,
	.unlocked_ioctl = device_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.read = device_read,
	.poll = device_poll,
	.fasync = device_fasync,
	.mmap = device_mmap,
};

static struct miscdevice misc_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "pmu_notify",
	.fops = &device_fops,
	.mode = 0600,
};

int pmn_device_register(void)
{
	return misc_register(&misc_device);
}

void pmn_device_unregister(void)
{
	misc_deregister(&misc_device);
}
