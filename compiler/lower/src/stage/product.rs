//! Chooses how a product reads its operands: where they lie, through copies, or from panels that are made now.

use super::blocked::{Blocked, Kernel, Role};
use super::operand::{Matrices, Operand};
use super::{Element, Stager};
use crate::place::{Linear, Variable};
use crate::table;
use lanevm_graph::{Formula, NodeId, Primitive};
use lanevm_isa::{Data, MAX_RANK, Type};
use lanevm_kernels::Right;
use std::rc::Rc;

/// The most elements from one term of a left operand to the next, for which it is still read where it lies.
const NEAR: i128 = 4;

/// How many times over the views of one table are packed. Any further view is read as an input would be.
const MAX_PACKINGS: usize = 8;

/// A constant right operand in panels.
pub(crate) struct Packed {
    pub data: Data,
    pub ty: Type,
    /// The lengths of the stack's axes along which it changes, then the panels, the terms and the lanes.
    pub shape: Vec<usize>,
    /// The depths of those axes' loops.
    pub depths: Vec<usize>,
}

/// The elements from one iteration of the loop at `depth` to the next, if that is a number.
fn stride(position: &Linear, depth: usize) -> Option<i128> {
    position.terms.iter().find(|term| term.0 == Variable::Index(depth)).map_or(Some(0), |term| term.1.as_constant())
}

impl Stager<'_> {
    /// The kernel for `node`, whose operands' steps are added to `elements`.
    pub(super) fn product(&mut self, node: NodeId, elements: &mut Vec<Element>) -> Blocked {
        let graph = self.graph;
        let sources = [0, 1].map(|side| graph[node].sources[side]);
        let [left, right] = sources.map(|source| {
            let (stack, sides) = graph[source].shape.split_at(graph[source].shape.len() - 2);
            Matrices { stack, sides: [&sides[0], &sides[1]] }
        });
        let lengths = [left.sides[0], left.sides[1], right.sides[1]].map(Clone::clone);
        let (operand, transposed) = self.left(sources[0], left);
        let left = Role::new(operand, elements);
        let width = lanevm_kernels::panel_width(&self.panels.target, graph[node].ty, right.sides[1].size());
        let packed = self.packed(sources[1], right, width);
        let (right, read) = match &packed {
            Some(_) => (None, Right::Packed),
            None => {
                let operand =
                    self.staged_until(sources[1], |this| this.operand(sources[1], right, false, [true, false]));
                let depths = right.looped().len() + operand.digits[0].len() + operand.digits[1].len();
                let by_columns = self.grain([&operand.element], depths).is_some_and(|depth| depth + 1 < depths);
                (Some(Role::new(operand, elements)), if by_columns { Right::Columns } else { Right::Rows })
            }
        };
        let (ty, stack) = (graph[node].ty, graph[sources[0]].shape[..graph[sources[0]].shape.len() - 2].to_vec());
        Blocked {
            kernel: Kernel::Product { left, transposed, read, packed, width },
            ty,
            stack,
            lengths,
            right,
            epilogue: None,
        }
    }

    /// What `attempt` gives, if need be once `source` is a stage.
    fn staged_until(&mut self, source: NodeId, attempt: impl Fn(&mut Self) -> Option<Operand>) -> Operand {
        attempt(self).unwrap_or_else(|| {
            self.cuts.is_stage[source.index()] = true;
            attempt(self).expect("a stage is read at any place")
        })
    }

    /// Also says whether the operand's columns are contiguous.
    fn left(&mut self, source: NodeId, matrices: Matrices) -> (Operand, bool) {
        let graph = self.graph;
        let attempt = |this: &mut Self| this.operand(source, matrices, false, [true, true]);
        let operand = self.staged_until(source, attempt);
        let Some((node, place, _)) = self.loaded(&operand.element) else { return (operand, false) };
        let (position, first) = (self.position(node, &place), matrices.looped().len());
        let [rows, terms] = operand.digits.each_ref().map(Vec::len);
        if rows == 0 || stride(&position, first + rows + terms - 1).is_some_and(|stride| stride.abs() <= NEAR) {
            return (operand, false);
        } else if [rows, terms] == [1, 1] && stride(&position, first) == Some(1) {
            return (operand, true);
        }
        // A copy of overlapping windows would be many times their array's size.
        let volume = |id: NodeId| Formula::product(graph[id].shape.iter().map(AsRef::as_ref));
        if volume(node) != volume(source) {
            return (operand, false);
        }
        self.cuts.is_stage[source.index()] = true;
        (self.staged_until(source, attempt), false)
    }

    /// The panels of `source`, if it is a table behind views and one widening at most.
    fn packed(&mut self, source: NodeId, matrices: Matrices, width: usize) -> Option<Rc<Packed>> {
        if let Some(known) = self.panels.packed.get(&source) {
            return Some(known.clone());
        }
        let (graph, mut behind) = (self.graph, source);
        while matches!(
            graph[behind].primitive,
            Primitive::View(_) | Primitive::Reshape | Primitive::Map(lanevm_isa::Op::Cvt)
        ) && self.budget.spend(1)
        {
            behind = graph[behind].sources[0];
        }
        let Primitive::Array(data) = &graph[behind].primitive else { return None };
        let Operand { element, digits } = self.operand(source, matrices, false, [true, true])?;
        let (_, place, _) =
            self.loaded(&element).filter(|&(node, _, conversions)| node == behind && conversions <= 1)?;
        let (position, ty, looped) = (self.position(behind, &place), graph[behind].ty, matrices.looped());
        let axis = |depth: usize, length: &Formula| {
            Some((usize::try_from(length.as_constant()?).ok()?, stride(&position, depth)? as i64))
        };
        let depths: Vec<usize> = (0..looped.len()).filter(|&depth| stride(&position, depth) != Some(0)).collect();
        let stack = depths.iter().map(|&depth| axis(depth, matrices.stack[looped[depth]].as_ref()));
        let (stack, mut next) = (stack.collect::<Option<Vec<_>>>()?, looped.len()..);
        let mut side = |lengths: &[Formula]| {
            lengths.iter().zip(&mut next).map(|(length, depth)| axis(depth, length)).collect::<Option<Vec<_>>>()
        };
        let (terms, columns) = (side(&digits[0])?, side(&digits[1])?);

        // A broadcast stays one, since the program would grow with it. An empty view may start anywhere.
        let count =
            stack.iter().chain(&terms).chain(&columns).try_fold(1_usize, |count, axis| count.checked_mul(axis.0))?;
        let suits = (1..=data.size() / ty.bytes()).contains(&count) && ty.bytes() <= graph[source].ty.bytes();
        let start = position.offset.as_constant().filter(|_| suits && stack.len() + 3 <= MAX_RANK)? as i64;
        let packed_from = self.panels.packed_from.entry(behind).or_default();
        *packed_from = Some(*packed_from + count).filter(|&all| all / MAX_PACKINGS <= data.size() / ty.bytes())?;
        let length = |axes: &[(usize, i64)]| axes.iter().map(|axis| axis.0).product::<usize>();
        let shape =
            stack.iter().map(|axis| axis.0).chain([length(&columns).div_ceil(width), length(&terms), width]).collect();
        let packed =
            Rc::new(Packed { data: table::panels(data, ty, width, start, [stack, terms, columns]), ty, shape, depths });
        Some(self.panels.packed.entry(source).or_insert(packed).clone())
    }
}
