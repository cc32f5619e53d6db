// SPDX-License-Identifier: MIT OR Apache-2.0

//! What can go wrong, and what to do about it.

use std::io;
use std::path::PathBuf;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a line or a function was not found. Each message gives the cause, a semicolon and the remedy.
#[allow(missing_docs)]
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot read {path}: {error}; check the path and its permissions")]
    Read { path: PathBuf, error: io::Error },
    #[error("{path} is {what}, not an ELF file; {remedy}")]
    NotElf {
        path: PathBuf,
        what: &'static str,
        remedy: &'static str,
    },
    #[error("{path} is damaged ({cause}); build or install it again")]
    Damaged { path: PathBuf, cause: String },
    #[error("{path} has a relocation of type {kind}, which is not supported; name a function and an offset instead")]
    Relocation { path: PathBuf, kind: u32 },
    #[error("{path} has no line tables; build it with -g (a kernel with CONFIG_DEBUG_INFO), or install its debug package")]
    NoLines { path: PathBuf },
    #[error("{path} has no symbol table; give the file as it was before it was stripped")]
    NoSymbols { path: PathBuf },
    #[error("{path} keeps its inlined functions in .dwo files, which are not read; build it without CONFIG_DEBUG_INFO_SPLIT")]
    SplitDwarf { path: PathBuf },
    #[error("{path} has no build ID to show which code it describes; link it with --build-id")]
    NoBuildId { path: PathBuf },
    #[error(
        "{path} has the build ID {found}, but {owner} has {wanted}; use the file of that build"
    )]
    OtherBuild {
        path: PathBuf,
        found: String,
        owner: String,
        wanted: String,
    },
    #[error("{owner} shows no build ID in {path}, so no file can be matched with it; check that /sys is mounted")]
    UnknownBuild { owner: String, path: PathBuf },
    #[error("{path} is the module {module}, which is not loaded; load it first")]
    NotLoaded { path: PathBuf, module: String },
    #[error("none of the usual places has {what} with line tables; install its debug package, or give the file with --vmlinux")]
    NoImage { what: String },
    #[error("{file} is not among the sources of {searched}; check the name, or give the vmlinux or .ko that has it with --vmlinux")]
    UnknownFile { file: String, searched: String },
    #[error(
        "{file} is in no loaded module that has line tables, and for the kernel itself, {cause}"
    )]
    NoKernel { file: String, cause: Box<Error> },
    #[error("{file} matches {} files; give more of the path: {}", .matches.len(), some(.matches))]
    SeveralFiles { file: String, matches: Vec<String> },
    #[error("{file}:{line} has no code that starts a statement; {}", nearest_lines(.nearest))]
    NoCode {
        file: String,
        line: u32,
        nearest: Vec<u32>,
    },
    #[error("{file}:{line} is only in __init or __exit code, which the kernel has freed; choose a line that can still run")]
    Freed { file: String, line: u32 },
    #[error(
        "{file}:{line} is in code that no function's symbol covers; choose a line in a function"
    )]
    OutsideFunctions { file: String, line: u32 },
    #[error("{path} is {what}; name the program or library that runs")]
    NotProgram { path: PathBuf, what: &'static str },
    #[error("{path} is written in Go, whose runtime moves stacks and dies of a probe on a return; sample it with record instead")]
    Go { path: PathBuf },
    #[error("{name} in {path} is an IFUNC, so a probe would land on the resolver, which only picks an implementation at load time; name that implementation, which may need the file's debug package")]
    Ifunc { path: PathBuf, name: String },
    #[error("{path} has {} different functions named {name} ({}); choose a name that only one has", .which.len(), some(.which))]
    SeveralFunctions {
        path: PathBuf,
        name: String,
        which: Vec<String>,
    },
    #[error("{name} in {path} is data; name a function")]
    Data { path: PathBuf, name: String },
    #[error("{path} only imports {name}; name the library that defines it, which ldd lists")]
    Import { path: PathBuf, name: String },
    #[error("{path} has no function {name}; {}", other_names(.near, *.stripped))]
    UnknownFunction {
        path: PathBuf,
        name: String,
        near: Vec<String>,
        stripped: bool,
    },
}

/// A list, cut short if it is long.
fn some(items: &[String]) -> String {
    const SHOWN: usize = 8;
    match items.split_at_checked(SHOWN) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => items.join(", "),
    }
}

fn nearest_lines(lines: &[u32]) -> String {
    match lines {
        [] => "no line of that file has any in this build, so choose another file".into(),
        [only] => format!("the nearest line that has some is {only}"),
        [before, after, ..] => format!("the nearest lines that have some are {before} and {after}"),
    }
}

fn other_names(near: &[String], stripped: bool) -> String {
    const STRIPPED: &str =
        "it is stripped, so for a function that it does not export, install its debug package";
    match (near, stripped) {
        ([], true) => STRIPPED.into(),
        ([], false) => "check the name with nm, since an inlined function has none".into(),
        (_, true) => format!("try {}; {STRIPPED}", some(near)),
        (_, false) => format!("try {}", some(near)),
    }
}
