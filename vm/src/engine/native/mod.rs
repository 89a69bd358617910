//! The native engines: they fill the ports of compiled functions from the frame, and call them.

mod direct;

pub(crate) use direct::LoneCall;

use crate::runtime::{self, Chunk, Fault, Frame, Needs, Observer, Region, Stop, ThreadedLoop};
use lanevm_isa::{Buf, Reg, StmtId, Type};
use lanevm_native::{Executable, FaultRecord, Launcher, Port, Sizer, Status, Unit};
use lanevm_schedule::{Extent, MAX_SPLIT_LEVELS, Plan};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::mem::offset_of;
use std::sync::Arc;
use std::time::Instant;

const _: () = assert!(runtime::PARTIAL_BYTES == lanevm_native::PARTIAL_BYTES);
const _: () = assert!(
    offset_of!(Region, base) == offset_of!(lanevm_native::Region, base)
        && offset_of!(Region, len) == offset_of!(lanevm_native::Region, len)
        && offset_of!(Region, granted) == offset_of!(lanevm_native::Region, granted)
);

/// About two instructions a cycle.
const INSTRUCTION_NS: f32 = 0.16;

/// Chunks of this many iterations start on a cache line, for any element type, and hold whole vectors.
const LANE_GRANULE: u64 = 64;

/// A unit, with its ports sorted by what fills them. Each is given as its distance in words from the context.
struct Function {
    unit: Unit,
    values: Vec<(isize, Reg)>,
    bases: Vec<(isize, Buf)>,
    slow_paths: Vec<(isize, u64)>,
    /// These three are always filled. Any that the unit lacks is a spare word below its ports.
    stop_flags: [isize; 2],
    ranges: [[isize; 2]; MAX_SPLIT_LEVELS],
    partials: isize,
    /// Those that only a serial function has, or one with dynamic buffers.
    others: Vec<(isize, Port)>,
}

impl Function {
    fn new(unit: Unit) -> Function {
        let (ports, spare) = (unit.ports.clone(), -1 - unit.ports.len() as isize);
        let mut function = Function {
            unit,
            values: Vec::new(),
            bases: Vec::new(),
            slow_paths: Vec::new(),
            stop_flags: [spare; 2],
            ranges: [[spare; 2]; MAX_SPLIT_LEVELS],
            partials: spare,
            others: Vec::new(),
        };
        for (at, &port) in (1..).map(isize::wrapping_neg).zip(&ports) {
            match port {
                Port::Value(reg) => function.values.push((at, reg)),
                Port::Base(root) => function.bases.push((at, root)),
                Port::SlowPath(path) => function.slow_paths.push((at, path.address())),
                Port::StopFlag(flag) => function.stop_flags[usize::from(flag)] = at,
                Port::Start(level) => function.ranges[usize::from(level)][0] = at,
                Port::End(level) => function.ranges[usize::from(level)][1] = at,
                Port::Partials => function.partials = at,
                _ => function.others.push((at, port)),
            }
        }
        function
    }
}

struct Threaded {
    id: StmtId,
    function: Function,
    runner: ThreadedLoop,
}

enum Step {
    Serial(Box<Function>),
    Threaded {
        /// In [`Code::loops`].
        position: usize,
        /// In the program's body.
        top: usize,
        /// The upper bound, if the loop counts by 1 from 0 to a number or an `i64` register.
        count: Option<Extent>,
    },
    Clear(Buf),
}

pub(crate) struct Code {
    steps: Vec<Step>,
    /// As in [`Executable`].
    lines: Vec<Vec<u32>>,
    /// Sorted by statement.
    loops: Vec<Threaded>,
    /// The room for any function's ports and a spare word, below its context.
    port_bytes: usize,
    scratch_bytes: usize,
    calls: Vec<direct::Call>,
}

/// What a function's launcher and sizer work with.
struct Caller<'a> {
    code: &'a Code,
    frame: &'a Frame<'a>,
    worker: usize,
    /// Why one of them failed.
    failure: Cell<Option<Stop>>,
}

