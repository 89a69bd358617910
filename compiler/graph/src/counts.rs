//! Gives integers that are computed alike one [`Count`], so that the lengths made from them are known to be equal.

use crate::expr::Expr;
use crate::flatten::Flattener;
use crate::ops::ravel;
use crate::subscript::Kind;
use crate::{Count, Dim, Formula, NodeId, Primitive, Subscript, Tensor};
use lanevm_isa::{Op, RedOp, Scalar, Type};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// The counts of one expression or model. An axis that has one as its length broadcasts if that turns out to be 1.
#[derive(Default)]
pub struct Counts(Arc<Mutex<Known>>);

/// A pointer to [`Counts`] that does not keep them alive.
#[derive(Clone)]
pub(crate) struct Family(Weak<Mutex<Known>>);

#[derive(Default)]
struct Known {
    flattener: Flattener,
    /// All that the flattener has seen.
    roots: Vec<Expr>,
    /// By value and bound.
    counts: FxHashMap<(NodeId, Option<Formula>), Count>,
}

/// The `bool` array whose true elements `total` counts, if that is what it does.
fn summed_mask(total: &Expr) -> Option<&Expr> {
    let total = total.bare();
    let terms = matches!(total.primitive, Primitive::Reduce(RedOp::Add, _)).then(|| total.sources[0].bare())?;
    terms.sources.first().filter(|mask| terms.primitive == Primitive::Map(Op::Cvt) && mask.ty == Type::Bool)
}

impl Counts {
    pub(crate) fn of(family: &Family) -> Option<Counts> {
        family.0.upgrade().map(Counts)
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The value of `length` as a formula, if it is an `i64` of rank 0. The caller knows that it is not negative.
    pub fn length(&self, length: &Tensor) -> Option<Dim> {
        let x = length.value.as_ref().ok()?.array().ok().filter(|x| x.shape.is_empty() && x.ty == Type::I64)?;
        Some(self.natural(&x, None))
    }

    /// The value of `number` as a formula, if it is an integer of rank 0.
    pub fn number(&self, number: &Tensor) -> Option<Dim> {
        let x = number.value.as_ref().ok()?.array().ok().filter(|x| x.shape.is_empty() && x.ty.is_integer())?;
        if let Some(value) = x.as_constant() {
            return Some(Dim::signed(value.to_i128()));
        } else if let Some(mask) = summed_mask(&x) {
            let flat = ravel(mask);
            return Some(self.natural(&flat.total(), flat.shape[0].as_ref().capacity()));
        }
        let fits = || x.binary(Op::Le, Expr::constant(Scalar::from_i64(Type::U64, i64::MAX)));
        let value =
            if x.ty == Type::U64 { x.required(&fits(), "a length or a position does not fit i64") } else { x.clone() };
        let value = value.cast(Type::I64);
        Some(self.shared(&value, None, |count| if x.ty.is_unsigned() { count.natural(None) } else { count }))
    }

    /// The number of elements of `mask` that are true, if it is of `bool`.
    pub fn mask(&self, mask: &Tensor) -> Option<Dim> {
        let flat = ravel(&mask.value.as_ref().ok()?.array().ok().filter(|mask| mask.ty == Type::Bool)?);
        Some(self.shared(&flat.total(), flat.shape[0].as_ref().capacity(), |count| count.of_mask(&flat)))
    }

    /// `key` as a subscript, with its count if it is a mask.
    pub fn subscript(&self, key: Tensor) -> Subscript {
        match self.mask(&key) {
            Some(count) => Subscript(Kind::Counted(key, count)),
            None => key.into(),
        }
    }

    /// What `read` gives. It is told the least serial number of the counts that it makes, which no later one shares.
    pub fn apart<R>(&self, read: impl FnOnce(u64) -> R) -> R {
        let first = Count::next_serial();
        let result = read(first);
        self.known().counts.retain(|_, count| count.serial < first);
        result
    }

    /// The count of `value`, which is not negative, nor above `bound`.
    pub(crate) fn natural(&self, value: &Expr, bound: Option<Formula>) -> Dim {
        self.shared(value, bound.clone(), |count| count.natural(bound))
    }

    /// The count that `value` has already, or else a new one, to which `refine` adds what is known of it.
    fn shared(&self, value: &Expr, bound: Option<Formula>, refine: impl FnOnce(Count) -> Count) -> Dim {
        let Known { flattener, roots, counts } = &mut *self.known();
        roots.push(value.clone());
        let new = || refine(Count::of(value)).joining(Family(Arc::downgrade(&self.0)));
        match flattener.flatten(value) {
            Ok(id) => counts.entry((id, bound)).or_insert_with(new).clone().dim(),
            Err(_) => new().dim(),
        }
    }
}
