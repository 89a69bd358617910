//! Every test program compiles for the CPUs that the suite does not run on.

use crate::corpus;
use iced_x86::{CpuidFeature, Decoder, DecoderOptions, Mnemonic};
use lanevm_native::{Compiler, Cpu, Form};
use lanevm_schedule::Plan;
use lanevm_target::Target;
use std::collections::HashSet;

/// Whether it is one of SSE's comparisons of vectors, with an operand in a buffer.
fn compares_unaligned(line: &&str) -> bool {
    let (mnemonic, operands) = line.trim().split_once(' ').unwrap_or_default();
    let is_packed = mnemonic.ends_with("ps") || mnemonic.ends_with("pd");
    mnemonic.starts_with("cmp") && is_packed && operands.contains("(%r") && !operands.contains("(%rip")
}

fn compile_all(triple: &str, features: &[&str]) {
    let compiler = Compiler::cranelift(Cpu::named(triple, features).unwrap(), u32::MAX);
    let mut functions = 0;
    for (name, program) in corpus::programs() {
        let general = Plan::general(&program, compiler.target());
        let checked = general.assumes().then(|| Plan::checked(&program, compiler.target()));
        for plan in [general].into_iter().chain(checked) {
            let listing =
                compiler.listing(&plan, Form::Machine).unwrap_or_else(|error| panic!("{name} for {triple}: {error}"));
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

/// Decodes the code of every file and of a third of the generated programs, and returns the instructions that it uses. None may need more than `extensions`.
fn decode_all(target: Target, extensions: &[CpuidFeature]) -> HashSet<Mnemonic> {
    use CpuidFeature::*;
    let basic =
        [INTEL8086, INTEL186, INTEL386, X64, CMOV, MULTIBYTENOP, SSE, POPCNT, LZCNT, BMI1, BMI2, AVX, AVX2, FMA, F16C];
    let (compiler, mut used) = (Compiler::wide_for(target).unwrap(), HashSet::new());
    let is_sampled = |(position, (name, _)): &(usize, (String, _))| name.ends_with(".lasm") || position % 3 == 0;
    for (_, (name, program)) in corpus::programs().enumerate().filter(is_sampled) {
        let functions = compiler.machine_code(&Plan::general(&program, &target));
        for bytes in functions.unwrap_or_else(|error| panic!("{name}: {error}")) {
            for instruction in Decoder::new(64, &bytes, DecoderOptions::NONE) {
                let has = |feature| basic.contains(feature) || extensions.contains(feature);
                assert!(
                    !instruction.is_invalid() && instruction.cpuid_features().iter().all(has),
                    "{name}: {instruction}"
                );
                used.insert(instruction.mnemonic());
            }
        }
    }
    used
}

#[test]
#[cfg(target_arch = "x86_64")]
fn code_for_each_kind_of_x86_decodes_and_needs_only_its_extensions() {
    use CpuidFeature::*;
    use Mnemonic::*;
    let first = [AVX512F, AVX512CD, AVX512VL, AVX512DQ, AVX512BW];
    let later = [&first[..], &[AVX512_VNNI, AVX512_VBMI, AVX512_VBMI2]].concat();
    let cases: [(_, &[_], &[_]); 3] = [
        (Target { byte_products: true, ..Target::AVX2 }, &[AVX_VNNI], &[Vpdpbusd, Vmaskmovps, Vcvtps2dq]),
        (
            Target::AVX512,
            &first,
            &[Vpternlogd, Vscalefps, Vpcompressd, Vpermi2d, Vpmullq, Vcvtqq2pd, Vmovdqu8, Kortestw],
        ),
        (Target { byte_products: true, byte_permutes: true, ..Target::AVX512 }, &later, &[Vpdpbusd, Vpermi2b]),
    ];
    for (target, extensions, wanted) in cases {
        let used = decode_all(target, extensions);
        assert_eq!(wanted.iter().find(|&mnemonic| !used.contains(mnemonic)), None, "{target:?}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn integer_idioms_get_their_instructions() {
    let idioms = [
        ("i16", "ADD r, a, b\nMAX r, r, -32768\nMIN r, r, 32767", "vpaddsw"),
        ("u8", "ADD r, a, b\nMIN r, r, 255", "vpaddusb"),
        ("u8", "SUB r, a, b\nMAX r, r, 0", "vpsubusb"),
        ("u8", "ADD r, a, b\nADD r, r, 1\nSHR r, r, 1", "vpavgb"),
        ("u8", "MUL r, a, 3\nSUB r, r, b\nMAX r, r, 0\nMIN r, r, 255", "vpackuswb"),
        ("u8", "SUB d, a, b\nABS d, d\nADD total, total, d\nMOV r, a", "vpsadbw"),
        ("i8", "MUL p, a, b\nADD total, total, p\nMOV r, a", "vpmaddwd"),
    ];
    let compiler = Compiler::wide_for(Target::AVX2).unwrap();
    for (ty, body, instruction) in idioms {
        let head = format!(".program p\n.inout x {ty}[n]\n.in y {ty}[n]\n.out sum i32[]\nMOV.i32 total, 0\nLOOP i, n");
        let loads = "LDG u, x[i]\nLDG v, y[i]\nCVT.i32 a, u\nCVT.i32 b, v";
        let source = format!("{head}\n{loads}\n{body}\nCVT.{ty} w, r\nSTG x[i], w\nEND\nSTG sum[], total");
        let plan = Plan::general(&lanevm_isa::text::assemble(&source).unwrap(), compiler.target());
        let listing = compiler.listing(&plan, Form::Machine).unwrap();
        assert!(listing.contains(instruction), "no {instruction} for\n{source}\n{listing}");
    }
}

#[test]
fn products_of_bytes_are_summed_by_one_instruction_where_there_is_one() {
    let compiler = Compiler::wide_for(Target { byte_products: true, ..Target::AVX512 }).unwrap();
    for [left, right] in [["u8", "i8"], ["i8", "u8"], ["i8", "i8"], ["u8", "u8"]] {
        let head = format!(".program p\n.in x {left}[n]\n.in y {right}[n]\n.out sum i32[]\nMOV.i32 total, 0");
        let body = "LDG u, x[i]\nLDG v, y[i]\nCVT.i32 a, u\nCVT.i32 b, v\nFMA total, a, b, total";
        let source = format!("{head}\nLOOP i, n\n{body}\nEND\nSTG sum[], total");
        let plan = Plan::general(&lanevm_isa::text::assemble(&source).unwrap(), compiler.target());
        assert!(compiler.listing(&plan, Form::Machine).unwrap().contains("vpdpbusd"), "{left} by {right}");
    }
}
