//! Results that must be right to the bit: the special values of C99, and the round numbers that people expect.

use crate::FLOATS;
use crate::measure::{round_to, run, samples};
use lanevm_isa::{Op, Scalar, Type, meaning};
use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

fn check(op: Op, ty: Type, sources: &[f64], wanted: f64) {
    let scalars: Vec<Scalar> = sources.iter().map(|&source| Scalar::from_f64(ty, source)).collect();
    let got = meaning::evaluate(op, ty, &scalars).to_f64();
    assert!(same(got, round_to(ty, wanted)), "{op:?} on {ty} of {sources:?} gives {got:?}, not {wanted:?}");
}

fn check_both(op: Op, sources: &[f64], wanted: f64) {
    FLOATS.into_iter().for_each(|ty| check(op, ty, sources, wanted));
}

#[test]
fn zeros_infinities_and_nan() {
    let sources = [-INF, -0.0, 0.0, INF];
    let table = [
        (Op::Exp, [0.0, 1.0, 1.0, INF]),
        (Op::Exp2, [0.0, 1.0, 1.0, INF]),
        (Op::Expm1, [-1.0, -0.0, 0.0, INF]),
        (Op::Log, [NAN, -INF, -INF, INF]),
        (Op::Log2, [NAN, -INF, -INF, INF]),
        (Op::Log10, [NAN, -INF, -INF, INF]),
        (Op::Log1p, [NAN, -0.0, 0.0, INF]),
        (Op::Rsqrt, [NAN, -INF, INF, 0.0]),
        (Op::Sin, [NAN, -0.0, 0.0, NAN]),
        (Op::Cos, [NAN, 1.0, 1.0, NAN]),
        (Op::Tan, [NAN, -0.0, 0.0, NAN]),
        (Op::Asin, [NAN, -0.0, 0.0, NAN]),
        (Op::Acos, [NAN, FRAC_PI_2, FRAC_PI_2, NAN]),
        (Op::Tanh, [-1.0, -0.0, 0.0, 1.0]),
        (Op::Sigmoid, [0.0, 0.5, 0.5, 1.0]),
        (Op::Erf, [-1.0, -0.0, 0.0, 1.0]),
        (Op::Erfc, [2.0, 1.0, 1.0, 0.0]),
    ];
    for (op, results) in table {
        sources.into_iter().zip(results).for_each(|(source, wanted)| check_both(op, &[source], wanted));
        [NAN, -NAN].into_iter().for_each(|source| check_both(op, &[source], NAN));
    }
}

#[test]
fn landmarks() {
    let table = [
        (Op::Exp, -1e9, 0.0),
        (Op::Exp, 1e9, INF),
        (Op::Expm1, -50.0, -1.0),
        (Op::Log, 1.0, 0.0),
        (Op::Log, -1.0, NAN),
        (Op::Log1p, -1.0, -INF),
        (Op::Log1p, -1.5, NAN),
        (Op::Rsqrt, 4.0, 0.5),
        (Op::Sin, FRAC_PI_2, 1.0),
        (Op::Sin, -FRAC_PI_2, -1.0),
        (Op::Cos, PI, -1.0),
        (Op::Asin, 1.0, FRAC_PI_2),
        (Op::Asin, -1.0, -FRAC_PI_2),
        (Op::Asin, 1.5, NAN),
        (Op::Acos, 1.0, 0.0),
        (Op::Acos, -1.0, PI),
        (Op::Tanh, 20.0, 1.0),
        (Op::Tanh, -20.0, -1.0),
        (Op::Sigmoid, 40.0, 1.0),
        (Op::Sigmoid, -1000.0, 0.0),
        (Op::Erf, 6.0, 1.0),
        (Op::Erfc, 30.0, 0.0),
        (Op::Erfc, -6.0, 2.0),
    ];
    table.into_iter().for_each(|(op, source, wanted)| check_both(op, &[source], wanted));
}

#[test]
fn powers_of_two_and_ten() {
    for (ty, twos, tens) in [(Type::F32, -149..128, -37..39), (Type::F64, -1074..1024, -307..309)] {
        for n in twos {
            check(Op::Exp2, ty, &[n.into()], libm::scalbn(1.0, n));
            check(Op::Pow, ty, &[2.0, n.into()], libm::scalbn(1.0, n));
            check(Op::Log2, ty, &[libm::scalbn(1.0, n)], n.into());
        }
        for n in tens {
            check(Op::Log10, ty, &[format!("1e{n}").parse().unwrap()], n.into());
        }
    }
}

