//! Which of an expression's kernels serves which sizes.

use crate::cache::Capacity;
use lanevm_graph::{Assumptions, Given};
use lanevm_isa::DType;
use lru::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use std::collections::VecDeque;

/// The most specialisations of one expression that are remembered. A look-up tries each.
const MAX_SPECIALISATIONS: usize = 64;

/// An expression, and the name, type and rank of each argument that it mentions. A weak number has no rank.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Use {
    pub source: String,
    pub arguments: Vec<(String, DType, Option<usize>)>,
}

/// The forms that expressions have taken for different sizes. Each has a kernel in the cache, or had one.
pub(crate) struct Specialisations {
    state: Mutex<State>,
    capacity: Capacity,
}

struct State {
    /// What each specialisation assumes and its serial number, the latest first.
    known: LruCache<Use, VecDeque<(Assumptions, u64)>, FxBuildHasher>,
    serial: u64,
    /// The length of all the expressions.
    text_bytes: usize,
}

impl Specialisations {
    pub fn new(capacity: Capacity) -> Specialisations {
        Specialisations {
            state: Mutex::new(State {
                known: LruCache::unbounded_with_hasher(FxBuildHasher),
                serial: 0,
                text_bytes: 0,
            }),
            capacity,
        }
    }

    pub fn find(&self, key: &Use, given: &[Given]) -> Option<u64> {
        let mut state = self.state.lock();
        state.known.get(key)?.iter().find(|(assumptions, _)| assumptions.hold(given)).map(|&(_, serial)| serial)
    }

    pub fn insert(&self, key: Use, assumptions: Assumptions) -> u64 {
        let State { known, serial, text_bytes } = &mut *self.state.lock();
        *serial += 1;
        *text_bytes += if known.contains(&key) { 0 } else { key.source.len() };
        let specialisations = known.get_or_insert_mut(key, VecDeque::new);
        specialisations.truncate(MAX_SPECIALISATIONS - 1);
        specialisations.push_front((assumptions, *serial));
        while known.len() > self.capacity.entries || (known.len() > 1 && *text_bytes > self.capacity.bytes) {
            *text_bytes -= known.pop_lru().map_or(0, |(oldest, _)| oldest.source.len());
        }
        *serial
    }
}
