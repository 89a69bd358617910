//! Chooses how a product reads its operands: where they lie, through copies, or from panels that are made now.

use super::blocked::{Blocked, Kernel, Role};
use super::operand::{Matrices, Operand};
use super::packed::codes;
use super::{Element, Stager};
use crate::place::{Linear, Variable};
use crate::table::Panel;
use lanevm_graph::{Dim, Formula, NodeId, Primitive};
use lanevm_kernels::{Factors, Integers, Right, Tiling};

/// The most elements from one term of a left operand to the next, for which it is still read where it lies.
const NEAR: i128 = 4;

/// With more terms, where they are fixed, a pass of the results through a buffer takes under 1% of the time.
const MOST_STORED_TERMS: usize = 128;

/// The shortest constant loop that gets lanes.
const LEAST_MASKED: usize = 4;

/// The elements from one iteration of the loop at `depth` to the next, if that is a number.
pub(super) fn stride(position: &Linear, depth: usize) -> Option<i128> {
    position.terms.iter().find(|term| term.0 == Variable::Index(depth)).map_or(Some(0), |term| term.1.as_constant())
}

impl Stager<'_> {
    /// The kernel for `node`, whose operands' steps are added to `elements`. It `is_plain` if its elements are stored as
    /// they are, side by side.
    pub(super) fn product(&mut self, node: NodeId, is_plain: bool, elements: &mut Vec<Element>) -> Blocked {
        let (graph, target) = (self.graph, self.panels.target);
        let Primitive::Product(hints) = graph[node].primitive else { unreachable!("it is a product") };
        let (ty, sources) = (graph[node].ty, [0, 1].map(|side| graph[node].sources[side]));
        let [left, right] = sources.map(|source| {
            let (stack, sides) = graph[source].shape.split_at(graph[source].shape.len() - 2);
            Matrices { stack, sides: [&sides[0], &sides[1]] }
        });
        let (stack, first) = (left.stack.to_vec(), left.looped().len());
        let lengths = [left.sides[0], left.sides[1], right.sides[1]].map(Clone::clone);
        let width = lanevm_kernels::panel_width(&target, ty, hints.narrow);
        let (factors, packed) = match &graph[sources[1]].primitive {
            Primitive::Weights(weights) => {
                (Factors::Codes(codes(weights)), Some(self.packed_weights(sources[1], weights, width)))
            }
            _ if ty.is_float() => (Factors::Floats, self.packed(sources[1], right, Panel::plain(width))),
            _ => {
                let own = Integers::new(&target, sources.map(|source| graph[source].ty));
                let panel = Panel { width, group: own.group as usize, inverts: own.stored()[1] != own.types[1] };
                (Factors::Integers(own), self.packed(sources[1], right, panel))
            }
        };
        let are_floats = matches!(factors, Factors::Floats);
        let (left, transposed) = self.left(sources[0], left, !matches!(factors, Factors::Codes(_)));
        let right = packed
            .is_none()
            .then(|| self.staged_until(sources[1], |this| this.operand(sources[1], right, false, [true, false])));
        let symmetric =
            hints.large_square && right.as_ref().is_some_and(|right| self.are_transposes(&left, right, first));
        let is_short = lengths[1].size().is_none_or(|terms| terms <= MOST_STORED_TERMS);
        // Fewer columns get no lanes of their own, and lengths from data would have each tile test its range.
        let may_mask = target.masked_access
            && are_floats
            && lengths[2].size().is_none_or(|columns| columns >= LEAST_MASKED)
            && !lengths.iter().any(|length| length.as_ref().depends_on_data());
        let tiling = Tiling {
            copies_left: transposed && !hints.thin_left,
            right: right
                .as_ref()
                .map_or(Right::Packed, |right| self.reading(right, first, may_mask && hints.thin_right)),
            width: width as i64,
            has_spare_registers: target.avx512,
            streams_one_row: !hints.several_rows,
            stores_tiles: may_mask
                && (is_plain || symmetric)
                && is_short
                && packed.as_ref().is_none_or(|packed| packed.elements.ty == ty),
            symmetric,
        };
        let (left, right) = (Role::new(left, elements), right.map(|right| Role::new(right, elements)));
        let one = Dim::from(1);
        let zero_point = |&source: &NodeId| {
            let number = Matrices { stack: &[], sides: [&one; 2] };
            Role::new(self.staged_until(source, |this| this.operand(source, number, false, [false; 2])), elements)
        };
        let zero_points = graph[node].sources[2..].iter().map(zero_point).collect();
        let kernel = Kernel::Product { left, packed, factors, zero_points, tiling, last_diagonal: hints.last_diagonal };
        Blocked { kernel, ty, stack, lengths, right, epilogue: None }
    }

    /// How a right operand is read, whose digits start at the depth `first`.
    fn reading(&self, right: &Operand, first: usize, may_stay: bool) -> Right {
        let depths = first + right.digits[0].len() + right.digits[1].len();
        if self.grain([&right.element], depths).is_some_and(|depth| depth + 1 < depths) {
            return Right::Columns;
        }
        let has_plain_rows = self.loaded(&right.element).is_some_and(|(node, place, conversions)| {
            conversions == 0
                && depths == first + 2
                && stride(&self.position(node, &place), first + 1) == Some(1)
                && self.layouts.get(&node).is_none_or(|layout| layout.is_unit)
        });
        if may_stay && has_plain_rows { Right::InPlace } else { Right::Rows }
    }

    /// Whether one operand is the other's transpose. The digits of both start at the depth `first`.
    fn are_transposes(&self, left: &Operand, right: &Operand, first: usize) -> bool {
        let lay_out = |operand: &Operand, [side, term]: [usize; 2]| {
            let is_matrix = operand.digits.iter().all(|digits| digits.len() == 1);
            let (node, place, _) = self.loaded(&operand.element).filter(|loaded| is_matrix && loaded.2 <= 1)?;
            let Linear { offset, mut terms } = self.position(node, &place);
            let mut step =
                |depth| terms.iter().position(|own| own.0 == Variable::Index(depth)).map(|at| terms.remove(at).1);
            let steps = [step(side), step(term)];
            Some((node, offset, steps, terms))
        };
        lay_out(left, [first, first + 1]).is_some_and(|left| Some(left) == lay_out(right, [first + 1, first]))
    }

    /// What `attempt` gives, if need be once `source` is a stage.
    fn staged_until(&mut self, source: NodeId, attempt: impl Fn(&mut Self) -> Option<Operand>) -> Operand {
        attempt(self).unwrap_or_else(|| {
            self.cuts.is_stage[source.index()] = true;
            attempt(self).expect("a stage is read at any place")
        })
    }

    /// Also says whether the operand's columns are contiguous. Its terms get one digit, unless they are `divisible`.
    fn left(&mut self, source: NodeId, matrices: Matrices, divisible: bool) -> (Operand, bool) {
        let graph = self.graph;
        let attempt = |this: &mut Self| this.operand(source, matrices, false, [true, divisible]);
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
}
