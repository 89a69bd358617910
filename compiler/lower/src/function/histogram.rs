//! Makes `counts[k] += 1` a `RED` where `k` comes from data. The iterations of such a loop can then be shared among threads.
//!
//! Updates at subscripts that follow from loop indices stay as they are, for the steps that keep an element in a register.

use super::tidy::reads;
use lanevm_isa::{Draft, Operand, RedOp, Reg, Stmt, StmtKind, Target, walk};

/// The most statements from the load to the store.
const MAX_DISTANCE: usize = 16;

/// By register: how often it is read or written, and whether it comes from data.
#[derive(Clone, Copy, Default)]
struct Facts {
    mentions: u32,
    is_data: bool,
}

pub(super) fn fold_updates(draft: &mut Draft) {
    let (mut body, mut facts) = (std::mem::take(&mut draft.body), vec![Facts::default(); draft.registers.len()]);
    walk(&body, &mut |stmt| {
        let is_data = stmt.access().is_some() || stmt.named_reads().any(|reg| facts[reg.0 as usize].is_data);
        reads(draft, stmt).chain(stmt.written()).for_each(|reg| facts[reg.0 as usize].mentions += 1);
        stmt.written().into_iter().for_each(|reg| facts[reg.0 as usize].is_data |= is_data);
    });
    fold_in(draft, &facts, &mut body);
    draft.body = body;
}

fn fold_in(draft: &Draft, facts: &[Facts], block: &mut Vec<Stmt>) {
    for mut stmt in std::mem::take(block) {
        stmt.blocks_mut().for_each(|inner| fold_in(draft, facts, inner));
        if let Some((load, kind)) = folded(draft, facts, block, &stmt) {
            block.pop();
            block.remove(load);
            stmt.kind = kind;
        }
        block.push(stmt);
    }
}

/// If `store` ends an update whose operator is the last of `before`: the position of its load, and the `RED` for all three.
fn folded(draft: &Draft, facts: &[Facts], before: &[Stmt], store: &Stmt) -> Option<(usize, StmtKind)> {
    let (last, earlier) = before.split_last()?;
    let (StmtKind::Store { to, value }, StmtKind::Compute { op, dst, sources }) = (&store.kind, &last.kind) else {
        return None;
    };
    let (op, is_used_once) =
        (RedOp::ALL.into_iter().find(|own| own.op() == *op)?, |reg: Reg| facts[reg.0 as usize].mentions == 2);
    let mut subscripts = to.subscripts.iter().flat_map(|own| own.regs());
    (*value == (*dst).into() && is_used_once(*dst) && subscripts.any(|reg| facts[reg.0 as usize].is_data))
        .then_some(())?;
    for (position, stmt) in earlier.iter().enumerate().rev().take(MAX_DISTANCE) {
        let moves_target =
            stmt.written().is_some_and(|reg| to.subscripts.iter().any(|own| own.regs().any(|own| own == reg)));
        match &stmt.kind {
            _ if moves_target => break,
            StmtKind::Load { dst, from } if from == to && is_used_once(*dst) => {
                let own = sources.iter().position(|source| *source == Operand::Reg(*dst))?;
                return Some((
                    position,
                    StmtKind::Reduce { op, target: Target::Element(to.clone()), value: sources[1 - own] },
                ));
            }
            // The load's own check then comes later, but any error in between is a bad index on the same line too.
            StmtKind::Load { from, .. } if draft.root(from.buf) != draft.root(to.buf) && stmt.line == store.line => {}
            StmtKind::Compute { .. } => {}
            _ => break,
        }
    }
    None
}
