// SPDX-License-Identifier: GPL-2.0

//! A monitor's rings: their memory, and the ways to read them. `common/src/ring.rs` has the protocol.
//!
//! ```text
//!   read-only:  | header | data ... | header | data ... |
//!   writable:   | tail | tail |      (a cache line each)
//! ```

use crate::{
    abi,
    common::ring::{self, Memory as _, Reader, Writer},
    config::Config,
    delivery::waker::Waker,
    support::{
        quota::{Charge, Ledger},
        refusal::Outcome,
    },
    sys::{self, mutex, Area, IrqOff, Mapping, Mutex, Shared, User, Word, GFP, PAGE_SIZE},
};
use core::{
    mem::size_of_val,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};
use kernel::{prelude::*, sync::Arc};

/// The room before a ring's data, whatever the size of a page.
const HEADER_SIZE: usize = 4096;
const TAIL_STRIDE: usize = 128;
const CLOCK_MONOTONIC: u32 = 1;

struct Memory {
    head: Word,
    tail: Word,
    data: Area,
}

impl ring::Memory for Memory {
    #[inline]
    fn head(&self) -> &AtomicU64 {
        &self.head
    }

    #[inline]
    fn tail(&self) -> &AtomicU64 {
        &self.tail
    }

    #[inline]
    fn data(&self) -> &[AtomicU64] {
        &self.data
    }

    #[inline]
    fn exchange(word: &AtomicU64, old: u64, new: u64) -> bool {
        sys::local::exchange(word, old, new)
    }
}

/// The ring of one lane. Aligned, because each CPU writes its own.
#[repr(align(64))]
pub(crate) struct Ring {
    writer: Writer<Memory>,
    waker: Arc<Waker>,
    lane: usize,
}

impl Ring {
    /// Adds a record of `words` words, or returns false if there is no room. Safe in NMI.
    ///
    /// Only the CPU that is in this ring's lane may call it.
    #[inline]
    pub(crate) fn write(&self, words: usize, _: &IrqOff, fill: impl FnOnce(&[AtomicU64])) -> bool {
        let receipt = self.writer.write(words, fill);
        if receipt.wake {
            self.waker.wake(self.lane);
        }
        receipt.written
    }

    pub(super) fn lane(&self) -> usize {
        self.lane
    }

    fn has_data(&self) -> bool {
        let memory = self.writer.memory();
        memory.head().load(Relaxed) != memory.tail().load(Relaxed)
    }

    /// Copies whole records to `to`, behind the `done` bytes that are there, up to `size`.
    fn read(&self, to: User, size: usize, done: &mut usize) -> Result {
        let mut reader = Reader::new(self.writer.memory()).map_err(|_| EIO)?;
        let mut copy = || {
            while let Some(record) = reader.peek().map_err(|_| EIO)? {
                let end = done.saturating_add(size_of_val(record));
                if end > size {
                    return Err(EINVAL);
                }
                to.at(*done).put_slice(record)?;
                *done = end;
                reader.advance(record);
                sys::yield_cpu();
            }
            Ok(())
        };
        let result = copy();
        reader.finish();
        result
    }
}

pub(crate) struct Rings {
    by_lane: KVVec<Option<Arc<Ring>>>,
    data: Area,
    tails: Area,
    stride: usize,
    /// The lane that the next `read` starts with, so that a busy one starves no other.
    next: Mutex<usize>,
    _charge: Charge,
}

impl Rings {
    pub(crate) fn new(config: &Config, waker: &Arc<Waker>, ledger: &Arc<Ledger>) -> Outcome<Self> {
        let target = &config.target;
        let count = (0..target.lanes())
            .filter(|lane| target.uses_lane(*lane))
            .count();
        let stride = config.ring_size.saturating_add(HEADER_SIZE);
        let data_size = stride.saturating_mul(count).next_multiple_of(PAGE_SIZE);
        let tails_size = TAIL_STRIDE
            .saturating_mul(count)
            .next_multiple_of(PAGE_SIZE);
        let charge = Ledger::charge_rings(ledger, data_size.saturating_add(tails_size))?;
        let (data, tails) = (Area::new(data_size)?, Area::new(tails_size)?);

        let mut places = (0..data_size)
            .step_by(stride)
            .zip((0..tails_size).step_by(TAIL_STRIDE));
        let by_lane = sys::table(target.lanes(), |lane| {
            if !target.uses_lane(lane) {
                return Ok(None);
            }
            let (start, tail) = places.next().ok_or(EINVAL)?;
            let own = data.part(start, stride)?;
            let cpu = if target.is_thread() {
                u32::MAX
            } else {
                lane as u32
            };
            // A `struct pmu_notify_ring`.
            let (offset, size) = (HEADER_SIZE as u64, config.ring_size as u64);
            ring::fill(
                &own,
                &[
                    0,
                    offset,
                    size,
                    tail as u64,
                    ring::pair(cpu, CLOCK_MONOTONIC),
                ],
            );

            let memory = Memory {
                head: own.word(0)?,
                tail: tails.word(tail)?,
                data: own.part(HEADER_SIZE, config.ring_size)?,
            };
            let ring = Ring {
                writer: Writer::new(memory, config.watermark as u64),
                waker: waker.clone(),
                lane,
            };
            Ok(Some(Arc::new(ring, GFP)?))
        })?;

        Ok(Self {
            by_lane,
            data,
            tails,
            stride,
            next: mutex!(0)?,
            _charge: charge,
        })
    }

    #[inline]
    pub(crate) fn of_lane(&self, lane: usize) -> Option<&Arc<Ring>> {
        self.by_lane.get(lane)?.as_ref()
    }

    fn all(&self) -> impl Iterator<Item = &Arc<Ring>> {
        self.by_lane.iter().flatten()
    }

    /// Tells the user how to map them.
    pub(crate) fn describe(&self, config: &mut abi::pmu_notify_config) {
        config.nr_rings = self.all().count() as u32;
        config.tails_size = size_of_val(&*self.tails) as u32;
        config.ring_stride = self.stride as u64;
    }

    /// Whether any holds what the reader has been woken for.
    pub(crate) fn is_ready(&self) -> bool {
        self.all().any(|ring| ring.writer.is_ready())
    }

    pub(crate) fn has_data(&self) -> bool {
        self.all().any(|ring| ring.has_data())
    }

    /// Marks the last gaps and makes everything ready. No writer may be left.
    pub(crate) fn flush(&self) {
        for ring in self.all() {
            ring.writer.flush();
        }
    }

    /// Returns how many bytes it copied. It fails only if that would be none.
    pub(crate) fn read(&self, to: User, size: usize) -> Result<usize> {
        let mut next = self.next.lock();
        let (first, mut done) = (*next, 0);
        for lane in Iterator::chain(first..self.by_lane.len(), 0..first) {
            let Some(ring) = self.of_lane(lane) else {
                continue;
            };
            let before = done;
            let result = ring.read(to, size, &mut done);
            if done != before {
                *next = lane.saturating_add(1);
            }
            if let Err(error) = result {
                return if done == 0 { Err(error) } else { Ok(done) };
            }
        }
        Ok(done)
    }

    /// A mapping holds the rings, and so their charge, even after a teardown.
    pub(crate) fn map(rings: &Shared<Self>, mapping: Mapping<'_>, offset: u64) -> Result {
        match u32::try_from(offset) {
            Ok(abi::PMU_NOTIFY_MMAP_TAILS) => mapping.map(&rings.tails, true, rings),
            Ok(abi::PMU_NOTIFY_MMAP_RINGS) => mapping.map(&rings.data, false, rings),
            _ => Err(EINVAL),
        }
    }
}
