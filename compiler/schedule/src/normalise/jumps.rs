//! Replaces `CONTINUE`, and a `BREAK` of several loops, by `IF`s and `BREAK`s of one loop.
//!
//! A jump out of the innermost loop records where it is going, breaks, and is taken up again after that loop. A jump that
//! leaves no loop is a [skip](super::skips). A loop of one iteration, which is how a front end spells a block that it may
//! leave early, gives way to its body.

use super::skips;
use crate::edit::{Editor, boolean, can_merge, integer};
use crate::registers::{any, mentions};
use lanevm_isa::{Loop, Op, Operand, Reg, Scalar, Stmt, StmtId, StmtKind, Type};
use rustc_hash::FxHashMap;

/// Each skip may nest the statements after it one level deeper. Past this many levels, a body that skips is put in a loop
/// of one iteration instead, and breaks out of that.
const MAX_ADDED_DEPTH: usize = 24;

/// Where a jump goes. For the loop inside `d` others, `2d` is the statement after it and `2d + 1` the end of its body, so a
/// lower label lies further out. There are at most 128.
pub(super) type Label = u8;

/// A set of labels.
type Labels = u128;

/// The jumps inside one loop.
#[derive(Clone, Copy, Default)]
struct Jumps {
    labels: Labels,
    /// The number that go to the end of its body.
    skips: usize,
}

fn runs_once(looped: &Loop) -> bool {
    let bounds = looped.lo.as_constant().zip(looped.hi.as_constant());
    !looped.parallel && bounds.is_some_and(|(lo, hi)| looped.trips(lo, hi) == 1)
}

/// Turns each jump into a `CONTINUE` whose count is its label. `open` has the loops around, with whether each runs once.
fn label(block: &mut [Stmt], open: &mut Vec<(bool, Jumps)>, found: &mut FxHashMap<StmtId, Jumps>) -> Labels {
    let mut labels = 0;
    for stmt in block {
        let continues = matches!(stmt.kind, StmtKind::Continue { .. });
        match &mut stmt.kind {
            &mut (StmtKind::Break { condition, loops } | StmtKind::Continue { condition, loops }) => {
                let depth = open.len() - usize::from(loops);
                let skips = continues || open[depth].0;
                open[depth].1.skips += usize::from(skips);
                let label = 2 * depth as Label + Label::from(skips);
                stmt.kind = StmtKind::Continue { condition, loops: label };
                labels |= 1 << label;
            }
            StmtKind::Loop(looped) => {
                open.push((runs_once(looped), Jumps::default()));
                let inside = label(&mut looped.body, open, found);
                found.extend(open.pop().map(|(_, jumps)| (stmt.id, Jumps { labels: inside, ..jumps })));
                labels |= inside & below(2 * open.len() as Label);
            }
            _ => stmt.blocks_mut().for_each(|inner| labels |= label(inner, open, found)),
        }
    }
    labels
}

fn below(label: Label) -> Labels {
    (1 << label) - 1
}

/// The innermost loop of the result.
#[derive(Clone, Copy)]
struct Innermost {
    /// Where a `BREAK` of it goes.
    after: Label,
    /// If jumps go further: a flag that one was taken or, if they go to several labels, an integer for its label.
    exit: Option<Reg>,
}

/// What surrounds a block.
#[derive(Clone, Copy, Default)]
struct Around {
    /// The loops of the source.
    loops: Label,
    innermost: Option<Innermost>,
    /// The most levels that skips may have added.
    added_depth: usize,
}

struct Lowering<'a> {
    editor: Editor<'a>,
    jumps: FxHashMap<StmtId, Jumps>,
}

pub(super) fn lower(editor: Editor, mut body: Vec<Stmt>) -> Vec<Stmt> {
    let mut jumps = FxHashMap::default();
    label(&mut body, &mut Vec::new(), &mut jumps);
    Lowering { editor, jumps }.block(body, Around::default())
}

fn code_of(label: Label) -> Operand {
    Scalar::from_i64(Type::I32, label.into()).into()
}

