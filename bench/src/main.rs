//! The `lanevm-bench` command.

fn main() -> std::process::ExitCode {
    lanevm_bench::run(lanevm_bench::suites())
}
