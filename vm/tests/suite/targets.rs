//! Every test program compiles for the CPUs that the suite does not run on.

use crate::corpus;
use lanevm_isa::analysis::Plan;
use lanevm_native::{Compiler, Target};

/// Whether it is one of SSE's comparisons of vectors, with an operand in a buffer.
fn compares_unaligned(line: &&str) -> bool {
    let (mnemonic, operands) = line.trim().split_once(' ').unwrap_or_default();
    let is_packed = mnemonic.ends_with("ps") || mnemonic.ends_with("pd");
    mnemonic.starts_with("cmp") && is_packed && operands.contains("(%r") && !operands.contains("(%rip")
}

fn compile_all(triple: &str, features: &[&str]) {
    let compiler = Compiler::cranelift(Target::named(triple, features).unwrap(), u32::MAX);
    let mut functions = 0;
    for (name, program) in corpus::programs() {
        let hopeful = Plan::hopeful(&program, &compiler.machine());
        let careful = hopeful.assumes().then(|| Plan::careful(&program, &compiler.machine()));
        for plan in [hopeful].into_iter().chain(careful) {
            let listing = compiler.listing(&plan, true).unwrap_or_else(|error| panic!("{name} for {triple}: {error}"));
            assert!(!listing.contains("Pshufb"), "{name} for {triple} calls a function that the loader lacks");
            assert_eq!(listing.lines().find(compares_unaligned), None, "{name} for {triple}");
            functions += listing.matches("\nblock0:").count();
        }
    }
    assert!(functions > 1000, "only {functions} functions were compiled");
}

#[test]
fn every_program_compiles_for_aarch64() {
    compile_all("aarch64-unknown-linux-gnu", &[]);
}

#[test]
fn every_program_compiles_for_x86_with_sse2_alone() {
    compile_all("x86_64-unknown-linux-gnu", &[]);
}

#[test]
fn every_program_compiles_for_x86_with_sse4_but_no_avx() {
    compile_all("x86_64-unknown-linux-gnu", &["has_sse3", "has_ssse3", "has_sse41", "has_sse42", "has_popcnt"]);
}
