//! Arrays as files and as text, judged by what NumPy wrote: see `fixtures/make.py`.

mod damage;
mod reading;
mod safetensors;
mod text;
mod writing;

use lanevm::{Array, DType};
use std::path::{Path, PathBuf};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/arrays/fixtures").join(name)
}

/// 0, 1, 2 and so on, in row-major order.
fn counting(shape: &[usize], dtype: DType) -> Array {
    let count = shape.iter().product::<usize>() as i64;
    Array::from_vec((0..count).collect(), shape).unwrap().cast(dtype).unwrap()
}

#[track_caller]
fn assert_same(found: &Array, wanted: &Array) {
    assert_eq!((found.dtype(), found.shape(), found.as_bytes()), (wanted.dtype(), wanted.shape(), wanted.as_bytes()));
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: lanevm::Result<T>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "`{cause}` is not in: {message}");
}

/// Each type that NumPy has, with its key in `types.npz`.
const TYPES: [(DType, &str); 12] = [
    (DType::Bool, "bool"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
];
