//! `QuantizeLinear` and `DequantizeLinear`, and the operators between them, which then work on the integers.
//!
//! A result may differ from that of the floats in its last bits, and so by one step once it is rounded to a code.

use super::affine::{Quantised, by_axis, is_scalar, is_single, nearest, only_value, ordinary};
use super::products::{integer_convolution, product};
use super::weights::dequantised_weights;
use crate::error::{Result, ensure};
use crate::ops::{Call, dtype_of, oriented, position, ranked, shape_of};
use lanevm_graph::{Dim, Tensor, import, nn};
use lanevm_isa::{DType, Type};

/// The operators that give elements of their first input, or the greatest of some.
const MOVERS: &str =
    "DepthToSpace Expand Flatten Gather Identity MaxPool Reshape Slice SpaceToDepth Squeeze Tile Transpose Unsqueeze";

/// The most of those in a row that are followed.
const MAX_MOVERS: usize = 4;

/// So many products of two differences of bytes fit an `i32`.
const MAX_TERMS: usize = i32::MAX as usize / (255 * 255);

/// How far the scale of a bias may be from that of the sums, for the two to be added as integers.
const SCALE_TOLERANCE: f32 = 1e-6;

/// A parameter for the whole of the first input, for each slice along its axis, or for each block.
fn spread(c: &Call, parameter: &Tensor) -> Result<Tensor> {
    if is_single(parameter) {
        return Ok(parameter.reshape([0; 0]));
    }
    let axis = position(c.int("axis", 1)?, c.rank())?;
    if c.int("block_size", 0)? == 0 {
        return Ok(oriented(parameter, axis, c.rank()));
    }
    Ok(nn::leading(&parameter.repeat(c.count("block_size", None)?, axis as isize), axis as isize, &c.shape()[axis]))
}

/// The input of the `DequantizeLinear` that `c` is.
fn argument(c: &Call) -> Result<Quantised> {
    let zero_point = c.input(2).map(|own| spread(c, own)).transpose()?;
    Ok(Quantised::new(&c[0], &spread(c, &c[1])?, zero_point.as_ref()))
}

pub(super) fn dequantise(c: &Call) -> Result<Tensor> {
    Ok(argument(c)?.real().astype(c.dtype("output_dtype")?.unwrap_or(dtype_of(&c[1])?)))
}

/// The input at `position` as integers, if it is an `f32` that has been dequantised and since then at most moved.
fn operand(c: &Call, position: usize, movers: usize) -> Option<Quantised> {
    let maker = c.maker(position).filter(|_| c.declared[position] == Some(DType::F32))?;
    if maker.operator() == "DequantizeLinear" {
        return argument(&maker).ok().filter(|own| own.scale.dtype() == Some(DType::F32));
    }
    MOVERS.split(' ').any(|name| name == maker.operator()).then_some(())?;
    let before = operand(&maker, 0, movers.checked_sub(1)?)?;
    let moved = |x: &Tensor| maker.again(0, x).ok();
    if before.is_per_tensor() {
        return Some(Quantised { codes: ordinary(&before.scale).and_then(|_| moved(&before.codes))?, ..before });
    }
    let parameter = |own: &Tensor| if is_scalar(own) { Some(own.clone()) } else { moved(own) };
    (maker.operator() == "Transpose").then_some(())?;
    let zero_point = before.zero_point.as_ref().map_or(Some(None), |own| parameter(own).map(Some))?;
    Some(Quantised { codes: moved(&before.codes)?, scale: parameter(&before.scale)?, zero_point })
}

/// The same if they are bytes, whose parameters vary along `axis` at most.
fn bytes(c: &Call, position: usize, axis: Option<usize>) -> Option<Quantised> {
    let found = operand(c, position, MAX_MOVERS).filter(|own| own.codes.dtype().is_some_and(|ty| ty.size() == 1))?;
    let is_along = |own: &Tensor| {
        own.shape().is_some_and(|shape| (0..shape.len()).all(|at| Some(at) == axis || shape[at].size() == Some(1)))
    };
    let zero_point = found.zero_point.as_ref().filter(|own| own.dtype() == found.codes.dtype());
    (zero_point.is_some() == found.zero_point.is_some() && [&found.scale].into_iter().chain(zero_point).all(is_along))
        .then_some(found)
}

