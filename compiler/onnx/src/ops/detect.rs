//! The operators of object detection.

use super::index::{true_places, within};
use super::sample::{linear_taps, total, weighted};
use super::{Call, Operator, along, iota, lengths, one, oriented, typed_as};
use crate::error::Result;
use lanevm_graph::{Dim, Tensor, dims, import, ix, nn};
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

/// Each step takes the best box that is left of every class, and drops those that overlap it.
fn suppress(c: &Call) -> Result<Tensor> {
    let [batch, classes, count] = lengths(&c[1])?;
    let most = c.input(2).map_or(Ok(0.into()), |most| c.dim(most))?;
    let steps = import::lesser(count, import::greater(&most, 0));
    if import::equal(&steps, 0) == Some(true) {
        return Ok(Tensor::zeros(DType::I64, [0, 3]));
    }
    let [a, b] = c[0].reshape(dims![batch, 1, count, 4]).split(3);
    let (low, high) = match c.flag("center_point_box", false)? {
        true => (&a - &b / 2.0, &a + &b / 2.0),
        false => (a.minimum(&b), a.maximum(&b)),
    };
    let area = |sides: Tensor| along(&sides, 3, 0) * along(&sides, 3, 1);
    let limit = c.scalar(3)?.unwrap_or(0.into());
    let open = c.scalar(4)?.map_or(c[1].equal(&c[1]), |least| c[1].greater(least));
    let (_, chosen) = nn::recur(&steps, &[open], |_, open| {
        let best = import::position_of_greatest(&open[0].select(c[1].maximum(f32::MIN), f64::NEG_INFINITY), 2);
        let [own_low, own_high] = [&low, &high].map(|corner| corner.take_along_axis(best.expand_dims(3), 2));
        let shared = area((high.minimum(&own_high) - low.maximum(&own_low)).relu());
        let overlap = &shared / (area(&high - &low) + area(own_high - own_low) - &shared);
        let left = &open[0] & !overlap.greater(&limit) & iota(count).not_equal(&best);
        (vec![left], vec![open[0].any(2).select(best.squeeze(2), -1)])
    });
    let chosen = chosen[0].moveaxis(0, 2).ravel();
    let found = true_places(c, &chosen.greater_equal(0))?;
    let line = found.floor_divide(steps);
    Ok(Tensor::stack([line.floor_divide(classes), line % classes, chosen.take(found, 0)], 1))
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
