//! The stages that a blocked kernel computes: loops over a stack of matrices, and the steps for one element of each.

use super::operand::{Digits, Matrices, Operand};
use super::packed::Packed;
use super::{Body, Element, Kind, Purpose, Stage, StageLoop, Stager, Step, Walk};
use crate::place::{Subscript, Value, Variable, joins_next};
use lanevm_graph::{AxisSet, Dim, NodeId, Primitive};
use lanevm_isa::{RedOp, Type};
use lanevm_kernels::{Factors, Tiling};
use std::rc::Rc;

/// The fewest rows and columns, where they are fixed, for which a fold down columns is blocked. Shorter columns are
/// read side by side anyway, and fewer get an accumulator each.
const LEAST_FOLDED: [usize; 2] = [17, 9];

/// One of a blocked stage's elements.
pub(crate) struct Role {
    /// Its position in the stage's body.
    pub element: usize,
    pub digits: Digits,
}

impl Role {
    pub(super) fn new(Operand { element, digits }: Operand, elements: &mut Vec<Element>) -> Role {
        elements.push(element);
        Role { element: elements.len() - 1, digits }
    }
}

pub(crate) enum Kernel {
    Product {
        left: Role,
        packed: Option<Rc<Packed>>,
        factors: Factors,
        /// Of integers: the left one and the right.
        zero_points: Vec<Role>,
        tiling: Tiling,
        /// See [`Hints`](lanevm_graph::Hints).
        last_diagonal: Option<i64>,
    },
    /// The terms are the rows of the one operand.
    Columns(RedOp),
    /// Likewise, but the result has a row for each term.
    Scan(RedOp),
}

pub(crate) struct Blocked {
    pub kernel: Kernel,
    /// That of the sums.
    pub ty: Type,
    pub stack: Vec<Dim>,
    /// The rows of the result, the terms of each fold, and the columns.
    pub lengths: [Dim; 3],
    /// The operand that has the terms down it and the columns across, unless it is packed.
    pub right: Option<Role>,
    /// What makes an element of the stage's node from one of the product, unless they are the same.
    pub epilogue: Option<Role>,
}

fn volume(dims: &[Dim]) -> Dim {
    dims.iter().fold(Dim::from(1), |product, dim| product * dim)
}

impl Stager<'_> {
    pub(super) fn blocked(&mut self, node: NodeId, purpose: Purpose) -> Option<Stage> {
        let (mut elements, shape) = (Vec::new(), &self.graph[node].shape);
        let blocked = match self.graph[node].primitive {
            Primitive::Product(_) => self.product(node, purpose.layout(self.graph).is_none(), &mut elements),
            Primitive::Reduce(op, axes) => self.columns(op, self.graph[node].sources[0], axes, &mut elements)?,
            Primitive::Scan(op, axis) if shape[usize::from(axis) + 1..].iter().any(|dim| dim.size() != Some(1)) => {
                let axes = [usize::from(axis)].into_iter().collect();
                let fold = self.columns(op, self.graph[node].sources[0], axes, &mut elements)?;
                let [_, rows, columns] = fold.lengths;
                Blocked { kernel: Kernel::Scan(op), lengths: [rows.clone(), rows, columns], ..fold }
            }
            _ => {
                let product = *self.cuts.epilogues.get(&node)?;
                let epilogue = Some(Role::new(self.epilogue(node, product)?, &mut elements));
                Blocked { epilogue, ..self.product(product, false, &mut elements) }
            }
        };
        let matrices = Matrices { stack: &blocked.stack, sides: [&blocked.lengths[0], &blocked.lengths[2]] };
        let place = self.place_in(matrices, &matrices.plain_digits());
        let result = self.reshaped(&matrices.shape(), shape, &place);
        let looped = |(depth, axis): (usize, usize)| {
            let length = &blocked.stack[axis];
            let own = |&own: &usize| {
                result[own] == Subscript::index(depth) && !joins_next(&result, own) && shape[own] == *length
            };
            StageLoop { length: length.as_ref().clone(), axis: (0..shape.len()).find(own), walk: Walk::Rows }
        };
        let loops: Vec<StageLoop> = matrices.looped().into_iter().enumerate().map(looped).collect();
        Some(Stage::new(
            node,
            purpose,
            Kind::Blocked(blocked.into()),
            loops.len(),
            loops,
            Body::Elements(elements),
            vec![result],
        ))
    }

    /// The steps from an element of `product` to that of `node`, unless a column would have to be divided.
    fn epilogue(&mut self, node: NodeId, product: NodeId) -> Option<Operand> {
        let [left, right] = [0, 1].map(|side| &self.graph[self.graph[product].sources[side]].shape);
        let matrices =
            Matrices { stack: &left[..left.len() - 2], sides: [&left[left.len() - 2], &right[left.len() - 1]] };
        let mut operand = self.operand(node, matrices, false, [true, false])?;
        let sums = operand
            .element
            .steps
            .iter_mut()
            .filter(|step| matches!(step.value, Value::Element(own, _) if own == product));
        (sums.map(|step| step.read = false).count() > 0).then_some(operand)
    }

    /// A fold of adjacent axes, if its loads are contiguous along the axes after those, or else along the one before.
    fn columns(&mut self, op: RedOp, source: NodeId, axes: AxisSet, elements: &mut Vec<Element>) -> Option<Blocked> {
        let shape = &self.graph[source].shape;
        let (first, end) = (axes.iter().next()?, axes.iter().next_back()? + 1);
        let transposed = end == shape.len();
        let across =
            if transposed { (0..first).rfind(|&axis| shape[axis].size() != Some(1))?..first } else { end..shape.len() };
        let stack = &shape[..first.min(across.start)];
        let sides = [volume(&shape[first..end]), volume(&shape[across])];
        let thin = sides.iter().zip(LEAST_FOLDED).any(|(side, least)| side.size().is_some_and(|size| size < least));
        if thin || end - first != axes.iter().count() {
            return None;
        }
        let matrices = Matrices { stack, sides: sides.each_ref() };
        let (operand, depths) = (self.operand(source, matrices, transposed, [false; 2])?, matrices.looped().len() + 2);
        let per_term = |step: &&Step| {
            let Value::Element(_, place) = step.value else { return false };
            let uses =
                |depth| place.iter().any(|&at| self.subscripts.variables(at).any(|own| own == Variable::Index(depth)));
            uses(depths - 2) && uses(depths - 1)
        };
        let is_input = |step: &Step| matches!(step.value, Value::Element(node, _) if matches!(self.graph[node].primitive, Primitive::Input { .. }));
        // Only a whole matrix in memory gains. What another stage makes for each term is better taken as it is made.
        let terms = || operand.element.steps.iter().filter(per_term);
        let streams = terms().any(is_input) && !terms().any(|step| step.read);
        let suits = streams && self.grain([&operand.element], depths) == Some(depths - 1);
        let [rows, columns] = sides;
        suits.then(|| Blocked {
            kernel: Kernel::Columns(op),
            ty: self.graph[source].ty,
            stack: stack.to_vec(),
            lengths: [1.into(), rows, columns],
            right: Some(Role::new(operand, elements)),
            epilogue: None,
        })
    }
}
