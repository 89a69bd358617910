//! Branches, loops and returns, and the versions of code that a value of several kinds needs.

use super::{Early, OpenLoop, Walker};
use crate::Cause;
use crate::parse::build::{Binding, Choice, FALSE, TRUE, Values};
use crate::parse::fault::{Fault, Outcome};
use crate::parse::object::{Foreign, Item, Iteration, Object};
use crate::parse::syntax::{Action, Expression, Header, Statement, Term, Variables};
use lanevm_isa::{Op, Operand};
use std::rc::Rc;

/// The longest tuple for whose members a loop's body is written out.
const MAX_UNROLLED: usize = 32;

const UNROLLED_JUMP: &str = "this loop works on Python's objects, so its `break` and `continue` cannot depend on data; \
    put the rest of its body under an `if`, or loop over arrays";

fn contains(block: &[Statement], is_wanted: impl Fn(&Action) -> bool) -> bool {
    let mut found = false;
    block.iter().for_each(|statement| statement.walk(&mut |inner| found |= is_wanted(&inner.action)));
    found
}

/// Whether `block` has a `break` or a `continue` of the loop around it.
fn jumps(block: &[Statement]) -> bool {
    block.iter().any(|statement| match &statement.action {
        Action::Break | Action::Continue => true,
        Action::Loop { otherwise, .. } => jumps(otherwise),
        _ => statement.blocks().into_iter().any(jumps),
    })
}

/// The operands of `a and b`, or else the condition itself.
fn conjuncts<'e, 'a>(condition: &'e Expression<'a>) -> &'e [Expression<'a>] {
    if let Term::Logic { is_and: true, operands } = &condition.term {
        operands
    } else {
        std::slice::from_ref(condition)
    }
}

