//! The builder's values as a host holds them, and what it may ask of them.

use super::{Foreign, Stop};
use crate::Tensor;
use crate::ops::known;
use crate::parse::build::{Array, Binding, Choice, TRUE};
use crate::parse::object::{Item, Iteration, Object};
use crate::tensor::Value as Number;
use lanevm_isa::{DType, Operand, Scalar, Type};
use std::rc::Rc;

/// A value of the function that is traced.
#[derive(Clone)]
pub struct Value {
    pub(super) item: Item,
    /// For each variable that it comes from, and that may have no value: whether it has one, and its name.
    pub(super) conditions: Vec<(Operand, Rc<str>)>,
}

/// A value as Python has it.
#[allow(missing_docs)]
pub enum Content {
    None,
    Ellipsis,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(Rc<str>),
    Type(DType),
    Tuple(Vec<Value>),
    List(Vec<Value>),
    Slice([Value; 3]),
    /// The real and the imaginary part, which have one type and one shape.
    Complex([Value; 2]),
    Range([Value; 3]),
    Foreign(Foreign),
    /// Only a stand-in can take its place.
    Traced(Value),
}

/// What is known of a number or an array on every way.
#[derive(Clone, Copy, PartialEq)]
pub struct Description {
    /// The number of axes.
    pub rank: usize,
    /// The element type.
    pub dtype: Option<DType>,
    /// Whether it is one of Python's own numbers.
    pub is_python: Option<bool>,
}

fn describe(item: &Item) -> Option<Description> {
    let (ty, is_python) = match &item.object {
        Object::Tensor(own) => (own.dtype()?.into(), Some(true)),
        Object::Number(own) => {
            (own.ty, if let Operand::Literal(_) = own.is_python { Some(own.is_python == TRUE) } else { None })
        }
        Object::Array(own) => (own.ty(), Some(false)),
        Object::Complex(parts) => {
            let part = describe(&parts[0])?;
            return Some(Description {
                dtype: part.dtype.map(|own| super::super::types::complex_over(own.into())),
                ..part
            });
        }
        Object::Choice(choice) => {
            let all: Vec<Description> = choice.options.iter().map(describe).collect::<Option<_>>()?;
            let dtype = all[0].dtype.filter(|_| all.iter().all(|own| own.dtype == all[0].dtype));
            let is_python = all[0].is_python.filter(|_| all.iter().all(|own| own.is_python == all[0].is_python));
            return all.iter().all(|own| own.rank == all[0].rank).then_some(Description { dtype, is_python, ..all[0] });
        }
        _ => return None,
    };
    Some(Description { rank: item.rank(), dtype: Some(ty.into()), is_python })
}

impl Value {
    pub(in crate::parse) fn of(item: Item) -> Value {
        Value { item, conditions: Vec::new() }
    }

    pub(super) fn of_variable(name: &str, Binding { item, is_bound }: Binding) -> Value {
        Value { item, conditions: Vec::from_iter((is_bound != TRUE).then(|| (is_bound, name.into()))) }
    }

    /// Makes a value.
    ///
    /// # Errors
    /// If a tuple or a list is too large or too deep.
    pub fn new(content: Content) -> Result<Value, Stop> {
        let mut conditions = Vec::new();
        let mut item = |value: Value| {
            conditions.extend(value.conditions);
            value.item
        };
        let sequence = |items, is_tuple| Item::sequence(items, is_tuple, 0..0).map(|own| own.object).map_err(Stop);
        let object = match content {
            Content::None => Object::None,
            Content::Ellipsis => Object::Ellipsis,
            Content::Bool(value) => Object::Tensor(value.into()),
            Content::Int(value) => Object::Tensor(value.into()),
            Content::Float(value) => Object::Tensor(value.into()),
            Content::Text(text) => Object::Text(text),
            Content::Type(dtype) => Object::Type(dtype),
            Content::Tuple(members) => sequence(members.into_iter().map(item).collect(), true)?,
            Content::List(members) => sequence(members.into_iter().map(item).collect(), false)?,
            Content::Slice(parts) => Object::Slice(parts.map(item).into()),
            Content::Complex(parts) => Object::Complex(parts.map(item).into()),
            Content::Range(parts) => Object::Iterable(Iteration::Range, parts.map(&mut item).into()),
            Content::Foreign(object) => Object::Foreign(object),
            Content::Traced(value) => return Ok(value),
        };
        Ok(Value { item: Item { object, span: 0..0 }, conditions })
    }

