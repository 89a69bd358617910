//! The limits that a host sets: what is at one passes, and what is past it is refused by its name.

use lanevm::onnx::Model;
use lanevm::{DType, ErrorKind, Limit, Limits, Program, Result, Tensor, Vm};

/// `attempt` succeeds with `limit` at `enough`, and is refused at `too_low`.
#[track_caller]
fn check<T>(limit: Limit, [too_low, enough]: [usize; 2], attempt: impl Fn(Limits) -> Result<T>) {
    attempt(Limits::new().with(limit, enough)).map(drop).unwrap();
    let message = attempt(Limits::new().with(limit, too_low)).map(drop).unwrap_err().to_string();
    assert!(message.contains(&format!("the limit on {limit}")), "{message}");
}

fn vm(limits: Limits) -> Vm {
    Vm::builder().limits(limits).build().unwrap()
}

#[test]
fn text_and_bytecode_meet_the_same_limits() {
    let cases = [
        (Limit::Nesting, 3, "IF true\nLOOP i, 2\nIF true\nEND\nEND\nEND".to_owned()),
        (Limit::Nesting, 2, ".func f()\nIF true\nEND\nEND\nIF true\nCALL f()\nEND".into()),
        (Limit::Rank, 3, ".out y i8[1, 2, 3]".into()),
        (Limit::Statements, 100, "MOV.i8 x, 1\n".repeat(100)),
    ];
    for (limit, needed, body) in cases {
        let text = format!(".program p\n{body}");
        let bytes = Program::parse(&text).unwrap().to_bytes();
        check(limit, [needed - 1, needed], |limits| Program::parse_within("p.lasm", &text, &limits));
        check(limit, [needed - 1, needed], |limits| Program::from_bytes_within(&bytes, &limits));
    }
    let calls = format!(".program p\n.func f()\n{}END\n{}", "MOV.i8 x, 1\n".repeat(10), "CALL f()\n".repeat(10));
    check(Limit::Statements, [99, 120], |limits| Program::parse_within("p.lasm", &calls, &limits));
}

#[test]
fn expressions_graphs_and_models_meet_the_vms_limits() {
    let x = [1.0_f32; 9];
    check(Limit::ExpressionDepth, [2, 3], |limits| vm(limits).eval("-(abs(x))", (("x", &x),)));
    check(Limit::Rank, [2, 3], |limits| vm(limits).eval("x[None, None]", (("x", &x),)));
    check(Limit::Statements, [100, 1000], |limits| vm(limits).eval(&["sin(x)"; 60].join("+"), (("x", &x),)));
    let chain = [(0..200).fold(Tensor::input("x", DType::F32, ["n"]), |x, _| x.sin())];
    check(Limit::Statements, [200, 300], |limits| vm(limits).compile(&chain));

    let (path, size) =
        ("examples/models/classifier.onnx", std::fs::read("examples/models/classifier.onnx").unwrap().len());
    check(Limit::FileSize, [size - 1, size], |limits| Model::open_within(path, &limits));
    check(Limit::Statements, [3, 10_000], |limits| vm(limits).compile_model(&Model::open(path)?));

    let error = vm(Limits::new().with(Limit::Memory, 100)).eval("arange(13)", ()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Memory);
}

#[test]
fn a_short_expression_cannot_ask_for_unbounded_work() {
    let vm = vm(Limits::new().with(Limit::Statements, 50_000));
    for (expression, cause) in [
        ("_a = array([0] * 20000); array([_a] * 20000)", "the limit on statements"),
        ("_a = [0] * 50000; len([*_a, *_a, *_a, *_a, *_a, *_a])", "the limit on statements"),
        ("meshgrid(*[x] * 20000)", "rank 20000"),
        (
            "conv1d(broadcast_to(array([[1., 2.], [3., 4.]])[:0], (2**40, 0, 2)), zeros((1, 0, 1)))",
            "above the memory limit",
        ),
    ] {
        let small = Vm::builder().limits(vm.limits().with(Limit::Memory, 1 << 20)).build().unwrap();
        let message = small.eval(expression, (("x", &[1, 2]),)).unwrap_err().to_string();
        assert!(message.contains(cause), "{expression}: {message}");
    }
    // Running this takes 2^41 steps, which is a matter for the timeout.
    let long = vm.compile_expression("conv1d(zeros((1, 2**40, 4)), zeros((1, 2**40, 2)), stride=2**30)", ()).unwrap();
    assert!(long.program().instruction_count() < 20);
    assert_eq!(vm.eval("roll(x, [1] * 20001)", (("x", &[1, 2, 3, 4]),)).unwrap()["out"].to_string(), "[4 1 2 3]");
}

#[test]
fn a_loop_too_large_for_native_code_is_interpreted() {
    const LIVE: usize = 2000;
    let each = |line: fn(usize) -> String| (0..LIVE).map(line).collect::<String>();
    let (loads, stores) =
        (each(|k| format!("LDG r{k}, x[{k}]\n")), each(|k| format!("STG x[{}], r{k}\n", LIVE - 1 - k)));
    let text = format!(
        ".program p\n.param p bool\n.inout x i32[n]\n{loads}{}{stores}",
        each(|k| format!("IF p\nSTG x[{k}], 1\nEND\n"))
    );
    let kernel = Vm::new().load(&Program::parse(&text).unwrap()).unwrap();
    let mut x: Vec<i32> = (0..LIVE as i32).collect();
    kernel.run((true, &mut x)).unwrap();
    assert!(kernel.engine() == lanevm::Engine::Interpreter && x.into_iter().rev().eq(0..LIVE as i32));
}

#[test]
fn each_limit_has_a_name_and_a_ceiling() {
    assert!(Limit::ALL.iter().all(|&limit| limit.to_string().parse::<Limit>().unwrap() == limit));
    let widest = Limit::ALL.iter().fold(Limits::new(), |limits, &limit| limits.with(limit, usize::MAX));
    assert_eq!([Limit::Nesting, Limit::ExpressionDepth, Limit::Rank].map(|limit| widest.get(limit)), [64, 200, 8]);
}
