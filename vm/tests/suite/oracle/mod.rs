//! The judge of every engine: it runs a program in order, one element at a time, with no analysis.

mod buffers;
mod numbers;

use crate::placement::Placement;
use crate::values::Values;
use buffers::Place;
use lanevm::ErrorKind;
use lanevm_isa::{BufferKind, Draft, Index, Loop, Operand, Program, RedOp, Reg, RegisterKind, Scalar};
use lanevm_isa::{Size, SizeOp, Stmt, StmtKind, Target, Type, walk};

/// The statements and elements after which a run is given up.
const BUDGET: u64 = if cfg!(fuzzing) { 1_000_000 } else { 40_000_000 };

/// How a launch fails.
#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: ErrorKind,
    pub line: Option<u32>,
    /// Words that the message holds.
    pub cause: String,
}

pub struct Verdict {
    /// The declared shape of each `.out` buffer, unless the launch is refused.
    pub shapes: Vec<(String, Vec<usize>)>,
    /// The `.inout` and `.out` buffers.
    pub result: Result<Vec<(String, Values)>, Failure>,
}

enum Exit {
    /// Leaves this many loops.
    Break(u8),
    /// Ends the iteration of the loop that is this many out.
    Continue(u8),
    Failed(Failure),
    OverBudget,
}

fn refuse<T>(cause: &str) -> Result<T, Exit> {
    Err(Exit::Failed(Failure { kind: ErrorKind::Shape, line: None, cause: cause.into() }))
}

fn fail<T>(kind: ErrorKind, stmt: &Stmt, cause: String) -> Result<T, Exit> {
    Err(Exit::Failed(Failure { kind, line: Some(stmt.line), cause }))
}

/// What the launch must give. `None` if finding out takes too long.
pub fn judge(code: &Program, inputs: &[(String, Values)]) -> Option<Verdict> {
    let mut machine = Machine::new(code);
    let bound = machine.bind_registers(inputs).and_then(|()| machine.bind_buffers(inputs));
    let buffers = machine.places.iter().zip(&code.buffers);
    let outputs = buffers.filter(|(_, buffer)| bound.is_ok() && buffer.kind == BufferKind::Out);
    let shapes = outputs.map(|(place, buffer)| (buffer.name.clone(), place.shape.clone())).collect();
    let result = match bound.and_then(|()| machine.block(&code.body)) {
        Ok(()) => Ok(machine.results()),
        Err(Exit::Failed(failure)) => Err(failure),
        Err(Exit::OverBudget) => return None,
        Err(Exit::Break(_) | Exit::Continue(_)) => unreachable!("a jump stands inside its loops"),
    };
    Some(Verdict { shapes, result })
}

/// The registers as a launch that is not refused finds them.
pub fn launch_registers(code: &Draft, inputs: &[(String, Values)]) -> Vec<Scalar> {
    let mut machine = Machine::new(code);
    assert!(machine.bind_registers(inputs).is_ok(), "the launch is refused");
    machine.registers
}

fn find<'a>(inputs: &'a [(String, Values)], name: &str) -> Option<&'a Values> {
    inputs.iter().find(|input| input.0 == name).map(|input| &input.1)
}

struct Machine<'a> {
    code: &'a Draft,
    registers: Vec<Scalar>,
    /// By buffer.
    places: Vec<Place>,
    /// By buffer; empty for a view.
    memory: Vec<Vec<u64>>,
    steps: u64,
}

