//! Settles the arithmetic on positions that a kernel's fixed sizes decide. Kernels are written for any sizes, and every
//! later stage costs in proportion to their statements.

use lanevm_isa::{Draft, Index, Op, Operand, Reg, Scalar, Stmt, StmtKind, Term, Type, meaning, walk};

/// A register, if there is one, plus a number.
type Sum = (Option<Reg>, i64);

/// What is known of a register that the kernel has made.
#[derive(Clone, Copy, Default)]
struct Facts {
    writes: u32,
    value: Option<Sum>,
    is_read: bool,
}

struct Tidier<'a> {
    draft: &'a Draft,
    /// The kernel's first register. It writes no earlier one.
    first: usize,
    facts: Vec<Facts>,
}

/// Tidies the open block of `draft`, which is a kernel that has made the registers from the number `first` on.
pub(super) fn tidy(draft: &mut Draft, first: usize) {
    let mut body = std::mem::take(&mut draft.body);
    let mut tidier = Tidier { draft, first, facts: vec![Facts::default(); draft.registers.len() - first] };
    walk(&body, &mut |stmt| {
        if let Some(facts) = stmt.written().and_then(|reg| tidier.facts(reg)) {
            facts.writes += 1;
        }
    });
    body.iter_mut().for_each(|stmt| tidier.settle(stmt));
    // What the block itself declares stays, since later code can see it.
    body.iter_mut().flat_map(Stmt::blocks_mut).for_each(|inner| tidier.sweep(inner));
    draft.body = body;
}

/// Whether `stmt` is a plain loop that runs once, and could as well be its body.
fn runs_once(stmt: &Stmt) -> bool {
    let Some(own) = stmt.as_loop().filter(|own| !own.parallel && own.step_factor.is_none()) else { return false };
    (own.lo.as_constant(), own.hi.as_constant(), own.step) == (Some(0), Some(1), 1)
        && !own.body.iter().any(|inner| matches!(inner.kind, StmtKind::Declare(_)))
}

impl Tidier<'_> {
    fn facts(&mut self, reg: Reg) -> Option<&mut Facts> {
        self.facts.get_mut((reg.0 as usize).checked_sub(self.first)?)
    }

    fn value(&mut self, reg: Reg) -> Option<Sum> {
        self.facts(reg)?.value
    }

    /// An `i64` that keeps its value.
    fn sum(&mut self, operand: Operand) -> Option<Sum> {
        (self.draft.type_of(operand) == Type::I64).then_some(())?;
        match operand {
            Operand::Literal(value) => Some((None, value.bits() as i64)),
            Operand::Reg(reg) if self.facts(reg).is_some_and(|facts| facts.writes > 1) => None,
            Operand::Reg(reg) => self.value(reg).or(Some((Some(reg), 0))),
        }
    }

    fn result(&mut self, op: Op, sources: &[Operand]) -> Option<Sum> {
        let (left, right) = match *sources {
            [only] if op == Op::Mov => return self.sum(only),
            [left, right] => (self.sum(left)?, self.sum(right)?),
            _ => return None,
        };
        match (op, left, right) {
            (_, (None, a), (None, b)) => {
                let sides = [a, b].map(|side| Scalar::from_bits(Type::I64, side as u64));
                Some((None, meaning::evaluate(op, Type::I64, &sides).bits() as i64))
            }
            (Op::Add, (reg, a), (None, b)) | (Op::Add, (None, b), (reg, a)) => Some((reg, a.wrapping_add(b))),
            (Op::Sub, (reg, a), (None, b)) => Some((reg, a.wrapping_sub(b))),
            (Op::Mul, (None, 0), _) | (Op::Mul, _, (None, 0)) => Some((None, 0)),
            (Op::Mul, (None, 1), other) | (Op::Mul | Op::Div, other, (None, 1)) => Some(other),
            _ => None,
        }
    }

    fn substitute(&mut self, index: &mut Index) {
        index.terms.retain(|term: &mut Term| {
            if let Some((None, factor)) = term.factor.and_then(|factor| self.value(factor)) {
                (term.scale, term.factor) = (term.scale.wrapping_mul(factor), None);
            }
            let Some((reg, number)) = self.value(term.reg).filter(|_| term.factor.is_none()) else { return true };
            index.constant = index.constant.wrapping_add(term.scale.wrapping_mul(number));
            reg.inspect(|&reg| term.reg = reg).is_some()
        });
    }

    /// Writes what is known into `stmt` and all inside it.
    fn settle(&mut self, stmt: &mut Stmt) {
        stmt.for_each_index(|index| self.substitute(index));
        for operand in stmt.operands_mut() {
            let Operand::Reg(reg) = *operand else { continue };
            match self.value(reg) {
                Some((None, number)) => *operand = Scalar::from_bits(Type::I64, number as u64).into(),
                Some((Some(same), 0)) => *operand = same.into(),
                _ => {}
            }
        }
        let known = match &stmt.kind {
            StmtKind::Compute { op, dst, sources } if self.draft[*dst].ty == Type::I64 => {
                self.result(*op, sources).map(|value| (*dst, value))
            }
            StmtKind::Loop(own) if runs_once(stmt) => Some((own.index, (None, 0))),
            _ => None,
        };
        if let Some((reg, value)) = known
            && let Some(facts) = self.facts(reg).filter(|facts| facts.writes <= 1)
        {
            facts.value = Some(value);
        }
        stmt.blocks_mut().flatten().for_each(|inner| self.settle(inner));
    }

    fn read(&mut self, reg: Reg) {
        if let Some(facts) = self.facts(reg) {
            facts.is_read = true;
        }
    }

    /// Drops what nothing reads, and the loops around bodies that run once.
    fn sweep(&mut self, block: &mut Vec<Stmt>) {
        block.reverse();
        block.retain_mut(|stmt| {
            stmt.blocks_mut().for_each(|inner| self.sweep(inner));
            match stmt.kind {
                StmtKind::Compute { dst, .. } if self.facts(dst).is_some_and(|own| own.writes == 1 && !own.is_read) => {
                    return false;
                }
                StmtKind::Declare(buf) => self.draft.computed_sizes(buf).for_each(|reg| self.read(reg)),
                _ => stmt.named_reads().for_each(|reg| self.read(reg)),
            }
            true
        });
        block.reverse();
        for position in (0..block.len()).rev() {
            if runs_once(&block[position])
                && let StmtKind::Loop(own) = &mut block[position].kind
                && self.facts(own.index).is_some_and(|facts| !facts.is_read)
            {
                let body = std::mem::take(&mut own.body);
                block.splice(position..=position, body);
            }
        }
        block.shrink_to_fit();
    }
}
