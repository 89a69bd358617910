//! Branches, loops and jumps.

use super::form::common_type;
use super::join::{Choice, Edge, Join, Mark, Values};
use super::lengths::length_in;
use super::number::Number;
use super::{Builder, Cursor, FALSE, PROLOGUE, TRUE, integer};
use crate::parse::fault::{Fault, Outcome};
use crate::parse::object::{Item, Object};
use crate::routine::Step;
use lanevm_isa::{Index, Loop, MAX_NESTING, Op, Operand, Reg, RegisterKind, StmtKind, Type};
use std::rc::Rc;

/// The most times that a loop's body is built before its variables have settled on their forms.
const MAX_ATTEMPTS: usize = 24;

/// The most instructions that are computed needlessly, to save a branch in a condition.
const MAX_SPECULATED: usize = 16;

/// A block that has been written, but not yet put anywhere.
pub struct Arm {
    pub(super) block: usize,
    cursor: Cursor,
}

/// Where writing goes on after a block.
pub struct Outer(Cursor);

/// The header of a counting loop.
struct Counter {
    header: Loop,
    /// The Python `int` that it counts.
    index: Item,
}

/// A loop whose body is being built.
pub struct Repeat {
    mark: Mark,
    /// The block before the loop that will declare its slots and carries.
    declarations: usize,
    entry: Vec<Edge>,
    /// The values that earlier attempts brought back to the head, and that it did not take.
    earlier: Vec<Values>,
    attempts: usize,
    /// From the outside in. With none, the loop runs until it is left.
    counters: Vec<Counter>,
    join: Option<Join>,
}

impl Builder {
    pub(super) fn new_block(&mut self) -> usize {
        self.routine.blocks.push(Vec::new());
        self.routine.blocks.len() - 1
    }

    /// Starts a block. No array is pending.
    pub fn open(&mut self) -> Outer {
        let named = self.cursor.named[self.cursor.named.len().saturating_sub(64)..].to_vec();
        let Cursor { loops, repeats, .. } = self.cursor;
        let cursor = Cursor { block: self.new_block(), loops, repeats, named, ..Cursor::default() };
        Outer(std::mem::replace(&mut self.cursor, cursor))
    }

    /// Starts a block that will run before the function, and after all such blocks that are closed before it.
    pub fn open_prologue(&mut self) -> Outer {
        let cursor = Cursor { block: self.new_block(), ..Cursor::default() };
        Outer(std::mem::replace(&mut self.cursor, cursor))
    }

    pub fn close_prologue(&mut self, outer: Outer) {
        let block = self.close(outer).block;
        if !self.routine.blocks[block].is_empty() {
            self.routine.blocks[PROLOGUE].push(Step::Inline(block));
        }
    }

    pub fn close(&mut self, outer: Outer) -> Arm {
        let cursor = std::mem::replace(&mut self.cursor, outer.0);
        self.examined.clear();
        Arm { block: cursor.block, cursor }
    }

    /// Puts what `write` writes in a block of its own, at whose end its buffers go out of scope.
    pub(super) fn scoped(&mut self, write: impl FnOnce(&mut Builder) -> Outcome) -> Outcome {
        let inner = self.new_block();
        let outer = std::mem::replace(&mut self.cursor.block, inner);
        let written = write(self);
        self.cursor.block = outer;
        self.nest_if(TRUE, vec![inner]);
        written
    }

    /// Runs the checks that `write` writes only if `condition` holds. They may not always fail.
    pub(super) fn check_if(&mut self, condition: Operand, write: impl FnOnce(&mut Builder) -> Outcome) -> Outcome {
        if let Operand::Literal(truth) = condition {
            return if truth.bits() == 0 { Ok(()) } else { write(self) };
        }
        let outer = self.open();
        let written = write(self);
        let block = self.close(outer).block;
        self.nest_if(condition, vec![block]);
        written
    }

    fn nest_if(&mut self, condition: Operand, blocks: Vec<usize>) {
        self.step(Step::Nest(
            self.statement(StmtKind::If { condition, then: Vec::new(), otherwise: Vec::new() }),
            blocks,
        ));
    }

