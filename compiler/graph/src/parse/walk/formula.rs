//! An expression's own statements and names. An assignment to elements gives a name a changed copy.

use super::Walker;
use crate::ops::Binary;
use crate::parse::arguments::Argument;
use crate::parse::build::{Binding, Builder};
use crate::parse::fault::{Fault, Outcome};
use crate::parse::lexer::{Kind, Token, unescaped};
use crate::parse::object::{Item, Object};
use crate::parse::syntax::{Action, Expression, Link, Span, Statement, Term, Trailer};
use crate::parse::{Form, Given, functions};
use crate::promote::keeps_kind;
use crate::{GraphError, Tensor, ix};
use lanevm_isa::DType;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub(super) struct Names<'a> {
    /// Each with its parts if it is complex, and whether it has been used.
    inputs: FxHashMap<&'a str, (Tensor, Option<[Tensor; 2]>, bool)>,
    /// The names that have been assigned, which hide inputs.
    variables: FxHashMap<&'a str, Item>,
    /// Those of them that are results, in order.
    results: Vec<&'a str>,
    /// The names that a gradient is taken by.
    points: FxHashSet<&'a str>,
}

/// The names after the first argument of each `grad`. What is assigned to those must stay a node of its own.
fn points<'a>(tokens: &[Token<'a>]) -> FxHashSet<&'a str> {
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

/// The real and the imaginary part of a complex argument.
fn parts(given: &Given, input: &Tensor) -> [Tensor; 2] {
    let part = |part: usize| input.index(ix![..., part]);
    [0, 1].map(|own| {
        if matches!(given.form, Form::Complex) { crate::ops::weaken(&part(own).astype(DType::F64)) } else { part(own) }
    })
}

fn name_of<'a>(expression: &Expression<'a>) -> Option<&'a str> {
    if let Term::Name(name) | Term::Quoted(name) = expression.term { Some(name) } else { None }
}

impl<'a> Walker<'a> {
    /// The results of an expression and the inputs that it uses, if one graph computes them. Otherwise, its routine.
    #[allow(clippy::type_complexity)]
    pub fn translate_formula(
        mut self,
        statements: &'a [Statement<'a>],
        tokens: &[Token<'a>],
        arguments: &'a [Given],
        inputs: &[Tensor],
    ) -> Outcome<Result<(Vec<Tensor>, Vec<Tensor>), Box<Builder>>> {
        arguments.iter().zip(inputs).for_each(|(given, input)| self.b.declare_argument(given, input));
        let named = arguments
            .iter()
            .zip(inputs)
            .map(|(given, input)| (given.name, input.clone(), given.dtype.is_complex().then(|| parts(given, input))));
        let results = self.formula(statements, tokens, named);
        self.b.trace_wanted(self.context);
        let (results, inputs) = (results?, std::mem::take(&mut self.formula.inputs));
        let is_plain = |(_, parts, is_used): &(Tensor, Option<[Tensor; 2]>, bool)| parts.is_none() || !is_used;
        if self.b.is_empty() && inputs.values().all(is_plain) && !results.iter().any(|result| result.1.has_complex()) {
            let results = results.iter().map(|(name, item)| item.result(name)).collect::<Outcome<_>>()?;
            return Ok(Ok((
                results,
                inputs.into_values().filter_map(|(input, _, is_used)| is_used.then_some(input)).collect(),
            )));
        }
        self.b.keep_arguments(|name| inputs[name].2);
        let (names, items): (Vec<String>, Vec<Item>) = results.into_iter().unzip();
        let items = items.iter().map(|item| self.as_array(item)).collect::<Outcome<Vec<Item>>>()?;
        let (results, mut edges) = (self.tuple(items)?.map(&mut |item| self.b.borrow(item.tensor()?))?, Vec::new());
        self.b.edges(vec![Some(Binding::of(results))], &mut edges)?;
        self.b.deliver(edges, Some(names))?;
        Ok(Err(self.b.into()))
    }

