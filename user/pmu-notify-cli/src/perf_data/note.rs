// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a recording says that perf's format has no place for.

use crate::accounting::Overflows;
use crate::doubts::{Doubt, Doubts};
use crate::number::quantity;
use serde::{Deserialize, Serialize};

/// The JSON at the start of a recording.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// Whether the recorder reached its end, and the file holds all that it had.
    pub complete: bool,
    /// Records of mappings and thread names that did not fit in their buffer.
    pub lost_mappings: u64,
    /// Times that a CPU ran for a moment with nothing to make such records.
    #[serde(default)]
    pub mapping_gaps: u64,
    /// `None` until the recorder reaches its end, and in the files of the first release.
    pub exit_status: Option<u8>,
    #[serde(default)]
    pub doubts: Doubts,
    pub events: Vec<NotedEvent>,
}

/// One event of a [`Note`], in the order of the file's attrs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NotedEvent {
    pub name: String,
    pub period: u64,
    pub count: u64,
    /// Why the count, and so the samples, may be too few.
    pub problems: Vec<String>,
    #[serde(flatten)]
    pub overflows: Overflows,
}

impl Note {
    /// Whether the recorder filled in the statistics.
    pub fn has_ended(&self) -> bool {
        self.complete || self.exit_status.is_some()
    }

    /// The most bytes that the end of the recording can add to it.
    pub(super) fn growth(&self) -> usize {
        // An event has at most seven doubts, each with its name twice. JSON can double a name.
        let of_event = |event: &NotedEvent| 1600 + 7 * 2 * 2 * event.name.len();
        1200 + self.events.iter().map(of_event).sum::<usize>()
    }

    /// Adds the doubts that follow from its figures.
    pub fn find_doubts(&mut self) {
        for event in &self.events {
            self.doubts
                .extend(event.overflows.doubts(&event.name, &event.problems));
        }
        let mut add = |kind, cause: String| {
            let message = format!("{cause}, so some names may be wrong");
            self.doubts.add(Doubt::new(kind, message));
        };
        if self.lost_mappings > 0 {
            let records = quantity(self.lost_mappings, "record", "records");
            add(
                "lost_mappings",
                format!("{records} of mappings and threads went missing"),
            );
        }
        if self.mapping_gaps > 0 {
            let times = quantity(self.mapping_gaps, "time", "times");
            add("mapping_gaps", format!("a CPU came online {times}, and ran for a moment before its mappings were followed"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_doubt_at_once_has_room() {
        let event = NotedEvent {
            name: "\"".repeat(100),
            ..NotedEvent::default()
        };
        let mut note = Note {
            events: vec![event],
            ..Note::default()
        };
        let size = |note: &Note| serde_json::to_string(note).unwrap().len();
        let room = size(&note) + note.growth();
        let most = u64::MAX;
        let event = &mut note.events[0];
        event.count = most;
        event.problems = ["never_ran", "evicted", "incomplete", "throttled", "partial"]
            .map(String::from)
            .into();
        event.overflows = Overflows {
            samples: most,
            lost: most,
            merged: most,
            throttled: most,
            skipped: most,
            missed_threads: most,
            throttled_ns: Some(most),
            throttled_percent: Some(1e-20 / 3.0),
        };
        (note.lost_mappings, note.mapping_gaps) = (most, most);
        note.doubts = Doubts::of_ending(false, 255);
        note.doubts.add(Doubt::new("unwritten", "x".repeat(200)));
        note.find_doubts();
        assert_eq!(note.doubts.iter().count(), 11);
        assert!(size(&note) <= room, "{} > {room}", size(&note));
    }
}
