//! Finds where the repeats run in a scheduled program, and lets its storage be planned with them in their places.

use super::form::Values;
use super::{Repeat, SetAside};
use crate::numbering::sink_within;
use crate::policy::MAX_RESTRUCTURED;
use crate::registers::any;
use crate::scheduler::Scheduler;
use lanevm_isa::analysis::Symbols;
use lanevm_isa::{Access, Buf, BufferKind, Draft, Loop, Stmt, StmtId, StmtKind, Target};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::hash_map::Entry;
use std::ops::Range;

/// Whether `stmt` may be moved to wherever its buffer is first used.
fn is_movable(code: &Draft, stmt: &Stmt) -> bool {
    matches!(stmt.kind, StmtKind::Declare(buf) if !code.is_dynamic(buf))
}

fn statements(top: &Stmt) -> u32 {
    let mut count = 0;
    top.walk(&mut |_| count += 1);
    count
}

impl Scheduler {
    /// The repeats of the program as it stands. `None` if a step has made some nest unfit to be repeated, or if the whole
    /// program has become so small that it would be given more steps.
    pub(crate) fn repeats(&self) -> Option<Vec<Repeat>> {
        let Scheduler { code, set_aside, .. } = self;
        let (values, mut loops, mut repeats) = (Values::of(code), FxHashMap::default(), Vec::new());
        let placed = code.body.iter().enumerate().filter(|(_, top)| !is_movable(code, top));
        let placed: Vec<(StmtId, usize)> = placed.map(|(position, top)| (self.origin(top.id), position)).collect();
        let from = |origin: StmtId| placed.partition_point(|own| own.0 < origin);
        let mut size = code.body.iter().map(statements).sum::<u32>();
        for nest in &set_aside.nests {
            if let Entry::Vacant(place) = loops.entry(nest.first.start) {
                let own = placed[from(nest.first.start)..from(nest.first.end)].iter().map(|own| own.1);
                place.insert(self.repeatable_loops(&values, own)?);
            }
            let before = placed.get(from(StmtId(nest.id.0 + 1))).map_or(code.body.len(), |own| own.1);
            let (distance, mut buffers) = (nest.id.0 - nest.first.start.0, nest.buffers.clone());
            lanevm_isa::sort::ascending(&mut buffers);
            for &(of, count) in &loops[&nest.first.start] {
                let (ids, buffers) = ([code.body[of].id, StmtId(0)], buffers.clone());
                repeats.push(Repeat { before, of, nest: nest.id, line: nest.line, distance, ids, buffers });
                size += count;
            }
        }
        (size as usize > MAX_RESTRUCTURED && placed.is_sorted_by_key(|own| own.0)).then_some(repeats)
    }

    /// Of the top-level statements that one nest has become, the position and the size of each loop. The others must have
    /// results that stay as they are, or else pass values through cells.
    fn repeatable_loops(&self, values: &Values, positions: impl Iterator<Item = usize>) -> Option<Vec<(usize, u32)>> {
        let (mut carriers, mut loops) = (FxHashSet::default(), Vec::new());
        for position in positions {
            let top = &self.code.body[position];
            let is_unfit = |stmt: &Stmt| {
                let mut outer = stmt.reads().chain(stmt.written()).filter(|&reg| reg < top.first_new);
                outer.any(|reg| !values.is_steady(reg) && !carriers.contains(&reg))
                    || matches!(stmt.kind, StmtKind::Declare(buf) if buf.0 as usize >= self.source_buffers)
            };
            match &top.kind {
                StmtKind::Loop(_) if !any(std::slice::from_ref(top), is_unfit) => {
                    loops.push((position, statements(top)))
                }
                StmtKind::Compute { dst, .. } if top.reads().chain([*dst]).all(|reg| values.is_steady(reg)) => {}
                _ if top.access().is_some_and(|access| self.set_aside.cells.contains(&access.buf.0)) => {
                    carriers.extend(top.written());
                }
                _ => return None,
            }
        }
        Some(loops)
    }
}

