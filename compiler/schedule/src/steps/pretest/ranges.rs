//! Writes the test: interval arithmetic on the values of a nest, done by the program before it enters the nest.
//!
//! Each sum and product of two ends is required not to wrap, so that every value between them is exact too. The range of a
//! loop without iterations is nonsense, but then no statement that depends on it runs.

use super::values::{Id, Value, Values};
use crate::edit::{Editor, boolean, integer};
use lanevm_isa::{Op, Operand, Stmt, Type};
use rustc_hash::{FxHashMap, FxHashSet};

/// The least and the greatest value.
type Range = [Operand; 2];

pub(super) struct Test<'a, 'e> {
    editor: &'a mut Editor<'e>,
    values: &'a Values,
    out: Vec<Stmt>,
    /// All must be true.
    parts: Vec<Operand>,
    ranges: FxHashMap<Id, Range>,
    /// The `bool`s that are among the parts already.
    required: FxHashSet<Id>,
    /// The instructions in `out`, so that none is repeated.
    computed: FxHashMap<(Op, Type, Vec<Operand>), Operand>,
}

impl<'a, 'e> Test<'a, 'e> {
    pub fn new(editor: &'a mut Editor<'e>, values: &'a Values) -> Test<'a, 'e> {
        let (out, parts, ranges, required, computed) = Default::default();
        Test { editor, values, out, parts, ranges, required, computed }
    }

    /// The statements, and the outcome that they compute.
    pub fn finish(mut self) -> (Vec<Stmt>, Operand) {
        let parts = std::mem::take(&mut self.parts).into_iter();
        let passes = parts.reduce(|all, part| self.compute(Op::And, Type::Bool, &[all, part]));
        (self.out, passes.unwrap_or(boolean(true)))
    }

    fn compute(&mut self, op: Op, ty: Type, sources: &[Operand]) -> Operand {
        *self.computed.entry((op, ty, sources.to_vec())).or_insert_with(|| {
            let dst = self.editor.variable("test", ty);
            self.out.push(self.editor.assign(dst, op, sources));
            dst.into()
        })
    }

    fn require(&mut self, op: Op, sides: [Operand; 2]) {
        let holds = self.compute(op, Type::Bool, &sides);
        if !self.parts.contains(&holds) {
            self.parts.push(holds);
        }
    }

    /// `ADD`, `SUB` or `MUL`, which must not wrap.
    fn exact(&mut self, op: Op, sides: [Operand; 2]) -> Operand {
        let fits = match op {
            Op::Add => Op::FitsAdd,
            Op::Sub => Op::FitsSub,
            _ => Op::FitsMul,
        };
        self.require(fits, sides);
        self.compute(op, Type::I64, &sides)
    }

    /// The range of an `ADD`, a `SUB` or a `MUL`.
    fn arithmetic(&mut self, op: Op, [a, b]: [Range; 2]) -> Range {
        if op != Op::Mul {
            let turned = usize::from(op == Op::Sub);
            return [0, 1].map(|end| self.exact(op, [a[end], b[end ^ turned]]));
        }
        let mut corners = Vec::new();
        for corner in a.into_iter().flat_map(|own| b.map(|other| [own, other])) {
            let product = self.exact(op, corner);
            corners.extend((!corners.contains(&product)).then_some(product));
        }
        [Op::Min, Op::Max]
            .map(|op| corners[1..].iter().fold(corners[0], |all, &own| self.compute(op, Type::I64, &[all, own])))
    }

    fn range(&mut self, id: Id) -> Range {
        if let Some(&known) = self.ranges.get(&id) {
            return known;
        }
        let range = match *self.values.get(id) {
            Value::Fixed(operand) => [operand; 2],
            Value::Counter { lo, hi, step } => {
                let [lo, hi] = [lo, hi].map(|bound| self.range(bound)[0]);
                let last = self.compute(Op::Sub, Type::I64, &[hi, integer(1)]);
                let beyond = (step > 1).then(|| {
                    let distance = self.exact(Op::Sub, [last, lo]);
                    self.compute(Op::Rem, Type::I64, &[distance, integer(step)])
                });
                [lo, beyond.map_or(last, |beyond| self.compute(Op::Sub, Type::I64, &[last, beyond]))]
            }
            Value::Apply(op, ty, ref sources) => {
                let sources: Vec<Range> = sources.iter().map(|&source| self.range(source)).collect();
                if self.values.moves(id) && matches!(op, Op::Add | Op::Sub | Op::Mul) {
                    self.arithmetic(op, [sources[0], sources[1]])
                } else {
                    [0, 1].map(|end| self.compute(op, ty, &Vec::from_iter(sources.iter().map(|source| source[end]))))
                }
            }
        };
        self.ranges.insert(id, range);
        range
    }

    /// Requires that a `bool` is true throughout the nest.
    pub fn require_true(&mut self, id: Id) {
        if !self.required.insert(id) {
            return;
        }
        let (true, &Value::Apply(op, _, ref sources)) = (self.values.moves(id), self.values.get(id)) else {
            let [holds, _] = self.range(id);
            return self.parts.push(holds);
        };
        if op == Op::And {
            return sources.iter().for_each(|&source| self.require_true(source));
        }
        let [a, b] = [0, 1].map(|position| self.range(sources[position]));
        match op {
            Op::Lt | Op::Le => self.require(op, [a[1], b[0]]),
            Op::Gt | Op::Ge => self.require(op, [a[0], b[1]]),
            Op::FitsAdd => _ = self.arithmetic(Op::Add, [a, b]),
            Op::FitsSub => _ = self.arithmetic(Op::Sub, [a, b]),
            _ => _ = self.arithmetic(Op::Mul, [a, b]),
        }
    }

    /// Requires that `index` is from 0 to below `size` throughout the nest. Gives its value, if that does not move.
    pub fn require_inside(&mut self, index: Id, size: Id) -> Option<Operand> {
        let ([least, greatest], [size, _]) = (self.range(index), self.range(size));
        self.require(Op::Ge, [least, integer(0)]);
        self.require(Op::Lt, [greatest, size]);
        (!self.values.moves(index)).then_some(least)
    }
}
