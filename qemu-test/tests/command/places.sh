# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# pmu-notify report: a name wherever there is one, and never a wrong one.

. "$TESTS/command/helpers.sh"

# The clock, since every machine has it. Its shares are exact only with icount. Without, a sample
# can take 50 microseconds, and so short a period would pile them up on one instruction.
if [ "${ICOUNT-}" = 1 ]; then PERIOD=50021; else PERIOD=500009; fi
export PERIOD
record() { assert_status 0 pmu-notify record -e cpu-clock:u -c "$PERIOD" "$@"; }
record_kernel() { assert_status 0 pmu-notify record -e cpu-clock:k -c 100003 "$@"; }

report() { assert_status 0 pmu-notify report --json "$@"; }

# has FUNCTION PERCENT: in the last report.
has() {
	share=$(json "[.events[0].functions[] | select(.name | test(\"^$1$\")).percent] | add")
	if [ "${ICOUNT-}" = 1 ]; then assert_near "$share" "$2" 8; else assert [ "$share" != null ]; fi
}

# start COMMAND...: of "places", in the background as $pid, until it waits.
start() {
	"$@" &
	pid=$!
	trap 'kill -KILL $pid 2>/dev/null || :' EXIT
	await [ -e ready ]
}

# A command that lets it run.
GO='touch go; sleep 0.5'

# The stacks that end in the workload, from main() on, with their samples.
stacks() { pmu-notify report --folded 2>/dev/null | sed -n 's/.*;main;\(.*middle\)/\1/p; s/.*;main;\(.*leaf\)/\1/p'; }

callers_are_whole() {
	assert_eq "$(stacks | awk '{ print $1 }' | xargs)" "outer;middle outer;middle;leaf"
}

test_a_leaf_has_its_caller() {
	[ "$(uname -m)" != x86_64 ] || skip "x86 has no link register"
	record -g -- places callers
	callers_are_whole
}

test_a_leaf_has_its_caller_in_perfs_file() {
	[ "$(uname -m)" = aarch64 ] || skip "only on arm64 does perf record the link register"
	perf record -q -g -e cpu-clock:u -c "$PERIOD" places callers
	callers_are_whole
}

test_a_leaf_in_the_kernel_has_its_caller() {
	[ "$(uname -m)" = aarch64 ] || skip "the function's name is arm64's"
	record_kernel -g -- dd if=/dev/zero of=/dev/null bs=1M count=200
	assert_status 0 pmu-notify report --folded
	assert_eq "$(sed -n 's/.*;\([^;]*;__arch_clear_user\) .*/\1/p' stdout | sort -u)" 'read_zero;__arch_clear_user'
}

test_inlined_functions_are_frames() {
	record -g -- places inlines
	report
	has three_parts 75
	has one_part 25
	holds '.events[0].addresses[0] | .function == "inlines" and (.source_file | endswith("/places.c")) and .line > 0'
	assert_status 0 pmu-notify report --folded --flame-graph graph.svg
	assert_match "$(cat stdout)" ';inlines;three_parts [0-9]+$'
	assert_match "$(cat graph.svg)" 'data-name="one_part"'
	report --no-inline
	has inlines 100
}

test_stubs_and_the_vdso() {
	need_icount
	# Exactly a prime, so that it meets every instruction of the loop.
	assert_status 0 pmu-notify record -e cycles:u -c 20011 -- places stubs
	report
	holds '[.events[0].functions[].name] | contains(["rand@plt", "clock_gettime@plt"])'
	holds '[.events[0].functions[] | select(.file == "[vdso]" and .percent > 1).name] | any and all(test("clock_gettime"))'
}

test_data_has_its_variable_or_its_mapping() {
	assert_status 0 pmu-notify record -e page-faults:u -c 1 -d -- places data
	report --sort data
	holds '.events[0].sorted | map({(.data | sub(".*/"; "")): .samples}) | add |
		.zeros == 64 and .mapped == 30 and .["[anonymous]"] >= 200 and .["[anonymous]"] < 220'
	record -- true
	refused 'record with -d' report --sort data
}

