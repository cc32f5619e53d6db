// SPDX-License-Identifier: MIT OR Apache-2.0

use super::{hex, refused, Folder};
use crate::binary::Binary;
use crate::error::Result;
use crate::places::{places_in, KernelPlace};
use crate::search::System;
use std::collections::BTreeSet;

const HEADER: &str = "extern volatile int sink;
static inline __attribute__((always_inline)) void poke(int value)
{
	sink = value; sink = 2 * value;
}
";
const POKE: u32 = 4;

const SOURCE: &str = r#"#include "../include/poke.h"
volatile int sink;
void twice(int value)
{
	poke(value);

	poke(sink);
	sink = 8;
}
__attribute__((section(".text.apart"))) void apart(void)
{
	sink = 12;
	poke(13);
}
__attribute__((section(".init.text"))) void start(void)
{
	sink = 17;
	poke(18);
}
__attribute__((section(".modinfo"))) const char info[] = "name=demo";
"#;

const COMPILERS: [&str; 7] = [
    "gcc -O2",
    "gcc -O0 -gdwarf-4",
    "gcc -O2 -ffunction-sections",
    "clang -O2",
    "clang -O2 -gdwarf-4 --target=aarch64-linux-gnu",
    "clang -O2 --target=riscv64-linux-gnu -mrelax",
    "clang -O2 --target=riscv64-linux-gnu -mno-relax",
];

/// A machine that runs `vmlinux` and `demo.ko`, which are the same code.
fn machine(compiler: &str) -> Folder {
    let it = Folder::new();
    it.write("include/poke.h", HEADER);
    it.write("fs/work.c", SOURCE);
    it.write("mm/work.c", "int other(void) { return 1; }\n");
    it.write("proc/sys/kernel/osrelease", "1.2\n");
    it.write("proc/modules", "demo 4096 0 - Live 0x0\n");
    it.run(&format!(
        "{compiler} -g -c fs/work.c -o fs.o; {compiler} -g -c mm/work.c -o mm.o
        ld.lld --build-id --no-relax --emit-relocs -e twice mm.o fs.o -o vmlinux
        ld.lld --build-id -r mm.o fs.o -o demo.ko
        mkdir -p sys/kernel sys/module/demo/notes
        notes() {{ llvm-objcopy --dump-section .note.gnu.build-id=$2 $1 copy; }}
        notes vmlinux sys/kernel/notes; notes demo.ko sys/module/demo/notes/.note.gnu.build-id"
    ));
    it
}

fn places(it: &Folder, file: &str, line: u32, image: Option<&str>) -> Result<Vec<KernelPlace>> {
    let image = image.map(|name| it.path(name));
    places_in(&System::at(it.path("")), file, line, image.as_deref())
}

/// The addresses at which readelf shows a statement of a line.
fn statements(it: &Folder, file: &str, line: u32) -> BTreeSet<u64> {
    let rows = it.run(&format!(
        "llvm-objcopy --remove-section '.rela*' vmlinux copy; readelf -W --debug-dump=decodedline copy |
        awk '$1 ~ /{file}$/ && $2 == {line} && $NF == \"x\" {{ print $3 }}'"
    ));
    rows.lines().map(hex).collect()
}

fn address(it: &Folder, place: &KernelPlace) -> u64 {
    it.address("vmlinux", &place.symbol) + place.offset
}

#[test]
fn a_line_has_one_place_in_each_copy() {
    for compiler in COMPILERS {
        let it = machine(compiler);
        let cases = [
            ("include/poke.h", POKE, &["apart", "twice", "twice"][..]),
            ("fs/work.c", 8, &["twice"]),
            ("fs/work.c", 12, &["apart"]),
        ];
        for (file, line, symbols) in cases {
            let mut found = places(&it, file, line, Some("vmlinux")).unwrap();
            let names: Vec<_> = found.iter().map(|place| &place.symbol).collect();
            assert_eq!(names, symbols, "{compiler}: {found:?}");

            let starts = statements(&it, file.rsplit('/').next().unwrap(), line);
            assert!(found.iter().all(|at| starts.contains(&address(&it, at))));
            for copies in found.chunk_by(|a, b| a.symbol == b.symbol) {
                let first = starts
                    .range(it.address("vmlinux", &copies[0].symbol)..)
                    .next();
                assert_eq!(first, Some(&address(&it, &copies[0])), "{compiler}");
            }

            for place in &mut found {
                assert_eq!(place.module.replace("demo".into()), None);
            }
            let in_module = places(&it, file, line, Some("demo.ko")).unwrap();
            assert_eq!(in_module, found, "{compiler}");
        }
    }
}

#[test]
fn a_line_whose_call_is_inlined_has_one_place() {
    let it = machine("gcc -O2");
    let found = places(&it, "fs/work.c", 7, Some("vmlinux")).unwrap();
    let found: Vec<_> = found.iter().map(|place| address(&it, place)).collect();
    assert_eq!(found, [*statements(&it, "work.c", 7).first().unwrap()]);
}

