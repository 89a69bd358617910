//! Merges a `LOOP.PAR` with the one directly inside it, where together they walk memory in a straight line.

use super::symbolic::{Poly, Symbols};
use crate::{Access, Buf, BufferKind, Draft, Loop, Reg, RegisterKind, Size, SizeOp, Stmt, StmtId, StmtKind, Target};
use crate::{Type, walk};
use rustc_hash::FxHashMap;

/// Collapses every such pair, and returns each as `(outer, inner)`. The merged loop keeps the outer one's identity.
pub(super) fn collapse(code: &mut Draft) -> Vec<(StmtId, StmtId)> {
    let mut nested = false;
    walk(&code.body, &mut |stmt| nested |= stmt.as_loop().and_then(only_child).is_some());
    if !nested {
        return Vec::new();
    }
    let symbols = Symbols::trace(code, false);
    let mut body = std::mem::take(&mut code.body);
    let shapes = symbols.shapes.clone();
    let mut pass = Collapse { code, symbols, shapes, ranges: FxHashMap::default(), merged: Vec::new() };
    pass.block(&mut body);
    pass.code.body = body;
    pass.merged
}

fn only_child(outer: &Loop) -> Option<(StmtId, &Loop)> {
    let [only] = &outer.body[..] else { return None };
    only.as_loop().filter(|inner| inner.parallel && outer.parallel).map(|inner| (only.id, inner))
}

struct Collapse<'a> {
    code: &'a mut Draft,
    symbols: Symbols,
    /// By buffer, with the views added here.
    shapes: Vec<Vec<Poly>>,
    /// For each index that counts up from 0 by 1, where it stops.
    ranges: FxHashMap<Reg, Poly>,
    merged: Vec<(StmtId, StmtId)>,
}

impl Collapse<'_> {
    fn block(&mut self, block: &mut [Stmt]) {
        for stmt in block {
            if let Some(looped) = stmt.as_loop() {
                let span = &self.symbols.loops[&stmt.id].span;
                if self.symbols.spans(stmt.id, looped, span) {
                    self.ranges.insert(looped.index, span.clone());
                }
            }
            stmt.blocks_mut().for_each(|inner| self.block(inner));
            if let StmtKind::Loop(outer) = &mut stmt.kind
                && let Some((id, inner)) = only_child(outer)
                && let Some(size) = self.merged_size(outer.index, inner)
            {
                self.merged.push((stmt.id, id));
                self.merge(outer, size);
            }
        }
    }

    /// Whether each subscript is an index that spans its axis, so that the access cannot fail.
    fn is_whole(&self, access: &Access) -> bool {
        access.subscripts.iter().zip(&self.shapes[access.buf.0 as usize]).all(|(subscript, size)| {
            subscript.as_reg().and_then(|reg| self.ranges.get(&reg)).is_some_and(|range| range.same(size))
        })
    }

    /// The length of the merged loop, if the two indices are only ever used as neighbouring subscripts.
    fn merged_size(&self, outer: Reg, inner: &Loop) -> Option<Size> {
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

    fn merge(&mut self, outer: &mut Loop, size: Size) {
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
