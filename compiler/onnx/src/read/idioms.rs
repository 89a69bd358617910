//! Recognises layer norm, GELU and attention where an exporter has spelled them in small operators.
//!
//! An idiom is matched at its last node, which then gets the value of our own layer. The earlier nodes keep theirs, and
//! are computed only if something else uses them. A layer may differ from its chain in the last bits and in nothing
//! else, whatever the masks, infinities and NaNs.

use super::Scope;
use crate::file::proto::Node;
use crate::model::is_standard;
use crate::ops::{attend, factor};
use lanevm_graph::import::{self, Known, Leave};
use lanevm_graph::nn::{self, Layout};
use lanevm_graph::{Dim, Tensor, dims};
use lanevm_isa::DType;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

/// How far a constant may be from the one in an idiom: a few roundings of an `f32`.
const TOLERANCE: f64 = 3e-7;

/// The most factors of a product that are looked at.
const MAX_FACTORS: usize = 6;

/// The most casts in a row that are passed over.
const MAX_CASTS: usize = 4;

/// The factor of the cube in GELU's tanh form.
const GELU_CUBIC: f64 = 0.044715;

/// The most scales and masks on the scores of one attention.
const MAX_STEPS: usize = 6;

/// A value, with access to the node that made it.
#[derive(Clone, Copy)]
struct Trace<'a> {
    scope: &'a Scope<'a>,
    name: &'a str,
    node: Option<&'a Node>,
}

/// What stands for `result`, the output of `node`, if that ends an idiom.
pub(super) fn recognise(scope: &Scope<'_>, node: &Node, result: &Tensor) -> Option<Tensor> {
    let last = Trace { scope, name: "", node: Some(node) };
    // In other types the roundings between the steps show, or the constants are not exact enough.
    (result.dtype() == Some(DType::F32) && !scope.shadows).then_some(())?;
    let found = match &*node.operator {
        "Div" => layer_norm(last),
        "Mul" => gelu(last),
        "MatMul" => attention(last),
        _ => None,
    };
    found.filter(|found| (found.dtype(), found.shape()) == (result.dtype(), result.shape()))
}

impl<'a> Trace<'a> {
    fn of(scope: &'a Scope<'a>, name: &'a str) -> Trace<'a> {
        Trace { scope, name, node: scope.maker(name) }
    }

    fn tensor(self) -> Option<&'a Tensor> {
        self.scope.get(self.name).ok()?.tensor().ok()
    }

    /// The first `N` inputs of its node, if that is this operator. Casts that change nothing are passed over.
    fn made_by<const N: usize>(mut self, operator: &str) -> Option<[Trace<'a>; N]> {
        for _ in 0..=MAX_CASTS {
            let node = self.node.filter(|node| is_known(node) && !node.inputs.is_empty())?;
            let input = |position: usize| Trace::of(self.scope, &node.inputs[position]);
            match &*node.operator {
                own if own == operator => return (node.inputs.len() >= N).then(|| std::array::from_fn(input)),
                "Dropout" if node.outputs[0] != self.name => return None,
                "Cast" | "Identity" | "Dropout" if input(0).tensor()?.dtype() == self.tensor()?.dtype() => {
                    self = input(0)
                }
                _ => return None,
            }
        }
        None
    }

    /// The first match among both orders of a commutative operator's inputs.
    fn either<T>(self, operator: &str, matches: impl Fn(Trace<'a>, Trace<'a>) -> Option<T>) -> Option<T> {
        let [a, b] = self.made_by(operator)?;
        matches(a, b).or_else(|| matches(b, a))
    }

    /// The two factors of its product, and the number that scales that.
    fn product(self) -> Option<([Tensor; 2], f64)> {
        if let Some([a, b]) = self.made_by("MatMul") {
            return Some(([a.tensor()?.clone(), b.tensor()?.clone()], 1.0));
        }
        let [a, b] = self.made_by("FusedMatMul")?;
        let node = self.node.filter(|node| node.operator == "FusedMatMul")?;
        let flag = |name: &str| self.scope.attribute(node, name).is_some_and(|found| found.int != 0);
        let a = factor(a.tensor()?, flag("transBatchA"), flag("transA"));
        let b = factor(b.tensor()?, flag("transBatchB"), flag("transB"));
        Some(([a, b], self.scope.attribute(node, "alpha").map_or(1.0, |alpha| alpha.float().into())))
    }

