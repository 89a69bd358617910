//! Each instruction keeps to its error bound.

use crate::measure::{Input, bound, math_ops, round_to, samples, worst_error};
use lanevm_isa::{Op, Type};

fn assert_within_bound(op: Op, ty: Type, inputs: &[Input]) {
    let worst = worst_error(op, ty, inputs);
    assert!(worst.ulps <= bound(op), "{op:?} on {ty} is off by {worst}");
}

#[test]
fn sampled_f32() {
    math_ops().for_each(|op| assert_within_bound(op, Type::F32, &samples(op, Type::F32, 1, 100_000)));
}

#[test]
fn sampled_f64() {
    math_ops().for_each(|op| assert_within_bound(op, Type::F64, &samples(op, Type::F64, 1, 3_000)));
}

#[test]
fn the_ends_of_the_number_line() {
    let singles = [f32::from_bits(1), f32::MIN_POSITIVE.next_down(), f32::MIN_POSITIVE, 1_f32.next_down(), f32::MAX];
    let doubles = [f64::from_bits(1), f64::MIN_POSITIVE.next_down(), f64::MIN_POSITIVE, 1_f64.next_down(), f64::MAX];
    for (ty, ends) in [(Type::F32, singles.map(f64::from)), (Type::F64, doubles)] {
        let magnitudes = ends.into_iter().chain([0.0, 0.5, 1.0, 2.0, 3.0, 1e9, f64::INFINITY, f64::NAN]);
        let values: Vec<f64> = magnitudes.flat_map(|value| [value, -value]).map(|value| round_to(ty, value)).collect();
        for op in math_ops() {
            let seconds = if op.info().form.arity() == 2 { &values[..] } else { &[0.0] };
            let inputs: Vec<Input> = values.iter().flat_map(|&a| seconds.iter().map(move |&b| [a, b])).collect();
            assert_within_bound(op, ty, &inputs);
        }
    }
}

#[test]
fn both_sides_of_overflow() {
    for (ty, greatest) in [(Type::F32, f32::MAX.into()), (Type::F64, f64::MAX)] {
        let spacing = if ty == Type::F32 { f32::EPSILON.into() } else { f64::EPSILON } / 2.0;
        for (op, edge) in
            [(Op::Exp, libm::log(greatest)), (Op::Expm1, libm::log(greatest)), (Op::Exp2, libm::log2(greatest))]
        {
            let inputs: Vec<Input> =
                (-8..8).map(|k| [round_to(ty, edge + edge * spacing * f64::from(k)), 0.0]).collect();
            assert_within_bound(op, ty, &inputs);
        }
    }
}

/// From the continued fractions of `pi / 2`: the floats that are nearest to a multiple of it for their size.
#[test]
fn angles_that_nearly_cancel() {
    let singles = [252.89821, 2238.3848, 52516.434, 267058.94];
    let doubles = [45.553093477052, 115689413.36222704, 32102760787.64268, 475818273014.7723, 563416747700.2246];
    for (ty, angles) in [(Type::F32, &singles[..]), (Type::F64, &doubles[..])] {
        let doubled = angles.iter().flat_map(|&angle| (0..8).map(move |n| libm::scalbn(round_to(ty, angle), n)));
        let inputs: Vec<Input> = doubled.map(|angle| [angle, 0.0]).collect();
        [Op::Sin, Op::Cos, Op::Tan].into_iter().for_each(|op| assert_within_bound(op, ty, &inputs));
    }
}
