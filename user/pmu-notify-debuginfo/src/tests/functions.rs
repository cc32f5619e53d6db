// SPDX-License-Identifier: MIT OR Apache-2.0

use super::{hex, refused, Folder};
use crate::function::{function_in, UserFunction};

const PROGRAM: &str = r#"int puts(const char *);
int counter = 1;
static int twin(void) { return 1; }
static int hidden(int n) { return puts("a") + puts("b") + n * twin(); }
void brief(void) {}
static void *pick(void) { return brief; }
void chosen(void) __attribute__((ifunc("pick")));
int main(int count) { return hidden(count); }
"#;

fn program(flags: &str) -> Folder {
    let it = Folder::new();
    it.write("a.c", PROGRAM);
    it.write(
        "b.c",
        "static int twin(void) { return 2; } void *keep = twin;",
    );
    it.run(&format!("gcc -w {flags} a.c b.c -o program"));
    it
}

/// A function's offset and bytes, as objdump shows them.
fn disassembled(it: &Folder, file: &str, name: &str) -> UserFunction {
    let text = it.run(&format!("objdump -wF --disassemble={name} {file}"));
    let (_, rest) = text.split_once("(File Offset: ").unwrap();
    let code = rest.lines().filter_map(|line| line.split('\t').nth(1));
    let bytes = code.flat_map(str::split_whitespace).flat_map(|word| {
        let bytes = hex(word).to_le_bytes();
        bytes.into_iter().take(word.len() / 2)
    });
    let bytes: Vec<u8> = bytes.chain([0; 16]).take(16).collect();
    UserFunction {
        offset: hex(rest.split_once(')').unwrap().0),
        first_bytes: bytes.try_into().unwrap(),
    }
}

#[test]
fn a_function_is_where_objdump_shows_it() {
    for flags in ["-pie", "-no-pie", "-shared -fPIC", "-pie -fuse-ld=lld"] {
        let it = program(flags);
        for name in ["main", "hidden", "brief"] {
            let found = function_in(&it.path("program"), name).unwrap();
            assert_eq!(found, disassembled(&it, "program", name), "{flags}");
        }
    }
}

#[test]
fn a_go_program_is_refused() {
    let it = program("");
    it.run("objcopy --add-section .go.buildinfo=a.c program");
    refused(function_in(&it.path("program"), "main"), "written in Go");
}

#[test]
fn a_stripped_file_has_its_exports_and_what_its_debug_file_has() {
    for id in ["sha1", "none"] {
        let it = program(&format!("-shared -fPIC -Wl,--build-id={id}"));
        it.run(
            "objcopy --only-keep-debug program symbols
            objcopy --strip-all --add-gnu-debuglink=symbols program bare",
        );
        let find = |name| function_in(&it.path("bare"), name);
        assert_eq!(
            find("hidden").unwrap(),
            disassembled(&it, "program", "hidden")
        );
        refused(function_in(&it.path("symbols"), "main"), "a debug file");
        it.run("gcc -w -O1 -fno-inline a.c -o symbols");
        refused(find("hidden"), "it is stripped");
        assert_eq!(find("main").unwrap(), disassembled(&it, "program", "main"));
    }
}

#[test]
fn the_default_version_is_taken() {
    let it = Folder::new();
    it.write("versions", "V1 {}; V2 {} V1;");
    it.write(
        "a.c",
        r#"__attribute__((symver("work@V1"))) int before(void) { return 1; }
        __attribute__((symver("work@@V2"))) int now(void) { return 2; }"#,
    );
    it.run("gcc -shared -fPIC -Wl,--version-script=versions a.c -o whole; strip whole -o bare");
    for file in ["whole", "bare"] {
        for (name, same) in [("work", "now"), ("work@V2", "now"), ("work@V1", "before")] {
            let found = function_in(&it.path(file), name).unwrap();
            assert_eq!(found, disassembled(&it, "whole", same), "{file} {name}");
        }
    }
}

#[test]
fn what_is_not_one_function_is_explained() {
    let it = program("-no-pie");
    it.write("script", "#!/bin/sh\n");
    it.write("empty", "");
    it.write("c.cc", "namespace space { void work(int) {} }");
    it.run("gcc -c b.c; clang -shared -nostdlib c.cc -o mangled; mkfifo pipe");
    let find = |file, name| function_in(&it.path(file), name);
    refused(find("program", "chosen"), "is an IFUNC");
    refused(find("program", "twin"), "2 different functions");
    refused(find("program", "counter"), "is data");
    refused(find("program", "puts"), "only imports");
    refused(find("program", "hiden"), "try hidden");
    refused(find("program", "nothing_like_it"), "check the name");
    refused(find("mangled", "space::work"), "try _ZN5space4workEi");
    refused(find("b.o", "twin"), "an object file");
    refused(find("script", "main"), "is a script");
    refused(find("empty", "main"), "is empty");
    refused(find("pipe", "main"), "a special file");
}
