//! Large graphs lower without recursion, to programs that grow linearly.

use super::lower;
use lanevm_graph::{Axes, Graph, Tensor, ix, nn, parse};
use lanevm_isa::stop::{Stopped, Watch};
use lanevm_isa::{BufferKind, DType, Data, StmtKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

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
        "_x[int(_x[0])]",
        "_x[int(_x), int(_x)]",
        "take_along_axis(_x, int(_x), 0)",
        "pad(_x, 1)[2:, 1:-1] + pad(_x, 1)[:-2, 1:-1]",
        "where(_x > 0, _x.T, _x[::-1])",
        "concatenate([(_x[0] + _x[:, 0])[None], x[1:]])",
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

#[test]
fn the_parts_of_a_concatenation_share_a_long_chain() {
    let chain = (0..200).fold(matrix(), |x, _| x.sin() + 0.5);
    let count = lower(&[Tensor::concatenate((0..200).map(|part| &chain + part), 0)]).instruction_count();
    assert!(count < 2000, "{count} instructions");
}

#[test]
fn each_slice_of_a_concatenation_finds_its_part_within_the_budget() {
    let parts = (0..2000).map(|part| Tensor::input(&format!("x{part}"), DType::F32, [3]));
    let joined = Tensor::concatenate(parts, 0);
    let slices: Vec<Tensor> = (0..2000).map(|part| joined.index(ix![3 * part..3 * part + 3])).collect();
    let graph = Graph::new(&slices).unwrap();
    let (program, _) = lanevm_lower::lower_labelled(&graph, "kernel", &lanevm_target::Target::AVX2, 20_000, 1).unwrap();
    assert!(program.instruction_count() <= 2000 * 3);
}

#[test]
fn overlapping_slices_of_a_table_are_not_all_packed() {
    let table = nn::constant(DType::F32, &[164, 64], Data::from_bytes(&[1; 164 * 64 * 4]));
    let x = Tensor::input("x", DType::F32, [8, 100]);
    let program = lower(&(0..64).map(|row| x.matmul(table.index(ix![row..row + 100]))).collect::<Vec<Tensor>>());
    let size = |kind: &BufferKind| if let BufferKind::Const(data) = kind { data.size() } else { 0 };
    assert!(program.buffers.iter().map(|buffer| size(&buffer.kind)).sum::<usize>() <= 10 * 164 * 64 * 4);
}

#[test]
fn every_stage_polls_for_a_stop() {
    let results = [matrix().exp().sum(..)];
    let graph = Graph::new(&results).unwrap();
    let program = lower(&results);
    let stages: [&dyn Fn() -> String; 5] = [
        &|| parse("x + 1", [("x", matrix())]).unwrap_err().to_string(),
        &|| format!("{:?}", results[0].grad(&matrix())),
        &|| Graph::new(&results).unwrap_err().to_string(),
        &|| lanevm_lower::lower(&graph, "kernel").unwrap_err().message,
        &|| lanevm_isa::Program::new(program.clone().into_draft()).unwrap_err().message,
    ];
    for stage in stages {
        let flag = Arc::new(AtomicBool::new(false));
        let outcome = Watch(Some(flag.clone())).run(|| {
            flag.store(true, Ordering::Relaxed);
            assert!(stage().contains("compiling was cancelled"));
        });
        assert_eq!(outcome, Err(Stopped));
    }
}
