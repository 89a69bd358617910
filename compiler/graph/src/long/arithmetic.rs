//! Python's operators on integers of any size.

use super::{Long, MAX_CANCELLATION, TWO_TO_32, TWO_TO_64, float, integer, overflow, truth};
use crate::expr::Expr;
use crate::ops::{Binary, NEGATIVE_POWER};
use crate::rewrite::Range;
use crate::tensor::Value;
use crate::{GraphError, Primitive};
use lanevm_isa::{Op, Type};

/// Every integer up to this magnitude is an `f64`.
const WHOLE_FLOATS: i128 = 1 << 53;

type Outcome<T = Long> = Result<T, GraphError>;

impl Long {
    /// `self op other`, or `None` for an operator that numbers do not have.
    pub fn operate(&self, op: Binary, other: &Long) -> Outcome<Option<Value>> {
        let result = match op {
            Binary::Matmul => return Ok(None),
            Binary::Divide => return Ok(Some(Value::Weak(self.divide(other)?))),
            Binary::Compare(op) => return Ok(Some(Value::Weak(self.compare(op, other)?))),
            Binary::Add => self.add(other),
            Binary::Subtract => self.sum(Op::Sub, other),
            Binary::Multiply => self.multiply(other),
            Binary::FloorDivide => self.floor_divide(&other.divisor()?),
            Binary::Remainder => self.remainder(&other.divisor()?)?,
            Binary::Power => self.power(other)?,
            Binary::LeftShift => self.shift_left(other)?,
            Binary::RightShift => self.shift_right(other)?,
            Binary::And => self.bitwise(Op::And, other)?,
            Binary::Or => self.bitwise(Op::Or, other)?,
            Binary::Xor => self.bitwise(Op::Xor, other)?,
        };
        Ok(Some(result.into_value()))
    }

    /// The result of `op`, whose low bits and whose estimate with its magnitude are these.
    fn result(&self, op: Op, other: &Long, low: Expr, [estimate, magnitude]: [Expr; 2], range: Option<Range>) -> Long {
        let result = match range {
            Some(range) if range.within(Range::full(Type::I64)) => Long::short(low, range),
            _ => Long { magnitude, is_rough: op != Op::Mul, ..Long::new(low, estimate, range) },
        };
        Long { spelling: self.spelt(op, other), has_low: &self.has_low & &other.has_low, ..result }
    }

    /// Two constants are not spelt, since their node would be folded, and wrap.
    fn spelt(&self, op: Op, other: &Long) -> Option<Expr> {
        let spelling = self.spelling.as_ref()?.binary(op, other.spelling.as_ref()?);
        spelling.as_constant().is_none().then_some(spelling)
    }

    fn range_of(&self, op: Op, other: &Long) -> Option<Range> {
        Range::unbounded(op, &[self.range?, other.range?])
    }

    fn as_literal(&self) -> Option<i128> {
        self.range
            .filter(|range| range.least == range.greatest && self.low.as_constant().is_some())
            .map(|own| own.least)
    }

    pub(super) fn add(&self, other: &Long) -> Long {
        self.sum(Op::Add, other)
    }

    fn sum(&self, op: Op, other: &Long) -> Long {
        let floats = [self.estimate.binary(op, &other.estimate), &self.magnitude + &other.magnitude];
        self.result(op, other, self.low.binary(op, &other.low), floats, self.range_of(op, other))
    }

    pub(super) fn multiply(&self, other: &Long) -> Long {
        let (a, b) = (self.refined(), other.refined());
        let floats = [&a.estimate * &b.estimate, &a.magnitude * &b.magnitude];
        a.result(Op::Mul, &b, &a.low * &b.low, floats, a.range_of(Op::Mul, &b))
    }

    fn compare(&self, op: Op, other: &Long) -> Outcome<Expr> {
        if self.always_fits(Type::I64) && other.always_fits(Type::I64) {
            return Ok(self.low.binary(op, &other.low));
        }
        Ok(self.sum(Op::Sub, other).parts()?[0].binary(op, 0.0))
    }

    /// The same number, provided that it is not 0.
    fn divisor(&self) -> Outcome {
        if self.range.is_some_and(|range| range.least > 0 || range.greatest < 0) {
            return Ok(self.clone());
        }
        let nonzero = self.compare(Op::Ne, &Long::constant(0))?;
        Ok(Long { low: self.low.checked(&nonzero, GraphError::types("division by zero"))?, ..self.clone() })
    }

