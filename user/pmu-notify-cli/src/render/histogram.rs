// SPDX-License-Identifier: MIT OR Apache-2.0

//! A distribution's picture, in a terminal or an SVG.

use super::region::{figure, summary, TOO_SMALL};
use super::{svg, table::Table, text::xml};
use crate::number::grouped;
use crate::results::region::RegionResult;
use pmu_notify::private::buckets::{passes, Bucket};
use pmu_notify::private::deltas::{is_too_small, Deltas};

const BARS: usize = 16;

/// Joins sorted buckets into a few bars. These widen geometrically up to `knee`, and one more
/// holds the outliers. No bucket is split, so each bar's count is exact.
fn bars(buckets: &[Bucket], knee: i64) -> Vec<Bucket> {
    let [(first, ..), .., (_, last, _)] = *buckets else {
        return buckets.to_vec();
    };
    let floor = first.min(1) as f64 - 1.0;
    let ratio = (knee as f64 - floor) / (first as f64 - floor);
    let edge = |bar: usize| match bar {
        BARS => knee,
        _ => (floor + (first as f64 - floor) * ratio.powf(bar as f64 / BARS as f64)) as i64,
    };
    let mut rest = buckets.iter().peekable();
    let (mut bars, mut next) = (Vec::new(), Some(first));
    for mut high in (1..=BARS).map(edge).chain([last]) {
        let Some(low) = next.filter(|&low| low <= high) else {
            continue;
        };
        let mut count = 0;
        while let Some(bucket) = rest.next_if(|bucket| bucket.0 <= high) {
            high = high.max(bucket.1);
            count += bucket.2;
        }
        match bars.last_mut() {
            // One empty bar is enough to show a gap.
            Some((_, gap_end, 0)) if count == 0 => *gap_end = high,
            _ => bars.push((low, high, count)),
        }
        next = high.checked_add(1);
    }
    bars
}

/// Each bar's label, its passes, and its length as a fraction of the longest.
fn rows(deltas: &Deltas) -> Vec<(String, u64, f64)> {
    let spread = deltas.calibration.overhead_spread;
    let is_small = |bucket: &Bucket| is_too_small(bucket.0 as f64, spread);
    let (small, rest) = deltas
        .histogram
        .split_at(deltas.histogram.partition_point(is_small));
    let label = |(low, high, count): Bucket| match low == high {
        true => (grouped(low), count),
        false => (format!("{} to {}", grouped(low), grouped(high)), count),
    };
    let knee = deltas.p99.max(rest.first().map(|bucket| bucket.0));
    let bars = bars(rest, knee.unwrap_or(0)).into_iter().map(label);
    let small = (!small.is_empty()).then(|| (TOO_SMALL.into(), passes(small)));
    let bars: Vec<(String, u64)> = small.into_iter().chain(bars).collect();
    let longest = bars.iter().map(|bar| bar.1).max().unwrap_or(1) as f64;
    let row = |(label, count)| (label, count, count as f64 / longest);
    bars.into_iter().map(row).collect()
}

/// For a terminal.
pub fn table(event: &str, deltas: &Deltas) -> Table {
    let mut table = Table::new([&format!(">{event}"), ">passes", ""]);
    for (label, count, length) in rows(deltas) {
        table.row([
            label,
            grouped(count),
            "#".repeat((length * 40.0).ceil() as usize),
        ]);
    }
    table
}

/// A chart for each event of a region.
pub fn picture(region: &RegionResult) -> String {
    const WIDTH: u32 = 760;
    let (mut body, mut y) = (String::new(), 60);
    for (event, deltas) in &region.events.0 {
        let names = ["min", "median", "p99", "max"].into_iter();
        let values = names.zip([deltas.min, deltas.median, deltas.p99, deltas.max]);
        let spread = deltas.calibration.overhead_spread;
        let show =
            |(name, value): (_, Option<i64>)| Some(format!("{name} {}", figure(value?, spread)));
        let figures: Vec<String> = values.filter_map(show).collect();
        let heading = format!("{event} per pass: {}", figures.join(", "));
        y += 20;
        body += &format!(
            "<text x=\"16\" y=\"{y}\" font-weight=\"bold\">{}</text>\n",
            xml(&heading)
        );
        y += 10;
        let rows = rows(deltas);
        let longest = rows.iter().map(|row| row.0.len()).max().unwrap_or(0);
        let left = 24.0 + longest as f64 * svg::CHARACTER_WIDTH;
        for (label, count, length) in rows {
            let room = f64::from(WIDTH) - left - 110.0;
            let width = (length * room).ceil();
            body += &format!(
                "<text x=\"{:.0}\" y=\"{baseline}\" text-anchor=\"end\">{label}</text>\
                 <rect x=\"{left:.0}\" y=\"{y}\" width=\"{width}\" height=\"15\" fill=\"#3b7dd8\"/>\
                 <text x=\"{:.0}\" y=\"{baseline}\" fill=\"#59636e\">{}</text>\n",
                left - 8.0,
                left + width + 6.0,
                grouped(count),
                baseline = y + 12,
            );
            y += 18;
        }
        y += 6;
    }
    svg::document(WIDTH, y + 10, &region.name, &summary(region), &body)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn every_bar_holds_exactly_the_buckets_in_its_range(
            mut low in -1000i64..100_000,
            shapes in prop::collection::vec((0i64..5000, 0i64..50, 1u64..1000), 1..200),
            knee: prop::sample::Index,
        ) {
            let buckets: Vec<Bucket> = shapes.iter().map(|&(gap, width, count)| {
                let bucket = (low, low + width, count);
                low += width + 1 + gap;
                bucket
            }).collect();
            let bars = bars(&buckets, knee.get(&buckets).0);
            prop_assert!(bars.len() <= BARS + 1);
            prop_assert_eq!(passes(&bars), passes(&buckets));
            for (low, high, count) in bars {
                let inside = buckets.iter().filter(|it| it.0 >= low && it.1 <= high);
                prop_assert_eq!(inside.map(|it| it.2).sum::<u64>(), count);
            }
        }
    }
}
