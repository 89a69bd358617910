//! Large programs whose loop nests come several times, as a model's layers do, and so share their schedules and their code.

use crate::case::Case;
use crate::configs::{configs, one_for_each_engine};
use crate::generator::{generate, nests, respelled};
use crate::oracle;
use crate::random::chosen_seeds;
use crate::values::Values;
use fastrand::Rng;
use lanevm::{ErrorKind, Program, Stage, Vm};
use lanevm_isa::{Buf, BufferKind, Decl, Draft, Reg, Scalar, Stmt, Type, text};
use lanevm_schedule::Plan;
use lanevm_target::Target;

/// The nests, all alike, that make any program a large one.
const FILLERS: usize = 21;

/// `program` with the fillers at its end. Its head ends at the first empty line.
fn enlarged(program: &str) -> String {
    let steps = "ADD filler, filler, 1\n".repeat(96);
    let nest = format!("LOOP filling, 2\nLDG filler, fillers[filling]\n{steps}STG fillers[filling], filler\nEND\n");
    program.replacen("\n\n", "\n.out fillers i32[2]\n", 1) + "\n" + &nest.repeat(FILLERS)
}

/// The repeats other than fillers.
fn repeats(case: &Case) -> usize {
    Plan::general(&case.code(), &Target::AVX2).repeats.len().saturating_sub(FILLERS - 1)
}

fn rename(block: &mut [Stmt], registers: &[Reg], buffers: &[Buf]) {
    for stmt in block {
        stmt.map_names(&mut |reg| registers[reg.0 as usize], &mut |buf| buffers[buf.0 as usize]);
        stmt.blocks_mut().for_each(|inner| rename(inner, registers, buffers));
    }
}

/// Appends a copy of `layer`'s body to `code`, with variables of its own. Most of its buffers are its own too, with the
/// inputs in another order.
fn add_layer(code: &mut Draft, inputs: &mut Vec<(String, Values)>, layer: &Draft, rng: &mut Rng) {
    let registers =
        Vec::from_iter((0..).map(Reg).zip(&layer.registers).map(|(reg, own)| match own.is_launch_value() {
            true => reg,
            false => code.add_register(own.name.clone(), own.ty, own.kind.clone()),
        }));
    let mut buffers: Vec<Buf> = Vec::new();
    for (buf, own) in (0..).map(Buf).zip(&layer.buffers) {
        let may_be_shared = matches!(own.kind, BufferKind::In | BufferKind::InOut | BufferKind::Out);
        if own.strides.is_some() || (may_be_shared && rng.u8(..4) == 0) {
            buffers.push(buf);
            continue;
        }
        let (mut copy, number) = (own.clone(), Buf(code.buffers.len() as u32));
        copy.name = format!("{}_in_{}", own.name, code.body.len());
        copy.sizes_mut().for_each(|size| size.map_regs(&mut |reg| registers[reg.0 as usize]));
        if let BufferKind::View { of, .. } = &mut copy.kind {
            *of = buffers[of.0 as usize];
        }
        if let Some((_, mut values)) =
            inputs.iter().find(|input| input.0 == *own.name).cloned().filter(|_| may_be_shared)
        {
            rng.shuffle(&mut values.bits);
            inputs.push((copy.name.clone(), values));
        }
        code.decls.extend((!own.kind.is_scoped()).then_some(Decl::Buf(number)));
        code.buffers.push(copy);
        buffers.push(number);
    }
    let mut body = layer.body.clone();
    rename(&mut body, &registers, &buffers);
    code.body.append(&mut body);
}

#[test]
fn layers_of_random_programs_agree_with_the_oracle() {
    let (configs, mut found) = (one_for_each_engine(), 0);
    let seeds = chosen_seeds().unwrap_or(0..60);
    for seed in seeds.clone() {
        let (case, mut rng) = ([generate, nests, respelled][seed as usize % 3](seed), Rng::with_seed(seed));
        let (layer, mut inputs) = (case.code(), case.inputs.clone());
        let mut code = Draft::clone(&layer);
        (0..2).for_each(|_| add_layer(&mut code, &mut inputs, &layer, &mut rng));
        // A second view of an open buffer, for one, is refused.
        let Ok(code) = lanevm_isa::Program::new(code) else { continue };
        let case = Case { text: enlarged(&text::print(&code)), inputs, ..case };
        if let Some(verdict) = oracle::judge(&case.code(), &case.inputs) {
            found += repeats(&case);
            let mismatch = case.mismatch(&configs, &verdict);
            assert!(mismatch.is_none(), "LANEVM_SEEDS={seed}: {}\n{}", mismatch.unwrap().how, case.listing());
        }
    }
    assert!(found >= seeds.count(), "only {found} repeats");
}

const HEAD: &str = ".program layers\n.in x i32[n]\n.in at i32[n]\n.in far i32[n]\n.out y i32[n]\n.out z i32[n]\n.out w i32[n]
    .const small i32[4] = [1, 2, 3, 4]\n.const large i32[4] = [100000, 7, -90000, 5]\n.size m = n/2\n.size half = n/2\n.size third = n/3\n\n";

