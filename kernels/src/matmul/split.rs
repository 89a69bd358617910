//! Shares a product's result out among tasks, and a task's rows among tiles. No choice here changes a bit.

use super::terms::{Cut, Terms};
use super::{Factors, Product, Right};
use crate::blocks::{Length, ceiling, is_fixed_at_launch, size};
use crate::code::Code;
use lanevm_isa::SizeOp::{Add, Div, Max, Min, Mul, Sub};
use lanevm_isa::{Builder, Op, Reg, Size};

/// Six rows of two registers leave four of sixteen for the operands.
const TALL: i64 = 6;

/// With more registers, seven rows are as good. They divide the images of most networks, from 224 pixels down to 7.
const TALLER: i64 = 7;

/// The fewest rows that keep both `FMA` units busy. With up to three such strips, at most one row is wasted.
pub(super) const SHORT: i64 = 4;

/// Short strips nearly double a product's code, so it has none if they would save no more than one row in this many.
const ROWS_PER_WASTED: i64 = 96;

/// A task's panels take about half of the second-level cache.
const MOST_PANEL_BYTES: i64 = 256 << 10;

/// Enough strips that copying the panels takes about 1% of the time; fewer where the strips are copied too.
const MOST_STRIPS: i64 = 88;
const MOST_COPIED_STRIPS: i64 = 22;

/// Blocks are made smaller, down to these sizes, until there are [`ENOUGH_TASKS`] for the threads. More blocks down
/// the result repeat the copy of the panels, if there is one, and more across it that of the strips.
const LEAST_ROW_BYTES: i64 = 256;
const LEAST_COPIED_ROW_BYTES: i64 = 1024;
const LEAST_STRIPS: i64 = 20;
const LEAST_PACKED_STRIPS: i64 = 4;
const ENOUGH_TASKS: i64 = 8;

/// A second task is worth more than the later ones, and may be this small.
const LEAST_HALF_STRIPS: i64 = 5;

/// With up to this many columns for each row, a packed product is cut down its rows first.
const TALL_ENOUGH: i64 = 4;

#[derive(Clone, Copy)]
pub(super) struct Split {
    /// In panels.
    pub across: Cut,
    /// The panels that have all their columns.
    pub full: Length,
    /// Those that have over half.
    pub wide: Length,
    /// The rows of a tall strip.
    pub height: i64,
    /// In such strips.
    pub down: Cut,
    /// The rows that are tiled.
    pub rows: Length,
    /// The strips that are tall. Short ones take the rows after them.
    pub tall: Length,
    pub bottom: Bottom,
}

/// How the strips end.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Bottom {
    /// Tall ones fill the rows.
    Flush,
    /// The last tall one may reach past the last row.
    Overhanging,
    /// Short ones may follow the tall ones.
    Short,
}

impl Bottom {
    /// The height of a product's tall strips, and how they end.
    fn of(b: &Builder, product: &Product) -> (i64, Bottom) {
        let unit = product.rows.iter().fold(1_i64, |unit, axis| unit.checked_mul(axis.unit(b)).unwrap_or(1));
        let is_fixed = product.rows.iter().all(|axis| matches!(axis, Length::Fixed(_)));
        // Short strips save pairs of rows. Any further multiple has as many to spare as one of these, among more.
        let saves_little = |times: i64| {
            let rows = unit.saturating_mul(times);
            (TALL - rows % TALL) % TALL / 2 * 2 <= rows / ROWS_PER_WASTED && rows >= ROWS_PER_WASTED
        };
        if unit % TALL == 0 {
            (TALL, Bottom::Flush)
        } else if unit % TALLER == 0 && product.tiling.has_spare_registers {
            (TALLER, Bottom::Flush)
        } else if !product.tiling.stores_tiles && (1..=if is_fixed { 1 } else { TALL }).all(saves_little) {
            (TALL, Bottom::Overhanging)
        } else {
            (TALL, Bottom::Short)
        }
    }
}

/// `total` in about `wanted` blocks: one, or an even number, which shares out evenly. So many are wanted that none
/// is longer than `longest`.
pub(super) fn evenly(b: &mut Builder, total: Length, wanted: Size, longest: i64) -> Cut {
    let wanted = Length::of(b, "wanted", wanted);
    let even = Length::of(b, "even", size(Max, 1, size(Mul, 2, size(Min, ceiling(wanted, 2), size(Sub, wanted, 1)))));
    let each = size(Max, 1, ceiling(total, even));
    // The minimum changes nothing, but shows that no position overflows where a launch cannot test that.
    let each = Length::of(b, "each", if is_fixed_at_launch(b, &each) { each } else { size(Min, each, longest) });
    Cut { total, each, count: Length::of(b, "blocks", ceiling(total, each)) }
}

