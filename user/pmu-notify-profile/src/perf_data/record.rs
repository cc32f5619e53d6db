// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns linux-perf-data's records into what a report needs. Nothing in a file is trusted.

use super::attr::{flag, Attr};
use super::format::{ksymbol, Bytes, JITTED};
use super::format::{PERF_CONTEXT_USER_DEFERRED, PERF_RECORD_MISC_LOST_SAMPLES_BPF};
use linux_perf_data::linux_perf_event_reader::constants::*;
use linux_perf_data::linux_perf_event_reader::{CommOrExecRecord, CpuMode, ForkOrExitRecord};
use linux_perf_data::linux_perf_event_reader::{
    EventRecord, RawData, RawEventRecord, SampleFormat,
};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Memory, and the file behind it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mapping<'a> {
    pub kernel: bool,
    pub pid: u32,
    pub start: u64,
    pub length: u64,
    pub offset: u64,
    pub build_id: &'a [u8],
    /// Known only of a file without a build ID, and otherwise 0.
    pub inode: u64,
    /// The same, of which use of that inode it is.
    pub generation: u64,
    pub is_data: bool,
    pub is_shared: bool,
    pub path: &'a [u8],
}

impl Mapping<'_> {
    pub fn range(&self) -> Range<u64> {
        self.start..self.start.saturating_add(self.length)
    }
}

/// A function that was made while the machine ran.
#[derive(Clone, Debug, PartialEq)]
pub struct Code<'a> {
    pub maker: Maker,
    pub start: u64,
    pub length: u64,
    /// `None` says that whatever lay there has gone.
    pub name: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Maker {
    Kernel,
    Bpf,
    /// That of this process.
    Jit(u32),
}

/// Whose address a sample or a frame has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(u16)]
pub enum Mode {
    /// Nobody's: it is not known, or is a hypervisor's.
    Unknown = 0,
    Kernel = PERF_RECORD_MISC_KERNEL,
    #[default]
    User = PERF_RECORD_MISC_USER,
    Guest = PERF_RECORD_MISC_GUEST_KERNEL,
}

impl Mode {
    fn of_record(misc: u16) -> Self {
        match CpuMode::from_misc(misc) {
            CpuMode::Kernel => Mode::Kernel,
            CpuMode::User => Mode::User,
            CpuMode::GuestKernel | CpuMode::GuestUser => Mode::Guest,
            _ => Mode::Unknown,
        }
    }

    fn of_context(marker: u64) -> Self {
        match marker {
            PERF_CONTEXT_KERNEL => Mode::Kernel,
            PERF_CONTEXT_GUEST_USER..=PERF_CONTEXT_GUEST => Mode::Guest,
            _ => Mode::User,
        }
    }
}

/// A sample that was read.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub event: usize,
    pub pid: u32,
    pub tid: u32,
    /// perf records it only on request, or for whole CPUs.
    pub cpu: Option<u32>,
    pub period: u64,
    pub data_address: u64,
    pub mode: Mode,
    ip: u64,
    chain: &'a [u8],
    link: Option<u64>,
}

impl Sample<'_> {
    /// Replaces `bytes` with all that says who was sampled, and where.
    #[inline]
    pub fn identify(&self, with_data: bool, bytes: &mut Vec<u8>) {
        let task = [self.event as u32, self.pid, self.tid, self.cpu.unwrap_or(0)];
        let data_address = if with_data { self.data_address } else { 0 };
        let place = [self.ip, self.link.unwrap_or(0), data_address];
        bytes.clear();
        bytes.extend(task.map(u32::to_le_bytes).as_flattened());
        bytes.extend((self.mode as u32).to_le_bytes());
        bytes.extend(place.map(u64::to_le_bytes).as_flattened());
        bytes.extend(self.chain);
    }

    /// Gives each frame's address, whose it is, and whether it is a link register that may be stale,
    /// innermost first. A return address is moved back into its call, which may be its function's
    /// last instruction.
    #[inline]
    pub fn frames(&self, mut frame: impl FnMut(u64, Mode, bool)) {
        frame(self.ip, self.mode, false);
        let (mut mode, mut interrupted, mut first) = (self.mode, true, true);
        let mut chain = Bytes(self.chain);
        while let Some(address) = chain.u64() {
            match address {
                // A cookie follows, and no address.
                PERF_CONTEXT_USER_DEFERRED => return,
                PERF_CONTEXT_MAX.. => (mode, interrupted) = (Mode::of_context(address), true),
                _ => {
                    // The chain starts where the interrupt came, which a precise IP stands for.
                    if address != 0 && !(first && mode == self.mode) {
                        frame(address - u64::from(!interrupted), mode, false);
                    }
                    if let (Some(link @ 1..), true, Mode::User) = (self.link, interrupted, mode) {
                        frame(link - 1, mode, true);
                    }
                    (interrupted, first) = (false, false);
                }
            }
        }
    }
}

