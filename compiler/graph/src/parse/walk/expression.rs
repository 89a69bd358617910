//! The value of an expression: its operators, comparisons and conditions.

use super::Walker;
use crate::Tensor;
use crate::long::Long;
use crate::ops::{Binary, Unary};
use crate::parse::arguments::Argument;
use crate::parse::build::{FALSE, TRUE, is_same};
use crate::parse::fault::Outcome;
use crate::parse::object::{Item, Iteration, Object};
use crate::parse::syntax::{self, Expression, Link, Relation, Term, Trailer};
use crate::tensor::Value;
use lanevm_isa::{Op, Operand};
use std::rc::Rc;

/// A mask is evaluated ahead of its turn, so it must be small.
const MAX_MASK_TERMS: usize = 8;

fn is_numeric(item: &Item) -> bool {
    matches!(item.object, Object::Tensor(_) | Object::Number(_) | Object::Array(_) | Object::Complex(_))
}

fn is_python_int(item: &Item) -> bool {
    match &item.object {
        Object::Number(number) => number.is_python == TRUE && !number.ty.is_float(),
        object => matches!(object, Object::Tensor(Tensor { value: Ok(Value::Integer(_)), .. })),
    }
}

/// Whether the low bits of a result follow from those of the operands alone, a shift's count apart.
fn keeps_low_bits(op: Binary) -> bool {
    use Binary::*;
    matches!(op, Add | Subtract | Multiply | LeftShift | And | Or | Xor)
}

impl<'a> Walker<'a> {
    pub(super) fn expression(&mut self, expression: &'a Expression<'a>) -> Outcome<Item> {
        self.at(&expression.span);
        let object = self.nested(|this| this.term(expression))?.object;
        Ok(Item { object, span: self.at(&expression.span) })
    }

    fn term(&mut self, expression: &'a Expression<'a>) -> Outcome<Item> {
        match &expression.term {
            Term::Sequence { members, is_tuple } => self.sequence(members, *is_tuple, expression),
            Term::Slice(parts) => self.slice(parts),
            Term::Unary(op, operand) => {
                let operand = self.expression(operand)?;
                self.at(&(expression.span.start..expression.span.start + 1));
                self.unary(*op, operand)
            }
            Term::Not(_) => self.condition(expression).map(|truth| self.b.truth_value(truth)),
            Term::Operations(first, links) => {
                let waived = self.b.waived.len();
                let result = self.operations(first, links, false);
                self.b.waived.truncate(waived);
                result
            }
            Term::Comparisons(first, links) => self.expression(first).and_then(|left| self.comparisons(left, links)),
            Term::Logic { is_and, operands } => self.logic(*is_and, operands),
            Term::Conditional(parts) => {
                let truth = self.condition(&parts[0])?;
                self.either(truth, |this, holds| this.expression(&parts[if holds { 1 } else { 2 }]))
            }
            Term::Trailers(first, trailers) => self.trailers(first, trailers),
            Term::Lambda(lambda) => self.define(lambda),
            Term::Piece(..) => self.piece_value(expression),
            leaf => self.leaf(leaf),
        }
    }

    fn leaf(&mut self, term: &'a Term<'a>) -> Outcome<Item> {
        let object = match *term {
            Term::Integer(value) => Object::Tensor(value.into()),
            Term::Long(value) => {
                Object::Tensor(Tensor { value: Ok(Value::Long(Long::near(value).into())), name: None })
            }
            Term::Float(value) => Object::Tensor(value.into()),
            Term::Imaginary(value) => Object::Complex([0.0, value].map(|part| self.b.constant(part)).into()),
            Term::Text(ref text) => Object::Text(text[..].into()),
            Term::Truth(value) => Object::Tensor(value.into()),
            Term::None => Object::None,
            Term::Ellipsis => Object::Ellipsis,
            Term::Name(name) if self.in_function() => return self.variable(name),
            Term::Name(name) | Term::Quoted(name) => {
                return self.formula_name(name, self.b.span.clone(), matches!(term, Term::Quoted(_)));
            }
            Term::Unsupported(reason) => return Err(self.b.refuse(reason)),
            _ => return Err(self.b.refuse("`*` unpacks only in a list, a tuple or a call")),
        };
        Ok(self.b.item(object))
    }