impl Split {
    pub fn new(b: &mut Builder, product: &Product, rows: Length, terms: &Terms) -> Split {
        let panels = Length::of(b, "panels", ceiling(product.columns, product.tiling.width));
        let depth = size(Max, 1, product.depth(size(Mul, terms.runs.each, terms.run.each)));
        let fitting = size(Div, product.panels_in(MOST_PANEL_BYTES), depth);
        // Only a stretch of floats is sure to be short.
        let fitting =
            Length::of(b, "fitting", if product.has_integer_tiles() { size(Max, 1, fitting) } else { fitting });
        let (height, bottom) = Bottom::of(b, product);
        let strips = Length::of(b, "strips", ceiling(rows, height));
        let least = if product.copies_right() { LEAST_STRIPS } else { LEAST_PACKED_STRIPS };
        let most = if product.tiling.copies_left { MOST_COPIED_STRIPS } else { MOST_STRIPS };

        // A thread that takes whole rows finds those of the layer before in its own cache, but reads all the weights.
        let tasks = match product.tiling.right {
            Right::Packed if !product.copies_right() => {
                let is_tall = size(Min, 1, size(Div, size(Mul, TALL_ENOUGH, rows), size(Max, 1, product.columns)));
                size(Div, ENOUGH_TASKS, size(Max, 1, size(Mul, is_tall, size(Div, strips, least))))
            }
            _ => ENOUGH_TASKS.into(),
        };
        let tasks = if product.tiling.copies_left {
            let too_few_rows = size(Sub, 2, size(Div, strips, 2 * LEAST_HALF_STRIPS));
            size(Min, tasks, size(Max, too_few_rows, size(Div, panels, product.panels_in(LEAST_COPIED_ROW_BYTES))))
        } else {
            tasks
        };
        let rounds_left = matches!(product.factors, Factors::Codes(codes) if codes.rounds_left);
        let least_row = if rounds_left { LEAST_COPIED_ROW_BYTES } else { LEAST_ROW_BYTES };
        let for_threads = size(Min, size(Div, panels, product.panels_in(least_row)), tasks);
        let across =
            evenly(b, panels, size(Max, for_threads, ceiling(panels, fitting)), product.panels_in(MOST_PANEL_BYTES));
        let for_threads = size(Min, size(Div, strips, least), size(Div, ENOUGH_TASKS, size(Max, 1, across.count)));
        let halves = size(Div, size(Min, 2, size(Div, strips, LEAST_HALF_STRIPS)), size(Max, 1, across.count));
        let down = evenly(b, strips, size(Max, size(Max, for_threads, halves), ceiling(strips, most)), most);

        // Each short strip in place of a tall one covers two rows fewer. A tall one may not reach past the last row, so
        // where it would by one, two of them become three short ones.
        let tall = (bottom == Bottom::Short).then(|| {
            let spare = Length::of(b, "spare_rows", size(Sub, size(Mul, TALL, strips), rows));
            let is_one = size(Min, spare, size(Max, 0, size(Sub, 2, spare)));
            size(Max, 0, size(Sub, strips, size(Add, size(Div, spare, TALL - SHORT), size(Mul, 2, is_one))))
        });
        let width = product.tiling.width;
        let full = Length::of(b, "full_panels", size(Div, product.columns, width));
        let wide = Length::of(
            b,
            "wide_panels",
            size(Min, panels, size(Div, size(Add, product.columns, width / 2 - 1), width)),
        );
        Split {
            across,
            full,
            wide,
            height,
            down,
            rows,
            tall: tall.map_or(strips, |tall| Length::of(b, "tall", tall)),
            bottom,
        }
    }
}

/// The part of `from..to` that lies in the block of `length` from `start`, both of which count in `unit`s.
pub(super) fn rest(b: &mut Builder, start: Reg, length: Length, unit: i64, [from, to]: [Length; 2]) -> [Reg; 2] {
    let end = b.binary("end", Op::Add, start, length);
    let [start, end] = [start, end].map(|bound| b.binary("bound", Op::Mul, bound, unit));
    [b.binary("from", Op::Max, start, from), b.binary("to", Op::Min, end, to)]
}
