//! The results as CSV, a row for each benchmark.

use super::peer_names;
use crate::results::{Measurement, Run};
use anyhow::Result;

type Number = fn(&Measurement) -> Option<f64>;

const NUMBERS: [(&str, Number); 19] = [
    ("median_ns", |one| Some(one.median_ns)),
    ("mean_ns", |one| Some(one.mean_ns)),
    ("min_ns", |one| Some(one.min_ns)),
    ("stddev_ns", |one| Some(one.stddev_ns)),
    ("interval_low_ns", |one| Some(one.interval_ns[0])),
    ("interval_high_ns", |one| Some(one.interval_ns[1])),
    ("ops_per_sec", |one| Some(one.ops_per_sec)),
    ("elements_per_sec", |one| one.elements_per_sec),
    ("gb_per_sec", |one| one.gb_per_sec),
    ("gflop_per_sec", |one| one.gflop_per_sec),
    ("share_of_limit", |one| one.share_of_limit),
    ("allocations_per_op", |one| one.allocations_per_op),
    ("allocated_bytes_per_op", |one| one.allocated_bytes_per_op),
    ("peak_heap_bytes", |one| one.peak_heap_bytes.map(|bytes| bytes as f64)),
    ("joules_per_op", |one| one.joules_per_op),
    ("compile_ns", |one| one.compile_ns),
    ("first_op_ns", |one| Some(one.first_op_ns)),
    ("threads", |one| Some(one.threads as f64)),
    ("baseline_ratio", |one| one.comparison.as_ref().map(|comparison| comparison.ratio)),
];

/// A spreadsheet runs a field that starts like a formula, even in quotes, unless an apostrophe comes first.
fn text(field: &str) -> String {
    let formula = field.starts_with(['\t', '\r']) || field.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{field}", if formula { "'" } else { "" })
}

pub fn render(run: &Run) -> Result<String> {
    let (mut writer, peers) = (csv::Writer::from_writer(Vec::new()), peer_names(run));
    let fixed = ["category", "suite", "name"].into_iter().chain(NUMBERS.map(|column| column.0)).chain(["verdict"]);
    writer.write_record(fixed.map(String::from).chain(peers.iter().map(|peer| text(&format!("{peer}_ns")))))?;
    let number = |value: Option<f64>| value.map(|value| value.to_string()).unwrap_or_default();
    for suite in &run.suites {
        for one in &suite.benchmarks {
            let mut row = vec![text(&suite.category), text(&suite.name), text(&one.name)];
            row.extend(NUMBERS.map(|column| number(column.1(one))));
            row.push(one.comparison.as_ref().map_or("", |comparison| comparison.verdict.name()).into());
            row.extend(peers.iter().map(|&peer| number(one.peers.get(peer).copied())));
            writer.write_record(row)?;
        }
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
