//! Functions that read and write by indices and conditions.

use super::{Outcome, along, rank, table, typed};
use crate::expr::Expr;
use crate::parse::arguments::Arrays;
use crate::parse::object::Item;
use crate::{Dim, GraphError, Subscript, Tensor};
use lanevm_isa::{DType, Op, RedOp, Type};
use std::rc::Rc;

table! {
    ALL, call;
    "where"(condition: Tensor, x: Option<Tensor> = None, y: Option<Tensor> = None) => match (x, y) {
        (Some(x), Some(y)) => condition.select(x, y).at(call.span.clone())?,
        (None, None) => condition.nonzero(&call.context.counts).at(call.span.clone())?,
        _ => call.fail("needs both `x` and `y`, or neither")?,
    };
    "nonzero"(a|x: Tensor) => a.nonzero(&call.context.counts);
    "flatnonzero"(a: Tensor) => a.ravel().nonzero(&call.context.counts).remove(0);
    "argwhere"(a: Tensor) => Tensor::stack(a.nonzero(&call.context.counts), 1);
    "take"(a|x: Tensor, indices: Tensor, axis: Option<isize> = None; mode: Rc<str> = "raise".into()) => {
        let (x, axis) = along(a, axis);
        let length = Tensor::from(length(&x, axis));
        let wide = || indices.transform("take", crate::ops::integers).astype(DType::I64);
        let indices = match call.choose(&mode, [("raise", None), ("wrap", Some(true)), ("clip", Some(false))])? {
            None => call.context.with_lengths(indices),
            Some(true) => wide() % length,
            Some(false) => wide().clip(0, length - 1),
        };
        x.take(indices, axis)
    };
    "take_along_axis"(arr|x: Tensor, indices: Tensor, axis: Option<isize> = Some(-1)) => {
        let (x, axis) = along(arr, axis);
        x.take_along_axis(indices, axis)
    };
    "put_along_axis"(arr: Tensor, indices: Tensor, values: Tensor, axis: isize) => arr.put_along_axis(indices, values, axis);
    "scatter scatter_add"(a|x: Tensor, indices: Tensor, values: Tensor, axis: isize = 0) => {
        // `moveaxis` finds an axis that is out of range.
        Item::checked(a.moveaxis(axis, 0), call.span.clone())?;
        let subscripts = vec![Subscript::from(..); axis.rem_euclid(rank(&a) as isize) as usize];
        let op = (call.name == "scatter_add").then_some(RedOp::Add);
        a.scatter_by(call.name, op, subscripts.into_iter().chain([indices.into()]), &values)
    };
    "select"(condlist: Arrays, choicelist: Arrays, default: Tensor = 0.into()) => {
        if condlist.0.len() != choicelist.0.len() || choicelist.0.is_empty() || condlist.0.iter().any(|x| x.dtype() != Some(DType::Bool)) {
            call.fail("needs a bool condition for each choice")?;
        }
        // The default is weak beside all the choices, not just the last.
        let common = choicelist.0.iter().cloned().reduce(|a, b| Tensor::from(true).select(a, b)).and_then(|x| x.dtype());
        let cases = condlist.0.iter().zip(choicelist.0).rev();
        cases.fold(default, |otherwise, (condition, choice)| condition.select(typed(choice, common), otherwise))
    };
    "bincount"(x: Tensor, weights: Option<Tensor> = None, minlength: Dim = 0.into()) => {
        // Narrow elements are searched for their range as they are.
        let x = x.transform("bincount", |x| crate::ops::integers(x).map(|x| if x.ty.bytes() < 8 { x } else { x.cast(Type::I64) }));
        if rank(&x) != 1 || weights.as_ref().is_some_and(|weights| rank(weights) != 1) {
            Item::checked(x.clone(), call.span.clone())?;
            call.fail("needs vectors")?;
        }
        let x = x.transform("bincount", |x| x.provided_at_most(&0.into(), &minlength, GraphError::shapes("`minlength` is negative")));
        Item::checked(x.clone(), call.span.clone())?;
        let extreme = |greatest| x.extreme_from(greatest, (..).into(), Some(&false.into())).astype(DType::I64);
        let bins = Tensor::combine(call.name, [&x, &extreme(false), &extreme(true)], |[x, least, greatest]| {
            let greatest = greatest.required(&least.binary(Op::Ge, 0.0), "bincount: an element is negative");
            Ok(greatest + Expr::length(&x.shape[0]).binary(Op::Min, 1.0))
        });
        let (length, x): (Dim, _) = (call.read(bins.maximum(minlength))?, x.astype(DType::I64));
        match weights {
            Some(weights) => {
                let weights = Tensor::combine(call.name, [&x, &weights], |[x, weights]| one_for_each(&x, &weights));
                Tensor::zeros(DType::F64, [length]).scatter_add([x], weights)
            }
            None => Tensor::zeros(DType::I64, [length]).scatter_add([x], 1),
        }
    };
}

/// The vector `weights`, which may not broadcast to the vector `x`.
fn one_for_each(x: &Expr, weights: &Expr) -> Result<Expr, GraphError> {
    let fitting = x.shape[0].join(&weights.shape[0]).map(|_| weights.fit(&x.shape));
    fitting.ok_or_else(|| GraphError::shapes(format!("the shapes {} and {} differ", x.shape, weights.shape)))
}

/// The length of `axis`, or 1 if `x` has no such axis.
fn length(x: &Tensor, axis: isize) -> Dim {
    x.moveaxis(axis, 0).shape().map_or(1.into(), |shape| shape[0].clone())
}
