//! The native half of `jit`: tracing on the builder, and warm calls. `lanevm._tracing` is the other half.

mod convert;
mod entry;
mod guards;
mod outline;
mod outputs;
mod plan;
mod session;
mod tracer;

pub use entry::{Dispatcher, Entry};
pub use outline::Outline;
pub use plan::Read;
pub use session::Handle;
pub use tracer::Tracer;
