//! Masks in AVX-512's mask registers.
//!
//! A mask has a register for each part of a vector of its width, with a bit for each of that part's lanes. The bits above
//! those hold anything.

use super::integer::Widths;
use super::scalar::is_comparison;
use super::{Parts, Selector, args, by_width};
use crate::ir::{Inst, Prim, Ty, Value};
use crate::wide::XMM;
use crate::wide::machine::{Arg, Effect, MASK};
use iced_x86::Code::{self, *};
use lanevm_isa::{Op, Type};
use regalloc2::VReg;
use smallvec::{SmallVec, smallvec};

/// Unsigned, then signed.
const COMPARE: [Widths; 2] = [
    [
        EVEX_Vpcmpub_kr_k1_zmm_zmmm512_imm8,
        EVEX_Vpcmpuw_kr_k1_zmm_zmmm512_imm8,
        EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8,
        EVEX_Vpcmpuq_kr_k1_zmm_zmmm512b64_imm8,
    ],
    [
        EVEX_Vpcmpb_kr_k1_zmm_zmmm512_imm8,
        EVEX_Vpcmpw_kr_k1_zmm_zmmm512_imm8,
        EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8,
        EVEX_Vpcmpq_kr_k1_zmm_zmmm512b64_imm8,
    ],
];
/// Whether two lanes have no bit in common, then whether they have one.
pub(super) const TEST: [Widths; 2] = [
    [
        EVEX_Vptestnmb_kr_k1_zmm_zmmm512,
        EVEX_Vptestnmw_kr_k1_zmm_zmmm512,
        EVEX_Vptestnmd_kr_k1_zmm_zmmm512b32,
        EVEX_Vptestnmq_kr_k1_zmm_zmmm512b64,
    ],
    [
        EVEX_Vptestmb_kr_k1_zmm_zmmm512,
        EVEX_Vptestmw_kr_k1_zmm_zmmm512,
        EVEX_Vptestmd_kr_k1_zmm_zmmm512b32,
        EVEX_Vptestmq_kr_k1_zmm_zmmm512b64,
    ],
];
pub(super) const BLEND: Widths = [
    EVEX_Vpblendmb_zmm_k1z_zmm_zmmm512,
    EVEX_Vpblendmw_zmm_k1z_zmm_zmmm512,
    EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32,
    EVEX_Vblendmpd_zmm_k1z_zmm_zmmm512b64,
];
pub(super) const MASKED_LOAD: Widths = [
    EVEX_Vmovdqu8_zmm_k1z_zmmm512,
    EVEX_Vmovdqu16_zmm_k1z_zmmm512,
    EVEX_Vmovdqu32_zmm_k1z_zmmm512,
    EVEX_Vmovdqu64_zmm_k1z_zmmm512,
];
pub(super) const MASKED_STORE: Widths = [
    EVEX_Vmovdqu8_zmmm512_k1z_zmm,
    EVEX_Vmovdqu16_zmmm512_k1z_zmm,
    EVEX_Vmovdqu32_zmmm512_k1z_zmm,
    EVEX_Vmovdqu64_zmmm512_k1z_zmm,
];

/// In a comparison's predicate: the opposite truth.
const NEGATED: i32 = 4;

/// An instruction on masks of 8, 16, 32 and 64 bits.
type Sizes = [Code; 4];

const AND: Sizes = [VEX_Kandb_kr_kr_kr, VEX_Kandw_kr_kr_kr, VEX_Kandd_kr_kr_kr, VEX_Kandq_kr_kr_kr];
const AND_NOT: Sizes = [VEX_Kandnb_kr_kr_kr, VEX_Kandnw_kr_kr_kr, VEX_Kandnd_kr_kr_kr, VEX_Kandnq_kr_kr_kr];
const OR: Sizes = [VEX_Korb_kr_kr_kr, VEX_Korw_kr_kr_kr, VEX_Kord_kr_kr_kr, VEX_Korq_kr_kr_kr];
const XOR: Sizes = [VEX_Kxorb_kr_kr_kr, VEX_Kxorw_kr_kr_kr, VEX_Kxord_kr_kr_kr, VEX_Kxorq_kr_kr_kr];
const NOT: Sizes = [VEX_Knotb_kr_kr, VEX_Knotw_kr_kr, VEX_Knotd_kr_kr, VEX_Knotq_kr_kr];
const OR_TEST: Sizes = [VEX_Kortestb_kr_kr, VEX_Kortestw_kr_kr, VEX_Kortestd_kr_kr, VEX_Kortestq_kr_kr];
const TO_GENERAL: Sizes = [VEX_Kmovb_r32_kr, VEX_Kmovw_r32_kr, VEX_Kmovd_r32_kr, VEX_Kmovq_r64_kr];
/// Joins two masks of that size, the upper first.
const JOIN: Sizes = [VEX_Kunpckbw_kr_kr_kr, VEX_Kunpckwd_kr_kr_kr, VEX_Kunpckdq_kr_kr_kr, INVALID];

/// The bits in the shortest instruction on masks.
const LEAST_BITS: usize = 8;

