//! Conversions, and the other operations that move data between lanes or between kinds of register.

use super::integer::AND;
use super::{Parts, Selector, args, by_width, is_general};
use crate::ir::{Prim, Ty, Value};
use crate::wide::machine::{Arg, GENERAL, MASK, VECTOR};
use crate::wide::{XMM, YMM, ZMM};
use iced_x86::Code::{self, *};
use lanevm_isa::{Op, Type};
use regalloc2::VReg;
use smallvec::smallvec;

/// Packing works within each 16 bytes of a register. For 256 bits, this order of the four words undoes that.
const UNZIP: i32 = 0b11_01_10_00;

/// The instruction that extends lanes of one width to another.
fn extension(from: Ty, to: u8) -> Code {
    let [unsigned, signed] = match (from.width, to) {
        (1, 2) => [VEX_Vpmovzxbw_ymm_xmmm128, VEX_Vpmovsxbw_ymm_xmmm128],
        (1, 4) => [VEX_Vpmovzxbd_ymm_xmmm64, VEX_Vpmovsxbd_ymm_xmmm64],
        (1, _) => [VEX_Vpmovzxbq_ymm_xmmm32, VEX_Vpmovsxbq_ymm_xmmm32],
        (2, 4) => [VEX_Vpmovzxwd_ymm_xmmm128, VEX_Vpmovsxwd_ymm_xmmm128],
        (2, _) => [VEX_Vpmovzxwq_ymm_xmmm64, VEX_Vpmovsxwq_ymm_xmmm64],
        _ => [VEX_Vpmovzxdq_ymm_xmmm128, VEX_Vpmovsxdq_ymm_xmmm128],
    };
    if from.elem.is_unsigned() { unsigned } else { signed }
}

/// AVX-512's instruction that cuts lanes of one width to another.
fn truncation(from: u8, to: u8) -> Code {
    match (from, to) {
        (2, _) => EVEX_Vpmovwb_ymmm256_k1z_zmm,
        (4, 1) => EVEX_Vpmovdb_xmmm128_k1z_zmm,
        (4, _) => EVEX_Vpmovdw_ymmm256_k1z_zmm,
        (_, 1) => EVEX_Vpmovqb_xmmm64_k1z_zmm,
        (_, 2) => EVEX_Vpmovqw_xmmm128_k1z_zmm,
        _ => EVEX_Vpmovqd_ymmm256_k1z_zmm,
    }
}

/// The instruction that converts lanes to or from floats. To an integer, it rounds toward zero.
fn float_conversion(from: Type, to: Type) -> Code {
    match (from, to) {
        (Type::I32, Type::F32) => VEX_Vcvtdq2ps_ymm_ymmm256,
        (Type::I32, Type::F64) => VEX_Vcvtdq2pd_ymm_xmmm128,
        (Type::U32, Type::F32) => EVEX_Vcvtudq2ps_zmm_k1z_zmmm512b32_er,
        (Type::U32, Type::F64) => EVEX_Vcvtudq2pd_zmm_k1z_ymmm256b32_er,
        (Type::I64, Type::F32) => EVEX_Vcvtqq2ps_ymm_k1z_zmmm512b64_er,
        (Type::I64, Type::F64) => EVEX_Vcvtqq2pd_zmm_k1z_zmmm512b64_er,
        (Type::U64, Type::F32) => EVEX_Vcvtuqq2ps_ymm_k1z_zmmm512b64_er,
        (Type::U64, Type::F64) => EVEX_Vcvtuqq2pd_zmm_k1z_zmmm512b64_er,
        (Type::F16, Type::F32) => VEX_Vcvtph2ps_ymm_xmmm128,
        (Type::F32, Type::F16) => VEX_Vcvtps2ph_xmmm128_ymm_imm8,
        (Type::F32, Type::F64) => VEX_Vcvtps2pd_ymm_xmmm128,
        (Type::F32, Type::I32) => VEX_Vcvttps2dq_ymm_ymmm256,
        (Type::F32, Type::I64) => EVEX_Vcvttps2qq_zmm_k1z_ymmm256b32_sae,
        (Type::F64, Type::F32) => VEX_Vcvtpd2ps_xmm_ymmm256,
        (Type::F64, Type::I32) => VEX_Vcvttpd2dq_xmm_ymmm256,
        (Type::F64, Type::I64) => EVEX_Vcvttpd2qq_zmm_k1z_zmmm512b64_sae,
        _ => INVALID,
    }
}

