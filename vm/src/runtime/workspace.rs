//! The memory that a launch works in, kept for the next one.

use super::Choice;
use super::binding::Binding;
use super::regions::Regions;
use super::retention::Usage;
use super::signals::Signals;
use crate::data::{Arg, Block};
use crate::program::Program;
use lanevm_isa::Decl;
use std::cell::Cell;
use std::sync::Arc;

/// The bindings in a workspace, so that kernels which take turns each find their own.
const BINDINGS: usize = 16;

/// A block above this size is [kept only while it is needed](super::retention). Allocators map one of this size by
/// itself, so that it goes back to the system when it is freed.
pub(super) const LARGE_BYTES: usize = 32 << 20;

/// Stands for one binding of one workspace, as it was at some launch.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    seat: usize,
    edition: u64,
}

pub(crate) struct Workspace {
    pub(super) bindings: [Binding; BINDINGS],
    /// The position in `bindings` of the last launch.
    pub(super) last_seat: usize,
    /// By slot of the plan: its size, then its offset in the block of locals.
    pub(super) homes: Vec<[usize; 2]>,
    pub(super) locals: Block,
    /// Takes the place of `locals` for a launch that needs a large block, so that smaller ones lose nothing with it.
    pub(super) large_locals: Block,
    /// Together they count as one block.
    pub(super) regions: Regions,
    /// The engine's own memory: one share for each worker, and one for code outside threaded loops.
    pub(super) scratch: Block,
    pub(super) partials: Block,
    /// The helpers' [copies](super::copies) of shared buffers. Only a launch's caller touches this cell and the next.
    pub(super) copies: Cell<Block>,
    /// The largest block that the present launch has asked for, if that is large; else 0.
    pub(super) large_need: Cell<usize>,
    pub(super) usage: Usage,
    pub(super) signals: Arc<Signals>,
}

impl Workspace {
    pub(super) fn new(workers: usize) -> Workspace {
        Workspace {
            bindings: Default::default(),
            last_seat: 0,
            homes: Vec::new(),
            locals: Block::default(),
            large_locals: Block::default(),
            regions: Regions::default(),
            scratch: Block::default(),
            partials: Block::default(),
            copies: Cell::default(),
            large_need: Cell::new(0),
            usage: Usage::default(),
            signals: Arc::new(Signals::new(workers)),
        }
    }

    /// The position in `bindings` that a kernel uses.
    #[inline]
    pub(super) fn seat(kernel: u64) -> usize {
        kernel as usize % BINDINGS
    }

    /// Binds `args` and gives the plan to run, if they are like those of the kernel's last launch here.
    #[inline(always)]
    pub fn recall(&mut self, kernel: u64, program: &Program, args: &[Arg]) -> Option<Choice> {
        let binding = &mut self.bindings[Workspace::seat(kernel)];
        binding.recall(kernel, program, args).then_some(binding.choice)
    }

    /// The kernel's direct calls, if they are all that its present launch takes.
    #[inline(always)]
    pub fn bare_calls(&self, kernel: u64) -> Option<u8> {
        self.bindings[Workspace::seat(kernel)].bare_calls
    }

    /// How the kernel's last launch here was bound, which must be the last launch of all: a ticket for [`Self::contexts`], its
    /// plan, and what each argument stands for.
    pub fn describe(&self, kernel: u64) -> (Ticket, Choice, impl Iterator<Item = Option<Decl>>) {
        let (seat, binding) = (Workspace::seat(kernel), &self.bindings[Workspace::seat(kernel)]);
        (Ticket { seat, edition: binding.edition }, binding.choice, binding.arguments())
    }

    /// The [contexts](super::Frame::contexts) of a binding, for another launch, unless it has changed since the `ticket`.
    #[inline(always)]
    pub fn contexts(&mut self, ticket: Ticket) -> Option<*mut u8> {
        self.last_seat = ticket.seat;
        let binding = &self.bindings[ticket.seat % BINDINGS];
        (binding.edition == ticket.edition).then(|| binding.contexts.as_ptr())
    }

    /// Records that the present launch has reserved `bytes`.
    #[inline]
    pub(super) fn note_need(&self, bytes: usize) {
        if bytes > LARGE_BYTES {
            self.large_need.update(|known| known.max(bytes));
        }
    }

    fn large_blocks(&mut self) -> impl Iterator<Item = &mut Block> {
        let blocks = [&mut self.large_locals, &mut self.scratch, &mut self.partials, self.copies.get_mut()];
        blocks.into_iter().filter(|block| block.bytes().len() > LARGE_BYTES)
    }

    pub(super) fn large_bytes(&mut self) -> usize {
        let regions = Some(self.regions.held()).filter(|&held| held > LARGE_BYTES);
        self.large_blocks().map(|block| block.bytes().len()).chain(regions).sum()
    }

    pub(super) fn free_large_blocks(&mut self) {
        self.bindings.iter_mut().for_each(Binding::forget);
        self.large_blocks().for_each(|block| *block = Block::default());
        if self.regions.held() > LARGE_BYTES {
            self.regions = Regions::default();
        }
    }
}
