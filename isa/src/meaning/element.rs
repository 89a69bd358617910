//! The Rust type of each element, and its arithmetic.

use crate::Type;
use bytemuck::Pod;
use half::{bf16, f16};

/// A `bool` element: a byte that is 0 or 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Bool(u8);

impl Bool {
    /// Whether it is true.
    #[inline(always)]
    pub fn get(self) -> bool {
        self.0 != 0
    }
}

impl From<bool> for Bool {
    #[inline(always)]
    fn from(value: bool) -> Bool {
        Bool(value as u8)
    }
}

/// The Rust type that holds one element.
pub trait Element: Pod + Send + Sync {
    /// The type of such elements.
    const TYPE: Type;

    /// The element in the low bits of `word`.
    fn from_word(word: u64) -> Self;

    /// The element's bits, zero-extended.
    fn to_word(self) -> u64;
}

macro_rules! elements {
    ($($name:ident $rust:ty: $bits:ty),*) => {$(
        impl Element for $rust {
            const TYPE: Type = Type::$name;

            #[inline(always)]
            fn from_word(word: u64) -> Self {
                bytemuck::must_cast(word as $bits)
            }

            #[inline(always)]
            fn to_word(self) -> u64 {
                bytemuck::must_cast::<Self, $bits>(self).into()
            }
        }
    )*};
}

elements!(Bool Bool: u8, I8 i8: u8, I16 i16: u16, I32 i32: u32, I64 i64: u64);
elements!(U8 u8: u8, U16 u16: u16, U32 u32: u32, U64 u64: u64);
elements!(F16 f16: u16, BF16 bf16: u16, F32 f32: u32, F64 f64: u64);

pub(super) trait Number: Element {
    fn add(self, b: Self) -> Self;
    fn sub(self, b: Self) -> Self;
    fn mul(self, b: Self) -> Self;
    fn div(self, b: Self) -> Self;
    fn rem(self, b: Self) -> Self;
    fn min(self, b: Self) -> Self;
    fn max(self, b: Self) -> Self;
    fn neg(self) -> Self;
    fn abs(self) -> Self;
    fn fma(self, b: Self, c: Self) -> Self;
}

pub(super) trait Integer: Element {
    fn shl(self, count: Self) -> Self;
    fn shr(self, count: Self) -> Self;
    fn mulhi(self, b: Self) -> Self;
}

pub(super) trait Float: Element {
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    fn round(self) -> Self;
    fn trunc(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
}

/// Writes methods that take and give `Self`, always inlined so that loops over them vectorise.
macro_rules! methods {
    ($($name:ident($this:ident $(, $argument:ident)*) = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($this $(, $argument: Self)*) -> Self {
            $body
        }
    )*};
}

macro_rules! integers {
    ($($rust:ty: $double:ty),*) => {$(
        #[allow(unused_comparisons)]
        impl Number for $rust {
            methods! {
                add(self, b) = self.wrapping_add(b);
                sub(self, b) = self.wrapping_sub(b);
                mul(self, b) = self.wrapping_mul(b);
                div(self, b) = if b == 0 {
                    0
                } else {
                    self.wrapping_div(b) - Self::from(self.wrapping_rem(b) != 0 && (self < 0) != (b < 0))
                };
                rem(self, b) = if b == 0 { 0 } else { self.wrapping_sub(Number::div(self, b).wrapping_mul(b)) };
                min(self, b) = Ord::min(self, b);
                max(self, b) = Ord::max(self, b);
                neg(self) = self.wrapping_neg();
                abs(self) = if self < 0 { self.wrapping_neg() } else { self };
                fma(self, b, c) = self.wrapping_mul(b).wrapping_add(c);
            }
        }

        impl Integer for $rust {
            methods! {
                shl(self, count) = if (count as u64) < Self::BITS.into() { self << count } else { 0 };
                shr(self, count) = if (count as u64) < Self::BITS.into() {
                    self >> count
                } else {
                    self >> (Self::BITS - 1) >> 1
                };
                mulhi(self, b) = ((self as $double * b as $double) >> Self::BITS) as Self;
            }
        }
    )*};
}

integers!(i8: i16, i16: i32, i32: i64, i64: i128, u8: u16, u16: u32, u32: u64, u64: u128);

/// `REM` on `f64`: the remainder that has the sign of `b`. Rounded to `f32`, it is also `REM` on `f32`.
#[inline]
pub fn float_remainder(a: f64, b: f64) -> f64 {
    let truncated = libm::fmod(a, b);
    if truncated == 0.0 {
        truncated.copysign(b)
    } else if (truncated < 0.0) != (b < 0.0) {
        truncated + b
    } else {
        truncated
    }
}

macro_rules! floats {
    ($($rust:ty),*) => {$(
        impl Number for $rust {
            methods! {
                add(self, b) = self + b;
                sub(self, b) = self - b;
                mul(self, b) = self * b;
                div(self, b) = self / b;
                rem(self, b) = float_remainder(self.into(), b.into()) as Self;
                // The two one-sided minima agree unless the sources are zeros or one is NaN. Merging their bits then
                // gives -0 or a NaN.
                min(self, b) = Self::from_bits(
                    (if self < b { self } else { b }).to_bits() | (if b < self { b } else { self }).to_bits()
                );
                max(self, b) = -Number::min(-self, -b);
                neg(self) = -self;
                abs(self) = self.abs();
                fma(self, b, c) = self.mul_add(b, c);
            }
        }

        impl Float for $rust {
            methods! {
                sqrt(self) = self.sqrt();
                floor(self) = self.floor();
                ceil(self) = self.ceil();
                round(self) = self.round_ties_even();
                trunc(self) = self.trunc();
                copysign(self, sign) = self.copysign(sign);
            }
        }
    )*};
}

floats!(f32, f64);
