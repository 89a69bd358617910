//! Launches that would never end: timeouts, cancellation, and failures in front of endless iterations.

use super::{SAXPY, THREADED};
use crate::configs::{configs, configs_with};
use lanevm::{CancelToken, ErrorKind};
use std::time::Duration;

/// Each runs for centuries if `n` is 2^62.
const ENDLESS: [&str; 12] = [
    "WHILE true \n END",
    "SET.GT p, n, 0 \n WHILE p \n RED.XOR h, n \n CONTINUE p \n MOV p, false \n END",
    "LOOP.PAR i, 64 \n SET.GT p, i, 40 \n WHILE p \n RED.XOR h, i \n END \n END",
    "LOOP i, n, 0, -1 \n LOOP j, 0, 9, i \n RED.XOR h, j \n END \n END",
    "LOOP i, n \n RED.XOR h, i \n END",
    "LOOP.PAR i, n \n RED.XOR h, i \n END",
    "LOOP.PAR i, n \n CVT.f32 v, i \n RED.ADD sum, v \n END",
    "LOOP.PAR i, n \n STG y[], i \n END",
    "LOOP i, n \n LOOP.PAR j, 8 \n RED.XOR h, j \n END \n END",
    "LOOP.PAR i, 64 \n LOOP j, n \n RED.XOR h, j \n END \n END",
    "LOOP.PAR i, 64 \n LOOP j, i, n \n SET.LT p, j, i \n BREAK p \n RED.XOR h, j \n END \n END",
    "LOOP a, 200 \n LOOP b, 200 \n LOOP c, 200 \n LOOP d, 200 \n LOOP e, 200 \n LOOP f, 200 \n LOOP g, 200
     LOOP i, 200 \n RED.XOR h, i \n END \n END \n END \n END \n END \n END \n END \n END",
];

fn endless(body: &str) -> String {
    let head = ".program endless\n.param n i64 = 0x4000000000000000\n.out y i64[]\n.out z f32[]";
    format!("{head}\nMOV.i64 h, 0\nMOV.f32 sum, 0\n{body}\nSTG y[], h\nSTG z[], sum")
}

#[test]
fn a_timeout_stops_every_kind_of_loop() {
    for config in configs() {
        for body in ENDLESS {
            let launch = config.load(&endless(body)).with_timeout(Duration::from_millis(5)).run(());
            config.assert_fails(launch, ErrorKind::Timeout, "`endless` was stopped at its timeout of 5ms");
        }
    }
}

#[test]
fn a_timeout_can_be_set_for_the_whole_vm() {
    for config in configs_with(|builder| builder.timeout(Duration::from_millis(5))) {
        let kernel = config.load(&endless(ENDLESS[4]));
        assert_eq!(kernel.run(()).unwrap_err().kind(), ErrorKind::Timeout);
        let outputs = kernel.with_timeout(Duration::MAX).run((3,)).unwrap();
        assert_eq!(outputs["y"].as_slice::<i64>().unwrap(), [3]);
    }
}

#[test]
fn a_token_stops_every_kind_of_loop() {
    let (begun, has_begun) = std::sync::mpsc::channel();
    let announce = move |launch: &mut dyn FnMut()| {
        _ = begun.send(());
        launch();
    };
    for config in configs_with(|builder| builder.wrap_long_launches(announce.clone())) {
        for body in ENDLESS {
            has_begun.try_iter().for_each(drop);
            let token = CancelToken::new();
            let kernel = config.load(&endless(body)).with_cancel(&token);
            let launch = std::thread::spawn(move || kernel.run(()));
            has_begun.recv().unwrap();
            token.cancel();
            config.assert_fails(launch.join().unwrap(), ErrorKind::Cancelled, "`endless` was cancelled");
        }
    }
}

#[test]
fn a_cancelled_token_refuses_later_launches() {
    let token = CancelToken::new();
    token.cancel();
    for config in configs() {
        let launch = config.load(SAXPY).with_cancel(&token).run((1.0_f32, &[1.0_f32], &mut [1.0_f32]));
        config.assert_fails(launch, ErrorKind::Cancelled, "`saxpy` was cancelled");
    }
}

/// Iteration `bad` fails, and every later one would spin for good.
const SPIN: &str = ".program spin
    .param bad i64
    .param n   i64
    .out y i64[n]
    LOOP.PAR i, n
      SET.NE fine, i, bad
      ASSERT fine, \"bad\"
      SET.GT later, i, bad
      SEL.i64 trips, later, 0x4000000000000000, 1
      LOOP j, trips
        RED.XOR y[i], j
      END
    END";

#[test]
fn a_failure_ends_the_later_iterations() {
    for config in configs() {
        for (bad, n) in [(0, 2), (5, 64), (1001, THREADED), (THREADED / 2 + 1, THREADED)] {
            let launch = config.load(SPIN).run((bad, n));
            config.assert_fails(launch, ErrorKind::Assertion, "`spin`, line 7: assertion failed: bad");
        }
    }
}

#[test]
fn a_token_stops_the_clearing_of_a_large_output() {
    let token = CancelToken::new();
    let cancelling = token.clone();
    let cancel_at_start = move |launch: &mut dyn FnMut()| {
        cancelling.cancel();
        launch();
    };
    let mut y = vec![1_u8; 16 << 20];
    for config in configs_with(|builder| builder.wrap_long_launches(cancel_at_start.clone())) {
        token.reset();
        let kernel = config.load(".program sparse\n.param n i64\n.out y u8[n]\nSTG y[0], 2");
        let launch = kernel.with_cancel(&token).run((y.len() as i64, &mut y));
        config.assert_fails(launch, ErrorKind::Cancelled, "`sparse` was cancelled");
        assert_eq!([y[0], y[y.len() - 1]], [0, 1], "{}", config.name);
    }
}
