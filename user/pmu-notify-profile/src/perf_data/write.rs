// SPDX-License-Identifier: MIT OR Apache-2.0

//! Streams a recording to disk. After every flush the file is a valid perf.data.

use super::format::{field, head, kind, ksymbol, HEADER_SIZE, JITTED, MAGIC, NOTE_MAGIC};
use super::record::{Code, Maker, Mapping, Mode};
use super::{attr::Attr, note::Note};
use crate::saved::{json, Doubt};
use linux_perf_data::{linux_perf_event_reader::constants::*, Feature};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const BUFFER_SIZE: usize = 256 << 10;
/// A sample with [`field::BASIC`] alone, and its header.
const BASIC_WORDS: usize = 6;
const DATA_SIZE_AT: u64 = 48;
const FEATURES_AT: u64 = 72;

/// The machine on which a recording was made.
#[derive(Default)]
pub struct Machine {
    pub release: String,
    pub arch: &'static str,
    /// One more than the highest number that a CPU can have.
    pub cpu_limit: u32,
    pub cpus_online: u32,
}

/// A sample to write.
#[derive(Default)]
pub struct SampleOut<'a> {
    pub event: usize,
    pub ip: u64,
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    pub cpu: u32,
    pub mode: Mode,
    pub exact: bool,
    pub address: u64,
    pub kernel_stack: &'a [u64],
    pub user_stack: &'a [u64],
}

impl SampleOut<'_> {
    #[inline(always)]
    fn misc(&self) -> u16 {
        self.mode as u16 | (u16::from(self.exact) * PERF_RECORD_MISC_EXACT_IP)
    }

    #[inline(always)]
    fn basic_fields(&self) -> [u64; BASIC_WORDS] {
        [
            head(PERF_RECORD_SAMPLE, self.misc(), BASIC_WORDS),
            id_of(self.event),
            self.ip,
            pair(self.pid, self.tid),
            self.time,
            self.cpu.into(),
        ]
    }
}

/// A recording under way.
pub struct Writer {
    file: File,
    attrs: Vec<Attr>,
    sample_type: u64,
    note_size: usize,
    data_offset: u64,
    data_size: u64,
    /// Whole records that are not yet in the file. Each is a multiple of 8 bytes.
    buffer: Vec<u64>,
    /// The first failure. From then on records are only counted.
    error: Option<io::Error>,
    unwritten: Vec<u64>,
    /// The time of the mappings and threads that are described.
    described_at: u64,
}

/// Events are identified by their index, from 1.
#[inline]
fn id_of(event: usize) -> u64 {
    event as u64 + 1
}

#[inline]
fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | (u64::from(high) << 32)
}

/// Bytes as words, with zeros to fill the last.
fn words(bytes: &[u8]) -> impl Iterator<Item = u64> + '_ {
    bytes.chunks(8).map(|chunk| {
        let mut word = [0; 8];
        word[..chunk.len()].copy_from_slice(chunk);
        u64::from_le_bytes(word)
    })
}

fn bytes(words: &[u64]) -> &[u8] {
    // SAFETY: the memory is initialised, and bytes need no alignment.
    unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) }
}

/// A string in a feature section: its padded length, then itself.
fn string(text: &str) -> Vec<u8> {
    let length = (text.len() + 1).next_multiple_of(8);
    let mut out = [&(length as u32).to_le_bytes(), text.as_bytes()].concat();
    out.resize(4 + length, 0);
    out
}

