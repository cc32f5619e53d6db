// SPDX-License-Identifier: MIT OR Apache-2.0

use super::*;
use pmu_notify_profile::perf_data::{field, flag, Attr, Mapping, NotedEvent, SampleOut, Writer};
use pmu_notify_profile::stacks::{Detail, Wanted};
use proptest::prelude::*;
use proptest::sample::Index;

const HOSTILE: &str = "<script>\";=a\nb&]]>";
const EVERY_KEY: [Key; 8] = [
    Key::Comm,
    Key::Pid,
    Key::Tid,
    Key::Cpu,
    Key::Dso,
    Key::Symbol,
    Key::Srcline,
    Key::Data,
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

fn profile_of(reader: &mut Reader<&[u8]>) -> Result<Profile> {
    let (keys, timeline) = (EVERY_KEY.into(), true);
    Profile::read(reader, &Wanted { keys, timeline }, None, |_| true)
}

fn names(profile: &Profile) -> Resolver<'_> {
    Resolver::new(
        profile,
        &[0],
        KernelNames::default(),
        Detail::Inlines,
        |_| {},
    )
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
    let profile = profile_of(&mut Reader::new(&file[..]).unwrap()).unwrap();
    let resolver = names(&profile);
    let top = Top::new(&resolver, 0, 10);
    let json = serde_json::to_value(&top).unwrap();
    assert_eq!(json["threads"][0]["name"], HOSTILE);
    assert!(
        top::tables(&top).contains(&*printable(HOSTILE)) && !top::tables(&top).contains(HOSTILE)
    );

    let sorted = Sorted::new(&resolver, 0, 10);
    assert_eq!(serde_json::to_value(&sorted).unwrap()[0]["comm"], HOSTILE);
    assert_eq!(top::sorted(&sorted).lines().count(), 4);

    let folded = Folded::new(&resolver, 0);
    let expected = format!(
        "{0};{0}+0x13;{0}+0xa 1\n[unknown];[unknown] 1\n",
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
        let Ok(profile) = profile_of(&mut reader) else { return Ok(()) };
        prop_assert!(!reader.event_names().is_empty());
        let resolver = names(&profile);
        top::tables(&Top::new(&resolver, 0, 10));
        top::sorted(&Sorted::new(&resolver, 0, 10));
        firefox::profile(&resolver, &[(0, "")]).unwrap();
        pprof::profile(&resolver, &[(0, "")]).unwrap();
        let svg = flame::graph(&Folded::new(&resolver, 0), "", "", [""; 2]);
        prop_assert!(roxmltree::Document::parse(&svg).is_ok());
    }
}
