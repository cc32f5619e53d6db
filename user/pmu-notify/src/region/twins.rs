// SPDX-License-Identifier: MIT OR Apache-2.0

//! Empty functions, which stand in for a program's when the cost of its probe is measured.
//!
//! The kernel steps over a probed instruction, or emulates it. Which, and at what cost, depends on
//! the instruction and on the kernel. So each sort that some kernel emulates has twins of its own.

pub(super) type Function = unsafe extern "C" fn();

/// Three functions that start alike, and change only registers that a callee may.
#[derive(Clone, Copy)]
pub(super) struct Twins {
    /// Two instructions, the return included.
    pub(super) short: Function,
    /// The same, to be left without a probe.
    pub(super) bare: Function,
    /// Two instructions more.
    pub(super) long: Function,
    /// The instructions of `short`.
    pub(super) length: i64,
}

/// Gives the twins that start with `$first`. `$undo` is what else they need before the return.
macro_rules! twins {
    ($sort:literal, $first:literal $(, $undo:literal)?) => {{
        mod code {
            std::arch::global_asm!(
                twins!(@one $sort, "short", $first $(, $undo)?),
                twins!(@one $sort, "bare", $first $(, $undo)?),
                twins!(@one $sort, "long", $first, "nop", "nop" $(, $undo)?),
            );
        }
        extern "C" {
            #[link_name = twins!(@name $sort, "short")]
            fn short();
            #[link_name = twins!(@name $sort, "bare")]
            fn bare();
            #[link_name = twins!(@name $sort, "long")]
            fn long();
        }
        Twins { short, bare, long, length: [$first, $($undo,)? "ret"].len() as i64 }
    }};
    (@name $sort:literal, $kind:literal) => {
        concat!("pmu_notify_twin_", env!("CARGO_PKG_VERSION_MINOR"), "_", $sort, "_", $kind)
    };
    (@one $sort:literal, $kind:literal $(, $instruction:literal)+) => {
        concat!(
            ".pushsection .text.", twins!(@name $sort, $kind), ",\"ax\"\n.balign 16\n",
            ".weak ", twins!(@name $sort, $kind), "\n.hidden ", twins!(@name $sort, $kind), "\n",
            twins!(@name $sort, $kind), ":\n", $($instruction, "\n",)+ "ret\n.popsection"
        )
    };
}

/// The twins of a function that starts with these bytes.
#[cfg(target_arch = "x86_64")]
pub(super) fn like(code: [u8; 16]) -> Twins {
    match code {
        [0x50..=0x57, ..] | [0x41, 0x50..=0x57, ..] => twins!("push", "push rax", "pop rax"),
        [0xf3, 0x0f, 0x1e, 0xfa, ..] => twins!("endbr", ".byte 0xf3, 0x0f, 0x1e, 0xfa"),
        [0x90, ..] => twins!("nop", "nop"),
        [0x0f, 0x1f, 0x44, 0, 0, ..] => twins!("nop5", ".byte 0x0f, 0x1f, 0x44, 0, 0"),
        // Linux 7.3 turns a probe on this one into a call.
        [0x66, 0x2e, 0x0f, 0x1f, 0x84, ..] => {
            twins!("nop10", ".byte 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0")
        }
        [0x0f, 0x1f, ..]
        | [0x66, 0x0f, 0x1f, ..]
        | [0x66, 0x90, ..]
        | [0x66, 0x66, 0x2e, 0x0f, 0x1f, ..] => {
            twins!("nop3", ".byte 0x0f, 0x1f, 0")
        }
        [0xe8 | 0xe9 | 0xeb | 0x70..=0x7f, ..] | [0x0f, 0x80..=0x8f, ..] => {
            twins!("branch", "jmp 2f; 2:")
        }
        _ => twins!("plain", "mov eax, eax"),
    }
}

#[cfg(target_arch = "aarch64")]
pub(super) fn like(code: [u8; 16]) -> Twins {
    let word = u32::from_le_bytes([code[0], code[1], code[2], code[3]]);
    let is = |mask: u32, value: u32| word & mask == value;
    let is_branch = is(0x7c00_0000, 0x1400_0000)
        || is(0x7c00_0000, 0x3400_0000)
        || is(0xff00_0000, 0x5400_0000)
        || is(0xfe00_0000, 0xd600_0000);
    match word {
        0xd503_201f => twins!("nop", "nop"),
        _ if is_branch => twins!("branch", "b 2f; 2:"),
        _ if is(0x1f00_0000, 0x1000_0000) => twins!("address", "adr x9, ."),
        _ if is(0x3f00_0000, 0x1800_0000) => twins!("literal", "ldr w9, ."),
        _ => twins!("plain", "mov x9, x9"),
    }
}

#[cfg(target_arch = "riscv64")]
pub(super) fn like(code: [u8; 16]) -> Twins {
    let half = u16::from_le_bytes([code[0], code[1]]);
    let is_short_branch =
        matches!(half & 0xe003, 0xa001 | 0xc001 | 0xe001) || half & 0xe07f == 0x8002;
    match half & 0x7f {
        0x17 => twins!("address", "auipc t1, 0"),
        opcode if is_short_branch || matches!(opcode, 0x63 | 0x67 | 0x6f) => {
            twins!("branch", "j 2f; 2:")
        }
        _ => twins!("plain", "mv t1, t1"),
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn a_nop_that_the_kernel_may_turn_into_a_call_has_twins_that_start_with_it() {
        let nop5 = [0x0f, 0x1f, 0x44, 0, 0];
        let nop10 = [0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0];
        for nop in [&nop5[..], &nop10] {
            let twins = like(std::array::from_fn(|at| *nop.get(at).unwrap_or(&0xc3)));
            // SAFETY: code can be read, and each twin starts 16 aligned bytes of it.
            let code = unsafe { (twins.short as *const [u8; 16]).read() };
            assert!(code.starts_with(nop), "{code:x?}");
        }
    }
}
