//! The methods of NumPy's binary functions, such as `maximum.accumulate`.

use super::{rank, table, typed};
use crate::parse::arguments::Call;
use crate::parse::fault::Fault;
use crate::parse::object::Item;
use crate::{Axes, Tensor};
use lanevm_isa::{DType, RedOp};

table! {
    ALL, call;
    "add.reduce multiply.reduce minimum.reduce maximum.reduce"(
        array: Tensor, axis: Axes = Axes::from(0), dtype: Option<DType> = None; keepdims: bool = false
    ) => {
        let (axes, x) = (super::reduce::folded(&array, axis, keepdims), typed(array, dtype));
        let folded = match fold(call)? {
            RedOp::Add => x.sum(axes),
            RedOp::Mul => x.prod(axes),
            op => x.extreme_from(op == RedOp::Max, axes, None),
        };
        typed(folded, dtype)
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
