//! A launch that follows a like one skips its checks, and must notice whatever has changed.

use crate::configs::configs;
use lanevm::{Arg, ErrorKind};

const WINDOW: &str = "
    .program window
    .param scale f32 = 1
    .param skip  i32 = 0
    .in  x f32[rows, cols]
    .in  w f32[cols]
    .out y f32[rows]
    .local t f32[cols]
    LOOP.PAR c, cols
      LDG v, w[c]
      MUL v, v, scale
      STG t[c], v
    END
    MOV.i64 kept, 0
    LOOP r, rows
      LDG first, x[r, skip]
      SET.LT stop, first, 0
      BREAK stop
      LOOP c, cols
        LDG u, x[r, c]
        LDG v, t[c]
        MUL v, u, v
        RED.ADD y[r], v
      END
      ADD kept, kept, 1
    END
    SET.LT short, kept, rows
    IF short
      TRIM y, kept
    END";

const X: [f32; 4] = [1.0, 2.0, 3.0, 4.0];

#[test]
fn values_and_addresses_may_change() {
    for config in configs() {
        let kernel = config.load(WINDOW);
        let cases = [
            (1.0_f32, 0, X, &[21.0, 43.0][..]),
            (2.0, 0, X, &[42.0, 86.0]),
            (2.0, 0, [1.0, 2.0, -3.0, 4.0], &[42.0]),
            (1.0, 0, [1.0, -2.0, 3.0, 4.0], &[-19.0, 43.0]),
            (1.0, 1, [1.0, -2.0, 3.0, 4.0], &[]),
        ];
        for supplied in [false, true] {
            for (scale, skip, x, wanted) in &cases {
                let (w, mut y) = (vec![1.0_f32, 10.0], [7.0_f32; 2]);
                let mut args = vec![(*scale).into(), (*skip).into(), Arg::shaped(x, [2, 2]), Arg::from(&w)];
                args.extend(supplied.then(|| Arg::from(&mut y)));
                let outputs = kernel.run(args).unwrap();
                assert_eq!(outputs.shape("y").unwrap(), [wanted.len()], "{}", config.name);
                let found = if supplied { &y[..wanted.len()] } else { outputs["y"].as_slice::<f32>().unwrap() };
                assert_eq!(found, *wanted, "{}", config.name);
            }
        }
    }
}

#[test]
fn every_check_applies_after_a_good_launch() {
    for config in configs() {
        let (kernel, w) = (config.load(WINDOW), [1.0_f32, 10.0]);
        let x = || Arg::shaped(&X, [2, 2]);
        let changes: [(usize, &dyn Fn() -> Arg<'static>, ErrorKind); 9] = [
            (0, &|| 1.0_f64.into(), ErrorKind::Type),
            (1, &|| 2.into(), ErrorKind::OutOfRange),
            (2, &|| Arg::shaped(&X, [4, 1]), ErrorKind::Shape),
            (2, &|| Arg::shaped(&X[..3], [2, 2]), ErrorKind::Shape),
            (2, &|| Arg::from(&X), ErrorKind::Shape),
            (3, &|| Arg::from(&[1_i32, 10]), ErrorKind::Type),
            (3, &|| Arg::shaped(&X[..2], [1, 2]), ErrorKind::Shape),
            (4, &|| Arg::from(&X[..2]), ErrorKind::Argument),
            (3, &|| Arg::named("x", &X[..2]), ErrorKind::Argument),
        ];
        for (position, change, kind) in changes {
            let mut y = [0.0_f32; 2];
            let mut args = [1.0_f32.into(), 0.into(), x(), Arg::from(&w), Arg::from(&mut y)];
            kernel.run(&mut args).unwrap();
            args[position] = change();
            assert_eq!(kernel.run(&mut args).unwrap_err().kind(), kind, "{}: {args:?}", config.name);
        }
    }
}

#[test]
fn names_may_change_places() {
    let text =
        ".program minus\n.in a i32[]\n.in b i32[]\n.out c i32[]\nLDG u, a[]\nLDG v, b[]\nSUB u, u, v\nSTG c[], u";
    for config in configs() {
        for (first, second, wanted) in [("a", "b", 2), ("a", "b", 2), ("b", "a", -2)] {
            let outputs = config.load(text).run(((first, 5), (second, 3))).unwrap();
            assert_eq!(outputs["c"].as_slice::<i32>().unwrap(), [wanted]);
        }
    }
}

/// More kernels than a workspace has bindings, each of which moves the locals of those before it.
#[test]
fn kernels_take_turns() {
    let text = |k: i64| {
        let n = 100 * k * k;
        format!(
            ".program p\n.out y i64[]\n.local t i64[{n}]\nLOOP i, {n}\nSTG t[i], i\nEND\nLDG v, t[{n}-1]\nSTG y[], v"
        )
    };
    for config in configs().iter().filter(|config| config.vm.threads() == 1) {
        let mut kernels = Vec::new();
        for k in 1..20 {
            kernels.push((config.load(&text(k)), 100 * k * k - 1));
            for (kernel, wanted) in &kernels {
                assert_eq!(kernel.run(()).unwrap()["y"].as_slice::<i64>().unwrap(), [*wanted]);
            }
        }
    }
}

#[test]
fn each_one_off_call_counts_as_a_look_up() {
    for config in configs() {
        let mut out = [0.0_f32; 4];
        for _ in 0..5 {
            config.vm.add(&X, &X, &mut out).unwrap();
            assert_eq!(out, [2.0, 4.0, 6.0, 8.0]);
            config.vm.mul(&X, &X, &mut out).unwrap();
            assert_eq!(out, [1.0, 4.0, 9.0, 16.0]);
        }
        let stats = config.vm.cache_stats();
        assert_eq!((stats.hits, stats.misses), (8, 2));
    }
}

/// Such a launch keeps the ports of its functions filled.
#[test]
fn a_launch_of_a_few_short_loops_sees_new_arguments_and_faults() {
    let text = "
        .program pick
        .param scale f32
        .in  x f32[n]
        .in  at i64[n]
        .out scaled f32[n]
        .out picked f32[n]
        LOOP.PAR i, n
          LDG v, x[i]
          MUL v, v, scale
          STG scaled[i], v
        END
        LOOP.PAR i, n
          LDG k, at[i]
          LDG v, scaled[k]
          STG picked[i], v
        END";
    for config in configs() {
        let kernel = config.load(text);
        for (scale, at) in [(1.0_f32, [0_i64, 1, 2, 3]), (2.0, [3, 3, 0, 1]), (2.0, [0, 4, 0, 0]), (5.0, [2, 1, 1, 0])]
        {
            let (x, mut scaled, mut picked) = (X.map(|x| x + scale).to_vec(), vec![0.0_f32; 4], vec![0.0_f32; 4]);
            match kernel.run((scale, &x, &at, &mut scaled, &mut picked)) {
                Ok(_) => assert_eq!(picked, at.map(|at| x[at as usize] * scale), "{}", config.name),
                Err(error) => assert!(at[1] == 4 && error.to_string().contains("index 4"), "{}: {error}", config.name),
            }
        }
    }
}
