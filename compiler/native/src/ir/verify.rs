//! Checks that a function is well formed: each value is defined on every path to its uses, and the types agree.

use super::{Address, BlockId, Exit, Function, Inst, Prim, Spread, Ty, Value};
use lanevm_isa::{Form, Op, Type};

const BOOL: Ty = Ty::scalar(Type::Bool);

/// Which blocks lie on every path to which.
struct Dominators {
    /// By block: its position in the function's order.
    positions: Vec<usize>,
    /// By position: that of the nearest dominator.
    parents: Vec<Option<usize>>,
    /// By position: the numbers of the block and all that it dominates, in a walk over the tree.
    spans: Vec<[usize; 2]>,
}

impl Dominators {
    /// Every block comes after its dominators, so one pass over the edges that lead forward finds them.
    fn of(function: &Function) -> Dominators {
        let (count, mut positions) = (function.order.len(), vec![usize::MAX; function.blocks.len()]);
        function.order.iter().enumerate().for_each(|(position, id)| positions[id.0 as usize] = position);
        let mut parents: Vec<Option<usize>> = vec![None; count];
        for (from, &id) in function.order.iter().enumerate() {
            for to in function.block(id).exit.edges().iter().map(|edge| positions[edge.to.0 as usize]) {
                if to > from && to < count {
                    let (mut a, mut b) = (from, parents[to].unwrap_or(from));
                    while a != b {
                        (a, b) = (a.min(b), parents[a.max(b)].unwrap_or(0));
                    }
                    parents[to] = Some(a);
                }
            }
        }
        let mut sizes = vec![1; count];
        (1..count).rev().for_each(|own| sizes[parents[own].unwrap_or(0)] += sizes[own]);
        let (mut spans, mut next) = (vec![[0, count]; count], vec![1; count]);
        for own in 1..count {
            let start = next[parents[own].unwrap_or(0)];
            next[parents[own].unwrap_or(0)] += sizes[own];
            (spans[own], next[own]) = ([start, start + sizes[own]], start + 1);
        }
        Dominators { positions, parents, spans }
    }

    fn dominates(&self, a: BlockId, b: BlockId) -> bool {
        let [[start, end], [own, _]] = [a, b].map(|id| self.spans[self.positions[id.0 as usize]]);
        (start..end).contains(&own)
    }
}

