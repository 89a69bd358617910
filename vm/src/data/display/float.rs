//! NumPy's spelling of floats: the fewest digits that identify each, in one notation for a whole array.

use lanevm_isa::text::parse_literal;
use lanevm_isa::{Scalar, Type};

/// The most decimals that an element of an array gets.
const DECIMALS: usize = 8;

/// A mantissa with this many decimals identifies any `f64`.
const MAX_DECIMALS: usize = 16;

/// A magnitude below this needs an exponent.
const SMALL: f64 = 1e-4;

/// An array whose magnitudes differ by more than this factor needs exponents.
const SPREAD: f64 = 1e3;

/// The magnitude from which a type needs an exponent: in an array, and alone.
fn large(ty: Type) -> (f64, f64) {
    match ty {
        Type::F64 => (1e8, 1e16),
        Type::F32 => (1e6, 1e6),
        _ => (1e3, 1e3),
    }
}

/// A finite number as text: `whole.fraction` times ten to the `exponent`. The fraction has no trailing zeros.
struct Parts {
    whole: String,
    fraction: String,
    exponent: i32,
}

impl Parts {
    fn split(text: &str) -> Parts {
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let fraction = fraction.trim_end_matches('0').into();
        Parts { whole: whole.into(), fraction, exponent: exponent.parse().unwrap_or(0) }
    }

    fn scientific(value: f64, decimals: usize) -> Parts {
        Parts::split(&format!("{value:.decimals$e}"))
    }

    /// The fewest digits that read back as `value`; of several, the nearest.
    fn shortest(value: Scalar) -> Parts {
        let exact = value.to_f64();
        // Rust finds how many digits these types need, but where two spellings are equally near it differs from NumPy.
        let least = match value.ty() {
            Type::F64 => Parts::split(&format!("{exact:e}")).fraction.len(),
            Type::F32 => Parts::split(&format!("{:e}", exact as f32)).fraction.len(),
            _ => 0,
        };
        let mut candidates = (least..=MAX_DECIMALS).flat_map(|decimals| {
            let nearest = format!("{exact:.decimals$e}");
            // The gap above a power of two is twice the gap below, so the nearest may miss where the next one hits.
            let (mut next, last) = (nearest.clone(), nearest.find('e').unwrap_or(1) - 1);
            next.replace_range(last..=last, &(nearest.as_bytes()[last] - b'0' + 1).min(9).to_string());
            [nearest, next]
        });
        let found = candidates.find(|text| parse_literal(text, value.ty()) == Ok(value));
        found.map_or_else(|| Parts::scientific(exact, MAX_DECIMALS), |text| Parts::split(&text))
    }

    /// The same digits, of which one is before the point, with the exponent 0.
    fn positional(&self) -> Parts {
        let (sign, first) = self.whole.split_at(self.whole.len() - 1);
        let (zeros, point) = ("0".repeat(-self.exponent.min(0) as usize), self.exponent.max(0) as usize + 1);
        let digits = format!("{:0<point$}", [&zeros, first, &self.fraction].concat());
        Parts { whole: [sign, &digits[..point]].concat(), fraction: digits[point..].into(), exponent: 0 }
    }
}

fn not_finite(value: f64) -> Option<String> {
    (!value.is_finite()).then(|| value.to_string().to_lowercase())
}

/// A float of rank 0, which keeps every digit that it needs.
pub(super) fn lone(value: Scalar) -> String {
    let exact = value.to_f64();
    not_finite(exact).unwrap_or_else(|| {
        let parts = Parts::shortest(value);
        if exact == 0.0 || (SMALL..large(value.ty()).1).contains(&exact.abs()) {
            let Parts { whole, fraction, .. } = parts.positional();
            format!("{whole}.{fraction:0<1}")
        } else {
            let point = if parts.fraction.is_empty() { "" } else { "." };
            format!("{}{point}{}e{:+03}", parts.whole, parts.fraction, parts.exponent)
        }
    })
}

fn needs_exponents(values: &[Scalar]) -> bool {
    let ty = values[0].ty();
    let sizes = || values.iter().map(|value| value.to_f64().abs()).filter(|size| size.is_finite() && *size != 0.0);
    let (least, greatest) = (sizes().fold(f64::INFINITY, f64::min), sizes().fold(0.0, f64::max));
    // NumPy makes these comparisons in the array's own type.
    let rounded = |value| Scalar::from_f64(ty, value).to_f64();
    greatest >= large(ty).0 || least < rounded(SMALL) || rounded(greatest / least) > SPREAD
}

/// Words whose points line up once they are aligned to the right.
pub(super) fn column(values: &[Scalar]) -> Vec<String> {
    let exponents = needs_exponents(values);
    let spell = |value: Scalar| {
        let shortest = Parts::shortest(value);
        match if exponents { shortest } else { shortest.positional() } {
            parts if parts.fraction.len() <= DECIMALS => parts,
            _ if exponents => Parts::scientific(value.to_f64(), DECIMALS),
            _ => Parts::split(&format!("{:.DECIMALS$}", value.to_f64())),
        }
    };
    let parts: Vec<_> =
        values.iter().map(|&value| not_finite(value.to_f64()).map_or_else(|| Ok(spell(value)), Err)).collect();
    let decimals = parts.iter().flatten().map(|parts| parts.fraction.len()).max().unwrap_or(0);
    let exponent_width = if parts.iter().flatten().any(|parts| parts.exponent.abs() > 99) { 4 } else { 3 };
    let word = |(parts, value): (Result<Parts, String>, &Scalar)| match parts {
        Err(word) => word,
        Ok(Parts { whole, fraction, .. }) if !exponents => format!("{whole}.{fraction:decimals$}"),
        Ok(parts) => {
            // A shorter mantissa is filled with the value's true digits, not with zeros.
            let Parts { whole, fraction, exponent } =
                if parts.fraction.len() < decimals { Parts::scientific(value.to_f64(), decimals) } else { parts };
            format!("{whole}.{fraction:0<decimals$}e{exponent:+0exponent_width$}")
        }
    };
    parts.into_iter().zip(values).map(word).collect()
}
