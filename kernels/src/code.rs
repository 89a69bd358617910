//! Shorthand over the builder, for kernels that are written by hand.

use lanevm_isa::{Builder, Index, Op, Operand, Reg, Scalar, StmtKind, Term, Type};

/// A second source: a register, or a number that takes the type of the first.
pub(crate) trait Source: Copy {
    fn operand(self, ty: Type) -> Operand;
}

impl Source for Reg {
    fn operand(self, _: Type) -> Operand {
        self.into()
    }
}

impl Source for Operand {
    fn operand(self, _: Type) -> Operand {
        self
    }
}

impl Source for i64 {
    fn operand(self, ty: Type) -> Operand {
        Scalar::from_i64(ty, self).into()
    }
}

/// A trait only because the builder belongs to another crate.
pub(crate) trait Code {
    /// A new register that starts as `value`.
    fn variable(&mut self, name: &str, ty: Type, value: impl Source) -> Reg;
    fn binary(&mut self, name: &str, op: Op, a: Reg, b: impl Source) -> Reg;
    /// `target = target op other`.
    fn update(&mut self, target: Reg, op: Op, other: impl Source);
    fn set(&mut self, target: Reg, value: impl Source);
    /// `source` as a `ty`, which is itself if it is one.
    fn cast(&mut self, ty: Type, source: Reg) -> Reg;
    /// `then` if `condition` holds, and else `otherwise`. If both are numbers, they are `i64`.
    fn select(&mut self, name: &str, condition: Reg, then: impl Source, otherwise: impl Source) -> Reg;
    fn branch(&mut self, condition: Reg, then: impl FnOnce(&mut Builder), otherwise: impl FnOnce(&mut Builder));
    fn only_if(&mut self, condition: Reg, then: impl FnOnce(&mut Builder));
    fn break_if(&mut self, op: Op, a: Reg, b: impl Source);
}

impl Code for Builder {
    fn variable(&mut self, name: &str, ty: Type, value: impl Source) -> Reg {
        self.compute(name, Op::Mov, &[value.operand(ty)])
    }

    fn binary(&mut self, name: &str, op: Op, a: Reg, b: impl Source) -> Reg {
        self.compute(name, op, &[a.into(), b.operand(self.draft()[a].ty)])
    }

    fn update(&mut self, target: Reg, op: Op, other: impl Source) {
        self.assign(target, op, &[target.into(), other.operand(self.draft()[target].ty)]);
    }

    fn set(&mut self, target: Reg, value: impl Source) {
        self.assign(target, Op::Mov, &[value.operand(self.draft()[target].ty)]);
    }

    fn cast(&mut self, ty: Type, source: Reg) -> Reg {
        if self.draft()[source].ty == ty { source } else { self.convert("t", Op::Cvt, ty, source) }
    }

    fn select(&mut self, name: &str, condition: Reg, then: impl Source, otherwise: impl Source) -> Reg {
        let registers = [then.operand(Type::I64), otherwise.operand(Type::I64)].into_iter();
        let ty = registers.filter(|side| matches!(side, Operand::Reg(_))).map(|side| self.draft().type_of(side)).next();
        let ty = ty.unwrap_or(Type::I64);
        self.compute(name, Op::Sel, &[condition.into(), then.operand(ty), otherwise.operand(ty)])
    }

    fn branch(&mut self, condition: Reg, then: impl FnOnce(&mut Builder), otherwise: impl FnOnce(&mut Builder)) {
        let (then, otherwise) = (self.block(then).0, self.block(otherwise).0);
        self.push(StmtKind::If { condition: condition.into(), then, otherwise });
    }

    fn only_if(&mut self, condition: Reg, then: impl FnOnce(&mut Builder)) {
        self.branch(condition, then, |_| {});
    }

    fn break_if(&mut self, op: Op, a: Reg, b: impl Source) {
        let done = self.binary("done", op, a, b);
        self.push(StmtKind::Break { condition: done.into(), loops: 1 });
    }
}

/// The subscript `index + other`.
pub(crate) fn plus(index: impl Into<Index>, other: Reg) -> Index {
    let mut index = index.into();
    index.terms.push(Term { scale: 1, factor: None, reg: other });
    index
}

/// The subscript `scale * reg`.
pub(crate) fn times(scale: i64, reg: Reg) -> Index {
    let mut index = Index::from(0);
    index.terms.push(Term { scale, factor: None, reg });
    index
}
