# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh
# Runs in the guest, where /system holds what was installed in a Debian root.

set -eu
# shellcheck source=../../lib/test.sh
. /lib/test.sh
# shellcheck source=recipes.sh
. /lib/recipes.sh

system() { chroot /system /usr/bin/env -i PATH=/usr/local/bin:/usr/bin "$@"; }

assert_eq "$(uname -r)" "$1"
assert test ! -e /dev/pmu_notify
for folder in dev proc sys; do mount --rbind /$folder /system/$folder; done

# These two do their part of a boot.
system /usr/lib/systemd/systemd-udevd --daemon
system /usr/lib/systemd/systemd-modules-load
assert test -c /dev/pmu_notify
group=$(grep ^pmu_notify: /system/etc/group | cut -d: -f3)
for _ in $(seq 100); do
	[ "$(stat -c '%g %a' /dev/pmu_notify)" != "$group 660" ] || break
	sleep 0.2
done
assert_eq "$(stat -c '%g %a' /dev/pmu_notify)" "$group 660"

assert_eq "$(system setpriv --reuid 1000 --regid 1000 --groups "$group" /tmp/program page-faults:u 100)" 100
assert_status 1 system setpriv --reuid 1000 --regid 1000 --clear-groups /tmp/program page-faults:u 100
assert_match "$(cat stderr)" 'may not open'

# reads N: the passes through vfs_read of a dd that reads N times, beyond its start.
reads() {
	system pmu-notify between vfs_read -e cpu-clock --json -- \
		dd if=/dev/zero of=/dev/null bs=1 count="$1" status=none >result.json
	assert jq -e '.regions[0] | .missed == 0 and .events["cpu-clock"].max > 0' result.json >&2
	jq '.regions[0].passes' result.json
}
few=$(reads 100)
many=$(reads 1100)
assert_eq $((many - few)) 1000

try_recipes system /tmp/program

# The command finds its preload library.
assert_match "$(system pmu-notify sigprof -e page-faults:u -c 1M -- env)" '^LD_PRELOAD=/usr/.*libpmu_notify_preload'
