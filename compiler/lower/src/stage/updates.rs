//! Orders the stages so that an input is overwritten only when its old value is needed no more.

use super::{Body, Kind, Purpose, Stage, StageId};
use crate::budget::Budget;
use crate::cut::Cuts;
use crate::place::{ORIGIN, Place, Subscript, Value};
use lanevm_graph::{Graph, NodeId, Primitive};
use rustc_hash::{FxHashMap, FxHashSet};

/// The stages that a search passes in the time that one step takes to plan.
const VISITS_PER_STEP: usize = 64;

/// Whether `stage` needs `needed`, however indirectly.
fn needs(list: &[Stage], stage: StageId, needed: StageId, budget: &Budget) -> bool {
    let (mut pending, mut seen) = (vec![stage], FxHashSet::default());
    while let Some(id) = pending.pop().filter(|_| !seen.contains(&needed) && budget.spend(0)) {
        pending.extend(list[id].earlier().map(|edge| edge.0).filter(|&source| seen.insert(source)));
    }
    budget.spend(seen.len() / VISITS_PER_STEP);
    seen.contains(&needed)
}

/// The places at which `stage` loads `input`, each with whether its own element goes to that place.
fn loads(stage: &Stage, input: NodeId) -> Vec<(Place, bool)> {
    let mut found = Vec::new();
    for (position, element) in stage.elements().into_iter().enumerate() {
        let makes_elements = match &stage.kind {
            Kind::Plain => true,
            Kind::Blocked(blocked) => blocked.epilogue.as_ref().is_some_and(|own| own.element == position),
            _ => false,
        };
        found.extend(element.steps.iter().filter_map(|step| match step.value {
            Value::Element(node, place) if node == input && !step.read => {
                Some((place, makes_elements && place == element.place))
            }
            _ => None,
        }));
    }
    found
}

/// Puts each stage that updates an input after all that read it. Gives the updates for which that cannot be done,
/// whose new values have to wait in temporaries.
pub(super) fn order(graph: &Graph, list: &mut [Stage], budget: &Budget) -> Vec<usize> {
    let mut readers: FxHashMap<NodeId, Vec<StageId>> =
        graph.updates.iter().map(|update| (update.0, Vec::new())).collect();
    let mut writers = Vec::new();
    for (id, stage) in list.iter_mut().enumerate().filter(|_| !graph.updates.is_empty()) {
        if let Purpose::Result(result) = stage.purpose
            && let Some(update) = result.checked_sub(graph.results.len())
        {
            writers.push((update, id));
            // The rest of a scatter's array is in its place already.
            if matches!(stage.kind, Kind::Scatter(..)) && graph[stage.node].sources[0] == graph.updates[update].0 {
                stage.body = Body::Elements(Vec::new());
            }
        }
        for step in stage.steps().filter(|step| !step.read) {
            if let Value::Element(node, _) = step.value {
                readers.entry(node).and_modify(|readers| readers.extend((readers.last() != Some(&id)).then_some(id)));
            }
        }
    }
    let mut refused = Vec::new();
    for (update, writer) in writers {
        let input = graph.updates[update].0;
        let others = || readers[&input].iter().copied().filter(|&reader| reader != writer);
        let is_joined = list[writer].places.iter().any(|place| place.contains(&Subscript::JOINED));
        if (is_joined && graph.layout(input).is_some())
            || loads(&list[writer], input).iter().any(|load| !load.1)
            || others().any(|reader| needs(list, reader, writer, budget))
        {
            refused.push(update);
            continue;
        }
        // A reader may share the writer's loops if each iteration loads only what that iteration overwrites.
        let (own, plain) = (list[writer].places[0], |id: StageId| matches!(list[id].kind, Kind::Plain));
        let alike =
            |id: StageId| plain(writer) && plain(id) && loads(&list[id], input).iter().all(|load| *load == (own, true));
        let after: Vec<_> = others().map(|reader| (reader, if alike(reader) { own } else { ORIGIN })).collect();
        list[writer].after.extend(after);
    }
    refused
}

/// If the update scatters into its own input, makes stages of the values and indices that are computed from that input.
/// They then wait in temporaries, and not the whole array. Says whether that changed anything.
pub(super) fn stage_scattered(graph: &Graph, update: usize, cuts: &mut Cuts, budget: &Budget) -> bool {
    let (input, value) = graph.updates[update];
    let (Primitive::Scatter(_), [array, scattered @ ..]) = (&graph[value].primitive, &graph[value].sources[..]) else {
        return false;
    };
    if *array != input || !budget.spend(value.index() / VISITS_PER_STEP) {
        return false;
    }
    let mut loads_input: Vec<bool> = Vec::with_capacity(value.index());
    for (position, node) in graph.nodes[..value.index()].iter().enumerate() {
        let loads = position == input.index() || node.sources.iter().any(|source| loads_input[source.index()]);
        loads_input.push(loads && !cuts.is_stage[position]);
    }
    let waiting: Vec<&NodeId> = scattered.iter().filter(|source| loads_input[source.index()]).collect();
    waiting.iter().for_each(|source| cuts.is_stage[source.index()] = true);
    !waiting.is_empty()
}
