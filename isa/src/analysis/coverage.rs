//! Finds the buffers whose every element is written before any is read, which need no clearing.

use super::breaks;
use super::symbolic::Symbols;
use crate::{Buf, Draft, Stmt, StmtKind};

/// Whether `first`, the first statement of its block to use `root`, stores all of it and reads only what it stored.
pub(super) fn is_covered(code: &Draft, symbols: &Symbols, root: Buf, first: &Stmt) -> bool {
    let mut names = Vec::new();
    first.walk(&mut |stmt| names.extend(stmt.access().map(|access| access.buf).filter(|&buf| code.root(buf) == root)));
    let Some(&buf) = names.first() else { return false };
    // A view lies inside its root, so one of the same length is all of it.
    if names.iter().any(|&other| other != buf) || !(buf == root || symbols.len(buf).same(&symbols.len(root))) {
        return false;
    }
    let sizes = &symbols.shapes[buf.0 as usize];
    let open = (0..sizes.len()).filter(|&axis| sizes[axis].as_constant() != Some(1)).collect::<Vec<_>>();
    Coverage { symbols, buf }.statement(first, &open)
}

struct Coverage<'a> {
    symbols: &'a Symbols,
    buf: Buf,
}

impl Coverage<'_> {
    /// Whether every access to the buffer in `stmt` passes `test`, and whether there is any.
    fn accesses(&self, stmt: &Stmt, test: impl Fn(&Stmt) -> bool) -> (bool, bool) {
        let (mut all, mut any) = (true, false);
        stmt.walk(&mut |inner| {
            if inner.access().is_some_and(|access| access.buf == self.buf) {
                (all, any) = (all && test(inner), true);
            }
        });
        (all, any)
    }

    fn block(&self, block: &[Stmt], open: &[usize]) -> bool {
        block.iter().find(|stmt| self.accesses(stmt, |_| true).1).is_some_and(|first| self.statement(first, open))
    }

    /// Whether `stmt` covers the slice that the enclosing loops select. Its axes are `open`.
    fn statement(&self, stmt: &Stmt, open: &[usize]) -> bool {
        match &stmt.kind {
            // A subscript on an axis of size 1 is 0, or the launch fails.
            StmtKind::Store { .. } => open.is_empty(),
            StmtKind::If { then, otherwise, .. } => self.block(then, open) && self.block(otherwise, open),
            StmtKind::Loop(looped) if !breaks(&looped.body) => {
                let index = self.symbols.loops[&stmt.id].iteration.into();
                let spanned = open.iter().find(|&&axis| {
                    self.symbols.spans(stmt.id, looped, &self.symbols.shapes[self.buf.0 as usize][axis])
                        && self.accesses(stmt, |inner| self.symbols.subscripts[&inner.id][axis].same(&index)).0
                });
                let rest: Vec<usize> = open.iter().filter(|&axis| Some(axis) != spanned).copied().collect();
                let runs = || self.symbols.loops[&stmt.id].span.as_constant().is_some_and(|span| span > 0);
                (spanned.is_some() || runs()) && self.block(&looped.body, &rest)
            }
            _ => false,
        }
    }
}
