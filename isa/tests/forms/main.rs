//! Tests of the text form, the binary form and the verifier. `INSTA_UPDATE=always` refreshes the expected text.

mod bytecode;
mod limits;
mod literals;
mod mutation;
mod reference;
mod round_trip;
mod snapshots;
mod verifier;

use lanevm_isa::binary::{decode, encode};
use lanevm_isa::text::{assemble, print};
use lanevm_isa::{Program, Stmt};
use std::path::{Path, PathBuf};

/// A path from this folder.
fn here(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/forms").join(path)
}

fn read(path: &str) -> String {
    std::fs::read_to_string(here(path)).unwrap().replace("\r\n", "\n")
}

/// Compares a file with `actual`, or rewrites it under the variable that refreshes the workspace's other snapshots.
fn assert_file(path: &str, actual: &str) {
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") && read(path) != actual {
        // Other tests read these files meanwhile, so the new text appears all at once.
        let fresh = here(&format!("{path}.new"));
        std::fs::write(&fresh, actual).unwrap();
        std::fs::rename(fresh, here(path)).unwrap();
    }
    let expected = read(path);
    for (number, (expected, actual)) in expected.lines().zip(actual.lines()).enumerate() {
        assert_eq!(actual, expected, "{path}:{}; INSTA_UPDATE=always refreshes it", number + 1);
    }
    assert_eq!(actual.len(), expected.len(), "{path}; INSTA_UPDATE=always refreshes it");
}

fn samples() -> Vec<String> {
    let entries = std::fs::read_dir(here("../../../vm/examples/programs")).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "lasm"));
    paths.sort();
    assert!(!paths.is_empty());
    paths.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

#[track_caller]
fn assembled(source: &str) -> Program {
    assemble(source).unwrap_or_else(|error| panic!("{}", error.render("test.lasm")))
}

/// The program with the line numbers that the canonical form gives to a draft that has none.
fn without_source_lines(program: &Program) -> Program {
    fn clear(block: &mut [Stmt]) {
        for stmt in block {
            stmt.line = 0;
            stmt.blocks_mut().for_each(|inner| clear(inner));
        }
    }
    let mut draft = program.clone().into_draft();
    clear(&mut draft.body);
    Program::new(draft).unwrap()
}

/// Both forms give the program back, with the lines of its printed text.
#[track_caller]
fn assert_round_trips(program: &Program) {
    let (text, bytes, expected) = (print(program), encode(program), without_source_lines(program));
    let reassembled = assembled(&text);
    assert!(reassembled == expected, "this text assembles to another program:\n{text}");
    assert!(encode(&reassembled) == bytes, "this text assembles to other bytes:\n{text}");
    assert!(decode(&bytes) == Ok(expected), "this program decodes to another:\n{text}");
}

/// The bytes with their length and checksum made right again, so that the payload is read.
fn resealed(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.truncate(bytes.len() - 4);
    let length = bytes.len() as u64 - 20;
    bytes[12..20].copy_from_slice(&length.to_le_bytes());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}
