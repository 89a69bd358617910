//! Computes a register that a loop counts up from the iteration's number, so that no iteration waits for another.
//!
//! ```text
//! LOOP i, 0, n, 3          LOOP t, trips
//!   STG y[at], v      =>     i = 3*t; own = at + 4*t; STG y[own], v; ADD own, own, 4
//!   ADD at, at, 4          END
//! END                      at = at + 4*trips
//! ```

use super::{Rewrite, rewrite};
use crate::context::{Context, Legal, Site, require};
use crate::edit::{expr, expr_of, span, walk_mut};
use crate::registers::{any, mentions};
use lanevm_isa::analysis::outer_writes;
use lanevm_isa::{Draft, Op, Operand, Reg, SizeOp, StmtKind};

/// The register, `ADD` or `SUB`, and the amount.
type Induction = (Reg, Op, Operand);

/// The integer registers that each iteration moves once by the same amount, and also reads.
fn inductions(code: &Draft, site: Site) -> Vec<Induction> {
    let induction = |reg: Reg| {
        let update = site.body().iter().find(|stmt| stmt.written() == Some(reg))?;
        let StmtKind::Compute { op, sources, .. } = &update.kind else { return None };
        let amount = match (op, &sources[..]) {
            (Op::Add | Op::Sub, &[own, amount]) | (Op::Add, &[amount, own]) if own == reg.into() => amount,
            _ => return None,
        };
        let is_steady =
            code[reg].ty.is_integer() && if let Operand::Reg(by) = amount { site.is_fixed(by) } else { true };
        let is_only_write = !any(site.body(), |stmt| stmt.id != update.id && stmt.written() == Some(reg));
        let is_read = any(site.body(), |stmt| stmt.id != update.id && mentions(stmt, reg));
        (is_steady && is_only_write && is_read).then_some((reg, *op, amount))
    };
    outer_writes(site.stmt).into_iter().filter_map(induction).collect()
}

pub(crate) fn has_inductions(code: &Draft, site: Site) -> bool {
    !site.looped.parallel && !inductions(code, site).is_empty()
}

pub(super) fn substitute(cx: &mut Context, site: Site) -> Legal<Rewrite> {
    let found = inductions(cx.code, site);
    require(!found.is_empty(), "it counts up no register")?;
    cx.has_plain_bounds(site)?;
    rewrite(move |editor, mut looped| {
        use SizeOp::{Add, Div, Max, Mul};
        let (mut out, mut body, mut after) = (Vec::new(), Vec::new(), Vec::new());
        let trips = expr(Div, expr(Add, span(&looped), looped.step - 1), looped.step);
        let (end, number) = (editor.bound(&mut out, "trips", trips.clone()), editor.index("number"));
        let index = expr(Add, expr_of(&looped.lo), expr(Mul, looped.step, number));
        let mut names = vec![(looped.index, editor.index_as(&mut body, looped.index, index))];
        for (reg, op, amount) in found {
            let (own, ty) = (editor.like(reg), editor.code[reg].ty);
            let count = editor.convert(&mut body, number.into(), ty);
            let moved = editor.compute(&mut body, "moved", Op::Mul, &[count, amount]);
            body.push(editor.assign(own, op, &[reg.into(), moved.into()]));
            names.push((reg, own));

            // A total that the launch fixes lets the loop around this one substitute in turn.
            let done = expr(Max, trips.clone(), 0);
            let total = match amount {
                Operand::Literal(by) if by.to_i128().abs() < 1 << 16 => {
                    let total = editor.operand(&mut after, "moved", expr(Mul, done, by.to_i128() as i64));
                    editor.convert(&mut after, total, ty)
                }
                _ => {
                    let done = editor.operand(&mut after, "trips", done);
                    let done = editor.convert(&mut after, done, ty);
                    editor.compute(&mut after, "moved", Op::Mul, &[done, amount]).into()
                }
            };
            after.push(editor.assign(reg, op, &[reg.into(), total]));
        }
        let mut rename = |reg| names.iter().find(|name| name.0 == reg).map_or(reg, |name| name.1);
        walk_mut(&mut looped.body, &mut |stmt| stmt.map_names(&mut rename, &mut |buf| buf));
        body.append(&mut looped.body);
        out.push(editor.looped(false, number, [0.into(), end], body));
        out.append(&mut after);
        out
    })
}
