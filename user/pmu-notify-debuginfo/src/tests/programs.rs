// SPDX-License-Identifier: MIT OR Apache-2.0

use super::{hex, Folder};
use crate::binary::Binary;
use std::collections::BTreeSet;

fn open(it: &Folder, name: &str) -> Binary {
    Binary::of_program("/".as_ref(), &it.path(name)).unwrap()
}

/// Each function calls the import of its own name, and the stub that it calls must say so.
#[test]
fn a_stub_is_named_for_what_it_calls() {
    const IMPORTS: [&str; 3] = ["zeta", "alpha", "mu"];
    let caller =
        |name| format!("void {name}(void); int call_{name}(void) {{ {name}(); return 1; }}\n");
    for compiler in [
        "gcc",
        "gcc -fcf-protection -Wl,-z,ibtplt,-z,now",
        "clang -fuse-ld=lld",
        "clang -fuse-ld=lld --target=aarch64-linux-gnu",
        "clang -fuse-ld=lld --target=aarch64-linux-gnu -mbranch-protection=bti -Wl,-z,pac-plt",
        "clang -fuse-ld=lld --target=riscv64-linux-gnu",
    ] {
        if compiler.contains("ibt") && !cfg!(target_arch = "x86_64") {
            continue;
        }
        let it = Folder::new();
        it.write("a.c", IMPORTS.map(caller).concat());
        it.run(&format!(
            "{compiler} -O2 -fPIC -shared -nostdlib a.c -o a.so"
        ));
        let binary = open(&it, "a.so");
        for name in IMPORTS {
            let target = hex(&it.run(&format!(
                r"llvm-objdump --disassemble-symbols=call_{name} a.so | sed -nE 's/.*\s(callq?|bl|jal)\s+(0x[0-9a-f]+).*/\2/p'"
            )));
            let symbols = binary.symbols();
            let holding = symbols
                .iter()
                .filter(|it| it.is_sized && it.range.contains(&(target + 4)));
            let names = Vec::from_iter(holding.map(|it| String::from_utf8_lossy(&it.name)));
            assert_eq!(names, [format!("{name}@plt")], "{compiler}");
        }
    }
}

/// The linker drops `unused`, and leaves its description at 0, from where it covers `main`.
#[test]
fn inlined_functions_are_those_of_the_code_that_is_there() {
    let source = "volatile int sink;
        #define INLINED static inline __attribute__((always_inline)) void
        INLINED inner(void) { sink = 1; }
        INLINED outer(void) { inner(); }
        INLINED ghost(void) { __asm__ volatile(\".skip 100000\"); }
        void unused(void) { ghost(); }
        int main(void) { outer(); return 0; }\n";
    for compiler in ["gcc", "clang -fuse-ld=lld"] {
        let it = Folder::new();
        it.write("a.c", source);
        it.run(&format!(
            "{compiler} -g -O2 -pie -fPIE -ffunction-sections -Wl,--gc-sections a.c"
        ));
        let main = it.address("a.out", "main");
        let addresses = BTreeSet::from([main, it.address("a.out", "_start")]);
        let spots = open(&it, "a.out").at(&addresses).unwrap();
        assert_eq!(Vec::from_iter(spots.keys()), [&main], "{compiler}");
        let calls = spots[&main]
            .inlined
            .iter()
            .map(|it| (&*it.name, it.call.as_ref().unwrap().line));
        assert_eq!(
            Vec::from_iter(calls),
            [("inner", 4), ("outer", 7)],
            "{compiler}"
        );
        assert_eq!(spots[&main].line.as_ref().unwrap().line, 3);
    }
}
