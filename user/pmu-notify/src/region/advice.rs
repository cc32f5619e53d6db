// SPDX-License-Identifier: MIT OR Apache-2.0

//! What to tell someone whose text names no point.

use super::forms::{is_path, line_of, WILDCARDS};
use super::marker::Marker;
use super::symbols::{unknown, Symbols, KERNEL};
use crate::error::{invalid, Error, Result};
use crate::event::{self, Machine};
use crate::{abi, reasons};

/// Refuses what is not the name of one kernel function. Its symbols have none of these characters.
pub(super) fn check_form(text: &str, symbols: &Symbols) -> Result<()> {
    Err(if let Some(function) = text.strip_suffix("%return") {
        invalid(
            "a return is only one point, and a region needs two",
            format!("give {function} alone to measure from its entry to its return"),
        )
    } else if line_of(text).is_some() {
        invalid(
            "a line of source is only one point, and a region needs two",
            "give the line where it ends too, or FUNCTION%return",
        )
    } else if is_path(text) {
        invalid(
            "a program's function is a region by itself, from its entry to its return",
            "give it alone, as in /usr/lib/libc.so.6:malloc",
        )
    } else if text.contains("::") {
        invalid(
            "the kernel knows a Rust function only by its mangled name",
            "find that in /proc/kallsyms, or put a marker in the function",
        )
    } else if let Some(at) = text.find(WILDCARDS) {
        let stem = &text[..at];
        let example = symbols.functions()?.find(|it| it.name.starts_with(stem));
        let example = example.filter(|_| !stem.is_empty());
        invalid(
            "a pattern stands for several regions, and only one name will do here",
            format!(
                "name one function, such as {}",
                example.map_or("vfs_read", |it| it.name)
            ),
        )
    } else if text.contains([',', ' ']) {
        invalid(
            "this is more than one name",
            "give one region, or its two points apart from each other",
        )
    } else {
        return Ok(());
    })
}

/// Where the probe event `point` lies, and whether at a return. Any other point is its own place.
fn place<'a>(point: &'a str, definitions: &'a str) -> Option<(&'a str, bool)> {
    let definition = |line: &'a str| {
        let mut words = line.split(' ');
        let (kind, name) = words.next()?.split_once(':')?;
        let is_it = name.replace('/', ":").eq_ignore_ascii_case(point);
        is_it.then_some((kind, words.next()?))
    };
    let Some((kind, place)) = definitions.lines().find_map(definition) else {
        return Some((point, false));
    };
    let function = place.strip_suffix("%return");
    let is_return = kind.starts_with('r') || function.is_some();
    // The kernel prints an address hashed.
    (kind.starts_with(['p', 'r', 'f']) && !place.starts_with("0x"))
        .then_some((function.unwrap_or(place), is_return))
}

/// What to write for two points, of which one or both are events in `definitions`.
fn instead_of(points: [&str; 2], definitions: &str) -> Option<String> {
    match points.map(|point| place(point, definitions)) {
        [Some((begin, false)), Some((end, true))] if begin == end => Some(format!(
            "write {begin} alone, which is measured from its entry to its return"
        )),
        [Some((begin, false)), Some((end, false))] if [begin, end] != points => {
            Some(format!("write the places themselves: {begin} {end}"))
        }
        _ => None,
    }
}

/// Gives the refusal of a kprobe's or an fprobe's event the very words to write, if there are any.
pub(super) fn name_the_places(error: Error, points: [&str; 2]) -> Error {
    let definitions = Machine::this().dynamic_events();
    match definitions.and_then(|all| instead_of(points, &all)) {
        Some(remedy) => error.with_remedy(remedy),
        None => error,
    }
}

/// What the kernel has, besides functions, that a text may have been meant for.
pub(super) struct Others {
    pub(super) markers: Vec<Marker>,
    /// As `system:name`. There are none if tracefs cannot be read.
    pub(super) tracepoints: Vec<String>,
}

