// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finding out what this machine can do with an event, by opening monitors of it.

use super::Builder;
use crate::backend::Target;
use crate::error::{ErrorKind, Result};
use crate::event::{Encoding, Event, Machine};

/// What this machine can do with an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Support {
    /// It can count it, but cannot interrupt.
    Count,
    /// It can count it and sample it.
    Sample,
}

/// Whether this machine cannot count `encoding`, however imprecisely.
fn is_refused(mut encoding: Encoding, literal: bool) -> bool {
    encoding.precise_ip = 0;
    let mut builder = Builder::new().count(Event::new(String::new(), vec![encoding]));
    builder.literal = literal;
    let trial = builder.target(Target::CurrentThread).open();
    trial.is_err_and(|error| error.kind() == ErrorKind::UnsupportedEvent)
}

impl Event {
    /// Tries the event on the calling thread. An error says why it cannot be counted.
    pub fn probe(&self) -> Result<Support> {
        let builder = Builder::new().target(Target::CurrentThread);
        let sampler = builder.clone().sample(self.clone(), 1 << 30);
        match sampler.open_count_only() {
            Ok(_) => Ok(Support::Sample),
            Err(_) => builder.count(self.clone()).open().map(|_| Support::Count),
        }
    }

    /// The event as a [`Builder`] would count it on this machine.
    ///
    /// Kinds of core that lack it are [left out](Self::missing_from), unless all do. Where the PMU
    /// cannot count guests, it gets the modifier `H`, as in perf.
    #[must_use]
    pub fn where_supported(self) -> Self {
        let event = self.on_cores_that_have_it();
        let first = event.encodings()[0];
        let for_host_only =
            event.needs_pmu() && is_refused(first, true) && !is_refused(first, false);
        if !for_host_only {
            return event;
        }
        event.with_each(|encoding| encoding.exclude_guest = true)
    }

    pub(super) fn on_cores_that_have_it(self) -> Self {
        if self.encodings().len() == 1 {
            return self;
        }
        self.without(&Machine::this(), |it| is_refused(*it, false))
    }
}
