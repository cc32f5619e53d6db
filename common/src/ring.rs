// SPDX-License-Identifier: MIT OR Apache-2.0

//! The ring protocol: typed records, one reader, no lock.
//!
//! ```text
//!         tail                head             reserved
//!   ... ---+-------------------+------------------+--- ...
//!    free  |  the reader's     |  being written   |  free
//! ```
//!
//! Positions count bytes and never go back. Records do not wrap: a PAD record fills the end.
//!
//! Only one CPU writes at a time, but an NMI can interrupt a writer and write too. Writers
//! therefore nest, and the outermost publishes for them all. The reader owns the tail and may set
//! it to anything; a wild tail harms only the reader.

use super::abi;
use super::atomic::{
    compiler_fence, fence, AtomicU64,
    Ordering::{Acquire, Relaxed, Release, SeqCst},
};

/// Bytes in a word, the unit of a record's size.
pub const WORD: usize = 8;

const LOST_WORDS: usize = 2;

/// Words that ordinary records leave free, so that a last LOST record fits, with its padding.
const SLACK_WORDS: usize = 2 * LOST_WORDS - 1;

/// The memory that a ring's writer and reader share.
pub trait Memory {
    /// Where the published records end.
    fn head(&self) -> &AtomicU64;
    /// Where the unread records start.
    fn tail(&self) -> &AtomicU64;
    /// The records. The length is a power of two.
    fn data(&self) -> &[AtomicU64];

    /// A compare-and-swap of one of the writer's own words, for which only its CPU's NMIs compete.
    #[inline]
    fn exchange(word: &AtomicU64, old: u64, new: u64) -> bool {
        word.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
    }
}

/// Joins two 32-bit fields into the word that holds them in that order.
#[inline]
pub const fn pair(first: u32, second: u32) -> u64 {
    first as u64 | ((second as u64) << 32)
}

/// The first word of a record of `words` words.
#[inline]
pub const fn header(kind: u32, words: usize, flags: u32, index: u16) -> u64 {
    let size = words.wrapping_mul(WORD) as u32;
    pair(kind | (size << 16), flags | ((index as u32) << 16))
}

/// Takes the first word of a record apart.
#[inline]
pub const fn parse_header(word: u64) -> abi::pmu_notify_record {
    abi::pmu_notify_record {
        type_: word as u16,
        size: (word >> 16) as u16,
        flags: (word >> 32) as u16,
        index: (word >> 48) as u16,
    }
}

const _: () = assert!(
    cfg!(target_endian = "little"),
    "words are packed for little-endian machines"
);

/// Copies `words` to the start of `record`, and returns what is left of it.
#[inline]
pub fn fill<'a>(record: &'a [AtomicU64], words: &[u64]) -> &'a [AtomicU64] {
    for (slot, word) in record.iter().zip(words) {
        slot.store(*word, Relaxed);
    }
    record.get(words.len()..).unwrap_or_default()
}

/// What became of a record.
#[must_use]
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    /// It is in the ring.
    pub written: bool,
    /// The reader needs a wake-up.
    pub wake: bool,
}

/// The writing end, which keeps its own copy of everything but the tail.
pub struct Writer<M> {
    memory: M,
    reserved: AtomicU64,
    /// How many writers are under way.
    nesting: AtomicU64,
    /// Dropped records that no LOST record stands for yet.
    unreported: AtomicU64,
    /// The head at the last wake-up, and the tail at that moment.
    announced: AtomicU64,
    announced_tail: AtomicU64,
    watermark: u64,
}

impl<M: Memory> Writer<M> {
    /// Writes to zeroed `memory`, and asks for a wake-up every `watermark` bytes.
    pub fn new(memory: M, watermark: u64) -> Self {
        Self {
            memory,
            reserved: AtomicU64::new(0),
            nesting: AtomicU64::new(0),
            unreported: AtomicU64::new(0),
            announced: AtomicU64::new(0),
            announced_tail: AtomicU64::new(0),
            watermark: watermark.max(1),
        }
    }

