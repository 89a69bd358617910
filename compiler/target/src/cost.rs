//! What each instruction costs. The figures are rough, and alike for every CPU.

use lanevm_isa::{Op, Type};

/// The work of `op`, in units of one addition. For a math instruction it is the length of its recipe on `f32`.
pub const fn cost(op: Op) -> u32 {
    match op {
        Op::Mov | Op::Bitcast => 0,
        Op::Min | Op::Max | Op::Copysign => 2,
        Op::Mulhi | Op::Popcnt | Op::Clz => 4,
        Op::Div => 6,
        Op::Sqrt => 8,
        Op::Rem => 12,
        Op::Rsqrt | Op::Sigmoid => 14,
        Op::Erf => 15,
        Op::Exp | Op::Exp2 | Op::Sin | Op::Asin | Op::Tanh => 16,
        Op::Cos => 17,
        Op::Acos => 19,
        Op::Expm1 | Op::Tan => 21,
        Op::Log => 22,
        Op::Log2 | Op::Atan2 => 25,
        Op::Log10 => 26,
        Op::Log1p => 28,
        Op::Erfc => 41,
        Op::Pow => 62,
        _ => 1,
    }
}

/// The cycles until the result of `op`, which has the type `ty`, can be used.
pub const fn latency(op: Op, ty: Type) -> u32 {
    match op {
        Op::Mov | Op::Bitcast => 0,
        Op::Div | Op::Sqrt | Op::Rem => 13,
        Op::Mul | Op::Mulhi => 3,
        Op::Fma => 4,
        Op::Add | Op::Sub | Op::Cvt | Op::Floor | Op::Ceil | Op::Round | Op::Trunc if ty.is_float() => 3,
        Op::Min | Op::Max | Op::Sel => 2,
        _ if op.is_math() => 3 * cost(op),
        _ => 1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use lanevm_isa::math::recipe;

    #[test]
    fn the_cost_of_a_math_instruction_is_its_step_count_on_f32() {
        for &op in Op::ALL.iter().filter(|&&op| op.is_math() && op != Op::Rsqrt) {
            assert_eq!(cost(op) as usize, recipe(op, Type::F32).instruction_count(), "{op:?}");
        }
    }
}
