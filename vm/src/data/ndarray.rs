//! `ndarray` arrays and views, as arguments and of results.

use super::strided::Strided;
use super::{Arg, Array, Element, Source};
use crate::error::{Result, fail};
use ndarray::{ArrayBase, ArrayView, ArrayViewD, ArrayViewMut, ArrayViewMutD, Data, DataMut, Dimension};

fn laid_out<'a, T: Element>(source: Source, shape: &[usize], strides: &[isize]) -> Arg<'a> {
    Arg::raw(T::DTYPE, source, shape.iter().product())
        .laid_out(Strided { shape: shape.into(), strides: strides.into() })
}

impl<'a, T: Element, D: Dimension + 'a> From<ArrayView<'a, T, D>> for Arg<'a> {
    fn from(view: ArrayView<'a, T, D>) -> Self {
        laid_out::<T>(Source::Shared(view.as_ptr().cast()), view.shape(), view.strides())
    }
}

impl<'a, T: Element, D: Dimension + 'a> From<ArrayViewMut<'a, T, D>> for Arg<'a> {
    fn from(mut view: ArrayViewMut<'a, T, D>) -> Self {
        laid_out::<T>(Source::Exclusive(view.as_mut_ptr().cast()), view.shape(), view.strides())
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

impl Array {
    /// The elements as an `ndarray` view, without a copy.
    ///
    /// ```
    /// use ndarray::array;
    ///
    /// let x = array![[1.0_f32, 2.0], [3.0, 4.0]];
    /// let outputs = lanevm::Vm::new().eval("a @ b", (("a", &x), ("b", x.t())))?;
    /// assert_eq!(outputs["out"].as_ndarray::<f32>()?, x.dot(&x.t()).into_dyn());
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `T` is not the element type.
    pub fn as_ndarray<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        ArrayViewD::from_shape(self.shape(), self.as_slice()?).or_else(too_large)
    }

    /// The elements as a mutable `ndarray` view, without a copy.
    ///
    /// # Errors
    /// If `T` is not the element type.
    pub fn as_mut_ndarray<T: Element>(&mut self) -> Result<ArrayViewMutD<'_, T>> {
        ArrayViewMutD::from_shape(ndarray::IxDyn(self.shape()), self.as_mut_slice()?).or_else(too_large)
    }
}

/// An empty array may have sizes whose product `ndarray` refuses.
fn too_large<T>(cause: ndarray::ShapeError) -> Result<T> {
    fail!(Shape, "`ndarray` cannot hold this shape: {cause}")
}

/// A row-major array gives up its memory; any other is copied.
impl<T: Element, D: Dimension> From<ndarray::Array<T, D>> for Array {
    fn from(array: ndarray::Array<T, D>) -> Array {
        let (shape, len) = (array.raw_dim(), array.len());
        let elements = if array.is_standard_layout() {
            let (mut elements, offset) = array.into_raw_vec_and_offset();
            elements.drain(..offset.unwrap_or(0));
            elements.truncate(len);
            elements
        } else {
            array.iter().copied().collect()
        };
        Array::from_vec(elements, shape.slice()).expect("an array's elements fill its shape")
    }
}