    /// The value of `expression`, or each of its members if it has a `*`.
    fn spread(&mut self, expression: &'a Expression<'a>) -> Outcome<Vec<Item>> {
        let Term::Starred(inner) = &expression.term else { return Ok(vec![self.expression(expression)?]) };
        let sequence = self.expression(inner)?;
        self.members(&sequence, None)
    }

    fn sequence(&mut self, members: &'a [Expression<'a>], is_tuple: bool, whole: &Expression) -> Outcome<Item> {
        let mut items = Vec::new();
        for member in members {
            items.extend(self.spread(member)?);
        }
        Item::sequence(items, is_tuple, self.at(&whole.span))
    }

    pub(super) fn arguments(&mut self, arguments: &'a [syntax::Argument<'a>]) -> Outcome<Vec<Argument<'a>>> {
        let mut all = Vec::new();
        for argument in arguments {
            let keyword = argument.keyword.as_ref().map(|(name, span)| (*name, self.at(span)));
            all.extend(
                self.spread(&argument.value)?.into_iter().map(|item| Argument { keyword: keyword.clone(), item }),
            );
        }
        Ok(all)
    }

    fn slice(&mut self, parts: &'a [Expression<'a>; 3]) -> Outcome<Item> {
        let parts = [self.expression(&parts[0])?, self.expression(&parts[1])?, self.expression(&parts[2])?];
        // Only numbers, so that slices never nest.
        match parts.iter().find(|part| {
            part.parts().is_some() || !(is_numeric(part) || matches!(part.object, Object::None | Object::Choice(_)))
        }) {
            Some(wrong) => Err(wrong.expected("a whole number")),
            None => Ok(self.b.item(Object::Slice(Rc::new(parts)))),
        }
    }

    /// If it `is_masked`, only the low bits of the result are used, as those of `h * 31 + c` are in `(h * 31 + c) & 0xffffffff`.
    /// Sums and products of Python's `int`s may then wrap, since those bits owe nothing to higher ones.
    fn operations(
        &mut self,
        first: &'a Expression<'a>,
        links: &'a [Link<'a, Binary>],
        is_masked: bool,
    ) -> Outcome<Item> {
        // The same for the first operand, and for the result of each operator.
        let mut masked = vec![is_masked; links.len() + 1];
        for (position, link) in links.iter().enumerate().rev() {
            masked[position] = (masked[position + 1] && keeps_low_bits(link.operator)) || self.is_mask(link);
        }
        let (waived, mut left) = (self.b.waived.len(), self.operand(first, masked[0])?);
        for (Link { operator, span, operand }, &is_masked) in links.iter().zip(&masked[1..]) {
            let wraps = is_masked && keeps_low_bits(*operator);
            let right = self.operand(operand, wraps && *operator != Binary::LeftShift)?;
            self.at(span);
            let are_ints = [&left, &right].into_iter().all(is_python_int);
            if !are_ints {
                self.b.enforce_waived(waived)?;
            }
            self.b.wraps = wraps && are_ints;
            let result = self.binary(*operator, left, right);
            self.b.wraps = false;
            if !is_masked {
                self.b.waived.truncate(waived);
            }
            left = Item { object: result?.object, span: self.at(&(first.span.start..operand.span.end)) };
        }
        Ok(left)
    }

    fn operand(&mut self, operand: &'a Expression<'a>, is_masked: bool) -> Outcome<Item> {
        match &operand.term {
            Term::Operations(first, links) if is_masked => self.nested(|this| this.operations(first, links, true)),
            _ => self.expression(operand),
        }
    }

    /// Whether `link` keeps only some of the low 63 bits of what stands before it, by a constant.
    fn is_mask(&mut self, link: &'a Link<'a, Binary>) -> bool {
        let mut is_plain = self.in_function() && matches!(link.operator, Binary::And | Binary::Remainder);
        if is_plain {
            let mut terms = 0;
            link.operand.walk(&mut |inner| {
                terms += 1;
                is_plain &= terms <= MAX_MASK_TERMS
                    && match inner.term {
                        Term::Name(name) => self.is_constant(name),
                        Term::Integer(_) | Term::Operations(..) => true,
                        _ => false,
                    }
            });
        }
        let known = is_plain.then(|| self.expression(&link.operand).ok()).flatten();
        let Some(Object::Tensor(Tensor { value: Ok(Value::Integer(mask)), .. })) = known.map(|own| own.object) else {
            return false;
        };
        i64::try_from(mask).is_ok_and(|mask| mask > 0 && (link.operator == Binary::And || mask.count_ones() == 1))
    }

    /// Whether `name` is a constant of the file, or a variable whose value is known.
    fn is_constant(&self, name: &str) -> bool {
        let Some(frame) = self.current.map(|frame| &self.frames[frame]) else { return false };
        match frame.function.and_then(|own| own.1.numbers.get(name)) {
            Some(&number) => frame.variables[number]
                .as_ref()
                .is_some_and(|own| own.is_bound == TRUE && matches!(own.item.object, Object::Tensor(_))),
            None => frame.scope.enclosing.is_none(),
        }
    }

    pub(super) fn trailers(&mut self, first: &'a Expression<'a>, trailers: &'a [Trailer<'a>]) -> Outcome<Item> {
        let (mut item, mut rest) =
            if self.in_function() { (self.expression(first)?, trailers) } else { self.formula_head(first, trailers)? };
        loop {
            self.check_effort()?;
            let done = trailers[..trailers.len() - rest.len()].last();
            let end = done.map_or(
                first.span.end,
                |(Trailer::Attribute(_, own) | Trailer::Subscript(_, own) | Trailer::Call(_, own))| own.end,
            );
            item.span = self.at(&(first.span.start..end));
            (item, rest) = match rest {
                [] => return Ok(item),
                [Trailer::Attribute(name, span), Trailer::Call(arguments, _), rest @ ..] => {
                    let arguments = self.arguments(arguments)?;
                    self.at(span);
                    (self.method(item, name, arguments)?, rest)
                }
                [Trailer::Attribute(name, span), rest @ ..] => {
                    self.at(span);
                    (self.attribute(item, name)?, rest)
                }
                [Trailer::Subscript(key, span), rest @ ..] => {
                    let key = self.expression(key)?;
                    self.at(span);
                    (self.subscript(item, key)?, rest)
                }
                [Trailer::Call(arguments, _), rest @ ..] => {
                    let arguments = self.arguments(arguments)?;
                    self.at(&item.span);
                    (self.call(item, arguments)?, rest)
                }
            };
        }
    }

    pub(super) fn unary(&mut self, op: Unary, operand: Item) -> Outcome<Item> {
        self.resolved([operand], |this, [operand]| match &operand.object {
            Object::Complex(_) if !matches!(op, Unary::Invert) => operand.map(&mut |part| this.unary(op, part.clone())),
            _ if this.in_function() => this.b.unary(op, &operand),
            _ => this.lift(op.operator(&operand.tensor()?)),
        })
    }

    pub(super) fn binary(&mut self, op: Binary, left: Item, right: Item) -> Outcome<Item> {
        self.resolved([left, right], |this, [left, right]| {
            let is_array =
                |item: &Item| is_numeric(item) && !matches!(item.object, Object::Tensor(_)) && item.rank() > 0;
            if !this.in_function() && !left.has_complex() && !right.has_complex() {
                left.operate(op, &right, this.b.span.clone(), this.context)
            } else if is_numeric(&left) && is_numeric(&right)
                || is_array(&left)
                || is_array(&right)
                || !this.in_function()
            {
                if left.has_complex() || right.has_complex() {
                    this.complex_binary(op, &left, &right)
                } else {
                    this.b.binary(op, &left, &right)
                }
            } else {
                this.on_objects(op, &left, &right)
            }
        })
    }

    /// An operator on tuples, strings, types and `None`.
    fn on_objects(&mut self, op: Binary, left: &Item, right: &Item) -> Outcome<Item> {
        match (op, &left.object, &right.object) {
            (Binary::Compare(op @ (Op::Eq | Op::Ne)), ..) => {
                let equal = self.are_equal(left, right)?;
                let truth = if op == Op::Eq { equal } else { self.b.compute(Op::Not, &[equal]) };
                Ok(self.b.truth_value(truth))
            }
            (Binary::Add, Object::Text(a), Object::Text(b)) if a.len() + b.len() < 1 << 16 => {
                Ok(self.b.item(Object::Text(format!("{a}{b}").into())))
            }
            (Binary::Add, Object::Sequence(_), Object::Sequence(_)) => {
                left.operate(op, right, self.b.span.clone(), self.context)
            }
            (Binary::Multiply, Object::Sequence(_), Object::Tensor(_))
            | (Binary::Multiply, Object::Tensor(_), Object::Sequence(_)) => {
                left.operate(op, right, self.b.span.clone(), self.context)
            }
            (Binary::Multiply, Object::Sequence(_), Object::Number(_))
            | (Binary::Multiply, Object::Number(_), Object::Sequence(_)) => {
                Err(self.b.refuse("a list's length must be a constant; use np.zeros or np.full for an array"))
            }
            (_, Object::None, _) | (_, _, Object::None) => Err(self.b.raise("TypeError: an operand is None")),
            _ => Err(self.b.refuse(format!("this operator is not supported for {} and {}", left.noun(), right.noun()))),
        }
    }

    /// Python's `==`, as a condition.
    fn are_equal(&mut self, left: &Item, right: &Item) -> Outcome<Operand> {
        match (&left.object, &right.object) {
            (Object::Sequence(a), Object::Sequence(b))
                if (a.is_tuple, a.items.len()) == (b.is_tuple, b.items.len()) =>
            {
                a.items.iter().zip(&b.items).try_fold(TRUE, |all, (a, b)| {
                    let equal = self.are_equal(a, b)?;
                    Ok(self.b.compute(Op::And, &[all, equal]))
                })
            }
            _ if is_numeric(left) && is_numeric(right) => {
                let equal = self.binary(Binary::Compare(Op::Eq), left.clone(), right.clone())?;
                self.b.truth(&equal)
            }
            (Object::Type(dtype), _) => Ok(if self.as_type(right) == Some(*dtype) { TRUE } else { FALSE }),
            (_, Object::Type(_)) => self.are_equal(right, left),
            (Object::Iterable(..) | Object::Slice(_), _) => {
                Err(self.b.refuse("ranges and slices cannot be compared; compare their bounds"))
            }
            _ => Ok(if is_same(left, right) { TRUE } else { FALSE }),
        }
    }

    pub(super) fn relation(&mut self, relation: Relation, left: Item, right: Item) -> Outcome<Item> {
        let (Relation::Is { negated } | Relation::In { negated }) = relation else {
            let Relation::Order(op) = relation else { unreachable!("there is no other relation") };
            return self.binary(op, left, right);
        };
        self.resolved([left, right], |this, [left, right]| {
            let holds = if matches!(relation, Relation::Is { .. }) {
                this.is_identical(&left, &right)?
            } else {
                this.contains(&right, &left)?
            };
            let truth = if negated { this.b.compute(Op::Not, &[holds]) } else { holds };
            Ok(this.b.truth_value(truth))
        })
    }

    /// Python's `is`.
    fn is_identical(&mut self, left: &Item, right: &Item) -> Outcome<Operand> {
        let is_truth =
            |item: &Item| matches!(&item.object, Object::Tensor(own) if own.dtype() == Some(lanevm_isa::DType::Bool));
        match (&left.object, &right.object) {
            (Object::Number(number), _) if is_truth(right) && number.ty == lanevm_isa::Type::Bool => {
                let equal = self.are_equal(left, right)?;
                Ok(self.b.compute(Op::And, &[equal, number.is_python]))
            }
            _ if (is_numeric(left) || left.parts().is_some())
                && (is_numeric(right) || right.parts().is_some())
                && !is_truth(right) =>
            {
                Err(self.b.refuse("`is` is supported only with None, True and False; compare with `==`"))
            }
            _ => Ok(if is_same(left, right) { TRUE } else { FALSE }),
        }
    }

    /// Python's `in`.
    fn contains(&mut self, container: &Item, wanted: &Item) -> Outcome<Operand> {
        let found = match (&container.object, &wanted.object) {
            (Object::Text(text), Object::Text(part)) => return Ok(if text.contains(&**part) { TRUE } else { FALSE }),
            (Object::Sequence(sequence), _) => {
                return sequence.items.iter().try_fold(FALSE, |any, member| {
                    let equal = self.are_equal(wanted, member)?;
                    Ok(self.b.compute(Op::Or, &[any, equal]))
                });
            }
            (Object::Iterable(Iteration::Range, parts), _) => {
                self.library_call("builtins._is_in_range", [wanted].into_iter().chain(&parts[..]))?
            }
            (Object::Array(_), _) => self.library_call("builtins._is_in_array", [wanted, container])?,
            _ => return Err(self.b.refuse(format!("`in` is not supported for {}", container.noun()))),
        };
        self.truth(found)
    }

    fn comparisons(&mut self, left: Item, links: &'a [Link<'a, Relation>]) -> Outcome<Item> {
        let right = self.expression(&links[0].operand)?;
        self.at(&links[0].span);
        if links.len() == 1 {
            return self.relation(links[0].operator, left, right);
        }
        let first = self.relation(links[0].operator, left, right.clone())?;
        let truth = self.truth(first.clone())?;
        self.either(truth, |this, holds| {
            if holds { this.nested(|this| this.comparisons(right.clone(), &links[1..])) } else { Ok(first.clone()) }
        })
    }

    fn logic(&mut self, is_and: bool, operands: &'a [Expression<'a>]) -> Outcome<Item> {
        let mut value = self.expression(&operands[0])?;
        for operand in &operands[1..] {
            value = self.resolved([value], |this, [first]| {
                let truth = this.b.truth(&first)?;
                this.either(
                    truth,
                    |this, holds| if holds == is_and { this.expression(operand) } else { Ok(first.clone()) },
                )
            })?;
        }
        Ok(value)
    }

    pub(super) fn truth(&mut self, item: Item) -> Outcome<Operand> {
        if !matches!(item.object, Object::Choice(_) | Object::Complex(_)) {
            return self.b.truth(&item);
        }
        let truth = self.resolved([item], |this, [item]| this.b.truth(&item).map(|truth| this.b.truth_value(truth)))?;
        self.b.truth(&truth)
    }

    /// Whether Python takes `expression` for true.
    pub(super) fn condition(&mut self, expression: &'a Expression<'a>) -> Outcome<Operand> {
        self.nested(|this| match &expression.term {
            Term::Not(inner) => this.condition(inner).map(|truth| this.b.compute(Op::Not, &[truth])),
            Term::Logic { is_and, operands } => {
                let start = if *is_and { TRUE } else { FALSE };
                operands.iter().try_fold(start, |first, operand| {
                    this.short_circuit(*is_and, first, |this| this.condition(operand))
                })
            }
            Term::Comparisons(first, links) if links.len() > 1 => {
                this.expression(first).and_then(|left| this.all_hold(left, links))
            }
            _ => this.expression(expression).and_then(|value| this.truth(value)),
        })
    }

    /// Whether a chain of comparisons holds.
    fn all_hold(&mut self, left: Item, links: &'a [Link<'a, Relation>]) -> Outcome<Operand> {
        let right = self.expression(&links[0].operand)?;
        self.at(&links[0].span);
        let first = self.relation(links[0].operator, left, right.clone()).and_then(|first| self.truth(first))?;
        if links.len() == 1 {
            Ok(first)
        } else {
            self.short_circuit(true, first, |this| this.nested(|this| this.all_hold(right, &links[1..])))
        }
    }
}
