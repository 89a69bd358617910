//! Gives a launch its memory, within the limit: outputs, locals and the engine's scratch.

use super::chunks::MAX_CHUNKS;
use super::fold::PARTIAL_BYTES;
use super::workspace::Workspace;
use crate::compiled::Variant;
use crate::data::Block;
use crate::error::fail;
use crate::{Array, Outputs, Program, Result, VmBuilder};
use lanevm_isa::{Buf, Decl};
use std::sync::OnceLock;

/// Completes the places of a bound workspace, zeroes the outputs that need it, and returns how many workers may run.
#[inline]
pub(super) fn provide(
    settings: &VmBuilder,
    program: &Program,
    variant: &Variant,
    workspace: &mut Workspace,
    outputs: Option<&mut Outputs>,
) -> Result<usize> {
    let plan = &variant.plan;
    let bytes = |workspace: &Workspace, buf: Buf| workspace.places[buf.0 as usize].len * plan.code[buf].ty.bytes();
    let mut budget = Budget { left: settings.memory_limit, limit: settings.memory_limit };
    let mut any_absent = false;
    for (_, buf) in absent_outputs(program, &workspace.slots) {
        if outputs.is_none() {
            fail!(Argument, "missing argument `{}`", plan.code[buf].name);
        }
        budget.spend(&plan.code[buf].name, bytes(workspace, buf))?;
        any_absent = true;
    }
    let mut workers = if variant.threaded { settings.threads } else { 1 };
    let local_bytes =
        if variant.locals.is_empty() { 0 } else { place_locals(variant, workspace, budget, &mut workers)? };
    workspace.scratch.reserve(variant.code.needs().scratch_stride() * (workers + 1))?;
    workspace.partials.reserve(variant.reductions * PARTIAL_BYTES * MAX_CHUNKS)?;

    // Fresh outputs are zero already. Until they are placed below, their bases are null.
    let mut fresh = Vec::new();
    for (slot, buf) in absent_outputs(program, if any_absent { &workspace.slots } else { &[] }) {
        let shape: Vec<usize> = plan.layout(buf).shape.iter().map(|&extent| workspace.words.extent(extent)).collect();
        fresh.push((slot, Array::zeros(plan.code[buf].ty.into(), shape)?));
    }
    for &buf in &variant.cleared {
        let base = workspace.places[buf.0 as usize].base;
        if !base.is_null() {
            // SAFETY: `bind` checked that the argument is an exclusive borrow of this many elements.
            unsafe { base.write_bytes(0, bytes(workspace, buf)) };
        }
    }
    for (slot, array) in &fresh {
        if let Decl::Buf(buf) = program.signature()[*slot].decl {
            workspace.places[buf.0 as usize].base = array.as_ptr();
        }
    }
    if let Some(outputs) = outputs {
        (outputs.arrays, outputs.workspace_bytes) = (fresh, local_bytes);
    }
    Ok(workers)
}

/// The buffers without an argument, each with its position in the signature. After `bind`, they are all outputs.
#[inline]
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
        let Budget { left, limit } = *self;
        if bytes > limit {
            fail!(Memory, "`{name}` needs {bytes} bytes, above the memory limit of {limit}");
        } else if bytes > left {
            fail!(
                Memory,
                "`{name}` needs {bytes} bytes, but other buffers leave {left} of the memory limit of {limit}"
            );
        }
        self.left -= bytes;
        Ok(())
    }
}

/// Lays out the shared slots, then one set of per-worker slots for each worker. If not all workers fit, fewer run.
fn place_locals(
    variant: &Variant,
    workspace: &mut Workspace,
    mut budget: Budget,
    workers: &mut usize,
) -> Result<usize> {
    let Workspace { homes, places, locals, .. } = workspace;
    let housed = || variant.locals.iter().filter_map(|&buf| Some((buf, variant.plan.layout(buf).home?)));
    homes.clear();
    homes.resize(variant.plan.slots, [0, usize::MAX]);
    for (buf, home) in housed() {
        let buffer = &variant.plan.code[buf];
        let lanes = if home.per_lane { variant.code.needs().private_lanes } else { 1 };
        // Engines clear a local in whole vectors, up to the end of its last cache line.
        let bytes = (places[buf.0 as usize].len * buffer.ty.bytes() * lanes).next_multiple_of(Block::ALIGN);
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
    locals.reserve(total)?;
    for (buf, home) in housed() {
        let (start, stride) = if home.per_worker { (shared, each) } else { (0, 0) };
        let place = &mut places[buf.0 as usize];
        (place.base, place.worker_stride) = (locals.as_ptr().wrapping_add(start + homes[home.slot][1]), stride);
    }
    Ok(total)
}

/// Half of the memory that the process can have. Beyond that, touching fresh pages may get the host killed.
pub(crate) fn default_memory_limit() -> usize {
    /// Where the system does not say.
    const ASSUMED: usize = 8 << 30;
    static LIMIT: OnceLock<usize> = OnceLock::new();
    *LIMIT.get_or_init(|| {
        let quotas = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"].into_iter();
        let quotas = quotas.filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok());
        quotas.fold(physical_memory().unwrap_or(ASSUMED), usize::min) / 2
    })
}

#[cfg(unix)]
fn physical_memory() -> Option<usize> {
    // SAFETY: `sysconf` only reads a setting.
    let [pages, size] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    usize::try_from(pages).ok()?.checked_mul(usize::try_from(size).ok()?)
}

#[cfg(not(unix))]
fn physical_memory() -> Option<usize> {
    None
}
