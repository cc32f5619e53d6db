# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash
# The libraries' public surface has not moved, and programs build against it.

c_crate=$TOP/user/pmu-notify-c
header=$TOP/include/pmu_notify.h

in_root() { "$TOP/scripts/in-root" "$@"; }

cargo() { in_root RUSTDOCFLAGS=-Dwarnings env -C "$TOP/user" cargo --quiet --locked "$@"; }

# Sets built to Cargo's folder.
build() {
	cargo "$@"
	built=$(in_root printenv CARGO_TARGET_DIR)
}

exported() { in_root nm -D --defined-only "$1" | awk '$2 != "A" { print $3 }' | sort; }

declared() { grep -oE '^[a-z].*[ *]pmu_notify_\w+\(' "$header" | sed -E '/^(typedef|static)/d; s/.*[ *](\w+)\($/\1/' | sort; }

test_the_c_library_exports_the_snapshots_versioned_symbols() {
	build build -p pmu-notify-c -p pmu-notify-preload
	exported "$built/debug/libpmu_notify.so" >symbols
	same_as "$c_crate/symbols.txt" <symbols
	assert_eq "$(sed 's/@@libpmu_notify\.so\.1$//' symbols | sort)" "$(declared)"
	assert_match "$(in_root readelf -d "$built/debug/libpmu_notify.so")" 'NODELETE'
	assert_eq "$(exported "$built/debug/libpmu_notify_preload.so" | xargs)" \
		"__monstartup _mcleanup getitimer moncontrol monstartup profil setitimer sprofil timer_create timer_delete timer_getoverrun timer_gettime timer_settime"
}

# The header without its comments: every constant, field and prototype.
test_the_c_header_is_the_snapshots() {
	in_root gcc -fpreprocessed -dD -E -P "$header" | tr -s ' \t' ' ' | sed 's/^ //; s/ $//; /^$/d' |
		same_as "$c_crate/header.txt"
}

