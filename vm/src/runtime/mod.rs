//! A launch, from the host's arguments to the engine and back. Every engine shares all of it.

mod bind;
mod binding;
mod bound;
mod chunks;
mod claims;
mod copies;
mod fault;
mod fold;
mod frame;
mod hooks;
mod lease;
mod memory;
mod open;
mod plan;
mod pool;
mod process;
mod regions;
mod retention;
mod signals;
mod staging;
mod threaded;
mod watchdog;
mod workspace;

pub(crate) use bound::Bound;
pub(crate) use chunks::Chunk;
pub(crate) use fault::{Fault, Stop};
pub(crate) use fold::PARTIAL_BYTES;
pub(crate) use frame::{Frame, Needs};
pub(crate) use hooks::{Hooks, Spawner, Wrapper};
pub(crate) use lease::Workspaces;
pub(crate) use plan::{Choice, LaunchPlan};
#[cfg(feature = "jit")]
pub(crate) use regions::Region;
pub(crate) use threaded::ThreadedLoop;
pub(crate) use workspace::{Ticket, Workspace};

use crate::cancel::CancelToken;
use crate::data::Arg;
use crate::error::{Error, ErrorKind, Result};
use crate::float_mode;
use crate::outputs::{Arrays, INLINE_EXTENTS, Outputs};
use crate::program::Program;
use binding::Binding;
use lanevm_isa::stop::{Stopped, Watch};
use pool::Pool;
use smallvec::SmallVec;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// What may stop a launch early.
#[derive(Clone)]
pub(crate) struct Brakes {
    pub timeout: Option<Duration>,
    pub cancel: Option<CancelToken>,
}

/// Is told of some top-level statements that have run, and how long they took.
pub(crate) type Observer<'a> = dyn FnMut(&[u32], Duration) + 'a;

pub(crate) static NEVER_CANCELLED: AtomicBool = AtomicBool::new(false);

/// A compiled program's number, which no other in this process has, and the program.
pub(crate) type Launched<'a> = (u64, &'a Program);

/// The threads and the settings that a VM's launches share.
///
/// A launch is [`bind`](Self::bind), [`provide`](Self::provide) and [`run`](Self::run) on one workspace. The first two
/// are skipped if the workspace [recalls](Workspace::recall) like arguments.
pub(crate) struct Runtime {
    pool: Pool,
    /// The most threads that work on one launch.
    workers: usize,
    memory_limit: usize,
    hooks: Hooks,
}

impl Runtime {
    pub fn new(workers: usize, memory_limit: usize, hooks: Hooks) -> Runtime {
        Runtime { pool: Pool::new(workers - 1, hooks.spawner.clone()), workers, memory_limit, hooks }
    }

    /// The most iterations of an outer loop that leave half of the workers idle.
    #[cfg(feature = "onnx")]
    pub fn few_iterations(&self) -> usize {
        self.workers / 2
    }

    /// Runs `compile` through the host's wrapper, until the token in `brakes` stops it.
    pub fn compiling<T>(&self, brakes: &Brakes, compile: impl FnOnce() -> Result<T>) -> Result<T> {
        let run = || Watch(brakes.cancel.as_ref().map(|token| token.0.clone())).run(compile);
        let outcome = match &self.hooks.compiling {
            Some(wrapper) => wrapper.wrap(run).unwrap_or(Err(Stopped)),
            None => run(),
        };
        outcome.unwrap_or_else(|stopped| Err(Error::new(ErrorKind::Cancelled, stopped)))
    }

