//! The public face of [`Type`]: `lanevm` re-exports it, so it offers only what hosts need and may gain variants.

use crate::Type;
use std::fmt;

macro_rules! dtypes {
    ($($name:ident: $doc:literal,)*) => {
        /// The element type of an array, a tensor or a parameter.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = $doc] $name,)*
        }

        #[doc(hidden)]
        impl From<DType> for Type {
            #[inline]
            fn from(dtype: DType) -> Type {
                match dtype {
                    $(DType::$name => Type::$name,)*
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
    /// The spelling in assembly text, such as `f32`.
    pub fn name(self) -> &'static str {
        Type::from(self).name()
    }

    /// Bytes per element.
    pub fn size(self) -> usize {
        Type::from(self).bytes()
    }

    /// Whether it is a floating-point type, of any width.
    pub fn is_float(self) -> bool {
        matches!(self, DType::F16 | DType::BF16 | DType::F32 | DType::F64)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
