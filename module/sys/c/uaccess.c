// SPDX-License-Identifier: GPL-2.0

#include <linux/uaccess.h>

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
	if (!user_write_access_begin(to, sizeof(struct pmu_notify_value)))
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

int pmn_put_bytes(void __user *to, const void *from, size_t size)
{
	return copy_to_user(to, from, size) ? -EFAULT : 0;
}
