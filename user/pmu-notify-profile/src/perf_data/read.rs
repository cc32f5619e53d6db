// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads a recording, ours or perf's, from front to back. It never seeks, so a pipe will do.

use super::attr::{flag, Attr};
use super::features::Features;
use super::format::{field, head, kind, Bytes, HEADER_SIZE, MAGIC, NOTE_MAGIC, PIPE_HEADER_SIZE};
use super::note::Note;
use super::record::{Decoder, Record};
use super::stream::Stream;
use crate::saved::{check_format, Doubt};
use anyhow::{bail, ensure, Context, Result};
use linux_perf_data::linux_perf_event_reader::constants::*;
use linux_perf_data::{Feature, PerfFileReader, PerfFileRecord};
use std::cell::Cell;
use std::io::{BufReader, Read};

/// The most that is read of what precedes the records, and of what follows them.
const METADATA_LIMIT: u64 = 256 << 20;
const DAMAGED: &str = "its header is damaged";
const CUT_SHORT: &str = "it is truncated, and ends inside its header";

/// An open recording.
pub struct Reader<R> {
    input: BufReader<R>,
    stream: Stream,
    decoder: Decoder,
    /// The events, as a pipe's records.
    attrs: Vec<u8>,
    feature_bits: u64,
    is_unordered: bool,
    /// Present in our own recordings.
    pub note: Option<Note>,
    /// Why it was not read whole, once it has been read.
    pub fault: Option<String>,
}

fn parse_note(after_header: &[u8]) -> Result<Option<Note>> {
    let Some(mut note) = after_header.strip_prefix(NOTE_MAGIC).map(Bytes) else {
        return Ok(None);
    };
    let text = note.u64().and_then(|size| note.take(size));
    let value: serde_json::Value =
        serde_json::from_slice(text.context(DAMAGED)?).context(DAMAGED)?;
    check_format(value["format"].as_u64().context(DAMAGED)?)?;
    serde_json::from_value(value).context(DAMAGED)
}

fn check_magic(start: &[u8]) -> Result<()> {
    match start {
        [] => bail!("it is empty"),
        known if known.starts_with(MAGIC) || MAGIC.starts_with(known) => Ok(()),
        other if other.starts_with(b"2ELIFREP") => bail!("it is from a big-endian machine"),
        [b'{', ..] => bail!("it is JSON, not a recording; 'pmu-notify compare' reads saved runs"),
        [0x1f, 0x8b, ..] | [0x28, 0xb5, ..] | [0xfd, b'7', ..] => {
            bail!("it is compressed as a whole; unpack it first, or into 'pmu-notify report -'")
        }
        _ => bail!("it is not a perf.data file; 'pmu-notify record' makes one"),
    }
}

impl<R: Read> Reader<R> {
    /// Reads up to the first record.
    pub fn new(input: R) -> Result<Self> {
        let mut reader = Reader {
            input: BufReader::with_capacity(256 << 10, input),
            stream: Stream::new(PIPE_HEADER_SIZE, None),
            decoder: Decoder::default(),
            attrs: Vec::new(),
            feature_bits: 0,
            is_unordered: false,
            note: None,
            fault: None,
        };
        let mut start = Vec::new();
        reader.read_to(PIPE_HEADER_SIZE, &mut start)?;
        if start[8..] == PIPE_HEADER_SIZE.to_le_bytes() {
            reader.open_pipe()?;
        } else {
            reader.open_file(start)?;
        }
        Ok(reader)
    }

    fn read_to(&mut self, end: u64, start: &mut Vec<u8>) -> Result<()> {
        let mut rest = (&mut self.input).take(end - start.len() as u64);
        rest.read_to_end(start)?;
        check_magic(start)?;
        ensure!(start.len() as u64 == end, CUT_SHORT);
        Ok(())
    }

