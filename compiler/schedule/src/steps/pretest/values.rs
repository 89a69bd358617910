//! Follows the registers of a loop nest back to its indices, and to what it does not change.

use crate::context::{Context, Site};
use crate::edit::integer;
use lanevm_isa::{Index, Op, Operand, Reg, Stmt, StmtId, StmtKind, Type, walk};
use rustc_hash::{FxHashMap, FxHashSet};

/// The most values that are followed, which bounds the test and the depth of recursion.
const MAX_VALUES: usize = 256;

/// A position among the [`Values`].
pub(super) type Id = usize;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Value {
    /// A literal, or a register that the nest does not change.
    Fixed(Operand),
    /// The index of a loop whose bounds do not move.
    Counter { lo: Id, hi: Id, step: i64 },
    /// An instruction, with the type of its result.
    Apply(Op, Type, Vec<Id>),
}

/// Equal values have one position.
#[derive(Default)]
pub(super) struct Values {
    /// Each value, and whether it moves while the nest runs.
    all: Vec<(Value, bool)>,
    positions: FxHashMap<Value, Id>,
}

impl Values {
    pub fn get(&self, id: Id) -> &Value {
        &self.all[id].0
    }

    pub fn moves(&self, id: Id) -> bool {
        self.all[id].1
    }

    fn add(&mut self, value: Value, moves: bool) -> Option<Id> {
        if !self.positions.contains_key(&value) && self.all.len() < MAX_VALUES {
            self.positions.insert(value.clone(), self.all.len());
            self.all.push((value.clone(), moves));
        }
        self.positions.get(&value).copied()
    }

