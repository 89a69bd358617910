//! Copies of an array in which some elements are replaced or updated.

use super::equal_integers;
use super::index::{Key, Selection, along_axis, fit_mask};
use super::lengths::stretch;
use super::reshape::pick;
use crate::expr::Expr;
use crate::promote::is_real;
use crate::rewrite::Range;
use crate::tensor::Value;
use crate::{Dim, GraphError, Primitive, Shape, Subscript, Tensor};
use lanevm_isa::{Op, RedOp, Scalar, Type};

/// `values` in the shape of a selection. As in NumPy, they may have further axes of length 1 in front.
fn updates(mut values: Expr, shape: &Shape) -> Result<Expr, GraphError> {
    while values.shape.len() > shape.len()
        && (values.shape[0].equals(1) == Some(true) || values.shape[0].may_broadcast())
    {
        let error = GraphError::shapes("assignment: the values have more axes than the selection");
        values = pick(&values.provided_equal(&values.shape[0], &1.into(), error)?, 0, &0.into());
    }
    stretch(&values, shape)
}

/// Integers of another type as `ty`, for `op` to keep the least or the greatest. One that could be kept must fit.
fn candidates(values: &Expr, op: RedOp, ty: Type) -> Result<Expr, GraphError> {
    let (own, other) = (Range::full(values.ty), Range::full(ty));
    let (clamp, limit) = match op {
        RedOp::Min => (Op::Min, own.greatest.min(other.greatest)),
        _ => (Op::Max, own.least.max(other.least)),
    };
    let clamped = values.binary(clamp, Expr::constant(Scalar::from_bits(values.ty, limit as u64)));
    let error = GraphError::types(format!("integer overflow: a value of {} is out of range for {ty}", values.ty));
    clamped.cast(ty).checked(&equal_integers(&clamped, &clamped.cast(ty)), error)
}

/// The most nodes that are looked through for [`unmasked`].
const MAX_UNMASKED_NODES: u32 = 32;

/// An array of `shape` of which `values` are the elements under the mask that has this `count`, as `2 * x` is for
/// `2 * x[mask]`. Only operations whose derivatives are finite qualify, so that the other elements add 0 to a gradient.
fn unmasked(values: &Expr, count: &Dim, shape: &Shape, nodes: &mut u32) -> Option<Expr> {
    *nodes = nodes.checked_sub(1)?;
    let is_tame = |x: &Expr| x.as_constant().is_some_and(|value| value.to_f64().is_normal());
    match (&values.primitive, &values.sources[..]) {
        _ if values.shape.is_empty() => Some(values.clone()),
        (Primitive::Check(_), [inner, ..]) => unmasked(inner, count, shape, nodes),
        (Primitive::Compress, [whole, _]) if values.shape[0] == *count => Some(whole.reshape(shape.clone())),
        (&Primitive::Map(op), sources)
            if matches!(op, Op::Add | Op::Sub | Op::Neg | Op::Cvt)
                || (values.ty.is_integer() && op != Op::Div && op != Op::Rem)
                || (op == Op::Mul && sources.iter().any(is_tame))
                || (op == Op::Div && is_tame(&sources[1])) =>
        {
            let sources: Vec<Expr> =
                sources.iter().map(|own| unmasked(own, count, shape, nodes)).collect::<Option<_>>()?;
            Some(Expr::map(op, values.ty, &sources.iter().collect::<Vec<_>>()))
        }
        _ => None,
    }
}

fn scatter(x: Expr, op: Option<RedOp>, keys: &[Key], values: &Value) -> Result<Expr, GraphError> {
    if op.is_some() && is_real(values.ty()) && !is_real(x.ty) {
        return Err(GraphError::types(format!("{} values cannot be folded into {}", values.ty(), x.ty)));
    }
    let values = match (op, values) {
        (Some(op @ (RedOp::Min | RedOp::Max)), Value::Array(values))
            if !is_real(x.ty) && !Range::full(values.ty).within(Range::full(x.ty)) =>
        {
            candidates(values, op, x.ty)?
        }
        _ => values.convert(x.ty)?,
    };
    // The same values for all that a mask selects need no count of it.
    if let (None, [Key::Mask(mask, _)]) = (op, keys)
        && values.shape.len() + mask.shape.len() <= x.shape.len()
    {
        let values = stretch(&values, &x.shape[mask.shape.len()..].iter().cloned().collect())?;
        let mask = fit_mask(&x, 0, mask)?.rearrange(x.shape.clone(), |axis| axis);
        return Ok(mask.select(&values.broadcast(&x.shape), &x));
    }
    if let (None, [Key::Mask(mask, Some(count))]) = (op, keys)
        && mask.shape.len() == x.shape.len()
        && let Some(whole) = unmasked(&values, count, &x.shape, &mut { MAX_UNMASKED_NODES })
    {
        return Ok(fit_mask(&x, 0, mask)?.select(&whole, &x).keeping(&values));
    }
    let selection = Selection::new(x, keys)?;
    let (x, indices, values) = (&selection.array, selection.indices(), updates(values, &selection.shape)?);
    Ok(match (op, x.ty) {
        (None, _) => x.scatter(None, &indices, &values),
        (Some(RedOp::Add | RedOp::Max), Type::Bool) => x.scatter(Some(RedOp::Or), &indices, &values),
        (Some(_), Type::Bool) => x.scatter(Some(RedOp::And), &indices, &values),
        _ => x.widen().scatter(op, &indices, &values.widen()).cast(x.ty),
    })
}

impl Tensor {
    /// A copy after NumPy's `copy[subscripts] = values`. Where an index repeats, the last value stays.
    pub fn scatter(&self, subscripts: impl IntoIterator<Item: Into<Subscript>>, values: impl Into<Tensor>) -> Tensor {
        self.scatter_by("scatter", None, subscripts, &values.into())
    }

    /// A copy after NumPy's `add.at(copy, subscripts, values)`. Where an index repeats, each value is added, in order.
    pub fn scatter_add(
        &self,
        subscripts: impl IntoIterator<Item: Into<Subscript>>,
        values: impl Into<Tensor>,
    ) -> Tensor {
        self.scatter_by("scatter_add", Some(RedOp::Add), subscripts, &values.into())
    }

    pub(crate) fn scatter_by(
        &self,
        name: &str,
        op: Option<RedOp>,
        subscripts: impl IntoIterator<Item: Into<Subscript>>,
        values: &Tensor,
    ) -> Tensor {
        let write = |keys: Vec<Key>| {
            Tensor::derive(name, [self, values], |[x, values]| scatter(x.array()?, op, &keys, values).map(Value::Array))
        };
        Key::all(subscripts).map_or_else(|failed| failed, write)
    }

    /// A copy in which the elements that [`take_along_axis`](Self::take_along_axis) would read are `values`.
    pub fn put_along_axis(&self, indices: impl Into<Tensor>, values: impl Into<Tensor>, axis: isize) -> Tensor {
        Tensor::derive("put_along_axis", [self, &indices.into(), &values.into()], |[x, indices, values]| {
            let x = x.array()?;
            let (shape, subscripts) = along_axis(&x, indices.array()?, axis)?;
            Ok(Value::Array(x.scatter(None, &subscripts, &updates(values.convert(x.ty)?, &shape)?)))
        })
    }
}
