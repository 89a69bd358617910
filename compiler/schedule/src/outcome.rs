//! Rewrites the statements whose outcome has been proved, and drops the branches that are then never taken.

use crate::edit::{Editor, boolean, can_merge};
use lanevm_isa::{Op, Operand, Reg, Stmt, StmtId, StmtKind, Type};
use rustc_hash::FxHashMap;

/// What a statement always comes to.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    /// Its source at this position.
    Source(usize),
    /// The sum of its two sources.
    Sum,
    Difference,
    /// This value. For an `ASSERT`, it is that of the condition.
    Truth(bool),
    /// An `INDEX` gives its index unchanged, unless it fails.
    NotNegative,
}

pub(crate) type Outcomes = FxHashMap<StmtId, Outcome>;

pub(crate) fn apply(editor: &mut Editor, block: &mut Vec<Stmt>, outcomes: &Outcomes) {
    Folding { editor, outcomes, truths: FxHashMap::default() }.block(block);
}

struct Folding<'a, 'e> {
    editor: &'a mut Editor<'e>,
    outcomes: &'a Outcomes,
    /// The `bool` registers whose values are known at this point.
    truths: FxHashMap<Reg, bool>,
}

impl Folding<'_, '_> {
    fn truth(&self, operand: Operand) -> Option<bool> {
        match operand {
            Operand::Reg(reg) => self.truths.get(&reg).copied(),
            Operand::Literal(value) => (value.ty() == Type::Bool).then(|| value.bits() != 0),
        }
    }

    fn outcome(&self, stmt: &Stmt) -> Option<Outcome> {
        let given = |position: usize| self.truth(*stmt.operands().get(position)?);
        self.outcomes.get(&stmt.id).copied().or_else(|| match (&stmt.kind, given(0), given(1)) {
            (StmtKind::Compute { op: Op::Not, .. }, Some(own), _) => Some(Outcome::Truth(!own)),
            (StmtKind::Compute { op: Op::Sel, .. }, Some(own), _) => Some(Outcome::Source(if own { 1 } else { 2 })),
            (StmtKind::Compute { op: op @ (Op::And | Op::Or), .. }, Some(own), _) => {
                Some(Outcome::Source(usize::from(own == (*op == Op::And))))
            }
            (StmtKind::Compute { op: op @ (Op::And | Op::Or), .. }, _, Some(own)) => {
                Some(Outcome::Source(usize::from(own != (*op == Op::And))))
            }
            (StmtKind::If { .. } | StmtKind::Break { .. } | StmtKind::Assert { .. }, own, _) => own.map(Outcome::Truth),
            _ => None,
        })
    }

    fn block(&mut self, block: &mut Vec<Stmt>) {
        for mut stmt in std::mem::take(block) {
            match (self.outcome(&stmt), stmt.written(), &mut stmt.kind) {
                (Some(Outcome::Truth(true)), _, StmtKind::Assert { .. })
                | (Some(Outcome::Truth(false)), _, StmtKind::Break { .. }) => continue,
                (Some(Outcome::Truth(holds)), _, StmtKind::If { then, otherwise, .. }) => {
                    let mut then = std::mem::take(if holds { then } else { otherwise });
                    self.block(&mut then);
                    if can_merge(self.editor.code, &then) {
                        block.append(&mut then);
                    } else {
                        stmt.kind = StmtKind::If { condition: boolean(true), then, otherwise: Vec::new() };
                        block.push(stmt);
                    }
                    continue;
                }
                (Some(outcome), Some(dst), _) => self.compute(block, &mut stmt, dst, outcome),
                _ => {}
            }
            let is_copy = matches!(stmt.kind, StmtKind::Compute { op: Op::Mov, .. });
            let known = is_copy.then(|| self.truth(stmt.operands()[0])).flatten();
            let mut written = Vec::new();
            stmt.walk(&mut |inner| written.extend(inner.written()));
            let forget = |this: &mut Self| written.iter().for_each(|reg| _ = this.truths.remove(reg));
            forget(self);
            for inner in stmt.blocks_mut() {
                self.block(inner);
                forget(self);
            }
            self.truths.extend(stmt.written().zip(known));
            block.push(stmt);
        }
    }

    /// Makes `stmt` compute `outcome`. The check that is left of an `INDEX` goes to `out`.
    fn compute(&mut self, out: &mut Vec<Stmt>, stmt: &mut Stmt, dst: Reg, outcome: Outcome) {
        let sources = stmt.operands();
        let (op, sources) = match outcome {
            Outcome::Source(position) => (Op::Mov, &sources[position..=position]),
            Outcome::Sum => (Op::Add, sources),
            Outcome::Difference => (Op::Sub, sources),
            Outcome::Truth(own) => (Op::Mov, &[boolean(own)][..]),
            Outcome::NotNegative => {
                let mut check = stmt.clone();
                if let StmtKind::Subscript { dst, .. } = &mut check.kind {
                    *dst = self.editor.like(*dst);
                }
                out.push(check);
                (Op::Mov, &sources[..1])
            }
        };
        stmt.kind = StmtKind::Compute { op, dst, sources: sources.into() };
    }
}
