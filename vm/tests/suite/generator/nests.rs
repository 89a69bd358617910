//! Loop nests as people write them for a C compiler: plain loops with recurrences, overlapping accesses, borders, and
//! subscripts that may fail. They are what the loop optimiser rewrites.

use crate::case::Case;
use crate::values::{Values, awkward};
use fastrand::Rng;
use lanevm_isa::{Scalar, Type};

/// Each axis is this much longer than the loops over it, so that a subscript may add a little.
const MARGIN: usize = 2;

#[derive(Clone)]
struct Counter {
    name: String,
    /// The position of the size that it stays below.
    size: usize,
}

struct Buffer {
    name: String,
    axes: Vec<usize>,
    writable: bool,
}

struct Nests {
    rng: Rng,
    ty: Type,
    /// Each one's name and value.
    sizes: [(String, usize); 4],
    head: Vec<String>,
    body: Vec<String>,
    inputs: Vec<(String, Values)>,
    buffers: Vec<Buffer>,
    counters: Vec<Counter>,
    /// The registers that statements here may carry from one iteration to the next.
    carried: Vec<String>,
    /// The percentage of subscripts that may leave their axis.
    recklessness: u32,
    /// The percentage of loads that read a buffer which is written too.
    overlap: u32,
}

pub fn nests(seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ 1);
    let mut length = |most: usize| if rng.u32(0..6) == 0 { rng.usize(0..5) } else { rng.usize(most / 4..most) };
    let mut lengths = [length(300), length(24), length(9)];
    rng.shuffle(&mut lengths);
    let (fixed, size) = (rng.usize(2..6), |name: &str, value| (name.to_string(), value));
    let mut this = Nests {
        ty: rng
            .choice([Type::F32, Type::F32, Type::F64, Type::I32, Type::I32, Type::I64, Type::I16, Type::U8])
            .unwrap(),
        sizes: [size("n", lengths[0]), size("m", lengths[1]), size("k", lengths[2]), size(&fixed.to_string(), fixed)],
        head: vec![format!(".program nests{seed}\n.in shape u8[n, m, k]\n.param shift i64 = 1")],
        body: Vec::new(),
        inputs: vec![
            ("shape".into(), Values { ty: Type::U8, shape: lengths.into(), bits: vec![0; lengths.iter().product()] }),
            ("shift".into(), Values::scalar(Scalar::from_i64(Type::I64, rng.i64(0..=2)))),
        ],
        buffers: Vec::new(),
        counters: Vec::new(),
        carried: Vec::new(),
        recklessness: rng.choice([0, 0, 0, 12]).unwrap(),
        overlap: rng.choice([0, 25, 60]).unwrap(),
        rng,
    };
    for _ in 0..this.rng.usize(1..=2) {
        match this.rng.u32(0..12) {
            0 => this.product(),
            1 => this.passes(),
            2 => this.rows(),
            _ => {
                let depth = this.rng.usize(1..=3);
                this.nest(depth);
            }
        }
    }
    let Nests { head, body, inputs, .. } = this;
    Case { name: format!("nests {seed}"), text: [head, body].concat().join("\n"), inputs }
}