# declarations PAGE: what a page of rustdoc declares, but for blanket and borrowed methods.
declarations() {
	tr '\n' ' ' <"$1" | sed -E 's/<h2 id="blanket-impl.*//; s/<h2 id="deref-methods.*(<h2 id="trait-impl)/\1/' |
		sed -E 's/<(pre class="rust item-decl"|h[34] class="code-header")>/\n\x01/g; s/<\/(pre|h[34])>/\n/g' |
		sed -nE '/^\x01/ { s/<summary.*<\/summary>//; s/\x01|<[^>]*>//g; s/ +/ /g; s/&lt;/</g; s/&gt;/>/g; s/&amp;/\&/g
			/^(pub|impl.* for|type|#)|^impl<.* for /p }' | grep -vE ' !?(Freeze|StructuralPartialEq) for '
}

test_the_rust_api_is_the_snapshots() {
	local page name
	build doc --no-deps -p pmu-notify
	grep -oE '<li><a href="[^"#]+\.html"' "$built/doc/pmu_notify/all.html" | cut -d'"' -f2 |
		while read -r page; do
			name=${page#*.}
			declarations "$built/doc/pmu_notify/$page" | sed "s/^/${name%.html}: /"
		done | sort | same_as "$TOP/user/pmu-notify/api.txt"
}

# Rustdoc cannot run an example that needs the module, so each is a file that a guest test runs.
test_every_rust_example_is_one_that_is_run() {
	local crate=$TOP/user/pmu-notify shown
	shown=$(grep -rhE -A1 '```.*(no_run|ignore)' "$crate/src" | grep -vE '```|^--$' |
		sed -E 's|^#.*include_str!\("[./]*tests/(.*)"\).*|\1|' | sort)
	assert_eq "$shown" "$(sed -nE 's/^ *run_example!\("(.*)"\);/\1/p' "$crate/tests/guest.rs" | sort)"
	# shellcheck disable=SC2016
	assert_eq "$(sed -n '/^```rust$/,/^```$/p' "$TOP/docs/libraries.md" | sed '1d; $d')" \
		"$(sed 1d "$crate/tests/doc/handler.rs")"
}

# The function is not public, so the misuse goes into a copy of the crate.
test_safe_code_cannot_choose_an_ioctl() {
	local externs
	build build -p pmu-notify-c -p pmu-notify-preload --message-format=json >artifacts
	mapfile -t externs < <(sed -nE 's,.*"([^"]*/lib(libc|strsim|glob|humantime|serde|serde_json|perf_event_open_sys|pmu_notify_common|pmu_notify_debuginfo)-\w+\.rmeta)".*,--extern=\2=\1,p' artifacts)
	misuse_in() {
		cp -r "$TOP"/user/pmu-notify/{src,tests} .
		echo 'fn _misuse(backend: &crate::backend::Device) {
			let _ = backend.call(abi::PMU_NOTIFY_IOC_MARKERS, 0, &mut abi::pmu_notify_counts::default());
		}' >>"src/$1"
		in_root rustc --edition=2021 --crate-type=lib --emit=metadata -L "$built/debug/deps" "${externs[@]}" \
			src/lib.rs 2>&1 | grep -oE '^error\[\w+\]' || true
	}
	# Above the back end it is private, and within it unsafe.
	assert_eq "$(misuse_in monitor.rs)" 'error[E0624]'
	assert_eq "$(misuse_in backend/regions.rs)" 'error[E0133]'
}

# The program runs anywhere, because its event is refused before the device is opened.
test_c_and_cpp_programs_build_with_pkg_config() {
	local flags strict=(-Wall -Wextra -pedantic -Werror)
	build build -p pmu-notify-c -p pmu-notify-preload
	mkdir include lib
	cp "$header" include
	cp "$built/debug/libpmu_notify.a" lib
	sed "s|@PREFIX@|$PWD|; s|@LIBDIR@|$PWD/lib|; s|@VERSION@|1|" "$c_crate/pmu_notify.pc.in" >pmu_notify.pc
	cat >main.c <<-'EOF'
		#include <linux/pmu_notify.h>
		#include <pmu_notify.h>
		#include <stdio.h>

		static void handler(const struct pmu_notify_sample *sample, void *arg)
		{
			*(uint64_t *)arg = sample->ip;
		}

		int main(void)
		{
			return !pmu_notify_register_event("cylces", 0, handler, NULL) &&
			       puts(pmu_notify_error()) < 0;
		}
	EOF
	strict+=(-I "$TOP/include/uapi")

	read -ra flags < <(in_root pkg-config --static --cflags --libs ./pmu_notify.pc)
	in_root gcc -std=c99 "${strict[@]}" main.c -o static "${flags[@]}"
	assert_match "$(in_root ./static)" 'did you mean cycles'

	cp "$built/debug/libpmu_notify.so" lib/libpmu_notify.so.1
	ln -s libpmu_notify.so.1 lib/libpmu_notify.so
	read -ra flags < <(in_root pkg-config --cflags --libs ./pmu_notify.pc)
	in_root clang -x c++ -std=c++11 "${strict[@]}" main.c -o shared "${flags[@]}"
	assert_match "$(in_root nm -D shared)" 'pmu_notify_error@libpmu_notify\.so\.1'
	assert_match "$(in_root LD_LIBRARY_PATH=lib ./shared)" 'did you mean cycles'
}

test_each_function_has_a_man_page_that_renders() {
	local name page
	"$TOP/scripts/toolchain" mandoc
	for name in $(declared); do
		page=$c_crate/man/$name.3
		[[ -e $page ]] || fail "$name has no man page"
		if grep -q '^\.so ' "$page"; then page=$c_crate/man/$(sed -n 's|^\.so man3/||p' "$page"); fi
		grep -qE "^\.BI? .*[ *]$name\(" "$page" || fail "the synopsis of $page lacks $name"
	done
	grep -L '^\.so ' "$c_crate"/man/* | xargs -d'\n' "$TOP/scripts/in-root" mandoc -Tlint -Wwarning
}
