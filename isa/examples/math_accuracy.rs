//! Prints the greatest error of the math instructions, and fails if one is over its bound.
//!
//! `math_accuracy sweep STRIDE [MNEMONIC...]` tries every STRIDE-th `f32` on the unary instructions.
//! `math_accuracy f32|f64 COUNT [MNEMONIC...]` tries COUNT seeded samples.

#[path = "../tests/math/measure/mod.rs"]
mod measure;

use lanevm_isa::{Op, Type};
use measure::{Input, Worst, bound, math_ops, samples, worst_error};
use std::process::ExitCode;

const BATCH: usize = 1 << 13;

fn sweep(op: Op, stride: usize) -> Worst {
    let batches = (0..=u32::MAX).step_by(stride.saturating_mul(BATCH)).map(|first| {
        let words = (first..=u32::MAX).step_by(stride).take(BATCH);
        let inputs: Vec<Input> = words.map(|word| [f32::from_bits(word).into(), 0.0]).collect();
        worst_error(op, Type::F32, &inputs)
    });
    batches.fold(Worst::default(), Worst::max)
}

fn sample(op: Op, ty: Type, count: usize) -> Worst {
    let batch = |done: usize| worst_error(op, ty, &samples(op, ty, done as u64, BATCH.min(count - done)));
    (0..count).step_by(BATCH).map(batch).fold(Worst::default(), Worst::max)
}

/// Whether every instruction kept to its bound, or `None` if the arguments make no sense.
fn report(arguments: &[String]) -> Option<bool> {
    let [mode, number, names @ ..] = arguments else { return None };
    let number = number.parse().ok().filter(|&number| number > 0)?;
    let sampled = if mode == "sweep" { None } else { Some(Type::from_name(mode).filter(|ty| ty.is_float())?) };
    let named = names.iter().map(|name| math_ops().find(|op| op.info().mnemonic.eq_ignore_ascii_case(name)));
    let ops: Vec<Op> = if names.is_empty() { math_ops().collect() } else { named.collect::<Option<_>>()? };

    let mut all_within = true;
    for op in ops.into_iter().filter(|op| sampled.is_some() || op.info().form.arity() == 1) {
        let worst = sampled.map_or_else(|| sweep(op, number), |ty| sample(op, ty, number));
        println!(
            "{:8} {:3} steps  {worst}",
            op.info().mnemonic,
            lanevm_isa::math::recipe(op, sampled.unwrap_or(Type::F32)).instruction_count()
        );
        all_within &= worst.ulps <= bound(op);
    }
    Some(all_within)
}

fn main() -> ExitCode {
    let problem = match report(&std::env::args().skip(1).collect::<Vec<_>>()) {
        Some(true) => return ExitCode::SUCCESS,
        Some(false) => "an instruction is over its bound",
        None => "usage: math_accuracy (sweep STRIDE | f32 COUNT | f64 COUNT) [MNEMONIC...]",
    };
    eprintln!("{problem}");
    ExitCode::FAILURE
}
