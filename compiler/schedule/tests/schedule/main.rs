//! What the analyses conclude about typical kernels.
//!
//! In each file of `kernels/`, a comment that starts with `=>` states the general plan's conclusion about its line, and
//! a line without one has nothing to conclude. `LANEVM_BLESS=1` rewrites those comments.

mod launch;
mod normal_form;
mod steps;

use lanevm_isa::analysis::Pattern;
use lanevm_isa::{BufferKind, Draft, Stmt, StmtId, StmtKind, text, walk};
use lanevm_schedule::{Change, Launch, Plan, Threads};
use lanevm_target::Target;
use std::collections::BTreeMap;
use std::path::Path;

const TARGET: Target = Target { scatter_cost: 4.0, lane_share: 0.2, ..Target::AVX2 };
const MARK: &str = " ; => ";

fn find(program: &Draft, id: StmtId) -> &Stmt {
    let mut found = None;
    walk(&program.body, &mut |stmt| found = found.or((stmt.id == id).then_some(stmt)));
    found.unwrap()
}

fn is_overflow_check(stmt: &Stmt) -> bool {
    matches!(&stmt.kind, StmtKind::Assert { message, .. } if message == "overflow")
}

/// The conclusions about each line.
fn conclusions(source: &str) -> BTreeMap<usize, Vec<String>> {
    let program = text::assemble(source).unwrap_or_else(|error| panic!("{}", error.render("kernel")));
    let [plan, inner] =
        [Threads::Outer, Threads::Inner].map(|threads| Plan::new(&program, &TARGET, Launch::Typical, threads));
    let mut notes = BTreeMap::<usize, Vec<String>>::new();
    let mut note = |line: u32, when: bool, words: &str| {
        let notes = notes.entry(line as usize).or_default();
        notes.extend((when && !notes.iter().any(|known| known == words)).then(|| words.into()));
    };
    for decision in plan.decisions.iter().filter(|own| own.refusal.is_none() && own.change != Change::Collapse) {
        note(find(&program, decision.at).line, true, &decision.change.to_string());
    }
    walk(&plan.code.body, &mut |stmt| {
        if let Some(looped) = plan.find_loop(stmt.id) {
            note(stmt.line, looped.lanes.is_some(), "lanes");
            note(stmt.line, looped.threading.is_some(), "threads");
            let is_threaded_instead = inner.of_loop(stmt.id).threading.is_some() && looped.threading.is_none();
            note(stmt.line, is_threaded_instead, "inner threads");
            note(stmt.line, looped.assumed, "independence tested at launch");
            for (inner, _) in looped.threading.iter().flat_map(|threading| &threading.inner) {
                note(find(&plan.code, *inner).line, true, "shared out too");
            }
            if let Some(conflict) = looped.conflict {
                let [write, other] = [conflict.write, conflict.other].map(|id| find(&plan.code, id));
                let [write, other] = [write, other].map(|stmt| text::print_statement(&plan.code, stmt));
                note(stmt.line, true, &format!("`{write}` conflicts with `{other}`"));
            }
            if let Some(lanes) = &looped.lanes {
                stmt.walk(&mut |inner| {
                    note(inner.line, lanes.is_divergent(inner.id), "divergent");
                    note(inner.line, lanes.is_ragged(inner.id), "ragged");
                });
            }
        } else if stmt.access().is_some() {
            let access = plan.of_access(stmt.id);
            note(stmt.line, access.pattern != Pattern::Scalar, &format!("{:?}", access.pattern).to_lowercase());
            note(stmt.line, access.shared, "shared");
            note(stmt.line, access.checked == 0 && !access.assumed, "proved");
            note(stmt.line, access.assumed, "tested at launch");
            (0..8).for_each(|axis| note(stmt.line, access.checked >> axis & 1 == 1, &format!("axis {axis} checked")));
        } else if matches!(stmt.kind, StmtKind::Subscript { .. }) || is_overflow_check(stmt) {
            note(stmt.line, true, "checked");
        } else if let StmtKind::Declare(buf) = stmt.kind
            && let Some(home) = plan.layout(buf).home
        {
            note(stmt.line, true, &format!("slot {}", home.slot));
            note(stmt.line, home.per_worker, "per worker");
            note(stmt.line, home.per_lane, "per lane");
            note(stmt.line, plan.layout(buf).clear, "cleared");
        }
    });
    plan.collapsed.iter().for_each(|&(_, inner)| note(find(&program, inner).line, true, "collapsed"));
    for (buffer, layout) in program.buffers.iter().zip(&plan.layouts).filter(|pair| pair.0.kind == BufferKind::Out) {
        let declares = |line: &str| line.split_whitespace().take(2).eq([".out", &buffer.name]);
        note(source.lines().position(declares).unwrap() as u32 + 1, layout.clear, "cleared");
        note(source.lines().position(declares).unwrap() as u32 + 1, layout.fills_trimmed, "fills what it keeps");
    }
    notes.retain(|_, words| !words.is_empty());
    notes
}

fn annotate(source: &str) -> String {
    let notes = conclusions(source);
    let line = |(line, number): (&str, usize)| {
        let bare = line.split(MARK).next().unwrap().trim_end();
        notes.get(&number).map_or(format!("{bare}\n"), |words| format!("{bare:32}{MARK}{}\n", words.join(", ")))
    };
    source.lines().zip(1..).map(line).collect()
}

#[test]
fn plans_are_as_the_kernels_state() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/schedule/kernels");
    for path in std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let stated = std::fs::read_to_string(&path).unwrap();
        let found = annotate(&stated);
        if std::env::var_os("LANEVM_BLESS").is_some() {
            std::fs::write(&path, &found).unwrap();
            continue;
        }
        for ((found, stated), number) in found.lines().zip(stated.lines()).zip(1..) {
            assert_eq!(found, stated, "{}:{number}", path.display());
        }
    }
}
