// SPDX-License-Identifier: MIT OR Apache-2.0

//! Mappings, thread names, forks and exits, as they happen.
//!
//! The module's counters make no such records, so a stock dummy event on each CPU does.

use crate::perf_data::{field, kind, Writer};
use crate::perf_event::{self, flag, Attr};
use crate::system::{self, page_size};
use anyhow::{ensure, Context, Result};
use pmu_notify::Target;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

/// Within what the kernel lets any user lock for each CPU.
const DATA_SIZE: usize = 256 << 10;
/// Words from the start of `struct perf_event_mmap_page`.
const DATA_HEAD: usize = 128;
const DATA_TAIL: usize = 129;
const FORMAT_LOST: u64 = 1 << 4;

struct Ring {
    file: File,
    start: *mut libc::c_void,
    size: usize,
}

impl Ring {
    fn map(file: File) -> io::Result<Self> {
        let (size, protection) = (page_size() + DATA_SIZE, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the kernel chooses a free address.
        let start = unsafe {
            libc::mmap(
                ptr::null_mut(),
                size,
                protection,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                0,
            )
        };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Ring { file, start, size })
    }

    fn drain(&self, mut visit: impl FnMut(&[u64])) {
        // SAFETY: the mapping is aligned, has this size, and lives as long as `self`.
        let words =
            unsafe { std::slice::from_raw_parts(self.start.cast::<AtomicU64>(), self.size / 8) };
        let data = &words[(self.size - DATA_SIZE) / 8..];
        let word = |at: u64| data[(at / 8) as usize % data.len()].load(Ordering::Relaxed);
        let head = words[DATA_HEAD].load(Ordering::Acquire);
        let mut tail = words[DATA_TAIL].load(Ordering::Relaxed);
        let mut record = Vec::new();
        while tail < head {
            let end = tail + (word(tail) >> 48).max(8);
            record.clear();
            record.extend((tail..end).step_by(8).map(word));
            visit(&record);
            tail = end;
        }
        words[DATA_TAIL].store(tail, Ordering::Release);
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows from it.
        unsafe { libc::munmap(self.start, self.size) };
    }
}

pub struct Sideband {
    rings: Vec<Ring>,
    /// The only process that can be sampled, if that is known.
    only: Option<u32>,
}

impl Sideband {
    /// Follows a command and its children from its `exec`. Any other target has threads already,
    /// so whole CPUs are followed, at one event each.
    pub fn open(target: &Target, on_exec: bool, clock: i32) -> Result<Self> {
        let wanted =
            flag::MMAP | flag::MMAP2 | flag::BUILD_ID | flag::COMM | flag::COMM_EXEC | flag::TASK;
        let manner = flag::SAMPLE_ID_ALL | flag::USE_CLOCKID | flag::WATERMARK;
        let mut attr = Attr {
            kind: perf_event::TYPE_SOFTWARE,
            config: [perf_event::SOFTWARE_DUMMY, 0, 0],
            sample_type: field::BASIC,
            read_format: FORMAT_LOST,
            flags: wanted | manner | flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV,
            watermark: DATA_SIZE as u32 / 4,
            clock,
            ..Attr::default()
        };
        let (pid, only) = match *target {
            Target::Process(pid) if on_exec => {
                attr.flags |= flag::DISABLED | flag::ENABLE_ON_EXEC | flag::INHERIT;
                (pid as i32, None)
            }
            Target::Thread(tid) => (-1, system::process_of(tid)),
            _ => (-1, None),
        };
        system::allow_many_files();
        let cpus = system::possible_cpus()?;
        let mut rings = Vec::new();
        for cpu in cpus {
            let file = match attr.open(pid, cpu as i32) {
                Err(error) if error.raw_os_error() == Some(libc::ENODEV) => continue,
                file => {
                    file.context("cannot follow mappings with perf_event_open; it may need root")?
                }
            };
            rings.push(Ring::map(file).context("cannot map perf's buffer; raise 'ulimit -l'")?);
        }
        ensure!(!rings.is_empty(), "cannot follow mappings on any CPU");
        Ok(Sideband { rings, only })
    }

    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.rings.iter().map(|ring| ring.file.as_fd())
    }

    pub fn drain(&self, writer: &mut Writer) {
        for ring in &self.rings {
            ring.drain(|record| {
                let known = matches!(
                    record[0] as u32,
                    kind::MMAP2 | kind::COMM | kind::FORK | kind::EXIT
                );
                if known && self.only.is_none_or(|pid| pid == record[1] as u32) {
                    writer.copy(record);
                }
            });
        }
    }

    /// The records that found a ring full.
    pub fn lost(&self) -> io::Result<u64> {
        let lost = |ring: &Ring| {
            let mut count_and_lost = [0; 16];
            (&ring.file).read_exact(&mut count_and_lost)?;
            Ok((u128::from_le_bytes(count_and_lost) >> 64) as u64)
        };
        self.rings.iter().map(lost).sum()
    }
}
