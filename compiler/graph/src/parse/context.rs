//! What an expression finds out about its arguments while it is read.

use crate::expr::Expr;
use crate::import::{Leave, evaluate};
use crate::ops::{Network, formula};
use crate::routine::REGISTER_MARK;
use crate::tensor::Value;
use crate::{Atom, Counts, Dim, Examples, Primitive, Subscript, Tensor};
use lanevm_isa::{Scalar, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;

#[derive(Default)]
pub(crate) struct Context {
    pub examples: Examples,
    /// The present value of each integer that is passed by value.
    pub integers: RefCell<FxHashMap<String, i128>>,
    /// The dimensions and numbers whose values were needed, and not known.
    pub wanted: RefCell<FxHashSet<String>>,
    /// The contractions whose order depends on lengths.
    pub networks: RefCell<Vec<Network>>,
    /// The lengths that come from arrays' elements.
    pub counts: Counts,
}

/// `number` as if it were written out.
pub(super) fn value_of(number: Scalar) -> Tensor {
    match number.ty() {
        Type::Bool => (number.bits() != 0).into(),
        ty if ty.is_integer() => number.to_i128().into(),
        _ => number.to_f64().into(),
    }
}

/// Whether `number` depends on the elements of an array, or on a length that does.
pub(super) fn reads_data(number: &Tensor) -> bool {
    reads(number, |primitive| {
        matches!(
            primitive,
            Primitive::Input { by_value: false, .. } | Primitive::Count(_) | Primitive::Array(_) | Primitive::Iota
        )
    })
}

/// Whether `number` depends on a register of a function.
pub(super) fn reads_registers(number: &Tensor) -> bool {
    reads(number, |primitive| match primitive {
        Primitive::Input { name, .. } => name.starts_with(REGISTER_MARK),
        Primitive::Length(dim) => dim.as_ref().to_string().contains(REGISTER_MARK),
        _ => false,
    })
}

fn reads(number: &Tensor, is_wanted: fn(&Primitive) -> bool) -> bool {
    let Some(root) = number.value.as_ref().ok().and_then(|value| value.array().ok()) else { return false };
    let (mut pending, mut seen) = (vec![&root], FxHashSet::default());
    while let Some(node) = pending.pop() {
        if is_wanted(&node.primitive) {
            return true;
        }
        pending.extend(node.sources.iter().filter(|source| seen.insert(source.address())));
    }
    false
}

impl Context {
    /// The integer `number` as a formula over lengths and integer arguments, if it is one.
    pub fn formula(&self, number: &Tensor) -> Option<Dim> {
        formula(number.value.as_ref().ok()?, &mut |input| match &input.primitive {
            Primitive::Input { name, .. } if input.ty != Type::U64 => {
                Some(self.examples.parameter(name, *self.integers.borrow().get(&**name)?))
            }
            _ => None,
        })
    }

    /// `number` in a form that operations can take a length from, if it has one.
    pub fn with_lengths(&self, number: Tensor) -> Tensor {
        self.formula(&number).map_or(number, Tensor::from)
    }

    /// The array or number `key` between square brackets.
    pub fn subscript(&self, key: Tensor) -> Subscript {
        self.counts.subscript(self.with_lengths(key))
    }

    /// `number` as a weak number, if it has rank 0 and follows from constants and lengths, which are then compiled in.
    pub fn constant(&self, number: &Tensor) -> Option<Tensor> {
        number.shape().filter(|shape| shape.is_empty())?;
        let known = evaluate(number, Leave::Examples(&|_, _| None))?;
        known.first()?.number(number.dtype()?.into()).map(value_of)
    }

    /// Asks for all the lengths and numbers that `number` depends on to be written out when the expression is read again.
    pub fn want(&self, number: &Tensor) {
        let number = match &number.value {
            Ok(Value::Weak(number)) => number,
            Ok(Value::Array(number)) if number.shape.is_empty() => number,
            Ok(Value::Long(long)) => &long.low,
            _ => return,
        };
        let (mut wanted, mut seen) = (self.wanted.borrow_mut(), FxHashSet::default());
        let mut pending: Vec<&Expr> = vec![number];
        while let Some(node) = pending.pop() {
            match &node.primitive {
                _ if !seen.insert(node.address()) => {}
                Primitive::Input { name, .. } => _ = wanted.insert(name.to_string()),
                Primitive::Length(dim) => dim.as_ref().walk(&mut |atom| {
                    if let Atom::Name(name) = atom {
                        wanted.insert(name.as_str().into());
                    }
                }),
                _ => pending.extend(&node.sources),
            }
        }
    }
}
