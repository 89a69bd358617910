//! Functions that read and write by indices and conditions.

use super::{Outcome, along, rank, table};
use crate::parse::object::Item;
use crate::{Dim, Subscript, Tensor};
use lanevm_isa::{DType, RedOp};
use std::rc::Rc;

table! {
    ALL, call;
    "where"(condition: Tensor, x: Option<Tensor> = None, y: Option<Tensor> = None) => match (x, y) {
        (Some(x), Some(y)) => condition.select(x, y).at(call.span.clone())?,
        (None, None) => condition.nonzero().at(call.span.clone())?,
        _ => call.fail("needs both `x` and `y`, or neither")?,
    };
    "nonzero"(a|x: Tensor) => a.nonzero();
    "flatnonzero"(a: Tensor) => a.ravel().nonzero().remove(0);
    "argwhere"(a: Tensor) => Tensor::stack(a.nonzero(), 1);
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
    "add.at multiply.at minimum.at maximum.at"(a: Tensor, indices: Item, b: Tensor) => {
        let ops = [("add.at", RedOp::Add), ("multiply.at", RedOp::Mul), ("minimum.at", RedOp::Min), ("maximum.at", RedOp::Max)];
        a.scatter_by(call.name, Some(call.choose(call.name, ops)?), indices.subscripts(call.context)?, &b)
    };
}

/// The length of `axis`, or 1 if `x` has no such axis.
fn length(x: &Tensor, axis: isize) -> Dim {
    x.moveaxis(axis, 0).shape().map_or(1.into(), |shape| shape[0].clone())
}
