//! The derivative of each instruction.

use crate::expr::Expr;
use lanevm_isa::Op::{self, *};
use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

/// The part that `g`, the cotangent of `y`, has in that of the operand at `position`. `None` where `y` is a staircase.
pub(super) fn pull(op: Op, y: &Expr, position: usize, g: &Expr) -> Option<Expr> {
    let (x, last) = (&y.sources[position], &y.sources[y.sources.len() - 1]);
    let other = || &y.sources[1 - position];
    // The product does not cancel near 1, as `1 - x * x` would.
    let circle = || ((x.literal(1.0) - x) * (x + 1.0)).unary(Rsqrt);
    let bell = || (x * x).unary(Neg).unary(Exp) * FRAC_2_SQRT_PI;
    let sign = |x: &Expr| x.literal(1.0).binary(Copysign, x.frozen());
    Some(match (op, position) {
        (Mov | Add, _) | (Sub | Rem, 0) | (Fma, 2) => g.clone(),
        (Cvt, _) => g.cast(x.widen().ty),
        (Sub | Neg, _) => g.unary(Neg),
        (Mul | Fma, _) => g * other(),
        (Div, 0) => g / last,
        (Div, _) => (g / x * y).unary(Neg),
        (Rem, _) => g * ((y - other()) / x).unary(Round),
        // A tie is shared, and a NaN passes it on.
        (Min | Max, _) => {
            let loses = x.binary(if op == Min { Gt } else { Lt }, other());
            loses.select(&g.literal(0.0), x.binary(Eq, other()).select(&(g * 0.5), g))
        }
        (Abs, _) => x.binary(Eq, 0.0).select(&g.literal(0.0), g * sign(x)),
        (Copysign, 0) => x.binary(Eq, 0.0).select(&g.literal(0.0), g * sign(x) * sign(last)),
        (Sel, 1) => y.sources[0].select(g, 0.0),
        (Sel, _) => y.sources[0].select(&g.literal(0.0), g),
        (Sqrt, _) => g * 0.5 / y,
        (Rsqrt, _) => g * (y * y * y * -0.5),
        (Exp, _) => g * y,
        (Exp2, _) => g * (y * LN_2),
        (Expm1, _) => g * x.unary(Exp),
        (Log, _) => g / x,
        (Log2, _) => g / (x * LN_2),
        (Log10, _) => g / (x * LN_10),
        (Log1p, _) => g / (x + 1.0),
        // At a base of 0, these are the limits, and not 0 times infinity.
        (Pow, 0) => {
            let flat = last.binary(Eq, 0.0) & x.binary(Eq, 0.0);
            g * (last * flat.select(&x.literal(1.0), x).binary(Pow, last - 1.0))
        }
        (Pow, _) => {
            let flat = other().binary(Eq, 0.0) & x.binary(Ge, 0.0);
            g * (y * flat.select(&x.literal(1.0), other()).unary(Log))
        }
        (Sin, _) => g * x.unary(Cos),
        (Cos, _) => (g * x.unary(Sin)).unary(Neg),
        (Tan, _) => g * y.fma(y, 1.0),
        (Asin, _) => g * circle(),
        (Acos, _) => (g * circle()).unary(Neg),
        (Atan2, 0) => g * (other() / x.fma(x, other() * other())),
        (Atan2, _) => (g * (other() / x.fma(x, other() * other()))).unary(Neg),
        (Tanh, _) => g * y.unary(Neg).fma(y, 1.0),
        (Sigmoid, _) => g * (y * (y.literal(1.0) - y)),
        (Erf, _) => g * bell(),
        (Erfc, _) => (g * bell()).unary(Neg),
        (Floor | Ceil | Round | Trunc | Copysign | Bitcast, _) => return None,
        (
            And | Or | Xor | Not | Shl | Shr | Mulhi | Popcnt | Clz | FitsAdd | FitsSub | FitsMul | Eq | Ne | Lt | Le
            | Gt | Ge,
            _,
        ) => return None,
    })
}
