//! For each step, a nest on which it is taken, and the nearest ones on which it would change a result or the first error.

use crate::TARGET;
use lanevm_isa::{StmtId, text, walk};
use lanevm_schedule::Refusal::{self, Carries, Conflict, Form, MayFail, Reorders};
use lanevm_schedule::{Change, Launch, Scheduler, Step, Threads};

/// What stands before each body. In a body, `;` ends a line.
const HEAD: &str = ".program p\n.inout a f32[n, m]\n.in b f32[m, m]\n.inout c f32[n, m]\n.inout x f32[n]\n.inout y f32[n]\n\
                    .in at i32[n]\n.inout rgb f32[n, 3]\nMOV.f32 s, 0\nMOV.i64 o, 0";
const HEAD_LINES: u32 = 10;

fn scheduler(body: &str, launch: Launch) -> (Scheduler, StmtId) {
    let program = text::assemble(&format!("{HEAD}\n{}", body.replace(';', "\n")))
        .unwrap_or_else(|error| panic!("{}", error.render(body)));
    let mut first = None;
    walk(&program.body, &mut |stmt| first = first.or(stmt.as_loop().map(|_| stmt.id)));
    (Scheduler::new(&program, &TARGET, launch), first.unwrap())
}

/// Tries the step on the first loop. Lines are counted from the start of `body`.
fn attempt(change: Change, body: &str) -> Result<(), Refusal> {
    let (mut scheduler, at) = scheduler(body, Launch::Typical);
    scheduler.apply(Step { at, change }).map_err(|refusal| match refusal {
        Conflict(write, other) => Conflict(write - HEAD_LINES, other - HEAD_LINES),
        MayFail(line) => MayFail(line - HEAD_LINES),
        other => other,
    })
}

/// The step is taken on `body`, and refused after each of the edits.
#[track_caller]
fn check(change: Change, body: &str, edits: &[(&str, &str, Refusal)]) {
    assert_eq!(attempt(change, body), Ok(()), "{body}");
    for (old, new, refusal) in edits {
        assert!(body.contains(old), "{old}");
        assert_eq!(attempt(change, &body.replace(old, new)), Err(refusal.clone()), "{old} => {new}");
    }
}

#[test]
fn specialise_needs_a_launch_with_a_small_size() {
    let step = |m| {
        let (mut scheduler, at) = scheduler("LOOP j, m; STG a[0, j], 1; END", Launch::Like(vec![100, m]));
        scheduler.apply(Step { at, change: Change::Specialise })
    };
    assert_eq!([step(3), step(100)], [Ok(()), Err(Form("no size in it is known to be small"))]);
}

#[test]
fn induction_needs_a_steady_count() {
    let none = Form("it counts up no register");
    let edits = [("o, o, 1", "o, o, i", none.clone()), ("ADD o, o, 1", "SET.GT p, i, 2; IF p; ADD o, o, 1; END", none)];
    check(Change::Induction, "LOOP i, n; STG x[o], 1; ADD o, o, 1; END", &edits);
}

#[test]
fn parallelise_keeps_recurrences_and_float_order() {
    let edits = [
        ("STG x[i]", "STG x[i+1]", Conflict(4, 2)),
        ("MAX s", "ADD s", Reorders("s".into())),
        ("x[i], v; END", "x[i], s; END", Carries("s".into())),
        ("; END", "; SET.GT p, v, 0; BREAK p; END", Form("the loop has a BREAK")),
    ];
    check(Change::Parallelise, "LOOP i, n-1; LDG v, x[i]; MAX s, s, v; STG x[i], v; END", &edits);
}

#[test]
fn a_flag_may_be_raised_in_any_order() {
    let body =
        "MOV.bool f, false; LOOP i, n; LDG v, x[i]; SET.LT p, v, 0; IF p; MOV f, true; END; END; ASSERT f, \"f\"";
    check(Change::Parallelise, body, &[("MOV f, true", "SET.LT f, v, -1", Refusal::LastValue("f".into()))]);
}

