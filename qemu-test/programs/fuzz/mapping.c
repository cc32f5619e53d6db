// SPDX-License-Identifier: MIT OR Apache-2.0
/* Mappings of the rings and the tails, and a thread that scribbles on the tails. */
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"

static struct mapping {
	char *start;
	size_t size;
	bool of_tails;
} mappings[MAX_STEPS];

static unsigned int nr_mappings;

static void read_pages(const struct mapping *m)
{
	for (size_t at = 0; at < m->size; at += getpagesize())
		(void)*(volatile char *)(m->start + at);
}

void run_mmap(const struct step *step, const struct file *file)
{
	const struct pmu_notify_config *config = &file->config;
	uint64_t offset = step->argument.mmap.offset;
	int rights = step->argument.mmap.rights & (PROT_READ | PROT_WRITE | PROT_EXEC);
	/* The other flags would map over our own memory, or something else than the file. */
	int flags = step->argument.mmap.flags & (MAP_TYPE | MAP_POPULATE | MAP_LOCKED | MAP_GROWSDOWN);
	struct mapping m = { .size = step->argument.mmap.size, .of_tails = !offset };

	call_begin(step);
	m.start = (char *)call_end(step, (long)mmap(NULL, m.size, rights, flags, file->fd, offset));
	coverage_of_answer(OP_MMAP, m.start == MAP_FAILED ? errno : 0);
	if (m.start == MAP_FAILED)
		return;
	CHECK(file->state == STOPPED || file->state == RUNNING);
	CHECK(m.of_tails || (offset == PMU_NOTIFY_MMAP_RINGS && !(rights & PROT_WRITE)));
	CHECK(!(rights & PROT_EXEC) && (flags & MAP_TYPE) != MAP_PRIVATE);
	CHECK_LE(m.size, m.of_tails ? config->tails_size : config->nr_rings * config->ring_stride);
	m.size = (m.size + getpagesize() - 1) & -getpagesize();
	CHECK_EQ(mprotect(m.start, m.size, PROT_READ), 0);
	read_pages(&m);
	mappings[nr_mappings++] = m;
}

/* The mapping may have outlived its monitor, and its file. */
void run_remap(void)
{
	struct mapping *m = &mappings[below(nr_mappings)];
	size_t page = getpagesize();
	char *moved;

	if (!nr_mappings)
		return;
	switch (below(6)) {
	case 0:
		CHECK_EQ(!mprotect(m->start, page, PROT_READ | PROT_WRITE), m->of_tails);
		CHECK_ERRNO(mprotect(m->start, page, PROT_READ | PROT_EXEC), EACCES);
		break;
	case 1:
		CHECK(mremap(m->start, m->size, m->size + page, MREMAP_MAYMOVE) == MAP_FAILED);
		break;
	case 2:
		moved = fresh_pages(m->size / page);
		if (mremap(m->start, m->size, m->size, MREMAP_MAYMOVE | MREMAP_FIXED, moved) == moved)
			m->start = moved;
		else
			munmap(moved, m->size);
		break;
	case 3:
		madvise(m->start, page, PICK(MADV_WILLNEED, MADV_RANDOM, MADV_DOFORK, MADV_REMOVE));
		break;
	default:
		m->size -= page;
		CHECK_EQ(munmap(m->start + m->size, page), 0);
	}
	read_pages(m);
	if (!m->size)
		*m = mappings[--nr_mappings];
}

void unmap_all(void)
{
	while (nr_mappings) {
		const struct mapping *m = &mappings[--nr_mappings];

		read_pages(m);
		CHECK_EQ(munmap(m->start, m->size), 0);
	}
}

/* It has mappings of its own, which no step takes away. */
static struct monitor scribbled;

static void scribble(size_t seed)
{
	const struct monitor *m = &scribbled;

	random_seed(seed);
	for (int rounds = PICK(1, 10, 100); rounds; rounds--) {
		unsigned int ring = below(m->config.nr_rings);
		uint64_t head = monitor_ring(m, ring)->head, size = m->config.ring_size;
		volatile uint64_t *tail = monitor_tail(m, ring);

		*tail = PICK(head, head - 8 * below(16), head + 8 * below(16), head - size + 8 * below(3),
			     head - size - 8, head - below(size), -size, -8, 1ULL << 63, random_word());
		m->tails[below(m->config.tails_size)] = random_word();
		fault_pages(one_in(8));
		sched_yield();
	}
}

void await_scribbler(void)
{
	if (!scribbled.rings)
		return;
	worker_wait(&runner.thread);
	monitor_close(&scribbled);
}

/* The script goes on meanwhile. */
void run_scribble(struct file *file)
{
	await_scribbler();
	if ((file->state != STOPPED && file->state != RUNNING) || !file->config.ring_size)
		return;
	scribbled = (struct monitor){ .fd = dup(file->fd), .config = file->config };
	monitor_map(&scribbled);
	file->scribbled = true;
	worker_begin(&runner.thread, scribble, random_word());
}
