//! The results as one page that needs no other file.

mod chart;
mod figures;

use super::table::{Cell, Column, Table, Tone, peer_columns};
use super::{conditions, geometric_mean, problems, roster, standings, units};
use crate::baseline::comparable;
use crate::results::{Measurement, Run, SuiteResult};
use std::fmt::Write;

/// Makes text safe as content and inside a quoted attribute.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&#39;")
}

pub fn render(run: &Run, history: Vec<Run>) -> String {
    let (mut runs, others): (Vec<&Run>, Vec<&Run>) = history.iter().partition(|old| comparable(old, run).is_ok());
    runs.insert(0, run);
    runs.sort_by_key(|run| &run.timestamp);
    runs.dedup_by_key(|run| &run.timestamp);

    let mut notes = vec![format!("{}.", conditions(run))];
    notes.extend(
        Some(roster(run)).filter(|peers| !peers.is_empty()).map(|peers| format!("Peers: {}.", peers.join("; "))),
    );
    if !others.is_empty() {
        let count = units::count(others.len(), "earlier run");
        notes.push(format!("The trend leaves out {count} with another CPU, thread count or kind of build."));
    }
    let notes: String = notes.iter().map(|note| format!("<p>{}</p>", escape(note))).collect();
    let regressions = run
        .regressions()
        .map(|(id, change)| format!("{id} takes {:.2} times as long as in the baseline", change.ratio));
    let alarms: String = regressions.chain(problems(run)).map(|alarm| format!("<li>{}</li>", escape(&alarm))).collect();
    let link = |(index, suite): (usize, &SuiteResult)| format!(r##"<a href="#suite-{index}">{}</a> "##, title(suite));
    let links: String = run.suites.iter().enumerate().map(link).collect();
    let overview: String = figures::trend(run, &runs).into_iter().chain(figures::bandwidth(run)).collect();
    let sections: String =
        run.suites.iter().enumerate().map(|(index, suite)| section(run, &runs, index, suite)).collect();
    format!(
        r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>LaneVM benchmarks</title>
<style>
{style}</style></head>
<body><header><h1>LaneVM benchmarks</h1><button id="theme" type="button">Light / dark</button></header>
<div class="notes">{notes}</div>
<div class="tiles">{tiles}</div>
<ul class="alarms">{alarms}</ul>
<nav>{links}</nav>
<div class="charts">{overview}</div>
{sections}<div id="tip" role="tooltip" hidden></div>
<script>
{script}</script></body></html>
"#,
        style = include_str!("page.css"),
        script = include_str!("page.js"),
        tiles = tiles(run),
    )
}

fn title(suite: &SuiteResult) -> String {
    format!("<span>{} /</span> {}", escape(&suite.category), escape(&suite.name))
}

fn tile(value: &str, meaning: &str) -> String {
    format!("<div><b>{}</b>{}</div>", escape(value), escape(meaning))
}

fn tiles(run: &Run) -> String {
    let (mut tiles, ratios) = (tile(&run.benchmarks().count().to_string(), "benchmarks"), standings(run));
    if !ratios.is_empty() {
        let won = ratios.iter().filter(|&&ratio| ratio <= 1.0).count();
        tiles += &tile(&format!("{won} of {}", ratios.len()), "faster than every peer");
        tiles += &tile(&units::number(geometric_mean(&ratios)), "of the fastest peer's time, geometric mean");
    }
    if let Some(baseline) = &run.settings.baseline {
        tiles += &tile(&run.regressions().count().to_string(), &format!("regressed since {baseline}"));
    }
    for peak in run.limits.iter().filter(|limit| limit.working_set_bytes.is_none()) {
        tiles +=
            &tile(&units::rate(peak.per_sec, "FLOP"), &format!("FMA peak on {}", units::count(peak.threads, "thread")));
    }
    tiles.extend(run.peak_resident_bytes.map(|bytes| tile(&units::bytes(bytes as f64), "peak memory of the harness")));
    tiles
}

fn section(run: &Run, runs: &[&Run], index: usize, suite: &SuiteResult) -> String {
    use Column::*;
    let figures: String = (suite.figures.iter())
        .map(|figure| tile(&format!("{} {}", units::number(figure.value), figure.unit), &figure.name))
        .collect();
    let by_row: String =
        figures::ratio_to_peers(run, suite).into_iter().chain(figures::share_of_limit(suite)).collect();
    let curves = figures::time_against_size(run, suite);

    let all: Vec<&Measurement> = suite.benchmarks.iter().collect();
    let contested: Vec<&Measurement> = all.iter().copied().filter(|one| !one.peers.is_empty()).collect();
    let mut tables = String::new();
    if !contested.is_empty() {
        tables += &table("Beside the peers", &Table::new(run, &contested, &peer_columns(run)), &[]);
    }
    let trends: Vec<Option<String>> = all.iter().map(|one| figures::sparkline(runs, &suite.id(one))).collect();
    let columns = [Name, Median, Interval, Rate, Share, Allocated, PeakHeap, Energy, Compile, Change];
    tables += &table("LaneVM in detail", &Table::new(run, &all, &columns), &trends);
    format!(
        r#"<section id="suite-{index}"><h2>{}</h2><div class="tiles small">{figures}</div>
<div class="charts">{by_row}{curves}</div>
{tables}</section>
"#,
        title(suite)
    )
}

/// `trends` has a chart, or none, for each row.
fn table(caption: &str, table: &Table, trends: &[Option<String>]) -> String {
    let has_trends = trends.iter().any(Option::is_some);
    let alignment = |column: &Column| if column.is_text() { "text" } else { "number" };
    let mut html = format!(r#"<div class="table"><table><caption>{caption}</caption><thead><tr>"#);
    for column in &table.columns {
        let (heading, meaning) = (escape(column.title().0), escape(column.title().1));
        let _ =
            write!(html, r#"<th class="{}"><button data-tip="{meaning}">{heading}</button></th>"#, alignment(column));
    }
    html += if has_trends { "<th>trend</th></tr></thead><tbody>\n" } else { "</tr></thead><tbody>\n" };
    for (index, row) in table.rows.iter().enumerate() {
        html += "<tr>";
        for (column, Cell { text, value, tone }) in table.columns.iter().zip(row) {
            let tone = match tone {
                Tone::Plain => "",
                Tone::Good => " good",
                Tone::Bad => " bad",
                Tone::Best => " best",
            };
            let value = value.map(|value| format!(r#" data-value="{value}""#)).unwrap_or_default();
            let _ = write!(html, r#"<td class="{}{tone}"{value}>{}</td>"#, alignment(column), escape(text));
        }
        if has_trends {
            let _ = write!(html, "<td>{}</td>", trends[index].as_deref().unwrap_or_default());
        }
        html += "</tr>\n";
    }
    html + "</tbody></table></div>\n"
}
