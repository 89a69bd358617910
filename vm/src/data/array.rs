//! An owned array of any element type.

use super::{Block, Element};
use crate::error::{Result, fail};
use lanevm_isa::{DType, Scalar};
use std::fmt;

/// An owned, row-major array whose element type is known at run time.
///
/// ```
/// let a = lanevm::Array::from_vec(vec![1_i32, 2, 3, 4, 5, 6], [2, 3])?;
/// assert_eq!(a.shape(), [2, 3]);
/// assert_eq!(a.as_slice::<i32>()?[3], 4);
/// # Ok::<(), lanevm::Error>(())
/// ```
pub struct Array {
    dtype: DType,
    shape: Vec<usize>,
    /// Aligned for `dtype`, exactly as long as the shape says, and for `bool` all 0 or 1.
    block: Block,
}

/// The number of elements in a shape, unless the product of its nonzero sizes overflows.
pub(crate) fn element_count(shape: &[usize]) -> Option<usize> {
    let count = shape.iter().try_fold(1_usize, |count, &size| count.checked_mul(size.max(1)))?;
    Some(if shape.contains(&0) { 0 } else { count })
}

fn byte_count(dtype: DType, shape: &[usize]) -> Result<usize> {
    match element_count(shape).and_then(|count| count.checked_mul(dtype.size())) {
        Some(bytes) => Ok(bytes),
        None => fail!(Memory, "an array of {dtype}{shape:?} is too large"),
    }
}

impl Array {
    /// An array of zeros.
    ///
    /// # Errors
    /// If the system cannot allocate it.
    pub fn zeros(dtype: DType, shape: impl AsRef<[usize]>) -> Result<Array> {
        let shape = shape.as_ref().to_vec();
        Ok(Array { dtype, block: Block::zeroed(byte_count(dtype, &shape)?)?, shape })
    }

    /// Until every element is written, it may only be asked for [`as_ptr`](Self::as_ptr), moved or dropped. It is one of
    /// so many `results` of a launch.
    pub(crate) unsafe fn unwritten(dtype: DType, shape: Vec<usize>, results: usize) -> Result<Array> {
        // SAFETY: the caller's promise is passed on.
        Ok(Array { dtype, block: unsafe { Block::unwritten(byte_count(dtype, &shape)?, results) }?, shape })
    }

    /// `block` must be aligned for `dtype`, and hold exactly the elements of `shape`.
    pub(crate) fn from_block(dtype: DType, shape: Vec<usize>, block: Block) -> Array {
        assert_eq!(byte_count(dtype, &shape).ok(), Some(block.bytes().len()), "the block holds the shape");
        Array { dtype, shape, block }
    }

    /// Takes over `elements` without a copy.
    ///
    /// # Errors
    /// If the shape holds another number of elements.
    pub fn from_vec<T: Element>(elements: Vec<T>, shape: impl AsRef<[usize]>) -> Result<Array> {
        let shape = shape.as_ref().to_vec();
        if element_count(&shape) != Some(elements.len()) {
            fail!(Shape, "{} elements do not fill the shape {shape:?}", elements.len());
        }
        Ok(Array { dtype: T::DTYPE, shape, block: Block::from_vec(elements) })
    }

    /// Copies elements from bytes in this machine's byte order. Any nonzero byte is `true`.
    ///
    /// ```
    /// use lanevm::{Array, DType};
    ///
    /// let mut flags = Array::from_bytes(DType::Bool, [3], &[0, 7, 0])?;
    /// flags.as_mut_slice::<bool>()?[2] = true;
    /// assert_eq!(flags.as_bytes(), [0, 1, 1]);
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shape holds another number of bytes.
    pub fn from_bytes(dtype: DType, shape: impl AsRef<[usize]>, bytes: &[u8]) -> Result<Array> {
        let shape = shape.as_ref();
        if byte_count(dtype, shape)? != bytes.len() {
            fail!(Shape, "{} bytes do not fill an array of {dtype}{shape:?}", bytes.len());
        }
        let mut array = Array::zeros(dtype, shape)?;
        array.edit_bytes(|own| own.copy_from_slice(bytes));
        Ok(array)
    }

    pub(crate) fn from_scalar(value: Scalar) -> Array {
        let mut block = Block::from_vec(vec![value.bits()]);
        block.truncate(value.ty().bytes());
        Array { dtype: value.ty().into(), shape: Vec::new(), block }
    }

    /// The element type.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.as_bytes().len() >> self.dtype.size().trailing_zeros()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements, in this machine's byte order.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        self.block.bytes()
    }

    /// The elements, in row-major order.
    ///
    /// # Errors
    /// If `T` is not the element type.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        // SAFETY: the block holds `len` valid, aligned elements of the type, which `typed` has checked.
        Ok(unsafe { std::slice::from_raw_parts(self.typed()?, self.len()) })
    }

    /// The elements, in row-major order.
    ///
    /// # Errors
    /// If `T` is not the element type.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        // SAFETY: as in `as_slice`, and the borrow is exclusive.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.typed()?, self.len()) })
    }

    /// The first element, for a host that hands the array to other code. It stays valid when the array is moved.
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.as_ptr()
    }

    fn typed<T: Element>(&self) -> Result<*mut T> {
        if T::DTYPE != self.dtype {
            fail!(Type, "the array holds {}, not {}", self.dtype, T::DTYPE);
        }
        Ok(self.as_ptr().cast())
    }

    #[inline]
    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.block.as_ptr()
    }

    /// Lets `edit` write any bytes, then makes each `bool` 0 or 1 again.
    pub(crate) fn edit_bytes<R>(&mut self, edit: impl FnOnce(&mut [u8]) -> R) -> R {
        let result = edit(self.block.bytes_mut());
        if self.dtype == DType::Bool {
            self.block.bytes_mut().iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        result
    }

    /// Shortens the first axis to `rows`, which is at most its size.
    pub(crate) fn trim(&mut self, rows: usize) {
        self.shape[0] = rows;
        self.block.truncate(self.shape.iter().product::<usize>() * self.dtype.size());
    }
}

impl<T: Element> From<Vec<T>> for Array {
    /// An array of rank 1, without a copy.
    fn from(elements: Vec<T>) -> Array {
        Array { dtype: T::DTYPE, shape: vec![elements.len()], block: Block::from_vec(elements) }
    }
}

impl Clone for Array {
    fn clone(&self) -> Array {
        let len = self.as_bytes().len();
        let mut block = Block::zeroed(len).unwrap_or_else(|_| {
            std::alloc::handle_alloc_error(std::alloc::Layout::for_value(self.as_bytes()));
        });
        block.bytes_mut().copy_from_slice(self.as_bytes());
        Array { dtype: self.dtype, shape: self.shape.clone(), block }
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array({}{:?})", self.dtype, self.shape)
    }
}
