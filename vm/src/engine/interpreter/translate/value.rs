//! What the translator knows of a value, and the pool that hands out blocks.

use crate::engine::interpreter::worker::{Block, Word};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// A value that all lanes share.
#[derive(Clone, Copy)]
pub(super) struct Uniform {
    pub word: Word,
    /// The nesting depth of the list of steps that sets the word. `None` for a pinned register, which may change.
    pub depth: Option<usize>,
    /// Its bits, if it is a constant.
    pub known: Option<u64>,
}

#[derive(Clone)]
pub(super) enum Value {
    Uniform(Uniform),
    /// The `i64` `base + lane * stride`, wrapping.
    Linear {
        base: Uniform,
        stride: Uniform,
    },
    Varying(Rc<Lease>),
}

impl Value {
    pub fn as_uniform(&self) -> Option<Uniform> {
        if let Value::Uniform(uniform) = self { Some(*uniform) } else { None }
    }

    /// The value, where there are no lanes or the lane analysis has shown that they agree.
    pub fn uniform(&self) -> Uniform {
        self.as_uniform().expect("only values that the plan calls varying differ between lanes")
    }

    pub fn known(&self) -> Option<u64> {
        self.as_uniform()?.known
    }
}

/// The use of a block. When the last value that names it is dropped, the block is free for steps emitted later.
pub(super) struct Lease {
    pub block: Block,
    /// Whether it is a pinned register, which may change.
    pub pinned: Cell<bool>,
    free: Rc<RefCell<Vec<Block>>>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.free.borrow_mut().push(self.block);
    }
}

/// The blocks of one lane loop. The one freed last is used first, since it is likeliest to be in the cache.
pub(super) struct Pool {
    free: Rc<RefCell<Vec<Block>>>,
    count: u32,
}

impl Pool {
    pub fn new() -> Pool {
        Pool { free: Rc::default(), count: Block::SPARE.0 + 1 }
    }

    pub fn count(&self) -> usize {
        self.count as usize
    }

    pub fn lease(&mut self) -> Rc<Lease> {
        let block = self.free.borrow_mut().pop().unwrap_or(Block(self.count));
        self.count = self.count.max(block.0 + 1);
        Rc::new(Lease { block, pinned: Cell::new(false), free: self.free.clone() })
    }
}

/// Bytes that are taken on entering a loop and given back on leaving it.
#[derive(Default)]
pub(super) struct Arena {
    pub used: usize,
    pub peak: usize,
}

impl Arena {
    /// Returns the offset.
    pub fn take(&mut self, bytes: usize) -> usize {
        self.used += bytes;
        self.peak = self.peak.max(self.used);
        self.used - bytes
    }
}
