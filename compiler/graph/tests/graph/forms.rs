//! The printer and the verifier of graphs.

use lanevm_graph::{Dim, Graph, NodeId, Primitive, Tensor, ix};
use lanevm_isa::{DType, Type};

fn graph() -> Graph {
    let x = Tensor::input("x", DType::F32, ["n", "m"]);
    Graph::new(&[(x.transpose(..).exp() * 2.5).sum(1).named("y")]).unwrap()
}

#[test]
fn each_node_is_a_line() {
    let expected = r#"%0: f32[n, m] = input "x"
%1: f32[m, n] = view[i1, i0] %0
%2: f32[m, n] = exp %1
%3: f32[] = constant 2.5
%4: f32[m, n] = mul %2, %3
%5: f32[m] = reduce.add(axes=[1]) %4
result "y" = %5
"#;
    assert_eq!(graph().to_string(), expected);
}

#[test]
fn counts_are_numbered_within_their_graph() {
    let print = || {
        let x = Tensor::input("x", DType::F32, ["n"]);
        Graph::new(&[x.index(ix![x.greater(0)]), x.index(ix![x.less(0)])]).unwrap().to_string()
    };
    assert!(print().contains("f32[count1] = compress") && print().contains("define count1"), "{}", print());
    assert_eq!(print(), print());
}

#[test]
fn a_damaged_graph_is_refused() {
    type Damage = fn(&mut Graph);
    let cases: [(Damage, &str); 8] = [
        (|graph| graph.nodes[2].sources[0] = NodeId(4), "%2: a source comes later"),
        (|graph| graph.nodes[2].sources[0] = NodeId(0), "%2: a source has another shape"),
        (|graph| graph.nodes[3].ty = Type::F64, "%3: its type or shape"),
        (|graph| graph.nodes[5].shape = [Dim::from("n")].into_iter().collect(), "%5: its type or shape"),
        (|graph| graph.nodes[1].sources.clear(), "%1: it cannot have 0 sources"),
        (|graph| graph.nodes[4].primitive = Primitive::Update, "%4: a graph has no such node"),
        (|graph| graph.results[0].1 = NodeId(6), "a result is no node"),
        (|graph| graph.checks.push(("".into(), NodeId(3))), "a check is no bool"),
    ];
    assert_eq!(graph().verify(), Ok(()));
    for (damage, expected) in cases {
        let mut graph = graph();
        damage(&mut graph);
        let fault = graph.verify().unwrap_err();
        assert!(fault.starts_with(expected), "{fault}");
    }
}
