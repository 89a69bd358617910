//! `ndarray` arrays and views as arguments. Row-major ones are borrowed; others pass through a row-major copy.

use super::Source;
use super::arg::Staging;
use crate::{Arg, Element};
use ndarray::{ArrayBase, ArrayView, ArrayViewMut, Data, DataMut, Dimension};

struct Copied<'a, T: Element, D: Dimension> {
    elements: Vec<T>,
    origin: Option<ArrayViewMut<'a, T, D>>,
}

impl<T: Element, D: Dimension> Staging for Copied<'_, T, D> {}

impl<T: Element, D: Dimension> Drop for Copied<'_, T, D> {
    fn drop(&mut self) {
        self.origin.iter_mut().flatten().zip(&self.elements).for_each(|(element, &value)| *element = value);
    }
}

fn staged<'a, T: Element, D: Dimension + 'a>(mut elements: Vec<T>, origin: Option<ArrayViewMut<'a, T, D>>) -> Arg<'a> {
    let data = elements.as_mut_ptr().cast();
    let source = if origin.is_some() { Source::Exclusive(data) } else { Source::Shared(data) };
    let mut arg = Arg::raw(T::DTYPE, source, elements.len());
    arg.staging = Some(Box::new(Copied { elements, origin }));
    arg
}

impl<'a, T: Element, D: Dimension + 'a> From<ArrayView<'a, T, D>> for Arg<'a> {
    fn from(view: ArrayView<'a, T, D>) -> Self {
        let flat = view.to_slice().map_or_else(|| staged::<T, D>(view.iter().copied().collect(), None), Arg::from);
        Arg::shaped(flat, view.shape())
    }
}

/// A view that is not row-major is updated when the argument is dropped.
impl<'a, T: Element, D: Dimension + 'a> From<ArrayViewMut<'a, T, D>> for Arg<'a> {
    fn from(mut view: ArrayViewMut<'a, T, D>) -> Self {
        let shape = view.raw_dim();
        let flat = if view.is_standard_layout() {
            Arg::raw(T::DTYPE, Source::Exclusive(view.as_mut_ptr().cast()), view.len())
        } else {
            staged(view.iter().copied().collect(), Some(view))
        };
        Arg::shaped(flat, shape.slice())
    }
}

impl<'a, T: Element, S: Data<Elem = T>, D: Dimension> From<&'a ArrayBase<S, D>> for Arg<'a> {
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        array.view().into()
    }
}

impl<'a, T: Element, S: DataMut<Elem = T>, D: Dimension> From<&'a mut ArrayBase<S, D>> for Arg<'a> {
    fn from(array: &'a mut ArrayBase<S, D>) -> Self {
        array.view_mut().into()
    }
}
