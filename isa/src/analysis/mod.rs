//! The analyses that every engine shares. Their result is a [`Plan`]: how each loop and access may run.
//!
//! A plan is made in one of two ways. The *hopeful* plan may rest on conditions that only the launch can test, such as
//! that a loop's whole range of subscripts lies inside a buffer. A launch at which one is false runs the *careful*
//! plan, which assumes nothing and checks such subscripts one by one.

mod cost;
mod coverage;
mod dependence;
mod lanes;
mod nests;
mod range;
mod regions;
mod schedule;
mod slots;
mod storage;
mod symbolic;

pub use cost::{Trips, Work, statement_cost};
pub use dependence::Conflict;
pub use lanes::{Lanes, Pattern};
pub use schedule::MAX_SPLIT_LEVELS;
pub use storage::{Extent, Home, Layout};

use crate::{Buf, Draft, Program, RedOp, Reg, Stmt, StmtId, StmtKind, Target, walk};
use dependence::Independence;
use rustc_hash::{FxHashMap, FxHashSet};
use symbolic::{Condition, Symbols, Tape};

/// The launch refuses any buffer with an extent, or a product of nonzero extents, above this. Proofs rely on it.
pub const MAX_EXTENT: i64 = 1 << 48;

/// A float `RED` folds iterations in blocks of this many.
pub const FOLD_BLOCK: u64 = 512;

/// A float `RED` folds a block's iterations into this many slots.
pub const FOLD_SLOTS: usize = 16;

/// The distances at which the slots fold into each other, in order.
pub const FOLD_HALVES: [usize; 4] = [FOLD_SLOTS / 2, FOLD_SLOTS / 4, FOLD_SLOTS / 8, FOLD_SLOTS / 16];

/// What scheduling needs to know of an engine.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// How many lanes run for the price of one instruction. With 1, no loop gets lanes.
    pub lanes: u32,
    /// The cost of a strided or gathered access over that of a contiguous one.
    pub scatter_cost: f32,
    /// The time that an instruction takes for one lane, over its time outside a lane loop.
    pub lane_share: f32,
}

/// How a load, a store or a `RED` into a buffer runs.
#[derive(Clone, Copy, Debug)]
pub struct AccessPlan {
    /// Bit `n` is set if subscript `n` must be checked where it is used.
    ///
    /// Any other subscript is in range whenever the enclosing loops' indices are within their bounds, whatever the data
    /// and whatever `IF` or `BREAK` would have skipped the access.
    pub checked: u8,
    /// Whether some subscript is covered by a test at launch.
    pub assumed: bool,
    /// How its lanes lie. This is an estimate: it steers choices, and no engine's result may depend on it.
    pub pattern: Pattern,
    /// Whether each iteration of the innermost loop around it touches the element after the one before.
    pub sequential: bool,
    /// Whether this is an integer `RED` in which several lanes may hit one element.
    pub shared: bool,
}

/// How a threaded loop is shared out.
#[derive(Clone, Debug)]
pub struct Threading {
    /// The loops perfectly nested in it, outermost first, whose iterations may be shared out too.
    pub inner: Vec<(StmtId, Trips)>,
    /// The work of one iteration.
    pub work: Work,
    /// Its own iterations, if an [inward](Plan::inward) plan threads the loops inside it instead.
    pub yields: Option<Trips>,
}

/// How a loop runs.
#[derive(Clone)]
pub struct LoopPlan {
    /// Whether it is a `LOOP.PAR`.
    pub parallel: bool,
    /// The number of iterations, if that is constant.
    pub trips: Option<u64>,
    /// A number that it never exceeds.
    pub most_trips: u64,
    /// For a `LOOP.PAR`, the registers from outside that it reduces into.
    pub reductions: Vec<(Reg, RedOp)>,
    /// Why a `LOOP.PAR` runs in order, if it must.
    pub conflict: Option<Conflict>,
    /// Whether the absence of a conflict rests on a test at launch.
    pub assumed: bool,
    /// The root buffers that iterations share through integer `RED`s alone, each with its operator. If the loop is
    /// threaded, each worker but the first needs a copy of them.
    pub shared: Vec<(Buf, RedOp)>,
    /// Set if this loop gets the vector lanes. No loop inside it does.
    pub lanes: Option<Lanes>,
    /// Set if this loop is spread over threads. It is not inside a lane loop or another threaded loop.
    pub threading: Option<Threading>,
}

