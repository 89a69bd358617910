//! A CPU to compile for, and Cranelift's settings for it.

use super::translate;
use crate::ir::Function;
use crate::{CompileError, MAX_FRAME_BYTES};
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::FunctionBuilderContext;
use lanevm_target::Target;

/// A CPU that Cranelift can compile for.
#[derive(Clone)]
pub struct Cpu {
    pub(crate) isa: OwnedTargetIsa,
}

impl Cpu {
    /// This machine, with the features that it is found to have.
    ///
    /// # Errors
    /// If Cranelift has no back end for it.
    pub fn host() -> Result<Cpu, CompileError> {
        Cpu::new(cranelift_native::builder().map_err(|cause| CompileError::Target(cause.into()))?)
    }

    /// A target triple with Cranelift's flags for some features, such as `has_sse41`. Its code is only to be looked at.
    ///
    /// # Errors
    /// If this build has no such back end, or the back end no such flag.
    pub fn named(triple: &str, features: &[&str]) -> Result<Cpu, CompileError> {
        let mut builder = isa::lookup_by_name(triple).map_err(|cause| CompileError::Target(cause.to_string()))?;
        features
            .iter()
            .try_for_each(|name| builder.enable(name))
            .map_err(|cause| CompileError::Target(cause.to_string()))?;
        Cpu::new(builder)
    }

    fn new(builder: isa::Builder) -> Result<Cpu, CompileError> {
        let mut flags = settings::builder();
        let choices = [
            // The IR is optimised already, and Cranelift's own optimiser reorders it so that register tiles spill.
            ("opt_level", "none"),
            ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
            ("unwind_info", "false"),
            // A library function may lie over 2 GB from the code.
            ("use_colocated_libcalls", "false"),
            ("is_pic", "false"),
        ];
        for (name, value) in choices {
            flags.set(name, value).map_err(|cause| CompileError::Target(cause.to_string()))?;
        }
        let isa =
            builder.finish(settings::Flags::new(flags)).map_err(|cause| CompileError::Target(cause.to_string()))?;
        if isa.pointer_bytes() != 8 || isa.endianness() != cranelift_codegen::ir::Endianness::Little {
            return Err(CompileError::Target("only 64-bit little-endian machines are supported".into()));
        }
        Ok(Cpu { isa })
    }

    /// Whether the CPU has the feature that this flag of Cranelift's stands for.
    pub(super) fn has(&self, flag: &str) -> bool {
        self.isa.isa_flags().iter().any(|own| own.name == flag && own.as_bool() == Some(true))
    }

    /// What plans for this CPU are made for.
    pub(crate) fn target(&self) -> Target {
        Target::portable(if self.isa.name() == "x64" { 16 } else { 32 })
    }

    /// `function` in Cranelift's form, ready to compile.
    pub(crate) fn translate(&self, function: &Function) -> Context {
        let mut context = Context::new();
        translate(function, self, &mut context.func, &mut FunctionBuilderContext::new());
        context
    }

    /// Compiles the function in `context`, and leaves its code there.
    pub(crate) fn compile(&self, context: &mut Context) -> Result<(), CompileError> {
        let code = context.compile(&*self.isa, &mut ControlPlane::default());
        let code = code.map_err(|error| CompileError::Codegen(format!("{:?}", error.inner)))?;
        let frame = code.buffer.frame_layout().map_or(0, |layout| layout.frame_to_fp_offset);
        if frame > MAX_FRAME_BYTES { Err(CompileError::TooLarge) } else { Ok(()) }
    }
}
