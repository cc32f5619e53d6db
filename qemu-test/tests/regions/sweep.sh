# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh
# Probes on every text symbol that ftrace does not know. "make soak" also takes those that it does.

test_alone_untraced_symbols() {
	allow_seconds 1200
	sweep untraced
}
