//! Makes every loop count up by a literal.
//!
//! ```text
//! WHILE p                =>  LOOP _, 2^63-1:         BREAK not p
//! LOOP i, lo, hi, -3     =>  LOOP k, -1-lo, -1-hi, 3:  i = -1-k
//! LOOP i, lo, hi, s      =>  LOOP k, trips:          i = lo + k*s
//! ```

use crate::edit::{Editor, boolean, integer, subtracted_from};
use lanevm_isa::{Index, Loop, Op, Operand, Scalar, Stmt, StmtKind, Term, Type};

pub(super) fn is_normal(looped: &Loop) -> bool {
    looped.step > 0 && looped.step_factor.is_none()
}

/// Appends `stmt`, or what takes its place.
pub(super) fn count_up(editor: &mut Editor, stmt: Stmt, out: &mut Vec<Stmt>) {
    editor.move_to(&stmt);
    let looped = match stmt.kind {
        StmtKind::While { condition, body } => endless(editor, condition, body),
        StmtKind::Loop(looped) if is_normal(&looped) => looped,
        StmtKind::Loop(looped) if looped.step_factor.is_none() && looped.step != i64::MIN => mirrored(editor, looped),
        StmtKind::Loop(looped) => counted(editor, looped, out),
        _ => return out.push(stmt),
    };
    out.push(editor.stmt(StmtKind::Loop(looped)));
}

fn endless(editor: &mut Editor, condition: Operand, rest: Vec<Stmt>) -> Loop {
    let mut body = Vec::new();
    if condition != boolean(true) {
        let condition = editor.compute(&mut body, "done", Op::Not, &[condition]).into();
        body.push(editor.stmt(StmtKind::Break { condition, loops: 1 }));
    }
    body.extend(rest);
    let index = editor.index("round");
    Loop { parallel: false, index, lo: 0.into(), hi: i64::MAX.into(), step: 1, step_factor: None, body }
}

/// `-1 - i` reverses the order of all of `i64`, so no bound overflows.
fn mirrored(editor: &mut Editor, mut looped: Loop) -> Loop {
    let index = editor.index("mirrored");
    editor.demote(looped.index);
    looped.body.insert(0, editor.assign(looped.index, Op::Sub, &[integer(-1), index.into()]));
    let [lo, hi] = [&looped.lo, &looped.hi].map(|bound| subtracted_from(-1, bound));
    Loop { index, lo, hi, step: -looped.step, ..looped }
}

/// The count is computed without a `SEL`, so that the prover can follow it to the launch. The distance between the bounds
/// needs all of `u64`.
fn counted(editor: &mut Editor, mut looped: Loop, out: &mut Vec<Stmt>) -> Loop {
    let scaled = |reg| Index { terms: [Term { scale: looped.step, factor: None, reg }].into(), constant: 0 };
    let step = looped.step_factor.map_or(looped.step.into(), scaled);
    // The body may change the registers that these name.
    let [lo, hi, step] = [("first", &looped.lo), ("end", &looped.hi), ("step", &step)].map(|(name, index)| {
        let value = editor.evaluate(out, name, index);
        Operand::from(editor.compute(out, name, Op::Mov, &[value]))
    });
    let mut compute = |op, sources: &[Operand]| Operand::from(editor.compute(out, "distance", op, sources));
    let (at_most_one, at_least_minus_one) =
        (compute(Op::Min, &[step, integer(1)]), compute(Op::Max, &[step, integer(-1)]));
    let (up, down) =
        (compute(Op::Max, &[at_most_one, integer(0)]), compute(Op::Min, &[at_least_minus_one, integer(0)]));
    let (higher, lower) = (compute(Op::Max, &[hi, lo]), compute(Op::Min, &[hi, lo]));
    let (above, below) = (compute(Op::Sub, &[higher, lo]), compute(Op::Sub, &[lower, lo]));
    let downward = compute(Op::Mul, &[below, down]);
    let sides = [compute(Op::Fma, &[above, up, downward]), compute(Op::Abs, &[step])];
    let sides = sides.map(|side| editor.convert(out, side, Type::U64));

    let mut compute = |op, sources: &[Operand]| Operand::from(editor.compute(out, "trips", op, sources));
    let unsigned = |value: i64| Operand::from(Scalar::from_i64(Type::U64, value));
    let (whole, rest) = (compute(Op::Div, &sides), compute(Op::Rem, &sides));
    let partial = compute(Op::Min, &[rest, unsigned(1)]);
    let trips = compute(Op::Add, &[whole, partial]);
    // No run gets through more iterations than this.
    let trips = compute(Op::Min, &[trips, unsigned(i64::MAX)]);
    let (hi, index) = (editor.variable("trips", Type::I64), editor.index("number"));
    out.push(editor.assign(hi, Op::Cvt, &[trips]));

    editor.demote(looped.index);
    looped.body.insert(0, editor.assign(looped.index, Op::Fma, &[index.into(), step, lo]));
    Loop { index, lo: 0.into(), hi: hi.into(), step: 1, step_factor: None, ..looped }
}
