// SPDX-License-Identifier: GPL-2.0

//! One region's sources.

use super::{
    calibration::Shape,
    request::{Point, Wanted},
    source::{Feed, Source},
    tracker::{CALL, CALLEE, RECORDS, RESTARTS, SYSCALL, TREE, USER},
};
use crate::{
    abi,
    support::refusal::{Outcome, Refusal},
    sys::{Bundle, Role},
};
use core::array;

pub(super) fn bit(on: bool, bit: u32) -> u32 {
    if on {
        bit
    } else {
        0
    }
}

pub(super) struct Attached {
    pub(super) begin: Source,
    pub(super) end: Option<Source>,
    /// Its mode when closed.
    pub(super) mode: u32,
    /// While running, what to add to `Source::withheld`; else the totals.
    pub(super) withheld: [u64; 3],
    /// Its place among the calibrations, once it has one.
    pub(super) calibration: Option<usize>,
}

impl Attached {
    /// A function joins the bundle if there is one, and it can.
    pub(super) fn new(
        feed: Feed<'_>,
        wanted: &Wanted,
        common_mode: u32,
        bundle: Option<&mut Bundle>,
    ) -> Outcome<Self> {
        let has = |flag| wanted.flags & flag != 0;
        let (begin, end) = match sources(feed, wanted, bundle) {
            Err(refusal) if has(abi::PMU_NOTIFY_REGION_OPTIONAL) && refusal.is_about_a_point() => {
                (Source::Refused(refusal), None)
            }
            found => found?,
        };
        let is_traced = begin
            .kind()
            .is_some_and(|kind| matches!(kind.role, Role::Function | Role::Member));
        let is_call = wanted.begin.is_function();
        let mode = common_mode
            | bit(
                end.is_some() && !has(abi::PMU_NOTIFY_REGION_RECURSIVE),
                RESTARTS,
            )
            | bit(has(abi::PMU_NOTIFY_REGION_RECORD), RECORDS)
            | bit(has(abi::PMU_NOTIFY_REGION_SYSCALL), SYSCALL)
            | bit(is_call, CALL)
            | bit(matches!(wanted.begin, Point::UserFunction(_)), USER)
            | bit(is_call && is_traced && common_mode & TREE != 0, CALLEE);
        Ok(Self {
            begin,
            end,
            mode,
            withheld: [0; 3],
            calibration: None,
        })
    }

    /// `None` if no empty region is like it.
    pub(super) fn shape(&self) -> Option<Shape> {
        Some(Shape {
            begin: self.begin.kind()?,
            end: match &self.end {
                Some(end) => Some(end.kind()?),
                None => None,
            },
            mode: self.mode,
        })
    }

    /// `withheld`, joined with what the kernel says now.
    pub(super) fn withheld_with(&self, join: fn(u64, u64) -> u64) -> [u64; 3] {
        let now = self.begin.withheld();
        array::from_fn(|cause| join(self.withheld[cause], now[cause]))
    }
}

fn sources(
    feed: Feed<'_>,
    wanted: &Wanted,
    bundle: Option<&mut Bundle>,
) -> Outcome<(Source, Option<Source>)> {
    let blame = |end| move |refusal: Refusal| refusal.of_point(feed.region, end);
    if let (Point::Function(symbol), Some(bundle)) = (&wanted.begin, bundle) {
        if let Some(member) = Source::member(bundle, feed.region, symbol).map_err(blame(false))? {
            return Ok((member, None));
        }
    }
    let wait = wanted.flags & abi::PMU_NOTIFY_REGION_WAIT != 0;
    let source =
        |point, role| Source::new(feed, point, role, wait).map_err(blame(role == Role::End));
    // Perf calls the newer event first, so a tracepoint that is both ends before it begins.
    let begin = source(&wanted.begin, Role::Begin)?;
    let end = wanted
        .end
        .as_ref()
        .map(|end| source(end, Role::End))
        .transpose()?;
    // Two probes on one return run in an order that makes every pass empty.
    let returns = [Some(&begin), end.as_ref()].map(|source| source?.return_of());
    blame(true)(Refusal::POINT).unless(returns[0].is_none() || returns[0] != returns[1])?;
    Ok((begin, end))
}
