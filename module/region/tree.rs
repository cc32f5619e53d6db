// SPDX-License-Identifier: GPL-2.0

//! The callees of the regions, by call path.
//!
//! While a pass is open, its CPU has a cursor on the path that is running. Three hooks surround
//! each call, and each reads the counters:
//!
//! ```text
//!   caller ──► before_call ··········► call ──► callee ──► returned ──► caller
//!           │              │                 │          │            │
//!           constant       measured          constant   constant     constant
//! ```
//!
//! The measured part and the constants, which calibration finds, go into the CPU's discount. So the
//! counts stand still while the probe works, for the paths and for the pass itself.
//!
//! A call keeps its caller's cursor on the task's own stack of probed calls. That stack goes with
//! the task, and nests through interrupts.

use super::{
    cpu::{CpuState, LEVELS},
    points::{apart, Ended},
    sleepers::{Arrival, Luggage, Sleepers},
};
use crate::{
    abi::{self, PMU_NOTIFY_NODE_INTERRUPTS as INTERRUPTS, PMU_NOTIFY_NODE_ROOT as ROOT},
    common::{
        histogram::bump,
        keys::{self, Keys},
        passes::{Counts, Frame, Missing},
        ring::{pair, WORD},
    },
    config::{Target, MAX_COUNTERS},
    sys::{self, Here, Words},
};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use kernel::{alloc::KVVec, error::Result};

/// Calibration has two nodes of its own: a pass, and whatever that calls.
const TRIAL_ROOT: u32 = 2;
const TRIAL_CALL: u32 = 3;
/// The number of the first path in the table of keys.
const FIRST: u32 = 4;
const PATHS: usize = abi::PMU_NOTIFY_MAX_NODES as usize;
const NODES: usize = FIRST as usize + PATHS;

/// The level of an interrupt.
const HARD: usize = 2;

/// A place in the tree, and the pass that is there. 0 stands for none.
///
/// | Bits  | Hold                                                   |
/// |-------|--------------------------------------------------------|
/// | 0-15  | The node                                               |
/// | 16-23 | How many calls deeper the path may yet go              |
/// | 24-25 | The level of the pass                                  |
/// | 26    | Whether it is in an interrupt already                  |
/// | 27    | Whether it is a trial                                  |
/// | 31    | 1                                                      |
/// | 32-63 | A number that tells the pass from the task's others    |
#[derive(Clone, Copy)]
struct Cursor(u64);

const _: () = assert!(NODES <= 1 << 16);

impl Cursor {
    const IN_INTERRUPT: u64 = 1 << 26;
    const TRIAL: u64 = 1 << 27;
    const ONE_DEEPER: u64 = 1 << 16;
    const ROOM: u64 = 0xff << 16;

    fn new(serial: u32, room: u8, level: usize, trial: bool) -> Self {
        let flags = if level >= HARD { Self::IN_INTERRUPT } else { 0 }
            | if trial { Self::TRIAL } else { 0 };
        let node = if trial { TRIAL_ROOT } else { ROOT };
        Self(
            pair(
                1 << 31 | (level as u32 & 3) << 24 | u32::from(room) << 16 | node,
                serial,
            ) | flags,
        )
    }

    fn node(self) -> u32 {
        (self.0 as u16).into()
    }

    fn level(self) -> usize {
        (self.0 >> 24 & 3) as usize
    }

    fn has(self, bits: u64) -> bool {
        self.0 & bits != 0
    }

    fn is_same_pass(self, word: u64) -> bool {
        (word ^ self.0) >> 32 == 0
    }

    fn at(self, node: u32) -> Self {
        Self(self.0 & !0xffff | u64::from(node))
    }

    /// There must be room.
    fn below(self, node: u32) -> Self {
        Self(self.at(node).0.wrapping_sub(Self::ONE_DEEPER))
    }
}

/// What the hooks add to one counter, besides the part that is measured.
#[derive(Default)]
pub(super) struct CallCost {
    pub(super) caller: AtomicU64,
    pub(super) callee: AtomicU64,
}

