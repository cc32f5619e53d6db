# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2034
# What the tests of the command share.

# A name with all that some output format would take for its own syntax.
ODD_NAME='<";=
'

# perf keeps copies of programs there, and report finds them.
export HOME="$PWD"

# json FILTER [FILE]: a value from the JSON that assert_status has kept.
json() { jq -r "$1" "${2:-stdout}"; }

# holds FILTER [FILE]
holds() { jq -e "$1" "${2:-stdout}" >/dev/null || fail "not true: $1, in: $(head -c 3000 "${2:-stdout}")"; }

# refused REGEX ARGUMENT...: the command fails, and says why on standard error alone.
refused() {
	refused_for=$1
	shift
	assert_status 2 pmu-notify "$@"
	assert_match "$(cat stderr)" "$refused_for"
	assert_eq "$(cat stdout)" ""
}

# perf_count EVENT COMMAND...: what stock perf counts.
perf_count() {
	perf_event=$1
	shift
	perf stat -x, -o counted -e "$perf_event" -- "$@" >/dev/null
	sed -n 's/^\([0-9][0-9]*\),.*/\1/p' counted
}

# await COMMAND...: waits until it succeeds.
await() { until "$@"; do sleep 0.01; done; }

is_stopped() { grep -q '^State:.T' "/proc/$1/status"; }

# stopped_workload FAULTS: starts a process, $pid, that faults once it gets SIGCONT.
stopped_workload() {
	fault-pages "$1" stop &
	pid=$!
	await is_stopped $pid
}

# small_disk SIZE: mounts one on the folder "disk" until the test ends.
small_disk() {
	mkdir disk
	mount -t tmpfs -o "size=$1" disk disk
	trap 'umount disk' EXIT
}

between() { assert_status 0 pmu-notify between "$@"; }

# reads COUNT [BYTES]: a shell command that reads /dev/zero so many times.
reads() { echo "dd if=/dev/zero of=/dev/null count=$1 bs=${2:-512} status=none"; }

# load_shapes: loads that module until the test ends. "shape NAME NUMBER [TIMES]" is then a shell
# command that calls shapes_NAME(NUMBER).
load_shapes() {
	insmod "$MODULES/shapes.ko"
	trap 'rmmod shapes' EXIT
}

shape() { echo "echo $2 ${3:-1} >/sys/module/shapes/parameters/$1"; }

# Whether a probe can watch many functions at once, as from Linux 6.14.
have_fprobes() { grep -qw fprobe_return /proc/kallsyms; }

need_trees() {
	have_fprobes || skip "this kernel's fprobes cannot follow every function"
	[ "${MACHINE%-debug}" = "$MACHINE" ] || skip "a probe on every function makes this kernel crawl"
}

# as_user STATUS COMMAND
as_user() {
	[ -z "${NATIVE-}" ] || skip "this needs the guests' unprivileged account"
	assert_status "$1" su user -c "$2"
}
