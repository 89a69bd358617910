//! Vectors of integers, and AVX2's masks.

use super::{Selector, args, by_width};
use crate::ir::{Inst, Prim, Ty, Value};
use crate::wide::machine::Arg;
use iced_x86::Code::{self, *};
use lanevm_isa::Op;
use regalloc2::VReg;

/// An instruction for lanes of 1, 2, 4 and 8 bytes. Those of 512 bits need AVX-512, and `INVALID` marks a width that
/// neither has.
pub(super) type Widths = [Code; 4];

const ADD: Widths =
    [VEX_Vpaddb_ymm_ymm_ymmm256, VEX_Vpaddw_ymm_ymm_ymmm256, VEX_Vpaddd_ymm_ymm_ymmm256, VEX_Vpaddq_ymm_ymm_ymmm256];
const SUB: Widths =
    [VEX_Vpsubb_ymm_ymm_ymmm256, VEX_Vpsubw_ymm_ymm_ymmm256, VEX_Vpsubd_ymm_ymm_ymmm256, VEX_Vpsubq_ymm_ymm_ymmm256];
const EQUAL: Widths = [
    VEX_Vpcmpeqb_ymm_ymm_ymmm256,
    VEX_Vpcmpeqw_ymm_ymm_ymmm256,
    VEX_Vpcmpeqd_ymm_ymm_ymmm256,
    VEX_Vpcmpeqq_ymm_ymm_ymmm256,
];
const GREATER: Widths = [
    VEX_Vpcmpgtb_ymm_ymm_ymmm256,
    VEX_Vpcmpgtw_ymm_ymm_ymmm256,
    VEX_Vpcmpgtd_ymm_ymm_ymmm256,
    VEX_Vpcmpgtq_ymm_ymm_ymmm256,
];
const MUL: Widths = [INVALID, VEX_Vpmullw_ymm_ymm_ymmm256, VEX_Vpmulld_ymm_ymm_ymmm256, INVALID];
const ABS: Widths =
    [VEX_Vpabsb_ymm_ymmm256, VEX_Vpabsw_ymm_ymmm256, VEX_Vpabsd_ymm_ymmm256, EVEX_Vpabsq_zmm_k1z_zmmm512b64];
