//! Reads a file of assembly text, bytecode or ONNX.

use anyhow::{Context, Result, anyhow, bail, ensure};
use lanevm::Program;
use lanevm::onnx::Model;
use std::path::Path;

/// How bytecode starts. No UTF-8 text starts so.
const BYTECODE_MARK: u8 = 0x89;

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

pub enum Source {
    Program(Program),
    Model(Model),
}

/// A model is known by its file's name: the format has no mark of its own.
pub fn read(path: &Path) -> Result<Source> {
    Ok(if has_extension(path, "onnx") { Source::Model(Model::open(path)?) } else { Source::Program(program(path)?) })
}

/// The content tells bytecode from text, whatever the file is called.
fn program(path: &Path) -> Result<Program> {
    let context = || format!("cannot read {}", path.display());
    let bytes = content(path).with_context(context)?;
    if bytes.first() == Some(&BYTECODE_MARK) {
        return Program::from_bytes(&bytes).with_context(context);
    }
    Ok(Program::parse_named(&path.display().to_string(), text(&bytes).with_context(context)?)?)
}

fn content(path: &Path) -> Result<Vec<u8>> {
    ensure!(!path.is_dir(), "it is a directory");
    let bytes = std::fs::read(path)?;
    ensure!(!bytes.is_empty(), "it is empty");
    Ok(bytes)
}

fn text(bytes: &[u8]) -> Result<&str> {
    match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..] => {
            bail!("it is UTF-16 text; save it as UTF-8")
        }
        [0x93, b'N', ..] | [b'P', b'K', 3, 4, ..] => bail!("it holds data, not a program"),
        [0x08, 3..=20, 0x12 | 0x3a, ..] => bail!("it seems to be an ONNX model; give it a name that ends in .onnx"),
        _ if !bytes.contains(&0) && bytes.contains(&b'\r') && !bytes.contains(&b'\n') => {
            bail!("its lines end in a bare CR; save it with LF or CRLF line endings")
        }
        _ => str::from_utf8(bytes).map_err(|error| {
            let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
            anyhow!(
                "it is neither bytecode nor UTF-8 text: line {line} has the byte {:#04x}",
                bytes[error.valid_up_to()]
            )
        }),
    }
}
