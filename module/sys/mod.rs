// SPDX-License-Identifier: GPL-2.0

//! Safe faces for the kernel's facilities, a file for each. All of the module's unsafe code is here.
//!
//! Only the part of the `kernel` crate that every supported kernel has is used: allocation, `Arc`,
//! `Mutex` and errors. The rest comes through the C shim; see `c/shim.c`.

#![allow(clashing_extern_declarations)]

mod area;
mod buffer;
mod client;
mod context;
mod device;
mod event;
mod ffi;
mod hooks;
mod instance;
mod irq_work;
mod lock;
mod marker;
mod overflow;
mod point;
mod probe;
mod row;
mod sched;
mod shared;
mod signal;
mod sites;
mod task;
mod text;
mod trace;
mod uaccess;
mod wait;
mod words;
mod work;

pub(crate) use area::*;
pub(crate) use buffer::*;
pub(crate) use client::*;
pub(crate) use context::*;
pub(crate) use device::*;
pub(crate) use event::*;
pub(crate) use hooks::*;
pub(crate) use instance::*;
pub(crate) use irq_work::*;
pub(crate) use lock::*;
pub(crate) use marker::*;
pub(crate) use overflow::*;
pub(crate) use point::*;
pub(crate) use probe::*;
pub(crate) use row::*;
pub(crate) use sched::*;
pub(crate) use shared::*;
pub(crate) use signal::*;
pub(crate) use sites::*;
pub(crate) use task::*;
pub(crate) use trace::*;
pub(crate) use uaccess::*;
pub(crate) use wait::*;
pub(crate) use words::*;
pub(crate) use work::*;

use core::ptr::NonNull;
use kernel::{
    alloc::{flags::__GFP_NOWARN, Flags},
    prelude::*,
};

/// How the module allocates: it may sleep, and the caller's cgroup pays.
pub(crate) const GFP: Flags = GFP_KERNEL_ACCOUNT;

/// The same, for a size that a user has chosen: a failure is an error to them, and is not logged.
pub(crate) fn gfp_for_users() -> Flags {
    GFP | __GFP_NOWARN
}

/// A kernel object that Rust only points to.
#[repr(C)]
pub(crate) struct Foreign([u8; 0]);

/// Takes apart a pointer that is either valid or an `ERR_PTR`.
fn checked<T>(pointer: *mut T) -> Result<NonNull<T>> {
    let errno = pointer as isize;
    if (-(kernel::bindings::MAX_ERRNO as isize)..0).contains(&errno) {
        return Err(Error::from_errno(errno as i32));
    }
    NonNull::new(pointer).ok_or(ENOMEM)
}

/// A vector of `length` items, made by `item` from their indices.
pub(crate) fn table<T>(
    length: usize,
    mut item: impl FnMut(usize) -> Result<T>,
) -> Result<KVVec<T>> {
    let mut table = KVVec::with_capacity(length, gfp_for_users())?;
    for index in 0..length {
        table.push(item(index)?, GFP)?;
    }
    Ok(table)
}
