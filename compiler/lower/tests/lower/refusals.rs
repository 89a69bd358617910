//! Lengths that a program cannot have are errors that say why.

use lanevm_graph::{Dim, Graph, Tensor};
use lanevm_isa::DType;

fn refusal(result: Tensor) -> String {
    lanevm_lower::lower(&Graph::new(&[result]).unwrap(), "kernel").unwrap_err().message
}

#[test]
fn a_name_is_bound_before_an_input_computes_with_it() {
    let pairs = Tensor::input("pairs", DType::F32, [Dim::from("n") * 2]);
    let message = refusal(pairs.sum(..) + Tensor::input("x", DType::F32, ["n"]));
    assert!(message.contains("`pairs` has the length 2*n"), "{message}");
}

#[test]
fn a_formula_cannot_grow_without_limit() {
    let x = Tensor::input("x", DType::F32, ["n"]);
    let squared = (0..40).fold(x, |x, _| (x.expand_dims(1) + &x).ravel().pad([[1, 0]], lanevm_graph::Pad::Edge));
    assert!(Graph::new(&[squared]).unwrap_err().to_string().contains("too large"));
}
