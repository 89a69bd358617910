//! Files that are cut short, damaged, or claim what they do not hold.

use crate::{assert_fails, assert_same, counting, fixture};
use lanevm::{Array, DType, Result, files};
use std::fs;
use std::io::{Cursor, Write};
use zip::CompressionMethod::{Deflated, Stored};

fn load(bytes: &[u8]) -> Result<Array> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    files::load(&file)
}

fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x02\x00", &(header.len() as u32).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn bytes_of_shape(shape: &str) -> Vec<u8> {
    npy(&format!("{{'descr': '|u1', 'fortran_order': False, 'shape': {shape}}}"), &[0, 1, 2, 3])
}

fn npz(member: &[u8], method: zip::CompressionMethod) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("x.npy", zip::write::SimpleFileOptions::DEFAULT.compression_method(method)).unwrap();
    zip.write_all(member).unwrap();
    zip.finish().unwrap().into_inner()
}

#[test]
fn a_file_cut_anywhere_says_so() {
    let whole = fs::read(fixture("version1.npy")).unwrap();
    for (whole, shortest) in [(npz(&whole, Stored), 4), (npz(&whole, Deflated), 4), (whole, 1)] {
        (shortest..whole.len()).for_each(|len| assert_fails(load(&whole[..len]), "cut short"));
    }
    assert_fails(load(&[]), "it is empty");
}

#[test]
fn a_changed_byte_in_an_archive_never_changes_the_array() {
    let member = fs::read(fixture("version1.npy")).unwrap();
    for whole in [npz(&member, Stored), npz(&member, Deflated)] {
        for (position, flip) in (0..whole.len()).flat_map(|position| [(position, 1), (position, 0xff)]) {
            let mut changed = whole.clone();
            changed[position] ^= flip;
            load(&changed).iter().for_each(|array| assert_same(array, &counting(&[2, 3], DType::I32)));
        }
    }
}

#[test]
fn lying_headers_are_refused() {
    let deep = "(".repeat(100_000);
    let many = format!("({})", "1,".repeat(65));
    for (shape, cause) in [
        ("(1000000000000000,)", "it is cut short: u8[1000000000000000] takes 1000000000000000 bytes, but it has 4"),
        ("(3,)", "it is longer than its header says"),
        ("(4294967296, 4294967296, 4)", "too large"),
        ("(0, 4294967296, 4294967296, 4)", "too large"),
        ("(99999999999999999999999,)", "too large"),
        ("(-4,)", "negative"),
        ("(2 2)", "`,` is missing"),
        ("(4,), 'other': 1", "unknown key"),
        (&deep, "not a number"),
        (&many, "more than 64 axes"),
    ] {
        assert_fails(load(&bytes_of_shape(shape)), cause);
        assert_fails(load(&npz(&bytes_of_shape(shape), Deflated)), cause);
    }
    assert_fails(load(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{"), "its header takes 4294967307 bytes, but it has 13");
    assert_fails(load(b"\x93NUMPY\x04\x00\0\0\0\0"), "version 4.0");
    assert_fails(load(&npy("{'descr': '<f4'}", &[])), "it needs `descr`, `fortran_order` and `shape`");
}

#[test]
fn an_archive_cannot_claim_more_than_it_has_room_for() {
    for method in [Stored, Deflated] {
        let mut archive = npz(&bytes_of_shape("(4000000000,)"), method);
        let entry = archive.windows(4).position(|window| window == b"PK\x01\x02").unwrap();
        archive[entry + 24..][..4].copy_from_slice(&4_000_000_080_u32.to_le_bytes());
        assert_fails(load(&archive), "it claims 4000000080 bytes");
    }
}

#[test]
fn headers_of_other_writers_are_read() {
    let header = r#" {"shape":(2L,2L),"fortran_order":False,"descr":"u1"}  "#;
    assert_same(&load(&npy(header, &[0, 1, 2, 3])).unwrap(), &counting(&[2, 2], DType::U8));
    let truths = load(&npy("{'descr': '|b1', 'fortran_order': False, 'shape': (3,)}", &[0, 1, 255])).unwrap();
    assert_eq!(truths.as_bytes(), [0, 1, 1]);
}
