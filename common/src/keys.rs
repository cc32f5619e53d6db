// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gives each distinct key a number, for any number of users at once and with no lock.
//!
//! A user takes the next number, writes the key there, and only then shows the number in a slot of
//! an open hash table. So nobody waits for anybody, even in an NMI. The loser of a race for one key
//! uses the winner's number, and its own stays without a key.

use super::atomic::{
    AtomicU64,
    Ordering::{AcqRel, Acquire, Relaxed},
};
use core::ops::Deref;

/// The most keys that a table can hold.
pub const MAX_KEYS: usize = 1 << 20;

/// A table of keys of `N` words, in the memory that `S` and `K` own. Zeroed memory is empty.
pub struct Keys<S, K, const N: usize> {
    /// Each is 0, or one more than a number. At most half are taken.
    slots: S,
    keys: K,
    next: AtomicU64,
}

/// The slots that so many keys need: a power of two.
pub fn slots_for(keys: usize) -> usize {
    (keys.min(MAX_KEYS) * 2).next_power_of_two()
}

impl<S, K, const N: usize> Keys<S, K, N>
where
    S: Deref<Target = [[AtomicU64; 1]]>,
    K: Deref<Target = [[AtomicU64; N]]>,
{
    /// `slots` must be as long as [`slots_for`] says for the length of `keys`.
    pub fn new(slots: S, keys: K) -> Self {
        let next = AtomicU64::new(0);
        Self { slots, keys, next }
    }

    /// How many keys it has room for. Their numbers are below this.
    pub fn capacity(&self) -> usize {
        self.keys.len()
    }

    #[inline]
    fn hash(key: [u64; N]) -> usize {
        let mix = |hash: u64, word: u64| {
            (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        (key.into_iter().fold(0, mix) >> 40) as usize
    }

    #[inline]
    fn key(&self, number: usize) -> Option<[u64; N]> {
        let words = self.keys.get(number)?;
        Some(core::array::from_fn(|at| words[at].load(Relaxed)))
    }

    #[inline]
    fn slot(&self, place: usize) -> Option<&AtomicU64> {
        let [slot] = self.slots.get(place & self.slots.len().wrapping_sub(1))?;
        Some(slot)
    }

    /// The number that a slot shows, if it is that of `key`.
    #[inline]
    fn check(&self, shown: u64, key: [u64; N]) -> Option<usize> {
        let number = (shown as usize).wrapping_sub(1);
        let same = |(word, wanted): (&AtomicU64, u64)| word.load(Relaxed) == wanted;
        self.keys
            .get(number)?
            .iter()
            .zip(key)
            .all(same)
            .then_some(number)
    }

    /// The key's number or, if it has none, the first free place on its way.
    #[inline]
    fn find(&self, key: [u64; N]) -> Result<usize, usize> {
        let mut place = Self::hash(key);
        loop {
            let shown = self.slot(place).map_or(0, |slot| slot.load(Acquire));
            match self.check(shown, key) {
                Some(number) => return Ok(number),
                None if shown == 0 => return Err(place),
                None => place = place.wrapping_add(1),
            }
        }
    }

    /// The key's number, which it gets now if it is new. `None` if there is no room for it.
    #[inline]
    pub fn number(&self, key: [u64; N]) -> Option<usize> {
        self.find(key)
            .map_or_else(|place| self.add(key, place), Some)
    }

    #[cold]
    fn add(&self, key: [u64; N], mut place: usize) -> Option<usize> {
        // Only look at a table that is full, so that its line stays shared.
        self.keys.get(self.next.load(Relaxed) as usize)?;
        let number = self.next.fetch_add(1, Relaxed);
        for (word, value) in self.keys.get(number as usize)?.iter().zip(key) {
            word.store(value, Relaxed);
        }
        loop {
            let slot = self.slot(place)?;
            match slot.compare_exchange(0, number.wrapping_add(1), AcqRel, Acquire) {
                Ok(_) => return Some(number as usize),
                Err(shown) => match self.check(shown, key) {
                    Some(winner) => return Some(winner),
                    None => place = place.wrapping_add(1),
                },
            }
        }
    }

    /// The key that has this number.
    pub fn get(&self, number: usize) -> Option<[u64; N]> {
        self.key(number).filter(|key| self.find(*key) == Ok(number))
    }

    /// Each number that has a key, in ascending order, with that key.
    pub fn iter(&self) -> impl Iterator<Item = (usize, [u64; N])> + '_ {
        let given = (self.next.load(Relaxed) as usize).min(self.capacity());
        (0..given).filter_map(|number| Some((number, self.get(number)?)))
    }

    /// Forgets every key. Nobody else may use it meanwhile.
    pub fn clear(&self) {
        self.slots.iter().for_each(|[slot]| slot.store(0, Relaxed));
        self.next.store(0, Relaxed);
    }
}
