//! Convolution, as a contraction of the weights with a view that has an axis for each direction of the window.
//!
//! It works with the channels last, where a window's rows are contiguous and a tile's lanes are output channels. The
//! result is a view in PyTorch's order, which lowering carries on to the next convolution. Only a depthwise one
//! leaves an input's channels where they are.

use super::transposed::spread_back;
use super::window::{Sliding, check, is_planar, padded, slide};
use super::{apply, shaped};
use crate::expr::Expr;
use crate::grad::Pull;
use crate::ops::{Factor, LEAST_TILED, check_rank, contract};
use crate::{Affine, Dim, GraphError, Shape, Tensor};
use lanevm_isa::{MAX_RANK, Op, RedOp, Type};

/// The labels of the contraction. Those of the window come in the order in which its terms are summed.
const GROUP: usize = 0;
const BATCH: usize = 1;
const OUTPUT: usize = 2;
const POSITIONS: usize = 8;
const TAPS: usize = 16;
const INPUT: usize = 24;

/// The most groups that are convolved one by one, where their axis does not fit the rank.
const MAX_SEPARATE_GROUPS: usize = 256;

/// Weights of this many elements leave the second-level cache when they are read against the grain.
const LEAST_TURNED: usize = 1 << 16;

pub(super) fn channels_last(x: &Expr) -> Expr {
    x.permute(&[0].into_iter().chain(2..x.shape.len()).chain([1]).collect::<Vec<usize>>())
}

fn channels_first(x: &Expr) -> Expr {
    let last = x.shape.len() - 1;
    x.permute(&[0, last].into_iter().chain(1..last).collect::<Vec<usize>>())
}

/// `x`, which has its channels last and is best stored so, plus `bias`, in PyTorch's order.
pub(super) fn finished(x: &Expr, bias: Option<Expr>) -> Result<Expr, GraphError> {
    let (last, x) = (x.shape.len() - 1, x.dense());
    let bias = bias.map(|bias| shaped(&bias, "bias", &x.shape[last..])).transpose()?;
    let x = bias.map_or(x.clone(), |bias| x.binary(Op::Add, bias.broadcast(&x.shape)));
    Ok(channels_first(&x))
}

/// `weight` with the sizes of `axes`, provided that its first axis divides into `groups`; and the length of each part.
pub(super) fn grouped(weight: &Expr, axes: &[Sliding], groups: usize) -> Result<(Expr, Dim), GraphError> {
    let shape = &weight.shape;
    if weight.ty == Type::Bool {
        return Err(GraphError::types("needs numbers, not bool"));
    } else if shape.len() != 2 + axes.len() {
        return Err(GraphError::shapes(format!("the weight must have rank {}, not the shape {shape}", 2 + axes.len())));
    }
    let (each, sizes) = (shape[0].floor_div(groups.max(1)), axes.iter().map(|axis| Dim::from(axis.size)));
    let error = GraphError::shapes(format!("the weight's first axis does not divide into {groups} groups"));
    let weight = if groups == 0 { Err(error) } else { weight.provided_equal(&shape[0], &(&each * groups), error) }?;
    let wanted: Vec<Dim> = [&each * groups, shape[1].clone()].into_iter().chain(sizes).collect();
    Ok((shaped(&weight, "weight", &wanted)?, each))
}

/// `x` with its channels last, provided that it has `channels` of them.
pub(super) fn with_channels(x: &Expr, channels: &Dim, weight: &Shape) -> Result<Expr, GraphError> {
    if x.shape[1].join(channels).is_none() {
        let message = format!("a weight of shape {weight} takes {channels} channels, but the input is {}", x.shape);
        return Err(GraphError::shapes(message));
    }
    Ok(channels_last(&x.fit(&x.shape.with(1, channels))))
}

/// The same without the axes of length 1 among `labels`, so that three spatial axes fit the rank.
fn squeezed(array: &Expr, labels: Vec<usize>) -> Factor {
    let long = |&(_, dim): &(usize, &Dim)| !dim.is_one();
    let (labels, shape): (Vec<usize>, Vec<&Dim>) = labels.into_iter().zip(array.shape.iter()).filter(long).unzip();
    Factor { array: array.reshape(shape.into_iter().cloned().collect()), labels }
}

