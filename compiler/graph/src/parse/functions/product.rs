//! Matrix products and Einstein sums.

use super::{table, typed};
use crate::parse::arguments::{Arrays, Call, Read, Rest};
use crate::parse::fault::Fault;
use crate::parse::object::Item;
use crate::{Axes, Tensor};
use lanevm_isa::{DType, MAX_RANK};
use std::rc::Rc;

table! {
    ALL, call;
    "matmul linalg.matmul"(x1: Tensor, x2: Tensor) => x1.matmul(x2);
    "dot"(a: Tensor, b: Tensor) => a.dot(b);
    "inner"(a: Tensor, b: Tensor) => a.along_last("inner", &b, 1);
    "vdot"(a: Tensor, b: Tensor) => a.ravel().along_last("vdot", &b.ravel(), 1);
    "vecdot linalg.vecdot"(x1: Tensor, x2: Tensor; axis: isize = -1) => x1.moveaxis(axis, -1).vecdot(&x2.moveaxis(axis, -1));
    "outer linalg.outer"(a: Tensor, b: Tensor) => a.outer(b);
    "tensordot linalg.tensordot"(a: Tensor, b: Tensor, axes: Option<Item> = None) => a.tensordot(&b, paired(call, axes)?);
    "trace"(a: Tensor, offset: isize = 0, axis1: isize = 0, axis2: isize = 1, dtype: Option<DType> = None) =>
        typed(typed(a, dtype).diagonal(offset, axis1, axis2).sum(-1), dtype);
    "einsum"(subscripts: Rc<str>, operands: Rest; optimize: Option<Item> = None) => {
        // The order is always chosen.
        _ = optimize;
        let Arrays(operands) = Read::read(&operands.0, call.context)?;
        let has_choice = operands.len() > 2;
        let note = |network| call.context.networks.borrow_mut().extend(has_choice.then_some(network));
        Tensor::einsum_noting(&subscripts, operands, note)
    };
}

/// The axes of each operand of `tensordot`: as listed, or so many at the end of one and the start of the other.
fn paired(call: &Call<'_>, axes: Option<Item>) -> Result<[Axes; 2], Fault> {
    let count = match &axes {
        Some(axes) if let Some([first, second]) = axes.items() => {
            return Ok([Axes::read(first, call.context)?, Axes::read(second, call.context)?]);
        }
        Some(count) => usize::read(count, call.context)?.min(MAX_RANK + 1) as isize,
        None => 2,
    };
    Ok([-count..0, 0..count].map(|axes| axes.collect::<Vec<isize>>()[..].into()))
}
