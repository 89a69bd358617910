//! Arguments: scalars, and borrows of the host's memory.

use super::{Array, Element};
use lanevm_isa::{DType, MAX_RANK, Scalar, Type};
use smallvec::SmallVec;
use std::fmt;
use std::marker::PhantomData;

/// Where an argument's elements are.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    /// A Rust scalar, as its bits.
    Scalar(u64),
    /// Borrowed for reading.
    Shared(*const u8),
    /// Borrowed for writing.
    Exclusive(*mut u8),
}

/// Memory that stands in for a strided view during a launch. Dropping it writes any change back.
pub(crate) trait Staging {}

/// One argument of a launch: a scalar, or a borrow of the host's memory. Nothing is copied.
///
/// Scalars, and references to slices, Rust arrays, `Vec`s and [`Array`]s convert to it, so it needs spelling out only to
/// give a [name](Self::named) or a [shape](Self::shaped). A `.inout` or `.out` buffer takes a `&mut`.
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
    pub(crate) ty: Type,
    pub(crate) source: Source,
    /// The number of elements at `source`.
    pub(crate) len: usize,
    /// `None` for a plain slice. The caller chose it, so it may disagree with `len`.
    shape: Option<SmallVec<[usize; MAX_RANK]>>,
    #[allow(dead_code, reason = "it is held for its memory and its `Drop`")]
    pub(super) staging: Option<Box<dyn Staging + 'a>>,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> Arg<'a> {
    /// `source` must be valid for `len` elements of `dtype` throughout `'a`, as its variant says.
    #[inline]
    pub(super) fn raw(dtype: DType, source: Source, len: usize) -> Arg<'a> {
        Arg { name: None, ty: dtype.into(), source, len, shape: None, staging: None, borrow: PhantomData }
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
    /// As for [`std::slice::from_raw_parts`], but a `bool` may be any byte.
    #[inline]
    pub unsafe fn from_raw_parts(dtype: DType, data: *const u8, len: usize) -> Arg<'a> {
        Arg::raw(dtype, Source::Shared(data), len)
    }

    /// `len` elements at `data`, which may be written too.
    ///
    /// # Safety
    /// As for [`std::slice::from_raw_parts_mut`], but a `bool` may be any byte. An `.out` buffer may be uninitialised, and
    /// may still be so after a failure.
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

    #[inline]
    pub(crate) fn shape(&self) -> &[usize] {
        match (&self.shape, self.source) {
            (Some(shape), _) => shape,
            (None, Source::Scalar(_)) => &[],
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

    #[inline]
    pub(crate) fn owns_nothing(&self) -> bool {
        self.shape.is_none() && self.staging.is_none()
    }

    /// The same argument again. Whoever holds `self` exclusively may launch with one such copy in its place.
    pub(crate) fn reborrow(&self) -> Arg<'_> {
        Arg { shape: self.shape.clone(), staging: None, ..*self }
    }

    #[inline]
    pub(crate) fn reshape(&mut self, shape: SmallVec<[usize; MAX_RANK]>) {
        self.shape = Some(shape);
    }

    /// Gives the elements rank 1.
    #[inline]
    pub(crate) fn flatten(&mut self) {
        self.shape = matches!(self.source, Source::Scalar(_)).then(|| SmallVec::from_slice(&[1]));
    }

    /// Whether this is a Rust scalar, which tensor operations treat as Python's numbers are treated.
    #[inline]
    pub(crate) fn is_weak(&self) -> bool {
        self.shape.is_none() && matches!(self.source, Source::Scalar(_))
    }

    /// Whether this is a plain slice, which has no shape of its own.
    #[inline]
    pub(crate) fn is_flat(&self) -> bool {
        self.shape.is_none() && !matches!(self.source, Source::Scalar(_))
    }

    /// The value of an argument that has one element.
    #[inline]
    pub(crate) fn scalar(&self) -> Scalar {
        if let Source::Scalar(bits) = self.source {
            return Scalar::from_bits(self.ty, bits);
        }
        let mut bits = [0; 8];
        // SAFETY: this reads at most one element, which has at most 8 bytes.
        unsafe { self.as_ptr().copy_to_nonoverlapping(bits.as_mut_ptr(), self.len.min(1) * self.ty.bytes()) };
        Scalar::from_bits(self.ty, u64::from_ne_bytes(bits))
    }

    /// The first element. For a scalar it lies inside `self`.
    #[inline]
    pub(crate) fn as_ptr(&self) -> *const u8 {
        match &self.source {
            Source::Scalar(bits) => std::ptr::from_ref(bits).cast(),
            Source::Shared(data) => *data,
            Source::Exclusive(data) => data.cast_const(),
        }
    }
}

impl fmt::Debug for Arg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Arg({}{:?})", self.ty, self.shape())
    }
}

impl<T: Element> From<T> for Arg<'_> {
    #[inline]
    fn from(value: T) -> Self {
        let mut bits = [0; 8];
        bits[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
        Arg::raw(T::DTYPE, Source::Scalar(u64::from_ne_bytes(bits)), 1)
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
