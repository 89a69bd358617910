//! The tests that a general plan leaves to the launch, and the checked plan that takes over when one fails.

use crate::TARGET;
use lanevm_isa::{Program, StmtId, text};
use lanevm_schedule::{Launch, Plan, Threads};

/// A loop over `i` with this body, whose first statement has the number 1.
fn program(range: &str, body: &str) -> Program {
    let head = ".program p\n.param count i64\n.param d i64 = 0\n.param stride i64 = 1\n.inout x f32[n]";
    text::assemble(&format!("{head}\nLOOP.PAR i, {range}\n{body}\nEND")).unwrap()
}

/// Whether the general plan holds for these values of `count`, `d`, `stride` and `n`.
fn holds(program: &Program, registers: [i64; 4]) -> bool {
    let plan = Plan::general(program, &TARGET);
    plan.holds(|reg| registers[reg.0 as usize], &mut vec![0; plan.launch_values()])
}

#[test]
fn a_launch_orders_loops_by_the_strides_that_it_finds() {
    let source = ".program p\n.inout a f32[n, m] strides(s, t)\nLOOP i, n\nLOOP j, m\nSTG a[i, j], 1\nEND\nEND";
    let program = text::assemble(source).unwrap();
    let interchanges = |[s, t]: [i64; 2]| {
        let launch = Launch::Like(vec![100, 100, s, t]);
        let plan = Plan::new(&program, &TARGET, launch, Threads::Outer);
        plan.decisions.iter().any(|own| own.change == lanevm_schedule::Change::Interchange && own.refusal.is_none())
    };
    assert_eq!([[1, 100], [100, 1]].map(interchanges), [true, false]);
}

#[test]
fn a_range_is_tested_exactly() {
    let strided = program("count", "LDG v, x[stride*i+d]");
    let launches = [
        ([10, 0, 1, 10], true),
        ([11, 0, 1, 10], false),
        ([5, 1, 2, 10], true),
        ([5, 2, 2, 10], false),
        ([10, -1, 1, 10], false),
        ([10, 9, -1, 10], true),
        ([10, 8, -1, 10], false),
        ([99, 9, 0, 10], true),
        ([0, -5, 1, 0], true),
        ([5, 0, 1 << 62, 10], false),
    ];
    for (registers, wanted) in launches {
        assert_eq!(holds(&strided, registers), wanted, "{registers:?}");
    }
}

#[test]
fn a_step_that_stops_short_of_the_end_counts() {
    let pairs = program("0, n, 2", "LDG v, x[i+1]");
    assert_eq!([8, 9].map(|n| holds(&pairs, [0, 0, 1, n])), [true, false]);
}

#[test]
fn independence_is_tested_where_it_rests_on_a_parameter() {
    let shifted = program("count", "LDG v, x[i]\nSTG x[i+d], v");
    assert_eq!([0, 1, 9, 10].map(|d| holds(&shifted, [10, d, 1, 100])), [true, false, false, true]);
    let strided = program("count", "STG x[stride*i+d], 1");
    assert_eq!([-1, 0, 3].map(|stride| holds(&strided, [10, 50, stride, 100])), [true, false, true]);
}

#[test]
fn the_checked_plan_assumes_nothing() {
    let plan = Plan::checked(&program("count", "LDG v, x[i]\nSTG x[i+d], v"), &TARGET);
    assert!(plan.holds(|_| -1, &mut vec![0; plan.launch_values()]));
    assert!(plan.of_loop(StmtId(0)).conflict.is_some());
    assert_eq!([1, 2].map(|id| plan.of_access(StmtId(id))).map(|a| (a.checked, a.assumed)), [(1, false); 2]);
}

#[test]
fn the_checked_plan_keeps_what_is_proved() {
    let plan = Plan::checked(&program("n", "RED.ADD x[n-1-i], 1"), &TARGET);
    assert!(plan.of_loop(StmtId(0)).lanes.is_some());
    assert_eq!(plan.of_access(StmtId(1)).checked, 0);
}

#[test]
fn a_scalar_machine_gets_threads_but_no_lanes() {
    let plan = Plan::general(&program("n", "STG x[i], 1"), &TARGET.within_bits(0));
    let looped = plan.of_loop(StmtId(0));
    assert!(looped.lanes.is_none() && looped.threading.is_some());
}

#[test]
fn the_inner_loops_get_the_threads_if_all_outer_ones_are_known_to_run_once() {
    let nest = |rows: &&str| {
        format!(
            "LOOP.PAR r, {rows}\nMOV.f32 sum, 0\nLOOP.PAR c, n\nLDG v, x[r, c]\nRED.ADD sum, v\nEND\nSTG y[r], sum\nEND\n"
        )
    };
    let has_inner_threads = |rows: &[&str], single: &[&str]| {
        let body: String = rows.iter().map(nest).collect();
        let program = text::assemble(&format!(".program p\n.in x f32[a, n]\n.inout y f32[b]\n{body}")).unwrap();
        let named = (0..).map(lanevm_isa::Reg).zip(&program.registers).filter(|own| single.contains(&&*own.1.name));
        let threads = Threads::InnerIfSingle(named.map(|own| own.0).collect());
        Plan::new(&program, &TARGET, Launch::Typical, threads).has_inner_threads
    };
    assert!(has_inner_threads(&["a"], &["a"]) && has_inner_threads(&["a", "b"], &["a", "b"]));
    assert!(!has_inner_threads(&["a"], &["b"]) && !has_inner_threads(&["a", "b"], &["a"]));
}
