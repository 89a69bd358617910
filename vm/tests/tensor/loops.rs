//! Inputs that are updated in place, and loops that carry states.

use super::vms;
use lanevm::{Arg, DType, Dim, ErrorKind, Role, Tensor, Vm, dims, ix};
use lanevm_graph::nn::{leading, overwrite, recur};

fn vector(name: &str) -> Tensor {
    Tensor::input(name, DType::F32, ["n"])
}

#[test]
fn an_update_leaves_the_old_value_for_all_that_read_it() {
    type Case = (fn(&Tensor, &Tensor) -> [Tensor; 3], [[f32; 3]; 3], bool);
    let cases: [Case; 8] = [
        (|a, b| [a + b, b * 2.0, a * 1.5], [[5., 7., 9.], [8., 10., 12.], [1.5, 3., 4.5]], false),
        (|a, b| [a + b, a - b, a * b], [[5., 7., 9.], [-3., -3., -3.], [4., 10., 18.]], true),
        (|a, b| [b.clone(), a.clone(), a.clone()], [[4., 5., 6.], [1., 2., 3.], [1., 2., 3.]], true),
        (|a, b| [a.flip(0), b + a.flip(0), b.flip(0)], [[3., 2., 1.], [7., 7., 7.], [6., 5., 4.]], true),
        (
            |a, b| [a / a.sum(..) * 6.0 + 1.0, b.clone(), b.cumsum(0)],
            [[2., 3., 4.], [4., 5., 6.], [4., 9., 15.]],
            false,
        ),
        (|a, b| [a * a, b * 0.0, a * a - a], [[1., 4., 9.], [0.; 3], [0., 2., 6.]], true),
        (|a, b| [a.cumsum(0), b.sort(0) - 4.0, a + b], [[1., 3., 6.], [0., 1., 2.], [5., 7., 9.]], true),
        (
            |a, b| [a.scatter([0], a.index([2])), b.scatter([1], 0), b + 0.5],
            [[3., 2., 3.], [4., 0., 6.], [4.5, 5.5, 6.5]],
            true,
        ),
    ];
    for (vm, (number, (make, expected, waits))) in
        vms().iter().flat_map(|vm| cases.iter().enumerate().map(move |case| (vm, case)))
    {
        let (a, b) = (vector("a"), vector("b"));
        let [new_a, new_b, out] = make(&a, &b);
        let kernel = vm.compile(&[new_a.updates(&a), out, new_b.updates(&b)]).unwrap();
        let roles: Vec<Role> = kernel.program().signature().iter().map(|parameter| parameter.role()).collect();
        assert_eq!(roles, [Role::InOut, Role::InOut, Role::Out]);
        let [mut a, mut b, mut out] = [[1.0_f32, 2.0, 3.0], [4.0, 5.0, 6.0], [f32::NAN; 3]];
        let outputs = kernel.run((&mut a, &mut b, ("out", &mut out))).unwrap();
        assert_eq!([a, b, out], *expected, "case {number}");
        assert!(*waits || outputs.workspace_bytes() == 0, "case {number}:\n{}", kernel.program());
    }
}

#[test]
fn updates_that_go_together_share_one_pass() {
    let (weight, momentum, gradient) = (vector("weight"), vector("momentum"), vector("gradient"));
    let faster = &momentum * 0.5 + &gradient + &weight * 0.25;
    let kernel = Vm::new().compile(&[(&weight - &faster).updates(&weight), faster.updates(&momentum)]).unwrap();
    assert_eq!(kernel.program().loop_nest_count(), 1);
    let (mut weight, mut momentum) = ([4.0_f32; 50], [2.0_f32; 50]);
    kernel.run((&mut weight, &mut momentum, &[1.0_f32; 50])).unwrap();
    assert_eq!((weight, momentum), ([1.0; 50], [3.0; 50]));
}

#[test]
fn a_product_does_not_overwrite_its_own_operand() {
    let w = Tensor::input("w", DType::F32, ["n", "n"]);
    for vm in vms() {
        let mut data = [1.0_f32; 40 * 40];
        vm.compile(&[(&w - w.matmul(&w)).updates(&w)]).unwrap().run([Arg::shaped(&mut data, [40, 40])]).unwrap();
        assert_eq!(data, [-39.0; 40 * 40]);
    }
}

