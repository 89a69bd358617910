//! A program with its plans and code: what the cache holds.

use crate::data::Arg;
use crate::engine::{Backend, Code};
use crate::error::Result;
use crate::float_mode;
use crate::outputs::Arrays;
use crate::program::Program;
use crate::runtime::{Brakes, Choice, Finished, Frame, LaunchPlan, Observer, Runtime, Workspace};
use lanevm_isa::analysis::{Machine, Plan};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use tracing::Level;

/// What a statement takes in a program, and again in each of its plans.
const STATEMENT_BYTES: usize = 300;

/// A plan and the code made from it.
pub(crate) struct Variant {
    pub launch: LaunchPlan,
    pub code: Code,
    /// Roughly the memory of both.
    bytes: usize,
}

impl Variant {
    fn new(backend: &Backend, plan: impl Fn(&Machine) -> Plan) -> Result<Variant> {
        let _mode = float_mode::Standard::enter();
        let (plan, code) = backend.compile(plan)?;
        let bytes = plan.code.size() * STATEMENT_BYTES + code.bytes(&plan);
        Ok(Variant { launch: LaunchPlan::new(plan, code.needs()), code, bytes })
    }
}

pub(crate) struct Compiled {
    /// No other in this process ever has the same, as one might have the same address.
    pub id: u64,
    pub program: Program,
    program_bytes: usize,
    pub hopeful: Variant,
    /// These two are made by the first launch that chooses them.
    careful: OnceLock<Variant>,
    inward: OnceLock<Variant>,
}

impl Compiled {
    pub fn new(backend: &Backend, program: Program) -> Result<Compiled> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let _span = tracing::debug_span!("compile", program = program.name()).entered();
        let hopeful = Variant::new(backend, |machine| Plan::hopeful(program.code(), machine))?;
        Ok(Compiled {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            program_bytes: program.code().size() * STATEMENT_BYTES + program.constant_bytes(),
            program,
            hopeful,
            careful: OnceLock::new(),
            inward: OnceLock::new(),
        })
    }

    /// Roughly the memory that it holds by now.
    pub fn bytes(&self) -> usize {
        let variants = [Some(&self.hopeful), self.careful.get(), self.inward.get()].into_iter().flatten();
        size_of::<Compiled>() + self.program_bytes + variants.map(|variant| variant.bytes).sum::<usize>()
    }

    /// Runs the program, and adds to `arrays` the outputs that are not among `args`. Nothing else may be using `args`.
    #[inline(always)]
    pub fn launch<'a>(
        &'a self,
        (runtime, backend): (&Runtime, &Backend),
        workspace: &'a mut Workspace,
        args: &[Arg],
        brakes: &Brakes,
        arrays: &mut Arrays,
        observer: Option<&mut Observer>,
    ) -> Result<Finished<'a>> {
        let _span;
        if Level::TRACE <= tracing::level_filters::LevelFilter::current() {
            _span = span(&self.program);
        }
        let _mode = float_mode::Standard::enter();
        let choice = match workspace.recall(self.id, &self.program, args) {
            Some(choice) => choice,
            None => self.prepare(runtime, backend, workspace, args)?,
        };
        let Variant { launch, code, .. } = self.variant(runtime, backend, choice)?;
        // SAFETY: the workspace is bound to these arguments for this variant, so the frame suits the variant's code.
        unsafe {
            runtime.run(
                (self.id, &self.program),
                launch,
                workspace,
                brakes,
                arrays,
                #[inline(always)]
                |frame: &Frame| match observer {
                    None => code.run(frame),
                    Some(observer) => code.run_timed(frame, observer),
                },
            )
        }
    }

    /// Checks `args`, chooses the variant, and finds the memory: all that a launch with like arguments can skip.
    #[inline(never)]
    fn prepare(&self, runtime: &Runtime, backend: &Backend, workspace: &mut Workspace, args: &[Arg]) -> Result<Choice> {
        let kernel = (self.id, &self.program);
        let choice =
            runtime.choose(kernel, workspace, args, |choice| Ok(&self.variant(runtime, backend, choice)?.launch))?;
        let Variant { launch, code, .. } = self.variant(runtime, backend, choice)?;
        runtime.provide(kernel, launch, workspace, args, |frame| code.single_call(frame))?;
        Ok(choice)
    }

    #[inline]
    fn variant(&self, runtime: &Runtime, backend: &Backend, choice: Choice) -> Result<&Variant> {
        match choice {
            Choice::Hopeful => Ok(&self.hopeful),
            Choice::Careful => self.on_demand(runtime, backend, choice, &self.careful, Plan::careful),
            Choice::Inward => self.on_demand(runtime, backend, choice, &self.inward, Plan::inward),
        }
    }

    #[cold]
    fn on_demand<'a>(
        &self,
        runtime: &Runtime,
        backend: &Backend,
        choice: Choice,
        cell: &'a OnceLock<Variant>,
        plan: fn(&lanevm_isa::Program, &Machine) -> Plan,
    ) -> Result<&'a Variant> {
        if let Some(variant) = cell.get() {
            return Ok(variant);
        }
        let _span = tracing::debug_span!("compile", program = self.program.name(), plan = ?choice).entered();
        let compile = || Variant::new(backend, |machine| plan(self.program.code(), machine));
        let variant = runtime.compiling(&self.program, compile)?;
        Ok(cell.get_or_init(|| variant))
    }
}

#[cold]
fn span(program: &Program) -> tracing::span::EnteredSpan {
    tracing::trace_span!("launch", program = program.name()).entered()
}
