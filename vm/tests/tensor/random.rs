//! Seeded random programs of several statements, judged by a reference that computes every array in full.
//!
//! All arithmetic is on wrapping integers, so any order of a reduction gives the same bits and any fault in fusion,
//! broadcasting or the reuse of memory shows.

use fastrand::Rng;
use lanevm::{Arg, Array, Program};
use lanevm_isa::{text, walk};
use lanevm_schedule::Plan;
use lanevm_target::Target;

#[derive(Clone)]
struct Dense {
    shape: Vec<usize>,
    data: Vec<i64>,
}

type Binary = fn(i64, i64) -> i64;

fn subscripts(shape: &[usize], mut flat: usize) -> Vec<usize> {
    let mut subscripts = vec![0; shape.len()];
    for (subscript, size) in subscripts.iter_mut().zip(shape).rev() {
        (*subscript, flat) = (flat % size, flat / size);
    }
    subscripts
}

impl Dense {
    /// The position of the element that broadcasts to `subscripts`.
    fn position(&self, subscripts: &[usize]) -> usize {
        let own = &subscripts[subscripts.len() - self.shape.len()..];
        own.iter().zip(&self.shape).fold(0, |flat, (subscript, size)| flat * size + subscript % size)
    }

    fn zip(&self, other: &Dense, op: Binary) -> Option<Dense> {
        let size = |array: &Dense, back: usize| array.shape.iter().rev().nth(back).copied().unwrap_or(1);
        let shape = (0..self.shape.len().max(other.shape.len())).rev().map(|back| {
            let (a, b) = (size(self, back), size(other, back));
            (a == b || a == 1 || b == 1).then_some(if a == 1 { b } else { a })
        });
        let shape: Vec<usize> = shape.collect::<Option<_>>()?;
        let places = (0..shape.iter().product()).map(|flat| subscripts(&shape, flat));
        let data = places.map(|at| op(self.data[self.position(&at)], other.data[other.position(&at)])).collect();
        Some(Dense { shape, data })
    }

    fn reduce(&self, axes: &[usize], keep: bool, start: i64, op: Binary) -> Dense {
        let kept = self.shape.iter().enumerate().map(|(axis, &size)| (!axes.contains(&axis)).then_some(size));
        let shape: Vec<usize> = kept.clone().map(|size| size.unwrap_or(1)).collect();
        let mut result = Dense { data: vec![start; shape.iter().product()], shape };
        for (flat, &value) in self.data.iter().enumerate() {
            let target = result.position(&subscripts(&self.shape, flat));
            result.data[target] = op(result.data[target], value);
        }
        if keep { result } else { Dense { shape: kept.flatten().collect(), ..result } }
    }
}

/// The last two cost enough to be computed once, and stored.
const ELEMENTWISE: [(&str, Binary); 7] = [
    ("A + B", i64::wrapping_add),
    ("A - B", i64::wrapping_sub),
    ("A * B", i64::wrapping_mul),
    ("A ^ 5", |a, _| a ^ 5),
    ("where(A < B, A, B + 1)", |a, b| if a < b { a } else { b.wrapping_add(1) }),
    ("(A % 1009) * 3 + B", |a, b| (a.rem_euclid(1009) * 3).wrapping_add(b)),
    ("A % 101 + A // 7", |a, _| a.rem_euclid(101) + a.div_euclid(7)),
];

const REDUCTIONS: [(&str, i64, Binary); 4] = [
    ("sum", 0, i64::wrapping_add),
    ("prod", 1, i64::wrapping_mul),
    ("min", i64::MAX, i64::min),
    ("max", i64::MIN, i64::max),
];

