// SPDX-License-Identifier: GPL-2.0

//! A vector on the stack, which costs nothing until it is filled.

use core::{
    mem::MaybeUninit,
    ops::{Deref, DerefMut},
    slice,
};

/// Up to `N` items.
///
/// # Invariants
///
/// `length <= N`, and the first `length` items are initialised.
pub(crate) struct Buffer<T: Copy, const N: usize> {
    length: usize,
    items: [MaybeUninit<T>; N],
}

impl<T: Copy, const N: usize> Buffer<T, N> {
    #[inline]
    pub(crate) fn new() -> Self {
        // From a struct literal, rustc makes a constant and zeroes all of it.
        let mut this = MaybeUninit::<Self>::uninit();
        // SAFETY: `length` lies within `this`, and is the only field that needs a value.
        // INVARIANT: It is empty.
        unsafe {
            (&raw mut (*this.as_mut_ptr()).length).write(0);
            this.assume_init()
        }
    }

    /// Returns false if it is full.
    #[inline]
    pub(crate) fn push(&mut self, item: T) -> bool {
        let Some(slot) = self.items.get_mut(self.length) else {
            return false;
        };
        slot.write(item);
        // INVARIANT: The item at the old length exists, and has just been written.
        self.length = self.length.wrapping_add(1);
        true
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.length = 0;
    }

    pub(crate) fn remove_first(&mut self, count: usize) {
        let count = count.min(self.length);
        self.copy_within(count.., 0);
        self.length = self.length.wrapping_sub(count);
    }

    /// Replaces the items with those that `write` puts in room for `N`.
    ///
    /// # Safety
    ///
    /// `write` must return how many items it has initialised, from the first on.
    pub(super) unsafe fn refill(&mut self, write: impl FnOnce(*mut T) -> usize) {
        // INVARIANT: The caller promises that so many are initialised.
        self.length = write(self.items.as_mut_ptr().cast()).min(N);
    }
}

impl<T: Copy, const N: usize> Deref for Buffer<T, N> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: The invariant has the first `length` items in the array, and initialised.
        unsafe { slice::from_raw_parts(self.items.as_ptr().cast(), self.length) }
    }
}

impl<T: Copy, const N: usize> DerefMut for Buffer<T, N> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: The invariant has the first `length` items in the array, and initialised.
        unsafe { slice::from_raw_parts_mut(self.items.as_mut_ptr().cast(), self.length) }
    }
}
