//! Products of floats with weights of 2, 4 or 8 bits, which stay that small: `MatMulNBits`, and a `MatMul` or a `Gemm` whose
//! second operand comes from `DequantizeLinear`.

use super::affine::is_single;
use crate::error::{Result, ensure};
use crate::ops::index::within;
use crate::ops::{Call, dtype_of, iota, is_real, position, shape_of};
use lanevm_graph::nn::{self, PerBlock, Weights, ZeroPoints};
use lanevm_graph::{Tensor, import, ix};
use lanevm_isa::{DType, Data, Type};

/// The value of `accuracy_level` that lets a product round its input to bytes.
const BYTE_ACCURACY: i64 = 4;

/// The most terms in a block whose sums of bytes are sure to fit an `i32`, and to be exact in an `f32`.
const MAX_ROUNDED_BLOCK: usize = 512;

/// The codes of `bits` each in `bytes`, from the lowest bits of each.
fn unpacked(bytes: &[u8], bits: usize) -> Vec<u8> {
    fn split<const PER_BYTE: usize>(bytes: &[u8]) -> Vec<u8> {
        let (bits, mask) = (8 / PER_BYTE, u8::MAX >> (8 - 8 / PER_BYTE));
        let codes = bytes.iter().map(|byte| std::array::from_fn(|at| (byte >> (at * bits)) & mask));
        codes.collect::<Vec<[u8; PER_BYTE]>>().into_flattened()
    }
    match bits {
        2 => split::<4>(bytes),
        4 => split::<2>(bytes),
        _ => bytes.to_vec(),
    }
}

/// Zero points that are unsigned codes, with these steps between them.
fn whole_zero_points(codes: Vec<u8>, steps: [usize; 2]) -> ZeroPoints {
    match codes[..] {
        [first, ..] if codes.iter().all(|&code| code == first) => ZeroPoints::One(first),
        _ => ZeroPoints::Each(PerBlock { data: Data::from_bytes(&codes), ty: Type::U8, steps }),
    }
}

/// The constant floats `x`, with these steps between them.
fn per_block(x: &Tensor, steps: [usize; 2]) -> Option<PerBlock> {
    let dtype = x.dtype().filter(|&dtype| is_real(dtype) && dtype.size() <= 4)?;
    Some(PerBlock { data: import::data(x)?, ty: dtype.into(), steps })
}

/// The sizes of a `MatMulNBits`.
struct Blocks {
    terms: usize,
    columns: usize,
    bits: usize,
    block: usize,
    /// In each column.
    count: usize,
}

impl Blocks {
    fn of(c: &Call) -> Result<Blocks> {
        let (terms, columns) = (c.count("K", None)?, c.count("N", None)?);
        let (bits, block) = (c.int("bits", 4)?, c.count("block_size", None)?);
        ensure!(matches!(bits, 2 | 4 | 8), Unsupported, "`bits` may be 2, 4 or 8, but not {bits}");
        let bits = bits as usize;
        ensure!(
            block >= 16 && block.is_power_of_two(),
            Invalid,
            "`block_size` must be a power of two from 16, not {block}"
        );
        ensure!(c.int("weight_prepacked", 0)? == 0, Unsupported, "its weights are packed for a GPU");
        let own = Blocks { terms, columns, bits, block, count: terms.div_ceil(block) };
        let has_codes = |x: &Tensor| x.dtype() == Some(DType::U8);
        ensure!(has_codes(&c[1]), Type, "the weights must be u8, not {}", dtype_of(&c[1])?);
        let zero_points = if c.input(3).is_some_and(has_codes) { own.packed_count() } else { own.count };
        let sizes = [("weights", own.count * block * bits / 8), ("scales", own.count), ("zero points", zero_points)];
        for (position, (name, each)) in (1..).zip(sizes) {
            let Some(x) = c.input(position) else { continue };
            let fits = import::equal(&import::product(shape_of(x)?), each * columns) != Some(false);
            ensure!(fits, Shape, "the {name} must have {each} elements for each of {columns} columns, but are {x:?}");
        }
        ensure!(is_real(dtype_of(&c[2])?), Type, "the scales must be floats, not {}", dtype_of(&c[2])?);
        Ok(own)
    }

    /// The bytes in a column's zero points, if those are codes.
    fn packed_count(&self) -> usize {
        (self.count * self.bits).div_ceil(8)
    }

    /// `None` unless all are constants, and the blocks are in order.
    fn weights(&self, c: &Call) -> Option<Weights> {
        let &Blocks { terms, columns, bits, block, count } = self;
        let stored = |position: usize| c.stored_input(position);
        if let Some(blocks) = c.input(4).filter(|own| own.dtype() == Some(DType::I32)) {
            let in_order = (0..terms).flat_map(|term| ((term / block) as i32).to_le_bytes());
            import::data(blocks)?.read(|bytes| bytes.iter().copied().take(4 * terms).eq(in_order)).then_some(())?;
        } else {
            c.input(4).is_none().then_some(())?;
        }
        let zero_points = match stored(3) {
            None => ZeroPoints::One(1 << (bits - 1)),
            Some(packed) if packed.dtype() == Some(DType::U8) => import::data(&packed)?.read(|bytes| {
                let (mut each, padded) = (unpacked(bytes, bits), self.packed_count() * 8 / bits);
                if padded > count {
                    each = each.chunks(padded).flat_map(|column| column.iter().take(count)).copied().collect();
                }
                whole_zero_points(each, [1, count])
            }),
            Some(floats) => ZeroPoints::Each(per_block(&floats, [1, count])?),
        };
        let rounds_left = c.int("accuracy_level", 0).ok()? == BYTE_ACCURACY
            && block <= MAX_ROUNDED_BLOCK
            && !matches!(&zero_points, ZeroPoints::Each(each) if each.ty != Type::U8);
        let (codes, scales) = (import::data(&c[1])?, per_block(&stored(2)?, [1, count])?);
        let steps = [1, count * block];
        Some(Weights { terms, columns, bits, block, codes, steps, inverts: false, scales, zero_points, rounds_left })
    }

