//! Writes formulas over lengths as sizes, subscripts and operands.

use super::limits::{Limit, Limits};
use super::value::assert;
use lanevm_graph::{Atom, Formula, Name};
use lanevm_isa::{Builder, Index, Op, Operand, Reg, Scalar, Size, SizeOp, Stmt, Term, Type};
use rustc_hash::FxHashMap;

/// A sum is named after this many terms, so that no size nests too deep.
const TERMS_PER_SIZE: usize = 16;

/// The most elements that a buffer may have.
const LONGEST_AXIS: i64 = 1 << 48;

const TOO_LARGE: &str = "a length that depends on data is too large";

#[derive(Default)]
pub(super) struct Sizes {
    /// The `i64` register of each name.
    pub names: FxHashMap<Name, Reg>,
    /// The register of each length that has been counted, by its serial number.
    pub counts: FxHashMap<u64, Reg>,
    named: FxHashMap<Formula, Reg>,
    /// The register of each formula over counts that is in scope.
    pub computed: FxHashMap<Formula, Reg>,
    pub limits: Limits,
    /// What computes the latest of those. It goes before the outermost statement that is being written.
    pub hoisted: Vec<Stmt>,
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

/// Whether each of its counts has a bound, so that it is no larger than a size that is fixed at launch.
fn is_bounded(formula: &Formula) -> bool {
    formula.counts().iter().all(|count| count.bound.is_some())
}

/// That of the first of `lengths`, provided that no other depends on data.
pub(super) fn capacity(lengths: &[&Formula]) -> Option<Formula> {
    let (first, rest) = lengths.split_first()?;
    first.capacity().filter(|_| !rest.iter().any(|length| length.depends_on_data()))
}

impl Sizes {
    /// The sizes of a buffer that holds an array of these `lengths`, with no gaps between its elements. If only the first
    /// depends on data and it has a capacity, all are fixed at launch.
    pub fn extents<'a>(&mut self, b: &mut Builder, lengths: impl IntoIterator<Item = &'a Formula>) -> Vec<Size> {
        let lengths: Vec<&Formula> = lengths.into_iter().collect();
        let first = capacity(&lengths);
        let own = |(axis, length)| first.as_ref().filter(|_| axis == 0).unwrap_or(length);
        lengths.into_iter().enumerate().map(own).map(|length| self.extent(b, length)).collect()
    }

    /// `length` as the size of a buffer.
    pub fn extent(&mut self, b: &mut Builder, length: &Formula) -> Size {
        if is_brief(length) { self.size(b, length) } else { self.register(b, length).into() }
    }

    /// `formula` as a subscript or a loop's bound. It wraps, as those do.
    pub fn index(&mut self, b: &mut Builder, formula: &Formula) -> Index {
        let is_linear = formula.terms().iter().all(|term| term.factors.len() == 1) && is_bounded(formula);
        if !(is_brief(formula) || formula.depends_on_data() && is_linear) {
            return self.register(b, formula).into();
        }
        let term = |term: &lanevm_graph::Term| {
            let reg = self.register(b, &term.factors[0].clone().into());
            Term { scale: term.scale as i64, factor: None, reg }
        };
        Index { terms: formula.terms().iter().map(term).collect(), constant: formula.offset() as i64 }
    }

    pub fn operand(&mut self, b: &mut Builder, formula: &Formula) -> Operand {
        match formula.as_constant() {
            Some(value) => number(self.literal(value)),
            None => self.register(b, formula).into(),
        }
    }

