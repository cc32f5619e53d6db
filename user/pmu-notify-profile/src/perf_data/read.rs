// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads a recording, ours or perf's, from front to back. It never seeks, so a pipe will do.

use super::format::{feature, kind, misc, HEADER_SIZE, MAGIC, NOTE_MAGIC};
use super::record::{Bytes, Layout};
use super::{attr::Attr, note::Note};
use crate::saved::check_format;
use anyhow::{bail, ensure, Context, Result};
use rustc_hash::FxHashMap;
use std::io::{self, BufReader, Read};

/// The most that is read of what precedes the records, and of what follows them.
const METADATA_LIMIT: u64 = 256 << 20;
const DAMAGED: &str = "its header is damaged";
const CUT_SHORT: &str = "it is truncated, and ends inside its header";

/// An open recording.
pub struct Reader<R> {
    input: BufReader<R>,
    pub(crate) layout: Layout,
    /// Present in our own recordings.
    pub note: Option<Note>,
    /// Why the records ended early, if they did.
    pub fault: Option<String>,
    position: u64,
    /// Where the records end, unless the recorder died before it could say.
    end: Option<u64>,
    features: u64,
    /// What follows the records, once it has been read.
    trailer: Vec<u8>,
}

fn section(file: &[u8], offset: u64, size: u64) -> Option<Bytes<'_>> {
    let mut bytes = Bytes(file);
    bytes.take(offset)?;
    bytes.take(size).map(Bytes)
}

fn parse_layout(start: &[u8], attr_size: u64, offset: u64, size: u64) -> Option<Layout> {
    let mut entries = section(start, offset, size)?;
    let mut layout = Layout::default();
    let mut id_bytes = 0u64;
    while !entries.0.is_empty() {
        let mut attr = Bytes(entries.take(attr_size.checked_sub(16)?)?);
        let (kind, _size) = (attr.u32()?, attr.u32()?);
        layout.attrs.push(Attr {
            kind,
            config: [attr.u64()?, 0, 0],
            period: attr.u64()?,
            sample_type: attr.u64()?,
            read_format: attr.u64()?,
            flags: attr.u64()?,
            ..Attr::default()
        });
        let mut ids = section(start, entries.u64()?, entries.u64()?)?;
        // Lists that overlap would take quadratic time.
        id_bytes = Some(id_bytes + ids.0.len() as u64).filter(|&sum| sum <= start.len() as u64)?;
        while let Some(id) = ids.u64() {
            layout.ids.insert(id, layout.attrs.len() - 1);
        }
    }
    (!layout.attrs.is_empty()).then_some(layout)
}

fn parse_note(after_header: &[u8]) -> Result<Option<Note>> {
    let Some(note) = after_header.strip_prefix(NOTE_MAGIC) else {
        return Ok(None);
    };
    let mut note = Bytes(note);
    let text = note
        .u64()
        .and_then(|size| note.take(size))
        .context(DAMAGED)?;
    let value: serde_json::Value = serde_json::from_slice(text).context(DAMAGED)?;
    check_format(value["format"].as_u64().context(DAMAGED)?)?;
    serde_json::from_value(value).context(DAMAGED)
}

impl<R: Read> Reader<R> {
    /// Reads up to the first record.
    pub fn new(input: R) -> Result<Self> {
        let mut input = BufReader::with_capacity(256 << 10, input);
        let mut start = Vec::new();
        (&mut input)
            .take(HEADER_SIZE as u64)
            .read_to_end(&mut start)?;
        match &start[..] {
            [] => bail!("it is empty"),
            known if known.starts_with(MAGIC) || MAGIC.starts_with(known) => {}
            other if other.starts_with(b"2ELIFREP") => bail!("it is from a big-endian machine"),
            [b'{', ..] => {
                bail!("it is JSON, not a recording; 'pmu-notify compare' reads saved runs")
            }
            [0x1f, 0x8b, ..] | [0x28, 0xb5, ..] | [0xfd, b'7', ..] => {
                bail!("it is compressed; unpack it first")
            }
            _ => bail!("it is not a perf.data file; 'pmu-notify record' makes one"),
        }
        let mut header = Bytes(&start);
        let words: Vec<u64> = std::iter::from_fn(|| header.u64()).collect();
        ensure!(
            words.get(1) != Some(&16),
            "perf wrote it to a pipe; record to a file instead"
        );
        let [_, _, attr_size, attrs_at, attrs_size, data_at, data_size, _, _, features, _, _, _] =
            words[..]
        else {
            bail!(CUT_SHORT);
        };
        ensure!(
            (HEADER_SIZE as u64..METADATA_LIMIT).contains(&data_at),
            DAMAGED
        );
        (&mut input)
            .take(data_at - HEADER_SIZE as u64)
            .read_to_end(&mut start)?;
        ensure!(start.len() as u64 == data_at, CUT_SHORT);

        let note = parse_note(&start[HEADER_SIZE..])?;
        let layout = parse_layout(&start, attr_size, attrs_at, attrs_size).context(DAMAGED)?;
        let agrees = |note: &Note| note.events.len() == layout.attrs.len();
        ensure!(note.as_ref().is_none_or(agrees), DAMAGED);
        Ok(Reader {
            input,
            layout,
            note,
            fault: None,
            position: data_at,
            end: (data_size != 0).then(|| data_at.saturating_add(data_size)),
            features,
            trailer: Vec::new(),
        })
    }

