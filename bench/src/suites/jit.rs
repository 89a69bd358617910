//! The `jit` category: `lanevm.jit` beside Numba and NumPy, on the unchanged functions of `python/corpus`.

use super::hosts::from_python;
use super::workloads::add;
use crate::benchmark::{compiling, in_peer};
use crate::case::{Case, Runner, Subject, Task, Timed};
use crate::data::{Data, Fill, Kind, Slot, Tolerance};
use crate::worker::{Turn, Worker};
use crate::{Suite, peers};
use anyhow::Result;
use regex_lite::Regex;
use std::time::Duration;

pub fn suites() -> Vec<Suite> {
    let (installed, scientific) = case_names().into_iter().partition(|name: &String| name.contains('.'));
    let calls = Suite::new("jit", "calls").cases([from_python(add(16).named("add/16"), "jit_add")]).derive(
        "a call over one of np.add",
        "times the time",
        |time| Some(time("add/16")? / time(&in_peer("add/16", "numpy"))?),
    );
    vec![corpus("installed", installed, &["numba"]), corpus("scientific", scientific, &["numba", "numpy"]), calls]
}

/// The name of each `Case(...)`, read from the sources so that `--list` needs no Python. It is that of `Case.name`.
fn case_names() -> Vec<String> {
    let entry = Regex::new(r#"(?m)^    Case\(\s*(?:"(\w+\.)[\w.]*\._*)?(\w+)"#).expect("the pattern is valid");
    let sources = peers::PYTHON_SOURCES.iter().filter(|(path, _)| path.starts_with("corpus/"));
    let entries = sources.flat_map(|(_, text)| entry.captures_iter(text));
    entries.map(|parts| parts.iter().skip(1).flatten().map(|part| part.as_str()).collect()).collect()
}

fn corpus(title: &str, names: Vec<String>, peers: &[&'static str]) -> Suite {
    let mut suite = Suite::new("jit", title).cases(names.iter().map(|name| jitted(name)));
    for &peer in peers {
        suite = suite.mean_over_peer(&format!("warm calls over {peer}'s"), names.clone(), peer);
    }
    let first_calls = names.iter().map(|name| compiling(name)).collect();
    suite.mean_over_peer("first calls over numba's", first_calls, "numba").derive(
        "functions that ran and agreed",
        "functions",
        move |time| Some(names.iter().filter_map(|name| time(name)).count() as f64),
    )
}

/// A function that LaneVM's Python package has compiled, in a process of its own.
struct Jitted {
    kernel: String,
    /// Each process makes the arguments and checks its results itself, and sets this one byte if they agree.
    agrees: Data,
    worker: Worker,
}

fn agreement<'a>(kernel: &'a str, agrees: &'a mut Data) -> Task<'a> {
    Task { kernel, data: agrees, expected: &[1], tolerance: Tolerance { relative: 0.0, outliers: 0.0 } }
}

fn jitted(name: &str) -> Case {
    let kernel = format!("jit/{name}");
    let setup = move |_| -> Result<Box<dyn Subject>> {
        let mut agrees = Data::generate(&[Slot::new("agrees", Kind::Uint8, &[1], Fill::Unwritten)])?;
        let mut worker = peers::python_host(1)?;
        worker.load(&mut agreement(&kernel, &mut agrees))?;
        Ok(Box::new(Jitted { kernel: kernel.clone(), agrees, worker }))
    };
    Case { threads: Some(1), on_request: true, needs_python: true, ..Case::new(name, setup) }
}

impl Subject for Jitted {
    fn runner(&mut self) -> Runner<'_> {
        Box::new(|count| Turn(&mut self.worker, 0).time(count, 1).map(drop))
    }

    fn timer(&mut self) -> Option<Box<dyn Timed + '_>> {
        Some(Box::new(Turn(&mut self.worker, 0)))
    }

    /// Loading has compared the results.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }

    fn compiled(&self) -> Option<(Duration, String)> {
        Some((Duration::from_nanos(self.worker.compile_ns?), lanevm::Engine::Auto.to_string()))
    }

    fn task(&mut self) -> Result<Option<Task<'_>>> {
        Ok(Some(agreement(&self.kernel, &mut self.agrees)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_case_is_found_under_the_name_that_python_gives_it() {
        let names = case_names();
        assert_eq!(names.len(), 22 + 30);
        for name in ["numbagg.move_exp_nanvar", "librosa.lpc", "stumpy.compute_diagonal", "cavity_flow"] {
            assert!(names.iter().any(|found| found == name), "{name}");
        }
    }
}
