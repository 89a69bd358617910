//! Arrays as files and as text, judged by what NumPy, Pillow and libsndfile wrote: see `fixtures/make.py`.

mod damage;
mod pictures;
mod reading;
mod safetensors;
mod sounds;
mod tables;
mod text;
mod writing;

use lanevm::files::{Options, Reader};
use lanevm::{Array, DType};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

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

/// Saves arrays under `name`, and gives what is read back and the warnings.
fn through(name: &str, arrays: &[(&str, &Array)], options: Options) -> lanevm::Result<(Reader, String)> {
    let (folder, warnings) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new(String::new())));
    let heard = warnings.clone();
    options.on_warning(move |warning| *heard.lock().unwrap() += warning).save(folder.path().join(name), arrays)?;
    let warnings = warnings.lock().unwrap().clone();
    Ok((Reader::open(folder.path().join(name))?, warnings))
}

/// Opens `content` as a file of this name.
fn open(name: &str, content: &[u8], options: &Options) -> lanevm::Result<Reader> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    options.open(folder.path().join(name))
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
