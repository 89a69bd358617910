//! Random operands, computations and reductions into registers.

use super::{Generator, Register};
use lanevm_isa::{Form, Op, RedOp, Type};

impl Generator {
    pub(super) fn declare(&mut self, name: &str, ty: Type, writable: bool) {
        let level = self.level();
        self.registers.push(Register { name: name.into(), ty, level, writable, folds: None, used: !writable });
    }

    /// Emits an instruction into a new register that later statements know nothing of.
    pub(super) fn temporary(&mut self, mnemonic: &str, ty: Type, sources: &str) -> String {
        let name = self.name("t");
        self.emit(format!("{mnemonic}.{ty} {name}, {sources}"));
        name
    }

    /// Emits an instruction into a new register that later statements may use.
    pub(super) fn define(&mut self, mnemonic: &str, ty: Type, sources: &str) -> String {
        let name = self.temporary(mnemonic, ty, sources);
        self.declare(&name, ty, true);
        name
    }

    pub(super) fn find(&mut self, suits: impl Fn(&Register) -> bool) -> Option<usize> {
        let level = self.level();
        let readable = |register: &Register| register.folds.is_none() || register.level == level;
        let found = self.registers.iter().enumerate().filter(|(_, register)| readable(register) && suits(register));
        self.pick_recent(&found.map(|(position, _)| position).collect::<Vec<_>>())
    }

    pub(super) fn read(&mut self, position: usize) -> String {
        self.registers[position].used = true;
        self.registers[position].name.clone()
    }

    /// A register of this type, made by whatever it takes.
    pub(super) fn register(&mut self, ty: Type) -> String {
        let level = self.level();
        let own = self.chance(70);
        let found = self.find(|register| register.ty == ty && (!own || register.level == level));
        let position = match (found, self.rng.u32(0..100)) {
            (Some(position), 0..85) => position,
            (_, roll) => {
                match roll % 10 {
                    0 => {
                        let value = self.scalar(ty);
                        return self.param(value);
                    }
                    1..4 => self.convert(ty),
                    4..8 if ty == Type::Bool => return self.condition(),
                    _ => self.load(ty),
                }
                self.registers.len() - 1
            }
        };
        self.read(position)
    }

    pub(super) fn operand(&mut self, ty: Type) -> String {
        if self.chance(22) { self.literal(ty) } else { self.register(ty) }
    }

    fn convert(&mut self, to: Type) {
        let from = self.find(|_| true).expect("the dimensions are always there");
        let from = self.read(from);
        self.define("CVT", to, &from);
    }

    /// A register whose NaNs are replaced, since their bits may differ between engines.
    fn without_nan(&mut self, ty: Type) -> String {
        let value = self.register(ty);
        if ty.limits().is_some() {
            return value;
        }
        let compared = if ty.is_half() { Type::F32 } else { ty };
        let wide = if ty.is_half() { self.temporary("CVT", compared, &value) } else { value.clone() };
        let is_number = self.temporary("SET.EQ", compared, &format!("{wide}, {wide}"));
        self.temporary("SEL", ty, &format!("{is_number}, {value}, -1.5"))
    }

    /// A `bool` register: uniform, true in a run of lanes, periodic, or up to the data.
    pub(super) fn condition(&mut self) -> String {
        let compare = self.pick(&["SET.LT", "SET.GE", "SET.LT", "SET.GT", "SET.LE", "SET.NE", "SET.EQ"]);
        let counter = if self.whole { None } else { self.pick_recent(&self.counters.clone()) };
        let (ty, sources) = match (self.rng.u32(0..100), counter) {
            (0..10, _) => {
                let value = self.tame(Type::Bool);
                return self.param(value);
            }
            (10..20, _) if let Some(position) = self.find(|register| register.ty == Type::Bool) => {
                return self.read(position);
            }
            (20..38, Some(counter)) => {
                (Type::I64, format!("{}, {}", counter.name, self.rng.i64(0..=counter.bound.value)))
            }
            (38..50, Some(counter)) => {
                let sources = format!("{}, {}", counter.name, self.pick(&[2, 3, 5, 16, 100]));
                (Type::I64, format!("{}, 1", self.temporary("REM", Type::I64, &sources)))
            }
            _ => {
                let ty = self.type_where(|ty| !ty.is_half() && ty != Type::Bool);
                let left = self.register(ty);
                let right = if self.chance(50) { super::data::literal(self.tame(ty)) } else { self.register(ty) };
                (ty, format!("{left}, {right}"))
            }
        };
        let name = self.temporary(compare, ty, &sources);
        self.declare(&name, Type::Bool, true);
        self.read(self.registers.len() - 1)
    }

    /// A register that may be assigned here, or else a new one.
    pub(super) fn destination(&mut self, ty: Type, percent_old: u32) -> String {
        let level = self.level();
        match self.find(|register| register.ty == ty && register.writable && register.level == level) {
            Some(position) if self.chance(percent_old) => {
                self.registers[position].used = false;
                self.registers[position].name.clone()
            }
            _ => {
                let name = self.name("v");
                self.declare(&name, ty, true);
                name
            }
        }
    }

    fn instruction(&mut self, ty: Type) -> Op {
        // The oracle takes some thirty times as long over a math instruction.
        let math = ty.is_float() && self.chance(if self.room() > 4 { 35 } else { 15 });
        if !math && Op::Add.info().types.contains(ty) && self.chance(25) {
            return self.pick(&[Op::Add, Op::Sub, Op::Mul, Op::Fma]);
        }
        let suitable = Op::ALL.iter().copied().filter(|op| op.info().types.contains(ty) && op.is_math() == math);
        self.pick(&suitable.collect::<Vec<_>>())
    }

