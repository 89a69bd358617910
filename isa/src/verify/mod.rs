//! The verifier: every static rule of the instruction set, checked on any draft without trusting its numbering.
//! This file keeps track of which names are in scope, and of who may write them.

mod declarations;
mod statements;

pub(crate) use declarations::check_layout;

use crate::stop::Stopped;
use crate::{Buf, Decl, Draft, RedOp, Reg, Register, RegisterKind, Stmt, Type};
use rustc_hash::FxHashMap;

/// The most dimensions that a buffer has.
pub const MAX_RANK: usize = 8;

/// The deepest nesting of blocks, of a size expression, and of views. It bounds the stack that every pass needs.
pub const MAX_NESTING: usize = 64;

/// The [size](Draft::size) of the largest program that is read, unless the host sets another.
pub const DEFAULT_STATEMENTS: usize = 1_000_000;

/// The message for a program whose size is above `most`.
pub fn too_large(most: usize) -> String {
    format!("the program takes more than {most} statements, the limit on statements")
}

/// A rule that a draft breaks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct VerifyError {
    /// The line of the statement at fault, or 0 for a declaration in the head or a statement without a line.
    pub line: u32,
    /// The rule, with the names involved.
    pub message: String,
}

impl From<Stopped> for VerifyError {
    fn from(stopped: Stopped) -> VerifyError {
        VerifyError { line: 0, message: stopped.to_string() }
    }
}

type Checked<T = ()> = Result<T, String>;

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

use require;

pub(crate) fn verify(draft: &Draft) -> Result<(), VerifyError> {
    let mut verifier = Verifier {
        draft,
        regs: vec![Life::Unborn; draft.registers.len()],
        bufs: vec![Life::Unborn; draft.buffers.len()],
        uses: vec![None; draft.registers.len()],
        declared: Vec::new(),
        sized: FxHashMap::default(),
        open_views: FxHashMap::default(),
        loops: Vec::new(),
        depth: 0,
        line: 0,
    };
    let result = verifier.head().and_then(|()| verifier.block(&draft.body));
    result.map_err(|message| VerifyError { line: verifier.line, message })
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Unborn,
    /// In scope, and declared inside this many loops.
    Alive(usize),
    Ended,
}

struct OpenLoop {
    /// The index, if it is a `.PAR` loop. No other loop has that register.
    parallel: Option<Reg>,
}

/// What the `.PAR` loop with this index has done to a register from outside it: a `RED`, or `None` for a read.
type Use = (Reg, Option<RedOp>);

struct Verifier<'a> {
    draft: &'a Draft,
    regs: Vec<Life>,
    bufs: Vec<Life>,
    /// The latest for each register.
    uses: Vec<Option<Use>>,
    declared: Vec<Decl>,
    /// For each computed size, the outermost buffer in scope that has it.
    sized: FxHashMap<Reg, Buf>,
    /// The latest view of each open buffer.
    open_views: FxHashMap<Buf, Buf>,
    loops: Vec<OpenLoop>,
    depth: usize,
    line: u32,
}

fn check_name(name: &str) -> Checked {
    require!(!name.is_empty(), "a name is empty");
    let is_plain = name.bytes().all(|byte| byte.is_ascii_graphic());
    require!(is_plain || !name.contains(char::is_control), "the name {name:?} holds a control character");
    Ok(())
}

impl<'a> Verifier<'a> {
    fn register(&self, reg: Reg) -> Checked<&'a Register> {
        self.draft.registers.get(reg.0 as usize).ok_or_else(|| format!("register {} does not exist", reg.0))
    }

    fn declare_register(&mut self, reg: Reg) -> Checked {
        let Register { name, ty, kind } = self.register(reg)?;
        check_name(name)?;
        require!(self.regs[reg.0 as usize] == Life::Unborn, "`{name}` is declared twice, or used outside its block");
        let typed = matches!(kind, RegisterKind::Param(_) | RegisterKind::Seed | RegisterKind::Variable);
        require!(typed || *ty == Type::I64, "`{name}` must be i64");
        self.regs[reg.0 as usize] = Life::Alive(self.loops.len());
        self.declared.push(Decl::Reg(reg));
        Ok(())
    }

    fn buffer_type(&self, buf: Buf) -> Checked<Type> {
        let alive = matches!(self.bufs.get(buf.0 as usize), Some(Life::Alive(_)));
        require!(alive, "buffer {} is used where it is not declared", buf.0);
        Ok(self.draft[buf].ty)
    }

    fn read(&mut self, reg: Reg) -> Checked<Type> {
        self.touch(reg, None)
    }

    /// Records a read of `reg`, or a `RED` into it, with each `.PAR` loop that lies between it and its declaration.
    fn touch(&mut self, reg: Reg, reduction: Option<RedOp>) -> Checked<Type> {
        let Register { name, ty, .. } = self.register(reg)?;
        let Life::Alive(loops) = self.regs[reg.0 as usize] else {
            return Err(format!("`{name}` is used before it is written, or outside its block"));
        };
        // The outermost such loop holds the others, so its record covers theirs.
        if let Some(index) = self.loops[loops..].iter().find_map(|open| open.parallel) {
            let latest = &mut self.uses[reg.0 as usize];
            latest.take_if(|earlier| earlier.0 != index);
            match (latest.get_or_insert((index, reduction)).1, reduction) {
                (first, second) if first == second => {}
                (Some(_), Some(_)) => return Err(format!("a LOOP.PAR reduces into `{name}` with two operators")),
                _ => return Err(format!("a LOOP.PAR that reduces into `{name}` cannot also read it")),
            }
        }
        Ok(*ty)
    }

    fn writable(&self, reg: Reg) -> Checked<&'a Register> {
        let register = self.register(reg)?;
        require!(register.kind == RegisterKind::Variable, "`{}` is read-only", register.name);
        if let Some(&buf) = self.sized.get(&reg) {
            let (size, buffer) = (&register.name, &self.draft[buf].name);
            return Err(format!(
                "`{size}` is a size of `{buffer}`, so it cannot change until that block ends; copy it first"
            ));
        }
        Ok(register)
    }

    fn write(&mut self, reg: Reg, result: Type) -> Checked {
        let Register { name, ty, .. } = self.writable(reg)?;
        require!(*ty == result, "`{name}` is {ty}, but the result is {result}");
        let Life::Alive(loops) = self.regs[reg.0 as usize] else {
            return self.declare_register(reg);
        };
        let shared = self.loops[loops..].iter().any(|open| open.parallel.is_some());
        require!(!shared, "`{name}` is from outside this LOOP.PAR, so only RED can change it");
        Ok(())
    }

    fn block(&mut self, block: &[Stmt]) -> Checked {
        require!(self.depth <= MAX_NESTING, "blocks nest more than {MAX_NESTING} deep");
        self.depth += 1;
        let outer = self.declared.len();
        block.iter().try_for_each(|stmt| self.statement(stmt))?;
        self.end_scope(outer);
        self.depth -= 1;
        Ok(())
    }

    fn end_scope(&mut self, outer: usize) {
        for decl in self.declared.drain(outer..) {
            match decl {
                Decl::Reg(reg) => self.regs[reg.0 as usize] = Life::Ended,
                Decl::Buf(buf) => {
                    self.bufs[buf.0 as usize] = Life::Ended;
                    for size in self.draft.computed_sizes(buf) {
                        if self.sized.get(&size) == Some(&buf) {
                            self.sized.remove(&size);
                        }
                    }
                }
            }
        }
    }
}
