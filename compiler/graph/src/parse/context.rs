//! What an expression finds out about its arguments while it is read.

use crate::expr::Expr;
use crate::ops::{Network, formula};
use crate::subscript::Kind;
use crate::tensor::Value;
use crate::{Atom, Dim, Examples, Primitive, Shape, Subscript, Tensor};
use lanevm_isa::{DType, Op, Scalar, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::{Cell, RefCell};

/// Computes a tensor of rank 0 from the actual arguments, if it can.
pub type Measure<'a> = dyn Fn(&Tensor, Need) -> Option<Scalar> + 'a;

/// What it means if a [`Measure`] fails.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// The failure is the expression's own error.
    Required,
    /// Nothing: the expression is then parsed in another way.
    Optional,
}

#[derive(Default)]
pub(super) struct Context<'a> {
    pub examples: Examples,
    /// The present value of each integer that is passed by value.
    pub integers: FxHashMap<String, i128>,
    /// The dimensions and numbers whose values were needed, and not known.
    pub wanted: RefCell<FxHashSet<String>>,
    /// The contractions whose order depends on lengths.
    pub networks: RefCell<Vec<Network>>,
    /// Whether a length or a needed number came from an array's elements.
    pub met_data: Cell<bool>,
    /// If it is given, such lengths and numbers are computed at once, and compiled in.
    pub measure: Option<&'a Measure<'a>>,
    /// For each of those, the condition that it still has its value.
    pub measured: RefCell<Vec<Expr>>,
}

pub(super) fn depends_on_data(dim: &Dim) -> bool {
    !dim.as_ref().counts().is_empty()
}

/// `number` as if it were written out.
pub(super) fn value_of(number: Scalar) -> Tensor {
    match number.ty() {
        Type::Bool => (number.bits() != 0).into(),
        ty if ty.is_integer() => number.to_i128().into(),
        _ => number.to_f64().into(),
    }
}

impl Context<'_> {
    /// The integer `number` as a formula over lengths and integer arguments, if it is one.
    pub fn formula(&self, number: &Tensor) -> Option<Dim> {
        formula(number.value.as_ref().ok()?, &mut |input| match &input.primitive {
            Primitive::Input { name, .. } if input.ty != Type::U64 => {
                Some(self.examples.parameter(name, *self.integers.get(&**name)?))
            }
            _ => None,
        })
    }

    /// `number` in a form that operations can take a length from, if it has one.
    pub fn with_lengths(&self, number: Tensor) -> Tensor {
        self.formula(&number).map_or(number, Tensor::from)
    }

    /// The present value of `number`, which has rank 0, as a weak number.
    pub fn measured(&self, number: &Tensor) -> Option<Tensor> {
        let x = number.value.as_ref().ok()?.array().ok().filter(|x| x.shape.is_empty())?.widen();
        self.met_data.set(true);
        let value = match x.as_constant() {
            Some(value) => value,
            None => self.measure?(&Tensor::combine("size", [], |[]| Ok(x.clone())), Need::Required)?,
        };
        self.measured.borrow_mut().push(x.binary(Op::Eq, Expr::constant(value)));
        Some(value_of(value))
    }

    /// `x` with a number for each length that depends on data, if those are measured.
    pub fn settled(&self, x: Tensor) -> Tensor {
        let shape = x.shape().unwrap_or_default();
        let settle = |dim: &Dim| {
            if depends_on_data(dim) { self.formula(&self.measured(&dim.into())?) } else { Some(dim.clone()) }
        };
        match shape.iter().any(depends_on_data).then(|| shape.iter().map(settle).collect::<Option<Shape>>()).flatten() {
            Some(shape) => x.transform("index", |x| Ok(x.rearrange(shape, |axis| axis))),
            None => x,
        }
    }

    /// The array or number `key` between square brackets. A mask comes with its count, if those are measured.
    pub fn subscript(&self, key: Tensor) -> Subscript {
        let is_mask = key.dtype() == Some(DType::Bool);
        match is_mask.then(|| self.formula(&self.measured(&key.sum(..))?)).flatten() {
            Some(count) => Subscript(Kind::Counted(key, count)),
            None => self.with_lengths(key).into(),
        }
    }

    /// Asks for all that the weak `number` depends on to be written out when the expression is read again.
    pub fn want(&self, number: &Tensor) {
        let number = match &number.value {
            Ok(Value::Weak(number)) => number,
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
                Primitive::Count(_) => {}
                _ => pending.extend(&node.sources),
            }
        }
    }
}
