//! Checks that stay in the code: subscripts that no proof covers, `ASSERT` and `TRIM`.
//!
//! A launch must report the fault that running in order meets first, and a lower lane may fail at a later statement.
//! So a failed lane only marks itself and all above it as dead. They run on harmlessly, since the failed access is
//! skipped and lanes are independent, until the vector of iterations ends.

use super::Vectoriser;
use super::loops::Run;
use super::value::Val;
use crate::ir::{Address, Builder, Prim, Scope, Ty, Value};
use crate::{FaultRecord, Port, Status};
use lanevm_isa::{Buf, Index, Op, Operand, StmtId, Type};
use std::mem::offset_of;

/// With a lane stride up to this, a linear subscript cannot wrap between its first lane and its last.
const MAX_SAFE_STRIDE: u64 = 1 << 32;

/// A subscript, and the size that it must be below.
#[derive(Clone, Copy)]
pub(super) struct Bounded {
    pub axis: u8,
    pub subscript: Val,
    pub size: Value,
}

fn record(b: &mut Builder, site: usize, [value, size]: [Value; 2]) {
    let site = b.word(site as i64);
    b.store(Address::at(b.context(), offset_of!(FaultRecord, site) as i32), site);
    b.store(Address::at(b.context(), offset_of!(FaultRecord, value) as i32), value);
    b.store(Address::at(b.context(), offset_of!(FaultRecord, size) as i32), size);
}

