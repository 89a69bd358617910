//! What rewrites are made with: new registers, bounds and statements, and copies of old ones.

use lanevm_isa::{Access, Buf, BufferKind, Decl, Draft, Form, Index, Loop, Op, Operand, Reg, RegisterKind, Scalar};
use lanevm_isa::{Size, SizeOp, Stmt, StmtId, StmtKind, Type};
use rustc_hash::FxHashMap;

/// An expression in `i64`. Unlike a buffer's size, it may name any integer register.
pub(crate) type Expr = Size;

/// `a op b`, folded where that is plain.
pub(crate) fn expr(op: SizeOp, a: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
    match (op, a.into(), b.into()) {
        (SizeOp::Add | SizeOp::Sub, a, Expr::Literal(0)) | (SizeOp::Mul | SizeOp::Div, a, Expr::Literal(1)) => a,
        (SizeOp::Add, Expr::Literal(0), b) | (SizeOp::Mul, Expr::Literal(1), b) => b,
        (op, a, b) => {
            let whole = Expr::binary(op, a, b);
            whole.constant().map_or(whole, Expr::Literal)
        }
    }
}

pub(crate) fn expr_of(index: &Index) -> Expr {
    let terms = index.terms.iter().map(|term| {
        let scaled = expr(SizeOp::Mul, term.scale, term.reg);
        term.factor.into_iter().fold(scaled, |product, factor| expr(SizeOp::Mul, product, factor))
    });
    expr(SizeOp::Add, terms.fold(0.into(), |sum, term| expr(SizeOp::Add, sum, term)), index.constant)
}

/// `hi - lo`.
pub(crate) fn span(looped: &Loop) -> Expr {
    expr(SizeOp::Sub, expr_of(&looped.hi), expr_of(&looped.lo))
}

pub(crate) fn plus(index: &Index, constant: i64) -> Index {
    Index { constant: index.constant.wrapping_add(constant), ..index.clone() }
}

/// The subscript `a - b`.
pub(crate) fn minus(a: Reg, b: &Index) -> Index {
    let Index { terms, constant } = subtracted_from(0, b);
    Index { terms: Index::from(a).terms.into_iter().chain(terms).collect(), constant }
}

/// `constant - index`, wrapping.
pub(crate) fn subtracted_from(constant: i64, index: &Index) -> Index {
    let negated = index.terms.iter().map(|term| lanevm_isa::Term { scale: term.scale.wrapping_neg(), ..*term });
    Index { terms: negated.collect(), constant: constant.wrapping_sub(index.constant) }
}

pub(crate) fn integer(value: i64) -> Operand {
    Scalar::from_i64(Type::I64, value).into()
}

pub(crate) fn boolean(value: bool) -> Operand {
    Scalar::from_bits(Type::Bool, value.into()).into()
}

/// Whether the statements of `block` may join the block around them. The scope of a dynamic buffer must not grow: later
/// statements may change its sizes, or take another view of its memory.
pub(crate) fn can_merge(code: &Draft, block: &[Stmt]) -> bool {
    !block.iter().any(|stmt| code.declares_dynamic(stmt))
}

/// Calls `visit` on every statement of `block` and all inside them, in text order.
pub(crate) fn walk_mut(block: &mut [Stmt], visit: &mut impl FnMut(&mut Stmt)) {
    for stmt in block {
        visit(stmt);
        stmt.blocks_mut().for_each(|inner| walk_mut(inner, visit));
    }
}

/// The expressions of all named sizes and of all buffers.
pub(crate) fn sizes_mut(code: &mut Draft) -> impl Iterator<Item = &mut Size> {
    let named = code.registers.iter_mut().filter_map(|register| match &mut register.kind {
        RegisterKind::Size(size) => Some(size),
        _ => None,
    });
    named.chain(code.buffers.iter_mut().flat_map(lanevm_isa::Buffer::sizes_mut))
}

/// Puts what `replace` gives in the place of every statement of `block` and all inside them, innermost first.
pub(crate) fn expand(block: &mut Vec<Stmt>, replace: &mut impl FnMut(Stmt, &mut Vec<Stmt>)) {
    for mut stmt in std::mem::take(block) {
        stmt.blocks_mut().for_each(|inner| expand(inner, replace));
        replace(stmt, block);
    }
}

/// The registers of one copy of some statements.
#[derive(Clone)]
pub(crate) struct Renaming {
    /// Those from here up are declared in the statements.
    first: Reg,
    names: FxHashMap<Reg, Reg>,
}

