//! Gives a launch its memory, within the limit: outputs, locals and the engine's scratch.

use super::binding::{Binding, Grant};
use super::chunks::MAX_CHUNKS;
use super::fold::PARTIAL_BYTES;
use super::plan::LaunchPlan;
use super::workspace::{LARGE_BYTES, Workspace};
use super::{Frame, Runtime, Stop, retention};
use crate::data::{Array, Block};
use crate::error::{Error, ErrorKind, Result};
use crate::outputs::Arrays;
use crate::program::Program;
use lanevm_isa::{Buf, Decl};

/// Completes the binding at `seat`, but for the outputs that are to be allocated.
pub(super) fn provide(
    runtime: &Runtime,
    program: &Program,
    launch: &LaunchPlan,
    workspace: &mut Workspace,
    seat: usize,
) -> Result<()> {
    let (code, binding) = (&launch.plan.code, &workspace.bindings[seat]);
    let limit = runtime.memory_limit;
    let mut budget = Budget { left: limit, limit };
    let mut grant = Grant { workers: if launch.threaded { runtime.workers } else { 1 }, limit, ..Grant::default() };
    for (_, buf) in absent_outputs(program, &binding.slots) {
        budget.spend(&code[buf].name, binding.bytes(code, buf))?;
        grant.allocates = true;
    }
    if !launch.locals.is_empty() {
        grant.local_bytes = place_locals(launch, workspace, seat, budget, &mut grant.workers)?;
    }
    grant.spare_bytes = budget.left - grant.local_bytes;
    let Workspace { bindings, scratch, partials, .. } = workspace;
    let scratch_bytes = launch.needs.scratch_stride() * (grant.workers + 1);
    let partial_bytes = launch.reductions * PARTIAL_BYTES * MAX_CHUNKS;
    reserve(scratch, scratch_bytes, bindings)?;
    reserve(partials, partial_bytes, bindings)?;
    bindings[seat].contexts.reserve(launch.needs.context_bytes)?;
    grant.workspace_bytes = grant.local_bytes + scratch_bytes + partial_bytes;
    grant.real_time = runtime.workers == 1 && !grant.allocates && bindings[seat].staged.is_empty();
    grant.is_elaborate = launch.grows || !bindings[seat].staged.is_empty();
    bindings[seat].grant = grant;
    workspace.note_need(grant.workspace_bytes);
    if grant.real_time {
        retention::discard_if_first(workspace, &launch.least_workspace_bytes, grant.workspace_bytes);
    }
    Ok(())
}

/// Bindings count on a block's address and size, so none outlasts a change to it.
fn reserve(block: &mut Block, len: usize, bindings: &mut [Binding]) -> Result<()> {
    if len > block.bytes().len() {
        bindings.iter_mut().for_each(Binding::forget);
    }
    block.reserve(len)
}

/// Zeroes the supplied outputs that need it. `frame` must hold the arguments of the present launch.
#[inline(always)]
pub(super) unsafe fn clear_outputs(launch: &LaunchPlan, frame: &Frame) -> Result<(), Stop> {
    let binding = frame.binding;
    for &(slot, buf) in &launch.cleared {
        // Fresh outputs are zero already.
        if binding.slots[slot].is_some() {
            // SAFETY: the argument is an exclusive borrow of this many elements.
            unsafe { frame.clear(0, binding.places[buf.0 as usize].base, binding.bytes(&launch.plan.code, buf)) }?;
        }
    }
    Ok(())
}

