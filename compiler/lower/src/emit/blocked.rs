//! Writes a blocked kernel's loops, around the steps of its operands.

use super::{Emitter, OpenLoop};
use crate::stage::{Kernel, StageId};
use lanevm_graph::Formula;
use lanevm_isa::{Builder, Operand, Reg};
use lanevm_kernels::{Matrices, fold_columns, matmul};

struct Operands<'a, 'p> {
    emitter: &'a mut Emitter<'p>,
    id: StageId,
    /// The rows, the terms of each fold, and the columns.
    lengths: &'a [Formula; 3],
}

impl Emitter<'_> {
    pub(super) fn blocked(&mut self, b: &mut Builder, id: StageId, kernel: Kernel, lengths: &[Formula; 3]) {
        let ty = self.plan.graph[self.plan.stages[id].node].ty;
        self.apart(b, |emitter, b| {
            let mut size = |axis: usize| emitter.sizes.register(b, &lengths[axis]);
            match kernel {
                Kernel::Product(transposed) => {
                    let sizes = [size(0), size(1), size(2)];
                    matmul(b, ty, sizes, transposed, &mut Operands { emitter, id, lengths });
                }
                Kernel::Columns(op) => {
                    let sizes = [size(1), size(2)];
                    fold_columns(b, op, ty, sizes, &mut Operands { emitter, id, lengths });
                }
            }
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
}

impl Matrices for Operands<'_, '_> {
    fn element(&mut self, b: &mut Builder, operand: usize, row: Reg, column: Reg) -> Operand {
        let (id, elements) = (self.id, self.emitter.plan.stages[self.id].elements());
        // The last operand has the terms down it, and the columns across.
        let (element, first) = (elements[operand], usize::from(operand + 1 == elements.len()));
        self.at([(row, first), (column, first + 1)], |emitter| emitter.steps(b, id, &element.steps)[element.results[0]])
    }

    fn result(&mut self, b: &mut Builder, row: Reg, column: Reg, value: Reg) {
        let (id, stage) = (self.id, &self.emitter.plan.stages[self.id]);
        self.at([(row, 0), (column, 2)], |emitter| emitter.store(b, id, &stage.places[0], value.into()));
    }
}
