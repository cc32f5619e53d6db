// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Overflows on the way into a system call. An NMI can come before the kernel has saved the user's
 * registers, and then finds those of the entry before.
 */
#include <stdio.h>
#include <stdlib.h>

#include "catcher.h"
#include "machine.h"
#include "workload.h"

#ifdef __x86_64__
#define LOOP 100
#define PERIOD 10007
#define SAMPLES 500

/* Each turn is LOOP instructions, all but the last of two bytes, and calls getppid twice. */
void two_calls(uint32_t turns);
__asm__(".pushsection .text\n"
	"two_calls:\n"
	".rept 2\n"
	"	.fill 46, 2, 0x9066\n"
	"	xor %eax, %eax\n"
	"	mov $110, %al\n"
	"	syscall\n"
	".endr\n"
	"	dec %edi\n"
	"	jnz two_calls\n"
	"	ret\n"
	".popsection");

/* How far a sample lies past its overflow, if the first overflow was at the top of the loop. */
static unsigned int lead_of(struct samples samples, const struct sample *s)
{
	uint64_t place = (s->head.ip - (uintptr_t)two_calls) / 2;

	CHECK_LT(place, LOOP);
	return (place + LOOP - (s - samples.at) * PERIOD % LOOP) % LOOP;
}

static void check_places(uint32_t fields)
{
	struct monitor m = MONITOR(EVENTS(event_instructions(PERIOD)), .ring_size = 1 << 20,
				   .fields = fields);
	size_t votes[LOOP] = {}, usual = 0, unknown = 0, wrong = 0;
	struct samples samples;

	monitor_start(&m);
	two_calls(SAMPLES * PERIOD / LOOP + 1);
	monitor_stop(&m);
	samples = monitor_samples(&m);
	monitor_close(&m);
	CHECK_EQ(samples.length, SAMPLES);
	FOR_EACH_SAMPLE(s, samples) {
		if (s->head.record.flags & PMU_NOTIFY_SAMPLE_NO_IP) {
			CHECK_EQ(s->head.ip | s->user_stack.length, 0);
			unknown++;
		} else if (++votes[lead_of(samples, s)] > votes[usual]) {
			usual = lead_of(samples, s);
		}
		if (s->user_stack.length)
			CHECK_EQ(s->user_stack.at[0], s->head.ip);
	}
	/* Most skid all the way. An entry to the kernel cuts that short. */
	for (size_t early = test_skid() + 1; early < LOOP; early++)
		wrong += votes[(usual + LOOP - early) % LOOP];
	printf("%zu at a wrong place, %zu without an IP\n", wrong, unknown);
	CHECK_EQ(wrong, 0);
	/* Each call hides the few instructions before it, however long the skid. */
	CHECK_GT(unknown, 0);
	CHECK_LE(unknown, 2 * 12 * SAMPLES / LOOP);
}
#endif

TEST(a_sample_has_the_true_ip_or_is_marked_as_having_none)
{
	need_icount();
	if (!test_emulated_x86_pmu())
		SKIP("only x86 takes an overflow before it has saved the registers");
#ifdef __x86_64__
	check_places(0);
	check_places(PMU_NOTIFY_FIELD_USER_STACK);
#endif
}

/* The call before sigprocmask is one in which a signal would be safe. */
TEST(no_signal_is_left_behind_a_mask)
{
	struct pmu_notify_stats stats;
	struct monitor m;
	int stuck = 0;
	sigset_t set;

	need_icount();
	catch_signal(SIGRTMIN, NULL);
	m = MONITOR(EVENTS(event_cycles(3001)), BY_SIGNAL(SIGRTMIN));
	monitor_start(&m);
	for (int i = 0; i < 12000; i++) {
		call_getppid(1);
		/* Irregular, or the handler could lock the period to the masked part. */
		spin(200 + random() % 100 * 2);
		block_signal(SIGRTMIN, true);
		CHECK_EQ(sigpending(&set), 0);
		stuck += sigismember(&set, SIGRTMIN);
		block_signal(SIGRTMIN, false);
	}
	monitor_stop(&m);
	stats = check_all_caught(&m);
	printf("%d of %llu signals stuck; %llu overflows, %llu pauses\n", stuck, stats.delivered,
	       stats.overflows, stats.throttled);
	CHECK_GT(stats.delivered, 100);
	CHECK_GT(stats.merged, 100);
	CHECK_EQ(stuck, 0);
}
