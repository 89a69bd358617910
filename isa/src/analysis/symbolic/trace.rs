//! Runs a program symbolically, to give each size, loop bound and subscript a polynomial.

use super::atoms::Atom;
use super::interval::Interval;
use super::{AtomId, AtomKind, Atoms, Bound, Bounds, Condition, Poly};
use crate::analysis::{MAX_EXTENT, outer_writes};
use crate::{Access, Buf, BufferKind, Draft, Index, Loop, Op, Operand, Reg, RegisterKind};
use crate::{Size, SizeOp, Stmt, StmtId, StmtKind, Type};
use rustc_hash::FxHashMap;

/// What a launch's sizes and parameters without a default are taken to be, when judging what is likely.
const TYPICAL_SIZE: i64 = 1024;

/// Above this a coefficient suggests hashing, which wraps on purpose.
const MAX_ADDRESS_COEFFICIENT: u128 = 1 << 32;

pub struct LoopSymbols {
    /// The iteration number.
    pub iteration: AtomId,
    pub lo: Poly,
    /// `hi - lo`.
    pub span: Poly,
}

pub struct Symbols {
    pub atoms: Atoms,
    /// By buffer.
    pub shapes: Vec<Vec<Poly>>,
    /// By buffer: elements from the start of its root.
    offsets: Vec<Poly>,
    pub loops: FxHashMap<StmtId, LoopSymbols>,
    /// Of each access, and the length of each `TRIM`.
    pub subscripts: FxHashMap<StmtId, Vec<Poly>>,
    /// What the launch must test for all conclusions to hold. `None` if nothing may be assumed.
    pub assumptions: Option<Vec<Condition>>,
    /// By atom: the value in a typical launch.
    typical: Vec<i64>,
}

impl Symbols {
    pub fn trace(code: &Draft, may_assume: bool) -> Symbols {
        let symbols = Symbols {
            atoms: Atoms::default(),
            shapes: Vec::new(),
            offsets: Vec::new(),
            loops: FxHashMap::default(),
            subscripts: FxHashMap::default(),
            assumptions: may_assume.then(Vec::new),
            typical: Vec::new(),
        };
        let mut tracer = Tracer { code, symbols, values: vec![None; code.registers.len()], level: 0 };
        tracer.head();
        tracer.block(&code.body);
        tracer.symbols
    }

    /// Whether `condition` can be relied on: it is always true, or the launch will now test it.
    pub fn assume(&mut self, condition: Condition) -> bool {
        match (condition, &mut self.assumptions) {
            (Condition::True, _) => true,
            (Condition::False, _) | (_, None) => false,
            (condition, Some(assumptions)) => {
                assumptions.push(condition);
                true
            }
        }
    }

    /// Whether `condition` holds in a typical launch. One that does not is not worth assuming.
    pub fn is_likely(&mut self, code: &Draft, condition: &Condition) -> bool {
        for id in self.typical.len()..self.atoms.count() {
            let value = match &self.atoms[AtomId(id as u32)].kind {
                AtomKind::Launch(reg) => match code[*reg].kind {
                    RegisterKind::Param(Some(default)) => default.to_i128() as i64,
                    _ => TYPICAL_SIZE,
                },
                AtomKind::Apply(op, ty, sources) => super::atoms::compute(
                    *op,
                    *ty,
                    sources.iter().map(|source| source.evaluate_wrapping(&self.typical)),
                ),
                AtomKind::Iteration | AtomKind::Opaque(_) => 0,
            };
            self.typical.push(value);
        }
        condition.holds(&self.typical)
    }

    /// The element's position in its root buffer.
    pub fn position(&self, stmt: StmtId, access: &Access) -> Poly {
        let Buf(buf) = access.buf;
        let pairs = self.subscripts[&stmt].iter().zip(&self.shapes[buf as usize]);
        pairs.fold(Poly::default(), |outer, (subscript, size)| outer * size + subscript) + &self.offsets[buf as usize]
    }

    /// The number of elements.
    pub fn len(&self, buf: Buf) -> Poly {
        self.shapes[buf.0 as usize].iter().fold(Poly::from(1), |len, size| len * size)
    }

