// SPDX-License-Identifier: MIT OR Apache-2.0

//! Applies the relocations of a module's debug sections.

use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::layout::Layout;
use object::{elf, Architecture, Object, ObjectSection};
use object::{RelocationFlags, RelocationKind, RelocationTarget};

const R_RISCV_SET_ULEB128: u32 = 60;
const R_RISCV_SUB_ULEB128: u32 = 61;

enum Operation {
    Set,
    Add,
    Subtract,
}

enum Field {
    /// The low bits of the bytes that it takes to hold them.
    Bits(u8),
    Leb128,
}

/// A RISC-V linker may shorten code, so distances too are left for it to work out.
fn riscv(kind: u32) -> Option<(Operation, Field)> {
    use {Field::*, Operation::*};
    Some(match kind {
        elf::R_RISCV_ADD8 => (Add, Bits(8)),
        elf::R_RISCV_ADD16 => (Add, Bits(16)),
        elf::R_RISCV_ADD32 => (Add, Bits(32)),
        elf::R_RISCV_ADD64 => (Add, Bits(64)),
        elf::R_RISCV_SUB6 => (Subtract, Bits(6)),
        elf::R_RISCV_SUB8 => (Subtract, Bits(8)),
        elf::R_RISCV_SUB16 => (Subtract, Bits(16)),
        elf::R_RISCV_SUB32 => (Subtract, Bits(32)),
        elf::R_RISCV_SUB64 => (Subtract, Bits(64)),
        R_RISCV_SUB_ULEB128 => (Subtract, Leb128),
        elf::R_RISCV_SET6 => (Set, Bits(6)),
        elf::R_RISCV_SET8 => (Set, Bits(8)),
        elf::R_RISCV_SET16 => (Set, Bits(16)),
        elf::R_RISCV_SET32 => (Set, Bits(32)),
        R_RISCV_SET_ULEB128 => (Set, Leb128),
        _ => return None,
    })
}

/// `None` if the field does not fit in `bytes`. Every supported architecture is little-endian.
fn patch(bytes: &mut [u8], operation: Operation, field: Field, value: u64) -> Option<()> {
    let (length, bits) = match field {
        Field::Bits(bits) => (usize::from(bits.div_ceil(8)), usize::from(bits.min(8))),
        Field::Leb128 => (bytes.iter().take(10).position(|&it| it < 0x80)? + 1, 7),
    };
    let (bytes, mask) = (bytes.get_mut(..length)?, u8::MAX >> (8 - bits));
    let join = |high: u64, byte: &u8| (high << bits) | u64::from(byte & mask);
    let old = bytes.iter().rev().fold(0, join);
    let mut new = match operation {
        Operation::Set => value,
        Operation::Add => old.wrapping_add(value),
        Operation::Subtract => old.wrapping_sub(value),
    };
    for byte in bytes {
        *byte = *byte & !mask | new as u8 & mask;
        new >>= bits;
    }
    Some(())
}

/// Relocates `bytes`, which are the contents of `section`.
pub fn relocate(
    elf: &Elf,
    file: &object::File,
    layout: &Layout,
    section: &object::Section,
    bytes: &mut [u8],
) -> Result<()> {
    for (offset, relocation) in section.relocations() {
        let kind = match relocation.flags() {
            RelocationFlags::Elf { r_type } if r_type != 0 => r_type,
            _ => continue,
        };
        let how = match (relocation.kind(), Field::Bits(relocation.size())) {
            _ if !file.is_little_endian() => None,
            (RelocationKind::Absolute, field) => Some(match relocation.has_implicit_addend() {
                true => (Operation::Add, field),
                false => (Operation::Set, field),
            }),
            _ if file.architecture() == Architecture::Riscv64 => riscv(kind),
            _ => None,
        };
        let Some((operation, field)) = how else {
            let path = elf.path.clone();
            return Err(Error::Relocation { path, kind });
        };
        let target = match relocation.target() {
            RelocationTarget::Symbol(index) => {
                let symbol = file.symbol_by_index(index);
                layout.address(&symbol.map_err(|cause| elf.damaged(cause))?)
            }
            _ => 0,
        };
        let value = target.wrapping_add_signed(relocation.addend());
        bytes
            .get_mut(offset as usize..)
            .and_then(|bytes| patch(bytes, operation, field, value))
            .ok_or_else(|| elf.damaged("a relocation lies outside its section"))?;
    }
    Ok(())
}
