// SPDX-License-Identifier: MIT OR Apache-2.0

//! Decodes one record. Nothing in a file is trusted.

use super::attr::{flag, Attr};
use super::format::{context, field, kind, misc};
use rustc_hash::FxHashMap;

/// Reads little-endian fields from the front of a slice.
pub(super) struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    pub fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        let (taken, rest) = self.0.split_at_checked(length.try_into().ok()?)?;
        self.0 = rest;
        Some(taken)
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

/// Executable memory, and the file behind it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mapping<'a> {
    pub kernel: bool,
    pub pid: u32,
    pub start: u64,
    pub length: u64,
    pub offset: u64,
    pub build_id: &'a [u8],
    pub path: &'a [u8],
}

/// Whose address a sample or a frame has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(u16)]
pub enum Mode {
    /// Nobody's: it is not known, or is a hypervisor's.
    Unknown = 0,
    Kernel = misc::KERNEL,
    #[default]
    User = misc::USER,
    Guest = misc::GUEST_KERNEL,
}

impl Mode {
    fn of_record(misc: u16) -> Self {
        match misc & misc::MODE {
            misc::KERNEL => Mode::Kernel,
            misc::USER => Mode::User,
            misc::GUEST_KERNEL | misc::GUEST_USER => Mode::Guest,
            _ => Mode::Unknown,
        }
    }

    fn of_context(marker: u64) -> Self {
        match marker {
            context::KERNEL => Mode::Kernel,
            context::GUEST_USER..=context::GUEST => Mode::Guest,
            _ => Mode::User,
        }
    }
}

/// A sample that was read.
#[derive(Debug)]
pub struct Sample<'a> {
    pub event: usize,
    pub pid: u32,
    pub tid: u32,
    /// perf records it only on request, or for whole CPUs.
    pub cpu: Option<u32>,
    pub period: u64,
    mode: Mode,
    ip: u64,
    chain: &'a [u8],
}

impl Sample<'_> {
    /// Gives each frame's address and whose it is, innermost first. A return
    /// address is moved back into its call, which may be its function's last instruction.
    pub fn frames(&self, mut frame: impl FnMut(u64, Mode)) {
        frame(self.ip, self.mode);
        let (mut mode, mut interrupted, mut first) = (self.mode, true, true);
        let mut chain = Bytes(self.chain);
        while let Some(address) = chain.u64() {
            if address >= context::FIRST {
                (mode, interrupted) = (Mode::of_context(address), true);
                continue;
            }
            if address != 0 && !(first && address == self.ip) {
                frame(address - u64::from(!interrupted), mode);
            }
            (interrupted, first) = (false, false);
        }
    }
}

