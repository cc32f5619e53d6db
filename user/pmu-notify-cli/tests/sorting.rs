// SPDX-License-Identifier: MIT OR Apache-2.0

//! `report --sort` and `--annotate`, on recordings of a program that the test compiles.

use pmu_notify_profile::perf_data::{field, flag, Attr, Mapping, Mode, Note, NotedEvent};
use pmu_notify_profile::perf_data::{SampleOut, Writer};
use serde_json::{json, Value};
use std::fs::{self, File};
use std::process::Command;
use tempfile::TempDir;

const SOURCE: &str = "int first(void) { return 1; }\nint main(void) { return first(); }\n";
const USER: u64 = 0x5000_0000;
const KERNEL: u64 = 0xffff_8000_0000_0000;

/// Standard output and error of a shell's command, in which `report` is ours.
fn shell(folder: &TempDir, command: &str) -> (String, String) {
    let script = format!("report() {{ \"$0\" report \"$@\"; }}; {command}");
    let mut shell = Command::new("sh");
    shell.args(["-ec", &script, env!("CARGO_BIN_EXE_pmu-notify")]);
    let output = shell.current_dir(folder).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let (out, errors) = (text(output.stdout), text(output.stderr));
    assert!(output.status.success(), "{command}: {errors}");
    (out, errors)
}

/// Three samples in `first` and one in `main`: of a process, or as if the program were the kernel.
fn recorded(mode: Mode) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.c"), SOURCE).unwrap();
    shell(&folder, "gcc -g -pie -Wl,--build-id a.c -o program");
    let [first, main, start] = ["first", "main", "_start"].map(|name| {
        let (line, _) = shell(&folder, &format!("nm program | grep ' {name}$'"));
        u64::from_str_radix(&line[..16], 16).unwrap()
    });
    let (id, _) = shell(&folder, "readelf -n program | sed -n 's/.*Build ID: //p'");
    let byte = |at: usize| u8::from_str_radix(&id[2 * at..][..2], 16).unwrap();
    let build_id: Vec<u8> = (0..20).map(byte).collect();

    let attr = Attr {
        period: 10,
        sample_type: field::BASIC,
        flags: flag::SAMPLE_ID_ALL,
        ..Attr::default()
    };
    let mut note = Note {
        events: vec![NotedEvent::default()],
        ..Note::default()
    };
    let file = File::create(folder.path().join("perf.data")).unwrap();
    let mut writer = Writer::new(file, vec![attr], &note, 100).unwrap();
    let program = folder.path().join("program");
    let (base, offset, path) = match mode {
        Mode::Kernel => (KERNEL, KERNEL + start, "[kernel.kallsyms]_start"),
        _ => (USER, 0, program.to_str().unwrap()),
    };
    writer.thread(7, 7, b"boss");
    writer.thread(7, 8, b"worker");
    writer.mapping(&Mapping {
        kernel: mode == Mode::Kernel,
        pid: 7,
        start: base,
        length: 0x10000,
        offset,
        build_id: &build_id,
        path: path.as_bytes(),
        ..Mapping::default()
    });
    for (tid, cpu, ip) in [
        (8, 1, first),
        (8, 1, first),
        (8, 0, first + 4),
        (7, 1, main),
    ] {
        writer.sample(&SampleOut {
            pid: 7,
            tid,
            cpu,
            mode,
            ip: base + ip,
            time: 1,
            ..SampleOut::default()
        });
    }
    writer.finish(&mut note, &Default::default()).unwrap();
    folder
}

/// The rows, and the notes about lines.
fn sorted(folder: &TempDir, arguments: &str) -> (Value, Vec<String>) {
    let (out, errors) = shell(folder, &format!("report --json {arguments}"));
    let report: Value = serde_json::from_str(&out).unwrap();
    let notes = errors.lines().filter(|line| line.contains("no lines"));
    (
        report["events"][0]["sorted"].clone(),
        notes.map(String::from).collect(),
    )
}

fn has_both_lines(folder: &TempDir, arguments: &str) {
    let line = |number| format!("{}/a.c:{number}", folder.path().display());
    let rows = json!([
        {"srcline": line(1), "samples": 3, "percent": 75.0},
        {"srcline": line(2), "samples": 1, "percent": 25.0},
    ]);
    assert_eq!(sorted(folder, arguments), (rows, Vec::new()));
}

