//! The interpreter: it runs each instruction over a block of lanes.

use crate::runtime::{Frame, Needs, Stop};
use lanevm_isa::analysis::{Machine, Plan};

pub(super) const MACHINE: Machine = Machine { lanes: 256, scatter_cost: 8.0, lane_share: 0.03 };

pub(crate) struct Code {}

impl Code {
    pub fn new(_plan: &Plan) -> Code {
        Code {}
    }

    pub fn needs(&self) -> Needs {
        Needs { scratch_bytes: 0, private_lanes: 64, instruction_ns: 3.0, lane_granule: 64 }
    }

    /// The frame must have been made for this code's plan and [needs](Self::needs).
    pub unsafe fn run(&self, _frame: &Frame) -> Result<(), Stop> {
        Err(Stop::Interrupted)
    }
}