    /// Runs the first of `arms` whose test holds, or else the last, which has none.
    pub(super) fn switch(&mut self, tests: &[Operand], arms: &[Arm]) {
        let outer = self.cursor.block;
        for (&test, arm) in tests.iter().zip(arms) {
            let rest = self.new_block();
            self.nest_if(test, vec![arm.block, rest]);
            self.cursor.block = rest;
        }
        self.step(Step::Inline(arms[tests.len()].block));
        self.cursor.block = outer;
    }

    /// A branch of which no arm but `survivor` reaches its end. That one follows the branch, with all its variables.
    pub fn branch_aside(&mut self, tests: &[Operand], mut arms: Vec<Arm>, survivor: Option<usize>) -> Outcome {
        let empty = Arm { block: self.new_block(), cursor: Cursor::default() };
        let survivor = survivor.map(|at| std::mem::replace(&mut arms[at], empty));
        self.switch(tests, &arms);
        let Arm { block, cursor } = survivor.ok_or_else(Fault::end)?;
        self.step(Step::Inline(block));
        self.cursor = Cursor { block: self.cursor.block, loops: self.cursor.loops, ..cursor };
        Ok(())
    }

    /// A branch whose arms end with these values, unless they never do. Gives the values after it.
    pub fn branch(&mut self, mark: &Mark, tests: &[Operand], ends: Vec<(Arm, Option<Values>)>) -> Outcome<Values> {
        let (mut arms, mut edges) = (Vec::new(), Vec::new());
        for (arm, values) in ends {
            let outer = Outer(std::mem::replace(&mut self.cursor, arm.cursor));
            values.map(|values| self.edges(values, &mut edges)).transpose()?;
            arms.push(self.close(outer));
        }
        let join = self.meet(mark, edges)?;
        self.step(Step::Inline(join.declarations));
        self.switch(tests, &arms);
        self.enter(&join)
    }

    /// The number of instructions in `block`, if all are cheap and none can fail.
    fn cheap_work(&self, block: usize) -> Option<usize> {
        let work = |step: &Step| match step {
            Step::Statement(stmt) if let StmtKind::Compute { op, .. } = stmt.kind => {
                (!op.is_math() && !matches!(op, Op::Div | Op::Rem)).then_some(1)
            }
            Step::Inline(inner) => self.cheap_work(*inner),
            _ => None,
        };
        self.routine.blocks[block].iter().map(work).sum()
    }

    /// `first and second` if `is_and`, or else `first or second`, where `arm` computes the second, unless it never ends.
    pub fn short_circuit(&mut self, is_and: bool, first: Operand, arm: Arm, second: Option<Operand>) -> Operand {
        if let Some(second) = second.filter(|_| self.cheap_work(arm.block).is_some_and(|work| work <= MAX_SPECULATED)) {
            self.step(Step::Inline(arm.block));
            return self.compute(if is_and { Op::And } else { Op::Or }, &[first, second]);
        }
        let (slot, empty) = (self.register(Type::Bool), self.new_block());
        self.assign(slot, first);
        let outer = std::mem::replace(&mut self.cursor.block, arm.block);
        second.into_iter().for_each(|second| self.assign(slot, second));
        self.cursor.block = outer;
        self.nest_if(first, if is_and { vec![arm.block] } else { vec![empty, arm.block] });
        slot.into()
    }