#[test]
fn samples_are_summed_by_every_key_given() {
    let folder = recorded(Mode::User);
    let whole = json!([{"pid": 7, "samples": 4, "percent": 100.0}]);
    assert_eq!(sorted(&folder, "-s pid").0, whole);
    let (rows, _) = sorted(&folder, "-s tid,cpu -s symbol,sym -n 1");
    let row = json!({"tid": 8, "cpu": 1, "symbol": "first", "samples": 2, "percent": 50.0});
    assert_eq!(rows, json!([row]));
    let (text, _) = shell(
        &folder,
        "report --stdio --sort srcline,dso,comm | tail -n 3",
    );
    assert_eq!(
        text,
        " share  samples  srcline  dso      comm\n\
         75.00%        3  a.c:1    program  worker\n\
         25.00%        1  a.c:2    program  boss\n"
    );
    let (_, errors) = shell(&folder, "! report --sort comm,parent");
    assert!(errors.contains("'parent'") && errors.contains("the keys are comm, pid"));
}

#[test]
fn a_program_has_lines_only_from_its_own_build() {
    let folder = recorded(Mode::User);
    has_both_lines(&folder, "-s srcline");
    shell(
        &folder,
        "objcopy --only-keep-debug program lines; objcopy -g --add-gnu-debuglink=lines program",
    );
    has_both_lines(&folder, "-s srcline");

    shell(&folder, "rm lines");
    let (rows, notes) = sorted(&folder, "-s srcline");
    assert_eq!(rows[0]["srcline"], "first+0x0");
    assert!(matches!(&notes[..], [one] if one.contains("has no line tables")));

    shell(&folder, "gcc -g -O1 a.c -o program");
    let (rows, notes) = sorted(&folder, "-s srcline");
    assert!(!rows.to_string().contains("a.c"));
    assert!(matches!(&notes[..], [one] if one.contains("has the build ID")));
}

#[test]
fn a_kernel_that_is_not_running_has_lines_from_its_vmlinux() {
    let folder = recorded(Mode::Kernel);
    shell(&folder, "gcc -g -O1 a.c -o other");
    has_both_lines(&folder, "-s srcline --vmlinux other --vmlinux program");
    let (rows, notes) = sorted(&folder, "-s srcline --vmlinux other");
    assert!(!rows.to_string().contains("a.c"));
    assert!(matches!(&notes[..], [one] if one.contains("other has the build ID")));
    let (_, errors) = shell(&folder, "! report -s srcline --vmlinux a.c");
    assert!(errors.contains("not an ELF file"));
}

#[test]
fn a_stripped_program_has_its_names_by_its_link() {
    let folder = recorded(Mode::User);
    shell(
        &folder,
        "objcopy --only-keep-debug program names; objcopy -S --add-gnu-debuglink=names program",
    );
    assert_eq!(sorted(&folder, "-s sym").0[0]["symbol"], "first");
    let (folded, _) = shell(&folder, "rm names; report --folded");
    assert!(folded.starts_with("boss;program+0x"), "{folded}");
}

#[test]
fn a_function_is_annotated_however_its_source_was_saved() {
    let folder = recorded(Mode::User);
    let annotate = || shell(&folder, "report --annotate first | tail -n +3");
    let expected = format!(
        "first: 3 samples, 75.00% of all\n\n  share  samples  line  {}/a.c\n\
         100.00%        3     1  int first(void) {{ return 1; }}\n",
        folder.path().display()
    );
    let windows = format!("\u{feff}{}", SOURCE.replace('\n', "\r\n"));
    let latin = [SOURCE.as_bytes(), b"/* \xe9 */"].concat();
    for source in [SOURCE.as_bytes(), windows.as_bytes(), &latin] {
        fs::write(folder.path().join("a.c"), source).unwrap();
        assert_eq!(annotate(), (expected.clone(), String::new()));
    }
    fs::remove_file(folder.path().join("a.c")).unwrap();
    let (text, errors) = annotate();
    assert!(text.contains("100.00%        3     1") && errors.contains("cannot read"));
    let (_, errors) = shell(&folder, "! report --annotate firs");
    assert!(errors.contains("try first"), "{errors}");
    let (_, errors) = shell(&folder, "objcopy -g program; ! report --annotate first");
    assert!(errors.contains("has no line tables"), "{errors}");
}
