//! Literals parse exactly and print back to the same bits.

use lanevm_isa::text::{parse_literal, print_literal};
use lanevm_isa::{Scalar, Type};

fn bits(text: &str, ty: Type) -> u64 {
    parse_literal(text, ty).unwrap().bits()
}

#[test]
fn every_16_bit_value_and_random_wider_ones_round_trip() {
    let mut random = fastrand::Rng::with_seed(1);
    for ty in Type::ALL {
        for count in 0..1 << ty.bits().min(16) {
            let value = Scalar::from_bits(ty, if ty.bits() <= 16 { count } else { random.u64(..) });
            assert_eq!(parse_literal(&print_literal(value), ty), Ok(value));
        }
    }
}

#[test]
fn floats_print_short() {
    let texts = ["0.1", "1.0", "-0.0", "1e-7", "0.5", "inf", "-inf", "nan", "-nan", "nan(0x1)", "-nan(0x3f)"];
    for ty in [Type::F16, Type::BF16, Type::F32, Type::F64] {
        texts.iter().for_each(|text| assert_eq!(print_literal(parse_literal(text, ty).unwrap()), *text));
    }
    assert_eq!(bits("nan", Type::F32), 0x7fc0_0000);
}

#[test]
fn halves_round_once_at_every_midpoint() {
    for (ty, largest) in [(Type::F16, 0x7bff), (Type::BF16, 0x7f7f)] {
        for low in (0..largest).step_by(7) {
            let midpoint = (Scalar::from_bits(ty, low).to_f64() + Scalar::from_bits(ty, low + 1).to_f64()) / 2.0;
            let exact = format!("{midpoint:.140e}");
            let (digits, exponent) = exact.split_once('e').unwrap();
            let last = digits.rfind(|digit| !matches!(digit, '0' | '.')).unwrap();
            let lowered = char::from(digits.as_bytes()[last] - 1);
            let below = format!("{}{lowered}{}e{exponent}", &digits[..last], digits[last + 1..].replace('0', "9"));
            assert_eq!(bits(&exact, ty), low + low % 2, "{exact}");
            assert_eq!(bits(&format!("{digits}1e{exponent}"), ty), low + 1, "above {exact}");
            assert_eq!(bits(&below, ty), low, "{below}");
            assert_eq!(bits(&format!("{:e}", midpoint.next_up()), ty), low + 1, "just above {exact}");
            assert_eq!(bits(&format!("{:e}", midpoint.next_down()), ty), low, "just below {exact}");
        }
    }
    assert_eq!(bits("65519.99999999999999999999", Type::F16), 0x7bff);
    assert_eq!(bits("65520", Type::F16), 0x7c00);
}

#[test]
fn singles_round_once() {
    assert_eq!(bits("1.00000005960464477539062500000001", Type::F32), 0x3f80_0001);
    assert_eq!(bits("0x1000001000000001", Type::F32), 0x5d80_0001);
    assert_eq!(bits("1e99999999999999999999", Type::F32), 0x7f80_0000);
    assert_eq!(bits("-1e-99999999999999999999", Type::F16), 0x8000);
}

#[test]
fn integers_must_fit_exactly() {
    for ty in Type::ALL {
        let Some((least, greatest)) = ty.limits() else { continue };
        for value in [least - 1, least, greatest, greatest + 1] {
            let parsed = parse_literal(&value.to_string(), ty).ok().map(Scalar::to_i128);
            assert_eq!(parsed, (least..=greatest).contains(&value).then_some(value));
        }
    }
    for (text, value) in
        [("1e3", 1000), ("2.50e1", 25), ("-0.0", 0), ("0e999999999999", 0), ("-0X7F", -127), ("007", 7)]
    {
        assert_eq!(parse_literal(text, Type::I64).unwrap().to_i128(), value);
    }
    for text in ["1.5", "1e-1", "1e19", "1e999999999999", "inf", "nan", "true", "9007199254740992.5"] {
        assert!(parse_literal(text, Type::I64).is_err(), "{text}");
    }
}

#[test]
fn malformed_text_is_refused_in_every_type() {
    let texts =
        ["", "-", ".", "e5", "1e", "--1", "1 ", "0x", "0x+1", "1.2.3", "-true", "nan(0x0)", "nan(", "nan(1)", "é"];
    for ty in Type::ALL {
        texts.iter().for_each(|text| assert!(parse_literal(text, ty).is_err(), "{text:?} as {ty}"));
    }
}
