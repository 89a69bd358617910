//! Python's `int` at launch: what arithmetic on lengths and scalar arguments gives, which need not fit 64 bits.
//!
//! A number is held as its low 64 bits and as an `f64` estimate. While the estimate is off by well under 2^64, the two
//! together give the exact value. Beyond that the estimate is all there is, and serves as a float unless subtraction has
//! cancelled its leading bits. Whatever cannot be known fails the launch, with a message that names the overflow.
//!
//! Where the operands' ranges show that nothing overflows, only the low bits are used, and the rest is dead code.

mod arithmetic;

use crate::expr::Expr;
use crate::rewrite::Range;
use crate::tensor::Value;
use crate::{Atom, Dim, Formula, GraphError, Primitive};
use lanevm_isa::{Op, Scalar, Type};
use std::sync::Arc;

/// Below this magnitude, a million roundings leave an estimate within 2^62 of its number.
const EXACT_BELOW: i128 = 1 << 94;

/// An inexact number is refused if its terms were more than this many times its own magnitude.
const MAX_CANCELLATION: f64 = 16.0;

/// The most elements that a buffer may have.
const LONGEST_AXIS: f64 = (1_u64 << 48) as f64;

const TWO_TO_32: f64 = (1_u64 << 32) as f64;
const TWO_TO_63: f64 = (1_u64 << 63) as f64;
const TWO_TO_64: f64 = TWO_TO_32 * TWO_TO_32;

/// An integer of any size.
#[derive(Clone)]
pub(crate) struct Long {
    /// The number modulo 2^64, as an `i64`. It carries the checks of the arithmetic so far.
    pub low: Expr,
    /// Whether `low` is known. A division loses it if an operand is too large.
    has_low: Expr,
    estimate: Expr,
    /// The magnitude that the estimate's rounding errors are in proportion to.
    magnitude: Expr,
    /// Whether a small number's estimate may be wrong in its leading bits, so that it cannot be multiplied as it is.
    is_rough: bool,
    /// Bounds that hold at every launch, if it is sure to be exact.
    range: Option<Range>,
    /// The same arithmetic in plain `i64` nodes, for reading as a [formula](crate::ops::formula). It is never computed.
    pub spelling: Option<Expr>,
}

fn overflow(cause: &str) -> GraphError {
    GraphError::types(format!("integer overflow: {cause}; make an operand a float"))
}

fn integer(value: i64) -> Expr {
    Expr::constant(Scalar::from_i64(Type::I64, value))
}

fn float(value: f64) -> Expr {
    Expr::constant(Scalar::from_f64(Type::F64, value))
}

fn truth(holds: bool) -> Expr {
    Expr::constant(Scalar::from_bits(Type::Bool, holds.into()))
}

/// Whether the formula fits `i64` for the lengths of all arrays that have elements. For others, a size that overflows
/// is an error at launch.
pub(crate) fn is_modest(dim: &Dim) -> bool {
    fn greatest(formula: &Formula) -> f64 {
        let factor = |atom: &Atom| match atom {
            Atom::Name(name) if name.is_parameter() => TWO_TO_63,
            Atom::Count(count) if count.bound.is_none() => TWO_TO_63,
            Atom::Name(_) | Atom::Count(_) => LONGEST_AXIS,
            _ => atom.operands().map(greatest).fold(0.0, f64::max),
        };
        let terms =
            formula.terms().iter().map(|term| term.factors.iter().map(factor).product::<f64>() * term.scale as f64);
        terms.chain([formula.offset() as f64]).map(f64::abs).sum()
    }
    matches!(dim.as_ref().as_atom(), Some(Atom::Name(_) | Atom::Count(_))) || greatest(dim.as_ref()) < TWO_TO_63
}

impl Value {
    /// The weak integer `dim`, which need not be the length of any array.
    pub fn of_formula(dim: &Dim) -> Value {
        if is_modest(dim) || dim.as_ref().as_constant().is_some() {
            return Value::of_length(dim);
        }
        let mut sum = Long::constant(dim.as_ref().offset());
        for term in dim.as_ref().terms() {
            let factors = term.factors.iter().map(|atom| Long::of_node(&Expr::length(&Dim::from_atom(atom.clone()))));
            sum = sum.add(&factors.fold(Long::constant(term.scale), |product, factor| product.multiply(&factor)));
        }
        Value::Long(Arc::new(Long { spelling: Some(Expr::length(dim)), ..sum }))
    }

