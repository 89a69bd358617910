//! The expression parser.

use lanevm_graph::{Graph, GraphError, Primitive, Tensor, parse};
use lanevm_isa::DType;

fn graph(source: &str) -> Result<Graph, GraphError> {
    let inputs = [
        ("x", Tensor::input("x", DType::F32, [2, 3])),
        ("weights", Tensor::input("weights", DType::F32, [4])),
        ("k", Tensor::input("k", DType::U8, [3])),
        ("p", Tensor::input("p", DType::Bool, [3])),
        ("e", Tensor::input("e", DType::I16, [0])),
    ];
    Graph::new(&parse(source, inputs)?)
}

#[test]
fn numbers_follow_python() {
    let cases = [
        ("1 + 2 * 3 - 4", 3.0),
        ("-2 ** 2", -4.0),
        ("2 ** 3 ** 2", 512.0),
        ("2 ** -1 * 4", 2.0),
        ("10 ** -3", 0.001),
        ("-7 // 2 + -7 % 3", -2.0),
        ("1 // 0.1", 9.0),
        ("1 | 6 ^ 3 & 2 << 1 - 1", 5.0),
        ("1 + 1 == 2 | 0", 1.0),
        ("True + True + ~5", -4.0),
        ("2 ** 100 // 2 ** 98", 4.0),
        ("(-1) ** 10 ** 30", 1.0),
        ("0x_ff + 0b11 + 0o7 + 1_000 + 0xe+1", 1280.0),
        ("1. + .5 + 25e-1 + 1E+1", 14.0),
        ("(1 +\n 2) \\\n * 2 # twice", 6.0),
        ("np.e + numpy.pi", std::f64::consts::E + std::f64::consts::PI),
        ("_a = 2; _a = _a * 3\n\n_a + 1;", 7.0),
    ];
    for (source, expected) in cases {
        let graph = graph(source).unwrap();
        let Primitive::Constant(value) = graph[graph.results[0].1].primitive else { panic!("{source} is not folded") };
        assert_eq!(value.to_f64(), expected, "{source}");
    }
}

#[test]
fn results_have_numpy_types_and_shapes() {
    let cases = [
        ("b = x; _t = k; a = _t; b = p", "b bool[3], a u8[3]"),
        ("x = x > 0; x.sum(1, keepdims=True)", "x bool[2, 3], out i64[2, 1]"),
        ("x / sqrt(2)", "out f64[2, 3]"),
        ("x / 2 ** 0.5 * pi", "out f32[2, 3]"),
        ("a = sqrt(k); b = sqrt(e); c = k / k; d = hypot(k, int8(k))", "a f16[3], b f32[0], c f64[3], d f16[3]"),
        ("a = sum(k); b = mean(k, axis=()); c = sum(x, (0,), float64)", "a u64[], b f64[3], c f64[3]"),
        ("a = p + p; b = p // p; c = p + 1; d = floor(k)", "a bool[3], b i8[3], c i64[3], d u8[3]"),
        ("a = where(p, k, 1); b = clip(k, -5, 900); c = k.astype('int8')", "a u8[3], b u8[3], c i8[3]"),
        ("a, _, b = split(x, 3, axis=1); (c, d) = x", "a f32[2, 1], b f32[2, 1], c f32[3], d f32[3]"),
        ("top = topk(x, 1); k, x.shape", "top0 f32[2, 1], top1 i64[2, 1], out0 u8[3], out1 i64[2]"),
        ("_s = x.shape[::-1] + (1,) * 2; a = zeros(_s, k.dtype); b = _s", "a u8[3, 2, 1, 1], b i64[4]"),
        ("x[0] = k; k += 1; np.add.at(p, [0, 0], True)", "x f32[2, 3], k u8[3], p bool[3]"),
        ("a = x[[0], ..., [[1], [2]], np.newaxis]; b = x[None, k[0], []]", "a f32[2, 1, 1], b f32[1, 0]"),
    ];
    for (source, expected) in cases {
        let graph = graph(source).unwrap();
        let results = graph.results.iter().map(|(name, id)| format!("{name} {}{}", graph[*id].ty, graph[*id].shape));
        assert_eq!(results.collect::<Vec<_>>().join(", "), expected, "{source}");
    }
}

#[test]
fn errors_point_into_the_expression() {
    let long = format!("{}weights{}", "x + ".repeat(30), " + x".repeat(30));
    let sources = [
        "",
        "_a = x",
        "x; x",
        "out = x; x",
        "x +",
        "(x + 1",
        "x + 1)",
        "2 x",
        "2x",
        "1j",
        "x $ 1",
        "gelu(x, 'tanh)",
        "a = x\nb = a * weigths",
        "é + sofmax(x)",
        "sofmax(x)",
        "exp + 1",
        "exp(x) * weights",
        &long,
        "where(p, x, weights)",
        "k + 256",
        "k ** int8(-1)",
        "-p",
        "x & 1",
        "1 // 0",
        "10 ** 50",
        "sum(x, axis=2)",
        "sum(x, axis=(1, -1))",
        "sum(x, axes=1)",
        "sum(x, 0, axis=1)",
        "sum(axis=1, x)",
        "max(e)",
        "max(x, x)",
        "exp(x, x)",
        "minimum(x)",
        "x + None",
        "gelu(x, approximate='fast')",
        "0 < x < 1",
        "p and p",
        "not p",
        "x if p else 0",
        "x @ x",
        "x[2]",
        "x[:, [0, -4]]",
        "x[0, 0, 0]",
        "x[p]",
        "x[x]",
        "x[::0]",
        "x.sum(axis=k[0])",
        "x[[0, 1], k]",
        "x[]",
        "x.shap",
        "x.shape[2]",
        "reshape(x, (4, -1))",
        "x.reshape(-1, -1)",
        "zeros((2, -3))",
        "zeros((2 ** 40, 2 ** 40))",
        "ones((1,) * 9)",
        "(1,) * 10 ** 9",
        "[[1, 2], [3]]",
        "broadcast_to(x, (3, 3))",
        "concatenate([x, x.T])",
        "split(x, 2, axis=1)",
        "a, b = split(x, 3, 1)",
        "pad(x, 1, 'mirror')",
        "pad(e, 1, 'wrap')",
        "topk(x, 4)",
        "np.linalg.norm(x, 2)",
        "np.linalg.svd(x)",
        "einsum('ij,j', x, weights)",
        "einsum('ij->k', x)",
        "uniform(size=3)",
        "arange(0, 1, 0)",
        "k += 0.5",
        "x[0] = weights",
        "grad(x, x)",
        "grad(sum(x), k)",
        "grad(sum(k), x)",
        "grad(sum(x), nothing)",
        "grad(sum(x), 2 * x)",
    ];
    insta::assert_snapshot!(sources.map(|source| graph(source).unwrap_err().to_string()).join("\n"));
}

#[test]
fn nesting_is_bounded_but_length_is_not() {
    for (open, close) in [("(", ")"), ("abs(", ")"), ("-", ""), ("x**", "")] {
        let nested = |depth| graph(&format!("{}x{}", open.repeat(depth), close.repeat(depth)));
        assert!(nested(200).is_ok());
        assert!(nested(100_000).unwrap_err().to_string().starts_with("the expression nests more than 200 deep"));
    }
    assert_eq!(graph(&format!("x{}", " + x".repeat(100_000))).unwrap().nodes.len(), 100_001);
}
