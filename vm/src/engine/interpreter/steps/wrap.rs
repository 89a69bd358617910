//! The steps of `INDEX`, which counts a negative index from the end and checks the result.

use crate::engine::interpreter::worker::{Block, Input, Step, Word};
use crate::runtime::Fault;
use lanevm_elements::GROUP;
use lanevm_isa::StmtId;

/// The result, and whether it is in range.
#[inline(always)]
fn wrapped([index, size]: [i64; 2]) -> (i64, bool) {
    let wrapped = index + if index < 0 { size.max(0) } else { 0 };
    (wrapped, (0..size).contains(&wrapped))
}

pub fn scalar(stmt: StmtId, to: Word, sources: [Word; 2]) -> Step {
    Step::new(move |worker| {
        let given = sources.map(|word| worker.get(word) as i64);
        let (result, is_inside) = wrapped(given);
        worker.set(to, result as u64);
        if is_inside { Ok(()) } else { worker.fail_all(Fault::check(stmt, 0, given)) }
    })
}

/// `to` is neither of the `sources`.
pub fn lanes(stmt: StmtId, to: Block, sources: [Input; 2]) -> Step {
    Step::new(move |worker| {
        let (to, sources) = (worker.room::<i64>(to), sources.map(|source| worker.source(source)));
        let given = |lane: usize| {
            // SAFETY: a uniform source points to a word, and a block is valid over the active groups.
            sources.map(|own| unsafe { *own.start.cast::<i64>().add(if own.uniform { 0 } else { lane }) })
        };
        let (groups, mut are_inside) = (worker.active.groups(), true);
        for lane in groups.start * GROUP..groups.end * GROUP {
            let (result, is_inside) = wrapped(given(lane));
            // SAFETY: a block has room for a word in each lane.
            unsafe { to.add(lane).write(result) };
            are_inside &= is_inside;
        }
        let failed = if are_inside { None } else { worker.active.find(|lane| !wrapped(given(lane)).1) };
        failed.map_or(Ok(()), |lane| worker.fail(lane, Fault::check(stmt, 0, given(lane))))
    })
}
