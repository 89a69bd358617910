//! Integers of 4 and 2 bits. Operators see each as a byte, and a stored tensor of them stays packed until it is read.

use super::half::widened;
use super::{Call, Operator, dtype_of, index, one, oriented, position, shape, shape_of};
use crate::error::{Result, ensure, error};
use crate::file::Narrow;
use crate::file::proto::Kind;
use crate::read::Value;
use lanevm_graph::import::{equal, quotient};
use lanevm_graph::{Dim, Tensor, nn};
use lanevm_isa::{DType, Type};

pub(super) const OPERATORS: &[Operator] =
    &[one("GatherBlockQuantized", 3..=4, "bits block_size gather_axis quantize_axis", gather)];

/// `result`, which `operator` has computed in bytes, in the narrow type that ONNX gives it, if any.
pub(super) fn result(operator: &Operator, c: &Call, result: Value) -> Result<Value> {
    let Value::Tensor(x) = &result else { return Ok(result) };
    let named = |name: &str| Ok::<_, crate::Error>(c.maybe_int(name)?.and_then(Narrow::of));
    let of_input = |position: usize| c.narrow(position).map(|(ty, _)| ty);
    let moves = || shape::OPERATORS.iter().chain(index::OPERATORS).any(|own| own.name == operator.name);
    let cast = |ty: Narrow| (ty, ty.wrapped(&c[0].astype(DType::I32).astype(ty.dtype())));
    let found = match operator.name {
        "Cast" => named("to")?.map(cast),
        "CastLike" => of_input(1).map(cast),
        "QuantizeLinear" => of_input(2).or(named("output_dtype")?).map(|ty| (ty, ty.saturated(x))),
        "Constant" | "ConstantOfShape" => {
            let stored = c.attribute("value", Kind::Tensor)?.and_then(|value| value.tensor.as_ref());
            match stored.filter(|stored| stored.narrow().is_some()) {
                Some(stored) if operator.name == "Constant" => return stored.value(),
                stored => stored.and_then(|stored| stored.narrow()).map(|ty| (ty, x.clone())),
            }
        }
        "BitCast" => {
            ensure!(of_input(0).or(named("to")?).is_none(), Unsupported, "types of under 8 bits are not supported");
            None
        }
        _ => of_input(0).filter(|ty| x.dtype() == Some(ty.dtype()) && moves()).map(|ty| (ty, x.clone())),
    };
    Ok(found.map_or(result.clone(), |(ty, bytes)| Value::Narrow { bytes, ty, packed: None }))
}

/// Integers whose last axis may be packed.
struct Rows {
    stored: Tensor,
    /// The type in which they are packed.
    ty: Option<Narrow>,
}

impl Rows {
    /// The input at `position`. Bytes hold integers of `bits` each.
    fn of(c: &Call, position: usize, bits: usize) -> Result<Rows> {
        let (x, shape) = (&c[position], shape_of(&c[position])?);
        let Some((ty, packed)) = c.narrow(position) else {
            ensure!(dtype_of(x)? == DType::U8, Type, "uint8 or a type of under 8 bits is needed, not {x:?}");
            return Ok(Rows { stored: x.clone(), ty: (bits < 8).then_some(Narrow { bits, signed: false }) });
        };
        let mut sizes = shape.iter().map(|dim| c.size(dim)).collect::<Result<Vec<usize>>>()?;
        Ok(match (packed, sizes.last_mut()) {
            (Some(packed), Some(last)) if *last % ty.per_byte() == 0 => {
                *last /= ty.per_byte();
                Rows { stored: nn::constant(DType::U8, &sizes, packed.clone()), ty: Some(ty) }
            }
            _ => Rows { stored: x.clone(), ty: None },
        })
    }

    fn unpack(&self, x: &Tensor) -> Tensor {
        self.ty.map_or(x.clone(), |ty| ty.unpacked(x))
    }
}

/// Takes slices of the packed data, and only then unpacks and scales them. An index that is out of range gives zeros.
fn gather(c: &Call) -> Result<Tensor> {
    let (bits, block, rank) = (c.count("bits", Some(4))?, c.count("block_size", Some(128))?, c.rank());
    ensure!([2, 4, 8].contains(&bits), Unsupported, "`bits` may be 2, 4 or 8, but not {bits}");
    ensure!(Type::from(dtype_of(&c[1])?).is_integer(), Type, "{:?} are no indices", c[1]);
    let (taken, blocked) = (position(c.int("gather_axis", 0)?, rank)?, position(c.int("quantize_axis", 1)?, rank)?);
    let (data, zeros) = (Rows::of(c, 0, bits)?, c.input(3).map(|_| Rows::of(c, 3, bits)).transpose()?);
    let shape = shape_of(&data.unpack(&data.stored))?.to_vec();
    let mut blocks = shape.clone();
    blocks[blocked] = quotient(&(&shape[blocked] + (block - 1)), block);
    let suits = shape_of(&c[2])?.iter().zip(&blocks).all(|(own, wanted)| equal(own, wanted) != Some(false));
    (suits && shape_of(&c[2])?.len() == rank)
        .then_some(())
        .ok_or_else(|| error!(Shape, "the scales must have the shape {blocks:?}, not {:?}", c[2]))?;

    if let Some(zeros) = &zeros {
        let unpacked = zeros.unpack(&zeros.stored);
        let (own, last) = (shape_of(&unpacked)?, rank - 1);
        let suits = own.len() == rank
            && (0..last).all(|axis| equal(&own[axis], &blocks[axis]) != Some(false))
            && lanevm_graph::import::at_most(&blocks[last], &own[last]) != Some(false);
        ensure!(suits, Shape, "there must be a zero point for each of the {blocks:?} blocks, not {own:?}");
    }

    let (length, given) = (&shape[taken], c[1].astype(DType::I64).ravel());
    let given = given.less(0).select(&given + length, &given);
    let is_within = given.greater_equal(0) & given.less(length);
    let rows = is_within.select(given, 0);
    let take = |x: &Rows, rows: &Tensor| match taken + 1 == rank {
        true => x.unpack(&x.stored).take(rows, taken as isize),
        false => x.unpack(&x.stored.take(rows, taken as isize)),
    };
    let spread = |x: &Rows| match taken == blocked {
        true => take(x, &rows.floor_divide(block)),
        false => nn::leading(&take(x, &rows).repeat(block, blocked as isize), blocked as isize, &shape[blocked]),
    };
    let (levels, scales) = (take(&data, &rows), spread(&Rows { stored: c[2].clone(), ty: None }));
    let last = &shape_of(&levels)?[rank - 1];
    let zeros = match zeros {
        Some(zeros) => nn::leading(&spread(&zeros), -1, last).astype(DType::F32),
        None => if c.narrow(0).is_some() { 0.0 } else { f64::from(1 << (bits - 1)) }.into(),
    };
    let real = oriented(&is_within, taken, rank).select((levels.astype(DType::F32) - zeros) * widened(&scales), 0.0);
    let whole: Vec<Dim> = [&shape[..taken], shape_of(&c[1])?, &shape[taken + 1..]].concat();
    Ok(real.astype(dtype_of(&c[2])?).reshape(whole))
}
