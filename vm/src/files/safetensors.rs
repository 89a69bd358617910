//! The `.safetensors` format: a length, a JSON header, then the elements of each array, little-endian.

use super::format::{Format, Named, Opened};
use super::reader::Content;
use super::stream::{Input, Metered, Stream};
use super::{Fault, Options, check_rank};
use crate::data::Array;
use lanevm_isa::DType;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

pub(super) const FORMAT: Format = Format {
    extension: "safetensors",
    // 8 bytes of length, and then a JSON object.
    is_marked: |start| matches!(start, [_, _, _, _, 0, 0, 0, 0, b'{', ..]),
    open: |input, _, options| Archive::open(input, options),
    check: |arrays| match arrays.iter().find(|(name, _)| *name == METADATA) {
        Some((name, _)) => Err(Fault::new(format!("the format keeps the name `{name}` for itself"))),
        None => Ok(()),
    },
    write,
    holds_complex: false,
    holds_metadata: true,
};

/// The header's one key that names no array.
const METADATA: &str = "__metadata__";

/// The format's own limit on a header, in bytes.
const MAX_HEADER: u64 = 100_000_000;

/// The bytes that give the header's length. The elements are written at a multiple of it.
const WORD: usize = 8;

const TYPES: [(DType, Dtype); 13] = [
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
];

struct Archive {
    input: Box<dyn Stream>,
    /// Where the header ends, from which offsets count.
    start: u64,
    /// In the order of their elements.
    arrays: Vec<(String, TensorInfo)>,
    metadata: BTreeMap<String, String>,
}

impl Archive {
    /// Reads the header, and holds it against the file's length.
    fn open(Input { stream: mut input, len }: Input, options: &Options) -> Opened {
        let mut word = [0; WORD];
        input.read_exact(&mut word)?;
        let length = u64::from_le_bytes(word);
        if length > MAX_HEADER {
            return Err(Fault::new("it is not in the safetensors format"));
        }
        let start = WORD as u64 + length;
        if start > len {
            return Err(Fault::new(format!("it is cut short: its header takes {start} bytes, but it has {len}")));
        }
        options.allow("its header", length as usize)?;
        let mut text = vec![0; length as usize];
        input.read_exact(&mut text)?;
        let header: Metadata =
            serde_json::from_slice(&text).map_err(|error| Fault::new(format!("its header is damaged: {error}")))?;
        let (needed, found) = (header.data_len() as u64, len - start);
        if needed != found {
            let fault = if found < needed { "it is cut short" } else { "it is longer than its header says" };
            return Err(Fault::new(format!("{fault}: its arrays take {needed} bytes, but it has {found}")));
        }
        let mut arrays: Vec<_> = header.tensors().into_iter().map(|(name, info)| (name, info.clone())).collect();
        // Empty arrays share their offsets.
        arrays.sort_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
        let metadata = header.metadata().clone().into_iter().flatten().collect();
        Ok(Box::new(Archive { input, start, arrays, metadata }))
    }

    fn array(&mut self, position: usize, options: &Options) -> Result<Array, Fault> {
        let TensorInfo { dtype, shape, data_offsets } = &self.arrays[position].1;
        let Some(&(dtype, _)) = TYPES.iter().find(|pair| pair.1 == *dtype) else {
            return Err(Fault::unsupported(format!("arrays of {dtype} are not supported")));
        };
        check_rank(shape)?;
        let mut array = options.zeros(dtype, shape)?;
        self.input.seek(SeekFrom::Start(self.start + data_offsets.0 as u64))?;
        array.edit_bytes(|bytes| self.input.read_exact(bytes))?;
        Ok(array)
    }
}

impl Content for Archive {
    fn names(&self) -> Vec<String> {
        self.arrays.iter().map(|array| array.0.clone()).collect()
    }

    fn metadata(&self) -> BTreeMap<String, String> {
        self.metadata.clone()
    }

    fn read(&mut self, part: Option<usize>, _: Option<DType>, options: &Options) -> Result<Array, Fault> {
        let position = part.unwrap_or_default();
        self.array(position, options).map_err(|fault| fault.in_array(&self.arrays[position].0))
    }
}

/// Writes the widest types first, so that every array is aligned for readers that map the file.
fn write(file: &mut File, arrays: &Named, options: &Options) -> Result<(), Fault> {
    let mut output = Metered::writing(file, arrays, options);
    let mut arrays = arrays.to_vec();
    arrays.sort_by_key(|(_, array)| Reverse(array.dtype().size()));

    // A sorted map, where the crate's own header has hash maps, gives equal arrays equal files.
    let mut header = serde_json::Map::new();
    if !options.metadata.is_empty() {
        header.insert(METADATA.into(), options.metadata.clone().into_iter().collect());
    }
    let mut offset = 0;
    for (name, array) in &arrays {
        check_rank(array.shape())?;
        let Some(&(_, dtype)) = TYPES.iter().find(|pair| pair.0 == array.dtype()) else {
            return Err(Fault::unsupported(format!("`{name}` is {}, which the format lacks", array.dtype())));
        };
        let end = offset + array.as_bytes().len();
        let info = TensorInfo { dtype, shape: array.shape().to_vec(), data_offsets: (offset, end) };
        header.insert((*name).into(), serde_json::to_value(info).map_err(io::Error::from)?);
        offset = end;
    }
    let mut text = serde_json::to_vec(&header).map_err(io::Error::from)?;
    text.resize(text.len().next_multiple_of(WORD), b' ');
    if text.len() as u64 > MAX_HEADER {
        return Err(Fault::new(format!("its header would take {} bytes, above the limit of {MAX_HEADER}", text.len())));
    }
    output.write_all(&[&(text.len() as u64).to_le_bytes(), &text[..]].concat())?;
    Ok(arrays.iter().try_for_each(|(_, array)| output.write_all(array.as_bytes()))?)
}
