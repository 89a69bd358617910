//! Whatever passes the verifier survives both of its forms, and runs as the suite's oracle says.

use crate::case::{Case, Outputs};
use crate::configs::{Config, configs_with};
use crate::values::{Values, awkward};
use crate::{generator, limits, oracle, rng};
use lanevm::Program;
use lanevm_isa::{BufferKind, Decl, Draft, Op, RegisterKind, Scalar, StmtKind, Type, binary, text, walk};
use std::sync::LazyLock;
use std::time::Duration;

/// The most elements of an input that is made up.
const MAX_ELEMENTS: usize = 1 << 14;

/// A program that the oracle finishes takes far less, unless its first error waits for an endless lane.
const TIMEOUT: Duration = Duration::from_secs(2);

/// One of this many programs from a parser is compiled to native code too, which takes a hundred times longer.
const NATIVE_PERIOD: u32 = 16;

/// The interpreter comes first.
static CONFIGS: LazyLock<Vec<Config>> = LazyLock::new(|| {
    configs_with(|builder| builder.timeout(TIMEOUT).cache_capacity(0))
        .into_iter()
        .filter(|own| own.vm.threads() == 2)
        .collect()
});

pub fn assembler(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    if Program::parse_within("fuzz", &text, &limits()).is_ok() {
        check_parsed(text.into_owned(), data);
    }
}

/// The input is tried as a whole file, and as a payload in a sound envelope.
pub fn bytecode(data: &[u8]) {
    let header = [&binary::MAGIC[..], &binary::VERSION.to_le_bytes(), &(data.len() as u64).to_le_bytes()].concat();
    let mut sealed = [&header, data].concat();
    sealed.extend(crc32fast::hash(&sealed).to_le_bytes());
    for program in [data, &sealed].into_iter().filter_map(|bytes| Program::from_bytes_within(bytes, &limits()).ok()) {
        assert!(Program::parse(&program.to_string()).unwrap().to_bytes() == program.to_bytes(), "{program}");
        check_parsed(program.to_string(), data);
    }
}

/// A seed of the suite's generator, and then edits of its program, each of which is kept if the program still verifies.
pub fn engines(data: &[u8]) {
    let Some((seed, edits)) = data.split_first_chunk() else { return };
    let seed = u32::from_le_bytes(*seed).into();
    let mut case = if seed % 2 == 0 { generator::generate(seed) } else { generator::respelled(seed) };
    for &[kind, here, there, word] in edits.as_chunks().0 {
        let mut lines: Vec<String> = case.text.lines().map(String::from).collect();
        let head = lines.iter().take_while(|line| line.starts_with('.') && !line.starts_with(".local")).count();
        let Some(body) = std::num::NonZero::new(lines.len() - head) else { break };
        let [here, there] = [here, there].map(|line| head + usize::from(line) % body);
        match kind % 4 {
            0 => _ = lines.remove(here),
            1 => lines.insert(here, lines[there].clone()),
            2 => lines.swap(here, there),
            _ => {
                let words = |line: &str| {
                    line.split([' ', ',', '[', ']']).filter(|word| !word.is_empty()).map(String::from).collect()
                };
                let [old, new]: [Vec<String>; 2] = [words(&lines[here]), words(&lines[there])];
                if let (Some(old), Some(new)) = (old.get(usize::from(word % 4)), new.get(usize::from(word / 4 % 4))) {
                    lines[here] = lines[here].replacen(old, new, 1);
                }
            }
        }
        let text = lines.join("\n");
        if text::assemble(&text).is_ok() {
            case.text = text;
        }
    }
    // One native engine at a time leaves time for more programs.
    check(&case, [&CONFIGS[0], &CONFIGS[rng(data).usize(1..CONFIGS.len())]], !edits.is_empty());
}

