//! Finds the buffers whose every element is written before any is read, which need no clearing.

use super::breaks;
use super::symbolic::{Poly, Symbols};
use crate::{Buf, Draft, Stmt, StmtKind};

/// Whether `block`, whose first statement is the first to use `root`, stores all of it and reads only what it stored.
pub(super) fn is_covered(code: &Draft, symbols: &Symbols, root: Buf, block: &[Stmt]) -> bool {
    let mut name = None;
    block[0]
        .walk(&mut |stmt| name = name.or(stmt.access().map(|access| access.buf).filter(|&buf| code.root(buf) == root)));
    let Some(buf) = name else { return false };
    // A view lies inside its root, so one of the same length is all of it.
    if buf != root && !symbols.len(buf).same(&symbols.len(root)) {
        return false;
    }
    let sizes = &symbols.shapes[buf.0 as usize];
    let open = (0..sizes.len()).filter(|&axis| sizes[axis].as_constant() != Some(1)).collect::<Vec<_>>();
    Coverage { code, symbols, buf }.block(block, &open)
}

struct Coverage<'a> {
    code: &'a Draft,
    symbols: &'a Symbols,
    buf: Buf,
}

impl Coverage<'_> {
    /// Whether every access to the memory in `stmt` is by the one name and passes `test`, and whether there is any.
    fn accesses(&self, stmt: &Stmt, test: impl Fn(&Stmt) -> bool) -> (bool, bool) {
        let (mut all, mut any) = (true, false);
        stmt.walk(&mut |inner| {
            if let Some(access) = inner.access().filter(|access| self.code.root(access.buf) == self.code.root(self.buf))
            {
                (all, any) = (all && access.buf == self.buf && test(inner), true);
            }
        });
        (all, any)
    }

    /// Whether `block` covers the slice that the enclosing loops select. Its axes are `open`.
    fn block(&self, block: &[Stmt], open: &[usize]) -> bool {
        let Some(first) = block.iter().position(|stmt| self.accesses(stmt, |_| true).1) else { return false };
        let stmt = &block[first];
        match &stmt.kind {
            // A subscript on an axis of size 1 is 0, or the launch fails.
            StmtKind::Store { to, .. } => open.is_empty() && to.buf == self.buf,
            StmtKind::If { then, otherwise, .. } => self.block(then, open) && self.block(otherwise, open),
            StmtKind::Loop(looped) if !breaks(&looped.body) => {
                let runs = self.symbols.loops[&stmt.id].span.as_constant().is_some_and(|span| span > 0);
                match open.iter().find_map(|&axis| Some((axis, self.sweep(&block[first..], axis)?))) {
                    Some((axis, bodies)) => {
                        let rest: Vec<usize> = open.iter().copied().filter(|&other| other != axis).collect();
                        bodies.iter().all(|body| self.block(body, &rest))
                    }
                    None => runs && self.block(&looped.body, open),
                }
            }
            _ => false,
        }
    }

    /// The bodies of the loops at the start of `block`, if they run along all of `axis`, each from where the last ends.
    fn sweep<'b>(&self, block: &'b [Stmt], axis: usize) -> Option<Vec<&'b [Stmt]>> {
        let (mut bodies, mut reached) = (Vec::new(), Poly::default());
        for stmt in block.iter().filter(|stmt| !matches!(stmt.kind, StmtKind::Compute { .. } | StmtKind::Declare(_))) {
            let looped = stmt.as_loop().filter(|looped| looped.step == 1 && !breaks(&looped.body))?;
            let facts = &self.symbols.loops[&stmt.id];
            let index = Poly::from(facts.iteration) + &facts.lo;
            if !facts.lo.same(&reached)
                || !self.accesses(stmt, |inner| self.symbols.subscripts[&inner.id][axis].same(&index)).0
            {
                return None;
            }
            bodies.push(&looped.body[..]);
            reached = reached + &facts.span;
            if reached.same(&self.symbols.shapes[self.buf.0 as usize][axis]) {
                return Some(bodies);
            }
        }
        None
    }
}
