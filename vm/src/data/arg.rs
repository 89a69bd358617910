//! Arguments: scalars, and borrows of the host's memory.

use super::strided::Strided;
use super::{Array, Element, element_count};
use crate::error::{Result, fail};
#[cfg(feature = "tensors")]
use lanevm_graph::Layout;
use lanevm_isa::{DType, MAX_RANK, Scalar};
use smallvec::SmallVec;
use std::fmt;
use std::marker::PhantomData;

/// Where an argument's elements are.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    /// A real Rust scalar, as its bits.
    Scalar(u64),
    /// A complex Rust scalar, as it lies in memory.
    Complex([u64; 2]),
    /// Borrowed for reading.
    Shared(*const u8),
    /// Borrowed for writing.
    Exclusive(*mut u8),
}

/// One argument of a launch: a scalar, or a borrow of the host's memory.
///
/// Scalars, and references to slices, Rust arrays, `Vec`s and [`Array`]s convert to it, so it needs spelling out only to
/// give a [name](Self::named), a [shape](Self::shaped) or [strides](Self::strided). A `.inout` or `.out` buffer takes a `&mut`.
///
/// An integer scalar suits an integer `.param` of any type that holds its value. Nothing else converts.
///
/// ```
/// use lanevm::{Arg, Vm};
///
/// let matrix = Arg::named("m", Arg::shaped(&[1, 2, 3, 4, 5, 6], [2, 3]));
/// let outputs = Vm::new().eval("m[row]", (matrix, ("row", 1)))?;
/// assert_eq!(outputs["out"].as_slice::<i32>()?, [4, 5, 6]);
/// # Ok::<(), lanevm::Error>(())
/// ```
pub struct Arg<'a> {
    pub(crate) name: Option<&'a str>,
    pub(crate) dtype: DType,
    pub(crate) source: Source,
    /// The number of elements. Unless they are `strided`, they follow each other at `source`.
    pub(crate) len: usize,
    /// `None` for a plain slice. The caller chose it, so it may disagree with `len`.
    shape: Option<SmallVec<[usize; MAX_RANK]>>,
    /// Where the elements lie, if that is not row-major. There is then a `shape`, which may differ from this one's.
    strided: Option<Box<Strided>>,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> Arg<'a> {
    /// `source` must be valid for `len` elements of `dtype` throughout `'a`, as its variant says.
    #[inline]
    pub(super) fn raw(dtype: DType, source: Source, len: usize) -> Arg<'a> {
        Arg { name: None, dtype, source, len, shape: None, strided: None, borrow: PhantomData }
    }

    /// `len` elements at `data`, to be read, for a host that learns their type at run time.
    ///
    /// ```
    /// use lanevm::{Arg, DType, Vm};
    ///
    /// let (x, mut y) = ([1_i16, -2], [0_i16; 2]);
    /// // SAFETY: both arrays hold two `i16`s, and outlive the call.
    /// let (from, to) = unsafe {
    ///     let from = Arg::from_raw_parts(DType::I16, x.as_ptr().cast(), 2);
    ///     (from, Arg::from_raw_parts_mut(DType::I16, y.as_mut_ptr().cast(), 2))
    /// };
    /// Vm::new().neg(from, to)?;
    /// assert_eq!(y, [-1, 2]);
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    ///
    /// # Safety
    /// As for [`std::slice::from_raw_parts`], but a `bool` may be any byte. If the argument is then given
    /// [strides](Self::strided), others may use the elements that those skip.
    #[inline]
    pub unsafe fn from_raw_parts(dtype: DType, data: *const u8, len: usize) -> Arg<'a> {
        Arg::raw(dtype, Source::Shared(data), len)
    }

    /// `len` elements at `data`, which may be written too.
    ///
    /// # Safety
    /// As for [`std::slice::from_raw_parts_mut`], but a `bool` may be any byte. An `.out` buffer may be uninitialised, and
    /// may still be so after a failure. If the argument is then given [strides](Self::strided), others may use the elements
    /// that those skip.
    #[inline]
    pub unsafe fn from_raw_parts_mut(dtype: DType, data: *mut u8, len: usize) -> Arg<'a> {
        Arg::raw(dtype, Source::Exclusive(data), len)
    }

    /// An argument that is bound by name instead of by position. The pair `(name, value)` converts to the same.
    #[inline]
    pub fn named(name: &'a str, value: impl Into<Arg<'a>>) -> Arg<'a> {
        Arg { name: Some(name), ..value.into() }
    }

    /// The same elements under another row-major shape. A launch fails if the two differ in length.
    #[inline]
    pub fn shaped(value: impl Into<Arg<'a>>, shape: impl AsRef<[usize]>) -> Arg<'a> {
        Arg { shape: Some(SmallVec::from_slice(shape.as_ref())), ..value.into() }
    }

    /// Some of the elements of `value`, as an array whose element `[i, j, ..]` is the one at position
    /// `start + i * strides[0] + j * strides[1] + ..`. A stride may be negative or 0.
    ///
    /// Expressions, and buffers that are declared with `strides`, use the elements where they lie. For any other buffer a
    /// launch makes a row-major copy, which it writes back.
    ///
    /// ```
    /// use lanevm::{Arg, Vm};
    ///
    /// let matrix = [1, 2, 3, 4, 5, 6];
    /// let last_column_upwards = Arg::strided(&matrix, 5, [2], [-3])?;
    /// assert_eq!(Vm::new().eval("10 * x", (("x", last_column_upwards),))?["out"].as_slice::<i32>()?, [60, 30]);
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is not one stride for each axis, an element would lie outside `value`, or `value` is not a row-major borrow.
    /// It is the launch that refuses to write an array whose elements overlap.
    pub fn strided(
        value: impl Into<Arg<'a>>,
        start: usize,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[isize]>,
    ) -> Result<Arg<'a>> {
        let (mut whole, shape, strides) = (value.into(), shape.as_ref(), strides.as_ref());
        let Some(len) = element_count(shape).filter(|&len| len <= isize::MAX as usize) else {
            fail!(Shape, "the shape {shape:?} is too large");
        };
        if shape.len() != strides.len() {
            fail!(Shape, "the shape {shape:?} needs {} strides, not {strides:?}", shape.len());
        } else if whole.is_number() || whole.strided.is_some() {
            fail!(Argument, "only a row-major array can be given strides");
        }
        let strided = Strided { shape: shape.into(), strides: strides.into() };
        let is_inside = |offset: isize| start.checked_add_signed(offset).is_some_and(|position| position < whole.len);
        if len > 0 && !strided.reach().is_some_and(|ends| ends.into_iter().all(is_inside)) {
            let len = whole.len;
            fail!(
                Shape,
                "the shape {shape:?} with the strides {strides:?} from position {start} does not lie within {len} elements"
            );
        }
        let skipped = if len > 0 { start * whole.dtype.size() } else { 0 };
        match &mut whole.source {
            Source::Shared(data) => *data = data.wrapping_add(skipped),
            Source::Exclusive(data) => *data = data.wrapping_add(skipped),
            Source::Scalar(_) | Source::Complex(_) => {}
        }
        Ok(Arg { len, ..whole }.laid_out(strided))
    }

    /// The argument whose `len` elements lie as `strided` says, from its source.
    pub(super) fn laid_out(self, strided: Strided) -> Arg<'a> {
        Arg {
            shape: Some(strided.shape.clone()),
            strided: (!strided.is_row_major()).then(|| Box::new(strided)),
            ..self
        }
    }

    /// Where the elements lie, unless they are row-major. If the argument has been [reshaped](Self::shaped), this has the
    /// earlier shape.
    #[inline]
    pub(crate) fn strides(&self) -> Option<&Strided> {
        self.strided.as_deref()
    }

    /// What a program may assume in order to use the elements in place. `None` if it should take them as row-major.
    #[cfg(feature = "tensors")]
    #[inline]
    pub(crate) fn layout(&self) -> Option<Layout> {
        self.strides().filter(|strided| strided.shape[..] == *self.shape()).map(Strided::layout)
    }

    /// A row-major copy of the elements, unless they are row-major as they lie.
    #[cfg(feature = "onnx")]
    pub(crate) fn gathered(&self) -> Result<Option<Array>> {
        let Some(strided) = self.strides() else { return Ok(None) };
        let array = Array::zeros(self.dtype, &strided.shape)?;
        let to = (array.as_ptr(), &Strided::dense(&strided.shape, None));
        // SAFETY: the argument borrows the elements that its strides select, and the array is new.
        unsafe { super::strided::copy(self.dtype.size(), (self.as_ptr(), strided), to) };
        Ok(Some(array))
    }

    #[inline]
    pub(crate) fn shape(&self) -> &[usize] {
        match (&self.shape, self.source) {
            (Some(shape), _) => shape,
            (None, Source::Scalar(_) | Source::Complex(_)) => &[],
            (None, _) => std::slice::from_ref(&self.len),
        }
    }

    /// The shape, if it is not just that of a plain slice or a scalar.
    #[inline]
    pub(crate) fn given_shape(&self) -> Option<&[usize]> {
        self.shape.as_deref()
    }

    /// Whether it was given neither a name nor a shape.
    #[inline]
    pub(crate) fn is_bare(&self) -> bool {
        self.name.is_none() && self.shape.is_none()
    }

    /// The same argument again. Whoever holds `self` exclusively may launch with one such copy in its place.
    pub(crate) fn reborrow(&self) -> Arg<'_> {
        Arg { shape: self.shape.clone(), strided: self.strided.clone(), ..*self }
    }

    #[inline]
    pub(crate) fn reshape(&mut self, shape: SmallVec<[usize; MAX_RANK]>) {
        self.shape = Some(shape);
    }

    /// Gives the elements rank 1.
    #[inline]
    pub(crate) fn flatten(&mut self) {
        self.shape = (self.is_number() || self.strided.is_some()).then(|| SmallVec::from_slice(&[self.len]));
    }

    /// Whether this holds a Rust scalar, real or complex, and borrows nothing.
    #[inline]
    pub(crate) fn is_number(&self) -> bool {
        matches!(self.source, Source::Scalar(_) | Source::Complex(_))
    }

    /// Whether this is a real Rust scalar, which tensor operations treat as Python's numbers are treated.
    #[inline]
    pub(crate) fn is_weak(&self) -> bool {
        self.shape.is_none() && matches!(self.source, Source::Scalar(_))
    }

    /// Whether this is a plain slice, which has no shape of its own.
    #[inline]
    pub(crate) fn is_flat(&self) -> bool {
        self.shape.is_none() && !self.is_number()
    }

    /// The value of an argument that has one element, which is real.
    #[inline]
    pub(crate) fn scalar(&self) -> Scalar {
        let ty = self.dtype.into();
        if let Source::Scalar(bits) = self.source {
            return Scalar::from_bits(ty, bits);
        }
        let mut bits = [0; 8];
        // SAFETY: this reads at most one element, which has at most 8 bytes.
        unsafe { self.as_ptr().copy_to_nonoverlapping(bits.as_mut_ptr(), self.len.min(1) * ty.bytes()) };
        Scalar::from_bits(ty, u64::from_ne_bytes(bits))
    }

    /// The bits of a real Rust scalar, or else the address of the first element.
    #[inline(always)]
    pub(crate) fn word(&self) -> u64 {
        match self.source {
            Source::Scalar(bits) => bits,
            _ => self.as_ptr() as u64,
        }
    }

    /// The first element. For a scalar it lies inside `self`.
    #[inline]
    pub(crate) fn as_ptr(&self) -> *const u8 {
        match &self.source {
            Source::Scalar(bits) => std::ptr::from_ref(bits).cast(),
            Source::Complex(words) => words.as_ptr().cast(),
            Source::Shared(data) => *data,
            Source::Exclusive(data) => data.cast_const(),
        }
    }
}

