//! Layers that exporters spell out become the programs of the operators that name them.

use crate::notation::{file, graph, load};
use lanevm::Vm;

fn program(inputs: &str, nodes: &str) -> String {
    let model = load(&file(23, graph(&format!("{inputs}\n{nodes}\ny"), &[]))).unwrap();
    Vm::new().compile_model(&model).unwrap().program().to_string()
}

/// `spelled` is `named`, and is not once any of the `changes` is made.
#[track_caller]
fn check(inputs: &str, spelled: &str, named: &str, changes: &[(&str, &str)]) {
    let expected = program(inputs, named);
    assert_eq!(program(inputs, spelled), expected);
    for (old, new) in changes {
        assert_ne!(program(inputs, &spelled.replace(old, new)), expected, "{new}");
    }
}

#[test]
fn layer_norm() {
    let spelled = "m = ReduceMean x [-1]
        d = Sub x m
        s = Pow d 2.0
        v = ReduceMean s [1]
        e = Add 1e-5 v
        r = Sqrt e
        n = Div d r
        y = Mul n 2.0";
    let changes = [("Pow d", "Pow x"), ("s [1]", "s [0]"), ("Sub x", "Sub 1.0")];
    check("x f32[n,24]", spelled, "n = LayerNormalization x 2.0\ny = Identity n", &changes);
}

#[test]
fn gelu() {
    let exact = "a = Div x 1.4142135\ne = Erf a\ng = Add e 1.0\nh = Mul x g\ny = Mul h 0.5";
    check("x f32[n]", exact, "y = Gelu x", &[("1.4142135", "1.414"), ("0.5", "0.25"), ("Mul x g", "Mul a g")]);
    let tanh = "h = Mul x 0.5
        p = Pow x 3.0
        c = Mul p 0.044715
        s = Add x c
        u = Mul s 0.7978846
        t = Tanh u
        g = Add t 1.0
        y = Mul h g";
    check("x f32[n]", tanh, "y = Gelu x approximate=tanh", &[("3.0", "2.0"), ("t 1.0", "t 2.0")]);
}

#[test]
fn attention() {
    let inputs = "q f32[b,2,n,16]; k f32[b,2,n,16]; v f32[b,2,n,16]; mask f32[b,1,1,n]";
    let spelled = "t = Transpose k perm=[0,1,3,2]
        p = MatMul q t
        s = Div p 4.0
        w = Softmax s
        y = MatMul w v";
    check(inputs, spelled, "y = Attention q k v scale=0.25", &[("Softmax s", "Softmax s axis=2"), ("Div", "Sub")]);

    // With a mask, the operator and the chain differ for a query that sees no key. Both work in blocks of queries, so
    // neither needs memory for all the scores of a head.
    let added = spelled.replace("w = Softmax s", "m = Add s mask\nw = Softmax m");
    let filled = added.replace("m = Add s mask", "seen = Greater mask 0.0\nm = Where seen s -3e38");
    let is_quadratic =
        |nodes: &str| program(inputs, nodes).lines().any(|line| line.contains(".local") && line.contains("n, n]"));
    for nodes in [&added, &filled, "y = Attention q k v mask is_causal=1 softcap=9.0"] {
        assert!(!is_quadratic(nodes), "{nodes}");
    }
    assert!(is_quadratic(&added.replace("Add", "Sub")));
}

#[test]
fn casts_that_change_nothing_are_passed_over_and_never_followed_in_a_circle() {
    let spelled = "s = Div x 1.4142135\ne = Erf s\na = Add e 1.0\nb = Identity a\nh = Mul x b\ny = Mul h 0.5";
    check("x f32[n]", spelled, "y = Gelu x", &[]);

    let body = graph("\nx = Identity x\nr = MatMul x x\nr", &[]);
    let model = load(&file(23, graph("x f32[2,2]\ny = If true then_branch=@0 else_branch=@0\ny", &[body]))).unwrap();
    assert!(Vm::new().compile_model(&model).unwrap().program().instruction_count() > 0);
}
