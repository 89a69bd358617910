//! Removes skips: the jumps to the end of a block that leave no loop on their way.
//!
//! ```text
//! IF p                     IF p
//!   MOV r, 0                 MOV r, 0
//!   CONTINUE true    =>    ELSE
//! END                        MOV r, 1
//! MOV r, 1                 END
//! ```
//!
//! A flag is needed only where both sides of an `IF` may reach the statements after it.

use super::jumps::Label;
use crate::edit::{Editor, boolean, can_merge};
use lanevm_isa::{Op, Operand, Reg, Stmt, StmtKind};

/// `block` without the skips to `label`, which is its end. A skip is a `CONTINUE` whose count is its label.
pub(super) fn remove(editor: &mut Editor, block: Vec<Stmt>, label: Label) -> Vec<Stmt> {
    Skips { editor, label }.block(block, None)
}

/// Whether no run of `block` reaches its end.
fn always_leaves(block: &[Stmt]) -> bool {
    block.iter().any(|stmt| match &stmt.kind {
        StmtKind::Continue { condition, .. } | StmtKind::Break { condition, .. } => *condition == boolean(true),
        StmtKind::If { then, otherwise, .. } => always_leaves(then) && always_leaves(otherwise),
        _ => false,
    })
}

struct Skips<'a, 'e> {
    editor: &'a mut Editor<'e>,
    label: Label,
}

impl Skips<'_, '_> {
    fn may_skip(&self, stmt: &Stmt) -> bool {
        match &stmt.kind {
            StmtKind::If { .. } => stmt.blocks().flatten().any(|inner| self.may_skip(inner)),
            kind => matches!(kind, StmtKind::Continue { loops, .. } if *loops == self.label),
        }
    }

    /// If statements follow the block, a skip lowers the flag `goes_on`.
    fn block(&mut self, mut block: Vec<Stmt>, goes_on: Option<Reg>) -> Vec<Stmt> {
        let Some(position) = block.iter().position(|stmt| self.may_skip(stmt)) else { return block };
        let rest = block.split_off(position + 1);
        let mut stmt = block.pop().expect("it was found");
        self.editor.move_to(&stmt);
        let lowered = |editor: &Editor| goes_on.map(|flag| editor.assign(flag, Op::Mov, &[boolean(false)]));
        match &mut stmt.kind {
            StmtKind::Continue { condition, .. } if *condition == boolean(true) => block.extend(lowered(self.editor)),
            &mut StmtKind::Continue { condition, .. } => {
                let then = Vec::from_iter(lowered(self.editor));
                let otherwise = self.block(rest, goes_on);
                self.branch(&mut block, &stmt, condition, [then, otherwise]);
            }
            StmtKind::If { condition, then, otherwise } => {
                let (condition, mut sides) = (*condition, [then, otherwise].map(std::mem::take));
                let takes_rest =
                    |side: usize| always_leaves(&sides[1 - side]) && can_merge(self.editor.code, &sides[side]);
                if let Some(side) = [1, 0].into_iter().find(|&side| rest.is_empty() || takes_rest(side)) {
                    sides[side].extend(rest);
                    let sides = sides.map(|side| self.block(side, goes_on));
                    self.branch(&mut block, &stmt, condition, sides);
                } else {
                    let flag = goes_on
                        .unwrap_or_else(|| self.editor.compute(&mut block, "goes_on", Op::Mov, &[boolean(true)]));
                    let sides = sides.map(|side| self.block(side, Some(flag)));
                    self.branch(&mut block, &stmt, condition, sides);
                    let rest = self.block(rest, goes_on);
                    self.branch(&mut block, &stmt, flag.into(), [rest, Vec::new()]);
                }
            }
            _ => unreachable!("only these may skip"),
        }
        block
    }

    /// Appends an `IF` for `origin`, unless both sides are empty.
    fn branch(&mut self, out: &mut Vec<Stmt>, origin: &Stmt, mut condition: Operand, mut sides: [Vec<Stmt>; 2]) {
        self.editor.move_to(origin);
        if sides[0].is_empty() {
            if sides[1].is_empty() {
                return;
            }
            condition = self.editor.compute(out, "goes_on", Op::Not, &[condition]).into();
            sides.reverse();
        }
        let [then, otherwise] = sides;
        out.push(self.editor.stmt(StmtKind::If { condition, then, otherwise }));
    }
}
