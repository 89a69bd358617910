//! Programs survive printing and assembling.

use lanevm_isa::binary::{decode, encode};
use lanevm_isa::text::{assemble, print};

#[test]
fn samples_round_trip() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../vm/examples/programs")).unwrap() {
        let source = std::fs::read_to_string(entry.unwrap().path()).unwrap();
        let text = print(&assemble(&source).unwrap_or_else(|error| panic!("{}", error.render("sample"))));
        assert_eq!(print(&assemble(&text).unwrap()), text);
        let program = assemble(&text).unwrap();
        assert_eq!(decode(&encode(&program)), Ok(program));
    }
}
