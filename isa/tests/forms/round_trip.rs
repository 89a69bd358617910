//! Whatever the verifier accepts survives both forms, and keeps the right line numbers.

use crate::{assembled, assert_round_trips, samples};
use fastrand::Rng;
use lanevm_isa::text::{print, print_statement};
use lanevm_isa::{
    Access, Buf, BufferKind, Builder, Data, Form, Index, Loop, Op, Operand, RedOp, Reg, Scalar, Size, SizeOp,
};
use lanevm_isa::{RegisterKind, StmtKind, Target, Term, Type, walk};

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
    /// For each open loop, whether it is a `LOOP.PAR`.
    loops: Vec<bool>,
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

    /// A size of a local or a view, which may be computed.
    fn scoped_size(&mut self, b: &Builder) -> Size {
        let computed = self.register(b, |ty| ty == Type::I64).filter(|_| self.random.bool());
        computed.map_or_else(|| self.size(3), Size::Reg)
    }

    fn shape(&mut self, b: &Builder) -> Vec<Size> {
        (0..self.random.u8(..3)).map(|_| self.scoped_size(b)).collect()
    }

    fn message(&mut self) -> String {
        let parts = ["\\", "\"", "\n", "\r", "\0", "\u{85}", "u{41}", "n", ";", "`", "面"];
        (0..self.random.u8(..5)).map(|_| self.pick(&parts)).collect()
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
        let stride = b.draft_mut().add_register(self.pick(&NAMES), Type::I64, RegisterKind::Stride);
        let (shape, strides) =
            (vec![dimension.into(), self.size(1), 2.into()], vec![stride.into(), self.size(2), 1.into()]);
        let Buf(strided) = b.buffer(arguments[4], Type::F32, shape, BufferKind::InOut);
        let buffer = &mut b.draft_mut().buffers[strided as usize];
        (buffer.strides, buffer.complex) = (Some(strides), self.random.bool());
        b.buffer(arguments[5], self.pick(&Type::ALL), vec![0.into(); self.random.usize(1..4)], BufferKind::OpenOut);
        self.sizes.push(stride);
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

    fn statement(&mut self, b: &mut Builder, depth: u8) {
        let (name, buf, condition) =
            (self.pick(&NAMES), self.random.choice(&self.bufs).copied().unwrap(), self.operand(b, Type::Bool));
        let (ty, rank) = (b.draft()[buf].ty, b.draft()[buf].shape.len());
        let (subscripts, value): (Vec<Index>, _) = ((0..rank).map(|_| self.index(b)).collect(), self.operand(b, ty));
        let plain = self.loops.iter().rev().take_while(|&&parallel| !parallel).count();
        match self.random.u8(..24) {
            0 => self.regs.push(b.load(name, buf, subscripts)),
            1 => b.store(buf, subscripts, value),
            2 if ty.is_integer() => {
                let target = Target::Element(Access { buf, subscripts });
                b.push(StmtKind::Reduce { op: self.pick(&RedOp::ALL), target, value });
            }
            3 => b.push(StmtKind::Trim { buf: self.bufs[0], len: self.index(b) }),
            4 if plain > 0 => b.push(StmtKind::Break { condition, loops: self.random.usize(1..=plain) as u8 }),
            5 => b.push(StmtKind::Assert { condition, message: self.message() }),
            6 => {
                let kind = match self.random.u8(..3) {
                    0 => BufferKind::Local,
                    1 => BufferKind::View { of: buf, offset: self.scoped_size(b) },
                    _ => {
                        let of = b.buffer(self.pick(&NAMES), ty, vec![0.into()], BufferKind::OpenLocal);
                        BufferKind::View { of, offset: 0.into() }
                    }
                };
                let declared = b.buffer(name, ty, self.shape(b), kind);
                self.bufs.push(declared);
            }
            7 | 8 if depth > 0 => {
                let [then, otherwise] = [(); 2].map(|()| b.block(|b| self.block(b, depth - 1, None)).0);
                b.push(StmtKind::If { condition, then, otherwise });
            }
            9 | 10 if depth > 0 => {
                let (parallel, lo, hi) = (self.random.bool(), self.index(b), self.index(b));
                let step = Some(self.integer()).filter(|&step| step != 0).unwrap_or(1);
                let step_factor = self.register(b, Type::is_integer).filter(|_| self.random.bool());
                let index = b.draft_mut().add_register(name, Type::I64, RegisterKind::Index);
                let body = self.body(b, depth - 1, parallel, Some(index));
                b.push(StmtKind::Loop(Loop { parallel, index, lo, hi, step, step_factor, body }));
            }
            11 if depth > 0 => {
                let body = self.body(b, depth - 1, false, None);
                b.push(StmtKind::While { condition, body });
            }
            12 if !self.loops.is_empty() => {
                let loops = self.random.usize(1..=self.loops.len().min(plain + 1)) as u8;
                b.push(StmtKind::Continue { condition, loops });
            }
            13 => {
                let sources = [(); 2].map(|()| self.operand(b, Type::I64));
                let dst = b.draft_mut().add_register(name, Type::I64, RegisterKind::Variable);
                b.push(StmtKind::Subscript { dst, sources, what: self.message() });
                self.regs.push(dst);
            }
            _ => self.compute(b, name),
        }
    }

    fn body(&mut self, b: &mut Builder, depth: u8, parallel: bool, index: Option<Reg>) -> Vec<lanevm_isa::Stmt> {
        self.loops.push(parallel);
        let (body, ()) = b.block(|b| self.block(b, depth, index));
        self.loops.pop();
        body
    }

    fn block(&mut self, b: &mut Builder, depth: u8, index: Option<Reg>) {
        let (regs, bufs) = (self.regs.len(), self.bufs.len());
        self.regs.extend(index);
        (0..self.random.u8(..4 + 6 * depth)).for_each(|_| self.statement(b, depth));
        self.regs.truncate(regs);
        self.bufs.truncate(bufs);
    }
}

#[test]
fn random_programs_round_trip_and_know_their_printed_lines() {
    for seed in 0..1500 {
        let mut generator =
            Generator { random: Rng::with_seed(seed), regs: vec![], sizes: vec![], bufs: vec![], loops: vec![] };
        let mut b = Builder::new(generator.pick(&NAMES));
        generator.head(&mut b);
        generator.block(&mut b, 3, None);
        let program = b.finish().unwrap();
        assert_round_trips(&program);
        let text = print(&program);
        let lines: Vec<&str> = text.lines().map(str::trim_start).collect();
        walk(&program.body, &mut |stmt| assert_eq!(lines[stmt.line as usize - 1], print_statement(&program, stmt)));
    }
}
