// SPDX-License-Identifier: MIT OR Apache-2.0

//! The benchmark of `cargo bench`, for a guest, which has no Cargo.

include!("../benches/sort.rs");
