//! The cache of compiled programs.

use crate::configs::{configs, configs_with};
use lanevm::{Array, DType, Kernel, Program, Tensor, Vm};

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

#[test]
fn programs_are_evicted_for_their_bytes_but_the_latest_stays() {
    for config in configs() {
        config.load(&scaling(2));
        let each = config.vm.cache_stats().bytes;
        for (bytes, entries) in [(0, 1), (3 * each + each / 2, 3)] {
            let same_engine =
                configs_with(|builder| builder.cache_bytes(bytes)).into_iter().find(|own| own.name == config.name);
            let bounded = same_engine.unwrap();
            [3, 5, 7, 11, 13, 13].into_iter().for_each(|k| assert_eq!(factor_of(&bounded.load(&scaling(k))), k));
            let stats = bounded.vm.cache_stats();
            assert_eq!((stats.entries, stats.misses), (entries, 5), "{}", config.name);
        }
    }
}

/// It looks up a table of weights, all zero but the second. That one is not among those that a hash looks at.
fn with_weights(second: i64) -> Program {
    let mut table = vec![0; 100_000];
    table[1] = second;
    let found = Tensor::from(&Array::from(table)).take(Tensor::input("at", DType::I64, ["n"]), 0);
    Program::from_bytes(&Vm::new().compile(&[found]).unwrap().program().to_bytes()).unwrap()
}

fn second_weight(vm: &Vm, program: &Program) -> i64 {
    vm.load(program).unwrap().run((&[1_i64],)).unwrap()["out"].as_slice::<i64>().unwrap()[0]
}

#[test]
fn a_program_with_weights_is_cached_while_it_or_a_kernel_lives() {
    let vm = Vm::builder().cache_bytes(0).build().unwrap();
    let counts = || (vm.cache_stats().misses, vm.cache_stats().entries);
    let (first, second, equal) = (with_weights(1), with_weights(2), with_weights(1));
    let turns = [&first, &second, &equal, &first, &second, &equal];
    assert_eq!(turns.map(|program| second_weight(&vm, program)), [1, 2, 1, 1, 2, 1]);
    assert_eq!((counts(), vm.cache_stats().hits), ((2, 2), 4));

    let kernel = vm.load(&first).unwrap();
    drop((first, second));
    assert_eq!((second_weight(&vm, &equal), counts()), (1, (2, 1)));

    // A kernel's own program must not keep that kernel's code for good, in this VM or by way of another.
    let (own, other) = (kernel.program().clone(), Vm::new());
    assert_eq!(second_weight(&vm, other.load(&own).unwrap().program()), 1);
    drop(kernel);
    assert_eq!([second_weight(&vm, &own), second_weight(&vm, &own)], [1, 1]);
    assert_eq!(counts(), (3, 1));
    drop(own);
    assert_eq!([vm.cache_stats().entries, other.cache_stats().entries], [0, 0]);
}