unsafe extern "C" fn launch_nested(caller: u64, position: u64, trips: u64) -> u64 {
    // SAFETY: the port holds the address of the `Caller` that is calling the function, and so is alive.
    let caller = unsafe { &*(caller as *const Caller) };
    // SAFETY: the frame is the one that `run` was promised, and the function has published the loop's registers.
    let outcome = unsafe { caller.code.run_threaded(caller.frame, position as usize, trips) };
    outcome.map_err(|stop| caller.failure.set(Some(stop))).is_err().into()
}

unsafe extern "C" fn size_buffer(caller: u64, declaration: u64, words: *const i64) -> u64 {
    // SAFETY: as in `launch_nested`.
    let caller = unsafe { &*(caller as *const Caller) };
    let (stmt, buf, plan) = (StmtId((declaration >> 32) as u32), Buf(declaration as u32), caller.frame.plan);
    let has_window = plan.layout(buf).within.is_some_and(|within| !plan.code[within].kind.is_open());
    // SAFETY: the function has written this many words, and is running the declaration as this worker.
    let outcome = unsafe {
        let words = std::slice::from_raw_parts(words, plan.layout(buf).shape.len() + 2 * usize::from(has_window));
        caller.frame.declare(caller.worker, (stmt, buf), words)
    };
    outcome.map_err(|stop| caller.failure.set(Some(stop))).is_err().into()
}

impl Code {
    pub fn new(plan: &Plan, Executable { steps, lines, loops }: Executable) -> Code {
        use lanevm_native::Step as Given;
        let serial = steps.iter().filter_map(|step| if let Given::Serial(unit) = step { Some(unit) } else { None });
        let units = || serial.clone().chain(loops.iter().map(|entry| &entry.1));
        let port_bytes =
            units().map(|unit| size_of::<u64>() * (unit.ports.len() + 1)).max().unwrap_or(0).next_multiple_of(64);
        let scratch_bytes = port_bytes + units().map(|unit| unit.scratch_bytes).max().unwrap_or(0);
        let threaded = |(id, unit)| {
            Some(Threaded { id, function: Function::new(unit), runner: ThreadedLoop::new(plan, plan.repeated(id))? })
        };
        let loops: Vec<Threaded> = loops.into_iter().filter_map(threaded).collect();
        let mut code = Code { steps: Vec::new(), lines, loops, port_bytes, scratch_bytes, calls: Vec::new() };
        let steps = steps.into_iter().map(|step| match step {
            Given::Serial(unit) => Step::Serial(Box::new(Function::new(unit))),
            Given::Threaded { top, id } => {
                let stmt = &plan.code.body[top];
                let plain = stmt.as_loop().filter(|looped| looped.step == 1 && looped.lo.as_constant() == Some(0));
                let count = plain.and_then(|looped| {
                    let reg = looped.hi.as_reg().filter(|&reg| plan.code[reg].ty == Type::I64);
                    reg.map(Extent::Reg).or(looped.hi.as_constant().map(Extent::Constant))
                });
                Step::Threaded { position: code.position(id), top, count }
            }
            Given::Clear(buf) => Step::Clear(buf),
        });
        code.steps = steps.collect();
        code.calls = code.direct_calls(plan);
        code
    }

    #[inline]
    pub fn needs(&self) -> Needs {
        Needs {
            scratch_bytes: self.scratch_bytes,
            context_bytes: self.direct_bytes(),
            private_lanes: lanevm_schedule::PRIVATE_LANES,
            instruction_ns: INSTRUCTION_NS,
            lane_granule: LANE_GRANULE,
        }
    }

