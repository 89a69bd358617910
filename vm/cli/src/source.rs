//! Reads a file of assembly text, bytecode or ONNX.

use crate::progress;
use anyhow::Result;
use lanevm::files::Options;
use lanevm::onnx::Model;
use lanevm::{Limits, Program};
use std::path::Path;

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

pub enum Source {
    Program(Program),
    Model(Model),
}

/// A model is known by its file's name: the format has no mark of its own.
pub fn read(path: &Path, limits: &Limits) -> Result<Source> {
    progress::during(format!("reading {}", path.display()), || {
        Ok(if has_extension(path, "onnx") {
            Source::Model(Model::open_within(path, limits)?)
        } else {
            Source::Program(Options::new().limits(*limits).load_program(path)?)
        })
    })
}
