//! Machine code in executable memory, shared between all uses of one function and freed with the last.

#[cfg_attr(target_vendor = "apple", path = "jit/apple.rs")]
mod pages;
mod stored;

pub use stored::Stored;

use crate::emitter::{Emitter, Object, Scratch};
use crate::ir::Function;
use crate::spelling::spelling;
use crate::{CompileError, Status, perf_map};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::LibCall;
use cranelift_module::{ModuleReloc, ModuleRelocTarget};
use pages::Pages;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Arc, Weak};

/// The smallest page of any system.
const PAGE_BYTES: usize = 4096;

/// A compiled function.
pub struct Code {
    entry: unsafe extern "C" fn(*mut u8) -> Status,
    /// What it was compiled from, by which it is found again. Empty if it was [stored](Stored).
    spelling: Box<[u8]>,
    /// Calls borrow `self`, and a launch returns only once its helpers have left, so none outlasts the pages.
    pages: Arc<Pages>,
    /// Its part of the pages.
    range: Range<usize>,
    links: Vec<Link>,
}

impl Code {
    /// Runs the function.
    ///
    /// # Safety
    /// `context` must be as [the ABI](crate::Port) says, for a launch at which the plan holds, on the host's target.
    #[inline]
    pub unsafe fn call(&self, context: *mut u8) -> Status {
        // Linux and Windows have made every core drop the instructions that it had fetched ahead. Other systems have no
        // call for that, so Arm's rule falls to each thread that runs code which another may have written.
        #[cfg(all(target_arch = "aarch64", not(any(target_os = "linux", target_os = "android", windows))))]
        // SAFETY: the barrier touches no register and no memory.
        unsafe {
            std::arch::asm!("isb", options(nostack, preserves_flags));
        }
        // SAFETY: the caller's promise is the function's whole precondition.
        unsafe { (self.entry)(context) }
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        self.range.len().next_multiple_of(PAGE_BYTES) + self.spelling.len()
    }

    fn new(object: Object, spelling: Box<[u8]>, name: impl FnOnce() -> String) -> Result<Code, CompileError> {
        let Object { mut bytes, entry, libcalls } = object;
        let links: Vec<Link> = libcalls.iter().map(Link::new).collect::<Result<_, _>>()?;
        links.iter().try_for_each(|link| link.apply(&mut bytes))?;
        let code = Code::within(map(&bytes)?, 0..bytes.len(), entry, links, spelling);
        perf_map::record(&code.object()[entry..], name);
        Ok(code)
    }

    /// The function whose linked [`Object`] lies at `range`.
    fn within(pages: Arc<Pages>, range: Range<usize>, entry: usize, links: Vec<Link>, spelling: Box<[u8]>) -> Code {
        let start = pages.bytes()[range.clone()][entry..].as_ptr();
        // SAFETY: the function was compiled with this signature, and returns only a `Status`.
        let entry = unsafe { std::mem::transmute::<*const u8, unsafe extern "C" fn(*mut u8) -> Status>(start) };
        Code { entry, spelling, pages, range, links }
    }

    fn object(&self) -> &[u8] {
        &self.pages.bytes()[self.range.clone()]
    }
}

fn map(bytes: &[u8]) -> Result<Arc<Pages>, CompileError> {
    Pages::new(bytes).map(Arc::new).map_err(|cause| CompileError::Memory(cause.to_string()))
}

/// A place where a function needs the address of a library function.
#[derive(Clone, Serialize, Deserialize)]
struct Link {
    offset: u32,
    /// Cranelift's name for the library function.
    name: String,
    addend: i64,
}

impl Link {
    fn new(libcall: &ModuleReloc) -> Result<Link, CompileError> {
        let (Reloc::Abs8, ModuleRelocTarget::LibCall(name)) = (libcall.kind, &libcall.name) else {
            return Err(unlinkable(&libcall.name));
        };
        Ok(Link { offset: libcall.offset, name: name.to_string(), addend: libcall.addend })
    }

    fn field<'a>(&self, code: &'a mut [u8]) -> &'a mut [u8] {
        &mut code[self.offset as usize..][..size_of::<usize>()]
    }

    fn apply(&self, code: &mut [u8]) -> Result<(), CompileError> {
        let address = self.name.parse().ok().and_then(library).ok_or_else(|| unlinkable(&self.name))?;
        self.field(code).copy_from_slice(&address.wrapping_add_signed(self.addend as isize).to_le_bytes());
        Ok(())
    }
}

fn unlinkable(name: &dyn std::fmt::Display) -> CompileError {
    CompileError::Codegen(format!("it calls {name}, which cannot be linked"))
}

/// What Cranelift calls on a CPU without FMA or SSE4.1. The system's versions might round differently, or be missing.
fn library(name: LibCall) -> Option<usize> {
    macro_rules! exported {
        ($($name:ident = $function:ident($($argument:ident),*): $ty:ty),*) => {
            match name {
                $(LibCall::$name => {
                    extern "C" fn exported($($argument: $ty),*) -> $ty {
                        libm::$function($($argument),*)
                    }
                    Some(exported as *const u8 as usize)
                })*
                _ => None,
            }
        };
    }
    exported!(
        FmaF32 = fmaf(a, b, c): f32, FmaF64 = fma(a, b, c): f64,
        FloorF32 = floorf(a): f32, FloorF64 = floor(a): f64,
        CeilF32 = ceilf(a): f32, CeilF64 = ceil(a): f64,
        TruncF32 = truncf(a): f32, TruncF64 = trunc(a): f64,
        NearestF32 = rintf(a): f32, NearestF64 = rint(a): f64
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
        (emitter, scratch): (&Emitter, &mut Scratch),
        function: &Function,
        name: impl FnOnce() -> String,
    ) -> Result<Arc<Code>, CompileError> {
        let spelling = spelling(function);
        let hash = FxBuildHasher.hash_one(&spelling);
        let known = self.state.lock().live.get(&hash).and_then(Weak::upgrade);
        if let Some(code) = known.filter(|code| code.spelling == spelling) {
            return Ok(code);
        }
        let code = Arc::new(Code::new(emitter.compile(function, scratch)?, spelling, name)?);
        let mut state = self.state.lock();
        // Another thread may have compiled the same meanwhile.
        if let Some(first) =
            state.live.get(&hash).and_then(Weak::upgrade).filter(|first| first.spelling == code.spelling)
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
