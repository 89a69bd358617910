//! What a register holds across lanes, and instructions on such values.

use super::Vectoriser;
use crate::Port;
use crate::ir::{Address, Ty, Value, Values};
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

    /// `op` on two `i64` values.
    pub fn on_words(&mut self, op: Op, a: Val, b: Val) -> Val {
        match (op, a, b) {
            (Op::Add | Op::Mul, Val::Uniform(a), Val::Uniform(b)) => Val::Uniform(self.b.compute(op, &[a, b])),
            _ => self.apply(op, Type::I64, &[a, b]),
        }
    }

    pub fn literal(&mut self, value: i64) -> Val {
        Val::Uniform(self.b.word(value))
    }

    /// A subscript or bound, as `i64`.
    pub fn index(&mut self, index: &Index) -> Val {
        if let Some(reg) = index.as_reg().filter(|&reg| self.code[reg].ty == Type::I64) {
            return self.get(reg);
        }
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
