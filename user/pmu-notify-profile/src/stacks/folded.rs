// SPDX-License-Identifier: MIT OR Apache-2.0

//! Folded stacks, from which flame graphs are drawn.

use super::profile::{Profile, Weight};
use super::resolve::{Function, Resolver};
use crate::text;
use std::collections::BTreeMap;
use std::rc::Rc;

/// Stacks of functions, from the thread's name inwards, in the order in which they are drawn.
pub struct Folded(pub BTreeMap<Vec<Rc<Function>>, Weight>);

impl Folded {
    pub fn new(profile: &Profile, event: usize, resolver: &mut Resolver) -> Self {
        let mut folded: BTreeMap<_, Weight> = BTreeMap::new();
        for (task, stack, weight) in profile.stacks_of(event) {
            let mut path = vec![Rc::new(Function::label(profile.name(task)))];
            path.extend(stack.iter().rev().map(|&it| resolver.locate(it).function));
            *folded.entry(path).or_default() += weight;
        }
        Folded(folded)
    }

    /// `thread;outer;inner SAMPLES`, a line for each stack.
    pub fn lines(&self) -> String {
        let mut lines = String::new();
        for (path, weight) in &self.0 {
            let names: Vec<String> = path.iter().map(|frame| text::folded(&frame.name)).collect();
            lines += &format!("{} {}\n", names.join(";"), weight.samples);
        }
        lines
    }
}