    /// The shared memory.
    pub fn memory(&self) -> &M {
        &self.memory
    }

    /// Adds a record of `words` words, which `write` must fill, header included. If there is no
    /// room, a LOST record will stand for it.
    #[inline]
    pub fn write(&self, words: usize, write: impl FnOnce(&[AtomicU64])) -> Receipt {
        let outer = self.enter();
        let record = match self.unreported.load(Relaxed) {
            0 => self.reserve(words, SLACK_WORDS),
            // The compiler then knows the length either way.
            _ => self
                .reserve_after_gap(words, SLACK_WORDS)
                .and_then(|record| record.get(..words)),
        };
        let Some(record) = record else {
            return self.drop_record(outer);
        };
        write(record);
        Receipt {
            written: true,
            wake: self.leave(outer, self.watermark),
        }
    }

    /// Marks a gap at the end, and makes every record ready. Returns whether to wake the reader.
    pub fn flush(&self) -> bool {
        let outer = self.enter();
        self.reserve_after_gap(0, 0);
        self.leave(outer, 1)
    }

    /// Whether the reader has yet to read something that it was woken for.
    pub fn is_ready(&self) -> bool {
        // Pairs with the fence in `announce`: either we see its head, or it sees the new tail.
        fence(SeqCst);
        self.memory.tail().load(Relaxed) < self.announced.load(Relaxed)
    }

    /// Returns how many writers this one interrupted.
    #[inline]
    fn enter(&self) -> u64 {
        // A writer that comes between the load and the store puts the old value back.
        let outer = self.nesting.load(Relaxed);
        self.nesting.store(outer.wrapping_add(1), Relaxed);
        compiler_fence(SeqCst);
        outer
    }

    /// Publishes if no writer was interrupted. Returns whether to wake the reader.
    #[inline]
    fn leave(&self, outer: u64, watermark: u64) -> bool {
        compiler_fence(SeqCst);
        if outer != 0 {
            self.nesting.store(outer, Relaxed);
            return false;
        }
        let mut wake = false;
        loop {
            let head = self.reserved.load(Relaxed);
            self.memory.head().store(head, Release);
            if head.wrapping_sub(self.announced.load(Relaxed)) >= watermark {
                wake |= self.announce(head);
            }
            compiler_fence(SeqCst);
            self.nesting.store(0, Relaxed);
            compiler_fence(SeqCst);
            // A writer that came after our load of `reserved` has left its record to us.
            if self.reserved.load(Relaxed) == head {
                return wake;
            }
            self.enter();
        }
    }

    /// Returns false if the reader has not yet acted on the last wake-up, and so needs no other.
    #[cold]
    #[inline(never)]
    fn announce(&self, head: u64) -> bool {
        let previous = self.announced.swap(head, Relaxed);
        fence(SeqCst);
        let tail = self.memory.tail().load(Relaxed);
        // A tail beyond the head must not earn a wake-up for each record: one can cause the next.
        self.announced_tail.swap(tail, Relaxed) != tail || (previous..=head).contains(&tail)
    }

    /// A full ring wakes the reader even below the watermark, which it can no longer reach.
    #[cold]
    fn drop_record(&self, outer: u64) -> Receipt {
        self.unreported.fetch_add(1, Relaxed);
        Receipt {
            written: false,
            wake: self.leave(outer, 1),
        }
    }

    /// Claims `words` words at `head`. Gives `None` unless `slack` more are free behind them, and
    /// false if another writer has come between.
    #[inline]
    fn claim(&self, head: u64, words: usize, slack: usize) -> Option<bool> {
        let size = self.memory.data().len().wrapping_mul(WORD) as u64;
        let limit = self.memory.tail().load(Acquire).wrapping_add(size);
        let end = head.wrapping_add(words.wrapping_mul(WORD) as u64);
        let fits = end.wrapping_add(slack.wrapping_mul(WORD) as u64) <= limit;
        fits.then(|| M::exchange(&self.reserved, head, end))
    }

