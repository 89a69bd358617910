//! Keeps the reference pages in step with the code.

use crate::{assembled, assert_file, assert_round_trips, read};
use lanevm_isa::binary::encode;
use lanevm_isa::text::assemble;
use lanevm_isa::{Form, Op};

const ISA: &str = "../../../docs/isa.md";
const BYTECODE: &str = "../../../docs/bytecode.md";

fn blocks(page: &str, language: &str) -> Vec<String> {
    let opening = format!("```{language}\n");
    read(page).split(&opening).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

#[test]
fn the_instruction_table_is_generated() {
    let header = "| Instruction | Operand types | Result | Code |\n|---|---|---|---|\n";
    let rows = Op::ALL.iter().map(|op| {
        let info = op.info();
        let suffix = if info.form == Form::Convert { ".TYPE" } else { "" };
        let sources = ["a", "b", "c"][..info.form.arity()].join(", ");
        let (mnemonic, types) = (info.mnemonic, info.types.describe());
        format!("| `{mnemonic}{suffix} d, {sources}` | {types} | {} | {} |\n", info.doc, info.code)
    });
    let page = read(ISA);
    let (before, rest) = page.split_once(header).unwrap();
    let after: String = rest.split_inclusive('\n').skip_while(|line| line.starts_with('|')).collect();
    assert_file(ISA, &format!("{before}{header}{}{after}", rows.collect::<String>()));
}

#[test]
fn every_example_assembles() {
    let examples = blocks(ISA, "lasm");
    assert!(examples.len() >= 5);
    examples.iter().for_each(|source| assert_round_trips(&assembled(source)));
}

#[test]
fn the_error_shown_is_the_real_one() {
    let error = assemble(".program sum\nMOV.f32 total, 0\nADD total, totl, 1").unwrap_err();
    assert!(read(ISA).contains(&error.render("sum.lasm")));
}

#[test]
fn the_annotated_bytes_are_the_real_ones() {
    let listing = &blocks(BYTECODE, "hex")[0];
    let digits = listing.lines().flat_map(|line| line.split(';').next().unwrap().split_whitespace());
    let bytes: Vec<u8> = digits.map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect();
    assert_eq!(bytes, encode(&assembled(&blocks(BYTECODE, "lasm")[0])));
}
