//! The element types, and the several places in which a stored tensor may keep its elements.

use super::proto::{Header, Stored};
use super::{Narrow, Room, external};
use crate::error::{Result, ensure, error, fail};
use crate::read::Value;
use lanevm_graph::{Dim, Tensor, import, nn};
use lanevm_isa::{DType, Data, Scalar};
use std::path::Path;

/// ONNX's element types from the code 1 on, with the names of those that have no counterpart. A [`Narrow`] one
/// is listed as the byte that holds it.
const ELEMENTS: [std::result::Result<DType, &str>; 26] = [
    Ok(DType::F32),
    Ok(DType::U8),
    Ok(DType::I8),
    Ok(DType::U16),
    Ok(DType::I16),
    Ok(DType::I32),
    Ok(DType::I64),
    Err("string"),
    Ok(DType::Bool),
    Ok(DType::F16),
    Ok(DType::F64),
    Ok(DType::U32),
    Ok(DType::U64),
    Err("complex64"),
    Err("complex128"),
    Ok(DType::BF16),
    Err("float8e4m3fn"),
    Err("float8e4m3fnuz"),
    Err("float8e5m2"),
    Err("float8e5m2fnuz"),
    Ok(DType::U8),
    Ok(DType::I8),
    Err("float4e2m1"),
    Err("float8e8m0"),
    Ok(DType::U8),
    Ok(DType::I8),
];

/// The element type that has this code.
pub(crate) fn dtype(code: impl Into<i64>) -> Result<DType> {
    let code = code.into();
    match usize::try_from(code).ok().and_then(|code| ELEMENTS.get(code.checked_sub(1)?)) {
        Some(Ok(dtype)) => Ok(*dtype),
        Some(Err(name)) => fail!(Unsupported, "the element type {name} is not supported"),
        None => fail!(Unsupported, "the element type {code} is not known"),
    }
}

impl Stored {
    /// The element type.
    ///
    /// # Errors
    /// If it is not supported.
    pub fn dtype(&self) -> Result<DType> {
        dtype(self.header.element)
    }

    /// The lengths.
    ///
    /// # Errors
    /// If one is negative.
    pub fn shape(&self) -> Result<Vec<usize>> {
        let sizes = self.header.dims.iter().map(|&size| usize::try_from(size).ok()).collect::<Option<_>>();
        sizes.ok_or_else(|| error!(File, "its shape {:?} has a negative length", self.header.dims))
    }

    /// Moves the elements into `raw`, unless their type is not supported. External ones are looked for beside `model`.
    ///
    /// # Errors
    /// If they cannot be read, or do not fill the shape.
    pub fn complete(&mut self, model: Option<&Path>, room: &mut Room) -> Result<()> {
        lanevm_isa::stop::check().map_err(|stopped| error!(File, "{stopped}"))?;
        let Ok(dtype) = self.dtype() else { return Ok(()) };
        let data = self
            .elements(dtype, model, room)
            .map_err(|error| error.within(format!("tensor `{}`", self.header.name)))?;
        let Header { dims, element, name, .. } = std::mem::take(&mut self.header);
        *self = Stored { header: Header { dims, element, name, ..Header::default() }, raw: Some(data) };
        Ok(())
    }

    fn elements(&self, dtype: DType, model: Option<&Path>, room: &mut Room) -> Result<Data> {
        let (header, shape, width) = (&self.header, self.shape()?, dtype.size());
        let bytes = shape.iter().try_fold(width, |bytes, &size| bytes.checked_mul(size));
        let bytes = bytes.ok_or_else(|| error!(File, "its shape {shape:?} is too large"))?;
        let bytes = self.narrow().map_or(bytes, |ty| bytes.div_ceil(ty.per_byte()));
        let data = match (&self.raw, dtype) {
            _ if header.is_external => external::read(header, bytes, model, room)?,
            (Some(raw), _) if raw.size() > 0 => raw.clone(),
            (_, DType::F32) => pack(&header.floats, width, |value| value.to_bits().into()),
            (_, DType::F64) => pack(&header.doubles, width, f64::to_bits),
            (_, DType::I64) => pack(&header.longs, width, i64::cast_unsigned),
            (_, DType::U32 | DType::U64) => pack(&header.unsigned, width, |value| value),
            _ => pack(&header.ints, width, |value| value.cast_unsigned().into()),
        };
        let held = data.size();
        ensure!(held == bytes, File, "it holds {held} bytes, but {dtype}{shape:?} takes {bytes}");
        if dtype == DType::Bool {
            return Ok(pack(data.bytes(), 1, |byte| (byte != 0).into()));
        }
        Ok(data)
    }

    pub(crate) fn narrow(&self) -> Option<Narrow> {
        Narrow::of(self.header.element)
    }

    /// As [`tensor`](Self::tensor), with the packed bytes of a narrow type.
    pub(crate) fn value(&self) -> Result<Value> {
        let bytes = self.tensor()?;
        Ok(self.narrow().map_or(bytes.clone().into(), |ty| Value::Narrow { bytes, ty, packed: self.raw.clone() }))
    }

    /// The constant that a complete tensor stands for.
    pub(crate) fn tensor(&self) -> Result<Tensor> {
        let (dtype, shape) = (self.dtype()?, self.shape()?);
        let data = self.raw.clone().ok_or_else(|| error!(File, "a tensor has no elements"))?;
        if let Some(ty) = self.narrow() {
            // Rows of whole bytes are unpacked without a division.
            let rows = shape.split_last().filter(|(last, _)| *last % ty.per_byte() == 0);
            return Ok(match rows {
                Some((last, others)) => {
                    ty.unpacked(&nn::constant(DType::U8, &[others, &[last / ty.per_byte()]].concat(), data))
                }
                None => {
                    let all = ty.unpacked(&nn::constant(DType::U8, &[data.size()], data));
                    nn::leading(&all, 0, &shape.iter().product::<usize>().into()).reshape(&shape)
                }
            });
        }
        if data.size() != dtype.size() || shape.len() > lanevm_isa::MAX_RANK {
            return Ok(nn::constant(dtype, &shape, data));
        }
        Ok(import::table(dtype, &vec![Dim::from(1); shape.len()], &[Scalar::from_le_bytes(dtype.into(), data.bytes())]))
    }
}

fn pack<T: Copy>(values: &[T], width: usize, bits: impl Fn(T) -> u64) -> Data {
    Data::build(values.len() * width, |bytes| {
        for (element, &value) in bytes.chunks_exact_mut(width).zip(values) {
            element.copy_from_slice(&bits(value).to_le_bytes()[..width]);
        }
    })
}
