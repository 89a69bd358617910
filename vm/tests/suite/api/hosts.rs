//! What a host does around a VM: lending it a pool, wrapping its launches, and forking.

use super::{SAXPY, THREADED};
use crate::configs::{Config, configs_with};
use lanevm::ErrorKind;
use rayon::prelude::*;
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};

/// Long enough to wake a helper at once.
const LONG: usize = 10 * THREADED;

fn saxpy_is_right(config: &Config, n: usize) -> bool {
    let mut y = vec![1.0_f32; n];
    config.load(SAXPY).run((2.0_f32, &vec![3.0_f32; n], &mut y)).is_ok() && y.iter().all(|&y| y == 7.0)
}

fn pool() -> Arc<rayon::ThreadPool> {
    Arc::new(rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap())
}

#[test]
fn launches_from_every_thread_of_a_lent_pool_finish() {
    let (pool, spawned) = (pool(), Arc::new(AtomicUsize::new(0)));
    let lent = configs_with(|builder| {
        let (pool, spawned) = (pool.clone(), spawned.clone());
        builder.spawner(move |task| {
            spawned.fetch_add(1, SeqCst);
            pool.spawn(task);
        })
    });
    let has_cores = std::thread::available_parallelism().unwrap().get() > 1;
    for config in &lent {
        assert!(saxpy_is_right(config, LONG), "{}", config.name);
        assert_eq!(spawned.swap(0, SeqCst) > 0, has_cores && config.vm.threads() > 1, "{}", config.name);
        // No thread of the pool is free to help until both launches are over.
        let together = Barrier::new(2);
        let outcomes = pool.broadcast(|_| (together.wait(), saxpy_is_right(config, LONG), together.wait()).1);
        assert_eq!(outcomes, [true; 2], "{}", config.name);
        spawned.store(0, SeqCst);
    }
}

#[test]
fn launches_from_inside_another_pool_finish() {
    for config in configs_with(|builder| builder) {
        assert!(pool().install(|| (0..4).into_par_iter().all(|_| saxpy_is_right(&config, THREADED))));
    }
}

#[test]
fn a_pool_may_drop_its_tasks_run_them_on_the_spot_or_panic() {
    let (dropping, inline) = (configs_with(|own| own.spawner(drop)), configs_with(|own| own.spawner(|task| task())));
    let panicking = configs_with(|own| own.spawner(|_| panic!("the pool has shut down")));
    for config in dropping.iter().chain(&inline).chain(&panicking) {
        assert!(saxpy_is_right(config, LONG), "{}", config.name);
    }
}

const COUNT_TO: &str = ".program count_to
    .in limit i64[]
    .out total i64[]
    LDG n, limit[]
    LOOP i, n
      RED.ADD total[], i
    END";

#[test]
fn only_launches_that_may_be_long_are_wrapped_and_each_runs_once() {
    static WRAPPED: AtomicUsize = AtomicUsize::new(0);
    let twice = |launch: &mut dyn FnMut()| {
        WRAPPED.fetch_add(1, SeqCst);
        (0..2).for_each(|_| launch());
    };
    for config in configs_with(|builder| builder.wrap_long_launches(twice)) {
        for (n, wrapped) in [(0, 0), (256, 0), (LONG, 1), (256, 0)] {
            assert!(saxpy_is_right(&config, n));
            assert_eq!(WRAPPED.swap(0, SeqCst), wrapped, "{}, {n} elements", config.name);
        }
        let product =
            config.vm.eval("v @ m", (("v", &[1.0_f32; 9]), ("m", lanevm::Arg::shaped(&[2.0_f32; 81], [9, 9]))));
        assert_eq!(product.unwrap()["out"].as_slice::<f32>().unwrap(), [18.0; 9]);
        assert_eq!(WRAPPED.swap(0, SeqCst), 0, "{}: a small product is short", config.name);
        assert_eq!(config.load(COUNT_TO).run((&[4_i64],)).unwrap()["total"].as_slice::<i64>().unwrap(), [6]);
        assert_eq!(WRAPPED.swap(0, SeqCst), 1, "data decides how long it is");
    }
    for config in configs_with(|builder| builder.wrap_long_launches(|_| ())) {
        assert_eq!(config.load(COUNT_TO).run((&[4_i64],)).unwrap_err().kind(), ErrorKind::Cancelled);
    }
}

const PREFIX: &str = ".program prefix\n.param n i64\n.inout x i32[m]\nLOOP.PAR i, n\nRED.ADD x[i], 1\nEND";

#[test]
fn a_launch_that_compiles_is_wrapped_and_holds_up_no_warm_call() {
    static MEETING: Barrier = Barrier::new(2);
    thread_local!(static STALLS: Cell<bool> = const { Cell::new(false) });
    let stall = |compile: &mut dyn FnMut()| {
        if STALLS.take() {
            MEETING.wait();
            MEETING.wait();
        }
        compile();
    };
    for config in configs_with(|builder| builder.wrap_compiling(stall)) {
        let warm_calls = || {
            let (mut x, mut y) = ([0; 3], [0; 3]);
            config.load(PREFIX).run((3, &mut x)).unwrap();
            config.vm.add(&x, &x, &mut y).unwrap();
            assert_eq!(config.vm.eval("y.sum()", (("y", &y),)).unwrap()["out"].to_string(), "6");
        };
        warm_calls();
        std::thread::scope(|scope| {
            let too_short = scope.spawn(|| {
                let kernel = config.load(PREFIX);
                STALLS.set(true);
                kernel.run((4, &mut [0; 3]))
            });
            MEETING.wait();
            warm_calls();
            MEETING.wait();
            assert_eq!(too_short.join().unwrap().unwrap_err().kind(), ErrorKind::OutOfRange);
        });
    }
    for config in configs_with(|builder| builder.wrap_compiling(|_| ())) {
        let program = lanevm::Program::parse(PREFIX).unwrap();
        assert_eq!(config.vm.load(&program).unwrap_err().kind(), ErrorKind::Cancelled);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_forked_child_gets_helpers_and_a_watchdog_of_its_own() {
    for config in crate::configs::one_for_each_engine() {
        let endless = config.load(COUNT_TO).with_timeout(std::time::Duration::from_millis(5));
        let threads = || std::fs::read_dir("/proc/self/task").map_or(0, Iterator::count);
        let helpers = std::thread::available_parallelism().unwrap().get().min(2) - 1;
        let works = || {
            saxpy_is_right(&config, LONG)
                && endless.run((&[i64::MAX],)).is_err_and(|error| error.kind() == ErrorKind::Timeout)
        };
        assert!(works());
        let mut status = -1;
        // SAFETY: the child uses only a VM that no other thread has, and leaves without unwinding.
        unsafe {
            match libc::fork() {
                0 => {
                    libc::alarm(60);
                    libc::_exit(i32::from(!(works() && threads() == helpers + 2)))
                }
                child => libc::waitpid(child, &raw mut status, 0),
            }
        };
        assert_eq!(status, 0, "{}", config.name);
    }
}
