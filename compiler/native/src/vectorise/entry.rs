//! Emits a loop's [entry test](EntryTest), and the loop twice: without the checks that the test replaces, and with them
//! for the run that is going to fail.

use super::Vectoriser;
use super::loops::Run;
use super::value::{Val, Var};
use crate::ir::{Scope, Value};
use lanevm_isa::analysis::outer_writes;
use lanevm_isa::{Op, StmtId};
use lanevm_schedule::EntryTest;

/// Within these limits a subscript cannot wrap between a loop's first iteration and its last: if its slope is a small
/// constant, and if it is only known as the loop starts.
const MAX_TRIPS: i64 = 1 << 44;
const MAX_UNKNOWN: i64 = 1 << 31;

impl<'a> Vectoriser<'a> {
    /// The subscripts of an access that are still to be checked where they are used, a bit for each.
    pub(super) fn checked(&self, stmt: StmtId) -> u8 {
        let tested = &self.nest.tested[self.nest.tested.partition_point(|tested| tested.0 < stmt)..];
        let tested = tested.iter().take_while(|tested| tested.0 == stmt);
        tested.fold(self.plan.of_access(stmt).checked, |checked, tested| checked & !(1 << tested.1))
    }

    /// Whether a tested subscript moves with the loop's index, so that the loop is no longer than a buffer.
    pub(super) fn is_bounded_by_memory(&self) -> bool {
        self.nest.tested.iter().any(|tested| tested.2.is_some_and(|slope| slope != 0))
    }

    /// Each tested subscript's value in `iteration`, and its size.
    fn subscripts_in(&mut self, run: Run<'a>, test: &EntryTest, iteration: Value) -> Vec<[Value; 2]> {
        self.set_index(run, Val::Uniform(iteration));
        let (mut found, mut wanted) = (Vec::new(), test.subscripts.iter().peekable());
        for stmt in &run.looped.body {
            if test.steps.binary_search(&stmt.id).is_ok() {
                self.statement(stmt);
            }
            while let Some((&(_, axis, _), access)) = wanted.next_if(|next| next.0 == stmt.id).zip(stmt.access()) {
                let subscript = self.index(&access.subscripts[axis]);
                found.push([self.scalar(subscript), self.extent(self.plan.layout(access.buf).shape[axis])]);
            }
        }
        found
    }

    /// Runs iterations `0..count` through `emit`.
    pub(super) fn with_range_tested(&mut self, run: Run<'a>, count: Value, emit: impl Fn(&mut Self)) {
        let is_outermost = self.lanes.count() == 1 && self.nest.tested.is_empty();
        let Some(test) = self.plan.of_loop(run.stmt.id).entry_test.as_ref().filter(|_| is_outermost) else {
            return emit(self);
        };
        let iterations = [self.b.word(0), self.b.word(1), self.b.with(Op::Sub, count, 1)];
        let [firsts, seconds, lasts] = iterations.map(|iteration| self.subscripts_in(run, test, iteration));
        let mut tests = Vec::new();
        for (position, &(_, _, slope)) in test.subscripts.iter().enumerate() {
            let ([start, size], end) = (firsts[position], lasts[position][0]);
            if slope == Some(1) {
                let starts_inside = self.b.below(start, size);
                let start = self.b.select(starts_inside, start, size);
                let room = self.b.sub(size, start);
                let too_many = self.b.below(room, count);
                tests.push(self.b.not(too_many));
                continue;
            } else if slope.is_none() {
                let slope = self.b.sub(seconds[position][0], start);
                let (shifted, limit) = (self.b.with(Op::Add, slope, MAX_UNKNOWN / 2), self.b.word(MAX_UNKNOWN));
                tests.push(self.b.below(shifted, limit));
            }
            let most = self.b.word(if slope.is_some() { MAX_TRIPS } else { MAX_UNKNOWN });
            tests.extend([(count, most), (start, size), (end, size)].map(|(a, b)| self.b.below(a, b)));
        }
        tests.sort_unstable();
        tests.dedup();
        let inside = tests[1..].iter().fold(tests[0], |all, &test| self.b.and(all, test));
        let vars: Vec<Var> = outer_writes(run.stmt).into_iter().map(Var::Reg).collect();
        let unchecked = |this: &mut Self| {
            this.nest.tested = &test.subscripts;
            emit(this);
            this.nest.tested = &[];
        };
        // The run that is going to fail needs no vectors, which would take as long to compile as those of the other.
        let has_scalar_form = self.plan.of_loop(run.stmt.id).shape.is_some_and(|shape| shape.least_trips > 0);
        let zero = self.b.word(0);
        let checked =
            |this: &mut Self| if has_scalar_form { this.polled(run, [zero, count], &[], 1) } else { emit(this) };
        self.either(inside, Scope::Cold, &vars, unchecked, checked);
    }
}
