// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * The memory that calls point to. A room ends at a guard page and starts after a canary, so a call
 * that goes beyond what it was given either faults or is caught.
 */
#include <string.h>
#include <sys/mman.h>

#include "fuzz.h"

/* An argument, an array, and the names of the step's places. */
#define ROOMS (2 + 3 * STEP_PLACES)
#define ROOM_SIZE (128 << 10)
#define GUARD_SIZE (64 << 10)
#define CANARY 0x5ca1ab1e0ddba115

/* Each room is mapped twice. */
static struct {
	char *end, *read_only_end, *canary;
} rooms[ROOMS];

static unsigned int used;
static bool sound;

/* Returns where the mapping ends and its guard begins. */
static char *map_before_guard(void *memory, int rights)
{
	char *start = mmap(NULL, ROOM_SIZE + GUARD_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(mremap(memory, 0, ROOM_SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start);
	CHECK_EQ(mprotect(start, ROOM_SIZE, rights), 0);
	return start + ROOM_SIZE;
}

void rooms_clear(void)
{
	for (size_t i = 0; i < ROOMS && !rooms[i].end; i++) {
		void *memory = shared_memory(ROOM_SIZE);

		rooms[i].end = map_before_guard(memory, PROT_READ | PROT_WRITE);
		rooms[i].read_only_end = map_before_guard(memory, PROT_READ);
	}
	while (used) {
		if (memcmp(rooms[--used].canary, &(uint64_t){ CANARY }, 8))
			FAIL("the call wrote before the start of its memory");
	}
	sound = true;
}

struct room room_for(uint64_t pointer, uint64_t count, uint64_t stride, uint8_t fill)
{
	const size_t most = ROOM_SIZE - 16;
	enum pointer kind = pointer % POINTERS;
	bool fits = !stride || count <= most / stride;
	size_t size = fits ? count * stride : most;
	struct room room = { .size = size };

	CHECK_LT(used, ROOMS);
	room.bytes = rooms[used].end - size - (kind == POINTER_ODD);
	room.address = (uintptr_t)room.bytes;
	rooms[used].canary = memcpy(room.bytes - 8, &(uint64_t){ CANARY }, 8);
	memset(room.bytes, fill, size);

	switch (kind) {
	case POINTER_NULL:
		room.address = 0;
		break;
	case POINTER_READ_ONLY:
		room.address = (uintptr_t)rooms[used].read_only_end - size;
		break;
	case POINTER_CUT_SHORT:
		room.size /= 2;
		room.bytes += size - room.size;
		room.address = (uintptr_t)room.bytes;
		break;
	case POINTER_UNMAPPED:
		room.address = (uintptr_t)rooms[used].end;
		break;
	case POINTER_KERNEL:
		room.address |= 0xffffULL << 48;
		break;
	default:
		break;
	}
	sound &= fits && (kind == POINTER_GOOD || kind == POINTER_ODD || !size);
	used++;
	return room;
}

void room_put(struct room room, uint64_t offset, const void *bytes, size_t size)
{
	if (offset < room.size)
		memcpy(room.bytes + offset, bytes, size < room.size - offset ? size : room.size - offset);
}

bool rooms_are_sound(void)
{
	return sound;
}