    /// `None` if the result moves in a way that the ranges of its sources do not bound. `ty` is that of the first source.
    fn apply(&mut self, op: Op, [result, ty]: [Type; 2], sources: Vec<Id>) -> Option<Id> {
        use Op::*;
        let moves = sources.iter().any(|&source| self.moves(source));
        match op {
            Mov => Some(sources[0]),
            Fma if ty == Type::I64 => {
                let product = self.apply(Mul, [ty; 2], sources[..2].to_vec())?;
                self.apply(Add, [ty; 2], vec![product, sources[2]])
            }
            _ if !moves => self.add(Value::Apply(op, result, sources), false),
            Add | Sub | Mul | Min | Max | Lt | Le | Gt | Ge | FitsAdd | FitsSub | FitsMul if ty == Type::I64 => {
                self.add(Value::Apply(op, result, sources), true)
            }
            And if ty == Type::Bool => self.add(Value::Apply(op, result, sources), true),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Check {
    Assert(Id),
    /// An index that moves must not be negative. One that does not has been counted from the end if it is.
    Index {
        result: Id,
        size: Id,
    },
}

/// What a test before a loop can settle.
#[derive(Default)]
pub(crate) struct Checks {
    pub(super) values: Values,
    pub(super) tested: Vec<(StmtId, Check)>,
    /// The number of checks that would stay.
    pub others: usize,
}

impl Checks {
    pub fn is_empty(&self) -> bool {
        self.tested.is_empty()
    }
}

pub(crate) fn checks(cx: &Context, site: Site) -> Checks {
    let mut changed = FxHashSet::default();
    walk(site.body(), &mut |stmt| changed.extend(stmt.written()));
    let mut tracer = Tracer { cx, site, changed, known: FxHashMap::default(), found: Checks::default() };
    tracer.statement(site.stmt);
    tracer.found
}

struct Tracer<'a, 'c> {
    cx: &'a Context<'c>,
    site: Site<'a>,
    changed: FxHashSet<Reg>,
    /// The present values of the registers that the nest writes, where they can be followed.
    known: FxHashMap<Reg, Id>,
    found: Checks,
}

impl Tracer<'_, '_> {
    fn operand(&mut self, operand: Operand) -> Option<Id> {
        match operand {
            Operand::Reg(reg) if reg >= self.site.stmt.first_new || self.changed.contains(&reg) => {
                self.known.get(&reg).copied()
            }
            _ => self.found.values.add(Value::Fixed(operand), false),
        }
    }

    fn integer(&mut self, op: Op, sources: &[Id]) -> Option<Id> {
        let result = if op == Op::Lt { Type::Bool } else { Type::I64 };
        self.found.values.apply(op, [result, Type::I64], sources.to_vec())
    }

    /// The value of a loop's bound, unless it moves.
    fn bound(&mut self, bound: &Index) -> Option<Id> {
        let mut sum = self.operand(integer(bound.constant))?;
        for term in &bound.terms {
            let mut product = self.operand(integer(term.scale))?;
            for (position, reg) in term.factor.into_iter().chain([term.reg]).enumerate() {
                let (own, ty) = (self.operand(reg.into())?, self.cx.code[reg].ty);
                let own =
                    if ty == Type::I64 { own } else { self.found.values.apply(Op::Cvt, [Type::I64, ty], vec![own])? };
                product = if (position, term.scale) == (0, 1) { own } else { self.integer(Op::Mul, &[product, own])? };
            }
            let is_zero = *self.found.values.get(sum) == Value::Fixed(integer(0));
            sum = if is_zero { product } else { self.integer(Op::Add, &[sum, product])? };
        }
        Some(sum).filter(|&sum| !self.found.values.moves(sum))
    }

    fn forget(&mut self, stmt: &Stmt) {
        stmt.walk(&mut |inner| inner.written().into_iter().for_each(|reg| _ = self.known.remove(&reg)));
    }

    fn statement(&mut self, stmt: &Stmt) {
        let sources: Option<Vec<Id>> = stmt.operands().iter().map(|&source| self.operand(source)).collect();
        let result = match &stmt.kind {
            StmtKind::Compute { op, dst, sources: given } => {
                let types = [self.cx.code[*dst].ty, self.cx.code.type_of(given[0])];
                sources.and_then(|sources| self.found.values.apply(*op, types, sources))
            }
            StmtKind::Assert { condition, .. } => {
                let condition = sources.filter(|_| matches!(condition, Operand::Reg(_))).map(|sources| sources[0]);
                let is_testable = |&id: &Id| !self.found.values.moves(id) || self.is_whole_range(stmt.id, id);
                self.record(stmt, condition.filter(is_testable).map(Check::Assert))
            }
            StmtKind::Subscript { .. } => {
                let check = sources.and_then(|sources| self.index(stmt.id, sources[0], sources[1]));
                self.record(stmt, check)
            }
            StmtKind::Loop(looped) => {
                let (lo, hi, step) = (self.bound(&looped.lo), self.bound(&looped.hi), looped.step);
                let counter =
                    lo.zip(hi).and_then(|(lo, hi)| self.found.values.add(Value::Counter { lo, hi, step }, true));
                self.known.extend(counter.map(|counter| (looped.index, counter)));
                None
            }
            _ => None,
        };
        if !matches!(stmt.kind, StmtKind::If { .. }) {
            self.forget(stmt);
        }
        self.known.extend(stmt.written().zip(result));
        for block in stmt.blocks() {
            block.iter().for_each(|inner| self.statement(inner));
            self.forget(stmt);
        }
    }

    /// Whether the `ASSERT` numbered `id` is likely to hold for all values of the indices, and not only where it runs.
    fn is_whole_range(&self, id: StmtId, condition: Id) -> bool {
        let is_fits =
            matches!(self.found.values.get(condition), Value::Apply(Op::FitsAdd | Op::FitsSub | Op::FitsMul, ..));
        is_fits || self.cx.symbols().is_unconditional(id)
    }

    /// False if the `INDEX` numbered `id` is likely to leave its axis at an end of the nest: if it starts below 0, as `i - 1`
    /// does, or the program tests it for itself.
    fn may_stay_inside(&self, id: StmtId) -> bool {
        let (symbols, atoms) = (self.cx.symbols(), &self.cx.symbols().atoms);
        let (index, level) = (&symbols.choices[&id][0], atoms[symbols.loops[&self.site.id()].iteration].level);
        let first = index.filter(|term, _| term.iter().all(|&atom| atoms[atom].level < level));
        let wraps = atoms.at_launch(&first) && first.terms().map(|term| term.1).max().is_some_and(|most| most < 0);
        !wraps && (symbols.is_unconditional(id) || !symbols.is_guarded(id, index))
    }

    fn index(&mut self, id: StmtId, index: Id, size: Id) -> Option<Check> {
        if self.found.values.moves(size) {
            None
        } else if self.found.values.moves(index) {
            self.may_stay_inside(id).then_some(Check::Index { result: index, size })
        } else {
            let zero = self.operand(integer(0))?;
            let (wraps, wrapped) = (self.integer(Op::Lt, &[index, zero])?, self.integer(Op::Add, &[index, size])?);
            Some(Check::Index { result: self.integer(Op::Sel, &[wraps, wrapped, index])?, size })
        }
    }

    /// Gives the result of an `INDEX` that is tested.
    fn record(&mut self, stmt: &Stmt, check: Option<Check>) -> Option<Id> {
        self.found.others += usize::from(check.is_none());
        self.found.tested.push((stmt.id, check?));
        if let Check::Index { result, .. } = check? { Some(result) } else { None }
    }
}
