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
    /// With its begin alone. A function joins the bundle if there is one, and it can.
    pub(super) fn new(
        feed: Feed<'_>,
        wanted: &Wanted,
        common_mode: u32,
        bundle: Option<&mut Bundle>,
    ) -> Outcome<Self> {
        let has = |flag| wanted.flags & flag != 0;
        let begin = begin(feed, wanted, bundle).or_else(|refusal| excuse(wanted, refusal))?;
        let is_traced = begin
            .kind()
            .is_some_and(|kind| matches!(kind.role, Role::Function | Role::Member));
        let is_call = wanted.begin.is_function();
        let mode = common_mode
            | bit(
                wanted.end.is_some() && !has(abi::PMU_NOTIFY_REGION_RECURSIVE),
                RESTARTS,
            )
            | bit(has(abi::PMU_NOTIFY_REGION_RECORD), RECORDS)
            | bit(has(abi::PMU_NOTIFY_REGION_SYSCALL), SYSCALL)
            | bit(is_call, CALL)
            | bit(matches!(wanted.begin, Point::UserFunction(_)), USER)
            | bit(is_call && is_traced && common_mode & TREE != 0, CALLEE);
        Ok(Self {
            begin,
            end: None,
            mode,
            withheld: [0; 3],
            calibration: None,
        })
    }

    /// Perf and kprobes call the newest first. So if this comes after every region's begin, a point
    /// ends its passes before it begins any.
    pub(super) fn add_end(&mut self, feed: Feed<'_>, wanted: &Wanted) -> Outcome {
        let (Some(point), false) = (&wanted.end, matches!(self.begin, Source::Refused(_))) else {
            return Ok(());
        };
        let end = source(feed, wanted, point, Role::End).and_then(|end| {
            // Two probes on one return run in an order that makes every pass empty.
            let is_apart = end.return_of().is_none() || end.return_of() != self.begin.return_of();
            Refusal::POINT
                .of_point(feed.region, true)
                .unless(is_apart)?;
            Ok(end)
        });
        match end {
            Ok(end) => self.end = Some(end),
            Err(refusal) => self.begin = excuse(wanted, refusal)?,
        }
        Ok(())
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

fn source(feed: Feed<'_>, wanted: &Wanted, point: &Point, role: Role) -> Outcome<Source> {
    let wait = wanted.flags & abi::PMU_NOTIFY_REGION_WAIT != 0;
    Source::new(feed, point, role, wait)
        .map_err(|refusal| refusal.of_point(feed.region, role == Role::End))
}

fn begin(feed: Feed<'_>, wanted: &Wanted, bundle: Option<&mut Bundle>) -> Outcome<Source> {
    if let (Point::Function(symbol), Some(bundle)) = (&wanted.begin, bundle) {
        let member = Source::member(bundle, feed.region, symbol);
        if let Some(member) = member.map_err(|refusal| refusal.of_point(feed.region, false))? {
            return Ok(member);
        }
    }
    source(feed, wanted, &wanted.begin, Role::Begin)
}

/// An optional region keeps the refusal of a point in place of its sources.
fn excuse(wanted: &Wanted, refusal: Refusal) -> Outcome<Source> {
    let is_optional = wanted.flags & abi::PMU_NOTIFY_REGION_OPTIONAL != 0;
    refusal.unless(is_optional && refusal.is_about_a_point())?;
    Ok(Source::Refused(refusal))
}
