#!/bin/sh
# SPDX-License-Identifier: MIT OR Apache-2.0
# What "make demo" runs in a guest.

set -eu

step() { printf '\n== %s\n' "$1"; }

show() {
	printf '\n$ %s\n' "$*"
	"$@" 2>&1
}

step "Count an interval with three ioctls (examples/ioctl_interval.c)"
show ioctl_interval

step "Call a C function every 4,096 page faults (examples/cache_misses.c)"
show cache_misses page-faults:u 4096

step "Read a temperature sensor every 1,000 page faults"
set -- /sys/class/hwmon/*/temp1_input
show pmu-notify watch -e page-faults:u -c 1000 -f "$1" -- fault-pages 3000

step "Profile a program whose two functions burn cycles 3:1"
show pmu-notify record -e cycles:u -c 100k -- three-to-one
show pmu-notify report --top 2

step "Measure each of 1,000 passes through a kernel function"
show pmu-notify between vfs_read -- dd if=/dev/zero of=/dev/null count=1000 status=none

step "See which of its callees the instructions go to"
show pmu-notify between vfs_read --tree --depth 2 -- dd if=/dev/zero of=/dev/null count=1000 status=none
