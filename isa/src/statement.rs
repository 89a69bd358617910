//! Statements: the tree that is a program's body.

use crate::{Buf, Op, RedOp, Reg, Scalar};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// A source of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Operand {
    Reg(Reg),
    Literal(Scalar),
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Operand {
        Operand::Reg(reg)
    }
}

impl From<Scalar> for Operand {
    fn from(value: Scalar) -> Operand {
        Operand::Literal(value)
    }
}

/// `scale * factor * reg`, over integer registers widened to `i64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Term {
    pub scale: i64,
    pub factor: Option<Reg>,
    pub reg: Reg,
}

/// A subscript or loop bound: the sum of `terms` and `constant`, in wrapping `i64`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Index {
    #[serde(with = "crate::stored::small")]
    pub terms: SmallVec<[Term; 1]>,
    pub constant: i64,
}

impl Index {
    /// The register, if the index is one register and nothing more.
    #[inline]
    pub fn as_reg(&self) -> Option<Reg> {
        match self.terms[..] {
            [Term { scale: 1, factor: None, reg }] if self.constant == 0 => Some(reg),
            _ => None,
        }
    }

    /// The value, if the index names no register.
    #[inline]
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The registers named.
    #[inline]
    pub fn regs(&self) -> impl Iterator<Item = Reg> + '_ {
        self.terms.iter().flat_map(|term| term.factor.into_iter().chain([term.reg]))
    }

    /// The value, given each register's.
    #[inline]
    pub fn evaluate(&self, value_of: impl Fn(Reg) -> i64) -> i64 {
        self.terms.iter().fold(self.constant, |sum, term| {
            let factor = term.factor.map_or(1, &value_of);
            sum.wrapping_add(term.scale.wrapping_mul(factor).wrapping_mul(value_of(term.reg)))
        })
    }

    /// Replaces each register named.
    pub fn map_regs(&mut self, map: &mut impl FnMut(Reg) -> Reg) {
        for term in &mut self.terms {
            term.factor = term.factor.map(&mut *map);
            term.reg = map(term.reg);
        }
    }
}

impl From<i64> for Index {
    fn from(constant: i64) -> Index {
        Index { terms: SmallVec::new(), constant }
    }
}

impl From<Reg> for Index {
    fn from(reg: Reg) -> Index {
        Index { terms: [Term { scale: 1, factor: None, reg }].into(), constant: 0 }
    }
}

/// One element of a buffer: `buf[subscripts]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Access {
    pub buf: Buf,
    pub subscripts: Vec<Index>,
}

/// What a `RED` folds into.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Target {
    Reg(Reg),
    Element(Access),
}

/// `LOOP` or `LOOP.PAR`: `index` counts from `lo` by `step * step_factor` until it reaches or passes `hi`.
///
/// A negative step counts down, and a step of 0 gives no iteration.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Loop {
    pub parallel: bool,
    pub index: Reg,
    pub lo: Index,
    pub hi: Index,
    pub step: i64,
    pub step_factor: Option<Reg>,
    pub body: Vec<Stmt>,
}

impl Loop {
    /// Whether it counts from 0 to the end of `i64`, which no run reaches. A `WHILE` is scheduled as such a loop.
    pub fn is_endless(&self) -> bool {
        (self.lo.as_constant(), self.hi.as_constant(), self.step) == (Some(0), Some(i64::MAX), 1)
    }

    /// The number of iterations between these bounds, for a step that is a positive literal.
    #[inline]
    pub fn trips(&self, lo: i64, hi: i64) -> u64 {
        match (hi > lo, self.step) {
            (false, _) => 0,
            (true, 1) => hi.abs_diff(lo),
            (true, step) => hi.abs_diff(lo).div_ceil(step as u64),
        }
    }
}

/// A statement's position in its program, counted in text order from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StmtId(pub u32);

/// A statement and where it stands.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stmt {
    /// Set when the draft becomes a program.
    pub id: StmtId,
    /// Registers from this one up are declared by this statement, inside it or after it. Set along with `id`.
    pub first_new: Reg,
    /// The source line, from 1. A draft may give 0, and then gets the line in the program's printed form.
    pub line: u32,
    /// What it does.
    pub kind: StmtKind,
    /// The [computed sizes](crate::Draft::computed_sizes) of the buffer that it declares or accesses. Set along with `id`.
    pub sizes: Box<[Reg]>,
}

