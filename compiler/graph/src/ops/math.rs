//! Roots, exponentials, logarithms, and circular and hyperbolic functions.

use super::functions;
use crate::expr::Expr;
use crate::promote::Rule;
use lanevm_isa::math::{Recipe, Spelled, Step, StepKind};
use lanevm_isa::{Op, Type};
use std::f64::consts::{LN_2, PI};

/// Above this, `sqrt(x * x + 1)` is `x` in either float, and below it `x * x` overflows in neither.
const SQUARE_DOMINATES: f64 = 1e9;

/// The steps of a recipe that is no instruction, and has no slow path.
pub(super) fn spell(recipe: &Recipe, x: &Expr) -> Expr {
    let mut values: Vec<Expr> = Vec::new();
    for Step { ty, kind, .. } in recipe.steps() {
        values.push(match kind {
            StepKind::Source(_) => x.clone(),
            StepKind::Literal(value) => Expr::constant(*value),
            StepKind::Compute(op, steps) => {
                Expr::map(*op, *ty, &steps.iter().map(|&step| &values[step]).collect::<Vec<_>>())
            }
            StepKind::Rare { .. } => unreachable!("this recipe has no slow path"),
        });
    }
    values.swap_remove(values.len() - 1)
}

fn sinh(x: &Expr) -> Expr {
    spell(Spelled::Sinh.recipe(x.ty), x).with_slope(x, |x, _| cosh(x))
}

fn cosh(x: &Expr) -> Expr {
    spell(Spelled::Cosh.recipe(x.ty), x).with_slope(x, |x, _| sinh(x))
}

/// `log1p(usual)`, or `log(2 * a)` where `a` is large.
fn inverse_hyperbolic(a: &Expr, usual: Expr) -> Expr {
    let large = a.binary(Op::Gt, SQUARE_DOMINATES);
    large.select(&(a - 1.0), usual).unary(Op::Log1p) + large.select(&a.literal(LN_2), 0.0)
}

fn arcsinh(x: &Expr) -> Expr {
    let a = x.unary(Op::Abs);
    let usual = a.fma(&a / (a.fma(&a, 1.0).unary(Op::Sqrt) + 1.0), &a);
    inverse_hyperbolic(&a, usual)
        .binary(Op::Copysign, x)
        .with_slope(x, |x, _| x.literal(1.0) / hypot(x, &x.literal(1.0)))
}

fn arccosh(x: &Expr) -> Expr {
    let excess = x - 1.0;
    // Two roots, so that everything below 1 gives NaN.
    inverse_hyperbolic(x, excess.unary(Op::Sqrt).fma((x + 1.0).unary(Op::Sqrt), &excess))
        .with_slope(x, |x, _| (x - 1.0).unary(Op::Rsqrt) * (x + 1.0).unary(Op::Rsqrt))
}

fn arctanh(x: &Expr) -> Expr {
    let a = x.unary(Op::Abs);
    (((&a + &a) / (a.literal(1.0) - &a)).unary(Op::Log1p) * 0.5)
        .binary(Op::Copysign, x)
        .with_slope(x, |x, _| x.literal(1.0) / ((x.literal(1.0) - x) * (x + 1.0)))
}

fn hypot(x: &Expr, y: &Expr) -> Expr {
    let norm = |a: Expr, b: Expr| a.fma(&a, &b * &b).unary(Op::Sqrt);
    let (a, b) = (x.unary(Op::Abs), y.unary(Op::Abs));
    let finite = if x.ty == Type::F32 {
        norm(x.cast(Type::F64), y.cast(Type::F64)).cast(Type::F32)
    } else {
        // Scaling by a power of two is exact, and keeps the larger square in range.
        let (larger, step) = (a.binary(Op::Max, &b), f64::from_bits((1023 + 600) << 52));
        let scale = larger.binary(Op::Lt, 1e-150).select(&a.literal(step), 1.0);
        let scale = larger.binary(Op::Gt, 1e150).select(&a.literal(1.0 / step), scale);
        norm(x * &scale, y * &scale) / scale
    };
    let infinite = a.binary(Op::Eq, f64::INFINITY) | b.binary(Op::Eq, f64::INFINITY);
    let slope =
        |own: &Expr, _: &Expr, length: &Expr| own / length.binary(Op::Eq, 0.0).select(&own.literal(1.0), length);
    infinite.select(&a.literal(f64::INFINITY), finite).with_symmetric_slope([x, y], slope)
}

