//! Loops. Each counts its iteration number up from 0, as an unsigned word, so no bounds can overflow it.

use super::fold::Fold;
use super::value::{Val, Var};
use super::{Vectoriser, prepend};
use crate::ir::{Address, Inst, OpenLoop, Scope, Ty, Value};
use crate::{Port, Status};
use lanevm_isa::analysis::{breaks, outer_writes};
use lanevm_isa::{Loop, Op, Reg, Stmt, StmtId, Type};
use lanevm_schedule::{Formula, Unroll};

/// A larger threaded loop, such as a tiled product, is not compiled a second time for short runs. Any run of it takes far
/// longer than a call of the runtime.
const MAX_COPIED_STATEMENTS: usize = 120;

/// A loop that a `BREAK` may leave.
pub(super) struct Enclosing {
    pub open: OpenLoop,
    /// What it carries, after its iteration number.
    pub carried: Vec<Var>,
    /// If lanes leave at different times: the registers whose values they take with them.
    pub divergent: Option<Vec<Reg>>,
}

/// The loops around the code being emitted.
#[derive(Default)]
pub(super) struct Nest<'a> {
    /// In a threaded loop's function: that loop, and the inner ones whose ranges come through ports.
    pub levels: Vec<StmtId>,
    /// Whether the code is inside a threaded loop, here or in a function of its own.
    pub threaded: bool,
    pub enclosing: Vec<Enclosing>,
    /// The [subscripts](lanevm_schedule::EntryTest::subscripts) that were tested before the loop being emitted.
    pub tested: &'a [(StmtId, usize, Option<i64>)],
    /// In a loop body whose iterations run in groups: that body, and this iteration's position in its group.
    pub in_tile: Option<(&'a [Stmt], u8)>,
}

/// One run of a loop.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub stmt: &'a Stmt,
    pub looped: &'a Loop,
    /// The index in iteration 0.
    pub lo: Val,
    /// Each lane's number of iterations, if they may differ.
    pub ragged: Option<Value>,
}

impl<'a> Vectoriser<'a> {
    fn trips(&mut self, stmt: &Stmt, looped: &Loop, lo: Val) -> Val {
        if let Some(trips) = self.plan.of_loop(stmt.id).trips {
            return self.literal(trips as i64);
        }
        let hi = self.index(&looped.hi);
        let hi = self.on_words(Op::Max, hi, lo);
        let span = self.on_words(Op::Sub, hi, lo);
        if looped.step == 1 {
            return span;
        }
        let [span, step] = [span, self.literal(looped.step)].map(|word| self.apply(Op::Cvt, Type::U64, &[word]));
        let [whole, rest] = [Op::Div, Op::Rem].map(|op| self.apply(op, Type::U64, &[span, step]));
        let started = self.apply(Op::Cvt, Type::Bool, &[rest]);
        let [whole, started] = [whole, started].map(|part| self.apply(Op::Cvt, Type::I64, &[part]));
        self.on_words(Op::Add, whole, started)
    }

    pub(super) fn looped(&mut self, stmt: &'a Stmt, looped: &'a Loop) {
        let plan = self.plan.of_loop(stmt.id);
        let mut run = Run { stmt, looped, lo: self.index(&looped.lo), ragged: None };
        if let Some(level) = self.nest.levels.iter().position(|&id| id == stmt.id) {
            let [from, to] = [Port::Start, Port::End].map(|port| self.port(port(level as u8), Ty::WORD));
            return self.whole_loop(run, from, to);
        } else if let (Unroll::Whole(_), Some(trips)) = (plan.unroll, plan.trips) {
            return self.unroll(run, trips);
        } else if let (Unroll::Dot(_), Some(trips)) = (plan.unroll, plan.trips) {
            return self.dot_loop(run, trips as u8);
        }
        let (zero, trips) = (self.b.word(0), self.trips(stmt, looped, run.lo));
        let mut end = match trips {
            Val::Uniform(trips) => trips,
            _ => {
                let (trips, none) = (self.spread(trips), self.spread(Val::Uniform(zero)));
                let trips = self.lanes.mask.map_or(trips, |mask| self.b.select(mask, trips, none));
                run.ragged = Some(trips);
                let unsigned = self.b.bitcast(trips, Type::U64);
                let longest = self.b.fold_lanes(Op::Max, unsigned);
                self.b.bitcast(longest, Type::I64)
            }
        };
        if let (Some(mask), None) = (self.lanes.mask, run.ragged) {
            let any = self.b.any(mask);
            end = self.b.select(any, end, zero);
        }
        let in_full = |this: &mut Self| match plan.threading {
            Some(_) if !this.nest.threaded => this.nested_threaded(run, end),
            _ => this.with_range_tested(run, end, |this| this.whole_loop(run, zero, end)),
        };
        let Some(least) = plan.shape.map(|shape| shape.least_trips).filter(|&least| least > 1) else {
            return in_full(self);
        };
        let (least, vars) = (self.b.word(least.into()), Vec::from_iter(outer_writes(stmt).into_iter().map(Var::Reg)));
        let is_short = self.b.below(end, least);
        self.either(is_short, Scope::Branch, &vars, |this| this.counted(run, [zero, end], &[], 1, false), in_full);
    }