    /// What it is with its last two axes swapped, if a node has that value. The swap may lie between two reshapes.
    fn transposed(self) -> Option<Trace<'a>> {
        let Some([turned]) = self.made_by("Reshape") else { return self.swapped() };
        let [whole] = turned.swapped()?.made_by("Reshape")?;
        let sides = |x: Trace<'a>| x.tensor()?.shape()?.last_chunk::<2>();
        let swapped = whole.tensor()?.swapaxes(-1, -2);
        (swapped.shape() == self.tensor()?.shape() && sides(turned)? == sides(self)?).then_some(whole)
    }

    fn swapped(self) -> Option<Trace<'a>> {
        let ([x], node) = (self.made_by("Transpose")?, self.node.filter(|node| node.operator == "Transpose")?);
        let (order, rank) = (&self.scope.attribute(node, "perm")?.ints, x.tensor()?.shape()?.len() as i64);
        order.iter().copied().eq((0..rank - 2).chain([rank - 1, rank - 2])).then_some(x)
    }

    /// The heads that it repeats, if it is `[batch, heads, sequence, width]` with each of them several times in a row.
    fn shared_heads(self) -> Option<Tensor> {
        let [expanded] = self.made_by("Reshape")?;
        let heads = expanded.made_by::<1>("Expand")?[0].tensor()?;
        let [batch, shared, group, length, width] = expanded.tensor()?.shape()? else { return None };
        let suits = heads.shape()? == dims![batch, shared, 1, length, width]
            && self.tensor()?.shape()? == dims![batch, shared * group, length, width];
        suits.then(|| heads.squeeze(2))
    }

    fn number(self) -> Option<f64> {
        let x = self.tensor().filter(|x| x.shape().is_some_and(|shape| import::product(shape).size() == Some(1)))?;
        if let [Known::Number(number)] = import::evaluate(x, Leave::None)?[..] { Some(number.to_f64()) } else { None }
    }

    fn is(self, wanted: f64) -> bool {
        self.number().is_some_and(|number| close(number, wanted))
    }

    /// It as a constant times other values, with whole powers multiplied out. Only one constant may differ from 1, since
    /// a product can overflow between two that cancel.
    fn factors(self) -> Option<(f64, Vec<Trace<'a>>)> {
        let (mut scale, mut found, mut pending) = (1.0, Vec::new(), vec![self]);
        let times = |scale: f64, number: f64| (scale == 1.0 || number == 1.0).then_some(scale * number);
        for _ in 0..4 * MAX_FACTORS {
            let Some(next) = pending.pop() else { return Some((scale, found)) };
            if let Some(number) = next.number() {
                scale = times(scale, number)?;
            } else if let Some(pair) = next.made_by::<2>("Mul") {
                pending.extend(pair);
            } else if let Some((x, divisor)) = next.by_number("Div") {
                scale = times(scale, divisor.recip())?;
                pending.push(x);
            } else if let Some((x, exponent @ (2.0 | 3.0))) = next.by_number("Pow") {
                pending.extend(std::iter::repeat_n(x, exponent as usize));
            } else {
                found.push(next);
            }
        }
        None
    }

    /// The inputs of its node, if that is this operator and the second is a constant.
    fn by_number(self, operator: &str) -> Option<(Trace<'a>, f64)> {
        self.made_by(operator).and_then(|[x, number]| Some((x, number.number()?)))
    }

    /// Whether it is `scale` times `x` to this power.
    fn is_monomial(self, scale: f64, x: Trace<'a>, power: usize) -> bool {
        self.factors().is_some_and(|(own, factors)| {
            close(own, scale) && factors.len() == power && factors.iter().all(|factor| factor.name == x.name)
        })
    }

    /// What it is the mean of, and over how many last axes, which it keeps.
    fn mean(self) -> Option<(Trace<'a>, usize)> {
        let [x] = self.made_by("ReduceMean")?;
        let (whole, reduced) = (x.tensor()?.shape()?, self.tensor()?.shape()?);
        let first = whole.iter().zip(reduced).position(|(a, b)| a != b)?;
        let trailing = whole.len() == reduced.len() && reduced[first..].iter().all(|dim| *dim == Dim::from(1));
        trailing.then_some((x, whole.len() - first))
    }
}

