//! Writes the steps that compute an element.

use super::Emitter;
use super::access::Storage;
use super::signature::Input;
use super::sizes::evaluate;
use crate::place::Value;
use crate::stage::{StageId, Step};
use lanevm_graph::{NodeId, Primitive};
use lanevm_isa::{Buf, BufferKind, Builder, Data, Op, Operand, RedOp, Reg, RegisterKind, Scalar, StmtKind, Type};
use smallvec::SmallVec;

pub(super) fn assert(b: &mut Builder, condition: Operand, message: &str) {
    if !matches!(condition, Operand::Literal(holds) if holds.bits() != 0) {
        b.push(StmtKind::Assert { condition, message: message.into() });
    }
}

impl Emitter<'_> {
    /// The value of each of the steps of `reader`. Those that are known are not computed again. `None` if the
    /// budget is used up.
    pub(super) fn steps(&mut self, b: &mut Builder, reader: StageId, steps: &[Step]) -> Option<Vec<Operand>> {
        let mut values: Vec<Operand> = Vec::with_capacity(steps.len());
        for step in steps {
            if self.has_halted(b) {
                return None;
            }
            let sources: SmallVec<[Operand; 3]> = step.sources.iter().map(|&source| values[source]).collect();
            let value = self.known.get(&step.value).copied().unwrap_or_else(|| self.step(b, reader, step, &sources));
            self.known.insert(step.value, value);
            values.push(value);
        }
        Some(values)
    }

    /// Whether the stage `id` is the sum of the node `terms`, which comes from elements of one or two bytes.
    fn counts_narrow_data(&self, id: StageId, terms: NodeId) -> bool {
        let (graph, stage) = (self.plan.graph, &self.plan.stages[id]);
        let is_narrow =
            |step: &Step| matches!(step.value, Value::Element(node, _) if node == terms || graph[node].ty.bytes() <= 2);
        stage.fold() == Some(RedOp::Add) && graph[stage.node].sources[0] == terms && stage.steps().all(is_narrow)
    }

    /// The buffer of the constant array `id`, whose elements are `data`.
    pub(super) fn table(&mut self, b: &mut Builder, id: NodeId, data: &Data) -> Buf {
        let node = &self.plan.graph[id];
        *self.tables.entry(id).or_insert_with(|| {
            let shape = self.sizes.extents(b, node.shape.iter().map(AsRef::as_ref));
            b.buffer("table", node.ty, shape, BufferKind::Const(data.clone()))
        })
    }

    fn step(&mut self, b: &mut Builder, reader: StageId, step: &Step, sources: &[Operand]) -> Operand {
        let (id, place) = match step.value {
            Value::Element(id, place) => (id, place),
            Value::Divided(op, dividend, divisor) => {
                let sides = [dividend, divisor].map(|side| {
                    let index = self.index(b, side);
                    evaluate(b, &index)
                });
                return b.compute("t", op, &sides).into();
            }
        };
        let node = &self.plan.graph[id];
        let whole = |buf| Storage { buf, depth: 0, node: id, axes: (0..node.shape.len()).collect() };
        let storage = match &node.primitive {
            // Its outcomes only wait for it.
            Primitive::Recurrence { .. } | Primitive::Call(_) => return Scalar::from_bits(Type::Bool, 1).into(),
            _ if step.read => {
                let source = self.plan.stage_of[&id];
                match self.storage(source).filter(|_| !self.plan.in_register(source, reader)) {
                    Some(storage) => storage,
                    None => return self.values[source][0],
                }
            }
            Primitive::Input { .. } => match self.signature.inputs[&id] {
                Input::Buffer(buf, axes) => Storage { axes, ..whole(self.sized(b, id, buf)) },
                Input::Value(reg) => return reg.into(),
            },
            Primitive::Array(data) => whole(self.table(b, id, data)),
            Primitive::Outcome(position) => {
                whole(self.sized(b, id, self.outcomes[&node.sources[0]][*position as usize]))
            }
            Primitive::Product(_) => return self.sum.expect("only its epilogue computes with a product").into(),
            Primitive::Constant(value) => return (*value).into(),
            Primitive::Length(dim) => return self.sizes.operand(b, dim.as_ref()),
            Primitive::Iota => {
                let index = self.index(b, place[0]);
                return evaluate(b, &index);
            }
            // A count among narrow elements is a sum of bytes, which some CPUs take eight at a time.
            Primitive::Map(Op::Cvt)
                if (self.plan.graph[node.sources[0]].ty, node.ty) == (Type::Bool, Type::I64)
                    && self.counts_narrow_data(reader, id) =>
            {
                let byte = b.convert("t", Op::Cvt, Type::U8, sources[0]);
                return b.convert("t", Op::Cvt, node.ty, byte).into();
            }
            Primitive::Map(op @ (Op::Cvt | Op::Bitcast)) => return b.convert("t", *op, node.ty, sources[0]).into(),
            Primitive::Map(op) => return b.compute("t", *op, sources).into(),
            Primitive::IntegerPower => return integer_power(b, node.ty, sources[0], sources[1]).into(),
            Primitive::Require(message) => {
                assert(b, sources[1], message);
                return sources[0];
            }
            Primitive::Bounded(what, length) => {
                let sources = [sources[0], self.sizes.operand(b, length.as_ref())];
                let dst = b.draft_mut().add_register("at", Type::I64, RegisterKind::Variable);
                b.push(StmtKind::Subscript { dst, sources, what: what.to_string() });
                return dst.into();
            }
            Primitive::Count(serial) => {
                // As a copy, it is never written again.
                self.sizes.counts.insert(*serial, b.compute("count", Op::Mov, &sources[..1]));
                return Scalar::from_bits(Type::Bool, 1).into();
            }
            Primitive::View(_)
            | Primitive::Reshape
            | Primitive::Concatenate(_)
            | Primitive::Gather
            | Primitive::Dense => {
                return sources[sources.len() - 1];
            }
            Primitive::Reduce(..)
            | Primitive::Position(..)
            | Primitive::Scan(..)
            | Primitive::Sort(_)
            | Primitive::Scatter(_)
            | Primitive::Compress
            | Primitive::Carried { .. }
            | Primitive::Update
            | Primitive::History
            | Primitive::Weights(_)
            | Primitive::Mark(_)
            | Primitive::Check(_) => unreachable!("these are stages or packed, or no plan's graph holds them"),
        };
        let (buf, subscripts) = self.access(b, &storage, &place);
        b.load("v", buf, subscripts).into()
    }
}

/// Squares and multiplies, for as long as bits of the exponent are left.
fn integer_power(b: &mut Builder, ty: Type, base: Operand, exponent: Operand) -> Reg {
    let [zero, one] = [0, 1].map(|value| Operand::from(Scalar::from_i64(ty, value)));
    let [power, square, rest] =
        [("power", one), ("square", base), ("rest", exponent)].map(|(name, start)| b.compute(name, Op::Mov, &[start]));
    b.for_each("bit", false, 0, i64::from(ty.bits()), 1, |b, _| {
        let done = b.compute("done", Op::Eq, &[rest.into(), zero]);
        b.push(StmtKind::Break { condition: done.into(), loops: 1 });
        let low = b.compute("low", Op::And, &[rest.into(), one]);
        let odd = b.compute("odd", Op::Ne, &[low.into(), zero]);
        let factor = b.compute("factor", Op::Sel, &[odd.into(), square.into(), one]);
        b.assign(power, Op::Mul, &[power.into(), factor.into()]);
        b.assign(square, Op::Mul, &[square.into(), square.into()]);
        b.assign(rest, Op::Shr, &[rest.into(), one]);
    });
    power
}
