//! Loops that take more than chunks to thread: those that share a buffer through `RED`, and those with one iteration.

use super::THREADED;
use crate::case::Case;
use crate::configs::{configs, configs_with, one_for_each_engine};
use crate::values::Values;
use lanevm::{Arg, ErrorKind};
use lanevm_isa::{RedOp, Scalar, Type};

/// Each element of `h` gets one value, from an iteration somewhere in the loop, so a copy that is lost, merged twice or
/// not filled with the identity shows.
fn folding(ty: Type, op: RedOp) -> String {
    let op = format!("{op:?}");
    format!(
        ".in x{op} {ty}[9]\n.inout h{op} {ty}[9]
        LOOP.PAR i, 9*4096
          AND rest, i, 4095
          SET.EQ turn, rest, 77
          IF turn
            SHR k, i, 12
            LDG v, x{op}[k]
            RED.{op} h{op}[k], v
          END
        END\n"
    )
}

#[test]
fn copies_fold_with_every_operator_and_type() {
    for ty in [Type::Bool, Type::I8, Type::U8, Type::I16, Type::U16, Type::I32, Type::U32, Type::I64, Type::U64] {
        let ops = &RedOp::ALL[if ty == Type::Bool { 4 } else { 0 }..];
        let parts: Vec<String> = ops.iter().map(|&op| folding(ty, op)).collect();
        let (heads, loops): (Vec<&str>, Vec<&str>) =
            parts.iter().map(|part| part.split_at(part.find("LOOP").unwrap())).unzip();
        let values = |seed: i64| Values::new(ty, &[9], (0..9).map(|k| Scalar::from_i64(ty, (k * seed % 5 - 1) * 43)));
        let inputs = ops.iter().flat_map(|op| [(format!("x{op:?}"), values(3)), (format!("h{op:?}"), values(7))]);
        let text = format!(".program copies\n{}{}", heads.concat(), loops.concat());
        Case { name: format!("copies of {ty}"), text, inputs: inputs.collect() }
            .check(&one_for_each_engine())
            .result
            .unwrap();
    }
}

/// The first loop shares a view of a local and an output. The second uses that output as an ordinary buffer.
const COUNT: &str = ".program count
    .param bins i64
    .in  x i32[n]
    .out last i32[bins]
    .out sum  i32[bins]
    .local all i32[bins+3]
    .view counts i32[bins] = all, 3
    LOOP.PAR i, n
      LDG k, x[i]
      CVT.i32 at, i
      RED.ADD counts[k], 1
      RED.MAX last[k], at
    END
    LOOP.PAR k, bins
      LDG u, counts[k]
      LDG v, last[k]
      ADD v, u, v
      STG sum[k], v
    END";

#[test]
fn counts_are_exact_whether_or_not_copies_fit_or_pay() {
    for bins in [7, 3000, THREADED] {
        let x: Vec<i32> = (0..THREADED).map(|i| (i * i % bins) as i32).collect();
        let (mut counts, mut last) = (vec![0; bins], vec![0; bins]);
        for (&k, i) in x.iter().zip(0..) {
            (counts[k as usize], last[k as usize]) = (counts[k as usize] + 1, i);
        }
        let sums: Vec<i32> = counts.iter().zip(last).map(|(count, last)| count + last).collect();
        let tight = configs_with(|builder| builder.memory_limit(12 * bins + 128));
        for config in configs().iter().chain(&tight) {
            let kernel = config.load(COUNT);
            for _ in 0..3 {
                let outputs = kernel.run((bins, &x)).unwrap();
                assert!(outputs["sum"].as_slice::<i32>().unwrap() == sums, "{}, {bins} bins", config.name);
            }
        }
    }
}

#[test]
fn a_failure_leaves_nothing_in_the_copies() {
    for config in configs() {
        let (kernel, mut x) = (config.load(COUNT), vec![1; THREADED]);
        (x[THREADED - 9], x[THREADED - 2]) = (5, 6);
        let cause = "index 5 is out of range for axis 0 of `counts`, which has size 2, in `RED.ADD counts[k], 1`";
        config.assert_fails(kernel.run((2, &x)), ErrorKind::OutOfRange, &format!("`count`, line 11: {cause}"));
        x.fill(0);
        assert_eq!(kernel.run((2, &x)).unwrap()["sum"].as_slice::<i32>().unwrap(), [2 * THREADED as i32 - 1, 0]);
    }
}

#[test]
fn one_long_row_gives_the_bits_that_it_does_among_others() {
    let row = (0..THREADED).map(|i| (i % 1013) as f32 / 100.0);
    let x: Vec<f32> = row.cycle().take(3 * THREADED).collect();
    for config in configs() {
        let kernel = config.load(include_str!("../../../examples/programs/softmax.lasm"));
        let run = |rows: usize| kernel.run([Arg::shaped(&x[..rows * THREADED], [rows, THREADED])]).unwrap();
        let (alone, together) = (run(1), run(3));
        assert!(alone["y"].as_bytes() == &together["y"].as_bytes()[..4 * THREADED], "{}", config.name);
    }
}
