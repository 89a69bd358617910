//! NumPy's functions that give views, such as `transpose`, `split` and `reshape`.
//!
//! Each is applied to a stand-in for the array, and the views and reshapes that it makes of that are then made of the array.

use super::Builder;
use super::array::{Array, Place, State, Storage};
use crate::expr::Expr;
use crate::parse::fault::Outcome;
use crate::parse::object::{Item, Object};
use crate::tensor::Value;
use crate::{Dim, Primitive, Shape};
use lanevm_isa::BufferKind;
use std::rc::Rc;

/// The most reshaped storages that lie on one another.
const MAX_RESHAPES: usize = 32;

const DOUBTFUL: &str =
    "NumPy may give a view or a copy here, by where the elements lie; take a .copy() first, or use flatten()";

impl Builder {
    /// A tensor with the type and shape of `array`.
    pub fn stand_in(&mut self, array: &Array) -> Outcome<Expr> {
        let input = Primitive::Input { name: "stand-in".into(), serial: 0, by_value: false };
        Ok(Expr::new(input, &[], array.ty(), self.shape(array)?))
    }

    /// The view of `array` that `result` is of `stand_in`. If `is_ravel`, only adjacent elements are reshaped in place.
    pub fn follow(&mut self, array: &Rc<Array>, stand_in: &Expr, result: &Item, is_ravel: bool) -> Outcome<Item> {
        let Ok(Value::Array(x)) = result.tensor()?.value else { return Ok(result.clone()) };
        self.examine(&x)?;
        let mut chain = vec![x.bare()];
        while let Some(last) = chain.last().filter(|last| last.address() != stand_in.address()) {
            match last.primitive {
                Primitive::View(_) | Primitive::Reshape => chain.push(last.sources[0].bare()),
                _ => return Err(self.refuse("this view is not supported; apply the function to a .copy()")),
            }
        }
        let mut view = array.clone();
        for node in chain.into_iter().rev() {
            let is_last = node.address() == x.bare().address();
            if let Primitive::View(subscripts) = &node.primitive {
                view = view
                    .through(node.shape.clone(), &subscripts.iter().map(Place::from).collect::<Vec<Place>>())
                    .into();
            }
            if node.primitive == Primitive::Reshape || (is_ravel && is_last && self.offset(&view).is_none()) {
                view = self.reshaped(&view, node.shape.clone(), is_ravel)?.into();
            }
        }
        let selection = self.viewed(view)?;
        self.read(&selection)
    }

    /// Where the elements of `array` start in its storage, and its strides there, unless those are an argument's own.
    fn placement(&self, array: &Array) -> Option<(Dim, Vec<Dim>)> {
        if array.storage.buffer().is_some_and(|buf| self.routine.draft[buf].strides.is_some()) {
            return None;
        }
        let (window, whole) = (array.window(), array.storage.shape());
        let (mut offset, mut strides, mut stride) =
            (Dim::from(0), vec![Dim::from(0); window.shape.len()], Dim::from(1));
        for (place, length) in window.places.iter().zip(whole.iter()).rev() {
            offset = offset + &place.start * &stride;
            place.steps.iter().for_each(|(axis, step)| strides[*axis] = &strides[*axis] + step * &stride);
            stride = stride * length;
        }
        Some((offset, strides))
    }

    /// Where the elements of `array` start in its storage, if they are sure to be adjacent and in row-major order.
    pub(super) fn offset(&self, array: &Array) -> Option<Dim> {
        let ((offset, strides), shape) = (self.placement(array)?, array.shape());
        let is_dense = |axis: usize| shape[axis].is_one() || strides[axis] == Dim::product(&shape[axis + 1..]);
        (0..strides.len()).all(is_dense).then_some(offset)
    }

    /// Whether NumPy's `array` is sure not to be row-major, unless it is empty.
    fn is_scattered(&self, array: &Array) -> bool {
        let shape = array.shape();
        let has_gap = |(axis, stride): (usize, &Dim)| {
            let dense = Dim::product(&shape[axis + 1..]);
            *stride != dense && shape[axis].equals(1) == Some(false) && stride.equals(dense) == Some(false)
        };
        let has_gaps =
            || self.placement(array).map_or(array.window.is_none(), |own| own.1.iter().enumerate().any(has_gap));
        array.has_known_layout() && (self.is_permuted(array) == Some(true) || has_gaps())
    }

