//! Arrays as references: a storage that holds elements, and a window on it.

use super::number::Number;
use crate::expr::Expr;
use crate::{Affine, Dim, Primitive, Shape};
use lanevm_isa::{Buf, Type};
use smallvec::SmallVec;
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

/// The elements that an array and all views of it share.
pub struct Storage {
    /// Orders storages by their creation.
    pub(super) serial: Cell<u32>,
    pub(super) ty: Type,
    /// That of the first variable that held it.
    pub(super) name: OnceCell<String>,
    pub(super) state: RefCell<State>,
    /// The adjacent elements that it is, under a shape of its own.
    pub(super) parent: Option<Rc<Array>>,
    /// What it is a copy of, where NumPy may give a view, and the method that does so if there is one.
    pub(super) original: OnceCell<(Array, Option<&'static str>)>,
    /// Whether NumPy may have laid it out with its axes in another order, as it does `x.T * 2`.
    pub(super) may_be_permuted: Cell<bool>,
    /// Whether its buffer has been used.
    pub(super) is_read: Rc<Cell<bool>>,
}

pub(super) enum State {
    /// Not yet computed.
    Pending(Expr),
    /// Not yet declared as a view of its parent.
    Reshaped(Shape),
    /// With the input that stands for the buffer in graphs.
    Buffer(Buf, Expr),
    Number(Rc<Number>),
}

/// What a variable holds of an array. One of rank 0 is a number that is computed with the arrays around it.
#[derive(Clone)]
pub struct Array {
    pub(super) storage: Rc<Storage>,
    /// `None` for the whole storage.
    pub(super) window: Option<Window>,
    /// Why it cannot be written.
    pub(super) frozen: Option<&'static str>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Window {
    pub shape: Shape,
    /// For each axis of the storage.
    pub places: Vec<Place>,
}

/// A subscript of the storage: `start`, plus a multiple of the index along some of the window's axes.
#[derive(Clone, PartialEq)]
pub(super) struct Place {
    pub start: Dim,
    pub steps: SmallVec<[(usize, Dim); 1]>,
}

impl Place {
    pub fn at(start: Dim) -> Place {
        Place { start, steps: SmallVec::new() }
    }

    pub fn run(start: Dim, axis: usize, step: Dim) -> Place {
        Place { start, steps: [(axis, step)].into() }
    }

    pub fn along(axis: usize) -> Place {
        Place::run(0.into(), axis, 1.into())
    }

    /// This subscript, where `outer` gives the index along each axis of its window.
    pub fn compose(&self, outer: &[Place]) -> Place {
        let mut composed = Place::at(self.start.clone());
        for (axis, step) in &self.steps {
            composed.start = &composed.start + &outer[*axis].start * step;
            for (axis, factor) in &outer[*axis].steps {
                match composed.steps.iter_mut().find(|known| known.0 == *axis) {
                    Some((_, known)) => *known = &*known + step * factor,
                    None => composed.steps.push((*axis, step * factor)),
                }
            }
        }
        composed
    }

    fn as_affine(&self) -> Option<Affine> {
        let step = |(axis, step): &(usize, Dim)| Some((*axis as u8, step.as_ref().as_constant()? as i64));
        Some(Affine { start: self.start.clone(), steps: self.steps.iter().map(step).collect::<Option<_>>()? })
    }
}

impl From<&Affine> for Place {
    fn from(affine: &Affine) -> Place {
        Place {
            start: affine.start.clone(),
            steps: affine.steps.iter().map(|&(axis, step)| (axis.into(), step.into())).collect(),
        }
    }
}

impl Window {
    pub fn whole(shape: Shape) -> Window {
        Window { places: (0..shape.len()).map(Place::along).collect(), shape }
    }

    /// The lengths, and then the start and the steps of each subscript.
    pub fn dims(&self) -> impl Iterator<Item = &Dim> {
        let places = self
            .places
            .iter()
            .flat_map(|place| [&place.start].into_iter().chain(place.steps.iter().map(|step| &step.1)));
        self.shape.iter().chain(places)
    }

    /// For each axis of the storage, the subscript of each element.
    pub fn indices(&self) -> Vec<Expr> {
        let term = |sum: Expr, (axis, step): &(usize, Dim)| Expr::iota(&self.shape, *axis) * Expr::length(step) + sum;
        self.places.iter().map(|place| place.steps.iter().fold(Expr::length(&place.start), term)).collect()
    }

