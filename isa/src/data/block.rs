//! Aligned memory for constants.

use memmap2::MmapMut;
use std::ops::{Deref, DerefMut, Range};

/// A cache line, so that no vector load straddles two.
const LINE: usize = 64;

/// Data of this size gets pages of its own, which go back to the system with it. An allocator would keep them for as long
/// as any neighbour lives.
const MAPPED: usize = 64 << 10;

/// Data of this size asks for huge pages: streaming it would otherwise wait on the TLB.
const HUGE_PAGE: usize = 2 << 20;

/// Mapped data may grow by one part in this many, as a matrix does that is padded. The room costs only addresses.
const PARTS_PER_SPARE: usize = 8;

enum Memory {
    Heap(Vec<u8>),
    Mapped(MmapMut),
}

impl Memory {
    /// Zeros, and the alignment for which they have room to spare.
    fn zeroed(len: usize) -> (Memory, usize) {
        let alignment = if len >= HUGE_PAGE { HUGE_PAGE } else { LINE };
        let room = len + (len / PARTS_PER_SPARE).min(HUGE_PAGE) + alignment - LINE;
        let Some(map) = (len >= MAPPED).then(|| MmapMut::map_anon(room).ok()).flatten() else {
            return (Memory::Heap(vec![0; len + LINE]), LINE);
        };
        // Only whole pages are huge, so that a last few bytes do not hold one. The small pages after them come in one call,
        // which takes a third less than a fault for each. A refusal costs nothing but speed.
        #[cfg(target_os = "linux")]
        {
            let (start, huge) = (map.as_ptr().align_offset(alignment), len & !(HUGE_PAGE - 1));
            let parts = [(memmap2::Advice::HugePage, 0..huge), (memmap2::Advice::PopulateWrite, huge..len)];
            for (advice, part) in parts.into_iter().filter(|(_, part)| !part.is_empty()) {
                _ = map.advise_range(advice, start + part.start, part.len());
            }
        }
        (Memory::Mapped(map), alignment)
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Memory::Heap(bytes) => bytes,
            Memory::Mapped(map) => map,
        }
    }
}

/// Bytes that start on a cache line.
pub struct Block(Memory, Range<usize>);

impl Block {
    /// `len` zeros, which are about to be overwritten.
    pub fn zeroed(len: usize) -> Block {
        let (memory, alignment) = Memory::zeroed(len);
        let start = memory.bytes().as_ptr().addr().wrapping_neg() % alignment;
        Block(memory, start..start + len)
    }

    /// `len` bytes, which are zero until `fill` writes them.
    pub(super) fn build(len: usize, fill: impl FnOnce(&mut [u8])) -> Block {
        let mut block = Block::zeroed(len);
        fill(&mut block);
        block
    }

    /// Lengthens it to `len` bytes where it lies, and says whether there was room.
    pub(super) fn grow(&mut self, len: usize) -> bool {
        let has_room = (self.len()..=self.0.bytes().len() - self.1.start).contains(&len);
        if has_room {
            self.1.end = self.1.start + len;
        }
        has_room
    }
}

impl Default for Block {
    fn default() -> Block {
        Block(Memory::Heap(Vec::new()), 0..0)
    }
}

impl Deref for Block {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0.bytes()[self.1.clone()]
    }
}

impl DerefMut for Block {
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.0 {
            Memory::Heap(bytes) => &mut bytes[self.1.clone()],
            Memory::Mapped(map) => &mut map[self.1.clone()],
        }
    }
}