#[test]
fn version_needs_a_distance_that_the_loop_does_not_change() {
    let body = "LDG d, at[0]; LOOP i, 100; LDG v, x[i+d]; STG x[i], v; END";
    check(Change::Version, body, &[("LDG d, at[0]; LOOP i, 100", "LOOP i, 100; LDG d, at[i]", Conflict(4, 3))]);
}

#[test]
fn an_element_is_kept_only_if_nothing_else_touches_it() {
    let body = "LOOP i, 1, n; LDG v, x[i]; LDG t, x[0]; ADD t, t, v; STG x[0], t; END";
    check(Change::KeepInRegister, body, &[("i, 1, n", "i, n", Conflict(5, 2))]);
}

#[test]
fn an_element_is_carried_only_if_nothing_overwrites_it() {
    let none = Form("no iteration loads what the one before stored");
    let edits = [("STG x[i], v", "STG x[i], v; LDG k, at[i]; STG x[k], 0", Conflict(6, 2)), ("x[i-1]", "x[i-2]", none)];
    check(Change::CarryInRegister, "LOOP i, 2, n; LDG v, x[i-1]; ADD v, v, 1; STG x[i], v; END", &edits);
}

#[test]
fn arg_reduce_needs_the_best_value_unread() {
    let body = "LOOP i, n; LDG v, x[i]; SET.GT p, v, s; IF p; MOV s, v; MOV o, i; END; END";
    let more = Form("it does more than keep the best value and what goes with it");
    check(
        Change::ArgReduce,
        body,
        &[("END; END", "END; STG y[i], s; END", more.clone()), ("MOV s, v", "ADD s, v, 1", more)],
    );
}

#[test]
fn an_extremum_must_not_be_read_meanwhile() {
    let none = Form("it keeps no best value by a comparison");
    let edits = [
        ("; END", "; STG y[i], s; END", none.clone()),
        ("SET.GT", "SET.GE", none.clone()),
        ("p, v, s; END", "p, s, v; END", none),
    ];
    check(Change::Extremum, "LOOP i, n; LDG v, x[i]; SET.GT p, v, s; SEL s, p, v, s; END", &edits);
}

#[test]
fn a_test_before_the_loop_needs_an_index_that_is_not_data() {
    let body = "LOOP i, o, n; ADD k, i, o; INDEX j, k, n, \"x\"; STG x[j], 1; END";
    let none = Form("it has no check that can be made before it");
    let edits = [("ADD k, i, o", "LDG u, at[i]; CVT.i64 k, u", none.clone()), ("; END", "; ADD o, o, i; END", none)];
    check(Change::Pretest, body, &edits);
}

#[test]
fn reverse_keeps_dependences_and_the_first_error() {
    let edits = [("STG x[i]", "STG x[i-1]", Conflict(3, 2)), ("STG x[i], v", "LDG k, at[i]; STG y[k], v", MayFail(4))];
    check(Change::Reverse, "LOOP i, 1, n; LDG v, x[i]; STG x[i], v; END", &edits);
}

#[test]
fn peel_keeps_the_order_of_a_float_sum() {
    let body = "LOOP.PAR i, n; SUB j, i, 1; MAX j, j, 0; LDG v, x[j]; RED.MAX s, v; END";
    let nothing = Form("nothing in it depends only on how near an end is");
    check(Change::Peel, body, &[("RED.MAX", "RED.ADD", Reorders("s".into())), ("SUB j, i, 1", "MUL j, i, i", nothing)]);
}

#[test]
fn collapse_needs_whole_rows() {
    let body = "LOOP.PAR i, n; LOOP.PAR j, m; LDG v, a[i, j]; STG c[i, j], v; END; END";
    check(Change::Collapse, body, &[("j, m;", "j, m-1;", Form("the nest does not walk memory in a line"))]);
}

