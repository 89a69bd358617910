//! Any sequence of legal steps leaves a program's results, and its first error, as the oracle finds them.

use crate::case::Case;
use crate::configs::one_for_each_engine;
use crate::generator::{generate, nests, respelled, respelled_nests};
use crate::oracle::{self, Verdict};
use crate::random::{DEFAULT_SEEDS, chosen_seeds};
use fastrand::Rng;
use lanevm_isa::{RegisterKind, text};
use lanevm_schedule::{Launch, Plan, Scheduler, Threads};
use lanevm_target::Target;
use std::collections::{BTreeMap, BTreeSet};

/// No further step is taken on a program of more statements.
const MAX_STATEMENTS: usize = 150;

fn launch_values(case: &Case) -> Vec<i64> {
    oracle::launch_registers(&case.code(), &case.inputs).iter().map(|value| value.to_i128() as i64).collect()
}

/// The registers of `plan` at a launch on the case's inputs, unless a size that its steps have added has no value.
pub fn plan_values(plan: &Plan, case: &Case) -> Option<Vec<i64>> {
    let mut values = launch_values(case);
    values.resize(plan.code.registers.len(), 0);
    for (position, register) in plan.code.registers.iter().enumerate() {
        if let RegisterKind::Size(size) = &register.kind {
            values[position] = size.evaluate(&|reg| values[reg.0 as usize].into()).ok()?;
        }
    }
    Some(values)
}

fn holds(plan: &Plan, case: &Case) -> bool {
    plan_values(plan, case)
        .is_some_and(|values| plan.holds(|reg| values[reg.0 as usize], &mut vec![0; plan.launch_values()]))
}

/// Takes a few legal steps, each of a kind that is drawn first, so that rare kinds get their turn.
fn random_plan(case: &Case, rng: &mut Rng) -> Plan {
    let code = case.code();
    let launch = if rng.bool() { Launch::Typical } else { Launch::Like(launch_values(case)) };
    let mut scheduler = Scheduler::new(&code, &Target::AVX2, launch);
    for _ in 0..rng.usize(1..=5) {
        if rng.u32(0..3) == 0 {
            scheduler.simplify();
        }
        let mut steps = scheduler.candidates();
        let mut kinds = Vec::from_iter(BTreeSet::from_iter(steps.iter().map(|step| step.change.name())));
        rng.shuffle(&mut steps);
        rng.shuffle(&mut kinds);
        steps.sort_by_key(|step| kinds.iter().position(|&kind| kind == step.change.name()));
        if steps.len() > 4 * MAX_STATEMENTS || !steps.into_iter().any(|step| scheduler.apply(step).is_ok()) {
            break;
        }
    }
    scheduler.finish(Threads::Outer)
}

fn difference(got: &Verdict, wanted: &Verdict) -> Result<(), String> {
    match (&got.result, &wanted.result) {
        (Ok(got), Ok(wanted)) => got.iter().zip(wanted).try_for_each(|(got, wanted)| got.1.check(&got.0, &wanted.1)),
        (Err(got), Err(wanted)) if (got.kind, got.line, &got.cause) == (wanted.kind, wanted.line, &wanted.cause) => {
            Ok(())
        }
        (got, wanted) => Err(format!("it ends in {:?}, not in {:?}", got.as_ref().err(), wanted.as_ref().err())),
    }
}

/// Returns how often each kind of step was judged.
fn check(make: fn(u64) -> Case, schedules: usize) -> BTreeMap<&'static str, usize> {
    let (configs, mut counts) = (one_for_each_engine(), BTreeMap::new());
    for seed in chosen_seeds().unwrap_or(DEFAULT_SEEDS) {
        let (case, mut rng) = (make(seed), Rng::with_seed(seed));
        let wanted = case.verdict();
        for round in 0..schedules {
            let plan = random_plan(&case, &mut rng);
            if !holds(&plan, &case) {
                continue;
            }
            let (program, steps) = (plan.program().unwrap(), plan.decisions.iter().filter(|own| own.refusal.is_none()));
            let (text, steps) = (text::print(&program), Vec::from_iter(steps.map(|own| own.change)));
            if let Err(how) = difference(&oracle::judge(&program, &case.inputs).unwrap(), &wanted) {
                panic!("{}, after {steps:?}: {how}\n{}\n{text}", case.name, case.listing());
            }
            steps.iter().for_each(|change| *counts.entry(change.name()).or_default() += 1);
            if round == 0 && !steps.is_empty() && text.lines().count() <= MAX_STATEMENTS {
                Case { name: format!("{} after {steps:?}", case.name), text, ..case.clone() }.check(&configs);
            }
        }
    }
    counts
}

#[test]
fn random_schedules_of_nests_agree_with_the_oracle() {
    let mut counts = check(nests, 4);
    check(respelled_nests, 3).into_iter().for_each(|(kind, count)| *counts.entry(kind).or_default() += count);
    let any_nest = Scheduler::new(&nests(0).code(), &Target::AVX2, Launch::Typical);
    println!("{counts:#?}");
    for kind in any_nest.candidates().iter().map(|step| step.change.name()).filter(|_| chosen_seeds().is_none()) {
        assert!(counts.get(kind).is_some_and(|&count| count >= 5), "too few schedules {kind}: {counts:#?}");
    }
}

#[test]
fn random_schedules_of_other_programs_agree_with_the_oracle() {
    for make in [generate, respelled] {
        assert!(check(make, 1).len() >= 6 || chosen_seeds().is_some());
    }
}
