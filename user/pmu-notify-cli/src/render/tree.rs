// SPDX-License-Identifier: MIT OR Apache-2.0

//! A tree of callees, as indented text or as a flame graph.

use super::{flame, table::Table};
use crate::number::{grouped, quantity};
use crate::results::tree::{Node, INTERRUPTS};
use pmu_notify_profile::stacks::{Folded, Function, Weight};
use std::rc::Rc;

/// Calls `visit` with each node and those above it, parents first.
fn walk<'a>(
    path: &mut Vec<&'a Node>,
    node: &'a Node,
    visit: &mut impl FnMut(&[&'a Node], &'a Node),
) {
    visit(path, node);
    path.push(node);
    node.children
        .iter()
        .for_each(|child| walk(path, child, visit));
    path.pop();
}

pub fn table(root: &Node) -> String {
    let events = root
        .events
        .0
        .iter()
        .flat_map(|(name, _)| [format!(">{name}"), ">self".into()]);
    let mut table = Table::new(
        [">share".into(), ">calls".into()]
            .into_iter()
            .chain(events)
            .chain(["function".into()]),
    );
    walk(&mut Vec::new(), root, &mut |above, node| {
        let share = match root.share().total {
            whole @ 1.. => format!("{:.1}%", 100.0 * node.share().total as f64 / whole as f64),
            _ => "-".into(),
        };
        let events = node
            .events
            .0
            .iter()
            .flat_map(|(_, it)| [grouped(it.total), grouped(it.own)]);
        let name = "  ".repeat(above.len()) + &node.name;
        table.row(
            [share, grouped(node.calls)]
                .into_iter()
                .chain(events)
                .chain([name]),
        );
    });
    table.to_string()
}

/// Of the first event. A function whose own share is negative is drawn as having none.
pub fn picture(root: &Node) -> String {
    let frame = |node: &&Node| {
        let kernel = node.name != INTERRUPTS;
        Rc::new(Function {
            kernel,
            ..Function::label(&node.name)
        })
    };
    let mut folded = Folded(Default::default());
    walk(&mut Vec::new(), root, &mut |above, node| {
        let events = node.share().own.max(0) as u64;
        let path = above.iter().chain([&node]).map(frame).collect();
        folded.0.insert(
            path,
            Weight {
                samples: events,
                events,
            },
        );
    });
    let event = root.events.0.first().map_or("", |(name, _)| name);
    let subtitle = format!("{event} in {}", quantity(root.calls, "pass", "passes"));
    flame::graph(&folded, &root.name, &subtitle, [event; 2])
}
