//! Pooling: reductions over windows.

use super::window::{Sliding, check, is_planar, slide};
use super::{apply, require_floats};
use crate::expr::Expr;
use crate::grad::Pull;
use crate::ops::check_rank;
use crate::{Affine, AxisSet, Dim, GraphError, Shape, Tensor};
use lanevm_isa::{Op, RedOp, Type};

/// The largest window whose rows are compared one by one, in straight code.
const MAX_SEPARATED: usize = 8;

fn fold_windows(x: &Expr, axes: &[Sliding], op: RedOp) -> Result<Expr, GraphError> {
    if x.ty == Type::Bool {
        return Err(GraphError::types("needs numbers, not bool"));
    }
    check(x, axes)?;
    let windows = slide(x, 2, axes, &Expr::constant(op.identity(x.ty)))?;
    let taps = (x.shape.len()..windows.shape.len()).collect();
    if let ([down, across], RedOp::Max) = (axes, op)
        && is_planar(x, axes)
        && let Some(rows) = greatest_rows(x, down)
    {
        let rows = slide(&rows, 3, std::slice::from_ref(across), &Expr::constant(op.identity(x.ty)))?;
        return Ok(with_gradient_to_first(&rows.reduce(op, [4].into_iter().collect()), &windows, taps));
    }
    Ok(fold(&windows, op, taps))
}

/// The maxima of windows down the columns of images of a fixed height, if they have padding. Each of a window's rows is a
/// view with a border of its own, so no padded copy is made.
fn greatest_rows(x: &Expr, down: &Sliding) -> Option<Expr> {
    let (height, count, above) = (x.shape[2].size()?, down.positions(&x.shape[2]).size()?, down.padding[0].size()?);
    if down.size > MAX_SEPARATED || above == 0 || down.padding[1].size().is_none() {
        return None;
    }
    let fill = Expr::constant(RedOp::Max.identity(x.ty));
    let border = |rows: usize| fill.broadcast_to(&x.shape.with(2, &rows.into()));
    let row = |tap: usize| {
        let offset = tap * down.dilation;
        let [from, to] =
            [above, above + height].map(|edge| edge.saturating_sub(offset).div_ceil(down.stride).min(count));
        let inside =
            || x.narrow(2, &(from * down.stride + offset - above).into(), down.stride as i64, &(to - from).into());
        let parts =
            [(from > 0).then(|| border(from)), (to > from).then(inside), (count > to).then(|| border(count - to))];
        Expr::concatenate(&Vec::from_iter(parts.into_iter().flatten()), 2)
    };
    (1..down.size).try_fold(row(0)?, |greatest, tap| Some(greatest.binary(Op::Max, row(tap)?)))
}

/// Folds the axes `taps`.
fn fold(windows: &Expr, op: RedOp, taps: AxisSet) -> Expr {
    let folded = windows.reduce(op, taps);
    if op == RedOp::Add { folded } else { with_gradient_to_first(&folded, windows, taps) }
}

/// The `maxima` of `windows`. As in PyTorch, the first of a window's greatest elements gets all its gradient.
fn with_gradient_to_first(maxima: &Expr, windows: &Expr, taps: AxisSet) -> Expr {
    maxima.with_rule(&[windows], move |Pull { result, cotangent, operands, .. }| {
        let (x, ty) = (&operands[0], result.ty.signed());
        let spread = |each: &Expr| each.insert_axes(taps).broadcast_to(&x.shape);
        let digit = |outer: Expr, axis| outer * Expr::length(&x.shape[axis]) + Expr::iota(&x.shape, axis);
        let tap = taps.iter().fold(Expr::length(&0.into()), digit).cast(ty);
        let greatest = x.binary(Op::Eq, spread(result)) | x.binary(Op::Ne, x);
        let first = greatest.select(&tap, Expr::constant(RedOp::Min.identity(ty))).reduce(RedOp::Min, taps);
        Ok(Some(spread(&first).binary(Op::Eq, tap).select(&spread(cotangent), 0.0)))
    })
}

/// Every window of `x`, padded with the number `fill`, as `[batch, channels, positions..., sizes...]`.
pub fn windows(x: &Tensor, axes: &[Sliding], fill: impl Into<Tensor>) -> Tensor {
    Tensor::derive("windows", [x, &fill.into()], |[x, fill]| {
        let x = x.array()?;
        let fill = crate::ops::stretch(&fill.convert(x.ty)?, &Shape::default())?;
        check(&x, axes)?;
        slide(&x, 2, axes, &fill).map(crate::tensor::Value::Array)
    })
}

/// The greatest element of each window; NaN if any is.
pub fn max_pool(x: &Tensor, axes: &[Sliding]) -> Tensor {
    apply("max_pool", [x], [], |[x], []| fold_windows(&x, axes, RedOp::Max))
}

