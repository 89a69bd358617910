//! Arguments: the caller's memory, and the checks that stand in for Rust's borrows.

use crate::pointer::{list, text};
use crate::status::{LANEVM_ERROR_ARGUMENT, LANEVM_ERROR_SHAPE, LANEVM_ERROR_TYPE, Result, fail};
use lanevm::{Arg, DType, bf16, f16};
use smallvec::SmallVec;
use std::ffi::{c_char, c_void};
use std::fmt::Display;

/// An element type.
pub type lanevm_dtype = u32;

/// One byte. Anything but 0 is true.
pub const LANEVM_BOOL: lanevm_dtype = 1;
/// `int8_t`
pub const LANEVM_I8: lanevm_dtype = 2;
/// `int16_t`
pub const LANEVM_I16: lanevm_dtype = 3;
/// `int32_t`
pub const LANEVM_I32: lanevm_dtype = 4;
/// `int64_t`
pub const LANEVM_I64: lanevm_dtype = 5;
/// `uint8_t`
pub const LANEVM_U8: lanevm_dtype = 6;
/// `uint16_t`
pub const LANEVM_U16: lanevm_dtype = 7;
/// `uint32_t`
pub const LANEVM_U32: lanevm_dtype = 8;
/// `uint64_t`
pub const LANEVM_U64: lanevm_dtype = 9;
/// IEEE 754 half precision.
pub const LANEVM_F16: lanevm_dtype = 10;
/// The upper half of a `float`.
pub const LANEVM_BF16: lanevm_dtype = 11;
/// `float`
pub const LANEVM_F32: lanevm_dtype = 12;
/// `double`
pub const LANEVM_F64: lanevm_dtype = 13;

/// In the order of their codes.
const DTYPES: [DType; 13] = {
    use DType::*;
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64]
};

pub(crate) fn code_of(dtype: DType) -> lanevm_dtype {
    DTYPES.iter().position(|&known| known == dtype).map_or(0, |position| position as u32 + 1)
}

/// What a launch may do with an argument.
pub type lanevm_access = u32;

/// It is only read.
pub const LANEVM_READ: lanevm_access = 0;
/// It may be written too, as an `.inout` or `.out` buffer is. It may overlap no other array of the call.
pub const LANEVM_WRITE: lanevm_access = 1;
/// One value of rank 0, which is copied. In an expression it takes the type of the array beside it, as a literal does.
pub const LANEVM_NUMBER: lanevm_access = 2;

/// A row-major array in the caller's memory, which is used in place.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct lanevm_arg {
    /// Null to bind it by position. Such arguments come first.
    pub name: *const c_char,
    /// Aligned to the size of an element. It may be null if there is none.
    pub data: *const c_void,
    /// The element type.
    pub dtype: lanevm_dtype,
    /// `LANEVM_READ`, `LANEVM_WRITE` or `LANEVM_NUMBER`.
    pub access: lanevm_access,
    /// The number of axes: 0 for a scalar. An output may be given with one axis, whatever it is declared with.
    pub rank: usize,
    /// The length of each axis. It may be null if there is none.
    pub shape: *const usize,
}

/// More arguments than this cost an allocation.
const INLINE: usize = 12;

/// Checks `given`, and calls `launch` with it. The crate's contract must hold for all that it points to.
#[inline(always)]
pub(crate) unsafe fn with_args<R>(
    given: *const lanevm_arg,
    count: usize,
    launch: impl FnOnce(&mut [Arg]) -> lanevm::Result<R>,
) -> Result<R> {
    // SAFETY: the contract.
    let given = unsafe { list(given, count, "args") }?;
    let mut args = SmallVec::<[Arg; INLINE]>::new();
    let mut spans = SmallVec::<[(usize, usize); INLINE]>::new();
    for (position, own) in given.iter().enumerate() {
        // SAFETY: the contract. The arguments are used only once none is found to overlap one that is written.
        let bytes = unsafe { own.convert(position, &mut args) }?;
        let (start, end) = (own.data.addr(), own.data.addr() + bytes);
        for (other, &(from, to)) in spans.iter().enumerate() {
            if start.max(from) < end.min(to) && [own.access, given[other].access].contains(&LANEVM_WRITE) {
                let message = format_args!("overlaps argument {}, and one of them may be written", other + 1);
                return refuse(LANEVM_ERROR_ARGUMENT, position, message);
            }
        }
        spans.push((start, end));
    }
    Ok(launch(&mut args)?)
}