impl LoopPlan {
    /// Whether iterations may run in any order.
    pub fn is_independent(&self) -> bool {
        self.parallel && self.conflict.is_none()
    }
}

/// A program made ready for an engine.
pub struct Plan {
    /// The program to run. Its statements, registers and buffers keep the numbers that they have in the source.
    ///
    /// Loops may have been interchanged, or collapsed, which adds views. `Declare` stands only for a `.local` that is used, just before
    /// its first use. Registers beyond the source's are all sizes, and cannot fail once the source's are checked.
    pub code: Draft,
    /// By buffer.
    pub layouts: Vec<Layout>,
    /// The number of slots that locals share.
    pub slots: usize,
    /// Each collapsed pair of loops as `(outer, inner)`, innermost pairs first.
    pub collapsed: Vec<(StmtId, StmtId)>,
    /// Each pair of loops that have changed places, as `(outer, inner)` in the source.
    pub interchanged: Vec<(StmtId, StmtId)>,
    /// The work of the whole program.
    pub work: Work,
    loops: FxHashMap<StmtId, LoopPlan>,
    accesses: FxHashMap<StmtId, AccessPlan>,
    assumptions: Vec<Condition>,
    tape: Tape,
}

impl Plan {
    /// The plan that may rest on tests at launch.
    pub fn hopeful(program: &Program, machine: &Machine) -> Plan {
        Plan::new(program, machine, true, false)
    }

    /// The plan that is right for every launch. Its code, registers and buffers are those of the hopeful plan.
    pub fn careful(program: &Program, machine: &Machine) -> Plan {
        Plan::new(program, machine, false, false)
    }

    /// The hopeful plan, for a launch at which the loops that [yield](Threading::yields) have too few iterations to
    /// occupy the threads. Its code, registers, buffers and tests are the same.
    pub fn inward(program: &Program, machine: &Machine) -> Plan {
        Plan::new(program, machine, true, true)
    }

    fn new(program: &Program, machine: &Machine, may_assume: bool, inward: bool) -> Plan {
        let mut code = Draft::clone(program);
        let mut body = std::mem::take(&mut code.body);
        storage::sink_declarations(&code, &mut body);
        code.body = body;
        let nests::Reshaped { collapsed, interchanged } = nests::reshape(&mut code);

        let mut symbols = Symbols::trace(&code, may_assume);
        let mut accesses = range::analyse(&code.body, &mut symbols);
        let mut loops = FxHashMap::default();
        walk(&code.body, &mut |stmt| loops.extend(plan_loop(&code, stmt, &mut symbols).map(|plan| (stmt.id, plan))));
        let work =
            schedule::Scheduler { code: &code, symbols: &symbols, machine, loops: &mut loops, accesses: &mut accesses }
                .run(inward);
        let (layouts, slots) = storage::plan(&mut code, &symbols, &loops);

        let mut assumptions = symbols.assumptions.take().unwrap_or_default();
        let mut seen = FxHashSet::default();
        assumptions.retain(|condition| seen.insert(condition.clone()));
        let mut wanted = Vec::new();
        assumptions.iter().for_each(|condition| condition.collect_atoms(&mut wanted));
        for threading in loops.values().filter_map(|plan| plan.threading.as_ref()) {
            threading.work.collect_atoms(&mut wanted);
            threading.yields.iter().for_each(|trips| trips.collect_atoms(&mut wanted));
        }
        work.collect_atoms(&mut wanted);
        let tape = Tape::new(&symbols.atoms, wanted);
        Plan { code, layouts, slots, collapsed, interchanged, work, loops, accesses, assumptions, tape }
    }

