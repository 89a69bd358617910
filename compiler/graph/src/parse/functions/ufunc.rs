//! The methods of NumPy's binary functions, such as `maximum.accumulate`.

use super::{rank, table};
use crate::parse::arguments::Call;
use crate::parse::fault::Fault;
use crate::parse::object::Item;
use crate::{Axes, Tensor};
use lanevm_isa::RedOp;

table! {
    ALL, call;
    "add.reduce multiply.reduce minimum.reduce maximum.reduce"(
        array: Tensor, axis: Axes = Axes::from(0); keepdims: bool = false
    ) => {
        let axes = super::reduce::folded(&array, axis, keepdims);
        match fold(call)? {
            RedOp::Add => array.sum(axes),
            RedOp::Mul => array.prod(axes),
            op => array.extreme_from(op == RedOp::Max, axes, None),
        }
    };
    "add.accumulate multiply.accumulate minimum.accumulate maximum.accumulate"(array: Tensor, axis: isize = 0) =>
        match fold(call)? {
            RedOp::Add => array.cumsum(axis),
            RedOp::Mul => array.cumprod(axis),
            op => array.running_extreme(call.name, op, axis),
        };
    "add.at multiply.at minimum.at maximum.at"(a: Tensor, indices: Item, b: Tensor) =>
        a.scatter_by(call.name, Some(fold(call)?), indices.subscripts(call.context)?, &b);
    "add.outer subtract.outer multiply.outer minimum.outer maximum.outer"(a: Tensor, b: Tensor) => {
        let (a, b) = ((0..rank(&b)).fold(a.strong(), |a, _| a.expand_dims(-1)), b.strong());
        match call.name {
            "add.outer" => a + b,
            "subtract.outer" => a - b,
            "multiply.outer" => a * b,
            "minimum.outer" => a.minimum(b),
            _ => a.maximum(b),
        }
    };
}

/// The function whose method is called.
fn fold(call: &Call<'_>) -> Result<RedOp, Fault> {
    let ops = [("add", RedOp::Add), ("multiply", RedOp::Mul), ("minimum", RedOp::Min), ("maximum", RedOp::Max)];
    call.choose(call.name.split('.').next().unwrap_or_default(), ops)
}
