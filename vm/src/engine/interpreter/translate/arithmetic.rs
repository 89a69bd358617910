//! Translates instructions, keeping each result in the cheapest form that holds it: uniform, linear or varying.

use super::Translator;
use super::value::{Lease, Uniform, Value};
use crate::engine::interpreter::steps::compute::{self, Operation};
use crate::engine::interpreter::worker::{Initial, Input, Step};
use lanevm_elements::Kernel;
use lanevm_isa::math::{self, SlowPath, StepKind};
use lanevm_isa::{Index, Op, RedOp, Reg, Type};
use std::rc::Rc;

/// `items` as the three sources of a kernel, which ignores those that it does not take.
fn padded<T: Copy>(items: &[T]) -> [T; 3] {
    std::array::from_fn(|position| items[position.min(items.len() - 1)])
}

/// The source that is also the result, if there is one.
fn unchanged(op: Op, ty: Type, result: Type, sources: &[Value]) -> Option<&Value> {
    let beside_identity = |op: RedOp| {
        let position = sources.iter().position(|source| source.known() == Some(op.identity(ty).bits()))?;
        Some(&sources[1 - position])
    };
    match op {
        Op::Mov | Op::Bitcast => Some(&sources[0]),
        Op::Cvt if ty == result || ty.is_integer() && result.is_integer() && ty.bits() == result.bits() => {
            Some(&sources[0])
        }
        Op::Add => beside_identity(RedOp::Add),
        Op::Mul => beside_identity(RedOp::Mul),
        Op::Sub if sources[1].known() == Some(0) => Some(&sources[0]),
        _ => None,
    }
}

