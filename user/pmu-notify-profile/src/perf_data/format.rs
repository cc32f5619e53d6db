// SPDX-License-Identifier: MIT OR Apache-2.0

//! The format's plainest parts, and those of its constants that linux-perf-data lacks or that
//! our callers need.

pub const MAGIC: &[u8; 8] = b"PERFILE2";
pub const HEADER_SIZE: usize = 104;
pub const PIPE_HEADER_SIZE: u64 = 16;
pub const NOTE_MAGIC: &[u8; 8] = b"PMUNOTIF";

/// `PERF_RECORD_*`.
pub mod kind {
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const FORK: u32 = 7;
    pub const MMAP2: u32 = 10;
    pub const KSYMBOL: u32 = 17;
    /// The first of perf's own.
    pub const HEADER_ATTR: u32 = 64;
    pub const HEADER_TRACING_DATA: u32 = 66;
    pub const HEADER_BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE: u32 = 71;
    pub const HEADER_FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
}

/// `PERF_RECORD_KSYMBOL_*`.
pub mod ksymbol {
    pub const BPF: u16 = 1;
    pub const OTHER: u16 = 2;
    pub const UNREGISTER: u16 = 1;
}

/// `PERF_SAMPLE_*`.
pub mod field {
    use linux_perf_data::linux_perf_event_reader::constants::*;
    pub const ADDR: u64 = PERF_SAMPLE_ADDR;
    pub const CALLCHAIN: u64 = PERF_SAMPLE_CALLCHAIN;
    /// What every record that we write carries.
    pub const BASIC: u64 = PERF_SAMPLE_IDENTIFIER
        | PERF_SAMPLE_IP
        | PERF_SAMPLE_TID
        | PERF_SAMPLE_TIME
        | PERF_SAMPLE_CPU;
}

pub const PERF_RECORD_MISC_LOST_SAMPLES_BPF: u16 = 1 << 15;
pub const PERF_CONTEXT_USER_DEFERRED: u64 = -640i64 as u64;

/// The name of the kernel's own mapping.
pub const KERNEL_MAP: &str = "[kernel.kallsyms]";

/// perf has no record for a JIT's function. Ours is a mapping whose path is this and then the name,
/// in which perf sees only more anonymous memory.
pub const JITTED: &[u8] = b"//anon\0";

/// What stands for the place of a sample in a virtual machine, and of any other that has none.
pub const GUEST: &str = "[guest]";
pub const NO_ADDRESS: &str = "[no address]";

/// The header of a record of so many words.
#[inline]
pub fn head(kind: u32, misc: u16, words: usize) -> u64 {
    u64::from(kind) | (u64::from(misc) << 32) | ((words as u64 * 8) << 48)
}

/// Reads little-endian fields from the front of a slice.
pub struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    pub fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        let (taken, rest) = self.0.split_at_checked(length.try_into().ok()?)?;
        self.0 = rest;
        Some(taken)
    }

    /// A part of what is left.
    pub fn section(mut self, offset: u64, size: u64) -> Option<Self> {
        self.take(offset)?;
        self.take(size).map(Bytes)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (taken, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*taken)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// A field that only some records have. The outer `None` says that it is cut off.
    #[inline]
    pub fn u64_if(&mut self, is_there: bool) -> Option<Option<u64>> {
        match is_there {
            true => self.u64().map(Some),
            false => Some(None),
        }
    }

    /// What comes before the next NUL.
    pub fn string(&self) -> &'a [u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}