    /// Checks `args` against the program.
    #[inline]
    pub fn bind<'a>(
        &self,
        (id, program): Launched<'a>,
        workspace: &'a mut Workspace,
        args: &[Arg],
    ) -> Result<Bound<'a>> {
        let binding = &mut workspace.bindings[Workspace::seat(id)];
        binding.forget();
        bind::bind(program, args, binding)?;
        Ok(Bound { code: program.code(), binding, workers: self.workers })
    }

    /// Finds the memory for the plan that was [tried](Bound::suits) last. `prepare` gives the launch's direct calls.
    #[inline]
    pub fn provide(
        &self,
        (id, program): Launched,
        (choice, plan): (Choice, &LaunchPlan),
        workspace: &mut Workspace,
        args: &[Arg],
        prepare: impl FnOnce(&Frame) -> Option<u8>,
    ) -> Result<()> {
        let seat = Workspace::seat(id);
        let binding = &mut workspace.bindings[seat];
        binding.extents.iter_mut().zip(&plan.extents).for_each(|(kept, &extent)| *kept = binding.words.extent(extent));
        memory::provide(self, program, plan, workspace, seat)?;
        let frame = Frame::new(plan, workspace, &workspace.bindings[seat], &self.pool, &NEVER_CANCELLED);
        let direct_calls = prepare(&frame);
        let binding = &mut workspace.bindings[seat];
        (binding.choice, binding.direct_calls) = (choice, direct_calls);
        binding.wrapped = self.hooks.long_launch.is_some() && hooks::may_be_long(plan, binding);
        let has_chores = binding.wrapped || binding.grant.allocates || binding.grant.is_elaborate;
        binding.bare_calls =
            binding.direct_calls.filter(|_| !has_chores && plan.trims.is_empty() && plan.cleared.is_empty());
        binding.remember(id, program, args);
        Ok(())
    }

    /// As [`run`](Self::run), for a launch that has [bare calls](Workspace::bare_calls) and no timeout.
    #[inline(always)]
    pub unsafe fn run_bare<'a>(
        &self,
        (id, program): Launched,
        plan: &'a LaunchPlan,
        workspace: &'a mut Workspace,
        brakes: &Brakes,
        engine: impl FnOnce(&Frame) -> Result<(), Stop>,
    ) -> Result<Finished<'a>> {
        workspace.last_seat = Workspace::seat(id);
        let binding = &workspace.bindings[Workspace::seat(id)];
        let cancel = brakes.cancel.as_ref().map_or(&NEVER_CANCELLED, |token| &token.0);
        let frame = || Frame::new(plan, workspace, binding, &self.pool, cancel);
        match if cancel.load(Ordering::Relaxed) { Err(Stop::Interrupted) } else { engine(&frame()) } {
            Ok(()) => Ok(Finished { plan, binding }),
            Err(stop) => {
                std::hint::cold_path();
                Err(stop.into_error(program, &frame(), brakes, false))
            }
        }
    }

    /// Makes the frame and has `engine` run in it. The outputs that have no argument are added to `arrays`.
    ///
    /// The workspace must have been provided with, or have recalled, this launch's arguments for `plan`.
    #[inline(always)]
    pub unsafe fn run<'a>(
        &self,
        (id, program): Launched,
        plan: &'a LaunchPlan,
        workspace: &'a mut Workspace,
        brakes: &Brakes,
        arrays: &mut Arrays,
        engine: impl FnOnce(&Frame) -> Result<(), Stop>,
    ) -> Result<Finished<'a>> {
        let seat = Workspace::seat(id);
        workspace.last_seat = seat;
        let binding = &mut workspace.bindings[seat];
        if binding.grant.allocates {
            memory::allocate(program, plan, binding, arrays)?;
        }
        for trim in &plan.trims {
            binding.words.set(trim.length, binding.words.extent(plan.extents[trim.extent]) as u64);
        }
        let is_elaborate = binding.grant.is_elaborate;
        if is_elaborate {
            // SAFETY: the caller's promise.
            unsafe { begin(plan, workspace) }?;
        }

        let cancel = brakes.cancel.as_ref().map_or(&NEVER_CANCELLED, |token| &token.0);
        let armed = brakes.timeout.map(|timeout| watchdog::arm(&workspace.signals, timeout)).transpose()?;
        let frame = Frame::new(plan, workspace, &workspace.bindings[seat], &self.pool, cancel);
        // SAFETY: the caller's promise.
        let ran = unsafe {
            match &self.hooks.long_launch {
                _ if cancel.load(Ordering::Relaxed) => Err(Stop::Interrupted),
                Some(wrapper) if frame.binding.wrapped => wrapper
                    .wrap(|| {
                        // The host's code has run since, and may have changed the mode.
                        let _mode = float_mode::Standard::enter();
                        clear_and_run(plan, &frame, engine)
                    })
                    .unwrap_or(Err(Stop::Interrupted)),
                _ => clear_and_run(plan, &frame, engine),
            }
        };
        let timed_out = armed.is_some_and(watchdog::Armed::disarm);
        if let Err(stop) = ran {
            workspace.signals.reset();
            let error = stop.into_error(program, &frame, brakes, timed_out);
            // SAFETY: nothing is written back after a failure.
            unsafe { end(plan, workspace, false) };
            return Err(error);
        } else if is_elaborate {
            let outcome = open::hand_over(program, plan, workspace, arrays);
            // SAFETY: the launch has begun, and still borrows its arguments.
            unsafe { end(plan, workspace, outcome.is_ok()) };
            outcome?;
        }
        Ok(Finished { plan, binding: &workspace.bindings[seat] })
    }
}

