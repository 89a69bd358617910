//! Chooses a stage's loops.

use super::segments::Region;
use super::{Body, Element, Kind, Purpose, Revision, Stage, StageLoop, Stager, Step, Walk};
use crate::place::{Linear, ORIGIN, Place, Subscript, Value, Variable};
use lanevm_graph::{AxisSet, Dim, Formula, NodeId, Primitive};
use std::ops::Range;

/// The most accumulators that one reduction keeps, in place of a loop over its last axes.
const MAX_ACCUMULATORS: usize = 8;

/// The number of elements along `axes`, if it is fixed and small.
fn few_elements(shape: &[Dim], mut axes: impl Iterator<Item = usize>) -> Option<usize> {
    let count = axes.try_fold(1_usize, |count, axis| count.checked_mul(shape[axis].size()?));
    count.filter(|count| (1..=MAX_ACCUMULATORS).contains(count))
}

fn long_axes(shape: &[Dim]) -> impl DoubleEndedIterator<Item = usize> + Clone {
    (0..shape.len()).filter(|&axis| shape[axis].size() != Some(1))
}

/// Whether the loops around `elements` are cut, or some subscript is more than the index of one.
fn is_shifted(elements: &[&Element]) -> bool {
    let is_bare = |place: &Place| place.iter().all(|&at| at == Subscript::ZERO || at.as_index().is_some());
    let mut steps = elements.iter().flat_map(|element| &element.steps);
    elements.len() > 1 || steps.any(|step| matches!(&step.value, Value::Element(_, place) if !is_bare(place)))
}

/// The loops over the elements of one node, and what is inside them.
struct Nest {
    /// Each loop's axis and length. An axis may have several in a row.
    loops: Vec<(usize, Formula)>,
    /// One for each element of an iteration.
    places: Vec<Place>,
    body: Body,
}

