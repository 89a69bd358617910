//! Decides which loops native code unrolls, and which `IF`s it runs without a branch.

use super::{LoopPlan, Plan};
use crate::cost::{code_cost, statement_cost};
use crate::dot::is_dot_loop;
use crate::registers::any;
use lanevm_isa::analysis::breaks;
use lanevm_isa::{Buf, Op, Reg, Stmt, StmtId, StmtKind, walk};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// Constant loops up to this long, and this costly in all, are unrolled: a 5x5 stencil is, a 7x7 one keeps a loop.
const MAX_UNROLLED_TRIPS: u64 = 8;
const MAX_UNROLLED_COST: f32 = 128.0;

/// An innermost loop may be this long, if it is as light.
const MAX_INNERMOST_TRIPS: u64 = 16;

/// Up to this cost, counting and branching are a good part of an iteration under whole vectors, as in a matmul tile.
const MAX_GROUPED_COST: f32 = 24.0;

/// The same for scalar code.
const MAX_GROUPED_SCALAR_COST: f32 = 8.0;

/// The iterations that run together in such a loop, or in one that loads tiles: 16 bytes of 4-byte elements.
const GROUP: u8 = 4;

/// Running this much for nothing costs less than a branch that is often mispredicted.
const MAX_PREDICATED_COST: f32 = 14.0;

/// How native code repeats a loop's body.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Unroll {
    /// One iteration at a time.
    No,
    /// This many at a time, and then the rest singly.
    Groups(u8),
    /// No loop is left, only straight code of this cost.
    Whole(f32),
    /// The same for a dot loop, which adds two or four products of narrow integers to each lane in one step.
    Dot(f32),
}

/// What surrounds a block.
#[derive(Clone, Copy, Default)]
struct Around<'a> {
    in_lanes: bool,
    /// The loops whose iterations a threaded loop shares out along with its own.
    split: &'a [StmtId],
}

fn is_index(stmt: &Stmt) -> bool {
    matches!(stmt.kind, StmtKind::Subscript { .. })
}

impl Plan {
    /// The cost of `block` in native code, unless it holds a loop that stays a loop.
    pub fn straight_cost(&self, block: &[Stmt]) -> Option<f32> {
        let costs = block.iter().map(|stmt| match &stmt.kind {
            StmtKind::Loop(_) => {
                if let Unroll::Whole(cost) | Unroll::Dot(cost) = self.of_loop(stmt.id).unroll {
                    Some(cost)
                } else {
                    None
                }
            }
            StmtKind::Declare(buf) if self.layout(*buf).clear || self.code.is_dynamic(*buf) => None,
            _ => Some(
                statement_cost(&self.code, stmt) + stmt.blocks().map(|b| self.straight_cost(b)).sum::<Option<f32>>()?,
            ),
        });
        costs.sum()
    }

    pub(super) fn unroll(&mut self) {
        let body = std::mem::take(&mut self.code.body);
        self.unroll_block(&body, Around::default());
        self.predicate(&body);
        self.code.body = body;
    }

    fn unroll_block(&mut self, block: &[Stmt], around: Around) {
        for stmt in block {
            let Some(looped) = stmt.as_loop() else {
                stmt.blocks().for_each(|inner| self.unroll_block(inner, around));
                continue;
            };
            let &LoopPlan { trips, most_trips, is_irregular, ref lanes, ref threading, ref reductions, .. } =
                self.of_loop(stmt.id);
            let split: Vec<StmtId> = threading.iter().flat_map(|own| &own.inner).map(|level| level.0).collect();
            let (has_lanes, is_shared) = (lanes.is_some(), threading.is_some() || around.split.contains(&stmt.id));
            let folds = reductions.iter().any(|&(reg, op)| op.is_ordered(self.code[reg].ty));
            let split = if threading.is_some() { &split } else { around.split };
            self.unroll_block(&looped.body, Around { in_lanes: around.in_lanes || has_lanes, split });

            let Some(cost) = self.straight_cost(&looped.body).filter(|_| !has_lanes && !breaks(&looped.body)) else {
                continue;
            };
            let longest = if any(&looped.body, |inner| inner.as_loop().is_some()) {
                MAX_UNROLLED_TRIPS
            } else {
                MAX_INNERMOST_TRIPS
            };
            // Even a free body counts, or nested empty loops would unroll without limit.
            let whole = trips.filter(|&trips| trips <= longest && !is_shared).map(|trips| trips as f32 * cost.max(1.0));
            let loads_tile =
                looped.body.iter().any(|inner| inner.access().is_some() && self.of_access(inner.id).transposed);
            let is_light = !folds
                && !is_irregular
                && cost <= if around.in_lanes { MAX_GROUPED_COST } else { MAX_GROUPED_SCALAR_COST };
            let unroll = match whole {
                Some(_) if around.in_lanes && is_dot_loop(&self.code, looped, trips) => Unroll::Dot(cost),
                Some(cost)
                    if cost <= MAX_UNROLLED_COST
                        && (most_trips <= MAX_UNROLLED_TRIPS || !(loads_tile || around.in_lanes)) =>
                {
                    Unroll::Whole(cost)
                }
                _ if most_trips > GROUP.into() && (is_light || loads_tile) => Unroll::Groups(GROUP),
                _ => Unroll::No,
            };
            self.loops.entry(stmt.id).and_modify(|plan| plan.unroll = unroll);
        }
    }

    /// A branch on data is taken to be unpredictable.
    fn predicate(&mut self, body: &[Stmt]) {
        // For each register that comes from data: the buffers, as bits.
        let mut sources = FxHashMap::<Reg, u64>::default();
        let bit = |buf: Buf| 1u64.rotate_left(buf.0);
        walk(body, &mut |stmt| {
            let own = stmt.access().map_or(0, |access| bit(access.buf));
            let read = stmt.reads().filter_map(|reg| sources.get(&reg)).fold(own, |all, each| all | each);
            stmt.written().into_iter().for_each(|reg| *sources.entry(reg).or_default() |= read);
            let block = std::slice::from_ref(stmt);
            // Relaxing a table, as in `if cost < d[i]: d[i] = cost`, would make each test wait for the one before.
            let feeds_back = |inner: &Stmt| {
                let is_checked_store = |_: &_| {
                    inner.written().is_none() && (self.of_access(inner.id).checked != 0 || any(block, is_index))
                };
                inner.access().filter(is_checked_store).is_some_and(|access| read & bit(access.buf) != 0)
            };
            if matches!(stmt.kind, StmtKind::If { .. })
                && read != 0
                && self.can_predicate(stmt)
                && !any(block, feeds_back)
            {
                self.predicated.insert(stmt.id);
            }
        });
    }

    fn can_predicate(&self, stmt: &Stmt) -> bool {
        let block = std::slice::from_ref(stmt);
        let is_awkward = |inner: &Stmt| match inner.kind {
            StmtKind::Compute { op, .. } => op.is_math() || matches!(op, Op::Div | Op::Rem | Op::Sqrt),
            StmtKind::Load { .. } | StmtKind::Store { .. } | StmtKind::Reduce { .. } | StmtKind::If { .. } => false,
            // A load that rests on an `INDEX` would run even where that has failed.
            StmtKind::Subscript { .. } => any(block, |own| matches!(own.kind, StmtKind::Load { .. })),
            _ => true,
        };
        !any(block, is_awkward) && code_cost(&self.code, block) <= MAX_PREDICATED_COST
    }
}
