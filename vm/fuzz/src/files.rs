//! A file gives an error, or arrays that can be saved and read again unchanged.

use crate::values::Values;
use crate::{limits, rng};
use lanevm::files::Options;
use lanevm::{Array, DType};
use std::path::PathBuf;
use std::sync::LazyLock;

/// The most arrays of one file that are read.
const MAX_ARRAYS: usize = 8;

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| tempfile::tempdir().unwrap().keep());

/// A path at which there is no file. Replacing one would wait for the disk.
fn vacant(name: &str) -> PathBuf {
    let path = FOLDER.join(name);
    _ = std::fs::remove_file(&path);
    path
}

/// The arrays that can be read from `data` under this file name.
fn read(name: &str, data: &[u8], options: &Options) -> Vec<Array> {
    let path = vacant(name);
    std::fs::write(&path, data).unwrap();
    let Ok(mut reader) = options.open(&path) else { return Vec::new() };
    let names: Vec<String> = reader.names().iter().take(MAX_ARRAYS).cloned().chain(["0".into(), "a".into()]).collect();
    let dtype = rng(data).choice([DType::Bool, DType::I8, DType::U64, DType::F16, DType::F32]).unwrap();
    let mut arrays = vec![reader.read_whole(), reader.read_whole_as(dtype)];
    arrays.extend(names.iter().map(|name| reader.read(name)));
    arrays.into_iter().flatten().collect()
}

fn check_saved(name: &str, array: &Array) {
    let path = vacant(name);
    if Options::new().save(&path, &[("value", array)]).is_ok() {
        let mut reader = Options::new().open(&path).unwrap();
        let again = if array.shape().len() == 1 && reader.is_table() {
            reader.read_as("value", array.dtype())
        } else {
            reader.read_whole_as(array.dtype())
        };
        let again = again.unwrap();
        if array.dtype().is_complex() {
            assert_eq!((again.shape(), again.as_bytes()), (array.shape(), array.as_bytes()));
        } else {
            assert_eq!(Values::from_array(&again).check(name, &Values::from_array(array)), Ok(()));
        }
    }
}

pub fn table(data: &[u8]) {
    let (mut rng, options) = (rng(data), Options::new().limits(limits()));
    let options = match rng.u32(0..16) {
        0 => options.delimiter(';'),
        1 => options.decimal_mark(','),
        2 => options.header_line(rng.usize(0..4)),
        3 => options.last_line(rng.usize(0..6)),
        4 => options.first_line(rng.usize(0..6)),
        5 => options.delimiter(' '),
        _ => options,
    };
    let arrays = read(if rng.bool() { "in.csv" } else { "in.tsv" }, data, &options);
    let chosen = rng.choice(&arrays).filter(|array| !array.shape().is_empty());
    chosen.into_iter().for_each(|array| check_saved("out.csv", array));
}

pub fn arrays(data: &[u8]) {
    let arrays = read("in.bin", data, &Options::new().limits(limits()));
    arrays.first().into_iter().for_each(|array| check_saved("out.npz", array));
}