/// What a report needs to know of a record.
pub enum Record<'a> {
    Sample(Sample<'a>),
    Mapping(Mapping<'a>),
    Code(Code<'a>),
    Name(CommOrExecRecord<'a>),
    /// And whether it has its parent's memory: not if perf describes a task that already existed.
    Fork(ForkOrExitRecord, bool),
    Exit(ForkOrExitRecord),
    /// An event, and how many of these it had.
    Mishap(usize, Mishap, u64),
}

/// How a recording tells of samples that an event has lost, or did not take.
#[derive(Clone, Copy)]
pub enum Mishap {
    /// A gap in a buffer, which is charged to whichever event next writes there.
    Gap,
    /// The event's own share of the gaps, which perf reads at the end since 6.1.
    Share,
    /// The PMU dropped them.
    Dropped,
    Throttled,
}

/// The events of a file, and what its records have said of them so far.
#[derive(Default)]
pub(super) struct Decoder {
    pub attrs: Vec<Attr>,
    pub ids: FxHashMap<u64, usize>,
    pub is_ours: bool,
    /// The last count that a sample gave, by id and, if that is inherited, thread.
    counts: FxHashMap<(u64, Option<u32>), u64>,
}

/// Nothing here comes from a ring, so nothing is in two pieces.
fn whole(data: RawData<'_>) -> &[u8] {
    let (RawData::Single(bytes) | RawData::Split(bytes, _)) = data;
    bytes
}

/// What perf asks for on arm64, to find a leaf's caller. `rest` follows the sample's call chain.
fn link_register(raw: &RawEventRecord, rest: &[u8]) -> Option<u64> {
    let mut part = raw.clone();
    part.data = rest.into();
    part.parse_info.sample_format &=
        SampleFormat::RAW | SampleFormat::BRANCH_STACK | SampleFormat::REGS_USER;
    match part.parse().ok()? {
        // The bits above an address hold its signature.
        EventRecord::Sample(it) => Some(it.user_regs?.get(PERF_REG_ARM64_LR)? << 16 >> 16),
        _ => None,
    }
}

impl Decoder {
    fn event(&self, id: Option<u64>) -> Option<usize> {
        match id {
            Some(id @ 1..) if self.attrs.len() > 1 => self.ids.get(&id).copied(),
            _ => Some(0),
        }
    }

    /// Passes on what a record says. Gives `None` if it is malformed.
    pub fn decode(&mut self, raw: &RawEventRecord, mut visit: impl FnMut(Record)) -> Option<()> {
        let (mut body, mode) = (Bytes(whole(raw.data)), Mode::of_record(raw.misc));
        let has = |bit| raw.misc & bit != 0;
        let mishap = |id, kind, count| Record::Mishap(self.event(id).unwrap_or(0), kind, count);
        let record = match raw.record_type.0 {
            PERF_RECORD_SAMPLE => return self.sample(raw, mode, visit),
            PERF_RECORD_MMAP | PERF_RECORD_MMAP2 if mode == Mode::Guest => return Some(()),
            PERF_RECORD_MMAP | PERF_RECORD_MMAP2 => self.mapping(raw, mode)?,
            PERF_RECORD_LOST_SAMPLES if has(PERF_RECORD_MISC_LOST_SAMPLES_BPF) => return Some(()),
            PERF_RECORD_LOST_SAMPLES => match raw.timestamp() {
                None | Some(0) => mishap(raw.id(), Mishap::Share, body.u64()?),
                Some(_) => mishap(raw.id(), Mishap::Dropped, body.u64()?),
            },
            PERF_RECORD_KSYMBOL => {
                let (start, length) = (body.u64()?, body.u32()?.into());
                let is_bpf = body.u16()? == ksymbol::BPF;
                Record::Code(Code {
                    maker: if is_bpf { Maker::Bpf } else { Maker::Kernel },
                    start,
                    length,
                    name: (body.u16()? & ksymbol::UNREGISTER == 0).then(|| body.string()),
                })
            }
            _ => match raw.parse().ok()? {
                EventRecord::Comm(it) => Record::Name(it),
                EventRecord::Fork(it) => Record::Fork(it, !has(PERF_RECORD_MISC_FORK_EXEC)),
                EventRecord::Exit(it) => Record::Exit(it),
                EventRecord::Lost(it) => mishap(Some(it.id), Mishap::Gap, it.count),
                EventRecord::Throttle(it) => mishap(Some(it.id), Mishap::Throttled, 1),
                _ => return Some(()),
            },
        };
        visit(record);
        Some(())
    }

    /// The library's parser panics at a build ID that is too long, and drops a JIT function's name.
    fn mapping<'a>(&self, raw: &RawEventRecord<'a>, mode: Mode) -> Option<Record<'a>> {
        let mut body = Bytes(whole(raw.data));
        let mut mapping = Mapping {
            kernel: mode == Mode::Kernel,
            pid: body.u64()? as u32,
            start: body.u64()?,
            length: body.u64()?,
            offset: body.u64()?,
            is_data: raw.misc & PERF_RECORD_MISC_MMAP_DATA != 0,
            ..Mapping::default()
        };
        if raw.record_type.0 == PERF_RECORD_MMAP2 {
            if raw.misc & PERF_RECORD_MISC_MMAP_BUILD_ID != 0 {
                let size = body.u32()? as u8;
                mapping.build_id = body.take(20)?.get(..size.into())?;
            } else {
                let _device = body.u64()?;
                (mapping.inode, mapping.generation) = (body.u64()?, body.u64()?);
            }
            let (_protection, flags) = (body.u32()?, body.u32()?);
            mapping.is_shared = flags & libc::MAP_SHARED as u32 != 0;
        }
        mapping.path = body.string();
        Some(
            match body.0.strip_prefix(JITTED).map(|it| Bytes(it).string()) {
                name @ Some([_, ..]) if self.is_ours => Record::Code(Code {
                    maker: Maker::Jit(mapping.pid),
                    start: mapping.start,
                    length: mapping.length,
                    name,
                }),
                _ => Record::Mapping(mapping),
            },
        )
    }

    /// The library's parser gives no counts, and misreads whatever follows them.
    fn sample(
        &mut self,
        raw: &RawEventRecord,
        mode: Mode,
        mut visit: impl FnMut(Record),
    ) -> Option<()> {
        let (mut body, event) = (Bytes(whole(raw.data)), self.event(raw.id())?);
        let attr = &self.attrs[event];
        let has = |field| attr.sample_type & field != 0;
        body.u64_if(has(PERF_SAMPLE_IDENTIFIER))?;
        let ip = body.u64_if(has(PERF_SAMPLE_IP))?.unwrap_or(0);
        let task = body.u64_if(has(PERF_SAMPLE_TID))?.unwrap_or(u64::MAX);
        body.u64_if(has(PERF_SAMPLE_TIME))?;
        let data_address = body.u64_if(has(PERF_SAMPLE_ADDR))?.unwrap_or(0);
        body.u64_if(has(PERF_SAMPLE_ID))?;
        body.u64_if(has(PERF_SAMPLE_STREAM_ID))?;
        let cpu = body.u64_if(has(PERF_SAMPLE_CPU))?;
        let period = body.u64_if(has(PERF_SAMPLE_PERIOD))?;
        let fixed_period = (attr.flags & flag::FREQ == 0).then_some(attr.period);
        let counts = match has(PERF_SAMPLE_READ) {
            true => read_counts(&mut body, attr.read_format)?,
            false => Vec::new(),
        };
        let frames = body.u64_if(has(PERF_SAMPLE_CALLCHAIN))?.unwrap_or(0);
        let has_link = attr.sample_regs_user == 1 << PERF_REG_ARM64_LR;
        let mut sample = Sample {
            event,
            pid: task as u32,
            tid: (task >> 32) as u32,
            cpu: cpu.map(|it| it as u32),
            period: period.or(fixed_period).unwrap_or(1),
            data_address,
            mode,
            ip,
            chain: body.take(frames.checked_mul(8)?)?,
            link: has_link.then(|| link_register(raw, body.0)).flatten(),
        };
        if counts.is_empty() {
            visit(Record::Sample(sample));
        }
        // As in perf, each member of the group that has moved gets a sample, for that many events.
        let thread = (attr.flags & flag::INHERIT != 0).then_some(sample.tid);
        for (id, count) in counts {
            let before = self.counts.insert((id, thread), count).unwrap_or(0);
            sample.event = self.event(Some(id))?;
            sample.period = count.checked_sub(before).unwrap_or(count);
            if sample.period > 0 {
                visit(Record::Sample(sample));
            }
        }
        Some(())
    }
}

/// The ids and counts of a `struct read_format`; none if it has no ids.
fn read_counts(bytes: &mut Bytes, format: u64) -> Option<Vec<(u64, u64)>> {
    let [enabled, running, id, group, lost] = [0, 1, 2, 3, 4].map(|bit| (format >> bit) & 1);
    let first = bytes.u64()?;
    bytes.take(8 * (enabled + running))?;
    let mut counts = Vec::new();
    for _ in 0..if group == 1 { first } else { 1 } {
        let count = if group == 1 { bytes.u64()? } else { first };
        if id == 1 {
            counts.push((bytes.u64()?, count));
        }
        bytes.take(8 * lost)?;
    }
    Some(counts)
}