impl Translator<'_> {
    /// The result of any instruction on operands of type `ty`. It may be one of the sources.
    pub(super) fn compute(&mut self, op: Op, ty: Type, result: Type, sources: &[Value]) -> Value {
        if op.is_math() {
            return self.recipe(op, ty, sources);
        } else if let Some(source) = unchanged(op, ty, result, sources) {
            return source.clone();
        } else if let Some(sources) = sources.iter().map(Value::as_uniform).collect::<Option<Vec<_>>>() {
            return Value::Uniform(self.scalar(op, ty, result, padded(&sources)));
        } else if let Some(value) = (ty == Type::I64).then(|| self.linear(op, sources)).flatten() {
            return value;
        }
        let value = Value::Varying(self.new_block());
        self.compute_into(&value, false, op, [ty, result], sources);
        value
    }

    pub(super) fn integer(&mut self, op: Op, a: Value, b: Value) -> Value {
        self.compute(op, Type::I64, Type::I64, &[a, b])
    }

    /// No instruction can fail, so one on scalars runs once, in the outermost list that has its sources.
    fn scalar(&mut self, op: Op, ty: Type, result: Type, sources: [Uniform; 3]) -> Uniform {
        let kernel = Kernel::new(op, ty, result);
        if let [Some(a), Some(b), Some(c)] = sources.map(|source| source.known) {
            return self.given(Initial::Constant(kernel.scalar(a, b, c)));
        }
        let settled = sources.iter().try_fold(0, |depth, source| Some(source.depth?.max(depth)));
        let sources = sources.map(|source| source.word);
        let key = (op, ty, result, sources);
        if let Some(&earlier) = self.computed.get(&key) {
            return earlier;
        }
        let depth = settled.unwrap_or(self.depth());
        let value = Uniform { depth: Some(depth), ..self.new_uniform() };
        self.emit_at(depth, Step::Scalar { kernel, to: value.word, sources });
        if settled.is_some() {
            self.computed.insert(key, value);
        }
        value
    }

    /// The base and stride of an `i64` that is not varying.
    pub(super) fn line(&mut self, value: &Value) -> Option<[Uniform; 2]> {
        match *value {
            Value::Uniform(base) => Some([base, self.given(Initial::Constant(0))]),
            Value::Linear { base, stride } => Some([base, stride]),
            Value::Varying(_) => None,
        }
    }

    fn linear(&mut self, op: Op, sources: &[Value]) -> Option<Value> {
        let [a, b] = match (op, sources) {
            (Op::Add | Op::Sub, [a, b]) => [self.line(a)?, self.line(b)?],
            (Op::Mul, [a, Value::Uniform(b)] | [Value::Uniform(b), a]) => [self.line(a)?, [*b; 2]],
            (Op::Neg, [a]) => {
                let zero = self.constant(0);
                return self.linear(Op::Sub, &[zero, a.clone()]);
            }
            (Op::Fma, [a, b, c]) => {
                let product = self.linear(Op::Mul, &[a.clone(), b.clone()])?;
                return self.linear(Op::Add, &[product, c.clone()]);
            }
            _ => return None,
        };
        let [base, stride] = [0, 1].map(|k| self.integer(op, Value::Uniform(a[k]), Value::Uniform(b[k])).uniform());
        Some(if stride.known == Some(0) { Value::Uniform(base) } else { Value::Linear { base, stride } })
    }

    /// Computes a basic instruction into the word or block `home`. With `masked`, inactive lanes keep their values.
    pub(super) fn compute_into(&mut self, home: &Value, masked: bool, op: Op, types: [Type; 2], sources: &[Value]) {
        let kernel = Kernel::new(op, types[0], types[1]);
        let step = if let Value::Varying(to) = home {
            let (inputs, _leases): (Vec<_>, Vec<_>) = sources.iter().map(|source| self.input(source)).unzip();
            compute::lanes(Operation::new(kernel, types[1], masked), to.block, padded(&inputs))
        } else {
            let words: Vec<_> = sources.iter().map(|source| source.uniform().word).collect();
            Step::Scalar { kernel, to: home.uniform().word, sources: padded(&words) }
        };
        self.emit(step);
    }

    /// `value` as an operand, which lasts as long as the lease.
    pub(super) fn input(&mut self, value: &Value) -> (Input, Option<Rc<Lease>>) {
        match value {
            Value::Uniform(uniform) => (Input::Word(uniform.word), None),
            _ => {
                let lease = self.spread(Type::I64, value);
                (Input::Block(lease.block), Some(lease))
            }
        }
    }

    /// `value` as a block. Only a uniform one needs `ty`.
    pub(super) fn spread(&mut self, ty: Type, value: &Value) -> Rc<Lease> {
        match value {
            Value::Varying(lease) => lease.clone(),
            Value::Uniform(_) => self.copy_to_block(ty, value),
            Value::Linear { base, stride } => {
                let lease = self.new_block();
                self.emit(compute::ramp(lease.block, base.word, stride.word));
                lease
            }
        }
    }

    fn copy_to_block(&mut self, ty: Type, value: &Value) -> Rc<Lease> {
        let lease = self.new_block();
        self.compute_into(&Value::Varying(lease.clone()), false, Op::Mov, [ty, ty], std::slice::from_ref(value));
        lease
    }

    /// `value` as it is now, whatever is later written to pinned registers.
    pub(super) fn snapshot(&mut self, ty: Type, value: Value) -> Value {
        let mut settle = |uniform: Uniform| match uniform.depth {
            Some(_) => uniform,
            None => self.scalar(Op::Mov, ty, ty, [uniform; 3]),
        };
        match value {
            Value::Uniform(uniform) => Value::Uniform(settle(uniform)),
            Value::Linear { base, stride } => Value::Linear { base: settle(base), stride: settle(stride) },
            Value::Varying(ref lease) if lease.pinned.get() => Value::Varying(self.copy_to_block(ty, &value)),
            Value::Varying(_) => value,
        }
    }

    fn recipe(&mut self, op: Op, ty: Type, sources: &[Value]) -> Value {
        let steps = math::recipe(op, ty).steps();
        let uses = |step: &math::Step| match step.kind {
            StepKind::Compute(_, ref operands) => operands.to_vec(),
            StepKind::Rare { when, argument, usual, .. } => vec![when, argument, usual],
            StepKind::Source(_) | StepKind::Literal(_) => Vec::new(),
        };
        let mut last_uses = vec![0; steps.len()];
        for (position, step) in steps.iter().enumerate() {
            uses(step).into_iter().for_each(|used| last_uses[used] = position);
        }
        let mut values: Vec<Option<Value>> = Vec::with_capacity(steps.len());
        for (position, step) in steps.iter().enumerate() {
            let used = uses(step);
            let operands: Vec<Value> = used.iter().filter_map(|&used| values[used].clone()).collect();
            values.push(Some(match step.kind {
                StepKind::Source(position) => sources[position].clone(),
                StepKind::Literal(value) => self.constant(value.bits()),
                StepKind::Compute(op, _) => self.compute(op, steps[used[used.len() - 1]].ty, step.ty, &operands),
                StepKind::Rare { function, .. } => self.rare(step.ty, function, &operands),
            }));
            used.into_iter().filter(|&used| last_uses[used] == position).for_each(|used| values[used] = None);
        }
        values.pop().flatten().expect("a recipe ends with its result")
    }

    /// `operands` are the condition, the argument and the usual value.
    fn rare(&mut self, ty: Type, function: SlowPath, operands: &[Value]) -> Value {
        if let Some(words) = operands.iter().map(|value| Some(value.as_uniform()?.word)).collect::<Option<Vec<_>>>() {
            let result = self.new_uniform();
            self.emit(compute::rare_scalar(ty, function, result.word, padded(&words)));
            return Value::Uniform(result);
        }
        let (argument, result) = (self.spread(ty, &operands[1]), self.copy_to_block(ty, &operands[2]));
        self.emit(compute::rare_lanes(ty, function, result.block, super::truth(&operands[0]), argument.block));
        Value::Varying(result)
    }

    /// The value of a subscript or a bound.
    pub(super) fn index(&mut self, index: &Index) -> Value {
        let mut terms = vec![self.constant(index.constant as u64)];
        for term in &index.terms {
            let mut product = self.constant(term.scale as u64);
            for reg in term.factor.into_iter().chain([term.reg]) {
                let factor = self.widened(reg);
                product = self.integer(Op::Mul, product, factor);
            }
            terms.push(product);
        }
        self.sum(terms)
    }

    /// Adds `i64`s, from those that change least, so that as much as possible is done outside loops and on scalars.
    pub(super) fn sum(&mut self, mut terms: Vec<Value>) -> Value {
        lanevm_isa::sort::by_key(&mut terms, |term| match term {
            Value::Uniform(uniform) => (0, uniform.depth.unwrap_or(usize::MAX)),
            Value::Linear { .. } => (1, 0),
            Value::Varying(_) => (2, 0),
        });
        let zero = self.constant(0);
        terms.into_iter().fold(zero, |sum, term| self.integer(Op::Add, sum, term))
    }

    fn widened(&mut self, reg: Reg) -> Value {
        let value = self.read(reg);
        self.compute(Op::Cvt, self.plan.code[reg].ty, Type::I64, &[value])
    }
}
