//! SVG charts. Colours come from the page's style sheet, and each mark's tooltip from its `data-tip`.

use super::escape;
use std::fmt::Write;

const WIDTH: f64 = 520.0;
const LINES_HEIGHT: f64 = 270.0;
const ROW_HEIGHT: f64 = 19.0;

/// About the width of a character of a label.
const CHARACTER: f64 = 6.6;
const LONGEST_LABEL: usize = 30;
const MOST_TICKS: usize = 7;

/// The shapes of marks, around the origin. They tell series apart where colour does not.
const SHAPES: [&str; 5] = [
    "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "M-3.5-3.5h7v7h-7z",
    "M0-5L4.6 3.5H-4.6z",
    "M0-5L5 0L0 5L-5 0z",
    "M0 5L4.6-3.5H-4.6z",
];
const COLOURS: usize = 9;

pub struct Point {
    pub x: f64,
    pub y: f64,
    pub tip: String,
}

pub struct Series {
    pub name: String,
    /// Picks the colour and the shape. LaneVM has 0.
    pub style: usize,
    pub points: Vec<Point>,
}

pub struct Axis {
    low: f64,
    high: f64,
    logarithmic: bool,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// Spans whole powers of `base` around `values`, which are positive.
    pub fn logarithmic(values: impl Iterator<Item = f64>, base: f64, label: impl Fn(f64) -> String) -> Axis {
        let powers = values.map(|value| value.log(base).clamp(-300.0, 300.0));
        let (low, high) = powers.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), x| (low.min(x), high.max(x)));
        let first = (low + 1e-9).floor() as i32;
        let last = ((high - 1e-9).ceil() as i32).max(first.saturating_add(1));
        let step = ((last - first) as usize).div_ceil(MOST_TICKS) as i32;
        let ticks = (first..=last).filter(|power| power % step == 0).map(|power| base.powi(power));
        Axis {
            low: base.powi(first),
            high: base.powi(last),
            logarithmic: true,
            ticks: ticks.map(|x| (x, label(x))).collect(),
        }
    }

    pub fn linear(low: f64, high: f64, ticks: Vec<(f64, String)>) -> Axis {
        Axis { low, high, logarithmic: false, ticks }
    }

    /// From 0 to a round number at or above `highest`, which is positive.
    pub fn from_zero(highest: f64, label: impl Fn(f64) -> String) -> Axis {
        let unit = 10_f64.powf((highest / 5.0).log10().floor());
        let step =
            [1.0, 2.0, 5.0].map(|x| x * unit).into_iter().find(|step| step * 6.0 >= highest).unwrap_or(10.0 * unit);
        let steps = ((highest / step - 1e-9).ceil() as usize).clamp(1, MOST_TICKS);
        Axis::linear(0.0, step * steps as f64, (0..=steps).map(|i| i as f64 * step).map(|x| (x, label(x))).collect())
    }

    /// Where `value` lies between the pixels `from` and `to`.
    fn place(&self, value: f64, from: f64, to: f64) -> f64 {
        let [low, high, value] = [self.low, self.high, value].map(|x| if self.logarithmic { x.ln() } else { x });
        from + (to - from) * (value - low) / (high - low)
    }
}

fn mark(svg: &mut String, style: usize, x: f64, y: f64, tip: &str) {
    let (shape, colour, tip) = (SHAPES[style % SHAPES.len()], style % COLOURS, escape(tip));
    let _ = write!(
        svg,
        r#"<path class="mark s{colour}" transform="translate({x:.1} {y:.1})" d="{shape}" data-tip="{tip}"/>"#
    );
}

