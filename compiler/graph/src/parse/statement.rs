//! Statements: assignments to names, to tuples of names and to elements, and the results that they leave.

use super::fault::Fault;
use super::lexer::{Kind, Token, unescaped};
use super::object::{Item, Object};
use super::{OPERATORS, Parser, functions};
use crate::promote::keeps_kind;
use crate::{GraphError, Tensor};
use rustc_hash::FxHashSet;
use std::ops::Range;

type Name<'a> = (&'a str, Range<usize>);

/// The names after the first argument of each `grad`. What is assigned to those must stay a node of its own.
pub(super) fn points<'a>(tokens: &[Token<'a>]) -> FxHashSet<&'a str> {
    // For each open bracket: whether it is that of a `grad`, and whether names are collected in it.
    let (mut points, mut open, mut previous) = (FxHashSet::default(), vec![(false, false)], Kind::End);
    for token in tokens {
        let last = open.len() - 1;
        match token.kind {
            Kind::Symbol("(" | "[") => open.push((previous == Kind::Name("grad"), open[last].1)),
            Kind::Symbol(")" | "]") if last > 0 => _ = open.pop(),
            Kind::Symbol(",") => open[last].1 |= open[last].0,
            Kind::Name(name) if open[last].1 => _ = points.insert(name),
            _ => {}
        }
        previous = token.kind;
    }
    points
}

impl<'a> Parser<'a> {
    /// The results of the whole source, named and in order.
    pub(super) fn statements(&mut self) -> Result<Vec<Tensor>, Fault> {
        let mut lone: Option<Range<usize>> = None;
        loop {
            while self.take(Kind::Separator) {}
            if self.peek(0) == Kind::End {
                break;
            }
            if let Some(span) = lone {
                return Err(Fault::new(span, "only the last statement may go without a name; write `NAME = ...`"));
            }
            let unnamed = self.statement()?;
            if !matches!(self.peek(0), Kind::Separator | Kind::End) {
                return Err(self.unexpected("an operator"));
            }
            if let Some(item) = unnamed {
                if self.variables.contains_key("out") {
                    return Err(Fault::new(item.span, "this result needs a name, since `out` is taken"));
                }
                lone = Some(item.span.clone());
                self.assign(("out", item.span.clone()), item)?;
            }
        }
        let results = self.results.iter().map(|name| self.variables[name].results(&unescaped(name)));
        let results = results.collect::<Result<Vec<Vec<Tensor>>, Fault>>()?.concat();
        if results.is_empty() {
            return Err(Fault::new(self.span(), "there is no result: write an expression, or a name without `_`"));
        }
        Ok(results)
    }

    /// Carries out an assignment, or gives the value of a statement that is none.
    fn statement(&mut self) -> Result<Option<Item>, Fault> {
        if let Some(name) = self.take_binding() {
            let value = self.expressions()?;
            self.assign(name, value)?;
        } else if let Some(names) = self.take_names() {
            let value = self.expressions()?;
            let members = value.members(self.context)?;
            if members.len() != names.len() {
                return Err(value.expected(&format!("{} values, not {}", names.len(), members.len())));
            }
            names.into_iter().zip(members).try_for_each(|(name, member)| self.assign(name, member))?;
        } else if self.starts_update() {
            self.update()?;
        } else if let Some(name) = self.changed_by_call() {
            let value = self.expressions()?;
            self.assign(name, value)?;
        } else {
            return self.expressions().map(Some);
        }
        Ok(None)
    }

    fn assign(&mut self, (name, span): Name<'a>, value: Item) -> Result<(), Fault> {
        if matches!(name, "True" | "False" | "None") {
            return Err(Fault::new(span, format!("`{name}` cannot be assigned")));
        }
        let value = match &value.object {
            Object::Tensor(x) if self.points.contains(name) => Item::checked(x.point(), value.span)?,
            _ => value,
        };
        if self.variables.insert(name, value).is_none() && !name.starts_with('_') {
            self.results.push(name);
        }
        Ok(())
    }

