//! Makes a random program and its inputs from a seed.
//!
//! The generator picks the launch's sizes first, and declares each buffer when an access wants one. So it knows which
//! subscripts are in range and which loops conflict, and can be wrong about either on purpose.

mod control;
mod data;
mod idioms;
mod memory;
mod nests;
mod pixels;
mod puzzle;
mod registers;
mod respell;

pub use nests::nests;
pub use pixels::pixels;
pub use puzzle::puzzle;
pub use respell::{respell, with_indices};

use crate::case::Case;
use crate::values::Values;
use fastrand::Rng;
use lanevm_isa::{RedOp, Scalar, Type};

/// A size, with its value in this launch.
#[derive(Clone, PartialEq)]
struct Extent {
    /// A literal or an `i64` register.
    name: String,
    /// As a shape may spell it.
    expression: String,
    value: i64,
}

impl Extent {
    fn literal(value: i64) -> Extent {
        Extent { name: value.to_string(), expression: value.to_string(), value }
    }
}

/// The index of an open loop, which stays within `0..bound`.
#[derive(Clone)]
struct Counter {
    name: String,
    bound: Extent,
    parallel: bool,
    /// The line at which the loop opens.
    start: usize,
}

#[derive(Clone)]
struct Register {
    name: String,
    ty: Type,
    /// The number of `LOOP.PAR`s around its declaration.
    level: usize,
    writable: bool,
    /// Set if deeper `LOOP.PAR`s fold into it, and so may not read it.
    folds: Option<RedOp>,
    used: bool,
}

#[derive(Clone)]
struct Buffer {
    name: String,
    ty: Type,
    shape: Vec<Extent>,
    writable: bool,
    /// The position of the buffer that owns the memory.
    root: usize,
    /// The number of `LOOP.PAR`s around the root's declaration.
    level: usize,
    /// The depth of the block that it lasts for; `None` once that has ended.
    scope: Option<usize>,
    /// The last line that wrote to the memory. Only a root's counts.
    written: usize,
}

struct Generator {
    rng: Rng,
    head: Vec<String>,
    body: Vec<String>,
    inputs: Vec<(String, Values)>,
    names: usize,
    /// The types that this program mostly uses.
    palette: Vec<Type>,
    dimensions: Vec<Extent>,
    registers: Vec<Register>,
    buffers: Vec<Buffer>,
    counters: Vec<Counter>,
    depth: usize,
    /// The most times that a statement may run.
    max_runs: i64,
    /// How many more statements the program may grow by.
    fuel: i32,
    /// The percentage of accesses that may go out of range.
    recklessness: u32,
    /// While set, each subscript is a bare loop index and no index is an operand, so that the nest can collapse.
    whole: bool,
}

pub fn generate(seed: u64) -> Case {
    let mut generator = Generator {
        rng: Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15)),
        head: vec![format!(".program seed{seed}")],
        body: Vec::new(),
        inputs: Vec::new(),
        names: 0,
        palette: Vec::new(),
        dimensions: Vec::new(),
        registers: Vec::new(),
        buffers: Vec::new(),
        counters: Vec::new(),
        depth: 0,
        max_runs: 0,
        fuel: 0,
        recklessness: 0,
        whole: false,
    };
    generator.program();
    let Generator { head, body, inputs, .. } = generator;
    Case { name: format!("seed {seed}"), text: [head, body].concat().join("\n"), inputs }
}

pub fn respelled(seed: u64) -> Case {
    respell(generate(seed), seed)
}

pub fn respelled_nests(seed: u64) -> Case {
    respell(nests(seed), seed)
}

impl Generator {
    fn program(&mut self) {
        for _ in 0..self.rng.usize(1..=3) {
            let ty =
                if self.chance(35) { self.pick(&[Type::F32, Type::F32, Type::F64]) } else { self.pick(&Type::ALL) };
            self.palette.push(ty);
        }
        let (longest, max_runs) = match self.rng.u32(0..100) {
            0..3 => (self.rng.i64(0..2), 500),
            3..48 => (self.rng.i64(2..40), 2_000),
            48..58 => (self.pick(&[16, 32, 64, 128, 256, 512]) + self.rng.i64(-1..=1), 3_000),
            58..74 => (self.rng.i64(40..1_700), 4_000),
            74..84 => (self.rng.i64(60..300), 25_000),
            84..96 => (self.rng.i64(8_190..12_000), 25_000),
            _ => (self.rng.i64(50_000..70_000), 70_000),
        };
        self.max_runs = max_runs;
        let room = (max_runs / longest.max(1)).clamp(2, 300);
        let lengths = [longest, self.rng.i64(room / 2..=room).min(longest + 9), self.rng.i64(0..8)];
        ["n", "m", "k"].into_iter().zip(lengths).for_each(|(name, length)| self.dimension(name, length));
        self.recklessness = if self.chance(32) { self.pick(&[15, 30, 60]) } else { 0 };
        self.fuel = self.pick(&[10, 20, 30, 45, 70]);
        while self.fuel > 0 {
            for _ in 0..self.rng.usize(0..3) {
                self.simple_statement();
            }
            match self.rng.u32(0..100) {
                0..62 => self.looped(true),
                62..69 => self.looped(false),
                69..72 => self.branch(),
                72..82 => self.collapsible_nest(),
                82..85 => self.histogram(),
                _ => self.idiom(),
            }
        }
        self.observe(0);
    }

