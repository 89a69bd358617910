//! The `numpy` suite: everyday one-line expressions beside NumPy. The files in `programs/numpy` describe their own form.

use super::judged::{Input, Judged, beside_numpy, ratios};
use crate::Suite;
use crate::case::{Case, Subject};
use crate::report::geometric_mean;
use anyhow::{Result, bail};
use lanevm::{Vm, VmBuilder};
use std::rc::Rc;

const ARRAYS: &str = include_str!("../../programs/numpy/arrays.txt");
const ROWS: &str = include_str!("../../programs/numpy/rows.txt");

/// Rows of more elements than 10 to this power run only when a filter names them.
const USUAL_POWER: u32 = 3;

/// There are hundreds of rows.
const TIME_SHARE: f64 = 0.1;

/// A row loses if it takes longer than this multiple of NumPy's time, and so many nanoseconds more.
const ALLOWANCE: (f64, f64) = (1.15, 1000.0);

#[derive(Clone, Copy)]
struct Row {
    name: &'static str,
    /// Its size is 10 to this.
    power: u32,
    expression: &'static str,
    in_numpy: &'static str,
}

fn lines(text: &'static str) -> impl Iterator<Item = &'static str> {
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn rows() -> Vec<Row> {
    let (mut rows, mut powers) = (Vec::new(), Vec::new());
    for line in lines(ROWS) {
        if line.starts_with('[') {
            powers = line.chars().filter_map(|digit| digit.to_digit(10)).collect();
            continue;
        }
        let (name, rest) = line.split_at(line.find([':', '(']).unwrap_or(0));
        let texts = rest.strip_prefix(": ").unwrap_or(line);
        let (expression, in_numpy) = texts.split_once(" => ").unwrap_or((texts, texts));
        rows.extend(powers.iter().map(|&power| Row { name, power, expression, in_numpy }));
    }
    rows
}

pub fn suites() -> Vec<Suite> {
    let cases: Vec<Case> = rows().into_iter().map(case).collect();
    let names: Rc<[String]> = cases.iter().map(|case| case.name.clone()).collect();
    let all = names.clone();
    let suite = Suite::new("core", "numpy")
        .cases(cases)
        .derive("expressions over NumPy, geometric mean", "times the time", move |time| {
            Some(geometric_mean(&ratios(beside_numpy(&all, time)?)))
        })
        .derive("expressions above 1.15 times NumPy's time plus 1 µs", "rows", move |time| {
            let loses = |[ours, theirs]: &[f64; 2]| *ours > ALLOWANCE.0 * theirs + ALLOWANCE.1;
            Some(beside_numpy(&names, time)?.into_iter().filter(loses).count() as f64)
        });
    vec![suite]
}

fn case(row: Row) -> Case {
    let setup = move |settings: VmBuilder| -> Result<Box<dyn Subject>> {
        let (inputs, vm) = (inputs(row)?, settings.build()?);
        Ok(Box::new(Judged::new(row.in_numpy, inputs, |args| vm.compile_expression(row.expression, args))?))
    };
    let name = format!("{}/1e{}", row.name, row.power);
    Case { time_share: TIME_SHARE, on_request: row.power > USUAL_POWER, ..Case::new(name, setup) }
}

fn inputs(row: Row) -> Result<Vec<Input>> {
    thread_local! {
        /// It keeps the code that makes each input from one row to the next.
        static MAKER: Vm = Vm::new();
    }
    let (n, used, mut inputs) = (10_i64.pow(row.power), lanevm::input_names(row.expression)?, Vec::new());
    for (head, recipe) in lines(ARRAYS).filter_map(|line| line.split_once(" = ")) {
        let (name, layout) = head.split_once(' ').unwrap_or((head, ""));
        if !used.iter().any(|used| used == name) {
            continue;
        }
        let recipe = if layout == "fortran" { format!("({recipe}).T") } else { recipe.into() };
        let made = MAKER.with(|vm| vm.eval(&recipe, (("n", n), ("s", n.isqrt()))))?;
        let input = Input::row_major(name, made.into_single()?);
        inputs.push(match layout {
            "" => input,
            "fortran" => input.transposed(),
            "sliced" => input.sliced(),
            _ => bail!("`{name}` has the unknown layout `{layout}`"),
        });
    }
    Ok(inputs)
}

#[cfg(test)]
mod tests {
    use super::*;
    use regex_lite::Regex;

    /// The functions in the manual's table: each word of a span of code, or the one before a signature.
    fn documented() -> Vec<&'static str> {
        let manual = include_str!("../../../docs/tensors.md");
        let (_, section) = manual.split_once("### Functions").unwrap();
        let table = section.lines().skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|'));
        let spans = table.flat_map(|line| line.split('`').skip(1).step_by(2));
        let words = spans.flat_map(|span| span.split('(').next().unwrap().split(' '));
        let is_name = Regex::new(r"^\.?[a-z][a-z0-9_.]*[a-z0-9_]$").unwrap();
        let arguments = "inf axis bins padding constant edge reflect symmetric wrap lower higher nearest midpoint";
        words.filter(|word| is_name.is_match(word) && !arguments.split(' ').any(|other| other == *word)).collect()
    }

    #[test]
    fn the_rows_call_every_function_of_the_manual() {
        let (rows, functions) = (rows(), documented());
        assert!(functions.len() > 300 && functions.contains(&"add") && functions.contains(&"stop_gradient"));
        let is_called = |function: &&str| {
            let call = Regex::new(&format!(r"\b{}\(", regex_lite::escape(function))).unwrap();
            rows.iter().any(|row| row.power == USUAL_POWER && call.is_match(row.expression))
        };
        assert_eq!(functions.into_iter().filter(|function| !is_called(function)).collect::<Vec<_>>(), [""; 0]);
    }
}