test_a_jits_new_code_replaces_its_old() {
	for kind in private shared zero file memfd; do
		record -- places jit $kind
		rm /tmp/perf-*.map
		report
		has old 25
		has new 75
	done
	perf report --stdio >/dev/null
}

test_a_jits_undated_code_has_both_names() {
	perf record -q -e cpu-clock:u -c "$PERIOD" places jit shared
	report
	has 'new or old' 100
}

test_bpf_programs() {
	[ "$(cat /proc/sys/net/core/bpf_jit_enable)" = 1 ] || skip "this kernel does not compile BPF"
	record_kernel -- places bpf
	report
	holds '.events[0].functions[0] | .file == "[bpf]" and (.name | test("^bpf_prog_[0-9a-f]{16}_spinner$"))'
	name=$(json '.events[0].functions[0].name')
	start places bpf waits
	record_kernel -p $pid -- sh -c "$GO"
	report
	assert_eq "$(json '.events[0].functions[0].name')" "$name"
}

test_a_module_that_takes_anothers_place() {
	insmod "$MODULES/castor.ko"
	trap 'rmmod castor pollux 2>/dev/null || :' EXIT
	record_kernel -- sh -c '
		echo 20000000 >/sys/module/castor/parameters/spin
		first=$(cat /sys/module/castor/sections/.text)
		rmmod castor
		for _ in $(seq 20); do
			insmod "$MODULES/pollux.ko"
			[ "$(cat /sys/module/pollux/sections/.text)" = "$first" ] && touch reused && break
			rmmod pollux
			sleep 0.1
		done
		[ ! -e reused ] || echo 60000000 >/sys/module/pollux/parameters/spin'
	[ -e reused ] || skip "this kernel does not use the address again soon"
	report
	assert_match "$(cat stderr)" 'no symbols for \[castor\]: .*not loaded'
	insmod "$MODULES/castor.ko"
	report
	holds '[.events[0].functions[] | select(.name | endswith("_spin")) | .file + .name] | sort == ["[castor]castor_spin", "[pollux]pollux_spin"]'
	[ "${ICOUNT-}" != 1 ] ||
		assert_near "$(json '.events[0].functions | map({(.name): .samples}) | add | .pollux_spin / .castor_spin')" 3 0.2
}

test_a_program_in_its_own_mounts() {
	mkdir private
	start unshare -m sh -c 'mount -t tmpfs none private && cp "$(command -v places)" private/x && exec private/x await'
	record -p $pid -- sh -c "$GO"
	report
	holds '.events[0].functions | any(.name == "leaf" and (.file | endswith("private/x")))'
}

test_a_program_that_was_deleted() {
	cp "$(command -v places)" program
	start ./program await
	rm program
	record -p $pid -- sh -c "$GO"
	report
	holds '.events[0].functions | any(.name == "leaf")'
	kill -KILL $pid
	wait $pid || :
	assert_status 0 pmu-notify report --folded
	assert_match "$(cat stdout)" '^program;program \(deleted\)\+0x[0-9a-f]+ '
	cp "$(command -v places)" program
	report
	holds '.events[0].functions | any(.name == "leaf")'
}

test_a_process_whose_first_thread_has_left() {
	start places headless
	await grep -q '^State:.Z' /proc/$pid/status
	record -p $pid -- sh -c "$GO"
	report
	holds '.events[0].functions | any(.name == "leaf")'
}

test_a_namespace_with_its_parents_proc() {
	assert_status 0 unshare -pf sh -c 'places await &
		until [ -e ready ]; do sleep 0.01; done
		pmu-notify record -e cpu-clock:u -c "$PERIOD" -p $! -- sh -c "$0"' "$GO"
	report
	holds '.events[0] | (.functions | any(.name == "leaf")) and [.threads[].name] == ["places"]'
}

test_tasks_outside_the_namespace_are_not_idle() {
	start places await
	assert_status 0 unshare -pfm --mount-proc pmu-notify record -a -e cpu-clock -c 500009 -- sh -c "$GO"
	report
	holds '[.events[0].threads[].name] | index("[outside]") and (index("swapper") | not)'
}