impl Renaming {
    pub fn from(first: Reg) -> Renaming {
        Renaming { first, names: FxHashMap::default() }
    }

    pub fn with(mut self, old: Reg, new: Reg) -> Renaming {
        self.insert(old, new);
        self
    }

    pub fn insert(&mut self, old: Reg, new: Reg) {
        self.names.insert(old, new);
    }
}

/// Adds to a program whose body has been taken out. New statements belong to the loop that is being rewritten.
pub(crate) struct Editor<'a> {
    pub code: &'a mut Draft,
    pub id: StmtId,
    pub line: u32,
    /// The first register that the loop declares.
    pub first_new: Reg,
    /// The launch-time registers that become constants throughout the program, once the round is over.
    pub fixed: Vec<(Reg, i64)>,
    /// Each pair of loops that have become one, as `(outer, inner)`.
    pub collapsed: Vec<(StmtId, StmtId)>,
}

impl Editor<'_> {
    pub fn new(code: &mut Draft) -> Editor<'_> {
        Editor { code, id: StmtId(0), line: 0, first_new: Reg(0), fixed: Vec::new(), collapsed: Vec::new() }
    }

    /// Makes new statements belong to `stmt`.
    pub fn move_to(&mut self, stmt: &Stmt) {
        (self.id, self.line, self.first_new) = (stmt.id, stmt.line, stmt.first_new);
    }

    pub fn stmt(&self, kind: StmtKind) -> Stmt {
        Stmt { id: self.id, first_new: self.first_new, line: self.line, ..Stmt::new(kind) }
    }

    pub fn renaming(&self) -> Renaming {
        Renaming::from(self.first_new)
    }

    pub fn variable(&mut self, name: &str, ty: Type) -> Reg {
        self.code.add_register(name, ty, RegisterKind::Variable)
    }

    /// A new variable with the name and type of `reg`.
    pub fn like(&mut self, reg: Reg) -> Reg {
        self.variable(&self.code[reg].name.clone(), self.code[reg].ty)
    }

    /// A new variable for an element of `buf`, with its name.
    pub fn element_of(&mut self, buf: Buf) -> Reg {
        self.variable(&self.code[buf].name.clone(), self.code[buf].ty)
    }

    pub fn index(&mut self, name: &str) -> Reg {
        self.code.add_register(name, Type::I64, RegisterKind::Index)
    }

    /// A `.local` of bounded size. The step writes each element before it reads it, so the plan does not clear it.
    pub fn local(&mut self, out: &mut Vec<Stmt>, name: &str, ty: Type, shape: Vec<Size>) -> Buf {
        let buf = self.code.add_buffer(name, ty, shape, BufferKind::Local);
        out.push(self.stmt(StmtKind::Declare(buf)));
        buf
    }

    pub fn assign(&self, dst: Reg, op: Op, sources: &[Operand]) -> Stmt {
        self.stmt(StmtKind::Compute { op, dst, sources: sources.into() })
    }

    pub fn compute(&mut self, out: &mut Vec<Stmt>, name: &str, op: Op, sources: &[Operand]) -> Reg {
        let ty =
            if op.info().form == Form::Compare { Type::Bool } else { self.code.type_of(sources[sources.len() - 1]) };
        let dst = self.variable(name, ty);
        out.push(self.assign(dst, op, sources));
        dst
    }

    pub fn convert(&mut self, out: &mut Vec<Stmt>, source: Operand, ty: Type) -> Operand {
        match source {
            _ if self.code.type_of(source) == ty => source,
            Operand::Literal(value) => value.convert(ty).into(),
            Operand::Reg(reg) => {
                let dst = self.variable(&self.code[reg].name.clone(), ty);
                out.push(self.assign(dst, Op::Cvt, &[source]));
                dst.into()
            }
        }
    }

    pub fn load(&self, dst: Reg, buf: Buf, subscripts: Vec<Index>) -> Stmt {
        self.stmt(StmtKind::Load { dst, from: Access { buf, subscripts } })
    }

    pub fn store(&self, buf: Buf, subscripts: Vec<Index>, value: Reg) -> Stmt {
        self.stmt(StmtKind::Store { to: Access { buf, subscripts }, value: value.into() })
    }

    /// A loop that counts by 1.
    pub fn looped(&self, parallel: bool, index: Reg, [lo, hi]: [Index; 2], body: Vec<Stmt>) -> Stmt {
        self.stmt(StmtKind::Loop(Loop { parallel, index, lo, hi, step: 1, step_factor: None, body }))
    }

    /// A name for `value`, which the launch fixes. A launch at which it overflows runs another plan.
    pub fn size(&mut self, name: &str, value: Size) -> Size {
        let Size::Binary(..) = value else { return value };
        let reg = self.code.add_register(name, Type::I64, RegisterKind::Size(value));
        self.code.decls.push(Decl::Reg(reg));
        reg.into()
    }

    /// The value of `value`: a `.size` if the launch fixes it, and otherwise computed by statements in `out`.
    pub fn operand(&mut self, out: &mut Vec<Stmt>, name: &str, value: Expr) -> Operand {
        let mut at_launch = true;
        value.for_each_reg(&mut |reg| at_launch &= self.code[reg].is_launch_value());
        match value {
            Expr::Literal(value) => Scalar::from_i64(Type::I64, value).into(),
            Expr::Reg(reg) => self.convert(out, reg.into(), Type::I64),
            Expr::Binary(..) if at_launch => {
                let named = self.size(name, value);
                self.operand(out, name, named)
            }
            Expr::Binary(op, sides) => {
                let sources = sides.map(|side| self.operand(out, name, side));
                self.compute(out, name, [Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Min, Op::Max][op as usize], &sources)
                    .into()
            }
        }
    }

    /// The same, as a bound or a subscript.
    pub fn bound(&mut self, out: &mut Vec<Stmt>, name: &str, value: Expr) -> Index {
        match self.operand(out, name, value) {
            Operand::Reg(reg) => reg.into(),
            Operand::Literal(value) => (value.bits() as i64).into(),
        }
    }

    /// The value of `index`, computed by statements in `out` that wrap as a subscript does.
    pub fn evaluate(&mut self, out: &mut Vec<Stmt>, name: &str, index: &Index) -> Operand {
        let mut sum = (index.constant != 0).then(|| integer(index.constant));
        for term in &index.terms {
            let mut product = self.convert(out, term.reg.into(), Type::I64);
            let factor = term.factor.map(|factor| self.convert(out, factor.into(), Type::I64));
            for by in factor.into_iter().chain((term.scale != 1).then(|| integer(term.scale))) {
                product = self.compute(out, name, Op::Mul, &[product, by]).into();
            }
            sum = Some(sum.map_or(product, |sum| self.compute(out, name, Op::Add, &[product, sum]).into()));
        }
        sum.unwrap_or(integer(0))
    }

    /// Turns the index of a loop into a variable, which the loop's body must then compute.
    pub fn demote(&mut self, index: Reg) {
        self.code.registers[index.0 as usize].kind = RegisterKind::Variable;
    }

    /// A variable in the place of the index `old`, which holds `value`.
    pub fn index_as(&mut self, out: &mut Vec<Stmt>, old: Reg, value: Expr) -> Reg {
        let name = self.code[old].name.clone();
        match self.operand(out, &name, value) {
            Operand::Reg(reg) => reg,
            literal => self.compute(out, &name, Op::Mov, &[literal]),
        }
    }

    /// What `reg` is called in a copy.
    pub fn renamed(&mut self, renaming: &mut Renaming, reg: Reg) -> Reg {
        if let Some(&new) = renaming.names.get(&reg) {
            return new;
        } else if reg < renaming.first || self.code[reg].is_launch_value() {
            return reg;
        }
        let register = self.code[reg].clone();
        *renaming.names.entry(reg).or_insert(self.code.add_register(register.name, register.ty, register.kind))
    }

    /// A copy of `block`, which declares no buffer.
    pub fn copy(&mut self, renaming: &mut Renaming, block: &[Stmt]) -> Vec<Stmt> {
        let mut copy = block.to_vec();
        walk_mut(&mut copy, &mut |stmt| stmt.map_names(&mut |reg| self.renamed(renaming, reg), &mut |buf| buf));
        copy
    }

    /// A copy of `looped` over other bounds.
    pub fn copy_loop(&mut self, renaming: &Renaming, looped: &Loop, [lo, hi]: [Index; 2]) -> Stmt {
        let index = self.index(&self.code[looped.index].name.clone());
        let body = self.copy(&mut renaming.clone().with(looped.index, index), &looped.body);
        self.stmt(StmtKind::Loop(Loop { index, lo, hi, body, ..*looped }))
    }
}