/// What a statement does.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum StmtKind {
    /// An instruction of the [table](Op). The type of `dst` is the result type.
    Compute {
        op: Op,
        dst: Reg,
        #[serde(with = "crate::stored::small")]
        sources: SmallVec<[Operand; 3]>,
    },
    /// `LDG`
    Load { dst: Reg, from: Access },
    /// `STG`
    Store { to: Access, value: Operand },
    /// `RED`
    Reduce { op: RedOp, target: Target, value: Operand },
    /// `TRIM`
    Trim { buf: Buf, len: Index },
    /// `LOOP` or `LOOP.PAR`
    Loop(Loop),
    /// `IF`, with an empty `otherwise` if there is no `ELSE`.
    If { condition: Operand, then: Vec<Stmt>, otherwise: Vec<Stmt> },
    /// `WHILE`, which reads its condition before each iteration.
    While { condition: Operand, body: Vec<Stmt> },
    /// `BREAK`, which leaves this many loops.
    Break { condition: Operand, loops: u8 },
    /// `CONTINUE`, which ends the present iteration of the loop that is this many out. The innermost is 1.
    Continue { condition: Operand, loops: u8 },
    /// `INDEX`: `dst` is `index`, plus `size` if that is negative, and must then be from 0 to below `size`. All are `i64`.
    /// The error for any other index says that it is out of range for `what`.
    Subscript { dst: Reg, sources: [Operand; 2], what: String },
    /// `ASSERT`
    Assert { condition: Operand, message: String },
    /// `.local` or `.view`
    Declare(Buf),
}

impl Stmt {
    /// A statement with no source line.
    pub fn new(kind: StmtKind) -> Stmt {
        Stmt { id: StmtId(0), first_new: Reg(0), line: 0, kind, sizes: Box::default() }
    }

    /// The blocks directly inside.
    #[inline]
    pub fn blocks(&self) -> impl Iterator<Item = &[Stmt]> {
        let (blocks, count): ([&[Stmt]; 2], _) = match &self.kind {
            StmtKind::Loop(Loop { body, .. }) | StmtKind::While { body, .. } => ([body, &[]], 1),
            StmtKind::If { then, otherwise, .. } => ([then, otherwise], 2),
            _ => ([&[], &[]], 0),
        };
        (0..count).map(move |position| blocks[position])
    }

    /// The blocks directly inside.
    #[inline]
    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Vec<Stmt>> {
        let blocks = match &mut self.kind {
            StmtKind::Loop(Loop { body, .. }) | StmtKind::While { body, .. } => [Some(body), None],
            StmtKind::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }

    /// Calls `visit` on this statement and all inside it, in text order.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        walk(std::slice::from_ref(self), visit);
    }

    /// The loop, if this is one.
    #[inline]
    pub fn as_loop(&self) -> Option<&Loop> {
        if let StmtKind::Loop(inner) = &self.kind { Some(inner) } else { None }
    }

    /// The element that this statement itself loads, stores or folds into.
    #[inline]
    pub fn access(&self) -> Option<&Access> {
        match &self.kind {
            StmtKind::Load { from: access, .. }
            | StmtKind::Store { to: access, .. }
            | StmtKind::Reduce { target: Target::Element(access), .. } => Some(access),
            _ => None,
        }
    }

    /// The element that this statement itself loads, stores or folds into.
    #[inline]
    pub fn access_mut(&mut self) -> Option<&mut Access> {
        match &mut self.kind {
            StmtKind::Load { from: access, .. }
            | StmtKind::Store { to: access, .. }
            | StmtKind::Reduce { target: Target::Element(access), .. } => Some(access),
            _ => None,
        }
    }

    /// The register that this statement itself writes or folds into. A loop's index does not count.
    #[inline]
    pub fn written(&self) -> Option<Reg> {
        match self.kind {
            StmtKind::Compute { dst, .. }
            | StmtKind::Load { dst, .. }
            | StmtKind::Subscript { dst, .. }
            | StmtKind::Reduce { target: Target::Reg(dst), .. } => Some(dst),
            _ => None,
        }
    }

