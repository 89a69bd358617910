//! The values that an expression can spell, and what Python does with those that are not arrays.

use super::arguments::Read;
use super::build::{Array, Choice, Number};
use super::context::Context;
use super::fault::{Fault, suggestion};
use crate::ops::Binary;
use crate::tensor::Value;
use crate::{Dim, Effort, GraphError, Subscript, Tensor};
use lanevm_isa::{DType, stop};
use std::ops::Range;
use std::rc::Rc;

/// The most members of a sequence, inner ones included, and their deepest nesting. They bound every walk over one.
const MAX_MEMBERS: usize = 1 << 20;
const MAX_NESTING: usize = 32;

/// The [`Effort`] of holding one member of a sequence, whose memory is about a quarter of a node's.
const COPY_PARTS: usize = 4;

const ATTRIBUTES: [&str; 10] = ["T", "mT", "shape", "ndim", "size", "dtype", "real", "imag", "itemsize", "nbytes"];

#[derive(Clone)]
pub(super) enum Object {
    Tensor(Tensor),
    Sequence(Rc<Sequence>),
    /// `start:stop:step`, with `None` for what is left out.
    Slice(Rc<[Item; 3]>),
    Text(Rc<str>),
    Type(DType),
    Ellipsis,
    None,
    /// A number that a function has in a register. Python's own numbers are tensors while they are constants.
    Number(Rc<Number>),
    /// An array of a function, which refers to its elements as NumPy's does.
    Array(Rc<Array>),
    /// The real and the imaginary part, which have one type and one shape.
    Complex(Rc<[Item; 2]>),
    Choice(Rc<Choice>),
    /// What `range`, `zip` and their like give, with their arguments.
    Iterable(Iteration, Rc<[Item]>),
    /// A module or a function by its whole dotted path, such as `numpy.linalg`.
    Named(Rc<str>),
    /// A function or a named tuple's type that the source defines, by its number.
    Defined(usize),
    Foreign(Foreign),
}

/// An object of a host that traces a function, which only that host can look into.
#[derive(Clone)]
pub struct Foreign {
    /// Is equal for two that are one object.
    pub identity: usize,
    /// Whether it may hold values of the trace, which are of no use outside the branch or the iteration that made them.
    pub is_scoped: bool,
    /// The host's own.
    pub object: Rc<dyn std::any::Any>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Iteration {
    /// The start, the stop and the step.
    Range,
    /// The same, where sums may fold in any order.
    ParallelRange,
    /// An iterable, and the first number.
    Enumerate,
    Zip,
    Reversed,
    /// The lengths of the axes.
    Indices,
    /// An array, whose elements come with their indices.
    IndexedElements,
}

pub(super) struct Sequence {
    pub items: Vec<Item>,
    /// Otherwise it is a list.
    pub is_tuple: bool,
    /// The members' names, if it is a named tuple.
    pub fields: Option<Rc<[Rc<str>]>>,
    members: usize,
    nesting: usize,
}

/// An object and where it was written.
#[derive(Clone)]
pub(super) struct Item {
    pub object: Object,
    pub span: Range<usize>,
}

impl Item {
    /// `tensor`, unless it carries an error, which is then placed at `span`.
    pub fn checked(tensor: Tensor, span: Range<usize>) -> Result<Item, Fault> {
        match &tensor.value {
            Ok(_) => Ok(Item { object: Object::Tensor(tensor), span }),
            Err(error) => Err(Fault::of(span, GraphError::clone(error))),
        }
    }

    pub fn sequence(items: Vec<Item>, is_tuple: bool, span: Range<usize>) -> Result<Item, Fault> {
        let measure = |item: &Item| match &item.object {
            Object::Sequence(inner) => (inner.members, inner.nesting),
            _ => (0, 0),
        };
        let (members, nesting) =
            items.iter().map(measure).fold((0, 1), |all, own| (all.0 + own.0 + 1, all.1.max(own.1 + 1)));
        Effort::add_parts(COPY_PARTS * items.len());
        if members > MAX_MEMBERS || nesting > MAX_NESTING {
            let message = format!("a list or tuple may have {MAX_MEMBERS} members in all, and nest {MAX_NESTING} deep");
            return Err(Fault::new(span, message));
        }
        Ok(Item {
            object: Object::Sequence(Rc::new(Sequence { items, is_tuple, fields: None, members, nesting })),
            span,
        })
    }

