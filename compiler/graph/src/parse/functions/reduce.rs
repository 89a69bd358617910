//! Reductions, norms, running totals and sorts.

use super::{along, rank, table, typed};
use crate::expr::Expr;
use crate::parse::arguments::{Call, Read};
use crate::parse::fault::Fault;
use crate::parse::object::{Item, Object};
use crate::{Axes, Dim, Primitive, Tensor};
use lanevm_isa::{DType, Type};
use std::rc::Rc;

/// The highest order of `diff`. Each order is a few nodes.
const MAX_DIFFERENCES: usize = 1000;

type Fold = fn(&Tensor, Axes) -> Tensor;

table! {
    ALL, call;
    "min amin max amax"(a|x: Tensor, axis: Option<Item> = None; keepdims: bool = false, initial: Option<Tensor> = None) => {
        let word = &call.name[call.name.len() - 3..];
        let advise = |fault: Fault| match axis.as_ref().map(|axis| &axis.object) {
            Some(Object::Tensor(_)) => Fault::new(fault.span, format!("{}; to compare pairs, use {word}imum", fault.error)),
            _ => fault,
        };
        let axes = axis.as_ref().map_or(Ok(Axes::from(..)), |axis| Axes::read(axis, call.context)).map_err(advise)?;
        a.extreme_from(word == "max", folded(&a, axes, keepdims), initial.as_ref())
    };
    "any all ptp argmin argmax count_nonzero logsumexp median nanmin nanmax"(
        a|x: Tensor, axis: Axes = Axes::from(..); keepdims: bool = false
    ) => {
        let folds: [(&str, Fold); 10] = [
            ("any", Tensor::any),
            ("all", Tensor::all),
            ("ptp", |x, axes| x.max(axes.clone()) - x.min(axes)),
            ("argmin", Tensor::argmin),
            ("argmax", Tensor::argmax),
            ("count_nonzero", |x, axes| x.astype(DType::Bool).sum(axes)),
            ("logsumexp", Tensor::logsumexp),
            ("median", Tensor::median),
            ("nanmin", |x, axes| without_nan(x, axes, f64::INFINITY, Tensor::min)),
            ("nanmax", |x, axes| without_nan(x, axes, f64::NEG_INFINITY, Tensor::max)),
        ];
        let axes = if call.name == "median" { Axes { keep: keepdims, ..axis } } else { folded(&a, axis, keepdims) };
        call.choose(call.name, folds)?(&a, axes)
    };
    "sum prod mean nansum nanmean"(
        a|x: Tensor, axis: Axes = Axes::from(..), dtype: Option<DType> = None; keepdims: bool = false
    ) => {
        let folds: [(&str, Fold); 5] = [
            ("sum", Tensor::sum),
            ("prod", Tensor::prod),
            ("mean", Tensor::mean),
            ("nansum", |x, axes| x.isnan().select(false, x).sum(axes)),
            ("nanmean", Tensor::nanmean),
        ];
        let axes = folded(&a, axis, keepdims);
        typed(call.choose(call.name, folds)?(&typed(a, dtype), axes), dtype)
    };
    "var std"(
        a|x: Tensor, axis: Axes = Axes::from(..), dtype: Option<DType> = None;
        keepdims: bool = false, ddof|correction: f64 = 0.0
    ) => {
        let (axes, x) = (folded(&a, axis, keepdims), typed(a, dtype));
        typed(if call.name == "var" { x.var(axes, ddof) } else { x.std(axes, ddof) }, dtype)
    };
    "average"(a: Tensor, axis: Axes = Axes::from(..), weights: Option<Tensor> = None; keepdims: bool = false) => {
        let axes = folded(&a, axis.clone(), keepdims);
        match (weights, axis.listed()) {
            (None, _) => a.mean(axes),
            (Some(weights), _) if rank(&weights) == rank(&a) => weighted(&a, &weights, axes),
            (Some(weights), Some(listed)) if rank(&weights) == listed.len() => {
                let own: Vec<isize> = (0..listed.len() as isize).collect();
                let spread = (listed.len()..rank(&a)).fold(weights, |weights, _| weights.expand_dims(-1));
                weighted(&a, &spread.moveaxis(&own[..], axis), axes)
            }
            _ => call.fail("the weights must have the array's shape, or its lengths along `axis`")?,
        }
    };
    "linalg.norm norm"(x: Tensor, ord: Option<Item> = None, axis: Axes = Axes::from(..), keepdims: bool = false) =>
        norm(call, &x, ord, axis, keepdims)?;
    "linalg.matrix_norm matrix_norm"(x: Tensor; keepdims: bool = false, ord: Option<Item> = None) =>
        norm(call, &x, ord, Axes::from([-2, -1]), keepdims)?;
    "linalg.vector_norm vector_norm"(x: Tensor; axis: Axes = Axes::from(..), keepdims: bool = false, ord: f64 = 2.0) =>
        x.norm(folded(&x, axis, keepdims), ord);
    "cumsum cumulative_sum cumprod cumulative_prod"(a|x: Tensor, axis: Option<isize> = None, dtype: Option<DType> = None) => {
        let (x, axis) = along(typed(a, dtype), axis);
        typed(if call.name.ends_with("sum") { x.cumsum(axis) } else { x.cumprod(axis) }, dtype)
    };
    "diff"(a|x: Tensor, n: usize = 1, axis: isize = -1; prepend: Option<Tensor> = None, append: Option<Tensor> = None) => {
        if n > MAX_DIFFERENCES {
            call.fail(&format!("the order may be at most {MAX_DIFFERENCES}"))?;
        }
        let edge = |edge: Tensor| if rank(&edge) > 0 { edge } else { a.any(Axes::keep(axis)).select(&edge, &edge) };
        let joined = Tensor::concatenate([prepend.map(edge), Some(a.clone()), append.map(edge)].into_iter().flatten(), axis);
        if n == 0 { a.strong() } else { (0..n).fold(joined, |x, _| x.diff(axis)) }
    };
    "sort argsort"(
        a|x: Tensor, axis: Option<isize> = Some(-1), kind: Option<Rc<str>> = None;
        stable: Option<bool> = None, descending: bool = false
    ) => {
        // Every sort is stable, which suits whatever was asked for.
        _ = (kind, stable);
        let (x, axis) = axis.filter(|_| call.name == "sort").map_or_else(|| along(a.clone(), axis), |own| (a.clone(), own));
        x.ordered(call.name, axis, None, descending, call.name == "argsort")
    };
    "topk top_k"(a|x: Tensor, k: Dim, axis: isize = -1, largest: bool = true) => a.extremes(&k, axis, largest).to_vec();
}

