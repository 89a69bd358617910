//! Chooses among the kernels that an expression, a function or a model has been compiled to for different arguments.

use crate::cache::Capacity;
use crate::error::Result;
use lanevm_graph::{Assumptions, Form, Given, Layout};
use lanevm_isa::DType;
use lru::LruCache;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::collections::VecDeque;

/// The specialisations of some sources. Each is an `A`, which tells what arguments it serves, and a `K`, which leads to
/// its kernel.
pub(crate) struct Specialisations<A, K> {
    state: Mutex<State<A, K>>,
    /// For the sources and their text.
    capacity: Capacity,
    /// The most specialisations of one source that are remembered. A look-up tries each.
    most: usize,
}

struct State<A, K> {
    /// Those of each source, the most recently used first.
    known: LruCache<Box<str>, VecDeque<(A, K)>, FxBuildHasher>,
    /// The length of all the sources.
    text_bytes: usize,
}

impl<A, K: Clone> Specialisations<A, K> {
    pub fn new(capacity: Capacity, most: usize) -> Self {
        let state = Mutex::new(State { known: LruCache::unbounded_with_hasher(FxBuildHasher), text_bytes: 0 });
        Specialisations { state, capacity, most }
    }

    /// The specialisation of `source` that `serves` the present arguments, or else the one that `specialise` makes for them.
    #[inline]
    pub fn choose(
        &self,
        source: &str,
        serves: impl Fn(&A) -> bool,
        specialise: impl FnOnce() -> Result<(A, K)>,
    ) -> Result<K> {
        self.find(source, serves).map_or_else(|| Ok(self.insert(source, specialise()?)), Ok)
    }

    #[inline]
    fn find(&self, source: &str, serves: impl Fn(&A) -> bool) -> Option<K> {
        let mut state = self.state.lock();
        let known = state.known.get_mut(source)?;
        let position = known.iter().position(|(assumed, _)| serves(assumed))?;
        (0..position).rev().for_each(|before| known.swap(before, before + 1));
        Some(known[0].1.clone())
    }

    #[cold]
    fn insert(&self, source: &str, (assumed, kernel): (A, K)) -> K {
        let mut state = self.state.lock();
        let State { known, text_bytes } = &mut *state;
        *text_bytes += if known.contains(source) { 0 } else { source.len() };
        let own = known.get_or_insert_mut(source.into(), VecDeque::new);
        own.push_front((assumed, kernel.clone()));
        let forgotten = own.split_off(self.most.min(own.len()));
        while known.len() > self.capacity.entries || (known.len() > 1 && *text_bytes > self.capacity.bytes) {
            *text_bytes -= known.pop_lru().map_or(0, |(oldest, _)| oldest.len());
        }
        // Dropping a program may free its weights, which is too slow to do under the lock.
        drop(state);
        drop(forgotten);
        kernel
    }
}

/// The most specialisations of one expression, or of the functions of one file, that are remembered.
pub(crate) const MAX_USES: usize = 256;

/// The arguments that one specialisation of an expression or a function serves.
pub(crate) struct Use {
    /// The name of the function's file, and its own.
    function: Option<[String; 2]>,
    /// An argument that has none of these names is ignored, if it [may be](may_be_ignored).
    names: FxHashSet<String>,
    /// The name, type, rank and layout of each of the others.
    arguments: Vec<(String, DType, Rank, Option<Layout>)>,
    assumptions: Assumptions,
}

/// Tells arrays of each rank apart, and those from weak numbers.
#[derive(PartialEq)]
enum Rank {
    Weak,
    Element,
    Array(usize),
}

impl Rank {
    fn of(given: &Given) -> Rank {
        match given.form {
            Form::Number(_) | Form::Complex => Rank::Weak,
            Form::Element(_) => Rank::Element,
            Form::Array(shape) => Rank::Array(shape.len()),
        }
    }
}

/// An expression ignores any argument that it does not name, and a function only one that may receive a result.
pub(crate) fn may_be_ignored(function: Option<[&str; 2]>, given: &Given) -> bool {
    function.is_none()
        || given.name.strip_prefix("out").is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))
}

impl Use {
    /// `arguments` are those that have one of the `names`, and `assumptions` are about them.
    pub fn new(
        function: Option<[&str; 2]>,
        names: FxHashSet<String>,
        arguments: &[Given],
        assumptions: Assumptions,
    ) -> Use {
        let describe = |given: &Given| (given.name.into(), given.dtype, Rank::of(given), given.layout.clone());
        Use {
            function: function.map(|names| names.map(String::from)),
            names,
            arguments: arguments.iter().map(describe).collect(),
            assumptions,
        }
    }

    pub fn serves(&self, function: Option<[&str; 2]>, all: &[Given]) -> bool {
        let are_alike = |given: &[Given]| {
            let is_alike = |(given, (name, dtype, rank, layout)): (&Given, &(String, _, _, _))| {
                given.dtype == *dtype && Rank::of(given) == *rank && given.name == name && given.layout == *layout
            };
            given.len() == self.arguments.len() && given.iter().zip(&self.arguments).all(is_alike)
        };
        let suit = |given: &[Given]| are_alike(given) && self.assumptions.hold(given);
        let without_ignored = || {
            let used = all.iter().filter(|given| self.names.contains(given.name) || !may_be_ignored(function, given));
            suit(&used.cloned().collect::<smallvec::SmallVec<[Given; 8]>>())
        };
        self.function.as_ref().map(|[file, name]| [&**file, &**name]) == function
            && if all.len() > self.arguments.len() { without_ignored() } else { suit(all) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_is_forgotten() {
        let (known, made) = (Specialisations::new(Capacity { entries: 1, bytes: 100 }, 2), std::cell::Cell::new(0));
        let choose = |source, size: u32| {
            known.choose(source, |&own| own == size, || Ok((size, made.replace(made.get() + 1)))).unwrap()
        };
        assert_eq!([10, 20, 10, 30, 10, 20].map(|size| choose("a", size)), [0, 1, 0, 2, 0, 3]);
        assert_eq!([choose("b", 20), choose("a", 20)], [4, 5]);
    }
}
