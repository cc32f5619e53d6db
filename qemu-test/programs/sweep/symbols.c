// SPDX-License-Identifier: MIT OR Apache-2.0
/* The kernel's text symbols, and which of them ftrace says that it knows. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sweep.h"

#ifdef __x86_64__
#define SITE_SIZE 5
#elif defined(__aarch64__)
#define SITE_SIZE 4
#else
#define SITE_SIZE 8
#endif

/* A site further from its symbol is that of a weak function, which has lost its name. */
#define LAST_SITE_OFFSET 8

bool is_rust(const struct symbol *symbol)
{
	return !strncmp(symbol->name, "_R", 2);
}

static int by_address(const void *a, const void *b)
{
	const struct symbol *left = a, *right = b;

	return (left->address > right->address) - (left->address < right->address);
}

/* Each line starts with an address. Those of kallsyms then have a type. */
static struct symbols read_table(const char *path, bool has_types)
{
	struct symbols table = { 0 };
	FILE *file = fopen(path, "re");
	char line[1024], name[600], type = 't';
	uint64_t address;

	if (!file)
		FAIL("cannot open %s", path);
	while (fgets(line, sizeof(line), file)) {
		if (has_types)
			CHECK_EQ(sscanf(line, "%" SCNx64 " %c %599s", &address, &type, name), 3);
		else
			CHECK_EQ(sscanf(line, "%" SCNx64 " %599s", &address, name), 2);
		if (!strchr("tTwW", type))
			continue;
		if (table.count % 4096 == 0)
			table.all = reallocarray(table.all, table.count + 4096, sizeof(*table.all));
		CHECK(table.all);
		table.all[table.count++] = (struct symbol){ strdup(name), address, address, false };
	}
	fclose(file);
	qsort(table.all, table.count, sizeof(*table.all), by_address);
	return table;
}

struct symbols text_symbols(bool traced, size_t share, size_t shares)
{
	struct symbols sites = read_table("/sys/kernel/tracing/available_filter_functions_addrs", false);
	struct symbols symbols = read_table("/proc/kallsyms", true);
	const struct symbol *site = sites.all, *no_site = sites.all + sites.count;
	size_t kept = 0, seen = 0;

	CHECK_LT(share, shares);
	for (size_t i = 0; i < symbols.count; i++) {
		struct symbol symbol = symbols.all[i];
		uint64_t end = i + 1 < symbols.count ? symbols.all[i + 1].address : UINT64_MAX;

		if (end == symbol.address)
			continue;
		while (site < no_site && site->address < symbol.address)
			site++;
		symbol.is_traced = site < no_site && site->address < end &&
				   site->address <= symbol.address + LAST_SITE_OFFSET;
		if (symbol.is_traced)
			symbol.body = site->address + SITE_SIZE;
		if (symbol.is_traced == traced && seen++ % shares == share)
			symbols.all[kept++] = symbol;
	}
	symbols.count = kept;
	return symbols;
}
