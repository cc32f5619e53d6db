// SPDX-License-Identifier: GPL-2.0

//! Copies to and from the calling process. All but `peek` may sleep on a page fault.

use super::ffi;
use crate::abi;
use core::{mem, ops::Range, sync::atomic::AtomicU64};
use kernel::{bindings::copy_to_user, prelude::*};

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
    abi::pmu_notify_cost,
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

/// Anything but 0 is a fault, be it an errno or the bytes that are left.
#[inline]
fn copied<T: Default + PartialEq>(status: T) -> Result {
    if status == T::default() {
        Ok(())
    } else {
        Err(EFAULT)
    }
}

impl User {
    #[inline]
    pub(crate) fn new(address: u64) -> Self {
        Self(address as usize)
    }

    #[inline]
    pub(crate) fn at(self, offset: usize) -> Self {
        Self(self.0.wrapping_add(offset))
    }

    #[inline]
    fn pointer<T>(self) -> *mut T {
        self.0 as *mut T
    }

    /// Reads what is in memory, without a fault. Safe in NMI.
    #[inline]
    pub(super) fn peek<const N: usize>(self) -> Option<[u64; N]> {
        let mut words = [0; N];
        // SAFETY: The shim checks the address, and writes at most `N` words.
        unsafe { ffi::pmn_peek_words(words.as_mut_ptr(), self.pointer(), N) }.then_some(words)
    }

    /// Gives 0 for a word that cannot be read.
    #[inline]
    pub(crate) fn word_or_zero(self) -> u64 {
        // SAFETY: The shim checks the address.
        unsafe { ffi::pmn_word_or_zero(self.pointer()) }
    }

    #[inline]
    pub(crate) fn get_word(self) -> Result<u64> {
        match self.word_or_zero() {
            0 => self.get(mem::size_of::<u64>()),
            word => Ok(word),
        }
    }

    #[inline]
    pub(crate) fn put_word(self, word: u64) -> Result {
        // SAFETY: The shim checks the address.
        copied(unsafe { ffi::pmn_put_word(self.pointer(), word) })
    }

    /// Fills `items` from `size` bytes, and pads with zeros. Bytes that do not fit must be zero,
    /// or the error is `E2BIG`.
    pub(crate) fn get_slice<T: Plain>(self, items: &mut [T], size: usize) -> Result {
        let room = mem::size_of_val(items);
        // SAFETY: `items` has `room` writable bytes, for which any values are valid.
        kernel::error::to_result(unsafe {
            ffi::pmn_get_struct(items.as_mut_ptr().cast(), room, self.pointer(), size)
        })
    }

    /// Like `get_slice`, for a struct that grows at the end.
    pub(crate) fn get<T: Plain + Default>(self, size: usize) -> Result<T> {
        let mut item = T::default();
        self.get_slice(core::slice::from_mut(&mut item), size)?;
        Ok(item)
    }

    #[inline]
    pub(crate) fn put_slice<T: Plain>(self, items: &[T]) -> Result {
        // SAFETY: `items` has that many readable bytes, and none is padding.
        copied(unsafe {
            copy_to_user(
                self.pointer(),
                items.as_ptr().cast(),
                mem::size_of_val(items),
            )
        })
    }

    #[inline]
    pub(crate) fn put_value(self, value: abi::pmu_notify_value) -> Result {
        let (enabled, running) = (value.time_enabled, value.time_running);
        // SAFETY: The shim checks the address.
        copied(unsafe {
            ffi::pmn_put_value(
                self.pointer(),
                value.count,
                enabled,
                running,
                value.state.into(),
            )
        })
    }

    /// Writes these `bytes` of `item`, each to its place in the struct here.
    pub(crate) fn put_part<T: Plain>(self, item: &T, bytes: Range<usize>) -> Result {
        if bytes.is_empty() || bytes.end > mem::size_of::<T>() {
            return Err(EINVAL);
        }
        let start = core::ptr::from_ref(item).cast::<u8>();
        let from = start.wrapping_add(bytes.start);
        // SAFETY: We have just seen that those bytes lie within `item`, and none is padding.
        copied(unsafe { copy_to_user(self.at(bytes.start).pointer(), from.cast(), bytes.len()) })
    }
}
