//! NumPy's operations, spelled in primitives.

mod activation;
mod arithmetic;
mod compare;
mod contract;
mod create;
mod exponent;
mod hints;
mod index;
mod join;
mod lengths;
mod math;
mod matrix;
mod narrow;
mod norm;
mod operators;
mod order;
mod product;
mod random;
mod reduce;
mod repeat;
mod reshape;
mod scatter;

pub(crate) use activation::{softmax, softplus};
pub(crate) use arithmetic::NEGATIVE_POWER;
pub(crate) use compare::equal_integers;
pub(crate) use contract::{Factor, LEAST_TILED, Network, contract, product_cotangent};
pub(crate) use index::integers;
pub(crate) use lengths::{check_rank, formula, stretch};
pub(crate) use operators::{Binary, Unary, known, weaken};
pub(crate) use product::matmul;
pub(crate) use random::{keeps, split_key};
pub use repeat::Pad;
pub(crate) use reshape::{merge_last, ravel};

use crate::error::check_stop;
use crate::expr::Expr;
use crate::promote::{Rule, common_type};
use crate::tensor::Value;
use crate::{GraphError, Shape, Tensor};
use lanevm_isa::Type;
use std::sync::Arc;

impl Tensor {
    /// The result of the operation `name`, which `body` makes from this tensor as an array.
    pub(crate) fn transform(&self, name: &str, body: impl FnOnce(Expr) -> Result<Expr, GraphError>) -> Tensor {
        Tensor::combine(name, [self], |[x]| body(x))
    }

    /// The result of the operation `name`, which `body` makes from `operands` as arrays of their own types.
    pub(crate) fn combine<const N: usize>(
        name: &str,
        operands: [&Tensor; N],
        body: impl FnOnce([Expr; N]) -> Result<Expr, GraphError>,
    ) -> Tensor {
        Tensor::derive(name, operands, |values| {
            let arrays = values.iter().map(|value| value.array()).collect::<Result<Vec<Expr>, GraphError>>()?;
            lengths::bounded(body(std::array::from_fn(|position| arrays[position].clone()))?)
        })
    }

    /// As [`combine`](Self::combine), for one operand or more, which all take their common type.
    pub(crate) fn combine_all(
        name: &str,
        operands: impl IntoIterator<Item: Into<Tensor>>,
        body: impl FnOnce(Vec<Expr>) -> Result<Expr, GraphError>,
    ) -> Tensor {
        let values = operands.into_iter().map(|operand| {
            check_stop().map_err(Arc::new)?;
            operand.into().strong().value
        });
        let values = match values.collect::<Result<Vec<Value>, _>>() {
            Ok(values) => values,
            Err(error) => return Tensor { value: Err(error), name: None },
        };
        Tensor::combine(name, [], |[]| {
            if values.is_empty() {
                return Err(GraphError::shapes("needs at least one array"));
            }
            let ty = common_type(&values.iter().collect::<Vec<&Value>>());
            body(values.iter().map(|value| check_stop().and_then(|()| value.convert(ty))).collect::<Result<_, _>>()?)
        })
    }
}

/// Gives `operands` one shape, as sources of an element-wise node.
fn broadcast<const N: usize>(operands: [Expr; N]) -> Result<[Expr; N], GraphError> {
    let shape = operands.iter().try_fold(Shape::default(), |shape, operand| shape.broadcast(&operand.shape));
    let shape = shape.ok_or_else(|| {
        let arrays = operands.iter().filter(|operand| !operand.shape.is_empty());
        let shapes: Vec<String> = arrays.map(|operand| operand.shape.to_string()).collect();
        GraphError::shapes(format!("the shapes {} do not broadcast together", shapes.join(" and ")))
    })?;
    Ok(operands.map(|operand| operand.broadcast(&shape)))
}

/// Converts `values` to `ty`, and applies `body` to them under one shape. Half floats are widened to `f32` for it,
/// and its result is rounded back.
fn compute<const N: usize>(
    values: [&Value; N],
    ty: Type,
    body: impl FnOnce([Expr; N]) -> Result<Expr, GraphError>,
) -> Result<Value, GraphError> {
    let operands = values.iter().map(|value| Ok(value.convert(ty)?.widen())).collect::<Result<Vec<_>, GraphError>>()?;
    let result = body(broadcast(std::array::from_fn(|position| operands[position].clone()))?)?;
    Ok(Value::Array(if ty.is_half() && result.ty == Type::F32 { result.cast(ty) } else { result }))
}

/// An element-wise operation whose operands all take the type that `rule` chooses.
fn elementwise<const N: usize>(
    name: &str,
    rule: Rule,
    operands: [&Tensor; N],
    body: impl FnOnce([Expr; N]) -> Expr,
) -> Tensor {
    Tensor::derive(name, operands, |values| compute(values, rule.apply(&values)?, |operands| Ok(body(operands))))
}

/// Writes a method for each row: its name, its [`Rule`], and its body over the converted operands.
macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident($x:ident $(, $other:ident)?): $rule:expr => $body:expr;)*) => {
        impl crate::Tensor {$(
            $(#[$doc])*
            pub fn $name(&self $(, $other: impl Into<crate::Tensor>)?) -> crate::Tensor {
                super::elementwise(stringify!($name), $rule, [self $(, &$other.into())?], |[$x $(, $other)?]| $body)
            }
        )*}
    };
}

use functions;
