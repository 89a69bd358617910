//! Scalar integers and truths, in general registers and the flags.

use super::{Selector, args, by_width, is_general};
use crate::ir::{Inst, Prim, Ty, Value};
use crate::wide::YMM;
use crate::wide::machine::{Arg, Effect, GENERAL, Memory, RAX, RDX};
use iced_x86::Code::{self, *};
use lanevm_isa::{Op, Type};
use regalloc2::VReg;

/// A test of the flags. Flipping the lowest bit of its position negates it.
#[derive(Clone, Copy)]
pub(super) struct Condition(usize);

const EQUAL: Condition = Condition(0);
const NOT_EQUAL: Condition = Condition(1);
const BELOW: Condition = Condition(2);
const NOT_BELOW: Condition = Condition(3);
const NOT_ABOVE: Condition = Condition(4);
const ABOVE: Condition = Condition(5);
const LESS: Condition = Condition(6);
const NOT_LESS: Condition = Condition(7);
const NOT_GREATER: Condition = Condition(8);
const GREATER: Condition = Condition(9);
const UNORDERED: Condition = Condition(10);
const ORDERED: Condition = Condition(11);

/// By condition: its jump, its conditional move, and its byte setter.
const CONDITIONAL: [[Code; 3]; 12] = [
    [Je_rel32_64, Cmove_r64_rm64, Sete_rm8],
    [Jne_rel32_64, Cmovne_r64_rm64, Setne_rm8],
    [Jb_rel32_64, Cmovb_r64_rm64, Setb_rm8],
    [Jae_rel32_64, Cmovae_r64_rm64, Setae_rm8],
    [Jbe_rel32_64, Cmovbe_r64_rm64, Setbe_rm8],
    [Ja_rel32_64, Cmova_r64_rm64, Seta_rm8],
    [Jl_rel32_64, Cmovl_r64_rm64, Setl_rm8],
    [Jge_rel32_64, Cmovge_r64_rm64, Setge_rm8],
    [Jle_rel32_64, Cmovle_r64_rm64, Setle_rm8],
    [Jg_rel32_64, Cmovg_r64_rm64, Setg_rm8],
    [Jp_rel32_64, Cmovp_r64_rm64, Setp_rm8],
    [Jnp_rel32_64, Cmovnp_r64_rm64, Setnp_rm8],
];

impl Condition {
    pub fn jump(self) -> Code {
        CONDITIONAL[self.0][0]
    }
}

/// The form of a 64-bit instruction for an integer of the type `ty`.
fn sized(code: Code, ty: Ty) -> Code {
    match code {
        _ if ty.width != 4 => code,
        And_r64_rm64 => And_r32_rm32,
        And_rm64_imm32 => And_rm32_imm32,
        Or_r64_rm64 => Or_r32_rm32,
        Or_rm64_imm32 => Or_rm32_imm32,
        Xor_r64_rm64 => Xor_r32_rm32,
        Xor_rm64_imm32 => Xor_rm32_imm32,
        Sub_r64_rm64 => Sub_r32_rm32,
        Sub_rm64_imm32 => Sub_rm32_imm32,
        Imul_r64_rm64 => Imul_r32_rm32,
        Imul_r64_rm64_imm32 => Imul_r32_rm32_imm32,
        Lea_r64_m => Lea_r32_m,
        Cmp_r64_rm64 => Cmp_r32_rm32,
        Cmp_rm64_imm32 => Cmp_rm32_imm32,
        Test_rm64_r64 => Test_rm32_r32,
        Test_rm64_imm32 => Test_rm32_imm32,
        Shl_rm64_imm8 => Shl_rm32_imm8,
        Shr_rm64_imm8 => Shr_rm32_imm8,
        Sar_rm64_imm8 => Sar_rm32_imm8,
        VEX_Shlx_r64_rm64_r64 => VEX_Shlx_r32_rm32_r32,
        VEX_Shrx_r64_rm64_r64 => VEX_Shrx_r32_rm32_r32,
        VEX_Sarx_r64_rm64_r64 => VEX_Sarx_r32_rm32_r32,
        VEX_Rorx_r64_rm64_imm8 => VEX_Rorx_r32_rm32_imm8,
        _ => unreachable!("{code:?} has no 32-bit form here"),
    }
}

