//! Reshapes perfect nests of two `LOOP.PAR`s where no access can fail, so that no error can change.

mod collapse;
mod interchange;

use super::symbolic::{Poly, Symbols};
use crate::{Access, Draft, Loop, Reg, Stmt, StmtId, StmtKind, walk};
use rustc_hash::FxHashMap;

/// What was done, as pairs `(outer, inner)` of the source's loops, innermost pairs first.
#[derive(Default)]
pub(super) struct Reshaped {
    /// The merged loop keeps the outer one's identity.
    pub collapsed: Vec<(StmtId, StmtId)>,
    pub interchanged: Vec<(StmtId, StmtId)>,
}

pub(super) fn reshape(code: &mut Draft) -> Reshaped {
    let mut nested = false;
    walk(&code.body, &mut |stmt| nested |= stmt.as_loop().and_then(only_child).is_some());
    if !nested {
        return Reshaped::default();
    }
    let symbols = Symbols::trace(code, false);
    let mut body = std::mem::take(&mut code.body);
    let shapes = symbols.shapes.clone();
    let mut nests = Nests { code, symbols, shapes, ranges: FxHashMap::default(), done: Reshaped::default() };
    nests.block(&mut body);
    nests.code.body = body;
    nests.done
}

fn only_child(outer: &Loop) -> Option<(StmtId, &Loop)> {
    let [only] = &outer.body[..] else { return None };
    only.as_loop().filter(|inner| inner.parallel && outer.parallel).map(|inner| (only.id, inner))
}

struct Nests<'a> {
    code: &'a mut Draft,
    symbols: Symbols,
    /// By buffer, with the views added here.
    shapes: Vec<Vec<Poly>>,
    /// For each index that counts up from 0 by 1, where it stops.
    ranges: FxHashMap<Reg, Poly>,
    done: Reshaped,
}

impl Nests<'_> {
    fn block(&mut self, block: &mut [Stmt]) {
        for stmt in block {
            if let Some(looped) = stmt.as_loop() {
                let span = &self.symbols.loops[&stmt.id].span;
                if self.symbols.spans(stmt.id, looped, span) {
                    self.ranges.insert(looped.index, span.clone());
                }
            }
            stmt.blocks_mut().for_each(|inner| self.block(inner));
            let StmtKind::Loop(outer) = &mut stmt.kind else { continue };
            let Some((id, inner)) = only_child(outer) else { continue };
            if self.done.interchanged.iter().any(|pair| pair.1 == id) {
                continue;
            } else if let Some(size) = self.merged_size(outer.index, inner) {
                self.done.collapsed.push((stmt.id, id));
                self.merge(outer, size);
            } else if self.transposes(outer.index, inner) {
                self.done.interchanged.push((stmt.id, id));
                interchange::swap(stmt);
            }
        }
    }

    /// Whether each subscript is an index that spans its axis, so that the access cannot fail.
    fn is_whole(&self, access: &Access) -> bool {
        access.subscripts.iter().zip(&self.shapes[access.buf.0 as usize]).all(|(subscript, size)| {
            subscript.as_reg().and_then(|reg| self.ranges.get(&reg)).is_some_and(|range| range.same(size))
        })
    }
}
