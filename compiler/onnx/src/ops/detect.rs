//! The operators of object detection.

use super::index::within;
use super::sample::{linear_taps, total, weighted};
use super::{Call, Operator, along, iota, lengths, one, oriented, typed_as};
use crate::error::{Result, ensure};
use lanevm_graph::{Callee, Dim, Tensor, dims, import, ix};
use lanevm_isa::{DType, RedOp};

pub(super) const OPERATORS: &[Operator] = &[
    one("NonMaxSuppression", 2..=5, "center_point_box", suppress),
    one(
        "RoiAlign",
        3..=3,
        "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
        align,
    ),
];

fn suppress(c: &Call) -> Result<Tensor> {
    let [batch, classes, count] = lengths(&c[1])?;
    let differs = |(own, wanted): (&Dim, Dim)| import::equal(own, wanted) == Some(false);
    let is_unlike = lengths::<3>(&c[0])?.iter().zip(dims![batch, count, 4]).any(differs);
    ensure!(!is_unlike, Shape, "the boxes must have the shape [{batch}, {count}, 4] of their scores, not {:?}", c[0]);
    let most = c.input(2).map_or(Ok(0.into()), |most| c.dim(most))?;
    let most = import::lesser(count, import::greater(&most, 0));
    if import::equal(&most, 0) == Some(true) {
        return Ok(Tensor::zeros(DType::I64, [0, 3]));
    }
    let (boxes, scores) = (c[0].reshape(dims![batch, count, 4]).astype(DType::F32), c[1].astype(DType::F32));
    let [overlap, least] = [c.scalar(3)?, c.scalar(4)?];
    let flags = [c.flag("center_point_box", false)?, least.is_none()].map(Tensor::from);
    let [overlap, least] = [overlap, least].map(|limit| limit.unwrap_or(0.into()).astype(DType::F32));
    let is_share = overlap.greater_equal(0) & overlap.less_equal(1);
    let limits = Tensor::stack([c.provided(&overlap, &is_share, "`iou_threshold` must be from 0 to 1"), least], 0);
    let function = |name| Callee { source: include_str!("detect.py"), name };
    let arguments = [&boxes, &scores, &limits, &flags[0], &flags[1]];
    let kept = function("suppress").call(&arguments, DType::I32, &dims![batch * classes, most + 1]);
    let total = c.scope.facts.length(&along(&kept, 1, 0).astype(DType::I64).sum(0))?;
    Ok(function("list_kept").call(&[&kept, &scores], DType::I64, &dims![total, 3]))
}

/// The axes are regions, channels, two of bins, and two of samples in a bin.
fn align(c: &Call) -> Result<Tensor> {
    let ([_, channels, sides @ ..], x) = (lengths::<4>(&c[0])?, &c[0]);
    let modes = if c.since(16) { ["half_pixel", "output_half_pixel"] } else { ["output_half_pixel", "half_pixel"] };
    let centred = c.word("coordinate_transformation_mode", &modes)? == "half_pixel";
    let corners = &c[1] * c.float("spatial_scale", 1.0)? - if centred { 0.5 } else { 0.0 };
    let (mut taps, mut counted, mut inside) = (Vec::new(), Tensor::from(true), Tensor::from(true));
    for (axis, name) in ["output_height", "output_width"].into_iter().enumerate() {
        let bins = c.count(name, Some(1))?;
        let [start, end] = [1 - axis, 3 - axis].map(|at| oriented(&corners.index(ix![.., at]), 0, 6));
        let bin = if centred { end - &start } else { (end - &start).maximum(1.0) } / bins;
        let (samples, most): (Tensor, Dim) = match c.int("sampling_ratio", 0)? {
            ratio @ 1.. => (ratio.into(), ratio.into()),
            _ => {
                let most = import::extreme(&bin.ceil(), RedOp::Max, &[0]).maximum(1.0);
                (bin.ceil(), c.dim(&most.astype(DType::I64))?)
            }
        };
        let [which, sample] =
            [(Dim::from(bins), 2), (most, 4)].map(|(count, at)| typed_as(&oriented(&iota(count), at + axis, 6), x));
        let place = start + which * &bin + (&sample + 0.5) * bin / &samples;
        counted = counted & sample.less(samples);
        inside = inside & place.greater_equal(-1) & place.less_equal(&sides[axis]);
        taps.push(linear_taps(&place.clip(0, &sides[axis] - 1)));
    }
    let terms = weighted(x, &[oriented(&within(c, &c[2], x, 0)?, 0, 6), oriented(&iota(channels), 1, 6)], &taps)?;
    let y = match c.word("mode", &["avg", "max"])? {
        "avg" => (&counted & inside).select(total(terms), 0).sum([4, 5]) / typed_as(&counted.sum([4, 5]).maximum(1), x),
        _ => {
            let peak = inside.select(terms.into_iter().reduce(|a, b| a.maximum(b)).unwrap_or(0.into()), 0);
            counted.any([4, 5]).select(counted.select(peak, f64::NEG_INFINITY).max([4, 5]), 0)
        }
    };
    Ok(typed_as(&y, &c[0]))
}
