# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash
# The PMU's hooks follow QEMU's code as it moves, and say so when they cannot.

hooks=$TOP/qemu-test/emulator/hooks.patch

hooked_files() { sed -n 's|^+++ b/||p' "$hooks"; }

# copy_source FOLDER: as much of QEMU as the hooks touch.
copy_source() {
	local source
	grep -qx x86_64 <<<"$MACHINES" || skip "this goes with MACHINE=x86_64"
	source=$("$TOP/scripts/emulator" --source)
	mkdir -p "$1/configs/devices/x86_64-softmmu"
	{ hooked_files && echo VERSION; } | env -C "$source" xargs cp --parents -t "$PWD/$1"
}

# After the longer move, a hunk whose context occurs twice would take the first.
test_the_hooks_land_in_the_same_places_when_the_code_has_moved() {
	local file lines
	copy_source plain
	"$TOP/scripts/emulator" --hook plain
	for lines in 7 20000; do
		copy_source moved
		for file in $(hooked_files); do
			{ seq -f 'new line %g' $lines && cat "moved/$file"; } >longer
			mv longer "moved/$file"
		done
		"$TOP/scripts/emulator" --hook moved
		for file in $(hooked_files); do
			tail -n +$((lines + 1)) "moved/$file" | assert cmp - "plain/$file"
		done
	done
	assert grep -q x86_pmu_rdpmc plain/target/i386/tcg/misc_helper.c
}

test_a_hook_that_does_not_apply_is_named() {
	copy_source changed
	sed -i 's/gen_helper_rdmsr(tcg_env)/gen_helper_rdmsr(tcg_env, 0)/' changed/target/i386/tcg/emit.c.inc
	assert_status 2 "$TOP/scripts/emulator" --hook changed
	assert_match "$(grep -B1 FAILED stderr)" 'target/i386/tcg/emit\.c\.inc'
	assert_match "$(<stderr)" "hooks do not apply to QEMU $(<changed/VERSION).*hooks\.patch"
}
