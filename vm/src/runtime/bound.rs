//! A launch whose arguments are checked, and for which a plan is still to be chosen.

use super::binding::Binding;
use super::{LaunchPlan, bind, threaded};
use lanevm_isa::{Draft, Reg};

/// A launch that takes less than this would have to be repeated dozens of times to repay a plan of its own.
const MIN_SPECIALISED_NS: f32 = 20_000.0;

pub(crate) struct Bound<'a> {
    pub(super) code: &'a Draft,
    pub(super) binding: &'a mut Binding,
    pub(super) workers: usize,
}

impl Bound<'_> {
    /// Whether a plan is right for the launch. It leaves the binding ready for that plan.
    #[inline]
    pub fn suits(&mut self, LaunchPlan { plan, .. }: &LaunchPlan) -> bool {
        let has_sizes = bind::extend(plan, self.binding).is_ok();
        let Binding { words, values, .. } = &mut *self.binding;
        values.resize(values.len().max(plan.launch_values()), 0);
        plan.holds(|reg| words.integer(&plan.code, reg) as i64, values) && has_sizes
    }

    /// Whether the plan that was tried last has its threads on the wrong loops for this launch.
    #[inline]
    pub fn gains_other_threads(&self, launch: &LaunchPlan) -> bool {
        threaded::gains_other_threads(launch, &self.binding.values, self.workers)
    }

    /// Whether the plan that was tried last would run for long enough to be worth compiling again.
    #[inline]
    pub fn repays_compiling(&self, LaunchPlan { plan, needs, .. }: &LaunchPlan) -> bool {
        // A large program takes several times as long to compile with every check as for one kind of launch.
        !plan.is_quick_to_compile()
            || plan.work.evaluate(&self.binding.values) * needs.instruction_ns >= MIN_SPECIALISED_NS
    }

    /// The value of an integer register that the launch fixes.
    pub fn value(&self, reg: Reg) -> i64 {
        self.binding.words.integer(self.code, reg) as i64
    }

    /// The values of all such registers.
    pub fn values(&self) -> Vec<i64> {
        (0..self.binding.bound[0]).map(|reg| self.value(Reg(reg))).collect()
    }
}
