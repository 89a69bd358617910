//! Whatever the verifier accepts survives both forms, and keeps the right line numbers.

use crate::{assembled, assert_round_trips, samples};
use fastrand::Rng;
use lanevm_isa::text::{print, print_statement};
use lanevm_isa::{Access, Buf, BufferKind, Builder, Data, Form, Index, Op, Operand, RedOp, Reg, Scalar, Size, SizeOp};
use lanevm_isa::{StmtKind, Target, Term, Type, walk};

#[test]
fn samples_round_trip() {
    samples().iter().for_each(|source| assert_round_trips(&assembled(source)));
}

#[test]
fn encoding_and_line_endings_do_not_matter() {
    for source in samples() {
        let other = format!("\u{feff}{}", source.trim_end().replace(' ', "\t").replace('\n', " ; größe 面\r\n"));
        assert_eq!(assembled(&other), assembled(&source));
        assert_eq!(assembled(&source.replace('\n', "\r\n")), assembled(&source));
    }
}

#[test]
fn inlined_statements_keep_the_lines_of_their_function() {
    let program = assembled(".program p\n.const c u8[1] = [\n1\n]\n.func f(x f32) -> y\nNEG y, x\nEND\nCALL z, f(1)");
    let mut lines = Vec::new();
    walk(&program.body, &mut |stmt| lines.push((stmt.line, print_statement(&program, stmt))));
    assert_eq!(lines, [(8, "MOV.f32 x, 1.0".into()), (6, "NEG y, x".into()), (8, "MOV z, y".into())]);
}

const NAMES: [&str; 24] = [
    "x",
    "x_2",
    "inf",
    "nan",
    "NaN",
    "true",
    "True",
    "END",
    "ELSE",
    "min",
    "max",
    "f32",
    "base64",
    "e",
    "1e",
    "a b",
    "`",
    "a``",
    "/conv/out:0",
    ".in",
    "a.",
    "面",
    ";\"",
    "-",
];

/// Makes valid programs out of awkward parts.
struct Generator {
    random: Rng,
    /// The registers in scope, the integers among them that are fixed at launch, and the writable buffers in scope.
    regs: Vec<Reg>,
    sizes: Vec<Reg>,
    bufs: Vec<Buf>,
}

