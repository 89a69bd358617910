//! Lengths as canonical formulas over named dimensions.

mod count;
mod decide;
mod formula;
mod prove;
mod tuning;

pub use count::Count;
pub use decide::{Examples, Guard};
pub use formula::{Atom, Formula, Name, Term};
pub(crate) use tuning::Questions;
pub use tuning::Tuning;

use std::fmt;

/// The length of one axis: a number, a name whose value is bound each time the kernel runs, or a formula over those.
///
/// Axes with the same name have the same length. A named axis is never broadcast, even when it turns out to be 1.
/// Lengths add, subtract and multiply: `Dim::from("rows") * 2`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Dim(Formula);

impl Dim {
    /// The length, if it is a number.
    #[inline]
    pub fn size(&self) -> Option<usize> {
        usize::try_from(self.0.as_constant()?).ok()
    }

    /// The name, if it is one name and nothing more.
    pub fn name(&self) -> Option<&str> {
        if let Some(Atom::Name(name)) = self.0.as_atom() { Some(name.as_str()) } else { None }
    }

    /// A number that may be negative, as an offset is.
    pub(crate) fn signed(value: impl Into<i128>) -> Dim {
        Dim(Formula::constant(value.into()))
    }

    /// An integer that a function's statements compute, and that may be negative if it is `signed`.
    pub(crate) fn computed(name: &str, signed: bool) -> Dim {
        Dim::from_atom(Atom::Name(Name {
            text: name.into(),
            signed,
            is_computed: true,
            broadcasts: false,
            example: None,
        }))
    }

    /// The same name, for an axis that broadcasts if a launch finds it to be 1.
    pub(crate) fn broadcasting(self) -> Dim {
        let Some(Atom::Name(name)) = self.0.as_atom() else { return self };
        Dim::from_atom(Atom::Name(Name { broadcasts: true, ..name.clone() }))
    }

    /// Whether it is a number, or a name that somebody declared.
    pub(crate) fn is_declared(&self) -> bool {
        self.size().is_some() || matches!(self.0.as_atom(), Some(Atom::Name(Name { is_computed: false, .. })))
    }

    pub(crate) fn from_formula(formula: Formula) -> Dim {
        Dim(formula)
    }

    pub(crate) fn from_atom(atom: Atom) -> Dim {
        Dim(atom.into())
    }

    pub(crate) fn is_one(&self) -> bool {
        self.size() == Some(1)
    }

    pub(crate) fn product<'a>(dims: impl IntoIterator<Item = &'a Dim>) -> Dim {
        Dim(Formula::product(dims.into_iter().map(|dim| &dim.0)))
    }

    /// The quotient, rounded down. The divisor is positive.
    pub(crate) fn floor_div(&self, divisor: impl Into<Dim>) -> Dim {
        Dim(self.0.floor_div(&divisor.into().0))
    }

    pub(crate) fn min(&self, other: impl Into<Dim>) -> Dim {
        let other = other.into();
        self.at_most(&other)
            .map_or_else(|| Dim(self.0.least(&other.0)), |own| if own { self.clone() } else { other.clone() })
    }

    pub(crate) fn max(&self, other: impl Into<Dim>) -> Dim {
        let other = other.into();
        other
            .at_most(self)
            .map_or_else(|| Dim(self.0.greatest(&other.0)), |own| if own { self.clone() } else { other.clone() })
    }
}

#[doc(hidden)]
impl AsRef<Formula> for Dim {
    fn as_ref(&self) -> &Formula {
        &self.0
    }
}

macro_rules! numbers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Dim {
            fn from(number: $integer) -> Dim {
                Dim::signed(number as i128)
            }
        }
    )*};
}

// The signed ones are for `reshape`'s -1, and for positions that count from the end.
numbers!(usize, isize, i32, i64);

impl From<&str> for Dim {
    fn from(name: &str) -> Dim {
        Dim(Atom::Name(Name { text: name.into(), signed: false, is_computed: false, broadcasts: false, example: None })
            .into())
    }
}

impl From<String> for Dim {
    fn from(name: String) -> Dim {
        Dim::from(name.as_str())
    }
}

impl From<&usize> for Dim {
    fn from(size: &usize) -> Dim {
        Dim::from(*size)
    }
}

impl From<&Dim> for Dim {
    fn from(dim: &Dim) -> Dim {
        dim.clone()
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.example() {
            Some(value) => value.fmt(f),
            None => self.0.fmt(f),
        }
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident,)*) => {$(
        impl<D: Into<Dim>> std::ops::$trait<D> for &Dim {
            type Output = Dim;

            fn $method(self, other: D) -> Dim {
                Dim(std::ops::$trait::$method(&self.0, &other.into().0))
            }
        }

        impl<D: Into<Dim>> std::ops::$trait<D> for Dim {
            type Output = Dim;

            fn $method(self, other: D) -> Dim {
                std::ops::$trait::$method(&self, other)
            }
        }
    )*};
}

operators! {
    Add add,
    Sub sub,
    Mul mul,
}