/// What a report needs to know of a record.
#[derive(Debug)]
pub enum Record<'a> {
    Sample(Sample<'a>),
    Mapping(Mapping<'a>),
    Name {
        pid: u32,
        tid: u32,
        name: &'a [u8],
        exec: bool,
    },
    /// `shares_nothing` is set when perf describes a task that already existed.
    Fork {
        pid: u32,
        tid: u32,
        parent_pid: u32,
        parent_tid: u32,
        shares_nothing: bool,
    },
    Exit {
        pid: u32,
        tid: u32,
    },
    Lost(u64),
    Throttle,
    Other,
}

/// The events of a file, which say how its records are laid out.
#[derive(Default)]
pub struct Layout {
    pub attrs: Vec<Attr>,
    pub ids: FxHashMap<u64, usize>,
}

/// The size of those of `fields` that `sample_type` has.
fn size_of_fields(sample_type: u64, fields: u64) -> usize {
    8 * (sample_type & fields).count_ones() as usize
}

impl Layout {
    /// The event of a record. perf sees to it that all events keep their id in one place.
    fn event(&self, kind: u32, body: &[u8]) -> Option<usize> {
        let sample_type = self.attrs.first()?.sample_type;
        if self.attrs.len() == 1 || sample_type & (field::IDENTIFIER | field::ID) == 0 {
            return Some(0);
        }
        let size = |fields| size_of_fields(sample_type, fields);
        let at = match (kind == kind::SAMPLE, sample_type & field::IDENTIFIER != 0) {
            (true, true) => 0,
            (true, false) => size(field::IP | field::TID | field::TIME | field::ADDR),
            (false, true) => body.len().checked_sub(8)?,
            (false, false) => body
                .len()
                .checked_sub(size(field::ID | field::STREAM_ID | field::CPU))?,
        };
        match Bytes(body.get(at..)?).u64()? {
            0 => Some(0),
            id => self.ids.get(&id).copied(),
        }
    }

    /// When a record happened; 0 if it does not say.
    pub fn time(&self, record: &[u8]) -> Option<u64> {
        let (kind, body) = (Bytes(record).u32()?, record.get(8..)?);
        let attr = &self.attrs[self.event(kind, body)?];
        let size = |fields| size_of_fields(attr.sample_type, fields);
        let at = if attr.sample_type & field::TIME == 0 {
            return Some(0);
        } else if kind == kind::SAMPLE {
            size(field::IDENTIFIER | field::IP | field::TID)
        } else if attr.flags & flag::SAMPLE_ID_ALL != 0 {
            let after = field::ID | field::STREAM_ID | field::CPU | field::IDENTIFIER;
            body.len().checked_sub(8 + size(after))?
        } else {
            return Some(0);
        };
        Bytes(body.get(at..)?).u64()
    }

    /// Decodes a record, or gives `None` if it is malformed.
    pub fn parse<'a>(&self, record: &'a [u8]) -> Option<Record<'a>> {
        let mut bytes = Bytes(record);
        let (kind, misc, _size) = (bytes.u32()?, bytes.u16()?, bytes.u16()?);
        let mode = Mode::of_record(misc);
        Some(match kind {
            kind::SAMPLE => Record::Sample(self.sample(bytes, mode)?),
            kind::MMAP | kind::MMAP2 if mode == Mode::Guest => Record::Other,
            kind::MMAP | kind::MMAP2 => {
                let (pid, _tid) = (bytes.u32()?, bytes.u32()?);
                let (start, length, offset) = (bytes.u64()?, bytes.u64()?, bytes.u64()?);
                let mut build_id: &[u8] = &[];
                if kind == kind::MMAP2 {
                    let identity = bytes.take(32)?;
                    if misc & misc::BUILD_ID != 0 {
                        build_id = identity[4..24].get(..identity[0].into())?;
                    }
                }
                let path = bytes.string();
                Record::Mapping(Mapping {
                    kernel: mode == Mode::Kernel,
                    pid,
                    start,
                    length,
                    offset,
                    build_id,
                    path,
                })
            }
            kind::COMM => Record::Name {
                pid: bytes.u32()?,
                tid: bytes.u32()?,
                name: bytes.string(),
                exec: misc & misc::COMM_EXEC != 0,
            },
            kind::FORK => Record::Fork {
                pid: bytes.u32()?,
                parent_pid: bytes.u32()?,
                tid: bytes.u32()?,
                parent_tid: bytes.u32()?,
                shares_nothing: misc & misc::FORK_EXEC != 0,
            },
            kind::EXIT => {
                let (pid, _parent, tid) = (bytes.u32()?, bytes.u32()?, bytes.u32()?);
                Record::Exit { pid, tid }
            }
            kind::LOST => Record::Lost(bytes.u64().and(bytes.u64())?),
            kind::THROTTLE => Record::Throttle,
            _ => Record::Other,
        })
    }

    fn sample<'a>(&self, mut bytes: Bytes<'a>, mode: Mode) -> Option<Sample<'a>> {
        let event = self.event(kind::SAMPLE, bytes.0)?;
        let attr = &self.attrs[event];
        let has = |field| attr.sample_type & field != 0;
        let mut next = |field| if has(field) { bytes.u64() } else { Some(0) };
        next(field::IDENTIFIER)?;
        let (ip, task) = (next(field::IP)?, next(field::TID)?);
        for unused in [field::TIME, field::ADDR, field::ID, field::STREAM_ID] {
            next(unused)?;
        }
        let cpu = Some(next(field::CPU)? as u32).filter(|_| has(field::CPU));
        let period = match next(field::PERIOD)? {
            period if has(field::PERIOD) => period,
            _ if attr.flags & flag::FREQ != 0 => 1,
            _ => attr.period,
        };
        let mut chain: &[u8] = &[];
        if has(field::CALLCHAIN) {
            if has(field::READ) {
                skip_values(&mut bytes, attr.read_format)?;
            }
            let length = bytes.u64()?.checked_mul(8)?;
            chain = bytes.take(length)?;
        }
        let (pid, tid) = (task as u32, (task >> 32) as u32);
        Some(Sample {
            event,
            pid,
            tid,
            cpu,
            period,
            mode,
            ip,
            chain,
        })
    }
}

/// Steps over a `struct read_format`.
fn skip_values(bytes: &mut Bytes, format: u64) -> Option<()> {
    const TIMES: u64 = 0b11;
    const ID_AND_LOST: u64 = 0b10100;
    const GROUP: u64 = 0b1000;
    let values = if format & GROUP != 0 { bytes.u64()? } else { 1 };
    bytes.take(size_of_fields(format, TIMES) as u64)?;
    bytes.take(values.checked_mul(8 + size_of_fields(format, ID_AND_LOST) as u64)?)?;
    Some(())
}
