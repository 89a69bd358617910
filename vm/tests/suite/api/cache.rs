//! The cache of compiled programs.

use crate::configs::{configs, configs_with};
use lanevm::Kernel;

const ADD: &str = "
    .program add
    .in  a i32[n]
    .in  b i32[n]
    .out c i32[n]
    LOOP.PAR i, n
      LDG u, a[i]
      LDG v, b[i]
      ADD w, u, v
      STG c[i], w
    END";

fn scaling(factor: i32) -> String {
    format!(".program scale\n.inout x i32[n]\nLOOP.PAR i, n\nRED.MUL x[i], {factor}\nEND")
}

fn factor_of(kernel: &Kernel) -> i32 {
    let mut x = [1; 37];
    kernel.run((&mut x,)).unwrap();
    assert_eq!(x, [x[0]; 37]);
    x[0]
}

#[test]
fn a_thousand_lengths_compile_once() {
    let (a, doubled): (Vec<i32>, Vec<i32>) = (0..1000).map(|i| (i, 2 * i)).unzip();
    for config in configs() {
        for n in 0..1000 {
            let outputs = config.load(ADD).run((&a[..n], &a[..n])).unwrap();
            assert_eq!(outputs["c"].as_slice::<i32>().unwrap(), &doubled[..n], "{}", config.name);
        }
        let stats = config.vm.cache_stats();
        assert_eq!((stats.misses, stats.hits, stats.entries), (1, 999, 1));
    }
}

#[test]
fn the_least_recently_used_program_is_evicted() {
    for config in configs_with(|builder| builder.cache_capacity(2)) {
        let misses = [1, 2, 1, 3, 1, 2].map(|factor| {
            assert_eq!(factor_of(&config.load(&scaling(factor))), factor);
            config.vm.cache_stats().misses
        });
        assert_eq!(misses, [1, 2, 2, 3, 3, 4]);
    }
}

#[test]
fn a_kernel_outlives_its_eviction_and_its_vm() {
    for capacity in [0, 3] {
        for config in configs_with(|builder| builder.cache_capacity(capacity)) {
            // The kernels that are dropped here free their code between those that are kept.
            let kept: Vec<Kernel> =
                (0..12).map(|k| config.load(&scaling(k))).filter(|k| factor_of(k) % 3 == 0).collect();
            assert_eq!(config.vm.cache_stats().entries, capacity);
            drop(config);
            assert_eq!(kept.iter().map(factor_of).collect::<Vec<_>>(), [0, 3, 6, 9]);
        }
    }
}

#[test]
fn threads_load_and_evict_at_once() {
    for config in &configs_with(|builder| builder.cache_capacity(2)) {
        std::thread::scope(|scope| {
            for thread in 0..4 {
                let factors = (0..12).map(move |round| (round + thread) % 5);
                scope.spawn(|| factors.for_each(|k| assert_eq!(factor_of(&config.load(&scaling(k))), k)));
            }
        });
        assert_eq!(config.vm.cache_stats().entries, 2);
    }
}
