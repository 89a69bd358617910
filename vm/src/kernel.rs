//! A program that is ready to run.

use crate::cancel::CancelToken;
use crate::compiled::{Compiled, Variant};
use crate::data::{Arg, Args};
use crate::engine::{Engine, Stage};
use crate::error::{Result, fail};
use crate::outputs::Outputs;
use crate::program::Program;
use crate::runtime::Observer;
use crate::vm::Vm;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// A compiled program, bound to its [`Vm`]. It is cheap to clone, and any number of threads may run it at once.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) vm: Vm,
    pub(crate) compiled: Arc<Compiled>,
}

impl Vm {
    /// Compiles a program, or finds it in the cache.
    ///
    /// The cache never keeps weights for itself: a program with over 64 KB of constants stays there only as long as
    /// `program`, a clone of it, or one of its kernels lives.
    ///
    /// # Errors
    /// If a native engine was asked for by name, and the system refuses executable memory.
    pub fn load(&self, program: &Program) -> Result<Kernel> {
        let compile = |own| self.stoppable(|| Compiled::new(&self.0.backend, own));
        Ok(Kernel::new(self, self.0.cache.get_program(program, compile)?))
    }
}

impl Kernel {
    pub(crate) fn new(vm: &Vm, compiled: Arc<Compiled>) -> Kernel {
        Kernel { vm: vm.clone(), compiled }
    }

