//! Computes at compile time what a model does to its constants alone, such as the scale of a batch norm.

use lanevm_graph::{Affine, Graph, Node, NodeId, Primitive};
use lanevm_isa::{Data, Scalar, meaning, stop};
use smallvec::SmallVec;

/// The most elements that arithmetic is done on, one by one: any layer's channels or a depthwise filter, but not a
/// matrix of weights.
const MAX_COMPUTED: usize = 1 << 14;

/// What is computed from a graph's tables may take this many bytes, and this many times their own. A long chain of
/// operations on one table would else take that table's size for each link. The rest is computed at launch.
const BASE_ALLOWANCE: usize = 64 << 20;
const ALLOWANCE_PER_BYTE: usize = 4;

/// The bytes that may be computed from the tables of `graph`.
pub(super) fn allowance(graph: &Graph) -> usize {
    let size = |node: &Node<NodeId>| if let Primitive::Array(data) = &node.primitive { data.size() } else { 0 };
    graph
        .nodes
        .iter()
        .fold(BASE_ALLOWANCE, |sum, node| sum.saturating_add(size(node).saturating_mul(ALLOWANCE_PER_BYTE)))
}

/// The position in its source of each row of a view, and from there of each element of a row. The view's lengths and
/// subscripts must be numbers.
fn positions(view: &Node<NodeId>, subscripts: &[Affine], source: &Node<NodeId>) -> Option<[Vec<usize>; 2]> {
    let (mut start, mut steps, mut stride) = (0_i64, vec![0_i64; view.shape.len()], 1);
    for (subscript, length) in subscripts.iter().zip(&*source.shape).rev() {
        start = start.wrapping_add((subscript.start.as_ref().as_constant()? as i64).wrapping_mul(stride));
        for &(axis, step) in &subscript.steps {
            steps[usize::from(axis)] = steps[usize::from(axis)].wrapping_add(step.wrapping_mul(stride));
        }
        stride *= length.size()? as i64;
    }
    let lengths = view.shape.iter().map(|length| length.size()).collect::<Option<Vec<usize>>>()?;
    let mut outer: Vec<(usize, i64)> = lengths.into_iter().zip(steps).collect();
    outer.retain(|axis| axis.0 != 1);
    let row = crate::table::offsets(0, outer.pop());
    Some([crate::table::offsets(start, outer), row])
}

/// Copies the elements at these [`positions`], unless one is out of range or the work is stopped.
fn gather<const BYTES: usize>(from: &[u8], [starts, row]: &[Vec<usize>; 2], to: &mut [u8]) -> Option<()> {
    let from = from.as_chunks::<BYTES>().0;
    for (own, start) in to.as_chunks_mut().0.chunks_mut(row.len()).zip(starts) {
        stop::check().ok()?;
        for (element, offset) in own.iter_mut().zip(row) {
            *element = *from.get(start.wrapping_add(*offset))?;
        }
    }
    Some(())
}

/// `node` as a table, if it is worth computing from the tables of `graph`. Its bytes are taken from `allowance`.
pub(super) fn fold(graph: &Graph, node: &Node<NodeId>, allowance: &mut usize) -> Option<Node<NodeId>> {
    let table = |id: NodeId| if let Primitive::Array(data) = &graph[id].primitive { Some(data) } else { None };
    let count = node.shape.iter().try_fold(1_usize, |count, length| count.checked_mul(length.size()?))?;
    let bytes = node.ty.bytes();
    let mut allow = || allowance.checked_sub(count * bytes).map(|rest| *allowance = rest);
    let data = match (&node.primitive, &node.sources[..]) {
        (Primitive::Reshape, &[source]) => table(source).filter(|data| data.size() / bytes == count)?.clone(),
        (Primitive::Dense, &[view]) if let Primitive::View(subscripts) = &graph[view].primitive => {
            let source = graph[view].sources[0];
            let elements = table(source)?;
            // A broadcast stays one, since the program would grow with it.
            let positions = (1..=elements.size() / bytes)
                .contains(&count)
                .then(|| positions(&graph[view], subscripts, &graph[source]))??;
            allow()?;
            let gather = [gather::<1>, gather::<2>, gather::<4>, gather::<8>][bytes.ilog2() as usize];
            let mut outcome = None;
            let data = Data::build(count * bytes, |to| outcome = elements.read(|from| gather(from, &positions, to)));
            outcome.map(|()| data)?
        }
        (&Primitive::Map(op), sources) if (1..=MAX_COMPUTED).contains(&count) && !node.shape.is_empty() => {
            let first = |&source: &NodeId| match &graph[source].primitive {
                Primitive::Constant(value) => Some(*value),
                _ => table(source).map(|_| Scalar::from_bits(graph[source].ty, 0)),
            };
            let mut values: SmallVec<[Scalar; 3]> = sources.iter().map(first).collect::<Option<_>>()?;
            allow()?;
            let tables: SmallVec<[_; 3]> = sources.iter().map(|&source| table(source).map(Data::bytes)).collect();
            let (values, tables) = (&mut values[..], &tables[..]);
            Data::build(count * bytes, |all| {
                for (position, own) in all.chunks_exact_mut(bytes).enumerate() {
                    for (value, table) in values.iter_mut().zip(tables) {
                        if let (Some(table), ty) = (table, value.ty()) {
                            *value = Scalar::from_le_bytes(ty, &table[position * ty.bytes()..][..ty.bytes()]);
                        }
                    }
                    let result = meaning::evaluate(op, node.ty, values).bits().to_le_bytes();
                    own.iter_mut().zip(result).for_each(|(own, byte)| *own = byte);
                }
            })
        }
        _ => return None,
    };
    Some(Node { primitive: Primitive::Array(data), sources: SmallVec::new(), ..node.clone() })
}
