//! Finds where an expression has taken it on trust that a length which depends on data equals another.

use super::context::depends_on_data;
use crate::expr::Expr;
use crate::ops::formula;
use crate::tensor::Value;
use crate::{Atom, Dim, Graph, Primitive, Tensor};
use lanevm_isa::Op;
use rustc_hash::FxHashSet;

/// Those conditions under `results`, each after the ones that it relies on.
pub(super) fn doubts(results: &[Tensor]) -> Vec<Tensor> {
    let roots: Vec<Expr> = results.iter().filter_map(|result| result.value.as_ref().ok()?.array().ok()).collect();
    let mut pending: Vec<(&Expr, bool)> = roots.iter().map(|root| (root, false)).collect();
    let (mut seen, mut found) = (FxHashSet::default(), Vec::new());
    while let Some((node, visited)) = pending.pop() {
        if visited {
            found.extend(matches!(node.primitive, Primitive::Check(_)).then(|| doubt(&node.sources[1])).flatten());
        } else if seen.insert(node.address()) {
            pending.push((node, true));
            pending.extend(node.sources.iter().map(|source| (source, false)));
        }
    }
    found
}

fn doubt(condition: &Expr) -> Option<Tensor> {
    let (Primitive::Map(Op::Eq), [a, b]) = (&condition.primitive, &condition.sources[..]) else { return None };
    let length = |side: &Expr| formula(&Value::Weak(side.clone()), &mut |_| None);
    let (a, b) = (length(a)?, length(b)?);
    let in_doubt = (depends_on_data(&a) || depends_on_data(&b)) && same_mask(&a, &b) != Some(true);
    in_doubt.then(|| tensor(condition))
}

/// Whether both are the count of one mask, as in `x[x > 0] * y[x > 0]`.
fn same_mask(a: &Dim, b: &Dim) -> Option<bool> {
    let total = |dim: &Dim| match dim.as_ref().as_atom()? {
        Atom::Count(count) => Some(tensor(&count.node.upgrade()?.sources[0])),
        _ => None,
    };
    let graph = Graph::new(&[total(a)?, total(b)?]).ok()?;
    Some(graph.results[0].1 == graph.results[1].1)
}

fn tensor(x: &Expr) -> Tensor {
    Tensor::combine("size", [], |[]| Ok(x.clone()))
}
