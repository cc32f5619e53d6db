// SPDX-License-Identifier: MIT OR Apache-2.0
/* Each point is a relocation in the module's file. Sysfs says where its section was loaded. */
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "points.h"
#include "test.h"

/* From a call's relocation to the end of the call. */
#ifdef __riscv
#define CALL_SIZE 8
#else
#define CALL_SIZE 4
#endif

static const void *map_module(void)
{
	const void *file;
	char path[256];
	int fd;

	snprintf(path, sizeof(path), "%s/pmu_notify.ko", getenv("MODULES"));
	fd = open(path, O_RDONLY);
	file = mmap(NULL, lseek(fd, 0, SEEK_END), PROT_READ, MAP_PRIVATE, fd, 0);
	CHECK(file != MAP_FAILED);
	close(fd);
	return file;
}

static uint64_t section_address(const char *name)
{
	uint64_t address;
	char path[256];
	FILE *file;

	snprintf(path, sizeof(path), "/sys/module/pmu_notify/sections/%s", name);
	file = fopen(path, "re");
	CHECK(file && fscanf(file, "%lx", &address) == 1);
	fclose(file);
	return address;
}

static int by_address(const void *a, const void *b)
{
	const struct point *p = a, *q = b;

	return (p->address > q->address) - (p->address < q->address);
}

static bool holds(const Elf64_Sym *symbol, size_t section, uint64_t offset)
{
	return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx == section &&
	       offset - symbol->st_value < symbol->st_size;
}

static void add_points(struct points *points, const void *file, const Elf64_Shdr *relocations)
{
	const Elf64_Ehdr *header = file;
	const Elf64_Shdr *sections = file + header->e_shoff, *table = &sections[relocations->sh_link];
	const Elf64_Sym *symbols = file + table->sh_offset, *function = symbols;
	const Elf64_Sym *last = symbols + table->sh_size / sizeof(*symbols) - 1;
	const Elf64_Rela *first = file + relocations->sh_offset;
	const char *names = file + sections[table->sh_link].sh_offset;
	size_t code = relocations->sh_info, count = relocations->sh_size / sizeof(*first);
	const char *section = file + sections[header->e_shstrndx].sh_offset + sections[code].sh_name;
	uint64_t start;

	/* The kernel has freed the init section. */
	if (!(sections[code].sh_flags & SHF_EXECINSTR) || !strncmp(section, ".init", 5))
		return;
	start = section_address(section);
	points->at = reallocarray(points->at, points->length + count, sizeof(*points->at));
	CHECK(points->at);
	for (const Elf64_Rela *r = first; r < first + count; r++) {
		if (strcmp(names + symbols[ELF64_R_SYM(r->r_info)].st_name, "__sanitizer_cov_trace_pc"))
			continue;
		if (!holds(function, code, r->r_offset)) {
			for (function = last; function > symbols && !holds(function, code, r->r_offset);)
				function--;
		}
		points->at[points->length++] = (struct point){
			.address = start + r->r_offset + CALL_SIZE,
			.function = names + function->st_name,
		};
	}
}

struct points find_points(void)
{
	const void *file = map_module();
	const Elf64_Ehdr *header = file;
	const Elf64_Shdr *sections = file + header->e_shoff;
	struct points points = { 0 };

	for (size_t i = 0; i < header->e_shnum; i++) {
		if (sections[i].sh_type == SHT_RELA)
			add_points(&points, file, &sections[i]);
	}
	qsort(points.at, points.length, sizeof(*points.at), by_address);
	return points;
}
