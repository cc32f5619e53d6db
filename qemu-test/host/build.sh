# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash
# Plain "make" builds the module or says why it cannot.

# refusal REGEX: "make" fails for the kernel in this folder, with that message.
refusal() {
	assert_status 2 make -C "$TOP" KDIR="$PWD"
	assert_match "$(<stderr)" "$1"
}

test_make_says_what_is_missing() {
	refusal 'not a configured kernel'
	touch Makefile .config
	refusal 'without CONFIG_RUST'
	printf 'CONFIG_%s=y\n' RUST MODULES >.config
	refusal 'lacks CONFIG_PERF_EVENTS'
	printf '%s\n' CONFIG_{PERF_EVENTS,TRACEPOINTS,EVENTFD}=y 'CONFIG_RUSTC_VERSION_TEXT="rustc 0.1"' >>.config
	refusal 'Rust metadata'
	install -D /dev/null rust/libkernel.rmeta
	refusal "built with 'rustc 0.1'"
	install -D /dev/stdin include/config/kernel.release <<<6.8.0-31-generic
	refusal 'Linux 6\.8\.'
}

test_make_builds_the_module_with_the_snapshots_symbols() {
	kernel=$("$TOP/scripts/kernel-source" arm64)
	cp -r "$TOP"/{Makefile,Kbuild,pmu_notify.rs,module,common,include,scripts,packaging} .
	mkdir -p common/target
	touch common/target/cargo.o
	"$TOP/scripts/in-root" make KDIR="$kernel/build" ARCH=arm64
	assert_eq "$("$TOP/scripts/in-root" modinfo -F name ./pmu_notify.ko)" pmu_notify
	cut -f2,4 build/Module.symvers | sort | same_as "$TOP/qemu-test/host/kernel-symbols.txt"
	make clean
	assert test -e common/target/cargo.o -a ! -e pmu_notify.ko
}

test_module_compiles_against_7_2() {
	[[ ${LONG-} ]] || skip "it prepares one more kernel, so it needs LONG=1"
	PARTS=module "$TOP/scripts/modules" arm64:7.2 .
	assert test -s pmu_notify.ko
}