    /// A threaded loop inside a function: the runtime shares out a long one, and a short one runs in place.
    fn nested_threaded(&mut self, run: Run<'a>, trips: Value) {
        let (stmt, reduced, mut size) = (run.stmt, outer_writes(run.stmt), 0);
        let vars: Vec<Var> = reduced.iter().map(|&reg| Var::Reg(reg)).collect();
        stmt.walk(&mut |_| size += 1);
        if size > MAX_COPIED_STATEMENTS {
            let results = self.launch(stmt, &reduced, trips);
            return self.scatter(&vars, &results);
        }
        let least = self.port(Port::LeastSplit(stmt.id), Ty::WORD);
        let (mut short, before) = (self.b.below(trips, least), self.gather(&vars));
        // That count holds only if the inner loops are no longer than the launch has guessed.
        for (bounds, guess) in self.plan.of_loop(stmt.id).threading.iter().flat_map(|own| own.work.guesses()) {
            let [lo, hi] = bounds.each_ref().map(|bound| self.formula(bound));
            let span = self.b.sub(hi, lo);
            let is_brief = self.b.with(Op::Le, span, guess);
            short = self.b.and(short, is_brief);
        }
        let first = self.b.begin_either(short, &before);
        let zero = self.b.word(0);
        self.nest.threaded = true;
        self.with_range_tested(run, trips, |this| this.whole_loop(run, zero, trips));
        self.nest.threaded = false;
        let results = self.gather(&vars);
        let second = self.b.begin_otherwise(first, Scope::Branch, &results);

        self.scatter(&vars, &before);
        let results = self.launch(stmt, &reduced, trips);
        let merged = self.b.end_if(second, &results);
        self.scatter(&vars, &merged);
    }

    /// Has the runtime run a threaded loop, and gives the new values of the registers that it has `reduced` into.
    fn launch(&mut self, stmt: &Stmt, reduced: &[Reg], trips: Value) -> Vec<Value> {
        let mut used = reduced.to_vec();
        stmt.walk(&mut |inner| used.extend(inner.reads().filter(|&reg| reg < stmt.first_new)));
        used.sort_unstable();
        used.dedup();
        used.retain(|&reg| self.vars.contains_key(&Var::Reg(reg)));
        used.into_iter().for_each(|reg| self.publish(reg));
        let call = [Port::Launcher, Port::LauncherData, Port::Nested(stmt.id)].map(|port| self.port(port, Ty::WORD));
        let outcome = self.b.effect(Inst::Call(call.into_iter().chain([trips]).collect()), Ty::WORD);
        let failed = self.b.with(Op::Ne, outcome, 0);
        self.b.return_if(failed, Status::CallFailed as u32, |_| {});
        let results = reduced.iter().map(|&reg| {
            let word = self.port(Port::Word(reg), Ty::WORD);
            self.b.load(Address::at(word, 0), Ty::scalar(self.code[reg].ty))
        });
        results.collect()
    }

    fn formula(&mut self, formula: &Formula) -> Value {
        match formula {
            Formula::Literal(value) => self.b.word(*value),
            Formula::Reg(reg) => {
                let value = self.index(&(*reg).into());
                self.scalar(value)
            }
            Formula::Apply(op, sides) => {
                let sides = sides.each_ref().map(|side| self.formula(side));
                self.b.compute(*op, &sides)
            }
        }
    }

    /// Gives the loop's index its value in `iteration`.
    pub(super) fn set_index(&mut self, run: Run<'a>, iteration: Val) {
        let step = self.literal(run.looped.step);
        let offset = self.on_words(Op::Mul, iteration, step);
        let index = self.on_words(Op::Add, run.lo, offset);
        self.set(run.looped.index, index);
    }

