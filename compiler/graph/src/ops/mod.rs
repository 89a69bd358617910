//! NumPy's operations, spelled in primitives.

mod activation;
mod arithmetic;
mod compare;
mod math;
mod operators;
mod reduce;

pub(crate) use compare::equal_integers;
pub(crate) use operators::{Binary, Unary, known};

use crate::expr::Expr;
use crate::promote::Rule;
use crate::tensor::Value;
use crate::{GraphError, Shape, Tensor};
use lanevm_isa::Type;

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