    /// Python's `min` or `max` of two numbers: `second` if `is_beyond` holds, and otherwise `first`.
    pub fn extreme(&mut self, op: Op, is_beyond: Operand, first: &Item, second: &Item) -> Outcome<Item> {
        if let Operand::Literal(truth) = is_beyond {
            return Ok(if truth.bits() == 0 { first } else { second }.clone());
        }
        let kinds: Option<Vec<_>> = [first, second].into_iter().map(|item| self.kind(item)).collect();
        let Some(ty) = kinds.and_then(|kinds| common_type(&kinds)).filter(|&ty| ty != Type::U64) else {
            let selector = self.convert(is_beyond, Type::I64);
            let Operand::Reg(selector) = selector else { unreachable!("the condition is a register") };
            return Ok(
                self.item(Object::Choice(Choice { selector, options: vec![first.clone(), second.clone()] }.into()))
            );
        };
        let (a, b) = (self.number(first)?, self.number(second)?);
        let [x, y] = [&a, &b].map(|own| self.convert(own.value, ty));
        let value = if ty.is_integer() { self.compute(op, &[x, y]) } else { self.compute(Op::Sel, &[is_beyond, y, x]) };
        let is_python = self.compute(Op::Sel, &[is_beyond, b.is_python, a.is_python]);
        if is_python != FALSE && ty.limits().is_none() {
            [&a, &b]
                .into_iter()
                .for_each(|own| self.merged.note(value, &[(own.value, own.ty)], super::Whole::Sometimes));
        }
        if is_python != FALSE {
            self.drift.note(value, &[a.value, b.value], false);
        }
        let (Some(x), Some(y), Operand::Reg(reg)) = (&a.dim, &b.dim, value) else {
            return Ok(self.value(self.fresh(value, is_python)));
        };
        let naturals = [x, y].into_iter().filter(|dim| self.is_natural(dim)).count();
        let formula = if op == Op::Min { x.as_ref().least(y.as_ref()) } else { x.as_ref().greatest(y.as_ref()) };
        // The later operand is usually the limit, as in `min(i + 1, n - 1)`.
        let limit = Some(if self.is_fixed(x) { x } else { y }.clone());
        self.ranges.insert(reg, if op == Op::Min { [None, limit] } else { [limit, None] });
        let reach = [&a, &b].into_iter().filter(|own| own.is_python != FALSE).map(|own| own.reach).fold(0.0, f64::max);
        let number =
            self.whole(value, Some(crate::Dim::from_formula(formula)), naturals > usize::from(op == Op::Min), reach);
        Ok(self.value(Number { is_python, ..number }))
    }

    /// The number of loops that are open.
    pub fn depth(&self) -> usize {
        self.cursor.loops
    }

    /// Where `condition` holds: ends the iteration of the loop that is open at `depth`, and that loop too if it `leaves`.
    pub fn jump(&mut self, condition: Operand, depth: usize, leaves: bool) -> Outcome {
        let loops = (self.cursor.loops - depth) as u8;
        if condition != FALSE {
            self.push(if leaves {
                StmtKind::Break { condition, loops }
            } else {
                StmtKind::Continue { condition, loops }
            });
        }
        if condition == TRUE { Err(Fault::end()) } else { Ok(()) }
    }

    fn open_loops(&mut self, loops: usize, repeats: bool) -> Outcome<Outer> {
        if self.cursor.loops + loops > MAX_NESTING {
            return Err(self.refuse(format!("loops and calls that return early nest more than {MAX_NESTING} deep")));
        }
        let outer = self.open();
        self.cursor.loops += loops;
        self.cursor.repeats += usize::from(repeats);
        Ok(outer)
    }

    /// Starts a block that may be left early, as a loop of one iteration.
    pub fn open_once(&mut self) -> Outcome<Outer> {
        self.open_loops(1, false)
    }

    pub fn place_once(&mut self, body: &Arm) {
        let index = self.routine.draft.add_register("once", Type::I64, RegisterKind::Index);
        let once =
            Loop { parallel: false, index, lo: 0.into(), hi: 1.into(), step: 1, step_factor: None, body: Vec::new() };
        self.step(Step::Nest(self.statement(StmtKind::Loop(once)), vec![body.block]));
    }

    /// Places a block that may be left early, and joins the `edges` that leave it.
    pub fn join_once(&mut self, mark: &Mark, body: &Arm, edges: Vec<Edge>) -> Outcome<Values> {
        let join = (!edges.is_empty()).then(|| self.meet(mark, edges)).transpose()?;
        join.iter().for_each(|join| self.step(Step::Inline(join.declarations)));
        self.place_once(body);
        self.enter(&join.ok_or_else(Fault::end)?)
    }

