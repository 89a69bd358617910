//! What engines may assume of a recipe.

use crate::every_recipe;
use crate::measure::{run, samples};
use lanevm_isa::math::{Step, StepKind, recipe};
use lanevm_isa::{Op, Scalar, Type};

#[test]
fn every_step_is_well_typed_basic_and_used() {
    for (op, ty) in every_recipe() {
        let steps = recipe(op, ty).steps();
        let mut used = vec![false; steps.len() - 1];
        for (id, step) in steps.iter().enumerate() {
            let mut type_of = |operand: usize| {
                used[operand] = true;
                steps[..id][operand].ty
            };
            let derived = match step.kind {
                StepKind::Source(position) => (position < op.info().form.arity()).then_some(ty),
                StepKind::Literal(value) => Some(value.ty()),
                StepKind::Compute(basic, ref operands) => {
                    let types: Vec<Type> = operands.iter().map(|&operand| type_of(operand)).collect();
                    basic.result_type(&types, step.ty).ok().filter(|_| !basic.is_math())
                }
                StepKind::Rare { when, argument, usual, .. } => {
                    ([when, argument, usual].map(type_of) == [Type::Bool, ty, ty]).then_some(ty)
                }
            };
            assert_eq!(derived, Some(step.ty), "{op:?} on {ty}: {step:?}");
        }
        assert_eq!(steps[steps.len() - 1].ty, ty);
        assert!(!used.contains(&false), "{op:?} on {ty} has a step that nothing uses");
    }
}

#[test]
fn every_step_is_cheap_in_vector_code() {
    for (op, ty) in every_recipe() {
        let steps = recipe(op, ty).steps();
        for step @ Step { ty: result, kind, .. } in steps {
            let StepKind::Compute(basic, operands) = kind else { continue };
            let last = &steps[operands[operands.len() - 1]];
            let cheap = match basic {
                Op::Cvt => result.is_float() && matches!(last.ty, Type::I32 | Type::F32 | Type::F64),
                Op::Shl | Op::Shr => matches!(last.kind, StepKind::Literal(_)) && *result != Type::I64,
                Op::Mul | Op::Div | Op::Fma => result.is_float(),
                _ => !matches!(basic, Op::Min | Op::Max | Op::Rem | Op::Mulhi | Op::Popcnt | Op::Clz),
            };
            assert!(cheap, "{op:?} on {ty}: {step:?}");
        }
    }
}

#[test]
fn one_lane_at_a_time_gives_the_same_results() {
    for (op, ty) in every_recipe() {
        let inputs = samples(op, ty, 4, 300);
        for (input, wanted) in inputs.iter().zip(run(op, ty, &inputs)) {
            let got = recipe(op, ty).evaluate(&input.map(|source| Scalar::from_f64(ty, source))).to_f64();
            assert!(got == wanted || (got.is_nan() && wanted.is_nan()), "{op:?} on {ty} of {input:?}");
        }
    }
}

/// Some processors take a hundred cycles or more over a subnormal.
#[test]
fn ordinary_and_masked_out_inputs_make_no_subnormal() {
    for (op, ty) in every_recipe() {
        let least_normal = if ty == Type::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        let masked: &[f64] = match op {
            Op::Exp | Op::Exp2 | Op::Expm1 | Op::Sigmoid | Op::Tanh | Op::Erf => &[-1e4, -1e9, f64::NEG_INFINITY],
            _ => &[],
        };
        for &source in [0.0, 1e-4, 0.3, 1.0, 2.5, 7.0].iter().chain(masked) {
            let mut values: Vec<Scalar> = Vec::new();
            for step in recipe(op, ty).steps() {
                let value = match step.kind {
                    StepKind::Source(_) => Scalar::from_f64(ty, source),
                    StepKind::Literal(value) => value,
                    StepKind::Compute(basic, ref operands) => {
                        let operands: Vec<Scalar> = operands.iter().map(|&operand| values[operand]).collect();
                        lanevm_isa::meaning::evaluate(basic, step.ty, &operands)
                    }
                    StepKind::Rare { usual, .. } => values[usual],
                };
                let size = value.to_f64().abs();
                assert!(step.ty != ty || !(size > 0.0 && size < least_normal), "{op:?} on {ty} of {source}: {step:?}");
                values.push(value);
            }
        }
    }
}
