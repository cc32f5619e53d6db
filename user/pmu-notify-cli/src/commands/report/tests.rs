// SPDX-License-Identifier: MIT OR Apache-2.0

use super::*;
use pmu_notify_profile::perf_data::{field, flag, Attr, Mapping, NotedEvent, SampleOut, Writer};
use proptest::prelude::*;
use proptest::sample::Index;

const HOSTILE: &str = "<script>\";=a\nb&]]>";
const EVERY_KEY: [Key; 7] = [
    Key::Comm,
    Key::Pid,
    Key::Tid,
    Key::Cpu,
    Key::Dso,
    Key::Symbol,
    Key::Srcline,
];

/// A finished recording of two events with stacks, whose records `fill` writes.
fn recording(fill: impl FnOnce(&mut Writer)) -> Vec<u8> {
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
    std::fs::read(file.path()).unwrap()
}

fn profile_of(file: &[u8]) -> Result<Profile> {
    load(&mut Reader::new(file)?, &EVERY_KEY, |_| true)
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
    assert!(
        top::tables(&top).contains(&*printable(HOSTILE)) && !top::tables(&top).contains(HOSTILE)
    );

    let sorted = Sorted::new(&profile, 0, &mut resolver, &LineFinder::default(), 10);
    assert_eq!(serde_json::to_value(&sorted).unwrap()[0]["comm"], HOSTILE);
    assert_eq!(top::sorted(&sorted).lines().count(), 4);

    let folded = Folded::new(&profile, 0, &mut resolver);
    let expected = format!(
        "{};[unknown];[unknown] 1\n[unknown];[unknown] 1\n",
        r#"<script>"\x3b=a\nb&]]>"#
    );
    assert_eq!(folded.lines(), expected);
    let svg = flame::graph(&folded, HOSTILE, HOSTILE, [HOSTILE; 2]);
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
        let Ok(profile) = load(&mut reader, &EVERY_KEY, |_| true) else { return Ok(()) };
        prop_assert!(!reader.event_names().is_empty());
        let mut resolver = Resolver::new(&profile, None);
        top::tables(&Top::new(&profile, 0, &mut resolver, 10));
        let lines = LineFinder::new(&profile, &[0], &mut resolver, &[]);
        top::sorted(&Sorted::new(&profile, 0, &mut resolver, &lines, 10));
        let svg = flame::graph(&Folded::new(&profile, 0, &mut resolver), "", "", [""; 2]);
        prop_assert!(roxmltree::Document::parse(&svg).is_ok());
    }
}
