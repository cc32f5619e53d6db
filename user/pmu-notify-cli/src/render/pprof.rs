// SPDX-License-Identifier: MIT OR Apache-2.0

//! pprof's format: a gzipped `Profile` message.

use anyhow::Result;
use flate2::{write::GzEncoder, Compression};
use pmu_notify_profile::stacks::{Place, Resolver};
use prost::Message;
use rustc_hash::FxHashMap;
use std::io::Write;

/// The fields that we use. Text is a number in `strings`, and ids start at 1.
#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<Pair>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    began: u64,
    #[prost(uint64, tag = "10")]
    duration: u64,
    #[prost(uint64, tag = "14")]
    default_sample_type: u64,
}

/// A `ValueType` (name, unit), a `Label` (key, text) or a `Line` (function, line).
#[derive(Message)]
struct Pair(
    #[prost(uint64, tag = "1")] u64,
    #[prost(uint64, tag = "2")] u64,
);

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Pair>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "5")]
    file: u64,
    /// It keeps pprof from looking for names itself.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Pair>,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    source_file: u64,
}

/// A profile, and the numbers of what it has so far.
#[derive(Default)]
struct Builder {
    profile: Profile,
    strings: FxHashMap<String, u64>,
    mappings: FxHashMap<u64, u64>,
    functions: FxHashMap<(u64, u64), u64>,
    locations: FxHashMap<*const Place, u64>,
}

/// Appends what `make` makes of the next id, and returns that.
fn append<T>(list: &mut Vec<T>, make: impl FnOnce(u64) -> T) -> u64 {
    list.push(make(list.len() as u64 + 1));
    list.len() as u64
}

impl Builder {
    fn string(&mut self, text: &str) -> u64 {
        let add = || append(&mut self.profile.strings, |_| text.into()) - 1;
        *self.strings.entry(text.into()).or_insert_with(add)
    }

    fn location(&mut self, place: &Place) -> u64 {
        if let Some(&id) = self.locations.get(&std::ptr::from_ref(place)) {
            return id;
        }
        let mut lines = Vec::new();
        for (function, line) in place.frames() {
            let name = self.string(&function.name);
            let source_file = self.string(line.map_or("", |it| &it.file));
            let add = || {
                append(&mut self.profile.functions, |id| Function {
                    id,
                    name,
                    source_file,
                })
            };
            let function = *self
                .functions
                .entry((name, source_file))
                .or_insert_with(add);
            lines.push(Pair(function, line.map_or(0, |it| it.line.into())));
        }
        let (file, has_functions) = (self.string(&place.location.function.file), true);
        let add = || {
            append(&mut self.profile.mappings, |id| Mapping {
                id,
                file,
                has_functions,
            })
        };
        let (mapping, address) = (
            *self.mappings.entry(file).or_insert_with(add),
            place.location.address,
        );
        let id = append(&mut self.profile.locations, |id| Location {
            id,
            mapping,
            address,
            lines,
        });
        self.locations.insert(place, id);
        id
    }
}

/// Each event, which is its number and its name, has two values: its samples, and its events.
pub fn profile(resolver: &Resolver, events: &[(usize, &str)]) -> Result<Vec<u8>> {
    let (recording, mut it) = (resolver.profile, Builder::default());
    let [_, count, thread] = ["", "count", "thread"].map(|text| it.string(text));
    for (index, &(event, name)) in events.iter().enumerate() {
        let names = [&format!("{name} samples"), name].map(|text| it.string(text));
        it.profile
            .sample_types
            .extend(names.map(|name| Pair(name, count)));
        for stack in recording.stacks_of(event) {
            let mut values = vec![0; 2 * events.len()];
            values[2 * index] = stack.weight.samples;
            values[2 * index + 1] = stack.weight.events.min(i64::MAX as u64);
            let sample = Sample {
                locations: resolver
                    .places(stack)
                    .map(|place| it.location(place))
                    .collect(),
                values,
                labels: vec![Pair(thread, it.string(recording.name(stack.task)))],
            };
            it.profile.samples.push(sample);
        }
    }
    it.profile.default_sample_type = events.first().map_or(0, |event| it.string(event.1));
    it.profile.began = recording.epoch.saturating_add(recording.times.start);
    it.profile.duration = recording.times.end - recording.times.start;
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(&it.profile.encode_to_vec())?;
    Ok(packed.finish()?)
}
