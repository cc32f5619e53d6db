// SPDX-License-Identifier: MIT OR Apache-2.0

use super::format::HEADER_SIZE;
use super::order::Ordered;
use super::record::Record;
use super::*;
use proptest::prelude::*;
use proptest::sample::Index;
use std::fs;

/// A finished recording of two events with stacks, whose records `fill` writes.
pub fn recording(fill: impl FnOnce(&mut Writer)) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let attr = Attr {
        period: 10,
        sample_type: field::BASIC | field::ADDR | field::CALLCHAIN,
        flags: flag::SAMPLE_ID_ALL,
        ..Attr::default()
    };
    let event = |name: &str| NotedEvent {
        name: name.into(),
        period: 10,
        ..NotedEvent::default()
    };
    let mut note = Note {
        events: vec![event("first"), event("second")],
        ..Note::default()
    };
    let mut writer = Writer::new(file.reopen().unwrap(), vec![attr; 2], &note, 100).unwrap();
    fill(&mut writer);
    note.events[0].count = u64::MAX;
    writer.finish(&mut note, &Default::default()).unwrap();
    fs::read(file.path()).unwrap()
}

/// Each sample's event and frames, and why the file ended early.
type Reading = (Vec<(usize, Vec<u64>)>, Option<String>);

fn read(file: &[u8]) -> anyhow::Result<Reading> {
    let (mut reader, mut samples) = (Reader::new(file)?, Vec::new());
    let visit = |record: Record| {
        if let Record::Sample(sample) = record {
            let mut frames = Vec::new();
            sample.frames(|address, _| frames.push(address));
            samples.push((sample.event, frames));
        }
    };
    Ordered::default().read(&mut reader, visit, |_| true)?;
    Ok((samples, reader.fault))
}

fn numbered(count: u64) -> Vec<u8> {
    recording(|writer| {
        (1..=count).for_each(|ip| {
            writer.sample(&SampleOut {
                ip,
                time: ip,
                ..SampleOut::default()
            })
        })
    })
}

#[test]
fn records_are_sorted_across_neighbouring_rounds() {
    let file = recording(|writer| {
        for round in [&[5, 1][..], &[3, 8], &[6, 9], &[]] {
            for &time in round {
                writer.sample(&SampleOut {
                    ip: time,
                    time,
                    ..SampleOut::default()
                });
            }
            writer.finish_round();
        }
    });
    let order: Vec<u64> = read(&file)
        .unwrap()
        .0
        .iter()
        .map(|sample| sample.1[0])
        .collect();
    assert_eq!(order, [1, 3, 5, 6, 8, 9]);
}

#[test]
fn return_addresses_move_back_but_interrupted_ones_stay() {
    let file = recording(|writer| {
        let (kernel_stack, user_stack) = (&[900, 800][..], &[200, 100][..]);
        writer.sample(&SampleOut {
            ip: 900,
            mode: Mode::Kernel,
            kernel_stack,
            user_stack,
            ..SampleOut::default()
        });
    });
    assert_eq!(read(&file).unwrap().0, [(0, vec![900, 799, 200, 99])]);
}

#[test]
fn names_are_found_without_the_note() {
    let mut file = numbered(1);
    file[HEADER_SIZE] = 0;
    let mut reader = Reader::new(&file[..]).unwrap();
    Ordered::default()
        .read(&mut reader, |_| {}, |_| true)
        .unwrap();
    assert!(reader.note.is_none());
    assert_eq!(reader.event_names(), ["first", "second"]);
}

#[test]
fn a_cut_anywhere_is_reported_or_loses_no_sample() {
    let file = numbered(20);
    let whole = read(&file).unwrap().0;
    let mut kept = 0;
    for length in 0..file.len() {
        match read(&file[..length]) {
            Err(error) => {
                assert!(kept == 0 && (length == 0 || error.to_string().contains("truncated")))
            }
            Ok((samples, fault)) => {
                assert!(whole.starts_with(&samples) && samples.len() >= kept);
                assert!(samples == whole || fault.unwrap().contains("truncated"));
                kept = samples.len();
            }
        }
    }
    assert_eq!(kept, 20);
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let mut newer = numbered(1);
    let at = newer
        .windows(10)
        .position(|bytes| bytes == b"\"format\":1")
        .unwrap();
    newer[at + 9] = b'2';
    for (file, words) in [
        (&newer[..], "format 2"),
        (b"", "empty"),
        (b"{\"format\":1}", "compare"),
        (b"\x7fELF", "not a perf.data"),
        (b"2ELIFREP", "big-endian"),
        (b"PERFILE2\x10\0\0\0\0\0\0\0", "pipe"),
    ] {
        let error = read(file).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

proptest! {
    #[test]
    fn each_event_of_a_damaged_recording_has_a_name(
        changes in prop::collection::vec((any::<Index>(), prop_oneof![Just(0), Just(0xff), any::<u8>()]), 1..8),
        ours: bool,
    ) {
        let mut file = numbered(2);
        file[HEADER_SIZE] &= if ours { 0xff } else { 0 };
        for (at, byte) in changes {
            *at.get_mut(&mut file) = byte;
        }
        let Ok(mut reader) = Reader::new(&file[..]) else { return Ok(()) };
        let Ok(()) = Ordered::default().read(&mut reader, |_| {}, |_| true) else { return Ok(()) };
        prop_assert_eq!(reader.event_names().len(), reader.layout.attrs.len());
    }

    #[test]
    fn what_is_written_is_read(
        samples in prop::collection::vec((0usize..2, prop::collection::vec(2u64..1 << 60, 1..30)), 0..50),
    ) {
        let file = recording(|writer| {
            for (event, stack) in &samples {
                writer.sample(&SampleOut { event: *event, ip: stack[0], user_stack: stack, ..SampleOut::default() });
            }
        });
        let mut expected = samples.clone();
        for (_, stack) in &mut expected {
            stack[1..].iter_mut().for_each(|address| *address -= 1);
        }
        prop_assert_eq!(read(&file).unwrap(), (expected, None));
    }
}
