//! NumPy's `.npz` format: a zip archive of `.npy` files, stored or deflated.

use super::format::{Format, Named, Opened};
use super::reader::Content;
use super::stream::{Input, Metered, Stream};
use super::{Fault, MAX_DEFLATE_RATIO, Options, npy};
use crate::data::Array;
use lanevm_isa::DType;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

pub(super) const FORMAT: Format = Format {
    extension: "npz",
    is_marked: |start| start.starts_with(b"PK\x03\x04") || start.starts_with(b"PK\x05\x06"),
    open: |input, _, _| Archive::open(input),
    check: npy::check_types,
    write,
    holds_complex: true,
    holds_metadata: false,
};

/// Members that give away a zip archive of another kind, each with its refusal.
const FOREIGN: [(&str, &str); 3] = [
    ("[Content_Types].xml", "it is a spreadsheet or another Office document; save it as CSV"),
    ("content.xml", "it is a spreadsheet or another OpenDocument file; save it as CSV"),
    ("/data.pkl", "it is a pickle of PyTorch's; save it as .safetensors"),
];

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

struct Archive {
    zip: ZipArchive<Box<dyn Stream>>,
    len: u64,
    /// Each array's name and its place in the archive. Other members are no arrays.
    members: Vec<(String, usize)>,
}

impl Content for Archive {
    fn names(&self) -> Vec<String> {
        self.members.iter().map(|member| member.0.clone()).collect()
    }

    fn read(&mut self, part: Option<usize>, _: Option<DType>, options: &Options) -> Result<Array, Fault> {
        let position = part.unwrap_or_default();
        self.member(position, options).map_err(|fault| fault.in_array(&self.members[position].0))
    }
}

impl Archive {
    fn open(Input { stream, len }: Input) -> Opened {
        let zip = ZipArchive::new(stream)?;
        let names = || (0..zip.len()).filter_map(|index| Some((zip.name_for_index(index)?.ok()?, index)));
        let members: Vec<_> =
            names().filter_map(|(name, index)| Some((name.strip_suffix(".npy")?.into(), index))).collect();
        let foreign =
            FOREIGN.iter().find(|(mark, _)| members.is_empty() && names().any(|(name, _)| name.ends_with(mark)));
        match foreign {
            Some((_, refusal)) => Err(Fault::unsupported(*refusal)),
            None => Ok(Box::new(Archive { zip, len, members })),
        }
    }

    fn member(&mut self, position: usize, options: &Options) -> Result<Array, Fault> {
        let mut member = self.zip.by_index(self.members[position].1)?;
        let ratio = if member.compression() == CompressionMethod::Stored { 1 } else { MAX_DEFLATE_RATIO };
        let (claimed, packed) = (member.size(), member.compressed_size().min(self.len));
        if claimed > packed.saturating_mul(ratio) {
            return Err(Fault::new(format!(
                "the archive is damaged: it claims {claimed} bytes in the room of {packed}"
            )));
        }
        let array = npy::read(&mut member, claimed, options)?;
        // Reaching the end is what compares the checksum.
        match member.read(&mut [0])? {
            0 => Ok(array),
            _ => Err(Fault::new("it is longer than the archive says")),
        }
    }
}

/// Writes the arrays uncompressed, as `numpy.savez` does.
fn write(file: &mut File, arrays: &Named, options: &Options) -> Result<(), Fault> {
    let is_stream = super::atomic::is_stream(file);
    let mut output = Output { file: Metered::writing(file, arrays, options), position: 0, len: 0, outcome: Ok(()) };
    // In a stream, a member's length and checksum follow it. Not every reader takes that, so a file has them before it.
    if is_stream {
        fill(ZipWriter::new_stream(&mut output), arrays)?
    } else {
        fill(ZipWriter::new(&mut output), arrays)?
    }
    Ok(output.outcome?)
}

fn fill(mut zip: ZipWriter<impl Write + Seek>, arrays: &Named) -> Result<(), Fault> {
    for (name, array) in arrays {
        let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
        zip.start_file(format!("{name}.npy"), options.large_file(array.as_bytes().len() >= LARGE_MEMBER))?;
        npy::write(&mut zip, array)?;
    }
    zip.finish()?;
    Ok(())
}

/// A file that keeps its first error to itself and then only counts, since a `ZipWriter` that meets an error prints to
/// the host's standard error.
struct Output<'a> {
    file: Metered<&'a mut File>,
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
