//! Cuts loops into segments, in each of which a concatenation is just one of its parts.

use super::{Body, Element, Revision, Segment, Stager};
use crate::budget::Budget;
use crate::place::{Linear, Subscript, Variable};
use lanevm_graph::{Formula, NodeId};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::rc::Rc;

/// The most copies of a stage's body, and their most work in all, in additions. Past either, a concatenation gets a
/// stage of its own. They admit a 3x3 stencil on a padded or rolled image.
const MAX_COPIES: u32 = 64;
const MAX_COPIED_COST: u32 = 2048;

/// A concatenation, a subscript along its axis, and the number of axes that this runs over.
type Key = (NodeId, Subscript, usize);

/// A stretch of a loop.
pub(super) struct Span {
    /// At most `end`.
    start: Formula,
    end: Formula,
    /// The index is at least each of these, and below each of those. They are simpler than the ends.
    floors: Vec<Formula>,
    ceilings: Vec<Formula>,
    /// The part that a concatenation has at a subscript.
    parts: FxHashMap<Key, usize>,
}

/// The iterations for which steps are being chosen.
#[derive(Default)]
pub(super) struct Region {
    /// Each loop's length, and whether it may become two loops.
    pub loops: Vec<(Formula, bool)>,
    /// Each loop's present segment.
    spans: Vec<Span>,
    /// How many more copies of the body there may be.
    spare_copies: usize,
}

impl Region {
    pub fn new(loops: impl Iterator<Item = (Formula, bool)>, cost: u32) -> Region {
        let spare_copies = (MAX_COPIED_COST / cost.max(1)).min(MAX_COPIES) as usize;
        Region { loops: loops.collect(), spans: Vec::new(), spare_copies }
    }
}

fn at_most(a: &Formula, b: &Formula) -> bool {
    (b - a).is_never_negative()
}

impl Stager<'_> {
    /// The loops from `depth` in, around what `elements` gives. Outer loops are cut first, so that rows stay whole.
    pub(super) fn segments(
        &mut self,
        depth: usize,
        elements: &dyn Fn(&mut Stager) -> Result<Vec<Element>, Revision>,
    ) -> Result<Body, Revision> {
        let Some((length, _)) = self.region.loops.get(depth) else { return elements(self).map(Body::Elements) };
        let (start, end) = (Formula::default(), length.clone());
        let (floors, ceilings) = (vec![start.clone()], vec![end.clone()]);
        let (mut pending, mut done) =
            (vec![Span { start, end, floors, ceilings, parts: FxHashMap::default() }], Vec::new());
        while let Some(span) = pending.pop().filter(|_| done.is_empty() || self.budget.spend(0)) {
            let (start, end, spare_copies) = (span.start.clone(), span.end.clone(), self.region.spare_copies);
            self.region.spans.truncate(depth);
            self.region.spans.push(span);
            match self.segments(depth + 1, elements) {
                Ok(body) => done.push(Segment { start, end, body }),
                Err(Revision::Cut { depth: own, spans }) if own == depth => {
                    self.region.spare_copies = spare_copies.saturating_sub(spans.len().saturating_sub(1));
                    pending.extend(spans.into_iter().rev());
                }
                Err(outer) => return Err(outer),
            }
        }
        Ok(Body::Loop(done))
    }

    /// The source that the concatenation `node` has at `subscript`, and the subscript into that. It runs over `axes`, of
    /// which the parts lie along the first. `None` if the node had better be a stage.
    pub(super) fn part(
        &mut self,
        node: NodeId,
        axes: Range<usize>,
        subscript: Subscript,
    ) -> Result<Option<(NodeId, Subscript)>, Revision> {
        let (mut starts, linear) = (self.starts(node, axes.start), self.subscripts[subscript].clone());
        let key = (node, subscript, axes.len());
        for inner in &self.graph[node].shape[axes.start + 1..axes.end] {
            starts = starts.iter().map(|start| start * inner.as_ref()).collect();
        }
        let part = match &linear.terms[..] {
            [] => {
                let part = starts[1..].partition_point(|end| at_most(end, &linear.offset));
                let below = |end| at_most(&(&linear.offset + &1.into()), end);
                let inside = starts.get(part + 1).is_some_and(|end| part + 2 == starts.len() || below(end));
                (inside && (part == 0 || at_most(&starts[part], &linear.offset))).then_some(part)
            }
            &[(Variable::Index(depth), ref step)] if let Some(step) = step.as_constant() => {
                let known = self.region.spans[depth].parts.get(&key).copied();
                if known.is_none() {
                    let (present, is_own) = (&mut self.region.spans[depth], self.own == Some(node));
                    let most = if is_own { usize::MAX } else { self.region.spare_copies + 1 };
                    let cut = present.cut(key, &starts, (&linear.offset, step), self.budget);
                    let mut spans = Span::joined(cut.take(most.saturating_add(1)));
                    let affordable = spans.len() <= most && !spans.iter().any(|span| span.end.is_excessive());
                    if let [only] = &spans[..] {
                        present.parts.extend(&only.parts);
                    } else if (affordable || is_own) && self.budget.spend(spans.len() * present.parts.len()) {
                        spans.iter_mut().for_each(|span| span.parts.extend(&present.parts));
                        return Err(Revision::Cut { depth, spans });
                    }
                }
                self.region.spans[depth].parts.get(&key).copied()
            }
            _ => None,
        };
        Ok(part.map(|part| {
            let inside = Linear { offset: &linear.offset - &starts[part], ..linear };
            (self.graph[node].sources[part], self.subscripts.intern(inside))
        }))
    }

    fn starts(&mut self, node: NodeId, axis: usize) -> Rc<[Formula]> {
        let graph = self.graph;
        let ends = graph[node].sources.iter().scan(Formula::default(), |end, &part| {
            *end = &*end + graph[part].shape[axis].as_ref();
            Some(end.clone())
        });
        self.starts.entry(node).or_insert_with(|| [Formula::default()].into_iter().chain(ends).collect()).clone()
    }
}

