//! Windows, filter banks and Fourier transforms.

use super::shape::resized;
use super::{Call, Operator, along, dtype_of, iota, lengths, one, position, ranked, typed_as};
use crate::error::{Result, ensure};
use lanevm_graph::import::{self, quotient};
use lanevm_graph::{Callee, Dim, Pad, Tensor, dims, ix};
use lanevm_isa::DType;
use std::f64::consts::TAU;

/// Up to this period, a product with the transform's matrix is quicker to run and to compile than an FFT.
const MAX_BY_PRODUCT: usize = 32;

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

/// A transform along the last axis but one of a signal, whose last axis has a real part, or two parts.
struct Transform {
    period: Dim,
    is_inverse: bool,
    /// Whether the spectrum has only the first half of its terms. The inverse then gives real numbers.
    is_onesided: bool,
}

impl Transform {
    fn gives_reals(&self) -> bool {
        self.is_inverse && self.is_onesided
    }

    /// The lengths of the input and of the result along the axis.
    fn lengths(&self) -> [Dim; 2] {
        let spectrum = if self.is_onesided { quotient(&self.period, 2) + 1 } else { self.period.clone() };
        if self.is_inverse { [spectrum, self.period.clone()] } else { [self.period.clone(), spectrum] }
    }

    fn apply(&self, c: &Call, x: &Tensor) -> Result<Tensor> {
        let [lines @ .., _, parts] = ranked(x, 2)? else { unreachable!("it has two axes") };
        let (parts, [taken, given]) = (c.size(parts)?, self.lengths());
        ensure!(matches!(parts, 1 | 2), Shape, "the last axis of a signal has the length 1 or 2, not {parts}");
        if self.period.size().is_some_and(|period| period <= MAX_BY_PRODUCT) {
            return Ok(self.by_product(x, parts));
        }
        let name = match (self.is_inverse, parts) {
            _ if self.gives_reals() => "to_real",
            (true, _) => "inverse",
            (false, 1) => "from_real",
            (false, _) => "forward",
        };
        let (count, own) = (import::product(lines), dims![given, 2 - usize::from(self.gives_reals())]);
        let (source, x) = (include_str!("transforms.py"), x.reshape(dims![&count, taken, parts]));
        let y = Callee { source, name }.call(&[&x], dtype_of(&x)?, &dims![count, &own[0], &own[1]]);
        Ok(y.reshape(lines.iter().chain(&own)))
    }

    fn by_product(&self, x: &Tensor, parts: usize) -> Tensor {
        let ([taken, given], period) = (self.lengths(), &self.period);
        let term = iota(taken).expand_dims(1);
        let angle = (&term * iota(given) % period) * if self.is_inverse { TAU } else { -TAU } / period;
        let scale = match self.is_inverse {
            // Each term also stands for its mirror image, unless it is its own.
            true if self.is_onesided => (term * 2 % period).equal(0).select(1.0, 2.0) / period,
            true => Tensor::from(1.0) / period,
            false => 1.0.into(),
        };
        let [cos, sin] = [angle.cos(), angle.sin()].map(|matrix| typed_as(&(matrix * &scale), x));
        let part = |at: usize, matrix: &Tensor| x.index(ix![..., at]).matmul(matrix);
        let both = match parts {
            1 => [part(0, &cos), part(0, &sin)],
            _ => [part(0, &cos) - part(1, &sin), part(0, &sin) + part(1, &cos)],
        };
        Tensor::stack(&both[..2 - usize::from(self.gives_reals())], -1)
    }
}

fn fourier(c: &Call) -> Result<Tensor> {
    let axis = if c.since(20) { c.input(2).map_or(Ok(-2), |axis| c.integer(axis))? } else { c.int("axis", 1)? };
    let (axis, is_inverse, is_onesided) =
        (position(axis, c.rank())?, c.flag("inverse", false)?, c.flag("onesided", false)?);
    ensure!(axis + 1 < c.rank(), Shape, "the last axis holds the parts of numbers, and cannot be transformed");
    let given = &c.shape()[axis];
    let implied = if is_inverse && is_onesided { (given - 1) * 2 } else { given.clone() };
    let transform =
        Transform { period: c.input(1).map_or(Ok(implied), |length| c.dim(length))?, is_inverse, is_onesided };
    let period = &transform.period;
    ensure!(import::at_most(period, 0) != Some(true), Shape, "a transform needs at least one point, not {period}");
    let mut widths = vec![dims![0, 0]; c.rank()];
    widths[axis][1] = &transform.lengths()[0] - given;
    let x = resized(&c[0], &widths, Pad::Constant(0.into()))?.moveaxis(axis as isize, -2);
    Ok(transform.apply(c, &x)?.moveaxis(-2, axis as isize))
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
    Transform { period: frame, is_inverse: false, is_onesided: c.flag("onesided", true)? }.apply(c, &frames)
}