impl Nests {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(0..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// Adds a statement, in which `#` stands for a new register. Returns that.
    fn emit(&mut self, line: impl AsRef<str>) -> String {
        let name = format!("r{}", self.body.len());
        self.body.push("  ".repeat(self.counters.len()) + &line.as_ref().replace('#', &name));
        name
    }

    fn open(&mut self, size: usize, parallel: bool, range: &str) -> String {
        let range = range.replace('N', &self.sizes[size].0);
        let name = self.emit(format!("LOOP{} #, {range}", if parallel { ".PAR" } else { "" }));
        self.counters.push(Counter { name: name.clone(), size });
        name
    }

    fn close(&mut self) {
        self.counters.pop();
        self.emit("END");
    }

    /// A new buffer over these sizes.
    fn declare(&mut self, directive: &str, ty: Type, axes: &[usize], margin: usize) -> String {
        let name = format!("b{}", self.head.len());
        let extents: Vec<String> = axes.iter().map(|&axis| format!("{}+{margin}", self.sizes[axis].0)).collect();
        self.head.push(format!("{directive} {name} {ty}[{}]", extents.join(", ").replace("+0", "")));
        let shape: Vec<usize> = axes.iter().map(|&axis| self.sizes[axis].1 + margin).collect();
        let (awkward, is_awkward) = (awkward(ty), self.chance(15));
        let element = |_| match ty.limits() {
            _ if is_awkward && self.chance(5) => self.pick(&awkward),
            Some(_) => Scalar::from_i64(ty, self.rng.i64(0..20)),
            None if is_awkward => Scalar::from_f64(ty, self.rng.i64(-2..3) as f64),
            None => Scalar::from_f64(ty, self.rng.f64() * 2.0 - 1.0),
        };
        let values = Values::new(ty, &shape, (0..shape.iter().product()).map(element));
        self.inputs.extend((directive != ".out").then(|| (name.clone(), values)));
        name
    }

    /// An element that moves with some of the open loops.
    fn element(&mut self, writable: bool) -> String {
        let mut along = self.counters.clone();
        if along.len() > 1 && self.chance(45) {
            along.remove(self.rng.usize(..along.len()));
        } else if self.chance(5) {
            along.clear();
        }
        if self.chance(15) {
            along.reverse();
        }
        let axes: Vec<usize> = along.iter().map(|counter| counter.size).collect();
        let known = self
            .buffers
            .iter()
            .rev()
            .find(|own| own.axes == axes && own.writable == writable)
            .map(|own| own.name.clone());
        let name = known.filter(|_| self.chance(80)).unwrap_or_else(|| {
            let directive = if writable { self.pick(&[".inout", ".inout", ".out"]) } else { ".in" };
            let name = self.declare(directive, self.ty, &axes, MARGIN);
            self.buffers.push(Buffer { name: name.clone(), axes, writable });
            name
        });
        let subscripts: Vec<String> = along.iter().map(|counter| self.subscript(counter, writable)).collect();
        format!("{name}[{}]", subscripts.join(", "))
    }

    fn subscript(&mut self, Counter { name, size }: &Counter, is_written: bool) -> String {
        let length = self.sizes[*size].0.clone();
        if self.chance(self.recklessness) {
            return self.pick(&["I-1", "I+3", "2*I", "I+shift+1", "I-shift"]).replace('I', name);
        }
        match self.rng.u32(0..if is_written { 21 } else { 25 }) {
            0..11 => format!("{name}+1"),
            11..15 => name.clone(),
            15..17 => format!("{name}+2"),
            17 => format!("{name}+shift"),
            18 => format!("{length}-{name}"),
            19 => {
                let table = self.declare(".in", Type::I32, &[*size], 0);
                let loaded = self.emit(format!("LDG #, {table}[{name}]"));
                if self.recklessness > 0 { loaded } else { self.emit(format!("AND #, {loaded}, 1")) }
            }
            _ => self.border(name, &length),
        }
    }

    /// A neighbour of `index` that is clamped, wrapped or mirrored into `0..=length`.
    fn border(&mut self, index: &str, length: &str) -> String {
        let inner = self.counters.last().unwrap().name.clone();
        let (op, by) = (self.pick(&["ADD", "SUB"]), self.pick(&["1", "2", "shift", &inner]).to_string());
        let moved = self.emit(format!("{op} #, {index}, {by}"));
        match self.rng.u32(0..4) {
            0 => {
                let lifted = if op == "SUB" { self.emit(format!("ADD #, {moved}, {length}")) } else { moved };
                self.emit(format!("REM #, {lifted}, {length}"))
            }
            1 => {
                let mirrored = self.emit(format!("ABS #, {moved}"));
                self.emit(format!("MIN #, {length}, {mirrored}"))
            }
            _ => {
                let raised = self.emit(format!("MAX #, {moved}, 0"));
                self.emit(format!("MIN #, {raised}, {length}"))
            }
        }
    }

    fn load(&mut self) -> String {
        let overlaps = self.chance(self.overlap);
        let element = self.element(overlaps);
        self.emit(format!("LDG #, {element}"))
    }

    fn operator(&mut self) -> &'static str {
        self.pick(&["ADD", "ADD", "ADD", "SUB", "MUL", "MIN", "MAX"])
    }

