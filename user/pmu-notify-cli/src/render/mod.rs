// SPDX-License-Identifier: MIT OR Apache-2.0

//! Results as tables, Markdown, JSON and SVG.

pub mod comparison;
pub mod counts;
pub mod details;
pub mod flame;
pub mod histogram;
pub mod intervals;
pub mod region;
pub mod separated;
pub mod svg;
pub mod table;
pub mod text;
pub mod top;
pub mod tree;

pub use pmu_notify_profile::saved::json;
