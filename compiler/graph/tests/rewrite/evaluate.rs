//! The values of generated nodes, by the instruction set's own meaning.

use crate::generate::LENGTH;
use fastrand::Rng;
use lanevm_graph::{Node, NodeId, Primitive};
use lanevm_isa::{Op, RedOp, Scalar, Type, meaning};
use std::collections::HashMap;

/// One element. `None` is one that rests on a NaN's sign or payload, which nothing promises.
pub type Element = Option<Scalar>;

/// Gives each input the same values in every graph.
pub struct Inputs {
    random: Rng,
    draw: fn(&mut Rng, Type) -> Scalar,
    known: HashMap<String, [Element; LENGTH]>,
}

impl Inputs {
    pub fn new(seed: u64, draw: fn(&mut Rng, Type) -> Scalar) -> Inputs {
        Inputs { random: Rng::with_seed(seed), draw, known: HashMap::new() }
    }

    /// The elements of each node. One of rank 0 is repeated, and all NaNs are alike.
    pub fn evaluate(&mut self, nodes: &[Node<NodeId>]) -> Vec<[Element; LENGTH]> {
        let mut values: Vec<[Element; LENGTH]> = Vec::new();
        for node in nodes {
            let ty = node.ty;
            let apply = |op, sources: &[Scalar]| meaning::evaluate(op, ty, sources);
            let each = |f: &dyn Fn(&[Scalar]) -> Element| {
                std::array::from_fn(|at| {
                    f(&node.sources.iter().map(|id| values[id.index()][at]).collect::<Option<Vec<_>>>()?)
                })
            };
            let elements = match &node.primitive {
                Primitive::Constant(value) => [Some(*value); LENGTH],
                Primitive::Input { name, .. } => *self.known.entry(name.to_string()).or_insert_with(|| {
                    let drawn = std::array::from_fn(|_| Some((self.draw)(&mut self.random, ty)));
                    if node.shape[..] == [LENGTH.into()] { drawn } else { [drawn[0]; LENGTH] }
                }),
                Primitive::Map(op @ (Op::Copysign | Op::Bitcast)) => {
                    each(&|sources| (!sources[sources.len() - 1].to_f64().is_nan()).then(|| apply(*op, sources)))
                }
                Primitive::Map(op) => each(&|sources| Some(apply(*op, sources))),
                Primitive::IntegerPower => each(&|sources| {
                    Some(Scalar::from_bits(ty, sources[0].bits().wrapping_pow(sources[1].bits().try_into().ok()?)))
                }),
                Primitive::Reduce(op, _) => {
                    let start = if *op == RedOp::Add { Scalar::from_bits(ty, 0) } else { op.identity(ty) };
                    [values[node.sources[0].index()]
                        .iter()
                        .try_fold(start, |total, &term| Some(apply(op.op(), &[total, term?])));
                        LENGTH]
                }
                Primitive::View(_) | Primitive::Reshape | Primitive::Require(_) => values[node.sources[0].index()],
                other => unreachable!("{other:?} is not generated"),
            };
            let plain = |value: Scalar| if value.to_f64().is_nan() { Scalar::from_f64(ty, f64::NAN) } else { value };
            values.push(elements.map(|element| element.map(plain)));
        }
        values
    }
}

/// The first two elements that are promised and not `alike`.
pub fn difference(
    first: &[Element],
    second: &[Element],
    alike: fn(&Scalar, &Scalar) -> bool,
) -> Option<(Scalar, Scalar)> {
    first
        .iter()
        .zip(second)
        .filter_map(|(first, second)| first.zip(*second))
        .find(|(first, second)| !alike(first, second))
}