impl Writer {
    /// Writes all that comes before the records. The attrs share one sample type, which is
    /// [`field::BASIC`] with, at will, the address and the call chain. By the end, the note may
    /// have grown by `growth` bytes.
    pub fn new(file: File, attrs: Vec<Attr>, note: &Note, growth: usize) -> io::Result<Self> {
        let note_size = json(note).map_err(io::Error::other)?.len();
        let note_size = (note_size + growth).next_multiple_of(8);
        let ids_offset = (HEADER_SIZE + 16 + note_size) as u64;
        let attrs_offset = ids_offset + 8 * attrs.len() as u64;
        let attr_size = Attr::SIZE as u64 + 16;
        let attrs_size = attr_size * attrs.len() as u64;
        let data_offset = attrs_offset + attrs_size;

        let mut start = vec![u64::from_le_bytes(*MAGIC), HEADER_SIZE as u64, attr_size];
        start.extend([attrs_offset, attrs_size, data_offset]);
        start.resize(HEADER_SIZE / 8, 0);
        start.extend([u64::from_le_bytes(*NOTE_MAGIC), note_size as u64]);
        start.resize(ids_offset as usize / 8, 0);
        start.extend((0..attrs.len()).map(id_of));
        for (index, attr) in attrs.iter().enumerate() {
            start.extend(words(&attr.to_bytes()));
            start.extend([ids_offset + 8 * index as u64, 8]);
        }
        file.write_all_at(bytes(&start), 0)?;

        let writer = Writer {
            file,
            sample_type: attrs.first().map_or(0, |attr| attr.sample_type),
            unwritten: vec![0; attrs.len()],
            attrs,
            note_size,
            data_offset,
            data_size: 0,
            buffer: Vec::with_capacity(BUFFER_SIZE / 4),
            error: None,
            described_at: 0,
        };
        writer.write_note(note)?;
        Ok(writer)
    }

    /// Overwrites the note in place, which works on a full disk too.
    fn write_note(&self, note: &Note) -> io::Result<()> {
        let mut text = json(note).map_err(io::Error::other)?.into_bytes();
        if text.len() > self.note_size {
            return Err(io::Error::other("the statistics outgrew their place"));
        }
        text.resize(self.note_size, b' ');
        self.file.write_all_at(&text, HEADER_SIZE as u64 + 16)
    }

    /// Adds a sample to a recording whose sample type is [`field::BASIC`]. This is the recorder's
    /// fast path.
    #[inline(always)]
    pub fn basic_sample(&mut self, sample: &SampleOut) {
        debug_assert_eq!(self.sample_type, field::BASIC);
        let words = sample.basic_fields();
        self.buffer.reserve(words.len());
        let length = self.buffer.len();
        // SAFETY: the room has been reserved, and is written before it is counted.
        unsafe {
            let end = self.buffer.as_mut_ptr().add(length);
            end.cast::<[u64; BASIC_WORDS]>().write(words);
            self.buffer.set_len(length + BASIC_WORDS);
        }
        self.flush_if_full();
    }

    /// Adds a sample of any type.
    #[inline]
    pub fn sample(&mut self, sample: &SampleOut) {
        let start = self.buffer.len();
        self.buffer.extend(sample.basic_fields());
        if self.sample_type & field::ADDR != 0 {
            self.buffer.insert(self.buffer.len() - 1, sample.address);
        }
        if self.sample_type & field::CALLCHAIN != 0 {
            let chain = self.buffer.len();
            self.buffer.push(0);
            for (marker, stack) in [
                (PERF_CONTEXT_KERNEL, sample.kernel_stack),
                (PERF_CONTEXT_USER, sample.user_stack),
            ] {
                if !stack.is_empty() {
                    self.buffer.push(marker);
                    self.buffer.extend(stack);
                }
            }
            self.buffer[chain] = (self.buffer.len() - chain - 1) as u64;
        }
        self.buffer[start] = head(PERF_RECORD_SAMPLE, sample.misc(), self.buffer.len() - start);
        self.flush_if_full();
    }

    /// Adds a record other than a sample.
    fn record(&mut self, kind: u32, misc: u16, body: &[u64], time: u64) {
        let end = [0, time, 0, id_of(0)];
        self.buffer
            .push(head(kind, misc, 1 + body.len() + end.len()));
        self.buffer.extend(body.iter().chain(&end));
        self.flush_if_full();
    }

    /// Adds one that describes something, and ends with its name.
    fn describe(&mut self, kind: u32, misc: u16, mut body: Vec<u64>, name: &[u8]) {
        let name = &name[..name.len().min(libc::PATH_MAX as usize - 1)];
        body.extend(words(&[name, b"\0"].concat()));
        self.record(kind, misc, &body, self.described_at);
    }

