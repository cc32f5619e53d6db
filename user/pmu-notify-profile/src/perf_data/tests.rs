// SPDX-License-Identifier: MIT OR Apache-2.0

use super::format::{head, HEADER_SIZE, MAGIC};
use super::record::Record;
use super::*;
use linux_perf_data::linux_perf_event_reader::constants::{PERF_RECORD_SAMPLE, PERF_SAMPLE_IP};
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
    let visit = |record: Record, _| {
        if let Record::Sample(sample) = record {
            let mut frames = Vec::new();
            sample.frames(|address, _, _| frames.push(address));
            samples.push((sample.event, frames));
        }
    };
    reader.read(visit, |_| true)?;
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
        let (kernel_stack, user_stack) = (&[904, 800][..], &[200, 100][..]);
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
fn mappings_and_jitted_functions_are_read_as_they_were_written() {
    let by_inode = Mapping {
        pid: 3,
        start: 0x1000,
        length: 0x20,
        offset: 5,
        inode: 7,
        is_data: true,
        is_shared: true,
        path: b"//anon",
        ..Mapping::default()
    };
    let by_build = Mapping {
        kernel: true,
        build_id: &[9; 20],
        path: b"8 bytes.",
        ..Mapping::default()
    };
    let function = Code {
        maker: Maker::Jit(3),
        start: 0x1008,
        length: 4,
        name: Some(b"a b"),
    };
    let file = recording(|writer| {
        writer.mapping(&by_inode);
        writer.mapping(&by_build);
        writer.code(&function);
    });
    let mut found = Vec::new();
    let visit = |record: Record, _| match record {
        Record::Mapping(it) => found.push(format!("{it:?}")),
        Record::Code(it) => found.push(format!("{it:?}")),
        _ => {}
    };
    Reader::new(&file[..])
        .unwrap()
        .read(visit, |_| true)
        .unwrap();
    assert_eq!(
        found.concat(),
        format!("{by_inode:?}{by_build:?}{function:?}")
    );
}

#[test]
fn a_build_id_that_is_too_long_costs_only_its_record() {
    const SIZE_AT: usize = 40;
    let mut position = 0;
    let mut file = recording(|writer| {
        position = writer.mapping(&Mapping {
            build_id: &[9; 20],
            ..Mapping::default()
        });
        writer.sample(&SampleOut::default());
    });
    file[position as usize + SIZE_AT] = 21;
    let (samples, fault) = read(&file).unwrap();
    assert_eq!(samples.len(), 1);
    assert!(fault.unwrap().contains("1 of its records made no sense"));
}

#[test]
fn names_are_found_without_the_note() {
    let mut file = numbered(1);
    file[HEADER_SIZE] = 0;
    let mut reader = Reader::new(&file[..]).unwrap();
    reader.read(|_, _| {}, |_| true).unwrap();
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
        (b"PERFILE2\x10\0\0\0\0\0\0\0", "truncated"),
    ] {
        let error = read(file).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

/// A pipe of one event, and of `records`.
fn piped(attr: Attr, records: &[u64]) -> Vec<u8> {
    let bytes = |words: &[u64]| Vec::from_iter(words.iter().flat_map(|it| it.to_le_bytes()));
    let start = [
        u64::from_le_bytes(*MAGIC),
        16,
        head(kind::HEADER_ATTR, 0, 1 + Attr::SIZE / 8),
    ];
    [bytes(&start), attr.to_bytes(), bytes(records)].concat()
}

#[test]
fn what_no_emulator_can_record_is_named_and_stepped_over() {
    let sample = [head(PERF_RECORD_SAMPLE, 2, 2), 7];
    let trace = [head(kind::AUXTRACE, 0, 6), 16, 0, 0, 0, 0, sample[0], 8];
    let plain = Attr {
        sample_type: PERF_SAMPLE_IP,
        ..Attr::default()
    };
    let branches = Attr {
        branch_sample_type: 1 << 11,
        ..plain
    };
    let deferred = Attr {
        flags: flag::DEFER_CALLCHAIN,
        ..plain
    };
    for (attr, before, words) in [
        (plain, &trace[..], "hardware trace"),
        (branches, &[], "LBR"),
        (deferred, &[], "deferred"),
    ] {
        let file = piped(attr, &[before, &sample].concat());
        assert_eq!(read(&file).unwrap(), (vec![(0, vec![7])], None));
        let mut reader = Reader::new(&file[..]).unwrap();
        reader.read(|_, _| {}, |_| true).unwrap();
        let doubts = Vec::from_iter(reader.omissions());
        assert!(matches!(&doubts[..], [one] if one.message.contains(words)));
    }
}

#[test]
fn a_recording_without_its_end_keeps_its_events_apart() {
    let file = recording(|writer| {
        for event in [1, 0, 1, 1] {
            writer.sample(&SampleOut {
                event,
                ..SampleOut::default()
            });
        }
    });
    let end = u64::from_le_bytes(file[40..48].try_into().unwrap()) + 3 * 64;
    let (samples, fault) = read(&file[..end as usize + 5]).unwrap();
    assert_eq!(Vec::from_iter(samples.iter().map(|it| it.0)), [1, 0, 1]);
    assert!(fault.unwrap().contains("truncated"));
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
        let mut events = Vec::new();
        let visit = |record: Record, _| if let Record::Sample(it) = record { events.push(it.event) };
        let Ok(()) = reader.read(visit, |_| true) else { return Ok(()) };
        prop_assert!(reader.event_names().len() > events.into_iter().max().unwrap_or(0));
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
