//! The tasks of a product, their strips, and the register tiles.

use super::copy::Copier;
use super::split::{Bottom, SHORT, Split, rest};
use super::terms::{LONGEST, Stretch, Term, Terms};
use super::{Factors, Needed, Product, Right, integers, rounded};
use crate::blocks::{Length, Matrices, Span, Table, digits, extent, is_fixed_at_launch, size};
use crate::code::Code;
use lanevm_isa::{Buf, BufferKind, Builder, Index, Op, Operand, Reg, SizeOp};

/// The rows that tiles take.
#[derive(Clone, Copy)]
pub(super) enum Rows {
    Several(Length),
    /// One or none, in tiles of one row.
    Single(Length),
}

/// What a task has copied of its operands.
#[derive(Clone, Copy)]
enum Copies {
    /// The copies of the left operand and of the right, where they are made.
    Floats([Option<Buf>; 2]),
    Integers(integers::Copies),
    Rounded(rounded::Copies),
}

/// The sums of a task's block, from one stretch to the next.
#[derive(Clone, Copy)]
struct Carried {
    sums: Buf,
    /// 1 if there are several stretches, else 0.
    needed: Length,
}

/// The rows of some tiles.
struct Strip {
    rows: Span,
    /// The first row's position in the task's block.
    within: Reg,
    /// Of its tiles.
    height: i64,
    /// The digits of each row of the tiles, unless the strip is copied. Those past the last row repeat it.
    digits: Vec<Vec<Reg>>,
}

struct Task<'a> {
    product: &'a Product,
    split: &'a Split,
    terms: &'a Terms<'a>,
    stretch: &'a Stretch,
    matrices: &'a mut dyn Matrices,
    /// The first of its rows.
    top: Reg,
    /// Its number across the result.
    across: Reg,
    panels: Span,
    columns: Span,
    copies: Copies,
    carried: Option<Carried>,
    /// The sums of one strip, between the registers and the epilogue, which so runs along whole rows.
    finished: Option<Buf>,
}

pub(super) fn write(b: &mut Builder, product: &Product, tiled: Rows, terms: &Terms, matrices: &mut dyn Matrices) {
    use SizeOp::{Add, Min, Mul, Sub};
    let (Rows::Several(rows) | Rows::Single(rows)) = tiled;
    let (split, width) = (&Split::new(b, product, rows, terms), product.tiling.width);
    let tallest = if matches!(tiled, Rows::Single(_)) { 1 } else { split.height };
    let needed = Length::of(b, "carried", size(Min, 1, size(Sub, terms.stretches, 1)));
    let breadth = Length::of(b, "breadth", size(Mul, width, split.across.each));
    let height = Length::of(b, "height", size(Mul, split.height, split.down.each));
    b.for_each("down", true, 0, split.down.count, 1, |b, down| {
        split.across.count.repeat_as(b, "across", true, |b, across| {
            let carried = needed.may(|needed| needed > 0).then(|| {
                let shape = vec![extent(b, size(Mul, needed, size(Add, height, SHORT))), breadth.into()];
                Carried { sums: b.buffer("sums", product.ty, shape, BufferKind::Local), needed }
            });
            let finished = (!product.tiling.stores_tiles)
                .then(|| b.buffer("strip", product.ty, vec![tallest.into(), breadth.into()], BufferKind::Local));
            let block = Span::block(b, down, height, rows);
            let panels = Span::block(b, across, split.across.each, split.across.total);
            let columns = Span::block(b, across, breadth, product.columns);
            let stretches = |b: &mut Builder| {
                terms.each_stretch(b, |b, stretch| {
                    let copier = Copier { product, split, terms, stretch };
                    let copies = match product.factors {
                        Factors::Integers(own) => Copies::Integers(own.copies(b, &copier, tallest, panels, matrices)),
                        Factors::Codes(own) if own.rounds_left => {
                            Copies::Rounded(rounded::Copies::new(b, own, terms.run.total, tallest))
                        }
                        Factors::Codes(own) => Copies::Floats([None, Some(own.panels(b, &copier, panels, matrices))]),
                        Factors::Floats => Copies::Floats([
                            product.tiling.copies_left.then(|| copier.strips(b, block, matrices)),
                            product.copies_right().then(|| copier.panels(b, panels.start, matrices)),
                        ]),
                    };
                    let mut task = Task {
                        product,
                        split,
                        terms,
                        stretch,
                        matrices,
                        top: block.start,
                        across,
                        panels,
                        columns,
                        copies,
                        carried,
                        finished,
                    };
                    match tiled {
                        Rows::Several(_) => task.strips(b, down, height),
                        Rows::Single(_) => {
                            let [start, count] = [0, 1].map(|number| Length::Fixed(number).register(b));
                            task.strip(b, Span { start, count }, 1);
                        }
                    }
                })
            };
            once_if_needed(b, product.needed, [block, columns], stretches);
        });
    });
}

