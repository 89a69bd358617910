//! Conversions, and the other operations that move data between lanes or between kinds of register.

use super::integer::AND;
use super::shuffle::HALF;
use super::{Parts, Selector, args, by_width, class_of, part_count};
use crate::ir::{Prim, Ty, Value};
use crate::wide::machine::{Arg, GENERAL, VECTOR};
use crate::wide::{REGISTER, ZMM_BYTES};
use iced_x86::Code::{self, *};
use lanevm_isa::{Op, Type};
use regalloc2::VReg;
use smallvec::smallvec;

/// Packing works within halves of a register, and this order of its four words undoes that.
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

impl Selector<'_> {
    pub(super) fn splat(&mut self, scalar: Value, ty: Ty) -> VReg {
        let source: Arg = match self.source(scalar).filter(|_| ty.elem != Type::Bool) {
            Some(memory) => memory.into(),
            None if ty.elem.is_float() => self.reg(scalar, 0).into(),
            None => {
                let bits = self.reg(scalar, 0);
                let bits = if ty.elem == Type::Bool { self.update(Neg_rm64, bits, &[]) } else { bits };
                self.vector(VEX_Vmovq_xmm_rm64, args![bits]).into()
            }
        };
        let codes = [
            VEX_Vpbroadcastb_ymm_xmmm8,
            VEX_Vpbroadcastw_ymm_xmmm16,
            VEX_Vbroadcastss_ymm_xmm,
            VEX_Vbroadcastsd_ymm_xmm,
        ];
        let code = match (by_width(ty, codes), source) {
            (VEX_Vbroadcastss_ymm_xmm, Arg::Memory(_)) => VEX_Vbroadcastss_ymm_m32,
            (VEX_Vbroadcastsd_ymm_xmm, Arg::Memory(_)) => VEX_Vbroadcastsd_ymm_m64,
            (code, _) => code,
        };
        self.vector(code, &[source])
    }

    /// A register that starts with the bytes of `parts` from `offset` to the end of their half-register.
    pub(super) fn bytes_from(&mut self, parts: &[VReg], offset: usize) -> VReg {
        let mut reg = parts[offset / REGISTER];
        if offset % REGISTER >= HALF {
            reg = self.vector(VEX_Vextracti128_xmmm128_ymm_imm8, args![reg, 1]);
        }
        if offset.is_multiple_of(HALF) {
            reg
        } else {
            self.vector(VEX_Vpsrldq_xmm_xmm_imm8, args![reg, (offset % HALF) as i32])
        }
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
        let half = self.bytes_from(&parts, if upper { ty.bytes() / 2 } else { 0 });
        smallvec![if ty.lanes == 2 { self.first_lane(half, ty.with_lanes(1)) } else { half }]
    }

    /// The set of a mask's true lanes.
    pub(super) fn bits(&mut self, mask: Value) -> VReg {
        let (ty, parts) = (self.function.ty(mask), self.parts(mask));
        let width = if ty.width == 2 { 1 } else { ty.width };
        let code =
            by_width(ty, [VEX_Vpmovmskb_r32_ymm, VEX_Vpmovmskb_r32_ymm, VEX_Vmovmskps_r32_ymm, VEX_Vmovmskpd_r32_ymm]);
        let per_part = (REGISTER / usize::from(width)) as i32;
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
        let mut now = ty.width;
        while now > width {
            let packed = parts.chunks(2).map(|pair| {
                let (a, b) = (pair[0], pair[pair.len() - 1]);
                let packed = match (now, is_signed(now)) {
                    (8, _) => self.vector(VEX_Vshufps_ymm_ymm_ymmm256_imm8, args![a, b, 0b10_00_10_00]),
                    (4, true) => self.vector(VEX_Vpackssdw_ymm_ymm_ymmm256, args![a, b]),
                    (4, _) => self.vector(VEX_Vpackusdw_ymm_ymm_ymmm256, args![a, b]),
                    (_, true) => self.vector(VEX_Vpacksswb_ymm_ymm_ymmm256, args![a, b]),
                    _ => self.vector(VEX_Vpackuswb_ymm_ymm_ymmm256, args![a, b]),
                };
                let fills_half = usize::from(ty.lanes) * usize::from(now) <= HALF;
                if fills_half { packed } else { self.vector(VEX_Vpermq_ymm_ymmm256_imm8, args![packed, UNZIP]) }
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

    /// An instruction whose lanes come from narrower ones, read straight from memory where they can be.
    fn widen(&mut self, code: Code, value: Value, to: Ty) -> Parts {
        if self.zmm {
            let whole = |part| {
                let source = self.with_zmm(false, |this| this.operand(value, part));
                self.vector(code, &[source])
            };
            return (0..to.bytes() / ZMM_BYTES).map(whole).collect();
        }
        let step = REGISTER / usize::from(to.width) * usize::from(self.function.ty(value).width);
        let (memory, parts) = (self.source(value).filter(|_| to.bytes() >= REGISTER), self.parts(value));
        let widened = (0..part_count(to)).map(|part| {
            let source = match memory {
                Some(memory) => Arg::from(memory.plus((part * step) as i32)),
                None => self.bytes_from(&parts, part * step).into(),
            };
            self.vector(code, &[source])
        });
        widened.collect()
    }

    /// Joins results that each fill half a register.
    fn halved(&mut self, value: Value, convert: impl Fn(&mut Self, VReg) -> VReg) -> Parts {
        let halves: Parts = self.parts(value).into_iter().map(|part| convert(self, part)).collect();
        halves.chunks(2).map(|pair| self.join_halves(pair)).collect()
    }

    /// One or two half-registers as one register.
    pub(super) fn join_halves(&mut self, halves: &[VReg]) -> VReg {
        let &[low, high] = halves else { return halves[0] };
        self.vector(VEX_Vinserti128_ymm_ymm_xmmm128_imm8, args![low, high, 1])
    }

    pub(super) fn convert(&mut self, prim: Prim, value: Value, to: Ty) -> Parts {
        let (from, bitcast) = (self.function.ty(value), prim == Prim::Isa(Op::Bitcast));
        if to.lanes == 1 {
            let source = self.reg(value, 0);
            let needs_whole = class_of(from) == GENERAL && !bitcast && (to.width == 8 || to.elem.is_float());
            let source = if needs_whole && !self.is_whole(value) { self.whole(source, from) } else { source };
            return smallvec![self.convert_scalar(source, from, to, bitcast)];
        }
        let each = |this: &mut Self, code| {
            let converted = (0..this.part_count(to)).map(|part| {
                let source = this.operand(value, part);
                this.vector(code, &[source])
            });
            converted.collect()
        };
        match (from.elem, to.elem) {
            _ if bitcast => self.parts(value),
            (Type::I32, Type::F32) => each(self, VEX_Vcvtdq2ps_ymm_ymmm256),
            (Type::F32, Type::I32) => each(self, VEX_Vcvttps2dq_ymm_ymmm256),
            (Type::I32, Type::F64) => self.widen(VEX_Vcvtdq2pd_ymm_xmmm128, value, to),
            (Type::F32, Type::F64) => self.widen(VEX_Vcvtps2pd_ymm_xmmm128, value, to),
            (Type::F16, _) => self.widen(VEX_Vcvtph2ps_ymm_xmmm128, value, to),
            (Type::F64, Type::I32) => {
                self.halved(value, |this, part| this.vector(VEX_Vcvttpd2dq_xmm_ymmm256, args![part]))
            }
            (Type::F64, Type::F32) => {
                self.halved(value, |this, part| this.vector(VEX_Vcvtpd2ps_xmm_ymmm256, args![part]))
            }
            (_, Type::F16) => {
                self.halved(value, |this, part| this.vector(VEX_Vcvtps2ph_xmmm128_ymm_imm8, args![part, 0]))
            }
            _ if from.elem.is_float() || to.elem.is_float() => self.by_lane(to, &[value], |this, lane| {
                this.convert_scalar(lane[0], from.with_lanes(1), to.with_lanes(1), false)
            }),
            _ if !self.zmm
                && let Some(parts) = self.load_extended(value, to) =>
            {
                parts
            }
            _ if to.width > from.width => self.widen(extension(from, to.width), value, to),
            _ => {
                let parts = self.parts(value);
                self.narrow(parts, from, to.width)
            }
        }
    }

    fn convert_scalar(&mut self, source: VReg, from: Ty, to: Ty, bitcast: bool) -> VReg {
        let single = from.elem == Type::F32 || (!from.elem.is_float() && to.elem == Type::F32);
        match (class_of(from), class_of(to)) {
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
