//! Steps that size and clear the buffers that statements declare.

use crate::engine::interpreter::worker::{Exit, Step, Word};
use crate::runtime::Stop;
use lanevm_isa::{Buf, MAX_RANK, StmtId};

/// [Declares](crate::runtime::Frame::declare) a dynamic buffer, and leaves the address of its root in `base`.
pub fn size(declaration: (StmtId, Buf), words: Vec<Word>, (root, base): (Buf, Word)) -> Step {
    Step::new(move |worker| {
        let mut values = [0; MAX_RANK + 2];
        values.iter_mut().zip(&words).for_each(|(value, &word)| *value = worker.get(word) as i64);
        // SAFETY: this worker has reached the statement.
        match unsafe { worker.frame.declare(worker.number(), declaration, &values[..words.len()]) } {
            Ok(()) => worker.set(base, worker.frame.base(root, worker.number()).expose_provenance() as u64),
            Err(Stop::Fault(fault)) => return worker.fail_all(fault),
            Err(Stop::Interrupted) => return Err(Exit::Interrupted),
        }
        Ok(())
    })
}

/// Zeroes a local, with every lane's copy of it.
pub fn clear(start: Word, bytes: Word) -> Step {
    Step::new(move |worker| {
        let (start, bytes) = (std::ptr::with_exposed_provenance_mut(worker.get(start) as usize), worker.get(bytes));
        // SAFETY: the runtime has given the local this much room, and no copy of it is in use at its declaration.
        unsafe { worker.frame.clear(worker.number(), start, bytes as usize) }.map_err(|_| Exit::Interrupted)
    })
}