/// For each position along an axis, how many of the window's elements lie in `from..to`.
fn inside(axis: &Sliding, count: &Dim, [from, to]: [Dim; 2]) -> Expr {
    let start =
        Expr::iota(&[count.clone()].into_iter().collect(), 0) * axis.stride as f64 - Expr::length(&axis.padding[0]);
    let below = |bound: &Dim| {
        let reached = (Expr::length(bound) - &start + (axis.dilation - 1) as f64) / axis.dilation as f64;
        reached.binary(Op::Max, 0.0).binary(Op::Min, axis.size as f64)
    };
    below(&to) - below(&from)
}

/// The mean of each window. With `count_padding`, the padding counts as zeros; else it does not count.
pub fn average_pool(x: &Tensor, axes: &[Sliding], count_padding: bool) -> Tensor {
    apply("average_pool", [x], [], |[x], []| {
        require_floats(&x)?;
        let sums = fold_windows(&x, axes, RedOp::Add)?;
        let count = |(own, axis): (usize, &Sliding)| {
            let [before, after] = &axis.padding;
            let whole = !axis.ceil && (count_padding || [before, after].iter().all(|width| width.size() == Some(0)));
            let counted = match count_padding {
                _ if whole => return x.literal(axis.size as f64),
                true => [Dim::from(0) - before, &x.shape[own] + after],
                false => [0.into(), x.shape[own].clone()],
            };
            inside(axis, &sums.shape[own], counted).cast(x.ty).rearrange(sums.shape.clone(), |_| own)
        };
        Ok(&sums / (2..).zip(axes).map(count).fold(x.literal(1.0), |all, count| all * count))
    })
}

/// Folds `axis` into `size` stretches, which overlap where they do not divide it. Also gives the length of each.
fn fold_stretches(x: &Expr, axis: usize, size: usize, op: RedOp) -> (Expr, Expr) {
    let (length, rank) = (&x.shape[axis], x.shape.len());
    let each = length.floor_div(size);
    let even = size == 1 || length.size().is_some_and(|length| length.is_multiple_of(size));
    let longest = if even { each.clone() } else { &each + 2 };
    let shape: Shape = x.shape.with(axis, &size.into()).iter().cloned().chain([longest]).collect();
    let last: AxisSet = [rank].into_iter().collect();
    if even {
        let step = each.size().unwrap_or(0) as i64;
        let subscript =
            |own| if own == axis { Affine::at(0).plus(own, step).plus(rank, 1) } else { Affine::along(own) };
        return (fold(&x.view(shape, (0..rank).map(subscript)), op, last), Expr::length(&each));
    }
    let ends = |shape: &Shape| {
        let scaled = Expr::iota(shape, axis) * Expr::length(length);
        [&scaled / size as f64, (&scaled + Expr::length(&(length + (size - 1)))) / size as f64]
    };
    let [start, end] = ends(&shape);
    let at = start + Expr::iota(&shape, rank);
    let clamped = at.binary(Op::Min, Expr::length(&(length - 1))).binary(Op::Max, 0.0);
    let indices: Vec<Expr> =
        (0..rank).map(|own| if own == axis { clamped.clone() } else { Expr::iota(&shape, own) }).collect();
    let terms = at.binary(Op::Lt, end).select(&x.gather(&shape, &indices), Expr::constant(op.identity(x.ty)));
    let folded = fold(&terms, op, last);
    let [start, end] = ends(&folded.shape);
    (folded, end - start)
}

fn adaptive(name: &str, x: &Tensor, sizes: &[usize], op: RedOp) -> Tensor {
    apply(name, [x], [], |[mut x], []| {
        require_floats(&x)?;
        check_rank(x.shape.len() + 1)?;
        if x.shape.len() != 2 + sizes.len() || sizes.contains(&0) {
            return Err(GraphError::shapes(format!("the shape {} cannot be pooled to the sizes {sizes:?}", x.shape)));
        }
        for length in &x.shape.clone()[2..] {
            x = x.provided_at_most(&1.into(), length, GraphError::shapes("a spatial axis to pool is empty"))?;
        }
        let mean = |sums: Expr, counts: Expr| if op == RedOp::Add { &sums / counts.cast(sums.ty) } else { sums };
        if sizes.iter().all(|&size| size == 1) {
            let spatial: AxisSet = (2..x.shape.len()).collect();
            return Ok(mean(fold(&x, op, spatial), Expr::length(&Dim::product(&x.shape[2..]))).insert_axes(spatial));
        }
        Ok((2..).zip(sizes).fold(x, |x, (axis, &size)| {
            if x.shape[axis].size() == Some(size) {
                return x;
            }
            let (sums, counts) = fold_stretches(&x, axis, size, op);
            mean(sums, counts)
        }))
    })
}

/// The means of windows that are chosen so that the spatial axes get these `sizes`.
pub fn adaptive_average_pool(x: &Tensor, sizes: &[usize]) -> Tensor {
    adaptive("adaptive_average_pool", x, sizes, RedOp::Add)
}

/// The maxima of the windows of [`adaptive_average_pool`].
pub fn adaptive_max_pool(x: &Tensor, sizes: &[usize]) -> Tensor {
    adaptive("adaptive_max_pool", x, sizes, RedOp::Max)
}
