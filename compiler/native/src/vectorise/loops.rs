//! Loops. Each counts its iteration number up from 0, as an unsigned word, so no bounds can overflow it.

use super::fold::Fold;
use super::value::{Val, Var};
use super::{Enclosing, Vectoriser, prepend};
use crate::ir::{Address, Inst, Scope, Ty, Value};
use crate::{Port, Status};
use lanevm_isa::analysis::{breaks, outer_writes, statement_cost};
use lanevm_isa::{Loop, Op, Reg, Stmt, StmtKind, Type};

/// Constant loops up to this long, and this costly in all, are unrolled: a 5x5 stencil is, a 7x7 one keeps a loop.
const MAX_UNROLLED_TRIPS: u64 = 8;
const MAX_UNROLLED_COST: f32 = 128.0;

/// Up to this cost, counting and branching are a good part of an iteration under whole vectors, as in a matmul tile.
const MAX_GROUPED_COST: f32 = 24.0;

/// The iterations that run together in such a loop, or in one that loads tiles: 16 bytes of 4-byte elements.
const GROUP: u8 = 4;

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
    /// The cost of `block`, unless it holds a loop that stays a loop.
    pub(super) fn cost(&self, block: &[Stmt]) -> Option<f32> {
        let costs = block.iter().map(|stmt| match &stmt.kind {
            StmtKind::Loop(looped) => self.unrolled(stmt, looped).map(|unrolled| unrolled.1),
            StmtKind::Declare(buf) if self.plan.layout(*buf).clear => None,
            _ => Some(statement_cost(self.code, stmt) + stmt.blocks().map(|b| self.cost(b)).sum::<Option<f32>>()?),
        });
        costs.sum()
    }

    /// The trips and total cost of a loop that is to be unrolled.
    fn unrolled(&self, stmt: &Stmt, looped: &Loop) -> Option<(u64, f32)> {
        let plan = self.plan.of_loop(stmt.id);
        let plain = plan.lanes.is_none() && plan.threading.is_none() && !self.levels.contains(&stmt.id);
        let trips = plan.trips.filter(|&trips| plain && trips <= MAX_UNROLLED_TRIPS && !breaks(&looped.body))?;
        // Even a free body counts, or nested empty loops would unroll without limit.
        let cost = trips as f32 * self.cost(&looped.body)?.max(1.0);
        (cost <= MAX_UNROLLED_COST).then_some((trips, cost))
    }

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
        let mut run = Run { stmt, looped, lo: self.index(&looped.lo), ragged: None };
        if let Some(level) = self.levels.iter().position(|&id| id == stmt.id) {
            let [from, to] = [Port::Start, Port::End].map(|port| self.port(port(level as u8), Ty::WORD));
            return self.whole_loop(run, from, to);
        } else if let Some((trips, _)) = self.unrolled(stmt, looped) {
            return self.unroll(run, trips);
        }
        let (zero, trips) = (self.b.word(0), self.trips(stmt, looped, run.lo));
        let mut end = match trips {
            Val::Uniform(trips) => trips,
            _ => {
                let (trips, none) = (self.spread(trips), self.spread(Val::Uniform(zero)));
                let trips = self.mask.map_or(trips, |mask| self.b.select(mask, trips, none));
                run.ragged = Some(trips);
                let unsigned = self.b.bitcast(trips, Type::U64);
                let longest = self.b.fold_lanes(Op::Max, unsigned);
                self.b.bitcast(longest, Type::I64)
            }
        };
        if let (Some(mask), None) = (self.mask, run.ragged) {
            let any = self.b.any(mask);
            end = self.b.select(any, end, zero);
        }
        if self.plan.of_loop(stmt.id).threading.is_some() && !self.threaded {
            self.nested_threaded(run, end);
        } else {
            self.with_range_tested(run, zero, end, |this| this.whole_loop(run, zero, end));
        }
    }

    /// A threaded loop inside a function: the runtime shares out a long one, and a short one runs in place.
    fn nested_threaded(&mut self, run: Run<'a>, trips: Value) {
        let (stmt, reduced) = (run.stmt, outer_writes(run.stmt));
        let vars: Vec<Var> = reduced.iter().map(|&reg| Var::Reg(reg)).collect();
        let least = self.port(Port::LeastSplit(stmt.id), Ty::WORD);
        let (short, before) = (self.b.below(trips, least), self.gather(&vars));
        let first = self.b.begin_either(short, &before);
        let zero = self.b.word(0);
        self.threaded = true;
        self.whole_loop(run, zero, trips);
        self.threaded = false;
        let results = self.gather(&vars);
        let second = self.b.begin_otherwise(first, Scope::Branch, &results);

        self.scatter(&vars, &before);
        let mut used = reduced.clone();
        stmt.walk(&mut |inner| used.extend(inner.reads().filter(|&reg| reg < stmt.first_new)));
        used.sort_unstable();
        used.dedup();
        used.retain(|&reg| self.vars.contains_key(&Var::Reg(reg)));
        used.into_iter().for_each(|reg| self.publish(reg));
        let call = [Port::Launcher, Port::LauncherData, Port::Nested(stmt.id)].map(|port| self.port(port, Ty::WORD));
        let outcome = self.b.effect(Inst::Call(call.into_iter().chain([trips]).collect()), Ty::WORD);
        let failed = self.b.with(Op::Ne, outcome, 0);
        self.b.return_if(failed, Status::NestedFailed as u32, |_| {});
        let results = reduced.iter().map(|&reg| {
            let word = self.port(Port::Word(reg), Ty::WORD);
            self.b.load(Address::at(word, 0), Ty::scalar(self.code[reg].ty))
        });
        let results: Vec<Value> = results.collect();
        let merged = self.b.end_if(second, &results);
        self.scatter(&vars, &merged);
    }

    /// Gives the loop's index its value in `iteration`.
    pub(super) fn set_index(&mut self, run: Run<'a>, iteration: Val) {
        let step = self.literal(run.looped.step);
        let offset = self.on_words(Op::Mul, iteration, step);
        let index = self.on_words(Op::Add, run.lo, offset);
        self.set(run.looped.index, index);
    }

    /// Runs iterations `from..to` one at a time, with the lanes of the enclosing code.
    pub(super) fn one_by_one(&mut self, run: Run<'a>, mut from: Value, to: Value, folds: &[Fold]) {
        let plain = run.ragged.is_none() && !breaks(&run.looped.body) && self.cost(&run.looped.body).is_some();
        let whole_vectors = self.lanes() > 1 && self.mask.is_none() && folds.is_empty();
        let light = whole_vectors && self.cost(&run.looped.body).is_some_and(|cost| cost <= MAX_GROUPED_COST);
        let long = self.plan.of_loop(run.stmt.id).most_trips > GROUP.into();
        if plain && long && (light || run.looped.body.iter().any(|stmt| self.loads_tile(stmt))) {
            let count = self.b.sub(to, from);
            let grouped = self.b.with(Op::And, count, -i64::from(GROUP));
            let end = self.b.add(from, grouped);
            self.counted(run, [from, end], folds, GROUP);
            from = end;
        }
        self.counted(run, [from, to], folds, 1);
    }

    /// A loop whose body holds `group` iterations, of which there are a whole number.
    fn counted(&mut self, run: Run<'a>, [from, to]: [Value; 2], folds: &[Fold], group: u8) {
        let mut regs: Vec<Reg> = outer_writes(run.stmt);
        regs.retain(|&reg| folds.iter().all(|fold| fold.reg != reg));
        let changed: Vec<Var> = regs.iter().map(|&reg| Var::Reg(reg)).collect();
        let divergent = run.ragged.is_some() || self.analysis().is_some_and(|lanes| lanes.is_divergent(run.stmt.id));
        let (outer, any) = ((self.mask, self.vector), self.b.below(from, to));
        self.only_if(any, &changed, |this| {
            let (depth, mut carried) = (this.enclosing.len(), changed.clone());
            if divergent {
                let all = this.b.constant(this.vector_type(Type::Bool), 1);
                this.write(Var::Inside(depth), this.mask.unwrap_or(all));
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
            this.enclosing.push(Enclosing { open: open.clone(), carried: carried.clone(), divergent: leaving });
            if divergent {
                this.mask = Some(this.read(Var::Inside(depth)));
            }
            if let (Some(trips), Some(vector)) = (run.ragged, &mut this.vector) {
                vector.overhang = true;
                let numbers = this.spread(Val::Uniform(number));
                let within = this.b.below(numbers, trips);
                let finished = this.b.not(within);
                this.leave_if(Val::Varying(finished));
            }
            for position in 0..group {
                let number = this.b.with(Op::Add, number, position.into());
                this.in_tile = (group > 1).then_some((&run.looped.body, position));
                this.folded_iteration(run, Val::Uniform(number), folds, |this, fold, value| {
                    this.fold_into_slot(fold, number, value)
                });
                this.in_tile = None;
            }
            let next = this.b.with(Op::Add, number, group.into());
            this.poll(run, next, group.into());
            this.enclosing.pop();
            let (again, values) = (this.b.below(next, to), this.gather(&carried));
            let last = this.b.end_loop(open, again, &prepend(next, &values));
            this.scatter(&carried, &last[1..]);
            this.poll_after(run, [from, to]);
            for &reg in regs.iter().filter(|_| divergent) {
                let [inside, now, taken] =
                    [Var::Inside(depth), Var::Reg(reg), Var::Taken(depth, reg)].map(|var| this.read(var));
                let merged = this.b.select(inside, now, taken);
                this.write(Var::Reg(reg), merged);
            }
        });
        (self.mask, self.vector) = outer;
    }
}
