//! The programs of typical expressions. `INSTA_UPDATE=always cargo test` refreshes them.

use super::cases::cases;
use lanevm_isa::{Program, text};
use lanevm_schedule::Plan;
use lanevm_target::Target;

/// These fill a buffer in an order that only their data gives, so it has to start as zeros.
const CLEARED: [&str; 4] = ["mask", "masked_rows", "sort", "top_k"];

fn programs() -> impl Iterator<Item = (&'static str, &'static str, Program)> {
    cases().map(|case| (case.name, case.source, super::lower(&case.results().unwrap())))
}

#[test]
fn typical_expressions() {
    for (name, expression, program) in programs() {
        insta::assert_snapshot!(name, text::print(&program), expression);
    }
}

#[test]
fn no_buffer_that_grows_with_the_data_is_cleared() {
    for (name, _, program) in programs().filter(|(name, ..)| !CLEARED.contains(name)) {
        let plan = Plan::general(&program, &Target::portable(16));
        for (buffer, layout) in plan.code.buffers.iter().zip(&plan.layouts) {
            let fixed = buffer.shape.iter().all(|size| size.constant().is_some());
            let accumulates = ["partial", "sums", "strip", "totals"].iter().any(|name| buffer.name.starts_with(name));
            assert!(fixed || accumulates || !layout.clear, "{name}: `{}` is cleared", buffer.name);
        }
    }
}