    /// Runs the program. Once warm, a launch that supplies every output allocates nothing and takes no lock,
    /// unless it has to copy a [strided](Arg::strided) argument.
    ///
    /// ```
    /// use lanevm::{Arg, Program, Vm};
    ///
    /// let row_sums = Vm::new().load(&Program::parse(
    ///     ".program row_sums
    ///      .in  x    i32[rows, cols]
    ///      .out sums i32[rows]
    ///      LOOP.PAR r, rows
    ///        LOOP c, cols
    ///          LDG v, x[r, c]
    ///          RED.ADD sums[r], v
    ///        END
    ///      END",
    /// )?)?;
    /// let x = [1, 2, 3, 4, 5, 6];
    ///
    /// let outputs = row_sums.run([Arg::shaped(&x, [2, 3])])?;
    /// assert_eq!(outputs["sums"].as_slice::<i32>()?, [6, 15]);
    ///
    /// let mut sums = [0; 3];
    /// row_sums.run((Arg::shaped(&x, [3, 2]), ("sums", &mut sums)))?;
    /// assert_eq!(sums, [3, 7, 11]);
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    ///
    /// An output may be supplied as a plain slice of the right length, whatever its rank. For an open output, whose
    /// sizes are `?`, the slice may be longer.
    ///
    /// # Errors
    /// If the arguments do not suit the signature or the memory limit, nothing has been written. If the program itself
    /// fails or is stopped, or its result does not suit the argument for an open output, the buffers that it may write hold
    /// unspecified values.
    #[inline]
    pub fn run<'a>(&self, args: impl Args<'a>) -> Result<Outputs> {
        args.lend(|args| self.launch(args))
    }

    fn launch(&self, args: &[Arg]) -> Result<Outputs> {
        self.observed(args, None)
    }

    #[inline(always)]
    pub(crate) fn observed(&self, args: &[Arg], observer: Option<&mut Observer>) -> Result<Outputs> {
        let (mut lease, mut arrays) = (self.vm.0.workspaces.take(), Vec::new());
        let finished =
            self.compiled.launch(self.vm.machinery(), lease.workspace(), args, &self.vm.1, &mut arrays, observer)?;
        Ok(finished.outputs(&self.compiled.program, arrays))
    }

    /// The same kernel, with each launch stopped once it has run for `timeout`. This replaces the VM's timeout.
    ///
    /// ```
    /// use lanevm::{ErrorKind, Vm};
    /// use std::time::Duration;
    ///
    /// let slow = Vm::new().compile_expression("sin(arange(2**44)).max()", ())?;
    /// assert_eq!(slow.with_timeout(Duration::from_millis(1)).run(()).unwrap_err().kind(), ErrorKind::Timeout);
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Kernel {
        Kernel { vm: self.vm.with_timeout(timeout), compiled: self.compiled.clone() }
    }

    /// The same kernel, with its launches stopped when `token` is cancelled.
    ///
    /// ```
    /// use lanevm::{CancelToken, ErrorKind, Vm};
    ///
    /// let token = CancelToken::new();
    /// let slow = Vm::new().compile_expression("sin(arange(2**44)).max()", ())?.with_cancel(&token);
    /// std::thread::spawn(move || token.cancel());
    /// assert_eq!(slow.run(()).unwrap_err().kind(), ErrorKind::Cancelled);
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    #[must_use]
    pub fn with_cancel(&self, token: &CancelToken) -> Kernel {
        Kernel { vm: self.vm.with_cancel(token), compiled: self.compiled.clone() }
    }

    /// The program, which has the signature.
    pub fn program(&self) -> &Program {
        &self.compiled.program
    }

    /// The engine that runs it: never [`Engine::Auto`].
    pub fn engine(&self) -> Engine {
        self.compiled.general.code.engine()
    }

    /// The kernel as text at one stage of compilation. Only [`Stage::Asm`] is a stable format.
    ///
    /// ```
    /// use lanevm::{Stage, Vm};
    ///
    /// let kernel = Vm::new().compile_expression("sqrt(x)", (("x", &[4.0_f32, 9.0]),))?;
    /// assert!(kernel.listing(Stage::Asm)?.contains("SQRT"));
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the kernel's engine has no such stage.
    pub fn listing(&self, stage: Stage) -> Result<String> {
        self.list(stage, &self.compiled.general)
    }

    /// The same for the code that a launch on `args` would run, which differs if their sizes make some loop short.
    ///
    /// # Errors
    /// If the arguments do not suit the signature, or the kernel's engine has no such stage.
    pub fn listing_for<'a>(&self, stage: Stage, args: impl Args<'a>) -> Result<String> {
        self.list(stage, args.lend(|args| self.variant_for(args))?)
    }

    fn list(&self, stage: Stage, Variant { launch, code, .. }: &Variant) -> Result<String> {
        match stage {
            Stage::Asm => Ok(self.program().to_string()),
            Stage::Graph => self.program().graph(),
            Stage::Scheduled => match launch.plan.program() {
                Ok(program) => Ok(lanevm_isa::text::print(&program)),
                Err(error) => fail!(Unsupported, "the scheduled program has no text form: {error}"),
            },
            _ => self.vm.0.backend.listing(&launch.plan, code, stage),
        }
    }

    pub(crate) fn variant_for(&self, args: &[Arg]) -> Result<&Variant> {
        let (mut lease, machinery) = (self.vm.0.workspaces.take(), self.vm.machinery());
        let mut bound = machinery.0.bind((self.compiled.id, self.program()), lease.workspace(), args)?;
        Ok(self.compiled.variant(self.compiled.choose((machinery.0, machinery.1, &self.vm.1), &mut bound)?))
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel")
            .field("program", self.program())
            .field("engine", &self.engine())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_name_the_file_that_a_program_comes_from() {
        let source = ".program p\n.in x i64[n]\n.param k i64\nSET.NE p, k, 0\nASSERT p, \"k is zero\"\nLDG v, x[k]";
        for (file, start) in [("f.py", "f.py, line"), ("", "line")] {
            let mut draft = lanevm_isa::text::assemble(source).unwrap().into_draft();
            draft.source = Some(file.into());
            let kernel = Vm::new().load(&Program::new(lanevm_isa::Program::new(draft).unwrap())).unwrap();
            let message = |k: i64| kernel.run((&[0_i64; 2], k)).unwrap_err().to_string();
            assert_eq!(message(0), format!("{start} 5: k is zero"));
            assert_eq!(message(7), format!("{start} 6: index 7 is out of range for axis 0 of `x`, which has size 2"));
        }
    }
}