    /// The plan of the loop `id`, if that is a loop of [`code`](Self::code).
    pub fn find_loop(&self, id: StmtId) -> Option<&LoopPlan> {
        self.loops.get(&id)
    }

    /// The plan of a loop of [`code`](Self::code).
    pub fn of_loop(&self, id: StmtId) -> &LoopPlan {
        &self.loops[&id]
    }

    /// The plan of a statement that has an [access](Stmt::access).
    pub fn of_access(&self, id: StmtId) -> AccessPlan {
        self.accesses[&id]
    }

    /// The layout of a buffer.
    pub fn layout(&self, buf: Buf) -> &Layout {
        &self.layouts[buf.0 as usize]
    }

    /// Whether the plan rests on any test at launch.
    pub fn assumes(&self) -> bool {
        !self.assumptions.is_empty()
    }

    /// The length of the slice that [`holds`](Self::holds) fills.
    pub fn launch_values(&self) -> usize {
        self.tape.values()
    }

    /// Whether this plan is right for a launch whose integer registers, widened to `i64`, are as `value_of` says.
    /// Fills `values` for [`Work`] and [`Trips`].
    #[inline]
    pub fn holds(&self, value_of: impl Fn(Reg) -> i64, values: &mut [i64]) -> bool {
        self.tape.run(value_of, values);
        self.assumptions.iter().all(|condition| condition.holds(values))
    }
}

fn plan_loop(code: &Draft, stmt: &Stmt, symbols: &mut Symbols) -> Option<LoopPlan> {
    let looped = stmt.as_loop()?;
    let span = &symbols.loops[&stmt.id].span;
    let trips = |span: i128| (span.clamp(0, u64::MAX.into()) as u64).div_ceil(looped.step as u64);
    let mut plan = LoopPlan {
        parallel: looped.parallel,
        trips: span.as_constant().map(trips),
        most_trips: trips(symbols.atoms.range(span).hi),
        reductions: Vec::new(),
        conflict: None,
        assumed: false,
        shared: Vec::new(),
        lanes: None,
        threading: None,
    };
    if looped.parallel {
        let mut trims = false;
        stmt.walk(&mut |inner| match inner.kind {
            StmtKind::Trim { .. } => trims = true,
            StmtKind::Reduce { op, target: Target::Reg(reg), .. } if reg < looped.index => {
                plan.reductions.push((reg, op))
            }
            _ => {}
        });
        plan.reductions.sort_by_key(|reduction| reduction.0);
        plan.reductions.dedup();
        let lone = || Ok(Independence { shared: Vec::new(), assumed: false });
        match if plan.most_trips <= 1 && !trims { lone() } else { dependence::analyse(code, stmt, symbols) } {
            Ok(independence) => (plan.shared, plan.assumed) = (independence.shared, independence.assumed),
            Err(conflict) => plan.conflict = Some(conflict),
        }
    }
    Some(plan)
}

/// Whether a loop with this body has a `BREAK` of its own.
pub fn breaks(body: &[Stmt]) -> bool {
    body.iter().any(|stmt| match &stmt.kind {
        StmtKind::If { then, otherwise, .. } => breaks(then) || breaks(otherwise),
        kind => matches!(kind, StmtKind::Break { .. }),
    })
}

/// The registers that are declared before `stmt` and written inside it, in order.
pub fn outer_writes(stmt: &Stmt) -> Vec<Reg> {
    let mut written = Vec::new();
    stmt.walk(&mut |inner| written.extend(inner.written().filter(|&reg| reg < stmt.first_new)));
    written.sort_unstable();
    written.dedup();
    written
}
