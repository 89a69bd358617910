//! Tells each stage which others it needs, and puts it after them.

use super::{Purpose, Stage, StageId};
use crate::place::{ORIGIN, Value};
use lanevm_graph::{Dim, Graph, NodeId, Primitive};
use lanevm_isa::stop::{self, Stopped};
use rustc_hash::{FxHashMap, FxHashSet};

/// The lengths that the node's own work may depend on.
pub(crate) fn lengths(graph: &Graph, id: NodeId) -> impl Iterator<Item = &Dim> {
    let node = &graph[id];
    let (length, subscripts) = match &node.primitive {
        Primitive::Length(dim) | Primitive::Bounded(_, dim) | Primitive::Recurrence { count: dim, .. } => {
            (Some(dim), &[][..])
        }
        Primitive::View(subscripts) => (None, &subscripts[..]),
        _ => (None, &[][..]),
    };
    let sources = if node.primitive.is_elementwise() { &[][..] } else { &node.sources };
    let shapes = node.shape.iter().chain(sources.iter().flat_map(|&source| graph[source].shape.iter()));
    shapes.chain(length).chain(subscripts.iter().map(|subscript| &subscript.start))
}

/// Fills in the `reads` of `list`, whose first `owners` stages are those that nodes are read from.
pub(super) fn link(graph: &Graph, list: &mut [Stage], owners: usize) -> Result<FxHashMap<NodeId, StageId>, Stopped> {
    let of_node: FxHashMap<NodeId, StageId> = list[..owners].iter().map(|stage| stage.node).zip(0..).collect();
    let counter = |(&node, &stage): (&NodeId, &StageId)| match graph[node].primitive {
        Primitive::Count(serial) => Some((serial, stage)),
        _ => None,
    };
    let counters: FxHashMap<u64, StageId> = of_node.iter().filter_map(counter).collect();
    let mut counted_by: FxHashMap<NodeId, FxHashSet<StageId>> = FxHashMap::default();
    for stage in list.iter_mut() {
        stop::check()?;
        let mut reads: Vec<_> = stage.read_elements().map(|(node, place)| (of_node[&node], place)).collect();
        if !counters.is_empty() {
            let used = stage
                .steps()
                .filter_map(|step| if let Value::Element(node, _) = step.value { Some(node) } else { None });
            let mut needed: FxHashSet<StageId> = FxHashSet::default();
            for node in used.chain([stage.node]) {
                stop::check()?;
                needed.extend(&*counted_by.entry(node).or_insert_with(|| {
                    let counts = lengths(graph, node).flat_map(|dim| dim.as_ref().counts());
                    counts.filter_map(|count| counters.get(&count.serial).copied()).collect()
                }));
            }
            reads.extend(needed.into_iter().map(|counter| (counter, ORIGIN)));
            reads.sort_unstable();
        }
        stage.reads = reads;
    }
    if !counters.is_empty() {
        check_counts_first(graph, list);
    }
    Ok(of_node)
}

/// Puts each check that needs only counts and numbers before the stages that need the last of those counts. So a length
/// is found to be wrong before memory is set aside or read by it.
fn check_counts_first(graph: &Graph, list: &mut [Stage]) {
    let is_counter = |stage: &Stage| matches!(graph[stage.node].primitive, Primitive::Count(_));
    // For a stage without loops that reads only counts and such stages: the node of the last of those counts.
    let mut last_counts: Vec<Option<Option<NodeId>>> = Vec::with_capacity(list.len());
    let mut checks: FxHashMap<NodeId, Vec<StageId>> = FxHashMap::default();
    for (id, stage) in list.iter().enumerate() {
        let last = stage.reads.iter().try_fold(None, |last, &(source, _)| match is_counter(&list[source]) {
            true => Some(last.max(Some(list[source].node))),
            false => Some(last.max(*last_counts.get(source)?.as_ref()?)),
        });
        let last = last.filter(|_| !stage.has_loops() && !is_counter(stage));
        if let (Purpose::Check(_), Some(Some(count))) = (stage.purpose, last) {
            checks.entry(count).or_default().push(id);
        }
        last_counts.push(last);
    }
    for id in (0..list.len()).filter(|&id| last_counts[id].is_none()) {
        let needed = list[id].reads.iter().filter_map(|&(source, _)| checks.get(&list[source].node)).flatten();
        list[id].after = needed.map(|&check| (check, ORIGIN)).collect();
    }
}

/// Puts each stage after those that it needs.
///
/// The list is in order already, but for updates, and for lengths, which have no edge to the node that counts them.
pub(super) fn sort(
    mut list: Vec<Stage>,
    mut of_node: FxHashMap<NodeId, StageId>,
) -> Result<(Vec<Stage>, FxHashMap<NodeId, StageId>), Stopped> {
    let (mut new_id, mut placed) = (vec![None; list.len()], 0);
    let mut path: Vec<(StageId, usize)> = (0..list.len()).rev().map(|id| (id, 0)).collect();
    while let Some((id, next)) = path.pop() {
        stop::check()?;
        match list[id].earlier().nth(next) {
            _ if new_id[id].is_some() => {}
            Some(&(source, _)) => path.extend([(id, next + 1), (source, 0)]),
            None => (new_id[id], placed) = (Some(placed), placed + 1),
        }
    }
    let mut new_id: Vec<StageId> = new_id.into_iter().flatten().collect();
    let ids = list.iter_mut().flat_map(|stage| stage.reads.iter_mut().chain(&mut stage.after)).map(|read| &mut read.0);
    ids.chain(of_node.values_mut()).for_each(|id| *id = new_id[*id]);
    for id in 0..list.len() {
        while new_id[id] != id {
            let other = new_id[id];
            list.swap(id, other);
            new_id.swap(id, other);
        }
    }
    Ok((list, of_node))
}
