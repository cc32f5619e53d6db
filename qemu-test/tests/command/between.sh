# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# pmu-notify between, and compare on what it saves.

. "$TESTS/command/helpers.sh"

# reads COUNT [BYTES]: a command that reads /dev/zero so many times, and nothing else.
reads() { echo "dd if=/dev/zero of=/dev/null count=$1 bs=${2:-512} status=none"; }

# between ARGUMENT... COMMAND, where the last is one word for the shell.
between() { assert_status 0 pmu-notify between "$@"; }

test_passes_of_the_command_and_its_children() {
	dd if=/dev/zero of=/dev/null bs=1M &
	trap 'kill $!' EXIT
	between vfs_read -e page-faults --json -- sh -c "$(reads 100); $(reads 100) & wait"
	mv stdout few
	between vfs_read -e page-faults --json -- sh -c "$(reads 150); $(reads 150) & wait"
	holds '.format == 1 and (.regions[0] | .name == "vfs_read" and .missed == 0)'
	assert_eq $(($(json '.regions[0].passes') - $(json '.regions[0].passes' few))) 100
}
