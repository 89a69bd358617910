//! Every program that the suite runs, for tests that need no inputs.

use crate::{files, generator, instructions, random};
use lanevm_isa::{Program, text};

/// Each with its name: the samples, the file tests, the instruction tests and the default random programs.
pub fn programs() -> impl Iterator<Item = (String, Program)> {
    let sources = ["examples/programs", "tests/suite/programs"].into_iter().flat_map(files::sources);
    let mut seen = std::collections::HashSet::new();
    let made = instructions::cases().chain(random::DEFAULT_SEEDS.map(generator::generate));
    let made = made.chain(random::DEFAULT_SEEDS.flat_map(generator::puzzle));
    let made = made.chain(
        (0..100).flat_map(|seed| [generator::nests, generator::pixels, generator::respelled].map(|make| make(seed))),
    );
    let made = made.filter(move |case| seen.insert(case.text.clone())).map(|case| (case.name, case.text));
    sources.chain(made).map(|(name, source)| (name, text::assemble(&source).unwrap()))
}
