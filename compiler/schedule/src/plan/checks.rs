//! Decides how each subscript is kept in range: by a proof, a test at launch, a test before its loop, or a check.

use super::{AccessPlan, Planner};
use crate::registers::{any, slice};
use crate::steps::is_pretest;
use lanevm_isa::analysis::{Condition, Lanes, Pattern, breaks};
use lanevm_isa::{Operand, Reg, Stmt, StmtId, StmtKind, walk};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

/// A constant slope up to this cannot make a subscript wrap within any loop that ends.
const MAX_SLOPE: u128 = 1 << 16;

/// A test of the first and the last value of some subscripts that move evenly with a loop, as over a sparse row. If it
/// passes, they need no checks. If not, the loop is going to fail, and runs with them.
#[derive(Clone, Debug, Serialize, Deserialize)]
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

    /// Native lanes that fail an `INDEX`, or that skip it, go on computing with a result that may be out of range. If all
    /// lanes run it with one size, those that fail take 0 instead, and this returns the statement. After any other, the
    /// subscripts that come from its result are checked, whatever has been proved of them.
    pub(super) fn check_unwrapped_lanes(&mut self) -> FxHashSet<StmtId> {
        let mut clamping = FxHashSet::default();
        walk(&self.cx.code.body, &mut |stmt| {
            let Some(lanes) = self.loops.get(&stmt.id).and_then(|plan| plan.lanes.as_ref()) else { return };
            let mut wraps = Vec::new();
            find_wraps(stmt, lanes, false, &mut wraps);
            if wraps.is_empty() {
                return;
            }
            // A lane that has taken 0 must not write over the element of a lower lane, whose own fault would come first.
            let all = dependent_subscripts(stmt, &wraps.iter().map(|wrap| wrap.0).collect());
            let overwrites = |(own, _): &(&Stmt, usize)| own.written().is_none() && !self.accesses[&own.id].shared;
            let may_clamp = !all.iter().any(overwrites);
            let (clamped, others): (Vec<_>, Vec<_>) = wraps.into_iter().partition(|wrap| wrap.1 && may_clamp);
            clamping.extend(clamped.into_iter().map(|wrap| wrap.0));
            for (own, axis) in dependent_subscripts(stmt, &others.into_iter().map(|wrap| wrap.0).collect()) {
                self.accesses.entry(own.id).and_modify(|plan| plan.checked |= 1 << axis);
            }
        });
        clamping
    }

    /// The `INDEX`es under lanes whose sizes the launch finds to fit an `i32`.
    pub(super) fn assume_short_axes(&mut self) -> FxHashSet<StmtId> {
        let (code, symbols, mut found) = (self.cx.code, &mut self.cx.facts.symbols, FxHashSet::default());
        walk(&code.body, &mut |stmt| {
            let Some(lanes) = self.loops.get(&stmt.id).and_then(|plan| plan.lanes.as_ref()) else { return };
            let mut wraps = Vec::new();
            find_wraps(stmt, lanes, false, &mut wraps);
            for (id, _) in wraps {
                let Some(sides) = symbols.choices.get(&id) else { continue };
                let is_short = symbols.between_at(id, &sides[1], i32::MIN.into(), i32::MAX.into());
                if symbols.is_likely(code, &is_short) {
                    symbols.assume(is_short);
                    found.insert(id);
                }
            }
        });
        found
    }

    pub(super) fn test_at_entries(&mut self) {
        self.test_entries_in(&self.cx.code.body);
    }

    /// The copy of a loop that runs when a [pretest](is_pretest) fails needs no second test.
    fn test_entries_in(&mut self, block: &[Stmt]) {
        for stmt in block {
            let test = self.entry_test(stmt);
            self.loops.entry(stmt.id).and_modify(|plan| plan.entry_test = test);
            let count = if is_pretest(self.cx.code, stmt) { 1 } else { usize::MAX };
            stmt.blocks().take(count).for_each(|inner| self.test_entries_in(inner));
        }
    }

    /// The test doubles a loop's code, so only an innermost one gets it.
    fn entry_test(&self, stmt: &Stmt) -> Option<EntryTest> {
        let is_long =
            |inner: &Stmt| self.loops.get(&inner.id).is_some_and(|plan| plan.trips.is_none_or(|trips| trips > 8));
        let is_in_the_way = |inner: &Stmt| is_long(inner) || self.cx.code.declares_dynamic(inner);
        let looped = stmt.as_loop().filter(|looped| !breaks(&looped.body) && !any(&looped.body, is_in_the_way))?;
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
        lanevm_isa::sort::ascending(&mut test.steps);
        test.steps.dedup();
        (!test.subscripts.is_empty()).then_some(test)
    }
}

/// Adds each `INDEX` in `stmt` that some lanes may fail or skip while others go on, with whether all run it with one size.
fn find_wraps(stmt: &Stmt, lanes: &Lanes, masked: bool, found: &mut Vec<(StmtId, bool)>) {
    if let StmtKind::Subscript { sources, .. } = stmt.kind {
        let [index, size] = sources.map(|source| matches!(source, Operand::Reg(reg) if lanes.is_varying(reg)));
        found.extend((index || size || masked).then_some((stmt.id, !size && !masked)));
    }
    stmt.blocks().flatten().for_each(|inner| find_wraps(inner, lanes, masked || lanes.is_divergent(stmt.id), found));
}

/// Each access and axis in `stmt` whose proof of range may rest on one of `wraps`.
fn dependent_subscripts<'a>(stmt: &'a Stmt, wraps: &FxHashSet<StmtId>) -> Vec<(&'a Stmt, usize)> {
    let (mut dependent, mut found) = (FxHashSet::<Reg>::default(), Vec::new());
    stmt.walk(&mut |inner| {
        if let Some(access) = inner.access() {
            let axes = access.subscripts.iter().enumerate();
            let axes = axes.filter(|(_, subscript)| subscript.regs().any(|reg| dependent.contains(&reg)));
            found.extend(axes.map(|(axis, _)| (inner, axis)));
        } else if wraps.contains(&inner.id) || inner.reads().any(|reg| dependent.contains(&reg)) {
            dependent.extend(inner.written().or(inner.as_loop().map(|looped| looped.index)));
        }
    });
    found
}
