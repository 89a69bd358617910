//! The binary form: the frozen files still read, and each way of being wrong has its own error.

use crate::{assembled, read, resealed};
use lanevm_isa::binary::{DecodeError, MAGIC, VERSION, decode, encode};
use lanevm_isa::text::print;

pub const FROZEN: &[u8] = include_bytes!("frozen/version1.lbc");
pub const FROZEN_2: &[u8] = include_bytes!("frozen/version2.lbc");

/// A sound envelope around `payload`.
fn file(payload: &[u8]) -> Vec<u8> {
    resealed([&MAGIC[..], &1_u32.to_le_bytes(), &[0; 8], payload, &[0; 4]].concat())
}

/// A program named `p`, with no flags, registers, buffers or head, and then `body`.
fn with_body(body: &[u8]) -> Vec<u8> {
    file(&[&[0, 1, b'p', 0, 0, 0], body].concat())
}

#[test]
fn version_1_never_changes() {
    let text = read("frozen/version1.lasm");
    let program = decode(FROZEN).unwrap();
    assert_eq!(print(&program), text);
    assert_eq!(assembled(&text), program);
    assert_eq!(encode(&program), FROZEN);
}

#[test]
fn version_2_never_changes() {
    let text = read("frozen/version2.lasm");
    let program = decode(FROZEN_2).unwrap();
    assert_eq!(print(&program), text);
    assert_eq!(assembled(&text), program);
    assert_eq!(encode(&program), FROZEN_2);
}

#[test]
fn version_1_cannot_hold_what_version_2_added() {
    let bodies = [
        "WHILE false\nEND",
        "LOOP i, 2\nCONTINUE true\nEND",
        "LOOP i, 2\nLOOP j, 2\nBREAK true, 2\nEND\nEND",
        "LOOP i, 2, 0, -1\nEND",
        ".param s i64\nLOOP i, 0, 2, s\nEND",
        "INDEX j, 0, 1, \"x\"",
        "FITS.ADD.i8 p, 1, 2",
        "MOV.i64 k, 2\n.local t u8[k]",
        ".in x u8[4]\nMOV.i64 k, 2\n.view t u8[1] = x, k",
        ".local t u8[?]",
        ".out y u8[?]",
        ".in x u8[n] strides(2)",
        ".in x f32[2] complex",
    ];
    for body in bodies {
        let mut bytes = encode(&assembled(&format!(".program p\n{body}")));
        assert_eq!(std::mem::replace(&mut bytes[8], 1), 2, "{body}");
        let message = decode(&resealed(bytes)).unwrap_err().to_string();
        assert!(
            message.ends_with("the file has format version 1, but its program needs version 2"),
            "{body}: {message}"
        );
    }
}

#[test]
fn layout_of_the_text_does_not_reach_the_bytes() {
    let plain = assembled(".program p\nMOV.f32 x, 1\n");
    assert_eq!(encode(&plain), encode(&assembled("; note\n\n.program p\n\n\n   mov.F32 x,1.0")));
}

#[test]
fn foreign_files_are_named() {
    for bytes in [&b""[..], b".program p\n", b"\x89PNG\r\n\x1a\n", b"\x93NUMPY"] {
        assert_eq!(decode(bytes), Err(DecodeError::Foreign));
    }
}

#[test]
fn a_newer_version_is_named() {
    let mut bytes = FROZEN.to_vec();
    bytes[8..12].copy_from_slice(&(VERSION + 1).to_le_bytes());
    assert_eq!(decode(&bytes), Err(DecodeError::Newer(VERSION + 1)));
}

#[test]
fn every_cut_is_named() {
    for length in 1..FROZEN.len() {
        assert!(matches!(decode(&FROZEN[..length]), Err(DecodeError::Cut { .. })), "{length}");
    }
    assert_eq!(decode(&[FROZEN, b"\n"].concat()), Err(DecodeError::Trailing(1)));
}

#[test]
fn every_flipped_bit_is_caught() {
    for bit in 0..FROZEN.len() * 8 {
        let mut bytes = FROZEN.to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        let error = decode(&bytes).unwrap_err();
        assert!(bit / 8 < 20 || error == DecodeError::Damaged, "{bit}: {error}");
    }
}

#[test]
fn a_sound_envelope_does_not_excuse_its_payload() {
    let huge = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    let cases = [
        (file(&[]), "byte 20: the payload ends early"),
        (file(&[2]), "byte 20: unknown program flags 0x2"),
        (file(&[0, 1, 0xff]), "not UTF-8"),
        (file(&[0x80; 11]), "longer than 10 bytes"),
        (file(&[&[0xff; 9][..], &[0x7f]].concat()), "too large"),
        (file(&[0, 1, b'p', 1, 1, b'r', 13, 0]), "unknown type 0xd"),
        (file(&[0, 1, b'p', 1, 1, b'r', 4, 8]), "unknown kind of register"),
        (file(&[0, 1, b'p', 0, 1, 1, b'b', 4, 0, 8]), "unknown kind of buffer"),
        (file(&[0, 1, b'p', 1, 1, b'r', 4, 3, 8]), "unknown kind of size"),
        (file(&[&[0, 1, b'p', 1, 1, b'r', 4, 3][..], &[2; 100_000]].concat()), "size expression nests more than 64"),
        (with_body(&huge), "a count is 9223372036854775807, but only 0 byte(s) remain"),
        (with_body(&[0, 0]), "bytes follow the last statement"),
        (with_body(&[1, 15]), "unknown kind of statement 0xf"),
        (with_body(&[1, 12, 1, 1, 1]), "a BREAK of several loops names 1"),
        (with_body(&[1, 0, 127]), "unknown instruction 0x7f"),
        (with_body(&[1, 3, 4]), "unknown reduction 0x4"),
        (with_body(&[1, 6, 5]), "unknown loop flags 0x4"),
        (with_body(&[1, 8, 1, 2]), "the literal 2 does not fit bool"),
        (with_body(&[1, 7, 1, 1].repeat(100_000)), "blocks nest more than 64"),
        (with_body(&[1, 8, 1, 1]), "invalid program: BREAK is outside any loop"),
        (with_body(&[1, 10, 9]), "invalid program: buffer 9 does not exist"),
    ];
    assert_eq!(print(&decode(&with_body(&[0])).unwrap()), ".program p\n\n");
    for (bytes, wanted) in cases {
        let message = decode(&bytes).unwrap_err().to_string();
        assert!(message.contains(wanted), "{message:?} lacks {wanted:?}");
    }
}
