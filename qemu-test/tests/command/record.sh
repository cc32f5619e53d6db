# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# pmu-notify record and report, beside stock perf.

. "$TESTS/command/helpers.sh"

# Without icount, shares of time depend on the emulator and on the host's load.
record() {
	need_icount
	assert_status 0 pmu-notify record -e cycles:u -c 50000 "$@"
}

report() { assert_status 0 pmu-notify report --json "$@"; }

# share FUNCTION: its percentage in the last report.
share() { json ".events[0].functions[] | select(.name == \"$1\").percent"; }

# perf_shares FILE: "function percentage", the greatest first.
perf_shares() {
	perf report -i "$1" --stdio --quiet --no-children -g none --sort symbol | awk 'NF { print $3, $1 + 0 }'
}

test_profile_agrees_with_perf() {
	record -- three-to-one
	report
	assert_near "$(share heavy)" 75 2
	assert_near "$(share light)" 25 2

	perf_shares perf.data >same
	perf record -q -e cycles:u -c 50000 -o stock.data three-to-one
	perf_shares stock.data >stock
	assert_eq "$(head -n 2 same | cut -d' ' -f1)" "$(json '.events[0].functions[:2][].name')"
	for function in heavy light; do
		assert_near "$(share $function)" "$(sed -n "s/^$function //p" same)" 0.01
		assert_near "$(share $function)" "$(sed -n "s/^$function //p" stock)" 2
	done

	report stock.data
	assert_near "$(share heavy)" "$(sed -n 's/^heavy //p' stock)" 0.01
}

test_the_clock_samples_without_a_pmu() {
	assert_status 0 pmu-notify record -e cpu-clock:u -- three-to-one 20
	report
	holds '.events[0].functions | any(.name == "heavy")'
}

test_perf_script_sees_every_sample() {
	assert_status 0 pmu-notify record --json -e page-faults:u -c 1 -d -- fault-pages 200
	holds '.complete and (.events[0] | .samples == .count and .lost == 0)'
	perf script -F comm,event,addr,ip,sym >samples 2>errors
	assert_eq "$(cat errors)" ""
	assert_eq "$(grep -c . samples)" "$(json '.events[0].samples')"
	assert_eq "$(awk '$1 == "fault-pages" && $2 == "page-faults:u:" && $NF ~ /^(store_loop|touch_instruction)$/ { print $3 }' samples |
		sort -u | wc -l)" 200
}

test_two_events_and_a_tracepoint() {
	assert_status 0 pmu-notify record -e page-faults:u,syscalls:sys_enter_write -c 1 -- \
		dd if=/dev/zero of=/dev/null count=25 status=none
	report -e syscalls:sys_enter_write
	holds '[.events[].samples] == [25]'
	assert_eq "$(perf script -F event | grep -c sys_enter_write)" 25
	refused 'choose with -e' report --folded
}

test_stacks() {
	record -g -- three-to-one 2
	report
	samples=$(json '.events[0].functions[] | select(.name == "heavy").samples')
	assert_status 0 pmu-notify report --folded --flame-graph graph.svg
	assert_near "$(sed -n 's/^three-to-one;.*;main;heavy //p' stdout)" "$samples" 2
	assert_match "$(cat graph.svg)" 'data-name="heavy"'
	assert_near "$(perf script -F ip,sym | grep -A1 -w heavy | grep -cw main)" "$samples" 2
}

test_kernel_and_module_symbols() {
	need_icount
	# Each "stat" makes calls to the module.
	assert_status 0 pmu-notify record -g -e cycles:k -c 50000 -- \
		pmu-notify stat -r 20 -e page-faults -- true
	report
	holds '[.events[0].functions[] | select(.name == "[unknown]" and (.file | startswith("/") | not)).percent] | add < 2'
	assert_near "$(json '.events[0].functions[0].percent')" "$(perf_shares perf.data | awk 'NR == 1 { print $2 }')" 0.01

	assert_status 0 pmu-notify record -g -e kmem:kmalloc -c 1 -- pmu-notify stat -e page-faults -- true
	assert_status 0 pmu-notify report --folded
	assert_match "$(cat stdout)" 'ioctl;.*pmu_notify(_rs)?::'
	assert_match "$(perf script -F ip,sym,dso)" 'pmu_notify.* \(.*pmu_notify.*\)$'
}

test_dlopen_threads_and_exec() {
	record -- late-library three-to-one 2
	report
	holds '.events[0].functions | any(.name == "__popcountti2" and (.file | test("libgcc_s")))'
	holds '.events[0].functions | any(.name == "heavy")'
	holds '[.events[0].threads[].name] | contains(["late", "three-to-one"])'
	assert_near "$(share __popcountti2)" "$(perf_shares perf.data | sed -n 's/^__popcountti2 //p')" 0.01
}

