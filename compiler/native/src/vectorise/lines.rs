//! Makes a light loop store whole cache lines, and store them past the caches if its data is far too large for them.
//! One that only reduces loads whole lines instead.
//!
//! The loop's first vector lies where it falls. The second starts at a line, and so repeats a few iterations.

use super::Vectoriser;
use super::loops::Run;
use super::value::Val;
use crate::ir::{Scope, Ty, Value};
use lanevm_isa::{Access, Buf, BufferKind, Index, Op, Stmt, StmtKind, Term, Type};
use lanevm_schedule::Shape;
use lanevm_target::LINE_BYTES;

/// A result below this fraction of the threshold is small enough to be worth keeping in the caches.
const STREAMED_SHARE: i64 = 4;

/// A body that costs more than this hides the time of its stores behind its arithmetic.
const MAX_COST: f32 = 40.0;

/// The fewest passes of the main loop that repay the extra one.
const MIN_PASSES: i64 = 8;

/// A row whose ends share lines with its neighbours waits for memory there, which it takes this many bytes to repay.
const MIN_RAGGED_STREAM: i64 = 64 << 10;

/// How a main loop begins.
#[derive(Clone, Copy)]
pub(super) struct Start {
    /// Whether it runs at all.
    pub needed: Value,
    /// The iteration of its second pass, unless that simply follows.
    pub second: Option<Value>,
}

/// Whether `term` is the same throughout the loop.
fn is_fixed(term: &Term, run: Run) -> bool {
    [term.reg].into_iter().chain(term.factor).all(|reg| reg < run.stmt.first_new && reg != run.looped.index)
}

/// Whether `subscript` is the iteration number plus something fixed.
fn counts_up(subscript: &Index, run: Run) -> bool {
    let moving: Vec<&Term> = subscript.terms.iter().filter(|term| !is_fixed(term, run)).collect();
    run.looped.step == 1 && matches!(moving[..], [&Term { reg, scale: 1, factor: None }] if reg == run.looped.index)
}

impl<'a> Vectoriser<'a> {
    /// The stores, or else the loads, along the lanes in a light body, or in the one loop that is the body, as in a transpose.
    fn light_accesses(&self, run: Run<'a>, stores: bool) -> Vec<(&'a Stmt, &'a Access)> {
        let body = match &run.looped.body[..] {
            [Stmt { kind: StmtKind::Loop(inner), .. }] => &inner.body,
            body => body,
        };
        let light = self.plan.straight_cost(body).is_some_and(|cost| cost <= MAX_COST);
        let own = body.iter().filter(|stmt| light && matches!(stmt.kind, StmtKind::Store { .. }) == stores);
        let along = |(_, to): &(&Stmt, &Access)| {
            to.subscripts.last().is_some_and(|last| counts_up(last, run))
                && self.lanes.analysis().is_some_and(|lanes| !lanes.is_private(self.plan.layout(to.buf).root))
        };
        own.filter_map(|stmt| Some((stmt, stmt.access()?))).filter(along).collect()
    }

