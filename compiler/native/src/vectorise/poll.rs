//! Looks at the flags that stop a launch: often enough that it stops soon, and seldom enough to cost nothing.

use super::fold::Fold;
use super::loops::Run;
use super::value::Var;
use super::{Vectoriser, prepend};
use crate::ir::{Inst, Scope, Ty, Value};
use crate::{Port, Status};
use lanevm_isa::analysis::{breaks, outer_writes};
use lanevm_isa::{Buf, Op, Size, Stmt, StmtKind, Type};
use lanevm_schedule::statement_cost;

/// A loop with no other inside it polls once in this many iterations. A power of two.
const PERIOD: u64 = 4096;

/// A loop around such loops polls once in this many passes, or sooner, when its statements have cost the next.
const OUTER_PERIOD: u64 = 64;
const OUTER_COST: f32 = 4096.0;

/// A loop this light that only sweeps a buffer, as over a sparse row, ends soon enough to poll at its end.
const MAX_SWEEP_COST: f32 = 8.0;

/// A nest that cannot cost more than this, a millisecond or so, leaves polling to the loop around it.
const MAX_BRIEF_COST: f32 = 4e6;

/// The bytes of a local that are cleared between two polls. A power of two.
const CLEARING_PERIOD: i64 = 1 << 20;

impl<'a> Vectoriser<'a> {
    fn only_sweeps(&self, run: Run<'a>) -> bool {
        self.plan.straight_cost(&run.looped.body).is_some_and(|cost| cost <= MAX_SWEEP_COST)
            && self.is_bounded_by_memory()
    }

    /// The most that `stmt` can cost, one lane at a time; or some number above [`MAX_BRIEF_COST`].
    fn most_cost(&self, stmt: &Stmt) -> f32 {
        let trips = match &stmt.kind {
            StmtKind::Loop(_) => self.plan.of_loop(stmt.id).most_trips as f32,
            StmtKind::Declare(buf) if self.plan.layout(*buf).clear => return self.most_elements(*buf),
            _ => 1.0,
        };
        if trips > MAX_BRIEF_COST {
            return trips;
        }
        let inside: f32 = stmt.blocks().flatten().map(|inner| self.most_cost(inner)).sum();
        statement_cost(self.code, stmt) + trips * (inside + 1.0).min(2.0 * MAX_BRIEF_COST)
    }

    /// The cost of the costliest way through `block` with one iteration of each loop, if those are all innermost ones.
    fn shallow_cost(&self, block: &[Stmt]) -> Option<f32> {
        let costs = block.iter().map(|stmt| match &stmt.kind {
            StmtKind::Loop(inner) => self.plan.straight_cost(&inner.body),
            StmtKind::If { then, otherwise, .. } => {
                Some(statement_cost(self.code, stmt) + self.shallow_cost(then)?.max(self.shallow_cost(otherwise)?))
            }
            _ => self.plan.straight_cost(std::slice::from_ref(stmt)),
        });
        costs.sum()
    }

    /// Runs iterations `from..to`, `group` at a time. A scalar loop with none inside it runs a period at a time, and polls
    /// in between, so that its iterations test nothing.
    pub(super) fn polled(&mut self, run: Run<'a>, [from, to]: [Value; 2], folds: &[Fold], group: u8) {
        let is_straight = self.plan.straight_cost(&run.looped.body).is_some() && !breaks(&run.looped.body);
        let is_long = self.plan.of_loop(run.stmt.id).most_trips > PERIOD && !self.only_sweeps(run);
        if self.lanes.vector.is_some() || !folds.is_empty() || !is_straight || !is_long {
            let is_tail = self.plan.of_loop(run.stmt.id).lanes.is_some();
            return self.counted(run, [from, to], folds, group, !(is_tail && is_straight));
        }
        let vars: Vec<Var> = outer_writes(run.stmt).into_iter().map(Var::Reg).collect();
        let initial = prepend(from, &self.gather(&vars));
        let open = self.b.begin_loop(&initial);
        self.scatter(&vars, &open.carried[1..]);
        let (start, period) = (open.carried[0], self.b.word(PERIOD as i64));
        let (left, next) = (self.b.sub(to, start), self.b.add(start, period));
        let more = self.b.below(period, left);
        let end = self.b.select(more, next, to);
        self.counted(run, [start, end], folds, group, false);
        let (again, values) = (self.b.ne(end, to), prepend(end, &self.gather(&vars)));
        let due = self.b.begin_if(again, Scope::Cold, &[]);
        self.stop_if_told();
        self.b.end_if(due, &[]);
        let last = self.b.end_loop(open, again, &values);
        self.scatter(&vars, &last[1..]);
    }

