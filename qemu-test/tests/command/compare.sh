# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# pmu-notify compare, on what between and stat save.

. "$TESTS/command/helpers.sh"

# save FILE RUNS SCRIPT: the instructions of each read of /dev/zero.
save() { between read_zero -e instructions -r "$2" -o "$1" -- sh -c "$3"; }

median() { json '.regions[0].events[].median' "$1"; }

# gate STATUS ARGUMENT...
gate() {
	gate_status=$1
	shift
	assert_status "$gate_status" pmu-notify compare --threshold 5% --json "$@"
	holds ".status == $gate_status"
}

# rose STATISTIC PERCENT MARGIN: it failed the gate, by so much.
rose() {
	holds ".rows[0].statistics.$1.over_threshold"
	assert_near "$(json ".rows[0].statistics.$1.percent")" "$2" "$3"
}

# bytes_for PERCENT: the size of a read that costs so much of what one of 16,000 bytes does.
bytes_for() {
	save short.json 1 "$(reads 10 16000)"
	save long.json 1 "$(reads 10 48000)"
	echo $((16000 + 32000 * ($1 - 100) * $(median short.json) / 100 / ($(median long.json) - $(median short.json))))
}

# One pass that outweighs all the others.
OUTLIER=$(reads 1 8M)

test_every_pass_is_slower_beside_an_outlier() {
	need_icount
	slow=$(reads 200 "$(bytes_for 120)")
	for runs in 1 5; do
		save fast.json $runs "$(reads 200 16000)"
		save slow.json $runs "$slow"
		save fast+.json $runs "$(reads 200 16000); $OUTLIER"
		save slow+.json $runs "$slow; $OUTLIER"
		for files in 'fast+.json slow.json' 'fast.json slow+.json' 'fast+.json slow+.json'; do
			gate 1 "${files% *}" "${files#* }"
			rose median 20 3
		done
	done
}

test_an_outlier_alone_is_no_regression() {
	need_icount
	save before.json 1 "$(reads 1000 4000)"
	save after.json 1 "$(reads 1000 4000); $OUTLIER"
	gate 0 before.json after.json
	holds '.rows[0].percent > 100'
}

test_the_tail_is_ten_times_as_high() {
	need_icount
	tail=$(reads 50 "$(bytes_for 1000)")
	for runs in 1 5; do
		save before.json $runs "$(reads 1000 16000); $OUTLIER"
		save after.json $runs "$(reads 950 16000); $tail; $OUTLIER"
		gate 1 before.json after.json
		rose p99 900 100
		holds '.rows[0].statistics.median.verdict == "no_difference"'
	done
}

test_three_times_as_many_calls() {
	need_icount
	for runs in 1 5; do
		save before.json $runs "$(reads 200 16000)"
		save after.json $runs "$(reads 600 16000)"
		gate 0 before.json after.json
		assert_match "$(cat stderr)" 'the passes differ, 200 and 600'
		gate 1 before.json after.json --judge total
		rose total 200 20
	done
}

test_a_workload_that_died_cannot_be_judged() {
	between read_zero -e page-faults -o before.json -- sh -c "$(reads 200)"
	gate 0 before.json before.json
	for runs in 1 3; do
		assert_status 139 pmu-notify between read_zero -e page-faults -r $runs -o after.json -- \
			sh -c "$(reads 200); kill -SEGV \$\$"
		gate 2 before.json after.json
		assert_match "$(cat stderr)" 'after.json: the command .*139'
	done
}

test_smp_one_run_of_a_clock_never_fails_the_same_code() {
	event=cpu-clock
	! pmu-notify stat -e cycles -- true >/dev/null 2>&1 || event=cycles
	for run in 1 2 3; do
		between read_zero -e $event -o $run.json -- sh -c "$(reads 300)"
	done
	for files in '1 2' '2 1' '1 3' '3 1' '2 3' '3 2'; do
		pmu-notify compare "${files% *}.json" "${files#* }.json" --threshold 0 --json >stdout 2>stderr || :
		holds '.status != 1 and .rows[0].statistics.passes.before == 300'
		assert_match "$(cat stderr)" 'one run a side cannot show'
	done
}

test_several_files_and_regions_of_different_names() {
	need_icount
	for run in 1 2 3; do
		between read_zero -e instructions -o inner$run.json -- sh -c "$(reads 100)"
		between vfs_read -e instructions -o outer$run.json -- sh -c "$(reads 100)"
	done
	refused 'add --pair read_zero=vfs_read' compare inner1.json outer1.json
	gate 1 --before inner?.json --after outer?.json --pair read_zero=vfs_read
	holds '.rows[0] | .runs == [3, 3] and .region_after == "vfs_read"'
	assert_status 0 pmu-notify compare --before outer?.json --after inner?.json --pair vfs_read=read_zero \
		--threshold 5 --markdown
	assert_match "$(cat stdout)" '^\| vfs_read=read_zero \| instructions \| median \|.* lower \|$'
}

test_finds_one_per_cent() {
	need_icount
	save before.json 1 "$(reads 2000 17000)"
	save again.json 1 "$(reads 2000 17000)"
	save longer.json 1 "$(reads 10 20000)"
	# So many more bytes add about 1% to a read: the loop that clears them has steps.
	extra=$((3000 * $(median before.json) / 100 / ($(median longer.json) - $(median before.json))))
	save after.json 1 "$(reads 2000 $((17000 + extra)))"

	assert_status 1 pmu-notify compare before.json after.json --threshold 0.5% --json
	holds '.rows[0].verdict == "higher"'
	assert_near "$(json '.rows[0].statistics.median.percent')" "$(jq -n "100 * $(median after.json) / $(median before.json) - 100")" 0.1
	assert_status 0 pmu-notify compare before.json after.json --threshold 2%
	assert_status 0 pmu-notify compare before.json again.json --threshold 0 --confidence 99.9
	assert_match "$(cat stdout)" 'no difference$'
}

test_reads_stat_runs() {
	pmu-notify stat -r 5 -e page-faults:u -o before.json -- fault-pages 500 >/dev/null
	pmu-notify stat -r 5 -e page-faults:u -o after.json -- fault-pages 400 >/dev/null
	assert_status 0 pmu-notify compare before.json after.json --threshold 0 --json
	holds '.rows[0].verdict == "lower"'
	assert_near "$(json '.rows[0].difference')" -100 5
	holds '.differences[] | select(.name == "command") | [.before, .after] == [["fault-pages 500"], ["fault-pages 400"]]'
}
