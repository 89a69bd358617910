//! Estimates of work that a launch completes with its sizes, for deciding on threads.

use super::Formula;
use crate::context::UNKNOWN_TRIPS;
use lanevm_isa::Reg;
use lanevm_isa::analysis::{AtomId, Poly};
use serde::{Deserialize, Serialize};

/// The number of iterations of a loop, as far as the launch can know it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trips {
    pub(super) span: Option<Poly>,
    pub(super) step: u64,
    /// For a loop inside a threaded one, if the launch does not know its bounds but the threaded loop's entry does.
    pub(super) bounds: Option<Box<[Formula; 2]>>,
}

impl Trips {
    /// The number, given the values that [`Plan::holds`](super::Plan::holds) has computed.
    #[inline]
    pub fn evaluate(&self, values: &[i64]) -> Option<u64> {
        // Both bounds are `i64`, so their distance fits.
        let span = self.span.as_ref()?.evaluate(values)?.max(0) as u64;
        Some(if self.step == 1 { span } else { span.div_ceil(self.step) })
    }

    /// The same where the threaded loop is entered, and its registers are as `value_of` says.
    #[inline]
    pub fn at_entry(&self, values: &[i64], value_of: &dyn Fn(Reg) -> i64) -> Option<u64> {
        let Some(bounds) = &self.bounds else { return self.evaluate(values) };
        let [lo, hi] = bounds.each_ref().map(|bound| bound.evaluate(value_of));
        Some(hi.max(lo).abs_diff(lo).div_ceil(self.step))
    }

    pub(super) fn collect_atoms(&self, atoms: &mut Vec<AtomId>) {
        atoms.extend(self.span.iter().flat_map(Poly::atoms));
    }
}

/// The work of one iteration of a loop.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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

    /// The same where the threaded loop is entered, and its registers are as `value_of` says.
    #[inline]
    pub fn at_entry(&self, values: &[i64], value_of: &dyn Fn(Reg) -> i64) -> f32 {
        self.loops.iter().fold(self.own, |sum, (trips, work)| {
            let trips = trips.at_entry(values, value_of).map_or(UNKNOWN_TRIPS, |trips| trips as f32);
            (sum + trips * work.at_entry(values, value_of)).min(f32::MAX)
        })
    }

    /// The bounds for which [`evaluate`](Self::evaluate) has to guess, each with the distance that it takes them to have.
    pub fn guesses(&self) -> Vec<(&[Formula; 2], i64)> {
        let each = self.loops.iter().flat_map(|(Trips { span, step, bounds }, work)| {
            let guess = (UNKNOWN_TRIPS as i64).saturating_mul(*step as i64);
            bounds.as_deref().filter(|_| span.is_none()).map(|bounds| (bounds, guess)).into_iter().chain(work.guesses())
        });
        each.collect()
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
        self.loops.iter().try_fold(self.own, |sum, (Trips { span, step, .. }, work)| {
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
