//! Operators on numbers. Between Python's own they raise where Python does; beside one of NumPy's they are NumPy's.

use super::number::{ANY_INTEGER, Number, OVERFLOW};
use super::{Builder, FALSE, TRUE, integer};
use crate::ops::{Binary, Unary, known};
use crate::parse::fault::Outcome;
use crate::parse::object::{Item, Object};
use crate::promote::is_real;
use crate::{Dim, Tensor};
use lanevm_isa::{Op, Operand, Scalar, Type};

/// An integer that only ever changes by up to `MAX_COUNT_STEP` at a time would take weeks to pass this magnitude.
pub(super) const ANY_COUNT: f64 = (1_u64 << 58) as f64;
const MAX_COUNT_STEP: f64 = 256.0;

/// The magnitude up to which every integer is an `f64`.
const EXACT_FLOATS: f64 = (1_u64 << 53) as f64;

const ZERO_DIVISION: &str = "ZeroDivisionError: division by zero";

fn float(value: f64) -> Operand {
    Scalar::from_f64(Type::F64, value).into()
}

fn divides(op: Binary) -> bool {
    matches!(op, Binary::Divide | Binary::FloorDivide | Binary::Remainder)
}

/// Whether `item` may be one of Python's own numbers, without computing it.
fn may_be_python(item: &Item) -> bool {
    match &item.object {
        Object::Number(number) => number.is_python != FALSE,
        object => matches!(object, Object::Tensor(_)),
    }
}

impl Builder {
    /// `left op right`, for real numbers and arrays.
    pub fn binary(&mut self, op: Binary, left: &Item, right: &Item) -> Outcome<Item> {
        let tensors = [left.tensor()?, right.tensor()?];
        if !may_be_python(left) || !may_be_python(right) || op == Binary::Matmul {
            return self.adopt(op.operator(&tensors[0], &tensors[1]));
        }
        if let [Some(a), Some(b)] = tensors.each_ref().map(known) {
            let result = op.operator(&tensors[0], &tensors[1]);
            let may_raise =
                (divides(op) && b == 0.0) || (op == Binary::Power && !known(&result).is_some_and(f64::is_finite));
            if !may_raise || !a.is_finite() && op == Binary::Power {
                return self.adopt(result);
            }
        }
        // A constant of any size may stand beside a float, or beside one of NumPy's integers that holds it.
        let takes_any =
            |other: &Tensor| other.value.as_ref().is_ok_and(|own| is_real(own.ty()) || own.ty() == Type::U64);
        let [a, b] = [(left, &tensors[1]), (right, &tensors[0])].map(|(own, other)| match self.number(own) {
            Err(_) if takes_any(other) => self.python_float(own).and_then(|own| self.number(&own)),
            number => number,
        });
        let (a, b) = (a?, b?);
        let is_python = self.compute(Op::And, &[a.is_python, b.is_python]);
        let is_wide = |number: &Number| matches!(number.ty, Type::I64 | Type::F64 | Type::Bool);
        let is_logic = matches!(op, Binary::And | Binary::Or | Binary::Xor) || is_python != TRUE;
        let result = if !is_wide(&a) || !is_wide(&b) || (a.ty == Type::Bool && b.ty == Type::Bool && is_logic) {
            self.narrow(op, [&a, &b], &tensors, is_python)?
        } else if a.ty == Type::F64 || b.ty == Type::F64 {
            self.on_floats(op, &a, &b, is_python)?
        } else {
            let [a, b] = [a, b].map(|own| if own.ty == Type::I64 { Number::clone(&own) } else { self.widened(&own) });
            self.on_integers(op, &a, &b, is_python)?
        };
        Ok(self.value(Number { is_python, ..result }))
    }