/// Whether an operator of this name means what the idioms take it for.
fn is_known(node: &Node) -> bool {
    is_standard(&node.domain) || (node.domain == "com.microsoft" && node.operator == "FusedMatMul")
}

fn close(a: f64, b: f64) -> bool {
    (a - b).abs() <= TOLERANCE * b.abs()
}

/// `(x - mean(x)) / sqrt(mean((x - mean(x)) ** 2) + epsilon)`
fn layer_norm(last: Trace<'_>) -> Option<Tensor> {
    let [centred, spread] = last.made_by("Div")?;
    let ([x, mean], [shifted]) = (centred.made_by("Sub")?, spread.made_by("Sqrt")?);
    let (averaged, axes) = mean.mean()?;
    let epsilon = shifted.either("Add", |variance, epsilon| {
        let (squares, own_axes) = variance.mean()?;
        (own_axes == axes && squares.is_monomial(1.0, centred, 2)).then(|| epsilon.number())?
    })?;
    (averaged.name == x.name).then_some(nn::layer_norm(x.tensor()?, axes, None, None, epsilon))
}

/// `x * (1 + erf(x / sqrt(2))) / 2` or its `tanh` form, with the factors in any order.
fn gelu(last: Trace<'_>) -> Option<Tensor> {
    let (scale, factors) = last.factors()?;
    let &[a, b] = &factors[..] else { return None };
    let form = |x: Trace<'_>, gate: Trace<'_>| {
        let sigmoidal = gate.either("Add", |one, other| one.is(1.0).then_some(other))?;
        if let Some([scaled]) = sigmoidal.made_by("Erf") {
            return scaled.is_monomial(FRAC_1_SQRT_2, x, 1).then_some(x.tensor()?.gelu());
        }
        let (slope, inner) = sigmoidal.made_by::<1>("Tanh")?[0].factors()?;
        let &[sum] = &inner[..] else { return None };
        sum.either("Add", |linear, cubic| {
            (linear.name == x.name && cubic.is_monomial(GELU_CUBIC, x, 3)).then_some(())
        })?;
        close(slope, FRAC_2_SQRT_PI / SQRT_2).then_some(x.tensor()?.gelu_tanh())
    };
    close(scale, 0.5).then(|| form(a, b).or_else(|| form(b, a)))?
}

/// `softmax(q @ k * scale + mask) @ v`, as the same steps on a block of queries at a time. PyTorch follows the softmax
/// with a step that turns NaN into 0, for a query that sees no key.
fn attention(last: Trace<'_>) -> Option<Tensor> {
    let [mut weights, v] = last.made_by("MatMul")?;
    let guard = weights.made_by("Where");
    if let Some([test, zero, kept]) = guard {
        weights = (test.made_by::<1>("IsNaN")?[0].name == kept.name && zero.number()? == 0.0).then_some(kept)?;
    }
    let [scores] = weights.made_by("Softmax")?;
    let softmax = std::iter::successors(weights.node, |node| last.scope.maker(node.inputs.first()?));
    let softmax = softmax.into_iter().find(|node| node.operator == "Softmax")?;
    let rank = scores.tensor()?.shape()?.len() as i64;
    let axis =
        last.scope.attribute(softmax, "axis").map_or(if last.scope.opset < 13 { 1 } else { -1 }, |axis| axis.int);
    (axis == -1 || axis == rank - 1).then_some(())?;

    let Scores { product, factors: [q, k], steps } = Scores::of(scores, MAX_STEPS)?;
    // A matrix of weights that is a constant is better packed once than read as keys or values.
    [&q, &k, v.tensor()?].iter().all(|x| x.shape().is_some_and(|shape| shape.len() >= 3)).then_some(())?;
    let weigh = |products, layout: &Layout| {
        let weights = steps.iter().fold(products, |scores, step| step.apply(scores, layout)).softmax(-1);
        if guard.is_some() { weights.isnan().select(0.0, &weights) } else { weights }
    };
    let k = k.swapaxes(-1, -2);
    match shared_keys(product, &k).zip(v.shared_heads()) {
        Some(((keys, scale), values)) if heads(&q) == heads(&k) && heads(&keys) == heads(&values) => {
            attend(&(q * scale), &keys, &values, weigh).ok()
        }
        _ if [&q, &k, v.tensor()?].map(heads).iter().all(|own| own.is_some() && *own == heads(&q)) => {
            attend(&q, &k, v.tensor()?, weigh).ok()
        }
        _ => Some(nn::attention_with(&q, &k, v.tensor()?, weigh)),
    }
}

