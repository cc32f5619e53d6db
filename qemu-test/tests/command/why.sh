# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# pmu-notify between: times, the worst passes, groups and intervals.

. "$TESTS/command/helpers.sh"

groups() { json '[.regions[0].groups[] | "\(.key)=\(.passes)"] | sort | join(" ")'; }

by() { between "$1" -e page-faults --json --by "$2" -- sh -c "$3"; }

test_time_asleep_is_told_from_time_at_work() {
	load_shapes
	between shapes_nap,shapes_busy -e duration_time,off_cpu_time,page-faults --json -- \
		sh -c "$(shape nap 50 3); $(shape busy 20 3)"
	jq '.regions | map({(.name): .events}) | add' stdout >events
	holds '.shapes_nap | .off_cpu_time.min >= 45e6 and .duration_time.min >= 50e6 and .["page-faults"].sum == 0' events
	holds '.shapes_busy | .duration_time.min >= 19e6 and .off_cpu_time.min < 5e6' events
	need_icount
	holds '.shapes_nap | .duration_time.sum - .off_cpu_time.sum | . > 6000 and . < 1e6' events
	assert_near "$(json .shapes_busy.duration_time.min events)" 20e6 1e5
}

test_smp_time_goes_on_across_cpus() {
	load_shapes
	between shapes_tour -e duration_time,off_cpu_time --worst 10 --by cpu --json -- sh -c "$(shape tour 4 10)"
	holds '.regions[0].worst | length == 10 and all(.cpu == 0 and .args[0] == 4 and
		.values.off_cpu_time > 0 and .values.duration_time > .values.off_cpu_time)'
	assert_eq "$(groups)" 0=10
}

test_times_are_only_for_regions() {
	refused 'duration_time.*region' record -e duration_time -- true
}

test_the_worst_passes_have_their_calls_and_stacks() {
	load_shapes
	between shapes_work -e "duration_time" --worst 2 --json -- \
		sh -c "echo \$\$ >pid; $(shape near 10 500); $(shape far 200000000); $(shape near 0); $(shape near 40000000)"
	jq '.regions[0].worst' stdout >worst
	holds 'map(.args) == [[200000000, 20, 30, 40, 50, 60], [40000000, 2, 3, 4, 5, 6]]' worst
	holds 'map(.retval) == [200000001, 40000001] and .[0].time_ns < .[1].time_ns' worst
	holds 'map(.stack[0]) == ["shapes_far", "shapes_near"] and all(.stack | index("vfs_write"))' worst
	holds "all(.comm == \"sh\" and .pid == $(cat pid) and .tid == .pid)" worst
	holds '.regions[0] | .worst[0].values.duration_time == .events.duration_time.max'
}

test_no_dear_pass_is_lost_among_many() {
	need_icount
	load_shapes
	between shapes_work -e instructions --worst 1024 --json -- sh -c "$(shape series 4000)"
	# An interrupt makes a few others dear.
	holds '.regions[0] | .passes == 2000 and ([range(2100; 4001; 2)] - [.worst[].args[0]] == [])'
	holds '[.regions[0].worst[].values[]] | length == 1024 and . == (sort | reverse)'
}

test_recursion_keeps_each_calls_arguments() {
	load_shapes
	between shapes_recurse -e duration_time --worst 9 --by arg1 --json -- sh -c "$(shape recurse 3)"
	holds '[.regions[0].worst[] | [.args[0], (.stack | map(select(. == "shapes_recurse")) | length)]] | sort ==
		[[1, 2], [2, 1], [3, 0]]'
	assert_eq "$(groups)" "1=1 2=1 3=1"
}

test_a_pass_in_an_interrupt_has_that_stack() {
	need_icount
	load_shapes
	between shapes_left -e instructions --worst 1 --json -- sh -c "$(shape interrupted 2000000)"
	holds '.regions[0].worst[0].stack | .[0] == "shapes_ring" and index("hrtimer_interrupt")'
}

