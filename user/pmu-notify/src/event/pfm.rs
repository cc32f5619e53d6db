// SPDX-License-Identifier: MIT OR Apache-2.0

//! Vendors' event names, from libpfm4 if it is installed.

use std::ffi::{c_char, c_int, c_void, CString};
use std::sync::OnceLock;
use std::{mem, ptr};

use super::attr::{self, ATTR_SIZE_IF_UNSET};
use super::Encoding;

/// `PFM_PLM0 | PFM_PLM3 | PFM_PLMH`.
const EVERY_MODE: c_int = 0x1 | 0x8 | 0x10;
const PFM_OS_PERF_EVENT: c_int = 1;

/// `pfm_perf_encode_arg_t`.
#[repr(C)]
struct Request {
    attr: *mut c_void,
    full_name: *mut *mut c_char,
    size: usize,
    outputs: [c_int; 4],
}

type Encode = unsafe extern "C" fn(*const c_char, c_int, c_int, *mut Request) -> c_int;

fn load() -> Option<Encode> {
    // SAFETY: the names end in a NUL, the functions have these types in libpfm4, and the library
    // is never unloaded.
    unsafe {
        let library = libc::dlopen(c"libpfm.so.4".as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
        if library.is_null() {
            return None;
        }
        let initialize = libc::dlsym(library, c"pfm_initialize".as_ptr());
        let encode = libc::dlsym(library, c"pfm_get_os_event_encoding".as_ptr());
        let initialize =
            mem::transmute::<*mut c_void, Option<unsafe extern "C" fn() -> c_int>>(initialize)?;
        mem::transmute::<*mut c_void, Option<Encode>>(encode).filter(|_| initialize() == 0)
    }
}

fn encoder() -> Option<Encode> {
    static ENCODER: OnceLock<Option<Encode>> = OnceLock::new();
    *ENCODER.get_or_init(load)
}

pub(super) fn is_installed() -> bool {
    encoder().is_some()
}

pub(super) fn find(name: &str) -> Option<Encoding> {
    // libpfm4 would take the first of a list, and ignore the rest.
    let name = CString::new(name).ok().filter(|_| !name.contains(','))?;
    // Longer than any version of the struct.
    let mut words = [0u64; 64];
    let mut request = Request {
        attr: words.as_mut_ptr().cast(),
        full_name: ptr::null_mut(),
        size: size_of::<Request>(),
        outputs: [0; 4],
    };
    // SAFETY: the name ends in a NUL, and libpfm4 writes only the request and the attr in `words`.
    if unsafe { encoder()?(name.as_ptr(), EVERY_MODE, PFM_OS_PERF_EVENT, &mut request) } != 0 {
        return None;
    }
    let bytes: Vec<u8> = words
        .iter()
        .flat_map(|word| word.to_ne_bytes())
        .take(ATTR_SIZE_IF_UNSET)
        .collect();
    // It leaves out guests, and on some CPUs the hypervisor, unasked. Our modifiers decide that.
    Some(Encoding {
        exclude_guest: false,
        exclude_host: false,
        exclude_hv: false,
        ..attr::encoding(&bytes)
    })
}

/// Whether the last part of `name` is one of its event's unit masks, which alone take no value.
pub(super) fn ends_in_unit_mask(name: &str) -> bool {
    find(name).is_some() && find(&format!("{name}=1")).is_none()
}