    /// Roughly the memory of its functions, those that it shares included.
    pub fn bytes(&self) -> usize {
        let serial =
            self.steps.iter().filter_map(|step| if let Step::Serial(own) = step { Some(&**own) } else { None });
        let codes = serial.chain(self.loops.iter().map(|looped| &looped.function)).map(|function| &function.unit.code);
        let distinct: FxHashMap<_, _> = codes.map(|code| (Arc::as_ptr(code), code.bytes())).collect();
        distinct.values().sum()
    }

    #[inline]
    fn position(&self, id: StmtId) -> usize {
        self.loops.partition_point(|threaded| threaded.id < id)
    }

    /// The frame must have been made for this code's plan and [needs](Self::needs).
    #[inline(always)]
    pub unsafe fn run(&self, frame: &Frame) -> Result<(), Stop> {
        // SAFETY: the caller's promise.
        unsafe {
            match frame.direct_calls() {
                Some(wanted) => self.run_direct(frame, wanted),
                None => self.run_steps(frame, &self.steps),
            }
        }
    }

    /// As for [`run`](Self::run).
    pub unsafe fn run_timed(&self, frame: &Frame, observer: &mut Observer) -> Result<(), Stop> {
        let mut lines = self.lines.iter();
        for steps in self.steps.split_inclusive(|step| !matches!(step, Step::Clear(_))) {
            let start = Instant::now();
            // SAFETY: the caller's promise, and the earlier steps have run.
            unsafe { self.run_steps(frame, steps) }?;
            observer(lines.next().map_or(&[], Vec::as_slice), start.elapsed());
        }
        Ok(())
    }

    /// As for [`run`](Self::run), and all steps before `steps` have run.
    #[inline(never)]
    unsafe fn run_steps(&self, frame: &Frame, steps: &[Step]) -> Result<(), Stop> {
        for step in steps {
            frame.poll(0)?;
            match *step {
                Step::Threaded { position, top, count } => {
                    // SAFETY: the caller's promise, and earlier steps have published the loop's registers.
                    unsafe { self.run_threaded(frame, position, trips(frame, top, count)) }?;
                }
                // SAFETY: as above.
                Step::Serial(ref function) => unsafe { self.call_with_others(frame, function, None) }?,
                // SAFETY: the frame gives the local this many elements.
                Step::Clear(buf) => unsafe { frame.clear(0, frame.base(buf, 0), local_bytes(frame, buf)) }?,
            }
        }
        Ok(())
    }

    /// As for [`run`](Self::run), and `trips` is the loop's number of iterations.
    #[inline(never)]
    unsafe fn run_threaded(&self, frame: &Frame, position: usize, trips: u64) -> Result<(), Stop> {
        let Threaded { function, runner, .. } = &self.loops[position];
        runner.run(
            frame,
            trips,
            #[inline(always)]
            |frame: &Frame, worker, chunk: &Chunk, partials| {
                let context = self.context(frame, Some(worker));
                // SAFETY: the caller's promise; the ports lie in this worker's scratch, and it alone has this chunk.
                unsafe {
                    function.fill_ranges(chunk, context);
                    context.offset(function.partials).write(partials as u64);
                    if function.others.is_empty() {
                        function.call(frame, worker, context)
                    } else {
                        self.call_with_others(frame, function, Some(worker))
                    }
                }
            },
        )
    }

    /// As for [`run`](Self::run), and `function` is one of this code's steps. With a `worker` it is a threaded loop
    /// instead, whose ports for its chunk are filled.
    #[inline(never)]
    unsafe fn call_with_others(&self, frame: &Frame, function: &Function, worker: Option<usize>) -> Result<(), Stop> {
        let (context, worker) = (self.context(frame, worker), worker.unwrap_or(0));
        let caller = Caller { code: self, frame, worker, failure: Cell::new(None) };
        for &(at, port) in &function.others {
            let word = match port {
                Port::Word(reg) => frame.word_address(reg) as u64,
                Port::LeastSplit(id) => self.loops[self.position(id)].runner.least_split_trips(frame),
                Port::Nested(id) => self.position(id) as u64,
                Port::Launcher => launch_nested as Launcher as usize as u64,
                Port::LauncherData | Port::SizerData => (&raw const caller) as u64,
                Port::Sizer => size_buffer as Sizer as usize as u64,
                Port::Declaration(stmt, buf) => u64::from(stmt.0) << 32 | u64::from(buf.0),
                Port::Region(root) => frame.region(root, worker) as u64,
                _ => unreachable!("{port:?} has a table of its own"),
            };
            // SAFETY: the ports lie in the scratch.
            unsafe { context.offset(at).write(word) };
        }
        // SAFETY: the caller's promise.
        unsafe { function.call(frame, worker, context) }.map_err(|stop| caller.failure.get().unwrap_or(stop))
    }

