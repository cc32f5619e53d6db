// SPDX-License-Identifier: GPL-2.0

//! The kernel's stack, without the frames of whatever is looking at it. Safe in NMI.

use super::{ffi, Buffer, Exit};

/// Replaces `frames` with the stack from `ip` outwards. Returns whether it is whole.
///
/// The unwinder may show `ip` up to `slack` bytes off, or show `stand_in` in its place.
pub(super) fn from<const N: usize>(
    ip: u64,
    slack: u64,
    stand_in: impl FnOnce() -> u64,
    frames: &mut Buffer<u64, N>,
) -> bool {
    // SAFETY: The kernel writes at most `N` frames, and returns how many.
    unsafe {
        frames.refill(|room| match cfg!(CONFIG_STACKTRACE) {
            true => ffi::stack_trace_save(room.cast(), N as u32, 0) as usize,
            false => 0,
        })
    };
    let whole = frames.len() < N;
    let find = |ip: u64| frames.iter().position(|frame| frame.abs_diff(ip) <= slack);
    let Some(start) = find(ip).or_else(|| find(stand_in())) else {
        frames.clear();
        frames.push(ip);
        return false;
    };
    frames.remove_first(start);
    if let Some(first) = frames.first_mut() {
        *first = ip;
    }
    whole
}

impl Exit {
    /// Replaces `frames` with the kernel's stack, from `ip` outwards. Returns whether it is whole.
    pub(crate) fn kernel_stack<const N: usize>(&self, frames: &mut Buffer<u64, N>) -> bool {
        /// A trap shows the end of its instruction.
        const SLACK: u64 = 15;
        match self.0.frame {
            0 => from(self.ip(), SLACK, || 0, frames),
            frame => {
                // SAFETY: By the invariant of `Exit`, the frame lies further up this stack.
                let trampoline = unsafe { ffi::pmn_address_below(frame) };
                // The unwinder shows that in place of the caller.
                let whole = from(trampoline, 0, || 0, frames);
                frames
                    .iter_mut()
                    .take(1)
                    .for_each(|first| *first = self.ip());
                whole
            }
        }
    }
}
