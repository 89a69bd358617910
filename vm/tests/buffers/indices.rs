//! `INDEX` and `FITS`.

use crate::{kernels, message};
use lanevm::{Arg, ErrorKind};

fn wrapped(index: i64, size: usize) -> usize {
    index.rem_euclid(size as i64) as usize
}

fn gather(mnemonic: &str) -> String {
    format!(
        ".program p
         .in x f32[n]
         .in at i64[m]
         .out y f32[m]
         {mnemonic} i, m
           LDG k, at[i]
           INDEX j, k, n, \"x\"
           LDG v, x[j]
           STG y[i], v
         END"
    )
}

#[test]
fn negative_indices_count_from_the_end() {
    let x: Vec<f32> = (0..7).map(|value| value as f32).collect();
    for kernel in ["LOOP", "LOOP.PAR"].into_iter().flat_map(|mnemonic| kernels(&gather(mnemonic))) {
        for len in [0, 1, 5, 77, 40_000] {
            let at: Vec<i64> = (0..len).map(|i| i * 5 % 14 - 7).collect();
            let expected: Vec<f32> = at.iter().map(|&index| x[wrapped(index, 7)]).collect();
            assert_eq!(kernel.run((&x, &at)).unwrap()["y"].as_slice::<f32>().unwrap(), expected);
        }
    }
}

#[test]
fn the_first_bad_index_is_reported() {
    for kernel in ["LOOP", "LOOP.PAR"].into_iter().flat_map(|mnemonic| kernels(&gather(mnemonic))) {
        for (position, bad) in [(0, 5), (3, -6), (70, i64::MAX), (30_001, i64::MIN)] {
            let mut at = vec![-1_i64; 40_000];
            (at[position], at[position + 1], at[39_999]) = (bad, 1 << 40, 9);
            let error = kernel.run((&[0.0_f32; 5], &at)).unwrap_err();
            assert_eq!(error.to_string(), format!("`p`, line 7: index {bad} is out of range for x, whose size is 5"));
            assert_eq!((error.kind(), error.line()), (ErrorKind::OutOfRange, Some(7)));
        }
        assert!(message(kernel.run((&[0.0_f32; 0], &[0_i64; 50]))).ends_with("whose size is 0"));
    }
}

#[test]
fn lanes_that_skip_an_index_touch_nothing() {
    let source = ".program p
        .in x i64[n]
        .in at i64[m]
        .param first i64
        .out y i64[m]
        LOOP.PAR i, m
          LDG k, at[i]
          SET.LT wanted, k, 1000
          IF wanted
            INDEX j, k, n, \"x\"
            INDEX u, first, n, \"the first\"
            LDG v, x[j]
            LDG w, x[u]
            ADD v, v, w
            STG y[i], v
          END
        END";
    for kernel in kernels(source) {
        let at: Vec<i64> = (0..99).map(|i| if i % 3 == 0 { -1 } else { 1 << 40 }).collect();
        let expected: Vec<i64> = at.iter().map(|&index| if index < 0 { 12 } else { 0 }).collect();
        assert_eq!(kernel.run((&[5_i64, 7], &at, -2)).unwrap()["y"].as_slice::<i64>().unwrap(), expected);
        let skipped = kernel.run((&[0_i64; 0], &[1_i64 << 40; 99], 1_i64 << 40)).unwrap();
        assert_eq!(skipped["y"].as_slice::<i64>().unwrap(), [0; 99]);
        assert!(
            message(kernel.run((&[5_i64, 7], &at, 2))).ends_with("2 is out of range for the first, whose size is 2")
        );
        assert!(message(kernel.run((&[0_i64; 0], &at[1..], 0))).ends_with("-1 is out of range for x, whose size is 0"));
    }
}

