// SPDX-License-Identifier: MIT OR Apache-2.0

use super::profile::Source;
use super::*;
use crate::perf_data::order::Ordered;
use crate::perf_data::record::Record;
use crate::perf_data::tests::recording;
use crate::perf_data::{Mapping, Mode, Reader, SampleOut, Writer};

fn mapping(pid: u32, start: u64, length: u64, path: &str) -> Mapping<'_> {
    Mapping {
        pid,
        start,
        length,
        path: path.as_bytes(),
        ..Mapping::default()
    }
}

fn sample(writer: &mut Writer, pid: u32, stack: &[u64]) {
    writer.sample(&SampleOut {
        pid,
        tid: pid,
        ip: stack[0],
        time: 1,
        user_stack: stack,
        ..SampleOut::default()
    });
}

/// Where a sample at this address would now be charged.
fn place(profile: &mut Profile, pid: u32, address: u64) -> (String, u64) {
    let file = recording(|writer| sample(writer, pid, &[address]));
    profile.stacks.clear();
    let mut reader = Reader::new(&file[..]).unwrap();
    Ordered::default()
        .read(&mut reader, |record| profile.add(record), |_| true)
        .unwrap();
    let frame = profile
        .stacks
        .values()
        .next()
        .unwrap()
        .keys()
        .next()
        .unwrap()[0];
    match &profile.sources.values[frame.source] {
        Source::File { path, .. } => (String::from_utf8_lossy(path).into(), frame.offset),
        _ => (String::new(), frame.offset),
    }
}

#[test]
fn mappings_follow_overlaps_fork_and_exec() {
    let mut profile = Profile::new();
    profile.add(Record::Mapping(mapping(1, 100, 100, "old")));
    profile.add(Record::Fork {
        pid: 2,
        tid: 2,
        parent_pid: 1,
        parent_tid: 1,
        shares_nothing: false,
    });
    profile.add(Record::Mapping(mapping(1, 120, 10, "new")));
    assert_eq!(place(&mut profile, 1, 119), ("old".into(), 19));
    assert_eq!(place(&mut profile, 1, 125), ("new".into(), 5));
    assert_eq!(place(&mut profile, 1, 130), ("old".into(), 30));
    assert_eq!(place(&mut profile, 1, 200), (String::new(), 200));
    assert_eq!(place(&mut profile, 2, 125), ("old".into(), 25));
    profile.add(Record::Name {
        pid: 2,
        tid: 2,
        name: b"next",
        exec: true,
    });
    assert_eq!(place(&mut profile, 2, 125), (String::new(), 125));
}

#[test]
fn a_process_outlives_its_first_thread() {
    let mut profile = Profile::new();
    profile.add(Record::Mapping(mapping(1, 100, 100, "kept")));
    profile.add(Record::Fork {
        pid: 1,
        tid: 2,
        parent_pid: 1,
        parent_tid: 1,
        shares_nothing: false,
    });
    profile.add(Record::Exit { pid: 1, tid: 1 });
    (10..10_000).for_each(|pid| profile.add(Record::Exit { pid, tid: pid }));
    assert_eq!(place(&mut profile, 1, 100).0, "kept");
}

#[test]
fn samples_with_no_place_on_the_host_are_not_credited_to_it() {
    let file = recording(|writer| {
        writer.mapping(&mapping(1, 0, 200, "host"));
        for (mode, ip) in [(Mode::Guest, 0), (Mode::Guest, 110), (Mode::Unknown, 0)] {
            writer.sample(&SampleOut {
                pid: 1,
                mode,
                ip,
                ..SampleOut::default()
            });
        }
    });
    let profile = Profile::read(&mut Reader::new(&file[..]).unwrap(), &[], |_| true).unwrap();
    let folded = Folded::new(&profile, 0, &mut Resolver::new(&profile, None));
    assert_eq!(
        folded.lines(),
        "swapper;[guest] 2\nswapper;[no address] 1\n"
    );
}

#[test]
fn a_recording_that_says_it_is_complete_must_have_its_end() {
    let mut file = recording(|writer| sample(writer, 1, &[110]));
    assert!(!Reader::new(&file[..]).unwrap().is_unfinished());
    file[72..80].fill(0);
    assert!(Reader::new(&file[..]).unwrap().is_unfinished());
}
