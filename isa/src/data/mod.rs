//! The elements of a `.const` buffer, which may be a model's weights.
//!
//! A model outlives its compilation, but its weights should not be held twice. So until someone borrows its bytes, a
//! [`Data`] may give them up for a rearranged copy, from which it can make them again. That copy may overwrite them.

mod block;

pub use block::Block;

use crate::{Scalar, Type};
use rustc_hash::FxHasher;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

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

/// What an arrangement of some bytes is made from.
#[derive(Clone, Copy)]
pub enum Original<'a> {
    /// These bytes. The arrangement starts as zeros.
    Bytes(&'a [u8]),
    /// This value over and over. The arrangement starts as zeros.
    Repeated(Scalar),
    /// The bytes that the arrangement starts with. It has to be finished, even if it is told to stop.
    InPlace,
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

impl Data {
    fn new(len: usize, hash: u64, source: Source) -> Data {
        Data(Arc::new(Shared { len, hash, source: Mutex::new(source), lent: OnceLock::new() }))
    }

    /// `len` bytes, which are zero until `fill` writes them.
    pub fn build(len: usize, fill: impl FnOnce(&mut [u8])) -> Data {
        Data::holding(Block::build(len, fill))
    }

    fn holding(block: Block) -> Data {
        let (bytes, len) = (&*block, block.len());
        let word = |start: usize| Scalar::from_le_bytes(Type::U64, &bytes[start..len.min(start + 8)]).bits();
        Data::new(len, hash(len, word), Source::Held(Arc::new(block)))
    }

    /// A copy of `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Data {
        Data::build(bytes.len(), |own| own.copy_from_slice(bytes))
    }

    /// `len` bytes of `value` over and over, which take no memory until they are needed.
    pub fn repeated(value: Scalar, len: usize) -> Data {
        let mut pattern = [0; 8];
        value.fill(&mut pattern);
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
        self.0.lent.get_or_init(|| self.block())
    }

    /// Looks at the bytes, without making them stay.
    pub fn read<R>(&self, look: impl FnOnce(&[u8]) -> R) -> R {
        look(&self.block())
    }

    /// The `len` bytes that `arrange` makes from these, which stay as they are.
    pub fn arranged(&self, len: usize, arrange: impl FnOnce(Original, &mut [u8])) -> Data {
        match self.repeated_value() {
            Some(value) => Data::build(len, |copy| arrange(Original::Repeated(value), copy)),
            None => self.read(|bytes| Data::build(len, |copy| arrange(Original::Bytes(bytes), copy))),
        }
    }

    /// The same, but the copy may take the place of these bytes, and even their memory if it `may_overwrite` them: `restore`
    /// fills them in from it. An equal `order` stands for an equal arrangement, and may give the same copy.
    pub fn rearranged(
        &self,
        order: Vec<i64>,
        len: usize,
        may_overwrite: bool,
        arrange: impl FnOnce(Original, &mut [u8]),
        restore: impl Fn(&[u8], &mut [u8]) + Send + Sync + 'static,
    ) -> Data {
        let mut source = self.source();
        if let Source::Rearranged { order: known, copy, .. } = &*source
            && *known == order
        {
            return copy.clone();
        }
        // Whoever reads or has borrowed the bytes holds their block too, and the lock keeps out anyone else.
        let copy = if let Source::Held(block) = &mut *source
            && let Some(block) = Arc::get_mut(block)
            && may_overwrite
            && block.grow(len)
        {
            arrange(Original::InPlace, block);
            Data::holding(std::mem::take(block))
        } else {
            drop(source);
            let copy = self.arranged(len, arrange);
            source = self.source();
            // An arrangement that was told to stop may be unfinished.
            if crate::stop::check().is_err()
                || self.0.lent.get().is_some()
                || matches!(*source, Source::Rearranged { .. })
            {
                return copy;
            }
            copy
        };
        *source = Source::Rearranged { order, copy: copy.clone(), restore: Arc::new(restore) };
        copy
    }

    fn repeated_value(&self) -> Option<Scalar> {
        if let Source::Repeated(value) = *self.source() { Some(value) } else { None }
    }

    fn source(&self) -> MutexGuard<'_, Source> {
        self.0.source.lock().expect("no arrangement has failed halfway through the bytes")
    }

    fn block(&self) -> Arc<Block> {
        let source = self.0.lent.get().map_or_else(|| self.source().clone(), |block| Source::Held(block.clone()));
        match source {
            Source::Held(block) => block,
            Source::Repeated(value) => Arc::new(Block::build(self.size(), |bytes| value.fill(bytes))),
            Source::Rearranged { copy, restore, .. } => {
                Arc::new(Block::build(self.size(), |bytes| copy.read(|copy| restore(copy, bytes))))
            }
        }
    }
}

impl PartialEq for Data {
    fn eq(&self, other: &Data) -> bool {
        let is_alike = (self.0.len, self.0.hash) == (other.0.len, other.0.hash);
        let repeat_alike = || self.repeated_value().is_some_and(|value| other.repeated_value() == Some(value));
        Arc::ptr_eq(&self.0, &other.0)
            || (is_alike && (repeat_alike() || self.read(|own| other.read(|others| own == others))))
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