    /// The weak integer `dim`, which fits `i64`.
    pub fn of_length(dim: &Dim) -> Value {
        dim.as_ref().as_constant().map_or_else(|| Value::Weak(Expr::length(dim)), Value::Integer)
    }
}

impl Long {
    /// `value`, if it is a weak integer.
    pub fn of(value: &Value) -> Option<Long> {
        match value {
            Value::Integer(value) => Some(Long::constant(*value)),
            Value::Weak(node) if node.ty.is_integer() => Some(Long::of_node(node)),
            Value::Long(long) => Some(Long::clone(long)),
            _ => None,
        }
    }

    /// A literal of more than 128 bits, of which only the nearest float is kept.
    pub fn near(value: f64) -> Long {
        Long { has_low: truth(false), ..Long::new(integer(0), float(value), None) }
    }

    fn constant(value: i128) -> Long {
        let low = integer(value as i64);
        let spelling = i64::try_from(value).ok().map(integer);
        Long { spelling, ..Long::new(low, float(value as f64), Some(Range::new(value, value))) }
    }

    fn of_node(node: &Expr) -> Long {
        let range = match &node.bare().primitive {
            Primitive::Length(dim) if dim.as_ref().is_never_negative() => Range::new(0, i64::MAX.into()),
            Primitive::Map(Op::Cvt) => Range::full(node.bare().sources[0].ty),
            _ => Range::full(node.ty),
        };
        let spelling = (node.ty == Type::I64).then(|| node.clone());
        Long { spelling, ..Long::new(node.cast(Type::I64), node.cast(Type::F64), Some(range)) }
    }

    /// The number whose estimate has been rounded once.
    fn new(low: Expr, estimate: Expr, range: Option<Range>) -> Long {
        let range = range.filter(|range| range.within(Range::new(-EXACT_BELOW / 2, EXACT_BELOW / 2)));
        let magnitude = estimate.unary(Op::Abs);
        Long { low, has_low: truth(true), estimate, magnitude, is_rough: false, range, spelling: None }
    }

    /// The `i64` `low`, which lies in `range`.
    fn short(low: Expr, range: Range) -> Long {
        Long::new(low.clone(), low.cast(Type::F64), Some(range))
    }

    fn always_fits(&self, ty: Type) -> bool {
        self.range.is_some_and(|range| range.within(Range::full(ty)))
    }

    /// The number as a value: in a simpler form, if it is a literal or a length.
    fn into_value(self) -> Value {
        if let Some(value) = self.low.as_constant().and_then(|_| self.narrowed(Type::I64).ok()?.as_constant()) {
            return Value::Integer(value.to_i128());
        }
        match (!self.always_fits(Type::I64)).then(|| self.as_length()).flatten() {
            Some(dim) => Value::of_length(&dim),
            None => Value::Long(Arc::new(self)),
        }
    }

    fn as_length(&self) -> Option<Dim> {
        crate::ops::formula(&Value::Weak(self.spelling.clone()?), &mut |_| None).filter(is_modest)
    }

    /// Whether the low bits and the estimate tell the number.
    fn is_exact(&self) -> Expr {
        match self.range {
            Some(_) => truth(true),
            None => &self.has_low & self.magnitude.binary(Op::Lt, EXACT_BELOW as f64),
        }
    }

    /// Whether the estimate is right but for its last bits.
    fn is_close(&self) -> Expr {
        (self.estimate.unary(Op::Abs) * MAX_CANCELLATION).binary(Op::Ge, &self.magnitude)
    }

    /// How many times 2^64 an exact number is above its signed low bits, as an `f64`.
    fn high(&self) -> Expr {
        ((&self.estimate - self.low.cast(Type::F64)) * TWO_TO_64.recip()).unary(Op::Round)
    }

