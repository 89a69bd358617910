//! Floats, as vectors and as scalars, and selection by a mask.

use super::{Selector, args, scalar};
use crate::ir::{Inst, Prim, Ty, Value};
use crate::wide::machine::Arg;
use iced_x86::Code::{self, *};
use lanevm_isa::{Op, Type};
use regalloc2::VReg;

/// An instruction for vectors of `f32` and of `f64`, and for one `f32` and one `f64`.
type Forms = [Code; 4];

const ADD: Forms =
    [VEX_Vaddps_ymm_ymm_ymmm256, VEX_Vaddpd_ymm_ymm_ymmm256, VEX_Vaddss_xmm_xmm_xmmm32, VEX_Vaddsd_xmm_xmm_xmmm64];
const SUB: Forms =
    [VEX_Vsubps_ymm_ymm_ymmm256, VEX_Vsubpd_ymm_ymm_ymmm256, VEX_Vsubss_xmm_xmm_xmmm32, VEX_Vsubsd_xmm_xmm_xmmm64];
const MUL: Forms =
    [VEX_Vmulps_ymm_ymm_ymmm256, VEX_Vmulpd_ymm_ymm_ymmm256, VEX_Vmulss_xmm_xmm_xmmm32, VEX_Vmulsd_xmm_xmm_xmmm64];
const DIV: Forms =
    [VEX_Vdivps_ymm_ymm_ymmm256, VEX_Vdivpd_ymm_ymm_ymmm256, VEX_Vdivss_xmm_xmm_xmmm32, VEX_Vdivsd_xmm_xmm_xmmm64];
const MIN: Forms =
    [VEX_Vminps_ymm_ymm_ymmm256, VEX_Vminpd_ymm_ymm_ymmm256, VEX_Vminss_xmm_xmm_xmmm32, VEX_Vminsd_xmm_xmm_xmmm64];
const MAX: Forms =
    [VEX_Vmaxps_ymm_ymm_ymmm256, VEX_Vmaxpd_ymm_ymm_ymmm256, VEX_Vmaxss_xmm_xmm_xmmm32, VEX_Vmaxsd_xmm_xmm_xmmm64];
const SCALE: Forms =
    [EVEX_Vscalefps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vscalefpd_zmm_k1z_zmm_zmmm512b64_er, INVALID, INVALID];
const SQRT: Forms =
    [VEX_Vsqrtps_ymm_ymmm256, VEX_Vsqrtpd_ymm_ymmm256, VEX_Vsqrtss_xmm_xmm_xmmm32, VEX_Vsqrtsd_xmm_xmm_xmmm64];
const ROUND: Forms = [
    VEX_Vroundps_ymm_ymmm256_imm8,
    VEX_Vroundpd_ymm_ymmm256_imm8,
    VEX_Vroundss_xmm_xmm_xmmm32_imm8,
    VEX_Vroundsd_xmm_xmm_xmmm64_imm8,
];
const COMPARE: Forms = [
    VEX_Vcmpps_ymm_ymm_ymmm256_imm8,
    VEX_Vcmppd_ymm_ymm_ymmm256_imm8,
    VEX_Vcmpss_xmm_xmm_xmmm32_imm8,
    VEX_Vcmpsd_xmm_xmm_xmmm64_imm8,
];
/// The predicate of [`COMPARE`] that holds if either side is NaN.
const UNORDERED: i32 = 3;
/// `first = first * third + second`
const FMA_132: Forms = [
    VEX_Vfmadd132ps_ymm_ymm_ymmm256,
    VEX_Vfmadd132pd_ymm_ymm_ymmm256,
    VEX_Vfmadd132ss_xmm_xmm_xmmm32,
    VEX_Vfmadd132sd_xmm_xmm_xmmm64,
];
/// `first = first * second + third`
const FMA_213: Forms = [
    VEX_Vfmadd213ps_ymm_ymm_ymmm256,
    VEX_Vfmadd213pd_ymm_ymm_ymmm256,
    VEX_Vfmadd213ss_xmm_xmm_xmmm32,
    VEX_Vfmadd213sd_xmm_xmm_xmmm64,
];
/// `first = second * third + first`
const FMA_231: Forms = [
    VEX_Vfmadd231ps_ymm_ymm_ymmm256,
    VEX_Vfmadd231pd_ymm_ymm_ymmm256,
    VEX_Vfmadd231ss_xmm_xmm_xmmm32,
    VEX_Vfmadd231sd_xmm_xmm_xmmm64,
];

/// In the immediate of a rounding instruction: raise no exception.
const QUIET: i32 = 8;

fn form(forms: Forms, ty: Ty) -> Code {
    forms[usize::from(ty.elem == Type::F64) + if ty.lanes == 1 { 2 } else { 0 }]
}

