//! The benchmarks' loops get the same plans when every subscript goes through an `INDEX`.

use crate::files::sources;
use crate::generator::with_indices;
use lanevm_isa::{Program, Stmt, StmtKind, text};
use lanevm_schedule::{Change, Plan};
use lanevm_target::Target;
use std::collections::BTreeSet;

/// The steps that were taken, the loops with lanes and with threads, and the checks that are left. A loop that runs only
/// if a test before it fails does not count.
fn summary(program: &Program) -> (String, usize) {
    let plan = Plan::general(program, &Target::AVX2);
    let taken = plan.decisions.iter().filter(|own| own.refusal.is_none() && own.change != Change::Pretest);
    let (steps, [mut lanes, mut threads, mut checks]) =
        (BTreeSet::from_iter(taken.map(|own| own.change.name())), [0; 3]);
    let is_tested =
        |stmt: &Stmt| plan.decisions.iter().any(|own| (own.at, own.change) == (plan.origin(stmt.id), Change::Pretest));
    let mut pending = Vec::from_iter(&plan.code.body);
    while let Some(stmt) = pending.pop() {
        lanes += usize::from(plan.find_loop(stmt.id).is_some_and(|own| own.lanes.is_some()));
        threads += usize::from(plan.find_loop(stmt.id).is_some_and(|own| own.threading.is_some()));
        checks += stmt.access().map_or(0, |_| plan.of_access(stmt.id).checked.count_ones() as usize);
        checks += usize::from(matches!(stmt.kind, StmtKind::Subscript { .. } | StmtKind::Assert { .. }));
        pending.extend(stmt.blocks().take(if is_tested(stmt) { 1 } else { 2 }).flatten());
    }
    (format!("{lanes} in lanes, {threads} threaded, after {steps:?}"), checks)
}

#[test]
fn indices_cost_the_benchmarks_no_step() {
    for (name, source) in sources("../bench/programs/loops") {
        let program = text::assemble(&source).unwrap();
        let [plain, checked] = [&program, &with_indices(program.clone())].map(summary);
        assert_eq!(checked.0, plain.0, "{name}");
        // Where lanes may skip an `INDEX` of data, the access after it keeps its own check.
        let most = if ["forest.lasm", "search.lasm"].contains(&&name[..]) { 2 * plain.1 } else { plain.1 };
        assert!(checked.1 <= most, "{name} has {} checks, not {most}", checked.1);
    }
}