fn label(svg: &mut String, x: f64, y: f64, anchor: &str, text: &str) {
    let _ = write!(svg, r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#, escape(text));
}

fn rule(svg: &mut String, class: &str, [x1, y1, x2, y2]: [f64; 4]) {
    let _ = write!(svg, r#"<line class="{class}" x1="{x1:.1}" y1="{y1:.1}" x2="{x2:.1}" y2="{y2:.1}"/>"#);
}

fn figure(title: &str, note: &str, legend: &[Series], height: f64, svg: &str) -> String {
    let entry = |series: &Series| {
        let (shape, colour) = (SHAPES[series.style % SHAPES.len()], series.style % COLOURS);
        format!(
            r#"<li><svg viewBox="-6 -6 12 12"><path class="mark s{colour}" d="{shape}"/></svg>{}</li>"#,
            escape(&series.name)
        )
    };
    let (title, note, legend) = (escape(title), escape(note), legend.iter().map(entry).collect::<String>());
    format!(
        r#"<figure><figcaption><b>{title}</b> {note}</figcaption><ul class="legend">{legend}</ul>
<svg class="chart" viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{title}">{svg}</svg></figure>
"#
    )
}

pub fn lines(title: &str, note: &str, x: &Axis, y: &Axis, series: &[Series]) -> String {
    let (left, right, top, bottom, mut svg) = (64.0, WIDTH - 34.0, 10.0, LINES_HEIGHT - 26.0, String::new());
    for (value, text) in &y.ticks {
        let at = y.place(*value, bottom, top);
        rule(&mut svg, "grid", [left, at, right, at]);
        label(&mut svg, left - 9.0, at + 4.0, "end", text);
    }
    for (value, text) in &x.ticks {
        let at = x.place(*value, left, right);
        rule(&mut svg, "grid", [at, top, at, bottom]);
        label(&mut svg, at, bottom + 18.0, "middle", text);
    }
    // The first series is drawn last, on top.
    for Series { style, points, .. } in series.iter().rev() {
        let places = || points.iter().map(|point| (x.place(point.x, left, right), y.place(point.y, bottom, top)));
        let path: String = places().map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
        let _ = write!(svg, r#"<polyline class="line s{}" points="{path}"/>"#, style % COLOURS);
        places().zip(points).for_each(|((x, y), point)| mark(&mut svg, *style, x, y, &point.tip));
    }
    figure(title, note, series, LINES_HEIGHT, &svg)
}

/// A row for each of `names`, with a rule at `x = 1`. A point's `y` is the number of its row. Points are marks, or
/// with `bars` the ends of bars.
pub fn rows(title: &str, note: &str, names: &[&str], x: &Axis, series: &[Series], bars: bool) -> String {
    let longest = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).min(LONGEST_LABEL);
    let (left, right, top, mut svg) = (longest as f64 * CHARACTER + 18.0, WIDTH - 22.0, 20.0, String::new());
    let (middle, bottom) = (|row: f64| top + (row + 0.5) * ROW_HEIGHT, top + names.len() as f64 * ROW_HEIGHT);
    for (row, name) in names.iter().enumerate() {
        let (at, cut) = (middle(row as f64), name.chars().count() > LONGEST_LABEL);
        let name: String = name.chars().take(LONGEST_LABEL - usize::from(cut)).chain(cut.then_some('…')).collect();
        label(&mut svg, left - 10.0, at + 4.0, "end", &name);
        if !bars {
            rule(&mut svg, "grid", [left, at, right, at]);
        }
    }
    for (value, text) in &x.ticks {
        let at = x.place(*value, left, right);
        rule(&mut svg, "grid", [at, top, at, bottom]);
        label(&mut svg, at, top - 7.0, "middle", text);
    }
    let one = x.place(1.0, left, right);
    rule(&mut svg, "level", [one, top, one, bottom]);
    for Series { style, points, .. } in series {
        for point in points {
            let (end, at) = (x.place(point.x, left, right), middle(point.y));
            if bars {
                let (width, y, tip) = ((end - left).max(1.5), at - 5.5, escape(&point.tip));
                let _ = write!(
                    svg,
                    r#"<rect class="mark s{}" x="{left:.1}" y="{y:.1}" width="{width:.1}" height="11" rx="2" data-tip="{tip}"/>"#,
                    style % COLOURS
                );
            } else {
                mark(&mut svg, *style, end, at, &point.tip);
            }
        }
    }
    figure(title, note, series, bottom + 4.0, &svg)
}

/// A chart for a table's cell. Its height spans at least 20% of the lowest value, so that noise looks flat.
pub fn sparkline(points: &[Point]) -> String {
    let range =
        |of: fn(&Point) -> f64| points.iter().map(of).fold((f64::MAX, 0.0_f64), |r, x| (r.0.min(x), r.1.max(x)));
    let ((first, last), (low, high)) = (range(|point| point.x), range(|point| point.y));
    let margin = ((0.2 * low - (high - low)) / 2.0).max(0.0);
    let (x, y) = (Axis::linear(first, last, Vec::new()), Axis::linear(low - margin, high + margin, Vec::new()));
    let places = || points.iter().map(|point| (x.place(point.x, 4.0, 86.0), y.place(point.y, 17.0, 3.0)));
    let path: String = places().map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
    let dot = |((x, y), point): ((f64, f64), &Point)| {
        format!(r#"<circle class="mark s0" cx="{x:.1}" cy="{y:.1}" r="2.5" data-tip="{}"/>"#, escape(&point.tip))
    };
    let dots: String = places().zip(points).map(dot).collect();
    format!(r#"<svg class="spark" viewBox="0 0 90 20"><polyline class="line s0" points="{path}"/>{dots}</svg>"#)
}
