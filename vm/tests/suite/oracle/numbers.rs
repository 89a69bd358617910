//! The basic instructions, written from the reference and sharing no code with the engines.

use lanevm_isa::{Op, RedOp, Scalar, Type, meaning};
use std::cmp::Ordering;

/// The widths of a float type's exponent and fraction.
fn fields(ty: Type) -> (i32, i32) {
    match ty {
        Type::F16 => (5, 10),
        Type::BF16 => (8, 7),
        Type::F32 => (8, 23),
        _ => (11, 52),
    }
}

/// The exact value of a float of any type.
fn real(value: Scalar) -> f64 {
    let bits = value.bits();
    match value.ty() {
        Type::F64 => f64::from_bits(bits),
        Type::F32 => f32::from_bits(bits as u32).into(),
        Type::BF16 => f32::from_bits((bits as u32) << 16).into(),
        _ => {
            let (exponent, fraction) = ((bits >> 10 & 31) as i32, (bits & 1023) as f64);
            let magnitude = match exponent {
                0 => fraction * 2_f64.powi(-24),
                31 if fraction == 0.0 => f64::INFINITY,
                31 => f64::NAN,
                _ => (1024.0 + fraction) * 2_f64.powi(exponent - 25),
            };
            if bits >> 15 == 1 { -magnitude } else { magnitude }
        }
    }
}

/// The float nearest to `magnitude * 2^scale`, ties to even. `magnitude` is below 2^65.
fn nearest(ty: Type, negative: bool, magnitude: u128, scale: i32) -> Scalar {
    let (exponent_bits, fraction_bits) = fields(ty);
    let sign = u64::from(negative) << (ty.bits() - 1);
    if magnitude == 0 {
        return Scalar::from_bits(ty, sign);
    }
    let least_exponent = 2 - (1 << (exponent_bits - 1));
    let exponent = (magnitude.ilog2() as i32 + scale).max(least_exponent);
    let dropped = (exponent - fraction_bits - scale).min(100);
    let units = if dropped <= 0 {
        magnitude << -dropped
    } else {
        let (kept, rest, half) = (magnitude >> dropped, magnitude % (1 << dropped), 1 << (dropped - 1));
        kept + u128::from(rest > half || (rest == half && kept % 2 == 1))
    };
    // The leading one of `units` carries into the exponent field, as does rounding up to the next power of two.
    let bits = (((exponent - least_exponent) as u128) << fraction_bits) + units;
    let infinity = ((1 << exponent_bits) - 1) << fraction_bits;
    Scalar::from_bits(ty, sign | bits.min(infinity) as u64)
}

fn float(ty: Type, value: f64) -> Scalar {
    let (exponent, fraction) = ((value.to_bits() >> 52 & 2047) as i32, u128::from(value.to_bits()) % (1 << 52));
    match ty {
        Type::F64 => Scalar::from_bits(ty, value.to_bits()),
        Type::F32 => Scalar::from_bits(ty, (value as f32).to_bits().into()),
        _ if value.is_nan() => Scalar::from_bits(ty, 0x7fff),
        _ => nearest(ty, value.is_sign_negative(), fraction | u128::from(exponent > 0) << 52, exponent.max(1) - 1075),
    }
}

fn truth(value: bool) -> Scalar {
    Scalar::from_bits(Type::Bool, value.into())
}

fn convert(value: Scalar, to: Type) -> Scalar {
    match (value.ty().limits().map(|_| value.to_i128()), to.limits()) {
        (Some(whole), _) if to == Type::Bool => truth(whole != 0),
        (Some(whole), Some(_)) => Scalar::from_bits(to, whole as u64),
        (Some(whole), None) => nearest(to, whole < 0, whole.unsigned_abs(), 0),
        (None, _) if to == Type::Bool => truth(real(value) != 0.0),
        (None, Some((least, greatest))) => Scalar::from_bits(to, (real(value) as i128).clamp(least, greatest) as u64),
        (None, None) => float(to, real(value)),
    }
}

fn integer(op: Op, ty: Type, [a, b, c]: [i128; 3]) -> i128 {
    let (width, unsigned) = (i128::from(ty.bits()), a as u64 & ty.mask());
    let floor = || a / b - i128::from(a % b != 0 && (a < 0) != (b < 0));
    match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a.wrapping_mul(b),
        Op::Fma => a.wrapping_mul(b).wrapping_add(c),
        Op::Div | Op::Rem if b == 0 => 0,
        Op::Div => floor(),
        Op::Rem => a - floor() * b,
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::Neg => -a,
        Op::Abs => a.abs(),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Not if ty == Type::Bool => 1 - a,
        Op::Not => !a,
        Op::Shl | Op::Shr if !(0..width).contains(&b) => -i128::from(op == Op::Shr && a < 0),
        Op::Shl => a << b,
        Op::Shr => a >> b,
        Op::Mulhi => a.wrapping_mul(b) >> width,
        Op::Popcnt => unsigned.count_ones().into(),
        Op::Clz => i128::from(unsigned.leading_zeros()) + width - 64,
        _ => unreachable!("{op:?} takes no integers"),
    }
}

