//! Gives an instruction its sources: in registers, as literals, from the constant pool, or straight from memory.

use super::{Parts, Selector, is_general};
use crate::ir::{Inst, Prim, Value};
use crate::wide::YMM;
use crate::wide::machine::{Arg, MASK, Memory};
use iced_x86::Code;
use lanevm_isa::{Op, Scalar, Type};
use regalloc2::VReg;
use smallvec::SmallVec;

impl Selector<'_> {
    /// A constant of one or two entries, which is aligned to its size.
    pub(super) fn pooled(&mut self, entries: &[[u8; YMM]]) -> Arg {
        Arg::Constant(*self.pool.entry(entries.into()).or_insert_with(|| {
            let start = self.body.constants.len().next_multiple_of(entries.len());
            self.body.constants.resize(start, [0; YMM]);
            self.body.constants.extend(entries);
            start
        }))
    }

    /// A register's worth of lanes of `width` bytes, with the bits that `lane` gives for each.
    pub(super) fn lanes(&mut self, width: u8, lane: impl Fn(usize) -> u64) -> Arg {
        let width = usize::from(width);
        let entry = |start: usize| std::array::from_fn(|at| lane((start + at) / width).to_le_bytes()[at % width]);
        self.pooled(&(0..self.length).step_by(YMM).map(entry).collect::<SmallVec<[_; 2]>>())
    }

    pub(super) fn integer(&mut self, value: i64) -> VReg {
        let code = match value {
            0..=0xffff_ffff => Code::Mov_r32_imm32,
            -0x8000_0000..0 => Code::Mov_rm64_imm32,
            _ => Code::Mov_r64_imm64,
        };
        self.general(code, &[Arg::Immediate(value)])
    }

    /// The value of a scalar integer constant, extended as its register would be.
    pub(super) fn as_integer(&self, value: Value) -> Option<i64> {
        let (&Inst::Const(bits), ty) = (self.function.inst(value), self.function.ty(value)) else { return None };
        let elem = if ty.width == 4 { Type::I32 } else { ty.elem };
        is_general(ty).then(|| Scalar::from_bits(elem, bits).to_i128() as i64)
    }

    pub(super) fn as_immediate(&self, value: Value) -> Option<i32> {
        self.as_integer(value)?.try_into().ok()
    }

    /// Whether `value` is made in the innermost loop around the current block, and not before it.
    pub(super) fn is_in_loop(&self, value: Value) -> bool {
        self.known[value.0 as usize].depth >= self.loops.len()
    }

    /// Where `value` can still be loaded from, if it is a load that has no other use.
    pub(super) fn source(&self, value: Value) -> Option<Memory> {
        self.known[value.0 as usize].source.filter(|source| source.1 == self.epoch).map(|source| source.0)
    }

    /// A part of `value` in a register.
    pub(super) fn reg(&mut self, value: Value, part: usize) -> VReg {
        if let Some(integer) = self.as_integer(value) {
            return self.integer(integer);
        }
        let ty = self.function.ty(value);
        let Some(bits) = self.function.constant(value) else { return self.known[value.0 as usize].parts[part] };
        if self.class_of(ty) == MASK {
            return self.constant_mask(bits(0));
        }
        let constant = self.operand(value, part);
        self.at(self.length_of(ty), |this| match constant {
            // A whole line would take the load ports twice as long.
            Arg::Constant(_) if this.length > YMM && matches!(this.function.inst(value), Inst::Const(_)) => {
                this.vector(Code::VEX_Vpbroadcastq_ymm_xmmm64, &[constant])
            }
            _ => this.loaded(constant),
        })
    }

    /// The instruction and the sources of `value`, if its one user is in its block and so may do its work too.
    pub(super) fn absorbable(&self, value: Value) -> Option<(Prim, SmallVec<[Value; 3]>)> {
        let (known, Inst::Apply(prim, sources)) = (&self.known[value.0 as usize], self.function.inst(value)) else {
            return None;
        };
        (known.uses == 1 && known.block == self.current.0).then(|| (*prim, sources.clone()))
    }

    /// What `value` is the complement of, if this block has made it so.
    pub(super) fn complemented(&self, value: Value) -> Option<Value> {
        match self.function.inst(value) {
            Inst::Apply(Prim::Isa(Op::Not), inner) if self.known[value.0 as usize].block == self.current.0 => {
                Some(inner[0])
            }
            _ => None,
        }
    }

    /// Whether nothing needs `value` after the instruction being selected, as far as is easy to tell.
    pub(super) fn dies(&self, value: Value) -> bool {
        let (known, inst) = (&self.known[value.0 as usize], self.function.inst(value));
        // The parts of a splat or a constant are one register.
        known.uses_left == 0
            && (known.block == self.current.0 || *inst == Inst::Param)
            && !matches!(inst, Inst::Splat(_) | Inst::Const(_))
    }

    /// A vector operand in a register.
    pub(super) fn loaded(&mut self, operand: Arg) -> VReg {
        match operand {
            Arg::Use(reg) | Arg::UseOrSpill(reg) => reg,
            _ => self.vector(Code::VEX_Vmovups_ymm_ymmm256, &[operand]),
        }
    }

    /// A part of a vector or scalar float, for the operand that may be in memory.
    pub(super) fn operand(&mut self, value: Value, part: usize) -> Arg {
        let ty = self.function.ty(value);
        let (length, start) = (self.length_of(ty), part * self.length_of(ty));
        if let Some(reg) = self.holder(value) {
            Arg::Use(reg)
        } else if let Some(bits) = self.function.constant(value) {
            self.at(length, |this| this.lanes(ty.width, |lane| bits(start / usize::from(ty.width) + lane)))
        } else if let Some(source) = self.source(value).filter(|_| ty.bytes() >= length || self.scalar_operands) {
            source.plus(start as i32).into()
        } else if self.known[value.0 as usize].block == self.current.0 {
            Arg::Use(self.reg(value, part))
        } else {
            Arg::UseOrSpill(self.reg(value, part))
        }
    }

    /// Whether `value` is best taken from memory.
    pub(super) fn is_in_memory(&self, value: Value) -> bool {
        let loaded = self.source(value).is_some() && (self.function.ty(value).lanes > 1 || self.scalar_operands);
        loaded || (self.function.constant(value).is_some() && self.holder(value).is_none())
    }

    pub(super) fn holder(&self, constant: Value) -> Option<VReg> {
        self.held.iter().find(|held| held.0 == constant).map(|held| held.1)
    }

    /// Loads the constants among `sources` that several parts would each read. Polynomials are otherwise bound by loads.
    pub(super) fn hold_constants(&mut self, sources: &[Value]) {
        for &source in sources {
            if matches!(self.function.inst(source), Inst::Const(_)) && self.part_count(self.function.ty(source)) > 1 {
                let reg = self.reg(source, 0);
                self.held.push((source, reg));
            }
        }
    }

    /// The operands of a commutative instruction: a register, then one that may be in memory.
    pub(super) fn commuted(&mut self, a: Value, b: Value, part: usize) -> [Arg; 2] {
        let outside = |value: Value| self.known[value.0 as usize].block != self.current.0;
        let swap = !self.is_in_memory(b) && (self.is_in_memory(a) || (outside(a) && !outside(b)));
        let (a, b) = if swap { (b, a) } else { (a, b) };
        [self.reg(a, part).into(), self.operand(b, part)]
    }

    pub(super) fn parts(&mut self, value: Value) -> Parts {
        (0..self.part_count(self.function.ty(value))).map(|part| self.reg(value, part)).collect()
    }
}
