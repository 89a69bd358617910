//! Nodes that have the value of their first source, and only say something about gradients.

use crate::expr::Expr;
use crate::{GraphError, Primitive};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// What a [`Primitive::Mark`] says.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Mark {
    /// A gradient may be taken by it.
    Point,
    /// It is differentiated as its second source, which has the same value, is. Without one, it is a constant.
    Like,
    /// It is differentiated by a rule of its own, whose operands are its other sources.
    Rule(Rule),
    /// Its second source is best computed before it.
    After,
    /// Its second source, an input, is a running average of its third.
    Average {
        /// Orders the samples.
        serial: u64,
        /// The bits of an `f64`: the share of the new sample.
        momentum: u64,
    },
}

/// What a rule is asked: the part that a node's cotangent has in that of one operand.
pub(crate) struct Pull<'a> {
    pub result: &'a Expr,
    pub cotangent: &'a Expr,
    pub operands: &'a [Expr],
    /// The position of the operand.
    pub by: usize,
}

type Answer = Result<Option<Expr>, GraphError>;

/// A rule holds no node, since a checkpoint or a loop asks it about copies of its operands.
#[derive(Clone)]
pub struct Rule(pub(super) Arc<dyn Fn(Pull<'_>) -> Answer + Send + Sync>);

impl PartialEq for Rule {
    fn eq(&self, other: &Rule) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Rule {}

impl Hash for Rule {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).addr().hash(state);
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Rule")
    }
}

impl Expr {
    pub(super) fn marked(&self, mark: Mark, others: &[&Expr]) -> Expr {
        Expr::new(Primitive::Mark(mark), &[&[self], others].concat(), self.ty, self.shape.clone())
    }

    /// This node, differentiated by `rule` and not as it is spelled. `rule` gives `None` for an operand that it only
    /// reads, and which is itself computed from the others.
    pub fn with_rule(&self, operands: &[&Expr], rule: impl Fn(Pull<'_>) -> Answer + Send + Sync + 'static) -> Expr {
        if self.ty.is_float() && self.as_constant().is_none() {
            self.marked(Mark::Rule(Rule(Arc::new(rule))), operands)
        } else {
            self.clone()
        }
    }

    /// This function of each element of `x`. `slope` gives its derivative, from `x` and from the result.
    pub fn with_slope(&self, x: &Expr, slope: fn(&Expr, &Expr) -> Expr) -> Expr {
        self.with_rule(&[x], move |pull| Ok(Some(pull.cotangent * slope(&pull.operands[0], pull.result))))
    }

    /// This function of each pair of elements, whose operands may change places. `slope` gives its derivative by the
    /// first, from both and from the result.
    pub fn with_symmetric_slope(&self, operands: [&Expr; 2], slope: fn(&Expr, &Expr, &Expr) -> Expr) -> Expr {
        self.with_rule(&operands, move |Pull { result, cotangent, operands, by }| {
            Ok(Some(cotangent * slope(&operands[by], &operands[1 - by], result)))
        })
    }

    /// This node, differentiated as `other` is.
    pub fn like(&self, other: &Expr) -> Expr {
        if self.as_constant().is_some() {
            self.clone()
        } else {
            self.marked(Mark::Like, &[&other.broadcast_to(&self.shape)])
        }
    }

    /// This node, which gradients take for a constant.
    pub fn frozen(&self) -> Expr {
        if self.as_constant().is_some() { self.clone() } else { self.marked(Mark::Like, &[]) }
    }

    /// This node, with a note that a training step moves the input `average` toward `sample` by the share `momentum`.
    pub fn averaging(&self, average: &Expr, sample: &Expr, momentum: f64) -> Expr {
        static NOTED: AtomicU64 = AtomicU64::new(0);
        let mark = Mark::Average { serial: NOTED.fetch_add(1, Ordering::Relaxed), momentum: momentum.to_bits() };
        self.marked(mark, &[average, sample])
    }
}