    /// What Python can hold of it. A complex number or a range is taken apart only if its parts are Python's constants.
    pub fn content(self) -> Content {
        let part = |item: &Item| Value { item: item.clone(), conditions: self.conditions.clone() };
        match &self.item.object {
            Object::Sequence(own) if own.is_tuple => Content::Tuple(own.items.iter().map(part).collect()),
            Object::Sequence(own) => Content::List(own.items.iter().map(part).collect()),
            Object::Slice(parts) => Content::Slice(parts.each_ref().map(part)),
            _ if !self.is_constant() || !self.conditions.is_empty() => Content::Traced(self),
            Object::Complex(parts) => Content::Complex(parts.each_ref().map(part)),
            Object::Iterable(_, parts) => Content::Range(std::array::from_fn(|at| part(&parts[at]))),
            Object::Tensor(Tensor { value: Ok(Number::Integer(value)), .. }) => Content::Int(*value),
            Object::Tensor(own) if own.dtype() == Some(DType::Bool) => Content::Bool(known(own) != Some(0.0)),
            Object::Tensor(own) => Content::Float(known(own).unwrap_or(f64::NAN)),
            Object::Text(text) => Content::Text(text.clone()),
            Object::Type(dtype) => Content::Type(*dtype),
            Object::Foreign(object) => Content::Foreign(object.clone()),
            Object::Ellipsis => Content::Ellipsis,
            _ => Content::None,
        }
    }

    /// Whether Python has an object for all of it that is the same in every call. A sequence never counts as one.
    pub(in crate::parse) fn is_constant(&self) -> bool {
        let is_constant = |item: &Item| Value::of(item.clone()).is_constant();
        match &self.item.object {
            Object::Tensor(own) => {
                matches!(&own.value, Ok(Number::Integer(_))) || (known(own).is_some() && !self.item.is_whole_number())
            }
            Object::Complex(parts) => parts.iter().all(is_constant),
            Object::Slice(parts) => parts.iter().all(is_constant),
            Object::Iterable(Iteration::Range, parts) => parts.iter().all(is_constant),
            object => matches!(
                object,
                Object::None | Object::Ellipsis | Object::Text(_) | Object::Type(_) | Object::Foreign(_)
            ),
        }
    }

    /// The type and the bits of a NumPy number that is known.
    pub fn literal(&self) -> Option<(DType, u64)> {
        let Object::Number(number) = &self.item.object else { return None };
        let literal = number.literal().filter(|_| self.conditions.is_empty());
        literal.map(|own: Scalar| (<DType as From<Type>>::from(own.ty()), own.bits()))
    }

    /// What it may be, if that depends on data; and the same value with other options in their places.
    pub fn options(&self) -> Option<(Vec<Value>, impl FnOnce(Vec<Value>) -> Value)> {
        let Object::Choice(choice) = &self.item.object else { return None };
        let with = |options: Vec<Value>| {
            let choice =
                Choice { selector: choice.selector, options: options.into_iter().map(|own| own.item).collect() };
            Value {
                item: Item { object: Object::Choice(choice.into()), span: 0..0 },
                conditions: self.conditions.clone(),
            }
        };
        Some((choice.options.iter().cloned().map(Value::of).collect(), with))
    }

    /// `None` unless it is a number or an array, of one rank.
    pub fn description(&self) -> Option<Description> {
        describe(&self.item)
    }

    /// Whether nothing keeps the builder from writing its arrays.
    pub fn is_writable(&self) -> bool {
        self.item.choice().is_none() && self.item.arrays().iter().all(|own| !own.is_frozen())
    }

    /// The start, the stop and the step, if it is a `range` or a `prange`.
    pub fn range(&self) -> Option<Vec<Value>> {
        let Object::Iterable(Iteration::Range | Iteration::ParallelRange, parts) = &self.item.object else {
            return None;
        };
        Some(parts.iter().cloned().map(Value::of).collect())
    }

    /// Whether the two arrays are one object, if that can be told.
    pub fn is(&self, other: &Value) -> Option<bool> {
        let [one, other] = [self, other].map(|own| if own.item.rank() > 0 { own.item.arrays() } else { Vec::new() });
        let all = |test: fn(&Rc<Array>, &Rc<Array>) -> bool| {
            !one.is_empty() && one.len() == other.len() && one.iter().zip(&other).all(|(a, b)| test(a, b))
        };
        match (all(Rc::ptr_eq), all(|a, b| a.coincides(b))) {
            (false, true) => None,
            _ if one.is_empty() || other.is_empty() => None,
            (is_same, _) => Some(is_same),
        }
    }
}
