//! The engines and thread counts that every test runs on.

use lanevm::{Engine, Vm, VmBuilder};
use std::time::Duration;

pub const THREADS: [usize; 3] = [1, 2, 5];

/// Turns an engine's endless loop into a failure that names the program.
const PATIENCE: Duration = Duration::from_secs(60);

fn has_wide_cpu() -> bool {
    #[cfg(all(target_arch = "x86_64", not(windows)))]
    return is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("bmi2");
    #[cfg(not(all(target_arch = "x86_64", not(windows))))]
    false
}

fn has_512_bits() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx512f");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Each engine's name and settings. `LANEVM_ENGINE=NAME` keeps only one.
pub fn engines() -> Vec<(&'static str, VmBuilder)> {
    let mut engines = vec![("interpreter", Vm::builder().engine(Engine::Interpreter))];
    if cfg!(feature = "jit") {
        let cranelift = Vm::builder().engine(Engine::Cranelift);
        engines.extend([("cranelift", cranelift.clone()), ("scalar", cranelift.max_vector_bits(0))]);
    }
    if cfg!(feature = "jit") && has_wide_cpu() {
        engines.push(("wide", Vm::builder().engine(Engine::Wide)));
        engines.extend(has_512_bits().then(|| ("wide256", Vm::builder().engine(Engine::Wide).max_vector_bits(256))));
    }
    if let Ok(wanted) = std::env::var("LANEVM_ENGINE") {
        engines.retain(|(name, _)| *name == wanted);
        assert!(!engines.is_empty(), "this build has no engine named `{wanted}`");
    }
    engines
}

pub struct Config {
    pub name: String,
    pub vm: Vm,
}

/// A fresh VM for each engine and thread count, with its settings changed by `adjust`.
pub fn configs_with(adjust: impl Fn(VmBuilder) -> VmBuilder) -> Vec<Config> {
    let each = |(engine, builder): (&str, VmBuilder)| {
        THREADS.map(|threads| Config {
            name: format!("{engine} on {threads} thread(s)"),
            vm: adjust(builder.clone().threads(threads)).build().unwrap(),
        })
    };
    engines().into_iter().flat_map(each).collect()
}

pub fn configs() -> Vec<Config> {
    configs_with(|builder| builder.timeout(PATIENCE))
}

/// For tests that spend their time compiling, which is alike for every thread count.
pub fn one_for_each_engine() -> Vec<Config> {
    configs().into_iter().filter(|config| config.vm.threads() == 2).collect()
}
