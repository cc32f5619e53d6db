#!/bin/sh
# SPDX-License-Identifier: MIT OR Apache-2.0
# Runs in the guest of scripts/soak. The guest scans for leaks as it shuts down.

set -eu
part=$1 seconds=${2:-1800} seed=${3:-$(od -An -N3 -tu4 /dev/urandom | tr -d ' ')}

# The fuzzer goes on until it has made 300,000 calls for each half hour.
calls() { echo $((seconds * 300000 / 1800)); }

wanted() { [ "$part" = all ] || [ "$part" = "$1" ]; }

fail_each_allocation() {
	for name in $(failures --list | cut -d' ' -f2); do
		echo "failures: $name"
		(cd "$(mktemp -d)" && failures "$name")
	done
}

echo "soak: SOAK=\"$part $seconds $seed\""
cd /out
if wanted stress; then stress "$seconds" "$seed"; fi
if wanted fuzz; then fuzz "$seconds" "$seed" "$(calls)"; fi
if wanted failures; then fail_each_allocation; fi
echo "soak: every check held; the kernel's log and a scan for leaks have the last word"
