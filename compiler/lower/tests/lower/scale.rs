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
    let program = lower(&[(0..12).fold(matrix(), |x, _| (x * 2.0).softmax(-1))]);
    assert!(matches!(&program.body[..], [only] if matches!(only.kind, StmtKind::Loop(_))));
}

fn moved(source: &str, layers: usize) -> usize {
    let line = format!("chain | x:f32[n,n] i:i64[n] | _x = x; {}_x", format!("_x = {source}; ").repeat(layers));
    lower(&super::cases::Case::new(&line).results().unwrap()).instruction_count()
}

#[test]
fn chains_of_moves_grow_linearly() {
    let layers = [
        "_x[1:] + _x[:-1]",
        "_x[::2] + _x[::-2]",
        "_x + _x.T",
        "roll(_x, 1, 0) + roll(_x, -1, 1)",
        "concatenate([_x, x])",
        "_x.T.reshape(-1)[::-1].reshape(x.shape)",
        "_x[i] + _x[:, i]",
        "cumsum(_x, 0).T",
        "sum(_x[_x > 0]) + x",
    ];
    for layer in layers {
        let (short, long) = (moved(layer, 10), moved(layer, 60));
        assert!(long <= short * 12, "`{layer}`: {short} instructions grow to {long}");
    }
}

#[test]
fn each_of_many_parts_has_one_loop() {
    let parts = (0..200).map(|part| Tensor::input(&format!("x{part}"), DType::F32, [format!("n{}", part % 20)]));
    assert_eq!(lower(&[Tensor::concatenate(parts, 0)]).instruction_count(), 200 * 3);
}
