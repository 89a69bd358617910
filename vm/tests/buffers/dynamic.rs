//! Buffers that get their sizes while the program runs.

use crate::{kernels, kernels_within, message};
use lanevm::{Arg, ErrorKind, Limit, Limits, Stage};
use std::time::{Duration, Instant};

const POSITIVES: &str = ".program positives
    .in x i32[n]
    .out y i32[?]
    MOV.i64 count, 0
    LOOP i, n
      LDG v, x[i]
      SET.GT wanted, v, 0
      IF wanted
        ADD more, count, 1
        .view grown i32[more] = y
        STG grown[count], v
        MOV count, more
      END
    END";

#[test]
fn an_open_output_has_the_shape_of_its_last_view() {
    for kernel in kernels(POSITIVES) {
        assert_eq!(kernel.program().signature()[1].to_string(), ".out y i32[?]");
        for len in [1000, 0, 1, 7, 50_000, 3] {
            let x: Vec<i32> = (0..len).map(|i| i % 3 * i).collect();
            let expected: Vec<i32> = x.iter().copied().filter(|&value| value > 0).collect();
            let outputs = kernel.run((&x,)).unwrap();
            assert_eq!(outputs["y"].as_slice::<i32>().unwrap(), expected);
            assert_eq!(
                (outputs["y"].shape(), outputs.shape("y").unwrap()),
                (&[expected.len()][..], &[expected.len()][..])
            );
        }
    }
}

#[test]
fn a_host_may_pass_its_own_array_for_an_open_output() {
    for kernel in kernels(POSITIVES) {
        let (x, mut y) = ([3, -1, 4], [9; 3]);
        assert_eq!(kernel.run((&x, &mut y)).unwrap().shape("y").unwrap(), [2]);
        assert_eq!(y, [3, 4, 9]);
        kernel.run((&x, Arg::shaped(&mut y[1..], [2]))).unwrap();
        assert_eq!(y, [3, 3, 4]);
        assert_eq!(
            message(kernel.run((&x, &mut y[..1]))),
            "the result `y` has 2 elements, but its argument has room for 1"
        );
        assert_eq!(
            message(kernel.run((&x, Arg::shaped(&mut y, [3])))),
            "the result `y` has the shape [2], but its argument has [3]"
        );
    }
}

#[test]
fn elements_of_an_open_buffer_keep_their_positions_and_new_ones_are_zero() {
    let source = ".program p
        .in sizes i64[n]
        .out last i64[?, ?]
        .out sums i64[2, n]
        LOOP round, 2
          .local store i64[?]
          LOOP t, n
            LDG k, sizes[t]
            .view own i64[k] = store
            .view result i64[k, 2] = last
            LOOP.PAR i, k
              LDG v, own[i]
              ADD v, v, 1
              STG own[i], v
              STG result[i, 1], v
              RED.ADD sums[round, t], v
            END
          END
        END";
    for kernel in kernels(source) {
        for _ in 0..2 {
            let outputs = kernel.run((&[3_i64, 100_000, 100_000, 2, 4],)).unwrap();
            assert_eq!(outputs["sums"].as_slice::<i64>().unwrap(), [3, 100_003, 200_003, 8, 12].repeat(2));
            assert_eq!(outputs["last"].shape(), [4, 2]);
            assert_eq!(outputs["last"].as_slice::<i64>().unwrap(), [0, 5, 0, 5, 0, 1, 0, 1]);
        }
        assert_eq!(kernel.run((&[0_i64; 0],)).unwrap()["last"].shape(), [0, 0]);
    }
}

/// Each row counts up in a local of its own size, which must start as zeros.
const TRIANGLES: &str = ".program p
    .in sizes i64[n, 2]
    .out sums i64[n]
    LOOP.PAR r, n
      LDG rows, sizes[r, 0]
      LDG columns, sizes[r, 1]
      .local t i64[rows, columns]
      MOV.i64 sum, 0
      LOOP i, rows
        LOOP.PAR j, columns
          LDG v, t[i, j]
          ADD v, v, j
          STG t[i, j], v
          RED.ADD sum, v
        END
      END
      STG sums[r], sum
    END";

