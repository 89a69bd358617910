//! The tests that a plan leaves to the launch.

use super::Plan;
use crate::policy::{MAX_RESTRUCTURED, MAX_SPECIALISED};
use crate::step::Change;
use crate::steps::MAX_SHORT;
use lanevm_isa::Reg;
use lanevm_isa::analysis::{AtomId, Condition, Symbols, Tape};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

/// What one analysis has assumed.
#[derive(Serialize, Deserialize)]
pub(crate) struct LaunchTest {
    conditions: Vec<Condition>,
    tape: Tape,
}

impl LaunchTest {
    /// Takes the assumptions out of `symbols`. The test also computes the atoms in `wanted`.
    pub fn new(symbols: &mut Symbols, mut wanted: Vec<AtomId>) -> LaunchTest {
        let (mut conditions, mut seen) = (std::mem::take(&mut symbols.assumptions), FxHashSet::default());
        conditions.retain(|condition| seen.insert(condition.clone()));
        conditions.iter().for_each(|condition| condition.collect_atoms(&mut wanted));
        LaunchTest { conditions, tape: Tape::new(&symbols.atoms, wanted) }
    }

    pub fn of_assumptions(symbols: &mut Symbols) -> Option<LaunchTest> {
        (!symbols.assumptions.is_empty()).then(|| LaunchTest::new(symbols, Vec::new()))
    }
}

impl Plan {
    /// Whether the plan rests on any test at launch.
    pub fn assumes(&self) -> bool {
        self.tests.iter().any(|test| !test.conditions.is_empty())
    }

    /// The length of the slice that [`holds`](Self::holds) fills.
    pub fn launch_values(&self) -> usize {
        self.tests.iter().map(|test| test.tape.values()).max().unwrap_or(0)
    }

    /// Whether this plan is right for a launch whose integer registers, widened to `i64`, are as `value_of` says. Every
    /// `.size` of the plan must have a value. Either way it fills `values` for [`Work`](super::Work) and
    /// [`Trips`](super::Trips).
    #[inline]
    pub fn holds(&self, value_of: impl Fn(Reg) -> i64, values: &mut [i64]) -> bool {
        self.tests.iter().fold(true, |holds, test| {
            test.tape.run(&value_of, values);
            holds && test.conditions.iter().all(|condition| condition.holds(values))
        })
    }

    /// Whether the program is small enough to be compiled again for each of several sizes.
    pub fn is_quick_to_compile(&self) -> bool {
        self.repeats.is_empty() && self.loops.len() + self.accesses.len() <= MAX_SPECIALISED
    }

    /// Whether its steps may have made it need more memory than the [checked](Plan::checked) plan does.
    pub fn may_need_more_memory(&self) -> bool {
        let adds = |change| {
            matches!(
                change,
                Change::Parallelise
                    | Change::Version
                    | Change::Collapse
                    | Change::Tile
                    | Change::Distribute
                    | Change::Specialise
            )
        };
        self.repeats.is_empty()
            && self.code.registers.len() <= 2 * MAX_RESTRUCTURED
            && self.layouts.iter().any(|layout| layout.home.is_some())
            && self.decisions.iter().any(|own| own.refusal.is_none() && adds(own.change))
    }

    /// The registers whose values at this launch make a loop so short, or a stride so small, that a plan for those values
    /// would differ from this one.
    pub fn short_sizes(&self, value_of: impl Fn(Reg) -> i64) -> impl Iterator<Item = (Reg, i64)> {
        self.sensitive.iter().map(move |&reg| (reg, value_of(reg))).filter(|size| (1..=MAX_SHORT).contains(&size.1))
    }
}
