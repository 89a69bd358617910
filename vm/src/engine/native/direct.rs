//! Launches that are no more than a few calls on the caller's thread. Each function has a context of its own, which
//! lasts from one launch to the next. So a launch like the last fills only the ports that its arguments may have changed.

use super::{Code, Function, Step, local_bytes};
use crate::runtime::{Chunk, Frame, Stop};
use lanevm_isa::{Buf, BufferKind, Decl, Reg};
use lanevm_native::Status;
use lanevm_schedule::Plan;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// A program of more functions, or whose contexts take more bytes, is not so short that filling its ports counts.
const MAX_CALLS: usize = 8;
const MAX_BYTES: usize = 32 << 10;

/// As many as a one-off operation has.
const MAX_LONE_ARGUMENTS: usize = 3;

/// One function. Each port is given as its distance in words from the context.
pub(super) struct Call {
    /// A position in [`Code::steps`].
    step: usize,
    code: Arc<lanevm_native::Code>,
    /// Bytes from the start of the [contexts](Frame::contexts).
    context: usize,
    arguments: Box<[(isize, Buf)]>,
    floats: Box<[(isize, Reg)]>,
    cancel: isize,
}

/// The only call of a direct launch, which cannot fail, with the port of each argument. It needs no frame.
pub(crate) struct LoneCall {
    code: Arc<lanevm_native::Code>,
    context: usize,
    arguments: [isize; MAX_LONE_ARGUMENTS],
    cancel: isize,
}

impl LoneCall {
    /// Runs it on `words`, each an argument's address or a float's bits, and says whether it ran to its end. They must stand
    /// for arguments like those that it was made for, and `contexts` must be as that launch left them.
    #[inline(always)]
    pub unsafe fn run<const N: usize>(&self, contexts: *mut u8, words: [u64; N], cancel: &AtomicBool) -> bool {
        let context = contexts.wrapping_add(self.context).cast::<u64>();
        // SAFETY: the caller's promise, and these are all the ports that may differ.
        unsafe {
            for (position, word) in words.into_iter().enumerate() {
                context.offset(self.arguments[position]).write(word);
            }
            context.offset(self.cancel).write(cancel.as_ptr() as u64);
            self.code.call(context.cast()) == Status::Done
        }
    }
}

impl Code {
    /// The function of a step, unless it only clears memory.
    fn function<'a>(&'a self, step: &'a Step) -> Option<&'a Function> {
        match step {
            Step::Serial(function) => Some(function),
            Step::Threaded { position, .. } => Some(&self.loops[*position].function),
            Step::Clear(_) => None,
        }
    }

    /// The bytes of one function's ports and scratch.
    fn context_bytes(&self) -> usize {
        self.scratch_bytes.next_multiple_of(lanevm_target::LINE_BYTES)
    }

    /// The calls, or none if no launch can be direct: a function might then change a register that another reads.
    pub(super) fn direct_calls(&self, plan: &Plan) -> Vec<Call> {
        let functions = || self.steps.iter().enumerate().filter_map(|(step, own)| Some((step, self.function(own)?)));
        let count = functions().count();
        let suits = count <= MAX_CALLS && count * self.context_bytes() <= MAX_BYTES && plan.slots.regions == [0, 0];
        if !suits || functions().any(|(_, function)| !function.others.is_empty()) {
            return Vec::new();
        }
        let is_argument = |buf: Buf| !matches!(plan.code[buf].kind, BufferKind::Local | BufferKind::Const(_));
        let call = |(number, (step, function)): (usize, (usize, &Function))| Call {
            step,
            code: function.unit.code.clone(),
            context: number * self.context_bytes() + self.port_bytes,
            arguments: function.bases.iter().copied().filter(|port| is_argument(port.1)).collect(),
            floats: function.values.iter().copied().filter(|port| plan.code[port.1].ty.is_float()).collect(),
            cancel: function.stop_flags[1],
        };
        functions().enumerate().map(call).collect()
    }

    /// The bytes of all [contexts](Frame::contexts).
    pub(super) fn direct_bytes(&self) -> usize {
        self.calls.len() * self.context_bytes()
    }

    /// Fills the contexts, if launches like this one are direct, and gives a bit for each call that has work to do. The
    /// frame must have been made for this code's plan and [needs](Self::needs).
    pub unsafe fn prepare(&self, frame: &Frame) -> Option<u8> {
        let clears = |step: &Step| matches!(*step, Step::Clear(buf) if local_bytes(frame, buf) > 0);
        if self.calls.is_empty() || self.steps.iter().any(clears) {
            return None;
        }
        let mut wanted = 0;
        for (number, call) in self.calls.iter().enumerate() {
            let (step, context) = (&self.steps[call.step], frame.contexts().wrapping_add(call.context).cast::<u64>());
            let mut chunk = Chunk { ranges: Default::default() };
            if let Step::Threaded { position, top, count } = *step {
                match super::trips(frame, top, count) {
                    0 => continue,
                    trips => chunk = self.loops[position].runner.as_one_call(frame, trips)?,
                }
            }
            let function = self.function(step)?;
            // SAFETY: the caller's promise; the contexts have room for each function's ports.
            unsafe {
                function.fill_ranges(&chunk, context);
                function.fill(frame, 0, context);
            }
            wanted |= 1 << number;
        }
        Some(wanted)
    }

    /// The calls `wanted`, if they are one such. `arguments` has what each argument stands for.
    pub fn lone_call(&self, wanted: u8, arguments: impl Iterator<Item = Option<Decl>>) -> Option<LoneCall> {
        let call = self.calls.get(wanted.trailing_zeros() as usize).filter(|_| wanted.is_power_of_two())?;
        self.function(&self.steps[call.step]).filter(|function| function.unit.sites.is_empty())?;
        let mut ports = [call.cancel; MAX_LONE_ARGUMENTS];
        for (position, decl) in arguments.enumerate() {
            let found = match decl? {
                Decl::Buf(buf) => call.arguments.iter().find(|port| port.1 == buf).map(|port| port.0),
                Decl::Reg(reg) => call.floats.iter().find(|port| port.1 == reg).map(|port| port.0),
            };
            *ports.get_mut(position)? = found?;
        }
        Some(LoneCall { code: call.code.clone(), context: call.context, arguments: ports, cancel: call.cancel })
    }

    /// Makes the calls `wanted`, which [`prepare`](Self::prepare) must have given for a launch like this one.
    #[inline(always)]
    pub unsafe fn run_direct(&self, frame: &Frame, mut wanted: u8) -> Result<(), Stop> {
        while wanted != 0 {
            let call = &self.calls[wanted.trailing_zeros() as usize];
            let context = frame.contexts().wrapping_add(call.context).cast::<u64>();
            // SAFETY: the caller's promise; the other ports are as they were filled, since no function writes to them.
            unsafe {
                for &(at, root) in &call.arguments {
                    context.offset(at).write(frame.argument(root) as u64);
                }
                for &(at, reg) in &call.floats {
                    context.offset(at).write(frame.word(reg));
                }
                context.offset(call.cancel).write(frame.cancel_flag().as_ptr() as u64);
                match call.code.call(context.cast()) {
                    Status::Done => {}
                    status => {
                        return self.function(&self.steps[call.step]).expect("a call has one").outcome(status, context);
                    }
                }
            }
            wanted &= wanted - 1;
        }
        Ok(())
    }
}
