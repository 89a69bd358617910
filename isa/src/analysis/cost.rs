//! Estimates of work, in units of one instruction, for deciding on lanes and threads.

use super::symbolic::{AtomId, Poly};
use crate::{Draft, Op, Stmt, StmtKind};

/// A math recipe for `f64` has longer polynomials than that for `f32`.
const DOUBLE_MATH: f32 = 1.6;

/// A store needs its address too, and a loop or a branch a test and a jump.
const EFFECT: f32 = 2.0;

/// What a loop is taken to run for when its bounds depend on data or on an outer loop.
pub(super) const UNKNOWN_TRIPS: f32 = 32.0;

/// The cost of one statement, without the blocks inside it.
pub fn statement_cost(code: &Draft, stmt: &Stmt) -> f32 {
    match &stmt.kind {
        StmtKind::Compute { op, dst, .. } if op.is_math() && code[*dst].ty.bytes() == 8 => {
            op.info().cost as f32 * DOUBLE_MATH
        }
        StmtKind::Compute { op: Op::Mov | Op::Bitcast, .. } | StmtKind::Declare(_) => 0.0,
        StmtKind::Compute { op, .. } => op.info().cost as f32,
        StmtKind::Store { .. } | StmtKind::Reduce { .. } | StmtKind::Loop(_) | StmtKind::If { .. } => EFFECT,
        _ => 1.0,
    }
}

/// The number of iterations of a loop, as far as the launch can know it.
#[derive(Clone, Debug)]
pub struct Trips {
    pub(super) span: Option<Poly>,
    pub(super) step: u64,
}

impl Trips {
    /// The number, given the values that [`Plan::holds`](super::Plan::holds) has computed.
    #[inline]
    pub fn evaluate(&self, values: &[i64]) -> Option<u64> {
        // Both bounds are `i64`, so their distance fits.
        let span = self.span.as_ref()?.evaluate(values)?.max(0) as u64;
        Some(if self.step == 1 { span } else { span.div_ceil(self.step) })
    }

    pub(super) fn collect_atoms(&self, atoms: &mut Vec<AtomId>) {
        atoms.extend(self.span.iter().flat_map(Poly::atoms));
    }
}

/// The work of one iteration of a loop.
#[derive(Clone, Debug, Default)]
pub struct Work {
    pub(super) own: f32,
    pub(super) loops: Vec<(Trips, Work)>,
}

impl Work {
    /// The estimate, given the values that [`Plan::holds`](super::Plan::holds) has computed.
    #[inline]
    pub fn evaluate(&self, values: &[i64]) -> f32 {
        self.loops.iter().fold(self.own, |sum, (trips, work)| {
            let trips = trips.evaluate(values).map_or(UNKNOWN_TRIPS, |trips| trips as f32);
            (sum + trips * work.evaluate(values)).min(f32::MAX)
        })
    }

    /// The estimate, if the launch sets a limit to every loop that runs.
    pub fn most(&self, values: &[i64]) -> Option<f32> {
        self.loops.iter().try_fold(self.own, |sum, (trips, work)| match trips.evaluate(values)? {
            0 => Some(sum),
            trips => Some((sum + trips as f32 * work.most(values)?).min(f32::MAX)),
        })
    }

    /// The estimate, if it is the same at every launch.
    pub(super) fn fixed(&self) -> Option<f32> {
        self.loops.iter().try_fold(self.own, |sum, (Trips { span, step }, work)| {
            Some(sum + span.as_ref()?.as_constant()?.max(0) as f32 / *step as f32 * work.fixed()?)
        })
    }

    pub(super) fn collect_atoms(&self, atoms: &mut Vec<AtomId>) {
        for (trips, work) in &self.loops {
            trips.collect_atoms(atoms);
            work.collect_atoms(atoms);
        }
    }
}