/// An expression over earlier values, and its value.
fn statement(rng: &mut Rng, values: &[(String, Dense)]) -> Option<(String, Dense)> {
    let mut pick = || &values[rng.usize(..values.len()).max(rng.usize(..values.len()))];
    let ((a_name, a), (b_name, b)) = (pick(), pick());
    if rng.u8(..3) > 0 {
        let (text, op) = rng.choice(ELEMENTWISE)?;
        let result = a.zip(if text.contains('B') { b } else { a }, op)?;
        return Some((text.replace('A', a_name).replace('B', b_name), result));
    }
    let (name, start, op) = rng.choice(REDUCTIONS)?;
    let axes: Vec<usize> = (0..a.shape.len()).filter(|_| rng.bool()).collect();
    let (listed, keep): (String, bool) = (axes.iter().map(|axis| format!("{axis},")).collect(), rng.u8(..4) > 0);
    let defined = matches!(name, "sum" | "prod") || axes.iter().all(|&axis| a.shape[axis] > 0);
    defined.then(|| {
        (format!("{name}({a_name}, ({listed}), keepdims={})", u8::from(keep)), a.reduce(&axes, keep, start, op))
    })
}

/// Lowered programs must suit the analyses: no loop may fall back to running in order, or to checking subscripts.
fn assert_runs_freely(program: &Program) {
    let code = text::assemble(&program.to_string()).unwrap();
    let plan = Plan::general(&code, &Target::portable(16));
    walk(&plan.code.body, &mut |stmt| {
        let parallel = stmt.as_loop().is_some_and(|looped| looped.parallel);
        assert!(!parallel || plan.of_loop(stmt.id).is_independent(), "line {}\n{program}", stmt.line);
        assert!(stmt.access().is_none() || plan.of_access(stmt.id).checked == 0, "line {}\n{program}", stmt.line);
    });
}

#[test]
fn random_programs_match_the_reference() {
    let vms = super::vms();
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let mut full: Vec<usize> = (0..rng.usize(1..=4)).map(|_| rng.choice([1, 2, 3, 3, 5, 5, 6]).unwrap()).collect();
        let odd = rng.usize(..full.len());
        full[odd] = rng.choice([0, 19, 19, 70, full[odd], full[odd], full[odd], full[odd]]).unwrap();

        let mut values: Vec<(String, Dense)> = Vec::new();
        for name in ["x", "y", "z"] {
            let whole = rng.bool();
            let axes = &full[if whole { 0 } else { rng.usize(..full.len()) }..];
            let shape: Vec<usize> = axes.iter().map(|&size| if whole || rng.u8(..3) > 0 { size } else { 1 }).collect();
            let data = (0..shape.iter().product()).map(|_: usize| rng.i64(-1000..1000) | 1).collect();
            values.push((name.into(), Dense { shape, data }));
        }
        let array = |dense: &Dense| Array::from_vec(dense.data.clone(), &dense.shape).unwrap();
        let inputs: Vec<(String, Array)> = values.iter().map(|(name, dense)| (name.clone(), array(dense))).collect();

        let (mut source, count) = (String::new(), values.len() + rng.usize(2..14));
        while values.len() < count {
            let small = |(_, value): &(String, Dense)| value.data.len() < 20_000;
            let Some((text, value)) = statement(&mut rng, &values).filter(small) else { continue };
            let name =
                format!("{}{}", if values.len() + 1 == count || rng.u8(..5) == 0 { "r" } else { "_" }, values.len());
            source += &format!("{name} = {text}\n");
            values.push((name, value));
        }

        let args = || inputs.iter().map(|(name, array)| Arg::named(name, array)).collect::<Vec<_>>();
        assert_runs_freely(vms[0].compile_expression(&source, args()).unwrap().program());
        for vm in &vms {
            let context = || format!("seed {seed}, {inputs:?}\n{source}");
            let outputs = vm.eval(&source, args()).unwrap_or_else(|error| panic!("{error}\n{}", context()));
            for (name, expected) in values.iter().filter(|(name, _)| name.starts_with('r')) {
                let got = &outputs[name.as_str()];
                let same = got.shape() == expected.shape && got.as_slice::<i64>().unwrap() == expected.data;
                assert!(same, "`{name}` differs; {}", context());
            }
        }
    }
}
