//! Writes a sort, whose kernel takes the place of the innermost loop over its lines.

use super::body::Sink;
use super::{Emitter, OpenLoop};
use crate::place::Subscript;
use crate::stage::{Body, StageId};
use lanevm_graph::{Formula, Sorting};
use lanevm_isa::{Builder, Op, Reg};
use lanevm_kernels::{Intake, Length, Lines, Order, Sort, Wanted};

/// The lines of a stage.
struct StageLines<'a, 'p> {
    emitter: &'a mut Emitter<'p>,
    id: StageId,
    axis: usize,
    /// Those of the loop over the lines, if there is one.
    bounds: Option<[&'a Formula; 2]>,
    /// Gives the elements of a line.
    body: &'a Body,
}

impl Emitter<'_> {
    /// `bounds` are those of the loop over the lines, if there is one. `body` gives the elements of a line.
    pub(super) fn sort(
        &mut self,
        b: &mut Builder,
        id: StageId,
        Sorting { axis, descending, positions, middle }: Sorting,
        bounds: Option<[&Formula; 2]>,
        body: &Body,
    ) {
        let (graph, stage, axis) = (self.plan.graph, &self.plan.stages[id], usize::from(axis));
        let (node, source) = (&graph[stage.node], &graph[graph[stage.node].sources[0]]);
        let (count, length) = (node.shape[axis].as_ref(), source.shape[axis].as_ref());
        let lines = bounds.map_or(Formula::from(1), |[start, end]| end - start);
        let [lines, own, all] = [&lines, count, length].map(|size| match size.as_constant() {
            Some(size) => Length::Fixed(i64::try_from(size).unwrap_or(i64::MAX)),
            None => Length::Launch(self.sizes.register(b, size)),
        });
        let wanted = match (middle, count == length) {
            (true, _) => Wanted::Middle(own),
            (false, true) => Wanted::All,
            (false, false) => Wanted::First(own),
        };
        let sort = Sort { order: Order { ty: source.ty, descending, positions }, wanted, length: all };
        self.apart(b, |emitter, b| sort.write(b, lines, &mut StageLines { emitter, id, axis, bounds, body }));
    }
}

impl StageLines<'_, '_> {
    /// Writes what `fill` does, as if in the loop over the lines.
    fn in_line(&mut self, b: &mut Builder, line: Reg, fill: impl FnOnce(&mut Emitter, &mut Builder)) {
        let depth = self.emitter.open.len();
        if let Some([start, end]) = self.bounds {
            let index = if start.as_constant() == Some(0) {
                line
            } else {
                let start = self.emitter.sizes.operand(b, start);
                b.compute("line", Op::Add, &[line.into(), start])
            };
            self.emitter.open.push(OpenLoop { index: Some(index), end: end.clone() });
        }
        fill(self.emitter, b);
        self.emitter.open.truncate(depth);
    }
}

impl Lines for StageLines<'_, '_> {
    fn elements(&mut self, b: &mut Builder, line: Reg, intake: &Intake) {
        let StageLines { id, axis, body, .. } = *self;
        self.in_line(b, line, |emitter, b| emitter.body(b, id, body, Sink::Sort(intake, axis)));
    }

    fn result(&mut self, b: &mut Builder, line: Reg, at: Reg, value: Reg) {
        let StageLines { id, axis, .. } = *self;
        self.in_line(b, line, |emitter, b| {
            let stage = &emitter.plan.stages[id];
            let end = emitter.plan.graph[stage.node].shape[axis].as_ref().clone();
            emitter.open.push(OpenLoop { index: Some(at), end });
            let mut place = stage.places[0];
            place[axis] = Subscript::index(stage.kept);
            emitter.store(b, id, &place, value.into());
        });
    }
}
