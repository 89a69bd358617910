//! The public face of [`Type`]: `lanevm` re-exports it, so it offers only what hosts need and may gain variants.

use crate::{Buffer, Type};
use std::fmt;

macro_rules! dtypes {
    ($($name:ident: $doc:literal,)*) => {
        /// The element type of an array, a tensor or a parameter.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = $doc] $name,)*
            /// A complex number of two `f32`s, the real part first: NumPy's `complex64`.
            C64,
            /// A complex number of two `f64`s: NumPy's `complex128`.
            C128,
        }

        /// A complex type gives that of its parts.
        #[doc(hidden)]
        impl From<DType> for Type {
            #[inline]
            fn from(dtype: DType) -> Type {
                match dtype {
                    $(DType::$name => Type::$name,)*
                    DType::C64 => Type::F32,
                    DType::C128 => Type::F64,
                }
            }
        }

        #[doc(hidden)]
        impl From<Type> for DType {
            #[inline]
            fn from(ty: Type) -> DType {
                match ty {
                    $(Type::$name => DType::$name,)*
                }
            }
        }
    };
}

dtypes! {
    Bool: "One byte: false or true.",
    I8: "Signed 8-bit integer.",
    I16: "Signed 16-bit integer.",
    I32: "Signed 32-bit integer.",
    I64: "Signed 64-bit integer.",
    U8: "Unsigned 8-bit integer.",
    U16: "Unsigned 16-bit integer.",
    U32: "Unsigned 32-bit integer.",
    U64: "Unsigned 64-bit integer.",
    F16: "IEEE 754 half precision.",
    BF16: "bfloat16: the upper half of an `f32`.",
    F32: "IEEE 754 single precision.",
    F64: "IEEE 754 double precision.",
}

impl DType {
    /// The spelling in assembly text, such as `f32`, or else `c64` or `c128`.
    pub fn name(self) -> &'static str {
        match self {
            DType::C64 => "c64",
            DType::C128 => "c128",
            _ => Type::from(self).name(),
        }
    }

    /// Bytes per element.
    #[inline]
    pub fn size(self) -> usize {
        Type::from(self).bytes() << u8::from(self.is_complex())
    }

    /// Whether it is a real floating-point type, of any width.
    pub fn is_float(self) -> bool {
        matches!(self, DType::F16 | DType::BF16 | DType::F32 | DType::F64)
    }

    /// Whether it is `C64` or `C128`.
    #[inline]
    pub fn is_complex(self) -> bool {
        matches!(self, DType::C64 | DType::C128)
    }

    /// The type of each part of a complex type. Any other type gives itself.
    #[inline]
    #[must_use]
    pub fn real(self) -> DType {
        Type::from(self).into()
    }
}

impl Buffer {
    /// The element type as hosts see it.
    #[inline]
    pub fn dtype(&self) -> DType {
        match (self.complex, self.ty) {
            (true, Type::F32) => DType::C64,
            (true, _) => DType::C128,
            (false, ty) => ty.into(),
        }
    }

    /// The number of axes as hosts see it: without that of a complex number's parts.
    #[inline]
    pub fn host_rank(&self) -> usize {
        self.shape.len() - usize::from(self.complex)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
