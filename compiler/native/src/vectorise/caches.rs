//! Fetches data into the caches early, where the CPU would not think to.

use super::Vectoriser;
use crate::ir::{Address, Inst, Spread, Ty, Value};
use lanevm_isa::analysis::FOLD_BLOCK;
use lanevm_isa::{Buf, Op, Stmt, StmtId, StmtKind, walk};
use lanevm_schedule::Plan;
use lanevm_target::LINE_BYTES;
use rustc_hash::FxHashSet;

/// A row is fetched one row ahead, within these bytes: far enough to hide the latency, near enough to stay in L2.
const PREFETCH_DISTANCE: [i64; 2] = [1 << 10, 32 << 10];

/// The most buffers whose sizes are added up. Each loop of a function does so anew.
const MAX_COUNTED: usize = 32;

/// How far beyond its contiguous loads a loop fetches.
#[derive(Clone, Copy)]
pub(super) enum Ahead {
    /// Another pass over the same row does the fetching.
    Nothing,
    Row,
    /// The next vector, for the loads around an inner loop, which stand inside this many loops.
    Vector {
        depth: usize,
    },
    /// The sum of these two counts.
    Elements(Value, i64),
}

/// What a function does to memory, and how the loop being emitted is to treat the caches.
#[derive(Default)]
pub(super) struct Traffic {
    /// The root buffers that the function reads.
    pub read: FxHashSet<Buf>,
    /// Those that it writes.
    pub written: FxHashSet<Buf>,
    /// The store that goes past the caches.
    pub streaming: Option<StmtId>,
    /// What is fetched early.
    pub prefetching: Option<Ahead>,
}

impl Traffic {
    pub fn of(plan: &Plan, body: &[Stmt]) -> Traffic {
        let mut traffic = Traffic::default();
        walk(body, &mut |stmt| {
            let root = stmt.access().map(|access| plan.layout(access.buf).root);
            if let StmtKind::Declare(buf) = stmt.kind
                && let own = plan.layout(buf).root
                && (own == buf || plan.code[own].kind.is_open())
            {
                traffic.written.insert(own);
            }
            traffic.written.extend(root.filter(|_| !matches!(stmt.kind, StmtKind::Load { .. })));
            traffic.read.extend(root.filter(|_| !matches!(stmt.kind, StmtKind::Store { .. })));
        });
        traffic
    }
}

impl Vectoriser<'_> {
    /// Of several passes over one row, the first waits for memory while the others only compute. So the costliest fetches
    /// the next row meanwhile. This is that pass, if `block` is the body of a loop and has several.
    pub(super) fn prefetching_pass(&self, block: &[Stmt]) -> Option<StmtId> {
        let passes = block.iter().filter(|stmt| self.plan.find_loop(stmt.id).is_some_and(|plan| plan.lanes.is_some()));
        let costs: Vec<_> =
            passes.filter_map(|stmt| Some((self.plan.straight_cost(&stmt.as_loop()?.body)? as u32, stmt.id))).collect();
        let wanted = !self.nest.enclosing.is_empty() && costs.len() > 1;
        costs.into_iter().max().filter(|_| wanted).map(|pass| pass.1)
    }

    /// What to fetch for `block` of a pair that starts at `from`, in the pass of `stride` iterations from `first`. The
    /// CPU loses track of two streams in one page, so the next pair is fetched in order.
    pub(super) fn next_pair(&mut self, [from, first]: [Value; 2], block: u8, stride: i64) -> Ahead {
        let (done, length) = (self.b.sub(first, from), FOLD_BLOCK as i64);
        Ahead::Elements(done, 2 * length + i64::from(block) * (stride - length))
    }

    /// The bytes in all the buffers that the function touches.
    pub(super) fn touched_bytes(&mut self) -> Value {
        let mut roots: Vec<Buf> = self.traffic.read.union(&self.traffic.written).copied().take(MAX_COUNTED).collect();
        roots.sort_unstable();
        roots.into_iter().fold(self.b.word(0), |sum, root| {
            let bytes = self.buffer_bytes(root);
            self.b.add(sum, bytes)
        })
    }

    /// The bytes in the last `axes` axes of a buffer.
    pub(super) fn extent_bytes(&mut self, buf: Buf, axes: usize) -> Value {
        let bytes = self.b.word(self.code[buf].ty.bytes() as i64);
        self.plan.layout(buf).shape.iter().rev().take(axes).fold(bytes, |bytes, &extent| {
            let size = self.extent(extent);
            self.b.mul(bytes, size)
        })
    }

    /// The bytes in a root buffer, or in one lane's copy of it.
    pub(super) fn buffer_bytes(&mut self, root: Buf) -> Value {
        if !self.plan.layout(root).dynamic {
            return self.extent_bytes(root, usize::MAX);
        }
        let len = self.region_len(root);
        self.b.with(Op::Mul, len, self.code[root].ty.bytes() as i64)
    }

    /// In a loop that prefetches, fetches the lines that lie ahead of a vector at `address`.
    pub(super) fn prefetch(&mut self, buf: Buf, address: Address) {
        let bytes = self.code[buf].ty.bytes();
        let lines = usize::from(self.lanes.count()) * bytes / LINE_BYTES;
        let argument = self.plan.layout(self.plan.layout(buf).root).home.is_none();
        let plain = argument && lines > 0 && address.spread == Spread::Contiguous && self.b.target.cache_hints;
        let mut start = address.displacement;
        let distance = match self
            .traffic
            .prefetching
            .filter(|_| plain && self.lanes.vector.is_some_and(|vector| !vector.overhang))
        {
            Some(Ahead::Elements(count, more)) => {
                start += more as i32 * bytes as i32;
                self.b.with(Op::Mul, count, bytes as i64)
            }
            Some(Ahead::Vector { depth }) if depth == self.nest.enclosing.len() => {
                self.b.word((lines * LINE_BYTES) as i64)
            }
            Some(Ahead::Row) if self.code[buf].shape.len() > 1 && !self.traffic.written.contains(&buf) => {
                let row = self.extent_bytes(buf, 1);
                let row = self.b.with(Op::Max, row, PREFETCH_DISTANCE[0]);
                self.b.with(Op::Min, row, PREFETCH_DISTANCE[1])
            }
            _ => return,
        };
        let base = self.b.add(address.base, distance);
        for line in 0..lines {
            let displacement = start + (line * LINE_BYTES) as i32;
            self.b.effect(Inst::Prefetch(Address { base, displacement, ..address }), Ty::WORD);
        }
    }
}
