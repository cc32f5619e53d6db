// SPDX-License-Identifier: MIT OR Apache-2.0

//! Named sections of the program's own code, and the events in each pass through them.

mod counters;
mod saving;
mod section;

pub use section::Section;

use std::cell::RefCell;
use std::hint::black_box;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{fmt, fs};

use crate::error::{invalid, Error, Result};
use crate::event::Event;
use crate::saved::origin::Origin;
use counters::Counters;

/// A benchmark warms up for so many calls, or until so long has passed.
const WARM_UP: (u32, Duration) = (100, Duration::from_millis(100));
/// It then makes the first of these numbers of passes that takes at most so long, or else the last.
const PASSES: ([u32; 3], Duration) = ([1000, 100, 10], Duration::from_secs(2));

/// Counters on the calling thread, and the [`Section`]s that share them.
///
/// It needs no module. What it [saves](Self::save), `pmu-notify compare` can judge.
///
/// ```no_run
#[doc = concat!("# ", include_str!("../../tests/doc/meter.rs"))]
/// ```
pub struct Meter {
    counters: Rc<Counters>,
    sections: RefCell<Vec<Section>>,
    origin: Origin,
    opened: Instant,
}

impl Meter {
    /// Opens and starts the events, which are named as for [`Event::parse_list`].
    pub fn new(events: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let lists = events
            .into_iter()
            .map(|names| Event::parse_list(names.as_ref()));
        Ok(Self {
            origin: Origin::now(&Vec::from_iter(std::env::args_os())),
            counters: Rc::new(Counters::open(lists.collect::<Result<Vec<_>>>()?.concat())?),
            sections: RefCell::default(),
            opened: Instant::now(),
        })
    }

    /// Adds a section, with a name that no other has, and calibrates it.
    pub fn section(&self, name: &str) -> Result<Section> {
        section_with(self, name, |section| {
            section.begin();
            section.end();
            // So that the end is no tail call.
            black_box(());
        })
    }

    /// Adds a section whose passes are calls of `work`.
    ///
    /// It warms up with 100 calls, or for 0.1 s. It then measures 1,000, or 100 or 10 if that would take
    /// over 2 s. The cost of a call is not counted.
    pub fn bench<T>(&self, name: &str, mut work: impl FnMut() -> T) -> Result<Section> {
        bench_section(self, name, &mut || drop(black_box(work())), || ())
    }

    /// Writes the sections as `pmu-notify between -o` writes its regions.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let seconds = self.opened.elapsed().as_secs_f64();
        let json = saving::json(
            &self.sections.borrow(),
            &self.counters,
            &self.origin,
            seconds,
        )?;
        fs::write(path, json)
            .map_err(|error| Error::system(format!("cannot write {}", path.display()), &error))
    }
}

/// A line for each section and event.
impl fmt::Display for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for section in self.sections.borrow().iter() {
            for (event, values) in self.counters.names.iter().zip(section.distributions()) {
                let [median, p99] = [50.0, 99.0].map(|percent| {
                    values
                        .percentile(percent)
                        .map_or("-".into(), |it| it.to_string())
                });
                let (name, passes, missed) = (section.name(), values.passes(), values.missed());
                writeln!(
                    f,
                    "{name}: {median} {event} (p99 {p99}; {passes} passes, {missed} missed)"
                )?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meter")
            .field("events", &self.counters.names)
            .finish_non_exhaustive()
    }
}

/// Opens a [`Meter`], and has it [benchmark](Meter::bench) `work`.
pub fn bench<T>(
    name: &str,
    events: impl IntoIterator<Item = impl AsRef<str>>,
    work: impl FnMut() -> T,
) -> Result<Meter> {
    let meter = Meter::new(events)?;
    meter.bench(name, work)?;
    Ok(meter)
}

/// Like [`Meter::section`]. `trial` makes an empty pass, in the way that the real ones are made.
pub fn section_with(
    meter: &Meter,
    name: &str,
    trial: impl Fn(&Section) + 'static,
) -> Result<Section> {
    if name.is_empty() || meter.sections.borrow().iter().any(|it| it.name() == name) {
        return Err(invalid(
            format!("the name {name:?} is empty, or another section's"),
            "choose another",
        ));
    }
    let section = Section::new(name, meter.counters.clone(), Rc::new(trial))?;
    meter.sections.borrow_mut().push(section.clone());
    Ok(section)
}

/// Like [`Meter::bench`]. `nothing` is an empty function, of the sort that `work` is.
pub fn bench_section(
    meter: &Meter,
    name: &str,
    work: &mut dyn FnMut(),
    nothing: impl Fn() + 'static,
) -> Result<Section> {
    #[inline(never)]
    fn pass(section: &Section, work: &mut dyn FnMut()) {
        let work = black_box(work);
        section.begin();
        work();
        section.end();
        black_box(());
    }

    let section = section_with(meter, name, move |section| pass(section, &mut || nothing()))?;
    let (start, mut calls) = (Instant::now(), 0);
    while calls < WARM_UP.0 && (calls == 0 || start.elapsed() < WARM_UP.1) {
        work();
        calls += 1;
    }
    let (each, ([more @ .., least], limit)) = (start.elapsed() / calls, PASSES);
    let passes = more.into_iter().find(|&passes| each * passes <= limit);
    (0..passes.unwrap_or(least)).for_each(|_| pass(&section, work));
    Ok(section)
}
