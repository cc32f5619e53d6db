# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash disable=SC2016
# Safe Rust cannot misuse the direct calls: neither in a client, nor in the module itself.

machine=${MACHINES%%$'\n'*}

# refused REGEX...: standard input does not compile in a module, and has just those errors.
refused() {
	local error
	mkdir api
	echo 'obj-m := api.o' >api/Kbuild
	cat >api/api.rs <<-EOF
		//! Misuse.
		#![deny(deprecated)]
		#![allow(dead_code, unused_imports, unused_macros)]
		use kernel::prelude::*;
		use pmu_notify::*;
		mod pmu_notify {
		    include!(concat!(env!("PMU_NOTIFY_INCLUDE"), "/linux/pmu_notify.rs"));
		}
		$(cat)
	EOF
	PARTS=none assert_status 2 "$TOP/scripts/modules" "$machine" out api
	cat stderr
	grep ^error stderr | grep -v 'aborting due to' >errors
	for error; do assert_match "$(<errors)" "$error"; done
	assert_eq "$(wc -l <errors)" $#
}

test_a_handler_in_the_interrupt_needs_unsafe() {
	refused 'E0200.*InterruptHandler` requires an `unsafe impl`' \
		'deprecated trait `pmu_notify::Handler`' 'E0277.*`Old: .*InterruptHandler`' <<-'EOF'
			struct New;
			impl InterruptHandler for New {
			    fn overflow(&self, _: &Overflow, _: &InInterrupt) {}
			}
			struct Old;
			impl Handler for Old {
			    fn overflow(&self, _: &Overflow, _: &InInterrupt) {}
			}
			fn set(monitor: Scoped<'_>) {
			    let _ = monitor.handle(Old);
			}
		EOF
}

test_a_token_cannot_be_forged() {
	refused 'E0133.*MaySleep::assume' 'deprecated .*MaySleep::in_init' 'E0423.*private fields' <<-'EOF'
		fn assumed() -> MaySleep {
		    MaySleep::assume()
		}
		fn in_init(module: &'static ThisModule) -> MaySleep {
		    MaySleep::in_init(module)
		}
		fn built() -> MaySleep {
		    MaySleep(core::marker::PhantomData)
		}
	EOF
}

test_a_monitor_cannot_be_dropped_without_its_token() {
	refused 'E0505.*`context`' 'E0277.*cannot be shared between threads' 'E0507.*dereference' \
		'E0133.*keep' 'deprecated .*Monitor::find' 'deprecated .*Monitor::create' <<-'EOF'
			fn outlives(context: MaySleep) {
			    let _monitor = Scoped::find("name", &context).ok();
			    let _gone = context;
			}
			fn leaves(monitor: Scoped<'_>) -> impl Send + '_ {
			    monitor
			}
			fn taken(monitor: Scoped<'_>) -> Monitor {
			    *monitor
			}
			fn kept(monitor: Scoped<'_>) -> Monitor {
			    monitor.keep()
			}
			fn bare(context: &MaySleep) -> Result<Monitor> {
			    Monitor::find("name", context).or(Monitor::create(&[], context))
			}
		EOF
}

# The release's own test module uses every call that is now deprecated.
test_released_code_still_compiles() {
	mkdir released
	cp "$TOP"/qemu-test/releases/*/{examples/stopwatch/stopwatch.rs,rusty_client/rusty_client.rs} released
	echo 'obj-m := stopwatch.o rusty_client.o' >released/Kbuild
	PARTS=module assert_status 0 "$TOP/scripts/modules" "$machine" out released
	assert test -s out/added/stopwatch.ko -a -s out/added/rusty_client.ko
}

test_a_handler_is_not_called_after_its_put() {
	"$TOP/scripts/in-root" rustc --edition 2021 -Dwarnings -o callback "$TOP/qemu-test/host/callback/main.rs"
	"$TOP/scripts/in-root" timeout 60 ./callback
}
