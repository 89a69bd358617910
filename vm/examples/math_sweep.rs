//! Runs each unary math instruction on every `f32`, prints its greatest error, and fails if that is over its bound.
//!
//! `math_sweep [MNEMONIC...]`. The judge is the same instruction on `f64`, whose own error is 2^29 times smaller.

use lanevm::{Program, Vm};
use std::process::ExitCode;

/// The instructions with each bound, in units in the last place.
const BOUNDS: [(f64, &str); 2] =
    [(2.0, "EXP EXP2 EXPM1 LOG LOG2 LOG10 LOG1P"), (4.0, "RSQRT SIN COS TAN ASIN ACOS TANH SIGMOID ERF ERFC")];

/// A wrong sign, NaN or infinity counts as an infinite error.
const SWEEP: &str = "
.program sweep
.out worst f64[]

MOV.f64 most, 0
LOOP.PAR i, 0x100000000
  CVT.u32 bits, i
  BITCAST.f32 x, bits
  INSTRUCTION single, x
  CVT.f64 result, single
  CVT.f64 wide, x
  INSTRUCTION truth, wide

  BITCAST.u64 exponent, truth
  AND exponent, exponent, 0x7ff0000000000000
  BITCAST.f64 binade, exponent
  MAX binade, binade, 1.1754943508222875e-38
  MUL ulp, binade, 1.1920928955078125e-7
  SUB error, result, truth
  ABS error, error
  DIV error, error, ulp

  CVT.f32 rounded, truth
  ABS size, rounded
  SET.EQ overflows, size, inf
  SET.EQ agrees, rounded, single
  SEL.f64 exactly, agrees, 0, inf
  SEL error, overflows, exactly, error
  COPYSIGN result_sign, 1, result
  COPYSIGN truth_sign, 1, truth
  SET.EQ same_sign, result_sign, truth_sign
  SEL error, same_sign, error, inf
  SET.NE has_none, truth, truth
  SET.NE gives_none, result, result
  OR either, has_none, gives_none
  AND both, has_none, gives_none
  SEL.f64 exactly, both, 0, inf
  SEL error, either, exactly, error
  RED.MAX most, error
END
STG worst[], most
";

fn main() -> lanevm::Result<ExitCode> {
    let (vm, named) = (Vm::new(), std::env::args().skip(1).map(|name| name.to_uppercase()).collect::<Vec<_>>());
    let all = BOUNDS.iter().flat_map(|&(bound, names)| names.split(' ').map(move |name| (name, bound)));
    if let Some(unknown) = named.iter().find(|&given| all.clone().all(|(name, _)| name != given)) {
        eprintln!("{unknown} is not a unary math instruction");
        return Ok(ExitCode::FAILURE);
    }
    let mut status = ExitCode::SUCCESS;
    for (name, bound) in all.filter(|(name, _)| named.is_empty() || named.iter().any(|given| given == name)) {
        let outputs = vm.load(&Program::parse(&SWEEP.replace("INSTRUCTION", name))?)?.run(())?;
        let worst = outputs["worst"].as_slice::<f64>()?[0];
        let within = worst <= bound;
        println!("{name:8} {worst:.3} ULP{}", if within { "" } else { ", which is over its bound" });
        status = if within { status } else { ExitCode::FAILURE };
    }
    Ok(status)
}