/// What one CPU keeps. Only whoever has made it busy writes it. Aligned, as each writes its own.
#[repr(C, align(64))]
struct Walk {
    cursor: AtomicU64,
    /// How often `before_call` has come, and `call` not yet, by level: an interrupt can land
    /// between them.
    announced: [AtomicU32; LEVELS],
    /// The function of the last hook, if that was `call`. It comes once for each of its names.
    entered: AtomicU64,
    /// The counters whose `since` is of no use, as in a `Missing`.
    unknown: AtomicU32,
    /// Node by node: its calls, and then each counter's events. Empty outside the target.
    sums: Words<1>,
    /// The readings up to which events have gone to some node.
    since: Counts,
    serial: AtomicU32,
    unseen: AtomicU64,
    folded: AtomicU64,
}

impl Walk {
    fn cursor(&self) -> Option<Cursor> {
        Some(Cursor(self.cursor.load(Relaxed))).filter(|cursor| cursor.0 != 0)
    }

    fn start(&self, cursor: u64, readings: &Counts, missing: Missing) {
        for (since, reading) in self.since.iter().zip(readings) {
            since.store(reading.load(Relaxed), Relaxed);
        }
        self.unknown.store(missing.any().into(), Relaxed);
        for announced in &self.announced {
            announced.store(0, Relaxed);
        }
        self.cursor.store(cursor, Relaxed);
    }

    fn stop(&self, cursor: Cursor) {
        let add = |sum: u32, announced: &AtomicU32| sum.wrapping_add(announced.load(Relaxed));
        self.miss(cursor, self.announced.iter().fold(0, add));
        self.cursor.store(0, Relaxed);
    }

    /// An NMI may call this, though the CPU is busy.
    fn miss(&self, cursor: Cursor, calls: u32) {
        if calls != 0 && !cursor.has(Cursor::TRIAL) {
            self.unseen.fetch_add(calls.into(), Relaxed);
        }
    }

    /// Visits the counters whose readings can be set against `since`.
    #[inline(always)]
    fn for_usable(&self, width: usize, missing: Missing, visit: impl Fn(usize)) {
        let missing = missing | Missing(self.unknown.load(Relaxed));
        for counter in 0..width.min(MAX_COUNTERS) {
            if !missing.has(counter) {
                visit(counter);
            }
        }
    }

    /// Adds to a node's calls, in column 0, or to its events, in the later ones.
    #[inline(always)]
    fn add(&self, node: u32, width: usize, column: usize, amount: u64) {
        if let Some([sum]) = self.sums.get(cell(node, width, column)) {
            bump(sum, amount);
        }
    }

    /// Gives the node the events up to this reading.
    #[inline(always)]
    fn charge(&self, node: u32, width: usize, counter: usize, reading: u64) {
        let since = &self.since[counter % MAX_COUNTERS];
        self.add(
            node,
            width,
            counter.wrapping_add(1),
            reading.wrapping_sub(since.load(Relaxed)),
        );
        since.store(reading, Relaxed);
    }
}

#[inline(always)]
fn cell(node: u32, width: usize, column: usize) -> usize {
    (node as usize)
        .wrapping_mul(width.wrapping_add(1))
        .wrapping_add(column)
}

pub(super) struct Tree {
    walks: KVVec<Walk>,
    width: usize,
    /// A path's parent, and an address in its last function.
    paths: Keys<Words<1>, Words<2>, 2>,
    pub(super) costs: [CallCost; MAX_COUNTERS],
    depth: u8,
    /// Keeps the hooks away while another CPU ends their walks.
    halted: AtomicBool,
}

/// Calls a method whose first parameter is the most counters that there can be. With one, the usual
/// case, it has no loops.
macro_rules! by_width {
    ($tree:ident . $method:ident ($($argument:expr),*)) => {
        match $tree.width {
            1 => $tree.$method::<1>($($argument),*),
            _ => apart(move || $tree.$method::<MAX_COUNTERS>($($argument),*)),
        }
    };
}

impl Tree {
    /// What `new` allocates for each CPU.
    pub(super) fn bytes(width: usize) -> usize {
        cell(NODES as u32, width, 0).saturating_mul(WORD)
    }

