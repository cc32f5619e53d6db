# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash
# The ABI has not moved, and is the same for every kind of caller.

snapshot=$TOP/qemu-test/host/abi-snapshot.h

# The host's asm/ serves every target: the header takes only types and _IO from it.
test_the_layout_is_the_snapshots_and_has_no_padding() {
	local target
	for target in {aarch64,riscv64,x86_64,i686}-linux-gnu armv7-linux-gnueabi; do
		assert "$TOP/scripts/in-root" clang -target "$target" -fsyntax-only -Wpadded -Werror -nostdinc \
			-I "$TOP/include/uapi" -isystem /usr/include -isystem "/usr/include/$(uname -m)-linux-gnu" \
			-x c "$snapshot"
	done
}

test_every_name_is_in_the_snapshot() {
	local name
	while read -r name; do
		grep -qE "(VALUE|SIZE)\($name," "$snapshot" || fail "abi-snapshot.h lacks $name"
	done < <(sed -nE '/_DEVICE\s/d; s/^(#define |\t)PMU_NOTIFY_(\w+).*/\2/p; s/^struct pmu_notify_(\w+) \{/\1/p' \
		"$TOP/include/uapi/linux/pmu_notify.h")
}

# Without its comments: the prototypes, and what a marker compiles to.
test_the_header_for_kernel_code_is_the_snapshots() {
	sed 's/\\$//' "$TOP/include/linux/pmu_notify.h" | "$TOP/scripts/in-root" gcc -w -fpreprocessed -dD -E -P - |
		tr -s ' \t' ' ' | sed 's/^ //; s/ $//; /^$/d' | same_as "$TOP/qemu-test/host/kernel-header.txt"
}
