//! The Rust API.

use lanevm_graph::{Axes, Dim, Graph, Tensor};
use lanevm_isa::{DType, Type};

fn vector(name: &str, dtype: DType) -> Tensor {
    Tensor::input(name, dtype, ["n"])
}

fn error(results: &[Tensor]) -> String {
    Graph::new(results).unwrap_err().to_string()
}

/// Apart from `bf16`, this is the table of `numpy.result_type`.
#[test]
fn promotion_table() {
    let row = |a: Type| {
        let sum = |b: Type| format!("{:5}", (vector("a", a.into()) + vector("b", b.into())).dtype().unwrap());
        Type::ALL.map(sum).concat().trim_end().to_owned()
    };
    insta::assert_snapshot!(Type::ALL.map(row).join("\n"));
}

#[test]
fn numbers_are_weak_on_either_side() {
    let (x, small) = (vector("x", DType::F32), vector("small", DType::U8));
    assert_eq!((2.0 * &x + 1).softmax(-1).dtype(), Some(DType::F32));
    assert_eq!((1 - &small * 2_usize).dtype(), Some(DType::U8));
    assert_eq!((&small * 0.5_f32).dtype(), Some(DType::F64));
    assert_eq!((true & !small.less(300)).dtype(), Some(DType::Bool));
    assert_eq!(error(&[small + 300]), "add: the integer 300 is out of range for u8");
}

#[test]
fn shapes_broadcast_and_reduce() {
    let x = Tensor::input("x", DType::F32, [Dim::from("n"), 1.into(), 3.into()]);
    let y = &x * Tensor::input("y", DType::F32, [5, 1]);
    let shapes = [&y, &y.sum(..), &y.max([0, -1]), &y.var(Axes::keep(1), 1)].map(|tensor| format!("{tensor:?}"));
    assert_eq!(shapes, ["Tensor(f32[n, 5, 3])", "Tensor(f32[])", "Tensor(f32[5])", "Tensor(f32[n, 1, 3])"]);
}

#[test]
fn the_first_error_travels_to_the_result() {
    let wrong = vector("a", DType::F32) - Tensor::input("b", DType::F32, ["n", "m"]);
    let result = (wrong.exp() + 1.0).sum(7);
    assert_eq!((result.dtype(), result.shape()), (None, None));
    assert_eq!(error(&[result]), "subtract: the shapes [n] and [n, m] do not broadcast together");
    assert_eq!(error(&[Tensor::input("x", DType::F32, [1; 9])]), "input: `x` has rank 9; the most is 8");
}

#[test]
fn names_have_one_meaning() {
    let (late, x) = (|| vector("late", DType::F32), vector("x", DType::F32));
    let graph = Graph::new(&[late() + &x, (late() + vector("x", DType::F32)).named("again")]).unwrap();
    let names = |list: &[(std::sync::Arc<str>, _)]| list.iter().map(|(name, _)| name.to_string()).collect::<Vec<_>>();
    assert_eq!(names(&graph.inputs), ["x", "late"]);
    assert_eq!(names(&graph.results), ["out0", "again"]);
    assert_eq!(graph.nodes.len(), 3);
    assert_eq!(error(&[&x + vector("x", DType::I8)]), "two inputs are named `x`: one is f32[n], the other i8[n]");
    assert_eq!(error(&[x.named("y"), x.exp().named("y")]), "two results are named `y`");
}

#[test]
fn tensors_cross_threads() {
    let x = vector("x", DType::I16);
    assert_eq!(std::thread::scope(|scope| scope.spawn(|| x.sqrt()).join().unwrap()).dtype(), Some(DType::F32));
}
