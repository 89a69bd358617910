//! Arguments whose elements are not row-major.

use crate::{kernels, message, vms_within};
use lanevm::{Arg, ErrorKind, Limits, Vm};
use ndarray::{Array2, Array3, ArrayViewMut2, ShapeBuilder, s};

/// Adds `x`, and the row's number, to `y`.
fn update(x_strides: &str, y_strides: &str) -> String {
    format!(
        ".program p
         .in x i32[n, m] {x_strides}
         .inout y i32[n, m] {y_strides}
         LOOP.PAR i, n
           LOOP.PAR j, m
             LDG a, x[i, j]
             LDG b, y[i, j]
             CVT.i32 row, i
             ADD b, b, a
             ADD b, b, row
             STG y[i, j], b
           END
         END"
    )
}

const LAYOUTS: usize = 6;

/// One of the ways in which an array of this shape may lie within a larger one.
fn part(whole: &mut Array2<i32>, layout: usize, [n, m]: [usize; 2]) -> ArrayViewMut2<'_, i32> {
    match layout {
        0 => whole.slice_mut(s![..n, ..m]),
        1 => whole.slice_mut(s![1..=m, ..n]).reversed_axes(),
        2 => whole.slice_mut(s![..n;-1, ..m;-1]),
        3 => whole.slice_mut(s![..2 * n;2, ..3 * m;3]),
        4 => whole.slice_mut(s![..2 * m;-2, ..n]).reversed_axes(),
        _ => ArrayViewMut2::from_shape((n, m), whole.as_slice_mut().unwrap()).unwrap(),
    }
}

fn numbered(side: usize) -> Array2<i32> {
    Array2::from_shape_fn((side, side), |(i, j)| (i * 1000 + j) as i32)
}

#[test]
fn any_layout_suits_any_declaration_and_gaps_stay_as_they_are() {
    let declarations = [("strides(s, t)", "strides(u, v)"), ("strides(1, s)", "strides(u, 1)"), ("", "")];
    for kernel in declarations.into_iter().flat_map(|(x, y)| kernels(&update(x, y))) {
        for (shape, side) in [([5, 7], 21), ([1, 9], 27), ([9, 1], 27), ([0, 3], 9), ([150, 101], 310)] {
            for (from, to) in (0..LAYOUTS).flat_map(|layout| [(layout, layout), (layout, (layout + 1) % LAYOUTS)]) {
                let (mut x, mut y) = (numbered(side), -numbered(side) * 7);
                let (x, mut expected) = (part(&mut x, from, shape), y.clone());
                part(&mut expected, to, shape).indexed_iter_mut().for_each(|(at, y)| *y += x[at] + at.0 as i32);
                kernel.run((x.view(), part(&mut y, to, shape))).unwrap();
                assert_eq!(y, expected, "{shape:?} from layout {from} to {to}, on {}", kernel.engine());
            }
        }
    }
}

#[test]
fn a_program_reads_its_strides_and_uses_the_memory_in_place() {
    let source = ".program p\n.in x i32[n, m] strides(s, t)\n.out y i64[2]\nSTG y[0], s\nSTG y[1], t";
    let (x, kernel) = ([0; 40], &kernels(source)[0]);
    let strides = |arg: Arg| kernel.run([arg]).unwrap()["y"].as_slice::<i64>().unwrap().to_vec();
    assert_eq!(strides(Arg::strided(&x, 30, [3, 4], [-10, 2]).unwrap()), [-10, 2]);
    assert_eq!(strides(Arg::strided(&x, 0, [3, 4], [0, 1]).unwrap()), [0, 1]);
    assert_eq!(strides(Arg::shaped(&x, [5, 8])), [8, 1]);
    // Another shape over strided elements needs a copy.
    assert_eq!(strides(Arg::shaped(Arg::strided(&x, 0, [3, 4], [1, 3]).unwrap(), [2, 6])), [6, 1]);
}

#[test]
fn literal_and_computed_strides_are_checked() {
    let source = ".program p\n.in x i32[n, m] strides(2*m, 2)\n.out y i32[]\nLDG v, x[n-1, m-1]\nSTG y[], v";
    let x: Vec<i32> = (0..12).collect();
    for kernel in kernels(source) {
        assert_eq!(
            kernel.run([Arg::strided(&x, 1, [2, 3], [6, 2]).unwrap()]).unwrap()["y"].as_slice::<i32>().unwrap(),
            [11]
        );
        assert_eq!(
            kernel.run([Arg::strided(&x, 0, [1, 3], [99, 2]).unwrap()]).unwrap()["y"].as_slice::<i32>().unwrap(),
            [4]
        );
        assert_eq!(
            message(kernel.run([Arg::shaped(&x, [4, 3])])),
            "the argument `x` has the strides [3, 1], which do not suit `.in x i32[n, m] strides(2*m, 2)` (with m = 3 from `x`)"
        );
    }
}

