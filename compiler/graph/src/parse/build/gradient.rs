//! Gradients, which pass only through graphs. While a host takes one, even an update leaves its array pending.

use super::Builder;
use super::array::{Array, State};
use crate::Primitive;
use crate::expr::Expr;
use crate::parse::fault::Outcome;
use crate::routine::Source;
use rustc_hash::FxHashSet;

pub(super) const NOT_STRAIGHT: &str = "a gradient passes through array operations, updates and loops of a known length, \
    but not through a branch on data, a length from data, or a function with loops of its own; use np.where for a branch";

impl Builder {
    pub(super) fn stays_pending(&self, array: &Array) -> bool {
        self.gradients > 0 && array.storage.is_pending()
    }

    /// Stores `value`, which has its type and shape, in the pending array `target`.
    pub(super) fn fill_pending(&mut self, target: &Array, value: Expr) -> Outcome {
        let whole = match &target.window {
            Some(window) => target.storage.elements().scatter(None, &window.indices(), &value),
            None => value,
        };
        match &target.storage.parent {
            Some(parent) => self.fill(parent, &whole.reshape(parent.shape()).tensor()),
            None => {
                target.storage.state.replace(State::Pending(whole));
                Ok(())
            }
        }
    }

    /// Whether a float under `x`, other than `points`, has been computed by statements, which no gradient can pass.
    pub fn hides_gradient(&self, x: &Expr, points: &[Expr]) -> bool {
        let (mut seen, mut nodes) = (FxHashSet::from_iter(points.iter().map(Expr::address)), vec![x]);
        while let Some(node) = nodes.pop() {
            let draft = &self.routine.draft;
            let is_computed = |source| match source {
                Source::Register(reg) => !draft[reg].is_launch_value(),
                Source::Buffer(buf) | Source::Window(buf, _) => draft[buf].kind.is_scoped(),
            };
            match &node.primitive {
                _ if !seen.insert(node.address()) || node.ty.limits().is_some() => {}
                Primitive::Input { name, .. } if self.routine.source(name).is_some_and(is_computed) => return true,
                _ => nodes.extend(&node.sources),
            }
        }
        false
    }
}
