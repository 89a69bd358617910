//! Printing, parsing and casting.

use crate::{assert_fails, assert_same, counting, fixture};
use lanevm::files::Reader;
use lanevm::{Array, DType, bf16, f16};

#[test]
fn arrays_print_as_numpy_prints_them() {
    let mut reader = Reader::open(fixture("printing.npz")).unwrap();
    let texts = std::fs::read_to_string(fixture("printing.txt")).unwrap();
    let texts: Vec<&str> = texts.split_terminator("\n---\n").collect();
    assert_eq!(texts.len(), reader.names().len());
    for (name, wanted) in reader.names().to_vec().iter().zip(texts) {
        let array = reader.read(name).unwrap();
        assert_eq!(array.to_string(), wanted, "{name}, {array:?}");
    }
}

#[test]
fn bf16_prints_its_own_shortest_digits() {
    assert_eq!(Array::parse("[0.1, 3.14159]", DType::BF16).unwrap().to_string(), "[0.1  3.14]");
}

#[test]
fn text_takes_the_type_that_is_asked_for() {
    let parse = |text, dtype| Array::parse(text, dtype).unwrap();
    assert_same(&parse(" [ [0, 1,2], [3 ,4.0, 0x5,], ] ", DType::U8), &counting(&[2, 3], DType::U8));
    assert_same(&parse("[[],[]]", DType::F32), &counting(&[2, 0], DType::F32));
    assert_eq!(parse("18446744073709551615", DType::U64).as_slice::<u64>().unwrap(), [u64::MAX]);
    assert_eq!(parse("[True, false, 1]", DType::Bool).as_slice::<bool>().unwrap(), [true, false, true]);
    assert_eq!(parse("[NaN, -inf, Infinity]", DType::F16).to_string(), "[ nan -inf  inf]");
    // Just above a midpoint of f32, on which f64 would land.
    assert_eq!(parse("1.00000005960464477539062501", DType::F32).as_slice::<f32>().unwrap(), [1.0_f32.next_up()]);
}

#[test]
fn text_without_a_type_takes_that_of_its_spelling() {
    for (text, dtype) in [
        ("[1, -2]", DType::I64),
        ("[1, 2.0]", DType::F64),
        ("1e3", DType::F64),
        ("[1, nan]", DType::F64),
        ("[]", DType::F64),
        ("[True, false]", DType::Bool),
        ("[True, 2]", DType::I64),
        ("[1, 9223372036854775808]", DType::U64),
    ] {
        assert_eq!(text.parse::<Array>().unwrap().dtype(), dtype, "{text}");
    }
    assert_fails("18446744073709551616".parse::<Array>(), "does not fit i64");
}

#[test]
fn malformed_text_names_the_place() {
    for (text, cause) in [
        ("[[1,2],[3]]", "ragged: the row at character 8 has length 1, not 2"),
        ("[[],[1]]", "ragged: the row at character 5 has length 1, not 0"),
        ("[[1],2]", "numbers and lists are mixed, at character 6"),
        ("[1,[2]]", "numbers and lists are mixed, at character 4"),
        ("[1 2]", "expected `,` or `]` at character 4, but found `2`"),
        ("[1,,2]", "expected a number or a list at character 4"),
        ("[1,2", "expected `,` or `]`, but the text ends"),
        ("[1]]", "expected the end"),
        ("", "expected a number or a list"),
        ("[1.5]", "`1.5` does not fit u8"),
        ("256", "`256` does not fit u8, which holds 0 to 255"),
        ("[é]", "`é` is not a literal"),
        (&"[".repeat(100_000), "nested more than 64 deep"),
    ] {
        assert_fails(Array::parse(text, DType::U8), cause);
    }
}

#[test]
fn casts_are_those_of_cvt() {
    let floats = Array::from(vec![f64::NAN, -1e300, -0.9, 2049.0000001]);
    assert_eq!(floats.cast(DType::I8).unwrap().as_slice::<i8>().unwrap(), [0, -128, 0, 127]);
    assert_eq!(floats.cast(DType::F16).unwrap().as_slice::<f16>().unwrap()[3], f16::from_f32(2050.0));
    let integers = Array::from(vec![-1_i32, 0, 256]);
    assert_eq!(integers.cast(DType::U8).unwrap().as_slice::<u8>().unwrap(), [255, 0, 0]);
    assert_eq!(integers.cast(DType::Bool).unwrap().as_slice::<bool>().unwrap(), [true, false, true]);
    assert_eq!(integers.cast(DType::BF16).unwrap().as_slice::<bf16>().unwrap()[0], bf16::NEG_ONE);
}
