# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash
# "make demo" shows what its headings promise, and so does the manual's worked case.

# field REGEX N: that field of the first line of the output that matches.
field() { awk -v n="$2" "/$1/ { print \$n + 0; exit }" stdout; }

test_shows_an_interval_callbacks_a_profile_a_region_and_a_tree() {
	grep -qx arm64 <<<"$MACHINES" || skip "the demo runs on arm64"
	assert_status 0 make -sC "$TOP" demo
	assert_near "$(field ' page-faults$' 1)" 250 1
	assert_eq "$(field ' calls; ' 1)" 4
	assert_eq "$(grep -cE ' 0x[0-9a-f]+ +page-faults:u +[0-9]+$' stdout)" 3
	assert_near "$(field ' heavy$' 1)" 75 2
	assert_near "$(field ' light$' 1)" 25 2
	assert_match "$(<stdout)" '^vfs_read: 1,000 passes, 0 missed$'
	assert_match "$(<stdout)" '% +1,000 .*[0-9]    read_zero$'
}

test_the_manuals_worked_case_runs_as_written() {
	local line
	grep -qx arm64 <<<"$MACHINES" || skip "it runs on arm64"
	sed -n '/^### A worked case/,/^## /p' "$TOP/docs/command.md" >case.md
	# shellcheck disable=SC2016
	sed -n '/^```sh$/,/^```$/ { /^```/!p }' case.md >case.sh
	assert_status 0 "$TOP/scripts/vm" --add case.sh -- sh -e case.sh
	assert_match "$(<stdout)" '^ *[89][0-9]\.[0-9]% +3,000 .*  ledger_move$'
	assert_match "$(<stdout)" '^status 1$'
	assert_match "$(sed -n '/allee/,/^status/p' stdout)" 'ledger_move'
	line=$(grep -n '/ (i | 1)' "$TOP/examples/ledger/ledger.c" | cut -d: -f1)
	assert_match "$(<case.md)" "line $line,"
	assert_eq "$(grep -om1 '[a-z]*\.[ch]:[0-9]*' stdout)" "ledger.c:$line"
}

# A comparison may find a rise, and the doctor something to say of a guest.
test_every_command_of_the_manual_runs_as_written() {
	grep -qx arm64 <<<"$MACHINES" || skip "they run on arm64"
	sed -nE 's/^    ((pmu-notify|perf|insmod) .*)/\1/p' "$TOP"/{README.md,docs/*.md} >commands
	assert [ "$(wc -l <commands)" -gt 30 ]
	# shellcheck disable=SC2016
	assert_status 0 "$TOP/scripts/vm" --tools --add commands -- sh -c 'while read -r line; do
		sh -c "$line" >output 2>&1 </dev/null
		case $?:$line in 0:* | "1:pmu-notify compare"* | "1:pmu-notify doctor"*) ;; *) echo "$line" && cat output ;; esac
	done <commands'
	assert_eq "$(<stdout)" ''
}
