//! What a loop does with the registers that it carries, and which statements compute a subscript.

use crate::step::Refusal;
use lanevm_isa::{Draft, Op, Operand, RedOp, Reg, Stmt, StmtId, StmtKind, Target, Type, walk};
use rustc_hash::FxHashSet;

pub(crate) fn mentions(stmt: &Stmt, reg: Reg) -> bool {
    stmt.written() == Some(reg) || stmt.reads().any(|read| read == reg)
}

/// Whether any statement of `block`, or inside one, passes `test`.
pub(crate) fn any(block: &[Stmt], test: impl FnMut(&Stmt) -> bool) -> bool {
    first(block, test).is_some()
}

pub(crate) fn first<'a>(block: &'a [Stmt], mut test: impl FnMut(&'a Stmt) -> bool) -> Option<&'a Stmt> {
    fn search<'a>(block: &'a [Stmt], test: &mut impl FnMut(&'a Stmt) -> bool) -> Option<&'a Stmt> {
        block
            .iter()
            .find_map(|stmt| if test(stmt) { Some(stmt) } else { stmt.blocks().find_map(|inner| search(inner, test)) })
    }
    search(block, &mut test)
}

pub(crate) fn has_loops(block: &[Stmt]) -> bool {
    any(block, |stmt| stmt.as_loop().is_some())
}

/// The operator with which `stmt` folds something else into `reg`, if that is all that it does with it.
pub(crate) fn update(stmt: &Stmt, reg: Reg) -> Option<RedOp> {
    if stmt.written() != Some(reg) || stmt.reads().filter(|&read| read == reg).count() > 1 {
        return None;
    }
    let position = stmt.operands().iter().position(|&source| source == Operand::Reg(reg));
    match (&stmt.kind, position) {
        (StmtKind::Reduce { op, .. }, None) => Some(*op),
        (StmtKind::Compute { op: Op::Sub, .. }, Some(0)) | (StmtKind::Compute { op: Op::Fma, .. }, Some(2)) => {
            Some(RedOp::Add)
        }
        // A flag that is only ever raised, or only ever lowered.
        (StmtKind::Compute { op: Op::Mov, sources, .. }, None) => match sources[0] {
            Operand::Literal(value) if value.ty() == Type::Bool => {
                Some(if value.bits() == 0 { RedOp::And } else { RedOp::Or })
            }
            _ => None,
        },
        (StmtKind::Compute { op, .. }, Some(_)) => RedOp::ALL.into_iter().find(|red| red.op() == *op),
        _ => None,
    }
}

/// The operator, if `body` only ever folds into `reg`, with one operator.
pub(crate) fn reduction(body: &[Stmt], reg: Reg) -> Option<RedOp> {
    let op = update(first(body, |stmt| mentions(stmt, reg))?, reg)?;
    (!any(body, |stmt| mentions(stmt, reg) && update(stmt, reg) != Some(op))).then_some(op)
}

/// Why the iterations of `body` must stay in order, if `reg` is neither a reduction nor a temporary.
pub(crate) fn carrying(code: &Draft, body: &[Stmt], reg: Reg) -> Refusal {
    let refusal = if any(body, |stmt| needs(stmt, reg)) { Refusal::Carries } else { Refusal::LastValue };
    refusal(code[reg].name.clone())
}

/// A register from outside the loop `stmt` into which it folds floats with `RED`, so that its being a `LOOP.PAR`, and its
/// bounds, decide the order.
pub(crate) fn ordered_fold(code: &Draft, stmt: &Stmt) -> Option<Reg> {
    let is_ordered = |inner: &Stmt| {
        matches!(inner.kind, StmtKind::Reduce { op, target: Target::Reg(reg), .. }
            if reg < stmt.first_new && op.is_ordered(code[reg].ty))
    };
    first(std::slice::from_ref(stmt), is_ordered)?.written()
}

fn overwrites(stmt: &Stmt, reg: Reg) -> bool {
    stmt.written() == Some(reg) && !matches!(stmt.kind, StmtKind::Reduce { .. })
}

fn needs(stmt: &Stmt, reg: Reg) -> bool {
    stmt.reads().any(|read| read == reg) || (stmt.written() == Some(reg) && !overwrites(stmt, reg))
}

/// Whether no value that the loop `id` gives `reg` outlives its iteration, and none comes in from before that.
pub(crate) fn is_private(code: &Draft, id: StmtId, body: &[Stmt], reg: Reg) -> bool {
    let mut flow = Flow { reg, id, seen: false };
    flow.block(body, true, true);
    flow.block(&code.body, false, true);
    !flow.seen
}

/// Follows a value of a register, until it is overwritten.
struct Flow {
    reg: Reg,
    /// The loop that leaves such a value.
    id: StmtId,
    /// Whether a statement may read it.
    seen: bool,
}

impl Flow {
    /// Whether the register may hold the value after `block`, and whether the loop is in `block`.
    fn block(&mut self, block: &[Stmt], mut holds: bool, repeats: bool) -> (bool, bool) {
        let mut is_inside = false;
        for stmt in block {
            self.seen |= holds && needs(stmt, self.reg);
            let (mut after, mut has_loop) = (holds && !overwrites(stmt, self.reg), stmt.id == self.id);
            if let StmtKind::If { then, otherwise, .. } = &stmt.kind {
                let [a, b] = [then, otherwise].map(|side| self.block(side, holds, repeats));
                (after, has_loop) = (a.0 || b.0, a.1 || b.1);
            } else if let Some(looped) = stmt.as_loop().filter(|_| !has_loop) {
                has_loop = self.block(&looped.body, holds, repeats).1;
                if has_loop && repeats {
                    self.block(&looped.body, true, false);
                }
            }
            holds = after || (has_loop && stmt.as_loop().is_some());
            is_inside |= has_loop;
        }
        (holds, is_inside)
    }
}

/// The statements among the first `end` in the body of the loop `stmt` that give `wanted` their values, in order. `None`
/// unless they only compute, from the index and from registers that the loop does not change.
pub(crate) fn slice(stmt: &Stmt, end: usize, wanted: impl IntoIterator<Item = Reg>) -> Option<Vec<&Stmt>> {
    let looped = stmt.as_loop()?;
    let (mut wanted, mut found) = (FxHashSet::from_iter(wanted), Vec::new());
    for earlier in looped.body[..end].iter().rev() {
        match earlier.kind {
            StmtKind::Compute { dst, .. } if dst >= stmt.first_new && wanted.remove(&dst) => {
                wanted.extend(earlier.reads());
                found.push(earlier);
            }
            _ if any(std::slice::from_ref(earlier), |own| own.written().is_some_and(|reg| wanted.contains(&reg))) => {
                return None;
            }
            _ => {}
        }
    }
    let mut is_changed = false;
    walk(&looped.body, &mut |inner| is_changed |= inner.written().is_some_and(|reg| wanted.contains(&reg)));
    found.reverse();
    (!is_changed).then_some(found)
}
