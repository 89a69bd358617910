//! Estimates of work that a launch completes with its sizes, for deciding on threads.

use crate::context::UNKNOWN_TRIPS;
use lanevm_isa::analysis::{AtomId, Poly};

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
