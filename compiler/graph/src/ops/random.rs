//! Random numbers in which each element is a function of the seed and of its own position.

use super::lengths::with_shape;
use crate::expr::Expr;
use crate::promote::is_real;
use crate::{Dim, GraphError, Shape, Tensor};
use lanevm_isa::{DType, Op, Scalar, Type};
use std::f64::consts::TAU;

/// Threefry-2x32's rotations, for odd and even groups of four rounds, and the constant of its key schedule.
const ROTATIONS: [[f64; 4]; 2] = [[13.0, 15.0, 26.0, 6.0], [17.0, 29.0, 16.0, 24.0]];
const PARITY: u32 = 0x1bd1_1bda;

/// Threefry-2x32 with 20 rounds, by Salmon and others. It needs only 32-bit additions, shifts and `XOR`, which every
/// vector unit has. The key and the counter are `u64`s whose high halves are their first words.
fn threefry(key: &Expr, counter: &Expr) -> [Expr; 2] {
    let words = |wide: &Expr| [wide.binary(Op::Shr, 32.0).cast(Type::U32), wide.cast(Type::U32)];
    let ([first, second], [mut a, mut b]) = (words(key), words(counter));
    let third = first.binary(Op::Xor, &second).binary(Op::Xor, f64::from(PARITY));
    let keys = [first, second, third];
    (a, b) = (a + &keys[0], b + &keys[1]);
    for group in 1..=5 {
        for rotation in ROTATIONS[(group - 1) % 2] {
            a = a + &b;
            b = (b.binary(Op::Shl, rotation) | b.binary(Op::Shr, 32.0 - rotation)).binary(Op::Xor, &a);
        }
        (a, b) = (a + &keys[group % 3], b + (&keys[(group + 1) % 3] + group as f64));
    }
    [a, b]
}

fn joined([high, low]: [Expr; 2]) -> Expr {
    high.cast(Type::U64).binary(Op::Shl, 32.0) | low.cast(Type::U64)
}

/// The leading `count` of `bits` as a fraction below 1: an `f32` from a `u32`, an `f64` from a `u64`.
fn fraction(bits: &Expr, count: u32) -> Expr {
    let (ty, places) = if bits.ty == Type::U32 { (Type::F32, 23) } else { (Type::F64, 52) };
    let leading = bits.binary(Op::Shr, f64::from(bits.ty.bits() - count)).binary(Op::Shl, f64::from(places - count));
    (leading | Expr::constant(Scalar::from_f64(ty, 1.0)).bitcast(bits.ty)).bitcast(ty) - 1.0
}

fn uniform(ty: Type, key: &Expr, position: &Expr) -> Expr {
    let [a, b] = threefry(key, position);
    // No more bits than the type holds, so that nothing rounds up to 1.
    match ty {
        Type::F64 => fraction(&joined([a, b]), 52),
        Type::F32 => fraction(&a.binary(Op::Xor, b), 23),
        Type::F16 => fraction(&a.binary(Op::Xor, b), 10),
        _ => fraction(&a.binary(Op::Xor, b), 7),
    }
}

/// The method of Box and Muller. An `f64` takes its second fraction from the counter with the top bit set.
fn normal(ty: Type, key: &Expr, position: &Expr) -> Expr {
    let [size, turn] = if ty == Type::F64 {
        let twin = position | Expr::constant(Scalar::from_bits(Type::U64, 1 << 63));
        [position, &twin].map(|counter| uniform(ty, key, counter))
    } else {
        threefry(key, position).map(|word| fraction(&word, 23))
    };
    ((size.literal(1.0) - size).unary(Op::Log) * -2.0).unary(Op::Sqrt) * (turn * TAU).unary(Op::Cos)
}

/// The row-major position of each place of `shape`, as a `u64`.
fn positions(shape: &Shape) -> Expr {
    Expr::iota(&[Dim::product(shape.iter())].into_iter().collect(), 0).reshape(shape.clone()).cast(Type::U64)
}

/// `bool`s of `shape`, each of which is false with this probability.
pub(crate) fn keeps(shape: &Shape, seed: &Expr, probability: f64) -> Expr {
    uniform(Type::F32, &seed.cast(Type::U64), &positions(shape)).binary(Op::Ge, probability)
}

/// The key of the stream `number` among those of `key`. Both are integers.
pub(crate) fn split_key(key: &Expr, number: &Expr) -> Expr {
    joined(threefry(&key.cast(Type::U64), &number.cast(Type::U64)))
}

impl Tensor {
    /// Random floats from 0 up to, but not including, 1.
    ///
    /// Each is a function of `seed` and of its row-major position, so a seed gives the same bits on every engine and
    /// thread count. The seed is an integer, or an integer tensor of rank 0: as an input, it changes without a compile.
    pub fn uniform(dtype: DType, shape: impl IntoIterator<Item: Into<Dim>>, seed: impl Into<Tensor>) -> Tensor {
        seed.into().draw("uniform", dtype, shape.into_iter().map(Into::into).collect(), uniform)
    }

    /// Random floats with a mean of 0 and a standard deviation of 1, seeded as those of [`uniform`](Self::uniform) are.
    pub fn normal(dtype: DType, shape: impl IntoIterator<Item: Into<Dim>>, seed: impl Into<Tensor>) -> Tensor {
        seed.into().draw("normal", dtype, shape.into_iter().map(Into::into).collect(), normal)
    }

    fn draw(&self, name: &str, dtype: DType, shape: Shape, sample: fn(Type, &Expr, &Expr) -> Expr) -> Tensor {
        self.transform(name, |seed| {
            let ty = crate::tensor::real(dtype)?;
            if !is_real(ty) {
                return Err(GraphError::types(format!("makes floats, not {ty}")));
            } else if !seed.ty.is_integer() || !seed.shape.is_empty() {
                return Err(GraphError::types(format!("the seed must be one integer, not {}{}", seed.ty, seed.shape)));
            }
            with_shape(shape.iter(), |shape| Ok(sample(ty, &seed.cast(Type::U64), &positions(shape)).cast(ty)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The known answers that come with Random123.
    #[test]
    fn threefry_gives_the_published_vectors() {
        let vectors = [
            [0, 0, 0x6b20_0159_99ba_4efe],
            [u64::MAX, u64::MAX, 0x1cb9_96fc_bb00_2be7],
            [0x1319_8a2e_0370_7344, 0x243f_6a88_85a3_08d3, 0xc492_3a9c_483d_f7a0],
        ];
        for vector in vectors {
            let [key, counter, expected] = vector.map(|bits| Expr::constant(Scalar::from_bits(Type::U64, bits)));
            assert_eq!(joined(threefry(&key, &counter)).as_constant(), expected.as_constant());
        }
    }
}
