//! The names that an expression knows: functions by family, types and constants.

mod create;
mod elementwise;
mod index;
mod nn;
mod product;
mod reduce;
mod shape;
mod ufunc;

use super::arguments::{Argument, Call, Parameter};
use super::context::Context;
use super::fault::{Fault, suggestion};
use super::object::{Item, Object};
use crate::Tensor;
use crate::ops::Binary;
use lanevm_isa::DType;
use std::collections::BTreeMap;
use std::f64::consts;
use std::ops::Range;
use std::sync::LazyLock;

/// How a function takes its arguments, and what it does with them.
#[derive(Clone, Copy)]
pub(super) enum Function {
    One(fn(&Tensor) -> Tensor),
    Two(fn(&Tensor, Tensor) -> Tensor),
    Operator(Binary),
    Cast(DType),
    /// With its parameters, of which so many may be given by position.
    Other(&'static [Parameter], usize, fn(&mut Call<'_>) -> Result<Item, Fault>),
}

/// Each function under its names, which spaces part.
type Table = &'static [(&'static str, Function)];

/// Writes a [`Table`]. Each row has a function's names, its parameters and its body, in which `call` is the [`Call`].
///
/// A parameter has its keywords, which `|` parts, a type that is [`Read`](super::arguments::Read), and maybe a default.
/// Those after `;` are given by keyword only.
macro_rules! table {
    ($table:ident, $call:ident; $($names:literal (
        $($name:ident $(| $alias:ident)*: $ty:ty $(= $default:expr)?),*
        $(; $($keyword:ident $(| $other:ident)*: $keyword_ty:ty $(= $keyword_default:expr)?),*)?
    ) => $body:expr;)*) => {
        pub(super) const $table: super::Table = &[$(($names, super::Function::Other(
            &[
                $(table!(@parameter $ty: $name $($alias)*),)*
                $($(table!(@parameter $keyword_ty: $keyword $($other)*),)*)?
            ],
            <[&str]>::len(&[$(stringify!($name)),*]),
            |$call| {
                $(let $name: $ty = $call.take(None$(.or(Some($default)))?)?;)*
                $($(let $keyword: $keyword_ty = $call.take(None$(.or(Some($keyword_default)))?)?;)*)?
                super::Outcome::at($body, $call.span.clone())
            },
        )),)*];
    };
    (@parameter $ty:ty: $($name:ident)*) => {
        super::Parameter { names: &[$(stringify!($name)),*], gathers: <$ty as crate::parse::arguments::Read>::GATHERS }
    };
}

use table;

/// What a function's body may give.
trait Outcome {
    fn at(self, span: Range<usize>) -> Result<Item, Fault>;
}

impl Outcome for Tensor {
    fn at(self, span: Range<usize>) -> Result<Item, Fault> {
        Item::checked(self, span)
    }
}

impl Outcome for Vec<Tensor> {
    fn at(self, span: Range<usize>) -> Result<Item, Fault> {
        Item::tuple(self, span)
    }
}

impl Outcome for Item {
    fn at(self, _: Range<usize>) -> Result<Item, Fault> {
        Ok(self)
    }
}

static FUNCTIONS: LazyLock<BTreeMap<&str, Function>> = LazyLock::new(|| {
    let tables = [
        elementwise::PLAIN,
        elementwise::OTHERS,
        create::ALL,
        index::ALL,
        nn::ALL,
        product::ALL,
        reduce::ALL,
        shape::ALL,
        ufunc::ALL,
    ];
    let rows = tables.into_iter().flatten();
    rows.flat_map(|&(names, function)| names.split(' ').map(move |name| (name, function))).collect()
});

/// The names that stand before a dot in a function's name.
pub(super) static PREFIXES: LazyLock<Vec<&str>> =
    LazyLock::new(|| FUNCTIONS.keys().filter_map(|name| Some(name.split_once('.')?.0)).chain(["fft"]).collect());

const CONSTANTS: [(&str, f64); 4] = [("pi", consts::PI), ("e", consts::E), ("inf", f64::INFINITY), ("nan", f64::NAN)];

/// Well-known functions that must not be taken for misspellings.
const UNSUPPORTED: &str = "compress linalg.svd linalg.eig linalg.eigh linalg.lstsq linalg.qr \
    random.rand random.randn random.randint random.random random.seed random.default_rng";

