//! The two ways from IR to machine code, behind one face.

use crate::ir::Function;
use crate::{CompileError, Cpu, wide};
use cranelift_module::{FuncId, ModuleReloc};
use lanevm_target::Target;

pub(crate) enum Emitter {
    Cranelift(Cpu),
    /// The CPU is the host's, which loads the code.
    Wide {
        cpu: Cpu,
        target: Target,
    },
}

/// Memory that one thread uses again for each function.
#[derive(Default)]
pub(crate) struct Scratch {
    pub allocator: wide::Allocator,
}

/// Machine code that is ready to load at any aligned address.
pub(crate) struct Object {
    pub bytes: Vec<u8>,
    /// Where the function starts.
    pub entry: usize,
    /// Where it needs the addresses of library functions.
    pub libcalls: Vec<ModuleReloc>,
}

impl Emitter {
    pub fn cpu(&self) -> &Cpu {
        let (Emitter::Cranelift(cpu) | Emitter::Wide { cpu, .. }) = self;
        cpu
    }

    pub fn compile(&self, function: &Function, scratch: &mut Scratch) -> Result<Object, CompileError> {
        let cpu = match self {
            Emitter::Cranelift(cpu) => cpu,
            Emitter::Wide { target, .. } => return wide::compile(function, target, scratch, None),
        };
        let mut context = cpu.translate(function);
        cpu.compile(&mut context)?;
        let buffer = &context.compiled_code().expect("it has just been compiled").buffer;
        let libcall = |relocation| ModuleReloc::from_mach_reloc(relocation, &context.func, FuncId::from_u32(0));
        Ok(Object { bytes: buffer.data().to_vec(), entry: 0, libcalls: buffer.relocs().iter().map(libcall).collect() })
    }

    /// `function` as `machine_code`, or else in Cranelift's form, for which it must have been made.
    pub fn listing(&self, function: &Function, machine_code: bool) -> Result<String, CompileError> {
        if machine_code && let Emitter::Wide { target, .. } = self {
            let mut text = String::new();
            wide::compile(function, target, &mut Scratch::default(), Some(&mut text))?;
            return Ok(text);
        }
        let mut context = self.cpu().translate(function);
        if !machine_code {
            return Ok(context.func.display().to_string());
        }
        context.set_disasm(true);
        self.cpu().compile(&mut context)?;
        Ok(context.compiled_code().and_then(|code| code.vcode.clone()).unwrap_or_default())
    }
}
