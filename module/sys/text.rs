// SPDX-License-Identifier: GPL-2.0

//! What is known of a place in kernel text, and so whether a probe there is safe.
//!
//! Kprobes refuse only what somebody has put on their blacklist. That leaves trampolines and other
//! assembly, where a return probe takes something else for the return address, and the C that the
//! tracers themselves call. Both kinds are kept from ftrace, so a function is safe if ftrace knows
//! it. Ftrace knows no Rust, which is neither kind.

use super::{ffi, GFP};
use core::{ffi::CStr, mem::offset_of, ptr::NonNull};
use kernel::{bindings, prelude::*};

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
/// This holds a reference to a module's folder in sysfs. The module's memory outlasts that: its
/// removal waits for the last reference, and does not fail.
struct HeldModule(NonNull<bindings::kobject>);

// SAFETY: Any thread may give up a reference to a module.
unsafe impl Send for HeldModule {}

impl HeldModule {
    fn find(name: &CStr) -> Option<Self> {
        // SAFETY: Our own folder's set was settled before any of our code ran. It is that of all
        // modules, which is never freed, or null without sysfs. `name` ends with a NUL.
        let folder = unsafe {
            let all = NonNull::new(bindings::__this_module.mkobj.kobj.kset)?;
            bindings::kset_find_obj(all.as_ptr(), name.to_bytes_with_nul().as_ptr().cast())
        };
        // INVARIANT: The search has taken a reference.
        let held = Self(NonNull::new(folder)?);
        held.module().and(Some(held))
    }

    /// `None` if it is built in.
    fn module(&self) -> Option<NonNull<bindings::module>> {
        let offset = offset_of!(bindings::module_kobject, kobj);
        let outer = self.0.as_ptr().wrapping_byte_sub(offset);
        // SAFETY: By the invariant of `HeldModule` this is a module's folder, which is part of a
        // `module_kobject` that we keep alive.
        NonNull::new(unsafe { (*outer.cast::<bindings::module_kobject>()).mod_ })
    }

    /// Whether `test` holds for one of its symbols, given the name and the entry.
    #[cfg(CONFIG_KALLSYMS)]
    fn has_symbol(&self, test: impl Fn(&[u8], &bindings::elf64_sym) -> bool) -> bool {
        // SAFETY: By the invariant of `HeldModule` the module's memory stays. Its table of symbols
        // was complete before sysfs showed it, and each entry gives the start of a C string.
        self.module().is_some_and(|module| unsafe {
            let all = &(*module.as_ptr()).core_kallsyms;
            (0..all.num_symtab as usize).any(|index| {
                let symbol = &*all.symtab.add(index);
                let name = super::c_string(all.strtab.add(symbol.st_name as usize).cast());
                test(name, symbol)
            })
        })
    }

    #[cfg(not(CONFIG_KALLSYMS))]
    fn has_symbol(&self, _: impl Fn(&[u8], &bindings::elf64_sym) -> bool) -> bool {
        false
    }

    /// For a `#[no_mangle]` function, whose name says nothing.
    fn has_rust_function_at(&self, address: u64) -> bool {
        let is_function = |info: u8| u32::from(info & 0xf) == bindings::STT_FUNC;
        self.has_symbol(|name, _| is_rust(name))
            && self
                .has_symbol(|_, symbol| symbol.st_value == address && is_function(symbol.st_info))
    }
}

impl Drop for HeldModule {
    fn drop(&mut self) {
        // SAFETY: This gives up the reference that the invariant of `HeldModule` says we hold.
        unsafe { bindings::kobject_put(self.0.as_ptr()) };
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
        let mut buffer = KVec::from_elem(0u8, ffi::PMN_DESCRIPTION_SIZE as usize, GFP)?;
        // SAFETY: The shim asserts that no description is longer than the buffer.
        unsafe { ffi::sprint_symbol(buffer.as_mut_ptr(), address as usize) };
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
