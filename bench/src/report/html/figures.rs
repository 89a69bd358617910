//! What each of the page's charts shows.

use super::chart::{self, Axis, Point, Series};
use crate::report::{geometric_mean, peer_names, units};
use crate::results::{Measurement, Run, SuiteResult};

/// The fewest sizes of one benchmark that make a curve.
const CURVE_POINTS: usize = 3;

/// The most dates that fit under a chart.
const DATES: usize = 5;

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.fold(Vec::new(), |mut seen, item| {
        seen.extend((!seen.contains(&item)).then_some(item));
        seen
    })
}

fn present(series: impl Iterator<Item = Series>) -> Vec<Series> {
    series.filter(|series| !series.points.is_empty()).collect()
}

fn points(series: &[Series]) -> impl Iterator<Item = &Point> {
    series.iter().flat_map(|series| &series.points)
}

/// A round time, without the zeros after its point.
fn round_time(ns: f64) -> String {
    units::time(ns).replace(".00 ", " ").replace(".0 ", " ")
}

/// For each set of benchmarks named `NAME/SIZE`.
pub fn time_against_size(run: &Run, suite: &SuiteResult) -> String {
    fn family(one: &Measurement) -> Option<&str> {
        Some(one.name.rsplit_once('/').filter(|_| one.work.elements > Some(0))?.0)
    }
    let draw = |name: &str| {
        let mut members: Vec<&Measurement> = suite.benchmarks.iter().filter(|one| family(one) == Some(name)).collect();
        members.sort_by_key(|one| one.work.elements);
        if distinct(members.iter().map(|one| one.work.elements)).len() < CURVE_POINTS {
            return None;
        }
        let curve = |(style, contender): (usize, &str)| {
            let point = |one: &&Measurement| {
                let y = if style == 0 { one.median_ns } else { *one.peers.get(contender)? };
                Some(Point {
                    x: one.work.elements? as f64,
                    y,
                    tip: format!("{}\n{contender}: {}", one.name, units::time(y)),
                })
            };
            Series { name: contender.into(), style, points: members.iter().filter_map(point).collect() }
        };
        let series = present(["LaneVM"].into_iter().chain(peer_names(run)).enumerate().map(curve));
        let elements = |n: f64| units::bytes(n).replace("iB", "").replace([' ', 'B'], "");
        let x = Axis::logarithmic(points(&series).map(|point| point.x), 4.0, elements);
        let y = Axis::logarithmic(points(&series).map(|point| point.y), 10.0, round_time);
        Some(chart::lines(name, "time against elements", &x, &y, &series))
    };
    distinct(suite.benchmarks.iter().filter_map(family)).into_iter().filter_map(draw).collect()
}

fn names<'a>(benchmarks: &[&'a Measurement]) -> Vec<&'a str> {
    benchmarks.iter().map(|one| one.name.as_str()).collect()
}

pub fn ratio_to_peers(run: &Run, suite: &SuiteResult) -> Option<String> {
    let rows: Vec<&Measurement> = suite.benchmarks.iter().filter(|one| !one.peers.is_empty()).collect();
    let marks = |(style, peer): (usize, &str)| {
        let point = |(row, one): (usize, &&Measurement)| {
            let (ours, theirs) = (one.median_ns, *one.peers.get(peer)?);
            let times = format!("LaneVM {}, {peer} {}", units::time(ours), units::time(theirs));
            let tip = format!("{}\n{times}\nratio {}", one.name, units::number(ours / theirs));
            Some(Point { x: ours / theirs, y: row as f64, tip })
        };
        Series { name: peer.into(), style, points: rows.iter().enumerate().filter_map(point).collect() }
    };
    let series = present((1..).zip(peer_names(run)).map(marks));
    let fraction = |x: f64| if x < 1.0 { format!("1/{:.0}", 1.0 / x) } else { format!("{x:.0}") };
    let x = Axis::logarithmic(points(&series).map(|point| point.x).chain([0.5, 2.0]), 2.0, fraction);
    let (title, note) = ("LaneVM's time over each peer's", "left of the line, LaneVM is faster");
    (!series.is_empty()).then(|| chart::rows(title, note, &names(&rows), &x, &series, false))
}