    /// Takes `NAME, NAME =`, in brackets or not.
    fn take_names(&mut self) -> Option<Vec<Name<'a>>> {
        let start = self.next;
        let close = [("(", ")"), ("[", "]")].into_iter().find(|&(open, _)| self.take(Kind::Symbol(open)));
        let mut names = Vec::new();
        while let Kind::Name(name) = self.peek(0) {
            names.push((name, self.span()));
            self.next += 1;
            if !self.take(Kind::Symbol(",")) {
                break;
            }
        }
        let closed = close.is_none_or(|(_, close)| self.take(Kind::Symbol(close)));
        if closed && !names.is_empty() && self.take(Kind::Symbol("=")) {
            return Some(names);
        }
        self.next = start;
        None
    }

    /// Whether `NAME[...] =` follows, or either that or `NAME` with an operator before the `=`.
    fn starts_update(&self) -> bool {
        let (mut ahead, mut depth) = (1, 0);
        while depth > 0 || (ahead == 1 && self.peek(1) == Kind::Symbol("[")) {
            match self.peek(ahead) {
                Kind::Symbol("[") => depth += 1,
                Kind::Symbol("]") => depth -= 1,
                Kind::End => return false,
                _ => {}
            }
            ahead += 1;
        }
        let assigns = |symbol: &str| symbol.ends_with('=') && !matches!(symbol, "==" | "!=" | "<=" | ">=");
        matches!((self.peek(0), self.peek(ahead)), (Kind::Name(_), Kind::Symbol(symbol)) if assigns(symbol))
    }

    /// The name in `add.at(NAME, ...)` and its like.
    fn changed_by_call(&mut self) -> Option<Name<'a>> {
        let start = self.next;
        let changes = self.path().is_ok_and(|(path, ..)| functions::works_in_place(&path));
        let found = match (self.peek(0), self.peek(1), self.peek(2)) {
            (Kind::Symbol("("), Kind::Name(name), Kind::Symbol(",")) if changes => Some((name, self.span())),
            _ => None,
        };
        self.next = start;
        found
    }

    /// Gives the name a changed copy of its array.
    fn update(&mut self) -> Result<(), Fault> {
        let (name, span) = self.name()?;
        let old = self.variable(name, span.clone())?;
        let key = if self.peek(0) == Kind::Symbol("[") { Some(self.key()?) } else { None };
        let (target, symbol) = (self.since(span.start), self.span());
        let op = OPERATORS.iter().find(|(known, ..)| self.source[symbol.clone()].strip_suffix('=') == Some(known));
        self.next += 1;
        let mut value = self.expressions()?;
        if let Some(&(_, _, op)) = op {
            let part = key.as_ref().map_or(Ok(old.clone()), |key| old.subscript(key, target.clone(), self.context))?;
            value = part.operate(op, &value, symbol, self.context)?;
            // One element is a number, which is replaced and not updated.
            if key.is_none() || part.array().and_then(Tensor::shape).is_some_and(|shape| !shape.is_empty()) {
                value = in_place(&part, value)?;
            }
        }
        if let Some(key) = key {
            let changed = old.tensor()?.scatter_by("assignment", None, key.subscripts(self.context)?, &value.tensor()?);
            value = Item::checked(changed, target)?;
        }
        self.assign((name, span), value)
    }
}

/// `new` as NumPy would store it in `old`, if that is an array: in its type and its shape.
fn in_place(old: &Item, new: Item) -> Result<Item, Fault> {
    let Some(old) = old.array() else { return Ok(new) };
    let stored = Tensor::combine("assignment", [old, &new.tensor()?], |[old, new]| {
        if !keeps_kind(new.ty, old.ty) {
            return Err(GraphError::types(format!(
                "the result is {}, which does not suit an array of {}",
                new.ty, old.ty
            )));
        }
        crate::ops::stretch(&new.cast(old.ty), &old.shape)
    });
    Item::checked(stored, new.span)
}
