//! The state that steps act on, all of which lies in one worker's scratch memory.
//!
//! The safety of every step rests on two things. A [`Word`] or [`Block`] is used only in the routine that was given
//! room for it. And a block is read only as the type that it was written as, within the groups that were active then.

use crate::runtime::{Chunk, Fault, Frame, Stop};
use lanevm_elements::{Kernel, MAX_LANES, Mask, Source};
use lanevm_isa::{Buf, Reg};
use std::sync::atomic::{AtomicBool, Ordering};

/// The place of a scalar's [bits](lanevm_isa::Scalar::bits), or of an address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Word(pub u32);

/// The place of one value for each lane. It starts with a pointer to lane 0, which leads to the block's own room or,
/// after a load that copies nothing, into a buffer.
#[derive(Clone, Copy)]
pub(super) struct Block(pub u32);

impl Block {
    /// Holds a result on its way to the active lanes of another block.
    pub const SPARE: Block = Block(0);

    /// From a block's start to its room. It is an odd number of cache lines, so that blocks spread over the cache's
    /// sets, and large enough that a load is not mistaken for a recent store a multiple of 4096 bytes away.
    const HEADER_BYTES: usize = 9 * 64;

    /// The size of a block of `width` lanes.
    pub const fn bytes(width: usize) -> usize {
        Block::HEADER_BYTES + width * size_of::<u64>()
    }
}

/// An operand of a step that runs over lanes.
#[derive(Clone, Copy)]
pub(super) enum Input {
    Word(Word),
    Block(Block),
}

/// Why the rest of a list of steps is skipped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Exit {
    /// No lane is active: each has faulted or left a loop. Code outside a lane loop counts as one lane.
    Idle,
    /// All lanes leave the innermost loop together.
    Break,
    Interrupted,
}

pub(super) type Flow = Result<(), Exit>;

/// A closure. As a `dyn Fn` its code would be there up to three times, once for each way to call it.
pub(super) trait Action: Send + Sync {
    fn act(&self, worker: &mut Worker) -> Flow;
}

impl<F: Fn(&mut Worker) -> Flow + Send + Sync> Action for F {
    fn act(&self, worker: &mut Worker) -> Flow {
        self(worker)
    }
}

pub(super) enum Step {
    /// An instruction on scalars, which is common and short enough to be worth one call instead of two.
    Scalar {
        kernel: Kernel,
        to: Word,
        sources: [Word; 3],
    },
    Other(Box<dyn Action>),
}

impl Step {
    pub fn new(action: impl Fn(&mut Worker) -> Flow + Send + Sync + 'static) -> Step {
        Step::Other(Box::new(action))
    }

    /// A step that never exits.
    pub fn plain(action: impl Fn(&mut Worker) + Send + Sync + 'static) -> Step {
        Step::new(move |worker| {
            action(worker);
            Ok(())
        })
    }
}

/// What a word holds when a routine starts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Initial {
    Constant(u64),
    /// A register of the frame.
    Reg(Reg),
    /// The address of a root buffer.
    Base(Buf),
}

/// The code outside threaded loops, or one threaded loop. Its scratch holds words, then folds, then blocks.
pub(super) struct Routine {
    pub initial: Vec<(Word, Initial)>,
    pub steps: Vec<Step>,
    pub folds_offset: usize,
    pub blocks_offset: usize,
}

/// One call of a threaded loop's body.
#[derive(Clone, Copy)]
pub(super) struct Share<'a> {
    pub worker: usize,
    pub chunk: &'a Chunk,
    pub partials: *mut u8,
}

impl Routine {
    /// The frame must have been made for this routine's plan and needs. A threaded loop, and no other, needs `share`.
    pub unsafe fn run(&self, frame: &Frame, share: Option<Share>) -> Result<(), Stop> {
        let number = share.map(|share| share.worker);
        let scratch = frame.scratch(number);
        let mut worker = Worker {
            frame,
            share,
            stop_flags: frame.stop_flags(number.unwrap_or(0)),
            words: scratch.cast(),
            folds: scratch.wrapping_add(self.folds_offset),
            blocks: scratch.wrapping_add(self.blocks_offset),
            width: 0,
            block_count: 0,
            active: Mask::first(1),
            running: Mask::first(1),
            fault: None,
        };
        for &(word, initial) in &self.initial {
            let bits = match initial {
                Initial::Constant(bits) => bits,
                Initial::Reg(reg) => frame.word(reg),
                Initial::Base(root) => frame.base(root, number.unwrap_or(0)).expose_provenance() as u64,
            };
            worker.set(word, bits);
        }
        match (worker.run(&self.steps), worker.fault) {
            (Ok(()), _) => Ok(()),
            (Err(Exit::Idle), Some((_, fault))) => Err(Stop::Fault(fault)),
            (Err(_), _) => Err(Stop::Interrupted),
        }
    }
}

