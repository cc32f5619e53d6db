// SPDX-License-Identifier: MIT OR Apache-2.0

//! Names for code that has no symbol: the PLT's stubs, and the bodies behind the vDSO's entries.
//!
//! A stub is named by the slot that its instructions load. Its position would mislead, since linkers
//! differ in the sizes and the order of stubs.

use crate::symbols::Symbol;
use gimli::{BaseAddresses, EhFrame, LittleEndian, UnwindSection};
use object::{elf, RelocationFlags, RelocationTarget};
use object::{Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable};
use std::collections::HashMap;
use std::ops::Range;

/// Most of a large program's relocations, and none of a stub's.
const RELATIVE: [u32; 3] = [
    elf::R_X86_64_RELATIVE,
    elf::R_AARCH64_RELATIVE,
    elf::R_RISCV_RELATIVE,
];
const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
const BTI_C: [u8; 4] = 0xd503_245f_u32.to_le_bytes();

fn word(code: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*code.get(at..)?.first_chunk()?))
}

/// Steps over the mark that permits an indirect call.
fn past_mark(code: &[u8], address: u64) -> (&[u8], u64) {
    match code.strip_prefix(&ENDBR64).or(code.strip_prefix(&BTI_C)) {
        Some(rest) => (rest, address.wrapping_add(4)),
        None => (code, address),
    }
}

/// The slot through which a stub that starts here jumps.
fn slot(architecture: Architecture, code: &[u8], address: u64) -> Option<u64> {
    let (code, address) = past_mark(code, address);
    let (first, second) = (word(code, 0)?, word(code, 4)?);
    let distance = match (architecture, code) {
        // jmp *slot(%rip), and the same with bnd
        (Architecture::X86_64, [0xff, 0x25, ..]) => 6 + i64::from(word(code, 2)? as i32),
        (Architecture::X86_64, [0xf2, 0xff, 0x25, ..]) => 7 + i64::from(word(code, 3)? as i32),
        // adrp x16, page; ldr x17, [x16, offset]
        (Architecture::Aarch64, _)
            if first & 0x9f00_001f == 0x9000_0010 && second & 0xffc0_03ff == 0xf940_0211 =>
        {
            let pages = (i64::from((first << 8) as i32 >> 13) << 2) | i64::from((first >> 29) & 3);
            (pages << 12) - (address & 0xfff) as i64 + i64::from((second >> 10) & 0xfff) * 8
        }
        // auipc t3, high; ld t3, low(t3)
        (Architecture::Riscv64, _) if first & 0xfff == 0xe17 && second & 0xf_ffff == 0xe_3e03 => {
            i64::from((first & !0xfff) as i32) + i64::from(second as i32 >> 20)
        }
        _ => return None,
    };
    Some(address.wrapping_add_signed(distance))
}

/// The stubs of a file that has these symbols.
pub fn plt(file: &object::File, symbols: &[Symbol]) -> Vec<(Range<u64>, Vec<u8>)> {
    let relocations = file.dynamic_relocations().into_iter().flatten();
    let is_slot = |(_, it): &(u64, object::Relocation)| {
        !RELATIVE
            .map(|r_type| RelocationFlags::Elf { r_type })
            .contains(&it.flags())
    };
    let slots: HashMap<_, _> = relocations.filter(is_slot).collect();
    let name = |slot: u64| {
        let relocation = slots.get(&slot)?;
        if let RelocationTarget::Symbol(index) = relocation.target() {
            let symbol = file.dynamic_symbol_table()?.symbol_by_index(index).ok()?;
            return symbol.name_bytes().ok();
        }
        // An IFUNC of this file goes by its resolver's address.
        let is_resolver = |it: &&Symbol| it.range.start == relocation.addend() as u64;
        let aliases = symbols.iter().filter(is_resolver);
        Some(
            &*aliases
                .min_by_key(|it| (!it.is_global, it.name.len()))?
                .name,
        )
    };
    let mut stubs = Vec::new();
    let sections = [".plt", ".plt.sec", ".plt.got", ".iplt"].map(|it| file.section_by_name(it));
    for section in sections.into_iter().flatten() {
        let code = section.data().unwrap_or_default();
        let mut end = section.address().saturating_add(code.len() as u64);
        // Backwards, because a stub ends where the next one starts.
        for at in (0..code.len()).step_by(8).rev() {
            let start = section.address().wrapping_add(at as u64);
            if let Some(slot) = slot(file.architecture(), &code[at..], start) {
                stubs.extend(name(slot).map(|name| (start..end, [name, b"@plt"].concat())));
                end = start;
            }
        }
    }
    stubs
}

/// The function to which a symbol's only instruction jumps, if that has no symbol of its own.
fn body(file: &object::File, symbols: &[Symbol], entry: &Symbol) -> Option<Range<u64>> {
    let Range { start, end } = entry.range;
    let code = file.section_by_name(".text")?;
    let (code, at) = past_mark(code.data_range(start, end - start).ok()??, start);
    let distance = match (file.architecture(), code) {
        (Architecture::X86_64, [0xe9, _, _, _, _]) => 5 + i64::from(word(code, 1)? as i32),
        (Architecture::Aarch64, [_, _, _, 0x14..=0x17]) => {
            ((word(code, 0)? << 6) as i32 >> 4).into()
        }
        _ => return None,
    };
    let target = at.wrapping_add_signed(distance);
    if symbols.iter().any(|it| it.range.contains(&target)) {
        return None;
    }
    let section = file.section_by_name(".eh_frame")?;
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let frames = EhFrame::new(section.data().ok()?, LittleEndian);
    let found = frames.fde_for_address(&bases, target, EhFrame::cie_from_offset);
    found.ok().map(|it| it.initial_address()..it.end_address())
}

/// The functions that a vDSO's `symbols` only jump to, under their names.
pub fn bodies(file: &object::File, symbols: &[Symbol]) -> Vec<(Range<u64>, Vec<u8>)> {
    let named = |it: &Symbol| Some((body(file, symbols, it)?, it.name.to_vec()));
    symbols.iter().filter_map(named).collect()
}