fn is_short(terms: &Dim) -> bool {
    import::at_most(terms, MAX_TERMS) == Some(true)
}

/// The input at `position` as integers that can be added to sums of this `scale`, which is the product of two.
fn integer_bias(c: &Call, position: usize, scales: [&Tensor; 2]) -> Option<Tensor> {
    let bias = operand(c, position, 0).filter(|own| own.codes.dtype() == Some(DType::I32))?;
    bias.zero_point.as_ref().is_none_or(|own| only_value(own).is_some_and(|value| value.bits() == 0)).then_some(())?;
    let elements = |x: &Tensor| import::data(x).map(|data| data.read(|bytes| bytes.as_chunks::<4>().0.to_vec()));
    let [own, first, second] = [&bias.scale, scales[0], scales[1]].map(elements);
    let (own, first, second) = (own?, f32::from_le_bytes(*first?.first()?), second?);
    let pairs = own.iter().cycle().zip(second.iter().cycle()).take(own.len().max(second.len()));
    let agree = pairs.map(|(own, second)| f32::from_le_bytes(*own) / (first * f32::from_le_bytes(*second)));
    // A layer's sums are far from the limits of an `i32`, unless its bias is near them.
    let is_small = elements(&bias.codes)?.iter().all(|&code| i32::from_le_bytes(code).unsigned_abs() < 1 << 30);
    (is_small && { agree }.all(|ratio| (ratio - 1.0).abs() <= SCALE_TOLERANCE)).then_some(bias.codes)
}

/// Integer sums, and floats that are yet to be added.
type Sums = (Quantised, Option<Tensor>);

fn convolution_sums(c: &Call) -> Result<Option<Sums>> {
    let Some((x, weight)) = bytes(c, 0, None).and_then(|x| Some((x, bytes(c, 1, Some(0))?))) else { return Ok(None) };
    let (rank, terms) = (c.rank(), import::product(&ranked(&c[1], 3)?[1..]));
    if !is_short(&terms) {
        return Ok(None);
    }
    let bias = integer_bias(c, 2, [&x.scale, &weight.scale]).filter(|_| is_short(&(terms * 2)));
    let of_weight = weight.zero_point.map(|own| own.reshape([-1]));
    let zero_points = [x.zero_point.as_ref(), of_weight.as_ref()];
    let sums = integer_convolution(c, [&x.codes, &weight.codes], zero_points, bias.as_ref())?;
    let scale = by_axis(&(&x.scale * weight.scale.reshape([-1])), 1, rank);
    let real_bias = c.input(2).filter(|_| bias.is_none()).map(|own| oriented(own, 1, rank));
    Ok(Some((Quantised::new(&sums, &scale, None), real_bias)))
}

/// Of a `MatMul`, or of a `Gemm` that scales nothing.
fn product_sums(c: &Call) -> Result<Option<Sums>> {
    let (turns, rank) = ([c.flag("transA", false)?, c.flag("transB", false)?], shape_of(&c[1])?.len());
    let is_plain = c.float("alpha", 1.0)? == 1.0 && c.float("beta", 1.0)? == 1.0 && rank >= 2 && c.rank() >= 2;
    let columns = rank.wrapping_sub(1 + usize::from(turns[1]));
    let Some((left, right)) =
        bytes(c, 0, None).filter(|_| is_plain).and_then(|x| Some((x, bytes(c, 1, Some(columns))?)))
    else {
        return Ok(None);
    };
    let turned = |own: Quantised, turns: bool| {
        let turn = |x: &Tensor| if turns { x.transpose(..) } else { x.clone() };
        Quantised { codes: turn(&own.codes), scale: turn(&own.scale), zero_point: own.zero_point.as_ref().map(turn) }
    };
    let (scales, terms) =
        ([left.scale.clone(), right.scale.clone()], &shape_of(&c[1])?[rank - 2 + usize::from(turns[1])]);
    if !is_short(terms) {
        return Ok(None);
    }
    let mut sums = product(&turned(left, turns[0]), &turned(right, turns[1]))?;
    let is_row = |bias: &Tensor| bias.shape().is_some_and(|shape| shape.len() == 1) && is_short(&(terms * 2));
    let bias = integer_bias(c, 2, scales.each_ref()).filter(is_row);
    if let Some(bias) = &bias {
        sums.codes = &sums.codes + bias.broadcast_to(shape_of(&sums.codes)?);
    }
    Ok(Some((sums, c.input(2).filter(|_| bias.is_none()).cloned())))
}