/// Starts an [elaborate](binding::Grant::is_elaborate) launch, whose arguments the workspace must hold.
#[inline(never)]
unsafe fn begin(plan: &LaunchPlan, workspace: &mut Workspace) -> Result<()> {
    if plan.grows {
        open::begin(plan, workspace);
    }
    // SAFETY: the caller's promise, and nothing is written back after a failure.
    unsafe {
        staging::copy_in(&mut workspace.bindings[workspace.last_seat]).inspect_err(|_| end(plan, workspace, false))
    }
}

/// Ends a launch. If it has `succeeded`, it must have [begun](begin), and still borrow its arguments.
#[inline(never)]
unsafe fn end(plan: &LaunchPlan, workspace: &mut Workspace, succeeded: bool) {
    // SAFETY: the caller's promise.
    unsafe { staging::copy_back(&mut workspace.bindings[workspace.last_seat], succeeded) };
    if plan.grows {
        open::end(workspace);
    }
}

/// `frame` must have been made for `plan`, and hold the arguments of the present launch.
#[inline(always)]
unsafe fn clear_and_run(
    plan: &LaunchPlan,
    frame: &Frame,
    engine: impl FnOnce(&Frame) -> Result<(), Stop>,
) -> Result<(), Stop> {
    // SAFETY: the caller's promise is passed on.
    unsafe { memory::clear_outputs(plan, frame) }?;
    engine(frame)
}

/// A launch that has succeeded.
pub(crate) struct Finished<'a> {
    plan: &'a LaunchPlan,
    binding: &'a Binding,
}

impl Finished<'_> {
    #[inline(always)]
    pub fn outputs(self, program: &Program, mut arrays: Arrays) -> Outputs {
        let program = program.interface().clone();
        let Finished { plan, binding } = self;
        let (count, workspace_bytes) = (plan.extents.len(), binding.grant.local_bytes + binding.grant.grown_bytes);
        if plan.trims.is_empty() && count <= INLINE_EXTENTS {
            let shapes = SmallVec::from_buf_and_len(binding.extents, count);
            return Outputs { program, shapes, arrays, workspace_bytes };
        }
        let mut shapes: SmallVec<_> = plan.extents.iter().map(|&extent| binding.words.extent(extent)).collect();
        for trim in &plan.trims {
            shapes[trim.extent] = binding.words.get(trim.length) as usize;
            if let Ok(position) = arrays.binary_search_by_key(&trim.slot, |entry| entry.0) {
                arrays[position].1.trim(shapes[trim.extent]);
            }
        }
        Outputs { program, shapes, arrays, workspace_bytes }
    }
}
