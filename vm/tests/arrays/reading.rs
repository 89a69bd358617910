//! Sound files in each form that NumPy writes.

use crate::{TYPES, assert_fails, assert_same, counting, fixture};
use lanevm::files::{self, Options, Reader, load};
use lanevm::{Array, DType, ErrorKind, Limit, Limits};
use std::sync::{Arc, Mutex};

#[test]
fn every_version_and_shape() {
    for name in ["version1.npy", "version2.npy", "version3.npy"] {
        assert_same(&load(fixture(name)).unwrap(), &counting(&[2, 3], DType::I32));
    }
    assert_same(&load(fixture("scalar.npy")).unwrap(), &Array::from_vec(vec![2.5], []).unwrap());
    assert_same(&load(fixture("empty.npy")).unwrap(), &counting(&[0, 3], DType::F32));
}

#[test]
fn every_type_in_both_byte_orders() {
    let mut reader = Reader::open(fixture("types.npz")).unwrap();
    for (dtype, key) in TYPES {
        assert_same(&reader.read(key).unwrap(), &counting(&[2, 3], dtype));
        assert_same(&reader.read(&format!("big_{key}")).unwrap(), &counting(&[2, 3], dtype));
    }
}

#[test]
fn fortran_order_becomes_row_major() {
    assert_same(&load(fixture("fortran.npy")).unwrap(), &counting(&[2, 3], DType::F32));
    let mut reader = Reader::open(fixture("fortran.npz")).unwrap();
    assert_eq!(reader.names().len(), 5);
    for name in reader.names().to_vec() {
        let shape: Vec<usize> = name.split('x').map(|size| size.parse().unwrap()).collect();
        assert_same(&reader.read(&name).unwrap(), &counting(&shape, DType::I16));
    }
}

#[test]
fn other_types_are_refused_by_name_and_spoil_nothing() {
    let mut reader = Reader::open(fixture("mixed.npz")).unwrap();
    for kind in ["object", "string", "structured", "datetime"] {
        assert_eq!(reader.read(kind).unwrap_err().kind(), ErrorKind::Unsupported);
        assert_fails(reader.read(kind), &format!("array `{kind}`: {kind} arrays"));
    }
    assert_same(&reader.read("plain").unwrap(), &counting(&[4], DType::F64));
    assert_eq!(reader.read("complex").unwrap().as_slice::<lanevm::Complex64>().unwrap(), [lanevm::Complex64::I]);
}

#[test]
fn an_npy_file_is_named_by_its_stem_and_can_be_read_twice() {
    let mut reader = Reader::open(fixture("vector.npy")).unwrap();
    assert_eq!(reader.names(), ["vector"]);
    assert_same(&reader.read("vector").unwrap(), &reader.read("vector").unwrap());
    assert_fails(reader.read("x"), "it has no array named `x`; it holds `vector`");
}

#[test]
fn what_is_not_one_array_is_refused() {
    assert_fails(load(fixture("mixed.npz")), "it holds `plain`, `object`,");
    assert_fails(load(fixture("")), "it is a directory");
    assert_fails(load(fixture("make.py")), "not an .npy, .npz, .safetensors, .csv, .tsv, .png or .wav file");
    assert_fails(load(fixture("absent.npy")), "absent.npy");
}

#[test]
fn other_formats_are_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let mut workbook = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    workbook.start_file("[Content_Types].xml", zip::write::SimpleFileOptions::DEFAULT).unwrap();
    for (name, content, cause) in [
        ("a.csv", &workbook.finish().unwrap().into_inner()[..], "a spreadsheet"),
        ("a.csv", b"\x1f\x8b\x08\0", "gzip"),
        ("a.csv", b"\0\0\0\0", "it is not text"),
        ("a.csv", b"\xff\xfe\0\0a\0\0\0", "UTF-32"),
        ("a.csv", b"\xef\xbb\xbfa\n1\n2\xe9", "line 3, column `a`: `2\u{fffd}` is not a number"),
        ("a.png", b"\xff\xd8\xff\xe0", "JPEG"),
        ("a.wav", b"ID3\x04\0", "MP3"),
        ("a.safetensors", b"version https://git-lfs", "git lfs pull"),
    ] {
        std::fs::write(folder.path().join(name), content).unwrap();
        assert_fails(load(folder.path().join(name)), cause);
    }
}

#[test]
fn no_format_may_claim_more_than_the_limit() {
    let folder = tempfile::tempdir().unwrap();
    let within = |bytes| Options::new().limits(Limits::new().with(Limit::FileSize, bytes));
    for (name, dtype) in [
        ("npy", DType::U8),
        ("npz", DType::U8),
        ("safetensors", DType::U8),
        ("png", DType::U8),
        ("csv", DType::U8),
        ("wav", DType::F32),
    ] {
        let path = folder.path().join(format!("large.{name}"));
        files::save(&path, &[("x", &counting(&[50_000, 2], dtype))]).unwrap();
        let read = |bytes| within(bytes).open(&path)?.read_whole();
        assert_eq!(read(1 << 20).unwrap().len(), 100_000);
        assert_eq!(read(99_999).unwrap_err().kind(), ErrorKind::Memory);
        assert_fails(read(99_999), "the limit on file-size");
    }
}

#[test]
fn a_large_file_reports_its_progress() {
    let (folder, shares) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new(Vec::new())));
    let heard = shares.clone();
    let options = Options::new().on_progress(move |share| heard.lock().unwrap().push(share));
    let path = folder.path().join("large.npy");
    options.save(&path, &[("x", &Array::zeros(DType::U8, [32 << 20]).unwrap())]).unwrap();
    options.open(&path).unwrap().read_whole().unwrap();
    let quarters: Vec<f64> = shares.lock().unwrap().iter().map(|share| (4.0 * share).round()).collect();
    assert_eq!(quarters, [1.0, 2.0, 3.0, 4.0, 1.0, 2.0, 3.0, 4.0]);
}
