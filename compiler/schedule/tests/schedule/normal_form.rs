//! Jumps become the code that one would have written without them.

use crate::TARGET;
use lanevm_isa::text;
use lanevm_schedule::{Launch, Scheduler, Threads};

/// The body of a program once it is normalised and simplified. In both, `;` ends a line.
fn normal(body: &str) -> String {
    let source = format!(".program p\n.param p bool\n.param q bool\n.inout y i8[n]\n{}", body.replace(';', "\n"));
    let program = text::assemble(&source).unwrap();
    let mut scheduler = Scheduler::new(&program, &TARGET, Launch::Any);
    scheduler.simplify();
    let printed = text::print(&scheduler.finish(Threads::Outer).program().unwrap());
    Vec::from_iter(printed.split_once("\n\n").unwrap().1.lines().map(str::trim)).join("; ")
}

#[test]
fn a_continue_needs_a_flag_only_where_both_sides_go_on() {
    assert_eq!(normal("LOOP i, n; STG y[i], 1; CONTINUE p; END"), "LOOP i, n; STG y[i], 1; END");
    assert_eq!(
        normal("LOOP i, n; IF p; STG y[i], 1; CONTINUE true; END; STG y[i], 2; END"),
        "LOOP i, n; IF p; STG y[i], 1; ELSE; STG y[i], 2; END; END"
    );
    assert_eq!(
        normal("LOOP i, n; IF p; CONTINUE q; END; STG y[i], 2; END"),
        "LOOP i, n; MOV.bool goes_on, true; IF p; IF q; MOV.bool goes_on, false; END; END; IF goes_on; STG y[i], 2; END; END"
    );
}

#[test]
fn a_block_that_returns_early_is_inlined() {
    assert_eq!(
        normal("LOOP once, 1; LOOP i, n; IF p; STG y[i], 1; CONTINUE true, 2; END; END; STG y[0], 2; END"),
        "MOV.bool left, false; LOOP i, n; IF p; STG y[i], 1; MOV.bool left, true; BREAK true; END; END; \
         NOT goes_on, left; IF goes_on; STG y[0], 2; END"
    );
}

#[test]
fn a_descending_loop_keeps_plain_subscripts() {
    assert_eq!(normal("LOOP i, n-1, -1, -2; STG y[i], 1; END"), "LOOP mirrored, -n, 0, 2; STG y[-mirrored-1], 1; END");
}
