// SPDX-License-Identifier: MIT OR Apache-2.0

//! Functions of programs and libraries as regions, and what their probes cost.
//!
//! The module cannot run code in user mode. So the library calibrates, on functions of its own.

use std::hint::black_box;
use std::path::{self, Path};
use std::{fs, process};

use super::distribution::Distribution;
use super::symbols::unknown;
use super::twins::{self, Function, Twins};
use crate::abi;
use crate::backend::{Command, Device, Mode, Options, Point, Span, Target, Terms};
use crate::error::{invalid, Error, Result};
use crate::layout::Layout;
use crate::reasons::Refusal;

const PASSES: usize = 101;

/// The point of `/path:function`, and the twins of that function.
pub(super) fn resolve(text: &str) -> Result<(Point, Twins)> {
    let no_function = || {
        invalid(
            "this names a file, but no function in it",
            format!("write {text}:FUNCTION"),
        )
    };
    let (file, name) = text.split_once(':').ok_or_else(no_function)?;
    let found = pmu_notify_debuginfo::function_in(Path::new(file), name);
    let found = found.map_err(|error| unknown(error.to_string(), ""))?;
    let file =
        path::absolute(file).map_err(|error| Error::system("cannot find the file", &error))?;
    Ok((
        point(file.to_string_lossy().into(), found.offset),
        twins::like(found.first_bytes),
    ))
}

fn point(name: String, value: u64) -> Point {
    let kind = abi::PMU_NOTIFY_POINT_USER_FUNCTION;
    Point { kind, name, value }
}

/// A region of a function in this process. `maps` is the text of `/proc/self/maps`.
fn own_span(address: usize, maps: &str) -> Option<Span> {
    maps.lines().find_map(|line| {
        let mut words = line.split(' ');
        let (start, end) = words.next()?.split_once('-')?;
        let [start, end, offset] =
            [start, end, words.nth(1)?].map(|hex| u64::from_str_radix(hex, 16).ok());
        let (range, offset) = (start?..end?, offset?);
        let file = format!("/proc/self/map_files/{:x}-{:x}", range.start, range.end);
        range.contains(&(address as u64)).then(|| Span {
            points: [
                point(file, address as u64 - range.start + offset),
                Point::default(),
            ],
            ..Span::default()
        })
    })
}

/// A pass around a twin's.
#[inline(never)]
extern "C" fn around(twin: Function) {
    // SAFETY: a twin takes nothing, and does nothing.
    unsafe { twin() };
    black_box(());
}

/// What a probe on a function like these adds to each of the layout's counters.
pub(super) fn costs(twins: Twins, layout: &Layout) -> Result<Vec<abi::pmu_notify_cost>> {
    let maps = fs::read("/proc/self/maps")
        .map_err(|error| Error::system("cannot read /proc/self/maps", &error))?;
    let maps = String::from_utf8_lossy(&maps);
    let addresses = [
        around as *const (),
        twins.short as *const (),
        twins.long as *const (),
    ];
    let spans: Option<Vec<_>> = addresses
        .iter()
        .map(|it| own_span(*it as usize, &maps))
        .collect();
    let spans = spans.ok_or_else(|| {
        invalid(
            "the library's own code is in no file",
            "it cannot calibrate a probe in a program",
        )
    })?;
    measure(&Device::open()?, &spans, twins, layout).map_err(|refusal| match refusal.reason {
        // Its index is that of a point of ours.
        abi::PMU_NOTIFY_REASON_POINT..abi::PMU_NOTIFY_REASON_REGIONS => refusal.into(),
        _ => layout.explain(refusal),
    })
}

fn measure(
    device: &Device,
    spans: &[Span],
    twins: Twins,
    layout: &Layout,
) -> Result<Vec<abi::pmu_notify_cost>, Refusal> {
    let counters = layout.counters.get().map_or(&[][..], Vec::as_slice);
    let options = Options {
        target: Target::AllCpus,
        ..Options::default()
    };
    device.configure(counters, Mode::Count, &options)?;
    let terms = Terms {
        flags: abi::PMU_NOTIFY_ATTACH_PROCESS,
        pid: process::id() as i32,
        ..Terms::default()
    };
    device.attach(spans, terms, layout.joined())?;

    // For each event, the passes of `around` and of the twin in `region`.
    let run = |twin: Function, region: usize| {
        device.command(Command::StartFromZero)?;
        (0..PASSES).for_each(|_| black_box(around as extern "C" fn(Function))(twin));
        device.stop(&mut Default::default())?;
        let both = layout.events().map(|counters| {
            let fetch = |region| Distribution::fetch(device, region, counters.clone(), 0);
            Ok([fetch(0)?, fetch(region)?])
        });
        both.collect::<Result<Vec<_>, Refusal>>()
    };
    let (bare, short, long) = (
        run(twins.bare, 1)?,
        run(twins.short, 1)?,
        run(twins.long, 2)?,
    );
    let cost = |event: usize| {
        let ([unprobed, _], [probed, short], [_, long]) =
            (&bare[event], &short[event], &long[event]);
        // An event that counts the two instructions more has also counted the twin's own.
        let counts_instructions = long.median()? - short.median()? == 2;
        Some(abi::pmu_notify_cost {
            inside: short.median()? - if counts_instructions { twins.length } else { 0 },
            whole: (probed.median()? - unprobed.median()?).max(0) as u64,
            spread: short.percentile(90.0)?.abs_diff(short.percentile(10.0)?),
        })
    };
    // With none, the results say that they are not calibrated.
    let all = (0..counters.len()).map(|counter| cost(layout.event_of(counter)));
    Ok(all.collect::<Option<_>>().unwrap_or_default())
}
