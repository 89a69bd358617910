//! A VM's means of compiling, and its choice of engine.

use super::{Code, Engine, Stage, interpreter};
use crate::disk::{DiskCache, Request};
use crate::error::{Result, fail};
use lanevm_schedule::Plan;
use lanevm_target::Target;

/// With no compiler, everything is interpreted.
#[derive(Default)]
pub(crate) struct Backend {
    #[cfg(feature = "jit")]
    native: Option<jit::Native>,
    pub disk: DiskCache,
}

impl Backend {
    /// The fastest that there is. This never fails.
    pub fn auto(max_vector_bits: u32, threads: usize) -> Backend {
        Backend::new(Engine::Auto, max_vector_bits, threads).unwrap_or_default()
    }

    pub fn new(engine: Engine, max_vector_bits: u32, threads: usize) -> Result<Backend> {
        #[cfg(not(feature = "jit"))]
        let _ = (max_vector_bits, threads);
        match engine {
            Engine::Interpreter => Ok(Backend::default()),
            #[cfg(feature = "jit")]
            _ => Ok(Backend { native: jit::Native::new(engine, max_vector_bits, threads)?, ..Backend::default() }),
            #[cfg(not(feature = "jit"))]
            Engine::Auto => Ok(Backend::default()),
            #[cfg(not(feature = "jit"))]
            _ => fail!(Unsupported, "this build has no {engine} engine: it was made without the `jit` feature"),
        }
    }

    /// What programs are lowered and scheduled for.
    pub fn target(&self) -> &Target {
        #[cfg(feature = "jit")]
        if let Some(native) = &self.native {
            return native.compiler.target();
        }
        &Target::INTERPRETER
    }

    pub fn compile(&self, request: &Request) -> Result<(Plan, Code)> {
        #[cfg(feature = "jit")]
        if let Some(compiled) =
            self.native.as_ref().map(|native| native.compile(request, &self.disk)).transpose()?.flatten()
        {
            return Ok(compiled);
        }
        let plan = request.plan(&Target::INTERPRETER);
        let code = Code::Interpreted(interpreter::Code::new(&plan));
        Ok((plan, code))
    }

    pub fn listing(&self, plan: &Plan, code: &Code, stage: Stage) -> Result<String> {
        #[cfg(not(feature = "jit"))]
        let _ = plan;
        #[cfg(feature = "jit")]
        if let (Some(native), Code::Native(..)) = (&self.native, code) {
            return native.listing(plan, stage);
        }
        let stage = format!("{stage:?}").to_lowercase();
        fail!(
            Unsupported,
            "the {} has no {stage} stage; only the assembly can be listed, as it is or scheduled",
            code.engine()
        )
    }
}

#[cfg(feature = "jit")]
mod jit {
    use super::{Code, DiskCache, Engine, Plan, Request, Stage};
    use crate::engine::native;
    use crate::error::{Error, ErrorKind, Result};
    use lanevm_native::{CompileError, Compiler, Cpu, Form};

    pub struct Native {
        pub compiler: Compiler,
        engine: Engine,
        threads: usize,
        /// Whether the interpreter takes any program that cannot be compiled.
        optional: bool,
    }

    /// `None` in place of an error, if native code is optional.
    fn unless_optional<T>(optional: bool, outcome: Result<T, CompileError>) -> Result<Option<T>> {
        match outcome {
            Err(cause) if optional && !matches!(cause, CompileError::Stopped) => {
                tracing::warn!(%cause, "using the interpreter");
                Ok(None)
            }
            outcome => outcome.map(Some).map_err(unsupported),
        }
    }

    fn unsupported(cause: CompileError) -> Error {
        Error::new(ErrorKind::Unsupported, cause.to_string())
    }

    impl Native {
        pub fn new(engine: Engine, max_vector_bits: u32, threads: usize) -> Result<Option<Native>> {
            let optional = engine == Engine::Auto;
            let wide = || Compiler::wide(max_vector_bits).map(|compiler| (compiler, Engine::Wide));
            let cranelift = || Ok((Compiler::cranelift(Cpu::host()?, max_vector_bits), Engine::Cranelift));
            let chosen = match engine {
                Engine::Wide => wide(),
                Engine::Auto if max_vector_bits >= 256 => wide().or_else(|_| cranelift()),
                _ => cranelift(),
            };
            Ok(unless_optional(optional, chosen)?.map(|(compiler, engine)| Native {
                compiler,
                engine,
                threads,
                optional,
            }))
        }

        pub fn compile(&self, request: &Request, disk: &DiskCache) -> Result<Option<(Plan, Code)>> {
            let made = disk.get(&self.compiler, request, || {
                let plan = request.plan(self.compiler.target());
                self.compiler.compile(&plan, self.threads).map(|executable| (plan, executable))
            });
            Ok(unless_optional(self.optional, made)?.map(|(plan, executable)| {
                let code = Code::Native(self.engine, native::Code::new(&plan, executable));
                (plan, code)
            }))
        }

        pub fn listing(&self, plan: &Plan, stage: Stage) -> Result<String> {
            let form = match stage {
                Stage::Vector => Form::Vector,
                Stage::Clif => Form::Clif,
                _ => Form::Machine,
            };
            self.compiler.listing(plan, form).map_err(unsupported)
        }
    }
}
