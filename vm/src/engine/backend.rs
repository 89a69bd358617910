//! A VM's means of compiling, and its choice of engine.

use super::{Code, Engine, Stage, interpreter};
use crate::error::{Result, fail};
use lanevm_isa::analysis::{Machine, Plan};

/// With no compiler, everything is interpreted.
#[derive(Default)]
pub(crate) struct Backend {
    #[cfg(feature = "jit")]
    native: Option<jit::Native>,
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
            _ => Ok(Backend { native: jit::Native::new(engine, max_vector_bits, threads)? }),
            #[cfg(not(feature = "jit"))]
            Engine::Auto => Ok(Backend::default()),
            #[cfg(not(feature = "jit"))]
            _ => fail!(Unsupported, "this build has no {engine} engine: it was made without the `jit` feature"),
        }
    }

    pub fn has_512_bits(&self) -> bool {
        #[cfg(feature = "jit")]
        return self.native.as_ref().is_some_and(|native| native.compiler.has_512_bits());
        #[cfg(not(feature = "jit"))]
        false
    }

    pub fn compile(&self, plan: impl Fn(&Machine) -> Plan) -> Result<(Plan, Code)> {
        #[cfg(feature = "jit")]
        if let Some(compiled) = self.native.as_ref().map(|native| native.compile(&plan)).transpose()?.flatten() {
            return Ok(compiled);
        }
        let plan = plan(&interpreter::MACHINE);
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
        fail!(Unsupported, "the {} has no {stage} stage; only the assembly can be listed", code.engine())
    }
}

#[cfg(feature = "jit")]
mod jit {
    use super::{Code, Engine, Machine, Plan, Stage};
    use crate::engine::native;
    use crate::error::{Error, ErrorKind, Result};
    use lanevm_native::{CompileError, Compiler, Target};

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
            Err(cause) if optional => {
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
            let cranelift = || Ok((Compiler::cranelift(Target::host()?, max_vector_bits), Engine::Cranelift));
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

        pub fn compile(&self, plan: impl Fn(&Machine) -> Plan) -> Result<Option<(Plan, Code)>> {
            let plan = plan(&self.compiler.machine());
            let executable = unless_optional(self.optional, self.compiler.compile(&plan, self.threads))?;
            let code = executable.map(|executable| Code::Native(self.engine, native::Code::new(&plan, executable)));
            Ok(code.map(|code| (plan, code)))
        }

        pub fn listing(&self, plan: &Plan, stage: Stage) -> Result<String> {
            self.compiler.listing(plan, stage == Stage::Native).map_err(unsupported)
        }
    }
}