#[test]
fn interchange_keeps_dependences_and_the_first_error() {
    let body = "LOOP i, 1, n; LOOP j, m-1; LDG v, a[i-1, j]; STG a[i, j], v; END; END";
    let edits = [
        ("a[i-1, j]", "a[i-1, j+1]", Conflict(4, 3)),
        ("LDG v, a[i-1, j]", "LDG k, at[i]; LDG v, c[k, j]", MayFail(4)),
        ("STG a[i, j], v", "ADD s, s, v", Reorders("s".into())),
        ("j, m-1", "j, i", Form("the inner loop's bounds depend on the outer loop")),
    ];
    check(Change::Interchange, body, &edits);
}

#[test]
fn tile_copies_only_what_the_nest_does_not_write() {
    let body = "LOOP i, n; LOOP j, m; MOV.f32 t, 0; LOOP k, m; LDG u, a[i, k]; LDG v, b[k, j]; FMA t, u, v, t; END; \
                STG c[i, j], t; END; END";
    let edits =
        [("b[k, j]", "c[k, j]", Form("its iterations share no operand")), ("a[i, k]", "c[n-1-i, k]", Conflict(9, 5))];
    check(Change::Tile, body, &edits);
}

#[test]
fn jam_keeps_dependences_that_a_skew_allows() {
    let body = "LOOP i, 1, n; LOOP j, m-2; LDG v, a[i-1, j]; STG a[i, j], v; END; END";
    let [jam, skew] = [0, 1].map(|skew| Change::UnrollAndJam { factor: 2, skew });
    check(jam, body, &[("i-1, j]", "i-1, j+1]", Conflict(4, 3))]);
    check(skew, &body.replace("i-1, j]", "i-1, j+1]"), &[("j+1", "j+2", Conflict(4, 3))]);
}

#[test]
fn unroll_needs_a_few_independent_iterations() {
    let edits = [
        ("LDG v, rgb[0, k]", "LDG v, rgb[0, 0]", Conflict(3, 2)),
        ("k, 3", "k, m", Form("it is not a short loop of constant length")),
    ];
    check(Change::Unroll, "LOOP k, 3; LDG v, rgb[0, k]; STG rgb[0, k], v; END", &edits);
}

#[test]
fn split_keeps_what_flows_backwards() {
    let body = "LOOP i, 1, n; LDG v, y[i]; STG x[i], v; STG y[i], 1; END";
    let edits = [
        ("LDG v, y[i]", "LDG v, y[i-1]", Conflict(4, 2)),
        ("y[i], 1", "y[i], v", Form("a register lives across the cut")),
    ];
    check(Change::Split(2), body, &edits);
}

#[test]
fn distribute_needs_work_outside_the_recurrence() {
    let body = "LOOP i, n; LDG v, x[i]; EXP v, v; ADD s, s, v; END";
    check(Change::Distribute, body, &[("EXP v, v", "MUL v, v, s", Form("none of its work is free of the recurrence"))]);
}

#[test]
fn fuse_needs_each_element_ready() {
    let body = "LOOP.PAR i, n-1; STG x[i], 1; END; LOOP.PAR j, n-1; LDG v, x[j]; STG y[j], v; END";
    check(
        Change::Fuse,
        body,
        &[("x[j]", "x[j+1]", Conflict(2, 5)), ("j, n-1", "j, n", Form("the next loop has other bounds"))],
    );
}

#[test]
fn a_plain_loop_that_is_independent_gets_threads_and_lanes() {
    let (mut scheduler, _) = scheduler("LOOP i, n; LDG v, x[i]; EXP v, v; STG y[i], v; END", Launch::Typical);
    scheduler.optimise();
    let plan = scheduler.finish(Threads::Outer);
    let looped = plan.of_loop(plan.code.body.last().unwrap().id);
    assert!(looped.threading.is_some() && looped.lanes.is_some());
}