/// Unsigned, then signed.
const MIN: [Widths; 2] = [
    [
        VEX_Vpminub_ymm_ymm_ymmm256,
        VEX_Vpminuw_ymm_ymm_ymmm256,
        VEX_Vpminud_ymm_ymm_ymmm256,
        EVEX_Vpminuq_zmm_k1z_zmm_zmmm512b64,
    ],
    [
        VEX_Vpminsb_ymm_ymm_ymmm256,
        VEX_Vpminsw_ymm_ymm_ymmm256,
        VEX_Vpminsd_ymm_ymm_ymmm256,
        EVEX_Vpminsq_zmm_k1z_zmm_zmmm512b64,
    ],
];
const MAX: [Widths; 2] = [
    [
        VEX_Vpmaxub_ymm_ymm_ymmm256,
        VEX_Vpmaxuw_ymm_ymm_ymmm256,
        VEX_Vpmaxud_ymm_ymm_ymmm256,
        EVEX_Vpmaxuq_zmm_k1z_zmm_zmmm512b64,
    ],
    [
        VEX_Vpmaxsb_ymm_ymm_ymmm256,
        VEX_Vpmaxsw_ymm_ymm_ymmm256,
        VEX_Vpmaxsd_ymm_ymm_ymmm256,
        EVEX_Vpmaxsq_zmm_k1z_zmm_zmmm512b64,
    ],
];
/// For 1 and 2 bytes; unsigned, then signed.
const SATURATING_ADD: [[Code; 2]; 2] = [
    [VEX_Vpaddusb_ymm_ymm_ymmm256, VEX_Vpaddusw_ymm_ymm_ymmm256],
    [VEX_Vpaddsb_ymm_ymm_ymmm256, VEX_Vpaddsw_ymm_ymm_ymmm256],
];
const SATURATING_SUB: [[Code; 2]; 2] = [
    [VEX_Vpsubusb_ymm_ymm_ymmm256, VEX_Vpsubusw_ymm_ymm_ymmm256],
    [VEX_Vpsubsb_ymm_ymm_ymmm256, VEX_Vpsubsw_ymm_ymm_ymmm256],
];
/// Left, right, and right with the sign; each by a literal, by one count, and by a count for each lane.
/// Bytes are shifted as 16-bit lanes.
const SHIFTS: [[Widths; 3]; 3] = [
    [
        [VEX_Vpsllw_ymm_ymm_imm8, VEX_Vpsllw_ymm_ymm_imm8, VEX_Vpslld_ymm_ymm_imm8, VEX_Vpsllq_ymm_ymm_imm8],
        [
            VEX_Vpsllw_ymm_ymm_xmmm128,
            VEX_Vpsllw_ymm_ymm_xmmm128,
            VEX_Vpslld_ymm_ymm_xmmm128,
            VEX_Vpsllq_ymm_ymm_xmmm128,
        ],
        [INVALID, EVEX_Vpsllvw_zmm_k1z_zmm_zmmm512, VEX_Vpsllvd_ymm_ymm_ymmm256, VEX_Vpsllvq_ymm_ymm_ymmm256],
    ],
    [
        [VEX_Vpsrlw_ymm_ymm_imm8, VEX_Vpsrlw_ymm_ymm_imm8, VEX_Vpsrld_ymm_ymm_imm8, VEX_Vpsrlq_ymm_ymm_imm8],
        [
            VEX_Vpsrlw_ymm_ymm_xmmm128,
            VEX_Vpsrlw_ymm_ymm_xmmm128,
            VEX_Vpsrld_ymm_ymm_xmmm128,
            VEX_Vpsrlq_ymm_ymm_xmmm128,
        ],
        [INVALID, EVEX_Vpsrlvw_zmm_k1z_zmm_zmmm512, VEX_Vpsrlvd_ymm_ymm_ymmm256, VEX_Vpsrlvq_ymm_ymm_ymmm256],
    ],
    [
        [INVALID, VEX_Vpsraw_ymm_ymm_imm8, VEX_Vpsrad_ymm_ymm_imm8, EVEX_Vpsraq_zmm_k1z_zmmm512b64_imm8],
        [INVALID, VEX_Vpsraw_ymm_ymm_xmmm128, VEX_Vpsrad_ymm_ymm_xmmm128, EVEX_Vpsraq_zmm_k1z_zmm_xmmm128],
        [INVALID, EVEX_Vpsravw_zmm_k1z_zmm_zmmm512, VEX_Vpsravd_ymm_ymm_ymmm256, EVEX_Vpsravq_zmm_k1z_zmm_zmmm512b64],
    ],
];
pub(super) const AND: Code = VEX_Vpand_ymm_ymm_ymmm256;
pub(super) const OR: Code = VEX_Vpor_ymm_ymm_ymmm256;
const XOR: Code = VEX_Vpxor_ymm_ymm_ymmm256;

