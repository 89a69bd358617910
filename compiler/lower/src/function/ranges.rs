//! Finds the values that each integer may have, and removes the checks that these settle.
//!
//! Python tests every sum for overflow and every stored `int` against its array's type. Most such values come from bytes, short
//! loops and clamps. The schedule's prover settles the others, which follow from sizes.
//!
//! A pass takes what a loop carries from the pass before it, and the first pass assumes nothing. So each pass is sound, and
//! takes a time in proportion to the program.

use super::blend;
use super::interval::Interval;
use lanevm_isa::{BufferKind, Draft, Index, Op, Operand, Reg, RegisterKind, Scalar, Stmt, StmtKind, Type};
use rustc_hash::FxHashMap;

/// The second bounds a sum, and the third a sum of those.
const PASSES: usize = 3;

/// How far a condition is followed through `AND`, `OR` and `NOT`.
const MAX_CONDITION_DEPTH: u8 = 4;

/// The most bytes of a table whose elements are looked at.
const MAX_TABLE: usize = 4096;

/// What a run of statements does to a register.
#[derive(Clone, Copy)]
struct Change {
    /// The values that it assigns.
    assigned: Option<Interval>,
    /// What its additions to the register come to, at any point.
    added: Interval,
}

type Changes = FxHashMap<Reg, Change>;

struct Finder<'a> {
    draft: &'a Draft,
    /// By register: its values here, and all that it ever has.
    ranges: Vec<Interval>,
    whole: Vec<Option<Interval>>,
    /// The ranges that have been replaced, in order, so that a branch can be undone.
    trail: Vec<(Reg, Interval)>,
    /// Counts statements; and when each register was last written.
    now: u32,
    written: Vec<u32>,
    /// The instruction that has written each register in the blocks around here, with its time.
    definitions: FxHashMap<Reg, (Op, [Operand; 2], u32)>,
    /// The changes that the statements of the innermost loop have made so far.
    changes: Changes,
    /// Those of each whole loop in the pass before, by the time at which it starts.
    loops: FxHashMap<u32, Changes>,
    jumps: usize,
}

/// Returns, by register, all the values that statements give it.
pub(super) fn settle(draft: &mut Draft) -> Vec<Option<Interval>> {
    let (mut body, mut loops, mut whole) = (std::mem::take(&mut draft.body), FxHashMap::default(), Vec::new());
    let at_start = |own: &lanevm_isa::Register| {
        if own.kind == RegisterKind::Dimension { Interval::LENGTHS } else { Interval::of(own.ty) }
    };
    for _ in 0..PASSES {
        let (ranges, count) = (draft.registers.iter().map(at_start).collect(), draft.registers.len());
        let (trail, definitions, changes) = Default::default();
        let mut finder = Finder {
            draft,
            ranges,
            whole: vec![None; count],
            trail,
            now: 0,
            written: vec![0; count],
            definitions,
            changes,
            loops,
            jumps: 0,
        };
        finder.block(&mut body);
        (loops, whole) = (finder.loops, finder.whole);
        if loops.values().all(Changes::is_empty) {
            break;
        }
    }
    draft.body = body;
    whole
}

fn merge(changes: &mut Changes, reg: Reg, change: Change) {
    let both = |own: &mut Change| {
        own.assigned = own.assigned.into_iter().chain(change.assigned).reduce(Interval::hull);
        own.added = own.added.plus(change.added);
    };
    changes.entry(reg).and_modify(both).or_insert(change);
}

