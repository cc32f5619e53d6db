#!/bin/sh
# SPDX-License-Identifier: MIT OR Apache-2.0
# The table of functions, from one recording with stacks in user and kernel mode.

set -eu

wanted() { echo "$1" | grep -qE -- "${FILTER:-.}"; }
row() { ! wanted "$1" || printf 'row\t%s\t%s\t%s\t%s\t%s\n' "$@"; }
wanted "report-command" || wanted "report-memory" || wanted "report-tenfold" || exit 0

# A sample in a module means that all of kallsyms is read, and most real recordings have one.
CALLS="pmu-notify stat -r 20 -e page-faults -- true"

# record FILE ROUNDS: a round has about 2,400 samples.
record() {
	pmu-notify record -g -e cycles -c 40009 -o "$1" -- sh -c "for _ in \$(seq $2); do
		three-to-one 8; fault-pages 2000; ls -lR /proc/sys | sort | gzip | md5sum; done; $CALLS" >/dev/null 2>&1
}

instructions() {
	perf stat -x, -e cycles -o counted -- "$@" >/dev/null 2>&1
	sed -n 's/^\([0-9][0-9]*\),.*/\1/p' counted
}

kilobytes() {
	env time -f %M -o peak "$@" >/dev/null 2>&1
	cat peak
}

record perf.data 12
record tenfold.data 120
samples() { pmu-notify report --json "$1" 2>/dev/null | jq '.events[0].samples'; }
set -- perf report --stdio --no-children -g none
ours=$(instructions pmu-notify report)
row report-command "$ours" "$(instructions "$@")" 'perf report' "$(samples perf.data) samples with stacks"
row report-memory "$(kilobytes pmu-notify report)" "$(kilobytes "$@")" 'perf report' 'kB at the peak'
row report-tenfold "$(instructions pmu-notify report tenfold.data)" "$ours" 'the same, on a tenth' "$(samples tenfold.data) samples"