#[test]
fn compressed_sections_give_the_same_places() {
    let it = machine("gcc -O2");
    for image in ["vmlinux", "demo.ko"] {
        let plain = places(&it, "poke.h", POKE, Some(image)).unwrap();
        for format in ["zlib", "zlib-gnu", "zstd"] {
            it.run(&format!(
                "objcopy --compress-debug-sections={format} {image} packed
                readelf -SW packed | grep -E 'zdebug_info|debug_info .* C '"
            ));
            assert_eq!(places(&it, "poke.h", POKE, Some("packed")).unwrap(), plain);
        }
    }
}

#[test]
fn a_line_that_cannot_be_found_is_explained() {
    let it = machine("gcc -O2");
    let line = |file, line| places(&it, file, line, Some("vmlinux"));
    refused(line("fs/work.c", 6), "lines that have some are 5 and 7");
    refused(line("fs/work.c", 1), "line that has some is 4");
    refused(line("fs/work.c", 17), "has freed");
    refused(line("work.c", 8), "matches 2 files");
    refused(line("work.c", 8), "/mm/work.c");
    refused(line("s/work.c", 8), "is not among the sources");
    assert_eq!(line("./fs//work.c", 8).unwrap().len(), 1);
}

#[test]
fn only_the_running_build_is_accepted() {
    let it = machine("gcc -O2");
    it.run(
        "ld.lld --build-id -e twice fs.o -o other; ld.lld --build-id -r fs.o -o other.ko
        ld.lld -e twice mm.o fs.o -o nameless; strip -g vmlinux -o bare; xz -k demo.ko
        head -c 200 vmlinux >short",
    );
    let image = |name| places(&it, "fs/work.c", 8, Some(name));
    let id = it.run("readelf -n vmlinux | sed -n 's/.*Build ID: //p'");
    refused(image("other"), &format!("running kernel has {}", id.trim()));
    refused(image("other.ko"), "the running module demo has");
    refused(image("nameless"), "has no build ID");
    refused(image("bare"), "has no line tables");
    refused(image("demo.ko.xz"), "unpack it");
    refused(image("short"), "is damaged");
    refused(image("absent"), "No such file");
    it.write("proc/modules", "");
    refused(image("demo.ko"), "demo, which is not loaded");
}

#[test]
fn the_usual_places_are_searched() {
    let it = machine("gcc -O2");
    let modules = || {
        let found = places(&it, "fs/work.c", 8, None)?;
        Ok(Vec::from_iter(found.into_iter().map(|it| it.module)))
    };
    refused(modules(), "none of the usual places");
    it.run("mkdir boot; ld.lld --build-id -e twice fs.o -o boot/vmlinux-1.2");
    refused(modules(), "boot/vmlinux-1.2 has the build ID");
    it.run(
        "folder=usr/lib/debug/lib/modules/1.2/kernel; mkdir -p $folder
        objcopy --only-keep-debug demo.ko $folder/demo.ko.debug",
    );
    assert_eq!(modules().unwrap(), [Some("demo".into())]);
    it.run(
        r"path=usr/lib/debug/.build-id/$(readelf -n vmlinux | sed -n 's|.*Build ID: \(..\)|\1/|p')
        mkdir -p ${path%/*}; objcopy --only-keep-debug vmlinux $path.debug",
    );
    assert_eq!(modules().unwrap(), [None, Some("demo".into())]);
}

#[test]
fn each_address_has_the_line_that_addr2line_gives() {
    for compiler in COMPILERS {
        let it = machine(compiler);
        let system = System::at(it.path(""));
        let given = [it.path("vmlinux"), it.path("demo.ko")];
        for (module, function) in [
            (None, "twice"),
            (Some("demo"), "twice"),
            (Some("demo"), "apart"),
        ] {
            let listed = it.run(&format!(
                r"llvm-objdump --disassemble-symbols={function} vmlinux | sed -n 's/^ *\([0-9a-f]*\): .*/0x\1/p'"
            ));
            let expected = it.run(&format!(
                "llvm-addr2line -e vmlinux {} | sed 's| (disc.*||; s|fs/\\.\\./||'",
                listed.replace('\n', " ")
            ));
            let lines =
                Binary::of_kernel(module, &system.build_id(module).unwrap(), &given).unwrap();
            let symbols = lines.symbols();
            let symbol = symbols.iter().find(|it| it.name == function.as_bytes());
            let start = symbol.unwrap().range.start;
            let shift = start.wrapping_sub(it.address("vmlinux", function));
            let addresses = listed.lines().map(|it| hex(it).wrapping_add(shift));
            let found = lines.at(&addresses.collect()).unwrap();
            let found: Vec<_> = found.values().flat_map(|it| &it.line).collect();
            let found: Vec<_> = found.iter().map(|line| line.to_string()).collect();
            let expected = expected.lines().filter(|line| !line.ends_with(":0"));
            assert!(found.len() > 3);
            assert_eq!(found, Vec::from_iter(expected), "{compiler}");
        }
        refused(Binary::of_kernel(None, b"other", &given), "recorded kernel");
        let program = Binary::of_program("/".as_ref(), &given[0]).unwrap();
        refused(program.check_build(b"other"), "recorded file");
    }
}
