// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Usage: sweep untraced|traced [SHARE SHARES]
 *
 * Attaches to each text symbol that ftrace does not know, or does, as a function and as an
 * instruction. It does so in batches, under a mixed load, while another fprobe and another
 * kretprobe are at work. With a share, such as 0 16, it takes every sixteenth symbol.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "regions.h"
#include "soak.h"
#include "sweep/sweep.h"

/* What became of the symbols. */
struct score {
	size_t attached, refused;
	uint64_t hits;
};

enum way { AS_FUNCTIONS, AS_INSTRUCTIONS };

static struct pmu_notify_point point(const struct symbol *symbol, enum way way)
{
	if (way == AS_INSTRUCTIONS)
		return instruction(NULL, symbol->body);
	return (struct pmu_notify_point){ PMU_NOTIFY_POINT_FUNCTION, .value = symbol->address };
}

/* Returns the symbol that was refused, or @count. Instructions go in pairs. */
static size_t attach(const struct monitor *m, const struct symbol *symbols, size_t count,
		     enum way way, uint32_t *nr_regions)
{
	static struct pmu_notify_region regions[PMU_NOTIFY_MAX_REGIONS];
	struct pmu_notify_attach call = ATTACH(.regions = (uintptr_t)regions, .max_sleepers = 256);
	size_t step = way == AS_INSTRUCTIONS ? 2 : 1, culprit;

	for (size_t i = 0; i < count; i += step) {
		struct pmu_notify_region *region = &regions[call.nr_regions];

		*region = (struct pmu_notify_region){ .begin = point(&symbols[i], way) };
		if (way == AS_INSTRUCTIONS)
			region->end = point(&symbols[i + (i + 1 < count)], way);
		*nr_regions = ++call.nr_regions;
	}
	if (!ioctl(m->fd, PMU_NOTIFY_IOC_ATTACH, &call))
		return count;

	CHECK_GE(call.call.index, 0);
	culprit = call.call.index * step / 2;
	CHECK_LT(culprit, count);
	switch (call.call.reason) {
	case PMU_NOTIFY_REASON_UNTRACED:
		if (symbols[culprit].is_traced || is_rust(&symbols[culprit]))
			FAIL("%s was refused as not known to be safe", symbols[culprit].name);
		break;
	case PMU_NOTIFY_REASON_UNPROBEABLE:
	case PMU_NOTIFY_REASON_SYMBOL:
	case PMU_NOTIFY_REASON_OFFSET:
		break;
	default:
		FAIL("%s was refused for reason %u", symbols[culprit].name, call.call.reason);
	}
	return culprit;
}

static void run(const struct monitor *m, uint32_t nr_regions, struct score *score)
{
	monitor_start(m);
	mixed_load();
	monitor_stop(m);
	for (uint32_t region = 0; region < nr_regions; region++) {
		struct result r = region_result(m, region, 0);

		score->hits += r.total.passes + r.missed;
	}
}

static struct monitor open_monitor(void)
{
	return MONITOR(EVENTS(sweep_event()), ON_ALL_CPUS);
}

/*
 * A refusal undoes the whole call, so what came before it is attached again. Every begin is
 * tried before any end, so an end among those may be refused in its turn. Returns how many stay.
 */
static size_t attach_again(const struct monitor *m, const struct symbol *symbols, size_t count,
			   enum way way, uint32_t *nr_regions)
{
	size_t culprit = attach(m, symbols, count, way, nr_regions);

	if (culprit < count) {
		CHECK(way == AS_INSTRUCTIONS && culprit % 2);
		CHECK_EQ(attach(m, symbols, culprit, way, nr_regions), culprit);
	}
	return culprit;
}

static void sweep(const struct symbol *next, const struct symbol *end, enum way way)
{
	struct monitor m = open_monitor();
	struct score score = { 0 };
	size_t limit = 1, count;
	uint32_t nr_regions;

	while (next < end) {
		size_t most = limit < (size_t)(end - next) ? limit : (size_t)(end - next);
		bool refused;

		count = attach(&m, next, most, way, &nr_regions);
		refused = count < most;
		if (refused && count)
			count = attach_again(&m, next, count, way, &nr_regions);
		if (count) {
			if (getenv("V") && *getenv("V"))
				printf("%s to %s\n", next->name, next[count - 1].name);
			for (size_t i = 0; i < count; i++)
				if (!next[i].is_traced && !is_rust(&next[i]))
					FAIL("%s was probed", next[i].name);
			run(&m, nr_regions, &score);
			monitor_close(&m);
			m = open_monitor();
		}
		score.attached += count;
		score.refused += refused;
		next += count + refused;
		/* Refusals come in runs, and a region takes a while to make. */
		limit = refused && !count ? 1 : BATCH;
	}
	monitor_close(&m);
	printf("sweep: as %s, %zu symbols were attached, with %llu hits, and %zu refused\n",
	       way == AS_FUNCTIONS ? "functions" : "instructions", score.attached,
	       (unsigned long long)score.hits, score.refused);
	CHECK_GT(score.attached, 0);
}

int main(int argc, char **argv)
{
	bool traced = argc > 1 && !strcmp(argv[1], "traced");
	struct symbols symbols;

	if ((argc != 2 && argc != 4) || (!traced && strcmp(argv[1], "untraced"))) {
		fputs("usage: sweep untraced|traced [SHARE SHARES]\n", stderr);
		return 2;
	}
	setlinebuf(stdout);
	symbols = text_symbols(traced, argc == 4 ? parse_number(argv[2]) : 0,
			       argc == 4 ? parse_number(argv[3]) : 1);
	start_rivals();
	sweep(symbols.all, symbols.all + symbols.count, AS_FUNCTIONS);
	sweep(symbols.all, symbols.all + symbols.count, AS_INSTRUCTIONS);
	check_rivals();
	return 0;
}
