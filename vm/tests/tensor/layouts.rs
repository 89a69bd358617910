//! Arguments with strides, which are read and updated where they lie. Their row-major copies are the judge.

use super::{content, vms};
use lanevm::{Arg, DType, Program, Tensor, Vm, ix};
use lanevm_graph::{Graph, Layout};

const SHAPE: [usize; 3] = [6, 20, 20];

/// Fortran order, a turned order, a window, and steps that skip and go backward: each with its first element.
const VIEWS: [(usize, [isize; 3]); 4] = [(0, [1, 6, 120]), (0, [20, 120, 1]), (7, [700, 30, 1]), (38, [800, 40, -2])];

fn memory() -> Vec<f64> {
    (0..5000).map(|at| f64::from(at * 13 % 17) - 5.0).collect()
}

fn positions((first, strides): (usize, [isize; 3])) -> impl Iterator<Item = usize> {
    let at = move |at: isize| at / 400 * strides[0] + at / 20 % 20 * strides[1] + at % 20 * strides[2];
    (0..2400).map(move |position| first.wrapping_add_signed(at(position)))
}

#[test]
fn expressions_read_any_layout_in_place() {
    let sources = [
        "_y = exp2(x); a = x.ravel()[3:] * 2; b = x.sum(); c = x.sum(0); d = x.max((1, 2)); e = _y / _y.max(1, keepdims=True)",
        "a = x[1] @ x[2].T + x[0]; b = x.reshape(-1, 20) @ x[0]",
        "a = sort(x, 1); b = x.cumsum(0); c = x[x > 0]; d = x[[2, 0], :, int(abs(x[0, 0]))[:2]]; e = x.reshape(30, -1).T",
    ];
    let (memory, judge) = (memory(), Vm::new());
    for vm in vms() {
        for (source, view) in sources.into_iter().flat_map(|source| VIEWS.map(|view| (source, view))) {
            let x = || Arg::strided(&memory, view.0, SHAPE, view.1).unwrap();
            let kernel = vm.compile_expression(source, (("x", x()),)).unwrap();
            assert!(kernel.program().to_string().contains("strides("), "{source}");
            let dense: Vec<f64> = positions(view).map(|at| memory[at]).collect();
            let (got, expected) =
                (kernel.run((x(),)).unwrap(), judge.eval(source, (("x", Arg::shaped(&dense, SHAPE)),)).unwrap());
            for (name, expected) in expected.iter() {
                assert!(content(&got[name]) == content(expected), "`{name}` of {source} for {view:?}");
            }
        }
    }
}

/// The program that gives `x` and `y` their new values, if they have this `layout`.
fn updating(new: fn(&Tensor, &Tensor) -> [Tensor; 2], layout: Option<Layout>) -> Program {
    let [x, y] = ["x", "y"].map(|name| Tensor::input(name, DType::F64, ["k", "n", "n"]));
    let [new_x, new_y] = new(&x, &y);
    let mut graph = Graph::new(&[new_x.updates(&x), new_y.updates(&y)]).unwrap();
    graph.layouts.extend(layout.into_iter().flat_map(|layout| ["x", "y"].map(|name| (name.into(), layout.clone()))));
    Program::parse(&lanevm_isa::text::print(&lanevm_lower::lower(&graph, "update").unwrap())).unwrap()
}

#[test]
fn updates_write_any_layout_in_place() {
    type New = fn(&Tensor, &Tensor) -> [Tensor; 2];
    // Each with the most arrays of the inputs' size that it may hold in temporaries.
    let cases: [(New, usize); 6] = [
        (|x, y| [y.clone(), x.clone()], 0),
        (|x, y| [x + y, x - y], 0),
        (|x, y| [x.scatter(ix![0], x.index(ix![1]) + 1.0), y.scatter_add(ix![.., 2], x.index(ix![.., 0]))], 0),
        (|x, y| [x.roll(1, 2) + y, x.swapaxes(1, 2) * y.sum(..)], 2),
        (|x, y| [x.matmul(y.index(ix![0])) + x, y.sort(2)], 8),
        (|x, y| [x * 2.0, y + (x * 2.0).ravel().cumsum(0).reshape(x.shape().unwrap())], 1),
    ];
    let layouts = [([2, 1, 0], true), ([1, 0, 2], true), ([0, 1, 2], true), ([0, 1, 2], false)];
    let vm = Vm::new();
    for (case, (new, temporaries)) in cases.into_iter().enumerate() {
        let judge = vm.load(&updating(new, None)).unwrap();
        for (view, (order, is_unit)) in VIEWS.into_iter().zip(layouts) {
            let mut memories = [memory(), memory().iter().map(|value| value * value).collect()];
            let [mut x, mut y] = memories.each_ref().map(|all| positions(view).map(|at| all[at]).collect::<Vec<f64>>());
            judge.run((Arg::shaped(&mut x, SHAPE), Arg::shaped(&mut y, SHAPE))).unwrap();
            let mut expected = memories.clone();
            for (all, new) in expected.iter_mut().zip([x, y]) {
                positions(view).zip(new).for_each(|(at, value)| all[at] = value);
            }
            let kernel = vm.load(&updating(new, Some(Layout { order: order[..].into(), is_unit }))).unwrap();
            let outputs =
                kernel.run(memories.each_mut().map(|all| Arg::strided(all, view.0, SHAPE, view.1).unwrap())).unwrap();
            let is_small = outputs.workspace_bytes() < (temporaries + 1) * 2400 * 8;
            assert!(memories == expected && is_small, "case {case} for {view:?}:\n{}", kernel.program());
        }
    }
}
