//! A file as a buffer to decode from, so that a model is never in memory twice.

use lanevm_isa::stop;
use prost::bytes::Buf;
use std::fs::File;
use std::io::{self, Read};

const WINDOW_BYTES: usize = 1 << 14;
const BYTES_PER_POLL: usize = 1 << 22;

/// [`Buf`] cannot fail, so after an error it gives zeros, and [`finish`](Self::finish) reports the error.
pub(super) struct Stream {
    file: File,
    /// The bytes of the file beyond the window.
    unread: usize,
    window: Vec<u8>,
    position: usize,
    failure: Option<io::Error>,
}

impl Stream {
    pub fn new(file: File, length: usize) -> Stream {
        let mut stream = Stream { file, unread: length, window: Vec::new(), position: 0, failure: None };
        stream.advance(0);
        stream
    }

    pub fn finish(self) -> io::Result<()> {
        self.failure.map_or(Ok(()), Err)
    }

    fn read(&mut self, bytes: &mut [u8]) {
        self.unread -= bytes.len();
        let mut read = |part| stop::check().map_err(io::Error::other).and_then(|()| self.file.read_exact(part));
        if self.failure.is_none() {
            self.failure = bytes.chunks_mut(BYTES_PER_POLL).try_for_each(&mut read).err();
        }
        // A tensor's bytes are not decoded, and may be many.
        if self.failure.is_some() && bytes.len() <= WINDOW_BYTES {
            bytes.fill(0);
        }
    }
}

impl Buf for Stream {
    fn remaining(&self) -> usize {
        self.unread + self.chunk().len()
    }

    fn chunk(&self) -> &[u8] {
        &self.window[self.position..]
    }

    fn advance(&mut self, count: usize) {
        self.position += count;
        while self.position >= self.window.len() && self.unread > 0 {
            let mut window = std::mem::take(&mut self.window);
            self.position -= window.len();
            window.resize(self.unread.min(WINDOW_BYTES), 0);
            self.read(&mut window);
            self.window = window;
        }
    }

    fn copy_to_slice(&mut self, bytes: &mut [u8]) {
        let (near, far) = bytes.split_at_mut(bytes.len().min(self.chunk().len()));
        near.copy_from_slice(&self.chunk()[..near.len()]);
        self.read(far);
        self.advance(near.len());
    }
}
