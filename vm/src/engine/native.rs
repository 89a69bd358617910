//! The native engines: they fill the ports of compiled functions from the frame, and call them.

use crate::runtime::{self, Chunk, Fault, Frame, Needs, Stop, ThreadedLoop};
use lanevm_isa::analysis::Plan;
use lanevm_isa::{Buf, StmtId};
use lanevm_native::{Executable, FaultRecord, Launcher, Port, Status, Step, Unit};
use std::cell::Cell;

const _: () = assert!(runtime::PARTIAL_BYTES == lanevm_native::PARTIAL_BYTES);

/// About two instructions a cycle.
const INSTRUCTION_NS: f32 = 0.16;

/// Chunks of this many iterations start on a cache line, for any element type, and hold whole vectors.
const LANE_GRANULE: u64 = 64;

struct Threaded {
    id: StmtId,
    unit: Unit,
    runner: ThreadedLoop,
}

pub(crate) struct Code {
    steps: Vec<Step>,
    /// Sorted by statement.
    loops: Vec<Threaded>,
    /// The room for any function's ports, below its context.
    port_bytes: usize,
    scratch_bytes: usize,
}

/// What a serial function's launcher works with.
struct Caller<'a> {
    code: &'a Code,
    frame: &'a Frame<'a>,
    failure: Cell<Stop>,
}

/// Who is calling a function.
#[derive(Clone, Copy)]
enum Role<'a> {
    Serial(&'a Caller<'a>),
    Worker { worker: usize, chunk: &'a Chunk, partials: *mut u8 },
}

unsafe extern "C" fn launch_nested(caller: u64, position: u64, trips: u64) -> u64 {
    // SAFETY: the port holds the address of the `Caller` that is calling the function, and so is alive.
    let caller = unsafe { &*(caller as *const Caller) };
    // SAFETY: the frame is the one that `run` was promised, and the function has published the loop's registers.
    let outcome = unsafe { caller.code.run_threaded(caller.frame, position as usize, trips) };
    outcome.map_err(|stop| caller.failure.set(stop)).is_err().into()
}

impl Code {
    pub fn new(plan: &Plan, Executable { steps, loops }: Executable) -> Code {
        let serial = steps.iter().filter_map(|step| if let Step::Serial(unit) = step { Some(unit) } else { None });
        let units = || serial.clone().chain(loops.iter().map(|entry| &entry.1));
        let port_bytes =
            units().map(|unit| size_of::<u64>() * unit.ports.len()).max().unwrap_or(0).next_multiple_of(64);
        let scratch_bytes = port_bytes + units().map(|unit| unit.scratch_bytes).max().unwrap_or(0);
        let threaded = |(id, unit)| Some(Threaded { id, unit, runner: ThreadedLoop::new(plan, id)? });
        Code { steps, loops: loops.into_iter().filter_map(threaded).collect(), port_bytes, scratch_bytes }
    }

    #[inline]
    pub fn needs(&self) -> Needs {
        Needs {
            scratch_bytes: self.scratch_bytes,
            private_lanes: lanevm_native::PRIVATE_LANES,
            instruction_ns: INSTRUCTION_NS,
            lane_granule: LANE_GRANULE,
        }
    }

    #[inline]
    fn position(&self, id: StmtId) -> usize {
        self.loops.partition_point(|threaded| threaded.id < id)
    }

    /// The frame must have been made for this code's plan and [needs](Self::needs).
    #[inline]
    pub unsafe fn run(&self, frame: &Frame) -> Result<(), Stop> {
        for step in &self.steps {
            frame.poll(0)?;
            match *step {
                Step::Threaded(top) => {
                    let stmt = &frame.plan.code.body[top];
                    let trips = stmt.as_loop().map_or(0, |l| l.trips(frame.index(&l.lo), frame.index(&l.hi)));
                    // SAFETY: the caller's promise, and earlier steps have published the loop's registers.
                    unsafe { self.run_threaded(frame, self.position(stmt.id), trips) }?;
                }
                Step::Serial(ref unit) => {
                    let caller = Caller { code: self, frame, failure: Cell::new(Stop::Interrupted) };
                    // SAFETY: as above.
                    unsafe { self.call(frame, unit, Role::Serial(&caller)) }?;
                }
                // SAFETY: the frame gives the local this many elements.
                Step::Clear(buf) => unsafe { frame.base(buf, 0).write_bytes(0, local_bytes(frame, buf)) },
            }
        }
        Ok(())
    }

    /// As for [`run`](Self::run), and `trips` is the loop's number of iterations.
    #[inline]
    unsafe fn run_threaded(&self, frame: &Frame, position: usize, trips: u64) -> Result<(), Stop> {
        let Threaded { unit, runner, .. } = &self.loops[position];
        // SAFETY: the caller's promise; the runtime hands out each chunk of the loop once.
        runner.run(frame, trips, |worker, chunk: &Chunk, partials| unsafe {
            self.call(frame, unit, Role::Worker { worker, chunk, partials })
        })
    }

    /// As for [`run`](Self::run), and `unit` is this code's, in the role that it was compiled for.
    #[inline]
    unsafe fn call(&self, frame: &Frame, unit: &Unit, role: Role) -> Result<(), Stop> {
        let inside = if let Role::Worker { worker, .. } = role { Some(worker) } else { None };
        let (worker, context) = (inside.unwrap_or(0), frame.scratch(inside).wrapping_add(self.port_bytes));
        for (number, &port) in unit.ports.iter().enumerate() {
            let word = match (port, role) {
                (Port::Value(reg), _) => frame.word(reg),
                (Port::Word(reg), _) => frame.word_address(reg) as u64,
                (Port::Base(root), _) => frame.base(root, worker) as u64,
                (Port::StopFlag(flag), _) => frame.stop_flags(worker)[usize::from(flag)].as_ptr() as u64,
                (Port::Start(level), Role::Worker { chunk, .. }) => chunk.ranges[usize::from(level)][0],
                (Port::End(level), Role::Worker { chunk, .. }) => chunk.ranges[usize::from(level)][1],
                (Port::Partials, Role::Worker { partials, .. }) => partials as u64,
                (Port::LeastSplit(id), _) => self.loops[self.position(id)].runner.least_split_trips(frame),
                (Port::Nested(id), _) => self.position(id) as u64,
                (Port::Launcher, _) => launch_nested as Launcher as usize as u64,
                (Port::LauncherData, Role::Serial(caller)) => std::ptr::from_ref(caller) as u64,
                _ => unreachable!("{port:?} belongs to the other role"),
            };
            // SAFETY: `port_bytes` of the scratch lie below the context, which is aligned.
            unsafe { context.cast::<u64>().sub(number + 1).write(word) };
        }
        // SAFETY: the ports are filled from a frame that suits the plan, and the scratch is this thread's alone.
        match (unsafe { unit.code.call(context) }, role) {
            (Status::Done, _) => Ok(()),
            (Status::Fault, _) => {
                // SAFETY: the scratch starts with the record, which the function has filled.
                let FaultRecord { site, value, .. } = unsafe { context.cast::<FaultRecord>().read() };
                let (stmt, axis) = unit.sites[site as usize];
                Err(Stop::Fault(Fault { stmt, axis, value }))
            }
            (Status::NestedFailed, Role::Serial(caller)) => Err(caller.failure.get()),
            _ => Err(Stop::Interrupted),
        }
    }
}

fn local_bytes(frame: &Frame, buf: Buf) -> usize {
    frame.len(buf) * frame.plan.code[buf].ty.bytes()
}
