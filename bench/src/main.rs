//! The `lanevm-bench` command.

#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    lanevm_bench::run(lanevm_bench::suites())
}
