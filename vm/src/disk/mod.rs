//! The cache on disk, which keeps each plan with its machine code for later processes.

#[cfg(all(feature = "jit", unix))]
mod build;
#[cfg(all(feature = "jit", unix))]
mod entry;
#[cfg(all(feature = "jit", unix))]
mod folder;
mod settings;
#[cfg_attr(not(all(feature = "jit", unix)), path = "absent.rs")]
mod store;

pub(crate) use settings::Settings;
pub(crate) use store::DiskCache;

use lanevm_isa::Program;
use lanevm_schedule::{Launch, Plan, Threads};
use lanevm_target::Target;

/// All that a plan follows from, apart from the target. A key covers every field.
pub(crate) struct Request<'a> {
    pub program: &'a Program,
    pub launch: Launch,
    pub threads: Threads,
}

impl Request<'_> {
    pub fn plan(&self, target: &Target) -> Plan {
        Plan::new(self.program, target, self.launch.clone(), self.threads.clone())
    }
}
