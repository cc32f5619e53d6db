// SPDX-License-Identifier: GPL-2.0
/*
 * Code with a regression to hunt, which audit=1 switches on. Writing a number posts so many entries:
 *
 *	insmod ledger.ko
 *	pmu-notify between ledger_post --tree -- sh -c 'echo 1000 >/sys/module/ledger/parameters/post'
 */
#include <linux/hash.h>
#include <linux/module.h>
#include <linux/sched.h>

#define ACCOUNT_BITS 8

static long balances[1 << ACCOUNT_BITS];
static u32 seal;

static bool audit;
module_param(audit, bool, 0444);
MODULE_PARM_DESC(audit, "Look at every balance after each entry");

static noinline long *ledger_find(u32 name)
{
	return &balances[hash_32(name, ACCOUNT_BITS)];
}

static noinline void ledger_move(u32 from, u32 to, long amount)
{
	*ledger_find(from) -= amount;
	*ledger_find(to) += amount;
	for (int i = 0; audit && i < ARRAY_SIZE(balances); i++)
		seal ^= (READ_ONCE(balances[i]) ^ seal) % 97 * (seal % 89 + i % 83) / (i | 1);
}

static noinline void ledger_seal(u32 entry)
{
	for (int round = 0; round < 64; round++)
		WRITE_ONCE(seal, hash_32(seal ^ entry, 32));
}

static noinline void ledger_post(u32 entry)
{
	ledger_move(entry, entry / 2, entry % 100);
	ledger_seal(entry);
	/* A tail call would look like one from our caller. */
	barrier();
}

static int post_some(const char *text, const struct kernel_param *param)
{
	u16 count;

	if (kstrtou16(text, 0, &count))
		return -EINVAL;
	while (count--) {
		ledger_post(count);
		cond_resched();
	}
	return 0;
}

module_param_call(post, post_some, NULL, NULL, 0200);
MODULE_PARM_DESC(post, "Write a number to post so many entries");
MODULE_DESCRIPTION("An example for pmu-notify's trees");
MODULE_LICENSE("GPL");
