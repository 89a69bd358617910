//! The elements of a `.const` buffer, which may be a model's weights.

use crate::{Scalar, Type};
use memmap2::MmapMut;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

/// A cache line, so that no vector load straddles two.
const LINE: usize = 64;

/// Data of this size gets pages of its own, and asks for huge ones: streaming it would otherwise wait on the TLB.
const HUGE_PAGE: usize = 2 << 20;

/// The words that a hash looks at, evenly spread. Programs are hashed often, and weights run to gigabytes.
const HASHED_WORDS: usize = 64;

enum Memory {
    Heap(Vec<u8>),
    Mapped(MmapMut),
}

impl Memory {
    /// Zeros, and the alignment for which they have room to spare.
    fn zeroed(len: usize) -> (Memory, usize) {
        let Some(map) = (len >= HUGE_PAGE).then(|| MmapMut::map_anon(len + HUGE_PAGE).ok()).flatten() else {
            return (Memory::Heap(vec![0; len + LINE]), LINE);
        };
        // Only whole pages, so that a last few bytes do not hold a huge one. A refusal costs nothing but speed.
        #[cfg(target_os = "linux")]
        let _ =
            map.advise_range(memmap2::Advice::HugePage, map.as_ptr().align_offset(HUGE_PAGE), len & !(HUGE_PAGE - 1));
        (Memory::Mapped(map), HUGE_PAGE)
    }
}

/// Little-endian bytes that start on a cache line. They are immutable and shared.
#[derive(Clone)]
pub struct Data(Arc<(Memory, Range<usize>)>);

impl Data {
    /// `len` bytes, which are zero until `fill` writes them.
    pub fn build(len: usize, fill: impl FnOnce(&mut [u8])) -> Data {
        let (mut memory, alignment) = Memory::zeroed(len);
        let all = match &mut memory {
            Memory::Heap(bytes) => &mut bytes[..],
            Memory::Mapped(map) => &mut map[..],
        };
        let start = all.as_ptr().addr().wrapping_neg() % alignment;
        fill(&mut all[start..start + len]);
        Data(Arc::new((memory, start..start + len)))
    }

    /// A copy of `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Data {
        Data::build(bytes.len(), |own| own.copy_from_slice(bytes))
    }

    /// The element at `position`, where all have the type `ty`.
    pub fn element(&self, ty: Type, position: usize) -> Scalar {
        let bytes = &self.bytes()[position * ty.bytes()..][..ty.bytes()];
        Scalar::from_bits(ty, bytes.iter().rev().fold(0, |word, &byte| (word << 8) | u64::from(byte)))
    }

    /// The bytes.
    pub fn bytes(&self) -> &[u8] {
        match &*self.0 {
            (Memory::Heap(bytes), used) => &bytes[used.clone()],
            (Memory::Mapped(map), used) => &map[used.clone()],
        }
    }
}

impl PartialEq for Data {
    fn eq(&self, other: &Data) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.bytes() == other.bytes()
    }
}

impl Eq for Data {}

impl Hash for Data {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let words = self.bytes().chunks(8);
        state.write_usize(self.bytes().len());
        words.clone().step_by((words.len() / HASHED_WORDS) | 1).for_each(|word| state.write(word));
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Data({} bytes)", self.bytes().len())
    }
}
