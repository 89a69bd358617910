//! Writes a product of matrices: the kernel's loops, around the steps of each operand.

use super::{Emitter, OpenLoop};
use crate::stage::{Element, StageId};
use lanevm_graph::Formula;
use lanevm_isa::{Builder, Operand, Reg};
use lanevm_kernels::{Matrices, matmul};

struct Operands<'a, 'p> {
    emitter: &'a mut Emitter<'p>,
    id: StageId,
    elements: [&'a Element; 2],
    /// The rows, the terms of each sum, and the columns.
    lengths: [&'a Formula; 3],
}

impl Emitter<'_> {
    pub(super) fn product(&mut self, b: &mut Builder, id: StageId, transposed: [bool; 2]) {
        let (graph, stage) = (self.plan.graph, &self.plan.stages[id]);
        let (node, elements) = (&graph[stage.node], stage.elements());
        let [left, right] = [0, 1].map(|side| &graph[node.sources[side]].shape);
        let lengths = [&left[left.len() - 2], &left[left.len() - 1], &right[right.len() - 1]].map(AsRef::as_ref);
        let sizes = lengths.map(|length| self.sizes.register(b, length));
        self.apart(b, |emitter, b| {
            matmul(
                b,
                node.ty,
                sizes,
                transposed,
                &mut Operands { emitter, id, elements: [elements[0], elements[1]], lengths },
            );
        });
    }
}

impl Operands<'_, '_> {
    /// What `write` gives at a row and a column, each of which comes with the number of its length.
    fn at<R>(&mut self, indices: [(Reg, usize); 2], write: impl FnOnce(&mut Emitter) -> R) -> R {
        let (emitter, lengths) = (&mut *self.emitter, self.lengths);
        let depth = emitter.open.len();
        emitter.open.extend(indices.map(|(index, axis)| OpenLoop { index: Some(index), end: lengths[axis].clone() }));
        emitter.known.clear();
        let result = write(emitter);
        emitter.open.truncate(depth);
        result
    }

    fn element(&mut self, b: &mut Builder, side: usize, row: Reg, column: Reg) -> Operand {
        let (id, element) = (self.id, self.elements[side]);
        self.at([(row, side), (column, side + 1)], |emitter| emitter.steps(b, id, &element.steps)[element.results[0]])
    }
}

impl Matrices for Operands<'_, '_> {
    fn left(&mut self, b: &mut Builder, row: Reg, term: Reg) -> Operand {
        self.element(b, 0, row, term)
    }

    fn right(&mut self, b: &mut Builder, term: Reg, column: Reg) -> Operand {
        self.element(b, 1, term, column)
    }

    fn result(&mut self, b: &mut Builder, row: Reg, column: Reg, value: Reg) {
        let id = self.id;
        self.at([(row, 0), (column, 2)], |emitter| {
            emitter.store(b, id, &emitter.plan.stages[id].places[0], value.into())
        });
    }
}