impl Finder<'_> {
    fn range(&self, operand: Operand) -> Interval {
        match operand {
            Operand::Reg(reg) => self.ranges[reg.0 as usize],
            Operand::Literal(value) if value.ty().limits().is_some() => Interval::point(value.to_i128()),
            Operand::Literal(_) => Interval::ANY,
        }
    }

    fn sum(&self, index: &Index) -> Interval {
        let terms = index.terms.iter().map(|term| {
            let factor = term.factor.map_or(Interval::point(1), |reg| self.range(reg.into()));
            self.range(term.reg.into()).times(factor).times(Interval::point(term.scale.into())).wrapped(Type::I64)
        });
        terms.fold(Interval::point(index.constant.into()), Interval::plus).wrapped(Type::I64)
    }

    fn set(&mut self, reg: Reg, range: Interval) {
        self.trail.push((reg, std::mem::replace(&mut self.ranges[reg.0 as usize], range)));
    }

    /// Goes back to when the trail had this length. Returns the ranges that are given up.
    fn undo(&mut self, length: usize) -> FxHashMap<Reg, Interval> {
        let mut latest = FxHashMap::default();
        for (reg, old) in self.trail.drain(length..).rev() {
            latest.entry(reg).or_insert(std::mem::replace(&mut self.ranges[reg.0 as usize], old));
        }
        latest
    }

    fn write(&mut self, reg: Reg, range: Interval) {
        self.renew(reg, range);
        let whole = &mut self.whole[reg.0 as usize];
        *whole = Some(whole.map_or(range, |whole| whole.hull(range)));
    }

    /// Notes that `operand` is within `range` from here on. If it cannot be, this code is never reached.
    fn confine(&mut self, operand: Operand, range: Interval) {
        if let (Operand::Reg(reg), Some(both)) = (operand, self.range(operand).meet(range)) {
            self.set(reg, both);
        }
    }

    /// The instruction that has given `operand` its value, unless its sources have changed since.
    fn definition(&self, operand: Operand) -> Option<(Op, [Operand; 2])> {
        let Operand::Reg(reg) = operand else { return None };
        let &(op, sources, time) = self.definitions.get(&reg)?;
        let is_stale = |own: &Operand| matches!(own, Operand::Reg(own) if self.written[own.0 as usize] >= time);
        (!sources.iter().any(is_stale)).then_some((op, sources))
    }

    fn assume(&mut self, condition: Operand, holds: bool, depth: u8) {
        self.confine(condition, Interval::point(holds.into()));
        let Some((op, [a, b])) = self.definition(condition).filter(|_| depth < MAX_CONDITION_DEPTH) else { return };
        let (less, greater, gap) = match (op, holds) {
            (Op::Not, _) => return self.assume(a, !holds, depth + 1),
            (Op::And, true) | (Op::Or, false) => {
                return [a, b].into_iter().for_each(|own| self.assume(own, holds, depth + 1));
            }
            (Op::Lt, true) | (Op::Ge, false) => (a, b, 1),
            (Op::Le, true) | (Op::Gt, false) => (a, b, 0),
            (Op::Gt, true) | (Op::Le, false) => (b, a, 1),
            (Op::Ge, true) | (Op::Lt, false) => (b, a, 0),
            _ => return,
        };
        self.confine(less, Interval { hi: self.range(greater).hi - gap, ..Interval::ANY });
        self.confine(greater, Interval { lo: self.range(less).lo + gap, ..Interval::ANY });
    }

    fn block(&mut self, block: &mut [Stmt]) {
        for stmt in &mut *block {
            self.now += 1;
            // A `WHILE` reads its condition again.
            let reads_once = !matches!(stmt.kind, StmtKind::While { .. });
            for operand in
                stmt.operands_mut().iter_mut().filter(|own| reads_once && self.draft.type_of(**own) == Type::Bool)
            {
                *operand = self
                    .range(*operand)
                    .as_point()
                    .map_or(*operand, |truth| Scalar::from_bits(Type::Bool, truth as u64).into());
            }
            self.statement(stmt);
        }
        block.iter().filter_map(Stmt::written).for_each(|reg| _ = self.definitions.remove(&reg));
    }

    fn statement(&mut self, stmt: &mut Stmt) {
        // A subscript that has been used is in range.
        for subscript in stmt.access().iter().flat_map(|access| &access.subscripts).filter_map(Index::as_reg) {
            self.confine(subscript.into(), Interval::LENGTHS);
        }
        let range = match &mut stmt.kind {
            StmtKind::Compute { op, dst, sources } => return self.compute(*op, *dst, sources),
            StmtKind::If { condition, then, otherwise } => return self.branch(*condition, [then, otherwise]),
            StmtKind::Loop(_) | StmtKind::While { .. } => return self.repeat(stmt),
            StmtKind::Assert { condition, .. } => return self.assume(*condition, true, 0),
            StmtKind::Break { condition, .. } | StmtKind::Continue { condition, .. } => {
                self.jumps += 1;
                return self.assume(*condition, false, 0);
            }
            StmtKind::Subscript { sources, .. } => Interval { lo: 0, hi: self.range(sources[1]).hi.max(0) },
            StmtKind::Load { from, .. } => match (&self.draft[self.draft.root(from.buf)].kind, self.draft[from.buf].ty)
            {
                (BufferKind::Const(data), ty) if ty.is_integer() && data.size() <= MAX_TABLE => {
                    let elements =
                        (0..data.size() / ty.bytes()).map(|at| Interval::point(data.element(ty, at).to_i128()));
                    elements.reduce(Interval::hull).unwrap_or(Interval::ANY)
                }
                _ => Interval::ANY,
            },
            _ => Interval::ANY,
        };
        if let Some(dst) = stmt.written() {
            self.assign(dst, range);
        }
    }

    fn assign(&mut self, dst: Reg, range: Interval) {
        let range = range.wrapped(self.draft[dst].ty);
        self.write(dst, range);
        merge(&mut self.changes, dst, Change { assigned: Some(range), added: Interval::point(0) });
    }

    fn compute(&mut self, op: Op, dst: Reg, sources: &[Operand]) {
        let (ty, own) = (self.draft.type_of(sources[sources.len() - 1]), Operand::Reg(dst));
        if ty.limits().is_none() {
            return self.assign(dst, Interval::ANY);
        } else if op == Op::Cvt && self.draft[dst].ty == Type::Bool {
            return self.assign(dst, Interval::apply(Op::Ne, ty, &[self.range(sources[0]), Interval::point(0)]));
        }
        let ranges: smallvec::SmallVec<[Interval; 3]> = sources.iter().map(|&source| self.range(source)).collect();
        let range = Interval::apply(op, ty, &ranges);
        let term = match (op, sources) {
            (Op::Add, &[a, b]) if a == own || b == own => ranges[usize::from(a == own)],
            (Op::Sub, &[a, _]) if a == own => ranges[1].negated(),
            _ => {
                let definition = (op, [sources[0], sources[sources.len() - 1]], self.now);
                self.definitions.insert(dst, definition);
                let is_sum = matches!(op, Op::Add | Op::Sub) && !sources.contains(&own);
                let exact = is_sum.then(|| blend::range(own, |own| self.definition(own), |own| self.range(own)));
                self.assign(
                    dst,
                    exact.flatten().and_then(|exact| exact.meet(range)).filter(|_| range.fits(ty)).unwrap_or(range),
                );
                self.definitions.insert(dst, definition);
                return;
            }
        };
        self.write(dst, range.wrapped(ty));
        merge(&mut self.changes, dst, Change { assigned: None, added: term.hull(Interval::point(0)) });
    }

    fn branch(&mut self, condition: Operand, [then, otherwise]: [&mut Vec<Stmt>; 2]) {
        let mark = self.trail.len();
        let [one, other] = [(then, true), (otherwise, false)].map(|(block, holds)| {
            self.assume(condition, holds, 0);
            self.block(block);
            self.undo(mark)
        });
        for &reg in one.keys().chain(other.keys().filter(|reg| !one.contains_key(reg))) {
            let [a, b] = [&one, &other].map(|side| side.get(&reg).copied().unwrap_or(self.range(reg.into())));
            self.set(reg, a.hull(b));
        }
    }

    fn repeat(&mut self, stmt: &mut Stmt) {
        let (start, jumps, mut trips) = (self.now, self.jumps, Interval { lo: 0, hi: i128::MAX });
        if let StmtKind::Loop(looped) = &stmt.kind {
            let (lo, hi) = (self.sum(&looped.lo), self.sum(&looped.hi));
            let (span, counts_up) = (hi.plus(lo.negated()), looped.step > 0 && looped.step_factor.is_none());
            let index = if counts_up { Interval { lo: lo.lo, hi: (hi.hi - 1).max(lo.lo) } } else { lo.hull(hi) };
            trips = Interval {
                lo: (counts_up && span.lo > 0).into(),
                hi: if counts_up { span.hi.max(0) } else { span.hi.max(-span.lo) },
            };
            self.write(looped.index, index.wrapped(self.draft[looped.index].ty));
        }
        // The registers that the loop carries. Those that it declares have not been written yet.
        let (mut carried, earlier) = (Changes::default(), self.loops.remove(&start).unwrap_or_default());
        stmt.walk(&mut |inner| {
            let unknown = Change { assigned: Some(Interval::ANY), added: Interval::point(0) };
            let outer = inner.written().filter(|reg| self.written[reg.0 as usize] > 0);
            carried.extend(outer.map(|reg| (reg, earlier.get(&reg).copied().unwrap_or(unknown))));
        });
        for (&reg, change) in &carried {
            let first = self.range(reg.into());
            self.renew(reg, change.assigned.map_or(first, |assigned| assigned.hull(first)).plus(change.added));
        }
        let anywhere: Vec<(Reg, Interval)> = carried.keys().map(|&reg| (reg, self.range(reg.into()))).collect();
        let (mark, outer) = (self.trail.len(), std::mem::take(&mut self.changes));
        if let StmtKind::While { condition, .. } = stmt.kind {
            self.assume(condition, true, 0);
        }
        stmt.blocks_mut().for_each(|body| self.block(body));
        if trips.lo == 0 || self.jumps > jumps {
            self.undo(mark);
        }
        anywhere.into_iter().for_each(|(reg, range)| self.confine(reg.into(), range));
        let mut own = std::mem::replace(&mut self.changes, outer);
        own.retain(|reg, _| carried.contains_key(reg));
        for (&reg, change) in &mut own {
            change.added = change.added.times(trips);
            merge(&mut self.changes, reg, *change);
        }
        own.retain(|&reg, _| self.draft[reg].ty.limits().is_some());
        self.loops.insert(start, own);
    }

    /// Gives `reg` a range that owes nothing to what was known of it.
    fn renew(&mut self, reg: Reg, range: Interval) {
        self.set(reg, range.wrapped(self.draft[reg].ty));
        self.written[reg.0 as usize] = self.now;
        self.definitions.remove(&reg);
    }
}
