//! Runs a program symbolically, to give each size, loop bound and subscript a polynomial.

use super::symbols::Context;
use super::truth::{self, Truth, UNKNOWN};
use super::{Atom, AtomKind, Bound, Bounds, Condition, Interval, Launch, LoopSymbols, Poly, Symbols};
use crate::analysis::{MAX_EXTENT, breaks, outer_writes};
use crate::{Buf, BufferKind, Draft, Form, Index, Loop, Op, Operand, Reg, RegisterKind, Size, SizeOp};
use crate::{Stmt, StmtKind, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::mem::take;

/// Above this a coefficient suggests hashing, which wraps on purpose.
const MAX_ADDRESS_COEFFICIENT: u128 = 1 << 32;

/// A truth made of more comparisons than this is not followed.
const MAX_COMPARISONS: usize = 16;

/// Only so many of the latest computed sizes are compared with a loop's bound.
const MAX_EXTENTS: usize = 16;

impl Symbols {
    /// Traces `code`, whose statements and registers are numbered as those of a [`Program`](crate::Program) are.
    pub fn trace(code: &Draft, launch: &Launch) -> Symbols {
        let context = Context { unconditional: true, ..Context::default() };
        let (truths, extents) = Default::default();
        let mut tracer = Tracer { code, symbols: Symbols::new(code, launch), truths, extents, context, level: 0 };
        tracer.head();
        tracer.block(&code.body);
        tracer.symbols
    }
}

struct Tracer<'a> {
    code: &'a Draft,
    /// Its `values` are the present ones. They are never unknown; `None` is opaque, and has not been asked for.
    symbols: Symbols,
    /// Of the `bool` registers about which something is known.
    truths: FxHashMap<Reg, Truth>,
    /// The sizes of the dynamic buffers in scope.
    extents: Vec<Poly>,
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
        for (buf, buffer) in (0..).map(Buf).zip(&self.code.buffers) {
            self.symbols.shapes.push(vec![Poly::default(); buffer.shape.len()]);
            self.symbols.offsets.push(Poly::default());
            if !self.code.is_dynamic(buf) {
                self.lay_out(buf);
                let Symbols { shapes, atoms, .. } = &mut self.symbols;
                shapes[buf.0 as usize].iter().for_each(|size| atoms.note_checked(size, extent));
            }
            if let Some(strides) = &buffer.strides {
                let strides = strides.iter().map(|stride| self.size(stride)).collect();
                self.symbols.strides.insert(buf, strides);
            }
        }
    }

    /// Gives `buf` the sizes and the offset that it has at this point.
    fn lay_out(&mut self, buf: Buf) {
        let buffer = &self.code[buf];
        self.symbols.shapes[buf.0 as usize] = buffer.shape.iter().map(|size| self.size(size)).collect();
        if let BufferKind::View { of, offset } = &buffer.kind {
            self.symbols.offsets[buf.0 as usize] = self.size(offset) + &self.symbols.offsets[of.0 as usize];
        }
    }

    /// The declaration of a dynamic buffer, which fails unless each size is an extent.
    fn declare(&mut self, buf: Buf) {
        self.lay_out(buf);
        self.symbols.declared_levels.insert(buf, self.level);
        let sizes = self.symbols.shapes[buf.0 as usize].iter().filter(|size| size.atoms().next().is_some());
        self.symbols.extent_atoms.extend(sizes.clone().flat_map(Poly::atoms));
        self.extents.extend(sizes.clone().cloned());
        let slacks = sizes.flat_map(|size| [size.clone(), size.clone() * -1 + i128::from(MAX_EXTENT)]);
        let extents = Condition::all(slacks.map(Condition::NotNegative));
        self.guard(extents);
    }

    /// Notes that `holds` is true for the rest of the block.
    fn guard(&mut self, holds: Condition) {
        if !matches!(holds, Condition::True | Condition::False) {
            self.symbols.guards.push((holds, self.context.guard));
            self.context.guard = Some(self.symbols.guards.len() as u32 - 1);
        }
    }

    /// The launch has checked that no step of a size overflows, so the polynomial is the value itself.
    fn size(&mut self, size: &Size) -> Poly {
        let (op, [a, b]) = match size {
            Size::Literal(value) => return i128::from(*value).into(),
            Size::Reg(reg) if self.code[*reg].is_launch_value() => return self.register(*reg),
            Size::Reg(reg) => return self.exact_register(*reg),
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

    /// The value itself of an `i64` register.
    fn exact_register(&mut self, reg: Reg) -> Poly {
        let value = self.register(reg);
        self.exact(value, Type::I64)
    }

    fn forget(&mut self, regs: &[Reg]) {
        for &reg in regs {
            self.truths.remove(&reg);
            self.symbols.values[reg.0 as usize] = self.code[reg].ty.is_integer().then(|| self.opaque(reg));
        }
    }

    fn index(&mut self, index: &Index) -> Poly {
        index.terms.iter().fold(Poly::from(i128::from(index.constant)), |sum, term| {
            if let (Some(value), None) = (self.symbols.value(term.reg), term.factor) {
                return sum.plus_times(value, term.scale.into());
            }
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
        let (guard, extents) = (self.context.guard, self.extents.len());
        for stmt in block {
            let position = stmt.id.0 as usize;
            self.symbols.contexts.resize(self.symbols.contexts.len().max(position + 1), Context::default());
            self.symbols.contexts[position] = self.context;
            let choice = self.sides(stmt);
            match &stmt.kind {
                StmtKind::Loop(looped) => self.looped(stmt, looped),
                StmtKind::If { condition, then, otherwise } => self.branch(stmt, *condition, then, otherwise),
                StmtKind::Compute { op, dst, sources } if self.code[*dst].ty == Type::Bool => {
                    let short = |holds: Condition| Some(holds).filter(|holds| holds.comparisons() <= MAX_COMPARISONS);
                    let truth = self.truth(*op, sources).map(|holds| short(holds).unwrap_or(Condition::True));
                    if truth == UNKNOWN {
                        self.truths.remove(dst);
                    } else {
                        self.symbols.truths.extend((op.info().form == Form::Compare).then(|| (stmt.id, truth.clone())));
                        self.truths.insert(*dst, truth);
                    }
                }
                StmtKind::Assert { condition, .. } => {
                    let truth = self.known_truth(*condition);
                    self.guard(truth[1].clone());
                    self.symbols.truths.insert(stmt.id, truth);
                }
                StmtKind::Break { condition, .. } => {
                    let [stays, _] = self.known_truth(*condition);
                    self.guard(stays);
                }
                StmtKind::Declare(buf) if self.code.is_dynamic(*buf) => self.declare(*buf),
                &StmtKind::Subscript { dst, .. } => {
                    let sides = choice.as_ref().expect("an INDEX is a choice");
                    self.symbols.values[dst.0 as usize] = Some(self.subscript(dst, &sides[1]));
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
        self.context.guard = guard;
        self.extents.truncate(extents);
    }

    /// The sources of `stmt`, if it is one of the [choices](Symbols::choices).
    fn sides(&mut self, stmt: &Stmt) -> Option<Vec<Poly>> {
        use Op::{Abs, Eq, Ge, Gt, Le, Lt, Max, Min, Ne, Rem};
        match &stmt.kind {
            StmtKind::Subscript { sources: [index, size], .. } => {
                let [index, size] = [self.integer(*index)?, self.integer(*size)?];
                Some(vec![index, self.exact(size, Type::I64)])
            }
            StmtKind::Compute { op: Eq | Ne | Lt | Le | Gt | Ge | Min | Max | Abs | Rem, sources, .. }
                if self.level > 0 && matches!(self.code.type_of(sources[0]), Type::I32 | Type::I64) =>
            {
                sources.iter().map(|&source| self.integer(source)).collect()
            }
            _ => None,
        }
    }

    /// The result of an `INDEX` that has not failed.
    fn subscript(&mut self, dst: Reg, size: &Poly) -> Poly {
        let (atoms, last) = (&mut self.symbols.atoms, size.clone() + -1);
        let atom = Atom {
            kind: AtomKind::Opaque(dst),
            level: self.level,
            at_launch: false,
            range: Interval::new(0, atoms.range(&last).hi.clamp(0, i64::MAX.into())),
            lower: Bounds::Each(vec![Poly::default().into()]),
            upper: Bounds::Each(vec![last.into()]),
        };
        atoms.push(atom).into()
    }

    fn branch(&mut self, stmt: &Stmt, condition: Operand, then: &[Stmt], otherwise: &[Stmt]) {
        let (changed, outer) = (outer_writes(stmt), self.context);
        let before: Vec<_> = changed.iter().map(|reg| self.symbols.values[reg.0 as usize].clone()).collect();
        let [if_false, if_true] = self.known_truth(condition);
        self.context.unconditional = false;
        self.guard(if_true.clone());
        self.block(then);
        for (reg, value) in changed.iter().zip(before) {
            self.symbols.values[reg.0 as usize] = value;
            self.truths.remove(reg);
        }
        self.context.guard = outer.guard;
        self.guard(if_false.clone());
        self.block(otherwise);
        self.context = outer;
        self.forget(&changed);
        for (side, other) in [(then, if_false), (otherwise, if_true)] {
            if let Some(&StmtKind::Break { condition: Operand::Literal(leaves), .. }) =
                side.last().map(|last| &last.kind)
                && leaves.bits() != 0
            {
                self.guard(other);
            }
        }
    }

    fn known_truth(&self, operand: Operand) -> Truth {
        match operand {
            Operand::Reg(reg) => self.truths.get(&reg).cloned().unwrap_or(UNKNOWN),
            Operand::Literal(value) if value.bits() == 0 => [Condition::True, Condition::False],
            Operand::Literal(_) => [Condition::False, Condition::True],
        }
    }

    /// Of the result of `op`, which is a `bool`.
    fn truth(&mut self, op: Op, sources: &[Operand]) -> Truth {
        match (op, sources, self.code.type_of(sources[0])) {
            (Op::Mov, &[a], _) => self.known_truth(a),
            (Op::Not, &[a], _) => {
                let [if_false, if_true] = self.known_truth(a);
                [if_true, if_false]
            }
            (Op::And | Op::Or, &[a, b], _) => truth::join(op, self.known_truth(a), self.known_truth(b)),
            (_, &[a, b], ty @ Type::I64) => {
                let sides = [a, b].map(|side| self.integer(side).expect("it is an integer"));
                self.symbols.atoms.comparison(op, ty, &sides)
            }
            _ => UNKNOWN,
        }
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
        let mut sources: SmallVec<[Poly; 3]> =
            sources.iter().map(|&source| self.integer(source)).collect::<Option<_>>()?;
        let count = sources.last().and_then(Poly::as_constant).filter(|count| (0..ty.bits().into()).contains(count));
        let congruent = match (op, &mut sources[..], count) {
            (Op::Mov | Op::Cvt | Op::Bitcast, [a], _) => take(a),
            (Op::Neg, [a], _) => take(a) * -1,
            (Op::Add, [a, b], _) => take(a) + &*b,
            (Op::Sub, [a, b], _) => take(a) - &*b,
            (Op::Mul, [a, b], _) => take(a) * &*b,
            (Op::Fma, [a, b, c], _) => take(a) * &*b + &*c,
            (Op::Xor, [a, _], Some(1)) if self.symbols.atoms.range(a).within(Interval::new(0, 1)) => take(a) * -1 + 1,
            (Op::Shl, [a, _], Some(count)) => take(a) * (1 << count),
            _ => {
                let mut sources: Vec<Poly> = sources.into_iter().map(|source| self.exact(source, ty)).collect();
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
        // A declaration has checked its sizes, for all lanes alike, so a bound near one does not wrap.
        let is_near = |extent: &Poly| {
            let distances = [1, -1].map(|sign| self.symbols.atoms.range(&value.clone().plus_times(extent, sign)));
            distances.iter().any(|distance| distance.within(Interval::new(i32::MIN.into(), i32::MAX.into())))
        };
        if value.is_unknown() {
            self.opaque(index)
        } else if self.extents.iter().rev().take(MAX_EXTENTS).any(is_near) {
            value
        } else {
            self.exact(value, Type::I64)
        }
    }

    fn looped(&mut self, stmt: &Stmt, looped: &Loop) {
        let lo = self.bound(&looped.lo, looped.index);
        // An endless loop is left at a time that nothing can tell, so its length must not count as a constant.
        let span =
            if looped.is_endless() { self.opaque(looped.index) } else { self.bound(&looped.hi, looped.index) - &lo };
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
