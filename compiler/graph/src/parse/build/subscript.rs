//! NumPy's subscripts on arrays that are references: elements, views, and selections by arrays.

use super::array::{Array, Place};
use super::lengths::length_in;
use super::{Builder, FALSE, integer};
use crate::parse::fault::Outcome;
use crate::parse::object::{Item, Object};
use crate::{Dim, GraphError, Shape, Subscript};
use lanevm_isa::{Access, DType, Op, StmtKind, Type};
use std::rc::Rc;

/// What some subscripts choose of an array.
pub enum Selection {
    Element(Rc<Array>, Access),
    View(Rc<Array>),
    /// What these subscripts, among which are arrays, choose of this view.
    Listed(Rc<Array>, Vec<Key>),
}

pub enum Key {
    At(Dim),
    Slice([Option<Dim>; 3]),
    NewAxis,
    Ellipsis,
    /// Positions or a mask, for this many axes.
    List(Item, usize),
}

impl Key {
    fn rank(&self) -> usize {
        match self {
            Key::At(_) | Key::Slice(_) => 1,
            Key::NewAxis | Key::Ellipsis => 0,
            Key::List(_, rank) => *rank,
        }
    }
}

impl Builder {
    fn key(&mut self, item: &Item) -> Outcome<Key> {
        Ok(match &item.object {
            Object::None => Key::NewAxis,
            Object::Ellipsis => Key::Ellipsis,
            Object::Slice(parts) => {
                let [start, stop, step] = parts
                    .each_ref()
                    .map(|part| (!matches!(part.object, Object::None)).then(|| self.dim(part)).transpose());
                Key::Slice([start?, stop?, step?])
            }
            Object::Number(number) if number.ty != Type::Bool => Key::At(self.subscript(item)?),
            _ => {
                let tensor = item.tensor()?;
                match (tensor.dtype(), tensor.shape().map_or(0, <[Dim]>::len)) {
                    (Some(DType::Bool), rank) => Key::List(item.clone(), rank),
                    (_, 0) if self.gradients == 0 || !matches!(item.object, Object::Array(_)) => {
                        Key::At(self.subscript(item)?)
                    }
                    _ => Key::List(item.clone(), 1),
                }
            }
        })
    }

    /// `index` counted from the start of an axis of this `length`. The launch fails unless it is in range for `what`.
    pub fn located(&mut self, index: &Dim, length: &Dim, what: impl FnOnce() -> String) -> Dim {
        let is_inside = |position: &Dim| self.is_natural(position) && self.is_natural(&(length - 1 - position));
        if is_inside(index) {
            return index.clone();
        } else if index.as_ref().as_constant().is_some_and(|known| known < 0) && is_inside(&(index + length)) {
            return index + length;
        } else if let Some([.., position]) =
            self.cursor.located.iter().rev().take(16).find(|own| own[0] == *index && own[1] == *length)
        {
            return position.clone();
        }
        let (sources, dst) = ([self.operand(index), self.operand(length)], self.register(Type::I64));
        self.push(StmtKind::Subscript { dst, sources, what: what() });
        self.ranges.insert(dst, [Some(0.into()), Some(length - 1)]);
        let position = if self.is_natural(index) { index.clone() } else { length_in(dst, true) };
        self.cursor.located.push([index.clone(), length.clone(), position.clone()]);
        position
    }

    fn locate(&mut self, array: &Array, axis: usize, index: &Dim) -> Dim {
        self.located(index, &array.shape()[axis], || match (array.storage.name.get(), &array.window) {
            (Some(name), None) => format!("axis {axis} of `{name}`"),
            (Some(name), Some(_)) => format!("axis {axis} of a view of `{name}`"),
            (None, _) => format!("axis {axis}"),
        })
    }