#[test]
fn powers_that_the_type_can_hold() {
    for (ty, bits) in [(Type::F32, 24), (Type::F64, 53)] {
        for base in (2..200_i64).flat_map(|base| [base, -base]) {
            let powers = (1..).map_while(|n| Some((n, base.checked_pow(n)?)));
            for (n, power) in powers.filter(|&(_, power)| power.unsigned_abs() >> power.trailing_zeros() < 1 << bits) {
                check(Op::Pow, ty, &[base as f64, n.into()], power as f64);
            }
            check(Op::Pow, ty, &[(base * base) as f64, 0.5], base.abs() as f64);
        }
        check(Op::Pow, ty, &[4.0, -2.0], 0.0625);

        let inputs: Vec<_> = samples(Op::Pow, ty, 2, 50_000).into_iter().map(|[x, _]| [x, 1.0]).collect();
        for ([x, _], got) in inputs.iter().zip(run(Op::Pow, ty, &inputs)) {
            assert!(same(got, *x), "{x:?} to the power 1 on {ty} gives {got:?}");
        }
    }
}

#[test]
fn special_powers() {
    let exponents = [-INF, -3.0, -2.0, -0.5, -0.0, 0.0, 0.5, 2.0, 3.0, INF, NAN];
    let table = [
        (-INF, [0.0, -0.0, 0.0, 0.0, 1.0, 1.0, INF, INF, -INF, INF, NAN]),
        (-4.0, [0.0, -0.015625, 0.0625, NAN, 1.0, 1.0, NAN, 16.0, -64.0, INF, NAN]),
        (-1.0, [1.0, -1.0, 1.0, NAN, 1.0, 1.0, NAN, 1.0, -1.0, 1.0, NAN]),
        (-0.25, [INF, -64.0, 16.0, NAN, 1.0, 1.0, NAN, 0.0625, -0.015625, 0.0, NAN]),
        (-0.0, [INF, -INF, INF, INF, 1.0, 1.0, 0.0, 0.0, -0.0, 0.0, NAN]),
        (0.0, [INF, INF, INF, INF, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0, NAN]),
        (0.25, [INF, 64.0, 16.0, 2.0, 1.0, 1.0, 0.5, 0.0625, 0.015625, 0.0, NAN]),
        (1.0, [1.0; 11]),
        (4.0, [0.0, 0.015625, 0.0625, 0.5, 1.0, 1.0, 2.0, 16.0, 64.0, INF, NAN]),
        (INF, [0.0, 0.0, 0.0, 0.0, 1.0, 1.0, INF, INF, INF, INF, NAN]),
        (NAN, [NAN, NAN, NAN, NAN, 1.0, 1.0, NAN, NAN, NAN, NAN, NAN]),
    ];
    for (base, results) in table {
        exponents
            .into_iter()
            .zip(results)
            .for_each(|(exponent, wanted)| check_both(Op::Pow, &[base, exponent], wanted));
    }
}

#[test]
fn special_angles() {
    let columns = [-INF, -1.0, -0.0, 0.0, 1.0, INF, NAN];
    let table = [
        (0.0, [PI, PI, PI, 0.0, 0.0, 0.0, NAN]),
        (1.0, [PI, 3.0 * FRAC_PI_4, FRAC_PI_2, FRAC_PI_2, FRAC_PI_4, 0.0, NAN]),
        (INF, [3.0 * FRAC_PI_4, FRAC_PI_2, FRAC_PI_2, FRAC_PI_2, FRAC_PI_2, FRAC_PI_4, NAN]),
        (NAN, [NAN; 7]),
    ];
    for (y, angles) in table {
        for (x, wanted) in columns.into_iter().zip(angles) {
            check_both(Op::Atan2, &[y, x], wanted);
            check_both(Op::Atan2, &[-y, x], -wanted);
        }
    }
}

#[test]
fn odd_and_even_functions_are_so_to_the_bit() {
    for (op, sign) in
        [(Op::Sin, -1.0), (Op::Cos, 1.0), (Op::Tan, -1.0), (Op::Asin, -1.0), (Op::Tanh, -1.0), (Op::Erf, -1.0)]
    {
        for ty in FLOATS {
            let inputs: Vec<_> =
                samples(op, ty, 3, 10_000).into_iter().flat_map(|[x, _]| [[x, 0.0], [-x, 0.0]]).collect();
            for (input, pair) in inputs.chunks(2).zip(run(op, ty, &inputs).chunks(2)) {
                assert!(same(pair[0] * sign, pair[1]), "{op:?} on {ty} of {input:?} gives {pair:?}");
            }
        }
    }
}
