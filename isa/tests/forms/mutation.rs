//! Seeded damage to text and bytes gives an error or a program that round-trips, and never a panic.

use crate::bytecode::{FROZEN, FROZEN_2};
use crate::{assembled, assert_round_trips, read, resealed, samples};
use fastrand::Rng;
use lanevm_isa::binary::{decode, encode};
use lanevm_isa::text::assemble;

const FRAGMENTS: [&str; 24] = [
    "\n",
    "\r",
    "\0",
    " ",
    ";",
    ",",
    "[",
    "]",
    "(",
    ")",
    "-",
    "*",
    ".",
    "`",
    "\"",
    "\\",
    "é",
    "面",
    "0",
    "nan(",
    "END\n",
    "ELSE\n",
    ".f16",
    "99999999999999999999",
];

fn sources() -> Vec<String> {
    let cases = format!("\n{}\n{}", read("cases/accepted.txt"), read("cases/inlined.txt"));
    let source =
        |case: &str| format!(".program p\n{}", case.split("\n---\n").next().unwrap().split_once('\n').unwrap().1);
    cases.split("\n=== ").skip(1).map(source).chain(samples()).collect()
}

/// Whether the source is a program.
fn try_source(source: &str) -> bool {
    let outcome = assemble(source);
    match &outcome {
        Ok(program) => assert_round_trips(program),
        Err(error) => {
            let line = source.split('\n').nth(error.line as usize - 1).unwrap();
            assert_eq!(error.source_line, line.trim_end_matches('\r'));
            assert!(error.column as usize <= line.chars().count() + 1, "{error}");
            assert!(error.render("p.lasm").contains('^'));
        }
    }
    outcome.is_ok()
}

#[test]
fn text_cut_anywhere() {
    for source in sources() {
        source.char_indices().for_each(|(end, _)| _ = try_source(&source[..end]));
    }
}

#[test]
fn text_with_pieces_replaced() {
    let (sources, mut random, mut accepted) = (sources(), Rng::with_seed(2), 0);
    for _ in 0..20_000 {
        let source = random.choice(&sources).unwrap();
        let mut pieces: Vec<&str> = match random.u8(..3) {
            0 => source.split_inclusive('\n').collect(),
            1 => source.split_inclusive(|c: char| !c.is_alphanumeric()).collect(),
            _ => source.split_inclusive(|_| true).collect(),
        };
        for _ in 0..random.u8(1..3) {
            let (at, other) = (random.usize(..pieces.len()), pieces[random.usize(..pieces.len())]);
            let fragment = random.choice(FRAGMENTS).unwrap();
            pieces[at] = random.choice(["", other, other, fragment]).unwrap();
        }
        accepted += usize::from(try_source(&pieces.concat()));
    }
    assert!((1000..19_000).contains(&accepted), "{accepted}");
}

#[test]
fn payloads_changed_under_a_sound_checksum() {
    let mut files: Vec<Vec<u8>> = samples().iter().map(|source| encode(&assembled(source))).collect();
    files.extend([FROZEN, FROZEN_2].map(<[u8]>::to_vec));
    let (mut random, mut accepted) = (Rng::with_seed(3), 0);
    for _ in 0..30_000 {
        let mut bytes = random.choice(&files).unwrap().clone();
        for _ in 0..random.u8(1..3) {
            let at = random.usize(20..bytes.len() - 4);
            match random.u8(..8) {
                0 => _ = bytes.remove(at),
                1 => bytes.insert(at, random.u8(..)),
                2 | 3 => bytes[at] = random.u8(..),
                _ => bytes[at] = random.u8(..16),
            }
        }
        if let Ok(program) = decode(&resealed(bytes)) {
            assert_round_trips(&program);
            accepted += 1;
        }
    }
    assert!(accepted > 500, "{accepted}");
}
