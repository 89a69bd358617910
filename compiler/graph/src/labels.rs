//! Names for parts of a graph, by which a profile tells what each loop nest computes.

use crate::expr::Expr;
use crate::{Node, NodeId, Primitive, Tensor};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What lies behind more moves than this is an earlier node's work, and has its name already.
const MAX_MOVES: usize = 64;

/// A name for each of some tensors. It also goes to what is computed only on the way to that tensor.
#[derive(Default)]
pub struct Labels {
    /// Each holds its node, so that no address is used twice.
    by_address: FxHashMap<usize, (Expr, Arc<str>)>,
}

impl Labels {
    /// Names what computes the elements of `x`, unless that has a name already.
    pub fn add(&mut self, x: &Tensor, name: &str) {
        let Some(mut x) = x.value.as_ref().ok().and_then(|value| value.array().ok()) else { return };
        let mut moves = 0;
        while matches!(x.primitive, Primitive::View(_) | Primitive::Reshape | Primitive::Check(_) | Primitive::Mark(_))
        {
            if moves == MAX_MOVES {
                return;
            }
            (x, moves) = (x.sources[0].clone(), moves + 1);
        }
        if !x.sources.is_empty() {
            self.by_address.entry(x.address()).or_insert_with(|| (x, name.into()));
        }
    }

    /// The label of each of `nodes`, given where the tensors' nodes went. It is empty if there are no labels.
    pub(crate) fn spread(&self, nodes: &[Node<NodeId>], places: &FxHashMap<usize, NodeId>) -> Vec<Option<Arc<str>>> {
        let mut labels = vec![None; if self.by_address.is_empty() { 0 } else { nodes.len() }];
        let mut placed: Vec<_> =
            self.by_address.iter().filter_map(|(at, own)| Some((*places.get(at)?, &own.1))).collect();
        // Equal tensors have become one node, whose name must not depend on their addresses.
        placed.sort_unstable();
        placed.into_iter().rev().for_each(|(id, name)| labels[id.index()] = Some(name.clone()));
        // A node that serves several labels, as a shared index does, gets none.
        let mut settled: Vec<bool> = labels.iter().map(Option::is_some).collect();
        for position in (0..labels.len()).rev() {
            let Some(label) = labels[position].clone() else { continue };
            for source in nodes[position].sources.iter().map(|source| source.index()) {
                if !settled[source] && labels[source].replace(label.clone()).is_some_and(|other| other != label) {
                    (labels[source], settled[source]) = (None, true);
                }
            }
        }
        labels
    }
}
