//! A program with its plans and code: what the cache holds.

use crate::engine::{Backend, Code};
use crate::runtime::Needs;
use crate::{Program, Result, signature};
use lanevm_isa::analysis::{Extent, Machine, Plan, Trips, Work};
use lanevm_isa::{Buf, BufferKind, Decl, Reg, walk};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// An output that some `TRIM` names.
pub(crate) struct Trim {
    /// Its position in the signature.
    pub slot: usize,
    /// The position of its first extent in [`Variant::extents`].
    pub extent: usize,
    pub length: Reg,
}

/// A plan and the code made from it.
pub(crate) struct Variant {
    pub plan: Plan,
    pub code: Code,
    pub needs: Needs,
    /// The `.local` buffers that are used.
    pub locals: Vec<Buf>,
    /// The `.out` buffers that must start as zeros, each after its position in the signature.
    pub cleared: Vec<(usize, Buf)>,
    /// The declared shapes of all outputs, end to end.
    pub extents: Vec<Extent>,
    pub trims: Vec<Trim>,
    /// Whether any loop is threaded.
    pub threaded: bool,
    /// The most registers that one threaded loop reduces into.
    pub reductions: usize,
    /// The threaded loops that an [inward](Plan::inward) plan passes over, each with the work of one iteration.
    pub yielding: Vec<(Trips, Work)>,
}

impl Variant {
    pub fn new(plan: Plan, code: Code) -> Variant {
        let buffers = (0..plan.layouts.len() as u32).map(Buf);
        let locals = buffers.filter(|&buf| plan.layout(buf).home.is_some()).collect();
        let (mut cleared, mut extents, mut trims) = (Vec::new(), Vec::new(), Vec::new());
        for (slot, decl) in signature::declarations(&plan.code).enumerate() {
            if let Decl::Buf(buf) = decl
                && plan.code[buf].kind == BufferKind::Out
            {
                let layout = plan.layout(buf);
                cleared.extend(layout.clear.then_some((slot, buf)));
                trims.extend(layout.trimmed.map(|length| Trim { slot, extent: extents.len(), length }));
                extents.extend(&layout.shape);
            }
        }
        let (mut reductions, mut yielding) = (None, Vec::new());
        walk(&plan.code.body, &mut |stmt| {
            if let Some(looped) = plan.find_loop(stmt.id)
                && let Some(threading) = &looped.threading
            {
                reductions = reductions.max(Some(looped.reductions.len()));
                yielding.extend(threading.yields.clone().map(|trips| (trips, threading.work.clone())));
            }
        });
        let (threaded, reductions) = (reductions.is_some(), reductions.unwrap_or(0));
        Variant { plan, needs: code.needs(), code, locals, cleared, extents, trims, threaded, reductions, yielding }
    }
}

/// Which plan a launch runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Choice {
    #[default]
    Hopeful,
    /// The hopeful plan's tests fail. Most such launches end in an error.
    Careful,
    /// The outer loops have few and long iterations, as in the softmax of one row.
    Inward,
}

pub(crate) struct Compiled {
    /// No other in this process ever has the same, as one might have the same address.
    pub id: u64,
    pub program: Program,
    pub hopeful: Variant,
    /// These two are made by the first launch that chooses them.
    careful: OnceLock<Variant>,
    inward: OnceLock<Variant>,
}

impl Compiled {
    pub fn new(backend: &Backend, program: Program) -> Result<Compiled> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let _span = tracing::debug_span!("compile", program = program.name()).entered();
        let hopeful = backend.compile(|machine| Plan::hopeful(program.code(), machine))?;
        Ok(Compiled {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            program,
            hopeful,
            careful: OnceLock::new(),
            inward: OnceLock::new(),
        })
    }

    #[inline]
    pub fn variant(&self, backend: &Backend, choice: Choice) -> Result<&Variant> {
        match choice {
            Choice::Hopeful => Ok(&self.hopeful),
            Choice::Careful => self.on_demand(backend, choice, &self.careful, Plan::careful),
            Choice::Inward => self.on_demand(backend, choice, &self.inward, Plan::inward),
        }
    }

    #[cold]
    fn on_demand<'a>(
        &self,
        backend: &Backend,
        choice: Choice,
        cell: &'a OnceLock<Variant>,
        plan: fn(&lanevm_isa::Program, &Machine) -> Plan,
    ) -> Result<&'a Variant> {
        if let Some(variant) = cell.get() {
            return Ok(variant);
        }
        let _span = tracing::debug_span!("compile", program = self.program.name(), plan = ?choice).entered();
        let variant = backend.compile(|machine| plan(self.program.code(), machine))?;
        Ok(cell.get_or_init(|| variant))
    }
}
