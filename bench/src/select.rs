//! Narrows the suites, or a run's results, to what the flags ask for.

use crate::Suite;
use crate::options::Options;
use crate::results::Run;
use anyhow::{Result, bail, ensure};
use std::collections::BTreeSet;

/// Drops the benchmarks that the command line does not ask for, and gives the full names of the rest.
pub(super) fn select(suites: &mut Vec<Suite>, options: &Options) -> Result<Vec<String>> {
    if options.patterns.is_empty() && options.filter.is_empty() {
        suites.iter_mut().for_each(|suite| suite.cases.retain(|case| !case.on_request));
    }
    let in_python = |name: &String| ["numpy", "numexpr", "numba", "onnxruntime"].contains(&name.as_str());
    if !options.peers.as_ref().is_some_and(|names| names.is_empty() || names.iter().any(in_python)) {
        suites.iter_mut().for_each(|suite| suite.cases.retain(|case| !case.needs_python));
    }
    let all = suites.iter().flat_map(|suite| suite.cases.iter().map(|case| (suite.category.clone(), suite.id(case))));
    let ids = choose(all.collect(), options)?;
    for suite in suites.iter_mut() {
        let cases = std::mem::take(&mut suite.cases);
        suite.cases = cases.into_iter().filter(|case| ids.contains(&suite.id(case))).collect();
    }
    suites.retain(|suite| !suite.cases.is_empty());
    Ok(ids)
}

pub(super) fn select_results(run: &mut Run, options: &Options) -> Result<Vec<String>> {
    let all =
        run.suites.iter().flat_map(|suite| suite.benchmarks.iter().map(|one| (suite.category.clone(), suite.id(one))));
    let ids = choose(all.collect(), options)?;
    for suite in &mut run.suites {
        let benchmarks = std::mem::take(&mut suite.benchmarks);
        suite.benchmarks = benchmarks.into_iter().filter(|one| ids.contains(&suite.id(one))).collect();
    }
    run.suites.retain(|suite| !suite.benchmarks.is_empty());
    Ok(ids)
}

/// The selected full names, of `all` with their categories.
fn choose(all: Vec<(String, String)>, options: &Options) -> Result<Vec<String>> {
    ensure!(!all.is_empty(), "there are no benchmarks");
    let mut seen = BTreeSet::new();
    if let Some((_, id)) = all.iter().find(|(_, id)| !seen.insert(id)) {
        bail!("two benchmarks are named {id}");
    }
    let categories: BTreeSet<&str> = all.iter().map(|(category, _)| category.as_str()).collect();
    if let Some(name) = options.category.iter().find(|name| !categories.contains(name.as_str())) {
        bail!("no benchmark is in the category `{name}`; there are {}", Vec::from_iter(categories).join(", "));
    }
    let ids: Vec<String> =
        all.into_iter().filter(|(category, id)| options.selects(category, id)).map(|(_, id)| id).collect();
    if ids.is_empty() {
        let patterns: Vec<&str> =
            options.patterns.iter().chain(&options.filter).map(|pattern| pattern.as_str()).collect();
        let within =
            if options.category.is_empty() { String::new() } else { format!(" in {}", options.category.join(", ")) };
        bail!("no benchmark{within} matches `{}`; --list prints their names", patterns.join("` or `"));
    }
    Ok(ids)
}
