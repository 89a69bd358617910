//! The order in which an array's axes lie in memory, on which it depends whether NumPy reshapes it in place.

use super::array::{Array, Place, Storage};
use super::{Builder, integer};
use crate::parse::fault::Outcome;
use crate::parse::object::Item;
use crate::{Dim, Layout};
use lanevm_isa::Op;
use std::rc::Rc;

impl Builder {
    pub(super) fn layout_of(&self, storage: &Storage) -> Layout {
        let own = || self.routine.layouts.get(storage.input_name()?.as_ref()).cloned();
        own().unwrap_or_else(|| Layout { order: (0..storage.shape().len() as u8).collect(), is_unit: true })
    }

    /// The axes of `array`, from the one with the longest stride on. Those along which nothing moves come first.
    pub(super) fn axis_order(&self, array: &Array) -> Vec<usize> {
        let (window, outer) = (array.window(), self.layout_of(&array.storage));
        let moving: Vec<&(usize, Dim)> =
            outer.order.iter().flat_map(|&axis| &window.places[usize::from(axis)].steps).collect();
        let mut order: Vec<usize> = (0..window.shape.len()).collect();
        order.sort_by_key(|&axis| moving.iter().position(|step| step.0 == axis));
        order
    }

    /// Whether some axis of `array` has a shorter stride than a later one. `None` if that depends on its lengths.
    pub(super) fn is_permuted(&self, array: &Array) -> Option<bool> {
        let (shape, mut order) = (array.shape(), self.axis_order(array));
        order.retain(|&axis| !shape[axis].is_one());
        if order.is_sorted() {
            return Some(false);
        }
        order.iter().all(|&axis| shape[axis].equals(1) == Some(false)).then_some(true)
    }

    /// What [`inherit_layout`](Self::inherit_layout) needs to know before an operation, if that has a permuted operand.
    pub fn before_operation<'i>(&self, operands: impl IntoIterator<Item = &'i Item>) -> Option<u32> {
        let may_be_permuted = |array: &Rc<Array>| {
            let (shape, mut order) = (array.shape(), self.axis_order(array));
            order.retain(|&axis| !shape[axis].is_one());
            order.len() > 1 && (array.storage.root().may_be_permuted.get() || !order.is_sorted())
        };
        operands
            .into_iter()
            .filter(|item| item.rank() != 1)
            .flat_map(Item::arrays)
            .any(may_be_permuted)
            .then_some(self.storages)
    }

    /// Notes that NumPy lays the new arrays in `result` out like the operands.
    pub fn inherit_layout(&mut self, before: Option<u32>, result: &Item) {
        let Some(storages) = before else { return };
        for array in result.arrays().into_iter().filter(|own| own.storage.root().serial.get() > storages) {
            array.storage.root().may_be_permuted.set(true);
            self.has_permuted = true;
        }
    }

    /// The position of the elements of `array` in the row-major storage that owns its memory.
    pub(super) fn flat_place(&self, array: &Array) -> Place {
        let (places, whole) = (array.window().places, array.storage.shape());
        let strides = (0..whole.len()).map(|axis| (axis, Dim::product(&whole[axis + 1..]))).collect();
        let start = array.storage.parent.as_ref().map_or(0.into(), |parent| self.flat_place(parent).start);
        Place { start, steps: strides }.compose(&places)
    }

    /// The view of `array` with a last axis for the `length` elements from each position along `axis` on.
    pub fn windows(&mut self, array: &Array, axis: usize, length: &Dim) -> Outcome<Array> {
        let mut shape = self.shape(array)?.to_vec();
        crate::ops::check_rank(shape.len() + 1).map_err(|error| self.fault(error))?;
        let [own, whole] = [length, &shape[axis]].map(|dim| self.operand(dim));
        let ends = [self.compute(Op::Ge, &[own, integer(0)]), self.compute(Op::Le, &[own, whole])];
        let fits = self.compute(Op::And, &ends);
        self.require(fits, "ValueError: a window's length is negative, or greater than its axis")?;
        let mut places: Vec<Place> = (0..shape.len()).map(Place::along).collect();
        places[axis].steps.push((shape.len(), 1.into()));
        let [count, length] = [&shape[axis] - length + 1, length.clone()].map(|dim| self.greatest(&dim, &0.into()));
        shape[axis] = self.named(&count, true);
        shape.push(self.named(&length, true));
        Ok(array
            .through(shape.into_iter().collect(), &places)
            .frozen("NumPy gives a read-only view here; write a .copy() of it"))
    }

    /// The view of the vector `array` that starts at `offset`, and has a length and a step for each of `axes`.
    pub fn strided(&self, array: &Array, offset: Dim, axes: Vec<[Dim; 2]>) -> Array {
        let (shape, steps): (Vec<Dim>, _) =
            axes.into_iter().enumerate().map(|(axis, [length, step])| (length, (axis, step))).unzip();
        array.through(shape.into_iter().collect(), &[Place { start: offset, steps }])
    }
}
