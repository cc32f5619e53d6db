// SPDX-License-Identifier: MIT OR Apache-2.0

//! Tells a function of the measured program from a misspelt one of the kernel.

use pmu_notify_profile::symbols::has_function;
use std::ffi::{CStr, CString};
use std::path::Path;

/// The library of ours, such as the C library, that has this symbol.
fn library_of(name: &str) -> Option<String> {
    let name = CString::new(name).ok()?;
    // SAFETY: `name` ends with a null byte, the address is only looked up, and zeros are a
    // `Dl_info`. A file's name lasts while it is loaded, and we unload none.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()), &mut info);
        (found != 0).then(|| CStr::from_ptr(info.dli_fname).to_string_lossy().into())
    }
}

/// The file in user space that has a function of this name.
pub fn owner(name: &str, program: Option<&Path>) -> Option<String> {
    match program.filter(|program| has_function(program, name) == Some(true)) {
        Some(program) => Some(program.display().to_string()),
        None => library_of(name),
    }
}
