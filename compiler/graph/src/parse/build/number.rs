//! Numbers in registers, and their conversions.

use super::lengths::length_in;
use super::{Builder, FALSE, TRUE, integer};
use crate::expr::Expr;
use crate::parse::context::value_of;
use crate::parse::fault::Outcome;
use crate::parse::object::{Item, Object};
use crate::promote::is_real;
use crate::routine::REGISTER_MARK;
use crate::tensor::Value;
use crate::{Dim, Primitive, Shape, Tensor};
use lanevm_isa::{Op, Operand, Scalar, Type};
use std::rc::Rc;

/// The magnitude from which an `i64` may overflow.
pub(super) const ANY_INTEGER: f64 = (1_u64 << 63) as f64;

/// The most elements that an array may have.
pub(super) const ANY_LENGTH: f64 = (1_u64 << 48) as f64;

pub(super) const OVERFLOW: &str = "OverflowError: a Python int would need more than 64 bits; \
    use np.int64 or np.uint64 to wrap around, or a float";

#[derive(Clone)]
pub struct Number {
    pub value: Operand,
    pub ty: Type,
    /// Whether it is one of Python's own numbers, and not one of NumPy's. That is a register where it depends on the way
    /// taken, as for a sum that starts as `0.0`. The type is then NumPy's.
    pub is_python: Operand,
    /// The same value as a formula, if the type is `i64`.
    pub dim: Option<Dim>,
    /// The greatest magnitude that it has as a Python `int`.
    pub(super) reach: f64,
}

impl Number {
    pub fn tensor(&self) -> Tensor {
        let x = match (self.value, &self.dim) {
            (Operand::Literal(value), _) if self.is_python == TRUE => return value_of(value),
            (Operand::Literal(value), _) => Expr::constant(value),
            (_, Some(dim)) => Expr::length(dim),
            (Operand::Reg(reg), None) => {
                let input =
                    Primitive::Input { name: format!("{REGISTER_MARK}{}", reg.0).into(), serial: 0, by_value: true };
                Expr::new(input, &[], self.ty, Shape::default())
            }
        };
        Tensor { value: Ok(if self.is_python == TRUE { Value::Weak(x) } else { Value::Array(x) }), name: None }
    }

    pub fn literal(&self) -> Option<Scalar> {
        if let Operand::Literal(value) = self.value { Some(value) } else { None }
    }
}

impl Builder {
    /// The number in `value`, of which nothing more is known.
    pub(super) fn fresh(&self, value: Operand, is_python: Operand) -> Number {
        let ty = self.type_of(value);
        let (dim, reach) = match value {
            _ if ty != Type::I64 => (None, 1.0),
            Operand::Literal(value) => (Some(Dim::signed(value.to_i128())), value.to_f64().abs()),
            Operand::Reg(reg) => (Some(length_in(reg, false)), ANY_INTEGER),
        };
        Number { value, ty, is_python, dim, reach }
    }

    /// The `i64` in `value`, which equals `formula` if there is one, and is not negative if it `is_natural`.
    pub(super) fn whole(&mut self, value: Operand, formula: Option<Dim>, is_natural: bool, reach: f64) -> Number {
        let Operand::Reg(reg) = value else { return self.fresh(value, TRUE) };
        let dim = match formula {
            Some(dim) if let Some(known) = dim.as_ref().as_constant() => {
                return self.fresh(integer(known as i64), TRUE);
            }
            Some(dim) if self.is_brief(&dim) => dim,
            _ => length_in(reg, is_natural || formula.is_some_and(|dim| self.is_natural(&dim))),
        };
        Number { value, ty: Type::I64, is_python: TRUE, dim: Some(dim), reach: reach.min(ANY_INTEGER) }
    }

    /// `item` as a variable holds it. After `k += 1`, its formula is its own register, so that the slot of `k` is free.
    pub fn kept(&self, item: Item) -> Item {
        match &item.object {
            Object::Number(number)
                if let (Operand::Reg(reg), Some(dim)) = (number.value, &number.dim)
                    && !self.is_over(dim, |own| own == reg || !self.slots.contains(&own)) =>
            {
                self.value(Number { dim: Some(length_in(reg, self.is_natural(dim))), ..Number::clone(number) })
            }
            _ => item,
        }
    }

    /// `number` as a value. A constant of Python's is a tensor, as in an expression.
    pub fn value(&self, number: Number) -> Item {
        self.item(match (number.value, number.is_python) {
            (Operand::Literal(_), TRUE) => Object::Tensor(number.tensor()),
            _ => Object::Number(number.into()),
        })
    }

    pub fn constant(&self, value: impl Into<Tensor>) -> Item {
        self.item(Object::Tensor(value.into()))
    }

