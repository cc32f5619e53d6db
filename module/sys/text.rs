// SPDX-License-Identifier: GPL-2.0

//! What is known of a place in kernel text, and so whether a probe there is safe.
//!
//! Kprobes refuse only what somebody has put on their blacklist. That leaves trampolines and other
//! assembly, where a return probe takes something else for the return address, and the C that the
//! tracers themselves call. Both kinds are kept from ftrace, so a function is safe if ftrace knows
//! it. Ftrace knows no Rust, which is neither kind.

use super::{ffi, GFP};
use core::{ffi::CStr, ptr::NonNull, slice};
use kernel::prelude::*;

const DESCRIPTION_SIZE: usize = 1024;

/// On every architecture, a function's ftrace site covers one of these offsets. Offset 0 would match
/// any site up to the next symbol, such as that of a weak function which has lost its name.
const FTRACE_OFFSETS: [u64; 2] = [4, 8];

/// Before a function that it knows, ftrace may keep a pointer.
const POINTER_SIZE: u64 = 8 * cfg!(CONFIG_DYNAMIC_FTRACE_WITH_CALL_OPS) as u64;
/// And before that, kCFI may keep a hash of any function's type. x86 gives it a symbol.
const HASH_SIZE: u64 = 4 * cfg!(all(any(CONFIG_CFI, CONFIG_CFI_CLANG), not(CONFIG_X86))) as u64;

/// A module whose memory stays, though it may be on its way out. Dropping it lets that finish.
///
/// # Invariants
///
/// The pointer came from `pmn_module_hold`.
struct HeldModule(NonNull<ffi::module>);

/// One of a module's own symbols.
struct ElfSymbol<'a> {
    name: &'a [u8],
    address: u64,
    is_function: bool,
}

impl HeldModule {
    fn find(name: &CStr) -> Option<Self> {
        // SAFETY: `name` ends with a NUL, and the shim does not keep it.
        // INVARIANT: The pointer is that call's.
        NonNull::new(unsafe { ffi::pmn_module_hold(name.to_bytes_with_nul().as_ptr()) }).map(Self)
    }

    fn symbols(&self) -> impl Iterator<Item = ElfSymbol<'_>> {
        (0..u32::MAX).map_while(|index| {
            let (mut address, mut is_function, mut length) = (0, false, 0);
            // SAFETY: The module is held, and its symbols were complete before sysfs showed it.
            let name = unsafe {
                ffi::pmn_module_symbol(
                    self.0.as_ptr(),
                    index,
                    &mut address,
                    &mut is_function,
                    &mut length,
                )
            };
            (!name.is_null()).then(|| ElfSymbol {
                // SAFETY: It has that length, in the module's memory, which lasts as long as `self`.
                name: unsafe { slice::from_raw_parts(name, length) },
                address,
                is_function,
            })
        })
    }

    /// For a `#[no_mangle]` function, whose name says nothing.
    fn has_rust_function_at(&self, address: u64) -> bool {
        let is_there = |symbol: ElfSymbol<'_>| symbol.is_function && symbol.address == address;
        self.symbols().any(|symbol| is_rust(symbol.name)) && self.symbols().any(is_there)
    }
}

impl Drop for HeldModule {
    fn drop(&mut self) {
        // SAFETY: This gives up the one hold that `find` took.
        unsafe { ffi::pmn_module_release(self.0.as_ptr()) };
    }
}

/// Whether rustc has mangled this name, as a path or as an instance of a generic one.
fn is_rust(name: &[u8]) -> bool {
    name.starts_with(b"_RN") || name.starts_with(b"_RI")
}

fn has_ftrace_site(start: u64, size: u64) -> Result<bool> {
    for offset in FTRACE_OFFSETS.into_iter().filter(|at| *at < size) {
        match ffi::pmn_text_find_ftrace_site(start.wrapping_add(offset) as usize) {
            0 => return Ok(true),
            errno if errno == ENOMEM.to_errno() => return Err(ENOMEM),
            _ => {}
        }
    }
    Ok(false)
}

/// The symbol that an address lies in. No other code can take its place while this lasts.
pub(super) struct Text {
    start: u64,
    size: u64,
    /// From the start to the address.
    pub(super) offset: u64,
    /// It is in this module.
    pub(super) is_own: bool,
    is_mangled: bool,
    module: Option<HeldModule>,
}

impl Text {
    /// Fails with `ENOENT` if there is no symbol there. May sleep.
    pub(super) fn at(address: u64) -> Result<Self> {
        let mut buffer = KVec::from_elem(0u8, DESCRIPTION_SIZE, GFP)?;
        // SAFETY: The shim asserts that no description is longer than the buffer.
        unsafe { ffi::pmn_text_describe(buffer.as_mut_ptr(), address as usize) };
        Self::parse(&mut buffer, address).ok_or(ENOENT)
    }

    /// From "name+0xoffset/0xsize" or "name+0xoffset/0xsize [module]", and then NULs.
    fn parse(description: &mut [u8], address: u64) -> Option<Self> {
        if let Some(bracket) = description.iter_mut().find(|byte| **byte == b']') {
            *bracket = 0;
        }
        let mut halves = description.splitn(2, |byte| *byte == b'[');
        let mut fields = halves.next()?.split(|byte| b"+/ \0".contains(byte));
        let name = fields.next()?;
        let mut number = || {
            let digits = fields.next()?.strip_prefix(b"0x")?;
            u64::from_str_radix(core::str::from_utf8(digits).ok()?, 16).ok()
        };
        let (offset, size) = (number()?, number()?);
        let module = halves.next().map(CStr::from_bytes_until_nul);
        let module = module.transpose().ok()?;
        Some(Self {
            start: address.wrapping_sub(offset),
            size,
            offset,
            is_own: module.is_some_and(|name| name.to_bytes() == b"pmu_notify"),
            is_mangled: is_rust(name),
            module: match module {
                Some(name) => Some(HeldModule::find(name)?),
                None => None,
            },
        })
    }

    /// Whether it is a function that ftrace knows. May sleep.
    pub(super) fn is_traced(&self) -> Result<bool> {
        has_ftrace_site(self.start, self.size)
    }

    /// Whether the address is in the next function's data, which counts as the end of this symbol.
    /// May sleep.
    pub(super) fn is_past_the_code(&self) -> Result<bool> {
        let left = self.size.saturating_sub(self.offset);
        let next_is_traced = || has_ftrace_site(self.start.wrapping_add(self.size), u64::MAX);
        let within = |size: u64| left <= size;
        Ok(within(HASH_SIZE) || (within(HASH_SIZE + POINTER_SIZE) && next_is_traced()?))
    }

    /// Whether it is a function that rustc has compiled.
    pub(super) fn is_rust(&self) -> bool {
        let is_unmangled = |module: &HeldModule| module.has_rust_function_at(self.start);
        self.is_mangled || self.module.as_ref().is_some_and(is_unmangled)
    }
}
