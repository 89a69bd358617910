//! Steps that branch, loop and stop.

use super::lanes_where;
use crate::engine::interpreter::worker::{Block, Exit, Flow, Input, Routine, Share, Step, Word, Worker};
use crate::runtime::{Chunk, Fault, Frame, Stop, ThreadedLoop};
use lanevm_elements::{GROUP, Mask};
use lanevm_isa::{Reg, StmtId};
use std::ops::Range;

/// Runs steps whose lanes may all drop out while others wait for them to end.
fn run_part(worker: &mut Worker, steps: &[Step]) -> Flow {
    worker.run(steps).or_else(|exit| if exit == Exit::Idle { Ok(()) } else { Err(exit) })
}

pub fn poll() -> Step {
    Step::new(|worker| worker.poll())
}

pub fn branch(condition: Input, then: Vec<Step>, otherwise: Vec<Step>) -> Step {
    if let Input::Word(word) = condition {
        return Step::new(move |worker| worker.run(if worker.get(word) != 0 { &then } else { &otherwise }));
    }
    Step::new(move |worker| {
        let (entered, taken) = (worker.active, lanes_where(worker, condition, true));
        if !taken.is_empty() {
            worker.active = taken;
            run_part(worker, &then)?;
        }
        if !otherwise.is_empty() {
            let mut rest = entered;
            rest.remove(&taken);
            if worker.resume(&rest).is_ok() {
                run_part(worker, &otherwise)?;
            }
        }
        worker.resume(&entered)
    })
}

/// A `BREAK` from a loop that all lanes leave together.
pub fn break_together(condition: Word) -> Step {
    Step::new(move |worker| if worker.get(condition) != 0 { Err(Exit::Break) } else { Ok(()) })
}

/// A `BREAK` from a [divergent loop](divergent_loop).
pub fn break_lanes(condition: Input) -> Step {
    Step::new(move |worker| {
        let leaving = lanes_where(worker, condition, true);
        if !leaving.is_empty() {
            worker.running.remove(&leaving);
            worker.active.remove(&leaving);
        }
        worker.proceed()
    })
}

pub fn assert(stmt: StmtId, condition: Input) -> Step {
    let fault = Fault::check(stmt, 0, [0, 0]);
    if let Input::Word(word) = condition {
        return Step::new(move |worker| if worker.get(word) != 0 { Ok(()) } else { worker.fail_all(fault) });
    }
    Step::new(move |worker| {
        let failed = lanes_where(worker, condition, false);
        if failed.is_empty() { Ok(()) } else { worker.fail(failed.window().start, fault) }
    })
}

/// Which iterations a loop runs, counted from 0.
#[derive(Clone, Copy)]
pub enum Iterations {
    /// As many as this word says.
    Count(Word),
    /// Those that the chunk gives this level of a threaded nest.
    Level(usize),
}

/// How a loop counts: in iteration `t`, `index` is `first + t * step`.
#[derive(Clone, Copy)]
pub struct Counter {
    pub index: Word,
    pub first: Word,
    pub step: u64,
    pub iterations: Iterations,
}

impl Counter {
    #[inline]
    fn range(&self, worker: &Worker) -> Range<u64> {
        match self.iterations {
            Iterations::Count(count) => 0..worker.get(count),
            Iterations::Level(level) => {
                let [start, end] = worker.share().chunk.ranges[level];
                start..end
            }
        }
    }

    #[inline(always)]
    fn enter(&self, worker: &mut Worker, iteration: u64) -> Flow {
        worker.set(self.index, worker.get(self.first).wrapping_add(iteration.wrapping_mul(self.step)));
        worker.poll()
    }
}

/// A loop outside lane loops, or one whose lanes keep together.
pub fn uniform_loop(counter: Counter, body: Vec<Step>) -> Step {
    Step::new(move |worker| {
        for iteration in counter.range(worker) {
            counter.enter(worker, iteration)?;
            match worker.run(&body) {
                Err(Exit::Break) => break,
                flow => flow?,
            }
        }
        Ok(())
    })
}

/// A loop that lanes leave at different times: by `BREAK`, or once they have run their own number of `trips`.
pub fn divergent_loop(counter: Counter, trips: Option<Block>, body: Vec<Step>) -> Step {
    Step::new(move |worker| {
        let (entered, running) = (worker.active, worker.running);
        let mut next_exit = 0;
        for iteration in counter.range(worker) {
            if let Some(trips) = trips.filter(|_| iteration == next_exit) {
                next_exit = drop_finished(worker, trips, iteration);
            }
            counter.enter(worker, iteration)?;
            match worker.proceed().and_then(|()| worker.run(&body)) {
                Err(Exit::Idle) => break,
                flow => flow?,
            }
        }
        worker.running = running;
        worker.running.truncate(worker.first_retired());
        worker.resume(&entered)
    })
}

/// Deactivates the lanes that have no more than `done` trips, and returns the fewest that any other has.
fn drop_finished(worker: &mut Worker, trips: Block, done: u64) -> u64 {
    // SAFETY: a block is valid over the active groups.
    unsafe { worker.active.keep_above(worker.lanes(trips), done) }
}

/// The loop that has the lanes. Its counter gives the index of lane 0.
pub struct LaneLoop {
    pub counter: Counter,
    /// The lanes in a block: a power of two, and a multiple of a group.
    pub width: usize,
    pub block_count: usize,
    /// These run once each, over a power of two of lanes that takes in all that the body uses.
    pub before: Vec<Step>,
    pub after: Vec<Step>,
    pub body: Vec<Step>,
}

impl LaneLoop {
    pub fn into_step(self) -> Step {
        Step::new(move |worker| {
            (worker.width, worker.block_count) = (self.width, self.block_count);
            let Range { mut start, end } = self.counter.range(worker);
            let lanes_from = |start: u64| (end - start).min(self.width as u64) as usize;
            let used = lanes_from(start).next_power_of_two().max(GROUP);
            worker.active = Mask::first(used);
            worker.run(&self.before)?;
            while start < end {
                let count = lanes_from(start);
                (worker.active, worker.running) = (Mask::first(count), Mask::first(count));
                self.counter.enter(worker, start)?;
                worker.run(&self.body)?;
                if worker.fault.is_some() {
                    return Err(Exit::Idle);
                }
                start += count as u64;
            }
            worker.active = Mask::first(used);
            worker.run(&self.after)
        })
    }
}

/// A threaded loop, whose routine has registers of its own and shares values with this one through the frame.
pub struct Threaded {
    pub threaded: ThreadedLoop,
    pub routine: Routine,
    pub trips: Word,
    /// The registers that it reads or reduces into.
    pub given: Vec<(Reg, Word)>,
    /// Where the results of its reductions go.
    pub taken: Vec<(Reg, Word)>,
}

impl Threaded {
    pub fn into_step(self) -> Step {
        Step::new(move |worker| {
            let frame = worker.frame;
            self.given.iter().for_each(|&(reg, word)| frame.set_word(reg, worker.get(word)));
            let body = |frame: &Frame, worker, chunk: &Chunk, partials| {
                // SAFETY: the frame was made for the whole program, this loop included.
                unsafe { self.routine.run(frame, Some(Share { worker, chunk, partials })) }
            };
            match self.threaded.run(frame, worker.get(self.trips), body) {
                Ok(()) => self.taken.iter().for_each(|&(reg, word)| worker.set(word, frame.word(reg))),
                Err(Stop::Fault(fault)) => return worker.fail_all(fault),
                Err(Stop::Interrupted) => return Err(Exit::Interrupted),
            }
            Ok(())
        })
    }
}
