//! Each rule of the verifier, broken by one edit to a valid draft. The assembler catches most of these first.

use crate::assembled;
use lanevm_isa::{
    Buf, BufferKind, Data, Decl, Draft, Loop, MAX_NESTING, Op, Operand, Program, RedOp, Reg, RegisterKind,
};
use lanevm_isa::{Scalar, Size, SizeOp, Stmt, StmtKind, Target, Type};

const VALID: &str = "\
.program p
.param a f32 = 1
.in x f32[n]
.out y f32[n]
.const c bool[2] = [true, false]
.size s = n
MOV.f32 total, 0
.view w f32[1] = x, 0
LOOP.PAR i, n
  LDG v, x[i]
  .local t f32[]
END
";

const A: Reg = Reg(0);
const N: Reg = Reg(1);
const S: Reg = Reg(2);
const TOTAL: Reg = Reg(3);
const I: Reg = Reg(4);
const V: Reg = Reg(5);
const X: Buf = Buf(0);
const Y: Buf = Buf(1);
const C: Buf = Buf(2);
const W: Buf = Buf(3);
const T: Buf = Buf(4);
const TRUE: Operand = Operand::Literal(Scalar::from_bits(Type::Bool, 1));

type Edit = fn(&mut Draft);

fn reg(draft: &mut Draft, reg: Reg) -> &mut lanevm_isa::Register {
    &mut draft.registers[reg.0 as usize]
}

fn buf(draft: &mut Draft, buf: Buf) -> &mut lanevm_isa::Buffer {
    &mut draft.buffers[buf.0 as usize]
}

fn lanes(draft: &mut Draft) -> &mut Loop {
    let StmtKind::Loop(lanes) = &mut draft.body[2].kind else { panic!("the third statement is the loop") };
    lanes
}

fn inside(draft: &mut Draft, kinds: impl IntoIterator<Item = StmtKind>) {
    lanes(draft).body.extend(kinds.into_iter().map(Stmt::new));
}

fn after(draft: &mut Draft, kind: StmtKind) {
    draft.body.push(Stmt::new(kind));
}

fn compute(op: Op, dst: Reg, sources: &[Reg]) -> StmtKind {
    StmtKind::Compute { op, dst, sources: sources.iter().map(|&source| source.into()).collect() }
}

fn reduce(op: RedOp, target: Reg, value: Reg) -> StmtKind {
    StmtKind::Reduce { op, target: Target::Reg(target), value: value.into() }
}

fn store(buf: Buf, subscripts: &[Reg], value: Reg) -> StmtKind {
    let subscripts = subscripts.iter().map(|&reg| reg.into()).collect();
    StmtKind::Store { to: lanevm_isa::Access { buf, subscripts }, value: value.into() }
}

fn subscript(dst: Reg, sources: [Reg; 2]) -> StmtKind {
    StmtKind::Subscript { dst, sources: sources.map(Operand::Reg), what: String::new() }
}

fn branch(condition: Operand, then: Vec<Stmt>) -> StmtKind {
    StmtKind::If { condition, then, otherwise: Vec::new() }
}

/// Runs `kind` in a new loop within the lanes.
fn nested(draft: &mut Draft, parallel: bool, kind: StmtKind) {
    let index = draft.add_register("j", Type::I64, RegisterKind::Index);
    let body = vec![Stmt::new(kind)];
    inside(
        draft,
        [StmtKind::Loop(Loop { parallel, index, lo: 0.into(), hi: 2.into(), step: 1, step_factor: None, body })],
    );
}

fn edited(edit: Edit) -> Result<Program, lanevm_isa::VerifyError> {
    let mut draft = assembled(VALID).into_draft();
    edit(&mut draft);
    Program::new(draft)
}

fn refused(cases: &[(Edit, &str)]) {
    for &(edit, wanted) in cases {
        let message = edited(edit).expect_err(wanted).message;
        assert!(message.contains(wanted), "{message:?} lacks {wanted:?}");
    }
}

#[test]
fn rules_of_the_head() {
    refused(&[
        (|d| d.name.clear(), "a name is empty"),
        (|d| reg(d, V).name = "a\nb".into(), "holds a control character"),
        (|d| buf(d, T).name.clear(), "a name is empty"),
        (|d| buf(d, Y).name = "a".into(), "two arguments are named `a`"),
        (|d| reg(d, A).ty = Type::F64, "the default of `a` is not f64"),
        (|d| reg(d, N).ty = Type::I32, "`n` must be i64"),
        (|d| d.decls.push(Decl::Reg(Reg(99))), "register 99 does not exist"),
        (|d| d.decls.push(Decl::Buf(Buf(99))), "buffer 99 does not exist"),
        (|d| d.decls.push(Decl::Reg(S)), "`s` is declared twice"),
        (|d| d.decls.push(Decl::Buf(C)), "`c` is declared twice"),
        (|d| d.decls.push(Decl::Reg(V)), "`v` is neither a parameter nor a size"),
        (|d| d.decls.push(Decl::Buf(T)), "`t` must be declared in the body"),
        (|d| buf(d, T).kind = BufferKind::Out, "`t` must be declared in the head"),
        (|d| d.decls.swap(1, 2), "`n` is used before it is written"),
        (|d| reg(d, S).kind = RegisterKind::Size(S.into()), "`s` is used before it is written"),
    ]);
}

