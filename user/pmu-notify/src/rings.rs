// SPDX-License-Identifier: MIT OR Apache-2.0

//! The reader's end of a monitor's rings.

use std::os::fd::{AsFd, AsRawFd};
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::atomic::AtomicU64;

use pmu_notify_common::ring::{BadTail, Memory, Reader, WORD};

use crate::device::Device;
use crate::layout::Layout;
use crate::{abi, Error, ErrorKind, Record, Result, Sample};

#[derive(Debug)]
struct Mapping {
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: a mapping belongs to no thread.
unsafe impl Send for Mapping {}

impl Mapping {
    fn new(device: &Device, offset: u32, size: usize, protection: i32) -> Result<Self> {
        let fd = device.as_fd().as_raw_fd();
        // SAFETY: the kernel chooses a free address.
        let start = unsafe {
            libc::mmap(
                ptr::null_mut(),
                size,
                protection,
                libc::MAP_SHARED,
                fd,
                offset as _,
            )
        };
        match NonNull::new(start.cast()) {
            Some(mapped) if start != libc::MAP_FAILED => Ok(Self {
                start: mapped,
                size,
            }),
            _ => Err(Error::last("cannot map the monitor's rings")),
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows from it. A forked child, which does not
        // have it, never drops it.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.size) };
    }
}

struct Ring<'a> {
    head: &'a AtomicU64,
    tail: &'a AtomicU64,
    data: &'a [AtomicU64],
    clock: i32,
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

#[derive(Debug)]
pub(crate) struct Rings {
    tails: Mapping,
    rings: Mapping,
    count: usize,
    stride: usize,
}

impl Rings {
    /// Maps the rings that `config` was answered with, if it has any.
    pub(crate) fn map(device: &Device, config: &abi::pmu_notify_config) -> Result<Option<Self>> {
        let (count, stride) = (config.nr_rings as usize, config.ring_stride as usize);
        if config.ring_size == 0 || count == 0 {
            return Ok(None);
        }
        let writable = libc::PROT_READ | libc::PROT_WRITE;
        Ok(Some(Self {
            tails: Mapping::new(
                device,
                abi::PMU_NOTIFY_MMAP_TAILS,
                config.tails_size as usize,
                writable,
            )?,
            rings: Mapping::new(
                device,
                abi::PMU_NOTIFY_MMAP_RINGS,
                count.saturating_mul(stride),
                libc::PROT_READ,
            )?,
            count,
            stride,
        }))
    }

    fn ring(&self, index: usize) -> Ring<'_> {
        assert!(index < self.count);
        // SAFETY: the module puts a header every `stride` bytes, whose offsets are aligned and lie
        // within the mappings. It changes only the head and the data, which are atomics here.
        unsafe {
            let start = self.rings.start.as_ptr().add(index * self.stride);
            let header = start.cast::<abi::pmu_notify_ring>();
            let data = start.add((*header).data_offset as usize);
            Ring {
                head: &*(&raw const (*header).head).cast(),
                tail: &*self
                    .tails
                    .start
                    .as_ptr()
                    .add((*header).tail_offset as usize)
                    .cast(),
                data: slice::from_raw_parts(data.cast(), (*header).data_size as usize / WORD),
                clock: (*header).clock,
            }
        }
    }

    pub(crate) fn clock(&self) -> i32 {
        self.ring(0).clock
    }

    /// Passes what each ring holds now to `handle`. Returns whether more has come meanwhile.
    #[inline]
    pub(crate) fn drain(
        &mut self,
        layout: &Layout,
        mut handle: impl FnMut(Record<'_>),
    ) -> Result<bool> {
        let mut more = false;
        for index in 0..self.count {
            more |= drain_ring(&self.ring(index), layout, &mut handle).map_err(|BadTail| {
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
    layout: &Layout,
    handle: &mut impl FnMut(Record<'_>),
) -> Result<bool, BadTail> {
    let mut reader = Reader::new(ring)?;
    while let Some(atomics) = reader.peek()? {
        // SAFETY: the module leaves a published record alone until the tail has passed it, which
        // happens only in `finish`. `handle` cannot keep the borrow.
        let words = unsafe { slice::from_raw_parts(atomics.as_ptr().cast::<u64>(), atomics.len()) };
        reader.advance(atomics);
        // A call of its own lets the compiler fit the handler to samples.
        if let Some(sample) = Sample::parse(words, layout) {
            handle(Record::Sample(sample));
        } else if let Some(record) = Record::parse_other(words, layout) {
            handle(record);
        }
    }
    Ok(reader.finish())
}
