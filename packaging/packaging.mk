# SPDX-License-Identifier: MIT OR Apache-2.0
# Installing and packaging. docs/install.md has the details.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
MODULE ?= ko
BUILDDIR ?= build

.PHONY: all programs install uninstall deb

sources = $(shell find $(wildcard $(1)) -name target -prune -o -type f -print)

all: module programs

# Files, so that "sudo make install" after "make all" needs no compiler.
programs: $(BUILDDIR)/programs/pmu-notify

$(BUILDDIR)/programs/pmu-notify: $(call sources,user common) packaging/programs
	+@packaging/programs $(@D)

pmu_notify.ko: $(call sources,Kbuild pmu_notify.rs module common include)
	@$(MAKE) --no-print-directory module

install uninstall: export PREFIX := $(PREFIX)
install: export LIBDIR := $(LIBDIR)

install: $(if $(filter ko,$(MODULE)),pmu_notify.ko) programs
	@packaging/install $(BUILDDIR)/programs '$(MODULE)'

uninstall:
	@packaging/uninstall

deb: programs
	@packaging/deb $(BUILDDIR)/programs $(BUILDDIR)
