//! Removes the instructions whose results nothing reads, the `IF`s that hold nothing, and needless temporaries.

use super::{Uses, count_uses};
use lanevm_isa::{Draft, Op, Operand, Stmt, StmtKind, walk};

pub(super) fn remove(code: &mut Draft) {
    let mut uses = count_uses(code);
    // All the writes to such a register can go together.
    let mut unread: Vec<bool> = uses.iter().map(|own| own.reads == 0).collect();
    walk(&code.body, &mut |stmt| {
        if let (Some(reg), false) = (stmt.written(), matches!(stmt.kind, StmtKind::Compute { .. })) {
            unread[reg.0 as usize] = false;
        }
    });
    sweep(&mut code.body, &mut uses, &unread);
}

/// Works backwards, so that a statement's sources die with it. Unless it was `unread` from the start, a register
/// that is written twice is left alone, since its first write declares it.
fn sweep(block: &mut Vec<Stmt>, uses: &mut [Uses], unread: &[bool]) {
    for mut stmt in std::mem::take(block).into_iter().rev() {
        stmt.blocks_mut().for_each(|inner| sweep(inner, uses, unread));
        let is_dead = match &stmt.kind {
            StmtKind::Compute { dst, .. } => {
                unread[dst.0 as usize] || matches!(uses[dst.0 as usize], Uses { writes: 1, reads: 0 })
            }
            StmtKind::If { then, otherwise, .. } => then.is_empty() && otherwise.is_empty(),
            _ => false,
        };
        if is_dead {
            stmt.reads().for_each(|reg| uses[reg.0 as usize].reads -= 1);
            continue;
        }
        // `ADD t, s, v; MOV s, t` is `ADD s, s, v`, in which the steps see a reduction.
        if let StmtKind::Compute { dst, .. } = &mut stmt.kind
            && matches!(uses[dst.0 as usize], Uses { writes: 1, reads: 1 })
            && let Some(StmtKind::Compute { op: Op::Mov, dst: copy, sources }) = block.last().map(|next| &next.kind)
            && sources[0] == Operand::Reg(*dst)
        {
            *dst = *copy;
            block.pop();
        }
        block.push(stmt);
    }
    block.reverse();
    // A plan keeps these blocks, most of which are short.
    block.shrink_to_fit();
}
