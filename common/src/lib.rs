// SPDX-License-Identifier: MIT OR Apache-2.0

//! What needs no kernel: the code that the module shares with user space, and its pure logic.
//!
//! The module includes each file by path, so the files use only `core` and reach each other,
//! `atomic` and `errno` through `super`. This crate is private to pmu_notify and promises no stable
//! API.

#![no_std]
#![forbid(unsafe_code)]

use core::sync::atomic;
use libc as errno;

pub mod abi;
pub mod alarm;
pub mod attr;
pub mod budget;
pub mod checks;
pub mod dearest;
pub mod histogram;
pub mod keys;
pub mod link;
pub mod overhead;
pub mod passes;
pub mod refusal;
pub mod ring;
pub mod spec;
pub mod streak;
pub mod totals;
