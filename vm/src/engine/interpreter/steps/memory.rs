//! Steps that check subscripts and touch buffers.
//!
//! Each access comes after the checks that the plan asks for, which retire the lanes that fail. So in every active lane
//! its element lies inside the buffer; no other lane's element is touched.

use super::Integers;
use crate::engine::interpreter::worker::{Block, Step, Word, Worker};
use crate::runtime::Fault;
use lanevm_elements::{Kernel, are_below, with_width};
use lanevm_isa::meaning::Element;
use lanevm_isa::{Reg, StmtId, Type};

/// The test of one subscript against its extent.
#[derive(Clone, Copy)]
pub struct Check {
    pub stmt: StmtId,
    pub axis: u8,
    pub extent: Word,
    /// Whether the plan says that it cannot fail. Debug builds test that claim.
    pub proven: bool,
}

impl Check {
    fn fault(&self, worker: &Worker, value: u64) -> Fault {
        let fault = Fault::check(self.stmt, self.axis, [value as i64, worker.get(self.extent) as i64]);
        assert!(!self.proven, "the range analysis ruled out {fault:?}");
        fault
    }

    pub fn scalar(self, subscript: Word) -> Step {
        Step::new(move |worker| match worker.get(subscript) {
            value if value < worker.get(self.extent) => Ok(()),
            value => worker.fail_all(self.fault(worker, value)),
        })
    }

    pub fn lanes(self, subscripts: Integers) -> Step {
        Step::new(move |worker| {
            let extent = worker.get(self.extent);
            if window_is_below(worker, subscripts, extent) {
                return Ok(());
            }
            let value = |lane: usize| match subscripts {
                Integers::Linear { base, stride } => linear(worker.get(base), worker.get(stride), lane),
                // SAFETY: a block is valid in the active lanes.
                Integers::Block(block) => unsafe { worker.lanes::<u64>(block).wrapping_add(lane).read() },
            };
            match worker.active.find(|lane| value(lane) >= extent) {
                Some(lane) => worker.fail(lane, self.fault(worker, value(lane))),
                None => Ok(()),
            }
        })
    }
}

#[inline(always)]
fn linear(base: u64, stride: u64, lane: usize) -> u64 {
    base.wrapping_add(stride.wrapping_mul(lane as u64))
}

/// Whether every lane of the window, active or not, is in `0..extent`.
#[inline]
fn window_is_below(worker: &Worker, subscripts: Integers, extent: u64) -> bool {
    let window = worker.active.window();
    match subscripts {
        Integers::Linear { base, stride } => {
            let stride = worker.get(stride);
            let first = linear(worker.get(base), stride, window.start);
            let last = i128::from(first) + i128::from(stride as i64) * (window.len() as i128 - 1);
            first < extent && (0..i128::from(extent)).contains(&last)
        }
        Integers::Block(block) => {
            let start = worker.lanes::<u64>(block).wrapping_add(window.start);
            // SAFETY: a block is valid over the active groups.
            are_below(unsafe { std::slice::from_raw_parts(start, window.len()) }, extent)
        }
    }
}

/// The element at `offset` from the address in `start`.
#[inline(always)]
fn element<T>(worker: &Worker, start: Word, offset: u64) -> *mut T {
    std::ptr::with_exposed_provenance_mut::<T>(worker.get(start) as usize).wrapping_add(offset as usize)
}

pub fn load_scalar(ty: Type, to: Word, start: Word, offset: Word) -> Step {
    with_width!(ty, T => Step::plain(move |worker| {
        // SAFETY: the element is inside the buffer.
        worker.set(to, unsafe { element::<T>(worker, start, worker.get(offset)).read() }.to_word());
    }))
}

pub fn store_scalar(ty: Type, start: Word, offset: Word, value: Word) -> Step {
    with_width!(ty, T => Step::plain(move |worker| {
        // SAFETY: the element is inside the buffer, which the verifier has shown to be writable.
        unsafe { element::<T>(worker, start, worker.get(offset)).write(T::from_word(worker.get(value))) };
    }))
}

