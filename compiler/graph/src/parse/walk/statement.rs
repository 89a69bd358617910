//! The statements of a function that neither branch nor loop, and its variables.

use super::Walker;
use crate::ops::Binary;
use crate::parse::build::{Binding, FALSE, TRUE};
use crate::parse::fault::Outcome;
use crate::parse::object::{Item, Iteration, Object};
use crate::parse::syntax::{Action, Expression, Link, Liveness, Statement, Term, Trailer};

/// The words of the first string in `expression`, which is how people build the message of an error.
fn words(expression: &Expression) -> Option<String> {
    let mut found = None;
    expression.walk(&mut |inner| {
        if let (Term::Text(text), None) = (&inner.term, &found) {
            found = Some(text.clone());
        }
    });
    found
}

/// The message of a failure, as in `ValueError: x is empty`.
fn titled(title: &str, message: Option<String>) -> String {
    message.map_or_else(|| title.into(), |message| format!("{title}: {message}"))
}

impl<'a> Walker<'a> {
    pub(super) fn liveness(&mut self) -> &'a Liveness {
        self.frame().function.expect("only a function has statements").1
    }

    /// The value of a name: a variable of this function or of one around it, or else a name of the file.
    pub(super) fn variable(&mut self, name: &str) -> Outcome<Item> {
        let mut frame = self.current;
        while let Some(own) = frame.map(|frame| &self.frames[frame]) {
            if let Some(&number) = own.function.and_then(|(_, liveness)| liveness.numbers.get(name)) {
                let Binding { item, is_bound } = own.variables[number].clone().unwrap_or_else(Binding::unbound);
                let message = || format!("UnboundLocalError: `{name}` has not been assigned");
                match is_bound {
                    FALSE => return Err(self.b.raise(message())),
                    TRUE => {}
                    _ => self.b.require(is_bound, &message())?,
                }
                return Ok(item);
            }
            frame = own.scope.enclosing;
        }
        self.global(name)
    }

    pub(super) fn bind(&mut self, name: &str, value: Item) -> Outcome {
        if matches!(value.object, Object::Iterable(kind, _) if !matches!(kind, Iteration::Range | Iteration::ParallelRange))
        {
            return Err(self.b.refuse("an iterator cannot be kept in a variable; write it in the `for` that uses it"));
        }
        self.b.christen(&value, name);
        let number = self.liveness().numbers[name];
        self.frame().variables[number] = Some(Binding::of(self.b.kept(value)));
        Ok(())
    }

    /// Forgets the variables that nothing reads after `statement`.
    pub(super) fn release(&mut self, statement: &Statement) {
        let live = &self.liveness().statements[statement.number].live_after;
        self.frame().variables.iter_mut().enumerate().filter(|own| !live[own.0]).for_each(|own| *own.1 = None);
    }

    pub(super) fn statement(&mut self, statement: &'a Statement<'a>) -> Outcome {
        self.at(&statement.span);
        match &statement.action {
            Action::If { condition, then, otherwise } => self.conditional(statement, condition, [then, otherwise]),
            Action::Loop { header, body, otherwise } => self.looped(statement, header, body, otherwise),
            Action::Break => self.end_iteration(true),
            Action::Continue => self.end_iteration(false),
            Action::Return(value) => self.expression(value).and_then(|value| self.return_value(value)),
            _ => self.simple(statement),
        }?;
        self.at(&statement.span);
        self.b.settle()?;
        self.release(statement);
        Ok(())
    }

    fn simple(&mut self, statement: &'a Statement<'a>) -> Outcome {
        match &statement.action {
            Action::Evaluate(value) => self.expression(value).and_then(|_value| self.b.settle()),
            Action::Assign { targets, value } => {
                let (value, (last, others)) =
                    (self.expression(value)?, targets.split_last().expect("an assignment has a target"));
                others.iter().try_for_each(|target| self.assign(target, value.clone(), None))?;
                self.assign(last, value, Some(statement))
            }
            Action::Update { target, change } => self.update(statement, target, change),
            Action::Piece(piece, written) => self.piece_statement(piece, written),
            Action::Raise(Some(piece @ Expression { term: Term::Piece(..), .. })) => self.piece_statement(piece, &[]),
            Action::Raise(error) => {
                let message = self.raised(error.as_ref());
                self.b.require(FALSE, &message)
            }
            Action::Assert { condition, message } => {
                let (holds, message) = (self.condition(condition)?, message.as_ref().and_then(|own| self.message(own)));
                self.at(&statement.span);
                self.b.require(holds, &titled("AssertionError", message))
            }
            Action::Define(definition) => self.define(definition).and_then(|value| self.bind(definition.name, value)),
            Action::Import(imports) => imports.iter().try_for_each(|(name, path)| self.bind(name, self.named(path))),
            Action::Unsupported(reason, _) => Err(self.b.refuse(*reason)),
            _ => Ok(()),
        }
    }

    fn message(&mut self, expression: &Expression) -> Option<String> {
        let Term::Name(name) = expression.term else { return words(expression) };
        let number = self.liveness().numbers.get(name).copied();
        let value = if let Some(number) = number {
            self.frame().variables[number].clone()?.item
        } else {
            self.global(name).ok()?
        };
        if let Object::Text(text) = value.object { Some(text.to_string()) } else { None }
    }

    /// The message of `raise error`.
    pub(super) fn raised(&mut self, error: Option<&Expression>) -> String {
        let (first, trailers) = match error.map(|error| &error.term) {
            Some(&Term::Piece(piece, ref read)) => return self.piece_message(piece, read),
            Some(Term::Trailers(first, trailers)) => (Some(&first.term), &trailers[..]),
            first => (first, &[][..]),
        };
        let (mut title, mut message) = (if let Some(Term::Name(name)) = first { *name } else { "Exception" }, None);
        for trailer in trailers {
            match trailer {
                Trailer::Attribute(name, _) => title = name,
                Trailer::Call(arguments, _) => message = arguments.first().and_then(|first| self.message(&first.value)),
                Trailer::Subscript(..) => {}
            }
        }
        titled(title, message)
    }

    /// The container and the key of a target that is no name. `z.real` is all the elements of that part.
    fn place(&mut self, target: &'a Expression<'a>) -> Outcome<[Item; 2]> {
        let Term::Trailers(first, trailers) = &target.term else { unreachable!("the parser takes no other target") };
        let place = match trailers.split_last() {
            Some((Trailer::Subscript(key, _), rest)) => [self.trailers(first, rest)?, self.expression(key)?],
            Some((Trailer::Attribute("real" | "imag", _), _)) => {
                [self.expression(target)?, self.b.item(Object::Ellipsis)]
            }
            _ => {
                return Err(self
                    .b
                    .refuse("an attribute cannot be assigned; use reshape for a shape, and `_replace` for a field"));
            }
        };
        self.at(&target.span);
        Ok(place)
    }

    /// `target = value`. If this ends a `statement`, the variables that die with it are forgotten before any store.
    pub(super) fn assign(&mut self, target: &'a Expression<'a>, value: Item, statement: Option<&Statement>) -> Outcome {
        self.at(&target.span);
        match &target.term {
            Term::Name(name) => self.bind(name, value),
            Term::Starred(inner) => self.assign(inner, value, None),
            Term::Sequence { members, .. } => {
                let values = match value.items() {
                    Some(_) => self.unpacked(&value, members)?,
                    None => {
                        let tuple = self.resolved([value.clone()], |this, [value]| {
                            this.unpacked(&value, members).and_then(|all| this.tuple(all))
                        })?;
                        self.parts_of(&tuple)?
                    }
                };
                drop(value);
                members.iter().zip(values).try_for_each(|(member, value)| self.assign(member, value, None))
            }
            _ => {
                let [container, key] = self.place(target)?;
                statement.into_iter().for_each(|statement| self.release(statement));
                self.store(container, key, value)
            }
        }
    }

    /// The members of a tuple, or of each option of a choice among tuples of one length.
    fn parts_of(&mut self, tuple: &Item) -> Outcome<Vec<Item>> {
        let Object::Choice(choice) = &tuple.object else { return Ok(tuple.items().unwrap_or_default().to_vec()) };
        let member = |at: usize| {
            let options = choice.options.iter().filter_map(|option| option.items()?.get(at).cloned()).collect();
            self.b.item(Object::Choice(crate::parse::build::Choice { selector: choice.selector, options }.into()))
        };
        Ok((0..choice.options[0].items().map_or(0, <[Item]>::len)).map(member).collect())
    }

    /// The members of `value`, one for each of `targets`. A starred target gets a list.
    pub(super) fn unpacked(&mut self, value: &Item, targets: &[Expression]) -> Outcome<Vec<Item>> {
        let star = targets.iter().position(|target| matches!(target.term, Term::Starred(_)));
        let mut members = self.members(value, star.is_none().then_some(targets.len()))?;
        if let Some((star, gathered)) = star.zip((members.len() + 1).checked_sub(targets.len())) {
            let list = Item::sequence(members.drain(star..star + gathered).collect(), false, value.span.clone())?;
            members.insert(star, list);
        }
        if members.len() != targets.len() {
            return Err(value.expected(&format!("{} values, not {}", targets.len(), members.len())));
        }
        Ok(members)
    }

    fn update(
        &mut self,
        statement: &'a Statement<'a>,
        target: &'a Expression<'a>,
        change: &'a Link<'a, Binary>,
    ) -> Outcome {
        let Term::Name(name) = target.term else {
            let [container, key] = self.place(target)?;
            return self.update_element(container, key, change, |this| this.release(statement));
        };
        let old = self.expression(target)?;
        let new = self.resolved([old], |this, [old]| {
            let new = this.changed(&old, change)?;
            if old.rank() == 0 {
                return Ok(new);
            }
            this.release(statement);
            this.fill(old.clone(), new).map(|()| old)
        })?;
        self.bind(name, new)
    }
}
