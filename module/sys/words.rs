// SPDX-License-Identifier: GPL-2.0

//! Large tables of atomic words.

use super::checked;
use core::{ops::Deref, ptr::NonNull, slice, sync::atomic::AtomicU64};
use kernel::prelude::*;

unsafe extern "C" {
    safe fn pmn_words_new(size: usize, cpu: i32) -> *mut AtomicU64;
}

/// Rows of `N` zeroed words, in cache lines of their own.
///
/// # Invariants
///
/// `start` came from `pmn_words_new`, with room for `rows` rows.
pub(crate) struct Words<const N: usize> {
    start: NonNull<AtomicU64>,
    rows: usize,
}

// SAFETY: The memory is only used as atomics, and any thread may free it.
unsafe impl<const N: usize> Send for Words<N> {}
// SAFETY: As above.
unsafe impl<const N: usize> Sync for Words<N> {}

impl<const N: usize> Words<N> {
    /// The memory is near `cpu`, if one is given.
    pub(crate) fn new(rows: usize, cpu: Option<usize>) -> Result<Self> {
        let size = rows.max(1).checked_mul(N * 8).ok_or(ENOMEM)?;
        let cpu = cpu.filter(|cpu| super::cpu_possible(*cpu));
        let start = checked(pmn_words_new(size, cpu.map_or(-1, |cpu| cpu as i32)))?;
        Ok(Self { start, rows })
    }
}

impl<const N: usize> Deref for Words<N> {
    type Target = [[AtomicU64; N]];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        // SAFETY: By the invariant; the memory was zeroed, and is only used as atomics.
        unsafe { slice::from_raw_parts(self.start.as_ptr().cast(), self.rows) }
    }
}

impl<const N: usize> Drop for Words<N> {
    fn drop(&mut self) {
        // SAFETY: By the invariant, it came from `kvzalloc_node`.
        unsafe { kernel::bindings::kvfree(self.start.as_ptr().cast()) };
    }
}

/// [`Words`] whose number of rows is in the type, so that an index needs no check.
///
/// # Invariants
///
/// It has `ROWS` rows.
pub(crate) struct Grid<const ROWS: usize, const N: usize>(Words<N>);

impl<const ROWS: usize, const N: usize> Grid<ROWS, N> {
    pub(crate) fn new(cpu: usize) -> Result<Self> {
        Words::new(ROWS, Some(cpu)).map(Self)
    }
}

impl<const ROWS: usize, const N: usize> Deref for Grid<ROWS, N> {
    type Target = [[AtomicU64; N]; ROWS];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        // SAFETY: By the invariant, and as for `Words`.
        unsafe { self.0.start.cast().as_ref() }
    }
}
