//! The symbolic tensor: its states, its leaves, and how an error travels through it.

use crate::expr::Expr;
use crate::long::Long;
use crate::{Cause, Dim, GraphError, Primitive, Shape};
use lanevm_isa::{DType, MAX_RANK, Op, Scalar, Type};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// An array that is described but not yet computed. It is immutable and cheap to clone.
///
/// Operations follow NumPy 2 in their broadcasting, result types and special values. Rust numbers are *weak*, as
/// Python's are: `&x * 2.0` has the type of `x` if that is any float. On the left of an operator, a number must be an
/// `f64`, an `i64` or a `bool`, so that literals need no suffix.
///
/// No operation fails or panics. One that has no meaning gives a tensor that carries the error, as does everything
/// made from it, and compiling reports it.
#[derive(Clone)]
#[must_use]
pub struct Tensor {
    pub(crate) value: Result<Value, Arc<GraphError>>,
    pub(crate) name: Option<Arc<str>>,
}

/// A tensor that has a meaning.
#[derive(Clone)]
pub(crate) enum Value {
    /// An array with a type of its own.
    Array(Expr),
    /// A Python `bool` or `float`, or an `int` that is only known at launch and fits the node's type.
    Weak(Expr),
    /// A Python `int`, which need not fit any type.
    Integer(i128),
    /// A Python `int` that is computed at launch, or is too large for `Integer`.
    Long(Arc<Long>),
}

impl Value {
    /// The type that it has when nothing else gives it one.
    pub fn ty(&self) -> Type {
        match self {
            Value::Array(expr) | Value::Weak(expr) => expr.ty,
            Value::Integer(value) if *value > i64::MAX.into() => Type::U64,
            Value::Integer(_) | Value::Long(_) => Type::I64,
        }
    }

    pub fn shape(&self) -> Option<&Shape> {
        if let Value::Array(expr) = self { Some(&expr.shape) } else { None }
    }

    pub fn is_weak(&self) -> bool {
        !matches!(self, Value::Array(_))
    }

    /// As an array of its own type.
    pub fn array(&self) -> Result<Expr, GraphError> {
        self.convert(self.ty())
    }

    /// As an array of type `ty`. A weak integer must fit, if that is an integer type.
    pub fn convert(&self, ty: Type) -> Result<Expr, GraphError> {
        match (self, ty.limits().filter(|_| ty.is_integer())) {
            (Value::Long(long), _) => long.convert(ty),
            (Value::Integer(value), None) => Ok(Expr::constant(Scalar::from_f64(ty, *value as f64))),
            (Value::Integer(value), Some((least, greatest))) if (least..=greatest).contains(value) => {
                Ok(Expr::constant(Scalar::from_bits(ty, *value as u64)))
            }
            (Value::Integer(value), Some(_)) => {
                Err(GraphError::types(format!("the integer {value} is out of range for {ty}")))
            }
            (Value::Weak(expr), Some(_)) if expr.ty.is_integer() && expr.ty != ty => {
                let converted = expr.cast(ty);
                let given = if expr.primitive == Primitive::Map(Op::Cvt) { &expr.sources[0] } else { expr };
                let message = match &given.primitive {
                    Primitive::Input { name, .. } => format!("the integer `{name}` is out of range for {ty}"),
                    _ => format!("an integer is out of range for {ty}"),
                };
                converted.checked(&crate::ops::equal_integers(expr, &converted), GraphError::types(message))
            }
            (Value::Array(expr) | Value::Weak(expr), _) => Ok(expr.cast(ty)),
        }
    }
}

impl Tensor {
    /// An argument of the kernel. Kernels take their inputs in the order in which this function made them.
    ///
    /// Inputs with one name are one argument, so they must agree in type and shape.
    pub fn input(name: &str, dtype: DType, shape: impl IntoIterator<Item: Into<Dim>>) -> Tensor {
        let shape = shape.into_iter().map(Into::into).collect();
        Tensor::from_result("input", input(name, dtype, shape, false).map(Value::Array))
    }

    /// An [`input`](Self::input) of rank 0.
    pub fn scalar_input(name: &str, dtype: DType) -> Tensor {
        Tensor::input(name, dtype, [0; 0])
    }

    /// The same tensor, under the name that it has as a kernel's result.
    ///
    /// Without one, a lone result is `out`, and several are `out0`, `out1` and so on, by position.
    pub fn named(&self, name: &str) -> Tensor {
        Tensor { value: self.value.clone(), name: Some(name.into()) }
    }

    /// The element type, or `None` if the tensor carries an error.
    pub fn dtype(&self) -> Option<DType> {
        self.value.as_ref().ok().map(|value| value.ty().into())
    }

    /// The dimensions, or `None` if the tensor carries an error.
    pub fn shape(&self) -> Option<&[Dim]> {
        self.value.as_ref().ok().map(|value| value.shape().map_or(&[][..], |shape| shape))
    }

