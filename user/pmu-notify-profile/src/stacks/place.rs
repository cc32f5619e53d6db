// SPDX-License-Identifier: MIT OR Apache-2.0

//! A frame with its names.

use super::sources::{Interner, Source};
use crate::perf_data::{Maker, GUEST, NO_ADDRESS};
use crate::symbols::table::demangle;
use pmu_notify_debuginfo::{SourceLine, Spot};
use std::rc::Rc;

pub(super) const UNKNOWN: &str = "[unknown]";
pub(super) const KERNEL: &str = "[kernel]";

/// A function, or all that has no name in one file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Function {
    pub name: String,
    pub file: String,
    pub kernel: bool,
}

impl Function {
    /// What stands in a stack but is no code, such as a thread's name.
    pub fn label(name: &str) -> Self {
        Function {
            name: name.into(),
            file: String::new(),
            kernel: false,
        }
    }
}

/// An address in a symbol.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    pub function: Rc<Function>,
    /// As `addr2line` takes it for a file; otherwise as it was in memory.
    pub address: u64,
    /// In the function.
    pub offset: Option<u64>,
}

/// A function at an address, and the line that it is at.
pub struct Level {
    pub function: Rc<Function>,
    /// The same for all levels with that function, and small.
    pub number: usize,
    pub line: Option<SourceLine>,
}

/// All that is known of a frame.
pub struct Place {
    pub location: Location,
    /// The inlined functions, the innermost first, and last the symbol's.
    pub levels: Vec<Level>,
    /// If it has no line, why not.
    pub no_line: Option<Rc<str>>,
    /// If it has no symbol but a file: "FILE+0xOFFSET".
    stand_in: Option<Rc<Function>>,
}

impl Place {
    /// The line of its code.
    pub fn line(&self) -> Option<&SourceLine> {
        self.levels[0].line.as_ref()
    }

    /// Its levels as a stack shows them, the innermost first.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = (&Rc<Function>, Option<&SourceLine>)> {
        let (last, levels) = (self.levels.len() - 1, self.levels.iter().enumerate());
        levels.map(move |(index, level)| {
            let stand_in = self.stand_in.as_ref().filter(|_| index == last);
            (stand_in.unwrap_or(&level.function), level.line.as_ref())
        })
    }
}

/// What a file says of one frame, before its lines are looked up.
pub(super) struct Found {
    pub address: u64,
    /// The function, and the offset in it.
    pub symbol: Option<(String, u64)>,
    /// The address in the file's line tables.
    pub in_file: Option<u64>,
}

/// What the places of one file share.
pub(super) struct Owner<'a> {
    pub file: String,
    pub source: &'a Source,
    /// The address that a stand-in's offset counts from.
    pub base: u64,
    /// Why a place may have no line.
    pub no_line: Rc<str>,
}

impl Owner<'_> {
    fn function(&self, name: String) -> Rc<Function> {
        use Source::{Kernel, KernelMap, Made, Vacated};
        let kernel = match self.source {
            Made(maker, ..) => !matches!(maker, Maker::Jit(_)),
            other => matches!(other, Kernel | KernelMap(_) | Vacated),
        };
        let file = self.file.clone();
        Rc::new(Function { name, file, kernel })
    }

    pub fn place(&self, found: Found, spot: Spot, functions: &mut Interner<Rc<Function>>) -> Place {
        let (address, (name, offset)) = (found.address, found.symbol.unzip());
        let has_file = self.file != UNKNOWN && self.file != GUEST;
        let stand_in = (has_file && name.is_none()).then(|| {
            let file = self.file.rsplit('/').next().unwrap_or_default();
            self.function(format!("{file}+{:#x}", address.wrapping_sub(self.base)))
        });
        let name = name.unwrap_or_else(|| match self.source {
            Source::Guest => GUEST.into(),
            Source::NoAddress => NO_ADDRESS.into(),
            _ => UNKNOWN.into(),
        });
        let no_line = spot.line.is_none().then(|| self.no_line.clone());
        let mut next_line = spot.line;
        let level = |(name, call)| {
            let number = functions.number(self.function(name));
            Level {
                function: functions.values[number].clone(),
                number,
                line: std::mem::replace(&mut next_line, call),
            }
        };
        let inlined = spot.inlined.into_iter();
        let inlined = inlined.map(|it| (demangle(&it.name), it.call));
        let levels: Vec<_> = inlined.chain([(name, None)]).map(level).collect();
        Place {
            location: Location {
                function: levels[levels.len() - 1].function.clone(),
                address,
                offset,
            },
            levels,
            no_line,
            stand_in,
        }
    }
}