    /// NumPy's result, for a variable that may still hold the Python number that it started as. Python's must agree then.
    fn narrow(&mut self, op: Binary, [a, b]: [&Number; 2], tensors: &[Tensor; 2], when: Operand) -> Outcome<Number> {
        if divides(op) {
            self.require_divisor(b, when)?;
        }
        let result = self.adopt(op.function(&tensors[0], &tensors[1]))?;
        let result = self.number(&result)?;
        if when != FALSE && !matches!(result.ty, Type::Bool | Type::I64 | Type::F64) {
            // Integers stay in range under the other operators.
            let grows =
                matches!(op, Binary::Add | Binary::Subtract | Binary::Multiply | Binary::LeftShift | Binary::Power);
            self.drift.note(result.value, &[a.value, b.value], grows || is_real(result.ty));
        }
        let exact = match op {
            Binary::Add => Op::FitsAdd,
            Binary::Subtract => Op::FitsSub,
            Binary::Multiply => Op::FitsMul,
            _ => Op::Mov,
        };
        if result.ty.is_integer() && (exact != Op::Mov || matches!(op, Binary::LeftShift | Binary::Power)) {
            let fits = if exact == Op::Mov {
                let [a, b, own] = [a, b, &*result].map(|own| self.convert(own.value, Type::F64));
                let sources = if op == Binary::Power { [a, b] } else { [a, self.compute(Op::Exp2, &[b])] };
                let wanted = self.compute(if op == Binary::Power { Op::Pow } else { Op::Mul }, &sources);
                let wanted = self.compute(Op::Round, &[wanted]);
                self.compute(Op::Eq, &[wanted, own])
            } else {
                let sources = [a, b].map(|own| self.convert(own.value, result.ty));
                self.compute(exact, &sources)
            };
            let ty = result.ty;
            let message = format!(
                "a variable holds a Python int here and {ty} elsewhere, and this result does not fit {ty}; convert with int()"
            );
            self.require_when(when, fits, &message)?;
        }
        Ok(Number::clone(&result))
    }

    fn require_divisor(&mut self, divisor: &Number, when: Operand) -> Outcome {
        if divisor.dim.as_ref().is_some_and(|dim| self.is_natural(&(dim - 1))) {
            return Ok(());
        }
        let nonzero = self.convert(divisor.value, Type::Bool);
        self.require_when(when, nonzero, ZERO_DIVISION)
    }

    fn on_floats(&mut self, op: Binary, a: &Number, b: &Number, when: Operand) -> Outcome<Number> {
        if matches!(op, Binary::And | Binary::Or | Binary::Xor | Binary::LeftShift | Binary::RightShift) {
            return Err(self.raise("TypeError: this operator takes integers, not floats"));
        } else if divides(op) {
            self.require_divisor(b, when)?;
        }
        let [x, y] = [a, b].map(|own| self.convert(own.value, Type::F64));
        let [first, second] = [x, y].map(|value| self.fresh(value, FALSE).tensor());
        let result = op.function(&first, &second).value.map_err(|error| self.raise(error.to_string()))?;
        let mut value = self.scalar(&result.array().map_err(|error| self.fault(error))?)?;
        if op == Binary::Power {
            self.check_power([x, y, value], when)?;
        }
        let is_long = |own: &Number| own.ty == Type::I64 && own.reach > EXACT_FLOATS;
        let is_short = |own: &Number| own.literal().is_some_and(|known| known.to_f64().abs() < EXACT_FLOATS);
        if let (Binary::Compare(op), true) = (op, (is_long(a) && !is_short(b)) || (is_long(b) && !is_short(a))) {
            // Python compares an integer with a float exactly.
            let (whole, tie) = ([a, b].map(|own| self.convert(own.value, Type::I64)), self.compute(Op::Eq, &[x, y]));
            let inside = self.compute(Op::Lt, &[x, float(ANY_INTEGER)]);
            let [exact, tie] = [self.compute(op, &whole), self.compute(Op::And, &[tie, inside])];
            let decides = self.compute(Op::And, &[tie, when]);
            value = self.compute(Op::Sel, &[decides, exact, value]);
        }
        Ok(self.fresh(value, TRUE))
    }

    /// Fails where Python's `base ** exponent` is no float.
    fn check_power(&mut self, [base, exponent, power]: [Operand; 3], when: Operand) -> Outcome {
        let size = self.compute(Op::Abs, &[power]);
        let is_finite = self.compute(Op::Lt, &[size, float(f64::INFINITY)]);
        let is_odd = self.compute(Op::Not, &[is_finite]);
        let is_suspect = self.compute(Op::And, &[when, is_odd]);
        self.check_if(is_suspect, |b| b.explain_power([base, exponent, power], is_suspect))
    }