    /// The sources of this statement itself, apart from subscripts and bounds.
    #[inline]
    pub fn operands(&self) -> &[Operand] {
        match &self.kind {
            StmtKind::Compute { sources, .. } => sources,
            StmtKind::Subscript { sources, .. } => sources,
            StmtKind::Store { value: one, .. }
            | StmtKind::Reduce { value: one, .. }
            | StmtKind::If { condition: one, .. }
            | StmtKind::While { condition: one, .. }
            | StmtKind::Break { condition: one, .. }
            | StmtKind::Continue { condition: one, .. }
            | StmtKind::Assert { condition: one, .. } => std::slice::from_ref(one),
            _ => &[],
        }
    }

    /// The subscripts, loop bounds or `TRIM` length of this statement itself.
    #[inline]
    pub fn indices(&self) -> impl Iterator<Item = &Index> {
        let own = match &self.kind {
            StmtKind::Loop(inner) => [Some(&inner.lo), Some(&inner.hi)],
            StmtKind::Trim { len, .. } => [Some(len), None],
            _ => [None, None],
        };
        own.into_iter().flatten().chain(self.access().into_iter().flat_map(|access| &access.subscripts))
    }

    /// The [operands](Self::operands), in order to change them.
    #[inline]
    pub fn operands_mut(&mut self) -> &mut [Operand] {
        match &mut self.kind {
            StmtKind::Compute { sources, .. } => sources,
            StmtKind::Subscript { sources, .. } => sources,
            StmtKind::Store { value: one, .. }
            | StmtKind::Reduce { value: one, .. }
            | StmtKind::If { condition: one, .. }
            | StmtKind::While { condition: one, .. }
            | StmtKind::Break { condition: one, .. }
            | StmtKind::Continue { condition: one, .. }
            | StmtKind::Assert { condition: one, .. } => std::slice::from_mut(one),
            _ => &mut [],
        }
    }

    /// Calls `visit` on each of the [indices](Self::indices), in order to change it.
    pub fn for_each_index(&mut self, mut visit: impl FnMut(&mut Index)) {
        match &mut self.kind {
            StmtKind::Loop(Loop { lo, hi, .. }) => [lo, hi].into_iter().for_each(visit),
            StmtKind::Trim { len, .. } => visit(len),
            _ => self.access_mut().into_iter().flat_map(|access| &mut access.subscripts).for_each(visit),
        }
    }

    /// The registers that this statement itself reads. The target of a `RED` does not count.
    #[inline]
    pub fn reads(&self) -> impl Iterator<Item = Reg> + '_ {
        self.named_reads().chain(self.sizes.iter().copied())
    }

    /// The same without [`sizes`](Self::sizes), which a draft need not have.
    #[inline]
    pub fn named_reads(&self) -> impl Iterator<Item = Reg> + '_ {
        let sources = self.operands().iter().filter_map(|operand| match operand {
            Operand::Reg(reg) => Some(*reg),
            Operand::Literal(_) => None,
        });
        sources.chain(self.indices().flat_map(Index::regs)).chain(self.as_loop().and_then(|inner| inner.step_factor))
    }

    /// Replaces each register and buffer that this statement itself names. Inner blocks are left alone.
    pub fn map_names(&mut self, reg: &mut impl FnMut(Reg) -> Reg, buf: &mut impl FnMut(Buf) -> Buf) {
        self.sizes.iter_mut().for_each(|size| *size = reg(*size));
        self.for_each_index(|index| index.map_regs(reg));
        if let Some(access) = self.access_mut() {
            access.buf = buf(access.buf);
        }
        for operand in self.operands_mut() {
            if let Operand::Reg(source) = operand {
                *source = reg(*source);
            }
        }
        match &mut self.kind {
            StmtKind::Compute { dst, .. }
            | StmtKind::Subscript { dst, .. }
            | StmtKind::Load { dst, .. }
            | StmtKind::Reduce { target: Target::Reg(dst), .. } => *dst = reg(*dst),
            StmtKind::Loop(Loop { index, step_factor, .. }) => {
                *step_factor = step_factor.map(&mut *reg);
                *index = reg(*index);
            }
            StmtKind::Trim { buf: named, .. } | StmtKind::Declare(named) => *named = buf(*named),
            _ => {}
        }
    }
}

/// Calls `visit` on every statement of `block` and all inside them, in text order.
pub fn walk<'a>(block: &'a [Stmt], visit: &mut impl FnMut(&'a Stmt)) {
    for stmt in block {
        visit(stmt);
        stmt.blocks().for_each(|inner| walk(inner, visit));
    }
}