fn real((sums, bias): Sums) -> Result<Tensor> {
    let real = sums.real();
    Ok(match bias {
        Some(bias) => &real + bias.broadcast_to(shape_of(&real)?),
        None => real,
    })
}

/// The `Conv` that `c` is, if its operands are dequantised bytes.
pub(in crate::ops) fn convolution(c: &Call) -> Result<Option<Tensor>> {
    convolution_sums(c)?.map(real).transpose()
}

/// The same for a `MatMul` or a `Gemm`. The second operand may also be the only one that is dequantised.
pub(in crate::ops) fn matrix_product(c: &Call) -> Result<Option<Tensor>> {
    match product_sums(c)? {
        Some(sums) => real(sums).map(Some),
        None => dequantised_weights(c),
    }
}

/// The `Gather` that `c` is, if its table is dequantised. Only the elements that it takes then are.
pub(in crate::ops) fn gathered(c: &Call, take: impl Fn(&Tensor) -> Tensor) -> Option<Tensor> {
    let table = operand(c, 0, 0)?;
    let taken = |own: &Tensor| if is_scalar(own) { own.clone() } else { take(&own.broadcast_to(c.shape())) };
    let zero_point = table.zero_point.as_ref().map(taken);
    Some(Quantised { codes: taken(&table.codes), scale: taken(&table.scale), zero_point }.real())
}

/// The first input of `c` in units of `scale`, if that can be had from integers.
fn scaled(c: &Call, scale: &Tensor, may_rectify: bool) -> Result<Option<Tensor>> {
    let Some(maker) = c.maker(0) else { return Ok(None) };
    let over = |sums: Option<Sums>| sums.filter(|sums| sums.1.is_none()).map(|sums| sums.0.over(scale));
    Ok(match maker.operator() {
        "Conv" => over(convolution_sums(&maker)?),
        "MatMul" | "Gemm" => over(product_sums(&maker)?),
        "Relu" if may_rectify => scaled(&maker, scale, false)?.map(|own| own.relu()),
        "Add" => match [0, 1].map(|side| bytes(&maker, side, None).filter(|own| ordinary(&own.scale).is_some())) {
            [Some(a), Some(b)] => Some(a.plus(&b, scale, None)?),
            _ => None,
        },
        _ => None,
    })
}

pub(super) fn quantise(c: &Call) -> Result<Tensor> {
    let dtype = c.input(2).and_then(Tensor::dtype).or(c.dtype("output_dtype")?).unwrap_or(DType::U8);
    ensure!(Type::from(dtype).is_integer(), Type, "{dtype} is no type to quantise to");
    let (scale, zero_point) = (spread(c, &c[1])?, c.input(2).map(|own| spread(c, own)).transpose()?);
    let precision = c.dtype("precision")?.unwrap_or(dtype_of(&c[1])?);
    let is_plain = [precision, dtype_of(&c[0])?, dtype_of(&c[1])?] == [DType::F32; 3]
        && is_scalar(&scale)
        && ordinary(&scale).is_some();
    let Some(before) = operand(c, 0, MAX_MOVERS).filter(|own| is_plain && own.is_per_tensor()) else {
        let from_integers = if is_plain { scaled(c, &scale, true)? } else { None };
        let scaled = from_integers.unwrap_or_else(|| c[0].astype(precision) / scale.astype(precision));
        return nearest(&scaled, zero_point.as_ref(), dtype);
    };
    let is_same = before.codes.dtype() == Some(dtype) && before.has(&scale, zero_point.as_ref());
    if is_same { Ok(before.codes) } else { nearest(&(before.real() / scale), zero_point.as_ref(), dtype) }
}