    /// A `depth` of 0 stands for any.
    pub(super) fn new(depth: u32, width: usize, target: &Target) -> Result<Self> {
        let walk = |cpu| {
            let nodes = if target.uses_lane(cpu) { NODES } else { 0 };
            Ok(Walk {
                cursor: AtomicU64::new(0),
                announced: Default::default(),
                entered: AtomicU64::new(0),
                unknown: AtomicU32::new(0),
                sums: Words::new(cell(nodes as u32, width, 0), Some(cpu))?,
                since: Counts::default(),
                serial: AtomicU32::new(cpu as u32),
                unseen: AtomicU64::new(0),
                folded: AtomicU64::new(0),
            })
        };
        let slots = Words::new(keys::slots_for(PATHS), None)?;
        Ok(Self {
            walks: sys::table(target.lanes(), walk)?,
            width,
            paths: Keys::new(slots, Words::new(PATHS, None)?),
            costs: Default::default(),
            halted: AtomicBool::new(false),
            depth: u8::try_from(depth)
                .ok()
                .filter(|depth| *depth != 0)
                .unwrap_or(u8::MAX),
        })
    }

    #[inline(always)]
    fn under_way(&self, here: Here<'_>) -> Option<(&Walk, Cursor)> {
        let walk = self.walks.get(here.cpu)?;
        let cursor = walk.cursor()?;
        (!self.halted.load(Relaxed)).then_some((walk, cursor))
    }

    pub(super) fn is_under_way(&self, here: Here<'_>) -> bool {
        self.under_way(here).is_some()
    }

    /// Reads the counters, less a constant, and gives the node their events since the last hook.
    #[inline(always)]
    fn close<const LIMIT: usize>(
        &self,
        cpu: &CpuState,
        walk: &Walk,
        node: u32,
        constant: impl Fn(&CallCost) -> &AtomicU64,
        here: Here<'_>,
    ) {
        let (missing, width) = (
            cpu.read_first(LIMIT, &cpu.now, here),
            cpu.counters.width().min(LIMIT),
        );
        walk.for_usable(width, missing, |counter| {
            let constant = constant(&self.costs[counter]).load(Relaxed);
            bump(&cpu.discount[counter], constant);
            walk.charge(
                node,
                width,
                counter,
                cpu.now[counter].load(Relaxed).wrapping_sub(constant),
            );
        });
    }

    #[inline]
    pub(super) fn before_call(&self, cpu: &CpuState, here: Here<'_>) {
        by_width!(self.announce(cpu, here));
    }

    #[inline(always)]
    fn announce<const LIMIT: usize>(&self, cpu: &CpuState, here: Here<'_>) {
        let Some((walk, cursor)) = self.under_way(here) else {
            return;
        };
        if cpu.is_busy() {
            // What a hook itself calls is part of its cost. What interrupts one is not.
            if !cpu.is_busy_at(here) {
                walk.miss(cursor, 1);
            }
            return;
        }
        cpu.occupy(here, || {
            self.close::<LIMIT>(cpu, walk, cursor.node(), |cost| &cost.caller, here);
            let announced = &walk.announced[here.level % LEVELS];
            announced.store(announced.load(Relaxed).wrapping_add(1), Relaxed);
            walk.entered.store(0, Relaxed);
        });
    }

    /// Gives the word for `returned`, or 0.
    #[inline]
    pub(super) fn call(&self, cpu: &CpuState, ip: u64, here: Here<'_>) -> u64 {
        by_width!(self.enter(cpu, ip, here))
    }

    #[inline(always)]
    fn enter<const LIMIT: usize>(&self, cpu: &CpuState, ip: u64, here: Here<'_>) -> u64 {
        let Some((walk, cursor)) = self.under_way(here).filter(|_| !cpu.is_busy()) else {
            return 0;
        };
        cpu.occupy(here, || {
            let announced = &walk.announced[here.level % LEVELS];
            let waiting = announced.load(Relaxed);
            let width = cpu.counters.width().min(LIMIT);
            // With no announcement, the pass has begun with this call. An interrupt's edges run at
            // the level that it found, and a second name must not take that level's announcement.
            let is_new = waiting != 0 && walk.entered.load(Relaxed) != ip;
            walk.entered.store(ip, Relaxed);
            if is_new {
                announced.store(waiting.wrapping_sub(1), Relaxed);
                walk.cursor
                    .store(self.descend(walk, cursor, ip, width, here).0, Relaxed);
            }
            walk.for_usable(width, cpu.read_first(LIMIT, &cpu.now, here), |counter| {
                let (now, since) = (&cpu.now[counter], &walk.since[counter]);
                bump(
                    &cpu.discount[counter],
                    now.load(Relaxed).wrapping_sub(since.load(Relaxed)),
                );
            });
            if is_new {
                cursor.0
            } else {
                0
            }
        })
    }

