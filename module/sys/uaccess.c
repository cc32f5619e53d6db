// SPDX-License-Identifier: GPL-2.0

#include <linux/uaccess.h>

int pmn_get_word(u64 *to, const u64 __user *from)
{
	return get_user(*to, from);
}

int pmn_put_word(u64 __user *to, u64 word)
{
	return put_user(word, to);
}

int pmn_get_struct(void *to, size_t size, const void __user *from, size_t user_size)
{
	return copy_struct_from_user(to, size, from, user_size);
}

int pmn_put_bytes(void __user *to, const void *from, size_t size)
{
	return copy_to_user(to, from, size) ? -EFAULT : 0;
}