impl Generator {
    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())]
    }

    fn integer(&mut self) -> i64 {
        self.pick(&[0, 0, 1, 1, -1, 2, -3, 1000, i64::MIN, i64::MAX])
    }

    fn literal(&mut self, ty: Type) -> Scalar {
        let bits = [self.random.u64(..), self.integer() as u64, 1 << (ty.bits() - 1), Scalar::from_i64(ty, 3).bits()];
        Scalar::from_bits(ty, self.pick(&bits))
    }

    fn register(&mut self, b: &Builder, accept: impl Fn(Type) -> bool) -> Option<Reg> {
        let fitting: Vec<Reg> = self.regs.iter().copied().filter(|&reg| accept(b.draft()[reg].ty)).collect();
        self.random.choice(fitting)
    }

    fn operand(&mut self, b: &Builder, ty: Type) -> Operand {
        let reg = self.register(b, |other| other == ty).filter(|_| self.random.bool());
        reg.map_or_else(|| self.literal(ty).into(), Operand::Reg)
    }

    fn size(&mut self, depth: u8) -> Size {
        match self.random.u8(..2 + depth) {
            0 => self.integer().into(),
            1 => self.sizes[self.random.usize(..self.sizes.len())].into(),
            _ => Size::binary(self.pick(&SizeOp::ALL), self.size(depth - 1), self.size(depth - 1)),
        }
    }

    fn shape(&mut self) -> Vec<Size> {
        (0..self.random.u8(..3)).map(|_| self.size(3)).collect()
    }

    fn index(&mut self, b: &Builder) -> Index {
        let terms = (0..self.random.u8(..3)).map(|_| Term {
            scale: self.integer(),
            factor: self.register(b, Type::is_integer).filter(|_| self.random.bool()),
            reg: self.register(b, Type::is_integer).unwrap(),
        });
        Index { terms: terms.collect(), constant: self.integer() }
    }

    fn head(&mut self, b: &mut Builder) {
        let mut arguments = NAMES;
        self.random.shuffle(&mut arguments);
        let dimension = b.dimension(self.pick(&NAMES));
        self.sizes = vec![b.param(arguments[0], Type::U16, None), dimension];
        b.buffer(arguments[1], self.pick(&Type::ALL), vec![dimension.into(), self.size(2)], BufferKind::In);
        self.bufs = vec![b.buffer(arguments[2], Type::I32, vec![self.size(2)], BufferKind::Out)];
        let size = b.size(self.pick(&NAMES), self.size(4));
        self.sizes.push(size);
        self.regs = self.sizes.clone();
        let (ty, count) = (self.pick(&Type::ALL), self.pick(&[0, 1, 64, 65, 100]));
        let default = self.literal(ty);
        self.regs.push(b.param(arguments[3], ty, Some(default)));
        let bytes = (0..count).flat_map(|_| self.literal(ty).bits().to_le_bytes().into_iter().take(ty.bytes()));
        let data = Data::from_bytes(&bytes.collect::<Vec<u8>>());
        b.buffer(
            self.pick(&NAMES),
            ty,
            vec![Size::binary(SizeOp::Mul, count.into(), 1.into())],
            BufferKind::Const(data),
        );
    }

    fn compute(&mut self, b: &mut Builder, name: &str) {
        let (op, ty, to) = (self.pick(Op::ALL), self.pick(&Type::ALL), self.pick(&Type::ALL));
        let form = op.info().form;
        let types: Vec<Type> =
            (0..form.arity()).map(|n| if (form, n) == (Form::Select, 0) { Type::Bool } else { ty }).collect();
        if op.result_type(&types, to).is_ok() {
            let sources: Vec<Operand> = types.iter().map(|&ty| self.operand(b, ty)).collect();
            let reg =
                if form == Form::Convert { b.convert(name, op, to, sources[0]) } else { b.compute(name, op, &sources) };
            self.regs.push(reg);
        }
    }

    fn statement(&mut self, b: &mut Builder, depth: u8, may_break: bool) {
        let (name, buf, condition) =
            (self.pick(&NAMES), self.random.choice(&self.bufs).copied().unwrap(), self.operand(b, Type::Bool));
        let (ty, rank) = (b.draft()[buf].ty, b.draft()[buf].shape.len());
        let (subscripts, value): (Vec<Index>, _) = ((0..rank).map(|_| self.index(b)).collect(), self.operand(b, ty));
        match self.random.u8(..20) {
            0 => self.regs.push(b.load(name, buf, subscripts)),
            1 => b.store(buf, subscripts, value),
            2 if ty.is_integer() => {
                let target = Target::Element(Access { buf, subscripts });
                b.push(StmtKind::Reduce { op: self.pick(&RedOp::ALL), target, value });
            }
            3 => b.push(StmtKind::Trim { buf: self.bufs[0], len: self.index(b) }),
            4 if may_break => b.push(StmtKind::Break { condition, loops: 1 }),
            5 => {
                let parts = ["\\", "\"", "\n", "\r", "\0", "\u{85}", "u{41}", "n", ";", "`", "面"];
                let message = (0..self.random.u8(..5)).map(|_| self.pick(&parts)).collect();
                b.push(StmtKind::Assert { condition, message });
            }
            6 => {
                let kind = if self.random.bool() {
                    BufferKind::Local
                } else {
                    BufferKind::View { of: buf, offset: self.size(2) }
                };
                let declared = b.buffer(name, ty, self.shape(), kind);
                self.bufs.push(declared);
            }
            7 | 8 if depth > 0 => {
                let (then, ()) = b.block(|b| self.block(b, depth - 1, may_break, None));
                let (otherwise, ()) = b.block(|b| self.block(b, depth - 1, may_break, None));
                b.push(StmtKind::If { condition, then, otherwise });
            }
            9 | 10 if depth > 0 => {
                let (parallel, lo, hi, step) =
                    (self.random.bool(), self.index(b), self.index(b), self.integer().max(1));
                b.for_each(name, parallel, lo, hi, step, |b, index| self.block(b, depth - 1, !parallel, Some(index)));
            }
            _ => self.compute(b, name),
        }
    }

    fn block(&mut self, b: &mut Builder, depth: u8, may_break: bool, index: Option<Reg>) {
        let (regs, bufs) = (self.regs.len(), self.bufs.len());
        self.regs.extend(index);
        (0..self.random.u8(..4 + 6 * depth)).for_each(|_| self.statement(b, depth, may_break));
        self.regs.truncate(regs);
        self.bufs.truncate(bufs);
    }
}

#[test]
fn random_programs_round_trip_and_know_their_printed_lines() {
    for seed in 0..1500 {
        let mut generator = Generator { random: Rng::with_seed(seed), regs: vec![], sizes: vec![], bufs: vec![] };
        let mut b = Builder::new(generator.pick(&NAMES));
        generator.head(&mut b);
        generator.block(&mut b, 3, false, None);
        let program = b.finish().unwrap();
        assert_round_trips(&program);
        let text = print(&program);
        let lines: Vec<&str> = text.lines().map(str::trim_start).collect();
        walk(&program.body, &mut |stmt| assert_eq!(lines[stmt.line as usize - 1], print_statement(&program, stmt)));
    }
}
