//! Float sums and products over one block at most, as along the rows of a thin matrix. Their slots stay in registers.

use super::fold::Fold;
use super::lane_loop::vector;
use super::loops::Run;
use super::value::Var;
use super::{Vectoriser, prepend};
use crate::ir::Value;
use lanevm_isa::Op;
use lanevm_isa::analysis::{FOLD_SLOTS, Lanes};

/// Up to this cost of an iteration for each fold, keeping slots in memory takes as long as a row of a few dozen elements.
const MAX_COST: f32 = 12.0;

const LANES: u8 = FOLD_SLOTS as u8;

impl<'a> Vectoriser<'a> {
    /// The lanes of a loop that does little but `folds`, and that runs many times, if it can end under a mask.
    pub(super) fn short_fold_lanes(&self, run: Run<'a>, folds: &[Fold]) -> Option<&'a Lanes> {
        let plan = self.plan.of_loop(run.stmt.id);
        plan.lanes.as_ref().filter(|_| {
            !folds.is_empty()
                && folds.len() == plan.reductions.len()
                && !self.nest.enclosing.is_empty()
                && self.shape(run).tail_lanes > 1
                && self.plan.straight_cost(&run.looped.body).is_some_and(|cost| cost <= MAX_COST * folds.len() as f32)
                && !self.can_fail(run)
        })
    }

    /// Runs iterations `from..to`, which start a block and lie within it, and gives the slots of each of `folds`.
    pub(super) fn short_fold(
        &mut self,
        run: Run<'a>,
        analysis: &'a Lanes,
        [from, to]: [Value; 2],
        folds: &[Fold],
    ) -> Vec<Value> {
        let (shape, vars) = (self.shape(run), Vec::from_iter(folds.iter().map(|fold| Var::Slots(fold.reg, 0))));
        let count = self.b.sub(to, from);
        let rest = self.b.with(Op::And, count, i64::from(LANES) - 1);
        let end = self.b.sub(to, rest);
        self.stage(run, folds, vector(&shape, analysis, LANES, false, false), |this, _| {
            for (fold, &var) in folds.iter().zip(&vars) {
                let identity = this.identity(fold.op, fold.slot.with_lanes(LANES));
                this.write(var, identity);
            }
            let any = this.b.ne(from, end);
            this.only_if(any, &vars, |this| {
                let initial = prepend(from, &this.gather(&vars));
                let open = this.b.begin_loop(&initial);
                this.scatter(&vars, &open.carried[1..]);
                this.fold_vector(run, open.carried[0], folds);
                let next = this.b.with(Op::Add, open.carried[0], LANES.into());
                let (again, values) = (this.b.below(next, end), prepend(next, &this.gather(&vars)));
                let last = this.b.end_loop(open, again, &values);
                this.scatter(&vars, &last[1..]);
            });
        });
        self.stage(run, folds, vector(&shape, analysis, LANES, true, false), |this, _| {
            // Outside the branch, the mask is made once for all rows.
            let (running, any) = (this.first_lanes(rest), this.b.with(Op::Ne, rest, 0));
            this.only_if(any, &vars, |this| {
                (this.lanes.mask, this.lanes.tail) = (Some(running), Some([running, rest]));
                this.fold_vector(run, end, folds);
                (this.lanes.mask, this.lanes.tail) = (None, None);
            });
        });
        self.gather(&vars).to_vec()
    }

    /// Runs one iteration for each slot, from `first` on.
    fn fold_vector(&mut self, run: Run<'a>, first: Value, folds: &[Fold]) {
        let numbers = self.lane_numbers(first);
        self.folded_iteration(run, numbers, folds, |this, fold, value| {
            let before = this.read(Var::Slots(fold.reg, 0));
            let all = this.b.compute(fold.op.op(), &[before, value]);
            let after = this.lanes.mask.map_or(all, |mask| this.b.select(mask, all, before));
            this.write(Var::Slots(fold.reg, 0), after);
        });
    }
}
