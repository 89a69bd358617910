//! Runs over a result's last axes in one loop, where its operands are shifted, cut or gathered only along the others.
//!
//! `image[1:, 1:]` then moves whole rows, and not three channels at a time. The schedule joins only loops whose
//! subscripts are bare indices.

use super::segments::Region;
use super::{Body, Element, Kind, Purpose, Stage, StageLoop, Stager, Walk};
use crate::place::{ORIGIN, Subscript, Value, Variable};
use lanevm_graph::{Dim, Formula, Primitive};

/// A stage of more steps than this is not planned a second time.
const MAX_STEPS: usize = 512;

/// Whether an element takes a division to find its operands.
fn divides(elements: &[Element]) -> bool {
    elements.iter().flat_map(|element| &element.steps).any(|step| matches!(step.value, Value::Divided(..)))
}

/// Whether the innermost loops of `body` take no division, but for the borders around a part that takes none.
fn is_straight(body: &Body) -> bool {
    let Body::Loop(segments) = body else { return true };
    let dividing = segments.iter().filter(|segment| matches!(&segment.body, Body::Elements(own) if divides(own)));
    match dividing.count() {
        0 => segments.iter().all(|segment| is_straight(&segment.body)),
        borders => segments.len() > borders.max(2),
    }
}

impl Stager<'_> {
    /// The plain `stage` with as many of its last axes in one loop as its operands allow, if that is more than one.
    pub(super) fn joined(&mut self, stage: &Stage) -> Option<Stage> {
        let (graph, node) = (self.graph, stage.node);
        let shape = &graph[node].shape;
        let axes: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis].size() != Some(1)).collect();
        let is_result = matches!(stage.purpose, Purpose::Result(result) if result < graph.results.len());
        let is_sized = shape
            .iter()
            .enumerate()
            .all(|(axis, dim)| !dim.as_ref().depends_on_data() || (axis == 0 && dim.as_ref().capacity().is_some()));
        if !(matches!(stage.kind, Kind::Plain) && is_result && is_sized) || stage.steps().count() > MAX_STEPS {
            return None;
        }
        let heads = (0..axes.len().saturating_sub(1)).filter(|&head| !shape[axes[head]].as_ref().depends_on_data());
        self.joins = true;
        let found = heads.into_iter().find_map(|head| self.joined_from(stage, &axes, head));
        self.joins = false;
        found
    }

    /// `stage` with a loop for each of the first `outer` of its long `axes`, and one for the rest.
    fn joined_from(&mut self, stage: &Stage, axes: &[usize], outer: usize) -> Option<Stage> {
        let (node, mut place) = (stage.node, ORIGIN);
        let (shape, run) = (&self.graph[node].shape, axes[outer]..=axes[axes.len() - 1]);
        place[run.clone()].fill(Subscript::JOINED);
        (0..=outer).for_each(|depth| place[axes[depth]] = Subscript::index(depth));
        let lengths = axes[..outer].iter().map(|&axis| shape[axis].as_ref().clone());
        let lengths: Vec<Formula> = lengths.chain([Formula::product(shape[run].iter().map(Dim::as_ref))]).collect();
        self.region = Region::new(lengths.iter().map(|length| (length.clone(), false)), self.cuts.costs[node.index()]);
        let element = |stager: &mut Stager| {
            let wanted = stager.element(node, place)?;
            let (steps, results) = stager.steps(&[wanted])?;
            Ok(vec![Element { place, steps, results }])
        };
        let mut body = self.segments(0, &element).ok().filter(is_straight)?;
        let mut loops = Vec::new();
        for (depth, length) in lengths.into_iter().enumerate() {
            let Some(inside) = body.take_whole_loop() else { break };
            body = inside;
            let (axis, walk) = if depth < outer { (Some(axes[depth]), Walk::Rows) } else { (None, Walk::Any) };
            loops.push(StageLoop { length, axis, walk });
        }
        let joined = Stage::new(node, stage.purpose, Kind::Plain, outer + 1, loops, body, vec![place]);
        // What another stage makes for these loops is better taken as it is made.
        let is_inner = |at: &Subscript| self.subscripts.variables(*at).any(|own| own == Variable::Index(outer));
        let suits = joined.read_elements().all(|(read, place)| {
            !place.iter().any(is_inner) && !matches!(self.graph[read].primitive, Primitive::Concatenate(_))
        });
        suits.then_some(joined)
    }
}
