//! Runs a program symbolically, to give each size, loop bound and subscript a polynomial.

use super::symbols::Context;
use super::{Atom, AtomKind, Bound, Bounds, Condition, Interval, Launch, LoopSymbols, Poly, Symbols};
use crate::analysis::{MAX_EXTENT, breaks, outer_writes};
use crate::{BufferKind, Draft, Form, Index, Loop, Op, Operand, Reg, RegisterKind, Size, SizeOp, Stmt, StmtKind, Type};
use rustc_hash::FxHashMap;

/// Above this a coefficient suggests hashing, which wraps on purpose.
const MAX_ADDRESS_COEFFICIENT: u128 = 1 << 32;

/// A truth made of more comparisons than this is not followed.
const MAX_COMPARISONS: usize = 16;

impl Symbols {
    /// Traces `code`, whose statements and registers are numbered as those of a [`Program`](crate::Program) are.
    pub fn trace(code: &Draft, launch: &Launch) -> Symbols {
        let context = Context { unconditional: true, ..Context::default() };
        let mut tracer =
            Tracer { code, symbols: Symbols::new(code, launch), truths: FxHashMap::default(), context, level: 0 };
        tracer.head();
        tracer.block(&code.body);
        tracer.symbols
    }
}

struct Tracer<'a> {
    code: &'a Draft,
    /// Its `values` are the present ones. They are never unknown; `None` is opaque, and has not been asked for.
    symbols: Symbols,
    /// What holds of integers if a `bool` register is true.
    truths: FxHashMap<Reg, Condition>,
    context: Context,
    level: usize,
}

