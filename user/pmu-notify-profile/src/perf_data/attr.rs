// SPDX-License-Identifier: MIT OR Apache-2.0

//! An event, as perf.data holds it and as `perf_event_open` takes it.

use super::format::Bytes;

/// Bits of [`Attr::flags`].
pub mod flag {
    pub const DISABLED: u64 = 1;
    pub const INHERIT: u64 = 1 << 1;
    pub const EXCLUDE_USER: u64 = 1 << 4;
    pub const EXCLUDE_KERNEL: u64 = 1 << 5;
    pub const EXCLUDE_HV: u64 = 1 << 6;
    pub const MMAP: u64 = 1 << 8;
    pub const COMM: u64 = 1 << 9;
    pub const FREQ: u64 = 1 << 10;
    pub const ENABLE_ON_EXEC: u64 = 1 << 12;
    pub const TASK: u64 = 1 << 13;
    pub const WATERMARK: u64 = 1 << 14;
    pub const PRECISE_SHIFT: u32 = 15;
    pub const MMAP_DATA: u64 = 1 << 17;
    pub const SAMPLE_ID_ALL: u64 = 1 << 18;
    pub const MMAP2: u64 = 1 << 23;
    pub const COMM_EXEC: u64 = 1 << 24;
    pub const USE_CLOCKID: u64 = 1 << 25;
    pub const KSYMBOL: u64 = 1 << 29;
    pub const BUILD_ID: u64 = 1 << 34;
    pub const DEFER_CALLCHAIN: u64 = 1 << 38;
}

/// The fields of `struct perf_event_attr` that we use.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attr {
    pub kind: u32,
    pub config: [u64; 3],
    pub period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    pub flags: u64,
    pub watermark: u32,
    pub bp_type: u32,
    pub branch_sample_type: u64,
    pub sample_regs_user: u64,
    pub clock: i32,
}

impl Attr {
    pub const TYPE_SOFTWARE: u32 = 1;
    pub const TYPE_TRACEPOINT: u32 = 2;
    pub const TYPE_RAW: u32 = 4;
    pub const SOFTWARE_DUMMY: u64 = 9;
    /// `PERF_ATTR_SIZE_VER3`, the first with a clock.
    pub(crate) const SIZE: usize = 96;

    /// The fields that a reader needs. Those that an old struct lacks are 0.
    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let word = |index: usize| Bytes(bytes.get(8 * index..)?).u64();
        Some(Attr {
            kind: word(0)? as u32,
            config: [word(1)?, 0, 0],
            period: word(2)?,
            sample_type: word(3)?,
            read_format: word(4)?,
            flags: word(5)?,
            branch_sample_type: word(9).unwrap_or(0),
            sample_regs_user: word(10).unwrap_or(0),
            ..Attr::default()
        })
    }

    /// The struct as the kernel lays it out.
    pub fn to_bytes(self) -> Vec<u8> {
        let fields: [&[u8]; 15] = [
            &self.kind.to_le_bytes(),
            &(Self::SIZE as u32).to_le_bytes(),
            &self.config[0].to_le_bytes(),
            &self.period.to_le_bytes(),
            &self.sample_type.to_le_bytes(),
            &self.read_format.to_le_bytes(),
            &self.flags.to_le_bytes(),
            &self.watermark.to_le_bytes(),
            &self.bp_type.to_le_bytes(),
            &self.config[1].to_le_bytes(),
            &self.config[2].to_le_bytes(),
            &self.branch_sample_type.to_le_bytes(),
            &self.sample_regs_user.to_le_bytes(),
            &[0; 4],
            &self.clock.to_le_bytes(),
        ];
        fields.concat()
    }
}