impl Stager<'_> {
    /// The stage that computes `node` if it is its `own`, and otherwise may just copy it. `read_at` is the place at
    /// which every reader reads the node, if they agree.
    pub(super) fn stage(&mut self, node: NodeId, purpose: Purpose, own: bool, read_at: Option<&Place>) -> Stage {
        let graph = self.graph;
        self.own = own.then_some(node);
        if let Some(stage) = own.then(|| self.blocked(node, purpose)).flatten() {
            return stage;
        } else if matches!(graph[node].primitive, Primitive::Recurrence { .. }) {
            return self.with_whole_sources(node, Kind::Recurrence);
        } else if matches!(graph[node].primitive, Primitive::Call(_)) {
            return self.with_whole_sources(node, Kind::Call);
        }
        let (sources, one) = (&graph[node].sources[..], |axis: u8| AxisSet::from_iter([usize::from(axis)]));
        // The loops run over the axes of the first of `terms`, with those that are `inner` last.
        let (kind, inner, terms) = match graph[node].primitive {
            Primitive::Reduce(op, axes) if own => (Kind::Fold(op), axes, sources),
            Primitive::Position(op, axis) if own => (Kind::Position(op, axis.into()), one(axis), sources),
            Primitive::Scan(op, axis) if own => (Kind::Scan(op), one(axis), sources),
            Primitive::Sort(sorting) if own => (Kind::Sort(sorting), one(sorting.axis), sources),
            Primitive::Compress if own => (Kind::Compress, one(0), sources),
            Primitive::Scatter(op) if own => (Kind::Scatter(op, self.updates(node)), AxisSet::default(), &sources[..1]),
            _ => (Kind::Plain, AxisSet::default(), std::slice::from_ref(&node)),
        };
        let is_search = matches!(kind, Kind::Position(..));
        let reduced = if is_search || matches!(kind, Kind::Fold(_)) { inner } else { AxisSet::default() };
        let shape = &graph[terms[0]].shape;
        let own_axis = |axis: usize| axis - reduced.iter().filter(|&other| other < axis).count();
        let own_place = |place: &Place| {
            let mut own = ORIGIN;
            (0..shape.len()).filter(|&axis| !reduced.contains(axis)).for_each(|axis| own[own_axis(axis)] = place[axis]);
            own
        };

        // A short loop outside a long reduction would make a strided pass for each of its trips, on few threads.
        let tail = reduced.iter().next_back().map_or(shape.len(), |last| last + 1)..shape.len();
        let unrolls = few_elements(shape, tail.clone()).is_some() && few_elements(shape, reduced.iter()).is_none();
        let unrolled = if unrolls && !is_search { tail.clone() } else { 0..0 };
        // A concatenation needs a loop to cut, even if only a launch can tell which part has its one element.
        let seam =
            if let Primitive::Concatenate(axis) = graph[node].primitive { Some(usize::from(axis)) } else { None };
        let looped = |&axis: &usize| shape[axis].size() != Some(1) || seam == Some(axis);
        let mut order: Vec<usize> =
            (0..shape.len()).filter(looped).filter(|axis| !inner.contains(*axis) && !unrolled.contains(axis)).collect();
        if let Some(place) = read_at {
            let along = |depth| order.iter().copied().find(|&axis| place[own_axis(axis)] == Subscript::index(depth));
            order = (0..order.len()).map(along).collect::<Option<_>>().unwrap_or(order);
        }
        let (outer_count, follows_readers) = (order.len(), !order.is_sorted());
        if let Some(layout) = purpose.layout(graph) {
            order.sort_by_key(|&axis| layout.order.iter().position(|&own| usize::from(own) == own_axis(axis)));
        }
        order.extend(inner.iter());

        let place_of = |_: &mut Stager, place: &Place, _: &[Value]| if is_search { *place } else { own_place(place) };
        let mut nest = self.nest(terms, &order, unrolled.clone(), seam, &place_of);
        // Loads that go against the grain: a fold can follow it, and a copy can move in tiles if it comes next to last.
        let mut elements = Vec::new();
        nest.body.collect(&mut elements);
        let grain = self.grain(elements.iter().copied(), nest.loops.len());
        // The schedule turns only a nest of bare indices into tiles. Any other needs its loads along the innermost loop.
        let is_shifted = matches!(purpose, Purpose::Result(_)) && is_shifted(&elements);
        let middle = elements.get(elements.len() / 2).filter(|_| is_shifted && graph[node].ty.bytes() >= 4);
        let destination = match (&kind, grain) {
            (Kind::Plain, _) if let Some(depth) = self.grain(middle.copied(), nest.loops.len()) => {
                Some((depth, order.len().saturating_sub(1)))
            }
            (Kind::Fold(_), Some(depth)) if depth >= outer_count => Some((depth, order.len() - 1)),
            (Kind::Plain, Some(depth)) if !follows_readers => Some((depth, order.len().saturating_sub(2))),
            _ => None,
        };
        if let Some((from, to)) = destination.filter(|(from, to)| from < to && nest.loops.len() == order.len()) {
            order[from..=to].rotate_left(1);
            nest = self.nest(terms, &order, unrolled, seam, &place_of);
        }
        let (Nest { loops, places, mut body }, reordered) = (nest, !order[..outer_count].is_sorted());
        let kept = loops.iter().filter(|(axis, _)| !inner.contains(*axis)).count();
        let shareable = match kind {
            Kind::Plain | Kind::Fold(_) => loops.len(),
            Kind::Position(..) | Kind::Scan(_) => kept,
            // A sort takes the lines of its innermost loop in groups.
            Kind::Sort(_) => kept.saturating_sub(1),
            Kind::Compress | Kind::Scatter(..) | Kind::Blocked(_) | Kind::Recurrence | Kind::Call => 0,
        };
        let contiguous = long_axes(shape).next_back();
        // A matrix that is copied to turn it moves in tiles, which a reader of its rows would undo.
        let turns = graph[node].primitive == Primitive::Dense && loops.len() == 2 && grain == Some(0);
        let mut shared = Vec::new();
        for (depth, (axis, length)) in loops.iter().enumerate().take(shareable) {
            let Some(inside) = body.take_whole_loop() else { break };
            body = inside;
            let outer = if Some(*axis) == contiguous || (turns && depth == 0) { Walk::Columns } else { Walk::Rows };
            let walk = if depth + 1 == loops.len() || (reordered && depth < kept) { Walk::Any } else { outer };
            let whole = depth < kept && places[0][*axis] == Subscript::index(depth);
            shared.push(StageLoop { length: length.clone(), axis: whole.then(|| own_axis(*axis)), walk });
        }
        let places = places.iter().map(own_place).collect();
        let is_across = grain.map_or(contiguous.is_some_and(|axis| !inner.contains(axis)), |depth| depth < kept);
        // A few columns fill no vector, and each is near enough to contiguous.
        let is_across = is_across && !(is_search && unrolls && few_elements(shape, tail).is_some_and(|few| few > 1));
        let stage = Stage { is_across, ..Stage::new(node, purpose, kind, kept, shared, body, places) };
        is_shifted.then(|| self.joined(&stage)).flatten().unwrap_or(stage)
    }

    /// A loop or a call takes each of its sources whole, from an input, a constant or a stage.
    fn with_whole_sources(&mut self, node: NodeId, kind: Kind) -> Stage {
        let step = |&source: &NodeId| {
            let own = &self.graph[source];
            self.cuts.is_stage[source.index()] |= !own.sources.is_empty() || own.primitive == Primitive::Iota;
            Step {
                value: Value::Element(source, ORIGIN),
                read: self.cuts.is_stage[source.index()],
                sources: Default::default(),
            }
        };
        let steps = self.graph[node].sources.iter().map(step).collect();
        let body = Body::Elements(vec![Element { place: ORIGIN, steps, results: Default::default() }]);
        Stage::new(node, Purpose::Temporary, kind, 0, Vec::new(), body, Vec::new())
    }

    /// Among the `loops` around `elements`, the one along which the innermost's loads are contiguous, if they agree.
    pub(super) fn grain<'e>(&self, elements: impl IntoIterator<Item = &'e Element>, loops: usize) -> Option<usize> {
        let innermost = Variable::Index(loops.checked_sub(1)?);
        let mut grains = elements.into_iter().flat_map(|element| &element.steps).filter_map(|step| {
            let Value::Element(id, place) = step.value else { return None };
            let node = &self.graph[id];
            let loaded = step.read || matches!(node.primitive, Primitive::Input { .. });
            if !loaded || !place.iter().any(|&at| self.subscripts.variables(at).any(|used| used == innermost)) {
                return None;
            }
            let moves = |&axis: &usize| node.shape[axis].size() != Some(1) && place[axis] != Subscript::JOINED;
            let last = self.axes_in_memory(id).rfind(moves)?;
            Some(match self.subscripts[place[last]].terms[..] {
                [(Variable::Index(depth), _)] => Some(depth),
                _ => None,
            })
        });
        let first = grains.next()?;
        first.filter(|_| grains.all(|other| other == first))
    }

    /// The nest that applies the updates of the scatter `node`, in row-major order.
    fn updates(&mut self, node: NodeId) -> Body {
        let graph = self.graph;
        let terms = &graph[node].sources[1..];
        let order: Vec<usize> = long_axes(&graph[terms[0]].shape).collect();
        self.nest(terms, &order, 0..0, None, &|stager, _, results| stager.indexed(node, &results[1..])).body
    }

    /// Loops along the axes `order`, and inside them the steps for an element of each of `terms`. The axis `seam` keeps
    /// one loop. `destination` gives an element's place, from that of the terms and their values.
    fn nest(
        &mut self,
        terms: &[NodeId],
        order: &[usize],
        unrolled: Range<usize>,
        seam: Option<usize>,
        destination: &dyn Fn(&mut Stager, &Place, &[Value]) -> Place,
    ) -> Nest {
        let shape = &self.graph[terms[0]].shape;
        let mut loops: Vec<(usize, Formula)> = order.iter().map(|&axis| (axis, shape[axis].as_ref().clone())).collect();
        loop {
            let mut place = ORIGIN;
            for (depth, (axis, length)) in loops.iter().enumerate() {
                let subscript = Linear::from(Variable::Index(depth)).plus(&self.subscripts[place[*axis]], length);
                place[*axis] = self.subscripts.intern(subscript);
            }
            let mut places = vec![place];
            for axis in unrolled.clone() {
                let positions = 0..shape[axis].size().unwrap_or(1) as i64;
                let positions: Vec<Subscript> = positions.map(|at| self.subscripts.intern(Formula::from(at))).collect();
                let at = |place: Place| {
                    positions
                        .iter()
                        .map(move |&at| std::array::from_fn(|own| if own == axis { at } else { place[own] }))
                };
                places = places.into_iter().flat_map(at).collect();
            }
            let cost = terms.iter().fold(0_u32, |cost, term| cost.saturating_add(self.cuts.costs[term.index()]));
            let lengths = loops.iter().map(|(axis, length)| (length.clone(), Some(*axis) != seam));
            self.region = Region::new(lengths, cost.saturating_mul(places.len() as u32));
            let element = |stager: &mut Stager, place: &Place| {
                let values = stager.elements(terms, *place)?;
                let (steps, results) = stager.steps(&values)?;
                Ok(Element { place: destination(stager, place, &values), steps, results })
            };
            match self.segments(0, &|stager| places.iter().map(|place| element(stager, place)).collect()) {
                Ok(body) => return Nest { loops, places, body },
                Err(Revision::Factor { depth, inner }) => {
                    let (axis, length) = loops[depth].clone();
                    loops.splice(depth..=depth, [(axis, length.floor_div(&inner)), (axis, inner)]);
                }
                Err(Revision::Cut { .. }) => unreachable!("each loop takes the cuts at its own depth"),
            }
        }
    }
}