    /// The number as an `i64`, provided that it is not negative.
    fn count(&self, refusal: &str) -> Outcome<Expr> {
        let count = self.narrowed(Type::I64)?;
        let natural =
            if self.range.is_some_and(|range| range.least >= 0) { truth(true) } else { count.binary(Op::Ge, 0.0) };
        count.checked(&natural, GraphError::types(refusal))
    }

    /// The `f64` nearest to the exact quotient.
    fn divide(&self, other: &Long) -> Outcome<Expr> {
        let is_float = |own: &Long| {
            own.range.is_some_and(|range| range.within(Range::new(-WHOLE_FLOATS, WHOLE_FLOATS)))
                || own.as_length().is_some()
        };
        let divisor = other.divisor()?;
        if is_float(self) && is_float(other) {
            return Ok(self.convert(Type::F64)? / divisor.convert(Type::F64)?);
        }
        let ([a, a_left], [b, b_left]) = (self.finite_parts()?, divisor.finite_parts()?);
        let quotient = &a / &b;
        let remainder = quotient.unary(Op::Neg).fma(&b, a) + (a_left - &quotient * b_left);
        Ok(quotient + remainder / b)
    }

    /// A quotient's low bits, and the `i64` that is left of this number to divide. They hold if this number is exact and
    /// `divisor` fits `i64`.
    fn reduced(&self, divisor: &Long) -> [Expr; 2] {
        if self.always_fits(Type::I64) {
            return [integer(0), self.low.clone()];
        }
        let quotient = (self.refined().estimate / divisor.low.cast(Type::F64)).unary(Op::Round);
        let upper = (&quotient * TWO_TO_32.recip()).unary(Op::Trunc);
        let low = upper.cast(Type::I64).binary(Op::Shl, 32.0) + (quotient - upper * TWO_TO_32).cast(Type::I64);
        [low.clone(), &self.low - low * &divisor.low]
    }

    /// The quotient by a `divisor` that does not fit `i64`, and whether it is right. Both are refined.
    fn small_quotient(&self, divisor: &Long) -> [Expr; 2] {
        let nearest = (&self.estimate / &divisor.estimate).unary(Op::Round);
        let whole = Long::short(nearest.cast(Type::I64), Range::full(Type::I64));
        let rest = self.sum(Op::Sub, &whole.multiply(divisor)).refined();
        let overshoots = (&rest.estimate * &divisor.estimate).binary(Op::Lt, 0.0);
        [whole.low - overshoots.cast(Type::I64), rest.is_exact() & divisor.is_close()]
    }

    fn floor_divide(&self, divisor: &Long) -> Long {
        let ([whole, rest], a, b) = (self.reduced(divisor), self.refined(), divisor.refined());
        let (mut low, mut exact) = (whole + rest / &divisor.low, self.is_exact());
        if !divisor.always_fits(Type::I64) {
            let (fits, [small, is_right]) = (divisor.fits(Type::I64), a.small_quotient(&b));
            (low, exact) = (fits.select(&low, small), fits.select(&exact, is_right));
        }
        // Without its low bits, a quotient serves only where a float has no fraction.
        let (slack, size) =
            (exact.select(&float(1.0), WHOLE_FLOATS as f64 * MAX_CANCELLATION), b.estimate.unary(Op::Abs));
        let floats =
            [(&a.estimate / &b.estimate).unary(Op::Floor), &a.magnitude / &size * (&b.magnitude / size) + slack];
        let range = self.range.filter(|_| divisor.always_fits(Type::I64)).map(|range| {
            let most = range.greatest.max(-range.least);
            self.range_of(Op::Div, divisor).unwrap_or(Range::new(-most, most))
        });
        Long { has_low: exact, ..self.result(Op::Div, divisor, low, floats, range) }
    }

    fn remainder(&self, divisor: &Long) -> Outcome {
        let mask = divisor.as_literal().filter(|&by| by > 0 && by.count_ones() == 1 && !self.always_fits(Type::I64));
        let result = match mask {
            Some(by) => self.bitwise(Op::And, &Long::constant(by - 1))?,
            None if divisor.always_fits(Type::I64) => {
                let low = self.reduced(divisor)[1].binary(Op::Rem, &divisor.low);
                let low =
                    low.checked(&self.is_exact(), overflow("an integer beyond 94 bits has no known remainder"))?;
                Long::short(low, Long::constant(0).range_of(Op::Rem, divisor).unwrap_or(Range::full(Type::I64)))
            }
            None => self.sum(Op::Sub, &self.floor_divide(divisor).multiply(divisor)),
        };
        Ok(Long { spelling: self.spelt(Op::Rem, divisor), ..result })
    }

