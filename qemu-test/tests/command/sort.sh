# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# pmu-notify report --sort, beside stock perf.

. "$TESTS/command/helpers.sh"

sorted() { assert_status 0 pmu-notify report --json --sort "$@"; }

# samples CONDITION: the sum of such rows in the last report.
samples() { json "[.events[0].sorted[] | select($1).samples] | add"; }

# perf_rows KEYS: "samples value...", as stock perf has them.
perf_rows() { perf report --stdio --quiet -n --sort "$1" | sed 's/\[[.k]\]//' | awk 'NF { $1 = ""; print substr($0, 2) }'; }

test_keys_agree_with_perf() {
	need_icount
	cp "$(command -v three-to-one)" program
	assert_status 0 pmu-notify record -e cycles:u -c 50000 -- sh -c './program 1; three-to-one 2; :'
	sorted comm,cpu,dso,sym
	assert_eq "$(json '.events[0].sorted[] | select(.symbol | test("^(heavy|light)$")) |
		"\(.samples) \(.comm) \(.cpu) \(.dso | sub(".*/"; "")) \(.symbol)"' | sort)" \
		"$(perf_rows comm,cpu,dso,sym | awk '/ (heavy|light)$/ { $3 += 0; print }' | sort)"
	sorted tid,comm
	assert_eq "$(json '.events[0].sorted[0] | "\(.samples) \(.tid):\(.comm)"')" "$(perf_rows pid | head -n 1)"

	# Without build IDs in its mappings, perf lists them at the end.
	perf record -q --no-buildid-mmap --no-buildid-cache -e cycles:u -c 50000 ./program 2
	sorted srcline
	assert_near "$(json '.events[0].sorted[0] | select(.srcline | endswith("/three-to-one.c:27")).percent')" 75 2
	assert_near "$(json '.events[0].sorted[1] | select(.srcline | endswith("/three-to-one.c:32")).percent')" 25 2
	cp "$(command -v fault-pages)" program
	sorted srcline
	holds '.events[0].sorted[0].srcline | startswith("[unknown] 0x")'
	assert_eq "$(grep -c 'no lines for .*/program: .* has the build ID' stderr)" 1
}

test_lines_of_the_kernel_and_a_module() {
	need_icount
	[ -e "$MODULES/vmlinux" ] || skip "this machine has no vmlinux"
	insmod "$MODULES/subject.ko" load=1
	trap 'rmmod subject' EXIT
	# The kernel lowers this after slow interrupts, such as those of earlier tests.
	echo 100000 >/proc/sys/kernel/perf_event_max_sample_rate
	assert_status 0 pmu-notify record -a -e cycles:k -c 20011 -- \
		sh -c 'for _ in $(seq 200); do echo 10000 >/sys/module/builtin_marker/parameters/run; done'
	# perf names no module's samples that come before the kernel's first, so go by their addresses.
	perf script -F ip,sym | awk '{ count[$1]++ } $2 != "[unknown]" { name[$1] = $2 }
		END { for (ip in name) sum[name[ip]] += count[ip]; for (symbol in sum) print sum[symbol], symbol }' >stock

	sorted sym,srcline --vmlinux "$MODULES/vmlinux" --vmlinux "$MODULES/subject.ko"
	# Each function is all but a few instructions of one line: PASS(10000), and the LOOP.
	for pair in pass_10000/builtin_marker.c:23 interrupted/subject.c:182; do
		count=$(samples ".symbol == \"${pair%/*}\" and (.srcline | endswith(\"/${pair#*/}\"))")
		assert [ "$count" -gt 50 ]
		assert_near "$count" "$(sed -n "s/ ${pair%/*}$//p" stock)" 5
	done

	sorted sym,srcline
	holds '[.events[0].sorted[] | select(.symbol == "interrupted").srcline] | any and all(startswith("interrupted+0x"))'
	assert_eq "$(grep -c 'no lines for \[subject\]: .*--vmlinux' stderr)" 1
}
