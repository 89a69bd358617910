//! NumPy's `.npy` format, versions 1 to 3: a short header, then the elements.

mod header;
mod order;

#[cfg(feature = "png")]
pub(super) use order::swap_bytes;

use super::format::{Format, only_one};
use super::reader::Single;
use super::stream::Metered;
use super::{Fault, Options};
use crate::data::{Array, element_count};
use header::Header;
use lanevm_isa::DType;
use std::io::{Read, Write};

pub(super) const FORMAT: Format = Format {
    extension: "npy",
    is_marked: |start| start.starts_with(MAGIC),
    open: |input, stem, _| Single::open(input, stem, |input, options| read(&mut input.stream, input.len, options)),
    check: |arrays| only_one("an .npy file", arrays).and_then(|()| check_types(arrays)),
    write: |file, arrays, options| write(&mut Metered::writing(file, arrays, options), arrays[0].1),
    holds_complex: true,
    holds_metadata: false,
};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// No more of a header is read than this. Only structured types, which its start gives away, make a longer one.
const MAX_HEADER: u64 = 1 << 20;

/// The elements start at a multiple of this.
const ALIGN: usize = 64;

pub(super) fn check_types(arrays: &[(&str, DType)]) -> Result<(), Fault> {
    match arrays.iter().find(|&&(_, dtype)| header::type_code(dtype).is_none()) {
        Some((name, dtype)) => {
            Err(Fault::unsupported(format!("`{name}` is {dtype}, which NumPy lacks; convert it to f32")))
        }
        None => Ok(()),
    }
}

/// Reads an array from `input`, which has at most `len` bytes. Nothing is allocated on the header's word alone.
pub(super) fn read(input: &mut dyn Read, len: u64, options: &Options) -> Result<Array, Fault> {
    let (Header { dtype, swapped, fortran_order, shape }, header_end) = read_header(input, len)?;
    let found = len - header_end;
    let needed = element_count(&shape).and_then(|count| count.checked_mul(dtype.size()));
    let needed = needed.ok_or_else(|| Fault::new(format!("its header claims {dtype}{shape:?}, which is too large")))?;
    if needed as u64 != found {
        let fault = if found < needed as u64 { "it is cut short" } else { "it is longer than its header says" };
        return Err(Fault::new(format!("{fault}: {dtype}{shape:?} takes {needed} bytes, but it has {found}")));
    }
    let mut array = options.zeros(dtype, &shape)?;
    array.edit_bytes(|bytes| {
        input.read_exact(bytes)?;
        if swapped {
            order::swap_bytes(bytes, dtype.real().size());
        }
        Ok::<(), Fault>(())
    })?;
    Ok(if fortran_order { order::from_column_major(array)? } else { array })
}

/// The header, and the offset at which it ends.
fn read_header(input: &mut dyn Read, len: u64) -> Result<(Header, u64), Fault> {
    let mut start = [0; MAGIC.len() + 2];
    input.read_exact(&mut start)?;
    let [.., major, minor] = start;
    let length_bytes = match (major, minor) {
        _ if !start.starts_with(MAGIC) => return Err(Fault::new("it is not in the .npy format")),
        (1, 0) => 2,
        (2 | 3, 0) => 4,
        _ => return Err(Fault::unsupported(format!("it has .npy format version {major}.{minor}, not 1.0 to 3.0"))),
    };
    let mut length = [0; 8];
    input.read_exact(&mut length[..length_bytes])?;
    let length = u64::from_le_bytes(length);
    let end = (start.len() + length_bytes) as u64 + length;
    if end > len {
        return Err(Fault::new(format!("it is cut short: its header takes {end} bytes, but it has {len}")));
    }
    let mut text = vec![0; length.min(MAX_HEADER) as usize];
    input.read_exact(&mut text)?;
    let header = Header::parse(&String::from_utf8_lossy(&text))?;
    if length > MAX_HEADER {
        return Err(Fault::new(format!("its header takes {length} bytes, above the limit of {MAX_HEADER}")));
    }
    Ok((header, end))
}

/// Writes format version 1, whose header has room for any array that NumPy can load.
pub(super) fn write(output: &mut dyn Write, array: &Array) -> Result<(), Fault> {
    let mut text = header::print(array.dtype(), array.shape())?;
    let start = MAGIC.len() + 4;
    let length = (start + text.len() + 1).next_multiple_of(ALIGN) - start;
    text = format!("{text:0$}\n", length - 1);
    output.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes(), text.as_bytes()].concat())?;
    Ok(output.write_all(array.as_bytes())?)
}
