//! Writes a plan as statements.

use crate::Plan;
use crate::home::Home;
use crate::nest::Group;
use crate::signature::{Input, Signature};
use crate::stage::{Place, Purpose, StageId, Step, Subscript};
use lanevm_graph::{AxisSet, Dim, NodeId, Primitive};
use lanevm_isa::{Buf, BufferKind, Builder, Index, MAX_RANK, Op, Operand, Program, RedOp, Reg, Scalar, Size, Stmt};
use lanevm_isa::{StmtKind, Type, VerifyError};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

const INDEX_NAMES: [&str; MAX_RANK] = ["i", "j", "k", "l", "p", "q", "r", "s"];

pub(crate) fn emit(plan: &Plan<'_>, name: &str) -> Result<Program, VerifyError> {
    let mut b = Builder::new(name);
    let mut emitter = Emitter {
        plan,
        signature: Signature::declare(&mut b, plan.graph),
        values: vec![SmallVec::new(); plan.stages.len()],
        locals: FxHashMap::default(),
        indices: Vec::new(),
        views: Default::default(),
    };
    emitter.block(&mut b, &plan.schedule.body);
    b.finish()
}

/// The views declared in one open block.
#[derive(Default)]
struct Views {
    by_shape: FxHashMap<(Buf, Vec<Size>), Buf>,
    /// Declarations that go before the loop that is being written.
    pending: Vec<Stmt>,
}

/// A buffer that holds elements of `node`.
struct Storage {
    buf: Buf,
    /// The number of loops around its declaration.
    depth: usize,
    node: NodeId,
    /// The node's axes that it has.
    axes: AxisSet,
}

struct Emitter<'a> {
    plan: &'a Plan<'a>,
    signature: Signature,
    /// For each stage, the value or the accumulator of each element.
    values: Vec<SmallVec<[Operand; 1]>>,
    locals: FxHashMap<StageId, Buf>,
    /// The index of each open loop; `None` for one that has been merged into the loop before it.
    indices: Vec<Option<Reg>>,
    /// By depth.
    views: [Views; MAX_RANK + 1],
}