#[test]
fn strides_must_stay_within_the_slice() {
    let x = [0_u8; 12];
    assert!(Arg::strided(&x, 11, [3, 4], [-4, -1]).is_ok() && Arg::strided(&x, 99, [0, 4], [isize::MAX, 7]).is_ok());
    let cases: [(usize, &[usize], &[isize]); 7] = [
        (1, &[3, 4], &[4, 1]),
        (10, &[3, 4], &[-4, -1]),
        (12, &[], &[]),
        (0, &[3], &[isize::MIN]),
        (usize::MAX, &[2], &[1]),
        (0, &[1 << 40, 1 << 40], &[0, 0]),
        (0, &[3], &[1, 1]),
    ];
    for (start, shape, strides) in cases {
        assert_eq!(Arg::strided(&x, start, shape, strides).unwrap_err().kind(), ErrorKind::Shape);
    }
    let twice = Arg::strided(Arg::strided(&x, 0, [3], [4]).unwrap(), 0, [3], [1]);
    assert_eq!(message(twice), "only a row-major array can be given strides");
}

#[test]
fn a_written_argument_may_not_overlap_itself() {
    for declared in ["strides(u, v)", ""] {
        let (kernel, x, mut y) = (&kernels(&update("strides(s, t)", declared))[0], [1, 2, 3], [0; 6]);
        let rows = || Arg::strided(&x, 0, [2, 3], [0, 1]).unwrap();
        for strides in [[0, 1], [1, 1], [2, 1]] {
            let error = kernel.run((rows(), Arg::strided(&mut y, 0, [2, 3], strides).unwrap())).unwrap_err();
            assert!(
                error.to_string().starts_with("the program writes to `y`, but the argument's elements may overlap")
            );
        }
        kernel.run((rows(), Arg::strided(&mut y, 0, [2, 3], [1, 2]).unwrap())).unwrap();
        assert_eq!(y, [1, 2, 2, 3, 3, 4]);
    }
}

#[test]
fn sums_into_a_strided_buffer_and_gathers_from_one() {
    let source = ".program p
        .in at i64[m] strides(r)
        .in table i64[n] strides(s)
        .inout sums i64[n] strides(t)
        LOOP.PAR i, m
          LDG k, at[i]
          LDG v, table[k]
          RED.ADD sums[k], v
        END";
    let (at, table): (Vec<i64>, _) = ((0..120_000).map(|i| i / 2 % 3).collect(), [3_i64, 0, 2, 0, 1]);
    for kernel in kernels(source) {
        let mut sums = [7_i64; 7];
        let [at, table] = [Arg::strided(&at, 0, [60_000], [2]), Arg::strided(&table, 4, [3], [-2])].map(Result::unwrap);
        kernel.run((at, table, Arg::strided(&mut sums, 0, [3], [3]).unwrap())).unwrap();
        assert_eq!(sums, [20_007, 7, 7, 40_007, 7, 7, 60_007]);
    }
}

#[test]
fn expressions_and_single_operations_take_views_of_any_layout() {
    let cube = Array3::from_shape_fn((6, 40, 35).f(), |(i, j, k)| (i * 10_000 + j * 100 + k) as f64);
    let views = [cube.view(), cube.view().permuted_axes([1, 0, 2]), cube.slice(s![..;-2, 1..2, 3..;5])];
    for vm in vms_within(Limits::new()) {
        for x in &views {
            let outputs = vm.eval("a = x[0] + 1; b = x.sum(1)", (("x", x),)).unwrap();
            assert_eq!(outputs["a"].as_ndarray::<f64>().unwrap(), (&x.slice(s![0, .., ..]) + 1.0).into_dyn());
            assert_eq!(outputs["b"].as_ndarray::<f64>().unwrap(), x.sum_axis(ndarray::Axis(1)).into_dyn());
            let mut out = Array3::<f64>::zeros(x.raw_dim().f());
            vm.add(x, x.slice(s![0, .., ..]), &mut out).unwrap();
            assert_eq!(out, x + &x.slice(s![0, .., ..]));
            vm.neg(x, &mut out).unwrap();
            assert_eq!(out, -x);
        }
    }
}

#[test]
fn a_row_of_a_large_array_is_read_where_it_lies() {
    let (vm, column) = (Vm::new(), [1.0, 2.0]);
    // No machine could copy this array.
    let huge = Arg::strided(&column, 0, [1 << 46, 2], [0, 1]).unwrap();
    assert_eq!(vm.eval("x[0] + 1", (("x", huge),)).unwrap()["out"].as_slice::<f64>().unwrap(), [2.0, 3.0]);
}

#[test]
fn an_expression_compiled_for_one_layout_runs_on_another() {
    let x = numbered(9);
    let kernel = Vm::new().compile_expression("2 * x", (("x", x.t()),)).unwrap();
    for view in [x.view(), x.slice(s![..;-1, ..]), x.t()] {
        assert_eq!(kernel.run((view,)).unwrap()["out"].as_ndarray::<i32>().unwrap(), (2 * &view).into_dyn());
    }
}

#[test]
fn an_open_output_may_go_to_a_strided_array() {
    let source = ".program p\n.out y i32[?]\n.view two i32[2] = y\nSTG two[1], 5";
    let mut y = [9; 3];
    kernels(source)[0].run([Arg::strided(&mut y, 2, [2], [-2]).unwrap()]).unwrap();
    assert_eq!(y, [5, 9, 0]);
}
