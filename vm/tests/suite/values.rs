//! Arrays as plain bits, and the values at which instructions tend to go wrong.

use lanevm::Array;
use lanevm_isa::text::print_literal;
use lanevm_isa::{Scalar, Type};

/// A row-major array, or a scalar if it has rank 0.
#[derive(Clone, Debug)]
pub struct Values {
    pub ty: Type,
    pub shape: Vec<usize>,
    /// One word an element.
    pub bits: Vec<u64>,
}

impl Values {
    pub fn new(ty: Type, shape: &[usize], elements: impl IntoIterator<Item = Scalar>) -> Values {
        let bits: Vec<u64> = elements.into_iter().map(Scalar::bits).collect();
        assert_eq!(bits.len(), shape.iter().product::<usize>(), "the elements must fill {shape:?}");
        Values { ty, shape: shape.to_vec(), bits }
    }

    pub fn scalar(value: Scalar) -> Values {
        Values::new(value.ty(), &[], [value])
    }

    pub fn from_array(array: &Array) -> Values {
        let ty = Type::from(array.dtype());
        Values { ty, shape: array.shape().to_vec(), bits: words(ty, array.as_bytes()) }
    }

    pub fn to_array(&self) -> Array {
        let mut bytes = Vec::with_capacity(self.bits.len() * self.ty.bytes());
        self.bits.iter().for_each(|word| bytes.extend_from_slice(&word.to_le_bytes()[..self.ty.bytes()]));
        Array::from_bytes(self.ty.into(), &self.shape, &bytes).unwrap()
    }

    /// Compares bit for bit, except that all NaNs are alike.
    pub fn check(&self, name: &str, wanted: &Values) -> Result<(), String> {
        if (self.ty, &self.shape) != (wanted.ty, &wanted.shape) {
            return Err(format!("`{name}` is {}{:?}, not {}{:?}", self.ty, self.shape, wanted.ty, wanted.shape));
        }
        let is_nan = |bits| self.ty.limits().is_none() && Scalar::from_bits(self.ty, bits).to_f64().is_nan();
        let pairs = self.bits.iter().zip(&wanted.bits).enumerate();
        let mut wrong = pairs.filter(|&(_, (&a, &b))| a != b && !(is_nan(a) && is_nan(b)));
        let Some((at, (&got, &wanted))) = wrong.next() else { return Ok(()) };
        let [got, wanted] =
            [got, wanted].map(|bits| format!("{} ({bits:#x})", print_literal(Scalar::from_bits(self.ty, bits))));
        let (more, len) = (wrong.count(), self.bits.len());
        Err(format!("element {at} of `{name}` is {got}, not {wanted}; {more} more of its {len} differ"))
    }
}

/// Little-endian elements, each widened to a word.
pub fn words(ty: Type, bytes: &[u8]) -> Vec<u64> {
    let word = |element: &[u8]| element.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    bytes.chunks(ty.bytes()).map(word).collect()
}

/// The limits of every type, shift counts around each width, ties, and values that round wrongly if rounded twice.
pub fn awkward(ty: Type) -> Vec<Scalar> {
    let mut all: Vec<Scalar> = Vec::new();
    if let Some((least, greatest)) = ty.limits() {
        let width = i128::from(ty.bits());
        let small = [0, 1, 2, 3, 7, 10, -1, -2, -7, width - 1, width, width + 1, 256, 0x5a5a_a5a5_1234_fedc];
        let edges = [least, least + 1, greatest - 1, greatest, greatest / 2, greatest / 2 + 1, 65519, 65520, 1 << 32];
        // Just above a tie of f16, bf16, f32 or f64.
        let ties = [11, 8, 24, 53].map(|digits| (1 << (width - 2)) + (1 << (width - 2 - digits).max(0)) + 1);
        let top = (1 << (width - 1)) + (1 << (width - 25).max(0)) + 1;
        let values = small.into_iter().chain(edges).chain(ties).chain([top, -ties[2]]);
        all.extend(values.map(|value| Scalar::from_bits(ty, value as u64)));
    } else {
        let power = |exponent| 2_f64.powi(exponent);
        let signed = [0.0, 0.5, 1.0, 1.5, 2.5, 128.5, 32769.0, power(31), power(63), 1e22, f64::INFINITY];
        let plain = [0.1, 3.0, -7.0, 88.5, -100.0, 255.9, 65519.0, 65520.0, power(32), power(64), 1e-40, 6e-8];
        let near = [power(23) + 1.0, power(52) + 1.0, power(31) - 0.5, power(22) + 0.5, f64::NAN];
        let ties = [11, 8, 24].map(|digits| 1.0 + power(-digits) + power(-50));
        let values = signed.into_iter().flat_map(|value| [value, -value]).chain(plain).chain(near).chain(ties);
        all.extend(values.map(|value| Scalar::from_f64(ty, value)));
        let [half, infinity] = [0.5, f64::INFINITY].map(|value| Scalar::from_f64(ty, value).bits());
        let (sign, least_normal) = (1 << (ty.bits() - 1), 1 << infinity.trailing_zeros());
        let patterns = [1, sign | 1, least_normal - 1, least_normal, half - 1, infinity - 1, infinity + 1, u64::MAX];
        all.extend(patterns.map(|bits| Scalar::from_bits(ty, bits)));
    }
    let mut seen = std::collections::HashSet::new();
    all.retain(|&value| seen.insert(value));
    all
}