    /// Declares a size that the launch gives: the length of an input, or a parameter.
    fn dimension(&mut self, name: &str, value: i64) {
        let extent = Extent { name: name.into(), expression: name.into(), value };
        if self.chance(70) {
            let ty = self.any_type();
            self.input(ty, vec![extent.clone()], false);
        } else {
            let ty = self.integer_type_holding(value);
            let param = self.param(Scalar::from_i64(ty, value));
            self.head.push(format!(".size {name} = {param}"));
        }
        self.declare(name, Type::I64, false);
        self.dimensions.push(extent);
    }

    /// Names a size expression.
    fn size(&mut self, expression: String, value: i64) -> Extent {
        let name = self.name("s");
        self.head.push(format!(".size {name} = {expression}"));
        let expression = if self.chance(50) { name.clone() } else { expression };
        Extent { name, expression, value }
    }

    /// `scale * extent + offset`, neither of which is negative.
    fn stretched(&mut self, extent: &Extent, scale: i64, offset: i64) -> Extent {
        let value = scale * extent.value + offset;
        match extent.name.parse::<i64>() {
            Ok(_) => Extent::literal(value),
            Err(_) => self.size(format!("{scale}*{} + {offset}", extent.name), value),
        }
    }

    /// A new parameter. It may have a default, which the launch may override.
    fn param(&mut self, value: Scalar) -> String {
        let (name, ty) = (self.name("p"), value.ty());
        let default = match self.rng.u32(0..4) {
            0 => Some(value),
            1 => Some(Scalar::from_i64(ty, self.rng.i64(0..3))),
            _ => None,
        };
        let suffix = default.map_or(String::new(), |default| format!(" = {}", data::literal(default)));
        self.head.push(format!(".param {name} {ty}{suffix}"));
        if default != Some(value) {
            self.inputs.push((name.clone(), Values::scalar(value)));
        }
        name
    }

    /// A new integer parameter that is not negative, as a size.
    fn param_extent(&mut self, value: i64) -> Extent {
        let ty = if self.chance(60) { Type::I64 } else { self.integer_type_holding(value) };
        let name = self.param(Scalar::from_i64(ty, value));
        if ty == Type::I64 { Extent { expression: name.clone(), name, value } } else { self.size(name, value) }
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn emit(&mut self, line: impl AsRef<str>) {
        self.fuel -= 1;
        self.body.push(format!("{}{}", "  ".repeat(self.depth), line.as_ref()));
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(0..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// One of `choices`, most likely a late one.
    fn pick_recent<T: Clone>(&mut self, choices: &[T]) -> Option<T> {
        let window = self.pick(&[1, 3, usize::MAX]).min(choices.len());
        (window > 0).then(|| self.pick(&choices[choices.len() - window..]))
    }

    fn any_type(&mut self) -> Type {
        if self.chance(88) { self.palette[self.rng.usize(..self.palette.len())] } else { self.pick(&Type::ALL) }
    }

    fn type_where(&mut self, suits: impl Fn(Type) -> bool) -> Type {
        std::iter::repeat_with(|| self.any_type()).find(|&ty| suits(ty)).unwrap()
    }

    fn integer_type_holding(&mut self, value: i64) -> Type {
        let holds = |ty: &Type| ty.is_integer() && ty.limits().is_some_and(|limits| limits.1 >= value.into());
        self.pick(&Type::ALL.into_iter().filter(holds).collect::<Vec<_>>())
    }

    /// The number of open `LOOP.PAR`s.
    fn level(&self) -> usize {
        self.counters.iter().filter(|counter| counter.parallel).count()
    }

    /// The most iterations that a loop opened here may have.
    fn room(&self) -> i64 {
        self.counters.iter().fold(self.max_runs, |room, counter| room / counter.bound.value.max(1)).max(1)
    }
}