#[test]
fn overwriting_part_of_an_input_touches_only_that_part() {
    let (log, new, past) = (
        Tensor::input("log", DType::I32, dims![2, "room"]),
        Tensor::input("new", DType::I32, dims![2, "n"]),
        Dim::from("past"),
    );
    let longer = overwrite(&log, 1, &past, &new, "the log is full");
    for vm in vms() {
        let kernel = vm.compile(&[longer.updates(&log), leading(&longer, 1, &(&past + "n")).sum(1)]).unwrap();
        let mut log = [1, 9, 9, 9, 2, 9, 9, 9];
        let mut run = |past: i64| kernel.run((Arg::shaped(&mut log, [2, 4]), Arg::shaped(&[3, 4, 5, 6], [2, 2]), past));
        assert!(run(3).unwrap_err().to_string().contains("the log is full"));
        let outputs = run(1).unwrap();
        assert_eq!((outputs["out"].as_slice::<i64>().unwrap(), outputs.workspace_bytes()), (&[8, 13][..], 0));
        assert_eq!(log, [1, 3, 4, 9, 2, 5, 6, 9]);
    }
}

#[test]
fn wrong_updates_are_errors() {
    let (x, vm) = (vector("x"), Vm::new());
    let cases = [
        (vec![x.updates(&(&x + 1.0))], ErrorKind::Program, "only a tensor from `Tensor::input`"),
        (vec![x.astype(DType::F64).updates(&x)], ErrorKind::Type, "`x` is f32, but its new value is f64"),
        (vec![x.sum(0).updates(&x)], ErrorKind::Shape, "new value of `x` has the shape [], but must have [n]"),
        (vec![x.updates(&x), x.exp().updates(&x)], ErrorKind::Program, "two results update `x`"),
    ];
    for (results, kind, words) in cases {
        let error = vm.compile(&results).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_loop_carries_its_states_and_stacks_its_outputs() {
    let (xs, scale) = (Tensor::input("xs", DType::I64, dims!["steps", 2]), Tensor::scalar_input("scale", DType::I64));
    let (scaled, zeros) = (&xs * &scale + (xs.sum(..) - xs.sum(..)), Tensor::zeros(DType::I64, [2]));
    let (last, all) = recur(&"steps".into(), &[zeros.clone(), zeros + 1, scale.clone()], |step, states| {
        let [a, b, count] = states else { unreachable!() };
        (vec![b.clone(), a + b + scaled.index([step]), count + step], vec![a.flip(0), count * &scale])
    });
    for vm in vms() {
        let kernel = vm.compile(&[&last[..], &all[..]].concat()).unwrap();
        let run = |xs: &[i64]| {
            let outputs = kernel.run((Arg::shaped(xs, [xs.len() / 2, 2]), 10_i64)).unwrap();
            outputs.iter().map(|(_, array)| array.as_slice::<i64>().unwrap().to_vec()).collect::<Vec<_>>()
        };
        assert_eq!(run(&[]), [&[0, 0][..], &[1, 1], &[10], &[], &[]]);
        assert_eq!(
            run(&[1, 2, 3, 4, 5, 6]),
            [&[42, 62][..], &[103, 143], &[13], &[0, 0, 1, 1, 21, 11], &[100, 100, 110]]
        );
    }
}

#[test]
fn loops_nest_and_follow_each_other() {
    let x = vector("x");
    let (outer, _) = recur(&"rounds".into(), std::slice::from_ref(&x), |round, outer| {
        let (inner, _) =
            recur(&3.into(), outer, |_, inner| (vec![&inner[0] + &outer[0] + round.astype(DType::F32)], vec![]));
        (inner, vec![])
    });
    let (_, picked) = recur(&2.into(), &[], |step, _| (vec![], vec![outer[0].index(ix![step])]));
    for vm in vms() {
        let kernel = vm.compile(&picked).unwrap();
        assert_eq!(kernel.run((&[1.0_f32, 2.0, 3.0], 2)).unwrap()["out"].as_slice::<f32>().unwrap(), [19.0, 35.0]);
        assert!(kernel.run((&[1.0_f32], 2)).unwrap_err().to_string().contains("out of range"));
        assert!(kernel.run((&[1.0_f32, 2.0], -1)).is_err());
    }
}
