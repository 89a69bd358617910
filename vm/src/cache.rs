//! The bounded cache of compiled programs.

use crate::compiled::Compiled;
use crate::error::Result;
use crate::program::Program;
use lru::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// What a compiled program is found by. The settings, such as `fast_math`, are no part of it: they are fixed for the
/// life of a VM, and each VM has its own cache.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    Program(Program),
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
}

struct State {
    entries: LruCache<Key, Arc<Compiled>, FxBuildHasher>,
    stats: CacheStats,
}

pub(crate) struct Cache {
    state: Mutex<State>,
    capacity: usize,
    generation: AtomicU64,
}

impl Cache {
    pub fn new(capacity: usize) -> Cache {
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

    /// A hit takes the lock once. A miss compiles without holding it, so it never delays another thread's hit.
    #[inline]
    pub fn get(&self, key: &Key, compile: impl FnOnce() -> Result<Compiled>) -> Result<Arc<Compiled>> {
        let mut state = self.state.lock();
        if let Some(found) = state.entries.get(key).cloned() {
            state.stats.hits += 1;
            return Ok(found);
        }
        state.stats.misses += 1;
        drop(state);
        Ok(self.insert(key.clone(), compile()?))
    }

    #[cold]
    fn insert(&self, key: Key, compiled: Compiled) -> Arc<Compiled> {
        let compiled = Arc::new(compiled);
        let mut state = self.state.lock();
        self.generation.fetch_add(1, Ordering::Relaxed);
        let replaced = state.entries.put(key, compiled.clone());
        let evicted = (state.entries.len() > self.capacity).then(|| state.entries.pop_lru());
        // Dropping the last user of some code unmaps it, which is too slow to do under the lock.
        drop(state);
        drop((replaced, evicted));
        compiled
    }

    pub fn stats(&self) -> CacheStats {
        let state = self.state.lock();
        CacheStats { entries: state.entries.len(), ..state.stats }
    }
}