#[cold]
fn refuse<T>(status: crate::lanevm_status, position: usize, cause: impl Display) -> Result<T> {
    fail(status, format_args!("argument {} {cause}", position + 1))
}

impl lanevm_arg {
    /// Adds it to `args`, and gives the number of bytes that stay borrowed.
    #[inline(always)]
    unsafe fn convert(&self, position: usize, args: &mut SmallVec<[Arg; INLINE]>) -> Result<usize> {
        let Some(&dtype) = DTYPES.get((self.dtype as usize).wrapping_sub(1)) else {
            return refuse(LANEVM_ERROR_TYPE, position, format_args!("has the unknown dtype {}", self.dtype));
        };
        // SAFETY: the contract.
        let (shape, size) = (unsafe { list(self.shape, self.rank, "shape") }?, dtype.size());
        let len = shape.iter().fold(1_usize, |len, &extent| len.saturating_mul(extent));
        let (bytes, mut data) = (len.saturating_mul(size), self.data.cast::<u8>());
        if bytes > isize::MAX as usize || data.addr().checked_add(bytes).is_none() {
            return refuse(LANEVM_ERROR_SHAPE, position, format_args!("has the shape {shape:?}, which is too large"));
        } else if len == 0 {
            data = std::ptr::dangling::<u64>().cast();
        } else if data.is_null() {
            return refuse(LANEVM_ERROR_ARGUMENT, position, "has null for its data");
        } else if data.addr() & (size - 1) != 0 {
            return refuse(
                LANEVM_ERROR_ARGUMENT,
                position,
                format_args!("is not aligned to the {size} bytes of {dtype}"),
            );
        }
        // SAFETY: `data` is aligned, and by the contract has `len` elements that can be used as `access` says.
        let mut arg = unsafe {
            match self.access {
                LANEVM_READ => Arg::from_raw_parts(dtype, data, len),
                LANEVM_WRITE => Arg::from_raw_parts_mut(dtype, data.cast_mut(), len),
                LANEVM_NUMBER if shape.is_empty() => number(dtype, data),
                LANEVM_NUMBER => return refuse(LANEVM_ERROR_SHAPE, position, "is a number, so its rank must be 0"),
                other => {
                    return refuse(LANEVM_ERROR_ARGUMENT, position, format_args!("has the unknown access {other}"));
                }
            }
        };
        if shape.len() != 1 && self.access != LANEVM_NUMBER {
            arg = Arg::shaped(arg, shape);
        }
        if !self.name.is_null() {
            // SAFETY: the contract.
            arg = Arg::named(unsafe { text(self.name, "name") }?, arg);
        }
        args.push(arg);
        Ok(if self.access == LANEVM_NUMBER { 0 } else { bytes })
    }
}

/// `data` must point to one aligned element of `dtype`.
#[inline]
unsafe fn number<'a>(dtype: DType, data: *const u8) -> Arg<'a> {
    macro_rules! read {
        ($($dtype:ident: $rust:ty),*) => {
            // SAFETY: the caller's promise.
            unsafe {
                match dtype {
                    $(DType::$dtype => data.cast::<$rust>().read().into(),)*
                    _ => (data.read() != 0).into(),
                }
            }
        };
    }
    read!(I8: i8, I16: i16, I32: i32, I64: i64, U8: u8, U16: u16, U32: u32, U64: u64, F16: f16, BF16: bf16, F32: f32, F64: f64)
}
