//! Machine code in executable memory, shared between all uses of one function and freed with the last.

use crate::emitter::{Emitter, Object};
use crate::ir::Function;
use crate::{CompileError, Status, perf_map};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::sync::{Arc, Weak};

/// Functions start on a cache line, so that a loop's alignment is the same in every run.
const ALIGNMENT: u64 = 64;

/// A compiled function.
pub struct Code {
    entry: unsafe extern "C" fn(*mut u8) -> Status,
    /// What it was compiled from, by which it is found again.
    function: Function,
    /// Owns the memory. The lock is never taken; it makes the module `Sync`.
    module: Mutex<Option<JITModule>>,
}

impl Code {
    /// Runs the function.
    ///
    /// # Safety
    /// `context` must be as [the ABI](crate::Port) says, for a launch at which the plan holds, on the host's target.
    #[inline]
    pub unsafe fn call(&self, context: *mut u8) -> Status {
        // SAFETY: the caller's promise is the function's whole precondition.
        unsafe { (self.entry)(context) }
    }

    fn new(emitter: &Emitter, function: Function, name: impl FnOnce() -> String) -> Result<Code, CompileError> {
        let Object { bytes, entry, libcalls } = emitter.compile(&function)?;
        let mut builder = JITBuilder::with_isa(emitter.target().isa.clone(), default_libcall_names());
        builder.symbols(library());
        let mut module = JITModule::new(builder);
        let loaded = (|| -> Result<_, Box<cranelift_module::ModuleError>> {
            let id = module.declare_anonymous_function(&module.make_signature())?;
            module.define_function_bytes(id, ALIGNMENT, &bytes, &libcalls)?;
            module.finalize_definitions()?;
            let address = module.get_finalized_function(id).wrapping_add(entry);
            perf_map::record(address, bytes.len() - entry, name);
            Ok(address)
        })();
        match loaded {
            Ok(address) => {
                // SAFETY: the function was compiled with this signature, and returns only a `Status`.
                let entry =
                    unsafe { std::mem::transmute::<*const u8, unsafe extern "C" fn(*mut u8) -> Status>(address) };
                Ok(Code { entry, function, module: Mutex::new(Some(module)) })
            }
            Err(cause) => {
                // SAFETY: no address was handed out.
                unsafe { module.free_memory() };
                Err(CompileError::Memory(cause.to_string()))
            }
        }
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        if let Some(module) = self.module.get_mut().take() {
            // SAFETY: calls borrow `self`, and a launch returns only once its helpers have left, so none is under way.
            unsafe { module.free_memory() };
        }
    }
}

/// What Cranelift calls on a CPU without FMA or SSE4.1. The system's versions might round differently, or be missing.
fn library() -> [(&'static str, *const u8); 10] {
    macro_rules! exported {
        ($($name:literal = $function:ident($($argument:ident),*): $ty:ty),*) => {
            [$({
                extern "C" fn exported($($argument: $ty),*) -> $ty {
                    libm::$function($($argument),*)
                }
                ($name, exported as *const u8)
            }),*]
        };
    }
    exported!(
        "fmaf" = fmaf(a, b, c): f32, "fma" = fma(a, b, c): f64,
        "floorf" = floorf(a): f32, "floor" = floor(a): f64,
        "ceilf" = ceilf(a): f32, "ceil" = ceil(a): f64,
        "truncf" = truncf(a): f32, "trunc" = trunc(a): f64,
        "nearbyintf" = rintf(a): f32, "nearbyint" = rint(a): f64
    )
}

/// The functions that some program still uses, by the hash of their IR.
#[derive(Default)]
pub(crate) struct Functions {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    live: FxHashMap<u64, Weak<Code>>,
    /// At this size the dead entries are swept, which keeps the cost for each insertion constant.
    sweep_at: usize,
}

impl Functions {
    /// `name` is for profilers.
    pub fn get(
        &self,
        emitter: &Emitter,
        function: Function,
        name: impl FnOnce() -> String,
    ) -> Result<Arc<Code>, CompileError> {
        let hash = FxBuildHasher.hash_one(&function);
        let known = self.state.lock().live.get(&hash).and_then(Weak::upgrade);
        if let Some(code) = known.filter(|code| code.function == function) {
            return Ok(code);
        }
        let code = Arc::new(Code::new(emitter, function, name)?);
        let mut state = self.state.lock();
        // Another thread may have compiled the same meanwhile.
        if let Some(first) =
            state.live.get(&hash).and_then(Weak::upgrade).filter(|first| first.function == code.function)
        {
            return Ok(first);
        }
        if state.live.len() >= state.sweep_at {
            state.live.retain(|_, code| code.strong_count() > 0);
            state.sweep_at = 2 * state.live.len() + 16;
        }
        state.live.insert(hash, Arc::downgrade(&code));
        Ok(code)
    }
}
