//! The bounded cache of compiled programs.

use crate::compiled::Compiled;
use crate::error::Result;
use crate::program::{Attachment, Program};
use lru::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

/// Constants of more bytes than this are weights, which go with their last user. Fewer are a table or a filter, whose program
/// a host may well parse again for each use.
const MAX_KEPT_CONSTANT_BYTES: usize = 64 << 10;

/// What a compiled program is found by. The settings, such as `fast_math`, are no part of it: they are fixed for the
/// life of a VM, and each VM has its own cache.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    /// A program by its hash, and by its place among unequal ones that have that hash.
    Program(u64, u32),
    /// One reading of an expression, by its serial number.
    Expression(u64),
    /// An operation with its types and layout, packed.
    OneOff(u64),
}

/// Counts from a VM's cache.
///
/// ```
/// let vm = lanevm::Vm::new();
/// for n in [5, 6, 7] {
///     vm.eval("arange(n)", (("n", n),))?;
/// }
/// assert_eq!((vm.cache_stats().misses, vm.cache_stats().hits), (1, 2));
/// # Ok::<(), lanevm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheStats {
    /// Look-ups that found a compiled program.
    pub hits: u64,
    /// Look-ups that had to compile.
    pub misses: u64,
    /// Programs held now.
    pub entries: usize,
    /// Roughly the memory of those that count against [`cache_bytes`](crate::VmBuilder::cache_bytes).
    pub bytes: usize,
    /// Plans that were found in the [cache on disk](crate::VmBuilder::cache_dir), with their machine code. A program has
    /// one plan, and gets more if its launches need them.
    pub disk_hits: u64,
    /// Plans that were sought there, and had to be compiled.
    pub disk_misses: u64,
    /// Those of the misses that were then written. The others found no room, or a folder that cannot be written.
    pub disk_writes: u64,
}

/// The most that a cache holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    pub entries: usize,
    pub bytes: usize,
}

enum Entry {
    Owned(Arc<Compiled>),
    /// Kept by the program that it was compiled from, and by its kernels. Its bytes are theirs, and not the cache's.
    Attached {
        compiled: Weak<Compiled>,
        _attachment: Arc<Attachment>,
    },
}

impl Entry {
    #[inline]
    fn compiled(&self) -> Option<Arc<Compiled>> {
        match self {
            Entry::Owned(compiled) => Some(compiled.clone()),
            Entry::Attached { compiled, .. } => compiled.upgrade(),
        }
    }

    /// What it counts for, unless its last user has gone.
    fn bytes(&self) -> Option<usize> {
        match self {
            Entry::Owned(compiled) => Some(compiled.bytes()),
            Entry::Attached { compiled, .. } => (compiled.strong_count() > 0).then_some(0),
        }
    }
}

struct State {
    entries: LruCache<Key, Entry, FxBuildHasher>,
    stats: CacheStats,
}

/// Its lock is never held while a program is compiled, compared or freed, so a miss does not delay another thread's hit.
pub(crate) struct Cache {
    state: Mutex<State>,
    capacity: Capacity,
    generation: AtomicU64,
}

impl Cache {
    pub fn new(capacity: Capacity) -> Cache {
        let entries = LruCache::unbounded_with_hasher(FxBuildHasher);
        Cache {
            state: Mutex::new(State { entries, stats: CacheStats::default() }),
            capacity,
            generation: AtomicU64::new(0),
        }
    }

    /// It changes with each insertion. Until then nothing is evicted, so a look-up need not be repeated, either for its
    /// result or to mark an entry as used.
    #[inline]
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Relaxed)
    }

    /// The entry for `key`, which `compile` makes on a miss. A hit takes the lock once.
    #[inline]
    pub fn get(&self, key: &Key, compile: impl FnOnce() -> Result<Compiled>) -> Result<Arc<Compiled>> {
        self.find(key).map_or_else(|| Ok(self.insert(*key, compile()?, None)), Ok)
    }

    /// The entry for a program that is equal to `program`. On a miss, `compile` is given the copy that it may hold.
    #[inline]
    pub fn get_program(
        &self,
        program: &Program,
        compile: impl FnOnce(Program) -> Result<Compiled>,
    ) -> Result<Arc<Compiled>> {
        let mut place = 0;
        while let Some(found) = self.find(&Key::Program(program.digest(), place)) {
            if found.program == *program {
                return Ok(found);
            }
            self.state.lock().stats.hits -= 1;
            place += 1;
        }
        let owner = (program.constant_bytes() > MAX_KEPT_CONSTANT_BYTES).then_some(program);
        Ok(self.insert(Key::Program(program.digest(), place), compile(program.detached())?, owner))
    }

    #[inline]
    fn find(&self, key: &Key) -> Option<Arc<Compiled>> {
        let State { entries, stats } = &mut *self.state.lock();
        let found = entries.get(key).and_then(Entry::compiled);
        *if found.is_some() { &mut stats.hits } else { &mut stats.misses } += 1;
        found
    }

    #[cold]
    fn insert(&self, key: Key, compiled: Compiled, owner: Option<&Program>) -> Arc<Compiled> {
        let compiled = Arc::new(compiled);
        let entry = match owner {
            Some(owner) => {
                Entry::Attached { compiled: Arc::downgrade(&compiled), _attachment: owner.attach(compiled.clone()) }
            }
            None => Entry::Owned(compiled.clone()),
        };
        let mut state = self.state.lock();
        self.generation.fetch_add(1, Ordering::Relaxed);
        let replaced = state.entries.put(key, entry);
        let evicted: Vec<_> = self.surplus(&state).iter().map(|key| state.entries.pop(key)).collect();
        // Dropping the last user of some code unmaps it, which is too slow to do under the lock.
        drop(state);
        drop((replaced, evicted));
        compiled
    }

    /// The entries that are dead, or that the more recently used leave no room for. The latest stays whatever its size,
    /// since a loop would otherwise compile it in each pass.
    fn surplus(&self, state: &State) -> Vec<Key> {
        let (mut count, mut total) = (0, 0);
        let mut stays = |bytes: usize| {
            total += bytes;
            let fits = count < self.capacity.entries && (count == 0 || bytes == 0 || total <= self.capacity.bytes);
            count += usize::from(fits);
            fits
        };
        state.entries.iter().filter(|(_, entry)| !entry.bytes().is_some_and(&mut stays)).map(|(&key, _)| key).collect()
    }

    pub fn stats(&self) -> CacheStats {
        let state = self.state.lock();
        let sizes = || state.entries.iter().filter_map(|(_, entry)| entry.bytes());
        CacheStats { entries: sizes().count(), bytes: sizes().sum(), ..state.stats }
    }
}
