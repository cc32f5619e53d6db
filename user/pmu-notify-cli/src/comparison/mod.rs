// SPDX-License-Identifier: MIT OR Apache-2.0

//! Whether saved runs differ. [`saved`] reads the files, [`series`] pairs what is in them,
//! [`change`] estimates each difference, [`gate`] judges it, and [`pairing`] gathers the answers.

pub mod callees;
pub mod change;
pub mod gate;
pub mod pairing;
pub mod saved;
mod series;
mod text;
