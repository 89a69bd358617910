//! Halves without a sign what is never negative, as in a binary search. Vectors of `i64` have no signed shift before AVX-512.
//!
//! Only values that loops carry take part, since the prover follows the others through a `DIV` and not through this.

use super::interval::Interval;
use lanevm_isa::{Draft, Op, Operand, Reg, RegisterKind, Scalar, Stmt, StmtKind, Type, walk};

/// `ranges` has all the values of each register.
pub(super) fn halve(draft: &mut Draft, ranges: &[Option<Interval>]) {
    let (mut body, mut writes) = (std::mem::take(&mut draft.body), vec![0_u32; draft.registers.len()]);
    walk(&body, &mut |stmt| stmt.written().into_iter().for_each(|reg| writes[reg.0 as usize] += 1));
    let mut is_carried: Vec<bool> = writes.iter().map(|&count| count > 1).collect();
    walk(&body, &mut |stmt| {
        if let StmtKind::Compute { dst, .. } = stmt.kind {
            is_carried[dst.0 as usize] |= stmt.named_reads().any(|reg| is_carried[reg.0 as usize]);
        }
    });
    let suits = |reg: Reg| {
        is_carried[reg.0 as usize]
            && ranges.get(reg.0 as usize).is_some_and(|own| own.is_some_and(|range| range.lo >= 0))
    };
    rewrite(draft, &mut body, &suits);
    draft.body = body;
}

fn rewrite(draft: &mut Draft, block: &mut Vec<Stmt>, suits: &impl Fn(Reg) -> bool) {
    for mut stmt in std::mem::take(block) {
        stmt.blocks_mut().for_each(|inner| rewrite(draft, inner, suits));
        if let StmtKind::Compute { op: op @ (Op::Div | Op::Shr), dst, ref sources } = stmt.kind
            && let [Operand::Reg(value), Operand::Literal(by)] = sources[..]
            && (draft[dst].ty, by.to_i128()) == (Type::I64, if op == Op::Div { 2 } else { 1 })
            && suits(value)
        {
            let [bits, half] = ["bits", "half"].map(|name| draft.add_register(name, Type::U64, RegisterKind::Variable));
            let mut push = |op, dst, sources: &[Operand]| {
                block.push(Stmt { kind: StmtKind::Compute { op, dst, sources: sources.into() }, ..stmt.clone() })
            };
            push(Op::Cvt, bits, &[value.into()]);
            push(Op::Shr, half, &[bits.into(), Scalar::from_bits(Type::U64, 1).into()]);
            push(Op::Cvt, dst, &[half.into()]);
        } else {
            block.push(stmt);
        }
    }
}
