//! Builds programs from Rust, a statement at a time. Mistakes surface in [`Builder::finish`].

use crate::{Access, Buf, BufferKind, Decl, Draft, Form, Index, Loop, Op, Operand, Program, RedOp, Reg, RegisterKind};
use crate::{Scalar, Size, Stmt, StmtKind, Target, Type, VerifyError};
use rustc_hash::FxHashMap;

/// A program under construction. Names are hints: those that clash get a suffix, except the names of arguments.
///
/// ```
/// use lanevm_isa::{BufferKind, Builder, Op, Type};
///
/// let mut b = Builder::new("double");
/// let n = b.dimension("n");
/// let x = b.buffer("x", Type::F32, vec![n.into()], BufferKind::InOut);
/// b.for_each("i", true, 0, n, 1, |b, i| {
///     let v = b.load("v", x, [i]);
///     let twice = b.compute("twice", Op::Add, &[v.into(), v.into()]);
///     b.store(x, [i], twice);
/// });
/// assert_eq!(b.finish()?.instruction_count(), 4);
/// # Ok::<(), lanevm_isa::VerifyError>(())
/// ```
#[derive(Debug)]
pub struct Builder {
    /// Its `body` is the innermost open block.
    draft: Draft,
    /// Emptied vectors in which blocks have been collected. Each block is then allocated once, at its exact size.
    spare: Vec<Vec<Stmt>>,
    shared_sizes: FxHashMap<Size, Reg>,
}

impl Builder {
    /// An empty program.
    pub fn new(name: &str) -> Builder {
        Builder {
            draft: Draft { name: name.into(), ..Draft::default() },
            spare: Vec::new(),
            shared_sizes: FxHashMap::default(),
        }
    }

    /// The registers and buffers made so far.
    pub fn draft(&self) -> &Draft {
        &self.draft
    }

    /// The same, in order to set what no method does, such as a buffer's strides.
    pub fn draft_mut(&mut self) -> &mut Draft {
        &mut self.draft
    }

    /// Declares a `.param`.
    pub fn param(&mut self, name: &str, ty: Type, default: Option<Scalar>) -> Reg {
        let reg = self.draft.add_register(name, ty, RegisterKind::Param(default));
        self.draft.decls.push(Decl::Reg(reg));
        reg
    }

    /// A dimension, to be bound by the first input buffer that has it as a size.
    pub fn dimension(&mut self, name: &str) -> Reg {
        self.draft.add_register(name, Type::I64, RegisterKind::Dimension)
    }

    /// Declares a `.size`.
    pub fn size(&mut self, name: &str, value: Size) -> Reg {
        let reg = self.draft.add_register(name, Type::I64, RegisterKind::Size(value));
        self.draft.decls.push(Decl::Reg(reg));
        reg
    }

    /// The same, unless an earlier call has declared that value. Layers of one shape then share their sizes.
    pub fn shared_size(&mut self, name: &str, value: Size) -> Reg {
        self.shared_sizes.get(&value).copied().unwrap_or_else(|| {
            let reg = self.size(name, value.clone());
            *self.shared_sizes.entry(value).or_insert(reg)
        })
    }

    /// Declares a buffer: a local or a view in the current block, any other in the head.
    pub fn buffer(&mut self, name: &str, ty: Type, shape: Vec<Size>, kind: BufferKind) -> Buf {
        let scoped = kind.is_scoped();
        let buf = self.draft.add_buffer(name, ty, shape, kind);
        if scoped {
            self.push(StmtKind::Declare(buf));
        } else {
            self.draft.decls.push(Decl::Buf(buf));
        }
        buf
    }

    /// Appends a statement to the current block.
    pub fn push(&mut self, kind: StmtKind) {
        self.draft.body.push(Stmt::new(kind));
    }

    /// Computes into a new register. Conversions take [`convert`](Self::convert) instead.
    pub fn compute(&mut self, name: &str, op: Op, sources: &[Operand]) -> Reg {
        let ty = match (op.info().form, sources.last()) {
            (Form::Compare, _) | (_, None) => Type::Bool,
            (_, Some(&last)) => self.draft.type_of(last),
        };
        let dst = self.draft.add_register(name, ty, RegisterKind::Variable);
        self.assign(dst, op, sources);
        dst
    }

    /// `CVT` or `BITCAST` into a new register.
    pub fn convert(&mut self, name: &str, op: Op, to: Type, source: impl Into<Operand>) -> Reg {
        let dst = self.draft.add_register(name, to, RegisterKind::Variable);
        self.assign(dst, op, &[source.into()]);
        dst
    }

    /// Computes into an existing register.
    pub fn assign(&mut self, dst: Reg, op: Op, sources: &[Operand]) {
        self.push(StmtKind::Compute { op, dst, sources: sources.into() });
    }

    /// `LDG` into a new register.
    pub fn load(&mut self, name: &str, buf: Buf, subscripts: impl IntoIterator<Item: Into<Index>>) -> Reg {
        let dst = self.draft.add_register(name, self.draft[buf].ty, RegisterKind::Variable);
        self.push(StmtKind::Load { dst, from: access(buf, subscripts) });
        dst
    }

    /// `STG`.
    pub fn store(&mut self, buf: Buf, subscripts: impl IntoIterator<Item: Into<Index>>, value: impl Into<Operand>) {
        self.push(StmtKind::Store { to: access(buf, subscripts), value: value.into() });
    }

    /// `RED` into a register.
    pub fn reduce(&mut self, op: RedOp, target: Reg, value: impl Into<Operand>) {
        self.push(StmtKind::Reduce { op, target: Target::Reg(target), value: value.into() });
    }

    /// Collects the statements that `fill` appends, instead of leaving them in the current block.
    pub fn block<R>(&mut self, fill: impl FnOnce(&mut Builder) -> R) -> (Vec<Stmt>, R) {
        let outer = std::mem::replace(&mut self.draft.body, self.spare.pop().unwrap_or_default());
        let result = fill(self);
        let mut collected = std::mem::replace(&mut self.draft.body, outer);
        let mut block = Vec::with_capacity(collected.len());
        block.append(&mut collected);
        self.spare.push(collected);
        (block, result)
    }

    /// `LOOP`, or `LOOP.PAR` if `parallel`, around what `fill` appends.
    pub fn for_each<R>(
        &mut self,
        name: &str,
        parallel: bool,
        lo: impl Into<Index>,
        hi: impl Into<Index>,
        step: i64,
        fill: impl FnOnce(&mut Builder, Reg) -> R,
    ) -> R {
        let index = self.draft.add_register(name, Type::I64, RegisterKind::Index);
        let (body, result) = self.block(|builder| fill(builder, index));
        self.push(StmtKind::Loop(Loop {
            parallel,
            index,
            lo: lo.into(),
            hi: hi.into(),
            step,
            step_factor: None,
            body,
        }));
        result
    }

    /// Verifies the program.
    ///
    /// # Errors
    /// The first rule of the instruction set that it breaks.
    pub fn finish(self) -> Result<Program, VerifyError> {
        Program::new(self.draft)
    }
}

fn access(buf: Buf, subscripts: impl IntoIterator<Item: Into<Index>>) -> Access {
    Access { buf, subscripts: subscripts.into_iter().map(Into::into).collect() }
}
