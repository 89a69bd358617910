//! `Resize`, one axis at a time.

use super::shape::number;
use super::{Call, Operator, dtype_of, iota, is_real, one, oriented, positions, shape_of, typed_as};
use crate::error::{Result, ensure, fail};
use lanevm_graph::import::{equal, quotient};
use lanevm_graph::{Axes, Dim, Tensor};
use lanevm_isa::DType;

/// Keeps a scaled length, and the reach of a filter, well inside 64 bits.
const MAX_SCALE: f64 = 1e9;

/// A scale that is a whole multiple of one over this gives a length that stays a formula.
const SCALE_STEPS: f64 = 64.0;

/// A source this near to the middle of two elements is a tie, which rounding errors have moved. It is ONNX Runtime's margin.
const TIE_MARGIN: f64 = 1e-6;

const TRANSFORMS: &[&str] = &[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
];

pub(super) const OPERATORS: &[Operator] = &[
    one(
        "Resize",
        1..=4,
        "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value \
         keep_aspect_ratio_policy mode nearest_mode",
        |c| resize(c, !c.since(11)),
    ),
    one("Upsample", 1..=2, "mode scales", |c| resize(c, true)),
];

/// What happens to one axis.
struct Stretch {
    axis: usize,
    from: Dim,
    to: Dim,
    /// `None` if it is the ratio of the lengths.
    scale: Option<f64>,
}

fn by_scale(c: &Call, axis: usize, scale: f64) -> Result<Stretch> {
    ensure!(scale > 0.0 && scale < MAX_SCALE, Shape, "the scale {scale} is out of range");
    let from = c.shape()[axis].clone();
    let to = match (scale * SCALE_STEPS).fract() {
        0.0 => quotient(&(&from * (scale * SCALE_STEPS) as i64), SCALE_STEPS as i64),
        _ if from.as_ref().depends_on_data() => {
            c.scope.facts.length(&(number(&from).astype(DType::F32) * scale).astype(DType::I64))?
        }
        _ => ((c.size(&from)? as f32 * scale as f32) as i64).into(),
    };
    Ok(Stretch { axis, from, to, scale: Some(scale) })
}

fn stretches(c: &Call, early: bool) -> Result<Vec<Stretch>> {
    let listed = positions(&c.ints("axes")?.unwrap_or_else(|| (0..c.rank() as i64).collect()), c.rank())?;
    let scales =
        c.input(if early { 1 } else { 2 }).map_or_else(|| c.floats("scales"), |given| c.reals(given).map(Some))?;
    let (scales, sizes) = (scales.unwrap_or_default(), c.list("sizes", 3)?.unwrap_or_default());
    match (scales.len(), sizes.len()) {
        (count, 0) if count == listed.len() => {
            return listed.iter().zip(scales).map(|(&axis, by)| by_scale(c, axis, by)).collect();
        }
        (0, count) if count == listed.len() => {}
        _ => fail!(Shape, "it needs either a scale or a size for each of {} axes", listed.len()),
    }
    let stretch = |(&axis, to): (&usize, Dim)| Stretch { axis, from: c.shape()[axis].clone(), to, scale: None };
    let mut all: Vec<Stretch> = listed.iter().zip(sizes).map(stretch).collect();
    let policy = c.word("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])?;
    if policy != "stretch" {
        let ratios = all.iter().map(|own| own.ratio(c)).collect::<Result<Vec<f64>>>()?;
        let scale = ratios.into_iter().reduce(if policy == "not_larger" { f64::min } else { f64::max }).unwrap_or(1.0);
        for own in &mut all {
            (own.to, own.scale) = (((c.size(&own.from)? as f64 * scale).round() as i64).into(), Some(scale));
        }
    }
    Ok(all)
}

impl Stretch {
    fn ratio(&self, c: &Call) -> Result<f64> {
        self.scale.map_or_else(|| Ok(c.size(&self.to)? as f64 / c.size(&self.from)? as f64), Ok)
    }

    /// Whether the new length needed no rounding.
    fn is_whole(&self, c: &Call) -> Result<bool> {
        let Some(scale) = self.scale.filter(|scale| scale.fract() != 0.0) else { return Ok(true) };
        let steps = scale * SCALE_STEPS;
        match (steps.fract() == 0.0)
            .then(|| equal(&(&self.from * steps as i64), &self.to * SCALE_STEPS as i64))
            .flatten()
        {
            Some(whole) => Ok(whole),
            None => Ok(c.size(&self.from)? as f32 * scale as f32 == c.size(&self.to)? as f32),
        }
    }

    /// For each position of the result, where it lies in the input.
    fn sources(&self, transform: &str, dtype: DType, region: [f64; 2]) -> Tensor {
        let [x, from, to] = [iota(&self.to), (&self.from).into(), (&self.to).into()].map(|own| own.astype(dtype));
        let scale = self.scale.map_or(&to / &from, |scale| Tensor::full(dtype, [0; 0], scale));
        let (centred, cornered) = ((&x + 0.5) / &scale - 0.5, &x * (&from - 1.0) / (&to - 1.0));
        match transform {
            "half_pixel" => centred,
            "half_pixel_symmetric" => {
                let offset = &from / 2.0 * (1.0 - to / (&from * &scale));
                (offset + (x.astype(DType::F64) + 0.5) / scale - 0.5).astype(dtype)
            }
            "pytorch_half_pixel" => to.greater(1.0).select(centred, 0.0),
            "align_corners" => to.greater(1.0).select(cornered, 0.0),
            "asymmetric" => x / scale,
            "tf_half_pixel_for_nn" => (x + 0.5) / scale,
            _ => {
                let [start, end] = region.map(|bound| Tensor::full(dtype, [0; 0], bound));
                let spread = x * (&end - &start) * (&from - 1.0) / (&to - 1.0) + (&from - 1.0) * &start;
                to.greater(1.0).select(spread, (from - 1.0) * ((start + end) / 2.0))
            }
        }
    }

    fn take(&self, x: &Tensor, places: &Tensor) -> Tensor {
        x.take(places.astype(DType::I64).clip(0, &self.from - 1), self.axis as isize)
    }

    fn nearest(&self, c: &Call, x: &Tensor, sources: &Tensor, early: bool) -> Result<Tensor> {
        let below = sources.floor();
        let past_middle = sources - &below - 0.5;
        let places = match c.word("nearest_mode", &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])? {
            _ if early && self.ratio(c)? < 1.0 => sources.ceil(),
            _ if early => below,
            "round_prefer_floor" => past_middle.greater_equal(TIE_MARGIN).select(&below + 1.0, &below),
            "round_prefer_ceil" => past_middle.greater(-TIE_MARGIN).select(&below + 1.0, &below),
            "floor" => below,
            _ => sources.ceil(),
        };
        Ok(self.take(x, &places))
    }

    /// A weighted sum of neighbours. Antialiasing widens the filter by as much as the axis shrinks.
    fn blend(&self, c: &Call, x: &Tensor, sources: &Tensor, cubic: bool) -> Result<Tensor> {
        let (antialias, excludes) = (c.flag("antialias", false)?, c.flag("exclude_outside", false)?);
        let shrink = if antialias { self.ratio(c)?.clamp(1.0 / MAX_SCALE, 1.0) } else { 1.0 };
        let reach = (if cubic { 2.0 } else { 1.0 } / shrink).ceil() as i64;
        let sources = sources.expand_dims(1);
        let places = sources.floor() + typed_as(&Tensor::arange(1 - reach, reach + 1, 1), &sources);
        let distance = ((&places - sources) * shrink).abs();
        let mut weights =
            if cubic { cubic_weight(&distance, c.float("cubic_coeff_a", -0.75)?) } else { (1.0 - distance).relu() };
        if excludes {
            weights = (places.greater_equal(0) & places.less(&self.from)).select(weights, 0);
        }
        if antialias || excludes {
            weights = &weights / weights.sum(Axes::keep(1)).maximum(f32::MIN_POSITIVE);
        }
        let weights = typed_as(&weights, x).expand_dims(super::axes(2..1 + c.rank() - self.axis));
        let terms = self.take(x, &places) * &weights;
        // A widened filter has taps beyond its ends, where an infinity must not count.
        Ok(if antialias { weights.equal(0).select(0, terms) } else { terms }.sum(self.axis as isize + 1))
    }
}