impl Selector<'_> {
    /// Without VNNI, each part is finished before the next starts, so that a tile needs only one register for products.
    fn add_products(&mut self, prim: Prim, sources: &[Value], part: usize) -> VReg {
        let (total, first, second) =
            (self.reg(sources[0], part), self.reg(sources[1], part), self.operand(sources[2], part));
        if self.target.byte_products {
            let codes = match prim {
                Prim::AddProducts => [VEX_Vpdpwssd_ymm_ymm_ymmm256, EVEX_Vpdpwssd_zmm_k1z_zmm_zmmm512b32],
                _ => [VEX_Vpdpbusd_ymm_ymm_ymmm256, EVEX_Vpdpbusd_zmm_k1z_zmm_zmmm512b32],
            };
            return self.update(codes[usize::from(self.target.avx512)], total, args![first, second]);
        }
        let (first, second) = match prim {
            Prim::AddProducts => (first, second),
            _ => (self.vector(VEX_Vpmaddubsw_ymm_ymm_ymmm256, args![first, second]), self.lanes(2, |_| 1)),
        };
        let sums = self.vector(VEX_Vpmaddwd_ymm_ymm_ymmm256, args![first, second]);
        self.update(VEX_Vpaddd_ymm_ymm_ymmm256, total, args![Arg::Again, sums])
    }

    pub(super) fn integers(&mut self, prim: Prim, ty: Ty, sources: &[Value], part: usize) -> VReg {
        let (a, b, signed) = (sources[0], sources[sources.len() - 1], ty.elem.is_signed());
        if let Some(result) = self.ternary_logic(prim, sources, part) {
            return result;
        }
        let and_not = self.complemented(a).zip(Some(b)).or(self.complemented(b).zip(Some(a)));
        let commutative = match prim {
            Prim::Isa(Op::And) if let Some((inverted, other)) = and_not => {
                let (inverted, other) = (self.reg(inverted, part), self.operand(other, part));
                return self.vector(VEX_Vpandn_ymm_ymm_ymmm256, args![inverted, other]);
            }
            Prim::Isa(Op::And) => AND,
            Prim::Isa(Op::Or) => OR,
            Prim::Isa(Op::Xor) => XOR,
            Prim::Isa(Op::Add) => by_width(ty, ADD),
            Prim::Isa(Op::Mul) => by_width(ty, MUL),
            Prim::Isa(Op::Eq) => by_width(ty, EQUAL),
            Prim::Isa(Op::Min) => by_width(ty, MIN[usize::from(signed)]),
            Prim::Isa(Op::Max) => by_width(ty, MAX[usize::from(signed)]),
            Prim::Isa(Op::Mulhi) if signed => VEX_Vpmulhw_ymm_ymm_ymmm256,
            Prim::Isa(Op::Mulhi) => VEX_Vpmulhuw_ymm_ymm_ymmm256,
            Prim::SaturatingAdd => SATURATING_ADD[usize::from(signed)][usize::from(ty.width / 2)],
            Prim::Average if ty.width == 1 => VEX_Vpavgb_ymm_ymm_ymmm256,
            Prim::Average => VEX_Vpavgw_ymm_ymm_ymmm256,
            Prim::SumOfProducts => VEX_Vpmaddwd_ymm_ymm_ymmm256,
            Prim::SumOfDifferences => VEX_Vpsadbw_ymm_ymm_ymmm256,
            Prim::AddByteProducts | Prim::AddProducts => return self.add_products(prim, sources, part),
            Prim::RotateLeft if self.target.avx512 && ty.width >= 4 => {
                let codes = [EVEX_Vprold_zmm_k1z_zmmm512b32_imm8, EVEX_Vprolq_zmm_k1z_zmmm512b64_imm8];
                let (x, bits) = (self.reg(a, part), self.as_immediate(b).unwrap_or(0));
                return self.vector(codes[usize::from(ty.width == 8)], args![x, bits]);
            }
            Prim::RotateLeft => {
                let (width, bytes) = (usize::from(ty.width), self.as_immediate(b).unwrap_or(0) as usize / 8);
                let control = self.lanes(1, |byte| (byte / width * width + (byte + width - bytes) % width) as u64 % 16);
                let x = self.reg(a, part);
                return self.vector(VEX_Vpshufb_ymm_ymm_ymmm256, args![x, control]);
            }
            _ => INVALID,
        };
        if self.has(commutative) {
            let operands = self.commuted(a, b, part);
            return self.vector(commutative, &operands);
        } else if matches!(prim, Prim::ShiftLeft | Prim::ShiftRight) {
            return self.shift_lanes(prim, ty, a, b, part);
        }
        let (x, y) = (self.reg(a, part), self.reg(b, part));
        match prim {
            Prim::Isa(Op::Sub) => {
                let y = self.operand(b, part);
                self.vector(by_width(ty, SUB), args![x, y])
            }
            Prim::SaturatingSub => {
                let y = self.operand(b, part);
                self.vector(SATURATING_SUB[usize::from(signed)][usize::from(ty.width / 2)], args![x, y])
            }
            Prim::Isa(Op::Neg) => self.negate(ty, x),
            Prim::Isa(Op::Not) => self.invert(x),
            Prim::Isa(Op::Clz) => {
                let codes = [EVEX_Vplzcntd_zmm_k1z_zmmm512b32, EVEX_Vplzcntq_zmm_k1z_zmmm512b64];
                self.vector(codes[usize::from(ty.width == 8)], args![x])
            }
            Prim::Isa(Op::Abs) if self.has(by_width(ty, ABS)) => self.vector(by_width(ty, ABS), args![x]),
            Prim::Isa(Op::Abs) => {
                let negated = self.negate(ty, x);
                self.vector(VEX_Vblendvpd_ymm_ymm_ymmm256_ymm, args![x, negated, x])
            }
            Prim::Isa(Op::Mul) if ty.width == 1 => self.multiply_bytes(x, y),
            Prim::Isa(Op::Mul) => self.multiply_words([a, b], x, y),
            Prim::Isa(Op::Ne) => {
                let equal = self.integers(Prim::Isa(Op::Eq), ty, sources, part);
                self.invert(equal)
            }
            Prim::Isa(Op::Lt) | Prim::Below => self.greater(ty, signed && prim != Prim::Below, y, x),
            Prim::Isa(Op::Le) => {
                let greater = self.greater(ty, signed, x, y);
                self.invert(greater)
            }
            Prim::Isa(op @ (Op::Min | Op::Max)) => {
                let second_wins =
                    if op == Op::Min { self.greater(ty, signed, x, y) } else { self.greater(ty, signed, y, x) };
                self.vector(VEX_Vblendvpd_ymm_ymm_ymmm256_ymm, args![x, y, second_wins])
            }
            _ => unreachable!("the IR builder leaves no {prim:?} on {}", ty.elem),
        }
    }

    /// `code` on `x`, and on `bits` in every lane of `width` bytes.
    pub(super) fn with_lanes(&mut self, code: Code, x: VReg, width: u8, bits: u64) -> VReg {
        let constant = self.lanes(width, |_| bits);
        self.vector(code, args![x, constant])
    }

    fn invert(&mut self, x: VReg) -> VReg {
        self.with_lanes(XOR, x, 8, u64::MAX)
    }

    pub(super) fn zeros(&mut self) -> VReg {
        let zeros = self.lanes(8, |_| 0);
        self.loaded(zeros)
    }

    fn negate(&mut self, ty: Ty, x: VReg) -> VReg {
        let zeros = self.zeros();
        self.vector(by_width(ty, SUB), args![zeros, x])
    }

    fn greater(&mut self, ty: Ty, signed: bool, x: VReg, y: VReg) -> VReg {
        let top = 1 << (8 * ty.width - 1);
        let [x, y] = [x, y].map(|side| if signed { side } else { self.with_lanes(XOR, side, ty.width, top) });
        self.vector(by_width(ty, GREATER), args![x, y])
    }

    /// Even and odd bytes are multiplied as 16-bit lanes.
    fn multiply_bytes(&mut self, x: VReg, y: VReg) -> VReg {
        let (high_x, high_y) = (self.vector(VEX_Vpsrlw_ymm_ymm_imm8, args![x, 8]), self.with_lanes(AND, y, 2, 0xff00));
        let (even, odd) = (self.vector(MUL[1], args![x, y]), self.vector(MUL[1], args![high_x, high_y]));
        let even = self.with_lanes(AND, even, 2, 0xff);
        self.vector(OR, args![even, odd])
    }

    /// 64-bit lanes, from products of their halves. One is enough for values that were widened from 32 bits.
    fn multiply_words(&mut self, values: [Value; 2], x: VReg, y: VReg) -> VReg {
        let fits = |value: Value, signed: bool| match self.function.inst(value) {
            Inst::Const(bits) if signed => i32::try_from(*bits as i64).is_ok(),
            Inst::Const(bits) => u32::try_from(*bits).is_ok(),
            Inst::Apply(Prim::Isa(Op::Cvt), source) => {
                let from = self.function.ty(source[0]);
                from.elem.is_integer() && (from.elem.is_signed() == signed || (signed && from.width < 4))
            }
            Inst::Apply(Prim::ShiftRight, sources) if !signed && self.function.ty(value).elem.is_unsigned() => {
                self.as_immediate(sources[1]).is_some_and(|count| count >= 32)
            }
            Inst::Apply(Prim::Isa(Op::And), sources) if !signed => {
                matches!(self.function.inst(sources[1]), Inst::Const(0..=0xffff_ffff))
            }
            _ => false,
        };
        if values.iter().all(|&value| fits(value, true)) {
            return self.vector(VEX_Vpmuldq_ymm_ymm_ymmm256, args![x, y]);
        }
        let small = values.map(|value| fits(value, false));
        if self.target.avx512 && small != [true; 2] {
            return self.vector(EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64, args![x, y]);
        }
        let mut product = self.vector(VEX_Vpmuludq_ymm_ymm_ymmm256, args![x, y]);
        for (_, one, other) in [(small[0], x, y), (small[1], y, x)].into_iter().filter(|side| !side.0) {
            let high = self.vector(VEX_Vpsrlq_ymm_ymm_imm8, args![one, 32]);
            let cross = self.vector(VEX_Vpmuludq_ymm_ymm_ymmm256, args![high, other]);
            let cross = self.vector(VEX_Vpsllq_ymm_ymm_imm8, args![cross, 32]);
            product = self.vector(ADD[3], args![product, cross]);
        }
        product
    }

    fn shift_lanes(&mut self, prim: Prim, ty: Ty, a: Value, count: Value, part: usize) -> VReg {
        let x = self.reg(a, part);
        let (how, count): (usize, Arg) = match self.as_immediate(count) {
            Some(literal) => (0, literal.into()),
            None if self.function.ty(count).lanes > 1 => (2, self.operand(count, part)),
            None => {
                let count = self.reg(count, 0);
                (1, self.vector(VEX_Vmovd_xmm_rm32, args![count]).into())
            }
        };
        let direction = if prim == Prim::ShiftLeft { 0 } else { 1 + usize::from(ty.elem.is_signed()) };
        let code = |direction: usize| by_width(ty, SHIFTS[direction][how]);
        let literal = if let Arg::Immediate(bits) = count { Some(bits) } else { None };
        let unsigned = |this: &mut Self, direction: usize, x: VReg| {
            let shifted = this.vector(code(direction), args![x, count]);
            if ty.width > 1 {
                return shifted;
            } else if let Some(bits) = literal {
                return this.with_lanes(AND, shifted, 1, if direction == 0 { 0xff << bits } else { 0xff >> bits });
            }
            // Each byte keeps the bits that stayed inside it: those that the same shift leaves of a byte of ones.
            let ones = this.lanes(2, |_| if direction == 0 { 0x00ff } else { 0xff00 });
            let ones = this.loaded(ones);
            let (kept, own_byte) =
                (this.vector(code(direction), args![ones, count]), this.lanes(1, |_| direction as u64));
            let kept = this.vector(VEX_Vpshufb_ymm_ymm_ymmm256, args![kept, own_byte]);
            this.vector(AND, args![shifted, kept])
        };
        if direction < 2 {
            return unsigned(self, direction, x);
        } else if self.has(code(direction)) {
            return self.vector(code(direction), args![x, count]);
        }
        // After an unsigned shift, flipping the old sign bit and subtracting it fills the bits above it.
        let (shifted, top) = (unsigned(self, 1, x), 1_u64 << (8 * ty.width - 1));
        let mut sign = self.lanes(ty.width, |_| top >> literal.unwrap_or(0));
        if literal.is_none() {
            let top = self.loaded(sign);
            sign = unsigned(self, 1, top).into();
        }
        let flipped = self.vector(XOR, args![shifted, sign]);
        self.vector(by_width(ty, SUB), args![flipped, sign])
    }
}