    /// Fails unless `power`, which is infinite or NaN if `when` holds, is so in Python too.
    fn explain_power(&mut self, [base, exponent, power]: [Operand; 3], when: Operand) -> Outcome {
        let [base_size, exponent_size, size] = [base, exponent, power].map(|value| self.compute(Op::Abs, &[value]));
        let finite = [base_size, exponent_size].map(|size| self.compute(Op::Lt, &[size, float(f64::INFINITY)]));
        let when = self.compute(Op::And, &[when, finite[1]]);
        let divisors = [self.compute(Op::Ne, &[base, float(0.0)]), self.compute(Op::Ge, &[exponent, float(0.0)])];
        let divides = self.compute(Op::Or, &divisors);
        self.require_when(when, divides, "ZeroDivisionError: 0 cannot be raised to a negative power")?;
        let (when, floor) = (self.compute(Op::And, &[when, finite[0]]), self.compute(Op::Floor, &[exponent]));
        let reals = [self.compute(Op::Ge, &[base, float(0.0)]), self.compute(Op::Eq, &[floor, exponent])];
        let is_real = self.compute(Op::Or, &reals);
        let complex = "a negative number to a fractional power is complex; write complex(x) ** y, or np.power for NaN";
        self.require_when(when, is_real, complex)?;
        let fits = self.compute(Op::Lt, &[size, float(f64::INFINITY)]);
        self.require_when(when, fits, "OverflowError: a power is too large for a float")
    }

    fn on_integers(&mut self, op: Binary, a: &Number, b: &Number, when: Operand) -> Outcome<Number> {
        let (Some(x), Some(y)) = (&a.dim, &b.dim) else { unreachable!("an i64 has a formula") };
        let (sources, natural) = ([a.value, b.value], [x, y].map(|dim| self.is_natural(dim)));
        let (larger, smaller) = (a.reach.max(b.reach), a.reach.min(b.reach));
        let counts = larger <= ANY_COUNT && smaller <= MAX_COUNT_STEP;
        let sum = if counts { (larger + smaller).min(ANY_COUNT) } else { larger + smaller };
        let (instruction, formula, is_natural, reach) = match op {
            Binary::Add => (Op::Add, Some(x + y), false, sum),
            Binary::Subtract => (
                Op::Sub,
                Some(x - y),
                false,
                if natural == [true; 2] && !counts { larger.min(ANY_INTEGER.next_down()) } else { sum },
            ),
            Binary::Multiply => (Op::Mul, Some(x * y), false, larger * smaller),
            Binary::Divide => return self.on_floats(op, a, b, when),
            Binary::FloorDivide | Binary::Remainder => return self.quotient(op, a, b, when),
            Binary::Power => return self.power(a, b, when),
            Binary::LeftShift | Binary::RightShift => return self.shifted(op, a, b, when),
            Binary::And => {
                let limit = [a, b].into_iter().zip(natural).filter(|own| own.1).map(|own| own.0.reach).reduce(f64::min);
                (Op::And, None, limit.is_some(), limit.unwrap_or(2.0 * larger))
            }
            Binary::Or => (Op::Or, None, natural == [true; 2], 2.0 * larger),
            Binary::Xor => (Op::Xor, None, natural == [true; 2], 2.0 * larger),
            Binary::Compare(op) => {
                let gap = (x - y).as_ref().as_constant().map(|gap| [integer(gap.signum() as i64), integer(0)]);
                let truth = self.compute(op, &gap.unwrap_or(sources));
                return Ok(self.fresh(truth, TRUE));
            }
            Binary::Matmul => unreachable!("numbers have no matrix product"),
        };
        let tests = [(Op::Add, Op::FitsAdd), (Op::Sub, Op::FitsSub), (Op::Mul, Op::FitsMul)];
        if let Some(&(_, test)) = tests.iter().find(|test| test.0 == instruction && reach >= ANY_INTEGER) {
            let fits = self.compute(test, &sources);
            if self.wraps {
                return Ok(self.wrapped(instruction, sources, fits));
            }
            self.require_when(when, fits, OVERFLOW)?;
        }
        let value = self.compute(instruction, &sources);
        // One of NumPy's integers may wrap, which no formula does.
        let is_exact = when == TRUE || smaller <= MAX_COUNT_STEP && instruction != Op::Mul;
        Ok(self.whole(value, formula.filter(|_| is_exact), is_natural, reach))
    }

    /// The low 64 bits of a result, which are all of it if it `fits`.
    fn wrapped(&mut self, op: Op, sources: [Operand; 2], fits: Operand) -> Number {
        self.waived.push(fits);
        let value = self.compute(op, &sources);
        self.fresh(value, TRUE)
    }

