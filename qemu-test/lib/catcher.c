// SPDX-License-Identifier: MIT OR Apache-2.0
#include <stdatomic.h>
#include <ucontext.h>

#include "catcher.h"
#include "machine.h"
#include "monitor.h"

static _Thread_local struct caught mine;
static _Atomic uint64_t calls, overruns;
static void (*afterwards)(void);

static uint64_t context_ip(const ucontext_t *context)
{
#if defined(__aarch64__)
	return context->uc_mcontext.pc;
#elif defined(__riscv)
	return context->uc_mcontext.__gregs[REG_PC];
#else
	return context->uc_mcontext.gregs[REG_RIP];
#endif
}

static void handle(int number, siginfo_t *info, void *context)
{
	int error = errno;

	CHECK_EQ(info->si_signo, number);
	CHECK_EQ(info->si_code, SI_TIMER);
	CHECK_EQ(info->si_errno & PMU_NOTIFY_SI_MAGIC_MASK, PMU_NOTIFY_SI_MAGIC);
	mine.calls++;
	mine.overruns += info->si_overrun;
	mine.calls_by_id[(unsigned int)info->si_timerid % CATCHER_IDS]++;
	mine.kernel_ips += is_kernel_address((uintptr_t)info->si_ptr);
	mine.info = *info;
	mine.context_ip = context_ip(context);
	calls++;
	overruns += info->si_overrun;
	if (afterwards)
		afterwards();
	errno = error;
}

void catch_signal(int number, void (*then)(void))
{
	struct sigaction action = { .sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_RESTART };

	mine = (struct caught){ 0 };
	calls = overruns = 0;
	afterwards = then;
	CHECK_EQ(sigaction(number, &action, NULL), 0);
}

void block_signal(int number, bool blocked)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	CHECK_EQ(pthread_sigmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &set, NULL), 0);
}

struct caught caught(void)
{
	atomic_signal_fence(memory_order_seq_cst);
	return mine;
}

struct caught caught_by_all(void)
{
	return (struct caught){ .calls = calls, .overruns = overruns };
}

struct pmu_notify_stats check_all_caught(const struct monitor *m)
{
	struct pmu_notify_stats stats = monitor_check_identity(m);

	CHECK_EQ(calls, stats.delivered);
	CHECK_EQ(overruns, stats.merged);
	return stats;
}
