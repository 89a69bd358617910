//! A launch, from the host's arguments to the engine and back. Every engine shares all of it.

mod bind;
mod chunks;
mod fault;
pub(crate) mod float_mode;
mod fold;
mod frame;
mod memory;
mod pool;
mod signals;
mod threaded;
mod watchdog;
mod workspace;

pub(crate) use chunks::Chunk;
pub(crate) use fault::{Fault, Stop};
pub(crate) use fold::PARTIAL_BYTES;
pub(crate) use frame::{Frame, Needs};
pub(crate) use memory::default_memory_limit;
pub(crate) use pool::Pool;
pub(crate) use threaded::ThreadedLoop;
pub(crate) use workspace::Workspaces;

use crate::compiled::Compiled;
use crate::vm::Shared;
use crate::{Arg, CancelToken, Outputs, Result, Role};
use lanevm_isa::Decl;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// What may stop a launch early.
#[derive(Clone, Copy)]
pub(crate) struct Limits<'a> {
    pub timeout: Option<Duration>,
    pub cancel: Option<&'a CancelToken>,
}

static NEVER_CANCELLED: AtomicBool = AtomicBool::new(false);

/// Runs `compiled`. Nothing else may be using `args`. Without `outputs`, every output must be among them.
pub(crate) fn launch(
    vm: &Shared,
    compiled: &Compiled,
    args: &[Arg],
    limits: Limits,
    mut outputs: Option<&mut Outputs>,
) -> Result<()> {
    let program = &compiled.program;
    let _span = tracing::trace_span!("launch", program = program.name()).entered();
    let _mode = float_mode::Standard::enter();
    let mut lease = vm.workspaces.take();
    let workspace = &mut *lease;

    let mut variant = &compiled.hopeful;
    bind::bind(program, &variant.plan, args, workspace)?;
    if !workspace.test(&variant.plan) {
        variant = compiled.careful(&vm.backend)?;
        workspace.test(&variant.plan);
    }
    let workers = memory::provide(&vm.settings, program, variant, workspace, outputs.as_deref_mut())?;

    let cancel = limits.cancel.map_or(&NEVER_CANCELLED, |token| &token.0);
    let armed = limits.timeout.map(|timeout| watchdog::arm(&workspace.signals, timeout)).transpose()?;
    let frame = Frame::new(variant, workspace, &vm.pool, workers, cancel);
    // SAFETY: `bind` and `provide` have made the frame for this variant.
    let ran = frame.poll(0).and_then(|()| unsafe { variant.code.run(&frame) });
    drop(armed);
    if let Err(stop) = ran {
        workspace.signals.reset();
        return Err(stop.into_error(program, &frame, limits));
    }

    let Some(outputs) = outputs else { return Ok(()) };
    let mut arrays = outputs.arrays.iter_mut().peekable();
    for (slot, parameter) in program.signature().iter().enumerate() {
        if let (Role::Out, Decl::Buf(buf)) = (parameter.role(), parameter.decl) {
            let (layout, first) = (frame.plan.layout(buf), outputs.shapes.len());
            outputs.shapes.extend(layout.shape.iter().map(|&extent| frame.extent(extent)));
            let array = arrays.next_if(|entry| entry.0 == slot);
            if let Some(reg) = layout.trimmed {
                outputs.shapes[first] = frame.word(reg) as usize;
                array.into_iter().for_each(|entry| entry.1.trim(outputs.shapes[first]));
            }
        }
    }
    Ok(())
}
