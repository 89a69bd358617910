//! Keeps a position that a loop picks, such as that of the nearest centre, in an `i32`. Under lanes, choosing between
//! `i64`s takes twice as many registers as the comparison of 32-bit values that decides.

use crate::edit::{Editor, expand};
use lanevm_isa::analysis::{Condition, Symbols};
use lanevm_isa::{Draft, Op, Operand, Reg, RegisterKind, Stmt, StmtKind, Type, walk};
use rustc_hash::{FxHashMap, FxHashSet};

/// The registers that only take literals and loop indices, and lead to no subscript. Assumes that those indices fit.
pub(super) fn find(code: &Draft, symbols: &mut Symbols) -> FxHashSet<Reg> {
    let (mut writes, mut others) = (FxHashMap::<Reg, Vec<&Stmt>>::default(), FxHashSet::default());
    walk(&code.body, &mut |stmt| {
        match stmt.kind {
            StmtKind::Compute { op: Op::Mov, dst, .. } if code[dst].ty == Type::I64 => {
                writes.entry(dst).or_default().push(stmt)
            }
            _ => others.extend(stmt.written()),
        }
        others.extend(stmt.indices().flat_map(|index| index.regs()).chain(stmt.sizes.iter().copied()));
    });
    let mut candidates: Vec<_> =
        writes.into_iter().filter(|(reg, writes)| writes.len() > 1 && !others.contains(reg)).collect();
    lanevm_isa::sort::by_key(&mut candidates, |own| own.0);
    let mut found = FxHashSet::default();
    for (reg, writes) in candidates {
        let fits = Condition::all(writes.iter().map(|write| match write.operands()[0] {
            Operand::Literal(value) if i32::try_from(value.to_i128()).is_ok() => Condition::True,
            Operand::Reg(index)
                if let (RegisterKind::Index, Some(value)) = (&code[index].kind, symbols.value(index)) =>
            {
                symbols.atoms.between(value, i32::MIN.into(), &i128::from(i32::MAX).into())
            }
            _ => Condition::False,
        }));
        if writes.iter().any(|write| write.reads().next().is_some()) && symbols.is_likely(code, &fits) {
            symbols.assume(fits);
            found.insert(reg);
        }
    }
    found
}

pub(super) fn narrow(code: &mut Draft, positions: &FxHashSet<Reg>) {
    positions.iter().for_each(|reg| code.registers[reg.0 as usize].ty = Type::I32);
    let mut body = std::mem::take(&mut code.body);
    let mut editor = Editor::new(code);
    expand(&mut body, &mut |mut stmt, out| {
        (editor.id, editor.line) = (stmt.id, stmt.line);
        match &mut stmt.kind {
            StmtKind::Compute { op, dst, sources } if positions.contains(dst) => match sources[0] {
                Operand::Literal(value) => sources[0] = value.convert(Type::I32).into(),
                Operand::Reg(_) => *op = Op::Cvt,
            },
            _ => {
                for operand in stmt
                    .operands_mut()
                    .iter_mut()
                    .filter(|own| matches!(own, Operand::Reg(reg) if positions.contains(reg)))
                {
                    let wide = editor.variable("position", Type::I64);
                    out.push(editor.assign(wide, Op::Cvt, &[*operand]));
                    *operand = wide.into();
                }
            }
        }
        out.push(stmt);
    });
    code.body = body;
}