/// An element for each lane.
#[derive(Clone, Copy)]
pub struct Elements {
    pub start: Word,
    pub offsets: Integers,
}

impl Elements {
    /// Where lane 0 would be, if the active lanes are an unbroken run of neighbours.
    #[inline(always)]
    fn contiguous<T>(&self, worker: &Worker) -> Option<*mut T> {
        match self.offsets {
            Integers::Linear { base, stride } if worker.get(stride) == 1 && worker.active.is_dense() => {
                Some(element(worker, self.start, worker.get(base)))
            }
            _ => None,
        }
    }

    /// Calls `visit` on each active lane, from the lowest, and its element.
    #[inline(always)]
    fn for_each<T>(&self, worker: &Worker, visit: impl Fn(usize, *mut T)) {
        let start = element::<T>(worker, self.start, 0);
        match self.offsets {
            Integers::Linear { base, stride } => {
                let (base, stride) = (worker.get(base), worker.get(stride));
                worker.active.for_each(|lane| visit(lane, start.wrapping_add(linear(base, stride, lane) as usize)));
            }
            Integers::Block(block) => {
                let offsets = worker.lanes::<u64>(block);
                worker.active.for_each(|lane| {
                    // SAFETY: a block is valid in the active lanes.
                    visit(lane, start.wrapping_add(unsafe { offsets.wrapping_add(lane).read() } as usize));
                });
            }
        }
    }
}

/// With `in_place`, the buffer does not change while `to` is in use, so contiguous elements need not be copied.
pub fn load(ty: Type, to: Block, from: Elements, in_place: bool) -> Step {
    with_width!(ty, T => Step::plain(move |worker| {
        let (room, window) = (worker.room::<T>(to), worker.active.window());
        match from.contiguous::<T>(worker) {
            // Element loops read whole groups, so each lane of those must be active.
            Some(first) if in_place && worker.active.fills_groups() => worker.point(to, first.cast()),
            // SAFETY: every lane of the window is active, so its subscripts were proved or checked.
            Some(first) => unsafe {
                room.add(window.start).copy_from_nonoverlapping(first.wrapping_add(window.start), window.len());
            },
            // SAFETY: the lane is active, so its subscripts were proved or checked.
            None => from.for_each::<T>(worker, |lane, element| unsafe { *room.add(lane) = *element }),
        }
    }))
}

pub fn store(ty: Type, to: Elements, values: Block) -> Step {
    with_width!(ty, T => Step::plain(move |worker| {
        let (values, window) = (worker.lanes::<T>(values), worker.active.window());
        match to.contiguous::<T>(worker) {
            // SAFETY: every lane of the window is active, so its subscripts were proved or checked.
            Some(first) => unsafe {
                first.wrapping_add(window.start).copy_from(values.wrapping_add(window.start), window.len());
            },
            // SAFETY: the lane is active, so its subscripts were proved or checked.
            None => to.for_each::<T>(worker, |lane, element| unsafe { *element = *values.wrapping_add(lane) }),
        }
    }))
}

/// A `RED` in which lanes may hit one element, so that they must take turns.
pub fn reduce_in_turn(ty: Type, kernel: Kernel, into: Elements, values: Block) -> Step {
    let truth = ty == Type::Bool;
    with_width!(ty, T => Step::plain(move |worker| {
        let values = worker.lanes::<T>(values);
        // SAFETY: the lane is active, so its subscripts were proved or checked.
        into.for_each::<T>(worker, |lane, element| unsafe {
            let old = if truth { u64::from(*element != 0) } else { element.read().to_word() };
            *element = T::from_word(kernel.scalar(old, values.wrapping_add(lane).read().to_word(), 0));
        });
    }))
}

pub fn trim(stmt: StmtId, trimmed: Reg, len: Word, extent: Word) -> Step {
    Step::new(move |worker| {
        let len = worker.get(len);
        if len > worker.get(extent) {
            return worker.fail_all(Fault::check(stmt, 0, [len as i64, worker.get(extent) as i64]));
        }
        worker.frame.set_word(trimmed, len);
        Ok(())
    })
}
