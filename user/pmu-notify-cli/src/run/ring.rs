// SPDX-License-Identifier: MIT OR Apache-2.0

//! The ring of a [stock](super::stock) event.

use crate::system::page_size;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

/// Within what the kernel lets any user lock for each CPU.
pub const DATA_SIZE: usize = 256 << 10;
/// Words from the start of `struct perf_event_mmap_page`.
const DATA_HEAD: usize = 128;
const DATA_TAIL: usize = 129;
/// The `read_format` that [`Ring::lost`] needs of each event.
pub const FORMAT_LOST: u64 = 1 << 4;

pub struct Ring {
    file: File,
    /// The other events that write to it too.
    others: Vec<File>,
    start: *mut libc::c_void,
    size: usize,
}

impl Ring {
    pub fn map(file: File) -> io::Result<Self> {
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
        Ok(Ring {
            file,
            others: Vec::new(),
            start,
            size,
        })
    }

    /// Takes in the records of another event on the same CPU.
    pub fn share_with(&mut self, event: File) -> io::Result<()> {
        const SET_OUTPUT: u32 = 0x2405;
        // SAFETY: the request takes a descriptor, and no address.
        if unsafe { libc::ioctl(event.as_raw_fd(), SET_OUTPUT as _, self.file.as_raw_fd()) } != 0 {
            return Err(io::Error::last_os_error());
        }
        self.others.push(event);
        Ok(())
    }

    /// The records that found it full.
    pub fn lost(&self) -> io::Result<u64> {
        let lost = |mut file: &File| {
            let mut count_and_lost = [0; 16];
            file.read_exact(&mut count_and_lost)?;
            Ok((u128::from_le_bytes(count_and_lost) >> 64) as u64)
        };
        self.others.iter().chain([&self.file]).map(lost).sum()
    }

    pub fn drain(&self, mut visit: impl FnMut(&[u64])) {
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

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows from it.
        unsafe { libc::munmap(self.start, self.size) };
    }
}