#[test]
fn each_worker_has_its_own_dynamic_local() {
    let sizes: Vec<i64> = (0..3000).flat_map(|r| [r % 4, r * 7 % 90]).collect();
    let expected: Vec<i64> = sizes.chunks(2).map(|size| size[0] * size[1] * (size[1] - 1) / 2).collect();
    for kernel in kernels(TRIANGLES) {
        for _ in 0..2 {
            let outputs = kernel.run([Arg::shaped(&sizes, [3000, 2])]).unwrap();
            assert_eq!(outputs["sums"].as_slice::<i64>().unwrap(), expected);
            assert!(outputs.workspace_bytes() >= 3 * 80 * 8);
        }
    }
}

#[test]
fn bad_sizes_fail_at_their_line() {
    for kernel in kernels_within(Limits::new().with(Limit::Memory, 1 << 20), TRIANGLES) {
        let run = |size: [i64; 2]| kernel.run([Arg::shaped(&[2, 2, size[0], size[1], -9, -9], [3, 2])]).unwrap_err();
        let cases = [
            ([3, -1], ErrorKind::Shape, "the size of axis 1 of `t` is negative: -1"),
            ([1 << 32, 1 << 32], ErrorKind::Memory, "the sizes of `t` are beyond any memory limit"),
            ([0, 1 << 60], ErrorKind::Memory, "the sizes of `t` are beyond any memory limit"),
            ([1024, 1024], ErrorKind::Memory, "`t` needs 8388608 bytes, above the memory limit of 1048576"),
        ];
        for (size, kind, cause) in cases {
            assert_eq!((run(size).kind(), run(size).to_string()), (kind, format!("`p`, line 7: {cause}")));
        }
        assert_eq!(kernel.run([Arg::shaped(&[1_i64, 100_000], [1, 2])]).unwrap().workspace_bytes(), 800_000);
    }
}

#[test]
fn the_limit_counts_buffers_that_are_live_together() {
    let source = ".program p
        .in sizes i64[3]
        .out y u8[?]
        LDG a, sizes[0]
        LDG b, sizes[1]
        LDG c, sizes[2]
        .view result u8[c] = y
        .local first u8[a]
        STG first[0], 1
        LDG v, first[0]
        .local second u8[b]
        LDG w, second[0]
        ADD v, v, w
        STG result[0], v";
    for kernel in kernels_within(Limits::new().with(Limit::Memory, 6400), source) {
        assert_eq!(kernel.run((&[6000_i64, 6000, 1],)).unwrap()["y"].as_slice::<u8>().unwrap(), [1]);
        assert_eq!(
            message(kernel.run((&[1_i64, 6000, 640],))),
            "`p`, line 11: `second` needs 6000 bytes, but other buffers leave 5760 of the memory limit of 6400"
        );
    }
}

#[test]
fn a_dynamic_view_must_fit() {
    let source = ".program p
        .in x i32[n]
        .in window i64[3]
        .out y i32[]
        LDG start, window[0]
        LDG len, window[1]
        LDG skipped, window[2]
        LOOP t, 3
          .view part i32[len] = x, start
          .view pair i32[2] = part, skipped
          LDG v, pair[1]
          RED.ADD y[], v
        END";
    for kernel in kernels(source) {
        let run = |window: [i64; 3]| kernel.run((&[0, 1, 2, 3, 4, 5], &window));
        assert_eq!(run([2, 4, 1]).unwrap()["y"].as_slice::<i32>().unwrap(), [12]);
        for start in [3, -1, 1 << 40, i64::MIN] {
            let cause = format!("`p`, line 9: the view `part` takes 4 elements from offset {start}, but `x` has 6");
            assert_eq!(message(run([start, 4, 0])), cause);
        }
        assert!(
            message(run([2, 4, 3]))
                .ends_with("line 10: the view `pair` takes 2 elements from offset 3, but `part` has 4")
        );
        assert!(message(run([2, -4, 0])).ends_with("line 9: the size of axis 0 of `part` is negative: -4"));
    }
}