    fn open_file(&mut self, mut start: Vec<u8>) -> Result<()> {
        self.read_to(HEADER_SIZE as u64, &mut start)?;
        let word = |index: usize| Bytes(&start[8 * index..]).u64().unwrap_or(0);
        let [attr_size, attrs_at, attrs_size, data_at, data_size, features] =
            [2, 3, 4, 5, 6, 9].map(word);
        let possible = HEADER_SIZE as u64..METADATA_LIMIT;
        ensure!(possible.contains(&data_at), DAMAGED);
        ensure!(
            features & (1 << Feature::DIR_FORMAT.0) == 0,
            "its samples are in other files; record without --threads, or use 'perf report'"
        );
        self.read_to(data_at, &mut start)?;

        let end = (data_size != 0).then(|| data_at.saturating_add(data_size));
        self.stream = Stream::new(data_at, end);
        self.feature_bits = features;
        self.note = parse_note(&start[HEADER_SIZE..])?;
        self.decoder.is_ours = self.note.is_some();
        let mut add_events = || {
            let mut entries = Bytes(&start).section(attrs_at, attrs_size)?;
            while !entries.0.is_empty() {
                let attr = entries.take(attr_size.checked_sub(16)?)?;
                let ids = Bytes(&start).section(entries.u64()?, entries.u64()?)?;
                // Lists that overlap would take quadratic time.
                (self.attrs.len() < 2 * start.len()).then_some(())?;
                self.add_event(attr, ids.0)?;
            }
            Some(self.decoder.attrs.len())
        };
        let events = add_events().context(DAMAGED)?;
        let agrees = |note: &Note| note.events.len() == events;
        ensure!(events > 0 && self.note.iter().all(agrees), DAMAGED);
        Ok(())
    }

    fn open_pipe(&mut self) -> Result<()> {
        while self.stream.ready.is_empty() && self.stream.advance(&mut self.input) {}
        ensure!(!self.stream.attrs.is_empty(), CUT_SHORT);
        let attrs = std::mem::take(&mut self.stream.attrs);
        let added = attrs.into_iter().try_for_each(|both| {
            let size = Bytes(both.get(4..)?).u32()?.max(64);
            let (attr, ids) = both.split_at_checked(size as usize)?;
            self.add_event(attr, ids)
        });
        added.context(DAMAGED)
    }

    fn add_event(&mut self, bytes: &[u8], ids: &[u8]) -> Option<()> {
        let attr = Attr::from_bytes(bytes)?;
        // The library needs only the layout, and refuses an event or a clock that it does not know.
        let layout = Attr {
            kind: Attr::TYPE_RAW,
            flags: attr.flags & !flag::USE_CLOCKID,
            ..attr
        };
        // A record has room for only so many ids.
        let lists = ids.chunks(32 << 10).chain(ids.is_empty().then_some(ids));
        for list in lists.map(|list| &list[..list.len() & !7]) {
            let header = head(kind::HEADER_ATTR, 0, 1 + (Attr::SIZE + list.len()) / 8);
            let record = [&header.to_le_bytes()[..], &layout.to_bytes(), list];
            self.attrs.extend(record.concat());
        }
        let (mut ids, event) = (Bytes(ids), self.decoder.attrs.len());
        let ids = std::iter::from_fn(|| Some((ids.u64()?, event)));
        self.decoder.ids.extend(ids);
        self.decoder.attrs.push(attr);
        Some(())
    }

