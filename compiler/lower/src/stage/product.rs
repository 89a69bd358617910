//! The stage of a product of matrices: loops over the stack, and the steps for one element of each operand.

use super::segments::Region;
use super::{Body, Element, Kind, Purpose, Stage, StageLoop, Stager, Walk};
use crate::place::{ORIGIN, Place, Subscript, Value};
use lanevm_graph::NodeId;

impl Stager<'_> {
    /// The two depths after those of the stack stand for the row and the column, in each of the three matrices.
    pub(super) fn product(&mut self, node: NodeId, purpose: Purpose) -> Stage {
        let graph = self.graph;
        let [left, right] = [0, 1].map(|side| &graph[graph[node].sources[side]].shape);
        let rank = left.len();
        let stack: Vec<usize> = (0..rank - 2).filter(|&axis| left[axis].size() != Some(1)).collect();
        let axes: Vec<usize> = stack.iter().copied().chain(rank - 2..rank).collect();
        let mut place = ORIGIN;
        axes.iter().enumerate().for_each(|(depth, &axis)| place[axis] = Subscript::index(depth));

        let operands = [0, 1].map(|side| self.operand(graph[node].sources[side], &axes, place));
        let transposed = operands.each_ref().map(|operand| self.grain([operand], axes.len()) == Some(stack.len()));
        let matrices = [&left[..rank - 1], &right[rank - 1..]].concat();
        let Ok(result) = self.reshaped(&matrices, &graph[node].shape, &place) else {
            unreachable!("only lengths that depend on data need a division")
        };
        let looped =
            |&axis: &usize| StageLoop { length: left[axis].as_ref().clone(), axis: Some(axis), walk: Walk::Rows };
        Stage {
            node,
            purpose,
            kind: Kind::Product { transposed },
            loops: stack.iter().map(looped).collect(),
            kept: stack.len(),
            body: Body::Elements(operands.into()),
            places: vec![result],
            reads: Vec::new(),
        }
    }

    /// The kernel has loops of its own, which can be neither cut nor split. What would need that becomes a stage.
    fn operand(&mut self, source: NodeId, axes: &[usize], place: Place) -> Element {
        let shape = &self.graph[source].shape;
        let element = |stager: &mut Stager| {
            let (steps, results) = stager.steps(&[Value::Element(source, place)])?;
            Ok(vec![Element { place, steps, results }])
        };
        loop {
            self.region = Region::new(axes.iter().map(|&axis| (shape[axis].as_ref().clone(), false)), u32::MAX);
            let mut body = self.segments(0, &element).ok();
            while let Some(Body::Loop(segments)) = body {
                body = segments.into_iter().next().map(|only| only.body);
            }
            let divides = |found: &Element| found.steps.iter().any(|step| matches!(step.value, Value::Divided(..)));
            match body {
                Some(Body::Elements(mut found)) if !divides(&found[0]) => return found.remove(0),
                _ => self.cuts.is_stage[source.index()] = true,
            }
        }
    }
}
