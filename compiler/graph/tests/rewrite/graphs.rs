//! What whole expressions are simplified to.

use lanevm_graph::rewrite::pattern::*;
use lanevm_graph::rewrite::rules::{ANY, EXACT, FAST_MATH, FLOATS};
use lanevm_graph::rewrite::{Compiled, Match, Matcher, Right, Terms};
use lanevm_graph::{Graph, NodeId, Primitive, Tensor, parse, rules};
use lanevm_isa::{DType, Op, RedOp};
use std::sync::LazyLock;

fn graph(terms: Terms, source: &str) -> Graph {
    let types = [
        ("x", DType::F32),
        ("y", DType::F32),
        ("i", DType::I32),
        ("j", DType::I32),
        ("b", DType::U8),
        ("h", DType::F16),
    ];
    let inputs = types.map(|(name, dtype)| (name, Tensor::input(name, dtype, ["rows", "cols"])));
    Graph::through(terms, &parse(source, inputs).unwrap()).unwrap()
}

fn spell(graph: &Graph, id: NodeId) -> String {
    let sources: Vec<String> = graph[id].sources.iter().map(|&source| spell(graph, source)).collect();
    let head = match &graph[id].primitive {
        Primitive::Input { name, .. } => return name.to_string(),
        Primitive::Constant(value) => return value.to_f64().to_string(),
        Primitive::Map(Op::Cvt) => graph[id].ty.to_string(),
        other => format!("{other:?}").replace("Map(", "").split(['(', ')']).next().unwrap().to_lowercase(),
    };
    format!("{head}({})", sources.join(", "))
}

#[test]
fn expressions_come_out_simpler() {
    let table = [
        ("x + 0", "add(x, 0)", "x"),
        ("x * 0", "mul(x, 0)", "view(0)"),
        ("x * 1 - 0 + -0.0", "x", "x"),
        ("x * y / y", "div(mul(x, y), y)", "x"),
        ("x + 1 + 2", "add(add(x, 1), 2)", "add(x, 3)"),
        ("x / 4 + y", "add(mul(x, 0.25), y)", "fma(x, 0.25, y)"),
        ("x / 1e-39", &format!("div(x, {})", f64::from(1e-39_f32)), &format!("div(x, {})", f64::from(1e-39_f32))),
        ("(x < y) & (y > x)", "lt(x, y)", "lt(x, y)"),
        ("(i + 1 + 2 - 3) * (j * 0 + 1)", "i", "i"),
        ("i * j - j * i", "view(0)", "view(0)"),
        ("i * j // j", "div(mul(i, j), j)", "div(mul(i, j), j)"),
        ("i * 8 // 8", "div(mul(i, 8), 8)", "div(mul(i, 8), 8)"),
        ("(int32(b) * 8 + i % 8) // 8", "i32(b)", "i32(b)"),
        ("where(int64(b) < 0, 1, clip(int64(b), 0, 255))", "i64(b)", "i64(b)"),
        ("float16(float32(h))", "h", "h"),
        ("float32(float16(x))", "f32(f16(x))", "f32(f16(x))"),
        ("float32(float64(x) * float64(y))", "mul(x, y)", "mul(x, y)"),
    ];
    for (source, exact, fast) in table {
        for (rules, expected) in [(&*EXACT, exact), (&*FAST_MATH, fast)] {
            let graph = graph(Terms::new(rules), source);
            assert_eq!(spell(&graph, graph.results[0].1), expected, "{source}");
        }
    }
}

#[test]
fn dead_nodes_and_proved_checks_go_and_inputs_stay() {
    let graph = graph(Terms::new(&EXACT), "i ** (j & 3) * 0");
    assert_eq!(graph.inputs.iter().map(|(name, _)| &**name).collect::<Vec<_>>(), ["i", "j"]);
    assert_eq!((graph.nodes.len(), graph.checks.len()), (4, 0));
    assert_eq!(self::graph(Terms::new(&EXACT), "i ** j * 0").checks.len(), 1);
}

#[test]
fn rules_that_never_end_are_stopped() {
    static ENDLESS: LazyLock<Compiled> =
        LazyLock::new(|| Compiled::new(rules! { x - y => (x * 1 - y) + (x * 2 - y), ANY; }));
    let graph = graph(Terms::new(&ENDLESS), &format!("x{}", " - y".repeat(1000)));
    assert!((10_000..200_000).contains(&graph.nodes.len()), "{}", graph.nodes.len());
}

/// Rules reach through views and reductions, as those that recognise whole layers must.
#[test]
fn a_rule_finds_a_spelled_out_layer_norm() {
    let mean = |name: Variable, term: Pattern, count: Variable| view(name.is(reduce(RedOp::Add, term)) / count);
    let deviation = view(sqrt(mean(q, u * u, z) + a));
    let same_axes = |m: &Match| m.terms[m[r]].primitive == m.terms[m[q]].primitive;
    let found = Compiled::new(
        rules! { u.is(x - mean(r, x.into(), y)) / deviation.clone() => Right::Closure(|m| Some(m[x])), FLOATS, if same_axes; },
    );
    for (axis, fires) in [(1, true), (0, false)] {
        let source =
            format!("_d = x - mean(x, 1, keepdims=True); _d / sqrt(1e-5 + mean(_d**2, {axis}, keepdims=True))");
        let (graph, mut terms) = (graph(Terms::new(&EXACT), &source), Terms::default());
        let ids: Vec<NodeId> = graph.nodes.iter().map(|node| terms.add(node.clone())).collect();
        let firing = found.rewrite(&mut terms, ids[graph.results[0].1.index()]);
        assert_eq!(firing.map(|firing| firing.result), fires.then_some(graph.inputs[0].1));
    }
}