    /// It is aligned, and has `port_bytes` of the scratch below it.
    #[inline]
    fn context(&self, frame: &Frame, worker: Option<usize>) -> *mut u64 {
        frame.scratch(worker).wrapping_add(self.port_bytes).cast()
    }
}

impl Function {
    /// The ports around `context` must be this function's, and this thread's alone.
    #[inline(always)]
    unsafe fn fill_ranges(&self, chunk: &Chunk, context: *mut u64) {
        for (&at, &word) in self.ranges.as_flattened().iter().zip(chunk.ranges.as_flattened()) {
            // SAFETY: the caller's promise.
            unsafe { context.offset(at).write(word) };
        }
    }

    /// Fills the ports that any function may have. As for [`fill_ranges`](Self::fill_ranges).
    #[inline(always)]
    unsafe fn fill(&self, frame: &Frame, worker: usize, context: *mut u64) {
        // SAFETY: the caller's promise.
        let fill = |at: isize, word: u64| unsafe { context.offset(at).write(word) };
        self.slow_paths.iter().for_each(|&(at, address)| fill(at, address));
        for &(at, reg) in &self.values {
            fill(at, frame.word(reg));
        }
        for &(at, root) in &self.bases {
            fill(at, frame.base(root, worker) as u64);
        }
        for (&at, flag) in self.stop_flags.iter().zip(frame.stop_flags(worker)) {
            fill(at, flag.as_ptr() as u64);
        }
    }

    /// Fills those ports, and calls the function. The others must be filled, the frame must suit the function's plan, and
    /// the scratch around `context` must be this thread's alone.
    #[inline(always)]
    unsafe fn call(&self, frame: &Frame, worker: usize, context: *mut u64) -> Result<(), Stop> {
        // SAFETY: the caller's promise.
        unsafe {
            self.fill(frame, worker, context);
            self.outcome(self.unit.code.call(context.cast()), context)
        }
    }

    /// What it means that the function has just returned `status` in `context`.
    #[inline]
    unsafe fn outcome(&self, status: Status, context: *mut u64) -> Result<(), Stop> {
        match status {
            Status::Done => Ok(()),
            Status::Fault => {
                // SAFETY: the scratch starts with the record, which the function has filled.
                let FaultRecord { site, value, size, .. } = unsafe { context.cast::<FaultRecord>().read() };
                let (stmt, axis) = self.unit.sites[site as usize];
                Err(Stop::Fault(Fault::check(stmt, axis, [value, size])))
            }
            Status::Interrupted | Status::CallFailed => Err(Stop::Interrupted),
        }
    }
}

/// The iterations of the loop at position `top` of the program's body, which are `count` if it has one.
#[inline]
fn trips(frame: &Frame, top: usize, count: Option<Extent>) -> u64 {
    let evaluate = || {
        let looped = frame.plan.code.body[top].as_loop();
        looped.map_or(0, |looped| looped.trips(frame.index(&looped.lo), frame.index(&looped.hi)))
    };
    count.map_or_else(evaluate, |hi| (frame.extent(hi) as i64).max(0) as u64)
}

fn local_bytes(frame: &Frame, buf: Buf) -> usize {
    frame.len(buf) * frame.plan.code[buf].ty.bytes()
}
