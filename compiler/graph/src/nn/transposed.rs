//! Transposed convolution, as plain ones that multiply no inserted zero.
//!
//! Along an axis, output `stride * q + phase` meets only some taps, and meets them as a convolution over `q` does. So
//! each phase is computed apart, and the phases are then interleaved.

use super::apply;
use super::conv::{convolve, correlate, finished, grouped, with_channels};
use super::window::{Sliding, check};
use crate::expr::Expr;
use crate::grad::Pull;
use crate::{Dim, GraphError, Shape, Tensor};

/// The most convolutions that one transposed one becomes.
const MAX_PARTS: usize = 256;

/// Phases that meet their taps alike, and so are further output channels of one convolution.
struct Part {
    phases: usize,
    /// The first tap of the first phase, the step between a phase's taps, and their number.
    taps: [usize; 3],
}

struct Axis {
    /// The stride is that of the phases.
    sliding: Sliding,
    /// Of the result.
    length: Dim,
}

impl Axis {
    fn is_uniform(&self) -> bool {
        self.sliding.dilation == 1 && self.sliding.size.is_multiple_of(self.sliding.stride)
    }

    fn parts(&self) -> Vec<Part> {
        let Sliding { size, stride, dilation, .. } = self.sliding;
        if self.is_uniform() {
            return vec![Part { phases: stride, taps: [0, stride, size / stride] }];
        }
        let step = (1..stride).find(|step| (step * dilation).is_multiple_of(stride)).unwrap_or(stride);
        let part = |phase: usize| {
            let first = (0..step.min(size)).find(|tap| tap * dilation % stride == phase).unwrap_or(size);
            Part { phases: 1, taps: [first, step, (size - first).div_ceil(step)] }
        };
        (0..stride).map(part).collect()
    }
}

fn spliced(shape: &Shape, axes: std::ops::Range<usize>, lengths: &[Dim]) -> Shape {
    shape[..axes.start].iter().chain(lengths).chain(&shape[axes.end..]).cloned().collect()
}

/// `x` with the axis `from` at the position `to`.
fn moved(x: &Expr, from: usize, to: usize) -> Expr {
    let mut order: Vec<usize> = (0..x.shape.len()).filter(|&axis| axis != from).collect();
    order.insert(to, from);
    x.permute(&order)
}

struct Transposed<'a> {
    /// With its channels last.
    x: &'a Expr,
    axes: Vec<Axis>,
}

impl Transposed<'_> {
    /// The result with its channels last, and with the axes from `done.len()` on interleaved. `weight` is
    /// `[groups, outputs, inputs, taps...]`, and its earlier axes have the taps of the convolutions `done`.
    fn rest(&self, weight: &Expr, done: &[Sliding]) -> Result<Expr, GraphError> {
        let (at, groups, outputs) = (done.len(), weight.shape[0].clone(), weight.shape[1].clone());
        let Some(axis @ Axis { sliding: Sliding { stride, dilation, padding, .. }, length }) = self.axes.get(at) else {
            let filters = weight.reshape(spliced(&weight.shape, 0..2, &[&groups * &outputs]));
            return convolve(self.x, &filters, done, groups.size().unwrap_or(1));
        };
        let (start, end) = (padding[0].floor_div(*stride), (&padding[0] + length + (stride - 1)).floor_div(*stride));
        let (channels, mut results) = (self.x.shape.len() - 1, Vec::new());
        for Part { phases, taps: [first, step, count] } in axis.parts() {
            if count == 0 {
                results.push(None);
                continue;
            }
            let (skipped, gap) = (first * dilation / stride, step * dilation / stride);
            let padding = [Dim::from(skipped + gap * (count - 1)) - &start, &end - skipped - &self.x.shape[1 + at]];
            let sliding = Sliding { size: count, stride: 1, dilation: gap, padding, ceil: false };
            let taps = match phases {
                1 => weight.narrow(3 + at, &first.into(), step as i64, &count.into()),
                _ => {
                    let split = weight.reshape(spliced(&weight.shape, 3 + at..4 + at, &[count.into(), phases.into()]));
                    let split = moved(&split, 4 + at, 1);
                    split.reshape(spliced(&split.shape, 1..3, &[&outputs * phases]))
                }
            };
            let taps = taps.narrow(3 + at, &(count - 1).into(), -1, &count.into());
            let all = self.rest(&taps, &[done, &[sliding]].concat())?;
            let split = spliced(&all.shape, channels..channels + 1, &[groups.clone(), phases.into(), outputs.clone()]);
            results.push(Some(moved(&all.reshape(split), channels + 1, 2 + at)));
        }
        let some = results[0].clone().expect("the first tap is in the first phase");
        let zeros = some.literal(0.0).broadcast_to(&some.shape);
        let results: Vec<Expr> = results.into_iter().map(|result| result.unwrap_or_else(|| zeros.clone())).collect();
        let all = Expr::concatenate(&results, 2 + at).expect("the phases have one shape");
        let shape = spliced(&all.shape, channels + 1..channels + 3, &[&groups * &outputs]);
        let all = all.reshape(spliced(&shape, 1 + at..3 + at, &[&shape[1 + at] * *stride]));
        Ok(all.narrow(1 + at, &(&padding[0] - &start * *stride), 1, length))
    }
}