test_only_passes_above_a_value_are_printed() {
	load_shapes
	between shapes_busy -e duration_time --above 150ms --json -- sh -c "$(shape busy 0 20); $(shape busy 200 2)"
	jq -s . stdout >all
	holds '(.[:-1] | length == 2 and all(.values.duration_time > 15e7)) and .[-1].regions[0].passes == 22' all
}

test_groups_by_task() {
	load_shapes
	work="$(shape top 0 3); (printf '%s' '$ODD_NAME' >/proc/self/comm; $(shape top 0 5))"
	by shapes_top comm "$work"
	holds '[.regions[0].groups[] | [.key, .passes]] | sort == [["<\";=\n", 5], ["sh", 3]]'
	by shaped pid "echo \$\$ >pid; $(shape marked 0 3)"
	assert_eq "$(groups)" "$(cat pid)=3"
}

test_groups_by_call() {
	load_shapes
	work="$(shape near 0 1); $(shape near 600 2); $(shape far 1000 4); $(shape far 5000 8)"
	by shapes_work arg6 "$work"
	assert_eq "$(groups)" "60=12 6=3"
	by shapes_work retval "$work"
	assert_eq "$(groups)" "-22=1 1001=4 5001=8 601=2"
	by shapes_work caller "$work"
	assert_match "$(groups)" '^shapes_far\+0x[0-9a-f]+=12 shapes_near\+0x[0-9a-f]+=3$'
	by shapes_work 'log2(arg1)' "$work"
	assert_eq "$(groups)" "0=1 4096=8 512=6"
	refused 'shaped.*function' between shaped --by arg1 -e page-faults -- true
	need_icount
	between shapes_work -e instructions --json --by arg1 -- sh -c "$work"
	holds '.regions[0].groups | all(.events.instructions.min - .key | . >= 0 and . < 20)'
}

test_a_system_calls_arguments_are_the_programs() {
	by syscall:read arg3 "$(reads 7 1234)"
	holds '.regions[0].groups[] | select(.key == 1234).passes == 7'
}

test_keys_past_the_limit_go_to_other() {
	load_shapes
	between shapes_work -e page-faults --json --by arg1 --max-groups 10 -- sh -c "$(shape series 100)"
	holds '.regions[0].groups | length == 11 and (.[-1] | .other and .key == "other" and .passes == 40)'
	holds '[.doubts[].kind] == ["full_groups"]'
}

test_groups_by_cgroup() {
	if ! grep -qw cgroup2 /proc/filesystems; then
		refused 'CONFIG_CGROUPS' between vfs_read --by cgroup -e page-faults -- true
		return
	fi
	load_shapes
	mkdir groups
	mount -t cgroup2 none groups
	trap 'rmdir groups/inner; umount groups; rmmod shapes' EXIT
	mkdir groups/inner
	by shapes_top cgroup "$(shape top 0 2); echo \$\$ >groups/inner/cgroup.procs; $(shape top 0 3)"
	assert_eq "$(groups)" "/=2 /inner=3"
}

test_a_ratio_is_of_the_totals() {
	need_icount
	load_shapes
	between shapes_top -e instructions,cycles --json -- sh -c "$(shape top 0 20)"
	holds '.regions[0] | (.ratios.insn_per_cycle - .events.instructions.sum / .events.cycles.sum | fabs) < 0.001'
}

test_intervals_add_up_and_a_timeout_ends_the_run() {
	load_shapes
	between shapes_nap -e off_cpu_time -I 200ms --timeout 1s --json -- sh -c "while :; do $(shape nap 30); done"
	jq -s . stdout >all
	holds '.[:-1] | length >= 3 and all(.kind == "interval")' all
	holds '([.[:-1][].passes] | add) == .[-1].regions[0].passes and .[-1].regions[0].passes > 0' all
	holds '([.[:-1][].events[].sum] | add) == .[-1].regions[0].events[].sum' all
	holds '.[-1].doubts | map(.kind) | index("timed_out")' all
}
