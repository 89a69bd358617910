//! Writes what a stage does inside the loops that it shares: its own loops, and the fate of each element.

use super::Emitter;
use super::sizes::{evaluate, in_register};
use super::value::assert;
use crate::Plan;
use crate::place::{Place, Subscript, Value};
use crate::stage::{Body, Element, Kind, Purpose, Segment, StageId};
use lanevm_graph::Primitive;
use lanevm_isa::{Access, Builder, Op, Operand, RedOp, Reg, Scalar, StmtKind, Target};
use lanevm_kernels::{Compressor, Intake, Pass, Scanner};
use smallvec::SmallVec;

/// What takes each element.
#[derive(Clone, Copy)]
pub(super) enum Sink<'a> {
    Store,
    Fold(RedOp),
    /// With the axis that is searched.
    Search(Pass, usize),
    Scan(Scanner),
    /// With the axis that is sorted.
    Sort(&'a Intake, usize),
    Compress(Compressor),
    /// A fold into the element's place.
    Update(RedOp),
}

impl Plan<'_> {
    /// The number that every element of `body` is, if they are only that number passed on.
    fn filling(&self, body: &Body) -> Option<Scalar> {
        match body {
            Body::Loop(segments) => {
                let mut values = segments.iter().map(|segment| self.filling(&segment.body));
                values.next()?.filter(|&first| values.all(|other| other == Some(first)))
            }
            Body::Elements(elements) => {
                let [Element { steps, .. }] = &elements[..] else { return None };
                let mut primitives = steps.iter().map(|step| match step.value {
                    Value::Element(node, _) if !step.read => Some(&self.graph[node].primitive),
                    _ => None,
                });
                let Primitive::Constant(value) = primitives.next()?? else { return None };
                let moves =
                    |own| matches!(own, Some(&Primitive::View(_) | &Primitive::Concatenate(_) | &Primitive::Dense));
                primitives.all(moves).then_some(*value)
            }
        }
    }
}