    pub fn record(items: Vec<Item>, fields: Option<Rc<[Rc<str>]>>, span: Range<usize>) -> Result<Item, Fault> {
        let mut record = Item::sequence(items, true, span)?;
        if let Object::Sequence(sequence) = &mut record.object {
            Rc::get_mut(sequence).into_iter().for_each(|own| own.fields.clone_from(&fields));
        }
        Ok(record)
    }

    /// The values that this is made of.
    pub fn parts(&self) -> Option<&[Item]> {
        match &self.object {
            Object::Sequence(sequence) => Some(&sequence.items),
            Object::Slice(parts) => Some(&parts[..]),
            Object::Complex(parts) => Some(&parts[..]),
            Object::Iterable(_, parts) => Some(parts),
            _ => None,
        }
    }

    /// The same kind of value, with as many other [`parts`](Self::parts).
    pub fn with_parts(&self, parts: Vec<Item>) -> Result<Item, Fault> {
        let span = self.span.clone();
        let object = match &self.object {
            Object::Sequence(own) if own.is_tuple => return Item::record(parts, own.fields.clone(), span),
            Object::Sequence(_) => return Item::sequence(parts, false, span),
            Object::Slice(_) => Object::Slice(Rc::new(std::array::from_fn(|part| parts[part].clone()))),
            Object::Complex(_) => Object::Complex(Rc::new(std::array::from_fn(|part| parts[part].clone()))),
            Object::Iterable(kind, _) => Object::Iterable(*kind, parts.into()),
            other => other.clone(),
        };
        Ok(Item { object, span })
    }

    /// The same, with what `change` gives for each value in it that has no parts.
    pub fn map(&self, change: &mut impl FnMut(&Item) -> Result<Item, Fault>) -> Result<Item, Fault> {
        let Some(parts) = self.parts() else { return change(self) };
        self.with_parts(parts.iter().map(|part| part.map(change)).collect::<Result<_, _>>()?)
    }

    /// What `pick` first gives, for this or for any value in it.
    pub fn find<'s, T>(&'s self, pick: &mut impl FnMut(&'s Item) -> Option<T>) -> Option<T> {
        Effort::add_parts(1);
        pick(self).or_else(|| self.parts()?.iter().find_map(|part| part.find(pick)))
    }

    /// What kind of value it is, for a message.
    pub fn noun(&self) -> &'static str {
        match &self.object {
            Object::Tensor(_) | Object::Array(_) if self.rank() > 0 => "an array",
            Object::Tensor(_) | Object::Array(_) | Object::Number(_) => "a number",
            Object::Sequence(sequence) if sequence.is_tuple => "a tuple",
            Object::Sequence(_) => "a list",
            Object::Slice(_) => "a slice",
            Object::Text(_) => "a string",
            Object::Type(_) => "a type",
            Object::Ellipsis => "`...`",
            Object::None => "None",
            Object::Complex(_) => "complex values; use `.real` and `.imag`",
            Object::Choice(_) => "a value whose kind depends on data",
            Object::Iterable(..) => "a range or an iterator; use np.arange for an array",
            Object::Named(_) | Object::Defined(_) => "a function or a module",
            Object::Foreign(_) => "an object of Python's",
        }
    }

    /// The number of axes, which is 0 for all but arrays.
    pub fn rank(&self) -> usize {
        match &self.object {
            Object::Tensor(x) => x.shape().map_or(0, <[Dim]>::len),
            Object::Array(array) => array.shape().len(),
            Object::Complex(parts) => parts[0].rank(),
            _ => 0,
        }
    }

    pub fn tuple(tensors: impl IntoIterator<Item = Tensor>, span: Range<usize>) -> Result<Item, Fault> {
        let items = tensors.into_iter().map(|tensor| Item::checked(tensor, span.clone()));
        Item::sequence(items.collect::<Result<_, _>>()?, true, span)
    }

    pub fn expected(&self, what: &str) -> Fault {
        Fault::new(self.span.clone(), format!("expected {what}"))
    }

