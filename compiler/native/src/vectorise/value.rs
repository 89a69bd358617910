//! What a register holds across lanes, and instructions on such values.

use super::Vectoriser;
use crate::Port;
use crate::ir::{Address, Inst, Prim, Scope, Ty, Value, Values};
use lanevm_isa::{Index, Op, Operand, Reg, RegisterKind, Type};
use lanevm_schedule::Extent;

/// A value across lanes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Val {
    /// One scalar for all lanes.
    Uniform(Value),
    /// The `i64` `base + lane * stride`, from two scalars.
    Linear { base: Value, stride: Value },
    /// A vector.
    Varying(Value),
}

/// Something that changes as the function runs, and so is merged where control flow joins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Var {
    Reg(Reg),
    /// The lanes still inside the loop at this depth.
    Inside(usize),
    /// For the lanes that have left the loop at this depth, the value that they left with.
    Taken(usize, Reg),
    /// Some of the slots of a float reduction, in a lane loop.
    Slots(Reg, u8),
}

impl Vectoriser<'_> {
    pub fn get(&mut self, reg: Reg) -> Val {
        let register = &self.code[reg];
        if let Some(&value) = self.vars.get(&Var::Reg(reg)) {
            return value;
        }
        Val::Uniform(match &register.kind {
            RegisterKind::Size(size) if let Some(value) = size.constant() => self.b.word(value),
            _ => self.port(Port::Value(reg), Ty::scalar(register.ty)),
        })
    }

    pub fn set(&mut self, reg: Reg, value: Val) {
        self.vars.insert(Var::Reg(reg), value);
    }

    pub fn operand(&mut self, operand: Operand) -> Val {
        match operand {
            Operand::Reg(reg) => self.get(reg),
            Operand::Literal(value) => Val::Uniform(self.b.constant(Ty::scalar(value.ty()), value.bits())),
        }
    }

    /// The one value of something that the lane analysis has found to be uniform.
    pub fn scalar(&self, value: Val) -> Value {
        let Val::Uniform(value) = value else { unreachable!("the lane analysis found {value:?} to be uniform") };
        value
    }

    pub fn extent(&mut self, extent: Extent) -> Value {
        match extent {
            Extent::Constant(value) => self.b.word(value),
            Extent::Reg(reg) => {
                let value = self.get(reg);
                self.scalar(value)
            }
        }
    }

    /// The type of a vector of `elem` here. Masks get the lane loop's usual width.
    pub fn vector_type(&self, elem: Type) -> Ty {
        match self.lanes.vector {
            Some(vector) if elem == Type::Bool => vector.mask,
            _ => Ty::new(elem, self.lanes.count()),
        }
    }

    /// `value` with a lane of its own for each lane.
    pub fn spread(&mut self, value: Val) -> Value {
        match value {
            Val::Varying(vector) => vector,
            Val::Uniform(scalar) => self.b.splat(scalar, self.vector_type(self.b.ty(scalar).elem)),
            Val::Linear { base, stride } => self.linear_vector(base, stride, Type::I64),
        }
    }

    /// `base + lane * stride`, wrapped to the integer type `elem`.
    fn linear_vector(&mut self, base: Value, stride: Value, elem: Type) -> Value {
        let ty = self.vector_type(elem);
        let [first, step] = [base, stride].map(|scalar| {
            let narrow = self.b.convert(scalar, elem);
            self.b.splat(narrow, ty)
        });
        let offsets = match self.b.as_word(stride) {
            Some(stride) => self.b.pure(Inst::Ramp(stride), ty),
            None => {
                let numbers = self.b.pure(Inst::Ramp(1), ty);
                self.b.mul(numbers, step)
            }
        };
        self.b.add(first, offsets)
    }

    /// Converts a linear value with a small stride to floats: through `i32`, which has a vector form, wherever it fits.
    fn linear_floats(&mut self, base: Value, stride: Value, to: Type) -> Option<Value> {
        self.b.as_word(stride).filter(|stride| stride.unsigned_abs() < 1 << 24)?;
        let narrow = self.linear_vector(base, stride, Type::I32);
        let usual = self.b.convert(narrow, to);
        let (shifted, limit) = (self.b.with(Op::Add, base, 1 << 30), self.b.word((1 << 31) - 1));
        let too_large = self.b.below(limit, shifted);
        let open = self.b.begin_if(too_large, Scope::Cold, &[usual]);
        let wide = self.linear_vector(base, stride, Type::I64);
        let exact = self.b.prim(Prim::Isa(Op::Cvt), self.vector_type(to), &[wide]);
        Some(self.b.end_if(open, &[exact])[0])
    }

    /// Wraps an IR value as uniform or varying, by its type.
    pub fn classify(&self, value: Value) -> Val {
        if self.b.ty(value).lanes == 1 { Val::Uniform(value) } else { Val::Varying(value) }
    }

    /// The type that `reg` has where control flow joins.
    pub fn carried_type(&self, reg: Reg) -> Ty {
        let varying = self.lanes.analysis().is_some_and(|analysis| analysis.is_varying(reg));
        if self.lanes.summed.contains(&reg) {
            Ty::new(self.code[reg].ty, self.lanes.count() / 4)
        } else if varying {
            self.vector_type(self.code[reg].ty)
        } else {
            Ty::scalar(self.code[reg].ty)
        }
    }

    /// `value`, which `reg` may hold, in the register's [carried type](Self::carried_type).
    pub fn carried(&mut self, reg: Reg, value: Val) -> Value {
        let ty = self.carried_type(reg);
        let value = if ty.lanes == 1 { self.scalar(value) } else { self.spread(value) };
        self.b.resize(value, ty)
    }

    /// The value of a variable, in a type that is the same on every path.
    pub fn read(&mut self, var: Var) -> Value {
        match (var, self.vars.get(&var).copied()) {
            (Var::Reg(reg), _) => {
                let value = self.get(reg);
                self.carried(reg, value)
            }
            (_, Some(Val::Uniform(value) | Val::Varying(value))) => value,
            _ => unreachable!("{var:?} is set by the loop that owns it"),
        }
    }

    pub fn write(&mut self, var: Var, value: Value) {
        self.vars.insert(var, self.classify(value));
    }

    pub fn gather(&mut self, vars: &[Var]) -> Values {
        vars.iter().map(|&var| self.read(var)).collect()
    }

    pub fn scatter(&mut self, vars: &[Var], values: &[Value]) {
        vars.iter().zip(values).for_each(|(&var, &value)| self.write(var, value));
    }

    /// Leaves the scalar in `reg` in its word, for other functions.
    pub fn publish(&mut self, reg: Reg) {
        let value = self.read(Var::Reg(reg));
        let ty = self.code[reg].ty;
        let bits = if ty == Type::Bool { value } else { self.b.bitcast(value, ty.unsigned()) };
        let (bits, word) = (self.b.convert(bits, Type::U64), self.port(Port::Word(reg), Ty::WORD));
        self.b.store(Address::at(word, 0), bits);
    }

    /// Any instruction of the ISA. `to` is the type of its result.
    pub fn apply(&mut self, op: Op, to: Type, sources: &[Val]) -> Val {
        if let Some(result) = self.apply_linear(op, to, sources) {
            return result;
        }
        let uniform = sources.iter().all(|source| matches!(source, Val::Uniform(_)));
        let sources: Values = sources.iter().map(|&s| if uniform { self.scalar(s) } else { self.spread(s) }).collect();
        let result = self.instruction(op, to, &sources);
        self.classify(result)
    }

    /// The instructions that keep a value linear, or that need no vector of `i64` to use one.
    fn apply_linear(&mut self, op: Op, to: Type, sources: &[Val]) -> Option<Val> {
        let linear = |source: &Val| matches!(source, Val::Linear { .. });
        if !sources.iter().any(linear) || sources.iter().any(|source| matches!(source, Val::Varying(_))) {
            return None;
        }
        let zero = self.b.word(0);
        let parts = |source: Val| match source {
            Val::Linear { base, stride } => [base, stride],
            Val::Uniform(base) | Val::Varying(base) => [base, zero],
        };
        let [base, stride] = match (op, sources) {
            (Op::Mov | Op::Cvt | Op::Bitcast, &[a]) if to == Type::I64 => parts(a),
            (Op::Cvt, &[Val::Linear { base, stride }]) if to.is_integer() => {
                return Some(Val::Varying(self.linear_vector(base, stride, to)));
            }
            (Op::Cvt, &[Val::Linear { base, stride }]) if to.is_float() => {
                return self.linear_floats(base, stride, to).map(Val::Varying);
            }
            (Op::Neg, &[a]) => parts(a).map(|part| self.b.compute(op, &[part])),
            (Op::Add | Op::Sub, &[a, b]) => [0, 1].map(|part| self.b.compute(op, &[parts(a)[part], parts(b)[part]])),
            (Op::Mul, &[a, Val::Uniform(b)] | &[Val::Uniform(b), a]) | (Op::Shl, &[a, Val::Uniform(b)]) => {
                parts(a).map(|part| self.b.compute(op, &[part, b]))
            }
            (Op::Fma, &[a, b, c]) => {
                let product = self.apply(Op::Mul, to, &[a, b]);
                return Some(self.apply(Op::Add, to, &[product, c]));
            }
            _ => return None,
        };
        Some(Val::Linear { base, stride })
    }

    /// `op` on two `i64` values.
    pub fn on_words(&mut self, op: Op, a: Val, b: Val) -> Val {
        self.apply(op, Type::I64, &[a, b])
    }

    pub fn literal(&mut self, value: i64) -> Val {
        Val::Uniform(self.b.word(value))
    }

    /// A subscript or bound, as `i64`.
    pub fn index(&mut self, index: &Index) -> Val {
        let mut sum = self.literal(0);
        for term in &index.terms {
            let mut product = self.literal(term.scale);
            for reg in term.factor.into_iter().chain([term.reg]) {
                let value = self.get(reg);
                let wide = self.apply(Op::Cvt, Type::I64, &[value]);
                product = self.on_words(Op::Mul, product, wide);
            }
            sum = self.on_words(Op::Add, sum, product);
        }
        let constant = self.literal(index.constant);
        self.on_words(Op::Add, sum, constant)
    }
}
