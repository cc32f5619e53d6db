// SPDX-License-Identifier: MIT OR Apache-2.0

//! The callees whose own cost differs between two sides' trees.

use crate::results::tree::{Node, INTERRUPTS};
use serde::Serialize;
use std::collections::BTreeMap;

/// A node's own figure is good to this share of it, or to so much for each call.
const RELATIVE_ERROR: f64 = 0.03;
const ERROR_PER_CALL: f64 = 15.0;

/// With fewer calls than this in a pass, it may be there by chance, as the scheduler is. It must
/// then matter to the whole.
const RARE: f64 = 0.1;

/// Its figures are means for one pass, before and after.
#[derive(Serialize)]
pub struct Callee {
    pub region: String,
    pub event: String,
    /// From below the region down to it. Empty for the region's own code.
    pub path: Vec<String>,
    pub before: f64,
    pub after: f64,
    pub difference: f64,
    pub calls: [f64; 2],
}

/// For each path and side, each run's own events and calls in one pass.
type Series<'a> = BTreeMap<Vec<&'a str>, [Vec<[f64; 2]>; 2]>;

fn flatten<'a>(node: &'a Node, path: Vec<&'a str>, found: &mut Vec<(Vec<&'a str>, &'a Node)>) {
    // Interrupts land in a pass by chance.
    for child in node
        .children
        .iter()
        .filter(|child| child.name != INTERRUPTS)
    {
        flatten(child, [&path[..], &[&child.name]].concat(), found);
    }
    found.push((path, node));
}

/// Those that differ by more than a tree's error, and for which every run of one side lies above
/// every run of the other. The greatest difference comes first. `sides` has each run's tree.
pub fn changed(region: &str, event: &str, sides: [Vec<&Node>; 2]) -> Vec<Callee> {
    let own = |node: &Node| {
        node.events
            .0
            .iter()
            .find(|it| it.0.eq_ignore_ascii_case(event))
            .map(|it| it.1.own)
    };
    let sides = sides.map(|runs| {
        Vec::from_iter(
            runs.into_iter()
                .filter(|root| root.calls > 0 && own(root).is_some()),
        )
    });
    if sides.iter().any(Vec::is_empty) {
        return Vec::new();
    }
    let mut series = Series::new();
    for (side, runs) in sides.iter().enumerate() {
        for (run, root) in runs.iter().enumerate() {
            let mut nodes = Vec::new();
            flatten(root, Vec::new(), &mut nodes);
            for (path, node) in nodes {
                let absent = || sides.each_ref().map(|runs| vec![[0.0; 2]; runs.len()]);
                let sums = [own(node).unwrap_or(0) as f64, node.calls as f64];
                series.entry(path).or_insert_with(absent)[side][run] =
                    sums.map(|sum| sum / root.calls as f64);
            }
        }
    }
    let whole: f64 = series.values().map(|[before, _]| before[0][0]).sum();
    // Only an event that the probes themselves cause has an error for each call.
    let has_overhead = !event.contains("fault") && !event.contains("switch");
    let callee = |(path, runs): (Vec<&str>, [Vec<[f64; 2]>; 2])| {
        let mean = |column: usize| {
            runs.each_ref()
                .map(|side| side.iter().map(|run| run[column]).sum::<f64>() / side.len() as f64)
        };
        let ([before, after], calls) = (mean(0), mean(1));
        let is_below = |low: &[[f64; 2]], high: &[[f64; 2]]| {
            low.iter()
                .all(|low| high.iter().all(|high| low[0] < high[0]))
        };
        let per_call = if has_overhead {
            ERROR_PER_CALL * calls[0].min(calls[1])
        } else {
            0.0
        };
        let scale = if calls[0].max(calls[1]) < RARE {
            whole
        } else {
            before.abs()
        };
        let is_real = (after - before).abs() > per_call.max(RELATIVE_ERROR * scale);
        (is_real && (is_below(&runs[0], &runs[1]) || is_below(&runs[1], &runs[0]))).then(|| {
            Callee {
                region: region.into(),
                event: event.into(),
                path: path.into_iter().map(String::from).collect(),
                before,
                after,
                difference: after - before,
                calls,
            }
        })
    };
    let mut all = Vec::from_iter(series.into_iter().filter_map(callee));
    all.sort_by(|a, b| b.difference.abs().total_cmp(&a.difference.abs()));
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::tree::Share;

    fn tree(passes: u64, callees: &[(&str, i64)]) -> Node {
        let node = |name: &str, each: i64, children| {
            let own = each * passes as i64;
            let events = [("instructions".into(), Share { own, total: own })]
                .into_iter()
                .collect();
            Node {
                name: name.into(),
                calls: passes,
                events,
                children,
            }
        };
        node(
            "f",
            100,
            callees
                .iter()
                .map(|&(name, each)| node(name, each, Vec::new()))
                .collect(),
        )
    }

    #[test]
    fn a_rare_callee_is_named_only_if_it_matters() {
        let before = tree(100, &[("same", 1000)]);
        let mut after = tree(100, &[("same", 1000), ("slight", 5), ("heavy", 90)]);
        after.children[1..].iter_mut().for_each(|it| it.calls = 1);
        let found = changed("f", "instructions", [vec![&before], vec![&after]]);
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| it.path.join(";"))),
            ["heavy"]
        );
    }

    #[test]
    fn only_a_change_beyond_the_error_and_the_noise_is_named() {
        let before = [500, 900].map(|noisy| {
            tree(
                10,
                &[
                    ("same", 1000),
                    ("slower", 200),
                    ("noisy", noisy),
                    ("gone", 50),
                ],
            )
        });
        let after = [800, 950].map(|noisy| {
            tree(
                30,
                &[
                    ("same", 1020),
                    ("slower", 600),
                    ("noisy", noisy),
                    (INTERRUPTS, 9000),
                ],
            )
        });
        let found = changed(
            "f",
            "instructions",
            [before.iter().collect(), after.iter().collect()],
        );
        let found = Vec::from_iter(found.iter().map(|it| (it.path.join(";"), it.difference)));
        assert_eq!(found, [("slower".into(), 400.0), ("gone".into(), -50.0)]);
    }
}