fn by_bits(bits: usize, sizes: Sizes) -> Code {
    sizes[bits.div_ceil(LEAST_BITS).ilog2() as usize]
}

impl Selector<'_> {
    pub(super) fn lanes_per_part(&self, ty: Ty) -> usize {
        usize::from(ty.lanes) / self.part_count(ty)
    }

    pub(super) fn constant_mask(&mut self, bits: u64) -> VReg {
        let constant = self.at(XMM, |this| this.lanes(8, |_| bits));
        self.define(MASK, VEX_Kmovq_kr_km64, &[constant])
    }

    /// `mask` with only its lowest `bits`, of which there are fewer than 16.
    pub(super) fn cut_mask(&mut self, mask: VReg, bits: usize) -> VReg {
        let own = self.constant_mask((1 << bits) - 1);
        self.define(MASK, AND[1], args![mask, own])
    }

    /// Masks of `bits` lanes each, as masks of `wanted` lanes each.
    fn regroup(&mut self, mut masks: Parts, mut bits: usize, wanted: usize) -> Parts {
        while bits < wanted {
            let joined = masks.chunks(2).map(|pair| {
                if bits >= LEAST_BITS {
                    return self.define(MASK, by_bits(bits, JOIN), args![pair[1], pair[0]]);
                }
                let upper = self.define(MASK, VEX_Kshiftlb_kr_kr_imm8, args![pair[1], bits as i32]);
                let lower = self.cut_mask(pair[0], bits);
                self.define(MASK, OR[0], args![lower, upper])
            });
            (masks, bits) = (joined.collect(), 2 * bits);
        }
        let pieces =
            masks.into_iter().flat_map(|mask| (0..bits).step_by(wanted).map(move |first| (mask, first as i32)));
        let shifted = |(mask, first)| {
            if first == 0 { mask } else { self.define(MASK, VEX_Kshiftrq_kr_kr_imm8, args![mask, first]) }
        };
        pieces.map(shifted).collect()
    }

    pub(super) fn mask_of_set(&mut self, set: Value, ty: Ty) -> Parts {
        let set = self.reg(set, 0);
        let whole = self.define(MASK, VEX_Kmovq_kr_r64, args![set]);
        self.regroup(smallvec![whole], ty.lanes.into(), self.lanes_per_part(ty))
    }

    /// The lowest `bits` of a mask register, as a word.
    pub(super) fn set_of_bits(&mut self, mask: VReg, bits: usize) -> VReg {
        let set = self.general(by_bits(bits, TO_GENERAL), args![mask]);
        if bits < LEAST_BITS { self.update(And_rm64_imm32, set, args![(1 << bits) - 1]) } else { set }
    }

    pub(super) fn set_of_mask(&mut self, mask: Value) -> VReg {
        let (ty, parts) = (self.function.ty(mask), self.parts(mask));
        let whole = self.regroup(parts, self.lanes_per_part(ty), ty.lanes.into())[0];
        self.set_of_bits(whole, ty.lanes.into())
    }

    pub(super) fn half_of_mask(&mut self, of: Value, upper: bool) -> Parts {
        let (ty, parts) = (self.function.ty(of), self.parts(of));
        let bits = self.lanes_per_part(ty);
        let pieces = self.regroup(parts, bits, bits.min(usize::from(ty.lanes) / 2));
        let half = &pieces[usize::from(upper) * pieces.len() / 2..][..pieces.len() / 2];
        if ty.lanes == 2 { smallvec![self.set_of_bits(half[0], 1)] } else { Parts::from_slice(half) }
    }

    /// Sets the zero flag if no lane of `mask` is true.
    pub(super) fn test_mask(&mut self, mask: Value) {
        // How its lanes are grouped makes no difference.
        let mask = match self.function.inst(mask) {
            Inst::Apply(Prim::Isa(Op::Cvt), sources) => sources[0],
            _ => mask,
        };
        let (bits, parts) = (self.lanes_per_part(self.function.ty(mask)), self.parts(mask));
        let sides = [&parts[..parts.len().div_ceil(2)], &parts[parts.len() / 2..]].map(|side| {
            let either = |merged, &part| self.define(MASK, by_bits(bits, OR), args![merged, part]);
            let merged = side[1..].iter().fold(side[0], either);
            if bits < LEAST_BITS { self.cut_mask(merged, bits) } else { merged }
        });
        self.emit(by_bits(bits, OR_TEST), Effect::SetsFlags, args![sides[0], sides[1]]);
    }

    /// An instruction that gives a mask of the type `ty`.
    pub(super) fn mask(&mut self, prim: Prim, ty: Ty, sources: &[Value]) -> Parts {
        if prim == Prim::Isa(Op::Cvt) {
            let (bits, parts) = (self.lanes_per_part(self.function.ty(sources[0])), self.parts(sources[0]));
            return self.regroup(parts, bits, self.lanes_per_part(ty));
        }
        (0..self.part_count(ty)).map(|part| self.mask_part(prim, ty, sources, part)).collect()
    }

    /// The comparison that `mask` is, or is the opposite of, if the instruction being selected may do its work.
    fn comparison(&self, mask: Value) -> Option<(Prim, SmallVec<[Value; 3]>, bool)> {
        match self.absorbable(mask)? {
            (Prim::Isa(Op::Not), inner) => self.comparison(inner[0]).map(|(prim, sides, not)| (prim, sides, !not)),
            (prim, sides) => is_comparison(prim).then_some((prim, sides, false)),
        }
    }

    fn mask_part(&mut self, prim: Prim, ty: Ty, sources: &[Value], part: usize) -> VReg {
        let (a, b, bits) = (sources[0], sources[sources.len() - 1], self.lanes_per_part(ty));
        let (sizes, operands): (Sizes, &[Value]) = match prim {
            _ if is_comparison(prim) => return self.compare_lanes(prim, [a, b], part, false, None),
            Prim::Isa(Op::Not) if let Some((prim, sides, not)) = self.comparison(a) => {
                return self.compare_lanes(prim, [sides[0], sides[1]], part, !not, None);
            }
            Prim::Isa(Op::And)
                if let Some(((prim, sides, not), other)) =
                    self.comparison(b).zip(Some(a)).or(self.comparison(a).zip(Some(b)))
                    // A mask that a loop carries would wait for the whole comparison in each iteration.
                    && *self.function.inst(other) != Inst::Param =>
            {
                let under = self.reg(other, part);
                return self.compare_lanes(prim, [sides[0], sides[1]], part, not, Some(under));
            }
            Prim::Isa(Op::And) if let Some(inverted) = self.complemented(a) => (AND_NOT, &[inverted, b]),
            Prim::Isa(Op::And) if let Some(inverted) = self.complemented(b) => (AND_NOT, &[inverted, a]),
            Prim::Isa(Op::And | Op::Min) => (AND, sources),
            Prim::Isa(Op::Or | Op::Max) => (OR, sources),
            Prim::Isa(Op::Xor) => (XOR, sources),
            Prim::Isa(Op::Not) => (NOT, sources),
            Prim::Isa(Op::Sel) => {
                let [condition, if_true, if_false] = [0, 1, 2].map(|position| self.reg(sources[position], part));
                let taken = self.define(MASK, by_bits(bits, AND), args![condition, if_true]);
                let kept = self.define(MASK, by_bits(bits, AND_NOT), args![condition, if_false]);
                return self.define(MASK, by_bits(bits, OR), args![taken, kept]);
            }
            _ => unreachable!("the IR builder leaves no {prim:?} on masks"),
        };
        let operands: SmallVec<[Arg; 2]> = operands.iter().map(|&source| self.reg(source, part).into()).collect();
        self.define(MASK, by_bits(bits, sizes), &operands)
    }

    /// A comparison or its opposite, which is false outside the mask `under`.
    fn compare_lanes(
        &mut self,
        prim: Prim,
        [a, b]: [Value; 2],
        part: usize,
        negated: bool,
        under: Option<VReg>,
    ) -> VReg {
        let ty = self.function.ty(a);
        let (float, is_equality) = (ty.elem.is_float(), matches!(prim, Prim::Isa(Op::Eq | Op::Ne)));
        let mut operands: SmallVec<[Arg; 4]>;
        let code = if is_equality && !float && *self.function.inst(b) == Inst::Const(0) {
            operands = match self.absorbable(a) {
                Some((Prim::Isa(Op::And), sides)) => self.commuted(sides[0], sides[1], part)[..].into(),
                _ => smallvec![self.reg(a, part).into(); 2],
            };
            by_width(ty, TEST[usize::from((prim == Prim::Isa(Op::Ne)) != negated)])
        } else {
            let swap = self.is_in_memory(a) && !self.is_in_memory(b);
            let [straight, swapped] = match prim {
                Prim::Isa(Op::Eq) => [0, 0],
                Prim::Isa(Op::Ne) => [NEGATED, NEGATED],
                Prim::Isa(Op::Le) => [2, if float { 13 } else { 5 }],
                _ => [1, if float { 14 } else { 6 }],
            };
            let (a, b, predicate) = if swap { (b, a, swapped) } else { (a, b, straight) };
            let predicate = if negated { predicate ^ NEGATED } else { predicate };
            operands = smallvec![self.reg(a, part).into(), self.operand(b, part), predicate.into()];
            match ty.elem {
                Type::F32 => EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae,
                Type::F64 => EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae,
                _ => by_width(ty, COMPARE[usize::from(ty.elem.is_signed() && prim != Prim::Below)]),
            }
        };
        operands.extend(under.map(Arg::Merging));
        self.define(MASK, code, &operands)
    }

    /// `SEL` on vectors.
    pub(super) fn blend_by_mask(&mut self, sources: &[Value], part: usize) -> VReg {
        let (ty, mask, if_true) =
            (self.function.ty(sources[1]), self.reg(sources[0], part), self.operand(sources[1], part));
        if *self.function.inst(sources[2]) == Inst::Const(0) {
            return self.vector(by_width(ty, MASKED_LOAD), &[if_true, Arg::Zeroing(mask)]);
        }
        let if_false = self.reg(sources[2], part);
        self.vector(by_width(ty, BLEND), args![if_false, if_true, Arg::Merging(mask)])
    }
}
