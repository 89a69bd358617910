//! The stages that a blocked kernel computes: loops over a stack of matrices, and the steps for one element of each.
//!
//! The two depths after those of the stack stand for the row and the column, in each operand and in the result.

use super::segments::Region;
use super::{Body, Element, Kernel, Kind, Purpose, Stage, StageLoop, Stager, Step, Walk};
use crate::place::{ORIGIN, Place, Subscript, Value, Variable};
use lanevm_graph::{AxisSet, Dim, Formula, NodeId, Primitive};
use lanevm_isa::RedOp;

/// The fewest rows and columns, where they are fixed, for which a fold down columns is blocked. Shorter columns are
/// read side by side anyway, and fewer get an accumulator each.
const LEAST_FOLDED: [usize; 2] = [17, 9];

struct Choice {
    kernel: Kernel,
    operands: Vec<Element>,
    stack: Vec<Dim>,
    /// The rows of the result, the terms of each fold, and the columns.
    lengths: [Dim; 3],
}

fn volume(dims: &[Dim]) -> Dim {
    dims.iter().fold(Dim::from(1), |product, dim| product * dim)
}

/// The axes of a stack of matrices that get an index, and the place that has those.
fn indexed(matrices: &[Dim]) -> (Vec<usize>, Place) {
    let has_index = |&axis: &usize| axis + 2 >= matrices.len() || matrices[axis].size() != Some(1);
    let (axes, mut place): (Vec<usize>, Place) = ((0..matrices.len()).filter(has_index).collect(), ORIGIN);
    axes.iter().enumerate().for_each(|(depth, &axis)| place[axis] = Subscript::index(depth));
    (axes, place)
}

impl Stager<'_> {
    pub(super) fn blocked(&mut self, node: NodeId, purpose: Purpose) -> Option<Stage> {
        let Choice { kernel, operands, stack, lengths } = match self.graph[node].primitive {
            Primitive::Product => self.product(node),
            Primitive::Reduce(op, axes) => self.columns(op, self.graph[node].sources[0], axes)?,
            _ => return None,
        };
        let matrices = [&stack[..], &[lengths[0].clone(), lengths[2].clone()]].concat();
        let (axes, mut place) = indexed(&matrices);
        if lengths[0].size() == Some(1) {
            place[stack.len()] = Subscript::ZERO;
        }
        let Ok(result) = self.reshaped(&matrices, &self.graph[node].shape, &place) else {
            unreachable!("only lengths that depend on data need a division")
        };
        let looped =
            |&axis: &usize| StageLoop { length: stack[axis].as_ref().clone(), axis: Some(axis), walk: Walk::Rows };
        let loops: Vec<StageLoop> = axes[..axes.len() - 2].iter().map(looped).collect();
        let kind = Kind::Blocked(kernel, lengths.map(|length| Formula::clone(length.as_ref())));
        let body = Body::Elements(operands);
        Some(Stage { node, purpose, kind, kept: loops.len(), loops, body, places: vec![result], reads: Vec::new() })
    }

    fn product(&mut self, node: NodeId) -> Choice {
        let graph = self.graph;
        let sources = [0, 1].map(|side| graph[node].sources[side]);
        let operands = sources.map(|source| {
            loop {
                match self.operand(source, &graph[source].shape, false) {
                    Some(found) => break found,
                    None => self.cuts.is_stage[source.index()] = true,
                }
            }
        });
        let [left, right] = sources.map(|source| &graph[source].shape[..]);
        let (stack, depths) = (left.len() - 2, indexed(left).0.len());
        let transposed = operands.each_ref().map(|operand| self.grain([operand], depths) == Some(depths - 2));
        let lengths = [&left[stack], &left[stack + 1], &right[stack + 1]].map(Dim::clone);
        Choice {
            kernel: Kernel::Product(transposed),
            operands: operands.into(),
            stack: left[..stack].to_vec(),
            lengths,
        }
    }

    /// A fold of adjacent axes, if its loads are contiguous along the axes after those, or else along the one before.
    fn columns(&mut self, op: RedOp, source: NodeId, axes: AxisSet) -> Option<Choice> {
        let shape = &self.graph[source].shape;
        let (first, end) = (axes.iter().next()?, axes.iter().next_back()? + 1);
        let transposed = end == shape.len();
        let across =
            if transposed { (0..first).rfind(|&axis| shape[axis].size() != Some(1))?..first } else { end..shape.len() };
        let stack = &shape[..first.min(across.start)];
        let sides = [volume(&shape[first..end]), volume(&shape[across])];
        let thin = sides.iter().zip(LEAST_FOLDED).any(|(side, least)| side.size().is_some_and(|size| size < least));
        let from_data = shape.iter().any(|dim| !dim.as_ref().counts().is_empty());
        if thin || from_data || end - first != axes.iter().count() {
            return None;
        }
        let matrices = [stack, &sides].concat();
        let (operand, depths) = (self.operand(source, &matrices, transposed)?, indexed(&matrices).0.len());
        let per_term = |step: &&Step| {
            let Value::Element(_, place) = step.value else { return false };
            let uses =
                |depth| place.iter().any(|&at| self.subscripts.variables(at).any(|own| own == Variable::Index(depth)));
            uses(depths - 2) && uses(depths - 1)
        };
        let is_input = |step: &Step| matches!(step.value, Value::Element(node, _) if matches!(self.graph[node].primitive, Primitive::Input { .. }));
        // Only a whole matrix in memory gains. What another stage makes for each term is better taken as it is made.
        let terms = || operand.steps.iter().filter(per_term);
        let streams = terms().any(is_input) && !terms().any(|step| step.read);
        let suits = streams && self.grain([&operand], depths) == Some(depths - 1);
        let [rows, columns] = sides;
        suits.then(|| Choice {
            kernel: Kernel::Columns(op),
            operands: vec![operand],
            stack: stack.to_vec(),
            lengths: [1.into(), rows, columns],
        })
    }

    /// An element of `source` under the shape `matrices`, or under that of their transposes. `None` if that takes a
    /// division, since a kernel's loops can be neither split nor cut.
    fn operand(&mut self, source: NodeId, matrices: &[Dim], transposed: bool) -> Option<Element> {
        let (axes, mut place) = indexed(matrices);
        self.region = Region::new(axes.iter().map(|&axis| (matrices[axis].as_ref().clone(), false)), u32::MAX);
        let (shape, mut matrices, last) = (&self.graph[source].shape, matrices.to_vec(), matrices.len() - 1);
        if transposed {
            matrices.swap(last - 1, last);
            place.swap(last - 1, last);
        }
        let place = if matrices == shape[..] { place } else { self.reshaped(&matrices, shape, &place).ok()? };
        let element = |stager: &mut Stager| {
            let (steps, results) = stager.steps(&[Value::Element(source, place)])?;
            Ok(vec![Element { place, steps, results }])
        };
        let mut body = self.segments(0, &element).ok()?;
        loop {
            match body {
                Body::Loop(segments) => body = segments.into_iter().next()?.body,
                Body::Elements(mut found) => {
                    return found
                        .pop()
                        .filter(|only| !only.steps.iter().any(|step| matches!(step.value, Value::Divided(..))));
                }
            }
        }
    }
}
