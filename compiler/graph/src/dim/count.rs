//! Integers that a launch computes from data, as parts of formulas.

use super::{Atom, Dim, Formula};
use crate::expr::Expr;
use crate::{Primitive, Shape};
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
    /// Whether it may be negative.
    pub(crate) signed: bool,
    /// Whether an axis of this length broadcasts at a launch that finds it to be 1.
    pub(crate) broadcasts: bool,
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
        Count { serial, bound: None, signed: true, broadcasts: false, node: Arc::new(Definition(Some(node))) }
    }

    /// This count, which is known not to be negative, nor above `bound`.
    pub(crate) fn natural(self, bound: Option<Formula>) -> Count {
        Count { bound, signed: false, ..self }
    }

    /// This count, as one that [`broadcasts`](Self::broadcasts) or not.
    pub(crate) fn broadcasting(self, broadcasts: bool) -> Count {
        Count { broadcasts, ..self }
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

    /// Whether it has a count that [`broadcasts`](Count::broadcasts), and only a launch can tell whether it is 1.
    pub(crate) fn may_broadcast(&self) -> bool {
        self.0.counts().iter().any(|count| count.broadcasts) && self.equals(1).is_none()
    }
}