    /// Whether it fits `ty`, which is `i64` or `u64`.
    fn fits(&self, ty: Type) -> Expr {
        if self.always_fits(ty) {
            return truth(true);
        }
        let converted = self.low.cast(ty).cast(Type::F64);
        self.is_exact() & (&self.estimate - converted).unary(Op::Abs).binary(Op::Lt, TWO_TO_63)
    }

    /// As an `i64` or a `u64`, which it must fit.
    fn narrowed(&self, ty: Type) -> Result<Expr, GraphError> {
        let cause = format!("arithmetic on lengths and numbers gives an integer that does not fit {ty}");
        match &self.spelling {
            // An importer reads a length back out of the node, and a size is checked as it is computed.
            Some(length) if ty == Type::I64 && matches!(length.primitive, Primitive::Length(_)) => Ok(length.clone()),
            Some(length) if matches!(length.bare().primitive, Primitive::Length(_)) => {
                length.cast(ty).checked(&self.fits(ty), overflow(&cause))
            }
            _ => self.low.cast(ty).checked(&self.fits(ty), overflow(&cause)),
        }
    }

    /// The same number, with an estimate that is right to its last bits if the number is exact.
    fn refined(&self) -> Long {
        if !self.is_rough {
            return self.clone();
        }
        let (exact, value) = (self.is_exact(), self.high() * TWO_TO_64 + self.low.cast(Type::F64));
        let (estimate, magnitude) =
            (exact.select(&value, &self.estimate), exact.select(&value.unary(Op::Abs), &self.magnitude));
        Long { estimate, magnitude, is_rough: false, ..self.clone() }
    }

    /// The nearest `f64`, or infinity, and what is left over of an exact number.
    fn parts(&self) -> Result<[Expr; 2], GraphError> {
        let [upper, lower] = [-1 << 32, u32::MAX.into()].map(|mask| (&self.low & integer(mask)).cast(Type::F64));
        // Each sum's error is kept, so the number is rounded once.
        let high = if self.always_fits(Type::I64) { float(0.0) } else { self.high() * TWO_TO_64 };
        let first = &high + &upper;
        let rest = upper - (&first - high) + lower;
        let nearest = &first + &rest;
        let (exact, left) = (self.is_exact(), rest - (&nearest - first));
        let cause = "a difference or a quotient of integers beyond 94 bits cannot be computed";
        let usable = if self.range.is_some() { truth(true) } else { &exact | self.is_close() };
        Ok([exact.select(&nearest, &self.estimate).checked(&usable, overflow(cause))?, exact.select(&left, 0.0)])
    }

    /// As [`parts`](Self::parts), provided that the number fits a float.
    fn finite_parts(&self) -> Result<[Expr; 2], GraphError> {
        let [nearest, left] = self.parts()?;
        let finite = if self.range.is_some() { truth(true) } else { self.magnitude.binary(Op::Lt, f64::INFINITY) };
        let error = GraphError::types("integer overflow: an integer is too large to convert to a float");
        Ok([nearest.checked(&finite, error)?, left])
    }

    /// Compares the number with the integers `other` by `compare`, which is given the number in their type or a wider one.
    pub fn against(&self, other: &Expr, compare: impl Fn(&Expr, &Expr) -> Expr) -> Result<Expr, GraphError> {
        let ty = if other.ty == Type::U64 { Type::U64 } else { Type::I64 };
        let beyond = compare(&self.parts()?[0], &float(0.0));
        Ok(self.fits(ty).select(&compare(&self.low.cast(ty), &other.cast(ty)), beyond))
    }

    /// As an array of type `ty`. The number must fit that type, or `f64` if it is a float.
    pub fn convert(&self, ty: Type) -> Result<Expr, GraphError> {
        match ty {
            _ if self.always_fits(Type::I64) => Value::Weak(self.low.clone()).convert(ty),
            Type::I64 | Type::U64 => self.narrowed(ty),
            Type::Bool => Ok(self.parts()?[0].cast(ty)),
            _ if ty.is_integer() => Value::Weak(self.narrowed(Type::I64)?).convert(ty),
            _ => Ok(self.finite_parts()?[0].cast(ty)),
        }
    }
}
