// SPDX-License-Identifier: MIT OR Apache-2.0

//! Presents any recording as a pipe of whole records that ends cleanly.
//!
//! That is how linux-perf-data takes it. Given a file it would seek, so standard input would not
//! do, and it would refuse one that is cut short, or drop the records that it holds.

use super::features::Features;
use super::format::{head, kind, Bytes, MAGIC, PIPE_HEADER_SIZE};
use linux_perf_data::Feature;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};

/// A round is ended after so many bytes, to bound the memory: before the file's first, and later.
const ROUND_LIMITS: [u64; 2] = [64 << 20, 512 << 20];
const BATCH: usize = 64 << 10;

/// What has been taken from an input so far.
#[derive(Default)]
pub(super) struct Stream {
    pub position: u64,
    /// Where a file's records end, unless the recorder died before it could say.
    pub end: Option<u64>,
    pub is_pipe: bool,
    /// Why the records ended early, if they did.
    pub fault: Option<String>,
    pub features: Features,
    /// A pipe's attrs, each followed by its ids.
    pub attrs: Vec<Vec<u8>>,
    pub has_trace: bool,
    /// Whole records that are yet to be passed on.
    pub ready: Vec<u8>,
    /// Whether a round has been ended early.
    pub has_forced: bool,
    has_rounds: bool,
    round_began: u64,
}

impl Stream {
    /// For an input that has been read up to its first record.
    pub fn new(position: u64, end: Option<u64>) -> Self {
        Stream {
            position,
            end,
            is_pipe: position == PIPE_HEADER_SIZE,
            round_began: position,
            ..Stream::default()
        }
    }

    /// Takes in one record. Returns false at the end.
    pub fn advance(&mut self, input: &mut BufReader<impl Read>) -> bool {
        if self.fault.is_some() || Some(self.position) == self.end {
            return false;
        }
        let (at, start) = (self.position, self.ready.len());
        let Err(error) = self.record(input) else {
            return true;
        };
        self.ready.truncate(start);
        self.fault = Some(match (error.kind(), self.end) {
            (ErrorKind::NotFound, _) if self.is_pipe => {
                self.end = Some(at);
                return false;
            }
            (ErrorKind::NotFound | ErrorKind::UnexpectedEof, Some(end)) => {
                format!("it is truncated: its records stop at byte {at} of {end}")
            }
            (ErrorKind::NotFound | ErrorKind::UnexpectedEof, None) => {
                "its recorder did not finish".into()
            }
            (ErrorKind::InvalidData, _) => format!("it is damaged at byte {at}"),
            _ => format!("it cannot be read beyond byte {at}: {error}"),
        });
        false
    }

    /// `NotFound` says that the input ends where a record would start.
    fn record(&mut self, input: &mut BufReader<impl Read>) -> io::Result<()> {
        if input.fill_buf()?.is_empty() {
            return Err(ErrorKind::NotFound.into());
        }
        let (mut header, start) = ([0; 8], self.ready.len());
        input.read_exact(&mut header)?;
        let word = u64::from_le_bytes(header);
        let length = (word >> 48).checked_sub(8).filter(|it| self.holds(it + 8));
        let length = length.ok_or(ErrorKind::InvalidData)?;
        self.ready.extend(header);
        self.ready.resize(start + 8 + length as usize, 0);
        input.read_exact(&mut self.ready[start + 8..])?;
        self.position += 8 + length;
        match word as u32 {
            kind::FINISHED_ROUND => (self.round_began, self.has_rounds) = (self.position, true),
            ..kind::HEADER_ATTR | kind::COMPRESSED | kind::COMPRESSED2 => {}
            kind => {
                let record = self.ready.split_off(start);
                let extra = self.bookkeeping(kind, record).filter(|&it| self.holds(it));
                let extra = extra.ok_or(ErrorKind::InvalidData)?;
                if io::copy(&mut input.take(extra), &mut io::sink())? < extra {
                    return Err(ErrorKind::UnexpectedEof.into());
                }
                self.position += extra;
            }
        }
        if self.position - self.round_began > ROUND_LIMITS[usize::from(self.has_rounds)] {
            let round = head(kind::FINISHED_ROUND, 0, 1);
            self.ready.extend(round.to_le_bytes());
            (self.round_began, self.has_forced) = (self.position, true);
        }
        Ok(())
    }

    fn holds(&self, length: u64) -> bool {
        self.end.is_none_or(|end| length <= end - self.position)
    }

    /// Takes one of perf's own records. Gives the length of the data that its size leaves out.
    fn bookkeeping(&mut self, kind: u32, record: Vec<u8>) -> Option<u64> {
        let (mut body, sections) = (Bytes(&record[8..]), &mut self.features.0);
        self.has_trace |= kind == kind::AUXTRACE;
        match kind {
            kind::HEADER_ATTR => self.attrs.push(body.0.into()),
            kind::HEADER_BUILD_ID => sections
                .entry(Feature::BUILD_ID)
                .or_default()
                .extend(record),
            kind::HEADER_FEATURE => {
                let feature = body.u64().and_then(|it| it.try_into().ok());
                sections.extend(feature.map(|it| (Feature(it), body.0.into())));
            }
            kind::HEADER_TRACING_DATA => return body.u32().map(u64::from),
            kind::AUXTRACE => return body.u64(),
            _ => {}
        }
        Some(0)
    }

    /// The pipe, whose first records are `attrs`. `go_on` gets the position, and may end it.
    pub fn pipe<'a>(
        &'a mut self,
        input: &'a mut BufReader<impl Read>,
        attrs: &[u8],
        go_on: impl FnMut(u64) -> bool + 'a,
    ) -> impl Read + 'a {
        // The library would not unpack the record that follows them.
        let round = head(kind::FINISHED_ROUND, 0, 1).to_le_bytes();
        let start = [MAGIC, &PIPE_HEADER_SIZE.to_le_bytes(), attrs, &round].concat();
        self.ready.splice(..0, start);
        BufReader::with_capacity(2 * BATCH, Pipe(self, input, go_on))
    }
}

struct Pipe<'a, R, F>(&'a mut Stream, &'a mut BufReader<R>, F);

impl<R: Read, F: FnMut(u64) -> bool> Read for Pipe<'_, R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Pipe(stream, input, go_on) = self;
        if !go_on(stream.position) {
            let words = || "the reading was interrupted".into();
            stream.fault.get_or_insert_with(words);
        }
        while stream.ready.len() < BATCH && stream.advance(input) {}
        let length = (&stream.ready[..]).read(buffer)?;
        stream.ready.drain(..length);
        Ok(length)
    }
}
