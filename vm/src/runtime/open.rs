//! Begins and ends a launch that has dynamic buffers, and hands over its open outputs.

use super::plan::LaunchPlan;
use super::workspace::{LARGE_BYTES, Workspace};
use crate::data::Array;
use crate::error::{Result, fail};
use crate::outputs::Arrays;
use crate::program::Program;
use lanevm_schedule::Extent;

/// Empties the regions and the open outputs.
pub(super) fn begin(launch: &LaunchPlan, workspace: &mut Workspace) {
    let binding = &workspace.bindings[workspace.last_seat];
    workspace.regions.begin(&launch.plan, binding.grant.workers, binding.grant.spare_bytes);
    for extent in launch.open.iter().flat_map(|&(_, buf)| &launch.plan.layout(buf).shape) {
        if let Extent::Reg(reg) = *extent {
            binding.words.set(reg, 0);
        }
    }
}

/// Notes what the launch has needed, whether or not it has succeeded.
pub(super) fn end(workspace: &mut Workspace) {
    let binding = &mut workspace.bindings[workspace.last_seat];
    let (granted, held) = (binding.grant.spare_bytes - workspace.regions.left(), workspace.regions.held());
    binding.grant.grown_bytes = granted;
    // Earlier launches may have grown other regions than this one did.
    if held > binding.grant.limit {
        workspace.regions = Default::default();
    } else if held > LARGE_BYTES {
        workspace.large_need.update(|known| known + granted.max(1));
    }
}

/// Copies each open output to its argument, or else adds it to `arrays`.
#[inline(never)]
pub(super) fn hand_over(
    program: &Program,
    launch: &LaunchPlan,
    workspace: &mut Workspace,
    arrays: &mut Arrays,
) -> Result<()> {
    let (plan, binding) = (&launch.plan, &mut workspace.bindings[workspace.last_seat]);
    binding.extents.iter_mut().zip(&launch.extents).for_each(|(kept, &extent)| *kept = binding.words.extent(extent));
    for &(slot, buf) in &launch.open {
        let (parameter, place) = (&program.signature()[slot], binding.places[buf.0 as usize]);
        let extents = &plan.layout(buf).shape[..plan.code[buf].host_rank()];
        let shape = || extents.iter().map(|&extent| binding.words.extent(extent));
        // SAFETY: the launch has ended, so nothing else refers to the region.
        let region = unsafe { &mut *workspace.regions.of(plan, buf, 0) };
        let bytes = region.len * plan.code[buf].ty.bytes();
        let Some(position) = binding.slots[slot] else {
            let array = Array::from_block(parameter.dtype(), shape().collect(), region.take(bytes)?);
            arrays.insert(arrays.partition_point(|earlier| earlier.0 < slot), (slot, array));
            continue;
        };
        let name = parameter.name();
        match binding.given_shape(position) {
            Some(given) if !given.iter().copied().eq(shape()) => {
                let shape: Vec<usize> = shape().collect();
                fail!(Shape, "the result `{name}` has the shape {shape:?}, but its argument has {given:?}");
            }
            None if place.len < region.len => {
                let [len, room] = [region.len, place.len].map(|len| len >> u8::from(plan.code[buf].complex));
                fail!(Shape, "the result `{name}` has {len} elements, but its argument has room for {room}");
            }
            // SAFETY: the argument is an exclusive borrow of at least this many bytes.
            _ => unsafe { place.base.copy_from_nonoverlapping(region.base, bytes) },
        }
    }
    Ok(())
}
