//! Writes formulas over lengths as sizes, subscripts and operands.

use lanevm_graph::{Atom, Formula, Name};
use lanevm_isa::{Builder, Index, Op, Operand, Reg, Scalar, Size, SizeOp, Term, Type};
use rustc_hash::FxHashMap;

/// A sum is named after this many terms, so that no size nests too deep.
const TERMS_PER_SIZE: usize = 16;

#[derive(Default)]
pub(super) struct Sizes {
    /// The `i64` register of each name.
    pub names: FxHashMap<Name, Reg>,
    /// The register of each length that has been counted, by its serial number.
    pub counts: FxHashMap<u64, Reg>,
    named: FxHashMap<Formula, Reg>,
    /// Why some formula could not be written. The program is then of no use.
    pub fault: Option<&'static str>,
}

pub(super) fn number(value: i64) -> Operand {
    Scalar::from_i64(Type::I64, value).into()
}

/// The value of `index`.
pub(super) fn evaluate(b: &mut Builder, index: &Index) -> Operand {
    let mut sum: Option<Operand> = None;
    for &Term { scale, factor, reg } in &index.terms {
        let factors = factor.map(Operand::from).into_iter().chain((scale != 1).then(|| number(scale)));
        let product = factors.fold(reg.into(), |product, factor| b.compute("t", Op::Mul, &[product, factor]).into());
        sum = Some(sum.map_or(product, |sum| b.compute("t", Op::Add, &[sum, product]).into()));
    }
    match sum {
        Some(sum) if index.constant == 0 => sum,
        Some(sum) => b.compute("t", Op::Add, &[sum, number(index.constant)]).into(),
        None => number(index.constant),
    }
}

pub(super) fn in_register(b: &mut Builder, operand: Operand) -> Reg {
    if let Operand::Reg(reg) = operand { reg } else { b.compute("t", Op::Mov, &[operand]) }
}

/// Whether it is short enough to be written out wherever it is used.
fn is_brief(formula: &Formula) -> bool {
    let plain = |term: &lanevm_graph::Term| matches!(term.factors[..], [Atom::Name(_)]);
    formula.terms().len() <= 2 && formula.terms().iter().all(plain)
}

impl Sizes {
    /// The size of a buffer that has room for `length` elements.
    pub fn capacity(&mut self, b: &mut Builder, length: &Formula) -> Size {
        let length = length.limit(true);
        if is_brief(&length) { self.size(b, &length) } else { self.register(b, &length).into() }
    }

    /// `formula` as a subscript or a loop's bound. It wraps, as those do.
    pub fn index(&mut self, b: &mut Builder, formula: &Formula) -> Index {
        if !is_brief(formula) && formula.counts().is_empty() {
            return self.register(b, formula).into();
        }
        let term = |term: &lanevm_graph::Term| {
            let factors: Vec<Operand> = term.factors.iter().map(|atom| self.atom(b, atom)).collect();
            let product =
                factors.into_iter().reduce(|product, factor| b.compute("t", Op::Mul, &[product, factor]).into());
            Term { scale: term.scale as i64, factor: None, reg: in_register(b, product.unwrap_or(number(1))) }
        };
        Index { terms: formula.terms().iter().map(term).collect(), constant: formula.offset() as i64 }
    }

    pub fn operand(&mut self, b: &mut Builder, formula: &Formula) -> Operand {
        match formula.as_constant() {
            Some(value) => number(self.literal(value)),
            None => self.register(b, formula).into(),
        }
    }

    /// A named size, or else a register that is computed here from counts.
    pub fn register(&mut self, b: &mut Builder, formula: &Formula) -> Reg {
        if let Some(&reg) = self.named.get(formula) {
            return reg;
        } else if !formula.counts().is_empty() {
            let index = self.index(b, formula);
            let value = evaluate(b, &index);
            return in_register(b, value);
        }
        let reg = match self.size(b, formula) {
            Size::Reg(reg) => reg,
            size => {
                let product = matches!(formula.terms(), [only] if only.factors.len() > 1) && formula.offset() == 0;
                let names = formula
                    .atoms()
                    .filter_map(|atom| if let Atom::Name(name) = atom { Some(name.as_str()) } else { None });
                b.size(&["size"].into_iter().chain(names.filter(|_| product)).collect::<Vec<_>>().join("_"), size)
            }
        };
        *self.named.entry(formula.clone()).or_insert(reg)
    }

