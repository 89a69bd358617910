//! What lasts from one launch to the next: constants, and inputs that are updated in place.

use super::shaped;
use crate::expr::Expr;
use crate::ops::check_rank;
use crate::tensor::{Value, real};
use crate::{Dim, GraphError, Primitive, Shape, Tensor};
use lanevm_isa::{DType, Data, Type};

/// An array that is stored in the program. `data` has its elements in row-major order, and is shared.
pub fn constant(dtype: DType, shape: &[usize], data: Data) -> Tensor {
    Tensor::combine("constant", [], |[]| {
        let (ty, dims): (Type, Shape) = (real(dtype)?, shape.iter().map(Dim::from).collect());
        check_rank(shape.len())?;
        if shape.iter().try_fold(ty.bytes(), |bytes, &size| bytes.checked_mul(size)) != Some(data.size()) {
            return Err(GraphError::shapes(format!("{} bytes do not fill {ty}{dims}", data.size())));
        } else if ty == Type::Bool && data.bytes().iter().any(|&byte| byte > 1) {
            return Err(GraphError::types("a bool is neither 0 nor 1"));
        }
        Ok(match data.size() == ty.bytes() {
            true => Expr::constant(data.element(ty, 0)).broadcast_to(&dims),
            false => Expr::new(Primitive::Array(data), &[], ty, dims),
        })
    })
}

/// A copy of `array` with `values` from `start` on along `axis`. If they do not fit, the error is `message`.
pub fn overwrite(array: &Tensor, axis: isize, start: &Dim, values: &Tensor, message: &str) -> Tensor {
    Tensor::combine("overwrite", [array, values], |[array, values]| {
        let axis = array.shape.axis(axis)?;
        let count = values.shape.get(axis).cloned().unwrap_or(1.into());
        let values = shaped(&values.cast(array.ty), "new part", &array.shape.with(axis, &count))?;
        let values = values.provided_at_most(&0.into(), start, GraphError::shapes(message))?;
        let values = values.provided_at_most(&(start + count), &array.shape[axis], GraphError::shapes(message))?;
        let mut indices: Vec<Expr> = (0..array.shape.len()).map(|own| Expr::iota(&values.shape, own)).collect();
        indices[axis] = &indices[axis] + Expr::length(start);
        Ok(array.scatter(None, &indices, &values))
    })
}

/// The first `count` elements along `axis`. Unlike a slice, it is an error if there are fewer.
pub fn leading(array: &Tensor, axis: isize, count: &Dim) -> Tensor {
    array.transform("leading", |x| {
        let axis = x.shape.axis(axis)?;
        let error = || GraphError::shapes(format!("axis {axis} does not have {} elements", count.as_ref()));
        let x = x.provided_at_most(&0.into(), count, error())?.provided_at_most(count, &x.shape[axis], error())?;
        Ok(x.narrow(axis, &0.into(), 1, count))
    })
}

impl Tensor {
    /// This tensor as the new value of `input`, whose type and shape it has.
    ///
    /// As a result of a kernel it is no output: `input` becomes an argument that is updated in place, and takes a
    /// `&mut`. Everything else in the kernel still sees the old value. Where this is a [scatter](Self::scatter) into
    /// `input`, only the scattered elements are touched.
    pub fn updates(&self, input: &Tensor) -> Tensor {
        Tensor::derive("updates", [self, input], |[value, input]| {
            let input = input.array()?;
            let Primitive::Input { name, by_value: false, .. } = &input.primitive else {
                return Err(GraphError::spelling("only a tensor from `Tensor::input` can be updated"));
            };
            let value = if value.is_weak() { value.convert(input.ty) } else { value.array() }?;
            if value.ty != input.ty {
                return Err(GraphError::types(format!("`{name}` is {}, but its new value is {}", input.ty, value.ty)));
            }
            let value = shaped(&value, &format!("new value of `{name}`"), &input.shape)?;
            Ok(Value::Array(Expr::new(Primitive::Update, &[&value, &input], input.ty, input.shape.clone())))
        })
    }
}
