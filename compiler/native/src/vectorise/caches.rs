//! Hints to the caches: fetching the next row early, and storing past them.

use super::Vectoriser;
use crate::ir::{Address, Inst, Scope, Spread, Ty, Value};
use lanevm_isa::{Buf, BufferKind, Op, Stmt, StmtId};

const LINE_BYTES: usize = 64;

/// A row is fetched one row ahead, within these bytes: far enough to hide the latency, near enough to stay in L2.
const PREFETCH_DISTANCE: [i64; 2] = [1 << 10, 32 << 10];

/// A function that touches this much has pushed its first results out of any last-level cache before it ends. Storing
/// past the caches then saves reading each line only to overwrite it.
const MIN_STREAMED_BYTES: i64 = 30 << 20;

impl Vectoriser<'_> {
    /// Of several passes over one row, the first waits for memory while the others only compute. So the costliest fetches
    /// the next row meanwhile. This is that pass, if `block` is the body of a loop and has several.
    pub(super) fn prefetching_pass(&self, block: &[Stmt]) -> Option<StmtId> {
        let passes = block.iter().filter(|stmt| self.plan.find_loop(stmt.id).is_some_and(|plan| plan.lanes.is_some()));
        let costs: Vec<_> =
            passes.filter_map(|stmt| Some((self.cost(&stmt.as_loop()?.body)? as u32, stmt.id))).collect();
        let wanted = self.b.features.cache_hints && !self.enclosing.is_empty() && costs.len() > 1;
        costs.into_iter().max().filter(|_| wanted).map(|pass| pass.1)
    }

    fn extent_bytes(&mut self, buf: Buf, axes: usize) -> Value {
        let bytes = self.b.word(self.code[buf].ty.bytes() as i64);
        self.plan.layout(buf).shape.iter().rev().take(axes).fold(bytes, |bytes, &extent| {
            let size = self.extent(extent);
            self.b.mul(bytes, size)
        })
    }

    /// The bytes in a buffer, or in one lane's copy of it.
    pub(super) fn buffer_bytes(&mut self, buf: Buf) -> Value {
        self.extent_bytes(buf, usize::MAX)
    }

    /// In the prefetching pass, fetches the lines that lie one row on from a vector at `address`.
    pub(super) fn prefetch_next_row(&mut self, buf: Buf, address: Address) {
        let lines = usize::from(self.lanes()) * self.code[buf].ty.bytes() / LINE_BYTES;
        let rows = self.code[buf].shape.len() > 1 && self.plan.layout(self.plan.layout(buf).root).home.is_none();
        if !(self.prefetching && rows && lines > 0 && address.spread == Spread::Contiguous && self.mask.is_none()) {
            return;
        }
        let row = self.extent_bytes(buf, 1);
        let row = self.b.with(Op::Max, row, PREFETCH_DISTANCE[0]);
        let distance = self.b.with(Op::Min, row, PREFETCH_DISTANCE[1]);
        let base = self.b.add(address.base, distance);
        for line in 0..lines {
            let displacement = address.displacement + (line * LINE_BYTES) as i32;
            self.b.effect(Inst::Prefetch(Address { base, displacement, ..address }), Ty::WORD);
        }
    }

    /// Stores all lanes: past the caches if it is a result that the function does not read, and far too large for them.
    pub(super) fn store_all(&mut self, buf: Buf, to: Address, value: Value) {
        let root = self.plan.layout(buf).root;
        let result = self.code[root].kind == BufferKind::Out && !self.read.contains(&root);
        let whole_lines = to.spread == Spread::Contiguous && self.b.ty(value).bytes() >= LINE_BYTES;
        // A loop that stores many rows at once would overrun the few buffers in which such stores are gathered.
        if !(self.b.features.cache_hints && result && whole_lines && self.stores <= 2) {
            return self.b.store(to, value);
        }
        let mut roots: Vec<Buf> = self.read.union(&self.written).copied().collect();
        roots.sort_unstable();
        let touched = roots.into_iter().fold(self.b.word(0), |sum, root| {
            let bytes = self.buffer_bytes(root);
            self.b.add(sum, bytes)
        });
        let own = self.buffer_bytes(root);
        let [large, worthwhile] =
            [(touched, 1), (own, 4)].map(|(bytes, share)| self.b.with(Op::Ge, bytes, MIN_STREAMED_BYTES / share));
        // One test serves for size and alignment: no address passes it if all bits must be zero.
        let (streams, aligned, never) = (self.b.and(large, worthwhile), self.b.word(15), self.b.word(-1));
        let must_be_zero = self.b.select(streams, aligned, never);
        let start = self.b.with(Op::Add, to.base, to.displacement.into());
        let offset = to.index.map(|(index, shift)| self.b.with(Op::Shl, index, shift.into()));
        let start = offset.map_or(start, |offset| self.b.add(start, offset));
        let spoiled = self.b.and(start, must_be_zero);
        let ordinary = self.b.with(Op::Ne, spoiled, 0);
        let first = self.b.begin_either(ordinary, &[]);
        self.b.store(to, value);
        let second = self.b.begin_otherwise(first, Scope::Cold, &[]);
        self.b.effect(Inst::Stream { to, value }, Ty::WORD);
        self.b.end_if(second, &[]);
    }
}
