//! Keeps 8- and 16-bit data narrow. Arithmetic on vectors that were only widened is done in the narrowest type that holds
//! its result, and widened again; a widening that nothing needs in the end is pruned.

use super::range::limits;
use super::{Builder, Inst, Prim, Value, Values};
use lanevm_isa::analysis::Interval;
use lanevm_isa::{Form, Op, Type};

/// From the narrowest. Between two of one width, the signed one has quicker comparisons.
const NARROW: [Type; 6] = [Type::I8, Type::U8, Type::I16, Type::U16, Type::I32, Type::U32];

/// How many instructions back a truncation is moved.
const MAX_TRUNCATED: u32 = 3;

/// Whether the low bits of the result depend only on the low bits of the sources.
fn is_modular(op: Op) -> bool {
    matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::And | Op::Or | Op::Xor)
}

impl Builder {
    /// Whether `value` can be had in lanes of `width` bytes without packing it.
    pub(super) fn is_within(&self, value: Value, width: usize) -> bool {
        matches!(self.inst(value), Inst::Const(_) | Inst::Splat(_))
            || usize::from(self.ty(self.unextended(value)).width) <= width
    }

    /// `op` on integer vectors, whose result lies in `range`, in a narrower type if there is one that serves.
    pub(super) fn narrowed(&mut self, op: Op, sources: &[Value], range: Interval) -> Option<Value> {
        let data = &sources[usize::from(op == Op::Sel)..];
        let (ty, compares) = (self.ty(data[0]), op.info().form == Form::Compare);
        // No CPU multiplies or shifts bytes.
        let least = match op {
            Op::Mul => 2,
            Op::Shl | Op::Shr | Op::Div | Op::Rem if self.as_constant(data[1]).is_some() => 2,
            Op::Min | Op::Max | Op::Abs | Op::Sel => 1,
            _ if compares || is_modular(op) => 1,
            _ => return None,
        };
        if !data.iter().any(|&source| self.ty(self.unextended(source)).width < ty.width) {
            return None;
        }
        let narrow = NARROW.into_iter().find(|&narrow| {
            (least..ty.width.into()).contains(&narrow.bytes())
                && (compares || range.within(limits(narrow)) && range.within(limits(ty.elem)))
                && data
                    .iter()
                    .all(|&own| self.is_within(own, narrow.bytes()) && (is_modular(op) || self.fits(own, narrow)))
        })?;
        let mut narrowed = Values::from_slice(&sources[..sources.len() - data.len()]);
        narrowed.extend(data.iter().map(|&source| self.convert(source, narrow)));
        let result = self.compute(op, &narrowed);
        if compares {
            return Some(result);
        }
        self.bound(result, range);
        Some(self.convert(result, ty.elem))
    }

    /// Converts between integer types.
    pub(super) fn convert_integer(&mut self, value: Value, to: Type) -> Value {
        let (range, source) = (self.range(value), self.unextended(value));
        if let Some(&wide) = self.unpacked.get(&source).filter(|&&wide| self.ty(wide).width as usize <= to.bytes()) {
            return self.convert(wide, to);
        }
        let (from, ty) = (self.ty(source), self.ty(source).of(to));
        let converted = match *self.inst(source) {
            _ if from.width == ty.width => self.bitcast(source, to),
            Inst::Splat(scalar) => {
                let scalar = self.convert(scalar, to);
                self.splat(scalar, ty)
            }
            _ if from.width > ty.width && ty.lanes > 1 => {
                if self.can_truncate(source, ty.width.into(), MAX_TRUNCATED) {
                    self.truncated(source, to)
                } else {
                    let packed =
                        self.saturated(source, to).unwrap_or_else(|| self.prim(Prim::Isa(Op::Cvt), ty, &[source]));
                    if range.within(limits(to)) && self.depth(source) <= self.depth(packed) {
                        self.unpacked.entry(packed).or_insert(source);
                    }
                    packed
                }
            }
            // Extending by zeros is often free.
            _ if from.elem.is_signed() && from.width < ty.width && range.lo >= 0 => {
                let unsigned = self.bitcast(source, from.elem.unsigned());
                self.prim(Prim::Isa(Op::Cvt), ty, &[unsigned])
            }
            _ => self.prim(Prim::Isa(Op::Cvt), ty, &[source]),
        };
        self.bound(converted, range)
    }

    fn modular_sources(&self, value: Value) -> Option<(Op, Values)> {
        match self.inst(value) {
            Inst::Apply(Prim::Isa(op), sources) if is_modular(*op) => Some((*op, Values::from_slice(sources))),
            _ => None,
        }
    }

    /// Whether the low `width` bytes of `value` can be computed from data that is no wider.
    fn can_truncate(&self, value: Value, width: usize, depth: u32) -> bool {
        self.is_within(value, width)
            || self.modular_sources(self.unextended(value)).is_some_and(|(op, sources)| {
                depth > 0
                    && (op != Op::Mul || width > 1)
                    && sources.iter().all(|&own| self.can_truncate(own, width, depth - 1))
            })
    }

    fn truncated(&mut self, value: Value, to: Type) -> Value {
        match self.modular_sources(self.unextended(value)).filter(|_| !self.is_within(value, to.bytes())) {
            Some((op, sources)) => {
                let sources: Values = sources.iter().map(|&source| self.truncated(source, to)).collect();
                self.compute(op, &sources)
            }
            None => self.convert(value, to),
        }
    }
}
