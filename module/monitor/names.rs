// SPDX-License-Identifier: GPL-2.0

//! The names by which other modules find monitors.

use crate::{
    abi,
    monitor::session::Session,
    support::{
        list::{List, Listed},
        refusal::{Outcome, Refusal},
    },
    sys::{mutex, Mutex, Rcu, Shared},
};
use kernel::{prelude::*, sync::Arc};

/// Padded with NULs.
pub(crate) type Name = [u8; abi::PMU_NOTIFY_NAME_SIZE as usize];

pub(crate) struct Named {
    name: Name,
    session: Shared<Session>,
}

fn text(name: &Name) -> &[u8] {
    name.split(|byte| *byte == 0).next().unwrap_or_default()
}

pub(crate) struct Names {
    all: Arc<List<Named>>,
    naming: Mutex<()>,
}

impl Names {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            all: List::new()?,
            naming: mutex!(())?,
        })
    }

    /// The name is the session's until the result is dropped.
    pub(crate) fn add(&self, name: Name, session: &Shared<Session>) -> Outcome<Listed<Named>> {
        let text = text(&name);
        let padded = name.iter().skip(text.len()).all(|byte| *byte == 0);
        let fits = (1..name.len()).contains(&text.len());
        Refusal::NAME.unless(fits && padded && text.iter().all(u8::is_ascii_graphic))?;

        let _guard = self.naming.lock();
        Refusal::NAME_TAKEN.unless(self.find(text).is_none())?;
        let session = session.clone();
        Ok(List::add(&self.all, Shared::new(Named { name, session })?)?)
    }

    pub(crate) fn find(&self, name: &[u8]) -> Option<Shared<Session>> {
        Rcu::read(|rcu| {
            let named = self.all.iter(rcu).find(|named| text(&named.name) == name);
            named.map(|named| named.session.clone())
        })
    }
}
