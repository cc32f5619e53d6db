# SPDX-License-Identifier: MIT OR Apache-2.0
#
#   make [KDIR=folder]   build pmu_notify.ko for a kernel (default: the running one)
#   make all             build that, the command and the libraries
#   make install         [PREFIX=folder] [DESTDIR=folder] [MODULE=ko|dkms|none]
#   make uninstall       [PREFIX=folder] [DESTDIR=folder]
#   make deb             make Debian packages, in build/
#   make demo            see it work, in an emulator
#   make test            [MACHINE=a,b|all] [FILTER=regex] [EXCEPT=regex] [SUBSET=1]
#                        [CPUS=n] [V=1] [KVM=1] [NATIVE=1]
#   make bench           [MACHINE=a,b] [FILTER=regex] [BENCH_JSON=file] [NATIVE=1]
#                        [STRICT=1] [GATE=1 [UPDATE=1]] [METER=atomics|barriers|pmu-reads|lines]
#   make soak            [SOAK="all|stress|fuzz|failures|sweep SECONDS SEED"]
#                        [MACHINE=a,b] [CPUS=n] [OUT=folder]
#   make lint            [CHECKS="rustfmt clippy kernel checkpatch c shell python spdx abi layers"]
#   make format          run rustfmt
#   make clean           remove what plain "make" built
#   make clean-cache     remove the toolchain, the kernels and every other build
#
# docs/install.md and docs/testing.md have the details.

# A regular expression reaches the scripts as it was typed, dollars and all.
override FILTER := $(value FILTER)
override EXCEPT := $(value EXCEPT)
export FILTER EXCEPT

.PHONY: module demo test bench soak lint format clean clean-cache help

module:
	+@PARTS=module MODULE_TREE="$$PWD/build" scripts/modules native .

demo:
	@PARTS="module lib cli c" scripts/vm --add qemu-test/demo.sh -- sh demo.sh

test bench lint:
	@scripts/$@

soak:
	@scripts/soak $(SOAK)

format:
	@scripts/lint --format

clean:
	rm -rf build build.lock pmu_notify.ko

clean-cache:
	@scripts/toolchain --remove

help:
	@sed -n '3,/^$$/s/^# \?//p' Makefile

include packaging/packaging.mk