    /// A bound of a slice, counted from the start. It may still be outside the axis.
    fn bound(&mut self, bound: &Dim, length: &Dim) -> Dim {
        match self.at_most(&0.into(), bound) {
            Some(true) => bound.clone(),
            Some(false) => bound + length,
            None => {
                // The formula only tells this question apart from others.
                let question = Dim::max(bound, length) * 3 + bound;
                if let Some((_, name)) = self.cursor.named.iter().rev().take(64).find(|known| known.0 == question) {
                    return name.clone();
                }
                let [bound, length] = [bound, length].map(|dim| self.operand(dim));
                let [negative, wrapped] =
                    [self.compute(Op::Lt, &[bound, integer(0)]), self.compute(Op::Add, &[bound, length])];
                let chosen = self.compute(Op::Sel, &[negative, wrapped, bound]);
                let name = self.fresh(chosen, FALSE).dim.expect("an i64 has a formula");
                self.cursor.named.push((question, name.clone()));
                name
            }
        }
    }

    /// The first position, the step and the number of elements of `start:stop:step` along an axis of this `length`.
    fn slice(&mut self, [start, stop, step]: &[Option<Dim>; 3], length: &Dim) -> Outcome<[Dim; 3]> {
        let (step, zero, last) = (step.clone().unwrap_or(1.into()), Dim::from(0), length - 1);
        let is_backward = self.at_most(&step, &(-1).into()) == Some(true);
        if !is_backward && self.at_most(&1.into(), &step) != Some(true) {
            let step = self.operand(&step);
            let [moves, is_forward] = [Op::Ne, Op::Ge].map(|op| self.compute(op, &[step, integer(0)]));
            self.require(moves, "ValueError: a slice's step cannot be 0")?;
            self.require(is_forward, "a slice's step that is computed cannot be negative; write x[::-1][::-step]")?;
        }
        // People write `x[i:i + 1]` to keep an axis, which then broadcasts.
        let is_single = start.as_ref().zip(stop.as_ref()).is_some_and(|(start, stop)| (stop - start).is_one());
        let [start, stop] = [start, stop].map(|bound| bound.as_ref().map(|bound| self.bound(bound, length)));
        // A bound is clamped only at the end where it would lengthen the slice. Beyond the other, the slice is empty.
        let (first, span, stride) = if is_backward {
            let first = start.map_or(last.clone(), |start| self.least(&start, &last));
            (first.clone(), first - stop.map_or((-1).into(), |stop| self.greatest(&stop, &(-1).into())), &zero - &step)
        } else {
            let first = start.map_or(zero.clone(), |start| self.greatest(&start, &zero));
            (first.clone(), stop.map_or(length.clone(), |stop| self.least(&stop, length)) - first, step.clone())
        };
        let count = self.greatest(&(span + &stride - 1).floor_div(stride), &zero);
        let count = self.named(&count, true);
        Ok([self.named(&first, false), self.named(&step, false), if is_single { count.broadcasting() } else { count }])
    }

    /// What `array[key]` refers to.
    pub fn select(&mut self, array: &Rc<Array>, key: &Item) -> Outcome<Selection> {
        let keys = key.tuple_items().unwrap_or(std::slice::from_ref(key)).iter().map(|item| self.key(item));
        let mut keys = keys.collect::<Outcome<Vec<Key>>>()?;
        if matches!(keys[..], [Key::List(..)]) {
            return Ok(Selection::Listed(array.clone(), keys));
        }
        let (shape, given) = (self.shape(array)?, keys.iter().map(Key::rank).sum::<usize>());
        let ellipses = keys.iter().filter(|key| matches!(key, Key::Ellipsis)).count();
        if given > shape.len() || ellipses > 1 {
            let message = format!("IndexError: too many subscripts for an array of rank {}", shape.len());
            return Err(self.fault(GraphError::shapes(message)));
        }
        let positions = keys.iter().map(|key| if let Key::At(index) = key { Some(index) } else { None });
        if let Some(positions) = positions.collect::<Option<Vec<&Dim>>>()
            && given == shape.len()
            && given > 0
            && !self.stays_pending(array)
        {
            return Ok(Selection::Element(array.clone(), self.element(array, &positions)?));
        }
        keys.extend((ellipses == 0).then_some(Key::Ellipsis));
        // Beside a list, a number counts as a list too, which decides the order of the result's axes.
        let has_list = keys.iter().any(|key| matches!(key, Key::List(..)));
        let (mut dims, mut places) = (Vec::new(), Vec::new());
        for key in &mut keys {
            let axis = places.len();
            let whole = match key {
                Key::At(index) => {
                    *index = self.locate(array, axis, index);
                    places.extend((!has_list).then(|| Place::at(index.clone())));
                    usize::from(has_list)
                }
                Key::Slice(parts) => {
                    let [first, step, count] = self.slice(parts, &shape[axis])?;
                    places.push(Place::run(first, dims.len(), step));
                    dims.push(count);
                    0
                }
                Key::NewAxis => {
                    dims.push(1.into());
                    0
                }
                Key::Ellipsis => shape.len() - given,
                Key::List(_, rank) => *rank,
            };
            places.extend((dims.len()..dims.len() + whole).map(Place::along));
            dims.extend_from_slice(&shape[axis..axis + whole]);
        }
        crate::ops::check_rank(dims.len()).map_err(|error| self.fault(error))?;
        let view = Rc::new(array.through(dims.into_iter().collect(), &places));
        if has_list { Ok(Selection::Listed(view, keys)) } else { self.viewed(view) }
    }

