//! Cuts a failing program down to the statements that the failure needs.

use crate::case::{Case, Mismatch};
use crate::oracle;
use lanevm::Program;
use lanevm_isa::text;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(30);

/// A smaller case that goes wrong on the same configuration, and how it does.
pub fn shrink(mut case: Case, mismatch: &Mismatch) -> (Case, String) {
    let (start, mut how) = (Instant::now(), mismatch.how.clone());
    loop {
        let before = case.text.len();
        for line in (1..case.text.lines().count()).rev() {
            if start.elapsed() > PATIENCE {
                return (case, how);
            }
            let smaller = cuts(&case.text, line).into_iter().find_map(|text| attempt(&case, text, mismatch));
            (case, how) = smaller.unwrap_or((case, how));
        }
        if case.text.len() == before {
            return (case, how);
        }
    }
}

/// The text without the statement that starts at `first`, and for a block also without only its first and last lines.
fn cuts(text: &str, first: usize) -> Vec<String> {
    let lines: Vec<&str> = text.lines().collect();
    let mut depth = 0;
    let last = (first..lines.len()).find(|&at| {
        let line = lines[at].trim_start();
        depth +=
            i32::from(["LOOP", "IF", "WHILE"].iter().any(|opener| line.starts_with(opener))) - i32::from(line == "END");
        depth <= 0
    });
    let Some(last) = last else { return Vec::new() };
    let mut cuts = vec![[&lines[..first], &lines[last + 1..]].concat().join("\n")];
    if last > first {
        cuts.push([&lines[..first], &lines[first + 1..last], &lines[last + 1..]].concat().join("\n"));
    }
    cuts
}

fn attempt(case: &Case, text: String, mismatch: &Mismatch) -> Option<(Case, String)> {
    let (code, program) = (text::assemble(&text).ok()?, Program::parse(&text).ok()?);
    let is_declared = |name: &str| program.signature().iter().any(|parameter| parameter.name() == name);
    let inputs = case.inputs.iter().filter(|input| is_declared(&input.0)).cloned().collect();
    let case = Case { name: case.name.clone(), text, inputs };
    let verdict = oracle::judge(&code, &case.inputs)?;
    let how = case.compare(&program, &mismatch.config.vm, mismatch.outputs, &verdict).err()?;
    Some((case, how))
}
