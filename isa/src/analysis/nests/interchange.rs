//! Swaps the two loops of a transposing nest, so that the one along which it stores is outside and gets the lanes.
//!
//! Each lane then reads along a row of its own, and a few iterations of the inner loop load a whole tile.

use super::Nests;
use crate::{Access, Index, Loop, Reg, Stmt, StmtKind};
use std::mem;

/// A constant loop shorter than this holds no tile.
const MIN_TRIPS: i128 = 16;

fn along(access: &Access, index: Reg) -> bool {
    access.subscripts.last().and_then(Index::as_reg) == Some(index)
}

fn names(access: &Access, index: Reg) -> bool {
    access.subscripts.iter().any(|subscript| subscript.as_reg() == Some(index))
}

impl Nests<'_> {
    /// Whether the nest stores along `inner`, loads something across it, and is plainly free to run in any order.
    pub(super) fn transposes(&self, outer: Reg, inner: &Loop) -> bool {
        let long = |index| {
            let fixed = self.ranges.get(&index).filter(|range| self.symbols.atoms.at_launch(range));
            fixed.is_some_and(|range| range.as_constant().is_none_or(|trips| trips >= MIN_TRIPS))
        };
        let (mut loads, mut stores) = (Vec::new(), Vec::new());
        for stmt in &inner.body {
            match &stmt.kind {
                StmtKind::Compute { .. } => {}
                StmtKind::Load { from, .. } if self.is_whole(from) => loads.push(from),
                StmtKind::Store { to, .. } if self.is_whole(to) && along(to, inner.index) && names(to, outer) => {
                    stores.push(to)
                }
                _ => return false,
            }
        }
        let root = |access: &Access| self.code.root(access.buf);
        let own_element =
            |store: &&Access| loads.iter().chain(&stores).all(|other| root(other) != root(store) || other == store);
        let uses_outer = inner.lo.regs().chain(inner.hi.regs()).any(|reg| reg == outer);
        loads.iter().any(|load| along(load, outer) && names(load, inner.index))
            && long(outer)
            && long(inner.index)
            && !uses_outer
            && !stores.is_empty()
            && stores.iter().all(own_element)
    }
}

/// Exchanges the loop in `stmt` with the only one inside it. Each takes its identity along.
pub(super) fn swap(stmt: &mut Stmt) {
    let Stmt { id, line, kind: StmtKind::Loop(outer), .. } = stmt else { return };
    let [Stmt { id: inner_id, line: inner_line, kind: StmtKind::Loop(inner), .. }] = &mut outer.body[..] else {
        return;
    };
    mem::swap(id, inner_id);
    mem::swap(line, inner_line);
    mem::swap(&mut outer.index, &mut inner.index);
    mem::swap(&mut outer.lo, &mut inner.lo);
    mem::swap(&mut outer.hi, &mut inner.hi);
}