    /// Counts a call, and gives the cursor for it.
    #[inline(always)]
    fn descend(
        &self,
        walk: &Walk,
        mut cursor: Cursor,
        ip: u64,
        width: usize,
        here: Here<'_>,
    ) -> Cursor {
        if cursor.has(Cursor::TRIAL) {
            return cursor.at(TRIAL_CALL);
        }
        // Interrupts land anywhere. Under each path that they hit, they would drown it.
        if here.level >= HARD && !cursor.has(Cursor::IN_INTERRUPT) {
            let room = u64::from(self.depth) << 16;
            cursor =
                Cursor(cursor.0 & !Cursor::ROOM | room | Cursor::IN_INTERRUPT).below(INTERRUPTS);
            walk.add(INTERRUPTS, width, 0, 1);
        }
        if !cursor.has(Cursor::ROOM) {
            return cursor;
        }
        let Some(number) = self.paths.number([cursor.node().into(), ip]) else {
            bump(&walk.folded, 1);
            return Cursor(cursor.0 & !Cursor::ROOM);
        };
        let node = (number as u32).wrapping_add(FIRST);
        walk.add(node, width, 0, 1);
        cursor.below(node)
    }

    #[inline]
    pub(super) fn returned(&self, cpu: &CpuState, sleepers: &Sleepers, word: u64, here: Here<'_>) {
        if by_width!(self.ascend(cpu, word, here)) {
            return;
        }
        // What calls the probes of `sched_switch` returns after the task has saved its cursor.
        apart(move || {
            for saved in sleepers.cursors(here.task()) {
                if Cursor(saved.load(Relaxed)).is_same_pass(word) {
                    saved.store(word, Relaxed);
                }
            }
        });
    }

    /// Whether the call was one of this CPU's walk.
    #[inline(always)]
    fn ascend<const LIMIT: usize>(&self, cpu: &CpuState, word: u64, here: Here<'_>) -> bool {
        let Some((walk, cursor)) = self.under_way(here).filter(|_| !cpu.is_busy()) else {
            return false;
        };
        cpu.occupy(here, || {
            self.close::<LIMIT>(cpu, walk, cursor.node(), |cost| &cost.callee, here);
            walk.entered.store(0, Relaxed);
            // The call may have outlasted its pass.
            let is_ours = cursor.is_same_pass(word);
            if is_ours {
                walk.cursor.store(word, Relaxed);
            }
            is_ours
        })
    }

    fn start(&self, walk: &Walk, readings: &Counts, missing: Missing, trial: bool, here: Here<'_>) {
        let serial = walk
            .serial
            .load(Relaxed)
            .wrapping_add(self.walks.len() as u32);
        walk.serial.store(serial, Relaxed);
        let cursor = Cursor::new(serial, self.depth, here.level, trial);
        walk.add(cursor.node(), self.width, 0, 1);
        walk.start(cursor.0, readings, missing);
    }

    /// A pass has begun. If it lies inside no other, so does a walk.
    pub(super) fn begun(&self, cpu: &CpuState, frame: Frame<'_>, trial: bool, here: Here<'_>) {
        let is_first =
            |cursor: Cursor| cursor.level() == here.level && cpu.stack(here).depth() == 1;
        if let Some(walk) = self
            .walks
            .get(here.cpu)
            .filter(|walk| walk.cursor().is_none_or(is_first))
        {
            self.start(walk, frame.start(), frame.missing(), trial, here);
        }
    }

    /// A pass has ended. If it lay inside no other, so does the walk.
    pub(super) fn ended(&self, pass: Ended<'_>) {
        let Ended {
            cpu, frame, here, ..
        } = pass;
        let is_last = |(_, cursor): &(_, Cursor)| {
            cursor.level() == here.level && cpu.stack(here).depth() == 0
        };
        let Some((walk, cursor)) = self.under_way(here).filter(is_last) else {
            return;
        };
        walk.for_usable(self.width, pass.missing, |counter| {
            // The reading at its end, less the overhead.
            let end = frame.start()[counter]
                .load(Relaxed)
                .wrapping_add(cpu.now[counter].load(Relaxed));
            walk.charge(cursor.node(), self.width, counter, end);
        });
        walk.stop(cursor);
    }

