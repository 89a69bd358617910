//! How arguments are passed, and the errors for wrong ones.

use super::SAXPY;
use crate::configs::{configs, configs_with};
use lanevm::Arg;
use lanevm::ErrorKind::{Argument, Memory, OutOfRange, Shape, Type};
use ndarray::{Array2, array, s};

const GATHER: &str = ".program gather
    .in  x  f32[n]
    .in  at i32[m]
    .out y  f32[m]
    LOOP.PAR i, m
      LDG k, at[i]
      LDG v, x[k]
      STG y[i], v
    END";

const ADD_ROWS: &str = ".program add_rows
    .in    x i32[h, w]
    .inout y i32[h, w]
    LOOP.PAR r, h
      LOOP.PAR c, w
        LDG v, x[r, c]
        RED.ADD y[r, c], v
      END
    END";

#[test]
fn a_subscript_out_of_range_names_its_line_buffer_index_and_size() {
    for config in configs() {
        let (gather, x) = (config.load(GATHER), [1.0_f32, 2.0, 3.0]);
        let launch = gather.run((&x, &[0, 2, 3, -1]));
        assert_eq!(launch.as_ref().unwrap_err().line(), Some(7));
        let message = "`gather`, line 7: index 3 is out of range for axis 0 of `x`, which has size 3, in `LDG v, x[k]`";
        config.assert_fails(launch, OutOfRange, message);
        assert_eq!(gather.run((&x, &[2, 0])).unwrap()["y"].as_slice::<f32>().unwrap(), [3.0, 1.0]);
    }
}

#[test]
fn a_wrong_argument_is_named_and_nothing_is_written() {
    for config in configs() {
        let (saxpy, a, x, mut y) = (config.load(SAXPY), 2.0_f32, [1.0_f32; 4], [5.0_f32; 4]);
        let launches = [
            (saxpy.run((a, &[1.0_f64; 4], &mut y)), Type, "`x` must be f32, but the argument is f64"),
            (saxpy.run((2, &x, &mut y)), Type, "`a` must be f32, but the argument is i32"),
            (saxpy.run((&x, &x, &mut y)), Shape, "`a` is a scalar, but the argument has the shape [4]"),
            (
                saxpy.run((a, &x[..3], &mut y)),
                Shape,
                "the argument `y` has the shape [4], but `.inout y f32[n]` needs [3] (with n = 3 from `x`)",
            ),
            (
                saxpy.run((a, Arg::shaped(&x, [2, 2]), &mut y)),
                Shape,
                "the argument `x` has the shape [2, 2], but `.in x f32[n]` has rank 1",
            ),
            (
                saxpy.run((a, Arg::shaped(&x[..2], [4]), &mut y)),
                Shape,
                "the argument `x` has 2 elements, which do not fill the shape [4]",
            ),
            (saxpy.run((a, &x)), Argument, "missing argument `y`: `saxpy` declares `.inout y f32[n]`"),
            (saxpy.run((("x", &x), ("y", &mut y))), Argument, "missing argument `a`: `saxpy` declares `.param a f32`"),
            (saxpy.run((a, &x, &mut y, 1)), Argument, "`saxpy` takes at most 3 arguments, but 4 are given"),
            (saxpy.run((a, &x, ("z", &mut y))), Argument, "`saxpy` has no argument named `z`; it has `a`, `x`, `y`"),
            (saxpy.run((a, &x, &mut y, ("a", a))), Argument, "the argument `a` is given twice"),
            (
                saxpy.run((("a", a), &x, &mut y)),
                Argument,
                "argument 2 of `saxpy` has no name, but follows one that has",
            ),
            (saxpy.run((a, &x, &y)), Argument, "the program writes to `y`, but the argument is read-only"),
        ];
        launches.into_iter().for_each(|(launch, kind, message)| config.assert_fails(launch, kind, message));
        assert_eq!(y, [5.0; 4]);
    }
}

#[test]
fn an_integer_suits_any_parameter_that_holds_it() {
    for config in configs() {
        let echo = config.load(".program echo\n.param p u8\n.out y u8[]\nSTG y[], p");
        assert_eq!(echo.run((255_i64,)).unwrap()["y"].as_slice::<u8>().unwrap(), [255]);
        config.assert_fails(echo.run((256,)), Type, "`p` is u8, which cannot hold 256");
        config.assert_fails(echo.run((-1_i8,)), Type, "`p` is u8, which cannot hold -1");
    }
}

#[test]
fn an_oversized_buffer_is_refused() {
    let text = ".program big\n.param n i64\n.param m i64\n.out y u8[n, n]\n.local t u8[m]\nSTG t[0], 1";
    for config in configs_with(|builder| builder.memory_limit(4 << 20)) {
        let big = config.load(text);
        let refusals = [
            (4096_i64, 1_i64, "`y` needs 16777216 bytes, above the memory limit of 4194304"),
            (1, 1 << 40, "`t` needs 1099511627776 bytes, above the memory limit of 4194304"),
            (1024, 4 << 20, "`t` needs 4194304 bytes, but other buffers leave 3145728 of the memory limit of 4194304"),
            (1 << 32, 1, "`y` has the shape [4294967296, 4294967296], which is beyond any memory limit"),
        ];
        refusals.into_iter().for_each(|(n, m, message)| config.assert_fails(big.run((n, m)), Memory, message));
        assert_eq!(big.run((1024, 3 << 20)).unwrap().workspace_bytes(), 3 << 20);
    }
}

#[test]
fn ndarray_views_give_the_same_result_whatever_their_strides() {
    let x = Array2::from_shape_fn((4, 6), |(r, c)| (10 * r + c) as i32);
    for config in configs() {
        let add_rows = config.load(ADD_ROWS);
        for view in [x.view(), x.t(), x.slice(s![1..3, ..]), x.slice(s![..;-1, 1..;2]), x.slice(s![..0, ..])] {
            let mut y = Array2::from_elem(view.raw_dim(), 100);
            add_rows.run((view, &mut y)).unwrap();
            assert_eq!(y, &view + 100, "{}", config.name);
        }
        let (row, mut y) = (array![1, 2], Array2::from_elem((3, 4), 100));
        add_rows.run((row.broadcast((2, 2)).unwrap(), y.slice_mut(s![..;2, ..;-3]))).unwrap();
        assert_eq!(y, array![[102, 100, 100, 101], [100, 100, 100, 100], [102, 100, 100, 101]], "{}", config.name);
    }
}