impl<'a> Walker<'a> {
    /// What `walk` gives, unless its code never reaches its end.
    ///
    /// That code may never run, so what Python would raise there becomes a failure of the launch.
    pub(super) fn reached<T>(&mut self, walk: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<Option<T>> {
        match walk(self) {
            Ok(value) => Ok(Some(value)),
            Err(fault) if fault.is_end => Ok(None),
            Err(fault) if fault.error.cause == Cause::Spelling => Err(fault),
            Err(fault) => {
                self.at(&fault.span);
                let message = self.b.spelt(&fault.error.message);
                let is_titled =
                    fault.exception.is_some() || message.split(':').next().is_some_and(|own| own.ends_with("Error"));
                let title = if is_titled || fault.error.cause != Cause::Type || self.hosting.is_none() {
                    ""
                } else {
                    "TypeError: "
                };
                _ = self.b.require(FALSE, &format!("{title}{message}"));
                Ok(None)
            }
        }
    }

    /// Runs the first arm whose test holds, or else the last, and joins the `variables` and the arms' values.
    fn branch(
        &mut self,
        tests: &[Operand],
        variables: &[usize],
        mut arm: impl FnMut(&mut Self, usize) -> Outcome<Option<Item>>,
    ) -> Outcome<Option<Item>> {
        let (mark, place) = (self.b.mark()?, self.b.span.clone());
        let (before, mut ends) = (self.frame().variables.clone(), Vec::new());
        self.frame().nesting += 1;
        for position in 0..=tests.len() {
            self.frame().variables.clone_from(&before);
            let outer = self.b.open();
            let value = self.reached(|this| this.nested(|this| arm(this, position)))?;
            let after = std::mem::take(&mut self.frame().variables);
            ends.push((self.b.close(outer), value.map(|value| (after, value))));
        }
        self.frame().nesting -= 1;
        self.frame().variables = before;
        self.at(&place);
        if ends.iter().filter(|end| end.1.is_some()).count() <= 1 {
            let (survivor, (arms, ends)): (_, (Vec<_>, Vec<_>)) =
                (ends.iter().position(|end| end.1.is_some()), ends.into_iter().unzip());
            self.b.branch_aside(tests, arms, survivor)?;
            let (after, value) = ends.into_iter().flatten().next().expect("one arm reaches its end");
            self.frame().variables = after;
            return Ok(value);
        }
        let joined = |(mut after, value): (Values, Option<Item>)| {
            let own = variables.iter().map(|&number| after[number].take().or_else(|| Some(Binding::unbound())));
            own.chain([value.map(Binding::of)]).collect()
        };
        let mut values =
            self.b.branch(&mark, tests, ends.into_iter().map(|(arm, end)| (arm, end.map(joined))).collect())?;
        let value = values.pop().flatten().map(|own| own.item);
        self.restore(variables, values);
        Ok(value)
    }

    fn restore(&mut self, variables: &[usize], values: Values) {
        variables.iter().zip(values).for_each(|(&number, value)| self.frame().variables[number] = value);
        let Some(frame) = self.current.map(|frame| &self.frames[frame]) else { return };
        for (name, &number) in
            frame.function.iter().flat_map(|own| &own.1.numbers).filter(|own| variables.contains(own.1))
        {
            frame.variables[number].iter().for_each(|binding| self.b.christen(&binding.item, name));
        }
    }

    /// What `value` gives for the truth of `condition`.
    pub(super) fn either(
        &mut self,
        condition: Operand,
        mut value: impl FnMut(&mut Self, bool) -> Outcome<Item>,
    ) -> Outcome<Item> {
        if let Operand::Literal(truth) = condition {
            return value(self, truth.bits() != 0);
        }
        self.branch(&[condition], &[], |this, arm| value(this, arm == 0).map(Some))?.ok_or_else(Fault::end)
    }

    /// `first and second` if `is_and`, or else `first or second`.
    pub(super) fn short_circuit(
        &mut self,
        is_and: bool,
        first: Operand,
        second: impl FnOnce(&mut Self) -> Outcome<Operand>,
    ) -> Outcome<Operand> {
        if let Operand::Literal(truth) = first {
            return if (truth.bits() != 0) == is_and { second(self) } else { Ok(first) };
        }
        self.b.flush()?;
        let outer = self.b.open();
        let second = self.reached(second)?;
        let arm = self.b.close(outer);
        Ok(self.b.short_circuit(is_and, first, arm, second))
    }

    /// What `operation` gives for `items`. Where those hold choices, it is built once for each option.
    #[inline]
    pub(super) fn resolved<const N: usize>(
        &mut self,
        items: [Item; N],
        mut operation: impl FnMut(&mut Self, [Item; N]) -> Outcome<Item>,
    ) -> Outcome<Item> {
        if !self.in_function() || items.iter().all(|item| item.choice().is_none()) {
            return operation(self, items);
        }
        self.resolved_list(items.into(), &mut |this, items| {
            operation(this, std::array::from_fn(|at| items[at].clone()))
        })
    }

    pub(super) fn resolved_list(
        &mut self,
        items: Vec<Item>,
        operation: &mut dyn FnMut(&mut Self, Vec<Item>) -> Outcome<Item>,
    ) -> Outcome<Item> {
        let Some(choice) = items.iter().find_map(Item::choice) else { return operation(self, items) };
        let (tests, place) = (self.b.tests(&choice), self.b.span.clone());
        let value = self.branch(&tests, &[], |this, option| {
            let items = items.iter().map(|item| item.chosen(choice.selector, option)).collect::<Outcome<_>>()?;
            this.at(&place);
            this.resolved_list(items, operation).map(Some)
        });
        value?.ok_or_else(Fault::end)
    }

    /// Opens the block that early returns leave, if `block` has one and none is open.
    fn prepare_returns(&mut self, block: &[Statement]) -> Outcome {
        if self.frame().early.is_none()
            && self.frame().nesting == 0
            && contains(block, |own| matches!(own, Action::Return(_)))
        {
            let (mark, depth) = (self.b.mark()?, self.b.depth());
            self.frame().early = Some(Early { mark, outer: self.b.open_once()?, depth, edges: Vec::new() });
        }
        Ok(())
    }

    pub(super) fn return_value(&mut self, value: Item) -> Outcome {
        let captured = &self.liveness().captured;
        let frame = &mut self.frames[self.current.expect("only a function returns")];
        frame.variables.iter_mut().enumerate().filter(|own| !captured[own.0]).for_each(|own| *own.1 = None);
        self.b.settle()?;
        let Some(early) = &mut frame.early else {
            frame.result = Some(value);
            return Err(Fault::end());
        };
        frame.variables.fill(None);
        self.b.edges(vec![Some(Binding::of(value))], &mut early.edges)?;
        self.b.jump(TRUE, early.depth, false)
    }

    /// The variables that `block` assigns, and that may be read after it.
    fn assigned(&mut self, block: &[Statement], after: &Variables) -> Vec<usize> {
        let usage = &self.liveness().statements;
        after.ones().filter(|&number| block.iter().any(|statement| usage[statement.number].written[number])).collect()
    }

    /// The selector of a choice that a variable holds, among those that `statement` reads.
    fn open_choice(&mut self, statement: &Statement) -> Option<Rc<Choice>> {
        let read = &self.liveness().statements[statement.number].read;
        read.ones().find_map(|number| self.frame().variables[number].as_ref()?.item.choice())
    }

    pub(super) fn block(&mut self, mut block: &'a [Statement<'a>]) -> Outcome {
        while let Some(statement) = block.first() {
            let may_wait = matches!(statement.action, Action::Return(_)) && self.frame().activation.is_none();
            let Some(choice) = self.open_choice(statement).filter(|_| !may_wait) else {
                self.statement(statement)?;
                block = &block[1..];
                continue;
            };
            block = &block[self.versions(block, &choice)?..];
        }
        Ok(())
    }