    /// The number of leading axes along which two names of one root select the same memory.
    pub fn alike_axes(&self, a: Buf, b: Buf) -> usize {
        let [first, second] = [a, b].map(|buf| &self.shapes[buf.0 as usize]);
        if a == b {
            return first.len();
        }
        let coincide = self.offsets[a.0 as usize].same(&self.offsets[b.0 as usize]) && self.len(a).same(&self.len(b));
        first.iter().zip(second).take_while(|(a, b)| coincide && a.same(b)).count()
    }

    /// Whether the loop's index runs over exactly `0..size`.
    pub fn spans(&self, id: StmtId, looped: &Loop, size: &Poly) -> bool {
        let facts = &self.loops[&id];
        looped.step == 1 && facts.lo.as_constant() == Some(0) && facts.span.same(size)
    }
}

struct Tracer<'a> {
    code: &'a Draft,
    symbols: Symbols,
    /// By register. Never unknown; `None` for a value that has not been asked for and is opaque.
    values: Vec<Option<Poly>>,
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
            self.values[reg.0 as usize] = Some(value);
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
        self.values[reg.0 as usize].clone().unwrap_or_else(|| self.opaque(reg))
    }

    fn forget(&mut self, regs: &[Reg]) {
        for &reg in regs {
            self.values[reg.0 as usize] = self.code[reg].ty.is_integer().then(|| self.opaque(reg));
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
        if self.symbols.is_likely(self.code, &fits) && self.symbols.assume(fits) {
            return poly;
        }
        self.symbols.atoms.apply(Op::Mov, ty, vec![poly])
    }

    fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            match &stmt.kind {
                StmtKind::Loop(looped) => self.looped(stmt, looped),
                StmtKind::If { then, otherwise, .. } => {
                    let changed = outer_writes(stmt);
                    let before: Vec<_> = changed.iter().map(|reg| self.values[reg.0 as usize].clone()).collect();
                    self.block(then);
                    changed.iter().zip(before).for_each(|(reg, value)| self.values[reg.0 as usize] = value);
                    self.block(otherwise);
                    self.forget(&changed);
                }
                StmtKind::Compute { op, dst, sources } if self.code[*dst].ty.is_integer() => {
                    let value = self.compute(*op, *dst, sources).unwrap_or_else(|| self.opaque(*dst));
                    self.values[dst.0 as usize] = Some(value);
                }
                _ => {
                    if stmt.access().is_some() || matches!(stmt.kind, StmtKind::Trim { .. }) {
                        let subscripts = stmt.indices().map(|subscript| self.index(subscript)).collect();
                        self.symbols.subscripts.insert(stmt.id, subscripts);
                    }
                    self.forget(stmt.written().as_slice());
                }
            }
        }
    }

    fn compute(&mut self, op: Op, dst: Reg, sources: &[Operand]) -> Option<Poly> {
        let ty = self.code[dst].ty;
        if op == Op::Cvt && self.code.type_of(sources[0]) == Type::Bool {
            return Some(self.symbols.atoms.fresh(AtomKind::Opaque(dst), self.level, Interval::new(0, 1)));
        }
        let sources = sources.iter().map(|&source| match source {
            _ if !self.code.type_of(source).is_integer() => None,
            Operand::Reg(reg) => Some(self.register(reg)),
            Operand::Literal(value) => Some(i128::from(value.to_i128() as i64).into()),
        });
        let mut sources: Vec<Poly> = sources.collect::<Option<_>>()?;
        let count = sources.last().and_then(Poly::as_constant).filter(|count| (0..ty.bits().into()).contains(count));
        let congruent = match (op, &sources[..], count) {
            (Op::Mov | Op::Cvt | Op::Bitcast, [a], _) => a.clone(),
            (Op::Neg, [a], _) => a.clone() * -1,
            (Op::Add, [a, b], _) => a.clone() + b,
            (Op::Sub, [a, b], _) => a.clone() - b,
            (Op::Mul, [a, b], _) => a.clone() * b,
            (Op::Fma, [a, b, c], _) => a.clone() * b + c,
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
        self.values[looped.index.0 as usize] = Some(if index.is_unknown() { self.opaque(looped.index) } else { index });
        self.symbols.loops.insert(stmt.id, LoopSymbols { iteration, lo, span });
        let changed = outer_writes(stmt);
        self.forget(&changed);
        self.block(&looped.body);
        self.level -= 1;
        self.forget(&changed);
    }
}
