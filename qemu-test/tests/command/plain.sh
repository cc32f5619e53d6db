# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh source=helpers.sh
# The command and the libraries, for a user with no rights, with the module and without.

. "$TESTS/command/helpers.sh"

prepare() {
	[ "$(cat /proc/sys/kernel/perf_event_paranoid)" = 2 ] || skip "perf_event_paranoid is not 2"
	chmod 777 .
}

check_a_command_is_measured() {
	faults=$(perf_count page-faults:u fault-pages 3000)
	as_user 0 'pmu-notify stat --json -- fault-pages 3000'
	holds '.backend == "perf" and .doubts == []'
	assert_near "$(json '.events["page-faults:u"].values[0]')" "$faults" 10
	assert_match "$(cat stderr)" 'counting user mode alone'

	as_user 0 'pmu-notify record --json -e page-faults -c 10 -g -- sh -c "fault-pages 3000; :"'
	holds '.backend == "perf" and .complete and (.events[0] | .lost == 0 and .skipped == null and .samples >= 300)'
	as_user 0 'pmu-notify report --sort sym'
	assert_match "$(cat stdout)" '^ *[89][0-9].*store_loop'
	as_user 0 'perf report --stdio --no-children -g none --sort sym'
	assert_match "$(cat stdout)" '^ *[89][0-9].*store_loop'

	as_user 0 'pmu-notify watch -e page-faults:u -c 1000 --json -f /proc/loadavg -- fault-pages 3000'
	assert_eq "$(grep -c '"readings"' stdout)" 3
	as_user 2 'pmu-notify stat -e page-faults:k -- true'
	assert_match "$(cat stderr)" 'CAP_PERFMON'
	as_user 2 'pmu-notify stat -p 1 -- true'
	assert_match "$(cat stderr)" 'may not trace'
}

# Some limits hold the samples' rings, but not that of the mappings too.
test_record_fits_every_limit_on_locked_memory() {
	prepare
	for limit in 0 100 300 600 700 900; do
		as_user 0 "ulimit -l $limit; pmu-notify record --json -e page-faults:u -c 1 -- fault-pages 100"
		holds '.backend == "perf" and .events[0].samples > 100'
	done
}

test_alone_without_the_module() {
	prepare
	rmmod pmu_notify
	check_a_command_is_measured
	as_user 0 'pmu-notify list'
	assert_match "$(cat stdout)" '^page-faults:u '
	as_user 1 'pmu-notify doctor --json'
	holds '.backend == "perf"'

	as_user 0 "pmu-notify sigprof -e page-faults:u -c 10 -- luajit -jp $EXAMPLES/profile.lua"
	assert_match "$(head -n 1 stdout)" '^ *([6-9][0-9]|100)% +allocate$'
	as_user 0 'cache_misses page-faults:u 1'
	assert [ "$(wc -l <stdout)" -gt 1000 ]
	if [ "${SKID-}" ]; then
		as_user 0 'cache_misses cache-misses:u 100'
		assert [ "$(wc -l <stdout)" -gt 10 ]
	fi
	if [ "${ICOUNT-}" = 1 ]; then
		as_user 0 'pmu-notify stat -e instructions:u,page-faults -r 5 --json -- three-to-one'
		assert_near "$(json '.events["instructions:u"].values[0]')" "$(perf_count instructions:u three-to-one)" 20000
		as_user 0 'pmu-notify record -e cycles:u -c 100k -- three-to-one && pmu-notify report'
		assert_match "$(cat stdout)" '^ *7[456]\.[0-9]+%'
	fi
}

test_alone_with_a_right_to_the_device() {
	prepare
	chmod 666 /dev/pmu_notify
	check_a_command_is_measured
	as_user 0 'pmu-notify doctor --json || :'
	holds '.backend == "module"'
	as_user 2 'pmu-notify stat --backend module -- true'
	assert_match "$(cat stderr)" 'CAP_PERFMON'
}

test_a_running_process_is_recorded() {
	prepare
	# shellcheck disable=SC2016
	as_user 0 'fault-pages 3000 stop & until grep -q "^State:.T" /proc/$!/status; do sleep 0.01; done
		pmu-notify record -e page-faults -c 1 -p $! -- sh -c "kill -CONT $!; sleep 100" && pmu-notify report --sort sym'
	assert_match "$(cat stdout)" '^ *(9[0-9]|100).* 3,000 .*store_loop'
}

test_the_back_end_can_be_forced() {
	for backend in module perf; do
		assert_status 0 pmu-notify --backend $backend stat --json -e page-faults -- fault-pages 500
		holds ".backend == \"$backend\" and .events[\"page-faults\"].values[0] >= 500"
	done
	refused 'write module or perf' stat --backend pref -- true
	refused 'use the pmu_notify module' stat --backend perf -a -- true
}

test_compare_judges_a_benchmark_of_user_code() {
	need_icount
	for run in 200:before 200:again 220:after; do
		assert_status 0 env LENGTH="${run%:*}" SAVE="${run#*:}.json" sort-bench
	done
	assert_match "$(cat stdout)" '^sort_unstable: [0-9]+ instructions:u .*1000 passes, 0 missed'
	assert_status 0 pmu-notify compare before.json again.json --threshold 0.1%
	assert_status 1 pmu-notify compare before.json after.json --threshold 5%

	between vfs_read -e instructions -o between.json -- sh -c "$(reads 10)"
	keys='[., .regions[0], (.regions[0].events | .[keys[0]])] | map(keys)'
	assert_eq "$(json "$keys" before.json)" "$(json "$keys" between.json)"
}
