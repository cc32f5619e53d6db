// SPDX-License-Identifier: MIT OR Apache-2.0

//! Whether the link register holds a caller that the frame pointers lack.
//!
//! On arm64 and riscv a call leaves its return address in a register. A leaf keeps it there, as does
//! any function before it has made its frame and after it has undone it. Elsewhere the register is
//! stale. The code that is about to run tells which: if it returns or makes a frame before it calls
//! or restores anything, the register is live. Every path gives the same answer, so one will do.

/// Code, as it lies at an address that is a multiple of its size. The kernel's strict alignment
/// would have an array of bytes moved one by one.
pub type Block = [u64; 4];

/// The block that these bytes start with.
pub fn block(bytes: &[u8]) -> Option<Block> {
    let word = |at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    Some([word(0)?, word(8)?, word(16)?, word(24)?])
}

/// The most instructions on one path. It bounds the time spent in an NMI.
const STEPS: usize = 512;
const PAGE: u64 = 4096;

/// An instruction set that has a link register.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Isa {
    /// The register is x30.
    Arm64,
    /// The register is ra.
    Riscv,
}

/// What the link register holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    /// Nothing that is known to be missing from the frames.
    Stale,
    /// The caller. The frame pointer is the caller's too.
    Caller,
    /// The caller, though the frame pointer is this function's. On riscv, gcc before 14 gives a
    /// leaf a frame that holds the last frame pointer where others have the return address.
    CallerWithFrame,
}

#[derive(Clone, Copy)]
enum Effect {
    Nothing,
    Jumps(i32),
    MayJump(i32),
    Calls(Option<i32>),
    Returns,
    MakesFrame,
    RestoresLink,
    RestoresFrame,
    Unknown,
}

/// A signed number whose bits are scattered: each piece is (from, length, to), the sign's first.
#[inline(always)]
fn immediate(word: u32, pieces: &[(u32, u32, u32)]) -> i32 {
    let (mut value, mut top) = (0, 0);
    for &(from, length, to) in pieces {
        value |= (word.wrapping_shr(from) & !u32::MAX.wrapping_shl(length)).wrapping_shl(to);
        top = to.wrapping_add(length).max(top);
    }
    let spare = 32u32.wrapping_sub(top);
    (value.wrapping_shl(spare) as i32).wrapping_shr(spare)
}

#[inline(always)]
fn arm64(word: u32) -> Effect {
    let is = |mask: u32, bits: u32| word & mask == bits;
    let offset = |from, length| immediate(word, &[(from, length, 2)]);
    let is_saved = |register: u32| matches!(register & 31, 29 | 30);
    match word {
        // Most are no branch, load or store, and do not write x29.
        0x1_0000..
            if !is(0x1c00_0000, 0x1400_0000)
                && !is(0x0a00_0000, 0x0800_0000)
                && word & 31 != 29 =>
        {
            Effect::Nothing
        }
        0xd65f_03c0 | 0xd65f_0bff | 0xd65f_0fff => Effect::Returns,
        _ if is(0xfc00_0000, 0x9400_0000) => Effect::Calls(Some(offset(0, 26))),
        _ if is(0xfeff_0000, 0xd63f_0000) => Effect::Calls(None),
        _ if is(0xfc00_0000, 0x1400_0000) => Effect::Jumps(offset(0, 26)),
        _ if is(0xff00_0000, 0x5400_0000) => Effect::MayJump(offset(5, 19)),
        _ if is(0x7e00_0000, 0x3400_0000) => Effect::MayJump(offset(5, 19)),
        _ if is(0x7e00_0000, 0x3600_0000) => Effect::MayJump(offset(5, 14)),
        // add x29, sp, #n
        _ if is(0xff80_03ff, 0x9100_03fd) => Effect::MakesFrame,
        // ldp and ldr
        _ if is(0xfe40_0000, 0xa840_0000) && is_saved(word >> 10) => Effect::RestoresLink,
        _ if is(0xfe40_0000, 0xa840_0000) && is_saved(word) => Effect::RestoresLink,
        _ if is(0xfec0_0000, 0xf840_0000) && is_saved(word) => Effect::RestoresLink,
        // br, eret, brk and udf
        _ if is(0xfe00_0000, 0xd600_0000) || is(0xffe0_001f, 0xd420_0000) => Effect::Unknown,
        ..=0xffff => Effect::Unknown,
        _ => Effect::Nothing,
    }
}

