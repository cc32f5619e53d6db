# SPDX-License-Identifier: MIT OR Apache-2.0
# Builds the guest's C programs. scripts/stage runs this in the folder that
# keeps the objects, where "top" links to the checkout. A source file may set
# its own flags in its first lines, with "// CFLAGS: ..." and "// LIBS: ...".

CFLAGS := -O2 -g -fno-omit-frame-pointer -pthread -Wall -Wextra $(WERROR) \
	-Itop/qemu-test/lib

# A release's examples see its headers, and not today's.
headers = top/$(if $(filter qemu-test/releases/%,$*),$(dir $(*D)))include

# The harness's own programs want the GNU extensions; examples ask for theirs.
obj/qemu-test/%.o: GNU := -D_GNU_SOURCE=
obj/qemu-test/releases/%.o: GNU :=

own = $(shell sed -n '1,20s|^// $(1):||p' $(2))

HELPERS := $(patsubst top/%.c,obj/%.o,$(wildcard top/qemu-test/lib/*.c))
LIBRARY := $(wildcard lib/libpmu_notify.so)
LDLIBS := -Llib -Wl,--as-needed $(if $(LIBRARY),-lpmu_notify) -lm

.SECONDARY:
.DELETE_ON_ERROR:
.SUFFIXES:

obj/%.o: top/%.c top/qemu-test/programs.mk
	@mkdir -p $(@D)
	$(CC) -I$(headers)/uapi -I$(headers) $(CFLAGS) $(GNU) $(call own,CFLAGS,$<) -MMD -MP -c -o $@ $<

helpers.a: $(HELPERS) top/qemu-test/lib
	rm -f $@
	ar rcs $@ $(HELPERS)

# A program x.c may have more sources in a folder x.
parts = $(patsubst top/%.c,obj/%.o,$(wildcard top/$(1)/*.c))

.SECONDEXPANSION:
out/%: obj/%.o $$(call parts,$$*) helpers.a $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) -pthread -o $@ $(filter %.o,$^) helpers.a $(call own,LIBS,top/$*.c) $(LDLIBS)

# A plugin, with a copy of the library in it.
out/%.so: obj/%.so.o $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) -shared -s -Wl,-z,defs,--exclude-libs,ALL -o $@ $< lib/libpmu_notify.a

out/%.bpf.o: top/%.bpf.c
	@mkdir -p $(@D)
	clang -target bpf -O2 -g -Wall $(WERROR) -Itop/include/uapi $(addprefix -idirafter ,$(SYSTEM_HEADERS)) -c -o $@ $<

# A 32-bit program, with no C library: it starts at _start.
out/%.32: top/%.32.c $(wildcard top/include/uapi/linux/*.h)
	@mkdir -p $(@D)
	clang -target $(TARGET32) -O2 -Wall -Wextra $(WERROR) -ffreestanding -nostdlib -static \
		-fuse-ld=lld -Itop/include/uapi $(addprefix -idirafter ,$(SYSTEM_HEADERS)) -o $@ $<

# A file from "scripts/vm --add", in a folder of its own.
%.added: %.c
	$(CC) -I$(headers)/uapi -I$(headers) $(filter-out -Wextra,$(CFLAGS)) $(call own,CFLAGS,$<) \
		-iquote $(<D) -o $@ $< helpers.a $(call own,LIBS,$<) $(LDLIBS)

-include $(shell find obj -name '*.d' 2>/dev/null)