    /// Makes the tests for overflow after all that have been waived, from the one numbered `first`.
    pub fn enforce_waived(&mut self, first: usize) -> Outcome {
        self.waived.split_off(first).into_iter().try_for_each(|fits| self.require(fits, OVERFLOW))
    }

    fn quotient(&mut self, op: Binary, a: &Number, b: &Number, when: Operand) -> Outcome<Number> {
        let (Some(x), Some(y)) = (&a.dim, &b.dim) else { unreachable!("an i64 has a formula") };
        let (sources, natural) = ([a.value, b.value], [x, y].map(|dim| self.is_natural(dim)));
        self.require_divisor(b, when)?;
        let is_fixed = self.is_fixed(x) && y.size().is_some_and(|divisor| divisor > 0);
        let quotient = is_fixed.then(|| x.floor_div(y));
        if op == Binary::Remainder {
            let value = self.compute(Op::Rem, &sources);
            if let (Operand::Reg(reg), true, TRUE) = (value, natural[1], when) {
                self.ranges.insert(reg, [Some(Dim::from(0)), Some(y - 1)]);
            }
            return Ok(self.whole(value, quotient.map(|quotient| x - quotient * y), natural[1], b.reach));
        } else if a.reach >= ANY_INTEGER && natural == [false; 2] {
            let differs =
                [(a.value, i64::MIN), (b.value, -1)].map(|(own, worst)| self.compute(Op::Ne, &[own, integer(worst)]));
            let fits = self.compute(Op::Or, &differs);
            self.require_when(when, fits, OVERFLOW)?;
        }
        let (value, divisor) =
            (self.compute(Op::Div, &sources), b.literal().map_or(1.0, |known| known.to_f64().abs().max(1.0)));
        Ok(self.whole(value, quotient, natural == [true; 2], (a.reach / divisor).ceil()))
    }

    fn shifted(&mut self, op: Binary, a: &Number, b: &Number, when: Operand) -> Outcome<Number> {
        let natural = [a, b].map(|own| own.dim.as_ref().is_some_and(|dim| self.is_natural(dim)));
        if !natural[1] {
            let holds = self.compute(Op::Ge, &[b.value, integer(0)]);
            self.require_when(when, holds, "ValueError: negative shift count")?;
        }
        if op == Binary::RightShift {
            let (value, count) = (self.compute(Op::Shr, &[a.value, b.value]), b.literal().map_or(0.0, Scalar::to_f64));
            return Ok(self.whole(value, None, natural[0], (a.reach / count.min(64.0).exp2()).ceil()));
        }
        let (value, reach) = (self.compute(Op::Shl, &[a.value, b.value]), a.reach * b.reach.min(64.0).exp2());
        if reach >= ANY_INTEGER {
            let fits = match a.literal().map(|known| known.to_i128() as i64) {
                Some(known @ 1..) => self.compute(Op::Lt, &[b.value, integer(known.leading_zeros().into())]),
                _ => {
                    let back = self.compute(Op::Shr, &[value, b.value]);
                    self.compute(Op::Eq, &[back, a.value])
                }
            };
            if self.wraps {
                return Ok(self.wrapped(Op::Shl, [a.value, b.value], fits));
            }
            self.require_when(when, fits, OVERFLOW)?;
        }
        Ok(self.whole(value, None, natural[0] && when == TRUE, reach))
    }