short_lived() {
	assert_status 0 pmu-notify record -e page-faults:u -c 1 "$@" -- \
		sh -c 'for _ in $(seq 20); do fault-pages 50 & done; wait'
	report
	holds '.lost_mappings == 0 and .events[0].lost == 0'
	holds '.events[0].addresses[0] | .samples == 1000 and (.file | endswith("/fault-pages"))'
}

test_short_lived_processes() { short_lived; }

test_smp_short_lived_processes() { short_lived; }

test_smp_all_cpus() { short_lived -a; }

test_running_process() {
	stopped_workload 500
	assert_status 0 pmu-notify record -e page-faults:u -c 1 -p $pid -- sh -c "kill -CONT $pid; exec sleep 100"
	report
	holds '.events[0].addresses[0] | .samples == 500 and (.file | endswith("/fault-pages"))'
	holds '[.events[0].threads[].name] == ["fault-pages"]'
}

test_losses_are_counted() {
	assert_status 0 pmu-notify record --json -e page-faults:u -c 1 --buffer-size 4Ki -- \
		sh -c 'kill -STOP $PPID; fault-pages 1000; kill -CONT $PPID'
	holds '.events[0] | .lost > 500 and .samples + .lost == .count'
	assert_match "$(cat stderr)" 'raise --buffer-size'
	lost=$(json '.events[0].lost')
	report
	holds ".events[0].lost == $lost"
}

test_interrupt_saves_what_it_has() {
	assert_status 130 pmu-notify record -e page-faults:u -c 1 -- \
		sh -c 'fault-pages 500; kill -INT $PPID; exec sleep 100'
	report
	holds '.complete and .events[0].addresses[0].samples == 500'
}

test_killed_recorder_leaves_a_readable_file() {
	assert_status 137 pmu-notify record -e page-faults:u -c 1 -- \
		sh -c 'fault-pages 500; while [ $(wc -c <perf.data) -lt 30000 ]; do sleep 0.3; done; sleep 0.6; kill -KILL $PPID'
	assert_status 1 pmu-notify report --json
	assert_match "$(cat stderr)" 'did not finish'
	holds '.events[0].addresses[0].samples == 500'
	assert_match "$(perf_shares perf.data)" '^(store_loop|touch_instruction) '
}

test_full_disk_leaves_a_readable_file() {
	small_disk 64k
	assert_status 2 pmu-notify record -e page-faults:u -c 1 -o disk/perf.data -- fault-pages 4000
	assert_match "$(cat stderr)" 'cannot write disk/perf.data.*No space left'
	assert_status 1 pmu-notify report --json disk/perf.data
	holds '.complete == false and (.events[0] | .samples > 1000 and .lost > 0)'
	assert_match "$(cat stderr)" 'disk/perf.data: .*No space left'
	assert_eq "$(perf script -i disk/perf.data -F ip | wc -l)" "$(json '.events[0].samples')"
}

test_earlier_recording_survives() {
	echo earlier >perf.data
	assert_status 127 pmu-notify record -- no-such-program
	refused 'no -F' record -F 99 -- true
	assert_eq "$(cat perf.data*)" earlier
	assert_status 3 pmu-notify record -- sh -c 'exit 3'
	assert_eq "$(cat perf.data.old)" earlier
}

test_memory_stays_constant() {
	peak() {
		pmu-notify record -e page-faults:u -c 1 -- \
			sh -c "fault-pages $1; grep RssAnon /proc/\$PPID/status" 2>/dev/null | awk '{ print $2 }'
	}
	# The second file is 960 kB larger.
	assert_near "$(peak 30000)" "$(peak 10000)" 300
}

test_odd_names_stay_text() {
	cp "$(command -v three-to-one)" "$ODD_NAME"
	for offset in $(strings -t d "$ODD_NAME" | awk '$2 == "heavy" { print $1 }'); do
		printf %s "$ODD_NAME" | dd of="$ODD_NAME" bs=1 seek="$offset" conv=notrunc status=none
	done
	record -- sh -c '"./$1" 2; :' sh "$ODD_NAME"
	report
	holds '.events[0] | [.functions[0].name, .threads[0].name] | all(. == "<\";=\n")'
	assert_status 0 pmu-notify report --flame-graph graph.svg
	assert_match "$(cat stdout)" '% +[0-9,]+  <";=\\n +<";=\\n$'
	assert_match "$(cat graph.svg)" 'data-name="&lt;&quot;;=\\n"'
	assert_status 0 pmu-notify report --folded
	assert_match "$(cat stdout)" '^<"\\x3b=\\n;<"\\x3b=\\n [0-9]+$'
}

test_changed_program_gets_no_wrong_names() {
	cp "$(command -v three-to-one)" program
	record -- ./program 1
	cp "$(command -v fault-pages)" program
	report
	assert_match "$(cat stderr)" 'program: it has changed since the recording'
	holds '.events[0].functions[0].name == "[unknown]"'
}