    /// Passes on every record, with its time or 0, in order of that. `go_on` gets the position now
    /// and then, and may end the reading.
    pub(crate) fn read(
        &mut self,
        mut visit: impl FnMut(Record, u64),
        mut go_on: impl FnMut(u64) -> bool,
    ) -> Result<()> {
        let (has_failed, mut malformed) = (Cell::new(false), 0u64);
        let (mut newest, mut has_turned_back) = (0, false);
        let go_on = |position| !has_failed.get() && go_on(position);
        let pipe = self.stream.pipe(&mut self.input, &self.attrs, go_on);
        let mut pipe = PerfFileReader::parse_pipe(pipe).context(DAMAGED)?;
        loop {
            match pipe.record_iter.next_record(&mut pipe.perf_file) {
                Ok(None) => break,
                Ok(Some(PerfFileRecord::EventRecord { record, .. })) => {
                    let time = record.timestamp().unwrap_or(0);
                    let decoded = self.decoder.decode(&record, |record| {
                        has_turned_back |= (1..newest).contains(&time);
                        newest = time.max(newest);
                        visit(record, time);
                    });
                    malformed += u64::from(decoded.is_none());
                }
                Ok(Some(PerfFileRecord::UserRecord(_))) => {}
                // What it holds comes out once the pipe has ended.
                Err(error) => {
                    has_failed.set(true);
                    self.fault.get_or_insert(format!("it is damaged: {error}"));
                }
            }
        }
        drop(pipe);
        let stream = &mut self.stream;
        self.is_unordered = has_turned_back && stream.has_forced;
        if stream.fault.is_none() && !stream.is_pipe {
            let mut trailer = Vec::new();
            let mut rest = (&mut self.input).take(METADATA_LIMIT);
            rest.read_to_end(&mut trailer)?;
            let features = &mut stream.features;
            features.add_trailer(self.feature_bits, &trailer, stream.position);
        }
        let nonsense = || format!("it is damaged: {malformed} of its records made no sense");
        // The first release called one complete after a full disk, but could not add the features.
        let unfinished = |note: &&Note| !note.complete || self.feature_bits == 0;
        let unfinished = self.note.as_ref().filter(unfinished);
        self.fault = (self.fault.take().or(stream.fault.take()))
            .or((malformed > 0).then(nonsense))
            .or(unfinished.map(|_| "its recorder did not finish".into()));
        Ok(())
    }

    /// Call it, like the two below, after the last record: perf puts some things at the end.
    pub(crate) fn features(&self) -> &Features {
        &self.stream.features
    }

    pub fn event_names(&self) -> Vec<String> {
        if let Some(note) = &self.note {
            return note.events.iter().map(|event| event.name.clone()).collect();
        }
        let attrs = &self.decoder.attrs;
        let numeric = |attr: &Attr| format!("type={},config={:#x}", attr.kind, attr.config[0]);
        let described = self.features().event_names();
        described
            .filter(|names| names.len() == attrs.len())
            .unwrap_or_else(|| attrs.iter().map(numeric).collect())
    }

    /// What the recording holds that is not read.
    pub fn omissions(&self) -> impl Iterator<Item = Doubt> {
        let any = |test: fn(&Attr) -> bool| self.decoder.attrs.iter().any(test);
        let has_copies = any(|it| it.sample_type & PERF_SAMPLE_STACK_USER != 0);
        let has_branches = any(|it| it.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK != 0);
        let is_deferred = any(|it| it.flags & flag::DEFER_CALLCHAIN != 0);
        let stacks = |what| {
            let remedy = "use 'perf report', or record with --call-graph fp";
            let words = format!("its user stacks are {what}, which are not unwound, so their callers are missing; {remedy}");
            Doubt::new("not_unwound", words)
        };
        let trace = "it holds a hardware trace, which is not decoded, so only its ordinary samples are shown; use 'perf report'";
        let order = "its records lie too far apart to be put in order, so some names may be wrong; record with smaller buffers";
        let doubts = [
            has_copies.then(|| stacks("copies of the stack, for DWARF")),
            has_branches.then(|| stacks("the CPU's branch records (LBR)")),
            is_deferred.then(|| stacks("deferred to later records")),
            (self.stream.has_trace).then(|| Doubt::new("not_decoded", trace)),
            self.is_unordered.then(|| Doubt::new("unordered", order)),
        ];
        doubts.into_iter().flatten()
    }

    /// Whether its samples have data addresses.
    pub fn has_data_addresses(&self) -> bool {
        let has = |attr: &Attr| attr.sample_type & field::ADDR != 0;
        self.decoder.attrs.iter().any(has)
    }
}