    /// The weights as floats, `[columns, terms]`.
    fn expanded(&self, c: &Call) -> Result<Tensor> {
        let &Blocks { terms, columns, bits, block, count } = self;
        let codes = |packed: &Tensor, length: usize| {
            let shifts = Tensor::arange(0, 8, bits as i64).astype(DType::U8);
            let all = (packed.reshape([columns as i64, -1, 1]) >> shifts) & (u8::MAX >> (8 - bits));
            all.reshape([columns as i64, -1]).index(ix![.., ..length]).astype(DType::F32)
        };
        let scales = c[2].reshape([columns, count]);
        let blocks = match c.input(4) {
            Some(given) => within(c, &nn::leading(&given.ravel(), 0, &terms.into()), &scales, 1)?,
            None => iota(terms).floor_divide(block as i64),
        };
        let zero_points = match c.input(3) {
            None => Tensor::from(1 << (bits - 1)),
            Some(packed) if packed.dtype() == Some(DType::U8) => codes(packed, count).take(&blocks, 1),
            Some(floats) => floats.reshape([columns, count]).take(&blocks, 1),
        };
        Ok((codes(&c[1], terms) - zero_points) * scales.take(&blocks, 1))
    }
}

/// `MatMulNBits`.
pub(super) fn blocked_product(c: &Call) -> Result<Tensor> {
    let blocks = Blocks::of(c)?;
    let product = match blocks.weights(c) {
        Some(weights) => nn::times_weights(&c[0], weights),
        None => c[0].matmul(blocks.expanded(c)?.transpose(..)),
    };
    Ok(c.input(5).map_or(product.clone(), |bias| &product + bias))
}

/// The weights that the `DequantizeLinear` `c` gives, if they are a constant matrix that has its terms along the axis `along`.
fn stored_weights(c: &Call, along: usize) -> Option<Weights> {
    let [rows, across] =
        <[_; 2]>::try_from(c.shape().iter().map(|dim| dim.size()).collect::<Option<Vec<_>>>()?).ok()?;
    let oriented = |[first, second]: [usize; 2]| if along == 0 { [first, second] } else { [second, first] };
    let ([terms, columns], (codes, bits, inverts)) = (oriented([rows, across]), stored_codes(c, 0)?);
    let (axis, block) = (position(c.int("axis", 1).ok()?, 2).ok(), usize::try_from(c.int("block_size", 0).ok()?).ok()?);
    let whole = terms.next_multiple_of(32 / bits);
    let (block, steps, shape) = match block {
        _ if is_single(&c[1]) => (whole, [0, 0], vec![]),
        0 if axis? != along => (whole, [0, 1], vec![columns]),
        1.. if axis? == along && block % (32 / bits) == 0 && block <= 2 * whole => {
            let shape = oriented([terms.div_ceil(block), columns]);
            (block, oriented([shape[1], 1]), shape.into())
        }
        _ => return None,
    };
    let suits = |x: &Tensor| match shape[..] {
        [] => is_single(x),
        _ => x.shape().is_some_and(|own| own.iter().map(|dim| dim.size()).eq(shape.iter().copied().map(Some))),
    };
    (terms > 0 && columns > 0 && [&c[1]].into_iter().chain(c.input(2)).all(suits)).then_some(())?;
    let top = u8::from(inverts) << (bits - 1);
    let zero_points = match c.input(2) {
        None => ZeroPoints::One(top),
        Some(_) => {
            let (own, ..) = stored_codes(c, 2).filter(|own| (own.1, own.2) == (bits, inverts))?;
            let count = shape.iter().product();
            own.read(|bytes| {
                whole_zero_points(unpacked(bytes, bits).into_iter().take(count).map(|code| code ^ top).collect(), steps)
            })
        }
    };
    let (scales, steps) = (per_block(&c[1], steps)?, oriented([across, 1]));
    Some(Weights { terms, columns, bits, block, codes, steps, inverts, scales, zero_points, rounds_left: false })
}

/// The packed elements of the constant input at `position`, the bits in each, and whether they are signed.
fn stored_codes(c: &Call, position: usize) -> Option<(Data, usize, bool)> {
    if let Some((ty, packed)) = c.narrow(position) {
        return Some((packed?.clone(), ty.bits, ty.signed));
    }
    let x = c.input(position)?;
    let dtype = x.dtype().filter(|dtype| matches!(dtype, DType::U8 | DType::I8))?;
    Some((import::data(x)?, 8, dtype == DType::I8))
}

/// The `MatMul` or `Gemm` that `c` is, if its second operand is a dequantised constant.
pub(super) fn dequantised_weights(c: &Call) -> Result<Option<Tensor>> {
    let (mut maker, mut along) = (c.maker(1), usize::from(c.flag("transB", false)?));
    if let Some(turn) = maker.take_if(|own| own.operator() == "Transpose") {
        along ^= usize::from(turn.ints("perm")?.is_none_or(|order| order != [0, 1]));
        maker = turn.maker(0);
    }
    let maker = maker.filter(|own| own.operator() == "DequantizeLinear" && c[0].dtype() == Some(DType::F32));
    let Some(weights) = maker.and_then(|own| stored_weights(&own, along)) else { return Ok(None) };
    let x = if c.flag("transA", false)? { c[0].transpose(..) } else { c[0].clone() };
    crate::ops::matrix::scaled_with_bias(c, nn::times_weights(&x, weights)).map(Some)
}