    /// Ends an iteration of `stride` lanes that leads to iteration `next`: stops if the launch has been told to.
    pub(super) fn poll(&mut self, run: Run<'a>, next: Value, stride: u64) {
        let trips = self.plan.of_loop(run.stmt.id).most_trips;
        let period = match self.plan.straight_cost(&run.looped.body) {
            Some(_) if self.only_sweeps(run) || trips <= PERIOD => return,
            None if trips <= stride || self.most_cost(run.stmt) <= MAX_BRIEF_COST => return,
            Some(_) => PERIOD,
            None if let Some(cost) = self.shallow_cost(&run.looped.body) => {
                let passes = ((OUTER_COST / cost) as u64).clamp(1, OUTER_PERIOD);
                (stride << passes.ilog2()).min(PERIOD)
            }
            None => stride,
        };
        let phase = self.b.with(Op::And, next, (period - stride) as i64);
        let due = self.b.with(Op::Eq, phase, 0);
        let open = self.b.begin_if(due, Scope::Cold, &[]);
        self.stop_if_told();
        let inner = self.plan.of_loop(run.stmt.id).lanes.is_none();
        if inner && self.lanes.mask.is_some() && self.lanes.vector.is_some_and(|vector| vector.can_fail) {
            let abandoned = self.only_failed_lanes_run();
            self.exit_if(abandoned);
        }
        self.b.end_if(open, &[]);
    }

    /// Polls after the iterations `from..to`, if they were many and did not.
    pub(super) fn poll_after(&mut self, run: Run<'a>, [from, to]: [Value; 2]) {
        if self.plan.of_loop(run.stmt.id).most_trips > PERIOD && self.only_sweeps(run) {
            let (count, period) = (self.b.sub(to, from), self.b.word(PERIOD as i64));
            let due = self.b.below(period, count);
            let open = self.b.begin_if(due, Scope::Cold, &[]);
            self.stop_if_told();
            self.b.end_if(open, &[]);
        }
    }

    /// Polls now and then while `local` is cleared, of which `done` bytes are.
    pub(super) fn poll_clearing(&mut self, local: Buf, done: Value) {
        if self.most_elements(local) > MAX_BRIEF_COST {
            let phase = self.b.with(Op::And, done, CLEARING_PERIOD - 1);
            let due = self.b.with(Op::Eq, phase, 0);
            let open = self.b.begin_if(due, Scope::Cold, &[]);
            self.stop_if_told();
            self.b.end_if(open, &[]);
        }
    }

    fn most_elements(&self, buf: Buf) -> f32 {
        let length = |size: &Size| if let Size::Literal(length) = size { *length as f32 } else { f32::MAX };
        self.code[buf].shape.iter().fold(1.0, |all, size| (all * length(size)).min(f32::MAX))
    }

    fn stop_if_told(&mut self) {
        let [first, second] = [0, 1].map(|flag| {
            let address = self.port(Port::StopFlag(flag), Ty::WORD);
            self.b.effect(Inst::Flag(address), Ty::scalar(Type::U8))
        });
        let either = self.b.or(first, second);
        let stop = self.b.with(Op::Ne, either, 0);
        self.b.return_if(stop, Status::Interrupted as u32, |_| {});
    }
}
