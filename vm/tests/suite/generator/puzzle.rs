//! Small programs that are all subscript arithmetic, each with many launches, to catch an analysis in a false proof.

use crate::case::Case;
use crate::values::{Values, awkward};
use fastrand::Rng;
use lanevm_isa::Type::{self, I8, I32, I64, U8, U32, U64};
use lanevm_isa::{Op, Scalar};

const LAUNCHES: usize = 24;

/// The instructions that the analyses reason about. Those listed twice are twice as likely.
const OPS: [Op; 24] = {
    use Op::*;
    [
        Add, Add, Sub, Sub, Mul, Fma, Neg, Div, Div, Rem, Rem, Min, Min, Max, Max, And, Or, Xor, Shl, Shr, Abs, Clz,
        Cvt, Cvt,
    ]
};

struct Puzzle {
    rng: Rng,
    text: String,
    registers: Vec<(String, Type)>,
}

impl Puzzle {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn integer_type(&mut self) -> Type {
        self.pick(&[I64, I64, I64, I64, I32, I8, U8, U32, U64])
    }

    fn line(&mut self, line: String) {
        self.text += &(line + "\n");
    }

    /// Any register, most likely one of the last.
    fn register(&mut self) -> (String, Type) {
        let window = self.pick(&[1, 2, 3, usize::MAX]).min(self.registers.len());
        self.registers[self.registers.len() - 1 - self.rng.usize(..window)].clone()
    }

    fn operand(&mut self, ty: Type) -> String {
        let same: Vec<String> = self.registers.iter().filter(|r| r.1 == ty).map(|r| r.0.clone()).collect();
        match self.rng.u32(0..20) {
            0 => self.pick(&awkward(ty)).to_i128().to_string(),
            1..10 if !same.is_empty() => self.pick(&same),
            _ => self.rng.i64(if ty.is_signed() { -2..8 } else { 0..8 }).to_string(),
        }
    }

    fn compute(&mut self) {
        let (op, (first, ty)) = (self.pick(&OPS), self.register());
        let mut sources = vec![first];
        sources.extend((1..op.info().form.arity()).map(|_| self.operand(ty)));
        if self.rng.u32(0..4) == 0 {
            sources.reverse();
        }
        let (name, ty) = (format!("t{}", self.registers.len()), if op == Op::Cvt { self.integer_type() } else { ty });
        self.line(format!("{}.{ty} {name}, {}", op.info().mnemonic, sources.join(", ")));
        self.registers.push((name, ty));
    }

    /// Changes a register that this iteration has computed, under a branch or in a loop.
    fn reassign(&mut self) {
        self.compute();
        let (name, ty) = self.registers.last().cloned().unwrap();
        let (op, other) = (self.pick(&["ADD", "SUB", "MIN"]), self.operand(ty));
        let opener = self.pick(&["SET.GT pN, i, 2\nIF pN", "LOOP kN, m", "LOOP kN, m\nLDG wN, x[N]\nRED.ADD sum, wN"]);
        self.line(format!("{}\n{op} {name}, {name}, {other}\nEND", opener.replace('N', &name)));
    }

    /// Bounds that give few iterations, whatever `wild` is.
    fn open_loop(&mut self, index: &str, parallel: bool, outer: &str) {
        let ranges = ["n", "n", "m", "0, n, 2", "1, n-1", "near, n", "-m, n, 3", "wild, wild+n", "4", "#", "#, #+m"];
        let outer = if self.text.contains("wild, wild+n") { "m" } else { outer };
        let range = self.pick(&ranges).replace('#', outer);
        self.line(format!("LOOP{} {index}, {range}", if parallel { ".PAR" } else { "" }));
        self.registers.push((index.into(), I64));
        (0..self.rng.u32(0..4)).for_each(|_| self.compute());
        if self.rng.u32(0..6) == 0 {
            self.reassign();
        }
    }