    /// As a tensor. A list or a tuple is the array of its members.
    pub fn tensor(&self) -> Result<Tensor, Fault> {
        stop::check().map_err(|stopped| Fault::new(self.span.clone(), stopped))?;
        match &self.object {
            Object::Tensor(tensor) => Ok(tensor.clone()),
            Object::Number(number) => Ok(number.tensor()),
            Object::Array(array) => Ok(array.elements().tensor()),
            Object::Sequence(rows) => {
                Effort::add_parts(rows.items.len());
                let rows = rows.items.iter().map(Item::tensor).collect::<Result<Vec<Tensor>, Fault>>()?;
                Item::checked(Tensor::array(rows), self.span.clone())?.tensor()
            }
            Object::Named(path) => {
                Err(self.expected(&format!("an array or a number, but `{path}` is none that LaneVM knows")))
            }
            Object::None => {
                Err(Fault::of(self.span.clone(), GraphError::types("expected an array or a number, not None")))
            }
            _ => Err(self.expected(&format!("an array or a number, not {}", self.noun()))),
        }
    }

    /// The tensor, if this is one and is not a Python number.
    pub fn array(&self) -> Option<&Tensor> {
        if let Object::Tensor(x @ Tensor { value: Ok(Value::Array(_)), .. }) = &self.object { Some(x) } else { None }
    }

    /// The members of a sequence.
    pub fn items(&self) -> Option<&[Item]> {
        if let Object::Sequence(sequence) = &self.object { Some(&sequence.items) } else { None }
    }

    /// The members of a tuple.
    pub fn tuple_items(&self) -> Option<&[Item]> {
        self.items().filter(|_| matches!(&self.object, Object::Sequence(sequence) if sequence.is_tuple))
    }

    /// What Python would iterate over: a sequence's members, or an array's rows.
    pub fn members(&self, context: &Context) -> Result<Vec<Item>, Fault> {
        if let Some(items) = self.items() {
            Effort::add_parts(COPY_PARTS * items.len());
            return Ok(items.to_vec());
        }
        let (array, span) = (self.tensor()?, &self.span);
        let rows = array.shape().and_then(<[Dim]>::first).ok_or_else(|| self.expected("a sequence or an array"))?;
        let rows = usize::read(&Item::checked(rows.into(), span.clone())?, context)?;
        if rows == 0 {
            return Ok(Vec::new());
        }
        array
            .sections("unstack", 0, rows, true)
            .into_iter()
            .map(|row| Item::checked(row.squeeze(0), span.clone()))
            .collect()
    }

    /// Whether it is a Python `int`.
    pub fn is_whole_number(&self) -> bool {
        matches!(&self.object, Object::Tensor(Tensor { value: Ok(value), .. }) if value.is_weak() && value.ty().is_integer())
    }

    /// `self op other`, written at `symbol`. `+` and `*` join and repeat sequences, as in Python.
    pub fn operate(&self, op: Binary, other: &Item, symbol: Range<usize>, context: &Context) -> Result<Item, Fault> {
        match (op, &self.object, &other.object) {
            (Binary::Add, Object::Sequence(a), Object::Sequence(b)) => {
                Item::sequence([&a.items[..], &b.items[..]].concat(), a.is_tuple, symbol)
            }
            (Binary::Multiply, Object::Sequence(sequence), _) if other.is_whole_number() => {
                let count =
                    usize::try_from(isize::read(other, context)?).unwrap_or(0).saturating_mul(sequence.items.len());
                let items = sequence.items.iter().cycle().take(count.min(MAX_MEMBERS + 1));
                Item::sequence(items.cloned().collect(), sequence.is_tuple, symbol)
            }
            (Binary::Multiply, _, Object::Sequence(_)) if self.is_whole_number() => {
                other.operate(op, self, symbol, context)
            }
            // Python's power of integers is a float if the exponent is negative.
            (Binary::Power, _, Object::Tensor(exponent))
                if self.is_whole_number()
                    && other.is_whole_number()
                    && context.formula(exponent).is_some_and(|exponent| exponent.at_most(-1) == Some(true)) =>
            {
                Item::checked(self.tensor()?.pow(exponent + 0.0), symbol)
            }
            _ => Item::checked(op.operator(&self.tensor()?, &other.tensor()?), symbol),
        }
    }

