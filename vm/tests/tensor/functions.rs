//! Python functions where CPython is no judge: the Rust API, layouts, refusals and limits. `vm/tests/functions` has the rest.

use crate::vms;
use lanevm::{Arg, Engine, ErrorKind, Function, Limit, Limits, Vm};
use std::time::Duration;

const SCALE: &str =
    "def scale(a, by=2.0):\n    for i, j in np.ndindex(a.shape):\n        a[i, j] *= by + i\n    return a[0].sum()\n";

/// `body` as a function of `x` and `n`, whose own lines count from 2.
fn function(body: &str) -> String {
    format!("def f(x, n):\n    {}\n", body.replace('\n', "\n    "))
}

fn failure(vm: &Vm, source: &str) -> lanevm::Error {
    vm.call(Function::new(source).in_file("f.py"), (("x", &mut [1.0, 2.0, 3.0]), ("n", 70))).expect_err(source)
}

#[test]
fn a_kernel_runs_on_other_sizes_and_numbers() {
    for vm in vms() {
        let (mut first, mut second, mut sum) = ([1.0; 10], [1.0; 18], [0.0]);
        let kernel = vm.compile_function(SCALE, (("a", Arg::shaped(&mut first, [2, 5])), ("by", 2.0))).unwrap();
        kernel.run((Arg::shaped(&mut second, [3, 6]), 5.0, Arg::shaped(&mut sum, [0; 0]))).unwrap();
        assert_eq!((first, sum, second[6], second[17]), ([1.0; 10], [30.0], 6.0, 7.0));
    }
}

#[test]
fn strided_arguments_change_in_place_and_nothing_between() {
    let layouts: [(usize, [isize; 2]); 4] = [(0, [1, 2]), (0, [12, 2]), (19, [-10, -1]), (1, [2, 4])];
    for (vm, (start, strides)) in vms().iter().flat_map(|vm| layouts.map(|layout| (vm, layout))) {
        let (mut memory, mut wanted) = ([1.0; 24], [1.0; 24]);
        for (i, j) in (0..2).flat_map(|i| (0..5).map(move |j| (i, j))) {
            wanted[start.wrapping_add_signed(i * strides[0] + j * strides[1])] = 2.0 + i as f64;
        }
        let outputs = vm.call(SCALE, (("a", Arg::strided(&mut memory, start, [2, 5], strides).unwrap()),)).unwrap();
        assert_eq!((memory, outputs["out"].as_slice::<f64>().unwrap()), (wanted, &[10.0][..]), "{strides:?}");
    }
}

#[test]
fn an_array_that_is_changed_must_be_writable() {
    let error = Vm::new().call(SCALE, (("a", Arg::shaped(&[1.0; 10], [2, 5])),)).err().unwrap();
    assert!(error.to_string().contains("`a`"), "{error}");
}

#[test]
fn files_are_read_however_an_editor_saves_them() {
    let clean = "# -*- coding: utf-8 -*-\n\ndef f(x, n):\n    'Größe'\n    if n:\n        return x[0] + \\\n            n\n\n    return 0\n";
    let saved = [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("\u{feff}{clean}"),
        clean.replace("    ", "\t"),
        clean.replace("    ", "  "),
        clean.replace(":\n", ":  \n"),
        clean.trim_end().into(),
        clean.replace("\ndef", "\u{c}\ndef"),
    ];
    for source in saved {
        let outputs = Vm::new().call(&source, (("x", &[1.5]), ("n", 2))).expect(&source);
        assert_eq!(outputs["out"].as_slice::<f64>().unwrap(), [3.5]);
    }
}

#[test]
fn a_python_int_that_outgrows_64_bits_fails_on_its_line() {
    let bodies = [
        "p = 1\nfor i in range(n): p *= 2\nreturn p",
        "a, b = 0, 1\nfor i in range(2 * n): a, b = b, a + b\nreturn a",
        "pass\nreturn 1 << n",
        "pass\nreturn 3 ** n",
        "pass\nreturn math.factorial(n)",
        "pass\nreturn int(x[0] * 1e19)",
        "m = -2 ** 63 + 70 - n\nreturn -m",
        "m = -2 ** 63 + 70 - n\nreturn m // (69 - n)",
    ];
    for (vm, body) in vms().iter().flat_map(|vm| bodies.map(|body| (vm, body))) {
        let error = failure(vm, &function(body));
        assert!(error.to_string().contains("OverflowError") && error.to_string().contains("f.py"), "{body}: {error}");
        assert_eq!(error.line(), Some(3), "{body}");
    }
}