    /// Starts a loop over `range(start, stop, step)` for each of `ranges`, which carries variables that have these `values`.
    pub fn begin_loop(&mut self, ranges: &[[Item; 3]], is_parallel: bool, values: Values) -> Outcome<Repeat> {
        let bounds = ranges.iter().map(|range| self.bounds(range)).collect::<Outcome<Vec<_>>>()?;
        let mut mark = self.mark()?;
        for array in values
            .iter()
            .flatten()
            .filter_map(|own| if let Object::Array(array) = &own.item.object { Some(array) } else { None })
        {
            let is_local = array.storage.buffer().is_some_and(|buf| self.routine.draft[buf].kind.is_scoped());
            let is_alone = Rc::strong_count(array) == 1 && Rc::strong_count(&array.storage) == 1;
            mark.owned
                .extend((is_local && is_alone && array.storage.parent.is_none()).then(|| Rc::as_ptr(&array.storage)));
        }
        let counters = bounds.into_iter().map(|(numbers, header)| self.counter(numbers, header, is_parallel)).collect();
        let (mut entry, declarations) = (Vec::new(), self.new_block());
        self.step(Step::Inline(declarations));
        self.edges(values, &mut entry)?;
        Ok(Repeat { mark, declarations, entry, earlier: Vec::new(), attempts: 0, counters, join: None })
    }

    #[allow(clippy::type_complexity)]
    fn bounds(&mut self, [start, stop, step]: &[Item; 3]) -> Outcome<([Number; 3], ([Index; 2], i64, Option<Reg>))> {
        let numbers = [self.position(start)?, self.position(stop)?, self.position(step)?];
        let [start, stop, step] = numbers.each_ref().map(|own| own.dim.clone().expect("an i64 has a formula"));
        let (scale, factor) = match numbers[2].value {
            Operand::Literal(known) => (known.to_i128() as i64, None),
            Operand::Reg(_) => (1, Some(self.in_register(&step))),
        };
        let bounds = [self.index(&start), self.index(&stop)];
        Ok((numbers, (bounds, scale, factor)))
    }

    fn counter(
        &mut self,
        numbers: [Number; 3],
        ([lo, hi], step, step_factor): ([Index; 2], i64, Option<Reg>),
        parallel: bool,
    ) -> Counter {
        let index = self.routine.draft.add_register(super::UNNAMED, Type::I64, RegisterKind::Index);
        let [start, stop, stride] = numbers.each_ref().map(|own| own.dim.clone().expect("an i64 has a formula"));
        let range = match self.at_most(&0.into(), &stride) {
            Some(true) => [Some(start), Some(stop - 1)],
            Some(false) => [Some(stop + 1), Some(start)],
            None => [None, None],
        };
        let is_natural = range[0].as_ref().is_some_and(|least| self.is_natural(least));
        self.ranges.insert(index, range);
        let number = self.whole(
            index.into(),
            Some(length_in(index, is_natural)),
            is_natural,
            numbers[0].reach.max(numbers[1].reach),
        );
        let is_short =
            step_factor.is_none() && step.unsigned_abs() <= 256 && numbers[0].reach <= super::arithmetic::ANY_COUNT;
        let reach = if is_short { number.reach.min(super::arithmetic::ANY_COUNT) } else { number.reach };
        let header = Loop { parallel, index, lo, hi, step, step_factor, body: Vec::new() };
        Counter { header, index: self.value(Number { reach, ..number }) }
    }

    /// Starts an attempt at the body. Gives the variables at its head.
    pub fn begin_body(&mut self, repeat: &mut Repeat) -> Outcome<(Outer, Values)> {
        repeat.attempts += 1;
        if repeat.attempts > MAX_ATTEMPTS {
            return Err(self.refuse(
                "a variable of this loop changes its type, its rank or its length as a tuple in every iteration",
            ));
        }
        let samples: Vec<&Values> = repeat.entry.iter().map(|edge| &edge.values).chain(&repeat.earlier).collect();
        let join = self.join(&repeat.mark, &samples, true)?;
        let outer = self.open_loops(repeat.counters.len().max(1), true)?;
        Ok((outer, self.enter(repeat.join.insert(join))?))
    }

