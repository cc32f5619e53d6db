# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh
# The examples of release 521cd74 pass the tests of today's, on today's module and libraries.

release=${TESTS%/*}/releases/521cd74

# program NAME FILE TEST: runs that test with the release's copy of the program.
program() {
	PATH=$release/bin:$PATH
	assert_eq "$(command -v "$1")" "$release/bin/$1"
	run-shell-test "$TESTS/$2/examples.sh" "$3"
}

# module FILE TEST: runs that test with the release's modules.
module() { MODULES=$release/modules "$TESTS/regions/$1" "$2"; }

test_ioctl_interval() { program ioctl_interval abi interval; }

test_ioctl_sampler() { program ioctl_sampler abi sampler; }

test_poll_count() { program poll_count library poll_count_hears_of_each_hundred_faults; }

test_alarm() { program alarm library alarm_is_silent_in_steady_work_and_fires_on_a_burst; }

test_cache_misses() { program cache_misses library cache_misses_is_called_for_each_page_fault; }

test_gperftools() {
	program gperftools library gperftools_by_page_faults_blames_the_function_that_allocates
}

test_luajit() {
	EXAMPLES=$release/examples run-shell-test "$TESTS/library/examples.sh" \
		luajit_by_page_faults_blames_the_function_that_allocates
}

test_interval() { program interval library interval_counts_a_closure; }

test_temperature() { program temperature library temperature_is_read_a_hundred_times; }

test_marked() { module examples marked; }

test_marked_rust() { module examples marked_rust; }

test_stopwatch() { module examples stopwatch; }

test_sensor() { module examples sensor; }

test_handlers_in_rust() { module direct handlers_in_rust; }

test_a_saved_stat_run_compares_with_a_new_one() {
	assert_status 0 pmu-notify stat -r 3 -e page-faults:u -o new.json -- fault-pages 1000
	assert_status 0 pmu-notify compare --json "$release/saved/stat.json" new.json
	assert_eq "$(jq -c '.rows[] | select(.event == "page-faults:u") | [(.before | round), .verdict]' stdout)" \
		'[138,"higher"]'
}

test_a_saved_between_run_compares_with_a_new_one() {
	need_icount
	run=/sys/module/builtin_marker/parameters/run
	[ -e $run ] || skip "this kernel was not built with qemu-test/builtin"
	assert_status 0 pmu-notify between builtin -e instructions -o new.json -- sh -c "echo 100 >$run"
	assert_status 0 pmu-notify compare --json "$release/saved/between.json" new.json
	assert_eq "$(jq -c '.rows[] | [.region, .event, .runs]' stdout)" '["builtin","instructions",[1,1]]'
}

test_a_saved_recording_gives_its_stacks() {
	assert_status 0 pmu-notify report --folded --flame-graph graph.svg "$release/saved/record.data"
	assert_eq "$(awk '/^fault-pages;/ { samples += $NF } END { print samples }' stdout)" 57
	assert_match "$(cat graph.svg)" 'data-name="fault-pages"'
}
