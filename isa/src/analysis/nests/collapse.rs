//! Merges a `LOOP.PAR` with the one directly inside it, where together they walk memory in a straight line.

use super::Nests;
use crate::{Access, Buf, BufferKind, Loop, Reg, RegisterKind, Size, SizeOp, Stmt, StmtKind, Target, Type, walk};
use rustc_hash::FxHashMap;

impl Nests<'_> {
    /// The length of the merged loop, if the two indices are only ever used as neighbouring subscripts.
    pub(super) fn merged_size(&self, outer: Reg, inner: &Loop) -> Option<Size> {
        let (mut size, mut possible) = (None, true);
        walk(&inner.body, &mut |stmt| {
            let uses = stmt.reads().filter(|&reg| reg == outer || reg == inner.index).count();
            if let StmtKind::Reduce { op, target: Target::Reg(reg), .. } = stmt.kind {
                // Each loop folds floats in an order of its own.
                possible &= reg > inner.index || !op.is_ordered(self.code[reg].ty);
            }
            match stmt.access().and_then(|access| Some((access, pair_axis(access, outer, inner.index)?))) {
                Some((access, axis)) if uses == 2 && self.is_whole(access) => {
                    let shape = &self.code[access.buf].shape;
                    size = Some(Size::binary(SizeOp::Mul, shape[axis].clone(), shape[axis + 1].clone()));
                }
                _ => possible &= uses == 0,
            }
        });
        size.filter(|_| possible)
    }

    pub(super) fn merge(&mut self, outer: &mut Loop, size: Size) {
        let Some(Stmt { kind: StmtKind::Loop(inner), .. }) = outer.body.pop() else { return };
        let range = self.ranges[&outer.index].clone() * &self.ranges[&inner.index];
        self.ranges.insert(outer.index, range);
        let length = self.code.add_register("collapsed", Type::I64, RegisterKind::Size(size));
        (outer.hi, outer.body) = (length.into(), inner.body);
        self.redirect(&mut outer.body, [outer.index, inner.index, length], &mut FxHashMap::default());
    }

    fn redirect(&mut self, block: &mut [Stmt], regs: [Reg; 3], views: &mut FxHashMap<(Buf, usize), Buf>) {
        let [outer, inner, length] = regs;
        for stmt in block {
            stmt.blocks_mut().for_each(|block| self.redirect(block, regs, views));
            let Some(access) = stmt.access_mut() else { continue };
            let Some(axis) = pair_axis(access, outer, inner) else { continue };
            let of = access.buf;
            access.subscripts.remove(axis + 1);
            access.buf = *views.entry((of, axis)).or_insert_with(|| {
                let (buffer, mut polys) = (self.code[of].clone(), self.shapes[of.0 as usize].clone());
                let mut shape = buffer.shape;
                shape.splice(axis..axis + 2, [length.into()]);
                polys.splice(axis..axis + 2, [self.ranges[&outer].clone()]);
                self.shapes.push(polys);
                self.code.add_buffer(buffer.name, buffer.ty, shape, BufferKind::View { of, offset: 0.into() })
            });
        }
    }
}

fn pair_axis(access: &Access, outer: Reg, inner: Reg) -> Option<usize> {
    access.subscripts.windows(2).position(|pair| pair[0].as_reg() == Some(outer) && pair[1].as_reg() == Some(inner))
}