impl Selector<'_> {
    pub(super) fn float(&mut self, prim: Prim, ty: Ty, sources: &[Value], part: usize) -> VReg {
        let (a, b) = (sources[0], sources[sources.len() - 1]);
        let sign = 1 << (ty.elem.bits() - 1);
        let (forms, immediate) = match prim {
            Prim::Isa(Op::Fma) => return self.fma(ty, [a, sources[1], b], part),
            Prim::Isa(op @ (Op::Neg | Op::Abs)) => {
                let (code, bits) = if op == Op::Neg {
                    (VEX_Vxorps_ymm_ymm_ymmm256, sign)
                } else {
                    (VEX_Vandps_ymm_ymm_ymmm256, !sign)
                };
                let (a, bits) = (self.reg(a, part), self.lanes(ty.width, |_| bits));
                return self.vector(code, args![a, bits]);
            }
            Prim::Isa(Op::Or) => {
                let [a, b] = [a, b].map(|source| self.reg(source, part));
                return self.vector(VEX_Vorps_xmm_xmm_xmmm128, args![a, b]);
            }
            Prim::Isa(op @ (Op::Add | Op::Mul)) => {
                let operands = self.commuted(a, b, part);
                return self.vector(form(if op == Op::Add { ADD } else { MUL }, ty), &operands);
            }
            Prim::Isa(op @ (Op::Lt | Op::Le)) if self.is_in_memory(a) && !self.is_in_memory(b) => {
                let (b, a) = (self.reg(b, part), self.operand(a, part));
                return self.vector(form(COMPARE, ty), args![b, a, if op == Op::Lt { 14 } else { 13 }]);
            }
            Prim::Isa(Op::Sub) => (SUB, None),
            Prim::Isa(Op::Div) => (DIV, None),
            Prim::Scale => (SCALE, None),
            Prim::Lesser => (MIN, None),
            Prim::Greater => (MAX, None),
            Prim::Isa(Op::Sqrt) => (SQRT, None),
            Prim::Isa(Op::Round) => (ROUND, Some(QUIET)),
            Prim::Isa(Op::Floor) => (ROUND, Some(QUIET | 1)),
            Prim::Isa(Op::Ceil) => (ROUND, Some(QUIET | 2)),
            Prim::Isa(Op::Trunc) => (ROUND, Some(QUIET | 3)),
            Prim::Isa(Op::Eq) => (COMPARE, Some(0)),
            Prim::Isa(Op::Lt) => (COMPARE, Some(1)),
            Prim::Isa(Op::Le) => (COMPARE, Some(2)),
            Prim::Isa(Op::Ne) => (COMPARE, Some(4)),
            _ => unreachable!("the IR builder leaves no {prim:?} on {}", ty.elem),
        };
        // A scalar instruction with one source still has two: the first fills the unused lanes.
        let first = (sources.len() == 2 || ty.lanes == 1).then(|| Arg::Use(self.reg(a, part)));
        let args = first.into_iter().chain([self.operand(b, part)]).chain(immediate.map(Arg::from));
        self.vector(form(forms, ty), &args.collect::<smallvec::SmallVec<[Arg; 3]>>())
    }

    /// The instruction overwrites a source, so it is given one that is needed no more, or else one that must be loaded.
    fn fma(&mut self, ty: Ty, [a, b, c]: [Value; 3], part: usize) -> VReg {
        let rank = |value| match (self.is_in_memory(value), self.dies(value)) {
            (false, true) => 0,
            (true, _) => 1,
            (false, false) => 2,
        };
        let (a, b) = if rank(b) < rank(a) { (b, a) } else { (a, b) };
        let running = matches!(self.function.inst(c), Inst::Param | Inst::Apply(Prim::Isa(Op::Fma), _));
        let accumulates = rank(c) == 0 && (rank(a) > 0 || running);
        let (forms, first, [second, third]) = if accumulates || (rank(c) == 1 && rank(a) == 2) {
            (FMA_231, c, self.commuted(a, b, part))
        } else if self.is_in_memory(b) && !self.is_in_memory(c) {
            (FMA_132, a, [self.reg(c, part).into(), self.operand(b, part)])
        } else {
            (FMA_213, a, [self.reg(b, part).into(), self.operand(c, part)])
        };
        let first = self.reg(first, part);
        self.update(form(forms, ty), first, &[second, third])
    }

    /// A scalar `bool` as a mask in the first lane of `ty`.
    fn scalar_mask(&mut self, truth: Value, ty: Ty) -> VReg {
        if let Some(&known) = self.masks.get(&(truth, ty.width)) {
            return known;
        }
        let mask = match self.function.inst(truth) {
            _ if let Some([a, b]) = self.unordered(truth).filter(|sides| self.function.ty(sides[0]) == ty) => {
                let (a, b) = (self.reg(a, 0), self.reg(b, 0));
                self.vector(form(COMPARE, ty), args![a, b, UNORDERED])
            }
            Inst::Apply(prim, sources) if scalar::is_comparison(*prim) && self.function.ty(sources[0]) == ty => {
                self.float(*prim, ty, sources, 0)
            }
            _ => {
                let byte = self.reg(truth, 0);
                let ones = self.update(Neg_rm64, byte, &[]);
                self.vector(VEX_Vmovq_xmm_rm64, args![ones])
            }
        };
        self.masks.insert((truth, ty.width), mask);
        mask
    }

    /// `SEL` on anything that lives in vector registers.
    pub(super) fn blend(&mut self, sources: &[Value], part: usize) -> VReg {
        let ty = self.function.ty(sources[1]);
        if ty.lanes > 1 && self.target.avx512 {
            return self.blend_by_mask(sources, part);
        }
        let mask = if ty.lanes == 1 { self.scalar_mask(sources[0], ty) } else { self.reg(sources[0], part) };
        let zero = |side: usize| *self.function.inst(sources[side]) == Inst::Const(0);
        if let Some(side) = [1, 2].into_iter().find(|&side| zero(side)) {
            let other = self.operand(sources[3 - side], part);
            return self.vector(
                if side == 2 { VEX_Vpand_ymm_ymm_ymmm256 } else { VEX_Vpandn_ymm_ymm_ymmm256 },
                args![mask, other],
            );
        }
        let (if_false, if_true) = (self.reg(sources[2], part), self.operand(sources[1], part));
        let code =
            if ty.elem.is_float() { VEX_Vblendvps_ymm_ymm_ymmm256_ymm } else { VEX_Vpblendvb_ymm_ymm_ymmm256_ymm };
        self.vector(code, args![if_false, if_true, mask])
    }
}