    /// Dates what [`mapping`](Self::mapping), [`code`](Self::code) and [`thread`](Self::thread)
    /// describe from now on. 0 is before the recording began.
    pub fn describe_as_of(&mut self, time: u64) {
        self.described_at = time;
    }

    /// Describes a mapping that the kernel has not. Returns where its record lies in the file.
    pub fn mapping(&mut self, mapping: &Mapping) -> u64 {
        let position = self.size() + 8 * self.buffer.len() as u64;
        let (mut misc, tid) = match mapping.kernel {
            true => (PERF_RECORD_MISC_KERNEL, 0),
            false => (PERF_RECORD_MISC_USER, mapping.pid),
        };
        let mut identity = [0; 24];
        if (1..=20).contains(&mapping.build_id.len()) {
            misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
            identity[0] = mapping.build_id.len() as u8;
            identity[4..][..mapping.build_id.len()].copy_from_slice(mapping.build_id);
        } else {
            identity[8..16].copy_from_slice(&mapping.inode.to_le_bytes());
        }
        let mut protection = libc::PROT_READ | libc::PROT_EXEC;
        if mapping.is_data {
            (misc, protection) = (misc | PERF_RECORD_MISC_MMAP_DATA, libc::PROT_READ);
        }
        let sharing = match mapping.is_shared {
            true => libc::MAP_SHARED,
            false => libc::MAP_PRIVATE,
        };
        let task = pair(mapping.pid, tid);
        let mut body = vec![task, mapping.start, mapping.length, mapping.offset];
        body.extend(words(&identity));
        body.push(pair(protection as u32, sharing as u32));
        self.describe(PERF_RECORD_MMAP2, misc, body, mapping.path);
        position
    }

    /// Describes a function that no file has, or says that kernel code has gone.
    pub fn code(&mut self, code: &Code) {
        let name = code.name.unwrap_or_default();
        let maker = match code.maker {
            Maker::Kernel => ksymbol::OTHER,
            Maker::Bpf => ksymbol::BPF,
            Maker::Jit(pid) => {
                self.mapping(&Mapping {
                    pid,
                    start: code.start,
                    length: code.length,
                    offset: code.start,
                    path: &[JITTED, name].concat(),
                    ..Mapping::default()
                });
                return;
            }
        };
        let flags = code.name.map_or(ksymbol::UNREGISTER, |_| 0);
        let length = code.length.try_into().unwrap_or(u32::MAX);
        let rest = pair(length, u32::from(maker) | (u32::from(flags) << 16));
        self.describe(PERF_RECORD_KSYMBOL, 0, vec![code.start, rest], name);
    }

    /// Corrects the length of the mapping whose record lies at `position`.
    pub(crate) fn set_mapping_length(&mut self, position: u64, length: u64) {
        const LENGTH_AT: u64 = 24;
        self.flush();
        if self.error.is_none() {
            let at = position + LENGTH_AT;
            self.error = self.file.write_all_at(&length.to_le_bytes(), at).err();
        }
    }

    /// Names a thread that the kernel has not.
    pub fn thread(&mut self, pid: u32, tid: u32, name: &[u8]) {
        self.describe(PERF_RECORD_COMM, 0, vec![pair(pid, tid)], name);
    }

    /// Marks a gap of `count` records.
    pub fn lost(&mut self, count: u64, time: u64) {
        self.record(PERF_RECORD_LOST, 0, &[id_of(0), count], time);
    }

    /// Copies a record that the kernel made for an event whose sample type is [`field::BASIC`].
    pub fn copy(&mut self, record: &[u64]) {
        if let [body @ .., _id] = record {
            self.buffer.extend(body);
            self.buffer.push(id_of(0));
            self.flush_if_full();
        }
    }

    /// Says that every source has been drained once more, so that readers can sort, and flushes.
    pub fn finish_round(&mut self) {
        self.buffer.push(head(kind::FINISHED_ROUND, 0, 1));
        self.flush();
    }

    #[inline]
    fn flush_if_full(&mut self) {
        if self.buffer.len() >= BUFFER_SIZE / 8 {
            self.flush();
        }
    }