    /// Ends an attempt whose `edges` lead back to the head or out of the loop. If the head takes them all, the loop is
    /// written, and this gives the variables after it.
    pub fn end_body(&mut self, repeat: &mut Repeat, outer: Outer, edges: Vec<Edge>) -> Outcome<Option<Values>> {
        let (mut body, join) = (self.close(outer).block, repeat.join.take().expect("an attempt has begun"));
        let ways = repeat.entry.iter().chain(&edges);
        let transfers =
            ways.map(|edge| self.transfer(&repeat.mark, &join, &edge.values)).collect::<Outcome<Option<Vec<_>>>>()?;
        let Some(transfers) = transfers else {
            repeat.earlier.extend(edges.into_iter().map(|edge| edge.values));
            return Ok(None);
        };
        self.routine.blocks[repeat.declarations].push(Step::Inline(join.declarations));
        for (edge, transfer) in repeat.entry.drain(..).chain(edges).zip(transfers) {
            self.patch(&join, edge, transfer)?;
        }
        let endless = repeat.counters.is_empty().then(|| StmtKind::While { condition: TRUE, body: Vec::new() });
        for header in repeat.counters.drain(..).rev().map(|counter| StmtKind::Loop(counter.header)).chain(endless) {
            let nest = Step::Nest(self.statement(header), vec![body]);
            body = self.new_block();
            self.routine.blocks[body].push(nest);
        }
        self.step(Step::Inline(body));
        self.enter(&join).map(Some)
    }

    /// The member of `options` at `position`, which is in range. Constants of one type are read from a table.
    pub fn pick(&mut self, options: &[Item], position: &crate::Dim) -> Outcome<Item> {
        let types: Option<Vec<Type>> = options
            .iter()
            .map(|own| matches!(own.object, Object::Tensor(_)).then(|| Some(self.kind(own)?.ty))?)
            .collect();
        let widths: Vec<Option<usize>> = options.iter().map(|own| own.items().map(<[Item]>::len)).collect();
        if let Some(known) = position.size().or((options.len() == 1).then_some(0)) {
            return options.get(known).cloned().ok_or_else(Fault::end);
        } else if let Some(&Some(width)) = widths.first().filter(|first| widths.iter().all(|own| own == *first)) {
            let column =
                |at: usize| options.iter().filter_map(|own| own.items()?.get(at).cloned()).collect::<Vec<Item>>();
            let members = (0..width).map(|at| self.pick(&column(at), position)).collect::<Outcome<_>>()?;
            return options[0].with_parts(members);
        } else if options.is_empty() {
            return Err(Fault::end());
        } else if !types.is_some_and(|types| types.iter().all(|&ty| ty == types[0] && ty != Type::U64)) {
            let choice = Choice { selector: self.in_register(position), options: options.to_vec() };
            return Ok(self.item(Object::Choice(choice.into())));
        }
        let table = self.adopt(Item::sequence(options.to_vec(), false, self.span.clone())?.tensor()?)?;
        let Object::Array(table) = &table.object else { unreachable!("a list of numbers is an array") };
        self.make_constant(table);
        let key = self.length(position);
        let selection = self.select(table, &key)?;
        let element = self.read(&selection)?;
        self.python_number(&element)
    }

    /// Python's `range(start, stop, step)`, as its three integers.
    pub fn range(&mut self, parts: [&Item; 3]) -> Outcome<Vec<Item>> {
        let [start, stop, step] = parts.map(|part| self.position(part));
        let numbers = [start?, stop?, step?];
        let is_positive = numbers[2].dim.as_ref().is_some_and(|step| self.is_natural(&(step - 1)));
        let moves = if is_positive { TRUE } else { self.compute(Op::Ne, &[numbers[2].value, integer(0)]) };
        self.require(moves, "ValueError: the step of a range cannot be 0")?;
        Ok(numbers.into_iter().map(|number| self.value(number)).collect())
    }
}

impl Repeat {
    /// The indices of the loops, from the outside in.
    pub fn indices(&self) -> Vec<Item> {
        self.counters.iter().map(|counter| counter.index.clone()).collect()
    }
}