/// Every window of `x`, which has its channels last and `inputs` of them in each group, and the number of positions
/// along each axis. Axes of length 1 are left out. `None` if the others do not fit the rank.
fn windows(x: &Expr, axes: &[Sliding], groups: usize, inputs: &Dim) -> Result<Option<(Factor, Vec<Dim>)>, GraphError> {
    let (spatial, (x, counts)) = (axes.len(), padded(x, 1, axes, &x.literal(0.0))?);
    let (x, last) = (x.dense(), &axes[spatial - 1]);

    // Each axis of the windows: its label and length, and the axis of `x` along which it moves, with the step.
    let mut moves = vec![(BATCH, x.shape[0].clone(), 0, 1)];
    moves.extend((0..spatial).map(|at| (POSITIONS + at, counts[at].clone(), 1 + at, axes[at].stride)));
    moves.extend((0..spatial).map(|at| (TAPS + at, axes[at].size.into(), 1 + at, axes[at].dilation)));
    let x = match (groups, inputs.size()) {
        // The taps along the last axis and the channels are one run in memory.
        (1, Some(channels)) if last.dilation == 1 && last.size > 1 && last.stride.checked_mul(channels).is_some() => {
            moves[spatial].3 *= channels;
            moves[2 * spatial].1 = inputs * last.size;
            x.reshape(x.shape[..spatial].iter().cloned().chain([&x.shape[spatial] * inputs]).collect())
        }
        _ => {
            moves.extend([(GROUP, groups.into(), 1 + spatial, 1), (INPUT, inputs.clone(), 2 + spatial, 1)]);
            x.reshape(x.shape[..=spatial].iter().cloned().chain([groups.into(), inputs.clone()]).collect())
        }
    };
    moves.retain(|(_, length, ..)| !length.is_one());
    if moves.len() > MAX_RANK && (2..=MAX_SEPARATE_GROUPS).contains(&groups) {
        return Ok(None);
    }
    check_rank(moves.len())?;
    let subscript = |axis: usize| {
        let along = moves.iter().enumerate().filter(|(_, moved)| moved.2 == axis);
        along.fold(Affine::at(0), |sum, (own, moved)| sum.plus(own, moved.3 as i64))
    };
    let array = x.view(moves.iter().map(|moved| moved.1.clone()).collect(), (0..x.shape.len()).map(subscript));
    Ok(Some((Factor { array, labels: moves.iter().map(|moved| moved.0).collect() }, counts)))
}

/// The labels of a result's axes, with its channels in groups.
fn result_labels(spatial: usize) -> impl Iterator<Item = usize> {
    [BATCH].into_iter().chain(POSITIONS..POSITIONS + spatial).chain([GROUP, OUTPUT])
}

/// The contraction of two factors, with those of the axes `kept` that they have.
fn contracted(factors: [Factor; 2], kept: impl Iterator<Item = usize>) -> Result<Expr, GraphError> {
    let kept: Vec<usize> = kept.filter(|own| factors.iter().any(|factor| factor.labels.contains(own))).collect();
    Ok(contract(factors.into(), &kept)?.0)
}

/// The convolution of `x`, which has its channels last, as the result does. `weight` is in PyTorch's order.
pub(super) fn convolve(x: &Expr, weight: &Expr, axes: &[Sliding], groups: usize) -> Result<Expr, GraphError> {
    let (spatial, inputs, outputs) = (axes.len(), &weight.shape[1], weight.shape[0].floor_div(groups));
    let Some((windows, counts)) = windows(x, axes, groups, inputs)? else {
        let part = |of: &Expr, axis: usize, each: &Dim, group: usize| of.narrow(axis, &(each * group), 1, each);
        let one = |group| convolve(&part(x, 1 + spatial, inputs, group), &part(weight, 0, &outputs, group), axes, 1);
        let parts = (0..groups).map(one).collect::<Result<Vec<_>, _>>()?;
        return Ok(Expr::concatenate(&parts, 1 + spatial).expect("the groups' results have one shape"));
    };
    let labelled = windows.labels.iter().copied().zip(windows.array.shape.iter().cloned());
    let filters = filters(weight, labelled.filter(|own| own.0 >= TAPS).collect(), groups, &outputs);
    let shape = [x.shape[0].clone()].into_iter().chain(counts).chain([weight.shape[0].clone()]).collect();
    Ok(with_gradients(
        &contracted([windows, filters], result_labels(spatial))?.reshape(shape),
        [x, weight],
        axes,
        groups,
    ))
}

/// The same where each channel has one filter of its own, computed a whole channel at a time.
fn convolve_planes(x: &Expr, weight: &Expr, axes: &[Sliding], groups: usize) -> Result<Expr, GraphError> {
    let windows = slide(&channels_first(x).widen(), 2, axes, &x.widen().literal(0.0))?;
    let filters = weight.widen().reshape(weight.shape[..1].iter().chain(&weight.shape[2..]).cloned().collect());
    let filters = filters.rearrange(windows.shape.clone(), |axis| if axis == 0 { 1 } else { axis + 1 + axes.len() });
    let sums = windows.binary(Op::Mul, filters).reduce(RedOp::Add, (x.shape.len()..windows.shape.len()).collect());
    Ok(with_gradients(&channels_last(&sums.cast(x.ty)), [x, weight], axes, groups))
}

