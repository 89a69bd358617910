//! Finds loops that append some of their values to a buffer, which native code can do a vector at a time.
//!
//! ```text
//! LOOP i, n                      LOOP i, n
//!   ...                            ...
//!   IF keep                        STG kept[count], v
//!     STG kept[count], v    or     CVT.i64 step, keep
//!     ADD count, count, 1          ADD count, count, step
//!   END                          END
//! END
//! ```
//!
//! A register such as `count` is a *cursor*. A loop may have several, as a partition has, and they may count down.

use super::Planner;
use crate::registers::{any, first, mentions};
use lanevm_isa::analysis::{Lanes, outer_writes};
use lanevm_isa::{Access, Loop, Op, Operand, Reg, Stmt, StmtId, StmtKind, Term, Type, walk};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

/// The registers' worth of lanes that run at once. A vector in which nothing is kept costs only its test.
const INTERLEAVE: usize = 4;

/// How a cursor moves.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cursor {
    /// The register.
    pub reg: Reg,
    /// The one statement that moves it.
    pub update: StmtId,
    /// 1 or -1.
    pub step: i64,
    /// If that statement adds a truth: the truth. The stores before it then run in every iteration.
    pub condition: Option<Reg>,
}

/// How a loop with cursors runs in lanes. Vectors run in order, for as long as their stores are in range and apart.
/// Single iterations do the rest, which is one at least, and so meet any error.
#[derive(Clone, Serialize, Deserialize)]
pub struct Compaction {
    /// What differs between the lanes.
    pub lanes: Lanes,
    /// The number of lanes.
    pub count: u8,
    /// Bytes in a lane of the widest data.
    pub width: u8,
    /// Every register from outside that the loop changes.
    pub cursors: Vec<Cursor>,
    /// For each store, and each copy or `INDEX` of a cursor: that cursor's position.
    pub users: FxHashMap<StmtId, usize>,
    /// The registers that decide which lanes are kept.
    pub deciding: FxHashSet<Reg>,
}

/// The block that holds the statement `id`, and the statement's position there.
fn locate(block: &[Stmt], id: StmtId) -> Option<(&[Stmt], usize)> {
    let own = block.iter().position(|stmt| stmt.id == id).map(|position| (block, position));
    own.or_else(|| block.iter().flat_map(Stmt::blocks).find_map(|inner| locate(inner, id)))
}

/// The one statement of `block` that writes `reg`, if there is no other.
fn only_writer(block: &[Stmt], reg: Reg) -> Option<&Stmt> {
    let writer = first(block, |stmt| stmt.written() == Some(reg))?;
    (!any(block, |stmt| stmt.written() == Some(reg) && stmt.id != writer.id)).then_some(writer)
}

/// The registers on which the `IF`s around `cursors`, and their conditions, depend.
fn deciding(body: &[Stmt], cursors: &[Cursor]) -> FxHashSet<Reg> {
    let mut found: FxHashSet<Reg> = cursors.iter().filter_map(|cursor| cursor.condition).collect();
    loop {
        let before = found.len();
        walk(body, &mut |stmt| {
            let own = std::slice::from_ref(stmt);
            if any(own, |inner| cursors.iter().any(|cursor| cursor.update == inner.id)) {
                found.extend(stmt.reads().filter(|_| stmt.written().is_none()));
            } else if any(own, |inner| inner.written().is_some_and(|reg| found.contains(&reg))) {
                stmt.walk(&mut |inner| found.extend(inner.reads()));
            }
        });
        if found.len() == before {
            return found;
        }
    }
}