/// `f64` has over twice the digits of `f32`, so rounding these results again gives the correctly rounded `f32`.
fn arithmetic(op: Op, ty: Type, [a, b, c]: [f64; 3]) -> f64 {
    match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div => a / b,
        Op::Fma if ty == Type::F32 => (a as f32).mul_add(b as f32, c as f32).into(),
        Op::Fma => a.mul_add(b, c),
        Op::Rem => match a % b {
            0.0 => 0_f64.copysign(b),
            rest if (rest < 0.0) != (b < 0.0) => rest + b,
            rest => rest,
        },
        Op::Min | Op::Max if a.is_nan() || b.is_nan() => f64::NAN,
        Op::Min => std::cmp::min_by(a, b, f64::total_cmp),
        Op::Max => std::cmp::max_by(a, b, f64::total_cmp),
        Op::Neg => -a,
        Op::Abs => a.abs(),
        Op::Sqrt => a.sqrt(),
        Op::Floor => a.floor(),
        Op::Ceil => a.ceil(),
        Op::Round => a.round_ties_even(),
        Op::Trunc => a.trunc(),
        Op::Copysign => a.copysign(b),
        _ => unreachable!("{op:?} takes no floats"),
    }
}

/// The value of an instruction whose destination has the type `result`.
pub fn compute(op: Op, result: Type, sources: &[Scalar]) -> Scalar {
    let last = sources.len() - 1;
    let (a, b, c, ty) = (sources[0], sources[last.min(1)], sources[last], sources[last].ty());
    let order = || if ty.is_float() { real(a).partial_cmp(&real(b)) } else { Some(a.to_i128().cmp(&b.to_i128())) };
    let fits = |exact: Option<i128>| {
        truth(exact.zip(ty.limits()).is_some_and(|(exact, (least, greatest))| (least..=greatest).contains(&exact)))
    };
    match op {
        _ if op.is_math() => meaning::evaluate(op, result, sources),
        Op::Mov | Op::Bitcast => Scalar::from_bits(result, a.bits()),
        Op::Cvt => convert(a, result),
        Op::Sel => [c, b][a.bits() as usize],
        Op::Eq => truth(order().is_some_and(Ordering::is_eq)),
        Op::Ne => truth(!order().is_some_and(Ordering::is_eq)),
        Op::Lt => truth(order().is_some_and(Ordering::is_lt)),
        Op::Le => truth(order().is_some_and(Ordering::is_le)),
        Op::Gt => truth(order().is_some_and(Ordering::is_gt)),
        Op::Ge => truth(order().is_some_and(Ordering::is_ge)),
        Op::FitsAdd => fits(a.to_i128().checked_add(b.to_i128())),
        Op::FitsSub => fits(a.to_i128().checked_sub(b.to_i128())),
        Op::FitsMul => fits(a.to_i128().checked_mul(b.to_i128())),
        _ if ty.is_float() => float(ty, arithmetic(op, ty, [real(a), real(b), real(c)])),
        _ => Scalar::from_bits(ty, integer(op, ty, [a.to_i128(), b.to_i128(), c.to_i128()]) as u64),
    }
}

pub fn combine(op: RedOp, a: Scalar, b: Scalar) -> Scalar {
    compute(op.op(), a.ty(), &[a, b])
}

pub fn identity(op: RedOp, ty: Type) -> Scalar {
    match (op, ty.limits()) {
        (RedOp::Add, None) => float(ty, -0.0),
        (RedOp::Mul, None) => float(ty, 1.0),
        (RedOp::Min, None) => float(ty, f64::INFINITY),
        (_, None) => float(ty, f64::NEG_INFINITY),
        (RedOp::Add | RedOp::Or | RedOp::Xor, _) => Scalar::from_bits(ty, 0),
        (RedOp::Mul, _) => Scalar::from_bits(ty, 1),
        (RedOp::And, _) => Scalar::from_bits(ty, u64::MAX),
        (RedOp::Min, Some((_, greatest))) => Scalar::from_bits(ty, greatest as u64),
        (RedOp::Max, Some((least, _))) => Scalar::from_bits(ty, least as u64),
    }
}

/// The one value that a `LOOP.PAR` makes of its iterations' values.
pub fn fold(op: RedOp, ty: Type, iterations: &[Scalar]) -> Scalar {
    fn slots(op: RedOp, ty: Type, iterations: &[Scalar]) -> [Scalar; 16] {
        let blocks = iterations.len().div_ceil(512);
        if blocks > 1 {
            let (left, right) = iterations.split_at(512 << (blocks - 1).ilog2());
            let (left, right) = (slots(op, ty, left), slots(op, ty, right));
            return std::array::from_fn(|slot| combine(op, left[slot], right[slot]));
        }
        let mut slots = [identity(op, ty); 16];
        for (t, &value) in iterations.iter().enumerate() {
            slots[t % 16] = combine(op, slots[t % 16], value);
        }
        slots
    }
    let mut slots = slots(op, ty, iterations);
    for half in [8, 4, 2, 1] {
        (0..half).for_each(|slot| slots[slot] = combine(op, slots[slot], slots[slot + half]));
    }
    slots[0]
}
