//! The meaning of `CVT`: widen without loss, then narrow with one rounding.

use super::Bool;
use half::{bf16, f16};

/// Any element, held exactly.
#[derive(Clone, Copy)]
pub(super) enum Wide {
    Signed(i64),
    Unsigned(u64),
    Single(f32),
    Double(f64),
}

pub(super) trait Convert {
    fn widen(self) -> Wide;
    fn narrow(wide: Wide) -> Self;
}

macro_rules! primitives {
    ($($rust:ty: $variant:ident),*) => {$(
        impl Convert for $rust {
            #[inline(always)]
            fn widen(self) -> Wide {
                Wide::$variant(self.into())
            }

            #[inline(always)]
            fn narrow(wide: Wide) -> Self {
                match wide {
                    Wide::Signed(value) => value as Self,
                    Wide::Unsigned(value) => value as Self,
                    Wide::Single(value) => value as Self,
                    Wide::Double(value) => value as Self,
                }
            }
        }
    )*};
}

primitives!(i8: Signed, i16: Signed, i32: Signed, i64: Signed, f32: Single, f64: Double);
primitives!(u8: Unsigned, u16: Unsigned, u32: Unsigned, u64: Unsigned);

impl Convert for Bool {
    #[inline(always)]
    fn widen(self) -> Wide {
        Wide::Unsigned(self.get().into())
    }

    #[inline(always)]
    fn narrow(wide: Wide) -> Bool {
        Bool::from(match wide {
            Wide::Signed(value) => value != 0,
            Wide::Unsigned(value) => value != 0,
            Wide::Single(value) => value != 0.0,
            Wide::Double(value) => value != 0.0,
        })
    }
}

/// `wide` rounded to odd: toward zero, with the last bit set if anything was lost. Rounding that to a type at least
/// two bits shorter equals rounding `wide` to it directly.
#[inline(always)]
fn to_odd_f32(wide: Wide) -> f32 {
    let sticky = |magnitude: u64| {
        let lost = if magnitude >> 53 == 0 { 0 } else { magnitude & 0x7ff };
        (if lost == 0 { magnitude } else { (magnitude - lost) | 0x800 }) as f64
    };
    let exact = match wide {
        Wide::Single(value) => return value,
        Wide::Double(value) => value,
        Wide::Unsigned(value) => sticky(value),
        Wide::Signed(value) => sticky(value.unsigned_abs()).copysign(value as f64),
    };
    let nearest = exact as f32;
    let (wanted, got) = (exact.abs(), f64::from(nearest).abs());
    f32::from_bits((nearest.to_bits() - u32::from(got > wanted)) | u32::from(got != wanted))
}

/// The `const` conversions are plain arithmetic. The others use F16C wherever the CPU reports it, even without the AVX
/// that its instructions need.
macro_rules! halves {
    ($($rust:ty),*) => {$(
        impl Convert for $rust {
            #[inline(always)]
            fn widen(self) -> Wide {
                Wide::Single(self.to_f32_const())
            }

            #[inline(always)]
            fn narrow(wide: Wide) -> Self {
                Self::from_f32_const(to_odd_f32(wide))
            }
        }
    )*};
}

halves!(f16, bf16);
