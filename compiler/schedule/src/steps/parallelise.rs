//! Turns a plain `LOOP` into a `LOOP.PAR`. That keeps the order of errors, so the loop may fail.
//!
//! A register that the loop carries must be a reduction whose order is free, which becomes a `RED`, or a temporary that
//! merely happens to be declared outside.

use super::{Rewrite, rewrite};
use crate::context::{Context, Legal, Site, require};
use crate::edit::{Editor, expand, walk_mut};
use crate::registers::{carrying, is_private, ordered_fold, reduction, update};
use crate::step::Refusal;
use lanevm_isa::analysis::{breaks, outer_writes};
use lanevm_isa::{Loop, Op, Operand, Reg, Scalar, Stmt, StmtKind, Target};

/// Finding out whether a register is a temporary takes a walk over the program, so a large one has none.
const MAX_SEARCHED_REGISTERS: usize = 4096;

/// The registers that a loop carries.
pub(super) struct Carried {
    reduced: Vec<Reg>,
    private: Vec<Reg>,
}

impl Carried {
    pub fn of(cx: &Context, site: Site) -> Legal<Carried> {
        require(!site.looped.parallel, "it is a LOOP.PAR already")?;
        require(!site.looped.is_endless(), "the number of its iterations is not known when it starts")?;
        require(!breaks(site.body()), "the loop has a BREAK")?;
        let (code, mut carried) = (cx.code, Carried { reduced: Vec::new(), private: Vec::new() });
        let may_search = code.registers.len() <= MAX_SEARCHED_REGISTERS;
        for reg in outer_writes(site.stmt) {
            match reduction(site.body(), reg) {
                Some(op) if op.is_ordered(code[reg].ty) => return Err(Refusal::Reorders(code[reg].name.clone())),
                Some(_) => carried.reduced.push(reg),
                None if may_search && is_private(code, site.id(), site.body(), reg) => carried.private.push(reg),
                None => return Err(carrying(code, site.body(), reg)),
            }
        }
        debug_assert!(ordered_fold(code, site.stmt).is_none_or(|reg| carried.private.contains(&reg)));
        Ok(carried)
    }

    /// `looped` as a `LOOP.PAR`.
    pub fn parallel(&self, editor: &mut Editor, mut looped: Loop) -> Stmt {
        for &reg in &self.private {
            let own = editor.like(reg);
            let mut rename = |other| if other == reg { own } else { other };
            walk_mut(&mut looped.body, &mut |stmt| stmt.map_names(&mut rename, &mut |buf| buf));
            looped.body.insert(0, editor.assign(own, Op::Mov, &[Scalar::from_bits(editor.code[reg].ty, 0).into()]));
        }
        expand(&mut looped.body, &mut |stmt, out| {
            let reg = stmt.written().filter(|reg| self.reduced.contains(reg));
            let (Some((reg, op)), StmtKind::Compute { op: plain, sources, .. }) =
                (reg.and_then(|reg| Some((reg, update(&stmt, reg)?))), &stmt.kind)
            else {
                return out.push(stmt);
            };
            let others: Vec<Operand> = sources.iter().copied().filter(|&source| source != reg.into()).collect();
            let value = match plain {
                Op::Sub => editor.compute(out, "negated", Op::Neg, &others).into(),
                Op::Fma => editor.compute(out, "product", Op::Mul, &others).into(),
                _ => others[0],
            };
            out.push(Stmt { kind: StmtKind::Reduce { op, target: Target::Reg(reg), value }, ..stmt });
        });
        editor.stmt(StmtKind::Loop(Loop { parallel: true, ..looped }))
    }
}

pub(super) fn parallelise(cx: &mut Context, site: Site) -> Legal<Rewrite> {
    let carried = Carried::of(cx, site)?;
    // A conflict would only keep the `LOOP.PAR` in order, so the step rests on no test. The plan makes its own.
    cx.independence(site.stmt).as_ref().map_err(|&conflict| site.conflict(conflict))?;
    rewrite(move |editor, looped| vec![carried.parallel(editor, looped)])
}