pub fn share_of_limit(suite: &SuiteResult) -> Option<String> {
    let rows: Vec<&Measurement> = suite.benchmarks.iter().filter(|one| one.share_of_limit.is_some()).collect();
    let bars = |(style, limit): (usize, &str)| {
        let point = |(row, one): (usize, &&Measurement)| {
            let share = one.share_of_limit.filter(|_| one.limited_by.as_deref() == Some(limit))?;
            Some(Point {
                x: share,
                y: row as f64,
                tip: format!("{}\n{} of the {limit} limit", one.name, units::percent(share)),
            })
        };
        Series {
            name: format!("of the {limit} limit"),
            style,
            points: rows.iter().enumerate().filter_map(point).collect(),
        }
    };
    let series = present([(0, "bandwidth"), (1, "compute")].into_iter().map(bars));
    let x = Axis::from_zero(points(&series).map(|point| point.x).fold(1.0, f64::max), |x| format!("{:.0}%", x * 100.0));
    let (title, note) = ("Share of the machine's limit", "longer is better");
    (!series.is_empty()).then(|| chart::rows(title, note, &names(&rows), &x, &series, true))
}

pub fn bandwidth(run: &Run) -> Option<String> {
    let curve = |(style, threads): (usize, usize)| {
        let limits = run.limits.iter().filter(|limit| limit.threads == threads && limit.per_sec > 0.0);
        let points = limits.filter_map(|limit| {
            let x = limit.working_set_bytes.filter(|&bytes| bytes > 0)? as f64;
            Some(Point {
                x,
                y: limit.per_sec,
                tip: format!("{}: {}", units::bytes(x), units::rate(limit.per_sec, "B")),
            })
        });
        Series { name: units::count(threads, "thread"), style, points: points.collect() }
    };
    let series = present(distinct(run.limits.iter().map(|limit| limit.threads)).into_iter().enumerate().map(curve));
    points(&series).nth(CURVE_POINTS - 1)?;
    let x = Axis::logarithmic(points(&series).map(|point| point.x), 4.0, units::bytes);
    let y = Axis::from_zero(points(&series).map(|point| point.y).fold(0.0, f64::max), |y| format!("{}", y / 1e9));
    Some(chart::lines("This machine's bandwidth", "GB/s against the working set", &x, &y, &series))
}

fn when(run: &Run) -> String {
    format!("{} {}", run.timestamp, run.settings.revision.as_deref().unwrap_or_default())
}

/// One benchmark's median in each of `runs` that has it.
pub fn sparkline(runs: &[&Run], id: &str) -> Option<String> {
    let point = |(index, run): (usize, &&Run)| {
        let y = run.find(id)?.median_ns;
        Some(Point { x: index as f64, y, tip: format!("{}\n{}", when(run), units::time(y)) })
    };
    let points: Vec<Point> = runs.iter().enumerate().filter_map(point).collect();
    (points.len() > 1).then(|| chart::sparkline(&points))
}

/// For each category, the geometric mean of each run's times over those of `current`, where both have them.
pub fn trend(current: &Run, runs: &[&Run]) -> Option<String> {
    let curve = |(style, category): (usize, &str)| {
        let point = |(index, run): (usize, &&Run)| {
            let suites = current.suites.iter().filter(|suite| suite.category == category);
            let ratios: Vec<f64> = suites
                .flat_map(|suite| suite.benchmarks.iter().map(move |one| (suite.id(one), one)))
                .filter_map(|(id, one)| Some(run.find(&id)?.median_ns / one.median_ns))
                .collect();
            let (y, count) =
                (ratios.first().map(|_| geometric_mean(&ratios))?, units::count(ratios.len(), "benchmark"));
            Some(Point { x: index as f64, y, tip: format!("{}\n{category}: {y:.2} over {count}", when(run)) })
        };
        Series { name: category.into(), style, points: runs.iter().enumerate().filter_map(point).collect() }
    };
    let categories = distinct(current.suites.iter().map(|suite| suite.category.as_str()));
    let series: Vec<Series> =
        categories.into_iter().enumerate().map(curve).filter(|series| series.points.len() > 1).collect();
    series.first()?;
    let date = |index: usize| (index as f64, runs[index].timestamp.get(5..16).unwrap_or_default().replace('T', " "));
    let dates = (0..runs.len()).rev().step_by(runs.len().div_ceil(DATES)).map(date).collect();
    let x = Axis::linear(0.0, (runs.len() - 1) as f64, dates);
    let y = Axis::from_zero(points(&series).map(|point| point.y).fold(1.0, f64::max), units::number);
    Some(chart::lines("Trend", "each run's time over this one's, as a geometric mean", &x, &y, &series))
}