impl Planner<'_> {
    pub(super) fn place_compactions(&mut self, block: &[Stmt]) {
        for stmt in block {
            if self.loops.get(&stmt.id).is_some_and(|plan| plan.lanes.is_some()) {
                continue;
            }
            let compaction = stmt.as_loop().and_then(|looped| self.compaction(stmt, looped));
            self.loops.entry(stmt.id).and_modify(|plan| plan.compaction = compaction);
            stmt.blocks().for_each(|inner| self.place_compactions(inner));
        }
    }

    fn cursor(&self, body: &[Stmt], reg: Reg) -> Option<Cursor> {
        let (code, update) = (self.cx.code, only_writer(body, reg)?);
        let StmtKind::Compute { op, sources, .. } = &update.kind else { return None };
        let (sign, amount) = match (op, &sources[..]) {
            (Op::Add, &[own, amount] | &[amount, own]) if own == reg.into() => (1, amount),
            (Op::Sub, &[own, amount]) if own == reg.into() => (-1, amount),
            _ => return None,
        };
        let (step, condition) = match amount {
            Operand::Literal(by) if code[reg].ty.is_integer() && by.to_i128().abs() == 1 => (by.to_i128() as i64, None),
            Operand::Literal(_) => return None,
            Operand::Reg(by) => {
                let (before, cast) =
                    (&body[..body.iter().position(|stmt| stmt.id == update.id)?], only_writer(body, by)?);
                let StmtKind::Compute { op: Op::Cvt, sources, .. } = &cast.kind else { return None };
                let Operand::Reg(truth) = sources[0] else { return None };
                let since = &body[before.iter().position(|stmt| stmt.id == cast.id)?..];
                let is_steady = code[truth].ty == Type::Bool && !any(since, |stmt| stmt.written() == Some(truth));
                (1, Some(is_steady.then_some(truth)?))
            }
        };
        matches!(code[reg].ty, Type::I32 | Type::I64).then_some(Cursor {
            reg,
            update: update.id,
            step: sign * step,
            condition,
        })
    }

    /// The statements beside the update of `cursor` that copy it or store at it, unless anything else uses it.
    fn users(&self, stmt: &Stmt, body: &[Stmt], cursor: Cursor, changed: &[Reg]) -> Option<Vec<StmtId>> {
        let (block, position) = locate(body, cursor.update)?;
        let (mut copies, mut users) = (vec![cursor.reg], Vec::new());
        let is_fixed = |reg: Reg| {
            reg < stmt.first_new && !changed.contains(&reg) && Some(reg) != stmt.as_loop().map(|own| own.index)
        };
        let appends = |to: &Access, copies: &[Reg]| {
            let Some((last, others)) = to.subscripts.split_last() else { return false };
            let mut moving = last.terms.iter().filter(|term| !term.factor.into_iter().chain([term.reg]).all(is_fixed));
            matches!(moving.next(), Some(Term { reg, scale: 1, factor: None }) if copies.contains(reg))
                && moving.next().is_none()
                && others.iter().flat_map(|subscript| subscript.regs()).all(is_fixed)
        };
        for own in &block[..if cursor.condition.is_some() { position } else { block.len() }] {
            let is_copy = |source: &Operand| copies.iter().any(|&copy| *source == copy.into());
            let copy = match &own.kind {
                StmtKind::Store { to, value } if appends(to, &copies) && !is_copy(value) => None,
                StmtKind::Compute { op: Op::Mov | Op::Cvt, dst, sources } if is_copy(&sources[0]) => Some(*dst),
                StmtKind::Subscript { dst, sources: [index, size], .. }
                    if is_copy(index) && !matches!(size, Operand::Reg(reg) if !is_fixed(*reg)) =>
                {
                    Some(*dst)
                }
                _ => continue,
            };
            if let Some(copy) = copy {
                let is_own = !changed.contains(&copy) && only_writer(body, copy).is_some();
                copies.push((is_own && self.cx.code[copy].ty == Type::I64).then_some(copy)?);
            }
            users.push(own.id);
        }
        let is_stray = |other: &Stmt| {
            other.id != cursor.update && !users.contains(&other.id) && copies.iter().any(|&copy| mentions(other, copy))
        };
        (!any(body, is_stray)).then_some(users)
    }

    fn compaction(&self, stmt: &Stmt, looped: &Loop) -> Option<Compaction> {
        let (code, target, plan, body) = (self.cx.code, self.cx.target, &self.loops[&stmt.id], &looped.body);
        if looped.parallel || target.lanes == 1 || any(body, |inner| inner.as_loop().is_some()) {
            return None;
        }
        let changed = outer_writes(stmt);
        let cursors: Vec<Cursor> = changed.iter().map(|&reg| self.cursor(body, reg)).collect::<Option<_>>()?;
        let mut users = FxHashMap::default();
        for (position, &cursor) in cursors.iter().enumerate() {
            users.extend(self.users(stmt, body, cursor, &changed)?.into_iter().map(|id| (id, position)));
        }
        let tested = |id| {
            let tested = plan.entry_test.iter().flat_map(|test| &test.subscripts).filter(move |own| own.0 == id);
            tested.fold(0, |axes, own| axes | 1 << own.1)
        };
        let is_unfit = |inner: &Stmt| match &inner.kind {
            StmtKind::Load { from, .. } => {
                self.cx.is_written(from, body) || self.accesses[&inner.id].checked & !tested(inner.id) != 0
            }
            StmtKind::Store { to, .. } => {
                !users.contains_key(&inner.id)
                    || [to.buf, code.root(to.buf)].iter().any(|&buf| code[buf].strides.is_some())
            }
            StmtKind::Subscript { .. } => !users.contains_key(&inner.id),
            // Only the cursors are merged after an `IF` that moves one.
            StmtKind::If { .. } => {
                let written = outer_writes(inner);
                written.iter().any(|reg| changed.contains(reg)) && !written.iter().all(|reg| changed.contains(reg))
            }
            other => !matches!(other, StmtKind::Compute { .. }),
        };
        if any(body, is_unfit) || !any(body, |inner| matches!(inner.kind, StmtKind::Store { .. })) {
            return None;
        }
        let mut width = 1;
        walk(body, &mut |inner| width = width.max(inner.access().map_or(0, |access| code[access.buf].ty.bytes())));
        let count = (INTERLEAVE * target.register_bytes / width).min(super::shape::most_lanes(target));
        (plan.most_trips > 2 * count as u64).then(|| Compaction {
            lanes: Lanes::analyse(code, self.cx.symbols(), stmt.id, looped),
            count: count as u8,
            width: width as u8,
            deciding: deciding(body, &cursors),
            cursors,
            users,
        })
    }
}
