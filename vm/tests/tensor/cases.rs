//! Expressions with NumPy's answers, from the files in `cases/`.

use lanevm::{Arg, Array, DType, Vm};
use lanevm_isa::{Scalar, Type};
use serde_json::Value;

/// Enough repeats to fill vector bodies and leave a tail.
const REPEATS: usize = 37;

/// Expressions that call these are held to equality. The rest may be a few units in the last place from NumPy.
const EXACT_FUNCTIONS: &str = "abs sign sqrt square reciprocal floor ceil rint trunc round fmin fmax fmod copysign \
    minimum relu clip where float16 float32 sum mean min max matmul";

fn dtype(name: &str) -> DType {
    Type::from_name(&name.replace("float", "f").replace("uint", "u").replace("int", "i")).unwrap().into()
}

fn shape(spec: &Value) -> Vec<usize> {
    spec["shape"].as_array().unwrap().iter().map(|size| size.as_u64().unwrap() as usize).collect()
}

/// The array, with each row repeated if rows have the length `tiled`, unless the case says that would change its answer.
fn array(spec: &Value, tiled: Option<usize>) -> Array {
    let (dtype, mut shape) = (dtype(spec["dtype"].as_str().unwrap()), shape(spec));
    let element = |value: &Value| {
        let text = value.to_string().replace('"', "").replace("true", "1").replace("false", "0");
        let bits = match Type::from(dtype).limits() {
            Some(_) => text.parse::<i128>().unwrap() as u64,
            None => Scalar::from_f64(dtype.into(), text.parse().unwrap()).bits(),
        };
        bits.to_le_bytes()[..dtype.size()].to_vec()
    };
    let mut bytes: Vec<u8> = spec["data"].as_array().unwrap().iter().flat_map(element).collect();
    if let Some(row) = shape.last_mut().filter(|row| Some(**row) == tiled && spec["tiled"] != false) {
        bytes = bytes.chunks(*row * dtype.size()).flat_map(|row| row.repeat(REPEATS)).collect();
        *row *= REPEATS;
    }
    Array::from_bytes(dtype, shape, &bytes).unwrap()
}

fn scalars(array: &Array) -> impl Iterator<Item = Scalar> {
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| (word << 8) | u64::from(byte));
    array.as_bytes().chunks(array.dtype().size()).map(move |bytes| Scalar::from_bits(array.dtype().into(), word(bytes)))
}

fn check(vm: &Vm, case: &Value, tile: bool) {
    let source = case["expr"].as_str().unwrap();
    let inputs = case["inputs"].as_object().unwrap();
    let tiled = inputs.values().filter_map(|spec| shape(spec).last().copied()).max().filter(|_| tile);
    let arrays: Vec<(&str, Array)> = inputs.iter().map(|(name, spec)| (name.as_str(), array(spec, tiled))).collect();
    let args: Vec<Arg> = arrays.iter().map(|(name, array)| Arg::named(name, array)).collect();
    let got = vm.eval(source, args).unwrap_or_else(|error| panic!("{source}: {error}")).into_single().unwrap();
    let expected = array(&case["expected"], tiled);
    assert_eq!((got.dtype(), got.shape()), (expected.dtype(), expected.shape()), "{source}");

    let called = source.split_once('(').map_or("", |(function, _)| function);
    let exact = !source.contains("**") && (called.is_empty() || EXACT_FUNCTIONS.split(' ').any(|name| name == called));
    for (position, (got, expected)) in scalars(&got).zip(scalars(&expected)).enumerate() {
        let (a, b) = (got.to_f64(), expected.to_f64());
        let rounded = !exact && got.ty().limits().is_none() && a.is_finite() && b.is_finite();
        let close = got.bits().abs_diff(expected.bits()) <= if rounded { 4 } else { 0 };
        assert!(close || (a.is_nan() && b.is_nan()), "{source}: element {position} is {a:e}, not {b:e}");
    }
}

fn check_all(json: &str) {
    let cases: Vec<Value> = serde_json::from_str(json).unwrap();
    for vm in super::vms() {
        for case in &cases {
            check(&vm, case, false);
            check(&vm, case, true);
        }
    }
}

#[test]
fn pitfalls_of_tensor_compilers() {
    check_all(include_str!("cases/pitfalls.json"));
}

#[test]
fn functions_on_awkward_values() {
    check_all(include_str!("cases/numpy.json"));
}
