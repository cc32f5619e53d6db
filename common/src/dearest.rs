// SPDX-License-Identifier: MIT OR Apache-2.0

//! Keeps the items with the greatest values, for one writer and any number of readers, with no lock.

use super::atomic::{
    fence, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

/// An entry starts with a sequence number, which is odd while it changes, and a rank.
pub const HEADER_WORDS: usize = 2;

/// A reader that loses so many races in a row leaves the entry out: it is being replaced.
const TRIES: usize = 4;

/// Orders values as they are ordered. An empty entry has 0, so `i64::MIN` is never kept.
pub fn rank(value: i64) -> u64 {
    value as u64 ^ (1 << 63)
}

/// A view of some entries of `N` words. Zeroed memory is empty.
#[derive(Clone, Copy)]
pub struct Dearest<'a, const N: usize> {
    /// The least of the entries' ranks.
    pub floor: &'a AtomicU64,
    pub entries: &'a [[AtomicU64; N]],
}

impl<const N: usize> Dearest<'_, N> {
    /// If `rank` is above the floor, has `fill` write an item in place of the cheapest.
    pub fn offer(self, rank: u64, fill: impl FnOnce(&[AtomicU64])) {
        let rank_of = |entry: &&[AtomicU64; N]| entry[1].load(Relaxed);
        let cheapest = self.entries.iter().min_by_key(rank_of);
        let Some(entry) = cheapest.filter(|entry| rank_of(entry) < rank) else {
            return;
        };
        let sequence = entry[0].load(Relaxed);
        entry[0].store(sequence.wrapping_add(1), Relaxed);
        fence(Release);
        entry[1].store(rank, Relaxed);
        fill(&entry[HEADER_WORDS..]);
        entry[0].store(sequence.wrapping_add(2), Release);
        let floor = self.entries.iter().map(|entry| rank_of(&entry)).min();
        self.floor.store(floor.unwrap_or(0), Relaxed);
    }
}

/// Copies an entry's item, whole, and gives its rank. `None` if it is empty.
pub fn read<const N: usize>(entry: &[AtomicU64; N], item: &mut [u64]) -> Option<u64> {
    let whole = (0..TRIES).find_map(|_| {
        let (sequence, rank) = (entry[0].load(Acquire), entry[1].load(Relaxed));
        for (to, from) in item.iter_mut().zip(&entry[HEADER_WORDS..]) {
            *to = from.load(Relaxed);
        }
        fence(Acquire);
        (sequence % 2 == 0 && entry[0].load(Relaxed) == sequence).then_some(rank)
    });
    whole.filter(|rank| *rank != 0)
}
