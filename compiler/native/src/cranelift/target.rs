//! A CPU to compile for, and Cranelift's settings for it.

use super::{REGISTER, translate};
use crate::ir::{Features, Function};
use crate::{CompileError, MAX_FRAME_BYTES};
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::FunctionBuilderContext;

/// A CPU that Cranelift can compile for.
#[derive(Clone)]
pub struct Target {
    pub(crate) isa: OwnedTargetIsa,
}

impl Target {
    /// This machine, with the features that it is found to have.
    ///
    /// # Errors
    /// If Cranelift has no back end for it.
    pub fn host() -> Result<Target, CompileError> {
        Target::new(cranelift_native::builder().map_err(|cause| CompileError::Target(cause.into()))?)
    }

    /// A target triple with Cranelift's flags for some features, such as `has_sse41`. Its code is only to be looked at.
    ///
    /// # Errors
    /// If this build has no such back end, or the back end no such flag.
    pub fn named(triple: &str, features: &[&str]) -> Result<Target, CompileError> {
        let mut builder = isa::lookup_by_name(triple).map_err(|cause| CompileError::Target(cause.to_string()))?;
        features
            .iter()
            .try_for_each(|name| builder.enable(name))
            .map_err(|cause| CompileError::Target(cause.to_string()))?;
        Target::new(builder)
    }

    fn new(builder: isa::Builder) -> Result<Target, CompileError> {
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
        Ok(Target { isa })
    }

    /// Whether the CPU has the feature that this flag of Cranelift's stands for.
    pub(super) fn has(&self, flag: &str) -> bool {
        self.isa.isa_flags().iter().any(|own| own.name == flag && own.as_bool() == Some(true))
    }

    pub(crate) fn features(&self) -> Features {
        Features {
            register_bytes: REGISTER,
            registers: if self.isa.name() == "x64" { 16 } else { 32 },
            full_conversions: true,
            half_conversions: false,
            masked_access: false,
            columns: false,
            cache_hints: false,
            double_registers: false,
        }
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