fn check_parsed(text: String, data: &[u8]) {
    let (mut case, mut rng) = (Case { name: "fuzz".into(), text, inputs: Vec::new() }, rng(data));
    case.check_round_trips();
    let configs = if rng.u32(0..NATIVE_PERIOD) == 0 { &CONFIGS[..] } else { &CONFIGS[..1] };
    configs.iter().for_each(|config| _ = config.vm.load(&Program::parse(&case.text).unwrap()).unwrap().report());
    if let Some(inputs) = inputs(&case.code(), &mut rng) {
        case.inputs = inputs;
        check(&case, configs, true);
    }
}

/// `is_arbitrary` says that nothing has kept the program from reading a NaN's sign or payload, on which engines differ.
fn check<'a>(case: &Case, configs: impl IntoIterator<Item = &'a Config>, is_arbitrary: bool) {
    let (code, mut reads_bits) = (case.code(), false);
    walk(&code.body, &mut |stmt| {
        reads_bits |= matches!(stmt.kind, StmtKind::Compute { op: Op::Bitcast | Op::Copysign, .. })
    });
    let Some(verdict) = oracle::judge(&code, &case.inputs) else { return };
    let (program, is_refused) =
        (Program::parse(&case.text).unwrap(), verdict.result.as_ref().is_err_and(|own| own.line.is_none()));
    for config in configs {
        let Err(how) = case.compare(&program, &config.vm, Outputs::Supplied, &verdict) else { continue };
        // A launch may be refused for several causes at once, of which the oracle may name another.
        let fails_too =
            verdict.result.is_err() && how.starts_with("it fails") && (is_refused || how.contains("timeout"));
        assert!(fails_too || (is_arbitrary && reads_bits), "{}: {how}\n{}", config.name, case.listing());
    }
}

/// Small arguments that suit the signature, if there are any.
fn inputs(code: &Draft, rng: &mut fastrand::Rng) -> Option<Vec<(String, Values)>> {
    let element = |ty: Type, rng: &mut fastrand::Rng| match rng.u32(0..8) {
        0 => rng.choice(awkward(ty)).unwrap(),
        _ => Scalar::from_i64(ty, rng.i64(0..6)),
    };
    // The oracle knows no complex arrays, and strides only where each is a register of its own.
    let strides = code.buffers.iter().flat_map(|buffer| buffer.strides.iter().flatten()).count();
    let registers = code.registers.iter().filter(|register| register.kind == RegisterKind::Stride).count();
    if strides != registers || code.buffers.iter().any(|buffer| buffer.complex) {
        return None;
    }
    let (mut known, mut inputs) = (Vec::<i128>::new(), Vec::new());
    for register in &code.registers {
        known.push(match &register.kind {
            RegisterKind::Param(_) | RegisterKind::Seed => {
                let value = Scalar::from_i64(register.ty, rng.i64(0..20));
                inputs.push((register.name.clone(), Values::scalar(value)));
                if register.ty.is_integer() { value.to_i128() } else { 0 }
            }
            RegisterKind::Dimension => rng.choice([0, 1, 3, 9, 17, 40]).unwrap(),
            RegisterKind::Size(size) => size.evaluate(&|reg| known[reg.0 as usize]).unwrap_or(0).into(),
            _ => 0,
        });
    }
    let buffers = code.decls.iter().filter_map(|&decl| if let Decl::Buf(buf) = decl { Some(&code[buf]) } else { None });
    for buffer in buffers.filter(|buffer| matches!(buffer.kind, BufferKind::In | BufferKind::InOut)) {
        let extents = buffer.shape.iter().map(|size| size.evaluate(&|reg| known[reg.0 as usize]).ok()?.try_into().ok());
        let shape: Vec<usize> = extents.collect::<Option<_>>()?;
        shape.iter().try_fold(1_usize, |count, &extent| {
            count.checked_mul(extent.max(1)).filter(|&count| count <= MAX_ELEMENTS)
        })?;
        let elements: Vec<Scalar> = (0..shape.iter().product()).map(|_: usize| element(buffer.ty, rng)).collect();
        inputs.push((buffer.name.clone(), Values::new(buffer.ty, &shape, elements)));
    }
    Some(inputs)
}
