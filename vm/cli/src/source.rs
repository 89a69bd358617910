//! Reads a file of assembly text, bytecode, Python or ONNX.

use crate::function::Script;
use crate::progress;
use anyhow::{Result, ensure};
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
    Script(Script),
}

/// Models and Python are known by their files' names: the formats have no mark of their own.
pub fn read(path: &Path, function: Option<&str>, limits: &Limits) -> Result<Source> {
    let is_python = has_extension(path, "py");
    ensure!(
        is_python || function.is_none(),
        "--function chooses a function of a .py file, which {} is not",
        path.display()
    );
    progress::during(format!("reading {}", path.display()), || {
        Ok(if has_extension(path, "onnx") {
            Source::Model(Model::open_within(path, limits)?)
        } else if is_python {
            let text = Options::new().limits(*limits).load_text(path)?;
            Source::Script(Script { file: path.display().to_string(), text, function: function.map(String::from) })
        } else {
            Source::Program(Options::new().limits(*limits).load_program(path)?)
        })
    })
}
