# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash disable=SC2016,SC2153
# Safe code cannot misuse module/sys, even from another of its files.

# refused REGEX...: with standard input added to sys, the module has just those errors.
refused() {
	local machine=${MACHINES%%$'\n'*} arch kernel error
	read -r arch kernel < <(. "$TOP/scripts/lib.sh" && load_machine "$machine" && echo "${KBUILD_ARCH-} ${PROVIDER-}")
	[[ $kernel == source ]] || skip "it needs a kernel that was built from source"
	kernel=$("$TOP/scripts/kernel-source" "$machine")
	mkdir common
	cp -r "$TOP"/{Kbuild,pmu_notify.rs,module} .
	cp -r "$TOP/common/src" common
	printf '#[allow(dead_code)]\n#[forbid(unsafe_code)]\nmod misuse {\n%s\n}\n' "$(cat)" >>module/sys/mod.rs
	assert_status 2 "$TOP/scripts/in-root" make -s -C "$kernel/build" M="$PWD" ARCH="$arch" LLVM=1 \
		KRUSTFLAGS="-Copt-level=0 --error-format=short" pmu_notify_rs.o
	cat stderr
	grep '\.rs:.*: error' stderr >errors
	for error; do assert_match "$(<errors)" "$error"; done
	assert_eq "$(wc -l <errors)" $#
}

test_a_table_of_events_takes_no_pointer() {
	refused 'E0599.*`store`' 'E0616.*field `0` of struct `.*Cell` is private' <<-'EOF'
		use core::{ptr::NonNull, sync::atomic::Ordering::Relaxed};
		fn store(peeks: &super::Peeks) {
		    peeks.cells()[0].store(NonNull::dangling().as_ptr(), Relaxed);
		}
		fn reach_in(peeks: &super::Peeks) {
		    let _ = &peeks.cells()[0].0;
		}
	EOF
}

# The first cell's readers would get a function that needs a static argument, and pass it any.
test_a_cell_takes_no_supertype() {
	refused 'E0308.*one type is more general than the other' <<-'EOF'
		fn widen<'a>(cell: &'a super::RcuCell<fn(&u8)>) -> &'a super::RcuCell<fn(&'static u8)> {
		    cell
		}
	EOF
}

# The real device.rs, over a kernel that only keeps count.
test_the_device_registers_once() {
	cp "$TOP/module/sys/device.rs" .
	cat >main.rs <<-'EOF'
		extern crate self as kernel;
		mod device;
		mod prelude {
		    pub type Result<T = ()> = std::result::Result<T, i32>;
		    pub const EBUSY: i32 = -16;
		}
		mod error {
		    pub fn to_result(status: i32) -> crate::prelude::Result {
		        (status == 0).then_some(()).ok_or(status)
		    }
		}
		mod ffi {
		    #[allow(non_upper_case_globals)]
		    pub static mut pmn_device: i32 = 0;
		    pub unsafe fn misc_register(device: *mut i32) -> i32 {
		        *device += 1;
		        assert_eq!(*device, 1, "it was registered twice");
		        0
		    }
		    pub unsafe fn misc_deregister(device: *mut i32) {
		        *device -= 1;
		    }
		}
		fn main() {
		    let first = device::Device::register().unwrap();
		    assert_eq!(device::Device::register().err(), Some(prelude::EBUSY));
		    assert_eq!(unsafe { ffi::pmn_device }, 1);
		    drop(first);
		    assert_eq!(unsafe { ffi::pmn_device }, 0);
		}
	EOF
	assert "$TOP/scripts/in-root" rustc --edition 2021 main.rs
	assert "$TOP/scripts/in-root" ./main
}

# drifted FILE EXPRESSION: after that edit of the shim, the lint fails.
drifted() {
	cp -r "$TOP"/{module,include,scripts} .
	assert scripts/ffi --check
	sed -i "$2" "module/sys/c/$1"
	assert_status 2 scripts/ffi --check
	assert_match "$(<stderr)" 'has drifted'
}

test_the_lint_sees_a_changed_function() { drifted context.c 's/^unsigned long pmn_irq_save/u32 pmn_irq_save/'; }

test_the_lint_sees_a_changed_struct() { drifted event.c 's/^\tu32 cpu;/\tu64 cpu;/'; }

test_the_lint_sees_a_changed_callback() { drifted event.c '/^void pmn_on_parting/s/bool execs/int execs/'; }
