//! Arguments: the caller's memory, and the checks that stand in for Rust's borrows.

use crate::pointer::{bad_list, list, try_list};
use crate::status::{Failure, LANEVM_ERROR_ARGUMENT, LANEVM_ERROR_SHAPE, LANEVM_ERROR_TYPE, Result, failure};
use lanevm::{Arg, Complex32, Complex64, DType, bf16, f16};
use smallvec::SmallVec;
use std::ffi::{CStr, c_char, c_void};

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
/// `float _Complex`: a real part, then an imaginary one.
pub const LANEVM_C64: lanevm_dtype = 14;
/// `double _Complex`
pub const LANEVM_C128: lanevm_dtype = 15;

/// In the order of their codes.
const DTYPES: [DType; 15] = {
    use DType::*;
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, C64, C128]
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
    /// Aligned to the size of an element, or of one part of a complex one. It may be null if there is none.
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
    launch: impl FnOnce(&mut [Arg]) -> Result<R>,
) -> Result<R> {
    // SAFETY: the contract.
    let given = unsafe { list(given, count, "args") }?;
    let (mut args, mut ends) = (SmallVec::<[Arg; INLINE]>::new(), SmallVec::<[usize; INLINE]>::new());
    if count > INLINE {
        args.reserve_exact(count);
        ends.reserve_exact(count);
    }
    // An `Arg` is large, and building each where it stays halves the cost of a call.
    let ends = ends.as_mut_ptr();
    for (position, own) in given.iter().enumerate() {
        // SAFETY: the contract. Both lists have room for `count`, and are read only where they have been written. The
        // arguments are used only once none is found to overlap one that is written.
        unsafe {
            let end = own.convert(args.as_mut_ptr().add(position)).map_err(|flaw| own.refuse(position, flaw))?;
            args.set_len(position + 1);
            ends.add(position).write(end);
            for (earlier, other) in given[..position].iter().enumerate() {
                if (own.access == LANEVM_WRITE || other.access == LANEVM_WRITE)
                    && own.data.addr().max(other.data.addr()) < end.min(ends.add(earlier).read())
                {
                    return Err(own.refuse(position, Flaw::Overlaps(earlier)));
                }
            }
        }
    }
    launch(&mut args)
}

/// What is wrong with an argument.
#[derive(Clone, Copy)]
enum Flaw {
    Dtype,
    Access,
    Shape,
    TooLarge,
    Null,
    Misaligned(DType),
    RankedNumber,
    Name,
    Overlaps(usize),
}

impl lanevm_arg {
    /// Writes it to `place`, and gives the address at which the memory that stays borrowed ends.
    #[inline(always)]
    unsafe fn convert(&self, place: *mut Arg) -> std::result::Result<usize, Flaw> {
        let &dtype = DTYPES.get((self.dtype as usize).wrapping_sub(1)).ok_or(Flaw::Dtype)?;
        // SAFETY: the contract.
        let (shape, size) = (unsafe { try_list(self.shape, self.rank) }.ok_or(Flaw::Shape)?, dtype.size());
        let len = match *shape {
            [len] => len,
            _ => shape.iter().fold(1_usize, |len, &extent| len.saturating_mul(extent)),
        };
        let mut data = self.data.cast::<u8>();
        let bytes = len.checked_mul(size).filter(|&bytes| bytes <= isize::MAX as usize);
        let end = bytes.and_then(|bytes| data.addr().checked_add(bytes)).ok_or(Flaw::TooLarge)?;
        if len == 0 {
            data = std::ptr::dangling::<u64>().cast();
        } else if data.is_null() {
            return Err(Flaw::Null);
        } else if data.addr() & (dtype.real().size() - 1) != 0 {
            return Err(Flaw::Misaligned(dtype));
        }
        // SAFETY: `data` is aligned, and by the contract has `len` elements that can be used as `access` says.
        let array = || unsafe {
            match self.access {
                LANEVM_READ => Arg::from_raw_parts(dtype, data, len),
                _ => Arg::from_raw_parts_mut(dtype, data.cast_mut(), len),
            }
        };
        // SAFETY: the contract, and the checks above.
        unsafe {
            let name = (!self.name.is_null()).then(|| CStr::from_ptr(self.name).to_str());
            match (self.access, shape.len(), name.transpose().or(Err(Flaw::Name))?) {
                (LANEVM_READ | LANEVM_WRITE, 1, name) => put(place, name, array),
                (LANEVM_READ | LANEVM_WRITE, _, name) => put(place, name, || Arg::shaped(array(), shape)),
                (LANEVM_NUMBER, 0, name) => put(place, name, || number(dtype, data)),
                (LANEVM_NUMBER, ..) => return Err(Flaw::RankedNumber),
                _ => return Err(Flaw::Access),
            }
        }
        Ok(if self.access == LANEVM_NUMBER { 0 } else { end })
    }

    /// `flaw` must have been found in this argument.
    #[cold]
    #[inline(never)]
    unsafe fn refuse(&self, position: usize, flaw: Flaw) -> Box<Failure> {
        let (status, cause) = match flaw {
            Flaw::Dtype => (LANEVM_ERROR_TYPE, format!("has the unknown dtype {}", self.dtype)),
            Flaw::Access => (LANEVM_ERROR_ARGUMENT, format!("has the unknown access {}", self.access)),
            Flaw::Shape => return bad_list(self.shape, self.rank, "shape"),
            Flaw::TooLarge => {
                // SAFETY: the contract.
                let shape = unsafe { try_list(self.shape, self.rank) }.unwrap_or_default();
                (LANEVM_ERROR_SHAPE, format!("has the shape {shape:?}, which is too large"))
            }
            Flaw::Null => (LANEVM_ERROR_ARGUMENT, "has null for its data".into()),
            Flaw::Misaligned(dtype) => (
                LANEVM_ERROR_ARGUMENT,
                format!("is not aligned to the {} bytes of {}", dtype.real().size(), dtype.real()),
            ),
            Flaw::RankedNumber => (LANEVM_ERROR_SHAPE, "is a number, so its rank must be 0".into()),
            Flaw::Name => (LANEVM_ERROR_ARGUMENT, "has a name that is not UTF-8".into()),
            Flaw::Overlaps(other) => {
                (LANEVM_ERROR_ARGUMENT, format!("overlaps argument {}, and one of them may be written", other + 1))
            }
        };
        failure(status, format_args!("argument {} {cause}", position + 1))
    }
}

/// `place` must be valid for a write.
#[inline(always)]
unsafe fn put<'a>(place: *mut Arg<'a>, name: Option<&'a str>, make: impl FnOnce() -> Arg<'a>) {
    // SAFETY: the caller's promise.
    unsafe {
        match name {
            None => place.write(make()),
            Some(name) => place.write(Arg::named(name, make())),
        }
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
    read!(I8: i8, I16: i16, I32: i32, I64: i64, U8: u8, U16: u16, U32: u32, U64: u64, F16: f16, BF16: bf16, F32: f32, F64: f64, C64: Complex32, C128: Complex64)
}