impl fmt::Debug for Arg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Arg({}{:?})", self.dtype, self.shape())
    }
}

impl<T: Element> From<T> for Arg<'_> {
    #[inline]
    fn from(value: T) -> Self {
        let mut words = [0_u64; 2];
        bytemuck::bytes_of_mut(&mut words)[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
        Arg::raw(T::DTYPE, if T::DTYPE.is_complex() { Source::Complex(words) } else { Source::Scalar(words[0]) }, 1)
    }
}

impl From<usize> for Arg<'_> {
    #[inline]
    fn from(value: usize) -> Self {
        Arg::from(value as u64)
    }
}

impl<'a, T: Into<Arg<'a>>> From<(&'a str, T)> for Arg<'a> {
    #[inline]
    fn from((name, value): (&'a str, T)) -> Self {
        Arg::named(name, value)
    }
}

macro_rules! slices {
    ($([$($generics:tt)*] $container:ty),*) => {$(
        impl<'a, T: Element, $($generics)*> From<&'a $container> for Arg<'a> {
            #[inline]
            fn from(elements: &'a $container) -> Self {
                Arg::raw(T::DTYPE, Source::Shared(elements.as_ptr().cast()), elements.len())
            }
        }

        impl<'a, T: Element, $($generics)*> From<&'a mut $container> for Arg<'a> {
            #[inline]
            fn from(elements: &'a mut $container) -> Self {
                let len = elements.len();
                Arg::raw(T::DTYPE, Source::Exclusive(elements.as_mut_ptr().cast()), len)
            }
        }
    )*};
}