    fn power(&mut self, base: &Number, exponent: &Number, when: Operand) -> Outcome<Number> {
        let dim = exponent.dim.as_ref().expect("an i64 has a formula");
        if let Some(count @ ..=64) = dim.size() {
            let one = self.fresh(integer(1), TRUE);
            let first = if count == 0 { one } else { base.clone() };
            return (1..count).try_fold(first, |power, _| self.on_integers(Binary::Multiply, &power, base, when));
        }
        let is_natural = self.at_most(&0.into(), dim);
        if is_natural == Some(false) || (is_natural.is_none() && self.is_natural(&(Dim::from(0) - dim))) {
            return self.on_floats(Binary::Power, base, exponent, when);
        } else if is_natural.is_none() {
            let holds = self.compute(Op::Ge, &[exponent.value, integer(0)]);
            self.require(holds, "an integer to a negative power is a float; make the base a float, as in `2.0 ** n`")?;
        }
        match base.literal().map(Scalar::to_i128) {
            Some(2) => return self.shifted(Binary::LeftShift, &self.fresh(integer(1), TRUE), exponent, when),
            Some(-1) => {
                let odd = self.compute(Op::And, &[exponent.value, integer(1)]);
                let value = self.compute(Op::Fma, &[odd, integer(-2), integer(1)]);
                return Ok(self.whole(value, None, false, 1.0));
            }
            _ => {}
        }
        let [a, b] = [base, exponent].map(|own| Number { is_python: FALSE, ..own.clone() }.tensor());
        let wrapped = self.adopt(a.pow(b))?;
        let wrapped = self.number(&wrapped)?.value;
        // A power that has wrapped is off by a multiple of 2^64, and the float's error is far less than that.
        let [a, b, own] = [base.value, exponent.value, wrapped].map(|value| self.convert(value, Type::F64));
        let estimate = self.compute(Op::Pow, &[a, b]);
        let error = self.compute(Op::Sub, &[estimate, own]);
        let error = self.compute(Op::Abs, &[error]);
        let fits = self.compute(Op::Lt, &[error, float(ANY_INTEGER)]);
        self.require_when(when, fits, OVERFLOW)?;
        Ok(self.fresh(wrapped, TRUE))
    }

    /// `op operand`, for real numbers and arrays.
    pub fn unary(&mut self, op: Unary, operand: &Item) -> Outcome<Item> {
        let Object::Number(number) = &operand.object else { return self.adopt(op.operator(&operand.tensor()?)) };
        let is_whole = number.ty.is_integer() || (number.ty == Type::Bool && number.is_python == TRUE);
        let from = match op {
            _ if !is_whole || number.is_python == FALSE => {
                let result = self.adopt(op.function(&operand.tensor()?))?;
                let result = self.number(&result)?;
                self.drift.note(result.value, &[number.value], false);
                return Ok(self.value(Number { is_python: number.is_python, ..Number::clone(&result) }));
            }
            Unary::Positive => return self.binary(Binary::Add, operand, &self.constant(0)),
            Unary::Negative => 0,
            Unary::Invert if number.ty.is_unsigned() => {
                let message =
                    "a variable holds a Python int here and an unsigned integer elsewhere; convert it before `~`";
                self.require_when(number.is_python, FALSE, message)?;
                return self.adopt(op.function(&operand.tensor()?));
            }
            Unary::Invert => -1,
        };
        self.binary(Binary::Subtract, &self.constant(from), operand)
    }

    /// `math.fma`: the product of the first two plus the third, rounded once.
    pub fn fused(&mut self, operands: [&Item; 3]) -> Outcome<Item> {
        let [a, b, c] = operands.map(|own| self.python_float(own).and_then(|own| self.number(&own)));
        let value = self.compute(Op::Fma, &[a?.value, b?.value, c?.value]);
        Ok(self.value(self.fresh(value, TRUE)))
    }

    /// Python's `abs`, for real numbers and arrays.
    pub fn magnitude(&mut self, operand: &Item) -> Outcome<Item> {
        match &operand.object {
            Object::Tensor(constant) if known(constant).is_some_and(f64::is_sign_negative) => {
                self.unary(Unary::Negative, operand)
            }
            Object::Tensor(_) => self.unary(Unary::Positive, operand),
            Object::Number(number) if number.ty == Type::Bool && number.is_python == TRUE => self.python_int(operand),
            Object::Number(number) if number.ty == Type::I64 => {
                if number.reach >= ANY_INTEGER {
                    let fits = self.compute(Op::Ne, &[number.value, integer(i64::MIN)]);
                    self.require_when(number.is_python, fits, OVERFLOW)?;
                }
                let value = self.compute(Op::Abs, &[number.value]);
                let result = self.whole(value, None, number.is_python == TRUE, number.reach);
                Ok(self.value(Number { is_python: number.is_python, ..result }))
            }
            Object::Number(number) => {
                let result = self.adopt(operand.tensor()?.strong().abs())?;
                let result = self.number(&result)?;
                self.drift.note(result.value, &[number.value], false);
                Ok(self.value(Number { is_python: number.is_python, ..Number::clone(&result) }))
            }
            _ => self.adopt(operand.tensor()?.abs()),
        }
    }
}
