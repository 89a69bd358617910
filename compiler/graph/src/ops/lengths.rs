//! Checks the shapes that users ask for, and reads lengths and tables back out of nodes.

use crate::expr::Expr;
use crate::tensor::Value;
use crate::{Dim, GraphError, Primitive, Shape};
use lanevm_isa::{MAX_RANK, Op, Scalar, Type};

/// The most nodes of integer arithmetic that are read as one formula.
const FORMULA_NODES: u32 = 200;

pub(crate) fn check_rank(rank: usize) -> Result<(), GraphError> {
    if rank > MAX_RANK {
        return Err(GraphError::shapes(format!("the result would have rank {rank}; the most is {MAX_RANK}")));
    }
    Ok(())
}

fn check_size(shape: &Shape) -> Result<(), GraphError> {
    let fixed = shape.iter().filter_map(|dim| dim.as_ref().as_constant());
    if shape.iter().any(|dim| dim.as_ref().is_excessive()) {
        Err(GraphError::shapes("a length is too large, or too intricate a formula"))
    } else if fixed
        .map(|size| i64::try_from(size.max(1)))
        .try_fold(1, |all, size| size.ok()?.checked_mul(all))
        .is_none()
    {
        Err(GraphError::shapes(format!("the shape {shape} is too large")))
    } else {
        Ok(())
    }
}

/// `result` as a value, if its lengths can be computed.
pub(super) fn bounded(result: Expr) -> Result<Value, GraphError> {
    check_size(&result.shape).map(|()| Value::Array(result))
}

/// What `make` gives for the shape `dims`, provided that it is one.
pub(super) fn with_shape(
    dims: impl IntoIterator<Item: Into<Dim>>,
    make: impl FnOnce(&Shape) -> Result<Expr, GraphError>,
) -> Result<Expr, GraphError> {
    let shape: Shape = dims.into_iter().map(Into::into).collect();
    check_rank(shape.len())?;
    check_size(&shape)?;
    if shape.iter().any(|dim| Dim::from(0).at_most(dim) == Some(false)) {
        return Err(GraphError::shapes(format!("the shape {shape} has a negative length")));
    }
    shape.iter().try_fold(make(&shape)?, |made, dim| natural(made, dim, "a length"))
}

/// `x`, provided that `number`, which is `what`, is not negative.
pub(super) fn natural(x: Expr, number: &Dim, what: &str) -> Result<Expr, GraphError> {
    x.provided_at_most(&0.into(), number, GraphError::shapes(format!("{what} is negative")))
}

/// `x` broadcast to `shape`, which does not itself stretch.
pub(crate) fn stretch(x: &Expr, shape: &Shape) -> Result<Expr, GraphError> {
    let suits = |(own, wanted): (&Dim, &Dim)| {
        own.is_one() || own.join(wanted).is_some() || own.equals(1) == Some(true) || own.may_broadcast()
    };
    if x.shape.len() > shape.len() || !x.shape.iter().rev().zip(shape.iter().rev()).all(suits) {
        return Err(GraphError::shapes(format!("the shape {} does not broadcast to {shape}", x.shape)));
    }
    Ok(x.broadcast_to(shape))
}

/// The elements of `x` in row-major order, if it is a table or one constant.
pub(super) fn elements(x: &Expr) -> Option<Vec<Scalar>> {
    match &x.primitive {
        Primitive::Constant(value) => Some(vec![*value]),
        Primitive::Array(data) => {
            Some((0..data.size() / x.ty.bytes()).map(|position| data.element(x.ty, position)).collect())
        }
        Primitive::Map(Op::Cvt) if matches!(x.sources[0].primitive, Primitive::Array(_)) => {
            Some(elements(&x.sources[0])?.into_iter().map(|value| value.convert(x.ty)).collect())
        }
        Primitive::View(_) if x.shape.iter().all(Dim::is_one) => x.sources[0].as_constant().map(|value| vec![value]),
        _ => None,
    }
}

/// The integer `number` as a formula, if it is arithmetic on lengths and on the inputs that `input` has a length for.
pub(crate) fn formula(number: &Value, input: &mut dyn FnMut(&Expr) -> Option<Dim>) -> Option<Dim> {
    fn read(x: &Expr, input: &mut dyn FnMut(&Expr) -> Option<Dim>, nodes: &mut u32) -> Option<Dim> {
        *nodes = nodes.checked_sub(1)?;
        let op = match &x.primitive {
            _ if !x.ty.is_integer() => return None,
            Primitive::Constant(value) => return Some(Dim::signed(value.to_i128())),
            Primitive::Length(dim) => return Some(dim.clone()),
            Primitive::Input { .. } => return input(x),
            // What keeps a length that depends on data alive. Whatever takes the length keeps it again.
            Primitive::Check(_) if matches!(x.sources[1].primitive, Primitive::Count(_)) => {
                return read(&x.sources[0], input, nodes);
            }
            Primitive::Map(op) if x.ty == Type::I64 => *op,
            _ => return None,
        };
        let operands = x.sources.iter().map(|source| read(source, input, nodes)).collect::<Option<Vec<Dim>>>()?;
        let positive = |divisor: &Dim| Dim::from(1).at_most(divisor) == Some(true);
        Some(match (op, &operands[..]) {
            (Op::Cvt, [a]) => a.clone(),
            (Op::Neg, [a]) => Dim::from(0) - a,
            (Op::Add, [a, b]) => a + b,
            (Op::Sub, [a, b]) => a - b,
            (Op::Mul, [a, b]) => a * b,
            (Op::Div, [a, b]) if positive(b) => a.floor_div(b),
            (Op::Rem, [a, b]) if positive(b) => a - a.floor_div(b) * b,
            _ => return None,
        })
    }
    match number {
        Value::Integer(value) => Some(Dim::signed(*value)),
        Value::Weak(number) => read(number, input, &mut { FORMULA_NODES }),
        Value::Long(number) => read(number.spelling.as_ref()?, input, &mut { FORMULA_NODES }),
        Value::Array(number) if number.shape.is_empty() => read(number, &mut |_| None, &mut 1),
        Value::Array(_) => None,
    }
}
