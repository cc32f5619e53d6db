# SPDX-License-Identifier: GPL-2.0

obj-m := pmu_notify.o
pmu_notify-y := pmu_notify_rs.o module/sys/c/shim.o module/sys/c/sites.o

ccflags-y := -I$(src)/include -I$(src)/include/uapi -I$(obj)/module/sys/c -I$(src)/module/sys/c

# As with the kernel's rust/helpers, only Rust calls the shim, and the bindings
# come from its definitions: see scripts/ffi, which also reads __rust_safe.
ccflags-remove-y := -Wmissing-prototypes -Wmissing-declarations
ccflags-y += -D__rust_safe=

# The shim runs inside function probes, so it must not be traced itself.
CFLAGS_REMOVE_module/sys/c/shim.o := $(CC_FLAGS_FTRACE)

# Much of the shim only passes a call on, and needs no frame for that.
ccflags-y += -foptimize-sibling-calls

# The crate root shares its name with the module, so it needs a rule of its own.
$(obj)/pmu_notify_rs.o: $(obj)/%.o: $(src)/pmu_notify.rs FORCE
	+$(call if_changed_rule,rustc_o_rs)

# Each CHECK_X in features.c that compiles against this kernel defines HAVE_X.
quiet_cmd_features = CHECK   $@
      cmd_features = $(CC) $(c_flags) -fsyntax-only $< && \
	for feature in $$(sed -n 's/^.ifdef CHECK_//p' $<); do \
		if $(CC) $(c_flags) -Werror=incompatible-pointer-types -DCHECK_$$feature \
			-fsyntax-only $< 2>/dev/null; then echo "$(pound)define HAVE_$$feature 1"; fi; \
	done > $@

$(obj)/module/sys/c/features.h: $(src)/module/sys/c/features.c $(objtree)/include/config/auto.conf FORCE
	$(call if_changed,features)

$(obj)/module/sys/c/shim.o: $(obj)/module/sys/c/features.h
targets += module/sys/c/features.h
