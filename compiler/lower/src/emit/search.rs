//! Writes the searches: folds that may stop early, and the positions of extremes.

use super::body::Sink;
use super::sizes::in_register;
use super::{Emitter, OpenLoop};
use crate::Plan;
use crate::home::Home;
use crate::nest::Group;
use crate::place::Value;
use crate::stage::{Body, Kind, Purpose, StageId};
use lanevm_graph::{Formula, Primitive};
use lanevm_isa::{Builder, Index, Op, RedOp, Type};
use lanevm_kernels::{Extreme, Part, Pass, Window, fold_until_decided};

impl Plan<'_> {
    /// Whether the loop `group`, which is at `depth`, serves only to find whether any or all of some `bool`s are true.
    pub(super) fn may_stop(&self, group: &Group, depth: usize) -> bool {
        let is_idle_afterwards = |&id: &StageId| {
            let stage = &self.stages[id];
            let decides = matches!(stage.fold(), Some(RedOp::And | RedOp::Or))
                && self.graph[stage.node].ty == Type::Bool
                && (stage.kept, stage.places.len(), stage.is_across) == (depth, 1, false);
            let is_private = match self.homes[id] {
                Home::Register => stage.kept > depth,
                Home::Local { depth: own } => own > depth,
                Home::Output { .. } => false,
            };
            let can_fail = stage.steps().any(|step| {
                matches!(step.value, Value::Element(node, _)
                    if matches!(self.graph[node].primitive, Primitive::Require(_) | Primitive::Bounded(..)))
            });
            (decides || (is_private && stage.purpose == Purpose::Temporary)) && !can_fail
        };
        group.stages.iter().all(is_idle_afterwards)
    }
}

impl Emitter<'_> {
    /// A loop of `trips` around what `fill` writes, which ends soon after the `folds` are decided.
    pub(super) fn stopping_loop(
        &mut self,
        b: &mut Builder,
        folds: &[StageId],
        trips: &Formula,
        fill: impl Fn(&mut Self, &mut Builder),
    ) {
        let total = |&id: &StageId| Some((self.plan.stages[id].fold()?, in_register(b, self.values[id][0])));
        let folds: Vec<_> = folds.iter().filter_map(total).collect();
        self.apart(b, |this, b| {
            let length = this.length(b, trips);
            fold_until_decided(b, length, &folds, &mut |b, window| {
                let bounds = this.narrowed(b, [&Formula::default(), trips], window, true);
                this.counted(b, true, bounds, trips, &fill);
            });
        });
    }

    /// The search along `axis` in `body`, which holds the loops past the kept ones.
    pub(super) fn extreme(&mut self, b: &mut Builder, id: StageId, body: &Body) {
        let (graph, stage) = (self.plan.graph, &self.plan.stages[id]);
        let (&Kind::Position(op, axis), Body::Loop(segments)) = (&stage.kind, body) else {
            unreachable!("the axis of a search has a loop")
        };
        let is_flat = segments.iter().all(|segment| matches!(segment.body, Body::Elements(_)));
        let (ty, length) = (graph[graph[stage.node].sources[0]].ty, segments.last().map(|last| last.end.clone()));
        self.apart(b, |this, b| {
            let length = this.length(b, &length.unwrap_or_default());
            // One search of a few thousand elements takes too little time to repay the code for that length.
            let may_follow = is_flat && segments.len() == 1 && stage.kept > 0;
            let search = Extreme { op, ty, length, is_flat, may_follow };
            let mut line = |b: &mut Builder, part, pass: Pass| {
                let window = match part {
                    Part::Loop(window) => window,
                    Part::One(position) => {
                        this.known.clear();
                        this.open.push(OpenLoop { index: Some(position), end: segments[0].end.clone() });
                        this.body(b, id, &segments[0].body, Sink::Search(pass, axis));
                        return drop(this.open.pop());
                    }
                };
                for segment in segments {
                    let bounds = this.narrowed(b, [&segment.start, &segment.end], window, segments.len() == 1);
                    this.counted(b, pass.is_parallel(), bounds, &segment.end, |this, b| {
                        this.body(b, id, &segment.body, Sink::Search(pass, axis))
                    });
                }
            };
            let found = if stage.is_across { search.in_order(b, &mut line) } else { search.in_lanes(b, &mut line) };
            this.values[id] = [found.into()].into();
        });
        self.end_fold(b, id);
    }

    /// The bounds of a loop over what `window` has of a stretch of a line, which may be the `whole` of that.
    fn narrowed(&mut self, b: &mut Builder, ends: [&Formula; 2], window: Option<Window>, whole: bool) -> [Index; 2] {
        match window {
            None => ends.map(|end| self.sizes.index(b, end)),
            Some(Window { start, end }) if whole => [start.into(), end.into()],
            Some(Window { start, end }) => {
                [(Op::Max, start, ends[0]), (Op::Min, end, ends[1])].map(|(op, own, other)| {
                    let other = self.sizes.operand(b, other);
                    b.compute("bound", op, &[own.into(), other]).into()
                })
            }
        }
    }
}