    fn value(&mut self) -> String {
        let mut value = self.load();
        for _ in 0..self.rng.usize(0..3) {
            let (op, other) = (self.operator(), self.load());
            value = self.emit(format!("{op} #, {value}, {other}"));
        }
        if self.chance(12) {
            self.emit(format!("{} #, {value}", if self.ty.is_float() { "TANH" } else { "POPCNT" }))
        } else {
            value
        }
    }

    fn store(&mut self, value: &str) {
        let element = self.element(true);
        self.emit(format!("STG {element}, {value}"));
    }

    /// A test of data, or of how near an end of a loop is.
    fn condition(&mut self) -> String {
        let op = self.pick(&["LT", "LE", "GT", "GE", "EQ", "NE"]);
        if self.chance(50) {
            let [a, b] = [self.load(), self.load()];
            return self.emit(format!("SET.{op} #, {a}, {b}"));
        }
        let Counter { name, size } = self.pick(&self.counters.clone());
        let (by, length) = (self.pick(&["0", "1", "2", "shift"]), self.sizes[size].0.clone());
        let limit = if self.chance(50) { by.into() } else { self.emit(format!("SUB.i64 #, {length}, {by}")) };
        let test = self.emit(format!("SET.{op} #, {name}, {limit}"));
        if self.chance(70) {
            return test;
        }
        let (other, op) = (self.condition(), self.pick(&["AND", "OR"]));
        self.emit(format!("{op} #, {test}, {other}"))
    }

    fn statement(&mut self) {
        let carried = self.rng.choice(&self.carried).cloned();
        match (self.rng.u32(0..20), carried) {
            (0..6, Some(total)) => {
                let (op, value) = (self.operator(), self.value());
                let folds = op != "SUB" && self.chance(30);
                self.emit(if folds {
                    format!("RED.{op} {total}, {value}")
                } else {
                    format!("{op} {total}, {total}, {value}")
                });
                if self.chance(25) {
                    self.store(&total);
                }
            }
            (0..11, _) => {
                let value = self.value();
                self.store(&value);
            }
            (11..16, _) => {
                let (op, value, element) = (self.operator(), self.value(), self.element(true));
                if op != "SUB" && self.chance(30) {
                    self.emit(format!("RED.{op} {element}, {value}"));
                } else {
                    let old = self.emit(format!("LDG #, {element}"));
                    self.emit(format!("{op} {old}, {old}, {value}"));
                    self.emit(format!("STG {element}, {old}"));
                }
            }
            _ => {
                let condition = self.condition();
                self.emit(format!("IF {condition}"));
                self.statement();
                if self.chance(30) {
                    self.emit("ELSE");
                    self.statement();
                }
                self.emit("END");
            }
        }
    }

    /// A loop with `depth - 1` more inside it, and what it carries.
    fn nest(&mut self, depth: usize) {
        let (outer, parallel) = (self.carried.clone(), self.chance(15));
        let total = (!parallel && self.chance(45)).then(|| self.emit(format!("MOV.{} #, 1", self.ty)));
        self.carried.extend(total.clone());
        self.carried.retain(|_| !parallel);
        let free: Vec<usize> = [0, 0, 1, 1, 2, 2, 3]
            .into_iter()
            .filter(|&size| self.counters.iter().all(|own| own.size != size))
            .collect();
        let (size, range) = (self.pick(&free), self.pick(&["N", "N", "N", "N", "N", "1, N", "0, N, 2", "shift, N"]));
        match (self.rng.u32(0..14), self.counters.last().cloned()) {
            (0, _) if !parallel && depth == 1 => self.search(size),
            (1, _) if !parallel && depth == 1 => self.cursor(size),
            (choice, around) => {
                match around.filter(|around| choice == 2 && self.sizes[around.size].1 < 30) {
                    Some(Counter { name, size }) => {
                        let range = self.pick(&["I", "I+1, N"]).replace('I', &name);
                        self.open(size, parallel, &range)
                    }
                    None => self.open(size, parallel, range),
                };
                (0..self.pick(if depth > 1 { &[0, 0, 0, 1] } else { &[1, 1, 1, 2] })).for_each(|_| self.statement());
                if depth > 1 {
                    self.nest(depth - 1);
                }
                if self.chance(6) {
                    let condition = self.condition();
                    self.emit(if parallel || self.recklessness > 0 {
                        format!("ASSERT {condition}, \"unlucky\"")
                    } else {
                        format!("BREAK {condition}")
                    });
                }
                self.close();
            }
        }
        total.inspect(|total| self.store(total));
        self.carried = outer;
    }