impl Emitter<'_> {
    pub(super) fn stage(&mut self, b: &mut Builder, id: StageId) {
        let stage = &self.plan.stages[id];
        match stage.fold().filter(|_| stage.kept < self.open.len()) {
            Some(op) => self.body(b, id, &stage.body, Sink::Fold(op)),
            None => self.kept_loops(b, id, &stage.body),
        }
        if let Kind::Scatter(op, updates) = &stage.kind {
            self.body(b, id, updates, op.map_or(Sink::Store, Sink::Update));
        }
    }

    /// The kept loops that are left, and inside them the stage's own kind of work.
    fn kept_loops(&mut self, b: &mut Builder, id: StageId, body: &Body) {
        let stage = &self.plan.stages[id];
        if let (Body::Loop(segments), true) = (body, self.open.len() < stage.kept) {
            // Neighbours that only store the same number are joined, as in the top row of a padded image.
            let fill = |own: &Segment| self.plan.filling(&own.body).filter(|_| matches!(stage.kind, Kind::Plain));
            let are_alike = |a: &Segment, b: &Segment| fill(a).is_some_and(|value| fill(b) == Some(value));
            let mut runs: SmallVec<[_; 4]> = segments.chunk_by(are_alike).collect();
            // A whole loop would be collapsed through a view, which hides from the plan that the buffer needs no clearing.
            if runs.len() == 1 && segments.len() > 1 {
                runs = [&segments[..1], &segments[1..]][..].into();
            }
            for run in runs {
                let (segment, bounds) = (&run[0], [&run[0].start, &run[run.len() - 1].end]);
                match stage.kind {
                    Kind::Sort(sorting) if self.open.len() + 1 == stage.kept => {
                        self.sort(b, id, sorting, Some(bounds), &segment.body);
                    }
                    _ => self.looped(b, true, bounds, |this, b| this.kept_loops(b, id, &segment.body)),
                }
            }
            return;
        }
        match stage.kind {
            Kind::Plain | Kind::Scatter(..) => self.body(b, id, body, Sink::Store),
            Kind::Fold(op) => {
                self.begin_fold(b, id);
                self.body(b, id, body, Sink::Fold(op));
                self.end_fold(b, id);
            }
            Kind::Position(..) => self.extreme(b, id, body),
            Kind::Scan(op) => {
                let scanner = Scanner::begin(b, op, self.plan.graph[stage.node].ty);
                self.body(b, id, body, Sink::Scan(scanner));
            }
            Kind::Sort(sorting) => self.sort(b, id, sorting, None, body),
            Kind::Blocked(ref blocked) => self.blocked(b, id, blocked),
            Kind::Call => self.call(b, id),
            Kind::Recurrence => self.recurrence(b, id),
            Kind::Compress => {
                let Some(storage) = self.storage(id) else { return };
                let compressor = Compressor::begin(b, storage.buf);
                self.values[id] = [compressor.count().into()].into();
                self.body(b, id, body, Sink::Compress(compressor));
            }
        }
    }

    fn position(&mut self, b: &mut Builder, subscript: Subscript) -> Reg {
        let index = self.index(b, subscript);
        let value = evaluate(b, &index);
        in_register(b, value)
    }

    pub(super) fn body(&mut self, b: &mut Builder, id: StageId, body: &Body, sink: Sink) {
        match body {
            Body::Loop(segments) => {
                let parallel = match sink {
                    Sink::Search(pass, _) => pass.is_parallel(),
                    _ => !matches!(sink, Sink::Scan(_) | Sink::Compress(_)),
                };
                for segment in segments {
                    self.looped(b, parallel, [&segment.start, &segment.end], |this, b| {
                        this.body(b, id, &segment.body, sink)
                    });
                }
            }
            Body::Elements(elements) => {
                elements.iter().enumerate().for_each(|(number, element)| self.element(b, id, number, element, sink));
            }
        }
    }

    fn element(&mut self, b: &mut Builder, id: StageId, number: usize, element: &Element, sink: Sink) {
        let Some(values) = self.steps(b, id, &element.steps) else { return };
        let value = values[element.results[0]];
        match sink {
            Sink::Store => {
                self.values[id] = [value].into();
                self.store(b, id, &element.place, value);
            }
            Sink::Fold(op) => {
                let accumulator = in_register(b, self.values[id][number]);
                b.reduce(op, accumulator, value);
            }
            Sink::Search(pass, axis) => {
                let value = in_register(b, value);
                pass.step(b, value, |b| self.position(b, element.place[axis]));
            }
            Sink::Scan(scanner) => {
                let total = scanner.step(b, value);
                self.store(b, id, &element.place, total.into());
            }
            Sink::Sort(intake, axis) => {
                let at = self.position(b, element.place[axis]);
                intake.put(b, at, value);
            }
            Sink::Compress(compressor) => compressor.step(b, value, values[element.results[1]]),
            Sink::Update(op) => {
                let Some(storage) = self.storage(id) else { return };
                let (buf, subscripts) = self.access(b, &storage, &element.place);
                b.push(StmtKind::Reduce { op, target: Target::Element(Access { buf, subscripts }), value });
            }
        }
    }

    pub(super) fn begin_fold(&mut self, b: &mut Builder, id: StageId) {
        let stage = &self.plan.stages[id];
        let ty = self.plan.graph[stage.node].ty;
        let start = stage.fold().filter(|&op| op != RedOp::Add).map_or(Scalar::from_bits(ty, 0), |op| op.identity(ty));
        self.values[id] = stage.places.iter().map(|_| b.compute("acc", Op::Mov, &[start.into()]).into()).collect();
    }

    pub(super) fn end_fold(&mut self, b: &mut Builder, id: StageId) {
        for (number, place) in self.plan.stages[id].places.iter().enumerate() {
            self.store(b, id, place, self.values[id][number]);
        }
    }

    /// Stores or checks a finished element.
    pub(super) fn store(&mut self, b: &mut Builder, id: StageId, place: &Place, value: Operand) {
        if let Purpose::Check(check) = self.plan.stages[id].purpose {
            assert(b, value, &self.plan.graph.checks[check].0);
        }
        if let Some(storage) = self.storage(id) {
            let (buf, subscripts) = self.access(b, &storage, place);
            b.store(buf, subscripts, value);
        }
    }
}