    /// The results of an expression, named and in order. A complex input comes with its parts.
    pub fn formula(
        &mut self,
        statements: &'a [Statement<'a>],
        tokens: &[Token<'a>],
        inputs: impl Iterator<Item = (&'a str, Tensor, Option<[Tensor; 2]>)>,
    ) -> Outcome<Vec<(String, Item)>> {
        self.formula.inputs = inputs.map(|(name, input, parts)| (name, (input, parts, false))).collect();
        self.formula.points = points(tokens);
        for (position, statement) in statements.iter().enumerate() {
            let Some(lone) = self.formula_statement(statement)? else { continue };
            if self.formula.variables.contains_key("out") {
                return Err(Fault::new(lone.span, "this result needs a name, since `out` is taken"));
            } else if position + 1 < statements.len() {
                return Err(Fault::new(lone.span, "only the last statement may go without a name; write `NAME = ...`"));
            }
            self.name_value("out", lone)?;
        }
        let Names { results, variables, .. } = &self.formula;
        let results: Vec<(String, Item)> =
            results.iter().flat_map(|name| variables[name].results(&unescaped(name))).collect();
        if results.is_empty() {
            let end = tokens[tokens.len() - 1].span.clone();
            return Err(Fault::new(end, "there is no result: write an expression, or a name without `_`"));
        }
        Ok(results)
    }

    /// Carries out an assignment, or gives the value of a statement that is none.
    fn formula_statement(&mut self, statement: &'a Statement<'a>) -> Outcome<Option<Item>> {
        match &statement.action {
            Action::Assign { targets, value } => {
                let value = self.expression(value)?;
                targets.iter().try_for_each(|target| self.replace(target, None, value.clone()))?;
            }
            Action::Update { target, change } => {
                let value = self.expression(&change.operand)?;
                self.replace(target, Some(change), value)?;
            }
            Action::Evaluate(expression) => {
                let value = self.expression(expression)?;
                let Some(name) = self.changed_by_call(expression) else { return Ok(Some(value)) };
                self.name_value(name, value)?;
            }
            _ => unreachable!("an expression has no other statements"),
        }
        Ok(None)
    }

    fn name_value(&mut self, name: &'a str, value: Item) -> Outcome {
        let value = match &value.object {
            Object::Tensor(x) if self.formula.points.contains(name) => Item::checked(x.point(), value.span)?,
            _ => value,
        };
        if self.formula.variables.insert(name, value).is_none() && !name.starts_with('_') {
            self.formula.results.push(name);
        }
        Ok(())
    }

    /// `target = value`, or `target += value` and its like for a `change`.
    fn replace(&mut self, target: &'a Expression<'a>, change: Option<&Link<Binary>>, mut value: Item) -> Outcome {
        let (name, key) = match &target.term {
            Term::Name(name) | Term::Quoted(name) if change.is_none() => return self.name_value(name, value),
            Term::Sequence { members, .. } => {
                let values = self.unpacked(&value, members)?;
                return members.iter().zip(values).try_for_each(|(member, value)| self.replace(member, None, value));
            }
            Term::Starred(inner) => return self.replace(inner, None, value),
            Term::Trailers(first, trailers) if let [Trailer::Subscript(key, _)] = &trailers[..] => {
                (&**first, Some(key))
            }
            _ => (target, None),
        };
        let (span, wrong) = (target.span.clone(), "only a name, or a name with one subscript, can be assigned");
        let (old, name) = (self.expression(name)?, name_of(name).ok_or_else(|| Fault::new(span.clone(), wrong))?);
        let key = key.map(|key| self.expression(key)).transpose()?;
        if let Some(change) = change {
            self.at(&span);
            let part = key.as_ref().map_or(Ok(old.clone()), |key| self.subscript(old.clone(), key.clone()))?;
            self.at(&change.span);
            value = self.binary(change.operator, part.clone(), value)?;
            // One element is a number, which is replaced and not updated.
            if key.is_none() || part.rank() > 0 {
                value = self.by_parts(&part, value, |_, old, new| in_place(old, new))?;
            }
        }
        if let Some(key) = key {
            self.at(&span);
            value = self.by_parts(&old, value, |this, old, new| {
                let changed =
                    old.tensor()?.scatter_by("assignment", None, key.subscripts(this.context)?, &new.tensor()?);
                Item::checked(changed, span.clone())
            })?;
        }
        self.name_value(name, value)
    }

    /// The name in `add.at(NAME, ...)` and its like.
    fn changed_by_call(&self, expression: &Expression<'a>) -> Option<&'a str> {
        let Term::Trailers(first, trailers) = &expression.term else { return None };
        let (path, _, _, rest) = self.path(first, trailers)?;
        let [Trailer::Call(arguments, _)] = rest else { return None };
        arguments.first().filter(|_| functions::works_in_place(&path)).and_then(|first| name_of(&first.value))
    }

    fn is_variable(&self, name: &str) -> bool {
        self.formula.variables.contains_key(name) || self.formula.inputs.contains_key(&*unescaped(name))
    }

    /// The name, such as `x`, `np.pi` or `np.linalg.norm`, that `first` and some of `trailers` spell. Gives it without
    /// `np.`, with its place, whether it had a prefix, and the other trailers.
    fn path<'t>(
        &self,
        first: &Expression<'a>,
        mut trailers: &'t [Trailer<'a>],
    ) -> Option<(String, Span, bool, &'t [Trailer<'a>])> {
        let Term::Name(mut name) = first.term else { return None };
        let (mut span, mut prefixed) = (first.span.clone(), false);
        if let ("np" | "numpy", [Trailer::Attribute(own, place), rest @ ..], false) =
            (name, trailers, self.is_variable(name))
        {
            (name, span, prefixed, trailers) = (own, place.clone(), true, rest);
        }
        Some(match trailers {
            [Trailer::Attribute(last, place), rest @ ..]
                if functions::PREFIXES.contains(&name) && (prefixed || !self.is_variable(name)) =>
            {
                (format!("{name}.{last}"), span.start..place.end, true, rest)
            }
            _ => (name.into(), span, prefixed, trailers),
        })
    }

    /// The value that a run of trailers starts from, and those that remain. Functions have a namespace of their own.
    pub(super) fn formula_head(
        &mut self,
        first: &'a Expression<'a>,
        trailers: &'a [Trailer<'a>],
    ) -> Outcome<(Item, &'a [Trailer<'a>])> {
        let Some((name, span, prefixed, rest)) = self.path(first, trailers) else {
            return Ok((self.expression(first)?, trailers));
        };
        Ok(match rest {
            [Trailer::Call(arguments, _), rest @ ..] => {
                self.at(&span);
                self.check_known(&name)?;
                let arguments = self.arguments(arguments)?;
                self.at(&span);
                (self.formula_call(&name, arguments, !prefixed)?, rest)
            }
            [Trailer::Subscript(key, _), rest @ ..] if name == "s_" && (prefixed || !self.is_variable(&name)) => {
                (self.expression(key)?, rest)
            }
            _ if prefixed => (self.formula_constant(&name, span)?, rest),
            _ => (self.expression(first)?, rest),
        })
    }

    /// A name that `is_bare` may be that of one of Python's own functions.
    fn formula_call(&mut self, name: &str, arguments: Vec<Argument<'a>>, is_bare: bool) -> Outcome<Item> {
        match (name, &arguments[..]) {
            ("int" | "abs", [Argument { keyword: None, item }]) if is_bare && item.is_whole_number() => {
                let number = item.tensor()?;
                let is_negative = Binary::Compare(lanevm_isa::Op::Lt).operator(&number, &0.into());
                self.lift(if name == "abs" { number * (1 - is_negative * 2) } else { number })
            }
            ("complex", _) => self.builtin(name, arguments),
            _ => self.numpy(name, arguments),
        }
    }

    /// A variable, an input, or else a constant unless the name `is_quoted`.
    pub(super) fn formula_name(&mut self, name: &str, span: Span, is_quoted: bool) -> Outcome<Item> {
        if let Some(item) = self.formula.variables.get(name) {
            return Ok(Item { span, ..item.clone() });
        } else if let Some((input, parts, is_used)) = self.formula.inputs.get_mut(&*unescaped(name)) {
            *is_used = true;
            let Some(parts) = parts else { return Item::checked(input.clone(), span) };
            let [real, imaginary] = parts.clone().map(|part| Item::checked(part, span.clone()));
            return Ok(Item { object: Object::Complex([real?, imaginary?].into()), span });
        } else if is_quoted {
            return Err(Fault::new(span, functions::unknown(&unescaped(name), self.formula_names())));
        }
        self.formula_constant(name, span)
    }

    fn formula_names(&self) -> impl Iterator<Item = &'a str> {
        self.formula.variables.keys().chain(self.formula.inputs.keys()).copied()
    }

    fn formula_constant(&self, name: &str, span: Span) -> Outcome<Item> {
        match functions::constant(name, self.formula_names()) {
            Ok(object) => Ok(Item { object, span }),
            Err(message) => Err(Fault::new(span, message)),
        }
    }
}

/// `new` as NumPy would store it in `old`, if that is an array: in its type and its shape.
pub(super) fn in_place(old: &Item, new: Item) -> Outcome<Item> {
    if old.array().is_none() && old.rank() == 0 {
        return Ok(new);
    }
    let stored = Tensor::combine("assignment", [&old.tensor()?, &new.tensor()?], |[old, new]| {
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
