//! Lowers the functions that a graph calls.

use lanevm_graph::rewrite::{Terms, rules};
use lanevm_graph::{Callee, Graph, Node, NodeId, Primitive};
use lanevm_isa::{DEFAULT_STATEMENTS, Program, VerifyError};
use lanevm_target::Target;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

/// The program of each [`Primitive::Call`]. Calls of one function with arguments of the same kinds share theirs.
pub(crate) fn lower_calls(graph: &Graph, target: &Target) -> Result<FxHashMap<NodeId, Rc<Program>>, VerifyError> {
    let (mut programs, mut by_kinds) = (FxHashMap::default(), FxHashMap::default());
    for (node, id) in graph.nodes.iter().zip(0..) {
        let Primitive::Call(callee) = node.primitive else { continue };
        let nodes: Vec<&Node<NodeId>> = node.sources.iter().map(|&source| &graph[source]).chain([node]).collect();
        let kinds: Vec<_> = nodes.iter().map(|&own| (own.ty, &own.shape, Callee::compiled_in(own))).collect();
        let program = match by_kinds.entry((callee, kinds)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let routine =
                    callee.routine(&nodes).map_err(|error| VerifyError { line: 0, message: error.to_string() })?;
                let terms = || Terms::new(&rules::EXACT);
                new.insert(Rc::new(super::lower_routine(routine, &terms, &mut |_, _| {}, target, DEFAULT_STATEMENTS)?))
            }
        };
        programs.insert(NodeId(id), Rc::clone(program));
    }
    Ok(programs)
}