pub(super) fn find(name: &str) -> Result<Function, String> {
    FUNCTIONS.get(name).copied().ok_or_else(|| {
        if UNSUPPORTED.split(' ').any(|known| known == name) {
            format!("the function `{name}` is not supported")
        } else {
            format!("unknown function `{name}`{}", suggestion(name, FUNCTIONS.keys().copied()))
        }
    })
}

/// Whether NumPy's function of this name changes its first argument, and gives nothing.
pub(super) fn works_in_place(name: &str) -> bool {
    name.ends_with(".at") || matches!(name, "put_along_axis" | "fill_diagonal" | "put" | "putmask" | "place")
}

pub(super) fn dtype(name: &str) -> Option<DType> {
    match (name, FUNCTIONS.get(name)) {
        ("complex64", _) => Some(DType::C64),
        ("complex128" | "complex", _) => Some(DType::C128),
        (_, Some(&Function::Cast(dtype))) => Some(dtype),
        _ => None,
    }
}

/// The meaning of a name that is not called, and is none of `variables`.
pub(super) fn constant<'a>(name: &str, variables: impl Iterator<Item = &'a str>) -> Result<Object, String> {
    match (CONSTANTS.iter().find(|&&(known, _)| known == name), FUNCTIONS.get(name)) {
        (Some(&(_, value)), _) => Ok(Object::Tensor(value.into())),
        _ if let Some(dtype) = dtype(name) => Ok(Object::Type(dtype)),
        (_, Some(Function::Two(_) | Function::Operator(_))) => {
            Err(format!("`{name}` is a function; write {name}(...). Not every function has `.reduce` and its like"))
        }
        (_, Some(_)) => Err(format!("`{name}` is a function; write {name}(...)")),
        _ if name == "newaxis" => Ok(Object::None),
        _ => Err(unknown(name, variables.chain(["pi", "inf", "nan", "True", "False", "None", "newaxis"]))),
    }
}

/// The message for a name that is none of the `known` ones.
pub(super) fn unknown<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    format!("unknown name `{name}`{}", suggestion(name, known))
}

impl Function {
    pub fn call(
        self,
        name: &str,
        span: Range<usize>,
        arguments: Vec<Argument<'_>>,
        context: &Context,
    ) -> Result<Item, Fault> {
        let parameters: (&[Parameter], usize) = match self {
            Function::One(_) | Function::Cast(_) => (&[Parameter { names: &["x", "a"], gathers: false }], 1),
            Function::Two(_) | Function::Operator(_) => (
                &[Parameter { names: &["x1", "a"], gathers: false }, Parameter { names: &["x2", "b"], gathers: false }],
                2,
            ),
            Function::Other(parameters, positional, _) => (parameters, positional),
        };
        let mut call = Call::bind((name, span.clone()), parameters, arguments, context)?;
        let result = match self {
            Function::One(function) => function(&operand_of(function, &call.take(None)?)),
            Function::Two(function) => function(&call.take(None)?, call.take(None)?),
            Function::Operator(op) => op.function(&call.take(None)?, &call.take(None)?),
            Function::Cast(dtype) => call.take::<Tensor>(None)?.astype(dtype),
            Function::Other(_, _, body) => return body(&mut call),
        };
        Item::checked(result, span)
    }
}

/// `x` as an array. A Python integer need not fit an integer type, if `function` makes a float of it.
fn operand_of(function: fn(&Tensor) -> Tensor, x: &Tensor) -> Tensor {
    let is_integer = x.value.as_ref().is_ok_and(|value| value.is_weak() && value.ty().is_integer());
    let makes_float = || function(&Tensor::from(1).strong()).dtype() == Some(DType::F64);
    if is_integer && makes_float() { x.astype(DType::F64) } else { x.strong() }
}

/// `x` as a `dtype`, if one is given.
fn typed(x: Tensor, dtype: Option<DType>) -> Tensor {
    dtype.map_or_else(|| x.strong(), |dtype| x.astype(dtype))
}

fn rank(x: &Tensor) -> usize {
    x.shape().map_or(0, <[_]>::len)
}

/// `x` and the axis to work along: with none, or for rank 0, the one axis of its elements in a row.
fn along(x: Tensor, axis: Option<isize>) -> (Tensor, isize) {
    (if axis.is_none() || rank(&x) == 0 { x.ravel() } else { x }, axis.unwrap_or(0))
}