    /// The Python `bool` in `value`.
    pub fn truth_value(&self, value: Operand) -> Item {
        self.value(self.fresh(value, TRUE))
    }

    /// The Python `int` that is a length of an array, or a position in one.
    pub fn length(&mut self, dim: &Dim) -> Item {
        let value = self.operand(dim);
        let number = self.whole(value, Some(dim.clone()), true, ANY_LENGTH);
        self.value(number)
    }

    /// The real number that `item` is, if it is one. A reduction is computed for that.
    pub fn as_number(&mut self, item: &Item) -> Outcome<Option<Rc<Number>>> {
        Ok(Some(match &item.object {
            Object::Number(number) => number.clone(),
            Object::Tensor(Tensor { value: Ok(value), .. }) => {
                let constant = value.array().ok().and_then(|x| x.as_constant()).filter(|own| own.ty() != Type::U64);
                self.fresh(constant.ok_or_else(|| self.raise(OVERFLOW))?.into(), TRUE).into()
            }
            Object::Array(array) if item.rank() == 0 => {
                if array.storage.is_pending() {
                    self.flush()?;
                }
                return Ok(array.storage.number());
            }
            _ => return Ok(None),
        }))
    }

    pub fn number(&mut self, item: &Item) -> Outcome<Rc<Number>> {
        self.as_number(item)?.ok_or_else(|| self.raise(format!("TypeError: expected a number, not {}", item.noun())))
    }

    /// An integer of any type as an `i64`, for a subscript or a count.
    pub fn position(&mut self, item: &Item) -> Outcome<Number> {
        let number = self.number(item)?;
        if is_real(number.ty) {
            return Err(self.raise(format!("TypeError: expected an integer, not {}; convert it with int()", number.ty)));
        } else if number.ty != Type::U64 {
            return Ok(self.widened(&number));
        }
        let clamped = self.compute(Op::Min, &[number.value, Scalar::from_i64(Type::U64, i64::MAX).into()]);
        Ok(self.widened(&Number { value: clamped, ..Number::clone(&number) }))
    }

    pub fn dim(&mut self, item: &Item) -> Outcome<Dim> {
        Ok(self.position(item)?.dim.expect("an i64 has a formula"))
    }

    /// The same for the index of one element, where a `u64` that is too large for it is out of bounds.
    pub(super) fn subscript(&mut self, item: &Item) -> Outcome<Dim> {
        let number = self.number(item)?;
        if number.ty != Type::U64 {
            return self.dim(item);
        }
        let signed = self.convert(number.value, Type::I64);
        let fits = self.compute(Op::Ge, &[signed, integer(0)]);
        self.require(fits, "IndexError: an index of 2**63 or more is out of bounds")?;
        Ok(self.whole(signed, None, true, i64::MAX as f64).dim.expect("an i64 has a formula"))
    }

    /// An integer or a `bool` that fits `i64`, as a Python `int`.
    pub(super) fn widened(&mut self, number: &Number) -> Number {
        if number.ty == Type::I64 {
            let reach = if number.is_python == TRUE { number.reach } else { self.fresh(number.value, TRUE).reach };
            return Number { is_python: TRUE, reach, ..number.clone() };
        }
        let (value, (least, greatest)) =
            (self.convert(number.value, Type::I64), number.ty.limits().unwrap_or_default());
        self.whole(value, None, least == 0, greatest.max(-least) as f64)
    }

    /// Python's `int(item)`.
    pub fn python_int(&mut self, item: &Item) -> Outcome<Item> {
        if item.is_whole_number() {
            return Ok(item.clone());
        }
        let number = self.number(item)?;
        let whole = if is_real(number.ty) {
            let value = self.truncated(number.value, Type::I64, TRUE)?;
            self.fresh(value, TRUE)
        } else {
            self.require_range(&number, Type::I64, TRUE, OVERFLOW)?;
            self.widened(&number)
        };
        Ok(self.value(whole))
    }

    /// Python's `float(item)`.
    pub fn python_float(&mut self, item: &Item) -> Outcome<Item> {
        if let Object::Tensor(constant) = &item.object {
            return Item::checked(constant * 1.0, self.span.clone());
        }
        let value = self.number(item)?.value;
        let value = self.convert(value, Type::F64);
        Ok(self.value(self.fresh(value, TRUE)))
    }

    /// The same number as one of Python's own, as `item()` gives it.
    pub fn python_number(&mut self, item: &Item) -> Outcome<Item> {
        let number = self.number(item)?;
        match number.ty {
            Type::Bool => Ok(self.truth_value(number.value)),
            ty if is_real(ty) => self.python_float(item),
            _ => self.python_int(item),
        }
    }