#[test]
fn each_lane_may_have_its_own_size() {
    let source = ".program p
        .in sizes i64[m]
        .out y i64[m]
        LOOP.PAR i, m
          LDG size, sizes[i]
          INDEX j, -2, size, \"a row\"
          INDEX k, 1, size, \"a row\"
          ADD j, j, k
          STG y[i], j
        END";
    for kernel in kernels(source) {
        let mut sizes: Vec<i64> = (2..70).collect();
        assert_eq!(kernel.run((&sizes,)).unwrap()["y"].as_slice::<i64>().unwrap(), Vec::from_iter(1..69));
        for size in [1, 0, -3, i64::MIN] {
            sizes[41] = size;
            assert!(
                message(kernel.run((&sizes,)))
                    .ends_with(&format!("-2 is out of range for a row, whose size is {size}"))
            );
        }
    }
}

#[test]
fn a_load_stays_after_the_index_that_guards_it() {
    let source = ".program p
        .in x i64[n]
        .out y i64[9]
        MOV.i64 total, 0
        LOOP t, 9
          INDEX last, -1, n, \"x\"
          INDEX third, 2, n, \"x\"
          LDG a, x[last]
          LDG b, x[third]
          FMA total, total, a, b
          STG y[t], total
        END";
    for kernel in kernels(source) {
        assert_eq!(kernel.run((&[0_i64, 0, 1, 2],)).unwrap()["y"].as_slice::<i64>().unwrap()[8], 511);
        assert!(message(kernel.run((&[0_i64; 0],))).contains("line 6: index -1 "));
        assert!(message(kernel.run((&[0_i64; 2],))).contains("line 7: index 2 "));
    }
}

#[test]
fn fits_says_whether_the_result_is_exact() {
    macro_rules! check {
        ($($ty:ident),*) => {$({
            let root = (1 as $ty) << ($ty::BITS / 2 - 1);
            let edges = [0, 1, 2, 3, !0, !1, !2, root, 2 * root, !root, $ty::MIN, $ty::MIN + 1, $ty::MIN / 3, $ty::MAX, $ty::MAX / 3];
            let (a, b): (Vec<$ty>, Vec<$ty>) = edges.iter().flat_map(|&a| edges.map(|b| (a, b))).unzip();
            let constants = [3, !2, !0, $ty::MIN];
            let pairs = constants.iter().map(|constant| format!("a, {constant}")).chain(["a, b".into(), "3, a".into()]);
            let tests = pairs.flat_map(|pair| ["ADD", "SUB", "MUL"].map(|op| format!("FITS.{op} p, {pair}")));
            let body: String = tests.enumerate().map(|(row, test)| format!("{test}\nSTG y[{row}, i], p\n")).collect();
            let operands = |row: usize, i: usize| match row {
                4 => (a[i], b[i]),
                5 => (3, a[i]),
                _ => (a[i], constants[row]),
            };
            let exact = |row: usize, (a, b): ($ty, $ty)| [a.checked_add(b), a.checked_sub(b), a.checked_mul(b)][row].is_some();
            let expected: Vec<bool> = (0..18).flat_map(|row| (0..a.len()).map(move |i| (row, i))).map(|(row, i)| exact(row % 3, operands(row / 3, i))).collect();
            let ty = stringify!($ty);
            let head = format!(".program p\n.in xs {ty}[n]\n.in ys {ty}[n]\n.out y bool[18, n]\n");
            // The second loop has a `BREAK`, and so is scalar.
            for opening in ["LOOP.PAR i, n\n", "LOOP i, n\nLDG done, y[0, i]\nBREAK done\n"] {
                for kernel in kernels(&format!("{head}{opening}LDG a, xs[i]\nLDG b, ys[i]\n{body}END")).iter().step_by(2) {
                    let outputs = kernel.run([Arg::from(&a), Arg::from(&b)]).unwrap();
                    assert_eq!(outputs["y"].as_slice::<bool>().unwrap(), expected, "{ty} on {}", kernel.engine());
                }
            }
        })*};
    }
    check!(i8, u8, i16, u16, i32, u32, i64, u64);
}