impl Tracer<'_> {
    fn head(&mut self) {
        let extent = Interval::new(0, MAX_EXTENT.into());
        // A size names only earlier registers.
        for (reg, register) in (0..).map(Reg).zip(&self.code.registers) {
            let range = if register.kind == RegisterKind::Dimension { extent } else { Interval::of(register.ty) };
            let value = match &register.kind {
                RegisterKind::Size(size) => Some(self.size(size)).filter(|value| !value.is_unknown()),
                _ if register.is_launch_value() && register.ty.is_integer() => None,
                _ => continue,
            };
            let value = value.unwrap_or_else(|| self.symbols.atoms.fresh(AtomKind::Launch(reg), 0, range));
            self.symbols.values[reg.0 as usize] = Some(value);
        }
        for buffer in &self.code.buffers {
            let shape: Vec<Poly> = buffer.shape.iter().map(|size| self.size(size)).collect();
            shape.iter().for_each(|size| self.symbols.atoms.note_checked(size, extent));
            self.symbols.shapes.push(shape);
            let offset = match &buffer.kind {
                BufferKind::View { of, offset } => self.size(offset) + &self.symbols.offsets[of.0 as usize],
                _ => Poly::default(),
            };
            self.symbols.offsets.push(offset);
        }
    }

    /// The launch has checked that no step of a size overflows, so the polynomial is the value itself.
    fn size(&mut self, size: &Size) -> Poly {
        let (op, [a, b]) = match size {
            Size::Literal(value) => return i128::from(*value).into(),
            Size::Reg(reg) => return self.register(*reg),
            Size::Binary(op, sides) => (op, [self.size(&sides[0]), self.size(&sides[1])]),
        };
        let value = match op {
            SizeOp::Add => a + &b,
            SizeOp::Sub => a - &b,
            SizeOp::Mul => a * &b,
            _ if a.is_unknown() || b.is_unknown() => a + &b,
            SizeOp::Div => self.symbols.atoms.apply(Op::Div, Type::I64, vec![a, b]),
            SizeOp::Min => self.symbols.atoms.apply(Op::Min, Type::I64, vec![a, b]),
            SizeOp::Max => self.symbols.atoms.apply(Op::Max, Type::I64, vec![a, b]),
        };
        self.symbols.atoms.note_checked(&value, Interval::of(Type::I64));
        value
    }

    fn opaque(&mut self, reg: Reg) -> Poly {
        self.symbols.atoms.fresh(AtomKind::Opaque(reg), self.level, Interval::of(self.code[reg].ty))
    }

    fn register(&mut self, reg: Reg) -> Poly {
        self.symbols.values[reg.0 as usize].clone().unwrap_or_else(|| self.opaque(reg))
    }

    fn forget(&mut self, regs: &[Reg]) {
        for &reg in regs {
            self.truths.remove(&reg);
            self.symbols.values[reg.0 as usize] = self.code[reg].ty.is_integer().then(|| self.opaque(reg));
        }
    }

    fn index(&mut self, index: &Index) -> Poly {
        index.terms.iter().fold(Poly::from(i128::from(index.constant)), |sum, term| {
            let scaled = self.register(term.reg) * i128::from(term.scale);
            sum + &if let Some(factor) = term.factor { scaled * &self.register(factor) } else { scaled }
        })
    }

    /// A polynomial that is the value of `poly` wrapped to `ty`, and not merely congruent to it.
    fn exact(&mut self, poly: Poly, ty: Type) -> Poly {
        let atoms = &self.symbols.atoms;
        if atoms.range(&poly).within(Interval::of(ty)) {
            return poly;
        }
        let address_like = ty == Type::I64 && poly.terms().all(|term| term.1.unsigned_abs() <= MAX_ADDRESS_COEFFICIENT);
        let fits = if address_like && poly.as_constant().is_none() { atoms.fits(&poly) } else { Condition::False };
        if self.symbols.is_likely(self.code, &fits) {
            self.symbols.assume(fits);
            return poly;
        }
        self.symbols.atoms.apply(Op::Mov, ty, vec![poly])
    }

    fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            let position = stmt.id.0 as usize;
            self.symbols.contexts.resize(self.symbols.contexts.len().max(position + 1), Context::default());
            self.symbols.contexts[position] = self.context;
            let choice = self.sides(stmt);
            match &stmt.kind {
                StmtKind::Loop(looped) => self.looped(stmt, looped),
                StmtKind::If { condition, then, otherwise } => self.branch(stmt, *condition, then, otherwise),
                StmtKind::Compute { op, dst, sources } if self.code[*dst].ty == Type::Bool => {
                    match self.truth(*op, sources).filter(|truth| truth.comparisons() <= MAX_COMPARISONS) {
                        Some(truth) => self.truths.insert(*dst, truth),
                        None => self.truths.remove(dst),
                    };
                }
                StmtKind::Compute { op, dst, sources } if self.code[*dst].ty.is_integer() => {
                    let value = self.compute(*op, *dst, sources).unwrap_or_else(|| self.opaque(*dst));
                    self.symbols.values[dst.0 as usize] = Some(value);
                }
                _ => {
                    if stmt.access().is_some() || matches!(stmt.kind, StmtKind::Trim { .. }) {
                        let subscripts = stmt.indices().map(|subscript| self.index(subscript)).collect();
                        self.symbols.subscripts.insert(stmt.id, subscripts);
                    }
                    self.forget(stmt.written().as_slice());
                }
            }
            if let Some(mut sides) = choice {
                sides.extend(stmt.written().and_then(|dst| self.symbols.value(dst)).cloned());
                self.symbols.choices.insert(stmt.id, sides);
            }
        }
    }

    /// The sources of `stmt`, if it is one of the [choices](Symbols::choices).
    fn sides(&mut self, stmt: &Stmt) -> Option<Vec<Poly>> {
        let StmtKind::Compute { op, sources, .. } = &stmt.kind else { return None };
        let chooses = op.info().form == Form::Compare || matches!(op, Op::Min | Op::Max | Op::Abs | Op::Rem);
        let counts = chooses && self.level > 0 && matches!(self.code.type_of(sources[0]), Type::I32 | Type::I64);
        counts.then(|| sources.iter().map(|&source| self.integer(source)).collect())?
    }

    fn branch(&mut self, stmt: &Stmt, condition: Operand, then: &[Stmt], otherwise: &[Stmt]) {
        let (changed, outer) = (outer_writes(stmt), self.context);
        let before: Vec<_> = changed.iter().map(|reg| self.symbols.values[reg.0 as usize].clone()).collect();
        self.context.unconditional = false;
        if let Some(truth) = self.known_truth(condition) {
            self.symbols.guards.push((truth, outer.guard));
            self.context.guard = Some(self.symbols.guards.len() as u32 - 1);
        }
        self.block(then);
        for (reg, value) in changed.iter().zip(before) {
            self.symbols.values[reg.0 as usize] = value;
            self.truths.remove(reg);
        }
        self.context.guard = outer.guard;
        self.block(otherwise);
        self.context = outer;
        self.forget(&changed);
    }

    fn known_truth(&self, operand: Operand) -> Option<Condition> {
        let Operand::Reg(reg) = operand else { return None };
        self.truths.get(&reg).cloned()
    }

    /// What holds if the result of `op` is true.
    fn truth(&mut self, op: Op, sources: &[Operand]) -> Option<Condition> {
        let &[a, b] = sources else { return None };
        match op {
            Op::And => return Some(Condition::all([self.known_truth(a)?, self.known_truth(b)?])),
            Op::Or => return Some(Condition::any([self.known_truth(a)?, self.known_truth(b)?])),
            _ if self.code.type_of(a) != Type::I64 => return None,
            _ => {}
        }
        let [a, b] = [self.integer(a)?, self.integer(b)?];
        if ![&a, &b].iter().all(|side| self.symbols.atoms.range(side).within(Interval::of(Type::I64))) {
            return None;
        }
        let exceeds = |a: &Poly, b: &Poly, least: i128| Condition::NotNegative(a.clone() - b + -least);
        Some(match op {
            Op::Lt | Op::Le => exceeds(&b, &a, (op == Op::Lt).into()),
            Op::Gt | Op::Ge => exceeds(&a, &b, (op == Op::Gt).into()),
            Op::Ne => Condition::any([exceeds(&a, &b, 1), exceeds(&b, &a, 1)]),
            _ => return None,
        })
    }

    fn integer(&mut self, source: Operand) -> Option<Poly> {
        match source {
            _ if !self.code.type_of(source).is_integer() => None,
            Operand::Reg(reg) => Some(self.register(reg)),
            Operand::Literal(value) => Some(i128::from(value.to_i128() as i64).into()),
        }
    }

    fn compute(&mut self, op: Op, dst: Reg, sources: &[Operand]) -> Option<Poly> {
        let ty = self.code[dst].ty;
        if op == Op::Cvt && self.code.type_of(sources[0]) == Type::Bool {
            return Some(self.symbols.atoms.fresh(AtomKind::Opaque(dst), self.level, Interval::new(0, 1)));
        }
        let mut sources: Vec<Poly> = sources.iter().map(|&source| self.integer(source)).collect::<Option<_>>()?;
        let count = sources.last().and_then(Poly::as_constant).filter(|count| (0..ty.bits().into()).contains(count));
        let congruent = match (op, &sources[..], count) {
            (Op::Mov | Op::Cvt | Op::Bitcast, [a], _) => a.clone(),
            (Op::Neg, [a], _) => a.clone() * -1,
            (Op::Add, [a, b], _) => a.clone() + b,
            (Op::Sub, [a, b], _) => a.clone() - b,
            (Op::Mul, [a, b], _) => a.clone() * b,
            (Op::Fma, [a, b, c], _) => a.clone() * b + c,
            (Op::Xor, [a, _], Some(1)) if self.symbols.atoms.range(a).within(Interval::new(0, 1)) => a.clone() * -1 + 1,
            (Op::Shl, [a, _], Some(count)) => a.clone() * (1 << count),
            _ => {
                sources = sources.into_iter().map(|source| self.exact(source, ty)).collect();
                let (op, sources) = match count {
                    Some(count) if op == Op::Shr && ty != Type::U64 && count < i128::from(ty.bits()) - 1 => {
                        (Op::Div, vec![sources.swap_remove(0), Poly::from(1 << count)])
                    }
                    _ => (op, sources),
                };
                return Some(self.symbols.atoms.apply(op, ty, sources));
            }
        };
        let congruent = Some(congruent).filter(|poly| !poly.is_unknown())?;
        Some(if ty.bits() == 64 && congruent.as_constant().is_none() { congruent } else { self.exact(congruent, ty) })
    }

    fn bound(&mut self, bound: &Index, index: Reg) -> Poly {
        let value = self.index(bound);
        if value.is_unknown() { self.opaque(index) } else { self.exact(value, Type::I64) }
    }

    fn looped(&mut self, stmt: &Stmt, looped: &Loop) {
        let lo = self.bound(&looped.lo, looped.index);
        let span = self.bound(&looped.hi, looped.index) - &lo;
        let (step, last) = (i128::from(looped.step), span.clone() + -1);
        let atoms = &mut self.symbols.atoms;
        let greatest = atoms.range(&last).hi.clamp(0, u64::MAX.into()) / step;
        let mut upper = vec![Bound { scale: step, value: last.clone() }];
        if step > 1 && atoms.at_launch(&last) && atoms.range(&last).within(Interval::of(Type::I64)) {
            upper.push(atoms.apply(Op::Div, Type::I64, vec![last, step.into()]).into());
        }
        self.level += 1;
        let iteration = atoms.push(Atom {
            kind: AtomKind::Iteration,
            level: self.level,
            at_launch: false,
            range: Interval::new(0, greatest),
            lower: Bounds::Each(vec![Poly::default().into()]),
            upper: Bounds::Each(upper),
        });
        let index = Poly::from(iteration) * step + &lo;
        self.symbols.values[looped.index.0 as usize] =
            Some(if index.is_unknown() { self.opaque(looped.index) } else { index });
        self.symbols.loops.insert(stmt.id, LoopSymbols { iteration, lo, span });
        let changed = outer_writes(stmt);
        self.forget(&changed);
        let outer = self.context;
        let unconditional = outer.unconditional && !breaks(&looped.body);
        self.context = Context { within: Some(stmt.id), unconditional, ..outer };
        self.block(&looped.body);
        self.context = outer;
        self.level -= 1;
        self.forget(&changed);
    }
}