pub(super) struct Worker<'a> {
    pub frame: &'a Frame<'a>,
    share: Option<Share<'a>>,
    stop_flags: [&'a AtomicBool; 2],
    words: *mut u64,
    folds: *mut u8,
    blocks: *mut u8,
    /// The lanes in each block of the current lane loop.
    pub width: usize,
    /// How many blocks that loop has.
    pub block_count: usize,
    /// The lanes that steps act on. It is never empty when a step starts.
    pub active: Mask,
    /// The lanes that are not retired, and have not left a loop that is still going.
    pub running: Mask,
    /// The lowest lane that has faulted, and how. It and the lanes above it are retired.
    pub fault: Option<(usize, Fault)>,
}

impl Worker<'_> {
    #[inline(always)]
    pub fn run(&mut self, steps: &[Step]) -> Flow {
        for step in steps {
            match step {
                &Step::Scalar { ref kernel, to, sources: [a, b, c] } => {
                    self.set(to, kernel.scalar(self.get(a), self.get(b), self.get(c)))
                }
                Step::Other(action) => action.act(self)?,
            }
        }
        Ok(())
    }

    /// Its number in the frame.
    #[inline(always)]
    pub fn number(&self) -> usize {
        self.share.map_or(0, |share| share.worker)
    }

    #[inline(always)]
    pub fn get(&self, word: Word) -> u64 {
        // SAFETY: the routine has room for each of its words.
        unsafe { self.words.add(word.0 as usize).read() }
    }

    #[inline(always)]
    pub fn set(&mut self, word: Word, bits: u64) {
        // SAFETY: the routine has room for each of its words.
        unsafe { self.words.add(word.0 as usize).write(bits) }
    }

    #[inline(always)]
    fn header(&self, block: Block) -> *mut *const u8 {
        self.blocks.wrapping_add(block.0 as usize * Block::bytes(self.width)).cast()
    }

    /// Where lane 0 of `block` is.
    #[inline(always)]
    pub fn lanes<T>(&self, block: Block) -> *const T {
        // SAFETY: the routine has room for each of its blocks.
        unsafe { self.header(block).read().cast() }
    }

    /// Makes `block` stand for the elements from `start` on.
    #[inline(always)]
    pub fn point(&mut self, block: Block, start: *const u8) {
        // SAFETY: the routine has room for each of its blocks.
        unsafe { self.header(block).write(start) }
    }

    /// Makes `block` stand for its own room, and returns that.
    #[inline(always)]
    pub fn room<T>(&mut self, block: Block) -> *mut T {
        let room = self.header(block).cast::<u8>().wrapping_add(Block::HEADER_BYTES);
        self.point(block, room);
        room.cast()
    }

    #[inline(always)]
    pub fn source(&self, input: Input) -> Source {
        match input {
            Input::Word(word) => Source { start: self.words.wrapping_add(word.0 as usize).cast(), uniform: true },
            Input::Block(block) => Source::lanes(self.lanes(block)),
        }
    }

    /// The state of a fold that all lanes share.
    #[inline]
    pub fn fold_state<T>(&self, offset: usize) -> *mut T {
        self.folds.wrapping_add(offset).cast()
    }

    /// The memory that follows the blocks, from `offset` bytes for each lane on.
    #[inline]
    pub fn lane_state(&self, offset: usize) -> *mut u8 {
        self.blocks.wrapping_add(self.block_count * Block::bytes(self.width) + offset * self.width)
    }

    #[inline]
    pub fn share(&self) -> Share<'_> {
        self.share.expect("only a threaded loop has steps that ask for its chunk")
    }

    #[inline(always)]
    pub fn poll(&self) -> Flow {
        let [own, all] = self.stop_flags;
        if own.load(Ordering::Relaxed) | all.load(Ordering::Relaxed) { Err(Exit::Interrupted) } else { Ok(()) }
    }

    /// Whether there is a lane to go on with.
    #[inline]
    pub fn proceed(&self) -> Flow {
        if self.active.is_empty() { Err(Exit::Idle) } else { Ok(()) }
    }

    /// Makes those of `lanes` active that are still running.
    #[inline]
    pub fn resume(&mut self, lanes: &Mask) -> Flow {
        self.active = *lanes;
        self.active.intersect(&self.running);
        self.proceed()
    }

    /// The lanes from this one up are retired.
    pub fn first_retired(&self) -> usize {
        self.fault.map_or(MAX_LANES, |(lane, _)| lane)
    }

    /// Records that an active lane has faulted. In order, no later lane would have started; earlier ones go on, and a
    /// fault of theirs replaces this one.
    #[cold]
    pub fn fail(&mut self, lane: usize, fault: Fault) -> Flow {
        self.fault = Some((lane, fault));
        self.active.truncate(lane);
        self.running.truncate(lane);
        self.proceed()
    }

    /// Records a fault that every active lane meets.
    #[cold]
    pub fn fail_all(&mut self, fault: Fault) -> Flow {
        self.fail(self.active.window().start, fault)
    }
}
