// SPDX-License-Identifier: MIT OR Apache-2.0

//! Results as tables, Markdown, JSON, SVG and other profilers' files.

pub mod annotation;
pub mod comparison;
pub mod counts;
pub mod details;
pub mod firefox;
pub mod flame;
pub mod histogram;
pub mod intervals;
pub mod pprof;
pub mod region;
pub mod separated;
pub mod svg;
pub mod table;
pub mod text;
pub mod top;
pub mod tree;

pub use pmu_notify_profile::saved::json;
