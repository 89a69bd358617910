//! Reads a file of assembly text or bytecode, or the text of Python functions.

use super::stream::Peeked;
use super::{Fault, Options, format, text};
use crate::error::Result;
use crate::program::Program;
use lanevm_isa::binary::MAGIC;
use std::path::Path;

enum Form {
    Bytecode(Program),
    Text(String),
}

pub(super) fn load(path: &Path, options: &Options) -> Result<Program> {
    match read(path, options).map_err(|fault| fault.during("read", path))? {
        Form::Bytecode(program) => Ok(program),
        Form::Text(text) => Program::parse_within(&path.display().to_string(), &text, &options.limits),
    }
}

pub(super) fn load_text(path: &Path, options: &Options) -> Result<String> {
    match read(path, options).map_err(|fault| fault.during("read", path))? {
        Form::Bytecode(_) => Err(Fault::new("it is bytecode; give it a name that ends in .lbc").during("read", path)),
        Form::Text(text) => Ok(text),
    }
}

fn read(path: &Path, options: &Options) -> Result<Form, Fault> {
    let file = Peeked::open(path)?;
    let is_bytecode = file.start[0] == MAGIC[0];
    match file.start[..] {
        _ if format::of_content(&file.start).is_some() => return Err(Fault::new("it holds data, not a program")),
        [0x08, 3..=20, 0x12 | 0x3a, ..] => {
            return Err(Fault::new("it seems to be an ONNX model; give it a name that ends in .onnx"));
        }
        _ if !is_bytecode && !text::is_text(&file.start) => {
            return Err(Fault::new(format!("it is neither bytecode nor text{}", text::ADVICE)));
        }
        _ => {}
    }
    let bytes = file.into_input(options)?.into_bytes(options)?;
    if is_bytecode {
        return Ok(Form::Bytecode(Program::from_bytes_within(&bytes, &options.limits)?));
    }
    let text = text::decode(&bytes);
    // Where lines end in a bare CR, the first comment would swallow the rest.
    Ok(Form::Text(if text.contains('\n') { text.into_owned() } else { text.replace('\r', "\n") }))
}
