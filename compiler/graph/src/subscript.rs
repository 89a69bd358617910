//! What may stand between NumPy's square brackets.

use crate::{Dim, Tensor};
use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

/// One subscript of [`Tensor::index`] or [`Tensor::scatter`]. [`ix!`](crate::ix) writes a list of them.
///
/// Integers, [`Dim`]s, ranges of either, and tensors of integers or `bool` convert to it. Negative positions count from
/// the end.
#[derive(Clone, Debug)]
pub struct Subscript(pub(crate) Kind);

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    At(Dim),
    Slice {
        start: Option<Dim>,
        stop: Option<Dim>,
        step: i64,
    },
    Array(Tensor),
    /// A mask, with the number of its elements that are true.
    Counted(Tensor, Dim),
    NewAxis,
    Ellipsis,
}

impl Subscript {
    /// NumPy's `None`: a new axis of length 1.
    pub const NEW_AXIS: Subscript = Subscript(Kind::NewAxis);

    /// NumPy's `...`: the whole of every axis that has no subscript.
    pub const ELLIPSIS: Subscript = Subscript(Kind::Ellipsis);

    /// NumPy's `start:stop:step`. With a negative step, `start` is the upper end.
    pub fn slice(start: Option<Dim>, stop: Option<Dim>, step: i64) -> Subscript {
        Subscript(Kind::Slice { start, stop, step })
    }

    #[doc(hidden)]
    pub fn stepping(range: impl Bounds, step: i64) -> Subscript {
        let (start, stop) = range.bounds();
        Subscript::slice(start, stop, step)
    }
}

/// A range that can be a slice.
#[doc(hidden)]
pub trait Bounds {
    fn bounds(self) -> (Option<Dim>, Option<Dim>);
}

macro_rules! ranges {
    ($($range:ident $(<$end:ident>)?: $ends:pat => $bounds:expr;)*) => {$(
        impl$(<$end: Into<Dim>>)? Bounds for $range$(<$end>)? {
            fn bounds(self) -> (Option<Dim>, Option<Dim>) {
                let $ends = self;
                $bounds
            }
        }

        impl$(<$end: Into<Dim>>)? From<$range$(<$end>)?> for Subscript {
            fn from(range: $range$(<$end>)?) -> Subscript {
                Subscript::stepping(range, 1)
            }
        }
    )*};
}

ranges! {
    Range<D>: range => (Some(range.start.into()), Some(range.end.into()));
    RangeFrom<D>: range => (Some(range.start.into()), None);
    RangeTo<D>: range => (None, Some(range.end.into()));
    RangeFull: _ => (None, None);
}

macro_rules! conversions {
    ($($kind:ident: $($from:ty),*;)*) => {$($(
        impl From<$from> for Subscript {
            fn from(value: $from) -> Subscript {
                Subscript(Kind::$kind(value.into()))
            }
        }
    )*)*};
}

conversions! {
    At: i32, i64, isize, usize, Dim, &Dim;
    Array: Tensor, &Tensor;
}

/// A list of [`Subscript`]s, for [`Tensor::index`] and [`Tensor::scatter`].
///
/// NumPy's `x[0, 1:-1, ::-2, None, ..., rows]` is `x.index(ix![0, 1..-1, ..;-2, None, ..., &rows])`.
#[macro_export]
macro_rules! ix {
    (@[$($done:expr,)*]) => {{
        #[allow(clippy::reversed_empty_ranges)]
        let subscripts: [$crate::Subscript; _] = [$($done),*];
        subscripts
    }};
    (@[$($done:tt)*] None $(, $($rest:tt)*)?) => {
        $crate::ix!(@[$($done)* $crate::Subscript::NEW_AXIS,] $($($rest)*)?)
    };
    (@[$($done:tt)*] ... $(, $($rest:tt)*)?) => {
        $crate::ix!(@[$($done)* $crate::Subscript::ELLIPSIS,] $($($rest)*)?)
    };
    (@[$($done:tt)*] $range:expr; $step:expr $(, $($rest:tt)*)?) => {
        $crate::ix!(@[$($done)* $crate::Subscript::stepping($range, $step),] $($($rest)*)?)
    };
    (@[$($done:tt)*] $subscript:expr $(, $($rest:tt)*)?) => {
        $crate::ix!(@[$($done)* $crate::Subscript::from($subscript),] $($($rest)*)?)
    };
    ($($subscripts:tt)*) => { $crate::ix!(@[] $($subscripts)*) };
}

/// A shape whose lengths are of mixed kinds: `dims!["batch", &rows * 2, 64]`.
#[macro_export]
macro_rules! dims {
    ($($length:expr),* $(,)?) => {{
        let shape: [$crate::Dim; _] = [$($crate::Dim::from($length)),*];
        shape
    }};
}
