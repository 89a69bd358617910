//! NumPy's `.npz` format: a zip archive of `.npy` files, stored or deflated.

use super::reader::Input;
use super::{Fault, npy};
use crate::Array;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

/// The most that deflate can shrink data by: 258 bytes for 2 bits.
const MAX_DEFLATE_RATIO: u64 = 1032;

/// A member this long may reach the 4 GiB from which zip needs its 64-bit fields.
const LARGE_MEMBER: usize = 1 << 31;

impl From<ZipError> for Fault {
    fn from(error: ZipError) -> Fault {
        match error {
            ZipError::Io(error) => error.into(),
            ZipError::InvalidArchive(cause) => Fault::new(format!("the archive is cut short or damaged ({cause})")),
            other => Fault::unsupported(other.to_string()),
        }
    }
}

pub(super) struct Archive {
    zip: ZipArchive<Box<dyn Input>>,
    len: u64,
    /// Each array's name and its place in the archive. Other members are no arrays.
    members: Vec<(String, usize)>,
}

impl Archive {
    pub fn open(input: Box<dyn Input>, len: u64) -> Result<Archive, Fault> {
        let zip = ZipArchive::new(input)?;
        let member = |index| Some((zip.name_for_index(index)?.ok()?.strip_suffix(".npy")?.to_owned(), index));
        let members = (0..zip.len()).filter_map(member).collect();
        Ok(Archive { zip, len, members })
    }

    pub fn names(&self) -> Vec<String> {
        self.members.iter().map(|member| member.0.clone()).collect()
    }

    /// Reads the array at this position of [`names`](Self::names).
    pub fn read(&mut self, position: usize) -> Result<Array, Fault> {
        let mut member = self.zip.by_index(self.members[position].1)?;
        let ratio = if member.compression() == CompressionMethod::Stored { 1 } else { MAX_DEFLATE_RATIO };
        let (claimed, packed) = (member.size(), member.compressed_size().min(self.len));
        if claimed > packed.saturating_mul(ratio) {
            return Err(Fault::new(format!(
                "the archive is damaged: it claims {claimed} bytes in the room of {packed}"
            )));
        }
        let array = npy::read(&mut member, claimed)?;
        // Reaching the end is what compares the checksum.
        match member.read(&mut [0])? {
            0 => Ok(array),
            _ => Err(Fault::new("it is longer than the archive says")),
        }
    }
}

/// Writes the arrays uncompressed, as `numpy.savez` does.
pub(super) fn write(file: &mut File, arrays: &[(&str, &Array)]) -> Result<(), Fault> {
    let mut output = Output { file, position: 0, len: 0, outcome: Ok(()) };
    let mut zip = ZipWriter::new(&mut output);
    for (name, array) in arrays {
        let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
        zip.start_file(format!("{name}.npy"), options.large_file(array.as_bytes().len() >= LARGE_MEMBER))?;
        npy::write(&mut zip, array)?;
    }
    zip.finish()?;
    Ok(output.outcome?)
}

/// A file that keeps its first error to itself and then only counts, since a `ZipWriter` that meets an error prints to
/// the host's standard error.
struct Output<'a> {
    file: &'a mut File,
    position: u64,
    len: u64,
    outcome: io::Result<()>,
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.outcome.is_ok() {
            self.outcome = self.file.write_all(bytes);
        }
        self.position += bytes.len() as u64;
        self.len = self.len.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Output<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
            SeekFrom::End(offset) => self.len.saturating_add_signed(offset),
        };
        if self.outcome.is_ok() {
            self.outcome = self.file.seek(SeekFrom::Start(self.position)).map(drop);
        }
        Ok(self.position)
    }
}