    /// Finds the best value, and where it is.
    fn search(&mut self, size: usize) {
        let (best, place) = (self.emit(format!("MOV.{} #, 1", self.ty)), self.emit("MOV.i64 #, -1"));
        let index = self.open(size, false, "N");
        let (value, op) = (self.value(), self.pick(&["LT", "LE", "GT", "GE"]));
        let better = self.emit(format!("SET.{op} #, {value}, {best}"));
        let forms = ["IF P\nMOV B, V\nMOV A, X\nEND", "SEL B, P, V, B\nSEL A, P, X, A", "SEL B, P, V, B"];
        let words = [(" P", better), (" V", value), (" B", best.clone()), (" A", place.clone()), (" X", index)];
        let form = words
            .iter()
            .fold(self.pick(&forms).to_string(), |form, (word, reg)| form.replace(word, &format!(" {reg}")));
        self.emit(form);
        self.close();
        let place = self.emit(format!("CVT.{} #, {place}", self.ty));
        [best, place].iter().for_each(|value| self.store(value));
    }

    /// Stores through a subscript that the loop counts up itself, or copies from a distance that the data gives.
    fn cursor(&mut self, size: usize) {
        let (buffer, cursor) = (self.declare(".inout", self.ty, &[size], 20), self.emit("MOV.i64 #, 0"));
        if self.chance(50) {
            let table = self.declare(".in", Type::I32, &[3], 0);
            let distance = self.emit(format!("LDG #, {table}[0]"));
            let index = self.open(size, false, "N");
            let value = self.emit(format!("LDG #, {buffer}[{index}+20-{distance}]"));
            self.emit(format!("STG {buffer}[{index}+20], {value}"));
        } else {
            self.open(size, false, "N");
            let (value, by) = (self.value(), if self.recklessness > 0 { "shift" } else { "1" });
            self.emit(format!("STG {buffer}[{cursor}], {value}"));
            self.emit(format!("ADD {cursor}, {cursor}, {by}"));
        }
        self.close();
        let end = self.emit(format!("CVT.{} #, {cursor}", self.ty));
        self.store(&end);
    }

    /// A product of matrices, with its loops in any order.
    fn product(&mut self) {
        let mut order = [0, 1, 2];
        self.rng.shuffle(&mut order);
        let mut indices = [const { String::new() }; 3];
        order.into_iter().for_each(|size| indices[size] = self.open(size, false, "N"));
        let [a, b, c] = [(".in", [0, 2]), (".in", [2, 1]), (".inout", [0, 1])].map(|(directive, mut axes)| {
            if self.chance(20) {
                axes.reverse();
            }
            format!("{}[{}, {}]", self.declare(directive, self.ty, &axes, 0), indices[axes[0]], indices[axes[1]])
        });
        let loaded = [&a, &b, &c].map(|element| self.emit(format!("LDG #, {element}")));
        let sum = self.emit(format!("FMA #, {}", loaded.join(", ")));
        self.emit(format!("STG {c}, {sum}"));
        (0..3).for_each(|_| self.close());
    }

    /// Loops over one range, one after the other.
    fn passes(&mut self) {
        let (size, parallel) = (self.rng.usize(0..3), self.chance(60));
        for _ in 0..self.rng.usize(2..=3) {
            self.open(size, parallel, "N");
            self.statement();
            self.close();
        }
    }

    /// Walks whole rows, and scales each column.
    fn rows(&mut self) {
        let axes = [self.rng.usize(0..2), self.rng.usize(2..4)];
        let (table, scales) = (self.declare(".inout", self.ty, &axes, 0), self.declare(".in", self.ty, &axes[1..], 0));
        let parallel = self.chance(50);
        let [row, column] = axes.map(|size| self.open(size, parallel, "N"));
        let value = self.emit(format!("LDG #, {table}[{row}, {column}]"));
        let scale = if self.chance(70) { self.emit(format!("LDG #, {scales}[{column}]")) } else { "3".into() };
        self.emit(format!("MUL {value}, {value}, {scale}"));
        self.emit(format!("STG {table}[{row}, {column}], {value}"));
        (0..2).for_each(|_| self.close());
    }
}
