//! A launch, from the host's arguments to the engine and back. Every engine shares all of it.

mod bind;
mod binding;
mod chunks;
mod claims;
mod copies;
mod fault;
pub(crate) mod float_mode;
mod fold;
mod frame;
mod hooks;
mod memory;
mod pool;
mod process;
mod signals;
mod threaded;
mod watchdog;
mod workspace;

pub(crate) use chunks::Chunk;
pub(crate) use fault::{Fault, Stop};
pub(crate) use fold::PARTIAL_BYTES;
pub(crate) use frame::{Frame, Needs};
pub(crate) use hooks::{Spawner, Wrapper};
pub(crate) use pool::Pool;
pub(crate) use threaded::ThreadedLoop;
pub(crate) use workspace::Workspaces;

use crate::compiled::{Choice, Compiled, Variant};
use crate::outputs::{Arrays, INLINE_EXTENTS};
use crate::vm::Shared;
use crate::{Arg, CancelToken, Outputs, Program, Result};
use binding::Binding;
use smallvec::SmallVec;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tracing::Level;
use workspace::Workspace;

/// What may stop a launch early.
#[derive(Clone)]
pub(crate) struct Brakes {
    pub timeout: Option<Duration>,
    pub cancel: Option<CancelToken>,
}

/// Is told of some top-level statements that have run, and how long they took.
pub(crate) type Observer<'a> = dyn FnMut(&[lanevm_isa::Stmt], Duration) + 'a;

static NEVER_CANCELLED: AtomicBool = AtomicBool::new(false);

/// Runs `compiled`, and adds to `arrays` the outputs that are not among `args`. Nothing else may be using `args`.
#[inline(always)]
pub(crate) fn launch<'a>(
    vm: &Shared,
    workspace: &'a mut Workspace,
    compiled: &'a Compiled,
    args: &[Arg],
    brakes: &Brakes,
    arrays: &mut Arrays,
    observer: Option<&mut Observer>,
) -> Result<Finished<'a>> {
    let program = &compiled.program;
    let _span;
    if Level::TRACE <= tracing::level_filters::LevelFilter::current() {
        _span = span(program);
    }
    let _mode = float_mode::Standard::enter();

    let seat = Workspace::seat(compiled.id);
    if !workspace.bindings[seat].recall(compiled.id, program, args) {
        prepare(vm, compiled, args, workspace)?;
    }
    let binding = &mut workspace.bindings[seat];
    let variant = compiled.variant(&vm.backend, binding.choice)?;
    if binding.grant.allocates {
        memory::allocate(program, variant, binding, arrays)?;
    }
    for trim in &variant.trims {
        binding.words.set(trim.length, binding.words.extent(variant.extents[trim.extent]) as u64);
    }

    let cancel = brakes.cancel.as_ref().map_or(&NEVER_CANCELLED, |token| &token.0);
    let armed = brakes.timeout.map(|timeout| watchdog::arm(&workspace.signals, timeout)).transpose()?;
    let frame = Frame::new(variant, workspace, &workspace.bindings[seat], &vm.pool, cancel);
    // SAFETY: the binding was made for this variant, from these arguments or ones that pass the same checks.
    let ran = unsafe {
        match &vm.settings.wrapper {
            _ if cancel.load(Ordering::Relaxed) => Err(Stop::Interrupted),
            Some(wrapper) if frame.binding.wrapped => wrapper.wrap(|| {
                // The host's code has run since, and may have changed the mode.
                let _mode = float_mode::Standard::enter();
                run(variant, &frame, observer)
            }),
            _ => run(variant, &frame, observer),
        }
    };
    let timed_out = armed.is_some_and(watchdog::Armed::disarm);
    if let Err(stop) = ran {
        workspace.signals.reset();
        return Err(stop.into_error(program, &frame, brakes, timed_out));
    }
    Ok(Finished { variant, binding: &workspace.bindings[seat] })
}

/// `frame` must have been made for `variant`.
#[inline(always)]
unsafe fn run(variant: &Variant, frame: &Frame, observer: Option<&mut Observer>) -> Result<(), Stop> {
    // SAFETY: the caller's promise is passed on.
    unsafe { memory::clear_outputs(variant, frame.binding) };
    match observer {
        // SAFETY: the caller's promise is passed on.
        None => unsafe { variant.code.run(frame) },
        // SAFETY: as above.
        Some(observer) => unsafe { variant.code.run_timed(frame, observer) },
    }
}

#[cold]
fn span(program: &Program) -> tracing::span::EnteredSpan {
    tracing::trace_span!("launch", program = program.name()).entered()
}

/// A launch that has succeeded.
pub(crate) struct Finished<'a> {
    variant: &'a Variant,
    binding: &'a Binding,
}

impl Finished<'_> {
    #[inline(always)]
    pub fn outputs(self, program: Program, mut arrays: Arrays) -> Outputs {
        let Finished { variant, binding } = self;
        let (count, workspace_bytes) = (variant.extents.len(), binding.grant.local_bytes);
        if variant.trims.is_empty() && count <= INLINE_EXTENTS {
            let shapes = SmallVec::from_buf_and_len(binding.extents, count);
            return Outputs { program, shapes, arrays, workspace_bytes };
        }
        let mut shapes: SmallVec<_> = variant.extents.iter().map(|&extent| binding.words.extent(extent)).collect();
        for trim in &variant.trims {
            shapes[trim.extent] = binding.words.get(trim.length) as usize;
            if let Ok(position) = arrays.binary_search_by_key(&trim.slot, |entry| entry.0) {
                arrays[position].1.trim(shapes[trim.extent]);
            }
        }
        Outputs { program, shapes, arrays, workspace_bytes }
    }
}

/// Checks `args`, chooses the variant, and finds the memory: all that a launch with like arguments can skip.
#[inline(never)]
fn prepare(vm: &Shared, compiled: &Compiled, args: &[Arg], workspace: &mut Workspace) -> Result<()> {
    let (program, seat) = (&compiled.program, Workspace::seat(compiled.id));
    let (hopeful, binding) = (&compiled.hopeful, &mut workspace.bindings[seat]);
    binding.forget();
    bind::bind(program, &hopeful.plan, args, binding)?;
    let holds = binding.test(&hopeful.plan);
    binding.choice = if holds && !threaded::gains_inward(hopeful, &binding.values, vm.settings.workers()) {
        Choice::Hopeful
    } else if holds && binding.test(&compiled.variant(&vm.backend, Choice::Inward)?.plan) {
        Choice::Inward
    } else {
        binding.test(&compiled.variant(&vm.backend, Choice::Careful)?.plan);
        Choice::Careful
    };
    let variant = compiled.variant(&vm.backend, binding.choice)?;
    binding.extents.iter_mut().zip(&variant.extents).for_each(|(kept, &extent)| *kept = binding.words.extent(extent));
    memory::provide(&vm.settings, program, variant, workspace, seat)?;
    let frame = Frame::new(variant, workspace, &workspace.bindings[seat], &vm.pool, &NEVER_CANCELLED);
    let single_call = variant.code.single_call(&frame);
    let binding = &mut workspace.bindings[seat];
    binding.single_call = single_call;
    binding.wrapped = vm.settings.wrapper.is_some() && hooks::may_be_long(variant, binding);
    binding.remember(compiled.id, program, args);
    Ok(())
}
