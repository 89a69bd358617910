//! Translates the statements that touch buffers.

use super::Translator;
use super::value::{Uniform, Value};
use crate::engine::interpreter::PRIVATE_LANES;
use crate::engine::interpreter::steps::memory::{self, Check, Elements};
use crate::engine::interpreter::steps::{Integers, declare};
use crate::engine::interpreter::worker::{Initial, Word};
use lanevm_elements::Kernel;
use lanevm_isa::{Access, Buf, Op, RedOp, StmtId, Type};

/// The element of an access whose subscripts have been checked.
struct Place {
    root: Buf,
    ty: Type,
    /// Holds an address.
    start: Word,
    /// In elements.
    offset: Value,
}

impl Translator<'_> {
    pub(super) fn load(&mut self, stmt: StmtId, from: &Access) -> Value {
        let place = self.locate(stmt, from);
        self.load_from(&place)
    }

    pub(super) fn store(&mut self, stmt: StmtId, to: &Access, value: &Value) {
        let place = self.locate(stmt, to);
        self.store_to(&place, value);
    }

    pub(super) fn reduce(&mut self, stmt: StmtId, op: RedOp, into: &Access, value: &Value) {
        let place = self.locate(stmt, into);
        let ty = place.ty;
        if self.plan.of_access(stmt).shared {
            let (elements, values) = (self.elements(&place), self.spread(ty, value));
            self.emit(memory::reduce_in_turn(ty, Kernel::new(op.op(), ty, ty), elements, values.block));
        } else {
            let sources = [self.load_from(&place), value.clone()];
            let result = self.compute(op.op(), ty, ty, &sources);
            self.store_to(&place, &result);
        }
    }

    pub(super) fn declare(&mut self, stmt: StmtId, buf: Buf) {
        let layout = self.plan.layout(buf);
        if layout.dynamic {
            let mut values: Vec<Value> = layout.shape.iter().map(|&extent| self.extent(extent)).collect();
            let viewed = layout.within.filter(|&within| !self.plan.code[within].kind.is_open());
            if let Some(viewed) = viewed {
                values.extend([self.extent(layout.offset), self.scaled_len(viewed, 1)]);
            }
            let (words, base) = (values.iter().map(|value| value.uniform().word).collect(), self.new_uniform());
            self.emit(declare::size((stmt, buf), words, (layout.root, base.word)));
            self.bases.extend(viewed.is_none().then_some((layout.root, base)));
        }
        if layout.clear {
            let bytes = self.scaled_len(buf, self.plan.code[buf].ty.bytes() * self.copies(buf)).uniform().word;
            let start = self.base(buf).word;
            self.emit(declare::clear(start, bytes));
        }
    }

    /// The number of elements in a buffer, times `scale`.
    fn scaled_len(&mut self, buf: Buf, scale: usize) -> Value {
        self.plan.layout(buf).shape.iter().fold(self.constant(scale as u64), |product, &extent| {
            let size = self.extent(extent);
            self.integer(Op::Mul, product, size)
        })
    }

    fn base(&mut self, root: Buf) -> Uniform {
        self.bases.get(&root).copied().unwrap_or_else(|| self.given(Initial::Base(root)))
    }

    /// How many copies of a root buffer lie interleaved, element by element.
    fn copies(&self, root: Buf) -> usize {
        if self.lanes().is_some_and(|lanes| lanes.is_private(root)) { PRIVATE_LANES } else { 1 }
    }

    fn locate(&mut self, stmt: StmtId, access: &Access) -> Place {
        let (layout, checked) = (self.plan.layout(access.buf), self.plan.of_access(stmt).checked);
        let subscripts: Vec<Value> = access.subscripts.iter().map(|subscript| self.index(subscript)).collect();
        for (axis, subscript) in subscripts.iter().enumerate() {
            let proven = checked >> axis & 1 == 0;
            if !proven || cfg!(debug_assertions) {
                let extent = self.extent(layout.shape[axis]).uniform().word;
                let check = Check { stmt, axis: axis as u8, extent, proven };
                let step = match subscript {
                    Value::Uniform(subscript) => check.scalar(subscript.word),
                    _ => check.lanes(self.integers(subscript)),
                };
                self.emit(step);
            }
        }

        let copies = self.copies(layout.root);
        let (plan, mut stride, mut terms) = (self.plan, self.constant(copies as u64), Vec::new());
        for view in std::iter::successors(Some(layout), |view| Some(plan.layout(view.within?))) {
            let offset = self.extent(view.offset);
            terms.push(self.integer(Op::Mul, offset, stride.clone()));
        }
        if copies > 1 {
            terms.push(Value::Linear { base: self.constant(0).uniform(), stride: self.constant(1).uniform() });
        }
        for (axis, subscript) in subscripts.into_iter().enumerate().rev() {
            if let Some(strides) = &layout.strides {
                stride = self.extent(strides[axis]);
            }
            terms.push(self.integer(Op::Mul, subscript, stride.clone()));
            if axis > 0 && layout.strides.is_none() {
                let extent = self.extent(layout.shape[axis]);
                stride = self.integer(Op::Mul, stride, extent);
            }
        }

        // Terms that outlast the innermost list move the start instead, which is then computed outside it.
        let outlasts = |term: &Value| term.as_uniform().and_then(|term| term.depth).is_some_and(|at| at < self.depth());
        let (outer, inner) = terms.into_iter().partition(outlasts);
        let ty = self.plan.code[access.buf].ty;
        let (skipped, bytes) = (self.sum(outer), self.constant(ty.bytes() as u64));
        let (base, skipped) = (self.base(layout.root), self.integer(Op::Mul, skipped, bytes));
        let start = self.integer(Op::Add, Value::Uniform(base), skipped).uniform().word;
        Place { root: layout.root, ty, start, offset: self.sum(inner) }
    }

    fn integers(&mut self, value: &Value) -> Integers {
        match self.line(value) {
            Some([base, stride]) => Integers::Linear { base: base.word, stride: stride.word },
            None => Integers::Block(self.spread(Type::I64, value).block),
        }
    }

    fn elements(&mut self, place: &Place) -> Elements {
        Elements { start: place.start, offsets: self.integers(&place.offset) }
    }

    fn load_from(&mut self, place: &Place) -> Value {
        let value = if let Some(offset) = place.offset.as_uniform() {
            let value = self.new_uniform();
            self.emit(memory::load_scalar(place.ty, value.word, place.start, offset.word));
            Value::Uniform(value)
        } else {
            let (elements, lease) = (self.elements(place), self.new_block());
            // An integer may be checked as a subscript and then used, so it is read once: from C or Python, another
            // thread could change it in between.
            let in_place = place.ty.is_float() && !self.scope().written.contains(&place.root);
            self.emit(memory::load(place.ty, lease.block, elements, in_place));
            Value::Varying(lease)
        };
        if place.ty != Type::Bool {
            return value;
        }
        let sources = [value, self.constant(0)];
        self.compute(Op::Ne, Type::U8, Type::Bool, &sources)
    }

    fn store_to(&mut self, place: &Place, value: &Value) {
        if let (Some(offset), Some(value)) = (place.offset.as_uniform(), value.as_uniform()) {
            self.emit(memory::store_scalar(place.ty, place.start, offset.word, value.word));
        } else {
            let (elements, values) = (self.elements(place), self.spread(place.ty, value));
            self.emit(memory::store(place.ty, elements, values.block));
        }
    }
}
