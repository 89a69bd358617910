//! The safetensors format. The `nn` tests read a file that the format's own library wrote.

use crate::{TYPES, assert_fails, assert_same, counting};
use lanevm::files::{self, Reader};
use lanevm::{Array, DType};
use std::fs;

fn open(header: &str, elements: &[u8]) -> lanevm::Result<Reader> {
    open_bytes(&[&(header.len() as u64).to_le_bytes(), header.as_bytes(), elements].concat())
}

fn open_bytes(bytes: &[u8]) -> lanevm::Result<Reader> {
    let file = tempfile::Builder::new().suffix(".safetensors").tempfile().unwrap();
    fs::write(&file, bytes).unwrap();
    Reader::open(&file)
}

#[test]
fn arrays_and_metadata_come_back_under_any_file_name() {
    let folder = tempfile::tempdir().unwrap();
    let [path, renamed] = ["all.safetensors", "all.bin"].map(|name| folder.path().join(name));
    let mut arrays: Vec<_> = TYPES.iter().map(|&(dtype, key)| (key, counting(&[3, 1], dtype))).collect();
    arrays.extend([
        ("größe \"1\"", counting(&[5], DType::BF16)),
        ("empty", counting(&[2, 0], DType::F32)),
        ("scalar", counting(&[], DType::I16)),
    ]);
    let named: Vec<_> = arrays.iter().map(|(name, array)| (*name, array)).collect();
    let options = files::Options::new().metadata("format", "pt").metadata("note", "a\nb");
    options.save(&path, &named).unwrap();
    fs::rename(&path, &renamed).unwrap();

    let mut reader = Reader::open(&renamed).unwrap();
    assert_eq!(reader.names().len(), arrays.len());
    arrays.iter().for_each(|(name, array)| assert_same(&reader.read(name).unwrap(), array));
    assert_eq!(Vec::from_iter(reader.metadata().values()), ["pt", "a\nb"]);

    files::save(&path, &[]).unwrap();
    assert!(Reader::open(&path).unwrap().names().is_empty());
    assert_fails(files::check_save(&path, &[("__metadata__", DType::F32)]), "keeps the name `__metadata__`");
    assert_fails(options.save(folder.path().join("x.npz"), &[]), "holds metadata");
}

#[test]
fn unaligned_arrays_are_read_beside_ones_of_unknown_types() {
    let header = r#"{"a":{"dtype":"F8_E5M2","shape":[1],"data_offsets":[0,1]},
        "b":{"dtype":"F32","shape":[1],"data_offsets":[1,5]}, "c":{"dtype":"BOOL","shape":[1],"data_offsets":[5,6]}}"#;
    let mut reader = open(header, &[&[0][..], &2.5_f32.to_le_bytes(), &[7]].concat()).unwrap();
    assert_eq!(reader.names(), ["a", "b", "c"]);
    assert_same(&reader.read("b").unwrap(), &Array::from(vec![2.5_f32]));
    assert_same(&reader.read("c").unwrap(), &Array::from(vec![true]));
    assert_fails(reader.read("a"), "array `a`: arrays of F8_E5M2 are not supported");
}

#[test]
fn damage_is_an_error() {
    let header =
        |shape: &str, offsets: &str| format!(r#"{{"x":{{"dtype":"U8","shape":{shape},"data_offsets":{offsets}}}}}"#);
    assert_fails(open(&header("[4]", "[0,4]"), &[0; 3]), "cut short: its arrays take 4 bytes, but it has 3");
    assert_fails(open(&header("[4]", "[0,4]"), &[0; 5]), "longer than its header says");
    assert_fails(open(&header("[1000000000000]", "[0,1000000000000]"), &[]), "cut short");
    for (shape, offsets) in
        [("[5]", "[0,4]"), ("[3]", "[1,4]"), ("[-4]", "[0,4]"), ("[4294967296,4294967296]", "[0,4]")]
    {
        assert_fails(open(&header(shape, offsets), &[0; 4]), "its header is damaged");
    }
    assert_fails(open_bytes(b"version 1 of a text that stands in for a large file"), "not in the safetensors format");

    let text = header("[4]", "[0,4]");
    let whole = [&(text.len() as u64).to_le_bytes(), text.as_bytes(), &[0; 4]].concat();
    (1..whole.len()).for_each(|len| assert_fails(open_bytes(&whole[..len]), "cut short"));
}