/// The number of heads of `x`, if it has rank 4.
fn heads(x: &Tensor) -> Option<&Dim> {
    if let [_, heads, _, _] = x.shape()? { Some(heads) } else { None }
}

/// The heads that the keys `k` of `product` repeat, and the number by which they are scaled. That is at most 1, so it can
/// go to the queries without an overflow.
fn shared_keys(product: Trace<'_>, k: &Tensor) -> Option<(Tensor, f64)> {
    let [_, right] = product.made_by("MatMul").or_else(|| product.made_by("FusedMatMul"))?;
    let flag = |name: &str| {
        product.node.and_then(|node| product.scope.attribute(node, name)).is_some_and(|found| found.int != 0)
    };
    let (right, scale) =
        right.by_number("Mul").filter(|(_, scale)| (1e-3..=1.0).contains(scale)).unwrap_or((right, 1.0));
    let keys = if flag("transB") { right } else { right.transposed()? };
    (!flag("transBatchB") && keys.tensor()?.shape() == k.shape()).then_some((keys.shared_heads()?, scale))
}

/// What one node does to the scores.
enum Step<'a> {
    Scale(f64),
    Add(&'a Tensor),
    /// Replaces the scores with `fill` where `test` has the value `hides`.
    Fill {
        test: &'a Tensor,
        hides: bool,
        fill: &'a Tensor,
    },
}

impl Step<'_> {
    fn apply(&self, scores: Tensor, layout: &Layout) -> Tensor {
        match *self {
            Step::Scale(factor) => scores * factor,
            Step::Add(mask) => scores + layout(mask),
            Step::Fill { test, hides: true, fill } => layout(test).select(layout(fill), scores),
            Step::Fill { test, hides: false, fill } => layout(test).select(scores, layout(fill)),
        }
    }
}

/// `q @ k`, and then some steps.
struct Scores<'a> {
    product: Trace<'a>,
    factors: [Tensor; 2],
    steps: Vec<Step<'a>>,
}

impl<'a> Scores<'a> {
    fn of(scores: Trace<'a>, most_steps: usize) -> Option<Scores<'a>> {
        let after = |inner: Trace<'a>, step: Step<'a>| {
            let mut scores = Scores::of(inner, most_steps.checked_sub(1)?)?;
            scores.steps.push(step);
            Some(scores)
        };
        if let Some((factors, scale)) = scores.product() {
            Some(Scores {
                product: scores,
                factors,
                steps: (scale != 1.0).then_some(Step::Scale(scale)).into_iter().collect(),
            })
        } else if let Some([test, then, otherwise]) = scores.made_by("Where") {
            let fill = |hides, fill: Trace<'a>| Some(Step::Fill { test: test.tensor()?, hides, fill: fill.tensor()? });
            after(then, fill(false, otherwise)?).or_else(|| after(otherwise, fill(true, then)?))
        } else if let Some((inner, divisor)) = scores.by_number("Div") {
            // Multiplying is faster, and as good while the inverse has all its digits.
            after(inner, (divisor.recip() as f32).is_normal().then_some(Step::Scale(divisor.recip()))?)
        } else {
            let scaled = scores.either("Mul", |inner, factor| after(inner, Step::Scale(factor.number()?)));
            scaled.or_else(|| scores.either("Add", |inner, mask| after(inner, Step::Add(mask.tensor()?))))
        }
    }
}