    /// The task leaves its CPU, whose counters are in `cpu.now`. Gives its cursor.
    pub(super) fn leave(&self, cpu: &CpuState, missing: Missing, here: Here<'_>) -> u64 {
        let Some((walk, cursor)) = self.under_way(here) else {
            return 0;
        };
        walk.for_usable(self.width, missing, |counter| {
            walk.charge(
                cursor.node(),
                self.width,
                counter,
                cpu.now[counter].load(Relaxed),
            );
        });
        walk.stop(cursor);
        cursor.0
    }

    /// A task comes to this CPU, whose counters are in `cpu.now`.
    pub(super) fn arrive(
        &self,
        cpu: &CpuState,
        arrival: &Arrival,
        luggage: Luggage,
        here: Here<'_>,
    ) {
        let Some(walk) = self.walks.get(here.cpu).filter(|_| arrival.cursor != 0) else {
            return;
        };
        walk.start(arrival.cursor, &cpu.now, arrival.missing);
        for counter in 0..self.width {
            let (node, slept) = (
                Cursor(arrival.cursor).node(),
                luggage.sleep(counter, arrival.slept),
            );
            walk.add(node, self.width, counter.wrapping_add(1), slept);
        }
    }

    /// Starts or stops a walk that has no pass. The CPU must be busy.
    pub(super) fn turn_trial(&self, on: bool, cpu: &CpuState, here: Here<'_>) {
        match self.walks.get(here.cpu) {
            Some(walk) if on => self.start(walk, &cpu.now, cpu.read(&cpu.now, here), true, here),
            Some(walk) => walk.cursor.store(0, Relaxed),
            None => {}
        }
    }

    fn sum(&self, node: u32, column: usize) -> u64 {
        let parts = self
            .walks
            .iter()
            .filter_map(|walk| walk.sums.get(cell(node, self.width, column)));
        parts.fold(0, |sum, [part]| sum.wrapping_add(part.load(Relaxed)))
    }

    /// The events of all the calls that trials have made.
    pub(super) fn trial_sum(&self, counter: usize) -> u64 {
        self.sum(TRIAL_CALL, counter.wrapping_add(1))
    }

    /// Each node as the words of a `struct pmu_notify_node`.
    pub(super) fn nodes(&self, counter: usize) -> impl Iterator<Item = [u64; 4]> + '_ {
        let paths = self
            .paths
            .iter()
            .map(|(number, key)| ((number as u32).wrapping_add(FIRST), key));
        let fixed = [ROOT, INTERRUPTS].map(|node| (node, [ROOT.into(), 0]));
        fixed
            .into_iter()
            .chain(paths)
            .map(move |(node, [parent, ip])| {
                let (calls, events) = (self.sum(node, 0), self.sum(node, counter.wrapping_add(1)));
                [ip, pair(node, parent as u32), calls, events]
            })
    }

    /// The calls that it has not seen, and those whose paths found no room.
    pub(super) fn losses(&self) -> [u64; 2] {
        self.walks.iter().fold([0; 2], |[unseen, folded], walk| {
            [
                unseen.wrapping_add(walk.unseen.load(Relaxed)),
                folded.wrapping_add(walk.folded.load(Relaxed)),
            ]
        })
    }

    /// Keeps the hooks away, until `end_walks`.
    pub(super) fn halt(&self) {
        self.halted.store(true, Relaxed);
    }

    /// Every hook from before the `halt` must have returned, as it may write its cursor back. No pass
    /// may begin, and no task arrive, meanwhile. May sleep.
    pub(super) fn end_walks(&self) {
        self.walks
            .iter()
            .for_each(|walk| walk.cursor.store(0, Relaxed));
        sys::wait_for_points();
        self.halted.store(false, Relaxed);
    }

    /// The regions must be closed. May sleep.
    pub(super) fn clear(&self) {
        self.paths.clear();
        for walk in self.walks.iter() {
            walk.sums.clear();
            walk.unseen.store(0, Relaxed);
            walk.folded.store(0, Relaxed);
        }
    }
}
