// SPDX-License-Identifier: MIT OR Apache-2.0

use super::profile::Origin;
use super::*;
use crate::perf_data::tests::recording;
use crate::perf_data::{Mapping, Mode, Record, SampleOut, Writer};
use crate::text;
use proptest::prelude::*;
use proptest::sample::Index;

const HOSTILE: &str = "<script>\";=a\nb&]]>";

fn profile_of(file: &[u8]) -> Result<Profile> {
    load(&mut Reader::new(file)?, |_| true)
}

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
    match &profile.origins.values[frame.origin] {
        Origin::File { path, .. } => (String::from_utf8_lossy(path).into(), frame.offset),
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
    let profile = profile_of(&file).unwrap();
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

#[test]
fn hostile_thread_names_stay_text() {
    let file = recording(|writer| {
        writer.thread(1, 1, HOSTILE.as_bytes());
        writer.mapping(&mapping(1, 100, 100, HOSTILE));
        sample(writer, 1, &[110, 120]);
        sample(writer, 2, &[110]);
    });
    let profile = profile_of(&file).unwrap();
    let mut resolver = Resolver::new(&profile, None);
    let top = Top::new(&profile, 0, &mut resolver, 10);
    let json = serde_json::to_value(&top).unwrap();
    assert_eq!(json["threads"][0]["name"], HOSTILE);
    assert!(top.tables().contains(&*printable(HOSTILE)) && !top.tables().contains(HOSTILE));

    let folded = Folded::new(&profile, 0, &mut resolver);
    let expected = format!(
        "{};[unknown];[unknown] 1\n[unknown];[unknown] 1\n",
        text::folded(HOSTILE)
    );
    assert_eq!(folded.lines(), expected);
    let svg = folded.graph(HOSTILE, HOSTILE);
    let svg = roxmltree::Document::parse(&svg).unwrap();
    assert_eq!(
        svg.descendants()
            .filter(|node| node.has_tag_name("script"))
            .count(),
        1
    );
    let frame = svg
        .descendants()
        .find(|node| node.attribute("data-name") == Some(&printable(HOSTILE)))
        .unwrap();
    assert_eq!(
        (frame.attribute("data-start"), frame.attribute("data-end")),
        (Some("0"), Some("10"))
    );
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn a_damaged_recording_never_panics(
        changes in prop::collection::vec((any::<Index>(), prop_oneof![Just(0), Just(0xff), any::<u8>()], 1usize..9), 1..8),
        ours: bool,
    ) {
        let mut file = recording(|writer| {
            writer.thread(1, 1, b"name");
            writer.mapping(&Mapping { build_id: b"12345678", ..mapping(1, 100, 100, "program") });
            writer.lost(3, 1);
            (0..8).for_each(|depth| sample(writer, 1, &[110, 120, 130, 140][depth / 2..]));
        });
        // Without the note's mark, the file reads as perf's own, and damage goes deeper.
        file[104] &= if ours { 0xff } else { 0 };
        for (at, byte, length) in changes {
            let at = at.index(file.len());
            file[at..].iter_mut().take(length).for_each(|old| *old = byte);
        }
        let Ok(mut reader) = Reader::new(&file[..]) else { return Ok(()) };
        let Ok(profile) = load(&mut reader, |_| true) else { return Ok(()) };
        prop_assert_eq!(reader.event_names().len(), reader.layout.attrs.len());
        let mut resolver = Resolver::new(&profile, None);
        Top::new(&profile, 0, &mut resolver, 10).tables();
        let svg = Folded::new(&profile, 0, &mut resolver).graph("", "");
        prop_assert!(roxmltree::Document::parse(&svg).is_ok());
    }
}
