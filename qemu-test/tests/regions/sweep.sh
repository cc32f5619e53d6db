# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh
# Probes on the text symbols that ftrace does not know. "make soak" also takes those that it does.

test_alone_untraced_symbols() {
	allow_seconds 1200
	# A distribution's kernel has far more symbols than ours, and would take an hour.
	shares=1
	[ "$(grep -ci ' [tw] ' /proc/kallsyms)" -lt 50000 ] || shares=32
	sweep untraced 0 $shares
}