    /// The subscripts that `keys` are now, for a view that has taken their slices and new axes.
    pub(super) fn subscripts(&self, keys: &[Key]) -> Outcome<Vec<Subscript>> {
        let subscript = |key: &Key| {
            Ok(match key {
                Key::At(position) => position.into(),
                Key::Slice(_) | Key::NewAxis => Subscript::from(..),
                Key::Ellipsis => Subscript::ELLIPSIS,
                Key::List(list, _) => self.counts.subscript(list.tensor()?),
            })
        };
        keys.iter().map(subscript).collect()
    }

    /// `view`, or its one element if it has no axes.
    pub(super) fn viewed(&mut self, view: Rc<Array>) -> Outcome<Selection> {
        if !view.shape().is_empty() || view.storage.shape().is_empty() || self.stays_pending(&view) {
            return Ok(Selection::View(view));
        }
        let access = self.element(&view, &[])?;
        Ok(Selection::Element(view, access))
    }

    fn element(&mut self, array: &Array, indices: &[&Dim]) -> Outcome<Access> {
        let (buf, window, whole) = (self.buffer(array)?, array.window(), array.storage.shape());
        let position = |(axis, &index): (usize, &&Dim)| {
            // The access checks an axis of the buffer's own, so an index that is not negative needs no more.
            let mut own = window.places.iter().zip(whole.iter());
            let is_checked = own.any(|(place, length)| *place == Place::along(axis) && *length == window.shape[axis]);
            Place::at(if is_checked && self.is_natural(index) {
                index.clone()
            } else {
                self.locate(array, axis, index)
            })
        };
        let positions: Vec<Place> = indices.iter().enumerate().map(position).collect();
        Ok(Access {
            buf,
            subscripts: window.places.iter().map(|place| self.index(&place.compose(&positions).start)).collect(),
        })
    }

    /// The value of what has been selected.
    pub fn read(&mut self, selection: &Selection) -> Outcome<Item> {
        match selection {
            Selection::Element(_, access) => {
                let value = self.load(access.clone());
                Ok(self.value(self.fresh(value, FALSE)))
            }
            Selection::View(view) if view.window.as_ref().is_some_and(|own| own.shape.is_empty()) => {
                self.adopt(view.elements().tensor())
            }
            Selection::View(view) => Ok(self.item(Object::Array(view.clone()))),
            Selection::Listed(view, keys) => self.adopt(view.elements().tensor().index(self.subscripts(keys)?)),
        }
    }

    /// The element of an array that has one, and otherwise an error with `message`. A number is its own.
    pub fn only_element(&mut self, item: &Item, message: &str) -> Outcome<Item> {
        let (Object::Array(array), 1..) = (&item.object, item.rank()) else { return Ok(item.clone()) };
        let shape = self.shape(array)?;
        let size = Dim::product(shape.iter());
        if size.equals(1) == Some(false) {
            return Err(self.raise(message));
        }
        let size = self.operand(&size);
        let is_one = self.compute(Op::Eq, &[size, integer(1)]);
        self.require(is_one, message)?;
        let first = array.through(Shape::default(), &vec![Place::at(0.into()); shape.len()]);
        let selection = self.viewed(first.into())?;
        self.read(&selection)
    }
}