impl Machine<'_> {
    fn new(code: &Draft) -> Machine<'_> {
        let registers = code.registers.iter().map(|register| Scalar::from_bits(register.ty, 0)).collect();
        Machine { code, registers, places: Vec::new(), memory: Vec::new(), steps: 0 }
    }

    fn spend(&mut self, steps: u64) -> Result<(), Exit> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > BUDGET { Err(Exit::OverBudget) } else { Ok(()) }
    }

    fn bind_registers(&mut self, inputs: &[(String, Values)]) -> Result<(), Exit> {
        let code = self.code;
        for (reg, register) in (0..).map(Reg).zip(&code.registers) {
            let bits = match &register.kind {
                RegisterKind::Param(default) => {
                    find(inputs, &register.name).map_or_else(|| default.unwrap().bits(), |given| given.bits[0])
                }
                RegisterKind::Seed => find(inputs, &register.name).unwrap().bits[0],
                RegisterKind::Dimension => {
                    let mut extents = code.buffers.iter().filter_map(|buffer| {
                        Some(
                            find(inputs, &buffer.name)?.shape
                                [buffer.shape.iter().position(|size| *size == Size::Reg(reg))?],
                        )
                    });
                    extents.next().unwrap() as u64
                }
                RegisterKind::Stride => {
                    let mut strides = code.buffers.iter().filter_map(|buffer| {
                        let axis = buffer.strides.as_ref()?.iter().position(|size| *size == Size::Reg(reg))?;
                        Some(Placement::of(&buffer.name, &find(inputs, &buffer.name)?.shape).strides[axis])
                    });
                    strides.next().unwrap() as u64
                }
                RegisterKind::Size(size) => self.size(size)? as u64,
                _ => 0,
            };
            self.set(reg, Scalar::from_bits(register.ty, bits));
        }
        Ok(())
    }

    fn size(&self, size: &Size) -> Result<i64, Exit> {
        let exact = match size {
            Size::Literal(value) => i128::from(*value),
            Size::Reg(reg) => self.get(*reg).to_i128(),
            Size::Binary(op, sides) => {
                let (a, b) = (i128::from(self.size(&sides[0])?), i128::from(self.size(&sides[1])?));
                match op {
                    SizeOp::Add => a + b,
                    SizeOp::Sub => a - b,
                    SizeOp::Mul => a * b,
                    SizeOp::Div if b == 0 => return refuse("divides by zero"),
                    SizeOp::Div => a / b - i128::from(a % b != 0 && (a < 0) != (b < 0)),
                    SizeOp::Min => a.min(b),
                    SizeOp::Max => a.max(b),
                }
            }
        };
        i64::try_from(exact).or_else(|_| refuse("overflows"))
    }

    fn get(&self, reg: Reg) -> Scalar {
        self.registers[reg.0 as usize]
    }

    fn set(&mut self, reg: Reg, value: Scalar) {
        self.registers[reg.0 as usize] = value;
    }

    fn value(&self, operand: Operand) -> Scalar {
        match operand {
            Operand::Reg(reg) => self.get(reg),
            Operand::Literal(value) => value,
        }
    }

    fn index(&self, index: &Index) -> i64 {
        let mut sum = i128::from(index.constant);
        for term in &index.terms {
            let factor = term.factor.map_or(1, |factor| self.get(factor).to_i128());
            sum = sum.wrapping_add((i128::from(term.scale) * factor).wrapping_mul(self.get(term.reg).to_i128()));
        }
        sum as i64
    }

    fn block(&mut self, block: &[Stmt]) -> Result<(), Exit> {
        self.spend(block.len() as u64 + 1)?;
        block.iter().try_for_each(|stmt| self.statement(stmt))
    }

    fn statement(&mut self, stmt: &Stmt) -> Result<(), Exit> {
        let code = self.code;
        match &stmt.kind {
            StmtKind::Compute { op, dst, sources } => {
                let mut values = [self.value(sources[0]); 3];
                (1..sources.len()).for_each(|position| values[position] = self.value(sources[position]));
                self.set(*dst, numbers::compute(*op, code[*dst].ty, &values[..sources.len()]));
            }
            StmtKind::Load { dst, from } => {
                let bits = *self.element(stmt, from)?;
                self.set(*dst, Scalar::from_bits(code[*dst].ty, bits));
            }
            StmtKind::Store { to, value } => *self.element(stmt, to)? = self.value(*value).bits(),
            StmtKind::Reduce { op, target: Target::Reg(reg), value } => {
                self.set(*reg, numbers::combine(*op, self.get(*reg), self.value(*value)));
            }
            StmtKind::Reduce { op, target: Target::Element(access), value } => {
                let value = self.value(*value);
                let element = self.element(stmt, access)?;
                *element = numbers::combine(*op, Scalar::from_bits(value.ty(), *element), value).bits();
            }
            StmtKind::Trim { buf, len } => self.trim(stmt, *buf, self.index(len))?,
            StmtKind::Loop(looped) => self.looped(looped)?,
            StmtKind::If { condition, then, otherwise } => {
                self.block(if self.value(*condition).bits() == 1 { then } else { otherwise })?;
            }
            StmtKind::While { condition, body } => while self.value(*condition).bits() == 1 && self.iteration(body)? {},
            StmtKind::Break { condition, loops } if self.value(*condition).bits() == 1 => {
                return Err(Exit::Break(*loops));
            }
            StmtKind::Continue { condition, loops } if self.value(*condition).bits() == 1 => {
                return Err(Exit::Continue(*loops));
            }
            StmtKind::Assert { condition, message } if self.value(*condition).bits() == 0 => {
                return fail(ErrorKind::Assertion, stmt, format!("assertion failed: {message}"));
            }
            StmtKind::Break { .. } | StmtKind::Continue { .. } | StmtKind::Assert { .. } => {}
            StmtKind::Subscript { dst, sources, what } => {
                let [index, size] = sources.map(|source| self.value(source).to_i128());
                if !(-size..size).contains(&index) {
                    let cause = format!("index {index} is out of range for {what}, whose size is {size}");
                    return fail(ErrorKind::OutOfRange, stmt, cause);
                }
                self.set(*dst, Scalar::from_bits(Type::I64, index.rem_euclid(size) as u64));
            }
            StmtKind::Declare(buf) => self.declare(stmt, *buf)?,
        }
        Ok(())
    }

    /// Runs the body of a loop once. Returns whether the loop goes on.
    fn iteration(&mut self, body: &[Stmt]) -> Result<bool, Exit> {
        match self.block(body) {
            Ok(()) | Err(Exit::Continue(1)) => Ok(true),
            Err(Exit::Break(1)) => Ok(false),
            Err(Exit::Break(loops)) => Err(Exit::Break(loops - 1)),
            Err(Exit::Continue(loops)) => Err(Exit::Continue(loops - 1)),
            Err(other) => Err(other),
        }
    }

    fn looped(&mut self, looped: &Loop) -> Result<(), Exit> {
        // Each register from outside that a `LOOP.PAR` folds into, with its value before and each iteration's value.
        let mut folds: Vec<(Reg, RedOp, Scalar, Vec<Scalar>)> = Vec::new();
        walk(if looped.parallel { &looped.body } else { &[] }, &mut |stmt| {
            if let StmtKind::Reduce { op, target: Target::Reg(reg), .. } = stmt.kind
                && reg < looped.index
                && folds.iter().all(|fold| fold.0 != reg)
            {
                folds.push((reg, op, self.get(reg), Vec::new()));
            }
        });
        let step = looped.step.wrapping_mul(looped.step_factor.map_or(1, |factor| self.get(factor).to_i128() as i64));
        let [lo, hi, step] = [self.index(&looped.lo), self.index(&looped.hi), step].map(i128::from);
        for index in (0..).map(|number| lo + number * step).take_while(|index| (hi - index) * step.signum() > 0) {
            self.set(looped.index, Scalar::from_bits(Type::I64, index as u64));
            folds.iter().for_each(|(reg, op, before, _)| self.set(*reg, numbers::identity(*op, before.ty())));
            if !self.iteration(&looped.body)? {
                break;
            }
            folds.iter_mut().for_each(|(reg, _, _, iterations)| iterations.push(self.get(*reg)));
        }
        for (reg, op, before, iterations) in folds {
            self.set(reg, numbers::combine(op, before, numbers::fold(op, before.ty(), &iterations)));
        }
        Ok(())
    }
}
