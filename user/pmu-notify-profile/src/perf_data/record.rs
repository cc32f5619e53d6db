// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns linux-perf-data's records into what a report needs. Nothing in a file is trusted.

use super::attr::{flag, Attr};
use super::format::{context, field, kind, ksymbol, misc, Bytes};
use linux_perf_data::linux_perf_event_reader::{
    EventRecord, Mmap2FileId, RawData, RawEventRecord, SampleFormat,
};
use rustc_hash::FxHashMap;

/// The register that perf asks for on arm64, to find a leaf's caller.
const LINK_REGISTER: u64 = 30;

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
    pub fn identify(&self, with_data: bool, bytes: &mut Vec<u8>) {
        let task = [
            self.event as u32,
            self.pid,
            self.tid,
            self.cpu.unwrap_or(0),
            self.mode as u32,
        ];
        let place = [
            self.ip,
            self.link.unwrap_or(0),
            self.data_address * u64::from(with_data),
        ];
        bytes.clear();
        bytes.extend(task.map(u32::to_le_bytes).as_flattened());
        bytes.extend(place.map(u64::to_le_bytes).as_flattened());
        bytes.extend(self.chain);
    }

    /// Gives each frame's address, whose it is, and whether it is a link register that may be stale,
    /// innermost first. A return address is moved back into its call, which may be its function's
    /// last instruction.
    pub fn frames(&self, mut frame: impl FnMut(u64, Mode, bool)) {
        frame(self.ip, self.mode, false);
        let (mut mode, mut interrupted, mut first) = (self.mode, true, true);
        let mut chain = Bytes(self.chain);
        while let Some(address) = chain.u64() {
            match address {
                // A cookie follows, and no address.
                context::USER_DEFERRED => return,
                context::FIRST.. => (mode, interrupted) = (Mode::of_context(address), true),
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
    Lost(usize, Loss, u64),
    Throttle(usize),
}

/// How a recording tells of an event's lost samples.
#[derive(Clone, Copy)]
pub enum Loss {
    /// A gap in a buffer, which is charged to whichever event next writes there.
    Gap,
    /// The event's own share of the gaps, which perf reads at the end since 6.1.
    Share,
    /// The PMU dropped them.
    Dropped,
}

/// The events of a file, and what its records have said of them so far.
#[derive(Default)]
pub(super) struct Decoder {
    pub attrs: Vec<Attr>,
    pub ids: FxHashMap<u64, usize>,
    pub is_ours: bool,
    /// The last count that a sample gave, by id and, if that is inherited, thread.
    counts: FxHashMap<(u64, u32), u64>,
}

/// Nothing here comes from a ring, so nothing is in two pieces.
fn whole(data: RawData<'_>) -> &[u8] {
    let (RawData::Single(bytes) | RawData::Split(bytes, _)) = data;
    bytes
}

/// Finds it in what follows a sample's call chain.
fn link_register(raw: &RawEventRecord, rest: &[u8]) -> Option<u64> {
    let mut part = RawEventRecord {
        data: rest.into(),
        ..*raw
    };
    part.parse_info.sample_format &=
        SampleFormat::RAW | SampleFormat::BRANCH_STACK | SampleFormat::REGS_USER;
    match part.parse().ok()? {
        // The bits above an address hold its signature.
        EventRecord::Sample(it) => Some(it.user_regs?.get(LINK_REGISTER)? << 16 >> 16),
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

    /// Passes on what a record says, with its time or 0. Gives `None` if it is malformed.
    pub fn decode(
        &mut self,
        raw: RawEventRecord,
        visit: &mut impl FnMut(Record, u64),
    ) -> Option<()> {
        let (time, mut body) = (raw.timestamp().unwrap_or(0), Bytes(whole(raw.data)));
        let (mode, has) = (Mode::of_record(raw.misc), |bit| raw.misc & bit != 0);
        let mut visit = |record: Record| visit(record, time);
        let any_event = |id| self.event(id).unwrap_or(0);
        match raw.record_type.0 {
            kind::SAMPLE => return self.sample(&raw, mode, &mut visit),
            kind::MMAP | kind::MMAP2 if mode == Mode::Guest => return Some(()),
            // The library would panic.
            kind::MMAP2 if has(misc::BUILD_ID) && *body.0.get(32)? > 20 => return None,
            kind::LOST_SAMPLES if !has(misc::FILTERED) => {
                let loss = if time == 0 {
                    Loss::Share
                } else {
                    Loss::Dropped
                };
                visit(Record::Lost(any_event(raw.id()), loss, body.u64()?));
            }
            kind::KSYMBOL => {
                let (start, length) = (body.u64()?, body.u32()?.into());
                let is_bpf = body.u16()? == ksymbol::BPF;
                visit(Record::Code(Code {
                    maker: if is_bpf { Maker::Bpf } else { Maker::Kernel },
                    start,
                    length,
                    name: (body.u16()? & ksymbol::UNREGISTER == 0).then(|| body.string()),
                }));
            }
            _ => {}
        }
        let mapping = |pid: i32, start, length, offset, path| Mapping {
            kernel: mode == Mode::Kernel,
            pid: pid as u32,
            start,
            length,
            offset,
            is_data: has(misc::DATA),
            path: whole(path),
            ..Mapping::default()
        };
        let jitted = body.0.get(64..).and_then(|it| it.strip_prefix(b"//anon\0"));
        let jitted = jitted.map(|it| Bytes(it).string());
        let jitted = jitted.filter(|name| self.is_ours && !name.is_empty());
        match raw.parse().ok()? {
            EventRecord::Mmap(it) => {
                let mapping = mapping(it.pid, it.address, it.length, it.page_offset, it.path);
                visit(Record::Mapping(mapping));
            }
            EventRecord::Mmap2(it) if jitted.is_some() => visit(Record::Code(Code {
                maker: Maker::Jit(it.pid as u32),
                start: it.address,
                length: it.length,
                name: jitted,
            })),
            EventRecord::Mmap2(it) => {
                let mut mapping = mapping(it.pid, it.address, it.length, it.page_offset, it.path);
                mapping.is_shared = it.flags & libc::MAP_SHARED as u32 != 0;
                match &it.file_id {
                    Mmap2FileId::BuildId(id) => mapping.build_id = id,
                    Mmap2FileId::InodeAndVersion(file) => {
                        (mapping.inode, mapping.generation) = (file.inode, file.inode_generation)
                    }
                }
                visit(Record::Mapping(mapping));
            }
            EventRecord::Comm(it) => visit(Record::Name {
                pid: it.pid as u32,
                tid: it.tid as u32,
                name: whole(it.name),
                exec: it.is_execve,
            }),
            EventRecord::Fork(it) => visit(Record::Fork {
                pid: it.pid as u32,
                tid: it.tid as u32,
                parent_pid: it.ppid as u32,
                parent_tid: it.ptid as u32,
                shares_nothing: has(misc::FORK_EXEC),
            }),
            EventRecord::Exit(it) => visit(Record::Exit {
                pid: it.pid as u32,
                tid: it.tid as u32,
            }),
            EventRecord::Lost(it) => {
                visit(Record::Lost(any_event(Some(it.id)), Loss::Gap, it.count))
            }
            EventRecord::Throttle(it) => visit(Record::Throttle(any_event(Some(it.id)))),
            _ => {}
        }
        Some(())
    }

    fn sample(
        &mut self,
        raw: &RawEventRecord,
        mode: Mode,
        visit: &mut impl FnMut(Record),
    ) -> Option<()> {
        // The library's parser gives no counts, and misreads whatever follows them.
        let (mut body, event) = (Bytes(whole(raw.data)), self.event(raw.id())?);
        let attr = &self.attrs[event];
        let has = |field| attr.sample_type & field != 0;
        let mut next = |field, otherwise| {
            if has(field) {
                body.u64()
            } else {
                Some(otherwise)
            }
        };
        next(field::IDENTIFIER, 0)?;
        let (ip, task, _time) = (
            next(field::IP, 0)?,
            next(field::TID, u64::MAX)?,
            next(field::TIME, 0)?,
        );
        let (data_address, ..) = (
            next(field::ADDR, 0)?,
            next(field::ID, 0)?,
            next(field::STREAM_ID, 0)?,
        );
        let cpu = Some(next(field::CPU, 0)? as u32).filter(|_| has(field::CPU));
        let is_fixed = attr.flags & flag::FREQ == 0;
        let period = next(field::PERIOD, if is_fixed { attr.period } else { 1 })?;
        let counts = has(field::READ).then(|| read_counts(&mut body, attr.read_format));
        let counts = counts.unwrap_or(Some(Vec::new()))?;
        let frames = has(field::CALLCHAIN)
            .then(|| body.u64())
            .unwrap_or(Some(0))?;
        let chain = body.take(frames.checked_mul(8)?)?;
        let has_link = attr.sample_regs_user == 1 << LINK_REGISTER;
        let link = has_link.then(|| link_register(raw, body.0)).flatten();
        let (pid, tid) = (task as u32, (task >> 32) as u32);
        let mut sample = Sample {
            event,
            pid,
            tid,
            cpu,
            period,
            data_address,
            mode,
            ip,
            chain,
            link,
        };
        if counts.is_empty() {
            visit(Record::Sample(sample));
        }
        // As in perf, each member of the group that has moved gets a sample, for that many events.
        let thread = if attr.flags & flag::INHERIT == 0 {
            0
        } else {
            sample.tid
        };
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