    /// Runs iterations `from..to` one at a time, with the lanes of the enclosing code.
    pub(super) fn one_by_one(&mut self, run: Run<'a>, from: Value, to: Value, folds: &[Fold]) {
        if let Unroll::Groups(group) = self.plan.of_loop(run.stmt.id).unroll
            && run.ragged.is_none()
            && self.gains_from_groups(run, folds)
        {
            let count = self.b.sub(to, from);
            let grouped = self.b.with(Op::And, count, -i64::from(group));
            let end = self.b.add(from, grouped);
            self.polled(run, [from, end], folds, group);
            return self.counted(run, [end, to], folds, 1, false);
        }
        self.polled(run, [from, to], folds, 1);
    }

    /// The tail of a lane loop is short, and keeps its code short.
    fn gains_from_groups(&self, run: Run<'a>, folds: &[Fold]) -> bool {
        let is_whole = self.lanes.vector.is_none_or(|vector| vector.mask.lanes > 1) && self.lanes.mask.is_none();
        (is_whole && folds.is_empty()) || run.looped.body.iter().any(|stmt| self.loads_tile(stmt))
    }

    /// A loop whose body holds `group` iterations, of which there are a whole number. It `polls`, if it may be long.
    pub(super) fn counted(&mut self, run: Run<'a>, [from, to]: [Value; 2], folds: &[Fold], group: u8, polls: bool) {
        let mut regs: Vec<Reg> = outer_writes(run.stmt);
        regs.retain(|&reg| folds.iter().all(|fold| fold.reg != reg));
        let changed: Vec<Var> = regs.iter().map(|&reg| Var::Reg(reg)).collect();
        let divergent =
            run.ragged.is_some() || self.lanes.analysis().is_some_and(|lanes| lanes.is_divergent(run.stmt.id));
        let (outer, any) = ((self.lanes.mask, self.lanes.vector), self.b.below(from, to));
        self.only_if(any, &changed, |this| {
            let (depth, mut carried) = (this.nest.enclosing.len(), changed.clone());
            if divergent {
                let all = this.b.constant(this.vector_type(Type::Bool), 1);
                this.write(Var::Inside(depth), this.lanes.mask.unwrap_or(all));
                let taken: Vec<Var> = regs.iter().map(|&reg| Var::Taken(depth, reg)).collect();
                let values = this.gather(&changed);
                this.scatter(&taken, &values);
                carried.extend(taken.into_iter().chain([Var::Inside(depth)]));
            }
            let initial = prepend(from, &this.gather(&carried));
            let once = this.plan.of_loop(run.stmt.id).most_trips <= 1 && !divergent && !breaks(&run.looped.body);
            let open = this.b.begin_passes(once, &initial);
            let number = open.carried[0];
            this.scatter(&carried, &open.carried[1..]);
            let leaving = divergent.then(|| regs.clone());
            this.nest.enclosing.push(Enclosing { open: open.clone(), carried: carried.clone(), divergent: leaving });
            if divergent {
                this.lanes.mask = Some(this.read(Var::Inside(depth)));
            }
            if let (Some(trips), Some(vector)) = (run.ragged, &mut this.lanes.vector) {
                vector.overhang = true;
                let numbers = this.spread(Val::Uniform(number));
                let within = this.b.below(numbers, trips);
                let finished = this.b.not(within);
                this.leave_if(Val::Varying(finished));
            }
            for position in 0..group {
                let number = this.b.with(Op::Add, number, position.into());
                this.nest.in_tile = (group > 1).then_some((&run.looped.body, position));
                this.folded_iteration(run, Val::Uniform(number), folds, |this, fold, value| {
                    this.fold_into_slot(fold, number, value)
                });
                this.nest.in_tile = None;
            }
            let next = this.b.advance(number, group.into());
            if polls {
                this.poll(run, next, group.into());
            }
            this.nest.enclosing.pop();
            let (again, values) = (this.b.below(next, to), this.gather(&carried));
            let last = this.b.end_loop(open, again, &prepend(next, &values));
            this.scatter(&carried, &last[1..]);
            if polls {
                this.poll_after(run, [from, to]);
            }
            for &reg in regs.iter().filter(|_| divergent) {
                let [inside, now, taken] =
                    [Var::Inside(depth), Var::Reg(reg), Var::Taken(depth, reg)].map(|var| this.read(var));
                let merged = this.b.select(inside, now, taken);
                this.write(Var::Reg(reg), merged);
            }
        });
        (self.lanes.mask, self.lanes.vector) = outer;
    }
}