    fn atom(&mut self, b: &mut Builder, atom: &Atom) -> Operand {
        let formula = Formula::from(atom.clone());
        match atom {
            _ if formula.counts().is_empty() => self.operand(b, &formula),
            Atom::Count(count) => self.counts.get(&count.serial).map(|&reg| reg.into()).unwrap_or_else(|| {
                self.fault = Some("a length depends on data, and the tensor that it came from is gone");
                number(0)
            }),
            _ => {
                let op = if matches!(atom, Atom::Max(_)) { Op::Max } else { Op::Div };
                let operands: Vec<Operand> = atom.operands().map(|inner| self.operand(b, inner)).collect();
                operands.into_iter().reduce(|x, y| b.compute("t", op, &[x, y]).into()).unwrap_or(number(0))
            }
        }
    }

    fn literal(&mut self, value: i128) -> i64 {
        i64::try_from(value).unwrap_or_else(|_| {
            self.fault = Some("a length is too large, or its formula is too long");
            0
        })
    }

    /// `formula`, which depends on no data, as one expression.
    pub fn size(&mut self, b: &mut Builder, formula: &Formula) -> Size {
        let mut parts: Vec<(i128, Vec<Size>)> = Vec::new();
        for term in formula.terms() {
            parts.push(match term.as_minimum() {
                Some((scale, choices)) => (scale, vec![self.joined(b, SizeOp::Min, choices.iter())]),
                None => (term.scale, term.factors.iter().map(|atom| self.factor(b, atom)).collect()),
            });
        }
        parts.extend((formula.offset() != 0).then(|| (formula.offset(), Vec::new())));
        parts.sort_by_key(|part| part.0 < 0);
        let mut sum = None;
        for (position, (scale, factors)) in parts.into_iter().enumerate() {
            let (op, scale) =
                if scale < 0 && sum.is_some() { (SizeOp::Sub, scale.saturating_neg()) } else { (SizeOp::Add, scale) };
            let scale = (scale != 1).then(|| Size::Literal(self.literal(scale)));
            let product = chain(b, SizeOp::Mul, scale.into_iter().chain(factors));
            sum = Some(sum.map_or(product.clone(), |sum| link(b, position, op, sum, product)));
        }
        sum.unwrap_or(Size::Literal(0))
    }

    fn factor(&mut self, b: &mut Builder, atom: &Atom) -> Size {
        match atom {
            Atom::Name(name) => self.names[name].into(),
            Atom::Quotient(..) => self.joined(b, SizeOp::Div, atom.operands()),
            Atom::Max(_) => self.joined(b, SizeOp::Max, atom.operands()),
            Atom::Count(_) | Atom::Excessive => self.literal(i128::MAX).into(),
        }
    }

    fn joined<'a>(&mut self, b: &mut Builder, op: SizeOp, operands: impl Iterator<Item = &'a Formula>) -> Size {
        let operands: Vec<Size> = operands.map(|operand| self.capacity(b, operand)).collect();
        chain(b, op, operands.into_iter())
    }
}

/// `left op right`, as the operation at `position` in a row of them.
fn link(b: &mut Builder, position: usize, op: SizeOp, left: Size, right: Size) -> Size {
    let left = if position.is_multiple_of(TERMS_PER_SIZE) { b.size("size", left).into() } else { left };
    Size::binary(op, left, right)
}

/// `op` over `operands` from the left, or 1 if there are none.
fn chain(b: &mut Builder, op: SizeOp, operands: impl Iterator<Item = Size>) -> Size {
    let whole =
        operands.enumerate().reduce(|(_, left), (position, right)| (position, link(b, position, op, left, right)));
    whole.map_or(Size::Literal(1), |whole| whole.1)
}