    fn from_result(operation: &str, result: Result<Value, GraphError>) -> Tensor {
        let value = result.map_err(|error| Arc::new(GraphError { message: format!("{operation}: {error}"), ..error }));
        Tensor { value, name: None }
    }

    /// The result of `operation`, or the first error among its operands.
    pub(crate) fn derive<const N: usize>(
        operation: &str,
        operands: [&Tensor; N],
        compute: impl FnOnce([&Value; N]) -> Result<Value, GraphError>,
    ) -> Tensor {
        let mut values = [&Value::Integer(0); N];
        for (slot, operand) in values.iter_mut().zip(operands) {
            match &operand.value {
                Ok(value) => *slot = value,
                Err(error) => return Tensor { value: Err(error.clone()), name: None },
            }
        }
        Tensor::from_result(operation, compute(values))
    }

    /// The weak integer `dim`, which is the length or the size of an array.
    pub(crate) fn length(dim: &Dim) -> Tensor {
        Tensor { value: Ok(Value::of_length(dim)), name: None }
    }

    /// The same value with a type of its own, as NumPy's `asarray` gives.
    pub(crate) fn strong(&self) -> Tensor {
        Tensor::derive("array", [self], |[value]| value.array().map(Value::Array))
    }
}

/// An input that promotes as a Python number does. It is passed by value, as a `dtype`.
pub fn weak_input(name: &str, dtype: DType) -> Tensor {
    let widest = match Type::from(dtype) {
        ty @ (Type::Bool | Type::U64) => ty,
        ty if ty.is_integer() => Type::I64,
        _ => Type::F64,
    };
    let input = input(name, dtype, Shape::default(), true);
    Tensor::from_result("input", input.map(|input| Value::Weak(input.cast(widest))))
}

/// A tensor that carries an error of `operation`, for layers and importers that have rules of their own.
pub fn refusal(operation: &str, cause: Cause, message: String) -> Tensor {
    Tensor::from_result(operation, Err(GraphError { cause, line: None, message }))
}

/// The type of a tensor's elements, which are never complex.
pub(crate) fn real(dtype: DType) -> Result<Type, GraphError> {
    if dtype.is_complex() {
        Err(GraphError::types(format!("tensors are real, so none is {dtype}")))
    } else {
        Ok(dtype.into())
    }
}

fn input(name: &str, dtype: DType, shape: Shape, by_value: bool) -> Result<Expr, GraphError> {
    static CREATED: AtomicU64 = AtomicU64::new(0);
    let ty = real(dtype).map_err(|error| GraphError::types(format!("`{name}`: {error}")))?;
    if shape.len() > MAX_RANK {
        return Err(GraphError::shapes(format!("`{name}` has rank {}; the most is {MAX_RANK}", shape.len())));
    }
    if shape.iter().filter_map(|dim| dim.as_ref().as_constant()).any(|size| !(0..=i64::MAX.into()).contains(&size)) {
        return Err(GraphError::shapes(format!("the shape {shape} of `{name}` is negative or too large")));
    }
    let serial = CREATED.fetch_add(1, Ordering::Relaxed);
    Ok(Expr::new(Primitive::Input { name: name.into(), serial, by_value }, &[], ty, shape))
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Ok(value) => write!(f, "Tensor({}{:?})", value.ty(), self.shape().unwrap_or_default()),
            Err(error) => write!(f, "Tensor({error})"),
        }
    }
}

impl Expr {
    /// As an array with a type of its own.
    pub(crate) fn tensor(self) -> Tensor {
        Tensor { value: Ok(Value::Array(self)), name: None }
    }
}

impl From<&Tensor> for Tensor {
    fn from(tensor: &Tensor) -> Tensor {
        tensor.clone()
    }
}

/// A weak integer, as a length is in Python. Arithmetic on it never wraps: it has Python's value as a float, and is an
/// error as an integer that does not fit.
impl From<&Dim> for Tensor {
    fn from(dim: &Dim) -> Tensor {
        Tensor { value: Ok(Value::of_formula(dim)), name: None }
    }
}

impl From<Dim> for Tensor {
    fn from(dim: Dim) -> Tensor {
        Tensor::from(&dim)
    }
}

macro_rules! numbers {
    ($($($rust:ty),*: $number:ident => $value:expr;)*) => {$($(
        impl From<$rust> for Tensor {
            fn from($number: $rust) -> Tensor {
                Tensor { value: Ok($value), name: None }
            }
        }
    )*)*};
}

numbers! {
    bool: number => Value::Weak(Expr::constant(Scalar::from_bits(Type::Bool, number.into())));
    f32, f64: number => Value::Weak(Expr::constant(Scalar::from_f64(Type::F64, number as f64)));
    i8, i16, i32, i64, i128, u8, u16, u32, u64, isize, usize: number => Value::Integer(number as i128);
}