slices!([] [T], [] Vec<T>, [const N: usize] [T; N]);

impl<'a> From<&'a Array> for Arg<'a> {
    #[inline]
    fn from(array: &'a Array) -> Self {
        Arg::shaped(Arg::raw(array.dtype(), Source::Shared(array.as_ptr()), array.len()), array.shape())
    }
}

impl<'a> From<&'a mut Array> for Arg<'a> {
    #[inline]
    fn from(array: &'a mut Array) -> Self {
        Arg::shaped(Arg::raw(array.dtype(), Source::Exclusive(array.as_ptr()), array.len()), array.shape())
    }
}

/// The arguments of a launch: a tuple of up to 12 values that convert to [`Arg`], or an array, `Vec` or `&mut` slice
/// of `Arg`s. It cannot be implemented outside this crate.
///
/// Those without a name fill the [signature](crate::Program::signature) from its start, and come before any with one.
/// A `.param` with a default and an `.out` buffer may be left out.
///
/// ```
/// use lanevm::{Arg, Vm};
///
/// let columns = [("a", vec![1.0, 2.0]), ("b", vec![3.0, 4.0])];
/// let args: Vec<Arg> = columns.iter().map(|(name, column)| Arg::named(name, column)).collect();
/// assert_eq!(Vm::new().eval("a @ b", args)?["out"].as_slice::<f64>()?, [11.0]);
/// # Ok::<(), lanevm::Error>(())
/// ```
pub trait Args<'a>: sealed::Lend<'a> {}