impl Emitter<'_> {
    fn block(&mut self, b: &mut Builder, groups: &[Group]) {
        let (plan, depth) = (self.plan, self.indices.len());
        for group in groups {
            for &id in &group.stages {
                if matches!(plan.homes[id], Home::Local { depth: own } if own == depth) {
                    let node = &plan.graph[plan.stages[id].node];
                    let shape = self.signature.sizes(b, plan.stored_axes(id).iter().map(|axis| &node.shape[axis]));
                    self.locals.insert(id, b.buffer("temp", node.ty, shape, BufferKind::Local));
                }
            }
            if group.length.is_none() {
                self.statements(b, &group.stages);
                continue;
            }
            let starting = |&id: &StageId| Some((id, plan.stages[id].fold.filter(|_| plan.stages[id].kept == depth)?));
            for (id, op) in group.stages.iter().filter_map(starting) {
                let ty = plan.graph[plan.stages[id].node].ty;
                let start = if op == RedOp::Add { Scalar::from_bits(ty, 0) } else { op.identity(ty) };
                let accumulator = |_| b.compute("acc", Op::Mov, &[start.into()]).into();
                self.values[id] = plan.stages[id].elements.iter().map(accumulator).collect();
            }
            self.looped(b, group);
            group.stages.iter().filter_map(starting).for_each(|(id, _)| self.finish(b, id));
        }
        self.views[depth].by_shape.clear();
    }

    fn looped(&mut self, b: &mut Builder, group: &Group) {
        let depth = self.indices.len();
        let chain = self.plan.merged_loops(group, depth);
        let lengths: Vec<Dim> = chain.iter().filter_map(|group| group.length.clone()).collect();
        let trips: Index = match self.signature.product(b, &lengths) {
            Size::Literal(trips) => trips.into(),
            _ => self.signature.register(b, &lengths).into(),
        };
        let name = INDEX_NAMES[self.indices.iter().flatten().count()];
        let (statements, ()) = b.block(|b| {
            b.for_each(name, true, 0, trips, 1, |b, index| {
                self.indices.push(Some(index));
                self.indices.resize(depth + chain.len(), None);
                self.block(b, &chain[chain.len() - 1].body);
                self.indices.truncate(depth);
            });
        });
        self.views[depth].pending.drain(..).chain(statements).for_each(|statement| b.push(statement.kind));
    }

    /// One iteration's work for `stages`, which share the loads and the arithmetic that they have in common.
    fn statements(&mut self, b: &mut Builder, stages: &[StageId]) {
        let mut known: FxHashMap<(NodeId, Place), Operand> = FxHashMap::default();
        for &id in stages {
            let stage = &self.plan.stages[id];
            for (number, element) in stage.elements.iter().enumerate() {
                let mut values: Vec<Operand> = Vec::with_capacity(element.steps.len());
                for step in &element.steps {
                    let sources: SmallVec<[Operand; 3]> = step.sources.iter().map(|&source| values[source]).collect();
                    let value =
                        known.entry((step.node, step.place)).or_insert_with(|| self.step(b, id, step, &sources));
                    values.push(*value);
                }
                let value = values[values.len() - 1];
                match (stage.fold, self.values[id].get(number)) {
                    (Some(op), Some(&Operand::Reg(accumulator))) => b.reduce(op, accumulator, value),
                    _ => self.values[id].push(value),
                }
            }
            if stage.fold.is_none() {
                self.finish(b, id);
            }
        }
    }

    fn step(&mut self, b: &mut Builder, reader: StageId, step: &Step, sources: &[Operand]) -> Operand {
        let node = &self.plan.graph[step.node];
        let storage = match (step.read, &node.primitive) {
            (Some(source), _) => match self.storage(source).filter(|_| !self.plan.in_register(source, reader)) {
                Some(storage) => storage,
                None => return self.values[source][0],
            },
            (None, Primitive::Input { .. }) => match self.signature.inputs[&step.node] {
                Input::Buffer(buf) => Storage { buf, depth: 0, node: step.node, axes: (0..node.shape.len()).collect() },
                Input::Value(reg) => return reg.into(),
            },
            (None, Primitive::Constant(value)) => return (*value).into(),
            (None, Primitive::Length(dim)) => return self.signature.register(b, std::slice::from_ref(dim)).into(),
            (None, Primitive::Map(op @ (Op::Cvt | Op::Bitcast))) => {
                return b.convert("t", *op, node.ty, sources[0]).into();
            }
            (None, Primitive::Map(op)) => return b.compute("t", *op, sources).into(),
            (None, Primitive::IntegerPower) => return integer_power(b, node.ty, sources[0], sources[1]).into(),
            (None, _) => {
                unreachable!("views are resolved, reductions are stages, and a graph holds no check")
            }
        };
        let (buf, subscripts) = self.access(b, &storage, &step.place);
        b.load("v", buf, subscripts).into()
    }

    /// Stores or checks the stage's finished values.
    fn finish(&mut self, b: &mut Builder, id: StageId) {
        let stage = &self.plan.stages[id];
        if let Purpose::Check(check) = stage.purpose {
            let message = self.plan.graph.checks[check].0.to_string();
            b.push(StmtKind::Assert { condition: self.values[id][0], message });
        }
        let Some(storage) = self.storage(id) else { return };
        for (number, element) in stage.elements.iter().enumerate() {
            let (buf, subscripts) = self.access(b, &storage, &element.place);
            b.store(buf, subscripts, self.values[id][number]);
        }
    }

    fn storage(&self, id: StageId) -> Option<Storage> {
        let (buf, depth) = match self.plan.homes[id] {
            Home::Register => return None,
            Home::Output { result, .. } => (self.signature.outputs[result], 0),
            Home::Local { depth } => (self.locals[&id], depth),
        };
        Some(Storage { buf, depth, node: self.plan.stages[id].node, axes: self.plan.stored_axes(id) })
    }

    /// The element at `place`, through a view if merged loops run along the buffer.
    fn access(&mut self, b: &mut Builder, storage: &Storage, place: &Place) -> (Buf, Vec<Index>) {
        let node = &self.plan.graph[storage.node];
        let index = |axis: usize| match place[axis] {
            Subscript::At(position) => Some(Index::from(i64::from(position))),
            Subscript::Loop(depth) => self.indices[usize::from(depth)].map(Index::from),
        };
        if let Some(subscripts) = storage.axes.iter().map(index).collect() {
            return (storage.buf, subscripts);
        }
        let (mut subscripts, mut factors) = (Vec::new(), Vec::<Vec<Dim>>::new());
        for axis in storage.axes.iter().filter(|&axis| node.shape[axis].size() != Some(1)) {
            subscripts.extend(index(axis));
            factors.resize(subscripts.len(), Vec::new());
            factors[subscripts.len() - 1].push(node.shape[axis].clone());
        }
        let shape: Vec<Size> = factors.iter().map(|dims| self.signature.product(b, dims)).collect();
        let Views { by_shape, pending } = &mut self.views[storage.depth];
        let view = by_shape.entry((storage.buf, shape.clone())).or_insert_with(|| {
            let name = format!("{}_flat", b.draft()[storage.buf].name);
            let kind = BufferKind::View { of: storage.buf, offset: Size::Literal(0) };
            let (declaration, view) = b.block(|b| b.buffer(&name, node.ty, shape, kind));
            pending.extend(declaration);
            view
        });
        (*view, subscripts)
    }
}

/// Squares and multiplies, for as long as bits of the exponent are left.
fn integer_power(b: &mut Builder, ty: Type, base: Operand, exponent: Operand) -> Reg {
    let [zero, one] = [0, 1].map(|value| Operand::from(Scalar::from_i64(ty, value)));
    let [power, square, rest] =
        [("power", one), ("square", base), ("rest", exponent)].map(|(name, start)| b.compute(name, Op::Mov, &[start]));
    b.for_each("bit", false, 0, i64::from(ty.bits()), 1, |b, _| {
        let done = b.compute("done", Op::Eq, &[rest.into(), zero]);
        b.push(StmtKind::Break { condition: done.into() });
        let low = b.compute("low", Op::And, &[rest.into(), one]);
        let odd = b.compute("odd", Op::Ne, &[low.into(), zero]);
        let factor = b.compute("factor", Op::Sel, &[odd.into(), square.into(), one]);
        b.assign(power, Op::Mul, &[power.into(), factor.into()]);
        b.assign(square, Op::Mul, &[square.into(), square.into()]);
        b.assign(rest, Op::Shr, &[rest.into(), one]);
    });
    power
}
