// SPDX-License-Identifier: MIT OR Apache-2.0

//! Immediate handlers and signals, from perf's traps.
//!
//! Only `attr.sigtrap` signals the very thread that overflowed, however new that is. Its signal is
//! always SIGTRAP, so any other is sent from that one's handler, and arrives as it returns.

use std::ffi::c_int;
use std::sync::Arc;

use super::immediate::{Notification, Registration};
use super::signals::Wish;
use crate::abi;
use crate::backend::{Due, Perf};
use crate::error::Result;
use crate::layout::Layout;
use crate::signal::{block_until_return, would_wait, TimerSignal};
use crate::thread::thread_id;

/// The signal that the module would have sent.
#[inline]
fn signal_for(due: Due, signal: c_int, id: u32) -> TimerSignal {
    let overrun = (due.overflows - 1).try_into().unwrap_or(u32::MAX);
    let mut info = TimerSignal::new(signal, id, overrun, due.place.ip as usize);
    info.errno = abi::PMU_NOTIFY_SI_MAGIC
        | (due.place.flags << abi::PMU_NOTIFY_SI_FLAGS_SHIFT)
        | due.counter as u32;
    info
}

fn register(
    layout: Arc<Layout>,
    on_trap: impl Fn(&Notification<'_>) + Send + Sync + 'static,
) -> Result<Registration> {
    let wish = Wish {
        signal: Some(libc::SIGTRAP),
        thread_stack: false,
    };
    Registration::new(wish, layout, on_trap).inspect(|registration| registration.hear_traps(true))
}

/// Calls `handler` within each trap.
pub(crate) fn calling(
    perf: &Arc<Perf>,
    layout: Arc<Layout>,
    handler: impl Fn(&Notification<'_>) + Send + Sync + 'static,
) -> Result<Registration> {
    // A call that is left leaks this closure, which must not keep the descriptors open.
    let perf = Arc::downgrade(perf);
    register(layout, move |trap| {
        let take = || perf.upgrade()?.take_due(!trap.came_blocked());
        while let Some((due, more)) = take() {
            handler(&trap.telling(&signal_for(due, libc::SIGTRAP, 0)));
            if !more {
                break;
            }
            // The handler may have changed the mask.
            block_until_return();
        }
    })
}

/// Sends `signal` after each trap.
pub(crate) fn relaying(
    perf: Arc<Perf>,
    layout: Arc<Layout>,
    signal: c_int,
    id: u32,
) -> Result<Registration> {
    register(layout, move |trap| {
        // SAFETY: it is the context of the running handler.
        let must_wait = || unsafe { would_wait(signal, trap.context().cast()) };
        let is_listening = || !trap.came_blocked() && !must_wait();
        while let Some((due, more)) = perf.take_due(is_listening()) {
            if signal_for(due, signal, id).send(thread_id()).is_err() {
                perf.lose(due);
            }
            if !more {
                break;
            }
        }
    })
}
