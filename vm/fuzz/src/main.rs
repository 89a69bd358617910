//! The fuzz targets, of which `LANEVM_FUZZ` names one. They share a binary because each would link the whole compiler.

#![no_main]
#![allow(dead_code, reason = "the suite's modules serve its other tests too")]

#[path = "../../tests/suite/case.rs"]
mod case;
#[path = "../../tests/suite/configs.rs"]
mod configs;
#[path = "../../tests/suite/generator/mod.rs"]
#[allow(unused_imports, reason = "as for dead code")]
mod generator;
#[path = "../../tests/suite/oracle/mod.rs"]
mod oracle;
#[path = "../../tests/suite/placement.rs"]
mod placement;
#[path = "../../tests/suite/values.rs"]
mod values;

mod files;
mod graphs;
mod programs;

use lanevm::{Limit, Limits};
use std::sync::LazyLock;

type Target = fn(&[u8]);

const TARGETS: [(&str, Target); 8] = [
    ("assembler", programs::assembler),
    ("bytecode", programs::bytecode),
    ("engines", programs::engines),
    ("expression", graphs::expression),
    ("function", graphs::function),
    ("onnx", graphs::onnx),
    ("table", files::table),
    ("arrays", files::arrays),
];

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("LANEVM_FUZZ").unwrap_or_default();
    TARGETS.iter().find(|row| row.0 == name).expect("LANEVM_FUZZ names a target").1
});

/// Low enough that whatever they let through is quick, so that a slow input is a finding.
fn limits() -> Limits {
    Limits::new().with(Limit::Statements, 5000).with(Limit::Memory, 16 << 20).with(Limit::FileSize, 16 << 20)
}

/// A generator that depends only on the input.
fn rng(data: &[u8]) -> fastrand::Rng {
    fastrand::Rng::with_seed(crc32fast::hash(data).into())
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| TARGET(data));