    /// Fails with `message` if `when` holds and `condition` does not.
    pub(super) fn require_when(&mut self, when: Operand, condition: Operand, message: &str) -> Outcome {
        let otherwise = self.compute(Op::Not, &[when]);
        let condition = self.compute(Op::Or, &[otherwise, condition]);
        self.require(condition, message)
    }

    /// Fails with `message` if `when` holds and the integer `number` does not fit `ty`.
    fn require_range(&mut self, number: &Number, ty: Type, when: Operand, message: &str) -> Outcome {
        let (Some(own), Some((least, greatest))) = (number.ty.limits(), ty.limits()) else { return Ok(()) };
        let reach = if number.ty == Type::I64 && number.is_python == TRUE { number.reach as i128 } else { i128::MAX };
        let is_natural = number.dim.as_ref().is_some_and(|dim| self.is_natural(dim));
        let ends = [
            (Op::Ge, least, own.0.max(-reach) < least && !is_natural),
            (Op::Le, greatest, own.1.min(reach) > greatest),
        ];
        let mut fits = TRUE;
        for (op, limit, _) in ends.into_iter().filter(|end| end.2 && when != FALSE) {
            let holds = self.compute(op, &[number.value, Scalar::from_bits(number.ty, limit as u64).into()]);
            fits = self.compute(Op::And, &[fits, holds]);
        }
        self.require_when(when, fits, message)
    }

    /// The float `value` as the integer type `ty`. If `when` holds, it must fit.
    fn truncated(&mut self, value: Operand, ty: Type, when: Operand) -> Outcome<Operand> {
        let own = if self.type_of(value).is_half() { Type::F32 } else { self.type_of(value) };
        let (value, (least, greatest)) = (self.convert(value, own), ty.limits().unwrap_or_default());
        let [below, end] = [least - 1, greatest + 1].map(|limit| Scalar::from_f64(own, limit as f64));
        let op = if below.to_f64() == least as f64 { Op::Ge } else { Op::Gt };
        let ends = [self.compute(op, &[value, below.into()]), self.compute(Op::Lt, &[value, end.into()])];
        let fits = self.compute(Op::And, &ends);
        self.require_when(
            when,
            fits,
            &format!("OverflowError or ValueError: a float is NaN, infinite or too large for {ty}"),
        )?;
        Ok(self.convert(value, ty))
    }

    /// `item` as NumPy stores it in one element of type `ty`. Only its own numbers wrap, and only into unsigned types.
    pub(super) fn stored(&mut self, item: &Item, ty: Type) -> Outcome<Operand> {
        if let Object::Tensor(Tensor { value: Ok(value), .. }) = &item.object
            && !(is_real(value.ty()) && ty.is_integer())
            && let Some(constant) = value.convert(ty).map_err(|error| self.fault(error))?.as_constant()
        {
            return Ok(constant.into());
        }
        let number = self.number(item)?;
        let is_checked = if ty.is_signed() { TRUE } else { number.is_python };
        if ty.is_integer() && is_real(number.ty) {
            if is_checked == TRUE || ty == Type::U64 {
                return self.truncated(number.value, ty, is_checked);
            }
            self.truncated(number.value, ty, is_checked)?;
            let wide = self.convert(number.value, Type::I64);
            return Ok(self.convert(wide, ty));
        } else if ty.is_integer() {
            self.require_range(
                &number,
                ty,
                is_checked,
                &format!("OverflowError: an integer is out of range for {ty}"),
            )?;
        }
        Ok(self.convert(number.value, ty))
    }

    /// Whether Python takes `item` for true.
    pub fn truth(&mut self, item: &Item) -> Outcome<Operand> {
        let known = match &item.object {
            Object::Tensor(constant) => crate::ops::known(constant) != Some(0.0),
            Object::Sequence(sequence) => !sequence.items.is_empty(),
            Object::Text(text) => !text.is_empty(),
            Object::None => false,
            Object::Complex(parts) => {
                let truths = [self.truth(&parts[0])?, self.truth(&parts[1])?];
                return Ok(self.compute(Op::Or, &truths));
            }
            Object::Number(_) | Object::Array(_) => {
                let ambiguous = "ValueError: the truth of an array is ambiguous; use .any() or .all()";
                let only = self.only_element(item, ambiguous)?;
                let value = self.number(&only)?.value;
                return Ok(self.convert(value, Type::Bool));
            }
            Object::Iterable(..) => {
                return Err(self.refuse("the truth of a range or an iterator is not supported; test its len()"));
            }
            _ => true,
        };
        Ok(if known { TRUE } else { FALSE })
    }
}