    #[cold]
    fn flush(&mut self) {
        let mut done = 0;
        let data = bytes(&self.buffer);
        while self.error.is_none() && done < data.len() {
            match self.file.write_at(&data[done..], self.size() + done as u64) {
                Ok(0) => self.error = Some(io::ErrorKind::WriteZero.into()),
                Ok(written) => done += written,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => self.error = Some(error),
            }
        }
        if done < data.len() {
            done = self.give_up_after(done);
        }
        self.data_size += done as u64;
        self.buffer.clear();
        let size = self.data_size.to_le_bytes();
        if let Err(error) = self.file.write_all_at(&size, DATA_SIZE_AT) {
            self.error.get_or_insert(error);
        }
    }

    /// Counts the samples beyond `written` bytes of the buffer. Returns the whole records' size.
    fn give_up_after(&mut self, written: usize) -> usize {
        let (mut at, mut whole) = (0, 0);
        while let Some(&head) = self.buffer.get(at) {
            let end = at + ((head >> 48) as usize / 8).max(1);
            if end * 8 <= written {
                whole = end * 8;
            } else if head as u32 == PERF_RECORD_SAMPLE {
                self.unwritten[self.buffer[at + 1] as usize - 1] += 1;
            }
            at = end;
        }
        whole
    }

    /// Whether a write has failed.
    pub fn failed(&self) -> bool {
        self.error.is_some()
    }

    /// The bytes in the file so far.
    pub fn size(&self) -> u64 {
        self.data_offset + self.data_size
    }

    /// Ends the file, and says in the note whether it is complete. Samples that could not be
    /// written are moved to `lost` there.
    pub fn finish(mut self, note: &mut Note, machine: &Machine) -> io::Result<()> {
        self.finish_round();
        for (event, &unwritten) in note.events.iter_mut().zip(&self.unwritten) {
            event.overflows.samples = event.overflows.samples.saturating_sub(unwritten);
            event.overflows.lost += unwritten;
        }
        let ended = match self.error.take() {
            Some(error) => Err(error),
            None => self.write_features(note, machine),
        };
        note.complete = ended.is_ok();
        if let Err(error) = &ended {
            // The header already leaves out the torn end, so this only tidies.
            let _ = self.file.set_len(self.size());
            let message = format!("the recording ends early, where a write failed: {error}");
            note.doubts.add(Doubt::new("unwritten", message));
        }
        let noted = self.write_note(note);
        ended.and(noted)
    }

    fn write_features(&self, note: &Note, machine: &Machine) -> io::Result<()> {
        let mut command = (std::env::args_os().count() as u32).to_le_bytes().to_vec();
        command.extend(std::env::args_os().flat_map(|word| string(&word.to_string_lossy())));
        let mut events = bytes(&[pair(self.attrs.len() as u32, Attr::SIZE as u32)]).to_vec();
        for (index, (attr, event)) in self.attrs.iter().zip(&note.events).enumerate() {
            events.extend(attr.to_bytes());
            events.extend(1u32.to_le_bytes());
            events.extend(string(&event.name));
            events.extend(id_of(index).to_le_bytes());
        }
        let cpus = pair(machine.cpu_limit, machine.cpus_online);
        let features = [
            (Feature::OSRELEASE, string(&machine.release)),
            (Feature::ARCH, string(machine.arch)),
            (Feature::NRCPUS, cpus.to_le_bytes().into()),
            (Feature::CMDLINE, command),
            (Feature::EVENT_DESC, events),
        ];
        let (mut bits, mut table, mut content) = (0u64, Vec::new(), Vec::new());
        for (bit, section) in &features {
            bits |= 1 << bit.0;
            let offset = self.size() + (16 * features.len() + content.len()) as u64;
            table.extend([offset, section.len() as u64]);
            content.extend(section);
        }
        let end = [bytes(&table), &content].concat();
        self.file.write_all_at(&end, self.size())?;
        self.file.write_all_at(&bits.to_le_bytes(), FEATURES_AT)
    }
}