fn riscv(word: u32) -> Effect {
    let jump = || immediate(word, &[(31, 1, 20), (21, 10, 1), (20, 1, 11), (12, 8, 12)]);
    let branch = || immediate(word, &[(31, 1, 12), (25, 6, 5), (8, 4, 1), (7, 1, 11)]);
    // The opcode and the destination, and then the function and the source too.
    match (word & 0xfff, word & 0xf_ffff) {
        (0x0ef, _) => Effect::Calls(Some(jump())),
        (0x06f, _) => Effect::Jumps(jump()),
        (0x0e7, _) => Effect::Calls(None),
        // The second ends a PLT stub, which leaves the register as a return would.
        (_, 0x0_8067 | 0xe_0367) => Effect::Returns,
        (_, 0x1_0413) => Effect::MakesFrame,
        (_, 0x1_3083) => Effect::RestoresLink,
        (_, 0x1_3403) => Effect::RestoresFrame,
        _ if word & 0x7f == 0x63 => Effect::MayJump(branch()),
        // Any other jump, and ebreak.
        _ if word & 0x77 == 0x67 || word == 0x10_0073 => Effect::Unknown,
        _ => Effect::Nothing,
    }
}

fn riscv_compressed(half: u32) -> Effect {
    #[rustfmt::skip]
    const JUMP: [(u32, u32, u32); 8] =
        [(12, 1, 11), (11, 1, 4), (9, 2, 8), (8, 1, 10), (7, 1, 6), (6, 1, 7), (3, 3, 1), (2, 1, 5)];
    const BRANCH: [(u32, u32, u32); 5] = [(12, 1, 8), (10, 2, 3), (5, 2, 6), (3, 2, 1), (2, 1, 5)];
    match half {
        0x8082 => Effect::Returns,
        0 | 0x9002 => Effect::Unknown,
        _ if half & 0xf07f == 0x8002 => Effect::Unknown,
        _ if half & 0xf07f == 0x9002 => Effect::Calls(None),
        _ if half & 0xe003 == 0xa001 => Effect::Jumps(immediate(half, &JUMP)),
        _ if half & 0xc003 == 0xc001 => Effect::MayJump(immediate(half, &BRANCH)),
        _ if half & 0xef83 == 0x6082 => Effect::RestoresLink,
        _ if half & 0xef83 == 0x6402 => Effect::RestoresFrame,
        _ if half & 0xe01f == 0 => Effect::MakesFrame,
        _ => Effect::Nothing,
    }
}

struct Code<F> {
    isa: Isa,
    fetch: F,
    /// The last block that was fetched, and its address.
    held: Option<(u64, Block)>,
}

/// How a path ends.
enum End {
    Goal,
    /// At this instruction, and whether it restored the frame pointer before.
    At(Effect, bool),
}

impl<F: FnMut(u64) -> Option<Block>> Code<F> {
    /// The bits from an address on, as far as it is aligned.
    #[inline(always)]
    fn bits(&mut self, address: u64) -> Option<u32> {
        let within = address as usize % size_of::<Block>();
        let start = address.wrapping_sub(within as u64);
        if self.held.as_ref().is_none_or(|(held, _)| *held != start) {
            self.held = Some((start, (self.fetch)(start)?));
        }
        let word = self.held.as_ref()?.1.get(within / 8)?;
        Some(word.wrapping_shr((within as u32 % 8) << 3) as u32)
    }

