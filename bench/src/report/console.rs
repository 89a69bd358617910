//! The progress bar on standard error, and the tables on standard output.

use super::table::{Column, Table, peer_columns};
use super::{conditions, problems, roster, standing, units};
use crate::results::{Measurement, Run};
use indicatif::{ProgressBar, ProgressStyle};
use std::io::Write;

pub struct Console {
    /// Drawn only on a terminal, and only between benchmarks: a ticking thread would disturb them.
    bar: ProgressBar,
}

impl Console {
    pub fn new() -> Console {
        let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {elapsed:>3}  {wide_msg}");
        let bar = ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        Console { bar: bar.with_finish(indicatif::ProgressFinish::AndClear) }
    }

    pub fn begin(&self, steps: usize) {
        self.bar.reset();
        self.bar.set_length(steps as u64);
    }

    pub fn step(&self, name: &str) {
        self.bar.set_message(name.to_string());
        self.bar.inc(1);
    }

    pub fn print(&self, line: &str) {
        self.bar.finish_and_clear();
        // A closed pipe must not cost the run its files and its exit status.
        let _ = writeln!(std::io::stdout(), "{}", line.trim_end());
    }

    pub fn checked(&self, run: &Run, count: usize) {
        roster(run).iter().chain(&problems(run)).for_each(|line| self.print(line));
        self.print(&format!(
            "{} checked, {}",
            units::count(count, "benchmark"),
            units::count(run.failures.len(), "failure")
        ));
    }

    pub fn results(&self, run: &Run) {
        use Column::*;
        self.print(&conditions(run));
        let mut beside_peers = peer_columns(run);
        beside_peers.insert(2, Interval);
        beside_peers.extend([Fastest, Change]);
        let alone = [Name, Median, Interval, Rate, Share, Allocated, Energy, Compile, Change];
        for suite in &run.suites {
            let benchmarks: Vec<&Measurement> = suite.benchmarks.iter().collect();
            let columns = if benchmarks.iter().any(|one| !one.peers.is_empty()) { &beside_peers[..] } else { &alone };
            self.print("");
            self.table(&format!("{}/{}", suite.category, suite.name), &Table::new(run, &benchmarks, columns));
            for figure in &suite.figures {
                self.print(&format!("  {}: {} {}", figure.name, units::number(figure.value), figure.unit));
            }
        }

        let mut notes = Vec::new();
        notes.extend(
            Some(roster(run)).filter(|peers| !peers.is_empty()).map(|peers| format!("Peers: {}", peers.join("; "))),
        );
        notes.extend(standing(run).into_iter().chain(problems(run)));
        if let Some((baseline, threshold)) = run.settings.baseline.as_ref().zip(run.settings.threshold) {
            let found = units::count(run.regressions().count(), "regression");
            notes.push(format!("{found} of more than {} since {baseline}", units::percent(threshold)));
            notes.extend(run.regressions().map(|(id, comparison)| {
                format!("  {id} takes {:.2} times as long (p = {:.1e})", comparison.ratio, comparison.p_value)
            }));
        }
        notes.first().map(|_| "").into_iter().chain(notes.iter().map(String::as_str)).for_each(|line| self.print(line));
    }

    fn table(&self, title: &str, table: &Table) {
        let heading =
            |column: &Column| if *column == Column::Name { title.into() } else { column.title().0.to_string() };
        let mut lines: Vec<Vec<String>> = vec![table.columns.iter().map(heading).collect()];
        lines.extend(table.rows.iter().map(|row| row.iter().map(|cell| cell.text.clone()).collect()));
        lines[1..].iter_mut().for_each(|line| line[0].insert_str(0, "  "));
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
        for line in &lines {
            let pad = |(index, text): (usize, &String)| match (table.columns[index], width(index)) {
                (Column::Name, width) => format!("{text:<0$}", width.max(26)),
                (column, width) if column.is_text() => format!("{text:<width$}"),
                (_, width) => format!("{text:>width$}"),
            };
            self.print(&line.iter().enumerate().map(pad).collect::<Vec<_>>().join("  "));
        }
    }
}