    /// A better start than `plain` for the main loop. Any iterations that it skips have been run.
    pub(super) fn aligned_start(
        &mut self,
        run: Run<'a>,
        shape: &Shape,
        plain: Start,
        [from, to]: [Value; 2],
    ) -> Option<Start> {
        let (stores, reduces) = (self.light_accesses(run, true), !self.plan.of_loop(run.stmt.id).reductions.is_empty());
        let loads = if reduces { self.light_accesses(run, false) } else { Vec::new() };
        let &(stmt, access) = stores
            .iter()
            .chain(&loads)
            .next()
            .filter(|_| shape.repeatable && self.lanes.vector.is_some_and(|vector| !vector.can_fail))?;
        let (stride, width) = (i64::from(shape.lanes), self.code[access.buf].ty.bytes() as i64);
        let alignment = (stride * width).min(LINE_BYTES as i64);
        let count = self.b.sub(to, from);
        let long = self.b.with(Op::Ge, count, MIN_PASSES * stride);
        if self.b.as_word(long) == Some(0) || self.plan.of_loop(run.stmt.id).most_trips < (MIN_PASSES * stride) as u64 {
            return None;
        }
        let (start, row_bytes) = self.first_address(run, access, from);
        let past_line = self.b.with(Op::And, start, alignment - 1);
        let (early, none) = (self.b.with(Op::Shr, past_line, width.ilog2().into()), self.b.word(0));
        let repeated = self.b.select(long, early, none);
        let next = self.b.with(Op::Add, from, stride);
        let second = self.b.sub(next, repeated);
        let large = self.outgrows_caches(access.buf);
        let able = self.b.target.cache_hints && !reduces && stores.len() == 1 && alignment == LINE_BYTES as i64;
        if !able || self.b.as_word(large) == Some(0) {
            return Some(Start { second: Some(second), ..plain });
        }

        let (row_offset, spare) =
            (self.b.with(Op::And, row_bytes, alignment - 1), self.b.with(Op::And, count, stride - 1));
        let ragged = self.b.or(past_line, spare);
        let (rows_agree, whole) = (self.b.with(Op::Eq, row_offset, 0), self.b.with(Op::Eq, ragged, 0));
        let repaid = self.b.with(Op::Ge, count, MIN_RAGGED_STREAM / width);
        let worthwhile = self.b.or(whole, repaid);
        let streams = [plain.needed, rows_agree, worthwhile].into_iter().fold(large, |all, test| self.b.and(all, test));
        let guard = self.b.begin_if(streams, Scope::Branch, &[plain.needed, second]);
        let aligned = self.b.select(whole, from, second);
        let (rest, unfinished) = (self.streamed(run, stmt, [aligned, to]), self.b.not(whole));
        let results = self.b.end_if(guard, &[unfinished, rest]);
        Some(Start { needed: results[0], second: Some(results[1]) })
    }

    /// The address of `access` in iteration `from`, and the bytes by which its other subscripts may move it.
    fn first_address(&mut self, run: Run<'a>, access: &Access, from: Value) -> (Value, Value) {
        self.set_index(run, Val::Uniform(from));
        let (mut subscripts, mut row_bytes) = (Vec::new(), self.b.word(0));
        for (axis, subscript) in access.subscripts.iter().enumerate() {
            if axis + 1 == access.subscripts.len() || subscript.terms.iter().all(|term| is_fixed(term, run)) {
                subscripts.push(self.index(subscript));
            } else {
                subscripts.push(self.literal(0));
                row_bytes = self.extent_bytes(access.buf, 1);
            }
        }
        let address = self.place(access.buf, &subscripts).address;
        (self.pointer(address), row_bytes)
    }

    /// Whether `buf` is a result that the function never reads, and a good part of more data than the caches hold.
    /// Storing past them then saves reading each line only to overwrite it.
    fn outgrows_caches(&mut self, buf: Buf) -> Value {
        let root = self.plan.layout(buf).root;
        if self.code[root].kind != BufferKind::Out || self.traffic.read.contains(&root) {
            return self.b.constant(Ty::scalar(Type::Bool), 0);
        }
        let (touched, own) = (self.touched_bytes(), self.buffer_bytes(root));
        let [large, worthwhile] = [(touched, 1), (own, STREAMED_SHARE)]
            .map(|(bytes, share)| self.b.with(Op::Ge, bytes, self.b.target.shared_cache_bytes as i64 / share));
        self.b.and(large, worthwhile)
    }

    /// Runs the whole vectors in `from..to`, of which there is one at least, with `store` going past the caches.
    /// Returns the first iteration that is left.
    fn streamed(&mut self, run: Run<'a>, store: &Stmt, [from, to]: [Value; 2]) -> Value {
        let stride = i64::from(self.lanes.count());
        let limit = self.b.with(Op::Sub, to, stride - 1);
        let open = self.b.begin_loop(&[from]);
        let numbers = self.lane_numbers(open.carried[0]);
        self.traffic.streaming = Some(store.id);
        self.folded_iteration(run, numbers, &[], |_, _, _| {});
        self.traffic.streaming = None;
        let next = self.b.with(Op::Add, open.carried[0], stride);
        self.poll(run, next, stride as u64);
        let again = self.b.below(next, limit);
        self.b.end_loop(open, again, &[next])[0]
    }
}
