//! Decides how each subscript is kept in range: by a proof, a test at launch, a test before its loop, or a check.

use super::{AccessPlan, Planner};
use crate::registers::{any, slice};
use lanevm_isa::analysis::{Condition, Pattern, breaks};
use lanevm_isa::{Stmt, StmtId, walk};

/// A constant slope up to this cannot make a subscript wrap within any loop that ends.
const MAX_SLOPE: u128 = 1 << 16;

/// A test of the first and the last value of some subscripts that move evenly with a loop, as over a sparse row. If it
/// passes, they need no checks. If not, the loop is going to fail, and runs with them.
#[derive(Clone, Debug)]
pub struct EntryTest {
    /// Each access and axis, in order, with what an iteration adds to the subscript if that is a constant.
    pub subscripts: Vec<(StmtId, usize, Option<i64>)>,
    /// The statements of the body that compute them, in order.
    pub steps: Vec<StmtId>,
}

impl Planner<'_> {
    pub(super) fn check_ranges(&mut self) {
        let (code, symbols) = (self.cx.code, &mut self.cx.facts.symbols);
        walk(&code.body, &mut |stmt| {
            let Some(access) = stmt.access() else { return };
            let mut plan =
                AccessPlan { checked: 0, assumed: false, pattern: Pattern::Scalar, transposed: false, shared: false };
            let is_stopped = lanevm_isa::stop::check().is_err();
            for axis in 0..access.subscripts.len() {
                let inside = if is_stopped { Condition::False } else { symbols.in_range(stmt.id, access, axis) };
                if symbols.may_assume_range(code, &inside) {
                    plan.assumed |= inside != Condition::True;
                    symbols.assume(inside);
                } else {
                    plan.checked |= 1 << axis;
                }
            }
            self.accesses.insert(stmt.id, plan);
        });
    }

    pub(super) fn test_at_entries(&mut self) {
        walk(&self.cx.code.body, &mut |stmt| {
            let test = self.entry_test(stmt);
            self.loops.entry(stmt.id).and_modify(|plan| plan.entry_test = test);
        });
    }

    /// The test doubles a loop's code, so only an innermost one gets it.
    fn entry_test(&self, stmt: &Stmt) -> Option<EntryTest> {
        let is_long =
            |inner: &Stmt| self.loops.get(&inner.id).is_some_and(|plan| plan.trips.is_none_or(|trips| trips > 8));
        let looped = stmt.as_loop().filter(|looped| !breaks(&looped.body) && !any(&looped.body, is_long))?;
        let (symbols, mut test) = (self.cx.symbols(), EntryTest { subscripts: Vec::new(), steps: Vec::new() });
        for (position, own) in looped.body.iter().enumerate() {
            let Some(access) = own.access() else { continue };
            for axis in (0..access.subscripts.len()).filter(|axis| self.accesses[&own.id].checked >> axis & 1 == 1) {
                if let Some(slope) = symbols.slope(&symbols.subscripts[&own.id][axis], stmt.id)
                    && let Some(steps) = slice(stmt, position, access.subscripts[axis].regs())
                {
                    let constant = slope.as_constant().filter(|slope| slope.unsigned_abs() <= MAX_SLOPE);
                    test.subscripts.push((own.id, axis, constant.map(|slope| slope as i64)));
                    test.steps.extend(steps.iter().map(|step| step.id));
                }
            }
        }
        test.steps.sort_unstable();
        test.steps.dedup();
        (!test.subscripts.is_empty()).then_some(test)
    }
}
