//! The embedding API, on every engine.

mod arguments;
mod cache;
#[cfg(all(feature = "jit", unix))]
mod disk;
#[cfg(unix)]
mod fences;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod float_mode;
mod hosts;
mod limits;
mod repeats;
mod scale;
mod sharing;
mod stopping;
mod streaming;
mod workspace;

use crate::configs::Config;
use lanevm::{ErrorKind, Kernel, Outputs, Program, Result};

const SAXPY: &str = include_str!("../../../examples/programs/saxpy.lasm");

/// Enough elements that every engine shares even the lightest loop among its threads.
const THREADED: usize = 300_000;

impl Config {
    fn load(&self, text: &str) -> Kernel {
        self.vm.load(&Program::parse(text).unwrap_or_else(|error| panic!("{error}"))).unwrap()
    }

    /// Checks the error of a launch, and that the VM works after it.
    #[track_caller]
    fn assert_fails(&self, launch: Result<Outputs>, kind: ErrorKind, message: &str) {
        let error = launch.expect_err(&self.name);
        assert_eq!((error.kind(), &error.to_string()[..]), (kind, message), "{}", self.name);
        let mut y = vec![1.0_f32; THREADED];
        self.load(SAXPY).run((2.0_f32, &vec![3.0_f32; THREADED], &mut y)).unwrap();
        assert!(y.iter().all(|&y| y == 7.0), "{}", self.name);
    }
}
