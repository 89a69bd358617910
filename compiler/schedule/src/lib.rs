//! LaneVM's loop optimiser. This crate is internal and its API may change in any release: depend on `lanevm`.
//!
//! A [`Scheduler`] rewrites a program by [`Step`]s, and then makes the [`Plan`] that every engine follows. A step changes
//! no bit of a result, and not which error comes first. The plan proves all that it needs again, from the rewritten code.

#![forbid(unsafe_code)]

mod context;
mod cost;
mod dot;
mod edit;
mod normalise;
mod numbering;
mod outcome;
mod plan;
mod policy;
mod reason;
mod registers;
mod repeats;
mod scheduler;
mod simplify;
mod step;
mod steps;

pub use cost::statement_cost;
pub use lanevm_isa::analysis::Launch;
pub use plan::{AccessPlan, EntryTest, Extent, Home, Layout, LoopPlan, MAX_SPLIT_LEVELS, PRIVATE_LANES, Plan, Shape};
pub use plan::{Compaction, Cursor, Formula, Slots, Threading, Threads, Trips, Unroll, Work};
pub use repeats::Repeat;
pub use scheduler::Scheduler;
pub use step::{Change, Decision, Refusal, Step};
