//! Integers that a launch computes from data, as parts of formulas.

use super::{Atom, Dim, Formula};
use crate::counts::Family;
use crate::expr::Expr;
use crate::{Counts, Primitive, Shape};
use lanevm_isa::Type;
use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);

/// The integer that the node [`Primitive::Count`] of the same serial number gives.
#[derive(Clone)]
pub struct Count {
    /// Tells counts apart. A later one has a higher number.
    pub serial: u64,
    /// It is at most this, which depends on no data.
    pub bound: Option<Formula>,
    /// Whether it is the number of elements that a mask selects as a subscript.
    pub is_of_mask: bool,
    /// Whether it may be negative.
    pub(crate) signed: bool,
    /// The [`Counts`] that it belongs to, if any. An axis of this length then broadcasts if a launch finds it to be 1.
    pub(crate) family: Option<Family>,
    node: Arc<Definition>,
}

/// Keeps the node of a count alive.
struct Definition(Option<Expr>);

impl Drop for Definition {
    /// The shapes under the node hold earlier counts, and that chain may be longer than the stack is deep. So the
    /// outermost call drops them all, from a list.
    fn drop(&mut self) {
        thread_local!(static PENDING: RefCell<Option<Vec<Expr>>> = const { RefCell::new(None) });
        let _ = PENDING.try_with(|pending| {
            let is_outermost = pending.borrow().is_none();
            pending.borrow_mut().get_or_insert_default().extend(self.0.take());
            if is_outermost {
                std::iter::from_fn(|| pending.borrow_mut().as_mut()?.pop()).for_each(drop);
                pending.take();
            }
        });
    }
}

impl Count {
    /// A count that has the value of `value`, an `i64` of rank 0, whatever that is.
    pub(crate) fn of(value: &Expr) -> Count {
        let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
        let node = Expr::new(Primitive::Count(serial), &[value], Type::Bool, Shape::default());
        Count {
            serial,
            bound: None,
            is_of_mask: false,
            signed: true,
            family: None,
            node: Arc::new(Definition(Some(node))),
        }
    }

    /// This count, which is known not to be negative, nor above `bound`.
    pub(crate) fn natural(self, bound: Option<Formula>) -> Count {
        Count { bound, signed: false, ..self }
    }

    /// This count, which is that of the `bool` vector `mask`.
    pub(crate) fn of_mask(self, mask: &Expr) -> Count {
        Count { is_of_mask: true, ..self.natural(mask.shape[0].as_ref().capacity()) }
    }

    pub(crate) fn joining(self, family: Family) -> Count {
        Count { family: Some(family), ..self }
    }

    /// The counts that are made from now on have this serial number or a higher one.
    pub(crate) fn next_serial() -> u64 {
        NEXT_SERIAL.load(Ordering::Relaxed)
    }

    pub(crate) fn node(&self) -> &Expr {
        self.node.0.as_ref().expect("it is taken only when the count is dropped")
    }

    pub(crate) fn dim(self) -> Dim {
        Dim::from_atom(Atom::Count(self))
    }
}

impl fmt::Debug for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "count{}", self.serial)
    }
}

impl Dim {
    pub(crate) fn depends_on_data(&self) -> bool {
        self.0.depends_on_data()
    }

    /// The value of `value`, an `i64` of rank 0 that is computed from the lengths `from`, is not negative, and is at most
    /// `bound`. It joins the family of their counts.
    pub(crate) fn derived(from: &[&Dim], value: &Expr, bound: Option<Formula>) -> Dim {
        let counts = from.iter().flat_map(|dim| dim.0.counts());
        match counts.filter_map(|count| count.family.as_ref()).find_map(Counts::of) {
            Some(family) => family.natural(value, bound),
            None => Count::of(value).natural(bound).dim(),
        }
    }

    /// Whether it is a name that [broadcasts](Dim::broadcasting) or has a count of a [family](Count::family), and only
    /// a launch can tell whether it is 1.
    pub(crate) fn may_broadcast(&self) -> bool {
        let is_marked = matches!(self.0.as_atom(), Some(Atom::Name(name)) if name.broadcasts);
        (is_marked || self.0.counts().iter().any(|count| count.family.is_some())) && self.equals(1).is_none()
    }
}