    /// NumPy's `ascontiguousarray`.
    pub fn contiguous(&mut self, array: &Rc<Array>) -> Outcome<Rc<Array>> {
        if self.is_contiguous(array) && array.has_known_layout() {
            Ok(array.clone())
        } else if self.is_scattered(array) {
            self.described(array.elements()).map(Rc::new)
        } else {
            self.doubtful_copy(array, array.elements(), Some("ascontiguousarray")).map(Rc::new)
        }
    }

    /// Whether `array` is sure to be row-major, with no gaps.
    fn is_contiguous(&self, array: &Array) -> bool {
        self.offset(array).is_some()
    }

    fn reshaped(&mut self, array: &Rc<Array>, shape: Shape, is_ravel: bool) -> Outcome<Array> {
        if is_ravel && self.is_scattered(array) {
            return self.described(array.elements().reshape(shape));
        } else if array.has_known_layout() && self.is_contiguous(array) && !array.storage.shape().is_empty() {
            let parent = array.storage.parent.as_ref().filter(|_| array.window.is_none()).unwrap_or(array);
            if parent.storage.ancestry().count() > MAX_RESHAPES {
                return Err(self.refuse(format!("views are reshaped more than {MAX_RESHAPES} deep; take a .copy()")));
            }
            let storage = self.storage(array.ty(), State::Reshaped(shape), Some(parent.clone()));
            return Ok(Array { frozen: array.frozen, ..Array::whole(storage) });
        }
        let old = array.shape();
        if let (&[long], false) =
            (&(0..old.len()).filter(|&axis| !old[axis].is_one()).collect::<Vec<usize>>()[..], is_ravel)
        {
            let steps = (0..shape.len()).map(|axis| (axis, Dim::product(&shape[axis + 1..]))).collect();
            let mut places = vec![Place::at(0.into()); old.len()];
            places[long] = Place { start: 0.into(), steps };
            return Ok(array.through(shape, &places));
        }
        self.doubtful_copy(array, array.elements().reshape(shape), Some(if is_ravel { "ravel" } else { "reshape" }))
    }

    /// A copy, made of `array`, that neither it nor `array` may be written while it is held.
    pub fn doubtful_copy(&mut self, array: &Array, elements: Expr, method: Option<&'static str>) -> Outcome<Array> {
        let copy = self.described(elements)?;
        _ = copy.storage.original.set((array.clone(), method));
        self.doubtful.retain(|own| own.strong_count() > 0);
        self.doubtful.push(Rc::downgrade(&copy.storage));
        Ok(copy.frozen(DOUBTFUL))
    }

    /// Refuses a write that might have shown in a copy.
    pub(super) fn check_copies(&self, written: &Rc<Storage>) -> Outcome {
        let mut copies = self.doubtful.iter().filter_map(std::rc::Weak::upgrade);
        if copies.any(|copy| {
            copy.original.get().is_some_and(|original| Rc::ptr_eq(original.0.storage.root(), written.root()))
        }) {
            return Err(self.refuse(format!(
                "this array has been reshaped or made contiguous, and that result is still in use: {DOUBTFUL}"
            )));
        }
        Ok(())
    }

    /// Declares the view that a reshaped storage is. Its parent is in a buffer.
    pub(super) fn declare_reshaped(&mut self, storage: &Storage) {
        let parent = storage.parent.as_ref().expect("a reshaped storage has a parent");
        let (of, shape) = (parent.storage.buffer().expect("a parent is older"), storage.shape());
        // An empty slice may start anywhere.
        let offset = self.offset(parent).expect("a parent is contiguous");
        let offset = self.greatest(&self.least(&offset, &Dim::product(parent.storage.shape().iter())), &0.into());
        let kind = BufferKind::View { of, offset: self.size(&offset) };
        let buf = self.declare(storage.name.get(), storage.ty, &shape, kind);
        let state = self.held_in(buf, shape);
        storage.state.replace(state);
    }

    /// `item`, or a view of it that cannot be written if it is an array.
    pub fn read_only(&self, item: &Item, reason: &'static str) -> Item {
        if let Object::Array(array) = &item.object {
            self.item(Object::Array(array.frozen(reason).into()))
        } else {
            item.clone()
        }
    }
}