fn cbrt(x: &Expr) -> Expr {
    spell(Spelled::Cbrt.recipe(x.ty), x).with_slope(x, |_, y| y.literal(1.0 / 3.0) / (y * y))
}

fn logaddexp(x: &Expr, y: &Expr) -> Expr {
    // Equal infinities have no difference.
    let gap = x.binary(Op::Eq, y).select(&x.literal(0.0), (x - y).unary(Op::Abs));
    let value = x.binary(Op::Max, y) + gap.unary(Op::Neg).unary(Op::Exp).unary(Op::Log1p);
    value.with_symmetric_slope([x, y], |own, other, _| (own - other).unary(Op::Sigmoid))
}

functions! {
    /// The square root.
    sqrt(x): Rule::Float => x.unary(Op::Sqrt);
    /// The cube root.
    cbrt(x): Rule::Float => cbrt(&x);
    /// `1 / sqrt(x)`.
    rsqrt(x): Rule::Float => x.unary(Op::Rsqrt);
    /// `sqrt(x * x + y * y)`, without overflow or underflow on the way.
    hypot(x, y): Rule::Float => hypot(&x, &y);
    /// e to the power of each element.
    exp(x): Rule::Float => x.unary(Op::Exp);
    /// 2 to the power of each element.
    exp2(x): Rule::Float => x.unary(Op::Exp2);
    /// `exp(x) - 1`, accurate near 0.
    expm1(x): Rule::Float => x.unary(Op::Expm1);
    /// The natural logarithm.
    log(x): Rule::Float => x.unary(Op::Log);
    /// The logarithm to base 2.
    log2(x): Rule::Float => x.unary(Op::Log2);
    /// The logarithm to base 10.
    log10(x): Rule::Float => x.unary(Op::Log10);
    /// `log(1 + x)`, accurate near 0.
    log1p(x): Rule::Float => x.unary(Op::Log1p);
    /// `log(exp(x) + exp(y))`, without overflow on the way.
    logaddexp(x, y): Rule::Float => logaddexp(&x, &y);
    /// The sine of an angle in radians.
    sin(x): Rule::Float => x.unary(Op::Sin);
    /// The cosine of an angle in radians.
    cos(x): Rule::Float => x.unary(Op::Cos);
    /// The tangent of an angle in radians.
    tan(x): Rule::Float => x.unary(Op::Tan);
    /// The inverse sine.
    #[doc(alias = "arcsin")]
    asin(x): Rule::Float => x.unary(Op::Asin);
    /// The inverse cosine.
    #[doc(alias = "arccos")]
    acos(x): Rule::Float => x.unary(Op::Acos);
    /// The inverse tangent.
    #[doc(alias = "arctan")]
    atan(x): Rule::Float => x.binary(Op::Atan2, 1.0);
    /// The angle of the point `(x, self)`.
    #[doc(alias = "arctan2")]
    atan2(y, x): Rule::Float => y.binary(Op::Atan2, x);
    /// Radians as degrees.
    degrees(x): Rule::Float => x * (180.0 / PI);
    /// Degrees as radians.
    radians(x): Rule::Float => x * (PI / 180.0);
    /// The hyperbolic sine.
    sinh(x): Rule::Float => sinh(&x);
    /// The hyperbolic cosine.
    cosh(x): Rule::Float => cosh(&x);
    /// The hyperbolic tangent.
    tanh(x): Rule::Float => x.unary(Op::Tanh);
    /// The inverse hyperbolic sine.
    #[doc(alias = "arcsinh")]
    asinh(x): Rule::Float => arcsinh(&x);
    /// The inverse hyperbolic cosine.
    #[doc(alias = "arccosh")]
    acosh(x): Rule::Float => arccosh(&x);
    /// The inverse hyperbolic tangent.
    #[doc(alias = "arctanh")]
    atanh(x): Rule::Float => arctanh(&x);
    /// The error function.
    erf(x): Rule::Float => x.unary(Op::Erf);
    /// `1 - erf(x)`, accurate for large `x`.
    erfc(x): Rule::Float => x.unary(Op::Erfc);
}
