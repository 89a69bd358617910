//! A program with its plans and code: what the cache holds.

use crate::data::Arg;
use crate::disk::Request;
use crate::engine::{Backend, Code};
use crate::error::{ErrorKind, Result};
use crate::float_mode;
use crate::outputs::Arrays;
use crate::program::Program;
use crate::runtime::{Bound, Brakes, Choice, Finished, Frame, LaunchPlan, Observer, Runtime, Workspace};
use lanevm_isa::Reg;
use lanevm_schedule::{Launch, Threads};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use tracing::Level;

/// What a statement takes in a program, and again in each of its plans.
const STATEMENT_BYTES: usize = 300;

/// The most plans that one kernel makes for particular sizes, unless it is slow to compile. Further launches run a general one.
const MAX_SPECIALISED: usize = 8;

/// What a launch needs in order to compile a variant.
type Machinery<'a> = (&'a Runtime, &'a Backend, &'a Brakes);

/// A plan and the code made from it.
pub(crate) struct Variant {
    pub launch: LaunchPlan,
    pub code: Code,
    /// Roughly the memory of both.
    bytes: usize,
}

impl Variant {
    fn new(backend: &Backend, program: &Program, (launch, threads): (Launch, Threads)) -> Result<Variant> {
        let _mode = float_mode::Standard::enter();
        let (plan, code) = backend.compile(&Request { program: program.code(), launch, threads })?;
        let bytes = plan.code.size() * STATEMENT_BYTES + code.bytes(&plan);
        Ok(Variant { launch: LaunchPlan::new(plan, code.needs()), code, bytes })
    }
}

pub(crate) struct Compiled {
    /// No other in this process ever has the same, as one might have the same address.
    pub id: u64,
    pub program: Program,
    program_bytes: usize,
    pub general: Variant,
    /// The others are made by the first launch that chooses them.
    other_threads: OnceLock<Box<Variant>>,
    specialised: [OnceLock<Box<Specialised>>; MAX_SPECIALISED],
    checked: OnceLock<Box<Variant>>,
}

struct Specialised {
    /// The [short sizes](lanevm_schedule::Plan::short_sizes) of the launch that it was made for.
    sizes: Vec<(Reg, i64)>,
    variant: Variant,
}

impl Compiled {
    pub fn new(backend: &Backend, program: Program) -> Result<Compiled> {
        Compiled::with_threads(backend, program, Threads::Outer)
    }

