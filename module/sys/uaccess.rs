// SPDX-License-Identifier: GPL-2.0

//! Copies to and from the calling process. Each may sleep on a page fault.

use crate::abi;
use core::{mem, ops::Range, sync::atomic::AtomicU64};
use kernel::prelude::*;

extern "C" {
    fn pmn_word_or_zero(from: usize) -> u64;
    fn pmn_put_word(to: usize, word: u64) -> i32;
    fn pmn_put_value(to: usize, count: u64, enabled: u64, running: u64, state: u64) -> i32;
    fn pmn_get_struct(to: *mut u8, size: usize, from: usize, user_size: usize) -> i32;
    fn pmn_put_bytes(to: usize, from: *const u8, size: usize) -> i32;
}

/// A type that can cross the border as bytes.
///
/// # Safety
///
/// It must have no padding, and every bit pattern must be valid for it.
pub(crate) unsafe trait Plain {}

macro_rules! plain {
    ($($type:ty),* $(,)?) => {$(
        // SAFETY: It is made of integers, and the ABI has no implicit padding.
        unsafe impl Plain for $type {}
    )*};
}

plain!(
    u8,
    u64,
    AtomicU64,
    abi::pmu_notify_budget,
    abi::pmu_notify_attach,
    abi::pmu_notify_bucket,
    abi::pmu_notify_call,
    abi::pmu_notify_config,
    abi::pmu_notify_event,
    abi::pmu_notify_info,
    abi::pmu_notify_marker_name,
    abi::pmu_notify_markers,
    abi::pmu_notify_period,
    abi::pmu_notify_region,
    abi::pmu_notify_result,
    abi::pmu_notify_stats,
    abi::pmu_notify_value,
);

/// An address in the calling process, which may be anything.
#[derive(Clone, Copy)]
pub(crate) struct User(usize);

#[inline(always)]
fn copied(status: i32) -> Result {
    if status == 0 {
        Ok(())
    } else {
        Err(EFAULT)
    }
}

impl User {
    #[inline(always)]
    pub(crate) fn new(address: u64) -> Self {
        Self(address as usize)
    }

    #[inline(always)]
    pub(crate) fn at(self, offset: usize) -> Self {
        Self(self.0.wrapping_add(offset))
    }

    /// Gives 0 for a word that cannot be read.
    #[inline(always)]
    pub(crate) fn word_or_zero(self) -> u64 {
        // SAFETY: The shim checks the address.
        unsafe { pmn_word_or_zero(self.0) }
    }

    #[inline(always)]
    pub(crate) fn get_word(self) -> Result<u64> {
        match self.word_or_zero() {
            0 => self.get(mem::size_of::<u64>()),
            word => Ok(word),
        }
    }

    #[inline(always)]
    pub(crate) fn put_word(self, word: u64) -> Result {
        // SAFETY: The shim checks the address.
        copied(unsafe { pmn_put_word(self.0, word) })
    }

    /// Fills `items` from `size` bytes, and pads with zeros. Bytes that do not fit must be zero,
    /// or the error is `E2BIG`.
    pub(crate) fn get_slice<T: Plain>(self, items: &mut [T], size: usize) -> Result {
        let room = mem::size_of_val(items);
        // SAFETY: `items` has `room` writable bytes, for which any values are valid.
        kernel::error::to_result(unsafe {
            pmn_get_struct(items.as_mut_ptr().cast(), room, self.0, size)
        })
    }

    /// Like `get_slice`, for a struct that grows at the end.
    pub(crate) fn get<T: Plain + Default>(self, size: usize) -> Result<T> {
        let mut item = T::default();
        self.get_slice(core::slice::from_mut(&mut item), size)?;
        Ok(item)
    }

    #[inline(always)]
    pub(crate) fn put_slice<T: Plain>(self, items: &[T]) -> Result {
        // SAFETY: `items` has that many readable bytes, and none is padding.
        copied(unsafe { pmn_put_bytes(self.0, items.as_ptr().cast(), mem::size_of_val(items)) })
    }

    #[inline(always)]
    pub(crate) fn put_value(self, value: abi::pmu_notify_value) -> Result {
        let (enabled, running) = (value.time_enabled, value.time_running);
        // SAFETY: The shim checks the address.
        copied(unsafe { pmn_put_value(self.0, value.count, enabled, running, value.state.into()) })
    }

    /// Writes these `bytes` of `item`, each to its place in the struct here.
    pub(crate) fn put_part<T: Plain>(self, item: &T, bytes: Range<usize>) -> Result {
        if bytes.is_empty() || bytes.end > mem::size_of::<T>() {
            return Err(EINVAL);
        }
        let start = core::ptr::from_ref(item).cast::<u8>();
        let from = start.wrapping_add(bytes.start);
        // SAFETY: We have just seen that those bytes lie within `item`, and none is padding.
        copied(unsafe { pmn_put_bytes(self.at(bytes.start).0, from, bytes.len()) })
    }
}