#[test]
fn loops_over_dynamic_buffers_get_lanes_and_threads_inside_a_serial_loop() {
    let source = ".program p
        .in sizes i64[n, 2]
        .out counts i64[?]
        LOOP t, n
          LDG rows, sizes[t, 0]
          LDG columns, sizes[t, 1]
          .local grid i64[rows, columns]
          .view bins i64[columns] = counts
          LOOP.PAR i, rows
            SUB last, columns, 1
            LOOP.PAR j, last
              STG grid[i, j], i
            END
          END
          LOOP.PAR i, rows
            LOOP.PAR j, columns
              LDG v, grid[i, j]
              RED.ADD bins[j], v
            END
          END
        END";
    let sizes = [2_i64, 3, 3, 70_000, 5000, 40, 4, 41];
    let expected: Vec<i64> = (0..41)
        .map(|j| i64::from(j < 2) + 3 + i64::from(j < 39) * 12_497_500 + i64::from(j < 40) * 6 - i64::from(j == 40) * 3)
        .collect();
    for kernel in kernels(source) {
        let outputs = kernel.run([Arg::shaped(&sizes, [4, 2])]).unwrap();
        assert_eq!(outputs["counts"].as_slice::<i64>().unwrap(), expected);
        if let Ok(listing) = kernel.listing(Stage::Vector) {
            assert!([9, 15].iter().all(|line| listing.contains(&format!("; the threaded loop at line {line}\n"))));
        }
    }
}

#[test]
fn clearing_stops_at_the_timeout() {
    let source = ".program p
        .in size i64[]
        .out y u8[]
        LDG k, size[]
        LOOP t, 1000000000
          .local zeros u8[k]
          .local open u8[?]
          .view all u8[k] = open
          LDG v, zeros[5]
          LDG w, all[5]
          ADD v, v, w
          RED.ADD y[], v
        END";
    for kernel in kernels(source) {
        for size in [9_i64, 3 << 20, 40 << 20] {
            let error = kernel.with_timeout(Duration::from_millis(10)).run((size,)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Timeout);
        }
    }
}

#[test]
fn a_warm_launch_allocates_nothing() {
    for kernel in kernels(POSITIVES).into_iter().chain(kernels(TRIANGLES)).step_by(2) {
        let (x, mut y, sizes, mut sums) = ([1; 300], [0; 300], [5_i64, 9, 30, 4], [0_i64; 2]);
        let mut run = || match kernel.program().name() {
            "positives" => kernel.run((&x, &mut y)).unwrap(),
            _ => kernel.run((Arg::shaped(&sizes, [2, 2]), &mut sums)).unwrap(),
        };
        run();
        assert_eq!(allocation_counter::measure(|| drop(run())).count_total, 0);
    }
}

#[test]
fn a_large_region_goes_back_once_launches_stop_needing_it() {
    let source = ".program p\n.in size i64[]\n.out y u8[]\nLDG k, size[]\n.local t u8[k]\nLDG v, t[0]\nSTG y[], v";
    let (kernel, large) = (&kernels(source)[1], 40_i64 << 20);
    let held_after = |sizes: &[i64]| {
        let run = |&size: &i64| drop(kernel.run((size, &mut [0_u8])).unwrap());
        allocation_counter::measure(|| sizes.iter().for_each(run)).bytes_current
    };
    // A timer on another thread frees the region too, but only after a second in which no launch has needed it.
    assert!(held_after(&[large]) >= large);
    let start = Instant::now();
    assert!(held_after(&[1; 9]) <= -large / 2 || start.elapsed() >= Duration::from_secs(1));
}
