// SPDX-License-Identifier: MIT OR Apache-2.0

//! The format's constants, and its plainest parts.

pub const MAGIC: &[u8; 8] = b"PERFILE2";
pub const HEADER_SIZE: usize = 104;
pub const PIPE_HEADER_SIZE: u64 = 16;
pub const NOTE_MAGIC: &[u8; 8] = b"PMUNOTIF";

/// `PERF_RECORD_*`.
pub mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const THROTTLE: u32 = 5;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const LOST_SAMPLES: u32 = 13;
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

/// `PERF_RECORD_MISC_*`.
pub mod misc {
    pub const MODE: u16 = 7;
    pub const KERNEL: u16 = 1;
    pub const USER: u16 = 2;
    pub const GUEST_KERNEL: u16 = 4;
    pub const GUEST_USER: u16 = 5;
    pub const DATA: u16 = 1 << 13;
    pub const FORK_EXEC: u16 = 1 << 13;
    pub const EXACT_IP: u16 = 1 << 14;
    pub const BUILD_ID: u16 = 1 << 14;
    pub const BUILD_ID_SIZE: u16 = 1 << 15;
    pub const FILTERED: u16 = 1 << 15;
}

/// `PERF_RECORD_KSYMBOL_*`.
pub mod ksymbol {
    pub const BPF: u16 = 1;
    pub const OTHER: u16 = 2;
    pub const UNREGISTER: u16 = 1;
}

/// `PERF_SAMPLE_*`.
pub mod field {
    pub const IP: u64 = 1;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const STACK_USER: u64 = 1 << 13;
    pub const IDENTIFIER: u64 = 1 << 16;
    /// What every record that we write carries.
    pub const BASIC: u64 = IDENTIFIER | IP | TID | TIME | CPU;
}

/// `HEADER_*`.
pub mod feature {
    pub const BUILD_ID: usize = 2;
    pub const OSRELEASE: usize = 4;
    pub const ARCH: usize = 6;
    pub const NRCPUS: usize = 7;
    pub const CMDLINE: usize = 11;
    pub const EVENT_DESC: usize = 12;
    pub const DIR_FORMAT: usize = 24;
}

/// `PERF_CONTEXT_*`: markers in a call chain.
pub mod context {
    pub const KERNEL: u64 = -128i64 as u64;
    pub const USER: u64 = -512i64 as u64;
    pub const USER_DEFERRED: u64 = -640i64 as u64;
    pub const GUEST: u64 = -2048i64 as u64;
    pub const GUEST_USER: u64 = -2560i64 as u64;
    pub const FIRST: u64 = -4095i64 as u64;
}

/// The name of the kernel's own mapping.
pub const KERNEL_MAP: &str = "[kernel.kallsyms]";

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

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// What comes before the next NUL.
    pub fn string(&self) -> &'a [u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}