/// `result`, differentiated as the convolution of `operands`.
fn with_gradients(result: &Expr, operands: [&Expr; 2], axes: &[Sliding], groups: usize) -> Expr {
    let axes = axes.to_vec();
    result.with_rule(&operands, move |Pull { cotangent, operands, by, .. }| {
        let (x, weight) = (&operands[0], &operands[1]);
        Ok(Some(match by {
            0 => spread_back(cotangent, weight, &axes, &x.shape[1..=axes.len()], groups)?.dense(),
            _ => correlate(x, cotangent, &weight.shape, &axes, groups)?,
        }))
    })
}

/// The gradient of a convolution of `x` by its weight, which has the shape `weight`, from the result's cotangent `g`.
pub(super) fn correlate(
    x: &Expr,
    g: &Expr,
    weight: &Shape,
    axes: &[Sliding],
    groups: usize,
) -> Result<Expr, GraphError> {
    let (spatial, outputs) = (axes.len(), weight[0].floor_div(groups));
    let (windows, _) = windows(x, axes, groups, &weight[1])?.expect("the convolution had these windows");
    let g = g.reshape(g.shape[..=spatial].iter().cloned().chain([groups.into(), outputs]).collect());
    let kept = (TAPS..TAPS + spatial).chain([INPUT, GROUP, OUTPUT]);
    let sums = contracted([windows, squeezed(&g, result_labels(spatial).collect())], kept)?;
    let sums = sums.reshape(weight[2..].iter().chain([&weight[1], &weight[0]]).cloned().collect());
    Ok(match turned(&sums, spatial + 1) {
        Some(sums) => sums.permute(&[0, spatial + 1].into_iter().chain(1..=spatial).collect::<Vec<usize>>()),
        None => sums.permute(&[spatial + 1, spatial].into_iter().chain(0..spatial).collect::<Vec<usize>>()),
    })
}

/// A copy of `weight` with the axes from `axis` on first, if it is large. As the transpose of a matrix it moves in tiles,
/// and whatever order of the other axes is wanted after that moves whole rows, or stays within one.
fn turned(weight: &Expr, axis: usize) -> Option<Expr> {
    let (before, after) = weight.shape.split_at(axis);
    Dim::product(weight.shape.iter()).size().filter(|&size| size >= LEAST_TURNED)?;
    let matrix = weight.reshape([before, after].into_iter().map(Dim::product).collect());
    Some(matrix.permute(&[1, 0]).dense().reshape(after.iter().chain(before).cloned().collect()))
}

/// `weight` with the axes `terms` and those of the outputs, stored so that lanes read it contiguously.
fn filters(weight: &Expr, terms: Vec<(usize, Dim)>, groups: usize, outputs: &Dim) -> Factor {
    let reaches = |dim: &Dim, least: usize| dim.size().is_none_or(|size| size >= least);
    let many_outputs = reaches(outputs, LEAST_TILED[1]);
    let tiled = many_outputs && reaches(&Dim::product(terms.iter().map(|term| &term.1)), LEAST_TILED[0]);
    let (results, rank) = (vec![(GROUP, groups.into()), (OUTPUT, outputs.clone())], weight.shape.len());
    let (array, axes) = match many_outputs || groups > 1 {
        true => (weight.permute(&(2..rank).chain([1, 0]).collect::<Vec<usize>>()), [terms, results].concat()),
        false => (channels_last(weight), [results, terms].concat()),
    };
    // A tiled product packs constants itself.
    let array = match turned(weight, 1).filter(|_| tiled) {
        _ if tiled && weight.is_table() => array,
        Some(turned) => turned.permute(&(1..rank - 1).chain([0, rank - 1]).collect::<Vec<usize>>()),
        None => array.dense(),
    };
    let (labels, shape): (Vec<usize>, Vec<Dim>) = axes.into_iter().unzip();
    squeezed(&array.reshape(shape.into_iter().collect()), labels)
}

/// The cross-correlation of `x` with `weight`, which is `[outputs, channels / groups, sizes...]`, padded with zeros.
pub fn conv(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>, axes: &[Sliding], groups: usize) -> Tensor {
    apply("conv", [x, weight], [bias], |[x, weight], [bias]| {
        check(&x, axes)?;
        let (weight, outputs) = grouped(&weight, axes, groups)?;
        let is_depthwise = groups > 1 && outputs.is_one() && weight.shape[1].is_one();
        // Turning the image would take as long as such a convolution itself.
        let by_planes = is_depthwise && x.ty.is_float() && axes.iter().all(|axis| axis.size > 1) && is_planar(&x, axes);
        let x = with_channels(&x, &(&weight.shape[1] * groups), &weight.shape)?;
        let convolve = if by_planes { convolve_planes } else { convolve };
        finished(&convolve(&x, &weight, axes, groups)?, bias)
    })
}
