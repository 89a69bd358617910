//! A program with its plans and code: what the cache holds.

use crate::engine::{Backend, Code};
use crate::{Program, Result};
use lanevm_isa::analysis::Plan;
use lanevm_isa::{Buf, BufferKind, walk};
use std::sync::OnceLock;

/// A plan and the code made from it.
pub(crate) struct Variant {
    pub plan: Plan,
    pub code: Code,
    /// The `.local` buffers that are used.
    pub locals: Vec<Buf>,
    /// The `.out` buffers that must start as zeros.
    pub cleared: Vec<Buf>,
    /// Whether any loop is threaded.
    pub threaded: bool,
    /// The most registers that one threaded loop reduces into.
    pub reductions: usize,
}

impl Variant {
    pub fn new(plan: Plan, code: Code) -> Variant {
        let buffers = || (0..plan.layouts.len() as u32).map(Buf);
        let locals = buffers().filter(|&buf| plan.layout(buf).home.is_some()).collect();
        let cleared =
            buffers().filter(|&buf| plan.code[buf].kind == BufferKind::Out && plan.layout(buf).clear).collect();
        let mut reductions = None;
        walk(&plan.code.body, &mut |stmt| {
            let threaded = plan.find_loop(stmt.id).filter(|looped| looped.threading.is_some());
            reductions = reductions.max(threaded.map(|looped| looped.reductions.len()));
        });
        Variant { plan, code, locals, cleared, threaded: reductions.is_some(), reductions: reductions.unwrap_or(0) }
    }
}

pub(crate) struct Compiled {
    pub program: Program,
    pub hopeful: Variant,
    /// Made by the first launch at which the hopeful plan's tests fail. Most such launches end in an error.
    careful: OnceLock<Variant>,
}

impl Compiled {
    pub fn new(backend: &Backend, program: Program) -> Result<Compiled> {
        let _span = tracing::debug_span!("compile", program = program.name()).entered();
        let hopeful = backend.compile(|machine| Plan::hopeful(program.code(), machine))?;
        Ok(Compiled { program, hopeful, careful: OnceLock::new() })
    }

    #[cold]
    pub fn careful(&self, backend: &Backend) -> Result<&Variant> {
        if let Some(variant) = self.careful.get() {
            return Ok(variant);
        }
        let _span = tracing::debug_span!("compile", program = self.program.name(), careful = true).entered();
        let variant = backend.compile(|machine| Plan::careful(self.program.code(), machine))?;
        Ok(self.careful.get_or_init(|| variant))
    }
}