    pub(super) fn compute(&mut self) {
        let ty =
            if self.chance(12) { self.pick(&[Type::I64, Type::I64, Type::I32, Type::Bool]) } else { self.any_type() };
        let op = if self.chance(10) { Op::Cvt } else { self.instruction(ty) };
        let (info, mut result, mut suffix) = (op.info(), ty, ty.to_string());
        let sources = match op {
            Op::Cvt => {
                result = if self.chance(50) { self.any_type() } else { self.pick(&Type::ALL) };
                suffix = format!("{result}.{ty}");
                vec![self.operand(ty)]
            }
            Op::Bitcast => {
                result = self.type_where(|other| other.bits() == ty.bits() && other != Type::Bool);
                suffix = result.to_string();
                vec![self.without_nan(ty)]
            }
            Op::Copysign => vec![self.operand(ty), self.without_nan(ty)],
            Op::Sel => vec![self.condition(), self.operand(ty), self.operand(ty)],
            Op::Shl | Op::Shr if self.chance(60) => vec![self.register(ty), self.rng.u32(0..ty.bits() + 2).to_string()],
            Op::Div | Op::Rem if self.chance(50) => vec![self.register(ty), self.literal(ty)],
            _ => (0..info.form.arity()).map(|_| self.operand(ty)).collect(),
        };
        let destination = self.destination(if info.form == Form::Compare { Type::Bool } else { result }, 25);
        self.emit(format!("{}.{suffix} {destination}, {}", info.mnemonic, sources.join(", ")));
    }

    /// Updates a register from its own value, as a loop-carried one is.
    pub(super) fn update(&mut self) {
        let level = self.level();
        let Some(position) = self.find(|register| register.writable && register.level == level) else { return };
        let Register { name, ty, .. } = self.registers[position].clone();
        let other = self.operand(ty);
        let line = match ty {
            _ if ty.is_half() || self.chance(15) => format!("MOV {name}, {other}"),
            Type::Bool => format!("XOR {name}, {name}, {other}"),
            _ if self.chance(30) => format!("FMA {name}, {name}, {}, {other}", if ty.is_float() { "0.5" } else { "3" }),
            _ => format!("{} {name}, {name}, {other}", self.pick(&["ADD", "ADD", "SUB", "MAX"])),
        };
        self.emit(line);
        self.registers[position].used = false;
    }

    /// Makes an `i64` that is linear in the loop indices, sometimes by way of a type in which it wraps.
    pub(super) fn linear(&mut self) -> String {
        let Some(counter) = self.pick_recent(&self.counters.clone()).filter(|_| !self.whole) else {
            return self.register(Type::I64);
        };
        let ty = if self.chance(60) { Type::I64 } else { self.type_where(Type::is_integer) };
        let index = if ty == Type::I64 { counter.name } else { self.define("CVT", ty, &counter.name) };
        let (scale, offset) = (self.pick(&[1, 1, 1, 2, 3, 127]), self.operand(ty));
        let value = match self.rng.u32(0..4) {
            0 => self.define("SUB", ty, &format!("{offset}, {index}")),
            1 => self.define("ADD", ty, &format!("{index}, {scale}")),
            _ => self.define("FMA", ty, &format!("{index}, {scale}, {offset}")),
        };
        if ty == Type::I64 { value } else { self.define("CVT", Type::I64, &value) }
    }

    pub(super) fn operator(&mut self, ty: Type) -> RedOp {
        if ty != Type::Bool && self.chance(40) {
            return RedOp::Add;
        }
        self.pick(&RedOp::ALL.into_iter().filter(|op| op.op().info().types.contains(ty)).collect::<Vec<_>>())
    }

    /// Declares a register for `RED`s.
    pub(super) fn accumulator(&mut self) {
        let ty = self.type_where(|ty| !ty.is_half());
        let (op, start) = (self.operator(ty), self.tame(ty));
        self.define("MOV", ty, &super::data::literal(start));
        self.registers.last_mut().unwrap().folds = Some(op);
    }

    /// A value for a `RED`. A product of arbitrary values would soon be zero or infinite, whatever its order.
    pub(super) fn contribution(&mut self, op: RedOp, ty: Type) -> String {
        let value = self.operand(ty);
        match op {
            RedOp::Mul if ty.is_float() => self.temporary("FMA", ty, &format!("{value}, 0.0001, 1")),
            RedOp::Mul => self.temporary("OR", ty, &format!("{value}, 1")),
            _ => value,
        }
    }

    pub(super) fn reduce(&mut self) {
        let targets: Vec<Register> = self.registers.iter().filter(|r| r.folds.is_some()).cloned().collect();
        let Some(Register { name, ty, folds: Some(op), level, .. }) = self.pick_recent(&targets) else { return };
        let op = if level == self.level() { self.operator(ty) } else { op };
        let value = self.contribution(op, ty);
        self.emit(format!("RED.{} {name}, {value}", op.op().info().mnemonic));
        self.registers.iter_mut().filter(|register| register.name == name).for_each(|register| register.used = false);
    }

    /// Stores the registers from `first` on that nothing has read, so that a wrong value cannot hide.
    pub(super) fn observe(&mut self, first: usize) {
        for position in first..self.registers.len() {
            if !self.registers[position].used {
                let value = self.read(position);
                self.store_fresh(self.registers[position].ty, &value);
            }
        }
    }
}