impl Others {
    pub(super) fn here() -> Self {
        Self {
            markers: Marker::list().unwrap_or_default(),
            tracepoints: Machine::this().tracepoints(),
        }
    }

    /// The two tracepoints that enclose something, if this is one of them.
    fn pair_of(&self, tracepoint: &str) -> Option<String> {
        const ENDS: [[&str; 2]; 5] = [
            ["_entry", "_exit"],
            ["_enter", "_exit"],
            ["_start", "_end"],
            ["_begin", "_end"],
            ["_start", "_done"],
        ];
        let pairs = ENDS.iter().flat_map(|[begin, end]| {
            [[begin, end], [end, begin]].map(|[from, to]| {
                let other = tracepoint.replace(from, to);
                let exists = other != tracepoint && self.tracepoints.contains(&other);
                exists.then(|| match from == begin {
                    true => format!("{tracepoint} {other}"),
                    false => format!("{other} {tracepoint}"),
                })
            })
        });
        pairs.flatten().next()
    }

    /// The error for a text that names no function. `alone` is false for one of two points.
    pub(super) fn explain(&self, text: &str, alone: bool, symbols: &Symbols) -> Result<Error> {
        let (prefix, name) = match text.split_once(':') {
            Some((prefix, name)) => (Some(prefix.replace('-', "_")), name),
            None => (None, text),
        };
        let is_it =
            |it: &&String| **it == text.replace('/', ":") || it.split(':').nth(1) == Some(text);
        if let Some(tracepoint) = self.tracepoints.iter().find(is_it) {
            return Ok(match (alone, self.pair_of(tracepoint)) {
                (false, _) => unknown(
                    "a tracepoint is written with its system and a colon",
                    format!("write it as {tracepoint}"),
                ),
                (true, pair) => unknown(
                    "a tracepoint is only one point, and a region needs two",
                    match pair {
                        Some(pair) => format!("give both, as in {pair}"),
                        None => format!("give {tracepoint} and the point where the region ends, or count it with `pmu-notify stat -e {tracepoint}`"),
                    },
                ),
            });
        }
        if self.markers.iter().any(|marker| marker.is_called(text)) {
            return Ok(unknown(
                "this is a marked region, with a begin and an end of its own",
                "give it alone, as a marker",
            ));
        }
        if let Some(symbol) = symbols.all()?.find(|symbol| symbol.name == name) {
            return Ok(match symbol.is_function {
                true => unknown(
                    "this function is in another module",
                    format!("write {}:{name}", symbol.module),
                ),
                false => unknown("this is data, not code", "name a function that uses it"),
            });
        }

        // Only names of about the right length are worth the distance.
        let near = |length: usize| length.abs_diff(text.len()) <= 2;
        let functions = symbols.functions()?.filter_map(|it| match prefix {
            Some(_) => near(it.module.len() + 1 + it.name.len())
                .then(|| format!("{}:{}", it.module, it.name)),
            None => near(it.name.len()).then(|| it.name.to_owned()),
        });
        let markers = self.markers.iter().filter(|_| alone);
        let markers = markers.flat_map(|marker| [marker.name.clone(), marker.to_string()]);
        let tracepoints = self.tracepoints.iter().filter(|it| near(it.len())).cloned();
        let guess = event::suggest(text, markers.chain(tracepoints).chain(functions), "");

        let is_module = |prefix: &str| -> Result<bool> {
            Ok(prefix == KERNEL || symbols.functions()?.any(|it| it.module == prefix))
        };
        let is_system = |prefix| {
            self.tracepoints
                .iter()
                .any(|it| it.split(':').next() == Some(prefix))
        };
        let plain = reasons::explain(abi::PMU_NOTIFY_REASON_SYMBOL, libc::ENOENT);
        let (cause, remedy) = match prefix.as_deref() {
            None => (plain.reason(), plain.remedy().unwrap_or_default()),
            Some(prefix) if self.tracepoints.is_empty() && prefix != KERNEL => (
                "no module's function has this name, and tracefs cannot be read",
                "for a tracepoint, mount /sys/kernel/tracing and run as root",
            ),
            Some(prefix) if is_system(prefix) || is_module(prefix)? => (
                "no tracepoint or module's function has this name",
                "see /sys/kernel/tracing/available_events and /proc/kallsyms",
            ),
            Some(_) => (
                "no tracepoint system or loaded module has the name before the colon",
                "load the module; /sys/kernel/tracing/events has the systems",
            ),
        };
        Ok(match guess.is_empty() {
            true => unknown(cause.to_owned(), remedy),
            false => unknown(cause.to_owned(), format!("{guess} If not, {remedy}")),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::symbols::tests::symbols;
    use super::*;

    #[test]
    fn each_cause_has_its_own_words() {
        let (module, name) = ("my_fs".into(), "lookup".into());
        let others = Others {
            markers: vec![Marker { module, name }],
            tracepoints: [
                "irq:softirq_entry",
                "irq:softirq_exit",
                "sched:sched_switch",
            ]
            .map(String::from)
            .into(),
        };
        for (text, alone, words) in [
            ("vfs_raed", true, "did you mean vfs_read?"),
            ("VFS_READ", false, "did you mean vfs_read?"),
            ("lokup", true, "did you mean lookup?"),
            ("my_fs:onyl", true, "did you mean my_fs:only?"),
            (
                "sched:sched_swich",
                false,
                "did you mean sched:sched_switch?",
            ),
            ("nothing_like_it", true, "name; it may have been inlined"),
            (
                "irq:softirq_exit",
                true,
                "irq:softirq_entry irq:softirq_exit",
            ),
            ("sched_switch", true, "stat -e sched:sched_switch"),
            ("sched_switch", false, "write it as sched:sched_switch"),
            (
                "sched/sched_switch",
                false,
                "write it as sched:sched_switch",
            ),
            ("lookup", false, "a marked region"),
            ("jiffies", true, "data, not code"),
            ("my_fs:vfs_read", true, "write vmlinux:vfs_read"),
            ("sched:nothing", false, "available_events"),
            ("absent:function", true, "load the module"),
        ] {
            let error = others.explain(text, alone, &symbols()).unwrap();
            assert!(error.to_string().contains(words), "{text}: {error}");
        }
    }

    #[test]
    fn probe_events_are_traced_back_to_their_places() {
        let definitions = "p:my/in vfs_read fd=$arg1\nr128:my/out vfs_read\np:my/mid vfs_read+16\n\
            f:my/fout vfs_read%return\nr4:my/other vfs_write\np:my/raw 0x00000000c0ffee00";
        let advice = |begin, end| instead_of([begin, end], definitions);
        for (begin, end, words) in [
            ("my:in", "my:out", "write vfs_read alone"),
            ("vfs_read", "my:fout", "write vfs_read alone"),
            (
                "my:mid",
                "irq:softirq_exit",
                ": vfs_read+16 irq:softirq_exit",
            ),
        ] {
            assert!(advice(begin, end).unwrap().contains(words), "{begin} {end}");
        }
        for (begin, end) in [
            ("my:in", "my:other"),
            ("my:out", "my:in"),
            ("my:in", "my:raw"),
            ("a:b", "c:d"),
        ] {
            assert_eq!(advice(begin, end), None);
        }
    }

    #[test]
    fn the_forms_of_other_tools_are_told_what_to_write() {
        for (text, words) in [
            ("vfs_read%return", "give vfs_read alone"),
            ("fs/read_write.c:450", "needs two"),
            ("/bin/sh:main", "give it alone"),
            ("core::fmt::write", "mangled"),
            ("on*", "such as only"),
            ("vfs_read,vfs_write", "more than one"),
        ] {
            let error = check_form(text, &symbols()).unwrap_err();
            assert!(error.to_string().contains(words), "{text}: {error}");
        }
    }
}
