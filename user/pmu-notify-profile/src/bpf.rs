// SPDX-License-Identifier: MIT OR Apache-2.0

//! The BPF programs that are loaded. kallsyms lacks their sizes, and is slow to read.

use crate::perf_data::format::Bytes;
use std::ops::Range;
use std::os::fd::{FromRawFd, OwnedFd};

const PROG_GET_NEXT_ID: u32 = 11;
const PROG_GET_FD_BY_ID: u32 = 13;
const OBJ_GET_INFO_BY_FD: u32 = 15;
/// The kernel's limit for one program.
const MAX_FUNCTIONS: usize = 256;

/// The start of `struct bpf_prog_info`.
#[repr(C)]
#[derive(Default)]
struct Info {
    _kind_and_id: u64,
    tag: [u8; 8],
    _sizes_and_maps: [u64; 6],
    name: [u8; 16],
    _device: [u64; 3],
    counts: [u32; 2],
    starts: u64,
    lengths: u64,
}

/// # Safety
///
/// The command may write only `attr` and what that points to, which must be valid.
unsafe fn bpf(command: u32, attr: &mut [u64; 2]) -> Option<i32> {
    // SAFETY: the size is that of `attr`, and the caller answers for the rest.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, attr.as_mut_ptr(), 16) };
    (result >= 0).then_some(result as i32)
}

fn functions_of(id: u64) -> Option<Vec<(Range<u64>, String)>> {
    let (mut starts, mut lengths) = ([0u64; MAX_FUNCTIONS], [0u32; MAX_FUNCTIONS]);
    let mut info = Info {
        counts: [MAX_FUNCTIONS as u32; 2],
        starts: starts.as_mut_ptr() as u64,
        lengths: lengths.as_mut_ptr() as u64,
        ..Info::default()
    };
    // SAFETY: the first command takes no pointer, and makes a descriptor that nothing else owns.
    // The second gets `info` with its size, and that has the two arrays with theirs.
    unsafe {
        let fd = bpf(PROG_GET_FD_BY_ID, &mut [id, 0])?;
        let _open = OwnedFd::from_raw_fd(fd);
        let fd_and_size = fd as u64 | ((size_of::<Info>() as u64) << 32);
        bpf(
            OBJ_GET_INFO_BY_FD,
            &mut [fd_and_size, (&raw mut info) as u64],
        )?;
    }
    let name = String::from_utf8_lossy(Bytes(&info.name).string());
    let name = format!("bpf_prog_{:016x}_{name}", u64::from_be_bytes(info.tag));
    let found = starts.into_iter().zip(lengths).filter(|it| it.0 != 0);
    let function = |(start, length): (u64, u32)| (start..start + u64::from(length), name.clone());
    Some(found.map(function).collect())
}

/// Each function, under its program's name. Without `CAP_SYS_ADMIN` there are none.
pub fn functions() -> impl Iterator<Item = (Range<u64>, String)> {
    let next = |&id: &u64| {
        let mut attr = [id, 0];
        // SAFETY: the command takes no pointer.
        unsafe { bpf(PROG_GET_NEXT_ID, &mut attr) }.map(|_| attr[0] >> 32)
    };
    let ids = std::iter::successors(next(&0), next);
    ids.filter_map(functions_of).flatten()
}