impl<'a, T: sealed::Lend<'a>> Args<'a> for T {}

mod sealed {
    pub trait Lend<'a> {
        /// `self` is held exclusively meanwhile, so `launch` may write through exclusive sources.
        #[doc(hidden)]
        fn lend<R>(self, launch: impl FnOnce(&[super::Arg<'a>]) -> R) -> R;
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        impl<'a, $($generics)*> sealed::Lend<'a> for $list {
            #[inline]
            fn lend<R>(self, launch: impl FnOnce(&[Arg<'a>]) -> R) -> R {
                launch(&self[..])
            }
        }
    )*};
}

lists!([] &mut [Arg<'a>], [] Vec<Arg<'a>>, [] &mut Vec<Arg<'a>>);
lists!([const N: usize] [Arg<'a>; N], [const N: usize] &mut [Arg<'a>; N]);

macro_rules! tuples {
    (@one $($name:ident)*) => {
        impl<'a, $($name: Into<Arg<'a>>),*> sealed::Lend<'a> for ($($name,)*) {
            #[inline]
            #[allow(non_snake_case)]
            fn lend<R>(self, launch: impl FnOnce(&[Arg<'a>]) -> R) -> R {
                let ($($name,)*) = self;
                launch(&[$($name.into()),*])
            }
        }
    };
    () => {
        tuples!(@one);
    };
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);
