//! Reads a table from its `.const`, where a function would copy it into an array that nothing else writes.

use lanevm_isa::{Buf, BufferKind, Data, Decl, Draft, Stmt, StmtKind, walk};
use rustc_hash::FxHashMap;

/// The constant of which `body`, the program of a graph, makes its `result` a plain copy.
pub(super) fn copied(part: &Draft, body: &[Stmt], result: Buf) -> Option<Data> {
    let (mut previous, mut tables) = (None::<&Stmt>, Vec::new());
    walk(body, &mut |stmt| {
        if stmt.access().is_some_and(|access| part.root(access.buf) == result) {
            tables.push(match (previous.map(|own| &own.kind), &stmt.kind) {
                (Some(StmtKind::Load { dst, from }), StmtKind::Store { to, value })
                    if let BufferKind::Const(data) = &part[from.buf].kind
                        && (*value, to.buf, &to.subscripts) == ((*dst).into(), result, &from.subscripts)
                        && part[from.buf].shape == part[result].shape =>
                {
                    Some(data.clone())
                }
                _ => None,
            });
        }
        previous = Some(stmt);
    });
    tables.pop().filter(|_| tables.is_empty())?
}

/// `copies` has the arrays that start as copies, each by one `STG`.
pub(super) fn use_in_place(draft: &mut Draft, copies: &[(Buf, Data)]) {
    let mut writes = FxHashMap::<Buf, usize>::default();
    walk(&draft.body, &mut |stmt| {
        if let Some(access) = stmt.access().filter(|_| !matches!(stmt.kind, StmtKind::Load { .. })) {
            *writes.entry(draft.root(access.buf)).or_default() += 1;
        }
    });
    for (buf, data) in copies {
        if draft[*buf].kind == BufferKind::Local && writes[buf] == 1 {
            draft.buffers[buf.0 as usize].kind = BufferKind::Const(data.clone());
            draft.decls.push(Decl::Buf(*buf));
        }
    }
    let mut body = std::mem::take(&mut draft.body);
    drop_copies(draft, &mut body);
    draft.body = body;
}

fn drop_copies(draft: &Draft, block: &mut Vec<Stmt>) {
    block.retain_mut(|stmt| {
        stmt.blocks_mut().for_each(|inner| drop_copies(draft, inner));
        let (StmtKind::Declare(buf) | StmtKind::Store { to: lanevm_isa::Access { buf, .. }, .. }) = stmt.kind else {
            return true;
        };
        !matches!(draft[buf].kind, BufferKind::Const(_))
    });
}