/// Allocates the outputs that have no argument, and are not open.
#[inline(never)]
pub(super) fn allocate(
    program: &Program,
    launch: &LaunchPlan,
    binding: &mut Binding,
    arrays: &mut Arrays,
) -> Result<()> {
    let (plan, results) = (&launch.plan, absent_outputs(program, &binding.slots).count());
    for (slot, buf) in absent_outputs(program, &binding.slots).filter(|output| !plan.layout(output.1).dynamic) {
        let (layout, dtype, rank) = (plan.layout(buf), plan.code[buf].dtype(), plan.code[buf].host_rank());
        let shape: Vec<usize> = layout.shape[..rank].iter().map(|&extent| binding.words.extent(extent)).collect();
        let array = if layout.clear && !layout.fills_trimmed {
            Array::zeros(dtype, shape)
        } else {
            // SAFETY: the plan has proved that every element that is kept is written first, and a launch that fails gives no array.
            unsafe { Array::unwritten(dtype, shape, results) }
        };
        arrays.push((slot, array?));
        binding.places[buf.0 as usize].base = arrays[arrays.len() - 1].1.as_ptr();
    }
    Ok(())
}

/// The buffers without an argument, each with its position in the signature. After `bind`, they are all outputs.
fn absent_outputs<'a>(program: &'a Program, slots: &'a [Option<u32>]) -> impl Iterator<Item = (usize, Buf)> + 'a {
    slots.iter().zip(program.signature()).enumerate().filter_map(|(slot, entry)| match (entry.0, entry.1.decl) {
        (None, Decl::Buf(buf)) => Some((slot, buf)),
        _ => None,
    })
}

#[derive(Clone, Copy)]
struct Budget {
    left: usize,
    limit: usize,
}

impl Budget {
    fn spend(&mut self, name: &str, bytes: usize) -> Result<()> {
        if bytes > self.left {
            return Err(Error::new(ErrorKind::Memory, over_limit(name, bytes, self.left, self.limit)));
        }
        self.left -= bytes;
        Ok(())
    }
}

/// The message for a buffer that needs more than is `left` of the memory limit.
pub(super) fn over_limit(name: &str, bytes: usize, left: usize, limit: usize) -> String {
    if bytes > limit {
        format!("`{name}` needs {bytes} bytes, above the memory limit of {limit}")
    } else {
        format!("`{name}` needs {bytes} bytes, but other buffers leave {left} of the memory limit of {limit}")
    }
}

/// Lays out the shared slots, then one set of per-worker slots for each worker. If not all workers fit, fewer run.
fn place_locals(
    launch: &LaunchPlan,
    workspace: &mut Workspace,
    seat: usize,
    mut budget: Budget,
    workers: &mut usize,
) -> Result<usize> {
    let Workspace { homes, bindings, locals, large_locals, .. } = workspace;
    let housed = || launch.locals.iter().filter_map(|&buf| Some((buf, launch.plan.layout(buf).home?)));
    homes.clear();
    homes.resize(launch.plan.slots.fixed, [0, usize::MAX]);
    for (buf, home) in housed() {
        let buffer = &launch.plan.code[buf];
        let lanes = if home.per_lane { launch.needs.private_lanes } else { 1 };
        // Engines clear a local in whole vectors, up to the end of its last cache line.
        let bytes = (bindings[seat].bytes(&launch.plan.code, buf) * lanes).next_multiple_of(Block::ALIGN);
        budget.spend(&buffer.name, bytes.saturating_sub(homes[home.slot][0]))?;
        homes[home.slot][0] = homes[home.slot][0].max(bytes);
    }
    let mut totals = [0; 2];
    for (_, home) in housed() {
        let [bytes, offset] = &mut homes[home.slot];
        if *offset == usize::MAX {
            *offset = totals[usize::from(home.per_worker)];
            totals[usize::from(home.per_worker)] += *bytes;
        }
    }
    let [shared, each] = totals;
    *workers = budget.left.checked_div(each).map_or(*workers, |more| more.saturating_add(1).min(*workers));
    let total = shared + each * *workers;
    let locals = if total > LARGE_BYTES { large_locals } else { locals };
    reserve(locals, total, bindings)?;
    for (buf, home) in housed() {
        let (start, stride) = if home.per_worker { (shared, each) } else { (0, 0) };
        let place = &mut bindings[seat].places[buf.0 as usize];
        (place.base, place.worker_stride) = (locals.as_ptr().wrapping_add(start + homes[home.slot][1]), stride);
    }
    Ok(total)
}
