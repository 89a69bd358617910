//! Random programs against the oracle.
//!
//! `LANEVM_SEEDS=5000..9000` picks the seeds, and `LANEVM_SEEDS=17` one. With `--nocapture`, each seed is then printed
//! before it runs, and a single seed's program too, which is the way to find one that crashes the process.

use crate::case::Case;
use crate::configs::{Config, configs, one_for_each_engine};
use crate::generator::{generate, nests, pixels, puzzle, respell, respelled, respelled_nests};
use crate::shrink::shrink;
use lanevm_isa::{Op, StmtKind, walk};
use lanevm_schedule::Plan;
use lanevm_target::Target;
use std::collections::HashSet;
use std::ops::Range;

pub const DEFAULT_SEEDS: Range<u64> = 0..400;

pub fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("LANEVM_SEEDS").ok()?;
    let seed = |text: &str| text.parse::<u64>().expect("LANEVM_SEEDS is `SEED` or `FIRST..END`");
    Some(text.split_once("..").map_or_else(|| seed(&text)..seed(&text) + 1, |(first, end)| seed(first)..seed(end)))
}

fn check_seeds(make: fn(u64) -> Case, configs: &[Config], wanted: fn(&u64) -> bool) {
    let chosen = chosen_seeds();
    for seed in chosen.clone().unwrap_or(DEFAULT_SEEDS).filter(wanted) {
        let case = make(seed);
        if let Some(seeds) = &chosen {
            eprint!("seed {seed}\n{}", if seeds.end - seeds.start == 1 { case.listing() } else { String::new() });
        }
        case.check_round_trips();
        if let Some(mismatch) = case.mismatch(configs, &case.verdict()) {
            let (small, how) = shrink(case, &mismatch);
            let (config, outputs) = (&mismatch.config.name, mismatch.outputs);
            panic!("LANEVM_SEEDS={seed}, {config}, outputs {outputs:?}, once shrunk: {how}\n{}", small.listing());
        }
    }
}

#[test]
fn even_seeds_agree_with_the_oracle() {
    check_seeds(generate, &configs(), |seed| seed % 2 == 0);
}

#[test]
fn odd_seeds_agree_with_the_oracle() {
    check_seeds(generate, &configs(), |seed| seed % 2 == 1);
}

#[test]
fn plain_nests_agree_with_the_oracle() {
    check_seeds(nests, &one_for_each_engine(), |_| true);
}

#[test]
fn respelled_programs_agree_with_the_oracle() {
    check_seeds(respelled, &one_for_each_engine(), |_| true);
}

#[test]
fn respelled_nests_agree_with_the_oracle() {
    check_seeds(respelled_nests, &one_for_each_engine(), |_| true);
}

#[test]
fn respelled_puzzles_agree_with_the_oracle() {
    check_puzzles(respell);
}

#[test]
fn narrow_arithmetic_agrees_with_the_oracle() {
    check_seeds(pixels, &one_for_each_engine(), |_| true);
}

#[test]
fn subscript_puzzles_agree_with_the_oracle() {
    check_puzzles(|case, _| case);
}

fn check_puzzles(change: fn(Case, u64) -> Case) {
    let (configs, chosen) = (one_for_each_engine(), chosen_seeds());
    for seed in chosen.clone().unwrap_or(DEFAULT_SEEDS) {
        chosen.iter().for_each(|_| eprintln!("puzzle {seed}"));
        for case in puzzle(seed).into_iter().map(|case| change(case, seed)) {
            chosen.iter().filter(|seeds| seeds.end - seeds.start == 1).for_each(|_| eprint!("{}", case.listing()));
            case.check(&configs);
        }
    }
}

#[test]
fn the_generator_reaches_what_it_should() {
    /// The estimated instructions, lanes counted at their share, from which every engine shares a loop out.
    const SHARED_WORK: f32 = 60_000.0;
    let target = Target { scatter_cost: 3.0, lane_share: 0.3, ..Target::portable(16) };
    let least_percent = [
        ("lanes", 75),
        ("threads", 80),
        ("enough work to share", 10),
        ("a failure", 14),
        ("a success", 70),
        ("a conflict", 15),
        ("independence tested at launch", 3),
        ("a checked plan", 4),
        ("a collapsed nest", 5),
        ("a shared RED", 4),
        ("a local for each lane", 8),
        ("divergence", 30),
        ("a ragged loop", 8),
    ];
    let (mut counts, mut ops) = (least_percent.map(|_| 0), HashSet::new());
    for case in DEFAULT_SEEDS.map(generate) {
        let (code, failed) = (case.code(), case.verdict().result.is_err());
        let plan = Plan::general(&code, &target);
        let mut values = vec![0; plan.launch_values()];
        let launch = crate::schedules::plan_values(&plan, &case).unwrap();
        let holds = plan.holds(|reg| launch[reg.0 as usize], &mut values);
        let mut found = HashSet::from([if failed { "a failure" } else { "a success" }]);
        let mut note = |name, present: bool| found.extend(present.then_some(name));
        note("a checked plan", !holds);
        note("a collapsed nest", !plan.collapsed.is_empty());
        note("a local for each lane", plan.layouts.iter().any(|layout| layout.home.is_some_and(|home| home.per_lane)));
        walk(&plan.code.body, &mut |stmt| {
            if let StmtKind::Compute { op, .. } = stmt.kind {
                ops.insert(op);
            }
            let (Some(source), Some(looped)) = (stmt.as_loop(), plan.find_loop(stmt.id)) else { return };
            note("a conflict", looped.conflict.is_some());
            note("independence tested at launch", looped.assumed);
            note("a shared RED", !looped.shared.is_empty());
            if let Some(threading) = &looped.threading {
                let bound = |index: &lanevm_isa::Index| index.evaluate(|reg| launch[reg.0 as usize]);
                let trips = source.trips(bound(&source.lo), bound(&source.hi)) as f32;
                note("threads", true);
                note("enough work to share", trips * threading.work.evaluate(&values) > SHARED_WORK);
            }
            if let Some(lanes) = &looped.lanes {
                note("lanes", true);
                stmt.walk(&mut |inner| {
                    note("divergence", lanes.is_divergent(inner.id));
                    note("a ragged loop", lanes.is_ragged(inner.id));
                });
            }
        });
        counts.iter_mut().zip(least_percent).for_each(|(count, (name, _))| *count += u64::from(found.contains(name)));
    }
    let percent = counts.map(|count| count * 100 / DEFAULT_SEEDS.end);
    println!("{:#?}", least_percent.iter().zip(percent).map(|(row, n)| format!("{n}% {}", row.0)).collect::<Vec<_>>());
    for ((name, least), percent) in least_percent.into_iter().zip(percent) {
        assert!(percent >= least, "only {percent}% of the programs have {name}");
    }
    assert_eq!(Op::ALL.iter().filter(|op| !ops.contains(op)).collect::<Vec<_>>(), [] as [&Op; 0]);
}