impl Span {
    /// The stretches in which `offset + step * index` lies between neighbouring `starts`, but for those that are empty.
    /// Each has only its part under `key`, and runs to the end of this span until it is [`joined`](Self::joined).
    fn cut(
        &self,
        key: Key,
        starts: &[Formula],
        (offset, step): (&Formula, i128),
        budget: &Budget,
    ) -> impl Iterator<Item = Span> {
        let (stride, parts) = (Formula::constant(step.saturating_abs()), starts.len() - 1);
        // The first index whose subscript has crossed so many seams.
        let crossing = move |seams: usize| {
            let distance =
                if step > 0 { &(&starts[seams] - offset) - &1.into() } else { offset - &starts[parts - seams] };
            &distance.floor_div(&stride) + &1.into()
        };
        let is_before = |index: &Formula| self.floors.iter().any(|known| at_most(index, known));
        let is_after = |index: &Formula| self.ceilings.iter().any(|known| at_most(known, index));
        // Crossings never fall, so a proof about one holds for all that lie further out.
        let first = bisect(0..parts, |position| is_before(&crossing(position + 1)));
        let end = bisect(first..parts, |position| !is_after(&crossing(position)));
        let mut is_first = true;
        (first..end).take_while(|_| budget.spend(1)).filter_map(move |position| {
            let (floor, ceiling) = (crossing(position), crossing(position + 1));
            if is_before(&ceiling) || at_most(&ceiling, &floor) || is_after(&floor) {
                return None;
            }
            let start = match std::mem::take(&mut is_first) {
                true => self.start.clone(),
                false => floor.least(&self.end).greatest(&self.start),
            };
            Some(Span {
                start,
                end: self.end.clone(),
                floors: [&self.floors[..], &[floor]].concat(),
                ceilings: [&self.ceilings[..], &[ceiling]].concat(),
                parts: FxHashMap::from_iter([(key, if step > 0 { position } else { parts - 1 - position })]),
            })
        })
    }

    /// `spans`, each ending where the next starts.
    fn joined(spans: impl Iterator<Item = Span>) -> Vec<Span> {
        let mut spans: Vec<Span> = spans.collect();
        (1..spans.len()).for_each(|next| spans[next - 1].end = spans[next].start.clone());
        spans
    }
}

/// A position in `range`, or its end, at which `holds` is false and just before which it is true.
fn bisect(mut range: Range<usize>, holds: impl Fn(usize) -> bool) -> usize {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        range = if holds(middle) { middle + 1..range.end } else { range.start..middle };
    }
    range.start
}
