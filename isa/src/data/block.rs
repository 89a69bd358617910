//! Aligned memory for constants.

use memmap2::MmapMut;
use std::ops::Range;

/// A cache line, so that no vector load straddles two.
const LINE: usize = 64;

/// Data of this size gets pages of its own, which go back to the system with it. An allocator would keep them for as long
/// as any neighbour lives.
const MAPPED: usize = 64 << 10;

/// Data of this size asks for huge pages: streaming it would otherwise wait on the TLB.
const HUGE_PAGE: usize = 2 << 20;

enum Memory {
    Heap(Vec<u8>),
    Mapped(MmapMut),
}

impl Memory {
    /// Zeros, and the alignment for which they have room to spare.
    fn zeroed(len: usize) -> (Memory, usize) {
        let alignment = if len >= HUGE_PAGE { HUGE_PAGE } else { LINE };
        let Some(map) = (len >= MAPPED).then(|| MmapMut::map_anon(len + alignment - LINE).ok()).flatten() else {
            return (Memory::Heap(vec![0; len + LINE]), LINE);
        };
        // Only whole pages, so that a last few bytes do not hold a huge one. A refusal costs nothing but speed.
        #[cfg(target_os = "linux")]
        if len >= HUGE_PAGE {
            let start = map.as_ptr().align_offset(HUGE_PAGE);
            _ = map.advise_range(memmap2::Advice::HugePage, start, len & !(HUGE_PAGE - 1));
        }
        (Memory::Mapped(map), alignment)
    }
}

/// Bytes that start on a cache line.
pub(super) struct Block(Memory, Range<usize>);

impl Block {
    /// `len` bytes, which are zero until `fill` writes them.
    pub fn build(len: usize, fill: impl FnOnce(&mut [u8])) -> Block {
        let (mut memory, alignment) = Memory::zeroed(len);
        let all = match &mut memory {
            Memory::Heap(bytes) => &mut bytes[..],
            Memory::Mapped(map) => &mut map[..],
        };
        let start = all.as_ptr().addr().wrapping_neg() % alignment;
        fill(&mut all[start..start + len]);
        Block(memory, start..start + len)
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.0 {
            Memory::Heap(bytes) => &bytes[self.1.clone()],
            Memory::Mapped(map) => &map[self.1.clone()],
        }
    }
}
