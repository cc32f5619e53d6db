# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# What the command takes over from perf: groups, -d, -x, -A, -I, --timeout and --call-graph.

. "$TESTS/command/helpers.sh"

# field LINE FIELD [FILE]: from the lines of -x,
field() { sed -n "$1p" "${3:-stdout}" | cut -d, -f"$2"; }

test_a_group_in_perfs_fields() {
	need_icount
	set -- -x, -r 2 -e '{cycles,instructions}:u,task-clock' -- three-to-one 1
	perf stat -o perf.csv "$@"
	grep '^[0-9]' perf.csv >theirs
	assert_status 0 pmu-notify stat -o saved "$@"
	assert cmp stdout saved
	for line in 1 2; do
		count=$(field $line 1 theirs)
		assert_near "$(field $line 1)" "$count" $((count / 1000))
	done
	# Without their digits, the two have the same fields.
	shape() { cut -d, -f1-6 "$1" | sed 's/[0-9][0-9]*/0/g; s/:u//'; }
	assert_eq "$(shape stdout)" "$(shape theirs)"
	assert_eq "$(field 2 3,6,8)" instructions:u,100.00,insn_per_cycle:u
	assert_near "$(field 2 7)" "$(awk -F, 'NR == 1 { c = $1 } NR == 2 { print $1 / c }' theirs)" 0.01
}

test_a_group_is_whole_or_refused() {
	have_cycles || skip "this machine has no PMU"
	group='{cycles,cycles:u,cycles:k,cycles:uk,cycles:uh,cycles:kh}'
	refused 'no free counter.*all must fit at once' stat -e "$group,$group:H" -- touch ran
	# These need two monitors, each of which fits.
	software=$(printf '{cs,faults,migrations,minor-faults,major-faults}:%s,' u k uk)
	refused 'no free counter.*all must fit at once' \
		stat -e "{cycles,cycles:u,cycles:k},$software{cycles:uk,cycles:uh,cycles:kh,cycles:H,cycles:uH}" -- touch ran
	refused 'modifier S.*perf record' record -e '{cycles,page-faults}:S' -- touch ran
	assert test ! -e ran
}

test_details_are_counted_or_explained() {
	assert_status 0 pmu-notify stat --json -ddd -e page-faults -- true
	holds '(.events + .left_out | length) == 13 and .doubts == []'
	events=$(json '.events + .left_out | keys | join(",")')
	perf stat -x, -o theirs -e "$events" true
	assert_eq "$(json '.left_out | map_values(select(. == "not_supported")) | keys[]' | sort)" \
		"$(sed -n 's/^<not supported>,,\([^,]*\),.*/\1/p' theirs | sort)"
}

test_smp_a_line_for_each_cpu() {
	set -- -A -e page-faults:u -- taskset -c 1 fault-pages 2000
	assert_status 0 pmu-notify stat --json -a "$@"
	holds "[.cpus[].cpu] == [range($(nproc))] and ([.cpus[].events[].count] | add) == .events[].count"
	holds '[.cpus[] | select(.events[].count >= 2000).cpu] == [1]'

	assert_status 0 pmu-notify stat -x, -I 20 -C 1,3 "$@"
	assert_eq "$(cut -d, -f2,5 stdout | sort -u | xargs)" 'CPU1,page-faults:u CPU3,page-faults:u'
	assert_near "$(awk -F, '$2 == "CPU1" { sum += $3 } END { print sum }' stdout)" 2250 250
	refused 'needs -a or -C' stat "$@"
}

test_a_timeout_ends_every_kind_of_run() {
	for command in stat record watch 'between vfs_read'; do
		# shellcheck disable=SC2086
		assert_status 0 pmu-notify $command --json -e major-faults --timeout 200ms -- sleep 1000
		tail -n 1 stdout >last
		holds 'any(.doubts[]; .kind == "timed_out")' last
	done
	assert_eq "$(pgrep -f '^sleep 1000$' || true)" ""
	assert_status 3 pmu-notify stat -e page-faults --timeout 100s -- sh -c 'exit 3'

	assert_status 0 pmu-notify stat --json -e page-faults -a -I 100 --timeout 300
	jq -s . stdout >all
	holds '.[-1] | .seconds >= 0.3 and .doubts == []' all
	[ "$ICOUNT" != 1 ] || holds 'map(.seconds * 10 | floor) == [1, 2, 3, 3]' all
}

test_perfs_other_flags() {
	assert_status 0 pmu-notify record --call-graph fp -e cpu-clock:u -c 100k -- three-to-one 1
	assert_match "$(pmu-notify report --folded)" ';main;heavy'
	refused 'fno-omit-frame-pointer' record --call-graph dwarf -- true
	refused "perf's -m; use --buffer-size" record -m 64 -- true
}
