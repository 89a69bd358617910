//! The results of a run, which are also its JSON. Fields are only ever added, each with a default.

use crate::case::{Refusal, Work};
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

/// Raised only for a change that an older reader would misread.
pub const FORMAT_VERSION: u64 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    pub format_version: u64,
    /// RFC 3339, in UTC.
    pub timestamp: String,
    pub platform: Platform,
    #[serde(default)]
    pub settings: Settings,
    /// The version of each peer that ran.
    #[serde(default)]
    pub peer_versions: BTreeMap<String, String>,
    /// Why each of the others did not.
    #[serde(default)]
    pub absent_peers: BTreeMap<String, String>,
    #[serde(default)]
    pub limits: Vec<Limit>,
    #[serde(default)]
    pub peak_resident_bytes: Option<u64>,
    /// The error of each benchmark that failed, by its full name.
    #[serde(default)]
    pub failures: BTreeMap<String, String>,
    /// Why `lanevm.jit` declined each function that it did, by the benchmark's full name.
    #[serde(default)]
    pub refusals: BTreeMap<String, String>,
    pub suites: Vec<SuiteResult>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Platform {
    pub os: String,
    pub arch: String,
    pub cpu: String,
    pub cores: usize,
    pub features: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub threads: usize,
    pub engine: String,
    pub time_ms: u64,
    pub debug_build: bool,
    pub version: String,
    pub revision: Option<String>,
    pub baseline: Option<String>,
    pub threshold: Option<f64>,
}

/// The most that this machine does in a second: arithmetic if there is no working set, else memory traffic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limit {
    pub threads: usize,
    pub working_set_bytes: Option<u64>,
    /// Floating-point operations, or bytes.
    pub per_sec: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SuiteResult {
    pub name: String,
    pub category: String,
    pub benchmarks: Vec<Measurement>,
    #[serde(default)]
    pub figures: Vec<Figure>,
}

/// A number that follows from several benchmarks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Figure {
    pub name: String,
    pub value: f64,
    pub unit: String,
}

/// Times are for one operation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Measurement {
    pub name: String,
    pub median_ns: f64,
    pub mean_ns: f64,
    pub min_ns: f64,
    pub stddev_ns: f64,
    pub quartiles_ns: [f64; 2],
    /// A 95% confidence interval for the median.
    pub interval_ns: [f64; 2],
    pub ops_per_sec: f64,
    #[serde(flatten)]
    pub work: Work,
    pub elements_per_sec: Option<f64>,
    pub gb_per_sec: Option<f64>,
    pub gflop_per_sec: Option<f64>,
    /// The least time that the machine's limits allow, over the median.
    pub share_of_limit: Option<f64>,
    /// `compute` or `bandwidth`.
    pub limited_by: Option<String>,
    pub allocations_per_op: Option<f64>,
    pub allocated_bytes_per_op: Option<f64>,
    pub peak_heap_bytes: Option<u64>,
    pub joules_per_op: Option<f64>,
    /// From text to a kernel, in a new VM.
    pub compile_ns: Option<f64>,
    pub first_op_ns: f64,
    pub engine: Option<String>,
    pub threads: usize,
    /// The median of each peer.
    pub peers: BTreeMap<String, f64>,
    /// The first call of each peer that compiled the benchmark's function then.
    pub peer_compile_ns: BTreeMap<String, f64>,
    pub peer_errors: BTreeMap<String, String>,
    pub comparison: Option<Comparison>,
    /// The median time of a fixed loop around the rounds below.
    pub calibration_ns: Option<f64>,
    /// The fastest sample of each round in which the machine was quiet.
    pub rounds_ns: Vec<f64>,
    pub samples_ns: Vec<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Comparison {
    pub verdict: Verdict,
    /// Current time over baseline time, net of drift, in the attempt that came closest to 1.
    pub ratio: f64,
    /// Corrected for the number of benchmarks.
    pub p_value: f64,
    pub attempts: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Regressed,
    Improved,
    Unchanged,
    /// Slower by more than the threshold, but not significantly.
    #[serde(other)]
    Unclear,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        ["regressed", "improved", "unchanged", "unclear"][self as usize]
    }
}

impl Measurement {
    pub fn fastest_peer(&self) -> Option<(&str, f64)> {
        self.peers.iter().map(|(name, &time)| (name.as_str(), time)).min_by(|a, b| a.1.total_cmp(&b.1))
    }
}

impl SuiteResult {
    pub fn id(&self, benchmark: &Measurement) -> String {
        format!("{}/{}/{}", self.category, self.name, benchmark.name)
    }
}

impl Run {
    pub fn read(path: &Path) -> Result<Run> {
        let text = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Run::parse(&text).with_context(|| format!("{} is not a usable result file", path.display()))
    }

    fn parse(text: &[u8]) -> Result<Run> {
        #[derive(Deserialize)]
        struct Header {
            format_version: u64,
        }
        let Header { format_version } = serde_json::from_slice(text)?;
        if format_version != FORMAT_VERSION {
            bail!("it has format version {format_version}, and this build reads version {FORMAT_VERSION}");
        }
        let run: Run = serde_json::from_slice(text)?;
        for (id, benchmark) in run.benchmarks() {
            let lists = benchmark.samples_ns.iter().chain(&benchmark.rounds_ns).chain(benchmark.peers.values());
            let mut times = lists.chain([&benchmark.median_ns]).chain(&benchmark.calibration_ns);
            ensure!(!benchmark.samples_ns.is_empty(), "{id} has no samples");
            ensure!(times.all(|&time| time > 0.0), "{id} has a time that is missing, zero or negative");
        }
        Ok(run)
    }

    /// Notes why the benchmark `id` has no result.
    pub fn note(&mut self, id: &str, error: &anyhow::Error) {
        let notes = if error.is::<Refusal>() { &mut self.refusals } else { &mut self.failures };
        notes.insert(id.into(), format!("{error:#}"));
    }

    /// Each with its full name.
    pub fn benchmarks(&self) -> impl Iterator<Item = (String, &Measurement)> {
        self.suites.iter().flat_map(|suite| suite.benchmarks.iter().map(|benchmark| (suite.id(benchmark), benchmark)))
    }

    pub fn find(&self, id: &str) -> Option<&Measurement> {
        self.benchmarks().find(|(other, _)| other == id).map(|(_, benchmark)| benchmark)
    }

    pub fn regressions(&self) -> impl Iterator<Item = (String, &Comparison)> {
        let comparisons = self.benchmarks().filter_map(|(id, benchmark)| Some((id, benchmark.comparison.as_ref()?)));
        comparisons.filter(|(_, comparison)| comparison.verdict == Verdict::Regressed)
    }
}
