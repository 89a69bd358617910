//! Literals: exact parsing into any type, and the shortest text that parses back.

use super::error::quote;
use crate::{Scalar, Type};
use std::cmp::Ordering;

/// Enough digits to write any midpoint between two 16-bit floats exactly.
const MIDPOINT_DIGITS: usize = 150;

/// A decimal magnitude, held exactly: `0.DIGITS` times ten to the `point`. The derived order is by value.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Decimal {
    /// `i64::MIN` for zero.
    point: i64,
    /// Without leading or trailing zeros.
    digits: String,
}

impl Decimal {
    fn parse(text: &str) -> Option<Decimal> {
        let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let (negative, exponent) = split_sign(exponent);
        let all = [whole, fraction].concat();
        if !is_digits(&all) || !is_digits(exponent) {
            return None;
        }
        let exponent = i64::from(exponent.parse().unwrap_or(u32::MAX)) * if negative { -1 } else { 1 };
        let digits = all.trim_start_matches('0');
        let point = if digits.is_empty() { i64::MIN } else { digits.len() as i64 - fraction.len() as i64 + exponent };
        Some(Decimal { point, digits: digits.trim_end_matches('0').to_owned() })
    }

    /// The value if it is whole, saturated.
    fn whole(&self) -> Option<i128> {
        if self.digits.is_empty() {
            return Some(0);
        }
        let zeros = u32::try_from((self.point - self.digits.len() as i64).min(64)).ok()?;
        Some(self.digits.parse().unwrap_or(i128::MAX).saturating_mul(10_i128.saturating_pow(zeros)))
    }
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

fn hex_digits(text: &str) -> Option<&str> {
    let digits = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))?;
    (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(digits)
}

/// The bit fields of a float type.
struct Fields {
    sign: u64,
    exponent: u64,
    fraction: u64,
    quiet: u64,
}

impl Fields {
    fn of(ty: Type) -> Fields {
        let fraction_bits = match ty {
            Type::F16 => 10,
            Type::BF16 => 7,
            Type::F32 => 23,
            _ => 52,
        };
        let (sign, fraction) = (1 << (ty.bits() - 1), (1 << fraction_bits) - 1);
        Fields { sign, exponent: sign - 1 - fraction, fraction, quiet: 1 << (fraction_bits - 1) }
    }
}

/// An unsigned literal that has no type yet.
enum Magnitude {
    Truth(bool),
    Infinity,
    /// With its fraction field, if that is given.
    Nan(Option<u64>),
    /// With a decimal spelling.
    Number(Decimal, String),
}

impl Magnitude {
    fn parse(text: &str) -> Option<Magnitude> {
        if let Some(payload) = text.strip_prefix("nan(") {
            let digits = hex_digits(payload.strip_suffix(')')?)?;
            return Some(Magnitude::Nan(Some(u64::from_str_radix(digits, 16).unwrap_or(u64::MAX))));
        }
        let text = match hex_digits(text) {
            Some(digits) => u128::from_str_radix(digits, 16).ok()?.to_string(),
            None => text.to_ascii_lowercase(),
        };
        Some(match text.as_str() {
            "true" | "false" => Magnitude::Truth(text == "true"),
            "inf" => Magnitude::Infinity,
            "nan" => Magnitude::Nan(None),
            _ => Magnitude::Number(Decimal::parse(&text)?, text),
        })
    }
}

/// The bits of the float of type `ty` that is nearest to `exact`, which `text` spells.
fn round(exact: &Decimal, text: &str, ty: Type) -> Option<u64> {
    if ty == Type::F32 {
        return Some(text.parse::<f32>().ok()?.to_bits().into());
    }
    let wide: f64 = text.parse().ok()?;
    let narrow = |value| Scalar::from_f64(ty, value).bits();
    let (below, above) = (narrow(wide.next_down().max(0.0)), narrow(wide.next_up()));
    if ty == Type::F64 || below == above {
        return Some(narrow(wide));
    }
    // Rounding twice goes wrong only if the first rounding lands on a midpoint. The digits then say which way to go.
    Some(match exact.cmp(&Decimal::parse(&format!("{wide:.MIDPOINT_DIGITS$e}"))?) {
        Ordering::Less if narrow(wide) == above && is_midpoint(wide, ty) => below,
        Ordering::Greater if narrow(wide) == below && is_midpoint(wide, ty) => above,
        _ => narrow(wide),
    })
}

