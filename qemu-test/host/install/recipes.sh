# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh

# try_recipes RUNNER PROGRAM: a tree, and the README's first recipe, with what has been installed.
try_recipes() {
	event=cpu-clock
	[ -z "$SKID" ] || event=instructions
	"$1" pmu-notify between vfs_read --tree -e $event --json -- \
		dd if=/dev/zero of=/dev/null bs=1 count=100 status=none >result.json
	assert_eq "$(jq '[.regions[0].tree.children[] | select(.name == "read_zero").calls] | add' result.json)" 100

	assert_eq "$("$1" "$2" page-faults:u 100)" 100
	if [ "$SKID" ]; then
		# Each of its 10,000 pages misses at least once.
		assert [ "$("$1" "$2" cache-misses:u 10000)" -ge 1 ]
	else
		echo "SKIP in part: cache misses need MACHINE=debian,debian-pmu"
	fi
}