/// A block that lies wholly below the diagonal is left out, with its copies.
fn once_if_needed(b: &mut Builder, needed: Needed, [rows, columns]: [Span; 2], fill: impl FnOnce(&mut Builder)) {
    let Needed::Upper = needed else { return fill(b) };
    let end = b.binary("end", Op::Add, columns.start, columns.count);
    let trips = b.binary("is_needed", Op::Sub, end, rows.start);
    b.update(trips, Op::Min, 1);
    b.for_each("once", false, 0, trips, 1, |b, _| fill(b));
}

impl Task<'_> {
    fn strips(&mut self, b: &mut Builder, down: Reg, height: Length) {
        let Split { rows, tall, bottom, .. } = *self.split;
        if tall.may(|tall| tall > 0) {
            Span::within(b, down, self.split.down.each, tall).each(b, false, |b, _, strip| {
                let own = match bottom {
                    Bottom::Overhanging => Span::within(b, strip, Length::Fixed(self.split.height), rows),
                    _ => Span {
                        start: b.binary("top", Op::Mul, strip, self.split.height),
                        count: Length::Fixed(self.split.height).register(b),
                    },
                };
                self.strip(b, own, self.split.height);
            });
        }
        if bottom != Bottom::Short {
            return;
        }
        let covered = Length::of(b, "tall_rows", size(SizeOp::Mul, self.split.height, tall));
        if matches!((covered, rows), (Length::Fixed(covered), Length::Fixed(rows)) if covered >= rows) {
            return;
        }
        let [from, end] = rest(b, self.top, height, 1, [covered, rows]);
        b.for_each("top", false, from, end, SHORT, |b, top| {
            let count = b.binary("count", Op::Sub, end, top);
            b.update(count, Op::Min, SHORT);
            self.strip(b, Span { start: top, count }, SHORT);
        });
    }

    /// The tiles of `height` rows that hold `rows`, and then their epilogue.
    fn strip(&mut self, b: &mut Builder, rows: Span, height: i64) {
        // Several digits stay in range by themselves.
        let is_clamped =
            (height != self.split.height || self.split.bottom == Bottom::Overhanging) && self.product.rows.len() == 1;
        let last = self.split.rows.last(b);
        if is_clamped && !is_fixed_at_launch(b, &self.split.rows.into()) {
            // This changes nothing, but a launch cannot test that a strip runs only if there are rows.
            b.update(last, Op::Max, 0);
        }
        let row = |offset: i64| {
            let row = b.binary("row", Op::Add, rows.start, offset);
            if is_clamped {
                b.update(row, Op::Min, last);
            }
            digits(b, row, &self.product.rows)
        };
        let digits = (0..height).filter(|_| matches!(self.copies, Copies::Floats(_))).map(row).collect();
        let (product, terms, stretch) = (self.product, self.terms, self.stretch);
        match self.copies {
            Copies::Floats(_) => {}
            Copies::Integers(copies) => copies.copy_strip(b, product, (terms, stretch), rows, self.matrices),
            Copies::Rounded(copies) => copies.round_strip(b, product, rows, self.matrices),
        }
        let within = b.binary("within", Op::Sub, rows.start, self.top);
        self.tiles(b, &Strip { rows, height, digits, within });
        let Some(finished) = self.finished else { return };
        self.after_last_stretch(b, |task, b| {
            rows.each(b, false, |b, own, row| {
                task.columns.each(b, true, |b, lane, column| {
                    let sum = b.load("sum", finished, [own, lane]);
                    task.matrices.result(b, row, column, sum);
                });
            });
        });
    }

    /// Where tiles touch the operand or the result itself, each has lanes for its own columns. Otherwise there is a tile
    /// for each panel that is over half full, and then a narrow one for what is left.
    fn tiles(&mut self, b: &mut Builder, strip: &Strip) {
        let (width, Split { across, wide, .. }) = (self.product.tiling.width, *self.split);
        if self.finished.is_none() || self.product.tiling.right == Right::InPlace {
            return self.panels.each(b, false, |b, own, panel| {
                let columns = Span::block(b, panel, Length::Fixed(width), self.product.columns);
                self.tile(b, strip, [own, panel], columns);
            });
        }
        let first_columns = |b: &mut Builder, panel: Reg, count: i64| Span {
            start: b.binary("edge", Op::Mul, panel, width),
            count: Length::Fixed(count).register(b),
        };
        let has_narrow = self.product.columns.may(|columns| (1..=width / 2).contains(&(columns % width)));
        if wide.may(|wide| wide > 0) {
            let panels = if has_narrow { Span::within(b, self.across, across.each, wide) } else { self.panels };
            panels.each(b, false, |b, own, panel| {
                let columns = first_columns(b, panel, width);
                self.tile(b, strip, [own, panel], columns);
            });
        }
        if has_narrow {
            let [from, to] = rest(b, self.panels.start, across.each, 1, [wide, across.total]);
            b.for_each("panel", false, from, to, 1, |b, panel| {
                let own = b.binary("own", Op::Sub, panel, self.panels.start);
                let columns = first_columns(b, panel, width / 2);
                self.tile(b, strip, [own, panel], columns);
            });
        }
    }

    /// The `columns` that start the panel with these positions among the task's, and among all.
    fn tile(&mut self, b: &mut Builder, strip: &Strip, panel: [Reg; 2], columns: Span) {
        let first = b.binary("first", Op::Mul, panel[0], self.product.tiling.width);
        let run = self.needed_terms(b, strip.rows, columns);
        columns.each(b, true, |b, lane, column| {
            let totals = match self.copies {
                Copies::Floats(copies) => self.multiply(b, copies, strip, run, panel, [lane, column]),
                Copies::Integers(copies) => copies.multiply(b, strip.height, panel, lane, self.matrices),
                Copies::Rounded(copies) => copies.multiply(b, strip.height, panel[1], lane, self.matrices),
            };
            let own = b.binary("own", Op::Add, first, lane);
            self.carry(b, &totals, strip.within, own);
            match self.finished {
                Some(finished) => {
                    (0..).zip(totals).for_each(|(row, total)| b.store(finished, [Index::from(row), own.into()], total));
                }
                None => self.after_last_stretch(b, |task, b| task.hand_over(b, strip.rows, column, &totals)),
            }
        });
    }

    /// The stretch's terms in each run, or none for a tile of which no element is needed.
    fn needed_terms(&self, b: &mut Builder, rows: Span, columns: Span) -> Span {
        let all = self.stretch.run.span;
        let overlap = match self.product.needed {
            Needed::All => return all,
            Needed::Upper => {
                let end = b.binary("end", Op::Add, columns.start, self.product.tiling.width);
                b.binary("overlap", Op::Sub, end, rows.start)
            }
            Needed::UpTo(diagonal) => {
                let bottom = b.binary("bottom", Op::Add, rows.start, self.split.height);
                let end = b.binary("end", Op::Add, bottom, diagonal);
                b.binary("overlap", Op::Sub, end, columns.start)
            }
        };
        b.update(overlap, Op::Min, 1);
        b.update(overlap, Op::Max, 0);
        let most = b.binary("most", Op::Mul, overlap, LONGEST);
        let count = b.binary("count", Op::Min, all.count, most);
        // This changes nothing, but gives a launch the length from which it estimates the work.
        b.update(count, Op::Min, self.terms.run.each);
        Span { count, ..all }
    }

    /// Gives one column of a tile to the result. A short strip may have fewer rows than sums.
    fn hand_over(&mut self, b: &mut Builder, rows: Span, column: Reg, totals: &[Reg]) {
        if totals.len() == self.split.height as usize {
            return (0..).zip(totals).for_each(|(offset, &total): (i64, _)| {
                let row = b.binary("row", Op::Add, rows.start, offset);
                self.matrices.result(b, row, column, total);
            });
        }
        rows.each(b, false, |b, own, row| {
            let choose = |others: Reg, (offset, &total): (i64, &Reg)| {
                let is_own = b.binary("is_own", Op::Eq, own, offset);
                b.compute("sum", Op::Sel, &[is_own.into(), total.into(), others.into()])
            };
            let sum = (1..).zip(&totals[1..]).fold(totals[0], choose);
            self.matrices.result(b, row, column, sum);
        });
    }

    /// One column of a tile, summed over the positions `span` in each run of the stretch.
    fn multiply(
        &mut self,
        b: &mut Builder,
        copies: [Option<Buf>; 2],
        strip: &Strip,
        span: Span,
        [own, panel]: [Reg; 2],
        [lane, column]: [Reg; 2],
    ) -> Vec<Reg> {
        let (terms, stretch) = (self.terms, self.stretch);
        let totals: Vec<Reg> = strip.digits.iter().map(|_| b.variable("total", self.product.ty, 0)).collect();
        terms.each_run(b, stretch, |b, run| {
            terms.each_term(b, run, span, |b, Term { place: [run, at], digits, flat }| {
                let [run, at] = [less(run, stretch.runs.window), less(at, stretch.run.window)];
                let right: Operand = match copies[1] {
                    Some(panels) => b.load("right", panels, [own.into(), run, at.clone(), lane.into()]).into(),
                    None if self.product.tiling.right == Right::InPlace => self.matrices.right(b, flat, column),
                    None => {
                        let stored = self.matrices.packed(b, Table::Elements, [panel, flat, lane].map(Index::from));
                        b.cast(self.product.ty, stored).into()
                    }
                };
                for ((constant, row), &total) in (0..).zip(&strip.digits).zip(&totals) {
                    let left = match copies[0] {
                        Some(strips) => {
                            b.load("left", strips, [at.clone(), Index { constant, ..strip.within.into() }]).into()
                        }
                        None => self.matrices.left(b, row, digits),
                    };
                    b.assign(total, Op::Fma, &[left, right, total.into()]);
                }
            });
        });
        totals
    }

    /// Adds the earlier stretches to `totals`, and keeps them for the next.
    fn carry(&self, b: &mut Builder, totals: &[Reg], within: Reg, column: Reg) {
        let Some(Carried { sums, needed }) = self.carried else { return };
        needed.repeat(b, "once", |b, _| {
            for (constant, &total) in (0..).zip(totals) {
                let place = [Index { constant, ..within.into() }, column.into()];
                let before = b.load("before", sums, place.clone());
                b.update(total, Op::Add, before);
                b.store(sums, place, total);
            }
        });
    }

    /// As a loop of one iteration or none: under an `IF`, a launch could not test a subscript's range beforehand.
    fn after_last_stretch(&mut self, b: &mut Builder, fill: impl FnOnce(&mut Self, &mut Builder)) {
        if self.carried.is_none() {
            return fill(self, b);
        }
        let trips = b.binary("is_last", Op::Sub, self.stretch.number, self.terms.stretches);
        b.update(trips, Op::Add, 2);
        b.update(trips, Op::Min, 1);
        b.for_each("once", false, 0, trips, 1, |b, _| fill(self, b));
    }
}

/// The subscript `position - start`.
fn less(position: Reg, start: Reg) -> Index {
    let mut index = Index::from(position);
    index.terms.push(lanevm_isa::Term { scale: -1, factor: None, reg: start });
    index
}
