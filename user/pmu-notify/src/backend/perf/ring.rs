// SPDX-License-Identifier: MIT OR Apache-2.0

//! One of perf's rings.

use std::ffi::c_int;
use std::mem::offset_of;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering::*};

use perf_event_open_sys::bindings::perf_event_mmap_page as Header;
use pmu_notify_common::refusal::Refusal as Reason;
use pmu_notify_common::ring::WORD;

use super::event::{self, Event};
use crate::os::{page_size, Mapping};
use crate::reasons::Refusal;

/// Maps an event's first page, and so many bytes of ring.
pub(super) fn map(event: &Event, bytes: usize) -> Result<Mapping, Refusal> {
    let mapping = Mapping::new(Some((event.as_fd(), 0)), page_size() + bytes, bytes != 0);
    let mapping = mapping.map_err(|error| match error.raw_os_error() {
        Some(libc::EPERM) => Reason::MEMLOCK,
        _ => Reason::MEMORY,
    })?;
    // Before Linux 6.14 each page would fault at its first use, and be counted.
    for word in mapping.words().iter().step_by(page_size() / WORD) {
        std::hint::black_box(word.load(Relaxed));
    }
    Ok(mapping)
}

/// A record that is still in its ring.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    data: &'a [AtomicU64],
    /// Its position, in bytes from the ring's first.
    pub(super) start: u64,
    header: u64,
}

impl Record<'_> {
    pub(super) fn kind(self) -> u32 {
        self.header as u32
    }

    pub(super) fn misc(self) -> u32 {
        u32::from((self.header >> 32) as u16)
    }

    pub(super) fn end(self) -> u64 {
        self.start + (self.header >> 48).max(WORD as u64)
    }

    /// Word 0 is the header.
    pub(super) fn word(self, index: usize) -> u64 {
        let at = (self.start as usize / WORD).wrapping_add(index);
        self.data[at & (self.data.len() - 1)].load(Relaxed)
    }
}

/// It belongs to an event of its own, and so outlasts those that write to it.
pub(super) struct Ring {
    pub(super) owner: Event,
    pub(super) cpu: c_int,
    mapping: Mapping,
    first_word: usize,
}

impl Ring {
    /// For the events on a CPU or, with `ANY_CPU`, for those of one thread.
    pub(super) fn new(
        thread: libc::pid_t,
        cpu: c_int,
        bytes: usize,
        watermark: u32,
    ) -> Result<Self, Refusal> {
        let mut attr = event::dummy();
        attr.set_watermark(1);
        attr.wakeup_watermark = watermark.max(1);
        let owner =
            Event::open(attr, thread, cpu).map_err(|errno| event::diagnose(errno, attr, thread))?;
        let ring = Self {
            mapping: map(&owner, bytes.max(page_size()))?,
            owner,
            cpu,
            first_word: page_size() / WORD,
        };
        ring.release(0);
        Ok(ring)
    }

    /// Where the records end.
    pub(super) fn head(&self) -> u64 {
        self.mapping.words()[offset_of!(Header, data_head) / WORD].load(Acquire)
    }

    /// Where those that have not been released start.
    pub(super) fn tail(&self) -> u64 {
        self.mapping.words()[offset_of!(Header, data_tail) / WORD].load(Relaxed)
    }

    /// Lets the kernel write over what lies before a position.
    pub(super) fn release(&self, position: u64) {
        self.mapping.words()[offset_of!(Header, data_tail) / WORD].store(position, Release);
    }

    /// The record that starts at a position from the tail up to the head.
    pub(super) fn record(&self, start: u64) -> Record<'_> {
        let data = &self.mapping.words()[self.first_word..];
        let mut record = Record {
            data,
            start,
            header: 0,
        };
        record.header = record.word(0);
        record
    }
}
