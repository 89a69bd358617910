//! The interpreter: it runs each instruction over a block of lanes.
//!
//! [`translate`] turns a plan into a tree of [`steps`], once. Each step has its operands and its element loop already
//! chosen, and acts on a [`Worker`](worker::Worker): one thread's scalars, blocks of lanes and mask.

mod steps;
mod translate;
mod worker;

use crate::runtime::{Frame, Needs, Stop};
use lanevm_schedule::Plan;
use worker::Routine;

/// The time of one unit of a plan's work.
const INSTRUCTION_NS: f32 = 2.3;

/// A chunk has a multiple of this many iterations, so that dispatching a step is a small part of its time.
const LANE_GRANULE: u64 = 256;

/// The lanes in a block of a loop that declares locals. Each lane has a copy of them, so more would cost memory.
const PRIVATE_LANES: usize = 64;

/// What the steps of a statement take.
pub(super) const STATEMENT_BYTES: usize = 200;

pub(crate) struct Code {
    main: Routine,
    /// The most that `main` or any threaded loop in it needs.
    scratch_bytes: usize,
}

impl Code {
    pub fn new(plan: &Plan) -> Code {
        let (main, scratch_bytes) = translate::program(plan);
        Code { main, scratch_bytes }
    }

    #[inline]
    pub fn needs(&self) -> Needs {
        Needs {
            context_bytes: 0,
            scratch_bytes: self.scratch_bytes,
            private_lanes: PRIVATE_LANES,
            instruction_ns: INSTRUCTION_NS,
            lane_granule: LANE_GRANULE,
        }
    }

    /// The frame must have been made for this code's plan and [needs](Self::needs).
    pub unsafe fn run(&self, frame: &Frame) -> Result<(), Stop> {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.main.run(frame, None) }
    }
}