    fn subscript(&mut self) -> String {
        let (a, b, c) = (self.register().0, self.register().0, self.rng.u32(0..4));
        let shapes = ["A", "A", "A+C", "A-C", "A+near", "2*A+C", "A+B", "A-B+n", "m*i+A", "n*A+B", "near*A+C", "n-1-A"];
        self.pick(&shapes).replace('A', &a).replace('B', &b).replace('C', &c.to_string())
    }

    fn element(&mut self) -> String {
        match self.rng.u32(0..6) {
            0 => format!("part[{}]", self.subscript()),
            1 => format!("grid[{}, {}]", self.register().0, self.register().0),
            _ => format!("x[{}]", self.subscript()),
        }
    }
}

pub fn puzzle(seed: u64) -> Vec<Case> {
    let mut this = Puzzle {
        rng: Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15)),
        text: String::new(),
        registers: Vec::new(),
    };
    let (wild, default) = (this.integer_type(), this.pick(&["", " = 0", " = 1"]));
    let len = this.pick(&["len", "len", "len", "n", "n+m", "n*m", "2*n+1", "(n+1)/2", "8", "256"]);
    let directive = if len == "len" { ".inout" } else { this.pick(&[".out", ".local"]) };
    this.line(format!(".program puzzle{seed}\n.param wild {wild}\n.param near i64{default}\n.in shape u8[n, m]"));
    this.line(format!("{directive} x i64[{len}]\n.size total = {len}\n.out y i64[total]\n.out seen i64[]"));
    this.line(".size skip = min(m, total)\n.view part i64[total-skip] = x, skip".into());
    this.line(".view grid i64[total/max(m, 1), m] = x, 0\nMOV.i64 sum, 0".into());
    this.registers = [("wild", wild), ("near", I64), ("m", I64), ("n", I64)].map(|(r, ty)| (r.into(), ty)).into();
    let (nested, inner_parallel) = (this.rng.bool(), this.rng.bool());
    this.open_loop("i", true, "near");
    if nested {
        this.open_loop("j", inner_parallel, "i");
    }
    let (read, shape) = (this.element(), this.rng.u32(0..4));
    let nearby = read.replace(']', this.pick(&["]", "+1]", "-1]", "+near]", "-m]"]));
    let written = if this.rng.bool() { nearby } else { this.element() };
    this.line(if shape == 1 { "MOV.i64 v, 1".into() } else { format!("LDG v, {read}\nRED.ADD sum, v") });
    if shape != 2 {
        this.line(format!("FMA v, v, 3, i\nSTG {written}, v"));
    }
    this.line(format!("END\n{}STG seen[], sum", if nested { "END\n" } else { "" }));
    this.line("LOOP k, total\nLDG v, x[k]\nSTG y[k], v\nEND".into());

    let Puzzle { mut rng, text, .. } = this;
    let launch = |number| {
        let (n, m, spare) = (rng.usize(0..12), rng.usize(0..6), rng.usize(0..3));
        let small = Scalar::from_i64(wild, rng.i64(-2..9));
        let wild = if rng.bool() { small } else { rng.choice(awkward(wild)).unwrap() };
        let mut inputs = vec![
            ("wild".into(), Values::scalar(wild)),
            ("near".into(), Values::scalar(Scalar::from_i64(I64, rng.i64(-2..10)))),
            ("shape".into(), Values { ty: U8, shape: vec![n, m], bits: vec![0; n * m] }),
        ];
        if len == "len" {
            let len = (rng.choice([n, n + m, 2 * n, n * m, 300]).unwrap() + spare).saturating_sub(1);
            inputs.push(("x".into(), Values { ty: I64, shape: vec![len], bits: (1..=len as u64).collect() }));
        }
        Case { name: format!("puzzle {seed}, launch {number}"), text: text.clone(), inputs }
    };
    (0..LAUNCHES).map(launch).collect()
}
