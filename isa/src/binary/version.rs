//! Which version of the format a program needs.

use crate::{Buffer, BufferKind, Draft, Op, RegisterKind, Size, Stmt, StmtKind, walk};

/// The oldest version that can hold `draft`, which need not have been verified.
pub(super) fn needed(draft: &Draft) -> u32 {
    let mut needs_second =
        draft.registers.iter().any(|register| matches!(register.kind, RegisterKind::Stride | RegisterKind::Seed))
            || draft.buffers.iter().any(|buffer| buffer_needs_second(draft, buffer));
    walk(&draft.body, &mut |stmt| needs_second |= statement_needs_second(stmt));
    1 + u32::from(needs_second)
}

fn buffer_needs_second(draft: &Draft, buffer: &Buffer) -> bool {
    let offset = if let BufferKind::View { offset, .. } = &buffer.kind { Some(offset) } else { None };
    let is_computed = |size: &Size| match size {
        Size::Reg(reg) => draft.registers.get(reg.0 as usize).is_some_and(|register| !register.is_launch_value()),
        _ => false,
    };
    buffer.kind.is_open()
        || buffer.complex
        || buffer.strides.is_some()
        || buffer.shape.iter().chain(offset).any(is_computed)
}

fn statement_needs_second(stmt: &Stmt) -> bool {
    match &stmt.kind {
        StmtKind::Compute { op, .. } => matches!(op, Op::FitsAdd | Op::FitsSub | Op::FitsMul),
        StmtKind::Loop(looped) => looped.step < 0 || looped.step_factor.is_some(),
        StmtKind::Break { loops, .. } => *loops != 1,
        kind => matches!(kind, StmtKind::While { .. } | StmtKind::Continue { .. } | StmtKind::Subscript { .. }),
    }
}
