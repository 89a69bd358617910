//! The built-in suites under `cargo bench`.

fn main() -> std::process::ExitCode {
    lanevm_bench::run(lanevm_bench::suites())
}
