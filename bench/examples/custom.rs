//! A benchmark of your own, with the harness's flags and reports.

use lanevm_bench::{Benchmark, Suite};

const N: usize = 100_000;

fn main() -> std::process::ExitCode {
    let square = Benchmark::new(
        "square/100000",
        |vm| {
            let x = vec![3.0_f32; N];
            Ok((vm.compile_expression("x * x", (("x", &x),))?, x, vec![0.0_f32; N]))
        },
        |(kernel, x, y)| Ok(kernel.run((&*x, y))?),
    )
    .check(|(_, _, y)| if y.iter().all(|&y| y == 9.0) { Ok(()) } else { Err("3 * 3 is not 9".into()) })
    .elements(N as u64)
    .bytes(8 * N as u64);

    lanevm_bench::run([Suite::new("mine", "arithmetic").with(square)])
}
