//! Sorts nodes so that each follows those whose results it reads. ONNX asks for that, but some converters do not keep to it.

use super::proto::{Attribute, Function, Graph, Node};
use crate::error::{Result, fail};
use crate::model::title;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

/// For each open graph from the outermost on, the names that the file has defined so far.
type Visible = Vec<FxHashSet<String>>;

/// Sorts a model's graph, and the subgraphs in it.
pub(crate) fn sort_graph(graph: &mut Graph) -> Result<()> {
    if is_flat_and_sorted(graph) { Ok(()) } else { subgraph(graph, &mut Visible::new()).map(drop) }
}

/// Whether no node has a subgraph, or reads its own result or a later one. Nearly every model is so.
fn is_flat_and_sorted(graph: &Graph) -> bool {
    let mut later = FxHashSet::with_capacity_and_hasher(graph.nodes.len(), FxBuildHasher);
    graph.nodes.iter().rev().all(|node| {
        later.extend(node.outputs.iter().filter(|name| !name.is_empty()));
        node.attributes.iter().all(|own| own.graph.is_none()) && !node.inputs.iter().any(|name| later.contains(name))
    })
}

/// Sorts the body of a function, and the subgraphs in it.
pub(crate) fn sort_function(function: &mut Function) -> Result<()> {
    let given = function.inputs.iter().cloned().collect();
    sort(&mut function.nodes, given, &function.outputs, &mut Visible::new()).map(drop)
}

fn subgraph(graph: &mut Graph, visible: &mut Visible) -> Result<FxHashSet<String>> {
    let stored = graph.initializers.iter().map(|stored| &stored.header.name);
    let given = graph.inputs.iter().map(|info| &info.name).chain(stored).cloned().collect();
    let outputs: Vec<String> = graph.outputs.iter().map(|info| info.name.clone()).collect();
    sort(&mut graph.nodes, given, &outputs, visible)
}

/// Sorts `nodes`, which start from the names `given`. Returns the names that they and `outputs` read from outer graphs.
fn sort(
    nodes: &mut Vec<Node>,
    given: FxHashSet<String>,
    outputs: &[String],
    visible: &mut Visible,
) -> Result<FxHashSet<String>> {
    let depth = visible.len();
    visible.push(given);
    // A name that an outer graph has defined means that graph's value, until a node here takes the name.
    let (mut reads, mut outer) = (Vec::new(), FxHashSet::default());
    for node in nodes.iter_mut() {
        let mut names = node.inputs.clone();
        for Attribute { graph, .. } in &mut node.attributes {
            names.extend(graph.as_deref_mut().map(|graph| subgraph(graph, visible)).transpose()?.unwrap_or_default());
        }
        let is_outer =
            |name: &mut String| !visible[depth].contains(name) && visible.iter().any(|own| own.contains(name));
        outer.extend(names.extract_if(.., is_outer));
        reads.push(names);
        visible[depth].extend(node.outputs.iter().cloned());
    }
    outer.extend(reads.iter().flatten().chain(outputs).filter(|name| !visible[depth].contains(*name)).cloned());
    visible.pop();

    let mut makers = FxHashMap::default();
    for (position, node) in nodes.iter().enumerate().rev() {
        makers.extend(node.outputs.iter().filter(|name| !name.is_empty()).map(|name| (name, position)));
    }
    let needs = |names: &Vec<String>| names.iter().filter_map(|name| makers.get(name).copied()).collect();
    let order = match topological(reads.iter().map(needs).collect()) {
        Ok(order) => order,
        Err(member) => fail!(Invalid, "{} depends on its own result: the nodes form a cycle", title(&nodes[member])),
    };
    *nodes = order.into_iter().map(|position| std::mem::take(&mut nodes[position])).collect();
    Ok(outer)
}

/// The positions in an order in which each follows those that it `needs`, or else a position that is in a cycle.
/// An order that is right already stays.
fn topological(mut needs: Vec<Vec<usize>>) -> std::result::Result<Vec<usize>, usize> {
    #[derive(Clone, Copy, PartialEq)]
    enum State {
        Waiting,
        Open,
        Placed,
    }
    let (mut states, mut order) = (vec![State::Waiting; needs.len()], Vec::new());
    let mut path: Vec<usize> = (0..needs.len()).rev().collect();
    while let Some(&position) = path.last() {
        if states[position] == State::Placed {
            path.pop();
        } else if let Some(needed) = needs[position].pop() {
            states[position] = State::Open;
            if states[needed] == State::Open {
                return Err(needed);
            }
            path.push(needed);
        } else {
            states[position] = State::Placed;
            order.push(position);
        }
    }
    Ok(order)
}