    /// Builds the first statements of `block`, up to the last that reads `choice`, once for each option. Gives their number.
    fn versions(&mut self, block: &'a [Statement<'a>], choice: &Choice) -> Outcome<usize> {
        let has_choice = |item: &Item| {
            item.find(&mut |own| {
                matches!(&own.object, Object::Choice(own) if own.selector == choice.selector).then_some(())
            })
        };
        let variables = self.frame().variables.iter().enumerate();
        let holders: Vec<usize> =
            variables.filter_map(|(number, own)| has_choice(&own.as_ref()?.item).map(|()| number)).collect();
        let usage = &self.liveness().statements;
        let reads = |statement: &Statement| holders.iter().any(|&number| usage[statement.number].read[number]);
        let run = &block[..=block.iter().rposition(reads).unwrap_or(0)];
        self.at(&run[0].span);
        self.prepare_returns(run)?;
        let (tests, assigned) =
            (self.b.tests(choice), self.assigned(run, &usage[run[run.len() - 1].number].live_after));
        self.branch(&tests, &assigned, |this, option| {
            for &number in &holders {
                if let Some(binding) = &mut this.frame().variables[number] {
                    binding.item = binding.item.chosen(choice.selector, option)?;
                }
            }
            this.block(run).map(|()| None)
        })?;
        self.release(&run[run.len() - 1]);
        Ok(run.len())
    }

    pub(super) fn conditional(
        &mut self,
        statement: &'a Statement<'a>,
        condition: &'a Expression<'a>,
        arms: [&'a [Statement<'a>]; 2],
    ) -> Outcome {
        let truth = self.condition(condition)?;
        if let ([Statement { action: Action::Raise(error), span, .. }], [], Operand::Reg(_)) = (arms[0], arms[1], truth)
        {
            let message = self.raised(error.as_ref());
            self.at(span);
            let holds = self.b.compute(Op::Not, &[truth]);
            return self.b.require(holds, &message);
        }
        self.at(&statement.span);
        self.blocks_by(truth, statement, arms)
    }

    /// The first of `arms` if `truth` holds, and otherwise the second, as the end of `statement`.
    fn blocks_by(&mut self, truth: Operand, statement: &'a Statement<'a>, arms: [&'a [Statement<'a>]; 2]) -> Outcome {
        if let Operand::Literal(truth) = truth {
            return self.nested(|this| this.block(arms[usize::from(truth.bits() == 0)]));
        }
        arms.into_iter().try_for_each(|arm| self.prepare_returns(arm))?;
        let after = &self.liveness().statements[statement.number].live_after;
        let mut assigned = [self.assigned(arms[0], after), self.assigned(arms[1], after)].concat();
        assigned.sort_unstable();
        assigned.dedup();
        self.branch(&[truth], &assigned, |this, arm| this.block(arms[arm]).map(|()| None)).map(drop)
    }

    /// The values that a loop carries along an edge after which `live` may be read. The last is whether it has been left.
    fn carried(&mut self, carried: &[usize], live: &Variables, is_left: bool) -> Values {
        let (variables, is_left) =
            (&mut self.frames[self.current.expect("only a function loops")].variables, self.b.constant(is_left));
        let value = |&number: &usize| live[number].then(|| variables[number].take().unwrap_or_else(Binding::unbound));
        carried.iter().map(value).chain([Some(Binding::of(is_left))]).collect()
    }

    /// Ends an iteration of the innermost loop, and the loop too if it `leaves`.
    pub(super) fn end_iteration(&mut self, leaves: bool) -> Outcome {
        let frame = self.frame();
        if let Some(OpenLoop { unrolled_at: Some(nesting), ended, .. }) = frame.loops.last_mut() {
            if *nesting != frame.nesting {
                return Err(self.b.refuse(UNROLLED_JUMP));
            }
            *ended = Some(leaves);
            return Err(Fault::end());
        }
        let depth = self.loop_edge(leaves)?;
        self.b.jump(TRUE, depth, leaves)
    }

    /// Makes the edge for that, and gives the depth of the loop that it jumps out of.
    fn loop_edge(&mut self, leaves: bool) -> Outcome<usize> {
        let mut open = self.frame().loops.pop().expect("the parser has found a loop around it");
        let values = self.carried(&open.carried, &open.live[usize::from(leaves)], leaves);
        self.frame().variables.fill(None);
        let made = self.b.edges(values, &mut open.edges);
        let depth = open.depths[usize::from(!leaves)];
        self.frame().loops.push(OpenLoop { is_left: open.is_left || leaves, ..open });
        made.map(|()| depth)
    }

    pub(super) fn looped(
        &mut self,
        statement: &'a Statement<'a>,
        header: &'a Header<'a>,
        body: &'a [Statement<'a>],
        otherwise: &'a [Statement<'a>],
    ) -> Outcome {
        let is_left = match header {
            Header::While(condition) => self.repeat(statement, body, &[], false, &mut |this, _| {
                for operand in conjuncts(condition) {
                    let holds = this.condition(operand)?;
                    let (fails, depth) = (this.b.compute(Op::Not, &[holds]), this.b.depth() - 1);
                    this.frame().loops.last_mut().into_iter().for_each(|open| open.is_left |= fails != FALSE);
                    this.b.jump(fails, depth, true)?;
                }
                Ok(())
            })?,
            Header::For { target, source } => {
                let source = self.expression(source)?;
                self.over(statement, target, source, body)?
            }
        };
        if otherwise.is_empty() {
            return Ok(());
        }
        let is_left = self.truth(is_left)?;
        self.blocks_by(is_left, statement, [&[], otherwise])
    }

    /// `for target in source`. Gives whether a `break` has left it.
    fn over(
        &mut self,
        statement: &'a Statement<'a>,
        target: &'a Expression<'a>,
        source: Item,
        body: &'a [Statement<'a>],
    ) -> Outcome<Item> {
        if let Object::Foreign(members) = &source.object {
            return self.unroll(target, members, body);
        } else if source.choice().is_some() && source.items().is_none() {
            return Err(self.b.refuse("what this loop runs over depends on data; assign it to a variable first"));
        }
        let (zero, one) = (self.b.constant(0), self.b.constant(1));
        let from_zero = |stop: &Item| [zero.clone(), stop.clone(), one.clone()];
        let (ranges, is_parallel) = match &source.object {
            Object::Iterable(kind @ (Iteration::Range | Iteration::ParallelRange), parts) => {
                (vec![std::array::from_fn(|part| parts[part].clone())], *kind == Iteration::ParallelRange)
            }
            Object::Iterable(Iteration::Indices | Iteration::IndexedElements, _)
                if let Some(shape) = self.index_shape(&source)? =>
            {
                (shape.iter().map(from_zero).collect(), false)
            }
            _ => (vec![from_zero(&self.length(&source)?)], false),
        };
        let has_tuple = source.find(&mut |own| own.items().map(drop)).is_some()
            && !matches!(source.object, Object::Iterable(Iteration::Indices, _));
        let [start, stop, step] = &ranges[0];
        let known = [self.b.dim(start)?.size(), self.b.dim(stop)?.size(), self.b.dim(step)?.size()];
        // As a loop, `range(1)` would seem to carry what it assigns from one iteration of an outer loop to the next.
        let is_single = matches!(source.object, Object::Iterable(Iteration::Range, _)) && known == [0, 1, 1].map(Some);
        let count = known[1].filter(|&count| (is_single || has_tuple && count <= MAX_UNROLLED) && !jumps(body));
        if let Some(count) = count {
            for position in 0..count {
                let member = self.element(&source, &self.b.constant(position))?;
                self.assign(target, member, None)?;
                self.nested(|this| this.block(body))?;
            }
            return Ok(self.b.constant(false));
        }
        self.repeat(statement, body, &ranges, is_parallel, &mut |this, mut indices| {
            let member = match &source.object {
                Object::Iterable(Iteration::Range | Iteration::ParallelRange, _) => indices.remove(0),
                Object::Iterable(Iteration::Indices | Iteration::IndexedElements, _)
                    if this.index_shape(&source)?.is_some() =>
                {
                    this.indexed(&source, indices)?
                }
                _ => this.element(&source, &indices[0])?,
            };
            this.assign(target, member, None)
        })
    }

    /// The same for an iterator of a host's, with the body written out for each member.
    fn unroll(&mut self, target: &'a Expression<'a>, members: &Foreign, body: &'a [Statement<'a>]) -> Outcome<Item> {
        while let Some(member) = self.next_member(members)? {
            self.assign(target, member, None)?;
            let unrolled_at = Some(self.frame().nesting);
            self.frame().loops.push(OpenLoop { unrolled_at, ..OpenLoop::default() });
            let walked = self.nested(|this| this.block(body));
            match self.frame().loops.pop().and_then(|open| open.ended) {
                Some(true) => return Ok(self.b.constant(true)),
                Some(false) => {}
                None => walked?,
            }
        }
        Ok(self.b.constant(false))
    }

    /// A loop over `ranges`, or an endless one if there are none. `start` begins each iteration, given the indices.
    fn repeat(
        &mut self,
        statement: &'a Statement<'a>,
        body: &'a [Statement<'a>],
        ranges: &[[Item; 3]],
        is_parallel: bool,
        start: &mut dyn FnMut(&mut Self, Vec<Item>) -> Outcome,
    ) -> Outcome<Item> {
        let usage = &self.liveness().statements[statement.number];
        let live = [usage.live_at_head.clone(), usage.live_after.clone()];
        let carried: Vec<usize> = usage.written.ones().filter(|&number| live.iter().any(|live| live[number])).collect();
        self.frame()
            .variables
            .iter_mut()
            .enumerate()
            .filter(|own| !live.iter().any(|live| live[own.0]))
            .for_each(|own| *own.1 = None);
        self.prepare_returns(body)?;
        let (values, depth) = (self.carried(&carried, &live[0], false), self.b.depth());
        self.at(&statement.span);
        let start_of_loop = (self.b.line, self.b.registers());
        let (mut repeat, before) = (self.b.begin_loop(ranges, is_parallel, values)?, self.frame().variables.clone());
        self.frame().nesting += 1;
        let (mut values, is_left) = loop {
            let (outer, values) = self.b.begin_body(&mut repeat)?;
            self.restore(&carried, values);
            let (depths, edges) = ([depth, self.b.depth() - 1], Vec::new());
            self.frame().loops.push(OpenLoop {
                depths,
                carried: carried.clone(),
                live: live.clone(),
                edges,
                is_left: !ranges.is_empty(),
                start: start_of_loop,
                ..OpenLoop::default()
            });
            self.reached(|this| {
                this.nested(|this| {
                    start(this, repeat.indices()).and_then(|()| this.block(body)).and_then(|()| this.loop_edge(false))
                })
            })?;
            let open = self.frame().loops.pop().expect("it has been pushed");
            self.frame().variables.clone_from(&before);
            self.at(&statement.span);
            if let Some(values) = self.b.end_body(&mut repeat, outer, open.edges)? {
                break (values, open.is_left);
            }
        };
        self.frame().nesting -= 1;
        let has_left = values.pop().flatten().filter(|_| is_left).ok_or_else(Fault::end)?;
        self.restore(&carried, values);
        Ok(has_left.item)
    }
}
