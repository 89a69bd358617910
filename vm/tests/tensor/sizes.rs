//! Which sizes and numbers an expression compiles in, and which it leaves to the launch.

use lanevm::{Arg, Array, DType, ErrorKind, Vm};

fn zeros(shape: &[usize]) -> Array {
    Array::zeros(DType::F32, shape).unwrap()
}

/// The batch passes through lengths that equal the widths, and that leave one row or none after a slice.
#[test]
fn a_new_batch_size_compiles_nothing() {
    type Rows = fn(usize) -> usize;
    let cases: [(&str, Rows); 9] = [
        ("softmax(x @ w + w[0])", |n| n),
        ("x[2:] - 2 * x[1:-1] + x[:-2]", |n| n - 2),
        ("concatenate([x[::2], x[1::2], w.T])", |n| n + 3),
        ("pad(roll(x, 1, 0), 1, 'edge').reshape(-1, 2)", |n| n * 4 + 8),
        ("sort(cumsum(x, 0), 0)[:len(x) // 2] / x.size", |n| n / 2),
        ("x[x[:, 0] == 0] * arange(6)", |n| n),
        ("((x[:, None] - x) ** 2).sum(-1).argmin(1)", |n| n),
        ("tile(x, (k, 1))[k:] + uniform(size=6, seed=k)", |n| n * (n + 1) - (n + 1)),
        ("topk(einsum('bi,ij->bj', x, w), 2)[0]", |n| n),
    ];
    for (source, rows) in cases {
        let vm = Vm::new();
        for batch in 2..12 {
            let outputs =
                vm.eval(source, (("x", &zeros(&[batch, 6])), ("w", &zeros(&[6, 3])), ("k", batch as i32 + 1)));
            assert_eq!(outputs.unwrap()["out"].shape()[0], rows(batch), "{source}");
        }
        assert_eq!(vm.cache_stats().misses, 1, "{source}");
    }
}

#[test]
fn sizes_that_change_the_meaning_get_a_kernel_of_their_own() {
    let (vm, data) = (Vm::new(), [1, 2, 3, 4, 5, 6]);
    let eval = |x: usize, y: usize| vm.eval("x[1:5] + y", (("x", &data[..x]), ("y", &data[..y])))?.into_single();
    for _ in 0..2 {
        assert_eq!(eval(4, 3).unwrap().as_slice::<i32>().unwrap(), [3, 5, 7]);
        assert_eq!(eval(3, 2).unwrap().as_slice::<i32>().unwrap(), [3, 5]);
        assert_eq!(eval(2, 3).unwrap().as_slice::<i32>().unwrap(), [3, 4, 5]);
        assert_eq!(eval(6, 4).unwrap().as_slice::<i32>().unwrap(), [3, 5, 7, 9]);
        assert!(eval(4, 2).unwrap_err().to_string().starts_with("add: the shapes [3] and [2] do not broadcast"));
        assert_eq!(vm.cache_stats().misses, 3);
    }
}

#[test]
fn a_kept_kernel_refuses_sizes_that_change_the_meaning() {
    let data = [1, 2, 3, 4, 5, 6];
    let kernel = Vm::new().compile_expression("sum(x[:4])", (("x", &data[..3]),)).unwrap();
    assert_eq!(kernel.run((&data[..2],)).unwrap()["out"].as_slice::<i64>().unwrap(), [3]);
    let error = kernel.run((&data,)).unwrap_err();
    assert!(error.kind() == ErrorKind::Assertion && error.to_string().contains("compile it again"), "{error}");
}

#[test]
fn a_number_that_is_an_axis_is_compiled_in() {
    let (vm, x) = (Vm::new(), [1, 2, 3, 4, 5, 6]);
    for (axis, expected) in [(0, &[5, 7, 9][..]), (1, &[6, 15]), (0, &[5, 7, 9])] {
        let outputs = vm.eval("sum(x, axis=k)", (("x", Arg::shaped(&x, [2, 3])), ("k", axis))).unwrap();
        assert_eq!(outputs["out"].as_slice::<i64>().unwrap(), expected);
    }
    assert_eq!(vm.cache_stats().misses, 2);
}

#[test]
fn an_array_of_rank_0_that_is_an_axis_is_compiled_in_and_checked() {
    let (vm, x, axes) = (Vm::new(), [1, 2, 3, 4, 5, 6], [[1_i64], [2]]);
    let args = |axis: usize| (("x", Arg::shaped(&x, [2, 3])), ("k", Arg::shaped(&axes[axis], [0; 0])));
    for (axis, expected) in [(0, &[5, 7, 9][..]), (1, &[6, 15]), (0, &[5, 7, 9])] {
        assert_eq!(vm.eval("sum(x, axis=k - 1)", args(axis)).unwrap()["out"].as_slice::<i64>().unwrap(), expected);
    }
    assert_eq!(vm.cache_stats().misses, 2);
    let error = vm.compile_expression("sum(x, axis=k - 1)", args(0)).unwrap().run(args(1)).unwrap_err();
    assert!(error.to_string().contains("compiled for another value of `k`"), "{error}");
}

#[test]
fn the_order_of_an_einsum_follows_the_sizes() {
    let vm = Vm::new();
    for [first, last] in [[5, 300], [300, 5], [6, 290], [280, 7]] {
        // Integers are not tiled, so the workspace holds only the first product.
        let shapes = [("a", [first, 200]), ("b", [200, 200]), ("c", [200, last])];
        let args = shapes.map(|(name, shape)| (name, Array::zeros(DType::I32, shape).unwrap()));
        let outputs =
            vm.eval("einsum('ij,jk,kl', a, b, c)", args.each_ref().map(|(name, array)| Arg::named(name, array)));
        // The wrong order would hold a product of 200 by 280 or more.
        assert!(outputs.unwrap().workspace_bytes() < 200 * 280);
    }
    assert_eq!(vm.cache_stats().misses, 2);
}
