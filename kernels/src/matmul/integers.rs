//! The tiles of a product of narrow integers, whose sums wrap in `i32` and so need no order.
//!
//! Each lane multiplies a *group* of two or four neighbouring terms at once, in a dot loop. A row of a panel therefore has
//! a group for each column, and each strip of the left operand is copied so that its groups lie side by side.
//!
//! Tiles multiply the elements as they are. The zero points `p` and `q` are taken off once for each sum:
//!
//! ```text
//! sum((a - p) * (b - q)) = sum(a * b) - p * sum(b) - q * sum(a - p)
//! ```

use super::Product;
use super::copy::Copier;
use super::terms::{Stretch, Term, Terms};
use crate::blocks::{Length, Matrices, Span, Table, ceiling, digits, extent, size};
use crate::code::{Code, plus, times};
use lanevm_isa::{Buf, BufferKind, Builder, Index, Op, Operand, RedOp, Reg, Scalar, SizeOp, Type};
use lanevm_target::Target;

/// The operands of such a product.
#[derive(Clone, Copy, Debug)]
pub struct Integers {
    /// Of the left operand and of the right: integers of one or two bytes.
    pub types: [Type; 2],
    /// The terms in a group. Only bytes come in fours.
    pub group: i64,
    /// The `i32` that is subtracted from each element of the left operand, and that of the right.
    pub zero_points: [Operand; 2],
}

/// What a task has copied.
#[derive(Clone, Copy)]
pub(super) struct Copies {
    integers: Integers,
    /// Those of the stored elements, unless they are 0.
    zero_points: [Option<Operand>; 2],
    groups: Length,
    /// `[row, term]`. Its last group ends in zeros.
    strip: Buf,
    /// For each row of the strip, what the right zero point adds to its sums.
    row_offsets: Option<Buf>,
    /// The right operand's panels and their column sums, unless those are packed.
    right: Option<(Buf, Option<Buf>)>,
}

/// The least value of an integer type.
fn least(ty: Type) -> i64 {
    ty.limits().map_or(0, |limits| limits.0 as i64)
}

impl Integers {
    /// Operands of these types, without zero points. With AVX2 alone, a sum of two products of bytes would saturate in
    /// 16 bits, so bytes are widened and go in pairs.
    pub fn new(target: &Target, types: [Type; 2]) -> Integers {
        let in_fours = types.iter().all(|ty| ty.bytes() == 1) && (target.byte_products || !target.integer_idioms);
        Integers { types, group: if in_fours { 4 } else { 2 }, zero_points: [Scalar::from_i64(Type::I32, 0).into(); 2] }
    }

    /// The types of the strip and of the panels. Where one has an operand's width but not its type, the top bit is inverted.
    pub fn stored(self) -> [Type; 2] {
        match self.types[1] {
            _ if self.group == 4 => [Type::U8, Type::I8],
            right if right.bytes() == 1 => [Type::I16, right],
            _ => [Type::I16; 2],
        }
    }

    /// What storing adds to each element of the operand at `side`.
    fn shift(self, side: usize) -> i64 {
        let (own, stored) = (self.types[side], self.stored()[side]);
        if own.bytes() == stored.bytes() { least(stored) - least(own) } else { 0 }
    }

    fn store(self, b: &mut Builder, side: usize, value: Operand) -> Reg {
        let (value, stored) = (b.compute("value", Op::Mov, &[value]), self.stored()[side]);
        let value = b.cast(stored, value);
        let top_bit = Operand::from(Scalar::from_bits(stored, 1 << (stored.bits() - 1)));
        if self.shift(side) == 0 { value } else { b.binary("shifted", Op::Xor, value, top_bit) }
    }

    fn stored_zero_point(self, b: &mut Builder, side: usize) -> Option<Operand> {
        match self.zero_points[side] {
            Operand::Reg(reg) => Some(b.binary("zero_point", Op::Add, reg, self.shift(side)).into()),
            Operand::Literal(value) => {
                let shifted = Scalar::from_bits(Type::I32, (value.to_i128() as i64 + self.shift(side)) as u64);
                (shifted.bits() != 0).then_some(shifted.into())
            }
        }
    }

    /// Declares a task's copies, and makes that of the right operand's `panels`.
    pub(super) fn copies(
        self,
        b: &mut Builder,
        copier: &Copier,
        height: i64,
        panels: Span,
        matrices: &mut dyn Matrices,
    ) -> Copies {
        let (terms, zero_points) = (copier.terms.count(b), [0, 1].map(|side| self.stored_zero_point(b, side)));
        let groups = Length::of(b, "groups", ceiling(terms, self.group));
        let padded = extent(b, size(SizeOp::Mul, groups, self.group));
        let strip = b.buffer("left", self.stored()[0], vec![height.into(), padded], BufferKind::Local);
        let row_offsets =
            zero_points[1].map(|_| b.buffer("offsets", Type::I32, vec![height.into()], BufferKind::Local));
        let mut copies = Copies { integers: self, zero_points, groups, strip, row_offsets, right: None };
        copies.right = copier.product.copies_right().then(|| {
            let elements = copies.copy_panels(b, copier, terms, panels, matrices);
            (elements, zero_points[0].map(|_| copies.column_sums(b, copier, elements, panels)))
        });
        copies
    }
}

