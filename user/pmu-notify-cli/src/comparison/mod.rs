// SPDX-License-Identifier: MIT OR Apache-2.0

//! Whether saved runs differ. [`saved`] reads the files, [`pairing`] pairs what is in them,
//! [`change`] estimates each difference, and [`gate`] judges it.

pub mod callees;
pub mod change;
pub mod gate;
pub mod pairing;
pub mod saved;
