//! The binary form: its envelope, its tags and its errors. `docs/bytecode.md` describes it.
//!
//! Files outlive releases, so a code that has been given out never changes its meaning.

mod read;
mod version;
mod write;

use crate::{Program, VerifyError};

/// The newest version. [`encode`] writes the oldest one that can hold the program.
pub const VERSION: u32 = 2;

/// How every file starts. The first byte is not UTF-8, so no assembly text starts this way, and the line endings show
/// up a transfer in text mode.
pub const MAGIC: [u8; 8] = *b"\x89LBC\r\n\x1a\n";

/// The magic, the version, and the length of the payload.
const HEADER: usize = MAGIC.len() + size_of::<u32>() + size_of::<u64>();

/// The bit of a loop's flags that makes it `LOOP.PAR`.
const PARALLEL: u64 = 1;

/// The bit of a loop's flags which says that a register follows its step.
const STEP_FACTOR: u64 = 2;

mod register_tag {
    pub const PARAM: u8 = 0;
    pub const PARAM_WITH_DEFAULT: u8 = 1;
    pub const DIMENSION: u8 = 2;
    pub const SIZE: u8 = 3;
    pub const INDEX: u8 = 4;
    pub const VARIABLE: u8 = 5;
    pub const STRIDE: u8 = 6;
    pub const SEED: u8 = 7;
}

mod buffer_tag {
    pub const IN: u8 = 0;
    pub const INOUT: u8 = 1;
    pub const OUT: u8 = 2;
    pub const LOCAL: u8 = 3;
    pub const CONST: u8 = 4;
    pub const VIEW: u8 = 5;
    pub const OPEN_OUT: u8 = 6;
    pub const OPEN_LOCAL: u8 = 7;
    /// A bit beside the kind: a list of strides ends the buffer's entry.
    pub const STRIDED: u8 = 0x40;
    /// Another such bit.
    pub const COMPLEX: u8 = 0x80;
}

mod size_tag {
    pub const LITERAL: u8 = 0;
    pub const REGISTER: u8 = 1;
    /// The operator's code is added to this.
    pub const FIRST_OPERATOR: u8 = 2;
}

mod statement_tag {
    pub const COMPUTE: u8 = 0;
    pub const LOAD: u8 = 1;
    pub const STORE: u8 = 2;
    pub const REDUCE_REGISTER: u8 = 3;
    pub const REDUCE_ELEMENT: u8 = 4;
    pub const TRIM: u8 = 5;
    pub const LOOP: u8 = 6;
    pub const IF: u8 = 7;
    pub const BREAK: u8 = 8;
    pub const ASSERT: u8 = 9;
    pub const DECLARE: u8 = 10;
    pub const WHILE: u8 = 11;
    pub const BREAK_SEVERAL: u8 = 12;
    pub const CONTINUE: u8 = 13;
    pub const INDEX: u8 = 14;
}

/// Why some bytes are not a program.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// They do not start with [`MAGIC`].
    #[error("this is not LaneVM bytecode")]
    Foreign,
    /// The format version is above [`VERSION`].
    #[error("the bytecode has format version {0}, but this LaneVM reads versions up to {VERSION}: upgrade it")]
    Newer(u32),
    /// They end early.
    #[error("the bytecode is cut short: it has {found} byte(s), but needs at least {needed}")]
    #[allow(missing_docs)]
    Cut { found: u64, needed: u64 },
    /// They go on after the checksum, by this many bytes.
    #[error("the bytecode is damaged: {0} byte(s) follow its end")]
    Trailing(u64),
    /// The checksum is wrong.
    #[error("the bytecode is damaged: its checksum does not match")]
    Damaged,
    /// The checksum is right, but what stands at `offset` breaks the format.
    #[error("the bytecode is malformed at byte {offset}: {reason}")]
    #[allow(missing_docs)]
    Malformed { offset: usize, reason: String },
    /// The program's size is above this limit.
    #[error("{}", crate::too_large(*.0))]
    TooLarge(usize),
    /// They hold a draft that the verifier refuses.
    #[error("the bytecode holds an invalid program: {0}")]
    Invalid(VerifyError),
}

/// The program as self-contained bytes. Programs that differ only in line numbers give the same bytes.
pub fn encode(program: &Program) -> Vec<u8> {
    let mut bytes = [&MAGIC[..], &version::needed(program).to_le_bytes(), &0_u64.to_le_bytes()].concat();
    write::payload(program, &mut bytes);
    let length = (bytes.len() - HEADER) as u64;
    bytes[HEADER - size_of::<u64>()..HEADER].copy_from_slice(&length.to_le_bytes());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// Reads and verifies a program. Its lines are those of its printed text.
///
/// # Errors
/// If the bytes are foreign, too new, cut, damaged, or not a valid program.
pub fn decode(bytes: &[u8]) -> Result<Program, DecodeError> {
    decode_within(bytes, crate::DEFAULT_STATEMENTS)
}

/// As [`decode`], but stops once it is clear that the program's [size](crate::Draft::size) is above `most`.
///
/// # Errors
/// As [`decode`].
pub fn decode_within(bytes: &[u8], most: usize) -> Result<Program, DecodeError> {
    if bytes.is_empty() || bytes.iter().zip(MAGIC).any(|(&found, wanted)| found != wanted) {
        return Err(DecodeError::Foreign);
    }
    let found = bytes.len() as u64;
    let frame = (HEADER + size_of::<u32>()) as u64;
    let cut = |needed| DecodeError::Cut { found, needed };
    let fields = bytes.get(MAGIC.len()..).unwrap_or_default();
    let (&version, fields) = fields.split_first_chunk().ok_or(cut(frame))?;
    let version = u32::from_le_bytes(version);
    if version > VERSION {
        return Err(DecodeError::Newer(version));
    }
    let needed = u64::from_le_bytes(*fields.first_chunk().ok_or(cut(frame))?).saturating_add(frame);
    if found != needed {
        return Err(if found < needed { cut(needed) } else { DecodeError::Trailing(found - needed) });
    }
    let (covered, checksum) = bytes.split_at(bytes.len() - size_of::<u32>());
    if checksum != crc32fast::hash(covered).to_le_bytes() {
        return Err(DecodeError::Damaged);
    }
    if version == 0 {
        return Err(DecodeError::Malformed { offset: MAGIC.len(), reason: "there is no version 0".into() });
    }
    let draft = read::payload(covered, HEADER, most)?;
    let needed = version::needed(&draft);
    if needed > version {
        let reason = format!("the file has format version {version}, but its program needs version {needed}");
        return Err(DecodeError::Malformed { offset: MAGIC.len(), reason });
    }
    Program::new(draft).map_err(DecodeError::Invalid)
}
