// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the kernel module and user space both compile.
//!
//! The module includes each file by path, so the files use only `core` and reach each other, and
//! `atomic`, through `super`. This crate is private to pmu_notify and promises no stable API.

#![no_std]
#![forbid(unsafe_code)]

use core::sync::atomic;

pub mod abi;
pub mod histogram;
pub mod ring;
