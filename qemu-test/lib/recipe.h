/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Random monitors and regions that make sense on this machine. They hold no pointers. */
#ifndef RECIPE_H
#define RECIPE_H

#include "monitor.h"

/* Finds out what the machine has. Call it first, as root. */
void recipes_prepare(void);

/*
 * The first user of a kind of event makes the kernel patch its code, and so does the last. That
 * takes an emulator as long as hundreds of calls. While this process holds on, nobody is either.
 */
void recipes_hold(bool hold);

struct recipe {
	struct pmu_notify_config config;
	struct pmu_notify_event events[PMU_NOTIFY_MAX_COUNTERS];
	uint64_t cpus;
};

#define WITH_PERIODS	(1U << 0)
#define WITH_KERNEL	(1U << 1)	/* what needs CAP_PERFMON */
#define WITH_SIGNALS	(1U << 2)	/* SIGPROF or SIGRTMIN */
#define WITH_TIMES	(1U << 3)	/* those of regions */
#define WITH_ANYTHING	(WITH_PERIODS | WITH_KERNEL | WITH_SIGNALS)

/* A task target is the caller. */
struct recipe random_recipe(uint32_t target, unsigned int with);

/* The argument of PMU_NOTIFY_IOC_CONFIGURE. It points into the recipe. */
struct pmu_notify_config recipe_config(const struct recipe *recipe);

struct place {
	struct pmu_notify_region region;
	char names[2][2 * PMU_NOTIFY_NAME_SIZE];
};

/* The kernel may lack its symbol, or refuse to probe it. */
struct place random_place(bool has_rings);
struct place place_of_function(const char *name);

/* A function of this program, which cause_events() calls; if the kernel has uprobes. */
bool place_in_program(struct place *place);

/* Asks for groups, worst passes, a threshold or, if it may, a tree: some of them, or none. */
void random_details(struct pmu_notify_attach *attach, bool are_functions, bool may_be_tree);

/* It points into the place. */
struct pmu_notify_region place_region(const struct place *place);

/* Causes a few events of a kind that recipes count, or passes through such places. */
void cause_events(void);

#endif
