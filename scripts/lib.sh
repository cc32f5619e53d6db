# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash disable=SC2034
# Paths, messages, locks and the machine table, for every script here.

set -euo pipefail
shopt -s nullglob inherit_errexit
export LC_ALL=C
umask 022

# A short hash of standard input.
key() { sha256sum | cut -c1-12; }

TOP=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
SCRIPTS=$TOP/scripts
CACHE=$(realpath -m "${PMU_NOTIFY_CACHE:-${HOME-}/.cache/pmu_notify}")
ROOT=$CACHE/root
BUILD=$CACHE/checkouts/$(key <<<"$TOP")
SUITE=trixie
ALL_PARTS="module modules lib cli examples c"
JOBS=${JOBS:-$(nproc)}

say() { printf '%s\n' "$*" >&2; }

die() {
	say "${0##*/}: $*"
	exit 2
}

# Prints the comment at the head of the calling script.
usage() { sed -n '3,/^$/s/^# \?//p' "$0"; }

as_root() {
	if ((EUID == 0)); then
		"$@"
	else
		command -v sudo >/dev/null || die "the toolchain needs root: run as root, or install sudo"
		sudo "$@"
	fi
}

in_root() { "$SCRIPTS/in-root" "$@"; }

# Runs a build tool for the loaded machine: "native" uses this machine's own.
tool() {
	if [[ $MACHINE == native ]]; then env "$@"; else in_root "$@"; fi
}

# Sets TEMP to a folder that the toolchain can see, until this script ends.
make_temp() {
	mkdir -p "$CACHE/tmp"
	TEMP=$(mktemp -d "$CACHE/tmp/${0##*/}.XXXXXX")
	trap 'rm -rf "$TEMP"' EXIT
}

# Whether PARTS asks for a part of the project.
wanted() { [[ " ${PARTS:-$ALL_PARTS} " == *" $1 "* ]]; }

# Passes on the lines that a file, which need not exist, does not have.
absent() { grep -vxFf <(cat "$1" 2>/dev/null; echo) || true; }

# lock PATH: keeps others away from PATH until this shell or subshell ends.
lock() {
	local fd
	mkdir -p "${1%/*}"
	exec {fd}>"$1.lock"
	flock -n "$fd" && return
	say "Waiting for another build of ${1#"$CACHE"/}"
	flock "$fd"
}

# Swallows standard input but for a line every half minute.
progress() {
	local line start=$SECONDS shown=$SECONDS
	while read -r line; do
		((SECONDS - shown >= 30)) || continue
		shown=$SECONDS
		say "  $((shown - start)) s: ${line:0:70}"
	done
}

# step TITLE COMMAND...: runs a long command, and shows its output if it fails.
step() {
	local log
	say "$1"
	shift
	mkdir -p "$CACHE/tmp"
	log=$(mktemp "$CACHE/tmp/log.XXXXXX")
	if ! "$@" 2>&1 </dev/null | tee "$log" | progress; then
		tail -n 40 "$log" >&2
		die "that failed; the whole log is $log"
	fi
	rm "$log"
}

# Prints a file without its comments and blank lines.
entries() { sed -E '/^\s*(#|$)/d; s/\s*\|\s*/|/g' "$@"; }

machines() { entries "$TOP/qemu-test/machines" | cut -d'|' -f1; }

row() { entries "$TOP/qemu-test/$1" | awk -F'|' -v name="$2" '$1 == name'; }

# Sets a variable for each column of an architecture's row.
load_arch() {
	IFS='|' read -r GUEST_ARCH DEBIAN_ARCH KBUILD_ARCH GNU_ARCH RUST_ARCH TARGET32 IMAGE \
		CONSOLE VIRTIO QEMU_PACKAGE ACCELERATOR BOARD CPU_MODEL <<<"$(row architectures "$1")"
	[[ $GUEST_ARCH ]] || die "qemu-test/architectures has no row '$1'"
	TRIPLE=$GNU_ARCH-linux-gnu
	RUST_TARGET=$RUST_ARCH-unknown-linux-gnu
	SYSROOT=$CACHE/sysroots/$GUEST_ARCH
}