impl SetAside {
    /// What `plan` gives for `code` with an outline in the place of each repeat. The declarations of locals move to where
    /// that has their first uses, and `repeats` get their final places and numbers.
    pub(crate) fn with_outlines<T>(
        self,
        (code, origins): (&mut Draft, &mut Vec<StmtId>),
        (symbols, repeats): (&mut Symbols, &mut [Repeat]),
        plan: impl FnOnce(&mut Draft, &Symbols) -> T,
    ) -> T {
        if self.is_empty() {
            return plan(code, symbols);
        }
        let (own, mut body) = (std::mem::take(&mut code.body), Vec::new());
        let declared = |stmt: &Stmt| if let StmtKind::Declare(buf) = stmt.kind { Some(buf) } else { None };
        let kept: FxHashSet<Buf> = own.iter().filter_map(declared).collect();
        for local in self.locals.into_iter().filter(|local| declared(local).is_some_and(|buf| !kept.contains(&buf))) {
            origins.push(local.id);
            body.push(Stmt { id: StmtId(origins.len() as u32 - 1), ..local });
        }
        let (mut next, added) = (origins.len() as u32, self.cells.end..code.buffers.len() as u32);
        let outline = |repeat: &mut Repeat| {
            let top = &own[repeat.of];
            repeat.ids[1] = StmtId(next);
            next += statements(top);
            (repeat.before, Outliner { code, symbols, repeat, added: added.clone() }.statement(top))
        };
        let mut outlines = Vec::from_iter(repeats.iter_mut().map(outline)).into_iter().peekable();
        for (position, top) in own.into_iter().map(Some).chain([None]).enumerate() {
            while let Some((_, outline)) = outlines.next_if(|outline| outline.0 == position) {
                body.extend(outline);
            }
            body.extend(top);
        }
        sink_within(code, &mut body);
        code.body = body;
        let planned = plan(code, symbols);

        // An outline has the number of its loop, which comes earlier.
        let (mut positions, mut repeats) = (FxHashMap::default(), repeats.iter_mut());
        code.body.retain(|top| {
            let count = positions.len();
            let of = *positions.entry(top.id).or_insert(count);
            if of < count {
                let repeat = repeats.next().expect("each outline is that of a repeat");
                (repeat.before, repeat.of) = (count, of);
            }
            of == count
        });
        planned
    }
}

/// Makes the outline of a repeat: its blocks, declarations and accesses to memory that may be written. Those keep their
/// numbers, under which the analyses have all the rest.
struct Outliner<'a> {
    code: &'a mut Draft,
    symbols: &'a mut Symbols,
    repeat: &'a mut Repeat,
    /// The buffers that steps have added.
    added: Range<u32>,
}

impl Outliner<'_> {
    /// A view that a step has added gets a counterpart. A table serves all the repeats, each of which fills it again.
    fn buffer(&mut self, buf: Buf) -> Buf {
        if self.added.contains(&buf.0)
            && self.repeat.buffer(buf) == buf
            && let BufferKind::View { of, offset } = self.code[buf].kind.clone()
        {
            let kind = BufferKind::View { of: self.buffer(of), offset };
            self.code.buffers.push(lanevm_isa::Buffer { kind, ..self.code[buf].clone() });
            self.symbols.add_like(buf);
            let place = self.repeat.buffers.partition_point(|pair| pair.0 < buf);
            self.repeat.buffers.insert(place, (buf, Buf(self.code.buffers.len() as u32 - 1)));
        }
        self.repeat.buffer(buf)
    }

    fn access(&mut self, access: &Access) -> Option<Access> {
        let buf = self.buffer(access.buf);
        let is_given = matches!(self.code[self.code.root(buf)].kind, BufferKind::In | BufferKind::Const(_));
        (!is_given).then_some(Access { buf, subscripts: Vec::new() })
    }

    fn block(&mut self, block: &[Stmt]) -> Vec<Stmt> {
        block.iter().filter_map(|stmt| self.statement(stmt)).collect()
    }

    fn statement(&mut self, stmt: &Stmt) -> Option<Stmt> {
        let kind = match stmt.kind {
            StmtKind::Load { dst, ref from } => StmtKind::Load { dst, from: self.access(from)? },
            StmtKind::Store { ref to, value } => StmtKind::Store { to: self.access(to)?, value },
            StmtKind::Reduce { op, target: Target::Element(ref to), value } => {
                StmtKind::Reduce { op, target: Target::Element(self.access(to)?), value }
            }
            StmtKind::Declare(buf) => StmtKind::Declare(self.buffer(buf)),
            StmtKind::Loop(ref own) => {
                StmtKind::Loop(Loop { lo: own.lo.clone(), hi: own.hi.clone(), body: self.block(&own.body), ..*own })
            }
            StmtKind::If { condition, ref then, ref otherwise } => {
                StmtKind::If { condition, then: self.block(then), otherwise: self.block(otherwise) }
            }
            _ => return None,
        };
        Some(Stmt { id: stmt.id, ..Stmt::new(kind) })
    }
}