    /// Whether this is a recording of ours whose recorder did not write all of it.
    pub fn is_unfinished(&self) -> bool {
        // The first release called one complete after a full disk, but could not add the features.
        let unfinished = |note: &Note| !note.complete || self.features == 0;
        self.note.as_ref().is_some_and(unfinished)
    }

    /// The bytes read so far.
    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    /// Appends the next record to `buffer` and gives its type, or `None` at the end.
    pub(crate) fn next(&mut self, buffer: &mut Vec<u8>) -> Result<Option<u32>> {
        if self.fault.is_some() || Some(self.position) == self.end {
            return Ok(None);
        }
        let (at, start) = (self.position, buffer.len());
        let fault = match self.read_record(buffer) {
            Ok(kind::COMPRESSED | kind::COMPRESSED2) => {
                bail!("it is compressed; record without -z")
            }
            Ok(kind::AUXTRACE) => bail!("it holds a hardware trace; use 'perf report'"),
            Ok(kind) => return Ok(Some(kind)),
            Err(error) => match (error.kind(), self.end) {
                (io::ErrorKind::UnexpectedEof, Some(end)) => {
                    format!("it is truncated: its records stop at byte {at} of {end}")
                }
                (io::ErrorKind::UnexpectedEof, None) => "its recorder did not finish".into(),
                (io::ErrorKind::InvalidData, _) => format!("it is damaged at byte {at}"),
                _ => return Err(error.into()),
            },
        };
        buffer.truncate(start);
        self.fault = Some(fault);
        Ok(None)
    }

    fn read_record(&mut self, buffer: &mut Vec<u8>) -> io::Result<u32> {
        let mut head = [0; 8];
        self.input.read_exact(&mut head)?;
        let word = u64::from_le_bytes(head);
        let size = word >> 48;
        if size < 8 || self.end.is_some_and(|end| self.position + size > end) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        buffer.extend_from_slice(&head);
        let body = buffer.len();
        buffer.resize(body + size as usize - 8, 0);
        self.input.read_exact(&mut buffer[body..])?;
        self.position += size;
        Ok(word as u32)
    }

    /// The events' names. Call it after the last record, since perf puts them at the end.
    pub fn event_names(&mut self) -> Vec<String> {
        if let Some(note) = &self.note {
            return note.events.iter().map(|event| event.name.clone()).collect();
        }
        let described = self.described_names();
        let attrs = &self.layout.attrs;
        let numeric = |attr: &Attr| format!("type={},config={:#x}", attr.kind, attr.config[0]);
        described
            .filter(|names| names.len() == attrs.len())
            .unwrap_or_else(|| attrs.iter().map(numeric).collect())
    }

    /// A part of what follows the records. Call it after the last of them.
    fn feature(&mut self, number: usize) -> Option<Bytes<'_>> {
        let bit = 1 << number;
        if self.fault.is_some() || Some(self.position) != self.end || self.features & bit == 0 {
            return None;
        }
        if self.trailer.is_empty() {
            let mut rest = (&mut self.input).take(METADATA_LIMIT);
            rest.read_to_end(&mut self.trailer).ok()?;
        }
        let index = (self.features & (bit - 1)).count_ones();
        let mut entry = section(&self.trailer, 16 * u64::from(index), 16)?;
        let offset = entry.u64()?.checked_sub(self.position)?;
        section(&self.trailer, offset, entry.u64()?)
    }

    /// By path, the build IDs that perf lists at the end when its mappings carry none.
    pub(crate) fn build_ids(&mut self) -> FxHashMap<&[u8], &[u8]> {
        let mut list = self.feature(feature::BUILD_ID).unwrap_or(Bytes(&[]));
        let next = || {
            let (_kind, misc, size) = (list.u32()?, list.u16()?, list.u16()?);
            let mut entry = Bytes(list.take(size.checked_sub(8)?.into())?);
            let (_pid, id) = (entry.u32()?, entry.take(24)?);
            // Before perf 5.11 gave the size, it padded the shorter kinds with zeros.
            let size = match misc & misc::BUILD_ID_SIZE {
                0 => [8, 16]
                    .into_iter()
                    .find(|&at| id[at..20].iter().all(|&it| it == 0)),
                _ => Some(id[20].into()),
            };
            Some((misc, entry.string(), id.get(..size.unwrap_or(20))?))
        };
        let hosts = std::iter::from_fn(next)
            .filter(|(misc, ..)| matches!(misc & misc::MODE, misc::KERNEL | misc::USER));
        hosts.map(|(_, path, id)| (path, id)).collect()
    }

    fn described_names(&mut self) -> Option<Vec<String>> {
        let mut events = self.feature(feature::EVENT_DESC)?;
        let (count, attr_size) = (events.u32()?, events.u32()?);
        let name = |_| {
            events.take(attr_size.into())?;
            let (ids, length) = (events.u32()?, events.u32()?);
            let name = Bytes(events.take(length.into())?).string();
            events.take(8 * u64::from(ids))?;
            Some(String::from_utf8_lossy(name).into_owned())
        };
        (0..count).map(name).collect()
    }
}