impl Selector<'_> {
    pub(super) fn splat(&mut self, scalar: Value, ty: Ty) -> VReg {
        let source: Arg = match self.source(scalar).filter(|_| ty.elem != Type::Bool) {
            Some(memory) => memory.into(),
            None if ty.elem.is_float() => self.reg(scalar, 0).into(),
            None => {
                let bits = self.reg(scalar, 0);
                let bits = if ty.elem == Type::Bool { self.update(Neg_rm64, bits, &[]) } else { bits };
                if self.class_of(ty) == MASK {
                    return self.define(MASK, VEX_Kmovq_kr_r64, args![bits]);
                } else if self.target.avx512 {
                    let codes = [
                        EVEX_Vpbroadcastb_zmm_k1z_r32,
                        EVEX_Vpbroadcastw_zmm_k1z_r32,
                        EVEX_Vpbroadcastd_zmm_k1z_r32,
                        EVEX_Vpbroadcastq_zmm_k1z_r64,
                    ];
                    return self.vector(by_width(ty, codes), args![bits]);
                }
                self.vector(VEX_Vmovq_xmm_rm64, args![bits]).into()
            }
        };
        let codes = [
            VEX_Vpbroadcastb_ymm_xmmm8,
            VEX_Vpbroadcastw_ymm_xmmm16,
            VEX_Vpbroadcastd_ymm_xmmm32,
            VEX_Vpbroadcastq_ymm_xmmm64,
        ];
        self.vector(by_width(ty, codes), &[source])
    }

    /// A register that starts with `count` bytes of a vector of the type `ty`, from `offset`, which is a multiple of that.
    pub(super) fn bytes_from(&mut self, parts: &[VReg], ty: Ty, offset: usize, count: usize) -> VReg {
        let length = self.length_of(ty);
        let (mut reg, offset) = (parts[offset / length], offset % length);
        if offset >= XMM {
            let (code, unit) = if count == YMM {
                (EVEX_Vextracti64x4_ymmm256_k1z_zmm_imm8, YMM)
            } else {
                (VEX_Vextracti128_xmmm128_ymm_imm8, XMM)
            };
            let reach = if offset < YMM { YMM } else { ZMM };
            reg = self.at(reach, |this| this.vector(code, args![reg, (offset / unit) as i32]));
        }
        if offset.is_multiple_of(XMM) {
            reg
        } else {
            self.vector(VEX_Vpsrldq_xmm_xmm_imm8, args![reg, (offset % XMM) as i32])
        }
    }

    /// A vector in registers of `bytes` each.
    pub(super) fn pieces(&mut self, value: Value, bytes: usize) -> Parts {
        let (ty, parts) = (self.function.ty(value), self.parts(value));
        (0..ty.bytes()).step_by(bytes).map(|offset| self.bytes_from(&parts, ty, offset, bytes)).collect()
    }

    /// The parts of a vector of the type `ty`, from registers that start with `bytes` of it each.
    pub(super) fn join(&mut self, mut pieces: Parts, mut bytes: usize, ty: Ty) -> Parts {
        while pieces.len() > self.part_count(ty) {
            let joined = pieces.chunks(2).map(|pair| {
                self.at(2 * bytes, |this| match bytes {
                    4 => this.vector(VEX_Vpunpckldq_xmm_xmm_xmmm128, args![pair[0], pair[1]]),
                    8 => this.vector(VEX_Vpunpcklqdq_xmm_xmm_xmmm128, args![pair[0], pair[1]]),
                    XMM => this.vector(VEX_Vinserti128_ymm_ymm_xmmm128_imm8, args![pair[0], pair[1], 1]),
                    _ => this.vector(EVEX_Vinserti64x4_zmm_k1z_zmm_ymmm256_imm8, args![pair[0], pair[1], 1]),
                })
            });
            (pieces, bytes) = (joined.collect(), 2 * bytes);
        }
        pieces
    }

    /// The first lane of `reg`, as a scalar of `ty`.
    pub(super) fn first_lane(&mut self, reg: VReg, ty: Ty) -> VReg {
        if ty.elem.is_float() {
            return reg;
        }
        let bits = self.general(VEX_Vmovq_rm64_xmm, args![reg]);
        if ty.elem == Type::Bool { self.update(And_rm64_imm32, bits, args![1]) } else { self.extend(bits.into(), ty) }
    }

    pub(super) fn half(&mut self, of: Value, upper: bool) -> Parts {
        let (ty, parts) = (self.function.ty(of), self.parts(of));
        if parts.len() > 1 {
            return Parts::from_slice(parts.chunks(parts.len() / 2).nth(upper.into()).unwrap_or_default());
        }
        let half = self.bytes_from(&parts, ty, if upper { ty.bytes() / 2 } else { 0 }, ty.bytes() / 2);
        smallvec![if ty.lanes == 2 { self.first_lane(half, ty.with_lanes(1)) } else { half }]
    }

    /// The set of the true lanes of a mask in vector registers.
    pub(super) fn bits(&mut self, mask: Value) -> VReg {
        let (ty, parts) = (self.function.ty(mask), self.parts(mask));
        let width = if ty.width == 2 { 1 } else { ty.width };
        let code =
            by_width(ty, [VEX_Vpmovmskb_r32_ymm, VEX_Vpmovmskb_r32_ymm, VEX_Vmovmskps_r32_ymm, VEX_Vmovmskpd_r32_ymm]);
        let per_part = (YMM / usize::from(width)) as i32;
        let sets: Parts =
            self.narrow(parts, ty, width).into_iter().map(|part| self.general(code, args![part])).collect();
        let set = (1..).zip(&sets[1..]).fold(sets[0], |lower, (position, &set)| {
            let shifted = self.update(Shl_rm64_imm8, set, args![position * per_part]);
            self.update(Or_r64_rm64, shifted, args![lower])
        });
        if i32::from(ty.lanes) < per_part {
            self.update(And_rm64_imm32, set, args![ty.all_lanes() as i32])
        } else {
            set
        }
    }

    /// Cuts integers or a mask to their low `width` bytes.
    fn narrow(&mut self, mut parts: Parts, ty: Ty, width: u8) -> Parts {
        let now = ty.width;
        if ty.elem != Type::Bool && width < 4 && width < now {
            // Once the high bytes are clear, no packing step saturates.
            parts = parts.into_iter().map(|part| self.with_lanes(AND, part, now, (1 << (8 * width)) - 1)).collect();
        }
        self.pack(parts, ty, width, |_| ty.elem == Type::Bool)
    }

    /// Halves the lanes until they have `width` bytes. From 4 bytes or 2 they saturate, as `is_signed` says for that width.
    fn pack(&mut self, mut parts: Parts, ty: Ty, width: u8, is_signed: impl Fn(u8) -> bool) -> Parts {
        let (mut now, length) = (ty.width, self.length_of(ty));
        // Four whole registers of 4-byte lanes become one of bytes, whose order one permute puts right.
        let permutes_once = (now, width, parts.len()) == (4, 1, 4) && length > XMM;
        while now > width {
            self.length = self.length_of(Ty { width: now, ..ty });
            let packed = parts.chunks(2).map(|pair| {
                let (a, b) = (pair[0], pair[pair.len() - 1]);
                let packed = match (now, is_signed(now)) {
                    (8, _) => self.vector(VEX_Vshufps_ymm_ymm_ymmm256_imm8, args![a, b, 0b10_00_10_00]),
                    (4, true) => self.vector(VEX_Vpackssdw_ymm_ymm_ymmm256, args![a, b]),
                    (4, _) => self.vector(VEX_Vpackusdw_ymm_ymm_ymmm256, args![a, b]),
                    (_, true) => self.vector(VEX_Vpacksswb_ymm_ymm_ymmm256, args![a, b]),
                    _ => self.vector(VEX_Vpackuswb_ymm_ymm_ymmm256, args![a, b]),
                };
                match self.length.min(usize::from(ty.lanes) * usize::from(now)) {
                    ..=XMM => packed,
                    _ if permutes_once && now == 4 => packed,
                    _ if permutes_once => {
                        let pieces = length / XMM;
                        let order = self.lanes(4, |lane| (lane % pieces * 4 + lane / pieces) as u64);
                        let order = self.loaded(order);
                        self.vector(VEX_Vpermd_ymm_ymm_ymmm256, args![order, packed])
                    }
                    YMM => self.vector(VEX_Vpermq_ymm_ymmm256_imm8, args![packed, UNZIP]),
                    _ => {
                        let order = self.lanes(8, |word| (word % 4 * 2 + word / 4) as u64);
                        let order = self.loaded(order);
                        self.vector(EVEX_Vpermq_zmm_k1z_zmm_zmmm512b64, args![order, packed])
                    }
                }
            });
            (parts, now) = (packed.collect(), now / 2);
        }
        parts
    }

    /// Signed lanes as the nearest values of the narrower `to`.
    pub(super) fn saturate(&mut self, value: Value, to: Ty) -> Parts {
        let (parts, from) = (self.parts(value), self.function.ty(value));
        self.pack(parts, from, to.width, |now| to.elem.is_signed() || now > 2 * to.width)
    }

    /// An instruction whose lanes come from ones that are no wider, read straight from memory where they can be.
    fn widen(&mut self, code: Code, value: Value, to: Ty) -> Parts {
        self.length = self.length_of(to);
        let (from, parts) = (self.function.ty(value), self.parts(value));
        let step = self.length / usize::from(to.width) * usize::from(from.width);
        let memory = self.source(value).filter(|_| to.bytes() >= self.length);
        let widened = (0..self.part_count(to)).map(|part| {
            let source = match memory {
                Some(memory) => Arg::from(memory.plus((part * step) as i32)),
                None => self.bytes_from(&parts, from, part * step, step).into(),
            };
            self.vector(code, &[source])
        });
        widened.collect()
    }

    /// An instruction whose lanes come from wider ones, so that its results fill only a piece of a register.
    fn shrink(&mut self, code: Code, value: Value, to: Ty) -> Parts {
        // Rounds to nearest.
        let literals = usize::from(to.elem == Type::F16);
        let pieces: Parts =
            self.parts(value).into_iter().map(|part| self.vector(code, &args![part, 0][..=literals])).collect();
        let bytes = to.bytes() / pieces.len();
        self.join(pieces, bytes, to)
    }

    pub(super) fn convert(&mut self, prim: Prim, value: Value, to: Ty) -> Parts {
        let (from, bitcast) = (self.function.ty(value), prim == Prim::Isa(Op::Bitcast));
        if to.lanes == 1 {
            let source = self.reg(value, 0);
            let needs_whole = is_general(from) && !bitcast && (to.width == 8 || to.elem.is_float());
            let source = if needs_whole && !self.is_whole(value) { self.whole(source, from) } else { source };
            return smallvec![self.convert_scalar(source, from, to, bitcast)];
        }
        let code = float_conversion(from.elem, to.elem);
        match self.has(code) {
            _ if bitcast => self.parts(value),
            true if to.width >= from.width => self.widen(code, value, to),
            true => self.shrink(code, value, to),
            _ if from.elem.is_float() || to.elem.is_float() => self.by_lane(to, &[value], |this, lane| {
                this.convert_scalar(lane[0], from.with_lanes(1), to.with_lanes(1), false)
            }),
            _ if let Some(parts) = self.load_extended(value, to) => parts,
            _ if to.width > from.width => self.widen(extension(from, to.width), value, to),
            _ if self.target.avx512 && to.width < from.width => {
                self.shrink(truncation(from.width, to.width), value, to)
            }
            _ => {
                let parts = self.parts(value);
                self.narrow(parts, from, to.width)
            }
        }
    }

    fn convert_scalar(&mut self, source: VReg, from: Ty, to: Ty, bitcast: bool) -> VReg {
        let single = from.elem == Type::F32 || (!from.elem.is_float() && to.elem == Type::F32);
        match (self.class_of(from), self.class_of(to)) {
            (GENERAL, GENERAL) if from.elem == Type::Bool || to.width >= 4 => source,
            (GENERAL, GENERAL) => self.extend(source.into(), to),
            (GENERAL, _) if bitcast => self.vector(VEX_Vmovq_xmm_rm64, args![source]),
            (_, GENERAL) if bitcast => self.first_lane(source, to),
            (GENERAL, _) => {
                // The result's unused lanes come from a register; one that is just written holds up nothing.
                let filler = self.vector(VEX_Vmovq_xmm_rm64, args![source]);
                self.vector(
                    if single { VEX_Vcvtsi2ss_xmm_xmm_rm64 } else { VEX_Vcvtsi2sd_xmm_xmm_rm64 },
                    args![filler, source],
                )
            }
            (_, VECTOR) => self.vector(
                if single { VEX_Vcvtss2sd_xmm_xmm_xmmm32 } else { VEX_Vcvtsd2ss_xmm_xmm_xmmm64 },
                args![source, source],
            ),
            _ => {
                let codes = if single {
                    [VEX_Vcvttss2si_r32_xmmm32, VEX_Vcvttss2si_r64_xmmm32]
                } else {
                    [VEX_Vcvttsd2si_r32_xmmm64, VEX_Vcvttsd2si_r64_xmmm64]
                };
                let truncated = self.general(codes[usize::from(to.width == 8)], args![source]);
                self.extend(truncated.into(), to)
            }
        }
    }
}