/// The axes of a reduction. As in NumPy, an array of rank 0 may be reduced along axis 0 or -1.
pub(super) fn folded(x: &Tensor, axes: Axes, keep: bool) -> Axes {
    Axes { keep, ..if rank(x) == 0 && matches!(axes.listed(), Some([0 | -1])) { Axes::from(..) } else { axes } }
}

/// The mean of `x` under `weights`, in floats.
fn weighted(x: &Tensor, weights: &Tensor, axes: Axes) -> Tensor {
    let whole = x.dtype().is_some_and(|dtype| Type::from(dtype).limits().is_some());
    let x = typed(x.clone(), whole.then_some(DType::F64));
    let weights = typed(weights.clone(), (&x * weights).dtype()).broadcast_to(x.shape().unwrap_or_default());
    let total = weights.sum(axes.clone()).transform("average", |total| {
        let message = "average: the weights sum to zero".into();
        Ok(Expr::elementwise(Primitive::Require(message), total.ty, &[&total, &total.cast(Type::Bool)]))
    });
    (x * &weights).sum(axes) / total
}

/// `fold` with `neutral` in place of each NaN; NaN where there is nothing else.
fn without_nan(x: &Tensor, axes: Axes, neutral: f64, fold: Fold) -> Tensor {
    if x.dtype().is_some_and(|dtype| Type::from(dtype).limits().is_some()) {
        return fold(x, axes);
    }
    let found = fold(&x.isnan().select(neutral, x), Axes { keep: true, ..axes.clone() });
    // This holds for any number, so its pass ends at once. Without `found`, it would share that one's, and run to the end.
    let is_number = if neutral > 0.0 { x.greater_equal(&found) } else { x.less_equal(&found) };
    is_number.any(axes.clone()).select(fold(&found, axes), f64::NAN)
}

fn norm(call: &Call<'_>, x: &Tensor, ord: Option<Item>, axes: Axes, keep: bool) -> Result<Tensor, Fault> {
    let all: Vec<isize> = (0..rank(x) as isize).collect();
    let order = ord.as_ref().map(|ord| if let Object::Text(name) = &ord.object { Err(&**name) } else { Ok(ord) });
    let p = match (axes.listed().unwrap_or(&all), order) {
        (_, None) if axes.listed().is_none() => 2.0,
        ([_] | [_, _], None) | ([_, _], Some(Err("fro"))) => 2.0,
        ([_], Some(Ok(ord))) => f64::read(ord, call.context)?,
        (&[rows, columns], Some(Ok(ord))) => {
            let p = f64::read(ord, call.context)?;
            return match p.abs() {
                1.0 => Ok(x.operator_norm(rows, columns, p, keep)),
                f64::INFINITY => Ok(x.operator_norm(columns, rows, p, keep)),
                _ => call.fail("the order of a matrix norm may be \"fro\", 1, -1, inf or -inf; see also vector_norm"),
            };
        }
        ([_] | [_, _], _) => return call.fail("the only order that has a name is \"fro\", for a matrix"),
        _ => return call.fail("takes one axis or two; vector_norm takes any"),
    };
    Ok(x.norm(Axes { keep, ..axes }, p))
}