    /// What an instruction does, and its length.
    #[inline(always)]
    fn decode(&mut self, address: u64) -> Option<(Effect, u64)> {
        if self.isa == Isa::Arm64 {
            let mut word = |at| self.bits(at);
            let effect = match word(address)? {
                // A PLT stub ends "add x16, x16, #n; br x17", and leaves the register as a return would.
                0xd61f_0220 if word(address.wrapping_sub(4))? & 0x3ff == 0x210 => Effect::Returns,
                other => arm64(other),
            };
            return Some((effect, 4));
        }
        let mut half = |at| self.bits(at).map(|it| it & 0xffff);
        Some(match half(address)? {
            low if low & 3 != 3 => (riscv_compressed(low), 2),
            low => (riscv(low | (half(address.wrapping_add(2))? << 16)), 4),
        })
    }

    /// If a call ends at this address: what it calls, if it says.
    #[inline(always)]
    fn call_before(&mut self, address: u64) -> Option<Option<u64>> {
        [4, 2].into_iter().find_map(|length| {
            let start = address.wrapping_sub(length);
            match self.decode(start)? {
                (Effect::Calls(to), found) if found == length => {
                    Some(to.map(|to| start.wrapping_add_signed(to.into())))
                }
                _ => None,
            }
        })
    }

    /// Inlined with its steps: an interrupt of 2.5 µs makes perf lower the rate for everyone.
    #[inline(always)]
    fn follow(&mut self, mut at: u64, goal: Option<u64>) -> End {
        // Branches fall through until the path has turned back. From then on these bits choose,
        // which leads out of any nest of loops.
        let (mut choices, mut restored) = (0u64, false);
        for _ in 0..STEPS {
            if Some(at) == goal {
                return End::Goal;
            }
            let (effect, length) = self.decode(at).unwrap_or((Effect::Unknown, 0));
            let mut step = length as i32;
            match effect {
                Effect::Nothing => {}
                Effect::RestoresFrame => restored = true,
                Effect::Jumps(to) => {
                    step = to;
                    if to <= 0 && choices == 0 {
                        choices = 0x9e37_79b9_7f4a_7c15;
                    }
                }
                Effect::MayJump(to) => {
                    step = if choices & 1 == 1 { to } else { step };
                    choices = choices.rotate_right(1);
                }
                _ => return End::At(effect, restored),
            }
            at = at.wrapping_add_signed(step.into());
        }
        End::At(Effect::Unknown, restored)
    }
}

impl Isa {
    /// That of the machine for which this is compiled.
    pub const NATIVE: Option<Isa> = if cfg!(target_arch = "aarch64") {
        Some(Isa::Arm64)
    } else if cfg!(target_arch = "riscv64") {
        Some(Isa::Riscv)
    } else {
        None
    };

    /// Judges `link` for a task that is about to run the instruction at `ip`. In doubt it is stale.
    #[inline(always)]
    pub fn judge(self, ip: u64, link: u64, fetch: impl FnMut(u64) -> Option<Block>) -> Link {
        // The registers of a tracepoint have none.
        if link < PAGE {
            return Link::Stale;
        }
        let mut code = Code {
            isa: self,
            fetch,
            held: None,
        };
        // A stale register may hold anything, even the address of a device. So what it points to is
        // read only once it is known to be live, or on the page that holds `ip`.
        match code.follow(ip, None) {
            End::At(Effect::Returns | Effect::MakesFrame, true) => Link::CallerWithFrame,
            End::At(Effect::Returns, false) => Link::Caller,
            // Without frame pointers, that may follow a call from this very function.
            End::At(Effect::MakesFrame, false) => match code.follow(link, Some(ip)) {
                End::Goal => Link::Stale,
                End::At(..) => Link::Caller,
            },
            // A switch or an endless loop: does that call lead here without a frame?
            End::At(Effect::Unknown, _) if (link.wrapping_sub(4) ^ ip) | (link ^ ip) < PAGE => {
                let callee = code.call_before(link).flatten();
                match callee.map(|callee| code.follow(callee, Some(ip))) {
                    Some(End::Goal) => Link::Caller,
                    _ => Link::Stale,
                }
            }
            _ => Link::Stale,
        }
    }

    /// Whether a call ends where a live link register points, which a trampoline's address does not.
    pub fn follows_call(self, link: u64, fetch: impl FnMut(u64) -> Option<Block>) -> bool {
        let (isa, held) = (self, None);
        Code { isa, fetch, held }.call_before(link).is_some()
    }
}
