//! Computes at compile time what a model does to its constants alone, such as the scale of a batch norm.

use lanevm_graph::{Affine, Graph, Node, NodeId, Primitive};
use lanevm_isa::{Data, Scalar, meaning};
use smallvec::SmallVec;

/// The most elements that arithmetic is done on, one by one: any layer's channels, but not its weights.
const MAX_COMPUTED: usize = 1 << 13;

/// The position in its source of each element of a view, whose lengths and subscripts must be numbers.
fn positions(view: &Node<NodeId>, subscripts: &[Affine], source: &Node<NodeId>) -> Option<Vec<usize>> {
    let (mut start, mut steps, mut stride) = (0_i64, vec![0_i64; view.shape.len()], 1);
    for (subscript, length) in subscripts.iter().zip(&*source.shape).rev() {
        start = start.wrapping_add((subscript.start.as_ref().as_constant()? as i64).wrapping_mul(stride));
        for &(axis, step) in &subscript.steps {
            steps[usize::from(axis)] = steps[usize::from(axis)].wrapping_add(step.wrapping_mul(stride));
        }
        stride *= length.size()? as i64;
    }
    let lengths = view.shape.iter().map(|length| length.size()).collect::<Option<Vec<usize>>>()?;
    Some(crate::table::offsets(start, lengths.into_iter().zip(steps)))
}

/// `node` as a table, if it is worth computing from the tables of `graph`.
pub(super) fn fold(graph: &Graph, node: &Node<NodeId>) -> Option<Node<NodeId>> {
    let table = |id: NodeId| if let Primitive::Array(data) = &graph[id].primitive { Some(data) } else { None };
    let count = node.shape.iter().try_fold(1_usize, |count, length| count.checked_mul(length.size()?))?;
    let bytes = node.ty.bytes();
    let data = match (&node.primitive, &node.sources[..]) {
        (Primitive::Reshape, &[source]) => table(source).filter(|data| data.size() / bytes == count)?.clone(),
        (Primitive::Dense, &[view]) if let Primitive::View(subscripts) = &graph[view].primitive => {
            let source = graph[view].sources[0];
            let elements = table(source)?.bytes();
            // A broadcast stays one, since the program would grow with it.
            let positions = (1..=elements.len() / bytes)
                .contains(&count)
                .then(|| positions(&graph[view], subscripts, &graph[source]))??;
            let found = positions.iter().map(|position| elements.chunks_exact(bytes).nth(*position));
            Data::from_bytes(&found.collect::<Option<Vec<&[u8]>>>()?.concat())
        }
        (&Primitive::Map(op), sources) if count <= MAX_COMPUTED && !node.shape.is_empty() => {
            let element = |&source: &NodeId, position: usize| match &graph[source].primitive {
                Primitive::Constant(value) => Some(*value),
                _ => Some(table(source)?.element(graph[source].ty, position)),
            };
            sources.iter().try_for_each(|source| (count > 0).then(|| element(source, 0).map(drop))?)?;
            Data::build(count * bytes, |all| {
                for (position, own) in all.chunks_exact_mut(bytes).enumerate() {
                    let values: SmallVec<[Scalar; 3]> =
                        sources.iter().filter_map(|source| element(source, position)).collect();
                    own.copy_from_slice(&meaning::evaluate(op, node.ty, &values).bits().to_le_bytes()[..bytes]);
                }
            })
        }
        _ => return None,
    };
    Some(Node { primitive: Primitive::Array(data), sources: SmallVec::new(), ..node.clone() })
}
