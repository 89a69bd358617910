//! An entry's key, and its content: a plan, and then its machine code.

use super::Request;
use lanevm_isa::{BufferKind, Program, RegisterKind};
use lanevm_native::{Compiler, Executable, Stored};
use lanevm_schedule::{Launch, Plan};
use postcard::ser_flavors::Flavor;
use serde::Serialize;

/// A hash of all that decides an entry's content.
pub(super) struct Key(pub blake3::Hash);

impl Key {
    /// It overwrites `buffer`.
    pub fn new(build: &[u8], compiler: &Compiler, request: &Request, buffer: &mut Vec<u8>) -> Option<Key> {
        let Request { program, launch, threads } = request;
        let mut launch = launch.clone();
        if let Launch::Like(values) = &mut launch {
            // These differ from run to run and decide no loop. A launch tests what a plan assumes, whatever it was made for.
            let varying = values.iter_mut().zip(&program.registers);
            varying
                .filter(|(_, own)| own.kind == RegisterKind::Seed || !own.ty.is_integer())
                .for_each(|own| *own.0 = 0);
        }
        serialise(&(build, compiler.identity(), launch, threads, &***program), buffer).ok()?;
        // The declarations give the length of each table.
        program.buffers.iter().filter_map(|own| own.inspectable()).for_each(|table| buffer.extend_from_slice(table));
        Some(Key(blake3::hash(buffer)))
    }

    /// It matches neither damaged content nor that of another key.
    pub fn checksum(&self, content: &[u8]) -> [u8; blake3::OUT_LEN] {
        blake3::keyed_hash(self.0.as_bytes(), content).into()
    }
}

/// Where `postcard` writes. Its own writer calls `memcpy` for each number, and most numbers take one byte.
struct Sink<'a>(&'a mut Vec<u8>);

impl Flavor for Sink<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

fn serialise(value: &impl Serialize, buffer: &mut Vec<u8>) -> postcard::Result<()> {
    buffer.clear();
    postcard::serialize_with_flavor(value, Sink(buffer))
}

pub(super) fn encode(plan: &Plan, executable: &Executable, content: &mut Vec<u8>) -> postcard::Result<()> {
    let (stored, image) = Stored::new(executable);
    serialise(&(plan, stored), content).map(|()| content.extend_from_slice(&image))
}

/// The plan gets the constants of `program`. `content` must be what [`encode`] gave for the key of that program.
pub(super) unsafe fn decode(content: &mut [u8], program: &Program) -> Option<(Plan, Executable)> {
    let ((mut plan, stored), image) = postcard::take_from_bytes::<(Plan, Stored)>(content).ok()?;
    for (position, buffer) in plan.code.buffers.iter_mut().enumerate() {
        if matches!(buffer.kind, BufferKind::Const(_)) {
            buffer.kind = program.buffers.get(position)?.kind.clone();
        }
    }
    let start = content.len() - image.len();
    // SAFETY: the caller's promise, since a key covers the build and the compiler.
    let executable = unsafe { stored.load(&mut content[start..], &program.name) }.ok()?;
    Some((plan, executable))
}
