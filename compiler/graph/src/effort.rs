//! Measures how much graph a thread has built, since a short text or a small file can ask for any amount.

use std::cell::Cell;

/// The sources, or the elements of a table, that take about the memory of one node.
const PARTS_PER_NODE: usize = 16;

thread_local! {
    /// In parts of a node.
    static BUILT: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn count_node(sources: usize) {
    Effort::add_parts(PARTS_PER_NODE + sources);
}

/// What this thread has built since it was started, whether or not that has been dropped again.
#[derive(Clone, Copy)]
pub struct Effort(usize);

impl Effort {
    /// Starts from nothing.
    pub fn start() -> Effort {
        Effort(BUILT.get())
    }

    /// In nodes.
    pub fn spent(self) -> usize {
        BUILT.get().wrapping_sub(self.0) / PARTS_PER_NODE
    }

    /// Counts work that is like building so many nodes.
    pub fn add_nodes(nodes: usize) {
        Effort::add_parts(nodes * PARTS_PER_NODE);
    }

    /// Counts the elements of a table, or the members of a list.
    pub fn add_parts(parts: usize) {
        BUILT.set(BUILT.get().wrapping_add(parts));
    }
}
