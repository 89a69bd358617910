//! The results as a Markdown table, kept between two comments of a page so that a later run can replace it.

use super::table::{Cell, Table, Tone, peer_columns};
use super::{conditions, problems, roster, standing, units};
use crate::results::{Measurement, Run};
use std::fmt::Write;

/// `page` with the table for the run's thread count replaced, or added at its end.
pub fn update(page: &str, run: &Run) -> String {
    let threads = units::count(run.settings.threads, "thread");
    let (open, close) = (format!("<!-- results on {threads} -->"), format!("<!-- end of results on {threads} -->"));
    let marked = page.split_once(&open).and_then(|(before, rest)| Some((before.into(), rest.split_once(&close)?.1)));
    let (before, after) = marked.unwrap_or((if page.is_empty() { String::new() } else { format!("{page}\n") }, "\n"));
    format!("{before}{open}\n{}{close}{after}", render(run))
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        escaped.extend("\\`*[]<>|&".contains(c).then_some('\\').into_iter().chain([if c.is_control() {
            ' '
        } else {
            c
        }]));
    }
    escaped
}

fn render(run: &Run) -> String {
    let benchmarks: Vec<&Measurement> = run.benchmarks().map(|(_, one)| one).collect();
    let table = Table::new(run, &benchmarks, &peer_columns(run));
    let peers = Some(roster(run).join("; ")).filter(|peers| !peers.is_empty()).map(|peers| format!("Peers: {peers}"));
    let mut text = String::new();
    for sentence in [conditions(run)].into_iter().chain(peers).chain(standing(run)).chain(problems(run)) {
        let _ = writeln!(text, "{}.", escape(&sentence));
    }
    text.push('\n');
    let mut line = |cells: Vec<String>| text += &format!("| {} |\n", cells.join(" | "));
    line(table.columns.iter().map(|column| escape(column.title().0)).collect());
    line(table.columns.iter().map(|column| if column.is_text() { "---" } else { "--:" }.into()).collect());
    let styled = |cell: &Cell| match cell.tone {
        Tone::Bad => format!("**{}**", escape(&cell.text)),
        Tone::Best => format!("*{}*", escape(&cell.text)),
        Tone::Plain | Tone::Good => escape(&cell.text),
    };
    let mut rows = table.rows.iter();
    for suite in &run.suites {
        let title = format!("**{}/{}**", escape(&suite.category), escape(&suite.name));
        line([title].into_iter().chain(table.columns[1..].iter().map(|_| String::new())).collect());
        rows.by_ref().take(suite.benchmarks.len()).for_each(|row| line(row.iter().map(styled).collect()));
    }
    text.push('\n');
    for figure in run.suites.iter().flat_map(|suite| &suite.figures) {
        let _ = writeln!(text, "- {}: {} {}", escape(&figure.name), units::number(figure.value), escape(&figure.unit));
    }
    text
}
