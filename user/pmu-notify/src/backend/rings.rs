// SPDX-License-Identifier: MIT OR Apache-2.0

//! The reader's end of the module's rings.
//!
//! A record is copied out before it is lent. Whoever has the descriptor can `read` from it, which
//! moves the tail and so lets the module write over a record that is still in use.

use std::io;
use std::mem::offset_of;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pmu_notify_common::ring::{BadTail, Memory, Reader, WORD};

use crate::abi::{self, pmu_notify_ring as Header};
use crate::error::{Error, ErrorKind, Result};
use crate::layout::Layout;
use crate::os::Mapping;
use crate::record::{Record, Sample, SAMPLE_WORDS};

/// Fits any record, whose size in bytes is a `u16`.
pub(super) const MAX_WORDS: usize = (1 << u16::BITS) / WORD;

struct Ring<'a> {
    head: &'a AtomicU64,
    tail: &'a AtomicU64,
    data: &'a [AtomicU64],
}

impl<'a> Ring<'a> {
    fn new(own: &'a [AtomicU64], tails: &'a [AtomicU64]) -> Self {
        let in_words = |field: usize| own[field / WORD].load(Relaxed) as usize / WORD;
        let data = &own[in_words(offset_of!(Header, data_offset))..];
        Self {
            head: &own[offset_of!(Header, head) / WORD],
            tail: &tails[in_words(offset_of!(Header, tail_offset))],
            data: &data[..in_words(offset_of!(Header, data_size))],
        }
    }
}

impl Memory for Ring<'_> {
    #[inline]
    fn head(&self) -> &AtomicU64 {
        self.head
    }

    #[inline]
    fn tail(&self) -> &AtomicU64 {
        self.tail
    }

    #[inline]
    fn data(&self) -> &[AtomicU64] {
        self.data
    }
}

/// The answer to a configuration, which says where the rings lie.
pub(crate) struct Geometry(pub(super) abi::pmu_notify_config);

pub(crate) struct Mapped {
    tails: Mapping,
    rings: Mapping,
    /// The words from one ring's header to the next.
    stride: usize,
    room: Box<[u64]>,
}

impl Mapped {
    pub(super) fn map(fd: BorrowedFd<'_>, Geometry(config): &Geometry) -> io::Result<Option<Self>> {
        let (count, stride) = (config.nr_rings as usize, config.ring_stride as usize);
        if config.ring_size == 0 || count == 0 {
            return Ok(None);
        }
        let map = |offset, size, writable| Mapping::new(Some((fd, offset)), size, writable);
        let size = count.saturating_mul(stride);
        Ok(Some(Self {
            tails: map(abi::PMU_NOTIFY_MMAP_TAILS, config.tails_size as usize, true)?,
            rings: map(abi::PMU_NOTIFY_MMAP_RINGS, size, false)?,
            stride: stride / WORD,
            // Not zeroes, which would leave its page faults to be counted in a drain.
            room: vec![u64::MAX; MAX_WORDS].into(),
        }))
    }

    pub(crate) fn clock(&self) -> i32 {
        const AT: usize = offset_of!(Header, clock);
        (self.rings.words()[AT / WORD].load(Relaxed) >> (AT % WORD * 8)) as i32
    }

    /// Passes what each ring holds now to `handle`. Returns whether more has come meanwhile.
    #[inline]
    pub(crate) fn drain(
        &mut self,
        layout: &Layout,
        mut handle: impl FnMut(Record<'_>),
    ) -> Result<bool> {
        let mut more = false;
        for own in self.rings.words().chunks(self.stride) {
            let ring = Ring::new(own, self.tails.words());
            more |= drain_ring(&ring, &mut self.room, layout, &mut handle).map_err(|BadTail| {
                Error::new(
                    ErrorKind::WrongState,
                    libc::EIO,
                    "a ring's read position is corrupt",
                    "let nothing else read the monitor",
                )
            })?;
        }
        Ok(more)
    }
}

/// A function of its own, so that the loop keeps its state in registers.
#[inline(never)]
fn drain_ring(
    ring: &Ring<'_>,
    room: &mut [u64],
    layout: &Layout,
    handle: &mut impl FnMut(Record<'_>),
) -> Result<bool, BadTail> {
    let (mut reader, room) = (Reader::new(ring)?, &mut room[..MAX_WORDS]);
    while let Some(atomics) = reader.peek()? {
        // A bare sample's length is a constant, so its copy takes no loop.
        let words = match atomics.len() {
            SAMPLE_WORDS => copy(atomics, &mut room[..SAMPLE_WORDS]),
            len => copy(atomics, &mut room[..len]),
        };
        reader.advance(atomics);
        lend(words, layout, handle);
    }
    Ok(reader.finish())
}

/// Gives `handle` the record in `words`, unless its type is unknown.
#[inline(always)]
pub(super) fn lend(words: &[u64], layout: &Layout, handle: &mut impl FnMut(Record<'_>)) {
    // A call of its own lets the compiler fit the handler to samples.
    if let Some(sample) = Sample::parse(words, layout) {
        handle(Record::Sample(sample));
    } else if let Some(record) = Record::parse_other(words, layout) {
        handle(record);
    }
}

#[inline]
fn copy<'a>(from: &[AtomicU64], to: &'a mut [u64]) -> &'a [u64] {
    for (to, from) in to.iter_mut().zip(from) {
        *to = from.load(Relaxed);
    }
    to
}
