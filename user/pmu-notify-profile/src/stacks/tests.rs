// SPDX-License-Identifier: MIT OR Apache-2.0

use super::sources::Source;
use super::*;
use crate::perf_data::record::Record;
use crate::perf_data::tests::recording;
use crate::perf_data::{Code, Maker, Mapping, Mode, Reader, SampleOut, Writer};
use linux_perf_data::linux_perf_event_reader::{CommOrExecRecord, ForkOrExitRecord};

fn mapping(pid: u32, start: u64, length: u64, path: &str) -> Mapping<'_> {
    Mapping {
        pid,
        start,
        length,
        path: path.as_bytes(),
        ..Mapping::default()
    }
}

/// A thread whose parent is the first of process 1.
fn child(pid: i32, tid: i32) -> ForkOrExitRecord {
    ForkOrExitRecord {
        pid,
        tid,
        ppid: 1,
        ptid: 1,
        timestamp: 0,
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
    let mut reader = Reader::new(&file[..]).unwrap();
    let add = |record: Record, time| profile.add(record, time);
    reader.read(add, |_| true).unwrap();
    let frame = profile.stacks[profile.timeline.pop().unwrap().1].frames[0];
    match &profile.sources.all.values[frame.source] {
        Source::File(file) => (String::from_utf8_lossy(&file.path).into(), frame.offset),
        _ => (String::new(), frame.offset),
    }
}

fn empty() -> Profile {
    Profile::new(&Wanted {
        timeline: true,
        ..Wanted::default()
    })
}

fn folded(file: &[u8]) -> String {
    let mut reader = Reader::new(file).unwrap();
    let profile = Profile::read(&mut reader, &Wanted::default(), None, |_| true).unwrap();
    let resolver = Resolver::new(
        &profile,
        &[0],
        KernelNames::default(),
        Detail::Symbols,
        |_| {},
    );
    Folded::new(&resolver, 0).lines()
}

#[test]
fn mappings_follow_overlaps_fork_and_exec() {
    let mut profile = empty();
    profile.add(Record::Mapping(mapping(1, 100, 100, "old")), 0);
    profile.add(Record::Fork(child(2, 2), true), 0);
    profile.add(Record::Mapping(mapping(1, 120, 10, "new")), 0);
    assert_eq!(place(&mut profile, 1, 119), ("old".into(), 19));
    assert_eq!(place(&mut profile, 1, 125), ("new".into(), 5));
    assert_eq!(place(&mut profile, 1, 130), ("old".into(), 30));
    assert_eq!(place(&mut profile, 1, 200), (String::new(), 200));
    assert_eq!(place(&mut profile, 2, 125), ("old".into(), 25));
    let exec = CommOrExecRecord {
        pid: 2,
        tid: 2,
        name: b"next"[..].into(),
        is_execve: true,
    };
    profile.add(Record::Name(exec), 0);
    assert_eq!(place(&mut profile, 2, 125), (String::new(), 125));
}

#[test]
fn a_process_outlives_its_first_thread() {
    let mut profile = empty();
    profile.add(Record::Mapping(mapping(1, 100, 100, "kept")), 0);
    profile.add(Record::Fork(child(1, 2), true), 0);
    profile.add(Record::Exit(child(1, 1)), 0);
    (10..10_000).for_each(|pid| profile.add(Record::Exit(child(pid, pid)), 0));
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
    assert_eq!(
        folded(&file),
        "[unknown];[guest] 2\n[unknown];[no address] 1\n"
    );
}

#[test]
fn kernel_code_has_its_name_only_while_it_is_there() {
    let file = recording(|writer| {
        for (time, name) in [(10, Some("old")), (20, None), (30, Some("new"))] {
            writer.describe_as_of(time);
            writer.code(&Code {
                maker: Maker::Bpf,
                start: 0x100,
                length: 0x10,
                name: name.map(str::as_bytes),
            });
            writer.sample(&SampleOut {
                mode: Mode::Kernel,
                ip: 0x108,
                time: time + 1,
                ..SampleOut::default()
            });
        }
    });
    assert_eq!(
        folded(&file),
        "swapper;[kernel]+0x108 1\nswapper;new 1\nswapper;old 1\n"
    );
}

#[test]
fn a_module_that_overreaches_a_bpf_program_leaves_it_its_name() {
    let file = recording(|writer| {
        let code = |maker, start, length, name| Code {
            maker,
            start,
            length,
            name,
        };
        writer.code(&code(Maker::Bpf, 0x200, 0x10, Some(&b"filter"[..])));
        writer.describe_as_of(1);
        writer.mapping(&Mapping {
            kernel: true,
            ..mapping(1, 0x100, 0x1000, "[module]")
        });
        writer.code(&code(Maker::Kernel, 0x100, 0x1000, None));
        writer.sample(&SampleOut {
            mode: Mode::Kernel,
            ip: 0x208,
            time: 2,
            ..SampleOut::default()
        });
    });
    assert_eq!(folded(&file), "swapper;filter 1\n");
}

#[test]
fn tasks_outside_the_namespace_lend_each_other_nothing() {
    let file = recording(|writer| {
        writer.thread(0, 0, b"one of them");
        writer.mapping(&mapping(0, 100, 100, "its program"));
        sample(writer, 0, &[110]);
    });
    assert_eq!(folded(&file), "[outside];[unknown] 1\n");
}

#[test]
fn a_recording_that_says_it_is_complete_must_have_its_end() {
    let fault = |file: &[u8]| {
        let mut reader = Reader::new(file).unwrap();
        reader.read(|_, _| {}, |_| true).unwrap();
        reader.fault
    };
    let mut file = recording(|writer| sample(writer, 1, &[110]));
    assert_eq!(fault(&file), None);
    file[72..80].fill(0);
    assert_eq!(fault(&file).unwrap(), "its recorder did not finish");
}
