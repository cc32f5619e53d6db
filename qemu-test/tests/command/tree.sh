# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# pmu-notify between --tree, on the module "shapes" and on system calls.

. "$TESTS/command/helpers.sh"

# tree REGION ARGUMENT...: leaves the JSON in stdout, and each node in the file "nodes", as
# "path calls self" with the first event for one call.
tree() {
	need_trees
	between --tree --json "$@"
	json 'def rows(above): (above + .name) as $path | ([.events[]][0]) as $it |
		"\($path) \(.calls) \($it.self / ([.calls, 1] | max))", (.children[] | rows($path + "/"));
		.regions[0].tree | rows("")' | sed 's/shapes_//g' >nodes
	holds '[.regions[0].tree | recurse(.children[]) | [.events[]][0] as $it |
		$it.total == $it.self + ([.children[] | [.events[]][0].total] | add // 0)] | all'
}

# column PATH N: of that node.
column() { awk -v path="$1" -v n="$2" '$1 == path { print $n }' nodes; }

# own PATH CALLS INSTRUCTIONS: without icount, only the calls are known.
own() {
	assert_eq "$(column "$1" 2)" "$2"
	[ "${ICOUNT-}" != 1 ] || assert_near "$(column "$1" 3)" "$3" $(($3 > 500 ? $3 * 3 / 100 : 15))
}

events() { if [ "${ICOUNT-}" = 1 ]; then echo instructions; else echo duration_time; fi; }

# All but those of interrupts, and the scheduler's few calls wherever the task was preempted.
paths() {
	awk 'NR == 1 { passes = $2 } $1 !~ /\[interrupts/ && ($2 >= passes || $1 ~ /(left|right|leaf)$/) { print $1 }' nodes |
		sort | xargs
}

# below_top PATH CALLS: the callees of shapes_top(), which is at that path.
below_top() {
	own "$1" "$2" 105
	own "$1/left" "$2" 205
	own "$1/left/leaf" $(($2 * 2)) 1002
	own "$1/right" "$2" 3005
	own "$1/right/tiny" "$2" 3
	own "$1/leaf" "$2" 1002
}

test_callees_by_path_and_none_from_outside() {
	load_shapes
	tree shapes_top -e "$(events)" --svg tree.svg -- sh -c "$(shape stray 0 7); $(shape top 0 200); $(shape stray 0 7)"
	assert_eq "$(paths)" "top top/leaf top/left top/left/leaf top/right top/right/tiny"
	below_top top 200
	holds '.regions[0] | .passes == 200 and [.tree.events[]][0].total == [.events[]][0].sum'
	assert_match "$(cat tree.svg)" 'shapes_right'
}

test_a_marked_region_to_a_depth() {
	load_shapes
	tree shaped --depth 2 -e "$(events)" -- sh -c "$(shape marked 0 200)"
	assert_eq "$(paths)" "shaped shaped/top shaped/top/leaf shaped/top/left shaped/top/right"
	own shaped/top/left 200 2210
	between shaped --tree --depth 2 -e page-faults -- sh -c "$(shape marked 0 3)"
	assert_match "$(cat stdout)" '^ +- +3 +0 +0 {6}shapes_left$'
}

test_recursion_is_a_path() {
	load_shapes
	tree shapes_recurse -e "$(events)" -- sh -c "$(shape recurse 3 200)"
	assert_eq "$(paths)" "recurse recurse/recurse recurse/recurse/recurse"
	for path in $(paths); do own "$path" 200 505; done
	holds '.regions[0].passes == 200'
}

test_calls_too_deep_for_the_probe_are_counted() {
	load_shapes
	tree shapes_recurse --depth 3 -e page-faults -- sh -c "$(shape recurse 100)"
	holds '.unseen_calls > 0 and (.doubts | map(.kind) | index("missed"))'
}

test_sleep_is_charged_to_the_callee_that_sleeps() {
	load_shapes
	tree shapes_nap -e "$(events),off_cpu_time" -- sh -c "$(shape nap 20 3) & $(shape stray 0 2000); wait"
	own nap/leaf 6 1002
	holds '.regions[0].tree | .events.off_cpu_time.total >= 6e7 and
		(.children[] | select(.name == "shapes_sleep").events.off_cpu_time.total) >= 6e7'
	assert_eq "$(grep -c 'left\|right' nodes)" 0
	holds '[.regions[0].tree | recurse(.children[]) | select(.events.off_cpu_time.self >= 6e7).name] == ["schedule"]'
}

# Some preemptions come inside the probe, where no traced function surrounds the switch.
test_a_preempted_task_goes_on_where_it_was() {
	need_trees
	load_shapes
	while :; do usleep 300; done &
	tree shapes_recurse -e "$(events),off_cpu_time" -- sh -c "$(shape recurse 3 5000)"
	kill $!
	holds '.regions[0].tree.events.off_cpu_time.total > 0'
	assert_eq "$(awk '$1 ~ /recurse$/ && $1 !~ /\[interrupts/ { print $1 }' nodes | sort | xargs)" \
		"recurse recurse/recurse recurse/recurse/recurse"
}

test_smp_a_path_moves_with_its_task() {
	load_shapes
	tree shapes_tour -e "$(events)" -- sh -c "$(shape tour 4 10)"
	assert_eq "$(column tour/move 2)" 40
	own tour/move/leaf 40 1002
	holds '.regions[0] | .passes == 10 and .missed == 0'
}

test_interrupts_have_a_branch_of_their_own() {
	need_icount
	load_shapes
	tree shapes_long -- sh -c "$(shape interrupted 2000000 5)"
	assert_eq "$(paths)" "long long/leaf"
	own long 5 2000000
	# One that comes during another interrupt's softirq has a longer path.
	grep '^long/\[interrupts\]/.*/ring/left/leaf ' nodes >leaves || fail "no interrupt is in: $(cat nodes)"
	assert_eq "$(awk '{ calls += $2 } END { print calls }' leaves)" 10
	while read -r path calls _; do own "$path" "$calls" 1002; done <leaves
}

test_the_root_is_what_the_region_costs_alone() {
	need_icount
	need_trees
	for call in read write openat; do
		work=$(reads 200 4k)
		[ $call != openat ] || work='for _ in $(seq 200); do : </proc/uptime; done'
		between syscall:$call -e instructions --json -- sh -c "$work"
		alone=$(json '.regions[0].events[].median')
		tree syscall:$call -- sh -c "$work"
		assert_near "$(json '.regions[0].events[].median')" "$alone" $((alone * 3 / 100))
		holds '.regions[0] | .tree.events[].total == .events[].sum'
		holds '[.regions[0].tree | recurse(.children[]) | .events[].self >= -15 * .calls] | all'
	done
}

test_an_event_that_the_probes_disturb_is_doubted() {
	load_shapes
	tree shapes_top -e duration_time,page-faults -- sh -c "$(shape top 0)"
	holds '[.doubts[] | select(.kind == "inexact_tree").event] == ["duration_time"]'
	assert_match "$(cat stderr)" 'record.* --within'
}

test_compare_names_the_callee_that_changed() {
	need_icount
	load_shapes
	tree shapes_top -r 2 -o before.json -- sh -c "$(shape top 0 50)"
	tree shapes_top -r 2 -o after.json -- sh -c "$(shape top 600 50)"
	assert_status 1 pmu-notify compare before.json after.json --threshold 5 --json
	holds '[.callees[].path] == [["shapes_right"]]'
	assert_near "$(json '.callees[0].difference')" 600 100
}

test_a_kernel_without_such_probes_says_so() {
	! have_fprobes || skip "this kernel has them"
	refused '6\.14' between vfs_read --tree -e page-faults -- touch ran
	assert test ! -e ran
}
