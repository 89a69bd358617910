//! Sound files in each form that NumPy writes.

use crate::{TYPES, assert_fails, assert_same, counting, fixture};
use lanevm::files::{Reader, load};
use lanevm::{Array, DType, ErrorKind};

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
    for kind in ["object", "complex", "string", "structured", "datetime"] {
        assert_eq!(reader.read(kind).unwrap_err().kind(), ErrorKind::Unsupported);
        assert_fails(reader.read(kind), &format!("array `{kind}`: {kind} arrays"));
    }
    assert_same(&reader.read("plain").unwrap(), &counting(&[4], DType::F64));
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
    assert_fails(load(fixture("make.py")), "not an .npy, .npz or .safetensors file");
    assert_fails(load(fixture("absent.npy")), "absent.npy");
}