    /// The general plan gets these `threads`.
    pub fn with_threads(backend: &Backend, program: Program, threads: Threads) -> Result<Compiled> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let _span = tracing::debug_span!("compile", program = program.name()).entered();
        let general = Variant::new(backend, &program, (Launch::Typical, threads))?;
        Ok(Compiled {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            program_bytes: program.code().size() * STATEMENT_BYTES + program.constant_bytes(),
            program,
            general,
            other_threads: OnceLock::new(),
            specialised: Default::default(),
            checked: OnceLock::new(),
        })
    }

    /// Roughly the memory that it holds by now.
    pub fn bytes(&self) -> usize {
        let choices = [Choice::General, Choice::OtherThreads, Choice::Checked].into_iter();
        let variants =
            choices.chain((0..MAX_SPECIALISED as u8).map(Choice::Specialised)).filter_map(|own| self.made(own));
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
        let recalled = workspace.recall(self.id, &self.program, args);
        if let (Some(choice), Some(calls), None, None) =
            (recalled, workspace.bare_calls(self.id), brakes.timeout, &observer)
            && !is_traced()
            && float_mode::is_standard()
        {
            let Variant { launch, code, .. } = self.variant(choice);
            // SAFETY: the workspace is bound to these arguments for this variant, which gave the calls.
            return unsafe {
                runtime.run_bare(
                    (self.id, &self.program),
                    launch,
                    workspace,
                    brakes,
                    #[inline(always)]
                    |frame: &Frame| code.run_direct(frame, calls),
                )
            };
        }
        self.launch_in_full((runtime, backend, brakes), (workspace, recalled), args, arrays, observer)
    }

    /// The same, where `recalled` is what the workspace has said of `args`.
    #[inline(never)]
    fn launch_in_full<'a>(
        &'a self,
        (runtime, backend, brakes): Machinery,
        (workspace, recalled): (&'a mut Workspace, Option<Choice>),
        args: &[Arg],
        arrays: &mut Arrays,
        observer: Option<&mut Observer>,
    ) -> Result<Finished<'a>> {
        let _span = is_traced().then(|| span(&self.program));
        let _mode = float_mode::Standard::enter();
        let choice = match recalled {
            Some(choice) => choice,
            None => self.prepare((runtime, backend, brakes), workspace, args)?,
        };
        let Variant { launch, code, .. } = self.variant(choice);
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
    fn prepare(&self, machinery: Machinery, workspace: &mut Workspace, args: &[Arg]) -> Result<Choice> {
        let (kernel, runtime) = ((self.id, &self.program), machinery.0);
        let provide = |choice, workspace: &mut Workspace| {
            let Variant { launch, code, .. } = self.variant(choice);
            // SAFETY: the runtime makes the frame for this variant.
            let prepare = |frame: &Frame| unsafe { code.prepare(frame) };
            runtime.provide(kernel, (choice, launch), workspace, args, prepare).map(|()| choice)
        };
        let choice = self.choose(machinery, &mut runtime.bind(kernel, workspace, args)?)?;
        match provide(choice, workspace) {
            Err(error)
                if error.kind() == ErrorKind::Memory && self.variant(choice).launch.plan.may_need_more_memory() =>
            {
                let choice = self.choose_checked(machinery, &mut runtime.bind(kernel, workspace, args)?)?;
                provide(choice, workspace)
            }
            outcome => outcome,
        }
    }

    /// Finds the variant for a launch, and compiles it if need be.
    #[inline]
    pub fn choose(&self, machinery: Machinery, bound: &mut Bound) -> Result<Choice> {
        let general = &self.general.launch;
        let suits = bound.suits(general);
        if suits && bound.gains_other_threads(general) {
            let plan =
                || (Launch::Typical, if general.plan.has_inner_threads { Threads::Outer } else { Threads::Inner });
            let variant = self.on_demand(machinery, Choice::OtherThreads, &self.other_threads, plan, Box::new)?;
            if bound.suits(&variant.launch) {
                return Ok(Choice::OtherThreads);
            }
        } else if (suits && general.plan.short_sizes(|reg| bound.value(reg)).next().is_none())
            || !bound.repays_compiling(general)
        {
            if suits {
                return Ok(Choice::General);
            }
        } else if let Some(choice) = self.choose_specialised(machinery, bound)? {
            return Ok(choice);
        }
        if bound.suits(general) { Ok(Choice::General) } else { self.choose_checked(machinery, bound) }
    }

    #[inline(never)]
    fn choose_specialised(&self, machinery: Machinery, bound: &mut Bound) -> Result<Option<Choice>> {
        let most = if self.general.launch.plan.is_quick_to_compile() { MAX_SPECIALISED } else { 1 };
        for (choice, cell) in (0..).map(Choice::Specialised).zip(&self.specialised[..most]) {
            let (is_new, sizes) =
                (cell.get().is_none(), || self.general.launch.plan.short_sizes(|reg| bound.value(reg)));
            let plan = || (Launch::Like(bound.values()), Threads::Outer);
            let made = self.on_demand(machinery, choice, cell, plan, |variant| {
                Box::new(Specialised { sizes: sizes().collect(), variant })
            })?;
            if sizes().eq(made.sizes.iter().copied()) && bound.suits(&made.variant.launch) {
                return Ok(Some(choice));
            } else if is_new {
                break;
            }
        }
        Ok(None)
    }

    #[cold]
    fn choose_checked(&self, machinery: Machinery, bound: &mut Bound) -> Result<Choice> {
        let plan = || (Launch::Any, Threads::Outer);
        let variant = self.on_demand(machinery, Choice::Checked, &self.checked, plan, Box::new)?;
        assert!(bound.suits(&variant.launch), "the checked plan suits every launch");
        Ok(Choice::Checked)
    }

    #[inline]
    fn made(&self, choice: Choice) -> Option<&Variant> {
        match choice {
            Choice::General => Some(&self.general),
            Choice::OtherThreads => self.other_threads.get().map(|own| &**own),
            Choice::Specialised(position) => self.specialised[usize::from(position)].get().map(|own| &own.variant),
            Choice::Checked => self.checked.get().map(|own| &**own),
        }
    }

    /// A variant that has been [chosen](Self::choose).
    #[inline]
    pub fn variant(&self, choice: Choice) -> &Variant {
        if choice == Choice::General { &self.general } else { self.made(choice).expect("choosing a variant makes it") }
    }

    fn on_demand<'a, T>(
        &self,
        (runtime, backend, brakes): Machinery,
        choice: Choice,
        cell: &'a OnceLock<T>,
        plan: impl FnOnce() -> (Launch, Threads),
        keep: impl FnOnce(Variant) -> T,
    ) -> Result<&'a T> {
        if let Some(made) = cell.get() {
            return Ok(made);
        }
        let _span = tracing::debug_span!("compile", program = self.program.name(), plan = ?choice).entered();
        let variant = runtime.compiling(brakes, || Variant::new(backend, &self.program, plan()))?;
        Ok(cell.get_or_init(|| keep(variant)))
    }
}

#[inline(always)]
pub(crate) fn is_traced() -> bool {
    Level::TRACE <= tracing::level_filters::LevelFilter::current()
}

#[cold]
fn span(program: &Program) -> tracing::span::EnteredSpan {
    tracing::trace_span!("launch", program = program.name()).entered()
}