impl Function {
    /// Gives the first fault in words.
    pub fn verify(&self) -> Result<(), String> {
        let (dominators, mut homes) = (Dominators::of(self), vec![None; self.values.len()]);
        for (position, &id) in self.order.iter().enumerate() {
            let block = self.block(id);
            if position > 0 && dominators.parents[position].is_none() {
                return Err(format!("nothing before block{} leads to it", id.0));
            }
            let check = |homes: &[Option<BlockId>], used: Value| {
                let is_defined = homes[used.0 as usize].is_some_and(|home| dominators.dominates(home, id));
                let is_available = self.constant(used).is_some() || is_defined && self.inst(used).defines_value();
                is_available
                    .then_some(())
                    .ok_or_else(|| format!("block{} uses v{} where it may not be defined", id.0, used.0))
            };
            for &value in block.params.iter().chain(&block.body) {
                self.inst(value).operands().into_iter().try_for_each(|used| check(&homes, used))?;
                if homes[value.0 as usize].replace(id).is_some() || !self.is_well_typed(value) {
                    return Err(format!("v{} is defined twice, or has sources of the wrong types", value.0));
                }
            }
            for edge in block.exit.edges() {
                edge.args.iter().try_for_each(|&used| check(&homes, used))?;
                let types = |values: &[Value]| values.iter().map(|&value| self.ty(value)).collect::<Vec<_>>();
                if types(&edge.args) != types(&self.block(edge.to).params) {
                    return Err(format!("block{} passes the wrong types to block{}", id.0, edge.to.0));
                }
            }
            match block.exit {
                Exit::Branch(condition, _) if self.ty(condition) != BOOL => {
                    return Err(format!("block{} branches on no bool", id.0));
                }
                Exit::Branch(condition, _) => check(&homes, condition)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn is_address(&self, address: &Address, lanes: u8) -> bool {
        let is_word = |value| self.ty(value) == Ty::WORD;
        is_word(address.base)
            && address.index.is_none_or(|index| is_word(index.0))
            && match address.spread {
                Spread::Contiguous => true,
                Spread::Strided(stride) => is_word(stride),
                Spread::Indexed { offsets, .. } => {
                    self.ty(offsets).elem.is_integer() && self.ty(offsets).lanes == lanes
                }
            }
    }

    fn is_well_typed(&self, value: Value) -> bool {
        let ty = self.ty(value);
        let is_access = |at: &Address, ty: Ty, mask: Option<Value>| {
            self.is_address(at, ty.lanes) && mask.is_none_or(|mask| self.ty(mask) == ty.mask())
        };
        match *self.inst(value) {
            Inst::Splat(scalar) => self.ty(scalar) == ty.with_lanes(1),
            Inst::Half { of, .. } => ty == self.ty(of).with_lanes(self.ty(of).lanes / 2),
            Inst::Bits(mask) | Inst::Any(mask) => self.ty(mask).elem == Type::Bool,
            Inst::Mask(set) => self.ty(set) == Ty::WORD && ty.elem == Type::Bool,
            Inst::Load { ref from, mask } => is_access(from, ty, mask),
            Inst::Column { ref rows, .. } => is_access(rows, ty, None),
            Inst::Store { ref to, value, mask } => is_access(to, self.ty(value), mask),
            Inst::Stream { ref to, value } => is_access(to, self.ty(value), None),
            Inst::Apply(prim, ref sources) => self.is_application(prim, ty, sources),
            _ => true,
        }
    }

    fn is_application(&self, prim: Prim, ty: Ty, sources: &[Value]) -> bool {
        let first = self.ty(sources[0]);
        let all_are = |sources: &[Value], ty: Ty| sources.iter().all(|&source| self.ty(source) == ty);
        match prim {
            Prim::Isa(Op::Bitcast) => (first.lanes, first.width) == (ty.lanes, ty.width),
            Prim::Isa(Op::Cvt) | Prim::Truncate | Prim::Nearest | Prim::Saturate => first.lanes == ty.lanes,
            Prim::Permute => first.mask() == ty.mask() && all_are(&sources[1..], ty),
            Prim::Isa(Op::Sel) | Prim::Compress => first == ty.mask() && all_are(&sources[1..], ty),
            Prim::Isa(op) if op.info().form == Form::Compare => all_are(sources, first) && ty == first.mask(),
            Prim::Below => all_are(sources, first) && ty == first.mask(),
            Prim::ShiftLeft | Prim::ShiftRight | Prim::RotateLeft => {
                first == ty && (all_are(sources, ty) || self.ty(sources[1]).lanes == 1)
            }
            Prim::SumOfProducts => all_are(sources, Ty::new(Type::I16, 2 * ty.lanes)) && ty.elem == Type::I32,
            Prim::Regroup => first.bytes() == ty.bytes(),
            Prim::AddProducts => {
                first == ty && all_are(&sources[1..], Ty::new(Type::I16, 2 * ty.lanes)) && ty.elem == Type::I32
            }
            Prim::AddByteProducts => {
                let bytes = |elem| Ty::new(elem, 4 * ty.lanes);
                let types = sources.iter().map(|&source| self.ty(source));
                types.eq([ty, bytes(Type::U8), bytes(Type::I8)]) && ty.elem == Type::I32
            }
            Prim::SumOfDifferences => all_are(sources, Ty::new(Type::U8, 4 * ty.lanes)) && ty.elem == Type::I32,
            _ => all_are(sources, ty),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Builder, Scope};
    use lanevm_target::Target;

    /// A function that stores, after a branch, what it has computed before the branch. Also gives a value of the branch.
    fn sample() -> (Function, Value) {
        let mut b = Builder::new(Target::AVX2);
        let at = Address::at(b.context(), 0);
        let word = b.load(at, Ty::WORD);
        let condition = b.with(Op::Ne, word, 0);
        let open = b.begin_if(condition, Scope::Branch, &[]);
        let inside = b.with(Op::Add, word, 1);
        b.store(at, inside);
        b.end_if(open, &[]);
        b.store(at, word);
        (b.finish(0).unwrap(), inside)
    }

    #[test]
    fn a_value_of_a_branch_is_not_seen_after_it() {
        let (mut function, inside) = sample();
        assert_eq!(function.verify(), Ok(()));
        let Some((Inst::Store { value, .. }, _)) = function.values.last_mut() else { panic!("{function}") };
        *value = inside;
        assert_eq!(function.verify(), Err(format!("block2 uses v{} where it may not be defined", inside.0)));
    }

    #[test]
    fn a_result_has_the_type_of_its_sources() {
        let (mut function, inside) = sample();
        function.values[inside.0 as usize].1 = Ty::scalar(Type::F32);
        assert!(function.verify().unwrap_err().contains("wrong types"));
    }
}
