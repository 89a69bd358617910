//! Folds and scans each column of a matrix, reading a few rows at a time from end to end.
//!
//! A plain nest would walk down one narrow strip after another, which no prefetcher follows, and takes three times as
//! long once the matrix has left the caches. In a fold, each block of rows folds into a row of partial results: its groups in
//! order, and each group's rows in order. The blocks then combine by `RED`, so a sum is as accurate as that one's.

use crate::blocks::{Length, Matrices, Span, ceiling, extent, size};
use crate::code::{Code, Source};
use lanevm_isa::{BufferKind, Builder, Index, Op, RedOp, Scalar, SizeOp, Type};

/// The rows that are read side by side. Prefetchers follow about this many streams.
const GROUP_ROWS: i64 = 8;

/// The rows of a block. With [`GROUP_ROWS`] it decides the roundings, so it is the same on every machine.
const BLOCK_ROWS: i64 = 256;

/// The widest block. Its partial results stay in the first-level cache.
const BLOCK_BYTES: i64 = 16384;

/// The widest strip of a scan, which is a page: prefetchers stop at the end of one. Narrower rows are read side by side
/// until they fill as much; more would share their cache sets. Only whole strips can go to different threads.
const STRIP_BYTES: i64 = 4096;

/// Writes the running fold down `rows` by `columns` elements of type `ty`, in order.
pub fn scan_columns(b: &mut Builder, op: RedOp, ty: Type, [rows, columns]: [Length; 2], matrices: &mut dyn Matrices) {
    let widest = STRIP_BYTES / ty.bytes() as i64;
    let width = Length::of(b, "strip_columns", size(SizeOp::Max, size(SizeOp::Min, columns, widest), 1));
    let strips = Length::of(b, "strips", ceiling(columns, width));
    let height = size(SizeOp::Min, size(SizeOp::Div, widest, width), rows);
    let height = Length::of(b, "group_rows", size(SizeOp::Max, height, 1));
    let groups = Length::of(b, "groups", ceiling(rows, height));
    b.for_each("strip", true, 0, strips, 1, |b, strip| {
        let (columns, room) = (Span::block(b, strip, width, columns), extent(b, width.into()));
        let totals = b.buffer("totals", ty, vec![room], BufferKind::Local);
        b.for_each("at", true, 0, width, 1, |b, at| b.store(totals, [at], op.identity(ty)));
        b.for_each("group", false, 0, groups, 1, |b, group| {
            let rows = Span::block(b, group, height, rows);
            columns.each(b, true, |b, at, column| {
                let total = b.load("total", totals, [at]);
                rows.each(b, false, |b, _, row| {
                    let value = matrices.right(b, row, column);
                    b.assign(total, op.op(), &[total.into(), value]);
                    matrices.result(b, row, column, total);
                });
                b.store(totals, [at], total);
            });
        });
    });
}

/// Writes the fold of `rows` by `columns` elements of type `ty`. The result has the one row 0. A sum starts from +0.
pub fn fold_columns(b: &mut Builder, op: RedOp, ty: Type, [rows, columns]: [Length; 2], matrices: &mut dyn Matrices) {
    let (widest, identity) = (BLOCK_BYTES / ty.bytes() as i64, op.identity(ty));
    let start = if op == RedOp::Add { Scalar::from_bits(ty, 0) } else { identity };
    let down = Length::of(b, "blocks_down", size(SizeOp::Max, 1, ceiling(rows, BLOCK_ROWS)));
    let across = Length::of(b, "blocks_across", ceiling(columns, widest));
    // The estimate of a task's work takes each block to be whole, so none is larger than the matrix.
    let height = Length::of(b, "block_rows", size(SizeOp::Min, rows, BLOCK_ROWS));
    let width = Length::of(b, "block_columns", size(SizeOp::Min, columns, widest));
    // A group's rows lie far apart, so that each goes on where one of the group before ended.
    let apart = Length::of(b, "apart", ceiling(height, GROUP_ROWS));
    let last_row = Length::of(b, "last_row", size(SizeOp::Sub, rows, 1));
    let partial = b.buffer("partial", ty, vec![down.into(), columns.into()], BufferKind::Local);
    b.for_each("down", true, 0, down, 1, |b, down| {
        b.for_each("across", true, 0, across, 1, |b, across| {
            let (rows, columns) = (Span::block(b, down, height, rows), Span::block(b, across, width, columns));
            if start.bits() != 0 {
                columns.each(b, true, |b, _, column| b.store(partial, [down, column], start));
            }
            let (groups, last) =
                (b.binary("groups", Op::Min, rows.count, apart), b.binary("last", Op::Sub, rows.count, 1));
            b.for_each("group", false, 0, groups, 1, |b, group| {
                let top = b.binary("top", Op::Add, rows.start, group);
                let members = b.binary("members", Op::Sub, last, group);
                b.update(members, Op::Div, apart);
                b.update(members, Op::Add, 1);
                b.update(members, Op::Min, GROUP_ROWS);
                columns.each(b, true, |b, _, column| {
                    let total = b.compute("total", Op::Mov, &[identity.into()]);
                    b.for_each("member", false, 0, members, 1, |b, member| {
                        let row = b.compute("row", Op::Fma, &[member.into(), apart.operand(Type::I64), top.into()]);
                        // These change nothing, but show the range.
                        b.update(row, Op::Min, last_row);
                        b.update(row, Op::Max, 0);
                        let value = matrices.right(b, row, column);
                        b.assign(total, op.op(), &[total.into(), value]);
                    });
                    let before = b.load("before", partial, [down, column]);
                    b.update(total, op.op(), before);
                    b.store(partial, [down, column], total);
                });
            });
        });
    });
    let only_row = b.variable("row", Type::I64, 0);
    b.for_each("column", true, 0, columns, 1, |b, column| {
        let total = b.load("total", partial, [0.into(), Index::from(column)]);
        b.for_each("block", true, 1, down, 1, |b, block| {
            let value = b.load("value", partial, [block, column]);
            b.reduce(op, total, value);
        });
        matrices.result(b, only_row, column, total);
    });
}
