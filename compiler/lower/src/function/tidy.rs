//! Removes what a function computes and never uses, and spells its branches as a person would.

use super::{DECLARATION, IN_RANGE};
use lanevm_isa::{Buf, BufferKind, Draft, Op, Operand, Reg, RegisterKind, Scalar, Stmt, StmtKind, Type, walk};
use rustc_hash::FxHashSet;

/// Each round can free what the one before has left without a use. A few are enough for any ordinary function.
const MAX_ROUNDS: usize = 8;

/// The registers that `stmt` itself reads, with the sizes of a buffer that it declares.
pub(super) fn reads<'a>(draft: &'a Draft, stmt: &'a Stmt) -> impl Iterator<Item = Reg> + 'a {
    let declared = if let StmtKind::Declare(buf) = stmt.kind { Some(buf) } else { None };
    stmt.named_reads().chain(declared.into_iter().flat_map(|buf| draft.computed_sizes(buf)))
}

/// The register that `stmt` writes, if it has no other effect.
fn pure_result(stmt: &Stmt) -> Option<Reg> {
    stmt.written().filter(|_| match stmt.kind {
        StmtKind::Load { .. } => stmt.id == IN_RANGE,
        StmtKind::Subscript { .. } => false,
        _ => true,
    })
}

/// What something that has an effect depends on.
struct Used {
    regs: Vec<bool>,
    /// The buffers that are read, or written where that may fail; and those that own their memory.
    bufs: FxHashSet<Buf>,
    /// The buffers that are accessed or viewed.
    named: FxHashSet<Buf>,
}

impl Used {
    fn of(draft: &Draft) -> Used {
        let mut used =
            Used { regs: vec![false; draft.registers.len()], bufs: FxHashSet::default(), named: FxHashSet::default() };
        let (mut writers, mut pending) = (vec![Vec::new(); draft.registers.len()], Vec::new());
        walk(&draft.body, &mut |stmt| {
            match pure_result(stmt) {
                Some(reg) => writers[reg.0 as usize].push(stmt),
                None => pending.push(stmt),
            }
            if let Some(access) = stmt.access() {
                let matters = stmt.id != IN_RANGE || matches!(stmt.kind, StmtKind::Load { .. });
                used.bufs.extend(matters.then(|| draft.root(access.buf)));
                used.named.insert(access.buf);
            } else if let StmtKind::Declare(buf) = stmt.kind
                && let BufferKind::View { of, .. } = draft[buf].kind
            {
                used.named.extend([of].into_iter().chain(draft[of].kind.is_open().then_some(buf)));
            }
        });
        while let Some(stmt) = pending.pop() {
            for reg in reads(draft, stmt).chain(stmt.written()) {
                used.regs[reg.0 as usize] = true;
                pending.append(&mut writers[reg.0 as usize]);
            }
        }
        used
    }

    fn keeps(&self, draft: &Draft, stmt: &Stmt) -> bool {
        match (&stmt.kind, stmt.access().map(|access| draft.root(access.buf))) {
            _ if let Some(reg) = pure_result(stmt) => self.regs[reg.0 as usize],
            (_, Some(root)) => self.bufs.contains(&root) || !draft[root].kind.is_scoped(),
            (StmtKind::Assert { condition: Operand::Literal(truth), .. }, _) => truth.bits() == 0,
            (StmtKind::Break { condition: Operand::Literal(truth), .. }, _) => truth.bits() != 0,
            (StmtKind::Declare(buf), _) => self.named.contains(buf),
            (StmtKind::If { .. } | StmtKind::Loop(_), _) => stmt.blocks().any(|inner| !inner.is_empty()),
            _ => true,
        }
    }

    /// Says whether it has removed anything.
    fn sweep(&self, draft: &Draft, block: &mut Vec<Stmt>) -> bool {
        let (before, mut changed) = (block.len(), false);
        block.retain_mut(|stmt| {
            stmt.blocks_mut().for_each(|inner| changed |= self.sweep(draft, inner));
            self.keeps(draft, stmt)
        });
        changed || block.len() < before
    }
}

pub(super) fn remove_dead(draft: &mut Draft) {
    for _ in 0..MAX_ROUNDS {
        let (used, mut body) = (Used::of(draft), std::mem::take(&mut draft.body));
        let changed = used.sweep(draft, &mut body);
        draft.body = body;
        if !changed {
            return;
        }
    }
}

/// Drops empty branches and needless declarations, and folds a branch that only jumps or fails into that statement.
pub(super) fn shorten(draft: &mut Draft) {
    let mut body = std::mem::take(&mut draft.body);
    shorten_block(draft, &mut body);
    draft.body = body;
    remove_dead(draft);
}

fn shorten_block(draft: &mut Draft, block: &mut Vec<Stmt>) {
    // The registers whose next mention in this block writes them, and so may declare them.
    let mut written_next = FxHashSet::default();
    for mut stmt in std::mem::take(block).into_iter().rev() {
        if stmt.id == DECLARATION && stmt.written().is_some_and(|reg| written_next.contains(&reg)) {
            continue;
        }
        stmt.blocks_mut().for_each(|inner| shorten_block(draft, inner));
        written_next.extend(stmt.written());
        stmt.walk(&mut |inner| {
            let is_own_write = std::ptr::eq(inner, &stmt) && !matches!(inner.kind, StmtKind::Reduce { .. });
            reads(draft, inner)
                .chain(inner.written().filter(|_| !is_own_write))
                .for_each(|reg| _ = written_next.remove(&reg));
        });
        block.extend(shortened(draft, stmt).into_iter().rev());
    }
    block.reverse();
}

fn shortened(draft: &mut Draft, mut stmt: Stmt) -> Vec<Stmt> {
    let (mut before, line) = (Vec::new(), stmt.line);
    let mut negated = |condition: Operand| {
        let dst = draft.add_register("not", Type::Bool, RegisterKind::Variable);
        before
            .push(Stmt { line, ..Stmt::new(StmtKind::Compute { op: Op::Not, dst, sources: [condition][..].into() }) });
        Operand::Reg(dst)
    };
    if let StmtKind::If { condition, then, otherwise } = &mut stmt.kind {
        if then.is_empty() && !otherwise.is_empty() {
            *condition = negated(*condition);
            std::mem::swap(then, otherwise);
        }
        let is_alone = then.len() == 1 && otherwise.is_empty();
        let truth = |holds: bool| Operand::Literal(Scalar::from_bits(Type::Bool, holds.into()));
        let folded = match then.first_mut().filter(|_| is_alone).map(|only| &mut only.kind) {
            Some(StmtKind::Break { condition: own, .. } | StmtKind::Continue { condition: own, .. })
                if *own == truth(true) =>
            {
                Some((own, *condition))
            }
            Some(StmtKind::Assert { condition: own, .. }) if *own == truth(false) => Some((own, negated(*condition))),
            _ => None,
        };
        if let Some((own, condition)) = folded {
            *own = condition;
            stmt = then.remove(0);
        }
    }
    before.push(stmt);
    before
}
