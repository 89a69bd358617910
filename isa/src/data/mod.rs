//! The elements of a `.const` buffer, which may be a model's weights.
//!
//! A model outlives its compilation, but its weights should not be held twice. So until someone borrows its bytes, a
//! [`Data`] may give them up for a rearranged copy, from which it can make them again.

mod block;

use crate::{Scalar, Type};
use block::Block;
use rustc_hash::FxHasher;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

/// The words that a hash looks at, evenly spread. Programs are hashed often, and weights run to gigabytes.
const HASHED_WORDS: usize = 64;

/// Small tables, such as masks, may differ in one element only.
const WHOLLY_HASHED_BYTES: usize = 1 << 16;

/// Reads the first slice to fill the second.
type Restore = Arc<dyn Fn(&[u8], &mut [u8]) + Send + Sync>;

/// Where the bytes come from.
#[derive(Clone)]
enum Source {
    Held(Arc<Block>),
    Repeated(Scalar),
    Rearranged { order: Vec<i64>, copy: Data, restore: Restore },
}

struct Shared {
    len: usize,
    hash: u64,
    source: Mutex<Source>,
    /// Once the bytes have been borrowed, they stay.
    lent: OnceLock<Arc<Block>>,
}

/// Little-endian bytes that start on a cache line. They are immutable and shared.
#[derive(Clone)]
pub struct Data(Arc<Shared>);

/// `word` gives the 8 bytes from a position on, with zeros beyond the end.
fn hash(len: usize, word: impl Fn(usize) -> u64) -> u64 {
    let mut hasher = FxHasher::with_seed(len);
    let spacing = if len <= WHOLLY_HASHED_BYTES { 1 } else { (len / 8 / HASHED_WORDS) | 1 };
    (0..len).step_by(8 * spacing).for_each(|start| hasher.write_u64(word(start)));
    hasher.finish()
}

fn repeat(value: Scalar, bytes: &mut [u8]) {
    let mut filled = value.ty().bytes().min(bytes.len());
    bytes[..filled].copy_from_slice(&value.bits().to_le_bytes()[..filled]);
    while filled < bytes.len() {
        bytes.copy_within(..filled.min(bytes.len() - filled), filled);
        filled *= 2;
    }
}

impl Data {
    fn new(len: usize, hash: u64, source: Source) -> Data {
        Data(Arc::new(Shared { len, hash, source: Mutex::new(source), lent: OnceLock::new() }))
    }

    /// `len` bytes, which are zero until `fill` writes them.
    pub fn build(len: usize, fill: impl FnOnce(&mut [u8])) -> Data {
        let block = Block::build(len, fill);
        let word = |start: usize| Scalar::from_le_bytes(Type::U64, &block.bytes()[start..len.min(start + 8)]).bits();
        Data::new(len, hash(len, word), Source::Held(Arc::new(block)))
    }

    /// A copy of `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Data {
        Data::build(bytes.len(), |own| own.copy_from_slice(bytes))
    }

    /// `len` bytes of `value` over and over, which take no memory until they are needed.
    pub fn repeated(value: Scalar, len: usize) -> Data {
        let mut pattern = [0; 8];
        repeat(value, &mut pattern);
        let word = |start: usize| Scalar::from_le_bytes(Type::U64, &pattern[..(len - start).min(8)]).bits();
        Data::new(len, hash(len, word), Source::Repeated(value))
    }

    /// The number of bytes.
    pub fn size(&self) -> usize {
        self.0.len
    }

    /// The element at `position`, where all have the type `ty`.
    pub fn element(&self, ty: Type, position: usize) -> Scalar {
        Scalar::from_le_bytes(ty, &self.bytes()[position * ty.bytes()..][..ty.bytes()])
    }

    /// The bytes, which from now on stay where they are.
    pub fn bytes(&self) -> &[u8] {
        self.0.lent.get_or_init(|| self.block()).bytes()
    }

    /// Looks at the bytes, without making them stay.
    pub fn read<R>(&self, look: impl FnOnce(&[u8]) -> R) -> R {
        look(self.block().bytes())
    }

    /// The copy that `arrange` makes, which may take the place of these bytes: `restore` fills them in from it. An equal
    /// `order` stands for an equal arrangement, and may give the same copy.
    pub fn rearranged(
        &self,
        order: Vec<i64>,
        arrange: impl FnOnce(&[u8]) -> Data,
        restore: impl Fn(&[u8], &mut [u8]) + Send + Sync + 'static,
    ) -> Data {
        if let Source::Rearranged { order: known, copy, .. } = &*self.source()
            && *known == order
        {
            return copy.clone();
        }
        let copy = self.read(arrange);
        let mut source = self.source();
        // An arrangement that was told to stop may be unfinished.
        if crate::stop::check().is_ok() && self.0.lent.get().is_none() && !matches!(*source, Source::Rearranged { .. })
        {
            *source = Source::Rearranged { order, copy: copy.clone(), restore: Arc::new(restore) };
        }
        copy
    }

    fn source(&self) -> MutexGuard<'_, Source> {
        self.0.source.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn block(&self) -> Arc<Block> {
        let source = self.0.lent.get().map_or_else(|| self.source().clone(), |block| Source::Held(block.clone()));
        match source {
            Source::Held(block) => block,
            Source::Repeated(value) => Arc::new(Block::build(self.size(), |bytes| repeat(value, bytes))),
            Source::Rearranged { copy, restore, .. } => {
                Arc::new(Block::build(self.size(), |bytes| copy.read(|copy| restore(copy, bytes))))
            }
        }
    }
}

impl PartialEq for Data {
    fn eq(&self, other: &Data) -> bool {
        let is_alike = (self.0.len, self.0.hash) == (other.0.len, other.0.hash);
        Arc::ptr_eq(&self.0, &other.0) || (is_alike && self.read(|own| other.read(|others| own == others)))
    }
}

impl Eq for Data {}

impl Hash for Data {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Data({} bytes)", self.size())
    }
}
