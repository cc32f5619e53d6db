// SPDX-License-Identifier: GPL-2.0

//! `module/sys/callback.rs` on the host, held by code that never lets go of it.

extern crate self as kernel;

#[path = "../../../module/sys/callback.rs"]
mod callback;

use callback::{Callback, Grant};
use std::{
    ffi::c_void,
    sync::{
        atomic::{AtomicU32, Ordering::SeqCst},
        RwLock, RwLockReadGuard,
    },
    thread::{self, yield_now as yield_cpu},
    time::Duration,
};

mod prelude {
    pub(crate) type Result<T> = std::result::Result<T, ()>;
}

mod sync {
    pub(crate) struct Arc<T>(std::sync::Arc<T>);

    impl<T> Arc<T> {
        pub(crate) fn new(value: T, _: ()) -> Result<Self, ()> {
            Ok(Self(value.into()))
        }
    }

    impl<T> Clone for Arc<T> {
        fn clone(&self) -> Self {
            Self(self.0.clone())
        }
    }

    impl<T> std::ops::Deref for Arc<T> {
        type Target = T;

        fn deref(&self) -> &T {
            &self.0
        }
    }
}

#[allow(non_camel_case_types)]
mod ffi {
    use std::ffi::c_void;

    pub(crate) type pmu_notify_overflow = ();
    pub(crate) type pmu_notify_handler_t = unsafe fn(*mut c_void);

    pub(crate) unsafe fn pmn_call_handler(
        handler: pmu_notify_handler_t,
        _: &(),
        data: *mut c_void,
    ) {
        handler(data);
    }
}

const GFP: () = ();

/// A reader has interrupts off, and a writer interrupts every CPU.
static INTERRUPTS: RwLock<()> = RwLock::new(());

type IrqOff = RwLockReadGuard<'static, ()>;

fn wait_for_points() {
    drop(INTERRUPTS.write());
}

/// Counts its start and its end.
unsafe fn handler(steps: *mut c_void) {
    let steps = &*steps.cast::<AtomicU32>();
    steps.fetch_add(1, SeqCst);
    thread::sleep(Duration::from_millis(200));
    steps.fetch_add(1, SeqCst);
}

fn main() {
    for deferred in [false, true] {
        let steps = AtomicU32::new(0);
        // SAFETY: The handler takes an `AtomicU32`, which outlives the grant.
        let made = unsafe { Grant::new(handler, steps.as_ptr().cast(), deferred) };
        let (grant, callback) = made.unwrap();
        let call = || match &callback {
            Callback::Immediate(callback) => callback.call(&(), &INTERRUPTS.read().unwrap()),
            Callback::Deferred(callback) => callback.call(&()),
        };
        assert_eq!(matches!(callback, Callback::Deferred(_)), deferred);

        thread::scope(|scope| {
            scope.spawn(call);
            while steps.load(SeqCst) == 0 {
                yield_cpu();
            }
            drop(grant);
            assert_eq!(steps.load(SeqCst), 2, "a call outlasted its grant");
        });
        call();
        assert_eq!(steps.load(SeqCst), 2, "a call came after its grant");
    }
}
