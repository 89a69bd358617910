//! Bounds a weighted mean such as `a * w + b * (255 - w)`, which intervals overrate since they forget that the two `w`s are one.
//!
//! A sum of products that is linear in each of its values has its extremes at the corners of their ranges.

use super::interval::Interval;
use lanevm_isa::{Op, Operand};

/// Enough for four pixels and two weights.
const MAX_VALUES: usize = 6;
const MAX_NODES: usize = 32;

#[derive(Default)]
struct Formula {
    values: Vec<Operand>,
    /// In postfix order.
    nodes: Vec<Node>,
}

#[derive(Clone, Copy)]
enum Node {
    Value(usize),
    Literal(i128),
    Apply(Op),
}

impl Formula {
    /// Returns the set of the values that `operand` depends on, unless it is too large, or multiplies one by itself.
    fn add(
        &mut self,
        operand: Operand,
        defined: &impl Fn(Operand) -> Option<(Op, [Operand; 2])>,
        depth: usize,
    ) -> Option<u8> {
        (self.nodes.len() + depth < MAX_NODES).then_some(())?;
        let (node, values) = match (operand, defined(operand)) {
            (Operand::Literal(value), _) => (Node::Literal(value.to_i128()), 0),
            (_, Some((op @ (Op::Add | Op::Sub | Op::Mul), [a, b]))) => {
                let [a, b] = [self.add(a, defined, depth + 1)?, self.add(b, defined, depth + 1)?];
                (op != Op::Mul || a & b == 0).then_some((Node::Apply(op), a | b))?
            }
            _ => {
                self.values.extend((!self.values.contains(&operand)).then_some(operand));
                let position = self.values.iter().position(|own| *own == operand).filter(|&at| at < MAX_VALUES)?;
                (Node::Value(position), 1 << position)
            }
        };
        self.nodes.push(node);
        Some(values)
    }

    fn evaluate(&self, value: impl Fn(usize) -> i128) -> Option<i128> {
        let mut stack = Vec::new();
        for &node in &self.nodes {
            let result = match node {
                Node::Value(position) => value(position),
                Node::Literal(literal) => literal,
                Node::Apply(op) => {
                    let (b, a): (i128, i128) = (stack.pop()?, stack.pop()?);
                    if op == Op::Mul {
                        a.checked_mul(b)?
                    } else {
                        a.checked_add(if op == Op::Sub { b.checked_neg()? } else { b })?
                    }
                }
            };
            stack.push(result);
        }
        stack.pop()
    }
}

/// The exact range of `sum`, if it is such a formula and names some value twice.
pub(super) fn range(
    sum: Operand,
    defined: impl Fn(Operand) -> Option<(Op, [Operand; 2])>,
    range_of: impl Fn(Operand) -> Interval,
) -> Option<Interval> {
    let mut formula = Formula::default();
    formula.add(sum, &defined, 0)?;
    (formula.nodes.iter().filter(|node| matches!(node, Node::Value(_))).count() > formula.values.len()).then_some(())?;
    let ranges: Vec<Interval> = formula.values.iter().map(|&value| range_of(value)).collect();
    let corner = |highs: usize| formula.evaluate(|at| if highs >> at & 1 == 1 { ranges[at].hi } else { ranges[at].lo });
    let first = Interval::point(corner(0)?);
    (1..1 << ranges.len()).try_fold(first, |all, highs| Some(all.hull(Interval::point(corner(highs)?))))
}