    /// Claims `words` contiguous words, if `slack` more are free behind them.
    #[inline]
    fn reserve(&self, words: usize, slack: usize) -> Option<&[AtomicU64]> {
        loop {
            let (head, data) = (self.reserved.load(Relaxed), self.memory.data());
            let at = (head as usize / WORD) & data.len().wrapping_sub(1);
            match data.get(at..at.wrapping_add(words)) {
                Some(record) if self.claim(head, words, slack)? => return Some(record),
                Some(_) => {}
                None => self.pad(head, at, words.wrapping_add(slack))?,
            }
        }
    }

    /// Tries to fill the data from `at` to its end. Gives `None` unless `wanted` more words are free.
    #[cold]
    fn pad(&self, head: u64, at: usize, wanted: usize) -> Option<()> {
        let rest = self.memory.data().get(at..)?;
        if self.claim(head, rest.len(), wanted)? {
            fill(
                rest,
                &[header(abi::PMU_NOTIFY_RECORD_PAD, rest.len(), 0, 0)],
            );
        }
        Some(())
    }

    /// Like `reserve`, but first writes the LOST record that is owed.
    #[cold]
    fn reserve_after_gap(&self, words: usize, slack: usize) -> Option<&[AtomicU64]> {
        let lost = self.unreported.swap(0, Relaxed);
        if lost == 0 {
            return self.reserve(words, slack);
        }
        let Some(both) = self.reserve(words.wrapping_add(LOST_WORDS), slack) else {
            self.unreported.fetch_add(lost, Relaxed);
            return None;
        };
        let first = header(abi::PMU_NOTIFY_RECORD_LOST, LOST_WORDS, 0, 0);
        Some(fill(both, &[first, lost]))
    }
}

/// The tail does not lie at the start of an unread record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadTail;

/// One pass over the records that were published when it began.
pub struct Reader<'a, M> {
    memory: &'a M,
    position: u64,
    head: u64,
}

impl<'a, M: Memory> Reader<'a, M> {
    /// Starts at the tail.
    pub fn new(memory: &'a M) -> Result<Self, BadTail> {
        let position = memory.tail().load(Relaxed);
        let head = memory.head().load(Acquire);
        let size = memory.data().len().wrapping_mul(WORD) as u64;
        if head.wrapping_sub(position) > size || position % WORD as u64 != 0 {
            return Err(BadTail);
        }
        Ok(Self {
            memory,
            position,
            head,
        })
    }

    /// The next record, header included, without moving past it. Padding is left out.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<&'a [AtomicU64]>, BadTail> {
        let data = self.memory.data();
        while self.position < self.head {
            let at = (self.position as usize / WORD) & data.len().wrapping_sub(1);
            let rest = data.get(at..).ok_or(BadTail)?;
            let first = parse_header(rest.first().ok_or(BadTail)?.load(Relaxed));
            let record = rest.get(..usize::from(first.size) / WORD).ok_or(BadTail)?;
            if record.is_empty() {
                return Err(BadTail);
            }
            if u32::from(first.type_) != abi::PMU_NOTIFY_RECORD_PAD {
                return Ok(Some(record));
            }
            self.advance(record);
        }
        Ok(None)
    }

    /// Moves past `record`, which `peek` returned last.
    #[inline]
    pub fn advance(&mut self, record: &[AtomicU64]) {
        let size = record.len().wrapping_mul(WORD) as u64;
        self.position = self.position.wrapping_add(size);
    }

    /// Gives the records passed back to the writer, and returns whether more wait.
    ///
    /// A reader that relies on edges (an eventfd, `O_ASYNC`, `EPOLLET`) must go on until none do.
    pub fn finish(self) -> bool {
        self.memory.tail().store(self.position, Release);
        // Pairs with the fence in `announce`: either we see its head, or it sees this tail.
        fence(SeqCst);
        self.memory.head().load(Relaxed) != self.position
    }
}
