//! A verified program, and its text and binary forms.

use crate::error::{Error, ErrorKind, Result};
use crate::float_mode;
use crate::limits::{Limit, Limits};
use crate::signature::{self, Interface, Parameter};
use lanevm_isa::{self as isa, BufferKind, binary, text};
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError, Weak};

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
pub struct Program(Arc<Inner>, Arc<Attachments>);

/// For each top-level statement that computes nodes of a model: its line, and their names.
type NestLabels = Vec<(u32, Vec<Arc<str>>)>;

struct Inner {
    code: isa::Program,
    /// Computed once, so that a look-up in the cache does not walk the program.
    hash: u64,
    /// Programs that have been found equal share this number, so that their weights are compared only once.
    class: AtomicU64,
    interface: Arc<Interface>,
    /// For profiles. They are no part of what the program is.
    nests: NestLabels,
    /// The printed graph that it was lowered from. Nor is that.
    graph: Option<String>,
}

/// A value that lasts until either this or the program that it is [attached](Program::attach) to is dropped.
pub(crate) struct Attachment(Mutex<Option<Arc<dyn Send + Sync>>>);

#[derive(Default)]
struct Attachments(Mutex<Vec<Weak<Attachment>>>);

impl Drop for Attachments {
    fn drop(&mut self) {
        for attachment in self.0.get_mut().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade) {
            *attachment.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
        }
    }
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
        static NEXT_CLASS: AtomicU64 = AtomicU64::new(0);
        let (hash, mut signature) = (rustc_hash::FxBuildHasher.hash_one(&code), signature::of(&code));
        signature.iter_mut().rev().zip(labels.rev()).for_each(|(output, label)| output.label = label.into());
        let (class, interface) =
            (NEXT_CLASS.fetch_add(1, Relaxed).into(), Interface { name: code.name.clone(), signature });
        Program(Arc::new(Inner { code, hash, class, interface: Arc::new(interface), nests, graph }), Arc::default())
    }

    /// Keeps `value` for no longer than this program or a clone of it lives. The value may hold only a
    /// [detached](Self::detached) copy of the program, or it would keep itself.
    pub(crate) fn attach(&self, value: Arc<dyn Send + Sync>) -> Arc<Attachment> {
        let attachment = Arc::new(Attachment(Mutex::new(Some(value))));
        let mut attached = self.1.0.lock().unwrap_or_else(PoisonError::into_inner);
        attached.retain(|known| known.strong_count() > 0);
        attached.push(Arc::downgrade(&attachment));
        attachment
    }

    /// The same program, in the same memory, but without what is attached to this one.
    pub(crate) fn detached(&self) -> Program {
        Program(self.0.clone(), Arc::default())
    }

    /// The bytes of its `.const` buffers.
    pub(crate) fn constant_bytes(&self) -> usize {
        let bytes = |buffer: &isa::Buffer| if let BufferKind::Const(data) = &buffer.kind { data.size() } else { 0 };
        self.code().buffers.iter().map(bytes).fold(0, usize::saturating_add)
    }

    pub(crate) fn graph(&self) -> Result<String> {
        let lack = "there is no graph to list: only expressions, tensors and models have one, which a host must ask the VM to keep";
        self.0.graph.clone().ok_or_else(|| Error::new(ErrorKind::Unsupported, lack))
    }

    /// What [`Hash`] writes.
    #[inline]
    pub(crate) fn digest(&self) -> u64 {
        self.0.hash
    }

    #[inline]
    pub(crate) fn interface(&self) -> &Arc<Interface> {
        &self.0.interface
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
        &self.0.interface.signature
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
        let classes = [self, other].map(|program| program.0.class.load(Relaxed));
        if classes[0] == classes[1] {
            return true;
        }
        let equal = self.0.hash == other.0.hash && self.code() == other.code() && labelled_alike();
        if equal {
            self.0.class.fetch_min(classes[1], Relaxed);
            other.0.class.fetch_min(classes[0], Relaxed);
        }
        equal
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
