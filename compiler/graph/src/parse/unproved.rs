//! Finds where an expression has assumed that a length which depends on data equals another.

use super::context::depends_on_data;
use crate::expr::Expr;
use crate::ops::formula;
use crate::tensor::Value;
use crate::{Atom, Dim, Graph, Primitive, Tensor};
use lanevm_isa::{Op, stop};
use rustc_hash::FxHashSet;

/// Whether all those equalities under `results` hold, if there are any. Computing it may fail if one does not.
pub(super) fn unproved_equalities(results: &[Tensor]) -> Option<Tensor> {
    let roots: Vec<Expr> = results.iter().filter_map(|result| result.value.as_ref().ok()?.array().ok()).collect();
    let mut pending: Vec<&Expr> = roots.iter().collect();
    let (mut seen, mut unproved, mut pairs, mut totals) = (FxHashSet::default(), Vec::new(), Vec::new(), Vec::new());
    while let Some(node) = pending.pop().filter(|_| stop::check().is_ok()) {
        if !seen.insert(node.address()) {
            continue;
        }
        pending.extend(&node.sources);
        let Some(lengths) = matches!(node.primitive, Primitive::Check(_)).then(|| sides(&node.sources[1])).flatten()
        else {
            continue;
        };
        match lengths.each_ref().map(total) {
            [Some(a), Some(b)] => {
                pairs.push(&node.sources[1]);
                totals.extend([a, b]);
            }
            _ => unproved.push(&node.sources[1]),
        }
    }
    // Two counts of one mask, as in `x[x > 0] * y[x > 0]`, become one node.
    let merged = Graph::new(&totals).ok();
    let is_proved = |at: usize| merged.as_ref().is_some_and(|own| own.results[2 * at].1 == own.results[2 * at + 1].1);
    unproved.extend(pairs.into_iter().enumerate().filter(|&(at, _)| !is_proved(at)).map(|pair| pair.1));
    unproved.into_iter().cloned().reduce(|all, next| all & next).map(|all| tensor(&all))
}

/// The lengths that `condition` sets equal, if one depends on data.
fn sides(condition: &Expr) -> Option<[Dim; 2]> {
    let (Primitive::Map(Op::Eq), [a, b]) = (&condition.primitive, &condition.sources[..]) else { return None };
    let length = |side: &Expr| formula(&Value::Weak(side.clone()), &mut |_| None);
    Some([length(a)?, length(b)?]).filter(|both| both.iter().any(depends_on_data))
}

/// The sum over a mask, if `dim` is its count.
fn total(dim: &Dim) -> Option<Tensor> {
    match dim.as_ref().as_atom()? {
        Atom::Count(count) => Some(tensor(&count.node.upgrade()?.sources[0])),
        _ => None,
    }
}

fn tensor(x: &Expr) -> Tensor {
    Tensor::combine("size", [], |[]| Ok(x.clone()))
}