    /// `self.name`, written at `span`.
    pub fn attribute(&self, name: &str, span: Range<usize>) -> Result<Item, Fault> {
        let x = self.tensor()?.strong();
        let shape = x.shape().unwrap_or_default();
        let value = match (name, x.dtype()) {
            ("T", _) => x.transpose(..),
            ("mT", _) => x.swapaxes(-2, -1),
            ("shape", _) => return Item::tuple(shape.iter().map(Tensor::length), span),
            ("ndim", _) => shape.len().into(),
            ("size", _) => Tensor::length(&Dim::product(shape)),
            ("dtype", Some(dtype)) => return Ok(Item { object: Object::Type(dtype), span }),
            ("itemsize", Some(dtype)) => dtype.size().into(),
            ("nbytes", Some(dtype)) => Tensor::length(&Dim::product(shape)) * Tensor::from(dtype.size()),
            ("imag", _) => x.full_like(false),
            ("real" | "dtype", _) => x.clone(),
            _ => {
                let near = suggestion(name, ATTRIBUTES.into_iter());
                return Err(Fault::new(span, format!("an array has no attribute `{name}`{near}")));
            }
        };
        Item::checked(value, span)
    }

    /// `self[key]`, written at `span`.
    pub fn subscript(&self, key: &Item, span: Range<usize>, context: &Context) -> Result<Item, Fault> {
        let Object::Sequence(sequence) = &self.object else {
            return Item::checked(self.tensor()?.index(key.subscripts(context)?), span);
        };
        let length = sequence.items.len() as isize;
        let from_start = |position: isize| if position < 0 { position + length } else { position };
        let Object::Slice(parts) = &key.object else {
            let position = isize::read(key, context)?;
            let found = usize::try_from(from_start(position)).ok().and_then(|position| sequence.items.get(position));
            return found
                .cloned()
                .ok_or_else(|| Fault::new(span, format!("{position} is out of range for {length} members")));
        };
        let part = |part: usize| Option::<isize>::read(&parts[part], context);
        let (start, stop, step) = (part(0)?.map(from_start), part(1)?.map(from_start), part(2)?.unwrap_or(1));
        let positions: Vec<isize> = match step {
            0 => return Err(parts[2].expected("a step that is not 0")),
            1.. => (start.unwrap_or(0).max(0)..stop.unwrap_or(length).min(length)).collect(),
            _ => (stop.unwrap_or(-1).clamp(-1, length) + 1..=start.unwrap_or(length).min(length - 1)).rev().collect(),
        };
        let items = positions.into_iter().step_by(step.unsigned_abs()).map(|at| sequence.items[at as usize].clone());
        Item::sequence(items.collect(), sequence.is_tuple, span)
    }

    /// What this means between square brackets.
    pub fn subscripts(&self, context: &Context) -> Result<Vec<Subscript>, Fault> {
        let subscript = |item: &Item| {
            Ok(match &item.object {
                Object::None => Subscript::NEW_AXIS,
                Object::Ellipsis => Subscript::ELLIPSIS,
                Object::Slice(parts) => {
                    let bound = |part: usize| Option::<Dim>::read(&parts[part], context);
                    Subscript::slice(bound(0)?, bound(1)?, Option::read(&parts[2], context)?.unwrap_or(1))
                }
                _ => context.subscript(item.tensor()?),
            })
        };
        self.tuple_items().unwrap_or(std::slice::from_ref(self)).iter().map(subscript).collect()
    }

    /// The results that this stands for under `name`: itself, or a numbered one for each of a tuple of arrays.
    pub fn results(&self, name: &str) -> Vec<(String, Item)> {
        let is_array = |item: &Item| item.array().is_some() || item.rank() > 0;
        match self.tuple_items().filter(|items| items.iter().any(is_array)) {
            Some(items) => items.iter().zip(0..).map(|(item, k)| (format!("{name}{k}"), item.clone())).collect(),
            None => vec![(name.into(), self.clone())],
        }
    }

    pub fn has_complex(&self) -> bool {
        let is_complex = |item: &Item| match &item.object {
            Object::Type(dtype) => dtype.is_complex(),
            object => matches!(object, Object::Complex(_)),
        };
        self.find(&mut |item| is_complex(item).then_some(())).is_some()
    }

    /// As the result `name`. An integer must fit a type for that.
    pub fn result(&self, name: &str) -> Result<Tensor, Fault> {
        let result = self.tensor()?;
        Item::checked(result.strong(), self.span.clone())?;
        Ok(result.named(name))
    }
}
