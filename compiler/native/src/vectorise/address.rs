//! Turns subscripts into an address, arranged so that as much as possible of the arithmetic leaves the loops.

use super::Vectoriser;
use super::value::Val;
use crate::ir::{Address, Inst, Prim, Spread, Value};
use lanevm_isa::{Buf, Op};

/// How far a subscript is taken apart into terms. Each level may double their number.
const MAX_EXPANSION: u32 = 4;

/// Displacements beyond this are added to the base instead, which leaves an emitter room to add its own.
const MAX_DISPLACEMENT: u64 = 1 << 24;

/// Where the lanes of an access are.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub address: Address,
    /// Whether all lanes are at the one element.
    pub uniform: bool,
    /// Whether it is a gather whose offsets are whole subscripts, so that an offset of 0 is the start of their axes.
    pub gathers_from_start: bool,
}

impl Vectoriser<'_> {
    /// The vector of at most 32-bit integers that `vector` was widened from, if there is one.
    pub(super) fn narrow_source(&self, vector: Value) -> Option<Value> {
        self.b
            .sources_of(Op::Cvt, vector)
            .map(|sources| sources[0])
            .filter(|&source| self.b.ty(source).elem.is_integer())
    }

    /// Adds `value * scale` to `terms` as a sum of such products, looking through additions and constant factors.
    fn expand(&mut self, value: Value, scale: Value, depth: u32, terms: &mut Vec<[Value; 2]>) {
        let parts = match self.b.inst(value) {
            Inst::Apply(prim, sources) if depth < MAX_EXPANSION && sources.len() == 2 => {
                Some((*prim, sources[0], sources[1]))
            }
            _ => None,
        };
        match parts {
            Some((Prim::Isa(op @ (Op::Add | Op::Sub)), a, b)) => {
                let signed = if op == Op::Add { scale } else { self.b.compute(Op::Neg, &[scale]) };
                self.expand(a, scale, depth + 1, terms);
                self.expand(b, signed, depth + 1, terms);
            }
            Some((prim @ (Prim::Isa(Op::Mul) | Prim::ShiftLeft), a, b)) if self.b.as_word(b).is_some() => {
                let scale = self.b.compute(if prim == Prim::ShiftLeft { Op::Shl } else { Op::Mul }, &[scale, b]);
                self.expand(a, scale, depth + 1, terms);
            }
            _ => terms.push([value, scale]),
        }
    }

    /// The address `base` plus the sum of the products in `terms`. The term that changes most often becomes the index.
    fn sum(&mut self, base: Value, mut terms: Vec<[Value; 2]>) -> Address {
        let mut displacement = 0_i64;
        terms.retain(|term| match term.map(|factor| self.b.as_word(factor)) {
            [Some(a), Some(b)] => {
                displacement = displacement.wrapping_add(a.wrapping_mul(b));
                false
            }
            factors => !factors.contains(&Some(0)),
        });
        if displacement.unsigned_abs() > MAX_DISPLACEMENT {
            terms.push([self.b.word(std::mem::take(&mut displacement)), self.b.word(1)]);
        }
        terms.sort_by_key(|term| (self.b.depth(term[0]).max(self.b.depth(term[1])), self.b.as_word(term[0]).is_none()));
        let index = terms.pop().map(|[value, scale]| match self.b.as_word(scale) {
            Some(scale @ (1 | 2 | 4 | 8)) => (value, scale.ilog2() as u8),
            _ => (self.b.mul(value, scale), 0),
        });
        let base = terms.into_iter().fold(base, |sum, [value, scale]| self.b.compute(Op::Fma, &[value, scale, sum]));
        Address { base, index, displacement: displacement as i32, spread: Spread::Contiguous }
    }

    pub(super) fn place(&mut self, buf: Buf, subscripts: &[Val]) -> Place {
        let layout = self.plan.layout(buf);
        let bytes = self.code[buf].ty.bytes() as i64;
        // The lanes' copies of a private buffer are interleaved, element by element.
        let copies = if self.lanes.analysis().is_some_and(|lanes| lanes.is_private(layout.root)) {
            self.lanes.count()
        } else {
            1
        };
        let mut stride = self.b.word(copies.into());
        let mut lane_stride = self.b.word((copies > 1).into());
        let ((base, skipped), element_bytes) = (self.start(buf), self.b.with(Op::Mul, stride, bytes));
        let mut terms: Vec<_> = skipped.into_iter().map(|offset| [offset, element_bytes]).collect();
        let mut offsets: Option<Value> = None;
        for (axis, (&subscript, &extent)) in subscripts.iter().zip(&layout.shape).enumerate().rev() {
            if let Some(strides) = &layout.strides {
                stride = self.extent(strides[axis]);
            }
            let stride_bytes = self.b.with(Op::Mul, stride, bytes);
            match subscript {
                Val::Uniform(value) => self.expand(value, stride_bytes, 0, &mut terms),
                Val::Linear { base, stride: step } => {
                    self.expand(base, stride_bytes, 0, &mut terms);
                    lane_stride = self.b.compute(Op::Fma, &[step, stride, lane_stride]);
                }
                Val::Varying(vector) => {
                    let strides = self.spread(Val::Uniform(stride));
                    let scaled = self.b.mul(vector, strides);
                    offsets = Some(offsets.map_or(scaled, |sum| self.b.add(sum, scaled)));
                }
            }
            let size = self.extent(extent);
            stride = self.b.mul(stride, size);
        }
        let mut address = self.sum(base, terms);
        let step = self.b.as_word(lane_stride);
        address.spread = match (offsets, step) {
            (None, Some(0 | 1)) => Spread::Contiguous,
            (None, _) => Spread::Strided(self.b.with(Op::Mul, lane_stride, bytes)),
            (Some(offsets), Some(0)) => Spread::Indexed {
                offsets: self.narrow_source(offsets).unwrap_or(offsets),
                scale: bytes as u8,
                table: 0,
            },
            (Some(offsets), _) => {
                let ramp = Val::Linear { base: self.b.word(0), stride: lane_stride };
                let ramp = self.spread(ramp);
                Spread::Indexed { offsets: self.b.add(offsets, ramp), scale: bytes as u8, table: 0 }
            }
        };
        let [uniform, gathers_from_start] = [offsets.is_none(), offsets.is_some()].map(|own| own && step == Some(0));
        Place { address, uniform, gathers_from_start }
    }
}
