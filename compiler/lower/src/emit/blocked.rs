//! Writes a blocked kernel's loops, around the steps of its operands.

use super::tidy::tidy;
use super::{Emitter, OpenLoop};
use crate::stage::{Blocked, Kernel, Role, StageId};
use lanevm_graph::Formula;
use lanevm_isa::{BufferKind, Builder, Index, Op, Operand, Reg, Scalar, Size, Type};
use lanevm_kernels::{Factors, Length, Matrices, Needed, Product, Table, digits, fold_columns, matmul, scan_columns};

struct Operands<'a, 'p> {
    emitter: &'a mut Emitter<'p>,
    id: StageId,
    blocked: &'a Blocked,
}

impl Emitter<'_> {
    pub(super) fn length(&mut self, b: &mut Builder, formula: &Formula) -> Length {
        match self.sizes.operand(b, formula) {
            Operand::Reg(reg) => Length::Launch(reg),
            Operand::Literal(value) => Length::Fixed(value.bits() as i64),
        }
    }

    fn lengths(&mut self, b: &mut Builder, formulas: &[Formula]) -> Vec<Length> {
        formulas.iter().map(|formula| self.length(b, formula)).collect()
    }

    /// The diagonal `last` of the matrices along the stack's last axis, one above the other, as one of the present matrix.
    fn diagonal(&mut self, b: &mut Builder, blocked: &Blocked, last: i64) -> Reg {
        let looped = blocked.stack.last().filter(|length| length.size() != Some(1));
        let number =
            looped.and_then(|_| self.open.last()?.index).map_or(Scalar::from_bits(Type::I64, 0).into(), Operand::from);
        let rows = self.sizes.operand(b, blocked.lengths[0].as_ref());
        let above = b.compute("above", Op::Mul, &[number, rows]);
        b.compute("diagonal", Op::Add, &[above.into(), Scalar::from_i64(Type::I64, last).into()])
    }

    pub(super) fn blocked(&mut self, b: &mut Builder, id: StageId, blocked: &Blocked) {
        blocked.lengths.iter().for_each(|length| self.sizes.limit(b, length.as_ref()));
        self.apart(b, |emitter, b| {
            let (ty, columns) = (blocked.ty, emitter.length(b, blocked.lengths[2].as_ref()));
            match blocked.kernel {
                Kernel::Product { ref left, mut factors, ref zero_points, tiling, last_diagonal, .. } => {
                    let [rows, terms] = left.digits.each_ref().map(|side| emitter.lengths(b, side));
                    let needed =
                        last_diagonal.map_or(Needed::All, |last| Needed::UpTo(emitter.diagonal(b, blocked, last)));
                    let (mut operands, first) = (Operands { emitter, id, blocked }, b.draft().registers.len());
                    if let Factors::Integers(integers) = &mut factors {
                        integers.zero_points = [0, 1].map(|side| operands.element(b, &zero_points[side], &[]));
                    }
                    matmul(b, &Product { ty, factors, rows, terms, columns, tiling, needed }, &mut operands);
                    tidy(b.draft_mut(), first);
                }
                Kernel::Scan(op) => {
                    let rows = emitter.length(b, blocked.lengths[1].as_ref());
                    scan_columns(b, op, ty, [rows, columns], &mut Operands { emitter, id, blocked });
                }
                Kernel::Columns(op) => {
                    let rows = emitter.length(b, blocked.lengths[1].as_ref());
                    fold_columns(b, op, ty, [rows, columns], &mut Operands { emitter, id, blocked });
                }
            }
        });
    }
}

impl Operands<'_, '_> {
    /// What `write` gives, inside loops that have these indices and lengths.
    fn at<'f, R>(
        &mut self,
        indices: impl Iterator<Item = (Reg, &'f Formula)>,
        write: impl FnOnce(&mut Emitter) -> R,
    ) -> R {
        let (depth, emitter) = (self.emitter.open.len(), &mut *self.emitter);
        emitter.open.extend(indices.map(|(index, end)| OpenLoop { index: Some(index), end: end.clone() }));
        emitter.known.clear();
        let result = write(emitter);
        emitter.open.truncate(depth);
        result
    }

    /// The element of `role` that has the digits `indices`.
    fn element(&mut self, b: &mut Builder, role: &Role, indices: &[Reg]) -> Operand {
        let (id, element) = (self.id, self.emitter.plan.stages[self.id].elements()[role.element]);
        let indices = indices.iter().copied().zip(role.digits.iter().flatten());
        let values = self.at(indices, |emitter| emitter.steps(b, id, &element.steps));
        values.map_or(Scalar::from_bits(self.blocked.ty, 0).into(), |values| values[element.results[0]])
    }

    /// The element of `role` at a row and a column.
    fn element_at(&mut self, b: &mut Builder, role: &Role, place: [Reg; 2]) -> Operand {
        let mut indices = Vec::new();
        for (position, side) in place.into_iter().zip(&role.digits) {
            let lengths = self.emitter.lengths(b, side);
            indices.extend(digits(b, position, &lengths));
        }
        self.element(b, role, &indices)
    }
}

impl Matrices for Operands<'_, '_> {
    fn left(&mut self, b: &mut Builder, row: &[Reg], term: &[Reg]) -> Operand {
        let Kernel::Product { left, .. } = &self.blocked.kernel else {
            unreachable!("only a product has two operands")
        };
        self.element(b, left, &[row, term].concat())
    }

    fn right(&mut self, b: &mut Builder, term: Reg, column: Reg) -> Operand {
        self.element_at(b, self.blocked.right.as_ref().expect("it is not packed"), [term, column])
    }

    fn packed(&mut self, b: &mut Builder, table: Table, subscripts: [Index; 3]) -> Reg {
        let Kernel::Product { packed: Some(packed), .. } = &self.blocked.kernel else { unreachable!("it is packed") };
        let own = packed.table(table);
        let key = (own.data.bytes().as_ptr().addr(), own.ty);
        let table = *self.emitter.panels.entry(key).or_insert_with(|| {
            let shape = own.shape.iter().map(|&length| Size::from(length as i64)).collect();
            b.buffer("packed", own.ty, shape, BufferKind::Const(own.data.clone()))
        });
        let stack = packed.depths.iter().filter_map(|&depth| self.emitter.open[depth].index).map(Index::from);
        b.load("right", table, stack.chain(subscripts))
    }

    fn result(&mut self, b: &mut Builder, row: Reg, column: Reg, sum: Reg) {
        let (id, blocked, place) = (self.id, self.blocked, &self.emitter.plan.stages[self.id].places[0]);
        self.emitter.sum = Some(sum);
        let value =
            blocked.epilogue.as_ref().map_or(sum.into(), |epilogue| self.element_at(b, epilogue, [row, column]));
        let sides = [(row, &blocked.lengths[0]), (column, &blocked.lengths[2])].into_iter();
        let long = sides.filter(|side| side.1.size() != Some(1)).map(|(index, length)| (index, length.as_ref()));
        self.at(long, |emitter| emitter.store(b, id, place, value));
    }
}
