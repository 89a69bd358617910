//! The `hardware` category: how kernels use this machine's vectors, caches, memory and cores.

use super::workloads::*;
use crate::Suite;
use crate::case::repeat;
use crate::machine;
use crate::workload::{Source, Workload};

pub fn suites() -> Vec<Suite> {
    vec![vector_width(), caches(), bandwidth(), threads(), fusion()]
}

fn vector_width() -> Suite {
    let mut suite = Suite::new("hardware", "vectors");
    for workload in [add(1024), gelu_tanh(64 * K), matmul(256)] {
        let name = |width: &str| format!("{}/{width}", workload.name());
        let widths = [("scalar", 0), ("128-bit", 128), ("widest", u32::MAX)];
        suite = suite
            .cases(widths.map(|(width, bits)| workload.clone().vector_bits(bits).threads(1).named(name(width))))
            .speedup(name("128-bit"), name("scalar"))
            .speedup(name("widest"), name("scalar"));
    }
    suite
}

fn caches() -> Suite {
    let lengths = || (0..9).map(|step| K << (2 * step)).filter(|&n| n <= 16 * M);
    Suite::new("hardware", "caches").cases(lengths().map(sum).chain(lengths().map(add)).map(|each| each.threads(1)))
}

fn bandwidth() -> Suite {
    let n = 32 * M;
    let workloads = [sum(n), elementwise("copy", "x * 1", "x", n), elementwise("triad", "a + 3*b", "a b", n)];
    Suite::new("hardware", "bandwidth").cases(workloads.map(|workload| workload.peers(None)))
}

fn threads() -> Suite {
    let cores = machine::cores();
    let counts: Vec<usize> = (0..).map(|power| 1 << power).take_while(|&count| count < cores).chain([cores]).collect();
    let mut suite = Suite::new("hardware", "threads");
    for workload in [mandelbrot(K), gelu_tanh(64 * K), add(16384), add(16 * M)] {
        let name = |count: usize| format!("{}/{count}t", workload.name());
        suite = suite.cases(counts.iter().map(|&count| workload.clone().threads(count).named(name(count))));
        suite = counts[1..].iter().fold(suite, |suite, &count| suite.speedup(name(count), name(1)));
    }
    suite
}

fn fusion() -> Suite {
    let step_by_step = Source::Calls(|vm, views| {
        let [a, b, c] = [0, 1, 2].map(|slot| views.input::<f32>(slot));
        let (out, mut t, mut u) = (views.into_output::<f32>(), vec![1.0_f32; a.len()], vec![1.0_f32; a.len()]);
        repeat(move || {
            vm.mul(3.0, b, &mut t)?;
            vm.mul(&t, c, &mut *out)?;
            vm.mul(2.0, a, &mut t)?;
            vm.add(&t, &*out, &mut u)?;
            vm.abs(a, &mut *out)?;
            vm.sqrt(&*out, &mut t)?;
            vm.sub(&u, &t, &mut *out)
        })
    });
    let mut suite = Suite::new("hardware", "fusion");
    for fused in [64 * K, 16 * M].map(|n| chain(n).peers(None)) {
        let [with, without] = ["fused", "unfused"].map(|form| format!("{}/{form}", fused.name()));
        let both: [Workload; 2] = [fused.clone().named(&with), fused.source(step_by_step.clone()).named(&without)];
        suite = suite.cases(both).speedup(with, without);
    }
    suite
}
