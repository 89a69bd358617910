//! The command line.

use crate::peers::PEERS;
use crate::suites::ENGINES;
use clap::Parser;
use clap::builder::PossibleValuesParser;
use lanevm::{Engine, Vm, VmBuilder};
use regex_lite::Regex;
use std::path::PathBuf;

/// Measures LaneVM beside its peers, writes reports, and catches regressions.
#[derive(Debug, Parser)]
#[command(name = "lanevm-bench", version)]
#[command(after_help = "Exit status: 0; 1 for a regression, a wrong result or any other error; 2 for bad usage.")]
pub struct Options {
    /// The same as --filter
    #[arg(value_name = "PATTERN", value_parser = Regex::new)]
    pub patterns: Vec<Regex>,
    /// Only benchmarks in whose CATEGORY/SUITE/NAME this regular expression is found; repeat it for more
    #[arg(long, value_name = "PATTERN", value_parser = Regex::new)]
    pub filter: Vec<Regex>,
    /// Only this category; repeat it for more
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub category: Vec<String>,
    /// Print the names of the selected benchmarks
    #[arg(long)]
    pub list: bool,
    /// Run each benchmark once and check its result, without timing it
    #[arg(long, conflicts_with_all = ["json", "csv", "html", "markdown", "baseline", "profile", "load"])]
    pub check: bool,

    /// Milliseconds of samples for each benchmark; each peer gets half
    #[arg(long, value_name = "MS", default_value_t = 400, value_parser = clap::value_parser!(u64).range(1..=3_600_000))]
    pub time: u64,
    /// Keep the first samples too, instead of running until the caches and threads are warm
    #[arg(long)]
    pub no_warmup: bool,
    /// Threads for LaneVM and for every peer [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// The engine, where a benchmark does not name one
    #[arg(long, value_name = "NAME", default_value = "auto", value_parser = engine)]
    pub engine: Engine,
    /// Time the peers too: all, or those named
    #[arg(long, value_name = "NAMES", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(PEERS.map(|peer| peer.name)))]
    pub peers: Option<Vec<String>>,

    /// Write the results, with every sample, as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Write one row for each benchmark as CSV
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    /// Write a self-contained page with charts
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Put a table into this Markdown file, in place of an earlier one for the same thread count
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// Earlier JSON results, or folders of them, for the page's trend charts
    #[arg(long, value_name = "PATH", num_args = 1.., requires = "html")]
    pub history: Vec<PathBuf>,
    /// Take the results from this JSON file instead of measuring
    #[arg(long, value_name = "FILE", conflicts_with_all = ["peers", "profile"])]
    pub load: Option<PathBuf>,
    /// Write a flame graph of each benchmark into this folder; needs Linux's perf
    #[arg(long, value_name = "DIR")]
    pub profile: Option<PathBuf>,

    /// Compare with earlier JSON results, or with a revision, which is built and run in turns with this build
    #[arg(long, value_name = "FILE|GIT_REF")]
    pub baseline: Option<String>,
    /// The slowdown that counts as a regression: 0.05 is 5%
    #[arg(long, value_name = "SHARE", default_value_t = 0.05, value_parser = threshold, allow_negative_numbers = true)]
    pub threshold: f64,

    /// Given by `cargo bench`.
    #[arg(long, hide = true)]
    pub bench: bool,
    /// Act as a worker: for LaneVM, or for a peer that is written in Rust or C.
    #[arg(long, hide = true, value_name = "NAME")]
    pub serve: Option<String>,
}

impl Options {
    /// A cache on disk would take the compiling out of every compile time.
    pub fn settings(&self) -> VmBuilder {
        Vm::builder().threads(self.threads()).engine(self.engine).cache_dir("")
    }

    pub fn threads(&self) -> usize {
        self.threads.map_or_else(crate::machine::cores, usize::from)
    }

    pub fn selects(&self, category: &str, id: &str) -> bool {
        let mut patterns = self.patterns.iter().chain(&self.filter).peekable();
        (self.category.is_empty() || self.category.iter().any(|name| name == category))
            && (patterns.peek().is_none() || patterns.any(|pattern| pattern.is_match(id)))
    }
}

fn engine(name: &str) -> Result<Engine, String> {
    let engines = || [Engine::Auto].iter().chain(ENGINES).copied();
    let names = || engines().map(|engine| engine.to_string()).collect::<Vec<_>>().join(", ");
    engines().find(|engine| engine.to_string() == name).ok_or_else(|| format!("the engines are {}", names()))
}

fn threshold(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share: &f64| share.is_finite() && *share >= 0.0)
        .ok_or("write a share, such as 0.05 for 5%")
}
