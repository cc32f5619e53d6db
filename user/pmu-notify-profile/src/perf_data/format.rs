// SPDX-License-Identifier: MIT OR Apache-2.0

//! The format's constants.

pub const MAGIC: &[u8; 8] = b"PERFILE2";
pub const HEADER_SIZE: usize = 104;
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
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE: u32 = 71;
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
    pub const COMM_EXEC: u16 = 1 << 13;
    pub const FORK_EXEC: u16 = 1 << 13;
    pub const EXACT_IP: u16 = 1 << 14;
    pub const BUILD_ID: u16 = 1 << 14;
    pub const BUILD_ID_SIZE: u16 = 1 << 15;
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
}

/// `PERF_CONTEXT_*`: markers in a call chain.
pub mod context {
    pub const KERNEL: u64 = -128i64 as u64;
    pub const USER: u64 = -512i64 as u64;
    pub const GUEST: u64 = -2048i64 as u64;
    pub const GUEST_USER: u64 = -2560i64 as u64;
    pub const FIRST: u64 = -4095i64 as u64;
}

/// The name of the kernel's own mapping.
pub const KERNEL_MAP: &str = "[kernel.kallsyms]";

/// What stands for the place of a sample in a virtual machine, and of any other that has none.
pub const GUEST: &str = "[guest]";
pub const NO_ADDRESS: &str = "[no address]";
