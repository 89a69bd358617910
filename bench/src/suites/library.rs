//! The `library` suite: the functions that are written in Python, beside NumPy, which runs the same text.

use super::judged::{Input, Judged, beside_numpy, ratios};
use crate::Suite;
use crate::case::{Case, Subject};
use crate::data::Fill::{Indexed, Made, Uniform};
use crate::data::{Data, Fill, Kind, Slot};
use crate::report::geometric_mean;
use anyhow::Result;
use fastrand::Rng;
use lanevm::{Array, DType, VmBuilder};
use std::rc::Rc;

/// Each with the next prime.
const LENGTHS: [(usize, usize); 2] = [(1_000, 1_009), (1_000_000, 1_000_003)];
const SIDES: [usize; 3] = [16, 128, 512];

/// The input that holds complex numbers, as pairs along its last axis.
const COMPLEX: &str = "z";

/// A benchmark's name, the value that its function returns, and that function's arguments.
type Row = (&'static str, &'static str, Vec<Slot>);

fn floats(name: &str, shape: &[usize], fill: Fill) -> Slot {
    Slot::new(name, Kind::Float64, shape, fill)
}

fn unordered(random: &mut Rng, shape: &[usize]) -> Vec<f64> {
    let bell = |_| (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
    (0..shape.iter().product()).map(bell).collect()
}

fn ordered(random: &mut Rng, shape: &[usize]) -> Vec<f64> {
    let mut values = unordered(random, shape);
    values.sort_by(f64::total_cmp);
    values
}

fn with_holes(random: &mut Rng, shape: &[usize]) -> Vec<f64> {
    unordered(random, shape).into_iter().map(|value| if random.u8(..10) == 0 { f64::NAN } else { value }).collect()
}

/// A matrix with a dominant diagonal, so that either of its triangles stands for a positive definite one.
fn dominant(random: &mut Rng, shape: &[usize]) -> Vec<f64> {
    let n = shape[0];
    (0..n * n).map(|at| if at / n == at % n { n as f64 } else { random.f64() }).collect()
}

fn of_length(n: usize, prime: usize) -> Vec<Row> {
    let any = |name, shape: &[usize]| floats(name, shape, Made(unordered));
    let ascending = |name, length| floats(name, &[length], Made(ordered));
    let below = |name, end: usize| Slot::new(name, Kind::Int64, &[n], Uniform(0.0, end as f64));
    let counting = |name| floats(name, &[n], Indexed(|at| at as f64));
    let (x, holes) = (|| any("x", &[n]), || floats("x", &[n], Made(with_holes)));
    vec![
        ("unique", "np.unique(x)", vec![x()]),
        ("unique_integers", "np.unique(k, return_counts=True)[1]", vec![below("k", n / 10)]),
        ("searchsorted", "np.searchsorted(a, x)", vec![ascending("a", n), x()]),
        ("digitize", "np.digitize(x, edges)", vec![x(), ascending("edges", 100)]),
        ("histogram", "np.histogram(x, 100)[0]", vec![x()]),
        ("histogram_edges", "np.histogram(x, edges)[0]", vec![x(), ascending("edges", 100)]),
        ("percentile", "np.percentile(x, 90)", vec![x()]),
        ("quantile", "np.quantile(x, [0.25, 0.5, 0.75])", vec![x()]),
        ("partition", "np.partition(x, len(x) // 2)[len(x) // 2]", vec![x()]),
        ("isin", "np.isin(x, y)", vec![x(), any("y", &[n / 10])]),
        ("isin_integers", "np.isin(k, j)", vec![below("k", n), below("j", n)]),
        ("interp", "np.interp(x, xp, fp)", vec![x(), ascending("xp", n / 10), any("fp", &[n / 10])]),
        (
            "interp_sorted",
            "np.interp(x, xp, fp)",
            vec![ascending("x", n), ascending("xp", n / 10), any("fp", &[n / 10])],
        ),
        ("gradient", "np.gradient(x, 0.1)", vec![x()]),
        ("convolve", "np.convolve(x, v)", vec![x(), any("v", &[31])]),
        ("correlate", "np.correlate(x, v, 'same')", vec![x(), any("v", &[5])]),
        ("cov", "np.cov(m)", vec![any("m", &[10, n / 10])]),
        ("corrcoef", "np.corrcoef(x, y)", vec![x(), any("y", &[n])]),
        ("cross", "np.cross(a, b)", vec![any("a", &[n / 3, 3]), any("b", &[n / 3, 3])]),
        ("polyval", "np.polyval(p, x)", vec![any("p", &[8]), x()]),
        ("array_equal", "np.array_equal(a, b)", vec![counting("a"), counting("b")]),
        ("fill_diagonal", "np.fill_diagonal(m, 2.0) or m[1, 1]", vec![any("m", &[n.isqrt(); 2])]),
        ("nanstd", "np.nanstd(x)", vec![holes()]),
        ("nanvar", "np.nanvar(x.reshape(-1, 100), axis=0)", vec![holes()]),
        ("repeat", "np.repeat(x, k)", vec![x(), below("k", 4)]),
        ("angle", "np.angle(z)", vec![any(COMPLEX, &[n, 2])]),
        ("fft", "np.fft.fft(z)", vec![any(COMPLEX, &[n, 2])]),
        ("fft_prime", "np.fft.fft(z)", vec![any(COMPLEX, &[prime, 2])]),
        ("ifft", "np.fft.ifft(z)", vec![any(COMPLEX, &[n, 2])]),
        ("rfft", "np.fft.rfft(x)", vec![x()]),
        ("irfft", "np.fft.irfft(z)", vec![any(COMPLEX, &[n / 2 + 1, 2])]),
    ]
}

fn of_side(n: usize) -> Vec<Row> {
    let a = || floats("a", &[n, n], Made(unordered));
    // Entries of this size keep the determinant in range.
    let size = (8.0 / n as f64).sqrt();
    vec![
        ("solve", "np.linalg.solve(a, b)", vec![a(), floats("b", &[n], Made(unordered))]),
        ("inv", "np.linalg.inv(a)", vec![a()]),
        ("det", "np.linalg.det(a)", vec![floats("a", &[n, n], Uniform(-size, size))]),
        ("cholesky", "np.linalg.cholesky(a)", vec![floats("a", &[n, n], Made(dominant))]),
        ("cov", "np.cov(a)", vec![a()]),
    ]
}

pub fn suites() -> Vec<Suite> {
    let vectors = LENGTHS.map(|(n, prime)| (n.to_string(), of_length(n, prime)));
    let matrices = SIDES.map(|n| (format!("{n}x{n}"), of_side(n)));
    let sized = |(size, rows): (String, Vec<Row>)| rows.into_iter().map(move |row| case(&size, row));
    let cases: Vec<Case> = vectors.into_iter().chain(matrices).flat_map(sized).collect();
    let names: Rc<[String]> = cases.iter().map(|case| case.name.clone()).collect();
    let all = names.clone();
    let suite = Suite::new("core", "library")
        .cases(cases)
        .derive("library functions over NumPy, geometric mean", "times the time", move |time| {
            Some(geometric_mean(&ratios(beside_numpy(&all, time)?)))
        })
        .derive("library functions over NumPy, at worst", "times the time", move |time| {
            ratios(beside_numpy(&names, time)?).into_iter().reduce(f64::max)
        });
    vec![suite]
}

fn case(size: &str, (name, value, slots): Row) -> Case {
    let setup = move |settings: VmBuilder| -> Result<Box<dyn Subject>> {
        let names: Vec<&str> = slots.iter().map(|slot| &*slot.name).collect();
        let source = format!("def function({}):\n    return {value}\n", names.join(", "));
        let (inputs, vm) = (inputs(&slots)?, settings.build()?);
        Ok(Box::new(Judged::new(value, inputs, |args| vm.compile_function(&source, args))?))
    };
    Case::new(format!("{name}/{size}"), setup)
}

fn inputs(slots: &[Slot]) -> Result<Vec<Input>> {
    let input = |(slot, bytes): (&Slot, &mut [u8])| {
        let (dtype, shape) = match slot.dtype {
            _ if slot.name == COMPLEX => (DType::C128, &slot.shape[..1]),
            Kind::Int64 => (DType::I64, &slot.shape[..]),
            _ => (DType::F64, &slot.shape[..]),
        };
        Ok(Input::row_major(&slot.name, Array::from_bytes(dtype, shape, bytes)?))
    };
    slots.iter().zip(Data::generate(slots)?.arrays()).map(input).collect()
}