    fn power(&self, exponent: &Long) -> Outcome {
        if let Some(exponent @ 1..) = exponent.as_literal() {
            return Ok((0..exponent.ilog2()).rev().fold(self.clone(), |power, bit| {
                let squared = power.multiply(&power);
                if (exponent >> bit) & 1 == 1 { squared.multiply(self) } else { squared }
            }));
        }
        let (base, count) = (self.refined(), exponent.count(NEGATIVE_POWER)?);
        if self.as_literal() == Some(2) {
            return Ok(Long::power_of_two(&count));
        }
        let low = Expr::elementwise(Primitive::IntegerPower, Type::I64, &[&base.low, &count]);
        let units = Range::new(-1, 1);
        if self.range.is_some_and(|range| range.within(units)) {
            return Ok(Long::short(low, units));
        }
        let raised = |x: &Expr| x.binary(Op::Pow, count.cast(Type::F64));
        let power = Long { has_low: base.has_low, is_rough: true, ..Long::new(low, raised(&base.estimate), None) };
        Ok(if self.range.is_some() { power } else { Long { magnitude: raised(&base.magnitude), ..power } })
    }

    /// `count` is an `i64` that is not negative.
    fn power_of_two(count: &Expr) -> Long {
        // The greatest exponent of an `f64` is that of infinity.
        let estimate = (count.binary(Op::Min, 1024.0) + 1023.0).binary(Op::Shl, 52.0).bitcast(Type::F64);
        Long::new(integer(1).binary(Op::Shl, count), estimate, None)
    }

    fn shift_left(&self, count: &Long) -> Outcome {
        let (own, count) = (self.refined(), count.count("the shift count is negative")?);
        let factor = match count.as_constant().map(|count| count.to_i128()) {
            Some(bits @ ..127) => Long::constant(1 << bits),
            // Zero stays zero, however far it is shifted.
            _ => Long::power_of_two(&own.magnitude.binary(Op::Eq, 0.0).select(&integer(0), count)),
        };
        Ok(own.multiply(&factor))
    }

    fn shift_right(&self, count: &Long) -> Outcome {
        if let Some(range) = self.range.filter(|_| self.always_fits(Type::I64)) {
            let low = self.low.binary(Op::Shr, count.count("the shift count is negative")?);
            return Ok(Long::short(low, Range::new(range.least.min(0), range.greatest.max(0))));
        }
        // An exact number has no more bits than two such divisions take away.
        let mut left = count.count("the shift count is negative")?;
        let mut shifted = self.clone();
        for _ in 0..if count.range.is_some_and(|range| range.greatest <= 62) { 1 } else { 2 } {
            let now = left.binary(Op::Min, 62.0);
            shifted = shifted.floor_divide(&Long::short(integer(1).binary(Op::Shl, &now), Range::new(1, 1 << 62)));
            left = left - now;
        }
        let cause = "an integer beyond 94 bits cannot be shifted so far";
        let low = shifted.low.checked(&(self.is_exact() | left.binary(Op::Eq, 0.0)), overflow(cause))?;
        Ok(Long { low, ..shifted })
    }

    fn bitwise(&self, op: Op, other: &Long) -> Outcome {
        let (low, error) = (self.low.binary(op, &other.low), overflow("an integer beyond 94 bits has lost its bits"));
        if self.always_fits(Type::I64) && other.always_fits(Type::I64) {
            return Ok(Long::short(low, self.range_of(op, other).unwrap_or(Range::full(Type::I64))));
        } else if let Some(mask) = [self, other].into_iter().find(|mask| op == Op::And && mask.always_fits(Type::U64)) {
            let low = low.checked(&(&self.has_low & &other.has_low), error)?;
            let range = mask.range.map(|mask| Range::new(0, mask.greatest));
            return Ok(Long::new(low.clone(), low.cast(Type::U64).cast(Type::F64), range));
        }
        // The upper word in two's complement, beside which the low bits count as unsigned.
        let upper = |own: &Long| own.high().cast(Type::I64) + own.low.binary(Op::Shr, 63.0);
        let high = upper(self).binary(op, upper(other)) - low.binary(Op::Shr, 63.0);
        let mut is_known = self.is_exact() & other.is_exact();
        if op == Op::And {
            is_known = is_known | (&self.has_low & &other.has_low & (self.fits(Type::U64) | other.fits(Type::U64)));
        }
        let low = low.checked(&is_known, error)?;
        Ok(Long::new(low.clone(), high.cast(Type::F64) * TWO_TO_64 + low.cast(Type::F64), None))
    }
}