impl Lowering<'_> {
    fn block(&mut self, block: Vec<Stmt>, around: Around) -> Vec<Stmt> {
        let mut out = Vec::with_capacity(block.len());
        for mut stmt in block {
            match stmt.kind {
                StmtKind::Continue { condition, loops } => {
                    self.editor.move_to(&stmt);
                    self.jump(&mut out, condition, loops, around);
                }
                StmtKind::Loop(_) => self.looped(&mut out, stmt, around),
                _ => {
                    stmt.blocks_mut().for_each(|inner| *inner = self.block(std::mem::take(inner), around));
                    out.push(stmt);
                }
            }
        }
        out
    }

    fn jump(&mut self, out: &mut Vec<Stmt>, condition: Operand, label: Label, around: Around) {
        match around.innermost {
            Some(Innermost { after, exit }) if label <= after => {
                self.leave(out, condition, exit.filter(|_| label < after), code_of(label))
            }
            _ => out.push(self.editor.stmt(StmtKind::Continue { condition, loops: label })),
        }
    }

    /// Appends a `BREAK`, which records `code` in `exit` if it is taken.
    fn leave(&mut self, out: &mut Vec<Stmt>, condition: Operand, exit: Option<Reg>, code: Operand) {
        out.extend(exit.map(|exit| match self.editor.code[exit].ty {
            Type::Bool => self.editor.assign(exit, Op::Mov, &[condition]),
            _ if condition == boolean(true) => self.editor.assign(exit, Op::Mov, &[code]),
            _ => self.editor.assign(exit, Op::Sel, &[condition, code, exit.into()]),
        }));
        out.push(self.editor.stmt(StmtKind::Break { condition, loops: 1 }));
    }

    fn looped(&mut self, out: &mut Vec<Stmt>, mut stmt: Stmt, around: Around) {
        let StmtKind::Loop(looped) = &mut stmt.kind else { unreachable!("it is a loop") };
        let (jumps, body, after) = (self.jumps[&stmt.id], std::mem::take(&mut looped.body), 2 * around.loops);
        let around = Around { loops: around.loops + 1, ..around };
        if !runs_once(looped) || jumps.labels == 0 {
            let place = stmt.clone();
            return self.breakable(out, stmt, (after, jumps.labels), around, |this, around| {
                this.body(&place, body, jumps, around)
            });
        }
        let (index, first) = (looped.index, integer(looped.lo.constant));
        let body = self.body(&stmt, body, jumps, around);
        self.editor.move_to(&stmt);
        if any(&body, |inner| mentions(inner, index)) {
            self.editor.demote(index);
            out.push(self.editor.assign(index, Op::Mov, &[first]));
        }
        if can_merge(self.editor.code, &body) {
            out.extend(body);
        } else {
            out.push(self.editor.stmt(StmtKind::If { condition: boolean(true), then: body, otherwise: Vec::new() }));
        }
    }

    /// The body of the loop `stmt`, without jumps to its end.
    fn body(&mut self, stmt: &Stmt, body: Vec<Stmt>, jumps: Jumps, around: Around) -> Vec<Stmt> {
        let (end, added_depth) = (2 * (around.loops - 1) + 1, around.added_depth + jumps.skips);
        if added_depth <= MAX_ADDED_DEPTH {
            let body = self.block(body, Around { added_depth, ..around });
            return if jumps.skips == 0 { body } else { skips::remove(&mut self.editor, body, end) };
        }
        self.editor.move_to(stmt);
        let (index, mut out) = (self.editor.index("once"), Vec::new());
        let once = self.editor.looped(false, index, [0.into(), 1.into()], Vec::new());
        self.breakable(&mut out, once, (end, jumps.labels), around, |this, around| this.block(body, around));
        out
    }

    /// Appends the loop `stmt`, whose body `fill` makes and whose `BREAK` goes to `after`. Those of `labels` that lie
    /// further out get a jump after it.
    fn breakable(
        &mut self,
        out: &mut Vec<Stmt>,
        mut stmt: Stmt,
        (after, labels): (Label, Labels),
        around: Around,
        fill: impl FnOnce(&mut Self, Around) -> Vec<Stmt>,
    ) {
        let further = labels & below(after);
        let none = if further.count_ones() == 1 { boolean(false) } else { code_of(Label::MAX) };
        self.editor.move_to(&stmt);
        let exit = (further != 0).then(|| self.editor.compute(out, "left", Op::Mov, &[none]));
        let body = fill(self, Around { innermost: Some(Innermost { after, exit }), ..around });
        self.editor.move_to(&stmt);
        *stmt.blocks_mut().next().expect("it is a loop") = body;
        out.push(stmt);

        let Some(exit) = exit else { return };
        if further.count_ones() == 1 {
            return self.jump(out, exit.into(), further.ilog2() as Label, around);
        }
        // One test serves all the jumps that leave the next loop too, so that code grows only with the number of jumps.
        let outer = around.innermost.filter(|outer| further & below(outer.after) != 0);
        for label in (outer.map_or(0, |outer| outer.after)..after).filter(|label| further >> label & 1 == 1) {
            let taken = self.editor.compute(out, "taken", Op::Eq, &[exit.into(), code_of(label)]);
            self.jump(out, taken.into(), label, around);
        }
        if let Some(outer) = outer {
            let taken = self.editor.compute(out, "taken", Op::Lt, &[exit.into(), code_of(outer.after)]);
            self.leave(out, taken.into(), outer.exit, exit.into());
        }
    }
}