/// Whether the truth that `prim` gives for scalars comes out of the flags.
pub(super) fn is_comparison(prim: Prim) -> bool {
    matches!(prim, Prim::Below | Prim::Isa(Op::Eq | Op::Ne | Op::Lt | Op::Le))
}

impl Selector<'_> {
    /// Extends the low bytes of `source`, a register or memory, to the whole register.
    pub(super) fn extend(&mut self, source: Arg, ty: Ty) -> VReg {
        let code = match (source, ty.elem.is_signed()) {
            (Arg::Use(reg), _) if ty.width == 8 => return reg,
            (_, true) => by_width(ty, [Movsx_r64_rm8, Movsx_r64_rm16, Movsxd_r64_rm32, Mov_r64_rm64]),
            (_, false) => by_width(ty, [Movzx_r32_rm8, Movzx_r32_rm16, Mov_r32_rm32, Mov_r64_rm64]),
        };
        self.general(code, &[source])
    }

    /// `reg`, which holds a `ty`, extended to all 64 bits.
    pub(super) fn whole(&mut self, reg: VReg, ty: Ty) -> VReg {
        if ty.width == 4 { self.extend(reg.into(), ty) } else { reg }
    }

    /// Whether `value`, of 4 bytes, is known to fill its whole register as its type says.
    pub(super) fn is_whole(&self, value: Value) -> bool {
        let is_unsigned = self.function.ty(value).elem.is_unsigned();
        match self.function.inst(value) {
            Inst::Load { .. } => true,
            Inst::Apply(Prim::Isa(Op::Bitcast), sources) if is_unsigned => self.clears_upper_half(sources[0]),
            _ => is_unsigned && self.clears_upper_half(value),
        }
    }

    fn clears_upper_half(&self, value: Value) -> bool {
        use Op::{Add, And, Mul, Or, Sub, Xor};
        let Inst::Apply(prim, _) = self.function.inst(value) else { return false };
        is_general(self.function.ty(value))
            && matches!(prim, Prim::Isa(Add | Sub | Mul | And | Or | Xor) | Prim::ShiftLeft | Prim::ShiftRight)
    }

    /// An integer for the operand that may be in memory. One from outside the loop then needs no register.
    fn integer_operand(&mut self, value: Value) -> Arg {
        let reg = self.reg(value, 0);
        if self.as_integer(value).is_some() || self.is_in_loop(value) { reg.into() } else { Arg::UseOrSpill(reg) }
    }

    /// The two floats of which `truth` asks whether either is NaN, if it does.
    pub(super) fn unordered(&self, truth: Value) -> Option<[Value; 2]> {
        let tested = |truth| match self.function.inst(truth) {
            Inst::Apply(Prim::Isa(Op::Ne), sides) if sides[0] == sides[1] => Some(sides[0]),
            _ => None,
        };
        let Inst::Apply(Prim::Isa(Op::Or), truths) = self.function.inst(truth) else { return None };
        let (a, b) = (tested(truths[0])?, tested(truths[1])?);
        (self.function.ty(a) == self.function.ty(b) && self.function.ty(a).elem.is_float()).then_some([a, b])
    }

    /// Sets the flags for the scalar `bool` in `truth`. A comparison in this loop is done here, and not kept in a byte.
    pub(super) fn test(&mut self, truth: Value) -> Condition {
        let (here, near) = (self.known[truth.0 as usize].block == self.current.0, self.is_in_loop(truth));
        match self.function.inst(truth) {
            _ if near && let Some([a, b]) = self.unordered(truth) => {
                self.order_floats(a, b);
                UNORDERED
            }
            Inst::Apply(Prim::Isa(Op::And), sources) if near => {
                let (a, b) = (self.integer_operand(sources[0]), self.reg(sources[1], 0));
                self.emit(Test_rm64_r64, Effect::SetsFlags, args![a, b]);
                NOT_EQUAL
            }
            Inst::Apply(Prim::Isa(Op::Not), sources) if near => Condition(self.test(sources[0]).0 ^ 1),
            Inst::Apply(prim, sources) if near && is_comparison(*prim) => self.compare(*prim, sources[0], sources[1]),
            Inst::Any(mask) if here && self.target.avx512 => {
                self.test_mask(*mask);
                NOT_EQUAL
            }
            Inst::Any(mask) if here => {
                let (ty, parts) = (self.function.ty(*mask), self.parts(*mask));
                let either = |merged, &part| self.vector(VEX_Vpor_ymm_ymm_ymmm256, args![merged, part]);
                let merged = parts[1..].iter().fold(parts[0], either);
                let bytes = self.general(VEX_Vpmovmskb_r32_ymm, args![merged]);
                match ty.bytes() {
                    YMM.. => self.emit(Test_rm64_r64, Effect::SetsFlags, args![bytes, bytes]),
                    filled => self.emit(Test_rm64_imm32, Effect::SetsFlags, args![bytes, (1 << filled) - 1]),
                }
                NOT_EQUAL
            }
            _ => {
                match self.integer_operand(truth) {
                    Arg::Use(byte) => self.emit(Test_rm64_r64, Effect::SetsFlags, args![byte, byte]),
                    byte => self.emit(Cmp_rm64_imm32, Effect::SetsFlags, args![byte, 0]),
                }
                NOT_EQUAL
            }
        }
    }

    fn compare(&mut self, prim: Prim, a: Value, b: Value) -> Condition {
        let ty = self.function.ty(a);
        if ty.elem.is_float() {
            return self.compare_floats(prim, ty, a, b);
        }
        let swap = self.as_immediate(a).is_some();
        let (a, b) = if swap { (b, a) } else { (a, b) };
        let masked = match self.function.inst(a) {
            Inst::Apply(Prim::Isa(Op::And), sources) if self.known[a.0 as usize].block == self.current.0 => {
                let equality = matches!(prim, Prim::Isa(Op::Eq | Op::Ne)) && self.as_immediate(b) == Some(0);
                equality.then_some((sources[0], sources[1]))
            }
            _ => None,
        };
        let (code, first, second) = match (masked, self.as_immediate(b)) {
            (Some((value, mask)), _) if let Some(mask) = self.as_immediate(mask) => {
                (Test_rm64_imm32, self.reg(value, 0), Arg::from(mask))
            }
            (Some((value, mask)), _) => (Test_rm64_r64, self.reg(value, 0), self.reg(mask, 0).into()),
            (None, Some(literal)) => (Cmp_rm64_imm32, self.reg(a, 0), literal.into()),
            (None, None) => (Cmp_r64_rm64, self.reg(a, 0), self.integer_operand(b)),
        };
        self.emit(sized(code, ty), Effect::SetsFlags, args![first, second]);
        let [straight, swapped] = match (prim, ty.elem.is_signed()) {
            (Prim::Isa(Op::Eq), _) => [EQUAL; 2],
            (Prim::Isa(Op::Ne), _) => [NOT_EQUAL; 2],
            (Prim::Isa(Op::Lt), true) => [LESS, GREATER],
            (Prim::Isa(Op::Le), true) => [NOT_GREATER, NOT_LESS],
            (Prim::Isa(Op::Le), false) => [NOT_ABOVE, NOT_BELOW],
            _ => [BELOW, ABOVE],
        };
        if swap { swapped } else { straight }
    }

    fn order_floats(&mut self, a: Value, b: Value) {
        let is_single = self.function.ty(a).elem == Type::F32;
        let (a, b) = (self.reg(a, 0), self.operand(b, 0));
        let code = if is_single { VEX_Vucomiss_xmm_xmmm32 } else { VEX_Vucomisd_xmm_xmmm64 };
        self.emit(code, Effect::SetsFlags, args![a, b]);
    }

    fn compare_floats(&mut self, prim: Prim, ty: Ty, a: Value, b: Value) -> Condition {
        if let Prim::Isa(op @ (Op::Lt | Op::Le)) = prim {
            // NaN sets the flags as "below" does, so the sides are swapped.
            self.order_floats(b, a);
            return if op == Op::Lt { ABOVE } else { NOT_BELOW };
        } else if a == b {
            self.order_floats(a, b);
            return if prim == Prim::Isa(Op::Eq) { ORDERED } else { UNORDERED };
        }
        let mask = self.float(prim, ty, &[a, b], 0);
        let bits = self.general(VEX_Vmovd_rm32_xmm, args![mask]);
        self.emit(Test_rm64_r64, Effect::SetsFlags, args![bits, bits]);
        NOT_EQUAL
    }

    /// The comparison or [`Inst::Any`] in `value`, as 0 or 1.
    pub(super) fn truth(&mut self, value: Value) -> VReg {
        let (zero, condition, result) = (self.integer(0), self.test(value), self.fresh(GENERAL));
        self.emit(CONDITIONAL[condition.0][2], Effect::ReadsFlags, &[Arg::Update(zero, result)]);
        result
    }

    fn choose(&mut self, condition: Condition, if_true: VReg, if_false: VReg) -> VReg {
        let result = self.fresh(GENERAL);
        self.emit(CONDITIONAL[condition.0][1], Effect::ReadsFlags, args![Arg::Update(if_false, result), if_true]);
        result
    }

    /// [`Prim::Quotient`], or `MULHI` on 64 bits.
    pub(super) fn divide_or_multiply(&mut self, prim: Prim, ty: Ty, a: VReg, b: VReg) -> VReg {
        let (signed, [low, high]) = (ty.elem.is_signed(), [(); 2].map(|()| self.fresh(GENERAL)));
        let mut args = vec![Arg::Use(b), Arg::In(a, RAX), Arg::Out(low, RAX), Arg::Out(high, RDX)];
        if prim != Prim::Quotient {
            self.emit(if signed { Imul_rm64 } else { Mul_rm64 }, Effect::None, &args);
            return high;
        }
        let upper = if signed { self.update(Sar_rm64_imm8, a, args![63]) } else { self.integer(0) };
        args.push(Arg::In(upper, RDX));
        self.emit(if signed { Idiv_rm64 } else { Div_rm64 }, Effect::None, &args);
        low
    }

    /// An instruction with one form for a register and one for a literal.
    fn binary(&mut self, [with_register, with_literal]: [Code; 2], a: VReg, b: Value) -> VReg {
        let ty = self.function.ty(b);
        let (code, b) =
            self.as_immediate(b).map_or_else(|| (with_register, self.integer_operand(b)), |b| (with_literal, b.into()));
        self.update(sized(code, ty), a, &[b])
    }

    pub(super) fn scalar(&mut self, prim: Prim, ty: Ty, sources: &[Value]) -> VReg {
        let signed = ty.elem.is_signed();
        if prim == Prim::Isa(Op::Sel) {
            let [if_true, if_false] = [1, 2].map(|side| self.reg(sources[side], 0));
            let condition = self.test(sources[0]);
            return self.choose(condition, if_true, if_false);
        }
        let (a, b) = (self.reg(sources[0], 0), sources[sources.len() - 1]);
        let literal = self.as_immediate(b);
        let wrapped = match prim {
            Prim::Isa(Op::And) => return self.binary([And_r64_rm64, And_rm64_imm32], a, b),
            Prim::Isa(Op::Or) => return self.binary([Or_r64_rm64, Or_rm64_imm32], a, b),
            Prim::Isa(Op::Xor) => return self.binary([Xor_r64_rm64, Xor_rm64_imm32], a, b),
            Prim::Isa(Op::Not) if ty.elem == Type::Bool => return self.update(Xor_rm64_imm32, a, args![1]),
            Prim::Isa(op @ (Op::Min | Op::Max)) => {
                let b = self.reg(b, 0);
                self.emit(sized(Cmp_r64_rm64, ty), Effect::SetsFlags, args![a, b]);
                let less = if signed { LESS } else { BELOW };
                return self.choose(Condition(less.0 ^ usize::from(op == Op::Max)), a, b);
            }
            Prim::ShiftRight => {
                let [by_register, by_literal] = if signed {
                    [VEX_Sarx_r64_rm64_r64, Sar_rm64_imm8]
                } else {
                    [VEX_Shrx_r64_rm64_r64, Shr_rm64_imm8]
                };
                return self.shift([by_register, by_literal].map(|code| sized(code, ty)), a, b);
            }
            Prim::Quotient | Prim::Isa(Op::Mulhi) => {
                let b = self.reg(b, 0);
                let [a, b] = [a, b].map(|side| self.whole(side, ty));
                return self.divide_or_multiply(prim, ty, a, b);
            }
            Prim::TrailingZeros => return self.general(Tzcnt_r64_rm64, args![a]),
            Prim::Isa(op @ (Op::Popcnt | Op::Clz)) => {
                let bits = self.extend(a.into(), ty.of(ty.elem.unsigned()));
                if op == Op::Popcnt {
                    return self.general(Popcnt_r64_rm64, args![bits]);
                }
                let zeros = self.general(Lzcnt_r64_rm64, args![bits]);
                return self.update(Sub_rm64_imm32, zeros, args![64 - ty.elem.bits() as i32]);
            }
            Prim::Isa(Op::Add) => {
                let index = literal.is_none().then(|| (self.reg(b, 0), 0));
                self.general(
                    sized(Lea_r64_m, ty),
                    args![Memory { base: Some(a), index, displacement: literal.unwrap_or(0) }],
                )
            }
            Prim::Isa(Op::Sub) => self.binary([Sub_r64_rm64, Sub_rm64_imm32], a, b),
            Prim::Isa(Op::Mul) if let Some(literal) = literal => {
                self.general(sized(Imul_r64_rm64_imm32, ty), args![a, literal])
            }
            Prim::Isa(Op::Mul) => self.binary([Imul_r64_rm64; 2], a, b),
            Prim::Isa(Op::Neg) => self.update(Neg_rm64, a, &[]),
            Prim::Isa(Op::Not) => self.update(Not_rm64, a, &[]),
            Prim::Isa(Op::Abs) => {
                let negated = self.update(Neg_rm64, a, &[]);
                self.emit(sized(Test_rm64_r64, ty), Effect::SetsFlags, args![a, a]);
                self.choose(LESS, negated, a)
            }
            Prim::ShiftLeft => self.shift([VEX_Shlx_r64_rm64_r64, Shl_rm64_imm8].map(|code| sized(code, ty)), a, b),
            Prim::RotateLeft => {
                self.general(sized(VEX_Rorx_r64_rm64_imm8, ty), args![a, ty.elem.bits() as i32 - literal.unwrap_or(0)])
            }
            _ => unreachable!("the IR builder leaves no {prim:?} on {}", ty.elem),
        };
        if ty.width < 4 { self.extend(wrapped.into(), ty) } else { wrapped }
    }

    fn shift(&mut self, [by_register, by_literal]: [Code; 2], a: VReg, count: Value) -> VReg {
        if let Some(literal) = self.as_immediate(count) {
            return self.update(by_literal, a, args![literal]);
        }
        let count = self.reg(count, 0);
        self.general(by_register, args![a, count])
    }
}
