// SPDX-License-Identifier: MIT OR Apache-2.0

//! Folded stacks, from which flame graphs are drawn.

use super::place::{Function, Place};
use super::profile::Weight;
use super::resolve::Resolver;
use crate::text;
use std::collections::BTreeMap;
use std::rc::Rc;

/// Stacks of functions, from the thread's name inwards, in the order in which they are drawn.
pub struct Folded(pub BTreeMap<Vec<Rc<Function>>, Weight>);

impl Folded {
    pub fn new(resolver: &Resolver, event: usize) -> Self {
        let mut folded: BTreeMap<_, Weight> = BTreeMap::new();
        for stack in resolver.profile.stacks_of(event) {
            let mut path = vec![Rc::new(Function::label(resolver.profile.name(stack.task)))];
            let frames = resolver.places(stack).flat_map(Place::frames);
            path.extend(frames.rev().map(|(function, _)| function.clone()));
            *folded.entry(path).or_default() += stack.weight;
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
