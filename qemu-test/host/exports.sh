# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash disable=SC2016
# What report saves for other profilers, as readers that are not ours find it.

# pprof ARGUMENT...: Go's own.
pprof() { in_root go tool pprof -nodefraction=0 "$@" /dev/stdin <out/profile.pb.gz; }

test_other_readers_find_the_same_totals() {
	. "$TOP/scripts/lib.sh"
	"$SCRIPTS/toolchain" golang-go jq
	"$SCRIPTS/vm" --out out -- sh -ec 'cp "$(command -v places)" "a\"<b"
		pmu-notify record -g -e cpu-clock:u,page-faults:u -- sh -c "./a?\<b inlines; places data; :"
		pmu-notify report --json --pprof /out/profile.pb.gz --firefox /out/firefox.json >/out/report.json'
	query() { in_root jq -r "$1" <"out/$2"; }

	for index in 0 1; do
		event=$(query ".events[$index].name" report.json)
		query ".events[$index].functions[] | select(.name != \"[unknown]\") | \"\(.samples) \(.name)\"" report.json |
			awk '{ sum[$2] += $1 } END { for (name in sum) print sum[name], name }' | sort >ours
		assert [ "$(wc -l <ours)" -gt 1 ]

		pprof -top -sample_index="$event samples" >top
		assert_match "$(<top)" "of $(query ".events[$index].samples" report.json) total"
		assert_eq "$(awk '/^ *[1-9][0-9]* .*%/ && !/\+0x/ { print $1, $6 }' top | sort)" "$(<ours)"

		query '.threads[] | select(.name | endswith("('"$event"')")) | . as $it | .samples.stack[] |
			$it.stringArray[$it.funcTable.name[$it.frameTable.func[$it.stackTable.frame[.]]]]' firefox.json >leaves
		assert_eq "$(wc -l <leaves)" "$(query ".events[$index].samples" report.json)"
		assert_eq "$(grep -v '+0x\|^\[unknown' leaves | sort | uniq -c | awk '{ print $1, $2 }' | sort)" "$(<ours)"
	done
	assert_match "$(pprof -traces | grep -A2 three_parts | xargs)" 'three_parts \(inline\) inlines main'
	assert_match "$(pprof -lines -top)" 'three_parts .*/places\.c:[0-9]+'
	assert_match "$(query '.threads[].processName' firefox.json)" '^a"<b$'
}