#[test]
fn what_is_not_supported_is_refused_with_its_line_and_a_way_round() {
    let cases = [
        ("d = {}", "searchsorted"),
        ("s = {1, 2}", "searchsorted"),
        ("found = []; found.append(1)", "np.zeros"),
        ("y = [v for v in x]", "loop"),
        ("return f(x, n - 1) if n else 0", "array as its stack"),
        ("print(x)", "return the values"),
        ("open('f.py')", "reaches nothing outside"),
        ("import os; os.remove('f.py')", "`os.remove` is not supported"),
        ("global g", "array argument"),
        ("try: pass\nexcept: pass", "test with `if`"),
        ("yield 1", "fill an array"),
        ("class A: pass\nreturn A()", "named tuple"),
    ];
    for (statement, advice) in cases {
        let error = failure(&Vm::new(), &function(&format!("x[0] = 9\n{statement}")));
        assert!(error.to_string().contains(advice), "{statement}: {error}");
        assert_eq!(error.line(), Some(3), "{statement}");
    }
}

#[test]
fn the_sandbox_holds() {
    let limits = Limits::new().with(Limit::Memory, 1 << 20);
    for engine in [Engine::Interpreter, Engine::Auto] {
        let vm = Vm::builder().engine(engine).limits(limits).timeout(Duration::from_millis(200)).build().unwrap();
        assert_eq!(failure(&vm, &function("while x[0] > 0: x[1] += 1")).kind(), ErrorKind::Timeout);
        let error = failure(&vm, &function("while n:\n    x = np.concatenate((x, x))\nreturn x"));
        assert_eq!(error.kind(), ErrorKind::Memory, "{error}");
    }
}

#[test]
fn deep_and_large_files_are_refused_on_a_small_stack() {
    let nested = |head: &str, depth: usize| {
        (0..=depth)
            .map(|at| format!("{}{}\n", " ".repeat(at), if at < depth { head } else { "x[0] += 1" }))
            .collect::<String>()
    };
    let chain = |depth: usize, call: &str| {
        let link = |at: usize| format!("def g{at}(x):\n    return {}\n", call.replace('g', &format!("g{}", at + 1)));
        format!(
            "def g{depth}(x):\n    return x * x\n{}{}",
            (0..depth).map(link).collect::<String>(),
            function("return g0(x[0])")
        )
    };
    let sources = [
        function(&nested("if x[0] > n:", 3000)),
        function(&nested("for i in range(n):", 80)),
        function(&format!("return {}n{}", "(".repeat(50_000), ")".repeat(50_000))),
        function(&format!("return {}n", "lambda: ".repeat(50_000))),
        function(&format!("return {}n", "1 if x[0] else ".repeat(50_000))),
        function(&format!("t = (1, 1)\n{}return t", "t = (t, t)\n".repeat(80))),
        function(&(0..5000).map(|at| format!("v{at} = n\n")).collect::<String>()),
        chain(3000, "g(x)"),
        chain(40, "g(x) + g(x + 1)"),
    ];
    let limits = Limits::new().with(Limit::Statements, 20_000);
    let vm = Vm::builder().limits(limits).build().unwrap();
    let refuse_all =
        || sources.iter().for_each(|source| assert!(failure(&vm, source).line().is_some(), "{:.200}", source));
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(2 << 20).spawn_scoped(scope, refuse_all).unwrap().join().unwrap()
    });
}

#[test]
fn checks_that_cannot_fail_are_gone_and_small_integers_are_narrow() {
    let bodies = [
        "for i in range(n): x[i] = (int(x[i]) * int(y[i]) + 9 * (255 - int(y[i]))) // 255",
        "for i in range(n): x[i] = max(0, min(255, int(x[i]) - 3 * int(y[i])))",
        "for i in range(n):\n  t = 0\n  for j in range(4): t += abs(int(y[j]) - int(x[i]))\n  x[i] = t // 4",
    ];
    for body in bodies {
        let source = function(body).replace("(x, n)", "(x, y, n)");
        let kernel = Vm::new().compile_function(&source, (("x", &mut [0_u8; 9]), ("y", &[0_u8; 9]), ("n", 9))).unwrap();
        let text = kernel.program().to_string();
        assert!(!text.contains("ASSERT") && !text.contains("CVT.i64"), "{text}");
    }
}

#[test]
fn an_integer_result_is_not_rounded_for_the_float_that_it_might_have_been() {
    let least = function("lo = np.inf\nfor v in x: lo = min(lo, v)\nreturn lo");
    let call = |x: [i64; 2]| Vm::new().call(&least, (("x", &x), ("n", 0)));
    assert_eq!(call([7, 1 << 60]).unwrap()["out"].as_slice::<f64>().unwrap(), [7.0]);
    assert!(call([(1 << 60) + 1; 2]).unwrap_err().to_string().contains("float64 would round it"));
}
