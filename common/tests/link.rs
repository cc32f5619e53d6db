// SPDX-License-Identifier: MIT OR Apache-2.0

//! The link register at each instruction of functions that clang assembles.

use pmu_notify_common::link::{block, Isa, Link};
use std::process::Command;

/// Each line of `function` starts with what is expected there: `+` the caller, `=` the caller
/// despite a frame, `-` stale, and a space for nothing. `call` calls it, as `f`.
fn check(isa: Isa, call: &str, function: &str) {
    let mut source = format!(".option norelax\n{call}\nback: ret\n.balign 64\nf:\n");
    let mut expected = Vec::new();
    for (number, line) in function.lines().enumerate() {
        source += &format!("at{number}: {}\n", &line[1..]);
        expected.push(match &line[..1] {
            "+" => Some(Link::Caller),
            "=" => Some(Link::CallerWithFrame),
            "-" => Some(Link::Stale),
            _ => None,
        });
    }
    source += ".balign 64\n.data\n.word back - f\n";
    (0..expected.len()).for_each(|number| source += &format!(".word at{number} - f\n"));
    let (target, source) = match isa {
        Isa::Arm64 => ("aarch64", source.replace(".option norelax", "")),
        Isa::Riscv => ("riscv64 -march=rv64gc", source),
    };
    let section = |name: &str| {
        let script = format!(
            "o=$(mktemp); printf %s \"$0\" | clang --target={target} -c -x assembler -o $o.o - &&
             ld.lld -e 0 $o.o -o $o && llvm-objcopy -O binary -j {name} $o -; rm -f $o $o.o"
        );
        let output = Command::new("sh")
            .args(["-c", &script, &source])
            .output()
            .unwrap();
        assert!(
            output.stderr.is_empty(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        output.stdout
    };
    let (code, places) = (section(".text"), section(".data"));
    let address = |bytes: &[u8]| (0x1040 + i32::from_le_bytes(bytes.try_into().unwrap())) as u64;
    let places: Vec<_> = places.chunks(4).map(address).collect();
    assert_eq!(places.len(), expected.len() + 1);
    let fetch = |at: u64| block(code.get((at as usize).checked_sub(0x1000)?..)?);
    assert_eq!(isa.follows_call(places[0], fetch), call != "nop");
    for ((&ip, expected), line) in places[1..].iter().zip(expected).zip(function.lines()) {
        let found = isa.judge(ip, places[0], fetch);
        assert_eq!(found, expected.unwrap_or(found), "{line}");
    }
}

#[test]
fn arm64() {
    let framed =
        "+cbz x0, 2f\n+stp x29, x30, [sp, -16]!\n+mov x29, sp\n-1: bl f\n-tbnz x0, 3, 1b\n\
                  -blr x1\n-ldp x29, x30, [sp], 16\n+2: ret";
    let loops =
        "+1: add x0, x0, 1\n+2: subs x1, x1, 1\n+b.eq 3f\n+b 2b\n+3: cbz x2, 4f\n+b 1b\n+4: ret";
    for call in ["bl f", "blr x8"] {
        check(Isa::Arm64, call, framed);
        check(Isa::Arm64, call, loops);
    }
    check(Isa::Arm64, "bl f", "+1: nop\n+b 1b");
    check(Isa::Arm64, "bl f", "+ldr x17, [x16]\n+br x17");
    check(Isa::Arm64, "blr x8", "+add x16, x16, 8\n+br x17");
    check(Isa::Arm64, "bl f", "+mov x29, sp\n-1: nop\n-b 1b");
    check(Isa::Arm64, "nop", "+ret");
}

#[test]
fn riscv() {
    let framed = "+beqz a0, 2f\n+addi sp, sp, -16\n+sd ra, 8(sp)\n+sd s0, 0(sp)\n+addi s0, sp, 16\n\
                  -1: jal f\n-blt a0, a1, 1b\n-jalr a2\n-ld ra, 8(sp)\n=ld s0, 0(sp)\n+addi sp, sp, 16\n+2: ret";
    let old_leaf = "+sd s0, 8(sp)\n+addi s0, sp, 16\n=1: bnez a0, 1b\n=ld s0, 8(sp)\n+ret";
    let loops = "+1: addi a0, a0, 1\n+2: beqz a1, 3f\n+j 2b\n .skip 200\n+3: bge a2, a3, 4f\n+j 1b\n .skip 1500\n+4: ret";
    for call in ["jal f", "jalr a5", ".option norvc\njalr a5"] {
        for function in [framed, old_leaf, loops] {
            check(Isa::Riscv, call, function);
        }
    }
    check(Isa::Riscv, "jal f", "+1: nop\n+j 1b");
    check(
        Isa::Riscv,
        "jal f",
        "=ld s0, 8(sp)\n+j 1f\n+1: addi s0, sp, 16",
    );
    check(Isa::Riscv, "jalr a5", "+jalr t1, t3");
    check(Isa::Riscv, "nop", "+ret");
}

#[test]
fn nothing_is_read_where_a_stale_register_points() {
    const IP: u64 = 0x10_0000;
    // bl, ldp x29, x30, br x1, and an endless loop.
    for word in [0x9400_0001u32, 0xa8c1_7bfd, 0xd61f_0020, 0x1400_0000] {
        let verdict = Isa::Arm64.judge(IP, 0x10_2000, |at| {
            assert_eq!(at, IP);
            block(&word.to_le_bytes().repeat(8))
        });
        assert_eq!(verdict, Link::Stale);
    }
    assert_eq!(Isa::Arm64.judge(IP, 0, |_| panic!()), Link::Stale);
}
