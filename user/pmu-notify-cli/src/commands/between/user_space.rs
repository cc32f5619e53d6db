// SPDX-License-Identifier: MIT OR Apache-2.0

//! Tells a function of the measured program from a misspelt one of the kernel.

use pmu_notify_profile::symbols::has_function;
use std::ffi::CString;
use std::path::Path;

fn is_in_the_c_library(name: &str) -> bool {
    let Ok(name) = CString::new(name) else {
        return false;
    };
    // SAFETY: `name` ends with a null byte, and the address is not used.
    !unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.is_null()
}

/// What in user space has a function of this name.
pub fn owner(name: &str, program: Option<&Path>) -> Option<String> {
    match program.filter(|program| has_function(program, name) == Some(true)) {
        Some(program) => Some(program.display().to_string()),
        None => is_in_the_c_library(name).then(|| "the C library".into()),
    }
}
