//! Declarations: the clearing of locals, and the sizing of dynamic buffers.
//!
//! A function makes a quick test that a dynamic buffer is valid and needs no more memory. If that fails it calls the
//! [sizer](crate::Sizer), which decides exactly.

use super::Vectoriser;
use crate::ir::{Address, Inst, Scope, Ty, Value};
use crate::{Port, Region, Status};
use lanevm_isa::analysis::MAX_EXTENT;
use lanevm_isa::{Buf, BufferKind, Op, StmtId, Type};
use std::mem::offset_of;

/// Locals are padded to whole cache lines, and cleared a line at a time.
const LINE: Ty = Ty::new(Type::I64, 8);

impl Vectoriser<'_> {
    pub(super) fn declare(&mut self, stmt: StmtId, buf: Buf) {
        if self.code[buf].kind == BufferKind::OpenLocal {
            let (len, none) = (self.region(buf, offset_of!(Region, len)), self.b.word(0));
            self.b.store(len, none);
        } else if self.plan.layout(buf).dynamic {
            self.size(stmt, buf);
        }
        if self.plan.layout(buf).clear {
            self.clear(buf);
        }
    }

    fn region(&mut self, root: Buf, field: usize) -> Address {
        Address::at(self.port(Port::Region(root), Ty::WORD), field as i32)
    }

    fn region_word(&mut self, root: Buf, field: usize) -> Value {
        let address = self.region(root, field);
        self.b.load(address, Ty::WORD)
    }

    /// The number of elements that a dynamic root has now. It may be asked for anywhere.
    pub(super) fn region_len(&mut self, root: Buf) -> Value {
        self.region_word(root, offset_of!(Region, len))
    }

    /// An address, and the counts of elements that lead from there to the start of `buf`.
    pub(super) fn start(&mut self, mut buf: Buf) -> (Value, Vec<Value>) {
        let mut offsets = Vec::new();
        while !self.starts.contains_key(&buf) {
            let layout = self.plan.layout(buf);
            offsets.push(self.extent(layout.offset));
            let Some(within) = layout.within else { return (self.port(Port::Base(layout.root), Ty::WORD), offsets) };
            buf = within;
        }
        (self.starts[&buf], offsets)
    }

    fn sizes(&mut self, buf: Buf) -> Vec<Value> {
        self.plan.layout(buf).shape.iter().map(|&extent| self.extent(extent)).collect()
    }

    fn product(&mut self, sizes: &[Value]) -> Value {
        sizes.iter().fold(self.b.word(1), |len, &size| self.b.mul(len, size))
    }

    /// A test that passes only if no size is negative, and their product is within the limit.
    fn are_modest(&mut self, sizes: &[Value]) -> Value {
        let (mut room, mut unknown) = (MAX_EXTENT, Vec::new());
        for &size in sizes {
            match self.b.as_word(size) {
                Some(size) => room = if size < 0 { 0 } else { room / size.max(1) },
                None => unknown.push(size),
            }
        }
        let limit = room.checked_ilog2().map_or(0, |bits| 1 << (bits / unknown.len().max(1) as u32));
        let (bits, limit) =
            (unknown.into_iter().fold(self.b.word(0), |bits, size| self.b.or(bits, size)), self.b.word(limit));
        self.b.below(bits, limit)
    }

    fn size(&mut self, stmt: StmtId, buf: Buf) {
        let (layout, width) = (self.plan.layout(buf), self.code[buf].ty.bytes() as i64);
        let mut words = self.sizes(buf);
        let (len, modest) = (self.product(&words), self.are_modest(&words));
        let viewed = layout.within.filter(|&within| !self.code[within].kind.is_open());
        let lacks_room = if let Some(viewed) = viewed {
            let sizes = self.sizes(viewed);
            let (offset, room) = (self.extent(layout.offset), self.product(&sizes));
            words.extend([offset, room]);
            let rest = self.b.sub(room, offset);
            let beyond = [self.b.below(room, offset), self.b.below(rest, len)];
            self.b.or(beyond[0], beyond[1])
        } else if layout.root == buf {
            let (granted, bytes) =
                (self.region_word(buf, offset_of!(Region, granted)), self.b.with(Op::Mul, len, width));
            self.b.below(granted, bytes)
        } else if self.code[layout.root].kind == BufferKind::OpenLocal {
            let before = self.region_len(layout.root);
            self.b.ne(before, len)
        } else {
            // The sizer records the shape of an output.
            self.b.constant(Ty::scalar(Type::Bool), 1)
        };
        let immodest = self.b.not(modest);
        let doubtful = self.b.or(immodest, lacks_room);
        if self.b.as_word(doubtful) != Some(0) {
            let open = self.b.begin_if(doubtful, Scope::Cold, &[]);
            self.call_sizer(stmt, buf, &words);
            self.b.end_if(open, &[]);
        }

        let start = if let Some(viewed) = viewed {
            let ((base, offsets), own) = (self.start(viewed), self.extent(layout.offset));
            let offset = offsets.into_iter().fold(own, |sum, offset| self.b.add(sum, offset));
            let bytes = self.b.with(Op::Mul, offset, width);
            self.b.add_here(base, bytes)
        } else {
            let address = self.region(layout.root, offset_of!(Region, len));
            self.b.store(address, len);
            self.region_word(layout.root, offset_of!(Region, base))
        };
        self.starts.insert(buf, start);
    }

    fn call_sizer(&mut self, stmt: StmtId, buf: Buf, words: &[Value]) {
        let outcome = self.with_scratch(&[size_of::<i64>() * words.len()], |this, places| {
            let Address { base, displacement, .. } = places[0];
            for (at, &word) in (displacement..).step_by(size_of::<i64>()).zip(words) {
                this.b.store(Address::at(base, at), word);
            }
            let call =
                [Port::Sizer, Port::SizerData, Port::Declaration(stmt, buf)].map(|port| this.port(port, Ty::WORD));
            let words = this.pointer(places[0]);
            this.b.effect(Inst::Call(call.into_iter().chain([words]).collect()), Ty::WORD)
        });
        let failed = self.b.with(Op::Ne, outcome, 0);
        self.b.return_if(failed, Status::CallFailed as u32, |_| {});
    }

    fn clear(&mut self, local: Buf) {
        let each = self.extent_bytes(local, usize::MAX);
        let bytes = self.b.with(Op::Mul, each, self.lanes.count().into());
        let (base, any) = (self.start(local).0, self.b.with(Op::Ne, bytes, 0));
        self.only_if(any, &[], |this| {
            let (start, zeros) = (this.b.word(0), this.b.constant(LINE, 0));
            let open = this.b.begin_loop(&[start]);
            this.b.store(Address { index: Some((open.carried[0], 0)), ..Address::at(base, 0) }, zeros);
            let next = this.b.with(Op::Add, open.carried[0], LINE.bytes() as i64);
            this.poll_clearing(local, next);
            let again = this.b.below(next, bytes);
            this.b.end_loop(open, again, &[next]);
        });
    }
}