#[test]
fn rules_of_buffers() {
    refused(&[
        (|d| buf(d, T).shape = vec![1.into(); 9], "`t` has rank 9"),
        (|d| buf(d, T).shape = vec![Size::binary(SizeOp::Add, I.into(), 1.into())], "cannot use `i`"),
        (|d| buf(d, T).shape = vec![V.into()], "the size `v` must be i64"),
        (|d| buf(d, Y).shape = vec![I.into()], "`i` is used before it is written"),
        (|d| buf(d, T).shape = vec![A.into()], "cannot use `a`"),
        (|d| buf(d, C).shape = vec![N.into()], "must be constant and not negative"),
        (|d| buf(d, C).shape = vec![(-2).into()], "must be constant and not negative"),
        (|d| buf(d, C).shape = vec![3.into()], "`c` has 3 elements, but 2 are given"),
        (|d| buf(d, C).kind = BufferKind::Const(Data::from_bytes(&[0, 2])), "must be 0 or 1"),
        (|d| buf(d, W).ty = Type::I32, "the view `w` is i32, but `x` is f32"),
        (|d| buf(d, W).kind = BufferKind::View { of: W, offset: 0.into() }, "used where it is not declared"),
        (|d| buf(d, T).kind = BufferKind::View { of: X, offset: V.into() }, "the size `v` must be i64"),
        (|d| buf(d, Y).strides = Some(vec![1.into()]), "`y` cannot have strides"),
        (|d| buf(d, X).strides = Some(Vec::new()), "`x` needs one stride for each of its sizes"),
        (|d| buf(d, X).strides = Some(vec![2.into()]), "`x` has strides, so it cannot be viewed"),
        (|d| buf(d, X).complex = true, "`x` is complex, so it must be an argument of f32 or f64 whose last size is 2"),
        (|d| buf(d, Y).kind = BufferKind::OpenOut, "every size of `y` must be `?`"),
        (|d| after(d, store(T, &[], A)), "used where it is not declared"),
        (|d| after(d, store(Y, &[], A)), "`y` has rank 1, but 0 subscript(s)"),
        (|d| after(d, store(Y, &[A], A)), "take integers, but `a` is f32"),
        (|d| after(d, store(Y, &[N], N)), "the value stored must be f32, not i64"),
        (|d| after(d, store(X, &[N], A)), "`x` is read-only"),
        (|d| after(d, store(W, &[N], A)), "`w` is read-only"),
        (|d| after(d, store(C, &[N], A)), "`c` is read-only"),
        (|d| after(d, StmtKind::Trim { buf: X, len: 0.into() }), "TRIM takes an .out buffer"),
        (
            |d| {
                buf(d, Y).shape.clear();
                after(d, StmtKind::Trim { buf: Y, len: 0.into() });
            },
            "of rank 1 or more",
        ),
    ]);
}

#[test]
fn rules_of_registers_and_types() {
    refused(&[
        (|d| after(d, compute(Op::Mov, TOTAL, &[V])), "`v` is used before it is written, or outside its block"),
        (|d| after(d, compute(Op::Mov, V, &[A])), "`v` is declared twice, or used outside its block"),
        (|d| after(d, compute(Op::Mov, TOTAL, &[Reg(99)])), "register 99 does not exist"),
        (|d| after(d, compute(Op::Mov, A, &[A])), "`a` is read-only"),
        (|d| after(d, reduce(RedOp::Add, A, A)), "`a` is read-only"),
        (|d| after(d, compute(Op::Mov, TOTAL, &[N])), "`total` is f32, but the result is i64"),
        (|d| after(d, compute(Op::Add, TOTAL, &[A])), "ADD takes 2 source(s), not 1"),
        (|d| after(d, compute(Op::Add, TOTAL, &[A, N])), "ADD mixes f32 and i64"),
        (|d| after(d, compute(Op::Not, TOTAL, &[A])), "NOT takes integers or bool, not f32"),
        (|d| after(d, compute(Op::Sel, TOTAL, &[A, A, A])), "the condition of SEL must be bool"),
        (|d| after(d, compute(Op::Bitcast, TOTAL, &[N])), "needs equal widths"),
        (|d| after(d, reduce(RedOp::Or, TOTAL, A)), "RED.OR takes integers or bool"),
        (|d| after(d, reduce(RedOp::Add, TOTAL, N)), "RED.ADD mixes f32 and i64"),
    ]);
}