/// Keys' filter, with the slope `a` at a distance of 1.
pub(super) fn cubic_weight(distance: &Tensor, a: f64) -> Tensor {
    let near = (distance * (a + 2.0) - (a + 3.0)) * distance.square() + 1.0;
    let far = (((distance - 5.0) * distance + 8.0) * distance - 4.0) * a;
    distance.less_equal(1.0).select(near, distance.less(2.0).select(far, 0))
}

/// An `early` operator, before opset 11, has no choice of coordinates or of rounding.
fn resize(c: &Call, early: bool) -> Result<Tensor> {
    let (mode, dtype) = (c.word("mode", &["nearest", "linear", "bilinear", "cubic"])?, dtype_of(&c[0])?);
    let transform = if early { "asymmetric" } else { c.word("coordinate_transformation_mode", TRANSFORMS)? };
    let (all, crops) = (stretches(c, early)?, transform == "tf_crop_and_resize");
    let region = if crops { c.reals(c.needed(1)?)? } else { vec![0.0; 2 * all.len()] };
    ensure!(region.len() == 2 * all.len(), Shape, "the region needs a start and an end for each of {} axes", all.len());
    let mut x = match mode {
        _ if mode == "nearest" || is_real(dtype) => c[0].clone(),
        _ => c[0].astype(if dtype.size() > 2 { DType::F64 } else { DType::F32 }),
    };
    let mut outside = Vec::new();
    for (at, stretch) in all.iter().enumerate().rev() {
        let stays = stretch.scale.map_or_else(|| equal(&stretch.from, &stretch.to) == Some(true), |scale| scale == 1.0);
        if stays && !crops {
            continue;
        }
        if crops || transform == "align_corners" {
            let advice = "runtimes disagree on it; give sizes instead";
            ensure!(stretch.is_whole(c)?, Unsupported, "{transform} to a fractional length is not supported: {advice}");
        }
        // Which element is nearest must come out as it does in other runtimes, which compute it in `f32`.
        let precision = if mode == "nearest" { DType::F32 } else { DType::F64 };
        let sources = stretch.sources(transform, precision, [region[at], region[all.len() + at]]);
        x = match mode {
            "nearest" => stretch.nearest(c, &x, &sources, early)?,
            _ => stretch.blend(c, &x, &sources, mode == "cubic")?,
        };
        outside.push(oriented(
            &(sources.less(0) | sources.greater(&stretch.from - 1)),
            stretch.axis,
            shape_of(&x)?.len(),
        ));
    }
    if let Some(outside) = outside.into_iter().reduce(|a, b| a | b).filter(|_| crops) {
        x = outside.select(typed_as(&c.float("extrapolation_value", 0.0)?.into(), &x), &x);
    }
    Ok(if mode == "nearest" || is_real(dtype) { x } else { x.rint() }.astype(dtype))
}