fn by_hand(body: &str) -> Case {
    let values =
        |of: fn(i64) -> i64| Values::new(Type::I32, &[999], (0..999).map(|i| Scalar::from_i64(Type::I32, of(i))));
    let inputs = [("x", values(|i| i * 37 % 201 - 100)), ("at", values(|i| i % 4)), ("far", values(|i| i / 200))];
    let inputs = inputs.map(|(name, values)| (name.into(), values)).into();
    Case { name: body.into(), text: enlarged(&format!("{HEAD}{body}")), inputs }
}

/// `nest` once for each list of words, which take the places of `$A`, `$B` and `$C`.
fn each(nest: &str, words: &[[&str; 3]]) -> String {
    let one = |[a, b, c]: &[&str; 3]| nest.replace("$A", a).replace("$B", b).replace("$C", c) + "\n";
    words.iter().map(one).collect()
}

#[test]
fn nests_share_only_what_holds_for_all_of_them() {
    let copy = "LOOP.PAR i, $C\nLDG v, $A[i]\nADD v, v, 1\nSTG $B[i], v\nEND";
    let shift = "LOOP.PAR i, n-1\nLDG v, $A[i]\nADD v, v, 1\nSTG $B[i+1], v\nEND";
    let known = "LOOP.PAR i, n\nLDG v, x[i]\nLDG k, $A[2]\nMUL v, v, k\nSTG $B[i], v\nEND";
    let shorts = "LOOP.PAR i, 4\nLDG v, x[i]\nCVT.i16 h, v\nCVT.i32 s, h\nLDG k, $A[i]\nMUL s, s, k\nSTG $B[i], s\nEND";
    let gather = "LOOP.PAR i, n\nLDG k, $A[i]\nLDG v, small[k]\nSTG $B[i], v\nEND";
    let clamp = "LDG $A, x[1]\n$C\nLOOP.PAR i, n\nMIN k, $A, 3\nMAX k, k, 0\nLDG v, small[k]\nSTG $B[i], v\nEND";
    let sum = "MOV.i32 $C, 5\nLOOP.PAR i, n\nLDG v, $A[i]\nRED.ADD $C, v\nEND\nSTG $B[0], $C";
    let staged = ".local $A i32[n]\nLOOP.PAR i, $C\nSTG $A[i], 7\nEND\nLOOP.PAR i, n\nLDG v, $A[i]\nSTG $B[i], v\nEND";
    let late = ".local $A i32[n]\nLOOP.PAR i, n\nLDG v, $A[i]\nSTG $B[i], v\nEND\nLOOP.PAR i, n\nSTG $A[i], 7\nEND";
    let counted = "LDG $A, far[998]\nCVT.i64 $C, $A\nLOOP.PAR i, $C\nSTG $B[i], 9\nEND";
    let cases = [
        (each(copy, &[["x", "y", "m"], ["at", "z", "half"], ["far", "w", "third"]]), 1),
        (each(shift, &[["y", "z", ""], ["z", "z", ""], ["z", "w", ""], ["w", "w", ""]]), 2),
        (each(known, &[["small", "y", ""], ["large", "z", ""], ["small", "w", ""]]), 2),
        (each(shorts, &[["small", "y", ""], ["large", "z", ""], ["small", "w", ""]]), 2),
        (each(gather, &[["at", "y", ""], ["far", "z", ""]]), 1),
        (each(clamp, &[["a", "y", "AND a, a, 3"], ["b", "z", ""], ["c", "w", "NEG c, c"]]), 2),
        (each(sum, &[["x", "y", "a"], ["at", "z", "b"], ["far", "w", "c"]]), 2),
        (each(staged, &[["a", "y", "n"], ["b", "z", "m"], ["c", "w", "half"]]), 3),
        (each(staged, &[["a", "y", "n"]]) + &each(late, &[["b", "z", ""]]), 2),
        (each(counted, &[["a", "y", "p"], ["b", "z", "q"]]), 0),
    ];
    let configs = configs();
    for (body, wanted) in cases {
        let case = by_hand(&body);
        case.check(&configs);
        assert_eq!(repeats(&case), wanted, "{body}");
    }
}

#[test]
fn a_repeat_is_listed_reported_and_timed_as_itself() {
    let nest = "LOOP.PAR i, n\nLDG k, $A[i]\nLDG v, small[k]\nSTG $B[i], v\nEND";
    let case = by_hand(&each(nest, &[["at", "y", ""], ["far", "z", ""]]));
    let (vm, indices) = (Vm::new(), [3, 1, 0, 2]);
    let kernel = vm.load(&Program::parse(&case.text).unwrap()).unwrap();
    let scheduled = vm.load(&Program::parse(&kernel.listing(Stage::Scheduled).unwrap()).unwrap()).unwrap();
    let outputs = scheduled.run((&indices, &indices, &[0, 0, 1, 3])).unwrap();
    assert_eq!(outputs["z"].as_slice::<i32>().unwrap(), [1, 1, 2, 4]);

    let line = |start: &str| case.text.lines().position(|line| line.starts_with(start)).unwrap() as u32 + 1;
    let error = kernel.run((&indices, &indices, &[0, 0, 4, 3])).unwrap_err();
    assert_eq!((error.kind(), error.line()), (ErrorKind::OutOfRange, Some(line("LDG k, far") + 1)));
    let report = kernel.report().to_string();
    assert_eq!(report.matches("range of `k` checked at each use").count(), 2, "{report}");
    let (_, timings) = kernel.profile((&indices, &indices, &indices)).unwrap();
    assert!(timings.len() == 1 || timings[1].line() == line("LDG k, far") - 1);
}
