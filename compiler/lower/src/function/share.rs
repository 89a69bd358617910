//! Computes and loads each value once where a function spells it several times, as in `if x[k] > best: best = x[k]`.
//!
//! Nothing is shared across the start or the end of a loop, so that nests stay as perfect as they are written.

use lanevm_isa::{Access, Buf, Draft, Op, Operand, Reg, Stmt, StmtKind, Type, walk};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Work {
    Compute(Op, Type, SmallVec<[Operand; 3]>),
    Load(Access),
    Subscript([Operand; 2]),
}

/// Some work, and when any register or memory that it reads was last written.
type Key = (Work, u32);

struct Sharer<'a> {
    draft: &'a Draft,
    /// By register: how many statements write it.
    writes: Vec<u32>,
    /// Counts statements.
    now: u32,
    /// When each register was last written, and each buffer that owns its memory.
    registers: Vec<u32>,
    buffers: FxHashMap<Buf, u32>,
    /// The register that has the result, with the time at which that was computed.
    known: FxHashMap<Key, (Reg, u32)>,
    /// The keys of `known` in order, so that those of a branch can be dropped at its end.
    added: Vec<Key>,
    /// When a loop last started or ended.
    horizon: u32,
    originals: FxHashMap<Reg, Reg>,
}

pub(super) fn share(draft: &mut Draft) {
    let (mut body, mut writes) = (std::mem::take(&mut draft.body), vec![0; draft.registers.len()]);
    walk(&body, &mut |stmt| stmt.written().into_iter().for_each(|reg| writes[reg.0 as usize] += 1));
    let (registers, (buffers, known, added, originals)) = (vec![0; writes.len()], Default::default());
    Sharer { draft, writes, now: 0, registers, buffers, known, added, horizon: 0, originals }.block(&mut body);
    draft.body = body;
}

impl Sharer<'_> {
    fn block(&mut self, block: &mut [Stmt]) {
        let outer = self.added.len();
        for stmt in block {
            self.now += 1;
            stmt.map_names(&mut |reg| self.originals.get(&reg).copied().unwrap_or(reg), &mut |buf| buf);
            let is_loop = matches!(stmt.kind, StmtKind::Loop(_) | StmtKind::While { .. });
            self.horizon = if is_loop { self.now } else { self.horizon };
            stmt.blocks_mut().for_each(|inner| self.block(inner));
            self.horizon = if is_loop { self.now } else { self.horizon };
            self.statement(stmt);
        }
        self.added.drain(outer..).for_each(|key| _ = self.known.remove(&key));
    }

    fn statement(&mut self, stmt: &mut Stmt) {
        if let Some((dst, key)) = stmt.written().zip(self.key(stmt)).filter(|own| self.writes[own.0.0 as usize] == 1) {
            match self.known.get(&key).filter(|own| own.1 > self.horizon) {
                // The copy stays for the sizes of buffers, which may name its register.
                Some(&(original, _)) => {
                    stmt.kind = StmtKind::Compute { op: Op::Mov, dst, sources: [original.into()][..].into() };
                    self.originals.insert(dst, original);
                }
                None => {
                    self.known.insert(key.clone(), (dst, self.now));
                    self.added.push(key);
                }
            }
        }
        stmt.written().into_iter().for_each(|reg| self.registers[reg.0 as usize] = self.now);
        let changed = match stmt.kind {
            StmtKind::Load { .. } => None,
            StmtKind::Declare(buf) => Some(buf),
            _ => stmt.access().map(|access| access.buf),
        };
        self.buffers.extend(changed.map(|buf| (self.draft.root(buf), self.now)));
    }

    fn key(&self, stmt: &Stmt) -> Option<Key> {
        let (work, stored) = match &stmt.kind {
            StmtKind::Compute { op, dst, sources } if *op != Op::Mov => {
                (Work::Compute(*op, self.draft[*dst].ty, sources.clone()), None)
            }
            StmtKind::Load { from, .. } => {
                (Work::Load(from.clone()), self.buffers.get(&self.draft.root(from.buf)).copied())
            }
            StmtKind::Subscript { sources, .. } => (Work::Subscript(*sources), None),
            _ => return None,
        };
        let times = stmt.named_reads().map(|reg| self.registers[reg.0 as usize]).chain(stored);
        Some((work, times.max().unwrap_or(0)))
    }
}
