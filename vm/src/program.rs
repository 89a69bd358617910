//! A verified program, and its text and binary forms.

use crate::runtime::float_mode;
use crate::{Error, ErrorKind, Limit, Limits, Parameter, Result, signature};
use lanevm_isa::{self as isa, binary, text};
use lanevm_lower::NestLabels;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

/// A verified program. It belongs to no [`Vm`](crate::Vm), and is cheap to clone.
///
/// `Display` gives its disassembly: text that assembles to the same bytes.
///
/// ```
/// use lanevm::Program;
///
/// let program = Program::parse(".program answer\n.out y i32[]\nSTG y[], 42")?;
/// assert_eq!((program.name(), program.instruction_count(), program.loop_nest_count()), ("answer", 1, 0));
///
/// let bytes = program.to_bytes();
/// assert_eq!(Program::parse(&Program::from_bytes(&bytes)?.to_string())?.to_bytes(), bytes);
/// # Ok::<(), lanevm::Error>(())
/// ```
#[derive(Clone)]
pub struct Program(Arc<Inner>);

struct Inner {
    code: isa::Program,
    /// Computed once, so that a look-up in the cache does not walk the program.
    hash: u64,
    signature: Vec<Parameter>,
    /// For profiles. They are no part of what the program is.
    nests: NestLabels,
    /// The printed graph that it was lowered from. Nor is that.
    graph: Option<String>,
}

impl Program {
    pub(crate) fn new(code: isa::Program) -> Program {
        Program::labelled(code, std::iter::empty(), Vec::new(), None)
    }

    /// A program whose last outputs go by `labels` in [`Outputs`](crate::Outputs).
    pub(crate) fn labelled<'a>(
        code: isa::Program,
        labels: impl DoubleEndedIterator<Item = &'a str>,
        nests: NestLabels,
        graph: Option<String>,
    ) -> Program {
        let (hash, mut signature) = (rustc_hash::FxBuildHasher.hash_one(&code), signature::of(&code));
        signature.iter_mut().rev().zip(labels.rev()).for_each(|(output, label)| output.label = label.into());
        Program(Arc::new(Inner { code, hash, signature, nests, graph }))
    }

    pub(crate) fn graph(&self) -> Result<String> {
        let lack = "there is no graph to list: assembly and bytecode have none, and a VM keeps others only if asked to";
        self.0.graph.clone().ok_or_else(|| Error::new(ErrorKind::Unsupported, lack))
    }

    /// The names of the model's nodes that the top-level statement at `line` computes.
    pub(crate) fn labels(&self, line: u32) -> &[Arc<str>] {
        self.0.nests.binary_search_by_key(&line, |nest| nest.0).map_or(&[], |found| &self.0.nests[found].1)
    }

    #[inline]
    pub(crate) fn code(&self) -> &isa::Program {
        &self.0.code
    }

    /// Assembles and verifies text.
    ///
    /// # Errors
    /// The first fault, with its line, its column and the source line.
    pub fn parse(source: &str) -> Result<Program> {
        Program::parse_within("<source>", source, &Limits::new())
    }

    /// As [`parse`](Self::parse), with `file_name` in error messages, and with other limits than the defaults.
    ///
    /// # Errors
    /// As [`parse`](Self::parse).
    pub fn parse_within(file_name: &str, source: &str, limits: &Limits) -> Result<Program> {
        let _mode = float_mode::Standard::enter();
        match text::assemble_within(source, limits.get(Limit::Statements)) {
            Ok(code) => limits.check_written(&code).map(|()| Program::new(code)),
            Err(error) => Err(Error::new(ErrorKind::Program, error.render(file_name).trim_end()).at_line(error.line)),
        }
    }

    /// Decodes and verifies bytecode, the content of an `.lbc` file.
    ///
    /// # Errors
    /// If the bytes are cut short, damaged, or from a newer version of the format.
    pub fn from_bytes(bytes: &[u8]) -> Result<Program> {
        Program::from_bytes_within(bytes, &Limits::new())
    }

    /// As [`from_bytes`](Self::from_bytes), with other limits than the defaults.
    ///
    /// # Errors
    /// As [`from_bytes`](Self::from_bytes).
    pub fn from_bytes_within(bytes: &[u8], limits: &Limits) -> Result<Program> {
        let code = binary::decode_within(bytes, limits.get(Limit::Statements));
        let code = code.map_err(|error| Error::new(ErrorKind::Program, error.to_string()))?;
        limits.check_written(&code).map(|()| Program::new(code))
    }

    /// Self-contained bytecode, which every later release can read.
    pub fn to_bytes(&self) -> Vec<u8> {
        binary::encode(self.code())
    }

    /// The name after `.program`.
    pub fn name(&self) -> &str {
        &self.code().name
    }

    /// The parameters and buffers, in the order in which arguments are passed.
    #[inline]
    pub fn signature(&self) -> &[Parameter] {
        &self.0.signature
    }

    /// The number of instructions once functions are inlined, not counting declarations, `ELSE` and `END`.
    pub fn instruction_count(&self) -> usize {
        self.code().instruction_count()
    }

    /// The number of loops that are inside no other loop.
    pub fn loop_nest_count(&self) -> usize {
        fn count(block: &[isa::Stmt]) -> usize {
            block.iter().map(|stmt| if stmt.as_loop().is_some() { 1 } else { stmt.blocks().map(count).sum() }).sum()
        }
        count(&self.code().body)
    }
}

/// Programs are equal if their declarations, instructions, names and line numbers are.
impl PartialEq for Program {
    fn eq(&self, other: &Program) -> bool {
        let labelled_alike = || self.signature().iter().zip(other.signature()).all(|(a, b)| a.label == b.label);
        Arc::ptr_eq(&self.0, &other.0)
            || (self.0.hash == other.0.hash && self.code() == other.code() && labelled_alike())
    }
}

impl Eq for Program {}

impl Hash for Program {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let _mode = float_mode::Standard::enter();
        f.write_str(&text::print(self.code()))
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("name", &self.name()).finish_non_exhaustive()
    }
}
