# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# pmu-notify list, doctor and sigprof.

. "$TESTS/command/helpers.sh"

test_list_agrees_with_perf() {
	assert_status 0 pmu-notify list --json
	holds '.events | any(. == {name: "page-faults", kind: "software", sample: true})'
	holds '.events | any(.name == "sched:sched_switch")'
	[ "$MACHINE" != riscv64 ] || skip "this emulator accepts events that it does not count"
	perf stat -x, -o counted -e cycles,instructions,cache-misses,dTLB-load-misses,page-faults true
	for event in cycles instructions cache-misses dTLB-load-misses; do
		supported=true
		! grep -q "^<not supported>,,$event," counted || supported=false
		holds ".events | any(.name == \"$event\") == $supported"
	done
}

test_list_filters() {
	assert_status 0 pmu-notify list Faults
	assert_match "$(cat stdout)" '^page-faults +software +count, sample$'
	assert_eq "$(grep -vc faults stdout)" 1
}

test_doctor_confirms_the_counts() {
	# Without icount, an emulator's cycles are the host's time, and need not agree.
	pmu-notify doctor --json >stdout || [ "${ICOUNT-}" != 1 ]
	holds '.checks | any(.name == "page-faults:u" and .status == "ok")'
	[ "${ICOUNT-}" != 1 ] || holds '.ok and (.checks | any(.name == "instructions:u"))'
	have_cycles || holds '.checks | any(.name == "PMU" and .status == "warning")'
}

test_a_closed_device_is_explained() {
	as_user 1 'pmu-notify doctor'
	assert_match "$(cat stdout)" '^permissions +PROBLEM +this user may not open'
	as_user 2 'pmu-notify stat --backend module -- true'
	assert_match "$(cat stderr)" '/dev/pmu_notify'
}

test_alone_missing_rights_and_module_are_explained() {
	chmod 666 /dev/pmu_notify
	for subcommand in stat 'record -o /tmp/denied.data' 'between vfs_read' watch; do
		as_user 2 "pmu-notify $subcommand -a -- true"
		assert_match "$(cat stderr)" 'CAP_PERFMON.*sudo'
	done
	as_user 0 'pmu-notify list'
	assert_match "$(cat stdout)" '^page-faults:u '
	as_user 0 'pmu-notify doctor | grep ^permissions'
	assert_match "$(cat stdout)" '^permissions +warning +no CAP_PERFMON'
	as_user 0 'pmu-notify sigprof -e page-faults:u -- fault-pages 1'

	rmmod pmu_notify
	assert_status 1 pmu-notify doctor
	assert_match "$(cat stdout)" '^module +PROBLEM '
	refused 'modprobe pmu_notify' stat -a -- true
	refused 'modprobe pmu_notify' between vfs_read -- true
	insmod "$MODULES/pmu_notify.ko"
}

test_sigprof_drives_luajit() {
	need luajit
	cat >faults.lua <<-'EOF'
		local function allocate() return #string.rep("x", 4e6) end
		local function compute() for _ = 1, 5e6 do end end
		allocate() compute()
	EOF
	assert_status 0 pmu-notify sigprof -e page-faults:u -c 10 -- luajit -joff -jp faults.lua
	assert_match "$(head -n 1 stdout)" '^ ?(9[0-9]|100)% +(allocate|string.rep)'
}

# Lua for a function that calls one of the C library's with a number. The guests' shell is static.
CALL="(function(name, x) local ffi = require('ffi') ffi.cdef('int ' .. name .. '(int);') ffi.C[name](x) end)"

test_sigprof_passes_on_the_status_or_refuses() {
	need luajit
	assert_status 2 pmu-notify sigprof -e page-faults:u -- fault-pages
	assert_status 143 pmu-notify sigprof -e page-faults:u -- luajit -e "$CALL('raise', 15)"
	assert_status 127 pmu-notify sigprof -e page-faults:u -- no-such-program
	refused 'page-faults' sigprof -e page-fault5 -- fault-pages 1
	[ "${NATIVE-}" ] || refused 'linked statically' sigprof -e page-faults:u -- busybox true
}

test_sigprof_passes_signals_on() {
	need luajit
	pmu-notify sigprof -e page-faults:u -- luajit -e "io.open('ready', 'w'); $CALL('sleep', 100)" &
	await test -e ready
	kill -USR1 $!
	assert_status 138 wait $!
	assert_status 1 pidof luajit
}

test_sigprof_says_if_no_timer_was_taken_over() {
	need luajit
	assert_status 0 pmu-notify sigprof -e page-faults:u -- luajit -e "os.execute('true')"
	assert_match "$(cat stderr)" 'no timer was taken over'
	assert_status 0 pmu-notify sigprof -e page-faults:u -c 1M -- luajit -e "os.execute('luajit -jp -e x=1')"
	assert_eq "$(cat stderr)" ""
}

# The histogram of gmon.out starts at byte 61. Before it lie its range, and at 37 its length.
test_sigprof_drives_gprofs_histogram() {
	field() { od -An -v -j "$1" -N "$2" -tu"$3" gmon.out; }
	for backend in module perf; do
		assert_status 0 pmu-notify sigprof --backend $backend -e page-faults:u -c 10 -- gprof-subject
		read -r from to <stdout
		bins=$(($(field 37 4 4))) bytes=$(($(field 29 8 8) - $(field 21 8 8)))
		inside=$(field 61 $((2 * bins)) 2 | xargs -n1 |
			sed -n "$((from * bins / bytes + 1)),$((to * bins / bytes + 1))p" | awk '{ sum += $1 } END { print sum }')
		assert_near "$inside" $((16 * 1048576 / $(getconf PAGESIZE 2>/dev/null || echo 4096) / 10)) 5
	done
}
