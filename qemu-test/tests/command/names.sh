# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# The ways in which people name regions for pmu-notify between.

. "$TESTS/command/helpers.sh"

passes() { json '[.regions[] | "\(.name | sub("shapes:"; ""))=\(.passes)"] | sort | join(" ")'; }

# counted ARGUMENT...: in instructions, where those are exact.
counted() {
	if [ "${ICOUNT-}" = 1 ]; then event=instructions; else event=page-faults; fi
	between -e $event --json "$@"
}

# median REGION INSTRUCTIONS [MARGIN]
median() {
	[ "${ICOUNT-}" != 1 ] ||
		assert_near "$(json ".regions[] | select(.name | endswith(\"$1\")).events[].median")" "$2" "${3:-10}"
}

test_a_module_gives_a_table_of_what_was_called() {
	load_shapes
	counted 'shapes:shapes_*' -- sh -c "$(shape top 0 21)"
	assert_eq "$(passes)" "shapes_leaf=63 shapes_left=21 shapes_right=21 shapes_tiny=21 shapes_top=21"
	holds '[.regions[].events[].sum] | . == (sort | reverse)'
	holds '[.unprobed[].name] == ["shapes:shapes_untraced"] and .never_called > 10'
	median leaf 1002
	# The probes of its six callees are no part of it.
	median top 6330 120
	between 'shapes_l*,shapes_untraced' -e page-faults -- sh -c "$(shape top 0)"
	assert_match "$(cat stdout)" '^shapes:shapes_leaf +3 '
	assert_match "$(cat stdout)" '^1 match cannot be probed'
}

test_a_list_has_markers_and_functions() {
	load_shapes
	counted 'shaped, shapes_left,shapes_nap' --by comm --worst 1 -- sh -c "$(shape marked 0 5)"
	assert_eq "$(passes)" "shaped=5 shapes_left=5"
	holds '.never_called == 1 and (.regions | all(.groups[0].passes == 5 and (.worst | length) == 1))'
	refused 'no_such.*no kernel function' between shapes_left,no_such -e page-faults -- true
}

test_thousands_of_functions_at_once() {
	if ! have_fprobes; then
		refused '256' between '[c-e]*' -e page-faults -- true
		return
	fi
	need_trees
	allow_seconds 300
	between 'vmlinux:[e-m]?[a-f]*,read_zero' -e page-faults --json -- sh -c "$(reads 7)"
	holds '(.regions | length) + .never_called > 256 and (.regions[] | select(.name == "read_zero").passes == 7)'
}

test_smp_a_table_with_sleep_and_migration() {
	load_shapes
	counted 'shapes:*' -- sh -c "$(shape tour 4 5); $(shape nap 10 3); $(shape recurse 4)"
	assert_match "$(passes)" 'shapes_leaf=26 shapes_move=20 shapes_nap=3 shapes_recurse=4 shapes_sleep=3 shapes_tour=5'
	holds '.regions | all(.missed == 0)'
}

test_a_return_is_a_point() {
	load_shapes
	counted shapes_left%return shapes_right%return -- sh -c "$(shape top 0 11)"
	holds '.regions[0] | .passes == 11 and .missed == 0'
	median return 3010 20
}

test_system_calls_by_their_own_names() {
	counted syscall:sync,syscall:uname -- sh -c 'sync; sync; uname'
	assert_match "$(passes)" '^syscall:sync=2 syscall:uname=[1-9]$'
	refused 'did you mean read' between syscall:raed -e page-faults -- true
}

test_lines_of_a_module() {
	load_shapes
	first=shapes.c:$(cat /sys/module/shapes/parameters/first_line)
	last=shapes/shapes.c:$(cat /sys/module/shapes/parameters/last_line)
	counted "$first" "$last" --vmlinux "$MODULES/shapes.ko" -- sh -c "$(shape lines 0 11)"
	holds '.regions[0].passes == 11'
	median '' 300
	refused '--vmlinux' between "$first" "$last" -e page-faults -- true
}

test_a_line_of_the_kernel() {
	[ -e "$MODULES/vmlinux" ] || skip "this machine has no vmlinux"
	# From the call of kstrtouint() on.
	counted builtin_marker.c:29 pass_10000%return -k "$MODULES/vmlinux" -- \
		sh -c 'for _ in 1 2 3; do echo 10000 >/sys/module/builtin_marker/parameters/run; done'
	holds '.regions[0] | .passes == 3 and .missed == 0'
	median '' 10200 200
}

test_what_the_compiler_has_renamed_or_split() {
	load_shapes
	counted shapes_renamed -- sh -c "$(shape odd 0 3)"
	holds '.regions[0] | .passes == 3 and .parts == {covered: ["shapes_renamed.isra.0"], not_covered: []}'
	between shapes_split -e page-faults -- sh -c "$(shape odd 0 3)"
	assert_match "$(cat stdout)" 'covers shapes_split, but not .* shapes_split\.part\.0'
	counted 'shapes_split,shapes_split.*' -- sh -c "$(shape odd 0 3)"
	assert_eq "$(passes)" "shapes_split.part.0=6 shapes_split=3"
}

need_uprobes() { grep -qw uprobe_register /proc/kallsyms || skip "this kernel has no uprobes"; }

test_a_programs_functions_are_exact() {
	need_uprobes
	need_icount
	program=$(command -v call-functions)
	between "$program:plain_100,$program:nop_200,$program:jump_300,$program:frame_400" \
		-e instructions:u --json -- call-functions 9
	assert_eq "$(json '[.regions[] | .passes, .events[].median] | join(" ")')" "9 400 9 300 9 200 9 100"
}

test_a_librarys_function_and_recursion() {
	need_uprobes
	libc=$(pmu-notify between malloc -e page-faults -- true 2>&1 | sed -n 's/.* write \(.*\):malloc$/\1/p')
	call-functions 1000000 &
	trap 'kill $!' EXIT
	between "$libc:malloc" -e page-faults --by arg1 --json -- call-functions 9
	holds '.regions[0].groups[] | select(.key == 12345).passes == 9'
	between "$(command -v call-functions):descend" -e off_cpu_time --by retval --json -- call-functions 9
	holds '.regions[0].groups | (map([.key, .passes]) | sort) == [[1, 9], [2, 9], [3, 9]] and all(.events[].min > 5e5)'
	refused 'mallco' between "$libc:mallco" -e page-faults -- true
}

test_a_call_that_a_longjmp_leaves_is_missed() {
	need_uprobes
	need_icount
	between "$(command -v call-functions):escape" -e instructions:u --json -- call-functions 9
	holds '.regions[0] | .passes == 9 and .missed_by_cause.no_end == 9 and .events[].min > 10000'
}

test_calls_too_deep_for_a_uprobe_are_missed() {
	need_uprobes
	between "$(command -v call-functions):descend" -e page-faults --worst 100 --json -- call-functions 1 70
	holds '.regions[0] | .passes == 32 and .no_slot_by_cause.depth == 38 and (.worst | all(.args[0] == .retval))'
}

test_a_kernel_without_uprobes_says_so() {
	! grep -qw uprobe_register /proc/kallsyms || skip "this kernel has them"
	refused 'CONFIG_UPROBES' between "$(command -v call-functions):descend" -e page-faults -- true
}
