//! The Rust types that match a [`DType`].

use half::{bf16, f16};
use lanevm_isa::DType;
use num_complex::{Complex32, Complex64};

/// A Rust type that kernels can read and write in place. It cannot be implemented outside this crate.
///
/// ```
/// use lanevm::{DType, Element, f16};
///
/// assert_eq!(f16::DTYPE, DType::F16);
/// assert_eq!((f16::DTYPE.name(), f16::DTYPE.size()), ("f16", 2));
/// ```
pub trait Element: Copy + Send + Sync + sealed::Sealed + 'static {
    /// The matching element type.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed: bytemuck::NoUninit {}
}

macro_rules! elements {
    ($($rust:ty: $dtype:ident),*) => {$(
        impl sealed::Sealed for $rust {}

        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(bool: Bool, i8: I8, i16: I16, i32: I32, i64: I64, u8: U8, u16: U16, u32: U32, u64: U64);
elements!(f16: F16, bf16: BF16, f32: F32, f64: F64, Complex32: C64, Complex64: C128);
