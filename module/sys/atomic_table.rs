// SPDX-License-Identifier: GPL-2.0

//! Large tables of atomic words.

use super::{checked, ffi, pages_available, PAGE_SIZE};
use core::{
    ops::Deref,
    ptr::NonNull,
    slice,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};
use kernel::prelude::*;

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
        if size / PAGE_SIZE >= pages_available() / 2 {
            return Err(ENOMEM);
        }
        // SAFETY: The CPU is a possible one, or -1.
        let start = unsafe { ffi::pmn_words_new(size, cpu.map_or(-1, |cpu| cpu as i32)) };
        let start = checked(start)?.cast();
        // INVARIANT: The size was that of `rows` rows, or more.
        Ok(Self { start, rows })
    }

    /// Zeroes every word. May sleep.
    pub(crate) fn clear(&self) {
        for words in self.as_flattened().chunks(PAGE_SIZE) {
            words.iter().for_each(|word| word.store(0, Relaxed));
            super::yield_cpu();
        }
    }
}

impl<const N: usize> Deref for Words<N> {
    type Target = [[AtomicU64; N]];

    #[inline]
    fn deref(&self) -> &Self::Target {
        // SAFETY: The invariant gives room for the rows, which were zeroed and are used as atomics.
        unsafe { slice::from_raw_parts(self.start.as_ptr().cast(), self.rows) }
    }
}

impl<const N: usize> Drop for Words<N> {
    fn drop(&mut self) {
        // SAFETY: The invariant has it from `kvzalloc_node`.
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
        // INVARIANT: It is made with that many.
        Words::new(ROWS, Some(cpu)).map(Self)
    }
}

impl<const ROWS: usize, const N: usize> Deref for Grid<ROWS, N> {
    type Target = [[AtomicU64; N]; ROWS];

    #[inline]
    fn deref(&self) -> &Self::Target {
        // SAFETY: The invariants give room for `ROWS` rows, zeroed and used as atomics.
        unsafe { self.0.start.cast().as_ref() }
    }
}
