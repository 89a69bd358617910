//! Integers as formulas over registers: what can be proved of them, and how they become subscripts and sizes.

use super::{Builder, integer};
use crate::routine::{REGISTER_MARK, Source};
use crate::{Atom, Dim, Formula};
use lanevm_isa::{Index, Op, Operand, Reg, Size, SizeOp, Term, Type};

/// The most registers that one proof replaces by their limits.
const PROOF_STEPS: usize = 8;

/// A formula with more terms gets a name of its own.
const MAX_TERMS: usize = 6;

/// The value of the `i64` register `reg`.
pub(super) fn length_in(reg: Reg, is_natural: bool) -> Dim {
    Dim::computed(&format!("{REGISTER_MARK}{}", reg.0), !is_natural)
}

impl Builder {
    pub(super) fn register_of(&self, atom: &Atom) -> Option<Reg> {
        let Atom::Name(name) = atom else { return None };
        if let Source::Register(reg) = self.routine.source(name.as_str())? { Some(reg) } else { None }
    }

    /// Whether `accept` takes every register in `dim`, and no other length in it depends on data.
    pub(super) fn is_over(&self, dim: &Dim, accept: impl Fn(Reg) -> bool) -> bool {
        let mut all = true;
        dim.as_ref()
            .walk(&mut |atom| all &= atom.operands().next().is_some() || self.register_of(atom).is_some_and(&accept));
        all
    }

    /// Whether `dim` is known at launch.
    pub(super) fn is_fixed(&self, dim: &Dim) -> bool {
        self.is_over(dim, |reg| self.routine.draft[reg].is_launch_value())
    }

    /// Whether `dim` is sure to be at least 0, given the ranges of loop indices and checked subscripts.
    pub(super) fn is_natural(&self, dim: &Dim) -> bool {
        let mut formula = dim.as_ref().clone();
        for _ in 0..PROOF_STEPS {
            if formula.is_never_negative() {
                return true;
            }
            let Some(lower) = self.lowered(&formula) else { break };
            formula = lower;
        }
        false
    }

    /// A formula that is no greater, with a limit in place of the latest register that has one.
    fn lowered(&self, formula: &Formula) -> Option<Formula> {
        let ranged = formula
            .atoms()
            .filter_map(|atom| Some((self.register_of(atom).filter(|reg| self.ranges.contains_key(reg))?, atom)));
        let (reg, atom) = ranged.max_by_key(|&(reg, _)| reg)?;
        let mut weight = Formula::default();
        for term in formula.terms().iter().filter(|term| term.factors.contains(atom)) {
            let others: Vec<Formula> =
                term.factors.iter().filter(|&own| own != atom).cloned().map(Formula::from).collect();
            (others.len() + 1 == term.factors.len()).then_some(())?;
            weight = &weight + &(&Formula::product(&others) * &Formula::constant(term.scale));
        }
        let end = [&weight, &-&weight].into_iter().position(Formula::is_never_negative)?;
        let limit = self.ranges[&reg][end].as_ref()?;
        Some(formula + &(&weight * &(limit.as_ref() - &atom.clone().into())))
    }

    /// Whether `a` is at most `b`: by proof, or for sizes that are known at launch by assuming what holds now.
    pub(super) fn at_most(&self, a: &Dim, b: &Dim) -> Option<bool> {
        if self.is_natural(&(b - a)) {
            Some(true)
        } else if self.is_natural(&(a - b - 1)) {
            Some(false)
        } else {
            a.at_most(b)
        }
    }

    pub fn least(&self, a: &Dim, b: &Dim) -> Dim {
        self.at_most(a, b).map_or_else(|| Dim::min(a, b), |is_first| if is_first { a } else { b }.clone())
    }

    pub(super) fn greatest(&self, a: &Dim, b: &Dim) -> Dim {
        self.at_most(b, a).map_or_else(|| Dim::max(a, b), |is_first| if is_first { a } else { b }.clone())
    }

    /// Whether `dim` is cheap enough to compute again wherever it is used.
    pub(super) fn is_brief(&self, dim: &Dim) -> bool {
        let terms = dim.as_ref().terms();
        let is_plain = |term: &crate::Term| {
            term.factors.len() <= 2 && term.factors.iter().all(|atom| matches!(atom, Atom::Name(_)))
        };
        let is_small =
            i64::try_from(dim.as_ref().offset()).is_ok() && terms.iter().all(|term| i64::try_from(term.scale).is_ok());
        is_small && terms.len() <= MAX_TERMS && (terms.iter().all(is_plain) || self.is_fixed(dim))
    }

