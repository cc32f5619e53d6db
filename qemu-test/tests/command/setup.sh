# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# pmu-notify list, doctor and sigprof.

. "$TESTS/command/helpers.sh"

as_user() {
	[ -z "${NATIVE-}" ] || skip "this needs the guests' unprivileged account"
	assert_status "$1" su user -c "$2"
}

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
	as_user 2 'pmu-notify stat -- true'
	assert_match "$(cat stderr)" '/dev/pmu_notify'
}

test_alone_missing_rights_and_module_are_explained() {
	chmod 666 /dev/pmu_notify
	for subcommand in stat 'record -o /tmp/denied.data' 'between vfs_read' watch; do
		as_user 2 "pmu-notify $subcommand -- true"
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
	refused 'modprobe pmu_notify' stat -- true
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

test_sigprof_passes_on_the_status_or_refuses() {
	assert_status 2 pmu-notify sigprof -e page-faults:u -- fault-pages
	assert_eq "$(cat stderr)" ""
	assert_status 127 pmu-notify sigprof -e page-faults:u -- no-such-program
	refused 'page-faults' sigprof -e page-fault5 -- fault-pages 1
	[ "${NATIVE-}" ] || refused 'linked statically' sigprof -e page-faults:u -- busybox true
}
