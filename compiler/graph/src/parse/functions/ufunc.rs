//! The methods of NumPy's binary functions, such as `maximum.accumulate`.

use super::{Function, rank, table, typed};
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
    "logical_and.reduce logical_or.reduce logical_xor.reduce"(array: Tensor, axis: Axes = Axes::from(0); keepdims: bool = false) => {
        let (axes, x) = (super::reduce::folded(&array, axis, keepdims), array.astype(DType::Bool));
        match call.name {
            "logical_and.reduce" => x.all(axes),
            "logical_or.reduce" => x.any(axes),
            _ => (x.sum(axes) % 2).equal(1),
        }
    };
    "logical_and.accumulate logical_or.accumulate"(array: Tensor, axis: isize = 0) => {
        let op = if call.name == "logical_and.accumulate" { RedOp::Min } else { RedOp::Max };
        array.astype(DType::Bool).running_extreme(call.name, op, axis)
    };
    "add.outer subtract.outer multiply.outer divide.outer true_divide.outer floor_divide.outer remainder.outer mod.outer \
    power.outer minimum.outer maximum.outer fmin.outer fmax.outer hypot.outer arctan2.outer logaddexp.outer equal.outer \
    not_equal.outer less.outer less_equal.outer greater.outer greater_equal.outer logical_and.outer logical_or.outer \
    logical_xor.outer bitwise_and.outer bitwise_or.outer bitwise_xor.outer"(a: Tensor, b: Tensor) => {
        let (a, b) = ((0..rank(&b)).fold(a.strong(), |a, _| a.expand_dims(-1)), b.strong());
        match super::find(call.name.trim_end_matches(".outer")) {
            Ok(Function::Operator(op)) => op.function(&a, &b),
            Ok(Function::Two(function)) => function(&a, b),
            _ => unreachable!("each of these names a function of two operands"),
        }
    };
}

/// The function whose method is called.
fn fold(call: &Call<'_>) -> Result<RedOp, Fault> {
    let ops = [("add", RedOp::Add), ("multiply", RedOp::Mul), ("minimum", RedOp::Min), ("maximum", RedOp::Max)];
    call.choose(call.name.split('.').next().unwrap_or_default(), ops)
}
