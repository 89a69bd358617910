//! Large graphs lower without recursion, to programs that grow linearly.

use super::lower;
use lanevm_graph::{Axes, Tensor};
use lanevm_isa::{DType, StmtKind};

fn matrix() -> Tensor {
    Tensor::input("x", DType::F32, ["rows", "cols"])
}

#[test]
fn a_chain_of_a_hundred_thousand_nodes_is_one_loop_nest() {
    let chain = (0..50_000).fold(matrix(), |x, _| &x * &x + 0.5);
    assert_eq!(lower(&[chain]).instruction_count(), 100_000 + 4);
}

#[test]
fn chains_of_reductions_are_not_recomputed() {
    let count = |axis: fn(isize) -> isize, layers| {
        let chain = (0..layers).fold(matrix(), |x, layer| &x - x.mean(Axes::keep(axis(layer))));
        lower(&[chain]).instruction_count()
    };
    for axis in [|_| 1, |layer| layer % 2] as [fn(isize) -> isize; 2] {
        let (short, long) = (count(axis, 200), count(axis, 2000));
        assert!(long <= short * 11, "{short} instructions grow to {long}");
    }
}

#[test]
fn row_wise_layers_share_one_nest() {
    let program = lower(&[(0..50).fold(matrix(), |x, _| (x * 2.0).softmax(-1))]);
    assert!(matches!(&program.body[..], [only] if matches!(only.kind, StmtKind::Loop(_))));
}
