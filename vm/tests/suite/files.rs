//! The programs in `programs/`, whose comments hold inputs and the results that the reference demands.
//!
//! Each run is some `given` lines, then `gives` lines or one `fails` line:
//!
//! ```text
//! ; given a = 2
//! ; given x[2, 3] = 1 2 3 4 5 6
//! ; gives y[600] = 0..100 7*500
//! ; fails at (a): index 3 is out of range
//! ```
//!
//! A name without a shape has rank 0 if it is declared so, and else rank 1. `0..100` counts up, and `7*500` repeats.
//! `(a)` names the line that ends in `; (a)`; a refused launch has no line, and is just `fails:`.

use crate::case::Case;
use crate::configs::configs;
use crate::oracle::Verdict;
use crate::values::Values;
use lanevm::Program;
use lanevm_isa::text::parse_literal;
use lanevm_isa::{Scalar, Type};
use std::path::Path;

/// A case, and what its file says of it.
pub struct Run {
    pub case: Case,
    results: Vec<(String, Values)>,
    failure: Option<(Option<u32>, String)>,
}

/// The name and text of each `.lasm` file in a directory of this crate.
pub fn sources(directory: &str) -> Vec<(String, String)> {
    let entries = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(directory)).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension() == Some("lasm".as_ref()));
    let read = |path: &Path| (path.file_name().unwrap().display().to_string(), std::fs::read_to_string(path).unwrap());
    let mut sources: Vec<_> = paths.map(|path| read(&path)).collect();
    sources.sort();
    sources
}

pub fn runs() -> Vec<Run> {
    sources("tests/suite/programs").iter().flat_map(|(name, text)| parse(name, text)).collect()
}

fn parse(file: &str, text: &str) -> Vec<Run> {
    let program = Program::parse_within(file, text, &lanevm::Limits::new()).unwrap_or_else(|error| panic!("{error}"));
    let mut runs: Vec<Run> = Vec::new();
    let mut previous = "";
    for (line, number) in text.lines().zip(1..) {
        let words = line.strip_prefix("; ").and_then(|comment| comment.split_at_checked(5));
        let Some((verb @ ("given" | "gives" | "fails"), rest)) = words else { continue };
        if previous.is_empty() || (verb == "given" && previous != "given") {
            let case = Case { name: format!("{file}:{number}"), text: text.into(), inputs: Vec::new() };
            runs.push(Run { case, results: Vec::new(), failure: None });
        }
        let run = runs.last_mut().unwrap();
        match verb {
            "given" => run.case.inputs.push(array(&program, rest)),
            "gives" => run.results.push(array(&program, rest)),
            _ => {
                let (place, cause) = rest.split_once(": ").unwrap();
                let marked = |mark| text.lines().position(|line| line.ends_with(&format!("; {mark}"))).unwrap();
                run.failure = Some((place.strip_prefix(" at ").map(|mark| marked(mark) as u32 + 1), cause.into()));
            }
        }
        previous = verb;
    }
    assert!(runs.last().is_some_and(|run| !run.results.is_empty() || run.failure.is_some()), "{file} expects nothing");
    runs
}

fn array(program: &Program, text: &str) -> (String, Values) {
    let (left, right) = text.split_once('=').unwrap();
    let (name, sizes) = left.trim().split_once('[').map_or((left.trim(), None), |(name, sizes)| (name, Some(sizes)));
    let parameter = program.signature().iter().find(|parameter| parameter.name() == name);
    let parameter = parameter.unwrap_or_else(|| panic!("`{}` has no `{name}`", program.name()));
    let ty = Type::from(parameter.dtype());
    let literal = |text| parse_literal(text, ty).unwrap();
    let mut elements = Vec::new();
    for word in right.split_whitespace() {
        if let Some((first, end)) = word.split_once("..") {
            elements.extend((first.parse().unwrap()..end.parse().unwrap()).map(|value| Scalar::from_i64(ty, value)));
        } else {
            let (value, count) = word.split_once('*').unwrap_or((word, "1"));
            elements.extend(std::iter::repeat_n(literal(value), count.parse().unwrap()));
        }
    }
    let shape = match sizes {
        Some(sizes) => sizes.trim_end_matches(']').split(',').map(|size| size.trim().parse().unwrap()).collect(),
        None if parameter.shape().is_empty() => Vec::new(),
        None => vec![elements.len()],
    };
    (name.into(), Values::new(ty, &shape, elements))
}

fn compare(run: &Run, verdict: &Verdict) -> Result<(), String> {
    match (&verdict.result, &run.failure) {
        (Ok(results), None) => run.results.iter().try_for_each(|(name, wanted)| {
            results.iter().find(|result| result.0 == *name).unwrap().1.check(name, wanted)
        }),
        (Err(failure), Some((line, cause))) if failure.line == *line && failure.cause.contains(cause) => Ok(()),
        (result, wanted) => Err(format!("the failure is {:?}, not {wanted:?}", result.as_ref().err())),
    }
}

#[test]
fn the_oracle_gives_what_the_files_say() {
    let wrong = |run: &Run| Some(format!("{}: {}", run.case.name, compare(run, &run.case.verdict()).err()?));
    let wrong: Vec<String> = runs().iter().filter_map(wrong).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_engine_agrees_on_the_files() {
    let configs = configs();
    let wrong = |Run { case, .. }: &Run| {
        case.check_round_trips();
        let mismatch = case.mismatch(&configs, &case.verdict())?;
        Some(format!("{}, {}: {}", case.name, mismatch.config.name, mismatch.how))
    };
    let wrong: Vec<String> = runs().iter().filter_map(wrong).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