impl Vectoriser<'_> {
    fn alive_address(&self) -> Address {
        Address::at(self.b.context(), offset_of!(FaultRecord, alive) as i32)
    }

    pub(super) fn revive_lanes(&mut self) {
        let all = self.b.word(-1);
        self.b.store(self.alive_address(), all);
    }

    pub(super) fn stop_if_a_lane_failed(&mut self) {
        if self.lanes.vector.is_some_and(|vector| vector.can_fail) {
            let alive = self.b.load(self.alive_address(), Ty::WORD);
            let failed = self.b.with(Op::Ne, alive, -1);
            self.b.return_if(failed, Status::Fault as u32, |_| {});
        }
    }

    /// The lanes of `lanes` that are not dead.
    fn living(&mut self, lanes: Value) -> Value {
        let alive = self.b.load(self.alive_address(), Ty::WORD);
        self.b.and(lanes, alive)
    }

    /// Whether all running lanes are dead. Those must not keep a loop going, since they compute on nonsense.
    pub(super) fn only_failed_lanes_run(&mut self) -> Value {
        let running = self.running();
        let living = self.living(running);
        self.b.with(Op::Eq, living, 0)
    }

    /// Whether all running lanes that have iterations from `next` on are dead.
    pub(super) fn only_failed_lanes_left(&mut self, run: Run, next: Value) -> Value {
        let outer = self.lanes.mask;
        if let Some(trips) = run.ragged {
            let numbers = self.spread(Val::Uniform(next));
            self.lanes.mask = Some(self.b.below(numbers, trips));
        }
        let abandoned = self.only_failed_lanes_run();
        self.lanes.mask = outer;
        abandoned
    }

    /// All running lanes fail if the scalar `failed` is true, and there is no mask. `given` is a subscript and its size.
    pub(super) fn fail_if(&mut self, failed: Value, stmt: StmtId, axis: u8, given: [Value; 2]) {
        if self.b.is_refuted(failed) {
            return;
        }
        let site = self.interface.site(stmt, axis);
        let open = self.lanes.predicate.map(|_| self.b.begin_if(failed, Scope::Cold, &[]));
        self.b.return_if(self.lanes.predicate.unwrap_or(failed), Status::Fault as u32, |b| record(b, site, given));
        open.into_iter().for_each(|open| drop(self.b.end_if(open, &[])));
    }

    /// The lanes in the set `failed` fail, each with its own subscript and size.
    pub(super) fn fail_lanes(&mut self, failed: Value, stmt: StmtId, axis: u8, given: [Val; 2]) {
        let (site, failed) = (self.interface.site(stmt, axis), self.living(failed));
        let any = self.b.with(Op::Ne, failed, 0);
        let open = self.b.begin_if(any, Scope::Cold, &[]);
        let lane = self.b.prim(Prim::TrailingZeros, Ty::WORD, &[failed]);
        let given = given.map(|value| match value {
            Val::Uniform(value) => value,
            Val::Linear { base, stride } => self.b.compute(Op::Fma, &[lane, stride, base]),
            Val::Varying(vector) => self.with_scratch(&[self.b.ty(vector).bytes()], |this, places| {
                this.b.store(places[0], vector);
                this.load_lane(places[0], this.b.ty(vector), lane)
            }),
        });
        record(&mut self.b, site, given);
        let (less, others) = (self.b.with(Op::Sub, failed, 1), self.b.not(failed));
        let lower = self.b.and(less, others);
        self.b.store(self.alive_address(), lower);
        let none = self.b.with(Op::Eq, lower, 0);
        self.b.return_if(none, Status::Fault as u32, |_| {});
        self.b.end_if(open, &[]);
    }

    pub(super) fn outside(&mut self, subscript: Value, size: Value) -> Value {
        let size = self.b.splat(size, self.b.ty(subscript));
        let inside = self.b.below(subscript, size);
        self.b.not(inside)
    }

    /// A quick scalar test that is true at least whenever any running lane is out of range.
    pub(super) fn suspect(&mut self, Bounded { subscript, size, .. }: Bounded) -> Value {
        let small = |stride| self.b.as_word(stride).filter(|stride| stride.unsigned_abs() <= MAX_SAFE_STRIDE);
        let outside = match subscript {
            Val::Uniform(subscript) => self.outside(subscript, size),
            Val::Linear { base, stride } if let Some(stride) = small(stride) => {
                let last = self.b.with(Op::Add, base, stride * (i64::from(self.lanes.count()) - 1));
                let ends = [base, last].map(|end| self.outside(end, size));
                self.b.or(ends[0], ends[1])
            }
            Val::Varying(vector) if let Some(narrow) = self.narrow_source(vector) => {
                let narrow = self.b.convert(narrow, Type::I32);
                let size = self.b.with(Op::Min, size, i32::MAX.into());
                let size = self.b.convert(size, Type::I32);
                self.outside(narrow, size)
            }
            _ => {
                let vector = self.spread(subscript);
                self.outside(vector, size)
            }
        };
        // A lane that is off often holds no subscript at all, as at the leaf of a tree.
        let running = self.lanes.mask.filter(|_| self.b.ty(outside).lanes > 1);
        let running = running.map(|mask| self.b.resize(mask, self.b.ty(outside)));
        let outside = running.map_or(outside, |running| self.b.and(outside, running));
        self.b.any(outside)
    }

    /// Checks subscripts in order. If some lanes may go on after failing, returns the running lanes that passed.
    pub(super) fn check(&mut self, stmt: StmtId, subscripts: &[Bounded]) -> Option<Value> {
        if subscripts.is_empty() {
            return None;
        } else if self.lanes.mask.is_none() && subscripts.iter().all(|each| matches!(each.subscript, Val::Uniform(_))) {
            for &each in subscripts {
                let failed = self.suspect(each);
                self.fail_if(failed, stmt, each.axis, [self.scalar(each.subscript), each.size]);
            }
            return None;
        }
        let tests: Vec<Value> = subscripts.iter().map(|&each| self.suspect(each)).collect();
        let suspect = tests[1..].iter().fold(tests[0], |any, &test| self.b.or(any, test));
        let mut passed = self.running();
        let open = self.b.begin_if(suspect, Scope::Cold, &[passed]);
        for &Bounded { axis, subscript, size } in subscripts {
            let vector = self.spread(subscript);
            let outside = self.outside(vector, size);
            let outside = self.b.bits(outside);
            let failed = self.b.and(passed, outside);
            self.fail_lanes(failed, stmt, axis, [subscript, Val::Uniform(size)]);
            passed = self.b.xor(passed, failed);
        }
        Some(self.b.end_if(open, &[passed])[0])
    }

    pub(super) fn assert(&mut self, stmt: StmtId, condition: Operand) {
        let (condition, zero) = (self.operand(condition), self.b.word(0));
        match self.apply(Op::Not, Type::Bool, &[condition]) {
            Val::Uniform(failed) if self.lanes.mask.is_none() => self.fail_if(failed, stmt, 0, [zero; 2]),
            failed => {
                let (failed, running) = (self.spread(failed), self.running());
                let failed = self.b.bits(failed);
                let failed = self.b.and(failed, running);
                self.fail_lanes(failed, stmt, 0, [Val::Uniform(zero); 2]);
            }
        }
    }

    /// A loop with a `TRIM` runs in order, so this is always scalar.
    pub(super) fn trim(&mut self, stmt: StmtId, buf: Buf, len: &Index) {
        let (layout, len) = (self.plan.layout(buf), self.index(len));
        let (len, size) = (self.scalar(len), self.extent(layout.shape[0]));
        let failed = self.b.below(size, len);
        self.fail_if(failed, stmt, 0, [len, size]);
        if let Some(reg) = layout.trimmed {
            let word = self.port(Port::Word(reg), Ty::WORD);
            self.b.store(Address::at(word, 0), len);
        }
    }
}
