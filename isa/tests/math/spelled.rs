//! The recipes that are no instruction.

use crate::FLOATS;
use crate::measure::{round_to, samples};
use lanevm_isa::math::Spelled;
use lanevm_isa::{Op, Scalar, Type};

fn evaluate(function: Spelled, ty: Type, x: f64) -> f64 {
    function.recipe(ty).evaluate(&[Scalar::from_f64(ty, x)]).to_f64()
}

fn cbrt(ty: Type, x: f64) -> f64 {
    evaluate(Spelled::Cbrt, ty, x)
}

#[test]
fn a_cube_root_is_within_one_ulp() {
    for ty in FLOATS {
        let epsilon = if ty == Type::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        for [x, _] in samples(Op::Log, ty, 1, 50_000).into_iter().filter(|[x, _]| x.is_finite() && *x != 0.0) {
            // Scaled to near 1, the cube's error is found exactly, and is three times the root's.
            let shift = libm::ilogb(cbrt(ty, x));
            let (root, cube) = (libm::scalbn(cbrt(ty, x), -shift), libm::scalbn(x, -3 * shift));
            let square = root * root;
            let excess = square.mul_add(root, -cube) + root.mul_add(root, -square) * root;
            assert!((excess / (3.0 * square)).abs() < epsilon, "{x:e} on {ty}");
        }
    }
}

#[test]
fn cubes_and_special_values_are_exact() {
    for (ty, most) in [(Type::F32, 256), (Type::F64, 20_000)] {
        for root in
            (1..most).flat_map(|root| [1.0, -0.125, 2_f64.powi(-49), 2_f64.powi(34)].map(|by| by * f64::from(root)))
        {
            assert_eq!(cbrt(ty, round_to(ty, root * root * root)), root, "on {ty}");
        }
        for x in [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY] {
            assert_eq!(cbrt(ty, x).to_bits(), x.to_bits());
        }
        assert!(cbrt(ty, f64::NAN).is_nan());
    }
}

/// On `f64` the bound has room for the error of `libm` too.
#[test]
fn sinh_and_cosh_agree_with_libm() {
    for (ty, bound, edge) in
        [(Type::F32, 2.5 * f64::from(f32::EPSILON), 89.415_985), (Type::F64, 4.0 * f64::EPSILON, 710.475_860_073_943_9)]
    {
        let ends = [0.0, 1e-42, 5e-324, edge, edge + 1e-5, 1e9, f64::INFINITY, f64::NAN].map(|x| round_to(ty, x));
        let sources = samples(Op::Expm1, ty, 2, 30_000).into_iter().map(|[x, _]| x).chain(ends).chain(ends.map(|x| -x));
        for x in sources {
            for (function, wanted) in [(Spelled::Sinh, libm::sinh(x)), (Spelled::Cosh, libm::cosh(x))] {
                let (got, wanted) = (evaluate(function, ty, x), round_to(ty, wanted));
                let is_near = wanted.is_normal() && (got / wanted - 1.0).abs() <= bound;
                let is_same = got.to_bits() == wanted.to_bits() || (got.is_nan() && wanted.is_nan());
                assert!(is_near || is_same, "{function:?} on {ty} of {x:e} gives {got:e}");
            }
        }
    }
}
