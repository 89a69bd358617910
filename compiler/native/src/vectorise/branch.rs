//! `IF` and `BREAK`: branches where all lanes agree, masks where they may not.
//!
//! Under a mask every lane still computes, and the lanes that should not have are put right where control flow joins.
//! So a value keeps the form that the range analysis saw in every lane, which is what lets loads ignore the mask.

use super::value::{Val, Var};
use super::{Vectoriser, prepend};
use crate::ir::{Scope, Value, Values};
use lanevm_isa::analysis::{breaks, outer_writes};
use lanevm_isa::{Operand, Stmt, StmtKind};

/// A masked block that costs less than this runs without first testing whether any lane wants it: a mispredicted
/// branch would cost more.
const MIN_SKIPPED_COST: f32 = 16.0;

impl<'a> Vectoriser<'a> {
    /// The variables that a `BREAK` from the innermost loop changes.
    fn leaving_vars(&self) -> Vec<Var> {
        let Some(regs) = self.nest.enclosing.last().and_then(|inner| inner.divergent.as_ref()) else {
            return Vec::new();
        };
        let depth = self.nest.enclosing.len() - 1;
        regs.iter().map(|&reg| Var::Taken(depth, reg)).chain([Var::Inside(depth)]).collect()
    }

    /// The running lanes in which `condition` is true.
    fn restrict(&mut self, condition: Value) -> Value {
        let condition = self.b.resize(condition, self.vector_type(lanevm_isa::Type::Bool));
        self.lanes.mask.map_or(condition, |mask| self.b.and(mask, condition))
    }

    pub(super) fn branch(&mut self, stmt: &'a Stmt, condition: Operand, then: &'a [Stmt], otherwise: &'a [Stmt]) {
        let condition = self.operand(condition);
        let regs = outer_writes(stmt);
        let before: Vec<Val> = regs.iter().map(|&reg| self.get(reg)).collect();
        let restore = |this: &mut Self| regs.iter().zip(&before).for_each(|(&reg, &value)| this.set(reg, value));
        let leaving = if breaks(then) || breaks(otherwise) { self.leaving_vars() } else { Vec::new() };
        let vars: Vec<Var> = regs.iter().map(|&reg| Var::Reg(reg)).chain(leaving.iter().copied()).collect();
        let outer = self.lanes.mask;
        if self.lanes.count() == 1 && self.plan.is_predicated(stmt.id) {
            return self.predicated(self.scalar(condition), [then, otherwise], &vars);
        } else if let Val::Uniform(condition) = condition {
            let initial = self.gather(&vars);
            let first = self.b.begin_either(condition, &initial);
            self.block(then);
            let results = self.gather(&vars);
            let second = self.b.begin_otherwise(first, Scope::Branch, &results);
            self.scatter(&vars, &initial);
            restore(self);
            self.lanes.mask = outer;
            self.block(otherwise);
            let results = self.gather(&vars);
            let merged = self.b.end_if(second, &results);
            self.scatter(&vars, &merged);
        } else {
            let taken = self.spread(condition);
            let mask = self.b.resize(taken, self.vector_type(lanevm_isa::Type::Bool));
            let sides = [(then, mask), (otherwise, self.b.not(mask))];
            let [first, second]: [Values; 2] = sides.map(|(block, condition)| {
                restore(self);
                self.lanes.mask = outer;
                self.masked_block(block, condition, &vars);
                self.gather(&vars[..regs.len()])
            });
            for ((&var, first), second) in vars.iter().zip(first).zip(second) {
                let merged = self.b.select(taken, first, second);
                self.write(var, merged);
            }
        }
        self.lanes.mask = outer;
        if let Some(&inside) = leaving.last() {
            let inside = self.read(inside);
            self.lanes.mask = Some(self.restrict(inside));
        }
    }

    fn masked_block(&mut self, block: &'a [Stmt], condition: Value, changed: &[Var]) {
        let mask = self.restrict(condition);
        self.lanes.mask = Some(mask);
        // A block inside that has a test of its own needs no second one.
        let cost_of = |block: &[Stmt]| self.plan.straight_cost(block).unwrap_or_default();
        let inner = block.iter().filter(|own| matches!(own.kind, StmtKind::If { .. })).flat_map(Stmt::blocks);
        let skipped: f32 = inner.map(cost_of).filter(|&cost| cost >= MIN_SKIPPED_COST).sum();
        if self.plan.straight_cost(block).is_some_and(|cost| cost - skipped < MIN_SKIPPED_COST) {
            self.block(block);
        } else {
            let any = self.b.any(mask);
            self.only_if(any, changed, |this| this.block(block));
        }
    }

    /// The running lanes in which `condition` is true leave the innermost loop.
    pub(super) fn leave_if(&mut self, condition: Val) {
        let depth = self.nest.enclosing.len() - 1;
        let Some(regs) = self.nest.enclosing[depth].divergent.clone() else {
            return self.exit_if(self.scalar(condition));
        };
        let (inside, condition) = (self.read(Var::Inside(depth)), self.spread(condition));
        let running = self.lanes.mask.unwrap_or(inside);
        // Lanes that stay overwrite theirs later, so all running lanes can take the value, without waiting for the test.
        for reg in regs {
            let [now, earlier] = [Var::Reg(reg), Var::Taken(depth, reg)].map(|var| self.read(var));
            let taken = self.b.select(running, now, earlier);
            self.write(Var::Taken(depth, reg), taken);
        }
        let staying = self.b.not(condition);
        let still_running = self.restrict(staying);
        let still_inside = if running == inside {
            still_running
        } else {
            let elsewhere = self.b.xor(inside, running);
            self.b.or(elsewhere, still_running)
        };
        self.lanes.mask = Some(still_running);
        self.write(Var::Inside(depth), still_inside);
        let any = self.b.any(still_inside);
        let none = self.b.not(any);
        self.exit_if(none);
    }

    /// All lanes leave the innermost loop if the scalar `condition` is true.
    pub(super) fn exit_if(&mut self, condition: Value) {
        let inner = &self.nest.enclosing[self.nest.enclosing.len() - 1];
        let (open, vars) = (inner.open.clone(), inner.carried.clone());
        let values = prepend(open.carried[0], &self.gather(&vars));
        self.b.break_if(&open, condition, &values);
    }
}