# The same for a machine and its architecture.
load_machine() {
	local arch kernel
	if [[ $1 == native ]]; then
		MACHINE=native GUEST_ARCH=native SLOW=1
		return
	fi
	IFS='|' read -r MACHINE arch kernel CONFIGS MACHINE_CPUS MACHINE_ICOUNT SKID SLOW CMDLINE \
		<<<"$(row machines "$1")"
	[[ $MACHINE ]] || die "there is no machine '$1'; choose from: $(machines | xargs)"
	PROVIDER=${kernel%:*}
	SERIES=${kernel#*:}
	load_arch "$arch"
}

# What makes Cargo build for the loaded machine, one setting to a line.
# Each has its own folder: the linker of the host's architecture also links build
# scripts, so a shared one would be rebuilt at every change of architecture.
cargo_variables() {
	local name=${RUST_TARGET//-/_}
	printf '%s\n' "CARGO_BUILD_TARGET=$RUST_TARGET" "CARGO_TARGET_${name^^}_LINKER=$SYSROOT/cc" \
		"CC_$name=$SYSROOT/cc" "CARGO_TARGET_DIR=$BUILD/cargo-$GUEST_ARCH"
}

# make_programs GOAL...: runs qemu-test/programs.mk for the loaded machine.
make_programs() {
	local folder=$BUILD/c/$GUEST_ARCH${WERROR-} cc=cc headers
	headers="/usr/include/$(uname -m)-linux-gnu /usr/include"
	if [[ $MACHINE != native ]]; then
		cc=$SYSROOT/cc
		headers="$SYSROOT/usr/include/$TRIPLE $SYSROOT/usr/include"
	fi
	mkdir -p "$folder"
	ln -sfn "$TOP" "$folder/top"
	tool make -sr -j"$JOBS" -C "$folder" -f top/qemu-test/programs.mk CC="$cc" WERROR="${WERROR-}" \
		SYSTEM_HEADERS="$headers" TARGET32="${TARGET32-}" "$@" >&2
}

check_cpus() { [[ $1 == [1-8] ]] || die "a guest has 1 to 8 CPUs, not '$1'"; }

# Says why the loaded machine cannot boot with these words of BOOT, if it cannot.
boot_obstacle() {
	if [[ " $1" == *" x-pmu-"* && (-z $SKID || ${KVM-}) ]]; then
		echo "it needs the emulated x86 PMU"
	elif [[ " $1" == *" possible_cpus="* && $GUEST_ARCH != x86_64 ]]; then
		echo "only the x86 kernels allow many CPUs"
	fi
}

# Ends the script unless KVM can give the loaded machine the host's PMU.
check_kvm() {
	local pmus=(/sys/bus/event_source/devices/{cpu*,armv[89]*})
	[[ $GNU_ARCH == "$(uname -m)" ]] ||
		die "KVM cannot run the $GUEST_ARCH machine '$MACHINE' on this $(uname -m) host; choose another"
	[[ -e /dev/kvm ]] ||
		die "this host has no /dev/kvm: enable virtualisation in its firmware or hypervisor, or do without KVM"
	[[ -r /dev/kvm && -w /dev/kvm ]] ||
		die "you may not open /dev/kvm: join the group '$(stat -c %G /dev/kvm)'"
	((${#pmus[@]})) || die "this host has no PMU for KVM to share; the machine x86_64 emulates one"
}

# The table's first machine, or with KVM the first of the host's architecture.
default_machine() {
	local name
	for name in $(machines); do
		load_machine "$name"
		[[ ${KVM-} && $GNU_ARCH != "$(uname -m)" ]] || { echo "$name" && return; }
	done
	die "no machine has this host's architecture, $(uname -m), so KVM can run none"
}

# grep's status is 2 for a pattern that does not compile.
check_filter() {
	local name
	for name in FILTER EXCEPT; do
		grep -qE -- "${!name-}" /dev/null || (($? == 1)) ||
			die "$name must be an extended regular expression, and '${!name}' is not"
	done
}

# The machines that NATIVE and MACHINE ask for, one to a line.
chosen_machines() {
	local name names
	names=${MACHINE:-$(default_machine)}
	[[ $names != all ]] || names=$(machines)
	[[ -z ${NATIVE-} ]] || names=native
	for name in ${names//,/ }; do
		(load_machine "$name" && if [[ ${KVM-} && $name != native ]]; then check_kvm; fi)
		echo "$name"
	done
}

# The functions that a Rust file marks as tests.
rust_tests() { sed -nE '/#\[test\]/,/fn /s/^\s*fn (\w+).*/\1/p' "$1"; }
