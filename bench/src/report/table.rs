//! The columns that the console, the page and the Markdown table choose from.

use super::{peer_names, units};
use crate::results::{Measurement, Run, Verdict};

/// Times this close to a peer's are within the noise of most machines.
pub const LEVEL: f64 = 1.05;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Bad,
    /// The fastest of the peers.
    Best,
}

#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    /// What the column sorts by, if not the text.
    pub value: Option<f64>,
    pub tone: Tone,
}

fn cell(value: f64, format: impl Fn(f64) -> String) -> Option<Cell> {
    Some(Cell { text: format(value), value: Some(value), tone: Tone::Plain })
}

fn word(text: &str) -> Option<Cell> {
    Some(Cell { text: text.into(), ..Cell::default() })
}

pub fn tone_of_ratio(ratio: f64) -> Tone {
    match ratio {
        ..=1.0 => Tone::Good,
        ..=LEVEL => Tone::Plain,
        _ => Tone::Bad,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Column<'a> {
    Name,
    Median,
    Interval,
    Rate,
    Share,
    Allocated,
    PeakHeap,
    Energy,
    Compile,
    Peer(&'a str),
    Ratio,
    Fastest,
    Change,
}

impl<'a> Column<'a> {
    /// The heading, and what it means.
    pub fn title(self) -> (&'a str, &'static str) {
        match self {
            Column::Name => ("benchmark", "K and M in a size are 1,024 and 1,048,576"),
            Column::Median => ("LaneVM", "The median time of a warm operation"),
            Column::Interval => ("±", "Half the 95% confidence interval of the median"),
            Column::Rate => ("rate", "Arithmetic, memory traffic, elements or operations a second"),
            Column::Share => ("of limit", "The least time that the FMA peak and the bandwidth allow, over the median"),
            Column::Allocated => ("allocated", "Heap bytes and allocations of an operation"),
            Column::PeakHeap => ("peak heap", "The most heap that operations held at once"),
            Column::Energy => ("energy", "Used by the CPU packages during an operation"),
            Column::Compile => ("compile", "From text to a kernel, in a new VM"),
            Column::Peer(name) => (name, "The peer's median time"),
            Column::Ratio => ("ratio", "LaneVM's time over the fastest peer's: below 1, LaneVM is faster"),
            Column::Fastest => ("against", "The fastest peer"),
            Column::Change => ("baseline", "The change in time since the baseline, net of the machine's drift"),
        }
    }

    pub fn is_text(self) -> bool {
        matches!(self, Column::Name | Column::Fastest)
    }

    pub fn cell(self, run: &Run, one: &Measurement) -> Option<Cell> {
        match self {
            Column::Name => word(&one.name),
            Column::Median => cell(one.median_ns, units::time),
            Column::Interval => cell((one.interval_ns[1] - one.interval_ns[0]) / 2.0 / one.median_ns, units::percent),
            Column::Rate => {
                let arithmetic = one.gflop_per_sec.filter(|_| one.limited_by.as_deref() != Some("bandwidth"));
                let (per_sec, things) = (arithmetic.map(|giga| (giga * 1e9, "FLOP")))
                    .or(one.gb_per_sec.map(|giga| (giga * 1e9, "B")))
                    .or(one.elements_per_sec.map(|per_sec| (per_sec, "elem")))
                    .unwrap_or((one.ops_per_sec, "op"));
                cell(per_sec, |per_sec| units::rate(per_sec, things))
            }
            Column::Share => cell(one.share_of_limit?, units::percent),
            Column::Allocated => cell(one.allocated_bytes_per_op?, |bytes| match one.allocations_per_op {
                Some(calls) if calls >= 0.95 => format!("{} in {calls:.0}", units::bytes(bytes.round())),
                _ => units::bytes(bytes),
            }),
            Column::PeakHeap => cell(one.peak_heap_bytes.filter(|&bytes| bytes > 0)? as f64, units::bytes),
            Column::Energy => cell(one.joules_per_op?, units::energy),
            Column::Compile => cell(one.compile_ns?, units::time),
            Column::Peer(name) if one.peer_errors.contains_key(name) => word("failed"),
            Column::Peer(name) if run.absent_peers.contains_key(name) && !one.peers.is_empty() => word("absent"),
            Column::Peer(name) => {
                let tone = if one.fastest_peer()?.0 == name { Tone::Best } else { Tone::Plain };
                Some(Cell { tone, ..cell(*one.peers.get(name)?, units::time)? })
            }
            Column::Ratio => {
                let ratio = one.median_ns / one.fastest_peer()?.1;
                Some(Cell { tone: tone_of_ratio(ratio), ..cell(ratio, units::number)? })
            }
            Column::Fastest => word(one.fastest_peer()?.0),
            Column::Change => {
                let Some(comparison) = &one.comparison else { return run.settings.baseline.as_ref().and(word("new")) };
                let change = format!("{:+.1}%", (comparison.ratio - 1.0) * 100.0);
                let (text, tone) = match comparison.verdict {
                    Verdict::Unchanged => (change, Tone::Plain),
                    Verdict::Unclear => (format!("unclear {change}"), Tone::Plain),
                    Verdict::Improved => (format!("improved {change}"), Tone::Good),
                    Verdict::Regressed => (format!("REGRESSED {change}"), Tone::Bad),
                };
                Some(Cell { text, value: Some(comparison.ratio), tone })
            }
        }
    }
}

/// LaneVM's time, then each peer's, then the ratio.
pub fn peer_columns(run: &Run) -> Vec<Column<'_>> {
    let peers = peer_names(run).into_iter().map(Column::Peer);
    [Column::Name, Column::Median].into_iter().chain(peers).chain([Column::Ratio]).collect()
}

pub struct Table<'a> {
    pub columns: Vec<Column<'a>>,
    pub rows: Vec<Vec<Cell>>,
}

impl<'a> Table<'a> {
    /// Those of `columns` in which any of `benchmarks` has a value.
    pub fn new(run: &Run, benchmarks: &[&Measurement], columns: &[Column<'a>]) -> Table<'a> {
        let filled = |column: &&Column| benchmarks.iter().any(|one| column.cell(run, one).is_some());
        let columns: Vec<Column> = columns.iter().filter(filled).copied().collect();
        let row = |one: &&Measurement| columns.iter().map(|column| column.cell(run, one).unwrap_or_default()).collect();
        Table { rows: benchmarks.iter().map(row).collect(), columns }
    }
}