    /// The same window, with what `change` gives for each of its [`dims`](Self::dims).
    pub fn map(&self, mut change: impl FnMut(&Dim) -> Dim) -> Window {
        let shape = self.shape.iter().map(&mut change).collect();
        let place = |place: &Place| Place {
            start: change(&place.start),
            steps: place.steps.iter().map(|(axis, step)| (*axis, change(step))).collect(),
        };
        Window { shape, places: self.places.iter().map(place).collect() }
    }
}

impl Storage {
    pub(super) fn shape(&self) -> Shape {
        match &*self.state.borrow() {
            State::Pending(x) | State::Buffer(_, x) => x.shape.clone(),
            State::Reshaped(shape) => shape.clone(),
            State::Number(_) => Shape::default(),
        }
    }

    pub(super) fn elements(&self) -> Expr {
        self.is_read.set(true);
        match (&*self.state.borrow(), &self.parent) {
            (State::Pending(x), _) | (State::Buffer(_, x), _) => x.clone(),
            (State::Reshaped(shape), Some(parent)) => parent.elements().reshape(shape.clone()),
            (State::Number(number), _)
                if let Ok(value) = number.tensor().value
                    && let Ok(x) = value.array() =>
            {
                x
            }
            _ => unreachable!("a reshaped storage has a parent, and a number in a register fits its type"),
        }
    }

    pub(super) fn is_pending(&self) -> bool {
        matches!(*self.state.borrow(), State::Pending(_) | State::Reshaped(_))
    }

    pub(super) fn buffer(&self) -> Option<Buf> {
        self.is_read.set(true);
        if let State::Buffer(buf, _) = *self.state.borrow() { Some(buf) } else { None }
    }

    /// The name of the input that stands for its buffer.
    pub(super) fn input_name(&self) -> Option<Arc<str>> {
        match &*self.state.borrow() {
            State::Buffer(_, x) if let Primitive::Input { name, .. } = &x.primitive => Some(name.clone()),
            _ => None,
        }
    }

    pub(super) fn number(&self) -> Option<Rc<Number>> {
        if let State::Number(number) = &*self.state.borrow() { Some(number.clone()) } else { None }
    }

    /// This storage, its parent's, and so on.
    pub(super) fn ancestry(self: &Rc<Storage>) -> impl Iterator<Item = &Rc<Storage>> {
        std::iter::successors(Some(self), |own| own.parent.as_ref().map(|parent| &parent.storage))
    }

    /// The storage that owns the memory.
    pub(super) fn root(self: &Rc<Storage>) -> &Rc<Storage> {
        self.ancestry().last().unwrap_or(self)
    }
}

impl Array {
    pub(super) fn whole(storage: Rc<Storage>) -> Array {
        Array { storage, window: None, frozen: None }
    }

    pub fn ty(&self) -> Type {
        self.storage.ty
    }

    pub fn shape(&self) -> Shape {
        self.window.as_ref().map_or_else(|| self.storage.shape(), |window| window.shape.clone())
    }

    pub(super) fn window(&self) -> Window {
        self.window.clone().unwrap_or_else(|| Window::whole(self.storage.shape()))
    }

    /// The view of this `shape`, in which `outer` gives the index along each axis of this array.
    pub(super) fn through(&self, shape: Shape, outer: &[Place]) -> Array {
        let window = Window { shape, places: self.window().places.iter().map(|place| place.compose(outer)).collect() };
        Array { window: (window != Window::whole(self.storage.shape())).then_some(window), ..self.clone() }
    }

    /// Whether NumPy is sure to have laid its storage out as it lies here.
    pub fn has_known_layout(&self) -> bool {
        !self.storage.root().may_be_permuted.get() || self.storage.shape().len() < 2
    }

    /// Whether the two are the same elements, in the same order.
    pub fn coincides(&self, other: &Array) -> bool {
        Rc::ptr_eq(&self.storage, &other.storage) && self.window == other.window
    }

    /// Whether it is all of a buffer, so that one input stands for it in graphs.
    pub fn is_whole_buffer(&self) -> bool {
        self.window.is_none() && self.storage.buffer().is_some()
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen.is_some()
    }

    /// The same array, which may not be written, for this reason.
    pub fn frozen(&self, reason: &'static str) -> Array {
        Array { frozen: Some(reason), ..self.clone() }
    }

    /// What the elements are now.
    pub fn elements(&self) -> Expr {
        let whole = self.storage.elements();
        let Some(Window { shape, places }) = &self.window else { return whole };
        if let Some(subscripts) = places.iter().map(Place::as_affine).collect::<Option<Vec<Affine>>>() {
            return whole.view(shape.clone(), subscripts);
        }
        whole.gather(shape, &self.window().indices())
    }
}