    /// The same value, as a brief formula that shows it if it `is_natural`. Equal formulas get one name.
    pub(super) fn named(&mut self, dim: &Dim, is_natural: bool) -> Dim {
        let is_evident = !is_natural || dim.as_ref().is_never_negative() || self.is_fixed(dim);
        if self.is_brief(dim) && is_evident {
            return dim.clone();
        } else if let Some((_, name)) = self.cursor.named.iter().rev().take(64).find(|known| known.0 == *dim) {
            return name.clone();
        }
        let reg = self.in_register(dim);
        let name = length_in(reg, is_natural || self.is_natural(dim));
        self.cursor.named.push((dim.clone(), name.clone()));
        name
    }

    /// A new register that has the value of `dim`.
    pub(super) fn in_register(&mut self, dim: &Dim) -> Reg {
        let (value, reg) = (self.operand(dim), self.register(Type::I64));
        self.assign(reg, value);
        self.operands.insert(reg, (Op::Mov, [value][..].into()));
        reg
    }

    pub(super) fn operand(&mut self, dim: &Dim) -> Operand {
        self.evaluate(dim.as_ref())
    }

    fn evaluate(&mut self, formula: &Formula) -> Operand {
        let mut sum = None;
        for term in formula.terms() {
            let subtracts = term.scale == -1 && sum.is_some();
            let scale = (term.scale != 1 && !subtracts).then(|| integer(term.scale as i64));
            let factors: Vec<Operand> = term.factors.iter().map(|atom| self.atom(atom)).chain(scale).collect();
            let product = self.fold(Op::Mul, factors);
            sum = Some(
                sum.map_or(product, |sum| self.compute(if subtracts { Op::Sub } else { Op::Add }, &[sum, product])),
            );
        }
        let offset = (formula.offset() != 0 || sum.is_none()).then(|| integer(formula.offset() as i64));
        self.fold(Op::Add, sum.into_iter().chain(offset).collect())
    }

    fn fold(&mut self, op: Op, operands: Vec<Operand>) -> Operand {
        operands[1..].iter().fold(operands[0], |all, &next| self.compute(op, &[all, next]))
    }

    fn atom(&mut self, atom: &Atom) -> Operand {
        if let Some(reg) = self.register_of(atom) {
            return self.convert(reg.into(), Type::I64);
        }
        let operands: Vec<Operand> = atom.operands().map(|inner| self.evaluate(inner)).collect();
        if operands.is_empty() {
            _ = self.require(super::FALSE, "a length is too large, or too intricate a formula");
            return integer(0);
        }
        self.fold(if matches!(atom, Atom::Max(_)) { Op::Max } else { Op::Div }, operands)
    }

    /// `dim` as a subscript or a loop's bound.
    pub(super) fn index(&mut self, dim: &Dim) -> Index {
        let term = |term: &crate::Term| {
            let names: Option<Vec<Reg>> = term.factors.iter().map(|atom| self.register_of(atom)).collect();
            let (factor, reg) = match names.as_deref() {
                Some(&[reg]) => (None, reg),
                Some(&[factor, reg]) => (Some(factor), reg),
                _ => {
                    let factors: Vec<Formula> = term.factors.iter().cloned().map(Formula::from).collect();
                    (None, self.in_register(&Dim::from_formula(Formula::product(&factors))))
                }
            };
            Term { scale: term.scale as i64, factor, reg }
        };
        Index { terms: dim.as_ref().terms().iter().map(term).collect(), constant: dim.as_ref().offset() as i64 }
    }

    /// `dim` as a size of a buffer that is declared next.
    pub(super) fn size(&mut self, dim: &Dim) -> Size {
        if self.is_fixed(dim) && self.is_brief(dim) {
            self.fixed_size(dim.as_ref())
        } else {
            self.in_register(dim).into()
        }
    }

    pub(super) fn fixed_size(&self, formula: &Formula) -> Size {
        let join = |op, sizes: Vec<Size>| sizes.into_iter().reduce(|a, b| Size::binary(op, a, b)).unwrap_or(0.into());
        let factor = |atom: &Atom| match self.register_of(atom) {
            Some(reg) => reg.into(),
            None => {
                let op = if matches!(atom, Atom::Max(_)) { SizeOp::Max } else { SizeOp::Div };
                join(op, atom.operands().map(|inner| self.fixed_size(inner)).collect())
            }
        };
        let terms = formula.terms().iter().map(|term| {
            let scale = (term.scale != 1).then(|| Size::from(term.scale as i64));
            join(SizeOp::Mul, scale.into_iter().chain(term.factors.iter().map(factor)).collect())
        });
        match (formula.offset() as i64, join(SizeOp::Add, terms.collect())) {
            (0, sum) => sum,
            (offset, Size::Literal(0)) => offset.into(),
            (offset @ -0xffff_ffff..0, sum) => Size::binary(SizeOp::Sub, sum, (-offset).into()),
            (offset, sum) => Size::binary(SizeOp::Add, sum, offset.into()),
        }
    }
}
