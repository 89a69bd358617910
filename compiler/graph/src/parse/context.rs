//! What an expression finds out about its arguments while it is read.

use crate::expr::Expr;
use crate::ops::{Network, formula};
use crate::tensor::Value;
use crate::{Atom, Dim, Examples, Primitive, Tensor};
use lanevm_isa::Type;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;

#[derive(Default)]
pub(super) struct Context {
    pub examples: Examples,
    /// The present value of each integer that is passed by value.
    pub integers: FxHashMap<String, i128>,
    /// The dimensions and numbers whose values were needed, and not known.
    pub wanted: RefCell<FxHashSet<String>>,
    /// The contractions whose order depends on lengths.
    pub networks: RefCell<Vec<Network>>,
}

impl Context {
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

    /// Asks for all that the weak `number` depends on to be written out when the expression is read again.
    pub fn want(&self, number: &Tensor) {
        let Ok(Value::Weak(number)) = &number.value else { return };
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
