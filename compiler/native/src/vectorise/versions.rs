//! Tests a loop's whole range of subscripts just before it runs, where its bounds depend on data and so the launch could
//! not. The loop is emitted twice: without those checks, and with them for the run that is going to fail.

use super::Vectoriser;
use super::loops::Run;
use super::value::{Val, Var};
use crate::ir::{Scope, Value};
use lanevm_isa::analysis::{breaks, outer_writes};
use lanevm_isa::{Index, Op, Reg, Stmt, StmtId, Term};

/// Within these limits a subscript cannot wrap between a loop's first iteration and its last.
const MAX_SLOPE: u64 = 1 << 16;
const MAX_TRIPS: i64 = 1 << 44;

/// Whether `subscript` is a small multiple of the loop's index plus something that the loop does not change.
fn moves_evenly(subscript: &Index, run: Run, changed: &[Reg]) -> bool {
    let fixed = |reg: Reg| reg < run.stmt.first_new && reg != run.looped.index && !changed.contains(&reg);
    let (moving, others): (Vec<&Term>, Vec<_>) = subscript.terms.iter().partition(|term| term.reg == run.looped.index);
    let slope = moving.iter().fold(0_u64, |slope, term| slope.saturating_add(term.scale.unsigned_abs()));
    slope.saturating_mul(run.looped.step as u64) <= MAX_SLOPE
        && moving.iter().all(|term| term.factor.is_none())
        && others.iter().all(|term| fixed(term.reg) && term.factor.is_none_or(fixed))
}

/// What one iteration adds to a subscript that moves evenly.
fn slope(subscript: &Index, run: Run) -> i64 {
    let moving = subscript.terms.iter().filter(|term| term.reg == run.looped.index);
    moving.map(|term| term.scale).sum::<i64>() * run.looped.step
}

impl<'a> Vectoriser<'a> {
    /// The subscripts of an access that are still to be checked where they are used, a bit for each.
    pub(super) fn checked(&self, stmt: StmtId) -> u8 {
        let first = self.tested.partition_point(|tested| tested.0.id < stmt);
        let tested = self.tested[first..].iter().take_while(|tested| tested.0.id == stmt);
        tested.fold(self.plan.of_access(stmt).checked, |checked, tested| checked & !(1 << tested.1))
    }

    /// Whether a tested subscript moves with the loop's index, so that the loop is no longer than a buffer.
    pub(super) fn is_bounded_by_memory(&self, run: Run) -> bool {
        let mut subscripts = self.tested.iter().filter_map(|&(stmt, axis)| Some(&stmt.access()?.subscripts[axis]));
        subscripts.any(|subscript| slope(subscript, run) != 0)
    }

    /// The checked subscripts that every iteration of an innermost loop uses, and that move evenly with it.
    fn testable(&self, run: Run<'a>, changed: &[Reg]) -> Vec<(&'a Stmt, usize)> {
        if self.lanes() > 1 || breaks(&run.looped.body) || self.cost(&run.looped.body).is_none() {
            return Vec::new();
        }
        let accesses = run.looped.body.iter().filter_map(|stmt| Some((stmt, stmt.access()?)));
        let subscripts =
            accesses.flat_map(|(stmt, access)| access.subscripts.iter().enumerate().map(move |each| (stmt, each)));
        let wanted = subscripts.filter(|(stmt, (axis, subscript))| {
            self.checked(stmt.id) >> axis & 1 == 1 && moves_evenly(subscript, run, changed)
        });
        wanted.map(|(stmt, (axis, _))| (stmt, axis)).collect()
    }

    /// Runs iterations `from..to` through `emit`, without the checks that one test beforehand can replace.
    pub(super) fn with_range_tested(&mut self, run: Run<'a>, from: Value, to: Value, emit: impl Fn(&mut Self)) {
        let changed = outer_writes(run.stmt);
        let testable = self.testable(run, &changed);
        if testable.is_empty() {
            return emit(self);
        }
        let (count, most, last) = (self.b.sub(to, from), self.b.word(MAX_TRIPS), self.b.with(Op::Sub, to, 1));
        let mut tests = Vec::new();
        for (access, axis) in testable.iter().filter_map(|&(stmt, axis)| Some((stmt.access()?, axis))) {
            let [start, end] = [from, last].map(|iteration| {
                self.set_index(run, Val::Uniform(iteration));
                let subscript = self.index(&access.subscripts[axis]);
                self.scalar(subscript)
            });
            let size = self.extent(self.plan.layout(access.buf).shape[axis]);
            if slope(&access.subscripts[axis], run) == 1 {
                let starts_inside = self.b.below(start, size);
                let start = self.b.select(starts_inside, start, size);
                let room = self.b.sub(size, start);
                let too_many = self.b.below(room, count);
                tests.push(self.b.not(too_many));
            } else {
                tests.extend([(count, most), (start, size), (end, size)].map(|(a, b)| self.b.below(a, b)));
            }
        }
        tests.sort_unstable();
        tests.dedup();
        let inside = tests[1..].iter().fold(tests[0], |all, &test| self.b.and(all, test));
        let vars: Vec<Var> = changed.into_iter().map(Var::Reg).collect();
        let unchecked = |this: &mut Self| {
            this.tested = testable;
            emit(this);
            this.tested.clear();
        };
        self.either(inside, Scope::Cold, &vars, unchecked, &emit);
    }
}