#[test]
fn rules_of_control() {
    refused(&[
        (|d| lanes(d).step = 0, "the step of a loop cannot be 0"),
        (|d| lanes(d).index = V, "`v` is not a loop index"),
        (|d| lanes(d).hi = I.into(), "`i` is used before it is written"),
        (|d| after(d, branch(A.into(), Vec::new())), "the condition of IF must be bool"),
        (|d| after(d, StmtKind::Assert { condition: A.into(), message: String::new() }), "of ASSERT must be bool"),
        (
            |d| nested(d, false, StmtKind::Break { condition: A.into(), loops: 1 }),
            "the condition of BREAK must be bool",
        ),
        (|d| after(d, StmtKind::Break { condition: TRUE, loops: 1 }), "BREAK is outside any loop"),
        (|d| inside(d, [StmtKind::Break { condition: TRUE, loops: 1 }]), "BREAK cannot leave a LOOP.PAR"),
        (|d| nested(d, false, StmtKind::Break { condition: TRUE, loops: 2 }), "BREAK cannot leave a LOOP.PAR"),
        (|d| nested(d, true, StmtKind::Continue { condition: TRUE, loops: 2 }), "CONTINUE cannot leave a LOOP.PAR"),
        (|d| inside(d, [StmtKind::Continue { condition: TRUE, loops: 2 }]), "names 2 loop(s), but is inside 1"),
        (|d| inside(d, [StmtKind::Continue { condition: TRUE, loops: 0 }]), "names 0 loop(s)"),
        (|d| after(d, StmtKind::Continue { condition: TRUE, loops: 1 }), "CONTINUE is outside any loop"),
        (|d| after(d, StmtKind::While { condition: A.into(), body: Vec::new() }), "of WHILE must be bool"),
        (|d| lanes(d).step_factor = Some(A), "take integers, but `a` is f32"),
        (|d| after(d, subscript(TOTAL, [N, A])), "each source of INDEX must be i64, not f32"),
        (|d| after(d, subscript(TOTAL, [N, N])), "`total` is f32, but the result is i64"),
        (|d| inside(d, [compute(Op::Mov, TOTAL, &[V])]), "only RED can change it"),
        (|d| nested(d, false, compute(Op::Mov, TOTAL, &[V])), "only RED can change it"),
        (|d| nested(d, true, compute(Op::Mov, V, &[A])), "only RED can change it"),
        (|d| inside(d, [reduce(RedOp::Add, TOTAL, TOTAL)]), "cannot also read it"),
        (|d| inside(d, [reduce(RedOp::Add, TOTAL, V), compute(Op::Mov, V, &[TOTAL])]), "cannot also read it"),
        (|d| inside(d, [reduce(RedOp::Add, TOTAL, V), reduce(RedOp::Min, TOTAL, V)]), "with two operators"),
        (
            |d| {
                nested(d, true, reduce(RedOp::Add, TOTAL, V));
                nested(d, true, reduce(RedOp::Max, TOTAL, V));
            },
            "with two operators",
        ),
    ]);
}

#[test]
fn limits_of_nesting() {
    refused(&[
        (|d| (0..MAX_NESTING).for_each(|_| d.body = vec![Stmt::new(branch(TRUE, d.body.clone()))]), "blocks nest more"),
        (
            |d| {
                buf(d, T)
                    .shape
                    .push((0..=MAX_NESTING).fold(1.into(), |size, _| Size::binary(SizeOp::Add, size, N.into())))
            },
            "a size expression nests more",
        ),
        (
            |d| {
                (0..MAX_NESTING).fold(W, |of, _| {
                    let view = d.add_buffer("u", Type::F32, Vec::new(), BufferKind::View { of, offset: 0.into() });
                    after(d, StmtKind::Declare(view));
                    view
                });
            },
            "more than 64 views deep",
        ),
    ]);
}

#[test]
fn what_lanes_may_do() {
    let allowed: [Edit; 6] = [
        |d| inside(d, [StmtKind::Continue { condition: TRUE, loops: 1 }]),
        |d| nested(d, false, StmtKind::Continue { condition: TRUE, loops: 2 }),
        |d| inside(d, [reduce(RedOp::Add, TOTAL, V), reduce(RedOp::Add, TOTAL, A)]),
        |d| inside(d, [reduce(RedOp::Add, V, V), reduce(RedOp::Max, V, TOTAL)]),
        |d| nested(d, false, StmtKind::Break { condition: TRUE, loops: 1 }),
        |d| {
            nested(d, true, reduce(RedOp::Max, V, A));
            inside(d, [reduce(RedOp::Add, TOTAL, V)]);
            after(d, store(Y, &[N], TOTAL));
        },
    ];
    allowed.into_iter().for_each(|edit| assert_eq!(edited(edit).err(), None));
}

#[test]
fn an_error_carries_the_line_of_its_statement() {
    assert_eq!(edited(|d| reg(d, V).ty = Type::I8).unwrap_err().line, 10);
    assert_eq!(edited(|d| reg(d, A).ty = Type::I8).unwrap_err().line, 0);
}