/// Whether `wide`, which is within one step of a midpoint between 16-bit floats, is that midpoint: the only one of
/// the three with so few bits.
fn is_midpoint(wide: f64, ty: Type) -> bool {
    wide.to_bits().trailing_zeros() >= 64 - ty.bits() - 8
}

/// Reads a literal as a value of type `ty`. A float is rounded once; an integer must fit exactly.
///
/// # Errors
/// Says why `text` is not a value of that type.
pub fn parse_literal(text: &str, ty: Type) -> Result<Scalar, String> {
    let (negative, unsigned) = split_sign(text);
    let malformed = || format!("{} is not a literal", quote(text));
    let magnitude = Magnitude::parse(unsigned).ok_or_else(malformed)?;
    let bits = match (magnitude, ty.limits()) {
        (Magnitude::Truth(_), _) if unsigned != text => return Err(malformed()),
        (Magnitude::Truth(truth), _) if ty == Type::Bool => truth.into(),
        (Magnitude::Truth(_), _) => return Err(format!("{} is bool, not {ty}", quote(text))),
        (magnitude, Some((least, greatest))) => {
            let whole = if let Magnitude::Number(exact, _) = magnitude { exact.whole() } else { None };
            let whole = whole.ok_or_else(|| format!("{} does not fit {ty}: it is not a whole number", quote(text)))?;
            let value = if negative { -whole } else { whole };
            if !(least..=greatest).contains(&value) {
                return Err(format!("{} does not fit {ty}, which holds {least} to {greatest}", quote(text)));
            }
            value as u64
        }
        (magnitude, None) => {
            let Fields { sign, exponent, fraction, quiet } = Fields::of(ty);
            let bits = match magnitude {
                Magnitude::Number(exact, decimal) => round(&exact, &decimal, ty).ok_or_else(malformed)?,
                Magnitude::Nan(None) => exponent | quiet,
                Magnitude::Nan(Some(payload)) if (1..=fraction).contains(&payload) => exponent | payload,
                Magnitude::Nan(_) => return Err(format!("the payload of a NaN in {ty} is 0x1 to {fraction:#x}")),
                _ => exponent,
            };
            if negative { sign | bits } else { bits }
        }
    };
    Ok(Scalar::from_bits(ty, bits))
}

/// The type that the spelling of a literal suggests: `bool`, `i64`, `u64` if it is too large for that, or `f64`.
/// `None` if `text` is not a literal.
pub(super) fn natural_type(text: &str) -> Option<Type> {
    Some(match Magnitude::parse(split_sign(text).1)? {
        Magnitude::Truth(_) => Type::Bool,
        Magnitude::Number(_, decimal) if !decimal.contains(['.', 'e']) => {
            [Type::I64, Type::U64].into_iter().find(|&ty| parse_literal(text, ty).is_ok()).unwrap_or(Type::F64)
        }
        _ => Type::F64,
    })
}

/// The shortest text that [`parse_literal`] reads back as the same bits.
pub fn print_literal(value: Scalar) -> String {
    let (ty, bits) = (value.ty(), value.bits());
    if ty == Type::Bool {
        return (bits != 0).to_string();
    }
    if ty.is_integer() {
        return value.to_i128().to_string();
    }
    let Fields { sign, exponent, fraction, quiet } = Fields::of(ty);
    if bits & exponent == exponent {
        let sign = if bits & sign == 0 { "" } else { "-" };
        return match bits & fraction {
            0 => format!("{sign}inf"),
            payload if payload == quiet => format!("{sign}nan"),
            payload => format!("{sign}nan({payload:#x})"),
        };
    }
    match ty {
        Type::F32 => format!("{:?}", f32::from_bits(bits as u32)),
        Type::F64 => format!("{:?}", f64::from_bits(bits)),
        _ => {
            let exact = value.to_f64();
            let mut candidates = (0..5).map(|decimals| format!("{exact:.decimals$e}"));
            let shortest = candidates.find(|text| parse_literal(text, ty) == Ok(value));
            format!("{:?}", shortest.and_then(|text| text.parse().ok()).unwrap_or(exact))
        }
    }
}