impl Copies {
    /// As `[panel, group, lane and term]`, with zeros after the last term and the last column.
    fn copy_panels(
        self,
        b: &mut Builder,
        copier: &Copier,
        terms: Length,
        panels: Span,
        matrices: &mut dyn Matrices,
    ) -> Buf {
        let (integers, product) = (self.integers, copier.product);
        let (group, width) = (integers.group, product.tiling.width);
        let shape = vec![copier.split.across.each.into(), self.groups.into(), (group * width).into()];
        let (copy, last) = (b.buffer("panels", integers.stored()[1], shape, BufferKind::Local), terms.last(b));
        b.for_each("group", false, 0, self.groups, 1, |b, number| {
            let first = b.binary("first", Op::Mul, number, group);
            let term = |k: i64| {
                let term = b.binary("term", Op::Add, first, k);
                if k == 0 || !terms.may(|terms| terms % group != 0) {
                    return (term, None);
                }
                (b.binary("term", Op::Min, term, last), Some(b.binary("exists", Op::Le, term, last)))
            };
            let each: Vec<(Reg, Option<Reg>)> = (0..group).map(term).collect();
            panels.each(b, false, |b, own, panel| {
                Span::block(b, panel, Length::Fixed(width), product.columns).each(b, true, |b, lane, column| {
                    for (constant, &(term, exists)) in (0..).zip(&each) {
                        let value = matrices.right(b, term, column);
                        let value = integers.store(b, 1, value);
                        let value = exists.map_or(value, |exists| b.select("value", exists, value, 0));
                        b.store(copy, [own.into(), number.into(), Index { constant, ..times(group, lane) }], value);
                    }
                });
            });
        });
        copy
    }

    fn column_sums(self, b: &mut Builder, copier: &Copier, elements: Buf, panels: Span) -> Buf {
        let (group, width) = (self.integers.group, copier.product.tiling.width);
        let sums = b.buffer("sums", Type::I32, vec![copier.split.across.each.into(), width.into()], BufferKind::Local);
        panels.each(b, false, |b, own, _| {
            b.for_each("lane", true, 0, width, 1, |b, lane| {
                let sum = b.variable("sum", Type::I32, 0);
                b.for_each("group", false, 0, self.groups, 1, |b, number| {
                    b.for_each("k", false, 0, group, 1, |b, k| {
                        let value = b.load("value", elements, [own.into(), number.into(), plus(times(group, lane), k)]);
                        let value = b.cast(Type::I32, value);
                        b.assign(sum, Op::Fma, &[value.into(), Scalar::from_i64(Type::I32, 1).into(), sum.into()]);
                    });
                });
                b.store(sums, [own, lane], sum);
            });
        });
        sums
    }

    /// The strip's other rows keep what they had, and their sums are not used.
    pub fn copy_strip(
        self,
        b: &mut Builder,
        product: &Product,
        (terms, all): (&Terms, &Stretch),
        rows: Span,
        matrices: &mut dyn Matrices,
    ) {
        rows.each(b, false, |b, own, row| {
            let (row, sum) = (digits(b, row, &product.rows), self.row_offsets.map(|_| b.variable("sum", Type::I32, 0)));
            terms.each_run(b, all, |b, run| {
                terms.terms_of(b, run, all.run.span, true, |b, Term { digits, flat, .. }| {
                    let value = matrices.left(b, &row, digits);
                    let value = self.integers.store(b, 0, value);
                    b.store(self.strip, [own, flat], value);
                    if let Some(sum) = sum {
                        let wide = b.cast(Type::I32, value);
                        b.reduce(RedOp::Add, sum, wide);
                    }
                });
            });
            let (Some(sum), Some(offsets), [left, Some(right)]) = (sum, self.row_offsets, self.zero_points) else {
                return;
            };
            b.assign(sum, Op::Neg, &[sum.into()]);
            if let Some(left) = left {
                let count = terms.count(b).register(b);
                let count = b.cast(Type::I32, count);
                b.assign(sum, Op::Fma, &[count.into(), left, sum.into()]);
            }
            b.update(sum, Op::Mul, right);
            b.store(offsets, [own], sum);
        });
    }

    /// One column of a tile, in the panel with these positions among the task's and among all.
    pub fn multiply(
        self,
        b: &mut Builder,
        height: i64,
        [own, panel]: [Reg; 2],
        lane: Reg,
        matrices: &mut dyn Matrices,
    ) -> Vec<Reg> {
        let (group, start) = (self.integers.group, b.variable("start", Type::I32, 0));
        if let Some(zero_point) = self.zero_points[0] {
            let sum = match self.right.and_then(|right| right.1) {
                Some(sums) => b.load("sum", sums, [own, lane]),
                None => matrices.packed(b, Table::ColumnSums, [panel.into(), 0.into(), lane.into()]),
            };
            let factor = b.compute("factor", Op::Neg, &[zero_point]);
            b.assign(start, Op::Mul, &[sum.into(), factor.into()]);
        }
        let total = |row: i64| match self.row_offsets {
            Some(offsets) => {
                let offset = b.load("offset", offsets, [row]);
                b.binary("total", Op::Add, start, offset)
            }
            None => b.variable("total", Type::I32, start),
        };
        let totals: Vec<Reg> = (0..height).map(total).collect();
        b.for_each("group", false, 0, self.groups, 1, |b, number| {
            b.for_each("k", false, 0, group, 1, |b, k| {
                let within = plus(times(group, lane), k);
                let right = match self.right {
                    Some((panels, _)) => b.load("right", panels, [own.into(), number.into(), within]),
                    None => matrices.packed(b, Table::Elements, [panel.into(), number.into(), within]),
                };
                let right = b.cast(Type::I32, right);
                for (row, &total) in (0..).zip(&totals) {
                    let left = b.load("left", self.strip, [Index::from(row), plus(times(group, number), k)]);
                    let left = b.cast(Type::I32, left);
                    b.assign(total, Op::Fma, &[left.into(), right.into(), total.into()]);
                }
            });
        });
        totals
    }
}
