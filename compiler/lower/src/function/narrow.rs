//! Keeps in `i32` the Python `int`s that always fit it, so that a vector holds twice as many.
//!
//! What leads to a subscript stays `i64`, which is what the prover follows.

use super::interval::Interval;
use lanevm_isa::{Draft, Op, Operand, Reg, RegisterKind, Scalar, Stmt, StmtKind, Type, walk};

/// Whether `op` gives the same number in `i32` as in `i64`, if that and its sources fit.
fn is_exact(op: Op) -> bool {
    use Op::*;
    matches!(op, Mov | Add | Sub | Mul | Fma | Neg | Abs | Min | Max | Div | Rem | And | Or | Xor | Shl | Shr | Sel)
        || matches!(op, Eq | Ne | Lt | Le | Gt | Ge)
}

/// Marks all that `edges` lead to from the registers that are marked.
fn spread(marked: &mut [bool], edges: &[Vec<Reg>]) {
    let mut pending: Vec<usize> = (0..marked.len()).filter(|&at| marked[at]).collect();
    while let Some(at) = pending.pop() {
        let next = edges[at].iter().map(|reg| reg.0 as usize);
        pending.extend(next.filter(|&own| !std::mem::replace(&mut marked[own], true)));
    }
}

fn is_long(operand: &Operand) -> bool {
    matches!(operand, Operand::Literal(value) if value.ty() == Type::I64 && i32::try_from(value.to_i128()).is_err())
}

/// `ranges` has all the values of each register.
pub(super) fn narrow(draft: &mut Draft, ranges: &[Option<Interval>]) {
    let count = draft.registers.len();
    let (mut sources_of, mut users_of) = (vec![Vec::new(); count], vec![Vec::new(); count]);
    let (mut addresses, mut stays) = (vec![false; count], vec![false; count]);
    walk(&draft.body, &mut |stmt| match &stmt.kind {
        StmtKind::Compute { op, dst, sources } if draft[*dst].ty == Type::I64 => {
            let converts = *op == Op::Cvt && draft.type_of(sources[0]) != Type::I64;
            stays[dst.0 as usize] |= !(converts || is_exact(*op)) || sources.iter().any(is_long);
            for source in stmt.named_reads().filter(|&reg| draft[reg].ty == Type::I64) {
                sources_of[dst.0 as usize].push(source);
                users_of[source.0 as usize].push(*dst);
            }
        }
        StmtKind::Compute { .. } => {}
        StmtKind::Store { to, .. } => {
            to.subscripts.iter().flat_map(|own| own.regs()).for_each(|reg| addresses[reg.0 as usize] = true)
        }
        _ => {
            super::tidy::reads(draft, stmt).for_each(|reg| addresses[reg.0 as usize] = true);
            stmt.written().into_iter().for_each(|reg| stays[reg.0 as usize] = true);
        }
    });
    spread(&mut addresses, &sources_of);
    for (at, register) in draft.registers.iter().enumerate() {
        let suits = register.ty == Type::I64 && register.kind == RegisterKind::Variable;
        stays[at] |= addresses[at] || !suits || !ranges[at].is_some_and(|range| range.fits(Type::I32));
    }
    spread(&mut stays, &users_of);
    draft.registers.iter_mut().zip(&stays).filter(|own| !own.1).for_each(|own| own.0.ty = Type::I32);
    let mut body = std::mem::take(&mut draft.body);
    retype(draft, &mut body, &|operand| matches!(operand, Operand::Reg(reg) if !stays[reg.0 as usize]));
    draft.body = body;
}

/// Makes the literals beside narrowed registers `i32`, and widens those registers again for any other use.
fn retype(draft: &mut Draft, block: &mut Vec<Stmt>, is_narrowed: &impl Fn(&Operand) -> bool) {
    for mut stmt in std::mem::take(block) {
        stmt.blocks_mut().for_each(|inner| retype(draft, inner, is_narrowed));
        let runs_narrow = match &stmt.kind {
            StmtKind::Compute { op: Op::Cvt, .. } => {
                block.push(stmt);
                continue;
            }
            StmtKind::Compute { op, dst, sources } if draft[*dst].ty == Type::Bool => {
                let suits = |own: &Operand| is_narrowed(own) || (matches!(own, Operand::Literal(_)) && !is_long(own));
                is_exact(*op) && sources.iter().any(is_narrowed) && sources.iter().all(suits)
            }
            _ => stmt.written().is_some_and(|dst| is_narrowed(&dst.into())),
        };
        let line = stmt.line;
        for operand in stmt.operands_mut() {
            match *operand {
                Operand::Literal(value) if runs_narrow && value.ty() == Type::I64 => {
                    *operand = Scalar::from_i64(Type::I32, value.to_i128() as i64).into();
                }
                narrow if !runs_narrow && is_narrowed(&narrow) => {
                    let dst = draft.add_register("wide", Type::I64, RegisterKind::Variable);
                    block.push(Stmt {
                        line,
                        ..Stmt::new(StmtKind::Compute { op: Op::Cvt, dst, sources: [narrow][..].into() })
                    });
                    *operand = dst.into();
                }
                _ => {}
            }
        }
        block.push(stmt);
    }
}
