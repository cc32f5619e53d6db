// SPDX-License-Identifier: MIT OR Apache-2.0

//! A region's callees, by call path.

use super::names::Names;
use anyhow::{Context, Result};
use pmu_notify::private::named::Named;
use pmu_notify::{CallPath, Event};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// The child of the root that holds the interrupts which land in a pass.
pub const INTERRUPTS: &str = "[interrupts]";

/// How the names end of the functions that an interrupt calls while the kernel still, or again,
/// counts it as the task: on the way in, and on the way out to set a timer or preempt the task.
const EDGES: [&str; 5] = [
    "irq_enter",
    "irq_enter_rcu",
    "hrtimer_rearm_deferred",
    "irqentry_exit_cond_resched",
    "preempt_schedule_irq",
];

/// Readers of JSON, ours among them, stop at 128 levels, and each call takes two.
pub const MAX_DEPTH: u32 = 56;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    #[serde(rename = "self")]
    pub own: i64,
    pub total: i64,
}

/// Its children are in descending order of the first event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub calls: u64,
    pub events: Named<Share>,
    pub children: Vec<Node>,
}

impl Node {
    pub fn read(paths: &[CallPath], region: &str, events: &[Event], names: &Names) -> Result<Self> {
        let node = |path: &CallPath| {
            let share = |(index, event): (usize, &Event)| {
                let [own, total] =
                    [path.own(index), path.total(index)].map(Option::unwrap_or_default);
                (event.to_string(), Share { own, total })
            };
            Node {
                name: match (path.ip(), path.parent()) {
                    (Some(ip), _) => names.function(ip),
                    (None, Some(_)) => INTERRUPTS.into(),
                    (None, None) => region.into(),
                },
                calls: path.calls(),
                events: events.iter().enumerate().map(share).collect(),
                children: Vec::new(),
            }
        };
        let mut nodes: Vec<Node> = paths.iter().map(node).collect();
        // Each comes after its parent, so the last has all its children.
        for parent in paths.iter().rev().filter_map(CallPath::parent) {
            if let Some(child) = nodes.pop().filter(|child| child.calls > 0) {
                nodes[parent].adopt(child);
            }
        }
        let mut root = nodes.pop().context("the tree has no root")?;
        root.gather_interrupts();
        Ok(root)
    }

    /// Moves the edges of interrupts from wherever they have landed to the interrupts' own branch.
    fn gather_interrupts(&mut self) {
        for edge in self.take_edges() {
            let mut branch = Node {
                name: INTERRUPTS.into(),
                calls: 0,
                events: edge.events.clone(),
                children: vec![edge],
            };
            branch.events.0.iter_mut().for_each(|(_, it)| it.own = 0);
            self.adopt(branch);
        }
        self.add_up();
    }

    fn take_edges(&mut self) -> Vec<Node> {
        let mut edges = Vec::new();
        for mut child in std::mem::take(&mut self.children) {
            if EDGES.iter().any(|edge| child.name.ends_with(edge)) {
                edges.push(child);
                continue;
            }
            if child.name != INTERRUPTS {
                edges.extend(child.take_edges());
                child.add_up();
            }
            self.adopt(child);
        }
        edges
    }

    /// Sets its totals from its own events and its children's totals.
    fn add_up(&mut self) {
        for (index, (_, share)) in self.events.0.iter_mut().enumerate() {
            let below = self.children.iter().map(|it| it.events.0[index].1.total);
            share.total = below.fold(share.own, i64::wrapping_add);
        }
    }

    /// The first event's.
    pub fn share(&self) -> Share {
        self.events
            .0
            .first()
            .map_or(Share { own: 0, total: 0 }, |it| it.1)
    }

    /// Those of every node.
    pub fn all_calls(&self) -> u64 {
        self.children
            .iter()
            .map(Node::all_calls)
            .fold(self.calls, u64::saturating_add)
    }

    fn adopt(&mut self, mut child: Node) {
        if let Some(namesake) = self.children.iter().position(|it| it.name == child.name) {
            child = self.children.remove(namesake).plus(child);
        }
        let rank = |node: &Node| (Reverse(node.share().total), node.name.clone());
        let own = rank(&child);
        let place = self.children.partition_point(|it| rank(it) < own);
        self.children.insert(place, child);
    }

    /// The sum of two that have the same events.
    pub fn plus(mut self, other: Node) -> Node {
        self.calls = self.calls.saturating_add(other.calls);
        for ((_, ours), (_, theirs)) in self.events.0.iter_mut().zip(other.events.0) {
            ours.own = ours.own.wrapping_add(theirs.own);
            ours.total = ours.total.wrapping_add(theirs.total);
        }
        other
            .children
            .into_iter()
            .for_each(|child| self.adopt(child));
        self
    }
}
