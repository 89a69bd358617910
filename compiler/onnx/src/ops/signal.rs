//! Windows, filter banks and Fourier transforms. A transform is a product with its matrix, so its time is quadratic.

use super::shape::resized;
use super::{Call, Operator, along, iota, lengths, one, position, ranked, typed_as};
use crate::error::{Result, ensure};
use lanevm_graph::import::quotient;
use lanevm_graph::{Dim, Pad, Tensor, dims, ix};
use lanevm_isa::DType;
use std::f64::consts::TAU;

pub(super) const OPERATORS: &[Operator] = &[
    one("HannWindow", 1..=1, "output_datatype periodic", |c| window(c, [0.5, 0.5, 0.0])),
    one("HammingWindow", 1..=1, "output_datatype periodic", |c| window(c, [25.0 / 46.0, 21.0 / 46.0, 0.0])),
    one("BlackmanWindow", 1..=1, "output_datatype periodic", |c| window(c, [0.42, 0.5, 0.08])),
    one("MelWeightMatrix", 5..=5, "output_datatype", mel_weights),
    one("DFT", 1..=3, "axis inverse onesided", fourier),
    one("STFT", 2..=4, "onesided", short_time),
];

fn as_asked(c: &Call, x: Tensor) -> Result<Tensor> {
    Ok(x.astype(c.dtype("output_datatype")?.unwrap_or(DType::F32)))
}

fn window(c: &Call, [level, first, second]: [f64; 3]) -> Result<Tensor> {
    let size = c.dim(&c[0])?;
    let angle = iota(&size) * TAU / (size - usize::from(!c.flag("periodic", true)?));
    as_asked(c, level - angle.cos() * first + (angle * 2.0).cos() * second)
}

fn mel_weights(c: &Call) -> Result<Tensor> {
    let (bands, length) = (c.dim(&c[0])?, c.dim(&c[1])?);
    let [low, high] = [3, 4].map(|input| (c[input].astype(DType::F64) / 700.0).log1p());
    let hertz = (iota(&bands + 2) * (high - &low) / (&bands + 2) + low).expm1() * 700.0;
    let edges = (hertz * (&length + 1) / &c[2]).floor();
    let [left, centre, right] = [0, 1, 2].map(|at| along(&edges, 0, Dim::from(at)..&bands + at));
    let bin = iota(quotient(&length, 2) + 1).expand_dims(1);
    let slope = bin.less(&centre).select((&bin - &left) / (&centre - left), (&right - &bin) / (right - &centre));
    as_asked(c, bin.equal(centre).select(1.0, slope.relu()))
}

/// The first `bins` of the transform of period `period`, along the last axis but one. The last has a real part, or two parts.
fn transform(c: &Call, x: &Tensor, period: &Dim, bins: &Dim, sign: f64) -> Result<[Tensor; 2]> {
    let shape = ranked(x, 2)?;
    let (length, parts) = (&shape[shape.len() - 2], c.size(&shape[shape.len() - 1])?);
    ensure!(matches!(parts, 1 | 2), Shape, "the last axis of a signal has the length 1 or 2, not {parts}");
    let angle = (iota(length).expand_dims(1) * iota(bins) % period) * (sign * TAU) / period;
    let [cos, sin] = [angle.cos(), angle.sin()].map(|matrix| typed_as(&matrix, x));
    let part = |at: usize, matrix: &Tensor| x.index(ix![..., at]).matmul(matrix);
    Ok(match parts {
        1 => [part(0, &cos), part(0, &sin)],
        _ => [part(0, &cos) - part(1, &sin), part(0, &sin) + part(1, &cos)],
    })
}

fn fourier(c: &Call) -> Result<Tensor> {
    let axis = if c.since(20) { c.input(2).map_or(Ok(-2), |axis| c.integer(axis))? } else { c.int("axis", 1)? };
    let (axis, inverse, onesided) = (position(axis, c.rank())?, c.flag("inverse", false)?, c.flag("onesided", false)?);
    ensure!(axis + 1 < c.rank(), Shape, "the last axis holds the parts of numbers, and cannot be transformed");
    let (given, to_real) = (&c.shape()[axis], inverse && onesided);
    let period =
        c.input(1).map_or(Ok(if to_real { (given - 1) * 2 } else { given.clone() }), |length| c.dim(length))?;
    let half = quotient(&period, 2) + 1;
    let mut widths = vec![dims![0, 0]; c.rank()];
    widths[axis][1] = if to_real { &half } else { &period } - given;
    let mut x = resized(&c[0], &widths, Pad::Constant(0.into()))?.moveaxis(axis as isize, -2);
    if to_real {
        // Each bin also stands for its mirror image, unless it is its own.
        x = (iota(&half) * 2 % &period).equal(0).expand_dims(1).select(&x, &x * 2.0);
    }
    let parts = transform(
        c,
        &x,
        &period,
        if onesided && !inverse { &half } else { &period },
        if inverse { 1.0 } else { -1.0 },
    )?;
    let y = Tensor::stack(&parts[..2 - usize::from(to_real)], -1).moveaxis(-2, axis as isize);
    Ok(typed_as(&if inverse { y / period } else { y }, &c[0]))
}

fn short_time(c: &Call) -> Result<Tensor> {
    // Exporters leave out the last axis of a real signal.
    let signal = if c.rank() == 2 { c[0].expand_dims(2) } else { c[0].clone() };
    let ([_, length, _], step) = (lengths(&signal)?, c.size(&c.dim(&c[1])?)?);
    ensure!(step > 0, Shape, "the step between frames may not be 0");
    let frame = match (c.input(3), c.input(2)) {
        (Some(frame), _) => c.dim(frame)?,
        (None, Some(window)) => lengths::<1>(window)?[0].clone(),
        (None, None) => length.clone(),
    };
    let frames = signal.take(iota(quotient(&(length - &frame), step) + 1).expand_dims(1) * step + iota(&frame), 1);
    let frames = c.input(2).map_or(frames.clone(), |window| frames * window.expand_dims(1));
    let bins = if c.flag("onesided", true)? { quotient(&frame, 2) + 1 } else { frame.clone() };
    Ok(typed_as(&Tensor::stack(transform(c, &frames, &frame, &bins, -1.0)?, -1), &c[0]))
}
