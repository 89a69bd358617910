//! Eight threads share one VM, and mix launches, compilations, evictions and cancellations.

use crate::configs::engines;
use lanevm::{CancelToken, ErrorKind, Program, Vm};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

const THREADS: u64 = 8;

/// Several times more programs than the cache keeps.
const CACHE: usize = 4;
const PROGRAMS: i64 = 24;

/// It has a local, a shared `RED` into a buffer, and a reduction, so that it uses every part of a workspace.
fn program(factor: i64) -> Program {
    let text = format!(
        ".program mixed
        .in x i64[n]
        .out y i64[n]
        .out counts i64[4]
        .out total i64[]
        .local t i64[n]
        MOV.i64 sum, 0
        LOOP.PAR i, n
          LDG v, x[i]
          MUL w, v, {factor}
          STG t[i], w
          AND bin, v, 3
          RED.ADD counts[bin], 1
        END
        LOOP.PAR i, n
          LDG w, t[n-1-i]
          STG y[i], w
          RED.ADD sum, w
        END
        STG total[], sum"
    );
    Program::parse(&text).unwrap()
}

/// One call of a random kind. Says whether it was cancelled.
fn call(vm: &Vm, token: &CancelToken, rng: &mut fastrand::Rng) -> bool {
    let (factor, n) = (rng.i64(0..PROGRAMS), rng.choice([1, 100, 5000, 200_000]).unwrap() + rng.i64(0..9));
    let x: Vec<i64> = (0..n).collect();
    let (wanted, mut y) = (x.iter().rev().map(|v| v * factor), vec![-1; x.len()]);
    let vm = if rng.bool() { vm.with_cancel(token) } else { vm.clone() };
    let outcome = match rng.u32(0..8) {
        0 => {
            let endless = vm.with_timeout(Duration::from_millis(1)).eval("(arange(2**46) % 7).max()", ());
            assert!(matches!(endless.unwrap_err().kind(), ErrorKind::Timeout | ErrorKind::Cancelled));
            return false;
        }
        1 => vm.mul(&x.iter().rev().copied().collect::<Vec<_>>(), factor, &mut y),
        2 | 3 => vm.eval(&format!("x[::-1] * {factor}"), (("x", &x), ("out", &mut y))).map(drop),
        _ => vm.load(&program(factor)).and_then(|kernel| kernel.run((&x, &mut y))).map(|outputs| {
            assert_eq!(outputs["counts"].as_slice::<i64>().unwrap(), [3, 2, 1, 0].map(|more| (n + more) / 4));
            assert_eq!(outputs["total"].as_slice::<i64>().unwrap(), [factor * n * (n - 1) / 2]);
        }),
    };
    match &outcome {
        Ok(()) => assert!(y.into_iter().eq(wanted)),
        Err(error) => assert_eq!(error.kind(), ErrorKind::Cancelled),
    }
    outcome.is_err()
}

fn share_for(duration: Duration) {
    for (name, builder) in engines().into_iter().filter(|(name, _)| ["interpreter", "cranelift", "wide"].contains(name))
    {
        let (vm, token, end) =
            (builder.cache_capacity(CACHE).build().unwrap(), CancelToken::new(), Instant::now() + duration);
        let counts = [const { AtomicUsize::new(0) }; 2];
        let goes_on = || Instant::now() < end || counts.iter().any(|count| count.load(Relaxed) < 20);
        std::thread::scope(|scope| {
            let work = |seed| {
                let mut rng = fastrand::Rng::with_seed(seed);
                while goes_on() {
                    counts[usize::from(call(&vm, &token, &mut rng))].fetch_add(1, Relaxed);
                }
            };
            let threads: Vec<_> = (0..THREADS).map(|seed| scope.spawn(move || work(seed))).collect();
            while !threads.iter().all(|thread| thread.is_finished()) {
                for (change, micros) in [(CancelToken::cancel as fn(&CancelToken), 500), (CancelToken::reset, 2000)] {
                    change(&token);
                    std::thread::sleep(Duration::from_micros(micros));
                }
            }
        });
        let stats = vm.cache_stats();
        println!("{name}: right and cancelled calls {counts:?}, {stats:?}");
        assert!(stats.entries <= CACHE && stats.misses > 2 * CACHE as u64);
    }
}

#[test]
fn threads_get_right_results_for_a_moment() {
    share_for(Duration::from_millis(500));
}

#[test]
#[ignore = "takes a minute for each engine"]
fn threads_get_right_results_for_a_minute() {
    share_for(Duration::from_secs(60));
}