    /// A named size, or else a register that is computed from counts.
    pub fn register(&mut self, b: &mut Builder, formula: &Formula) -> Reg {
        if let Some(&reg) = self.named.get(formula).or_else(|| self.computed.get(formula)) {
            return reg;
        } else if formula.depends_on_data() {
            let reg = self.compute(b, formula);
            return *self.computed.entry(formula.clone()).or_insert(reg);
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

    /// Hoists the statements that compute `formula`, which depends on data.
    fn compute(&mut self, b: &mut Builder, formula: &Formula) -> Reg {
        let is_checked = !is_bounded(formula);
        match formula.as_atom() {
            Some(Atom::Count(count)) => {
                let Some(&value) = self.counts.get(&count.serial) else {
                    self.fault = Some("a length depends on data that is not at hand where the length is needed");
                    return in_register(b, number(0));
                };
                let value = self.limited(b, &Atom::Count(count.clone()), value);
                // These change nothing, but show the range.
                let floor = formula.is_never_negative().then(|| (Op::Max, number(0)));
                let ceiling = count.bound.as_ref().map(|bound| (Op::Min, self.operand(b, bound)));
                let clamp = |value: Reg, (op, limit)| self.hoist(b, op, vec![value.into(), limit], false);
                floor.into_iter().chain(ceiling).fold(value, clamp)
            }
            Some(atom) => {
                let op = if matches!(atom, Atom::Max(_)) { Op::Max } else { Op::Div };
                let operands = atom.operands().map(|inner| self.operand(b, inner)).collect();
                let value = self.hoist(b, op, operands, false);
                self.limited(b, atom, value)
            }
            None => {
                let mut addends = Vec::new();
                for term in formula.terms() {
                    let mut factors: Vec<Operand> =
                        term.factors.iter().map(|atom| self.operand(b, &atom.clone().into())).collect();
                    factors.extend((term.scale != 1).then(|| number(self.literal(term.scale))));
                    addends.push(self.hoist(b, Op::Mul, factors, is_checked).into());
                }
                addends.extend((formula.offset() != 0).then(|| number(self.literal(formula.offset()))));
                self.hoist(b, Op::Add, addends, is_checked)
            }
        }
    }

    /// `value`, which is that of `atom`, after hoisted tests of its [limits](super::limits).
    fn limited(&mut self, b: &mut Builder, atom: &Atom, value: Reg) -> Reg {
        let Some(Limit { least, most }) = self.limits.of(atom) else { return value };
        let least = least.as_ref().map(|(least, message)| (*least, [Op::Ge, Op::Max], &**message));
        let most = most.map(|most| (most, [Op::Le, Op::Min], TOO_LARGE));
        let (statements, reg) = b.block(|b| {
            least.into_iter().chain(most).fold(value, |value, (limit, [test, clamp], message)| {
                let holds = b.compute("fits", test, &[value.into(), number(limit)]);
                assert(b, holds.into(), message);
                b.compute("size", clamp, &[value.into(), number(limit)])
            })
        });
        self.hoisted.extend(statements);
        reg
    }

    /// Hoists `op` over `operands` from the left. If it `is_checked`, a sum or a product that wraps fails the launch.
    fn hoist(&mut self, b: &mut Builder, op: Op, operands: Vec<Operand>, is_checked: bool) -> Reg {
        let (statements, reg) = b.block(|b| {
            let apply = |left: Operand, right: Operand| {
                if is_checked {
                    let fits = b.compute("fits", if op == Op::Add { Op::FitsAdd } else { Op::FitsMul }, &[left, right]);
                    assert(b, fits.into(), "a length that depends on data overflows");
                }
                b.compute("size", op, &[left, right]).into()
            };
            let whole = operands.into_iter().reduce(apply).unwrap_or(number(0));
            in_register(b, whole)
        });
        self.hoisted.extend(statements);
        reg
    }

    /// Hoists a test that `length` leaves room for a kernel's arithmetic on it, unless its counts are bounded.
    pub fn limit(&mut self, b: &mut Builder, length: &Formula) {
        if !is_bounded(length) {
            let length = self.operand(b, length);
            let (statements, ()) = b.block(|b| {
                let fits = b.compute("fits", Op::Le, &[length, number(LONGEST_AXIS)]);
                assert(b, fits.into(), TOO_LARGE);
            });
            self.hoisted.extend(statements);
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
        let operands: Vec<Size> = operands.map(|operand| self.extent(b, operand)).collect();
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
