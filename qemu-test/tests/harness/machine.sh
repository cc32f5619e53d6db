# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh
# The guest has what the other tests take for granted.

need_guest() { [ -z "${NATIVE-}" ] || skip "this is about the guests"; }

test_tools_run() {
	need_guest
	assert_match "$(perf stat -x, -e page-faults true 2>&1)" '^[1-9][0-9]*,,page-faults'
	assert_eq "$(echo '{"a": 7}' | jq .a)" 7
	need luajit
	assert_eq "$(luajit -e 'print(type(require("jit.p").start))')" function
}

test_namespaces_and_users() {
	need_guest
	assert_eq "$(su user -c 'id -u')" 1000
	assert_eq "$(su user -c "unshare -rpf sh -c 'echo \$\$'")" 1
}

test_temperature_sensor() {
	need_guest
	case $MACHINE in debian*) skip "Debian does not build test_power" ;; esac
	assert_match "$(cat /sys/class/hwmon/*/temp1_input)" '^[0-9]+$'
}

test_lockdown_starts_off() {
	need_guest
	assert_match "$(cat /sys/kernel/security/lockdown)" '\[none\]'
}

test_nmi_where_promised() {
	case $MACHINE in
	arm64-nmi | arm64-debug) assert_match "$(dmesg)" 'armv8.* PMU driver.*using NMIs' ;;
	*) skip "the PMU of $MACHINE is not meant to use pseudo-NMIs" ;;
	esac
}

test_smp_cpus_come_and_go() {
	need_guest
	last=$((CPUS - 1))
	echo 0 >/sys/devices/system/cpu/cpu$last/online
	assert_eq "$(nproc)" $last
	echo 1 >/sys/devices/system/cpu/cpu$last/online
	assert_eq "$(taskset -c $last cut -d' ' -f39 /proc/self/stat)" $last
}
