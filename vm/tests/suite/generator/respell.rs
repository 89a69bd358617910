//! Respells a random program as a front end for Python would, and strews it with jumps.
//!
//! Subscripts go through `INDEX` and `FITS`, each argument gets dimensions and strides of its own, loops count down or by a
//! register or become `WHILE`s, and buffers get computed sizes. The result may mean something else, which the oracle finds.

use crate::case::Case;
use fastrand::Rng;
use lanevm_isa::{Access, Buf, BufferKind, Decl, Draft, Index, Loop, Op, Operand, Program, Reg, RegisterKind, Scalar};
use lanevm_isa::{Size, Stmt, StmtKind, Term, Type, text, walk};

/// How often each change is made, in percent.
#[derive(Default)]
struct Habits {
    indices: u32,
    /// Of those, the indices that count from the end.
    negative: u32,
    loops: u32,
    jumps: u32,
    buffers: u32,
    extrema: u32,
    sums: u32,
}

struct Respeller {
    rng: Rng,
    code: Draft,
    habits: Habits,
    /// The open loops, each with its index and whether it is a `LOOP.PAR`.
    loops: Vec<(Reg, bool)>,
    /// The block that is being written.
    out: Vec<Stmt>,
}

pub fn respell(case: Case, seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ 3);
    let mut pick = |choices: &[u32]| choices[rng.usize(..choices.len())];
    let habits = Habits {
        indices: pick(&[0, 50, 100, 100]),
        negative: pick(&[0, 0, 15]),
        loops: pick(&[0, 30, 70]),
        jumps: pick(&[0, 0, 8, 25]),
        buffers: pick(&[0, 40, 90]),
        extrema: 80,
        sums: pick(&[0, 100]),
    };
    Case { name: format!("{}, respelled", case.name), text: text::print(&apply(case.code(), habits, rng)), ..case }
}

/// `program` with an `INDEX` for every subscript and dimensions for every input, and no other change.
pub fn with_indices(program: Program) -> Program {
    apply(program, Habits { indices: 100, ..Habits::default() }, Rng::with_seed(0))
}

fn apply(program: Program, habits: Habits, rng: Rng) -> Program {
    let mut this = Respeller { rng, code: program.into_draft(), habits, loops: Vec::new(), out: Vec::new() };
    let mut body = std::mem::take(&mut this.code.body);
    this.arguments(&mut body);
    this.code.body = this.block(body, |_| {});
    Program::new(this.code).unwrap()
}

fn integer(value: i64) -> Operand {
    Scalar::from_i64(Type::I64, value).into()
}

fn truth(value: bool) -> Operand {
    Scalar::from_bits(Type::Bool, value.into()).into()
}