/// The transposed convolution of `x`, which has its channels last, as the result does. That has the spatial `lengths`.
pub(super) fn spread_back(
    x: &Expr,
    weight: &Expr,
    axes: &[Sliding],
    lengths: &[Dim],
    groups: usize,
) -> Result<Expr, GraphError> {
    let axis = |((sliding, length), given): ((&Sliding, &Dim), &Dim)| {
        // One element never moves, and with this stride each phase has one tap.
        let stride = if given.is_one() && sliding.dilation == 1 { sliding.size } else { sliding.stride };
        Axis { sliding: Sliding { stride, ..sliding.clone() }, length: length.clone() }
    };
    let axes: Vec<Axis> = axes.iter().zip(lengths).zip(&x.shape[1..]).map(axis).collect();
    let parts = axes.iter().filter(|axis| !axis.is_uniform()).map(|axis| axis.sliding.stride);
    if parts.fold(1, usize::saturating_mul) > MAX_PARTS {
        let message = format!("strides that do not divide the sizes may multiply to {MAX_PARTS} at most");
        return Err(GraphError::shapes(message));
    }
    let grouped = spliced(&weight.shape, 0..1, &[groups.into(), weight.shape[0].floor_div(groups)]);
    Transposed { x, axes }.rest(&moved(&weight.reshape(grouped), 2, 1), &[])
}

/// The gradient of [`conv`](super::conv) by its input. `weight` is `[channels, outputs / groups, sizes...]`. The
/// padding is taken off the result, and `output_padding` lengthens it at the end.
pub fn conv_transpose(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    axes: &[Sliding],
    output_padding: &[usize],
    groups: usize,
) -> Tensor {
    apply("conv_transpose", [x, weight], [bias], |[x, weight], [bias]| {
        check(&x, axes)?;
        let (weight, _) = grouped(&weight, axes, groups)?;
        let mut x = with_channels(&x, &weight.shape[0], &weight.shape)?;
        let (mut lengths, mut back) = (Vec::new(), axes.to_vec());
        for (at, sliding) in axes.iter().enumerate() {
            let (given, more) = (x.shape[1 + at].clone(), output_padding.get(at).copied().unwrap_or(0));
            let length =
                (&given - 1) * sliding.stride + sliding.span() + more - &sliding.padding[0] - &sliding.padding[1];
            for length in [&given, &length] {
                let error = GraphError::shapes(format!("spatial axis {at} of the input or of the result is empty"));
                x = x.provided_at_most(&1.into(), length, error)?;
            }
            lengths.push(length);
            back[at].padding[1] = &sliding.padding[1] - more;
        }
        let result = spread_back(&x, &weight, axes, &lengths, groups)?;
        // The windows of groups of volumes exceed the rank, so those are differentiated as they are spelled.
        if groups > 1 && axes.len() > 2 {
            return finished(&result, bias);
        }
        let rule = move |Pull { cotangent, operands, by, .. }: Pull| {
            let (x, weight) = (&operands[0], &operands[1]);
            Ok(Some(match by {
                0 => convolve(cotangent, weight, &back, groups)?.fit(&x.shape).dense(),
                _ => correlate(cotangent, x, &weight.shape, &back, groups)?,
            }))
        };
        finished(&result.with_rule(&[&x, &weight], rule), bias)
    })
}
