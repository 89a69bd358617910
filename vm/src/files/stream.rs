//! Files as streams that have a length, and that report how far they have come.

use super::{Fault, Options};
use crate::data::Array;
use crate::limits::Limit;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom, Write};
use std::path::Path;

/// The most bytes between two reports: a few milliseconds of a fast disk.
const STEP: usize = 8 << 20;

/// Enough of a file's start to tell its format.
const START_BYTES: u64 = 16;

pub(super) trait Stream: io::BufRead + Seek + Send + Sync {}

impl<T: io::BufRead + Seek + Send + Sync> Stream for T {}

/// A file that is open for reading, at its start.
pub(super) struct Input {
    pub stream: Box<dyn Stream>,
    pub len: u64,
}

/// A file of which only the start has been read, so that an endless stream in no known format is refused at once.
pub(super) struct Peeked {
    file: File,
    pub start: Vec<u8>,
}

impl Peeked {
    pub fn open(path: &Path) -> Result<Peeked, Fault> {
        if path.is_dir() {
            return Err(Fault::new("it is a directory"));
        }
        let (file, mut start) = (File::open(path)?, Vec::new());
        (&file).take(START_BYTES).read_to_end(&mut start)?;
        if start.is_empty() { Err(Fault::new("it is empty")) } else { Ok(Peeked { file, start }) }
    }

    pub fn into_input(self, options: &Options) -> Result<Input, Fault> {
        let Peeked { mut file, mut start } = self;
        let metadata = file.metadata()?;
        if metadata.is_file() {
            file.rewind()?;
            let metered = Metered { file, done: 0, total: metadata.len() as usize, options: options.clone() };
            return Ok(Input { stream: Box::new(BufReader::new(metered)), len: metadata.len() });
        }
        // A pipe has no length to hold a header's claims against, and cannot seek.
        file.take((options.limits.get(Limit::FileSize) as u64).saturating_add(1)).read_to_end(&mut start)?;
        options.allow("it", start.len())?;
        Ok(Input { len: start.len() as u64, stream: Box::new(Cursor::new(start)) })
    }
}

impl Input {
    pub fn into_bytes(mut self, options: &Options) -> Result<Vec<u8>, Fault> {
        options.allow("it", self.len as usize)?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(self.len as usize)?;
        self.stream.read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// A file that reports how much of `total` has passed.
pub(super) struct Metered<F> {
    file: F,
    done: usize,
    total: usize,
    options: Options,
}

impl<'a> Metered<&'a mut File> {
    /// For a format that holds the bytes of `arrays` as they are.
    pub fn writing(file: &'a mut File, arrays: &[(&str, &Array)], options: &Options) -> Self {
        let total = arrays.iter().map(|(_, array)| array.as_bytes().len()).sum();
        Metered { file, done: 0, total, options: options.clone() }
    }
}

impl<F> Metered<F> {
    fn pass(&mut self, count: usize) -> usize {
        self.done += count;
        if self.done / STEP > (self.done - count) / STEP {
            self.options.report(self.done, self.total);
        }
        count
    }
}

impl<F: Read> Read for Metered<F> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let most = bytes.len().min(STEP);
        self.file.read(&mut bytes[..most]).map(|count| self.pass(count))
    }
}

impl<F: Write> Write for Metered<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(&bytes[..bytes.len().min(STEP)]).map(|count| self.pass(count))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl<F: Seek> Seek for Metered<F> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to).inspect(|&position| self.done = position as usize)
    }
}
