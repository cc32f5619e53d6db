// SPDX-License-Identifier: MIT OR Apache-2.0

//! Which of the results `between` shows, and in what order.

use super::args::Args;
use crate::number::{grouped, quantity};
use crate::render::region::{figures, summary};
use crate::render::{details, histogram, tree};
use crate::results::region::{BetweenResults, RegionResult};
use pmu_notify_profile::printable;

/// The paragraphs on a region, besides its figures.
fn paragraphs(args: &Args, region: &RegionResult) -> Vec<String> {
    let mut all = Vec::from_iter(
        region
            .parts
            .as_ref()
            .map(|parts| details::parts(&region.name, parts)),
    );
    if region.events.0.iter().any(|(_, it)| it.min.is_some()) {
        let events = region.events.0.iter().filter(|_| args.histogram);
        all.extend(events.map(|(event, deltas)| histogram::table(event, deltas).to_string()));
        all.extend(
            args.by
                .as_ref()
                .zip(region.groups.as_ref())
                .map(|((by, _), groups)| details::groups(by, groups)),
        );
        all.extend(region.worst.as_deref().map(details::worst));
        all.extend(region.tree.as_ref().map(tree::table));
    }
    all
}

pub fn text(args: &Args, results: &BetweenResults, is_alone: bool) -> String {
    let mut blocks = Vec::new();
    if !is_alone {
        let called = quantity(results.regions.len() as u64, "region", "regions");
        blocks.push(format!(
            "{called} had passes, and {} had none\n",
            grouped(results.never_called)
        ));
        blocks.push(details::regions(&results.regions));
    }
    for region in &results.regions {
        let rest = paragraphs(args, region);
        if is_alone || !rest.is_empty() {
            blocks.push(format!(
                "{}: {}\n",
                printable(&region.name),
                summary(region)
            ));
        }
        if is_alone && region.events.0.iter().any(|(_, it)| it.min.is_some()) {
            blocks.push(figures(region));
        }
        blocks.extend(rest);
    }
    blocks.retain(|block| !block.is_empty());
    let gap = if args.prints_passes() || args.interval.is_some() {
        "\n"
    } else {
        ""
    };
    format!(
        "{gap}{}{}",
        blocks.join("\n"),
        details::unprobed(&results.unprobed)
    )
}

pub fn picture(region: &RegionResult) -> String {
    region
        .tree
        .as_ref()
        .map_or_else(|| histogram::picture(region), tree::picture)
}
