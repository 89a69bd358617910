//! Chooses the values that are computed in 512-bit registers. Any choice gives the same bits.
//!
//! Values that feed each other are chosen together, if they are mostly arithmetic. A loop that only moves data gains
//! little, and would still make some CPUs lower their clock.

use super::ZMM_BYTES;
use crate::ir::{Function, Inst, Prim, Spread, Ty, Value};
use lanevm_isa::{Op, Type};

const FMA: Prim = Prim::Isa(Op::Fma);

/// How much more often a block is taken to run for each loop around it, and in a cold block.
const PER_LOOP: f64 = 8.0;
const COLD: f64 = 1e-3;

/// The instructions that it takes to repay a load or a store, and a move between the two kinds of register.
const PER_ACCESS: f64 = 2.0;
const PER_CROSSING: f64 = 4.0;

pub fn fills_registers(ty: Ty) -> bool {
    ty.width >= 4 && ty.bytes() >= ZMM_BYTES
}

/// Whether a conversion takes each of its registers from one of 256 bits.
pub fn widens(from: Ty, to: Ty) -> bool {
    let integers = from.elem.is_integer() && to.elem.is_integer();
    2 * from.width == to.width
        && (integers || matches!((from.elem, to.elem), (Type::F16, Type::F32) | (Type::F32 | Type::I32, Type::F64)))
}

fn has_form(function: &Function, value: Value) -> bool {
    let ty = function.ty(value);
    match function.inst(value) {
        Inst::Param | Inst::Half { .. } => fills_registers(ty),
        Inst::Load { from, mask: None } => from.spread == Spread::Contiguous && fills_registers(ty),
        Inst::Store { to, value, mask: None } | Inst::Stream { to, value } => {
            to.spread == Spread::Contiguous && fills_registers(function.ty(*value))
        }
        Inst::Any(mask) => fills_registers(function.ty(*mask)),
        Inst::Apply(prim, sources) if fills_registers(ty) => match (prim, function.ty(sources[0])) {
            (Prim::Isa(Op::Cvt) | Prim::Truncate, from) => {
                widens(from, ty) || matches!((from.elem, ty.elem), (Type::I32, Type::F32) | (Type::F32, Type::I32))
            }
            (Prim::Quotient | Prim::Isa(Op::Mulhi), _) => false,
            (Prim::SumOfProducts | Prim::SumOfDifferences | Prim::AddByteProducts, _) => false,
            _ => true,
        },
        _ => false,
    }
}

/// By position in the function's order: about how often each block runs.
fn weights(function: &Function) -> Vec<f64> {
    let (mut positions, mut ends) = (vec![usize::MAX; function.blocks.len()], vec![None; function.order.len()]);
    for (position, &id) in function.order.iter().enumerate() {
        positions[id.0 as usize] = position;
        let heads = function.block(id).exit.edges().iter().map(|edge| positions[edge.to.0 as usize]);
        heads.filter(|&head| head <= position).for_each(|head| ends[head] = Some(position));
    }
    let mut open: Vec<usize> = Vec::new();
    let weight = |(position, &id): (usize, &_)| {
        open.retain(|&end| end >= position);
        open.extend(ends[position]);
        PER_LOOP.powi(open.len() as i32) * if function.block(id).cold { COLD } else { 1.0 }
    };
    function.order.iter().enumerate().map(weight).collect()
}

/// Disjoint sets of values, each with what it would gain.
struct Groups {
    parents: Vec<u32>,
    gains: Vec<f64>,
}

impl Groups {
    fn root(&mut self, value: Value) -> usize {
        let mut at = value.0 as usize;
        while self.parents[at] as usize != at {
            self.parents[at] = self.parents[self.parents[at] as usize];
            at = self.parents[at] as usize;
        }
        at
    }

    fn gain(&mut self, value: Value, gain: f64) {
        let root = self.root(value);
        self.gains[root] += gain;
    }

    fn join(&mut self, a: Value, b: Value) {
        let (a, b) = (self.root(a), self.root(b));
        let gain = std::mem::take(&mut self.gains[a]);
        (self.parents[a], self.gains[b]) = (b as u32, self.gains[b] + gain);
    }
}

/// By value: whether its instruction works on 512-bit registers.
pub fn promoted(function: &Function) -> Vec<bool> {
    let all = (0..function.values.len() as u32).map(Value);
    let able: Vec<bool> = all.clone().map(|value| has_form(function, value)).collect();
    let mut groups = Groups { parents: all.clone().map(|value| value.0).collect(), gains: vec![0.0; able.len()] };
    let connect = |groups: &mut Groups, source: Value, user: Value, weight: f64| {
        // Constants and splats are made in either kind of register.
        let free = function.constant(source).is_some() || matches!(function.inst(source), Inst::Splat(_));
        let widened = matches!(function.inst(user), Inst::Apply(Prim::Isa(Op::Cvt), _))
            && widens(function.ty(source), function.ty(user));
        match [able[source.0 as usize], able[user.0 as usize] && !widened] {
            _ if free || function.ty(source).lanes == 1 => {}
            [true, true] => groups.join(source, user),
            [true, false] => groups.gain(source, -PER_CROSSING * weight),
            [false, true] => groups.gain(user, -PER_CROSSING * weight),
            [false, false] => {}
        }
    };
    for (&id, weight) in function.order.iter().zip(weights(function)) {
        let block = function.block(id);
        let has_sums = block.body.iter().any(|&value| addend(function, value) == Some(&Inst::Param));
        for &value in &block.body {
            let inst = function.inst(value);
            inst.operands().into_iter().for_each(|source| connect(&mut groups, source, value, weight));
            let gain = match inst {
                Inst::Apply(Prim::Isa(Op::Bitcast), _) => 0.0,
                // A sum of products repays the load of a factor, if it gains at all.
                _ if has_sums && matches!(addend(function, value), Some(Inst::Param | Inst::Apply(FMA, _))) => {
                    if !block.in_register_tile { 0.0 } else { 1.0 + PER_ACCESS }
                }
                Inst::Apply(..) => 1.0,
                Inst::Load { .. } | Inst::Store { .. } | Inst::Stream { .. } => -PER_ACCESS,
                _ => 0.0,
            };
            groups.gain(value, gain * weight);
        }
        for edge in block.exit.edges() {
            let passed = edge.args.iter().zip(&function.block(edge.to).params);
            passed.for_each(|(&arg, &param)| connect(&mut groups, arg, param, weight));
        }
    }
    let gains = |value: Value| {
        let root = groups.root(value);
        able[value.0 as usize] && groups.gains[root] > 0.0
    };
    all.map(gains).collect()
}

/// What defines the last source of `value`, if that is an `FMA`.
fn addend(function: &Function, value: Value) -> Option<&Inst> {
    let Inst::Apply(FMA, sources) = function.inst(value) else { return None };
    Some(function.inst(sources[2]))
}
