# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash disable=SC2034
# What the scripts of this folder share.

. "$(dirname "${BASH_SOURCE[0]}")/../scripts/lib.sh"

PACKAGING=$TOP/packaging
VERSION=$(sed -n 's/^version = "\(.*\)"/\1/p' "$TOP/user/Cargo.toml")
PREFIX=${PREFIX:-/usr/local}
LIBDIR=${LIBDIR:-$PREFIX/lib}
DESTDIR=${DESTDIR-}
# The list of what "make install" has put in place.
MANIFEST=$PREFIX/share/pmu_notify/installed

for name in PREFIX LIBDIR; do
	[[ ${!name} == /* ]] || die "$name must be an absolute path, and '${!name}' is not"
done

# need PROGRAM REMEDY
need() { command -v "$1" >/dev/null || die "there is no $1 on PATH; $2"; }

# Sets TEMP to a folder of the system's, until this script ends.
make_scratch() {
	TEMP=$(mktemp -d)
	trap 'rm -rf "$TEMP"' EXIT
}

# Takes every version that the manifest lists out of DKMS.
leave_dkms() {
	local version
	[[ -z $DESTDIR && -e $MANIFEST ]] || return 0
	sed -n 's|^/usr/src/pmu_notify-\(.*\)/dkms.conf$|\1|p' "$MANIFEST" | while read -r version; do
		[[ ! -e /var/lib/dkms/pmu_notify/$version ]] || dkms remove "pmu_notify/$version" --all
	done
}