impl Respeller {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(0..100) < percent
    }

    fn push(&mut self, kind: StmtKind) {
        self.out.push(Stmt::new(kind));
    }

    fn assign(&mut self, dst: Reg, op: Op, sources: &[Operand]) {
        self.push(StmtKind::Compute { op, dst, sources: sources.into() });
    }

    fn compute(&mut self, ty: Type, op: Op, sources: &[Operand]) -> Reg {
        let dst = self.code.add_register("e", ty, RegisterKind::Variable);
        self.assign(dst, op, sources);
        dst
    }

    /// Gives inputs dimensions and strides of their own, and leaves the sizes of outputs to a view.
    fn arguments(&mut self, body: &mut Vec<Stmt>) {
        let (mut bound, mut whole) = (Vec::new(), Vec::new());
        walk(body, &mut |stmt| whole.extend(if let StmtKind::Trim { buf, .. } = stmt.kind { Some(buf) } else { None }));
        let viewed =
            |buffer: &lanevm_isa::Buffer| if let BufferKind::View { of, .. } = buffer.kind { Some(of) } else { None };
        whole.extend(self.code.buffers.iter().filter_map(viewed));
        for buf in (0..self.code.buffers.len() as u32).map(Buf) {
            let (at, rank) = (buf.0 as usize, self.code[buf].shape.len());
            let may_change = rank > 0 && !whole.contains(&buf) && self.chance(self.habits.buffers / 2);
            if matches!(self.code[buf].kind, BufferKind::In | BufferKind::InOut) {
                for axis in 0..rank {
                    let size = self.code[buf].shape[axis].clone();
                    let binds = matches!(size, Size::Reg(reg) if self.code[reg].kind == RegisterKind::Dimension)
                        && !bound.contains(&size);
                    // A front end knows a short axis only from the launch, which then specialises the plan.
                    let stays = binds || size.constant().is_some();
                    bound.push(size);
                    if !stays && self.chance(self.habits.indices) {
                        self.code.buffers[at].shape[axis] =
                            self.code.add_register("d", Type::I64, RegisterKind::Dimension).into();
                    }
                }
                let stride = |_| self.code.add_register("stride", Type::I64, RegisterKind::Stride).into();
                self.code.buffers[at].strides = may_change.then(|| (0..rank).map(stride).collect());
            } else if may_change && self.code[buf].kind == BufferKind::Out {
                let open = self.open(buf, BufferKind::OpenOut);
                *self.code.decls.iter_mut().find(|decl| **decl == Decl::Buf(buf)).unwrap() = Decl::Buf(open);
                body.insert(0, Stmt::new(StmtKind::Declare(buf)));
            }
        }
    }

    /// Makes `buf` a view of a new open buffer, which takes its name.
    fn open(&mut self, buf: Buf, kind: BufferKind) -> Buf {
        let (name, ty, rank) = (self.code[buf].name.clone(), self.code[buf].ty, self.code[buf].shape.len());
        let open = self.code.add_buffer(&name, ty, vec![0.into(); rank.max(1)], kind);
        self.code.buffers[buf.0 as usize].kind = BufferKind::View { of: open, offset: 0.into() };
        open
    }

    /// `start` writes the first statements.
    fn block(&mut self, block: Vec<Stmt>, start: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        let (outer, mut flags) = (std::mem::take(&mut self.out), Vec::new());
        start(self);
        for stmt in block {
            if self.chance(self.habits.jumps) {
                self.jump(&flags);
            }
            let is_flag = |&reg: &Reg| reg >= stmt.first_new && self.code[reg].ty == Type::Bool;
            flags.extend(stmt.written().filter(is_flag));
            self.statement(stmt);
        }
        std::mem::replace(&mut self.out, outer)
    }

    /// A `BREAK` or a `CONTINUE` of some of the open loops, on one of `flags` or on an index.
    fn jump(&mut self, flags: &[Reg]) {
        let Some(&(index, _)) = self.rng.choice(&self.loops) else { return };
        let plain = self.loops.iter().rev().take_while(|open| !open.1).count();
        let mut condition = match self.rng.choice(flags) {
            Some(&flag) if self.chance(60) => flag.into(),
            _ => {
                let (modulus, rest) = (self.rng.i64(2..12), self.rng.i64(0..4));
                let own = self.compute(Type::I64, Op::Rem, &[index.into(), integer(modulus)]);
                self.compute(Type::Bool, Op::Eq, &[own.into(), integer(rest)]).into()
            }
        };
        let guard = self.chance(40).then(|| std::mem::replace(&mut condition, truth(true)));
        let jump = if plain > 0 && self.chance(35) {
            StmtKind::Break { condition, loops: self.rng.usize(1..=plain) as u8 }
        } else {
            StmtKind::Continue { condition, loops: self.rng.usize(1..=self.loops.len().min(plain + 1)) as u8 }
        };
        let guarded =
            |condition| StmtKind::If { condition, then: vec![Stmt::new(jump.clone())], otherwise: Vec::new() };
        self.push(guard.map_or(jump.clone(), guarded));
    }

    fn statement(&mut self, mut stmt: Stmt) {
        if let Some(access) = stmt.access_mut() {
            self.subscripts(access);
        }
        match stmt.kind {
            StmtKind::Loop(looped) => self.looped(looped),
            StmtKind::If { condition, then, otherwise } => {
                let [then, otherwise] = [then, otherwise].map(|side| self.side(side));
                self.push(StmtKind::If { condition, then, otherwise });
            }
            StmtKind::Declare(buf) => self.declaration(buf),
            StmtKind::Compute { op: op @ (Op::Min | Op::Max), dst, ref sources }
                if sources[0] == dst.into() && self.chance(self.habits.extrema) =>
            {
                let better =
                    self.compute(Type::Bool, if op == Op::Max { Op::Gt } else { Op::Lt }, &[sources[1], sources[0]]);
                self.assign(dst, Op::Sel, &[better.into(), sources[1], sources[0]]);
            }
            StmtKind::Compute { op: Op::Add, dst, ref sources }
                if self.code[dst].ty == Type::I64 && self.chance(self.habits.sums) =>
            {
                let sum = self.checked(Op::Add, [sources[0], sources[1]]);
                self.assign(dst, Op::Mov, &[sum]);
            }
            kind => self.push(kind),
        }
    }

    /// A side of an `IF`, which may become a loop of one iteration, as an inlined function does.
    fn side(&mut self, side: Vec<Stmt>) -> Vec<Stmt> {
        if side.is_empty() || !self.chance(2 * self.habits.jumps) {
            return self.block(side, |_| {});
        }
        let index = self.code.add_register("once", Type::I64, RegisterKind::Index);
        self.loops.push((index, false));
        let body = self.block(side, |_| {});
        self.loops.pop();
        let once = Loop { parallel: false, index, lo: 3.into(), hi: 4.into(), step: 1, step_factor: None, body };
        vec![Stmt::new(StmtKind::Loop(once))]
    }

    fn checked(&mut self, op: Op, sources: [Operand; 2]) -> Operand {
        if self.chance(40) {
            let fits = self.compute(Type::Bool, if op == Op::Add { Op::FitsAdd } else { Op::FitsMul }, &sources);
            self.push(StmtKind::Assert { condition: fits.into(), message: "overflow".into() });
        }
        self.compute(Type::I64, op, &sources).into()
    }

    fn evaluate(&mut self, index: &Index) -> Operand {
        let mut terms =
            Vec::from_iter((index.constant != 0 || index.terms.is_empty()).then(|| integer(index.constant)));
        for term in &index.terms {
            let mut factors = Vec::from_iter((term.scale != 1).then(|| integer(term.scale)));
            for reg in term.factor.into_iter().chain([term.reg]) {
                let is_wide = self.code[reg].ty == Type::I64;
                factors.push(if is_wide { reg } else { self.compute(Type::I64, Op::Cvt, &[reg.into()]) }.into());
            }
            terms.extend(factors.into_iter().reduce(|a, b| self.checked(Op::Mul, [a, b])));
        }
        terms.into_iter().reduce(|a, b| self.checked(Op::Add, [a, b])).unwrap()
    }

    fn size(&mut self, size: Size) -> Operand {
        match size {
            Size::Literal(value) => integer(value),
            Size::Reg(reg) if self.code[reg].ty == Type::I64 => reg.into(),
            _ => {
                let named = self.code.add_register("size", Type::I64, RegisterKind::Size(size));
                self.code.decls.push(Decl::Reg(named));
                named.into()
            }
        }
    }

    fn subscripts(&mut self, access: &mut Access) {
        for (axis, subscript) in access.subscripts.iter_mut().enumerate() {
            if self.chance(self.habits.indices) {
                let (mut index, size) =
                    (self.evaluate(subscript), self.size(self.code[access.buf].shape[axis].clone()));
                if self.chance(self.habits.negative) {
                    let by = if self.chance(50) { size } else { integer(self.rng.i64(1..3)) };
                    index = self.compute(Type::I64, Op::Sub, &[index, by]).into();
                }
                let dst = self.code.add_register("at", Type::I64, RegisterKind::Variable);
                self.push(StmtKind::Subscript { dst, sources: [index, size], what: format!("axis {axis}") });
                *subscript = dst.into();
            }
        }
    }

    /// The prover cannot see through a `SEL`, and one may make a size wrong in some iteration.
    fn computed(&mut self, size: Size) -> Size {
        let size = self.size(size);
        let (condition, other) = match self.loops.last().copied() {
            _ if self.chance(50) => return self.compute(Type::I64, Op::Mov, &[size]).into(),
            Some((index, _)) if self.chance(30) => {
                let (number, other) = (integer(self.rng.i64(0..40)), integer(self.rng.i64(-1..6)));
                (self.compute(Type::Bool, Op::Ne, &[index.into(), number]).into(), other)
            }
            _ => (truth(true), size),
        };
        self.compute(Type::I64, Op::Sel, &[condition, size, other]).into()
    }

    fn declaration(&mut self, buf: Buf) {
        if self.chance(self.habits.buffers) {
            let mut buffer = self.code[buf].clone();
            let is_of_open = matches!(buffer.kind, BufferKind::View { of, .. } if self.code[of].kind.is_open());
            let count = if is_of_open { buffer.shape.len() } else { usize::MAX };
            for size in buffer.sizes_mut().take(count) {
                if self.chance(70) {
                    *size = self.computed(size.clone());
                }
            }
            self.code.buffers[buf.0 as usize] = buffer;
            if self.code[buf].kind == BufferKind::Local && self.chance(30) {
                let open = self.open(buf, BufferKind::OpenLocal);
                self.push(StmtKind::Declare(open));
            }
        }
        self.push(StmtKind::Declare(buf));
    }

    fn looped(&mut self, mut looped: Loop) {
        let body = std::mem::take(&mut looped.body);
        self.loops.push((looped.index, looped.parallel));
        let form = self.chance(self.habits.loops).then(|| self.rng.u32(0..10));
        if matches!(form, Some(0..3)) && !looped.parallel {
            self.while_loop(&looped, body);
        } else {
            if matches!(form, Some(0..7)) {
                let below = |bound: &Index| Index { constant: bound.constant.wrapping_sub(1), ..bound.clone() };
                (looped.lo, looped.hi, looped.step) = (below(&looped.hi), below(&looped.lo), -looped.step);
            }
            if matches!(form, Some(6..)) {
                looped.step_factor = Some(self.step());
            }
            looped.body = self.block(body, |_| {});
            self.push(StmtKind::Loop(looped));
        }
        self.loops.pop();
    }

    /// A register that is mostly 1 or 2, and may differ between lanes.
    fn step(&mut self) -> Reg {
        let value = self.rng.choice([1, 1, 1, 2, 2, 3, 0, -1]).unwrap();
        match self.loops.iter().rev().nth(1).copied() {
            Some((outer, _)) if self.chance(50) => {
                let index = Index { terms: [Term { scale: 5, factor: None, reg: outer }].into(), constant: value };
                let sum = self.evaluate(&index);
                self.compute(Type::I64, Op::Rem, &[sum, integer(3)])
            }
            _ => {
                let (name, default) =
                    (format!("step{}", self.code.registers.len()), Scalar::from_i64(Type::I32, value));
                let param = self.code.add_register(name, Type::I32, RegisterKind::Param(Some(default)));
                self.code.decls.push(Decl::Reg(param));
                param
            }
        }
    }

    /// Each iteration starts by counting, so that a `CONTINUE` cannot make it endless.
    fn while_loop(&mut self, looped: &Loop, body: Vec<Stmt>) {
        let [next, end] = [&looped.lo, &looped.hi].map(|bound| {
            let value = self.evaluate(bound);
            self.compute(Type::I64, Op::Mov, &[value])
        });
        let goes_on = self.compute(Type::Bool, Op::Lt, &[next.into(), end.into()]);
        self.code.registers[looped.index.0 as usize].kind = RegisterKind::Variable;
        let body = self.block(body, |this| {
            this.assign(looped.index, Op::Mov, &[next.into()]);
            let left = this.compute(Type::I64, Op::Sub, &[end.into(), next.into()]);
            this.assign(goes_on, Op::Gt, &[left.into(), integer(looped.step)]);
            this.assign(next, Op::Add, &[next.into(), integer(looped.step)]);
        });
        self.push(StmtKind::While { condition: goes_on.into(), body });
    }
}
