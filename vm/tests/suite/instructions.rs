//! Every instruction on every type, and every conversion, over awkward values and with each kind of operand.

use crate::case::Case;
use crate::configs::configs;
use crate::values::{Values, awkward};
use lanevm_isa::text::print_literal;
use lanevm_isa::{Form, Op, Scalar, Type};
use std::fmt::Write;

/// An instruction with its suffix, and the types of its sources and result.
struct Spelling {
    op: Op,
    mnemonic: String,
    sources: Vec<Type>,
    result: Type,
}

fn spellings(ty: Type) -> Vec<Spelling> {
    let mut all = Vec::new();
    for &op in Op::ALL {
        let (info, arity) = (op.info(), op.info().form.arity());
        let sources = if op == Op::Sel { vec![Type::Bool, ty, ty] } else { vec![ty; arity] };
        for target in if info.form == Form::Convert { Type::ALL.to_vec() } else { vec![ty] } {
            let suffix = if info.form == Form::Convert { format!("{target}.{ty}") } else { ty.to_string() };
            let mnemonic = format!("{}.{suffix}", info.mnemonic);
            let spelling = |result| Spelling { op, mnemonic, sources: sources.clone(), result };
            all.extend(op.result_type(&sources, target).map(spelling));
        }
    }
    all
}

/// `a` and `b` hold every pair of awkward values, and `c` and `p` vary among them. `u` is the list itself.
fn inputs(ty: Type) -> Vec<(String, Values)> {
    let values = awkward(ty);
    let count = values.len();
    // An odd length leaves a tail at every vector width.
    let len = (count * count).max(64) | 1;
    let column = |pick: &dyn Fn(usize) -> usize| Values::new(ty, &[len], (0..len).map(|i| values[pick(i) % count]));
    let conditions = (0..len).map(|i| Scalar::from_bits(Type::Bool, (i * i / 7 % 2) as u64));
    vec![
        ("a".into(), column(&|i| i)),
        ("b".into(), column(&|i| i / count)),
        ("c".into(), column(&|i| i * 7 + i / count * 3)),
        ("p".into(), Values::new(Type::Bool, &[len], conditions)),
        ("u".into(), Values::new(ty, &[count], values.iter().copied())),
    ]
}

/// Which of an instruction's sources differ from lane to lane. The others are alike for a whole `LOOP.PAR`.
const VARYING: [(&str, [bool; 3]); 3] =
    [("varying", [true; 3]), ("first_varying", [true, false, false]), ("first_uniform", [false, true, true])];

fn head(name: &str, ty: Type) -> String {
    format!(".program {name}\n.in a {ty}[n]\n.in b {ty}[n]\n.in c {ty}[n]\n.in p bool[n]\n.in u {ty}[m]\n")
}

fn register_case(ty: Type, (kind, varying): (&str, [bool; 3])) -> Case {
    let name = format!("{kind}_{ty}");
    let (mut head, mut body) = (head(&name, ty), String::new());
    let (shape, element) = if varying == [true; 3] { ("n", "i") } else { ("m, m", "j, i") };
    for (number, Spelling { op, mnemonic, sources, result }) in spellings(ty).iter().enumerate() {
        let source = |position: usize| match (varying[position], op, position) {
            (true, Op::Sel, 0) => "vp",
            (false, Op::Sel, 0) => "up",
            (true, ..) if varying == [true; 3] => ["va", "vb", "vc"][position],
            (true, ..) => ["va", "va", "vc"][position],
            (false, ..) => "uniform",
        };
        let sources: Vec<&str> = (0..sources.len()).map(source).collect();
        let (name, sources) = (format!("{}_{number}", mnemonic.replace('.', "_")), sources.join(", "));
        writeln!(head, ".out {name} {result}[{shape}]").unwrap();
        writeln!(body, "{mnemonic} r{number}, {sources}\nSTG {name}[{element}], r{number}").unwrap();
    }
    let loads = "LDG va, a[i]\nLDG vb, b[i]\nLDG vc, c[i]\nLDG vp, p[i]";
    let text = match shape {
        "n" => format!("{head}LOOP.PAR i, n\n{loads}\n{body}END"),
        _ => format!("{head}LOOP j, m\nLDG uniform, u[j]\nLDG up, p[j]\nLOOP.PAR i, m\n{loads}\n{body}END\nEND"),
    };
    Case { name, text: without_nan_bits(&text, ty), inputs: inputs(ty) }
}

/// Replaces each NaN among the sources whose bits would show in the result.
fn without_nan_bits(text: &str, ty: Type) -> String {
    let line = |(number, line): (usize, &str)| match line.rsplit_once(", ") {
        Some((start, last))
            if ty.limits().is_none() && (line.starts_with("BITCAST") || line.starts_with("COPYSIGN")) =>
        {
            let (wide, is_number, clean) = (format!("w{number}"), format!("q{number}"), format!("s{number}"));
            let test = format!("CVT.f64.{ty} {wide}, {last}\nSET.EQ {is_number}, {wide}, {wide}");
            format!("{test}\nSEL.{ty} {clean}, {is_number}, {last}, 1\n{start}, {clean}\n")
        }
        _ => format!("{line}\n"),
    };
    text.lines().enumerate().map(line).collect()
}

/// One source is a literal, which invites an engine to simplify: a divisor, a shift count, a neutral element.
fn literal_case(ty: Type) -> Case {
    let name = format!("literal_{ty}");
    let (mut head, mut body) = (head(&name, ty), String::new());
    let is_telling = |value: &Scalar| [0.0, 1.0, -1.0, 2.0, 0.5].contains(&value.to_f64()) || value.to_f64().is_nan();
    let spellings = spellings(ty).into_iter().filter(|spelling| spelling.sources == [ty; 2]);
    for (number, Spelling { op, mnemonic, result, .. }) in spellings.enumerate() {
        let takes_all = matches!(op, Op::Div | Op::Rem | Op::Shl | Op::Shr | Op::Mul | Op::Mulhi) && ty.is_integer();
        let limits = ty.limits().map_or(Vec::new(), |(least, greatest)| vec![least, greatest]);
        let is_wanted = |value: &Scalar| is_telling(value) || limits.contains(&value.to_i128());
        let right = awkward(ty).into_iter().filter(|value| takes_all || is_wanted(value));
        let left = awkward(ty).into_iter().filter(|value| !op.is_math() && [0.0, 1.0].contains(&value.to_f64()));
        let right = right.map(|value| format!("v, {}", print_literal(value)));
        let pairs: Vec<String> = right.chain(left.map(|value| format!("{}, v", print_literal(value)))).collect();
        let name = mnemonic.replace('.', "_");
        writeln!(head, ".out {name} {result}[{}, m]", pairs.len()).unwrap();
        writeln!(body, "LOOP.PAR i, m\nLDG v, u[i]").unwrap();
        for (row, sources) in pairs.iter().enumerate() {
            writeln!(body, "{mnemonic} r{number}, {sources}\nSTG {name}[{row}, i], r{number}").unwrap();
        }
        body += "END\n";
    }
    Case { name, text: without_nan_bits(&(head + &body), ty), inputs: inputs(ty) }
}

/// Each instruction has a loop of its own, which idle selections make heavy enough for the widest registers.
fn heavy_case(ty: Type) -> Case {
    let name = format!("heavy_{ty}");
    let (mut head, mut body) = (head(&name, ty), "SET.GT always, n, 0\n".to_owned());
    for (number, Spelling { op, mnemonic, sources, result }) in spellings(ty).iter().enumerate() {
        let (kept, first) = match result {
            Type::Bool => (ty, format!("SEL.{ty} heavy, r, 1, 0")),
            _ => (*result, "MOV heavy, r".into()),
        };
        if kept.bytes() < 4 {
            continue;
        }
        let sources = &[if *op == Op::Sel { "vp" } else { "va" }, "vb", "vc"][..sources.len()].join(", ");
        let (name, idle) =
            (format!("{}_{number}", mnemonic.replace('.', "_")), "SEL heavy, always, heavy, 1\n".repeat(12));
        writeln!(head, ".out {name} {kept}[n]").unwrap();
        writeln!(body, "LOOP.PAR i, n\nLDG va, a[i]\nLDG vb, b[i]\nLDG vc, c[i]\nLDG vp, p[i]").unwrap();
        writeln!(body, "{mnemonic} r, {sources}\n{first}\n{idle}STG {name}[i], heavy\nEND").unwrap();
    }
    Case { name, text: without_nan_bits(&(head + &body), ty), inputs: inputs(ty) }
}

/// Copies at each length up to past the widest vector, contiguously, reversed, strided and under a mask.
pub fn tail_cases(ty: Type) -> impl Iterator<Item = Case> {
    let text = format!(
        ".program tails_{ty}\n.in x {ty}[n]\n.in p bool[n]\n.out y {ty}[3, n+2]\n.out z {ty}[n, 3]
         LOOP.PAR i, n\nLDG v, x[i]\nSTG y[0, i+1], v\nSTG y[1, n-i], v\nSTG z[i, 1], v
         LDG keep, p[i]\nIF keep\nLDG w, x[n-1-i]\nSTG y[2, i+1], w\nEND\nEND"
    );
    (0..70).map(move |len| {
        let values = awkward(ty).into_iter().cycle().skip(1).take(len);
        let mask = (0..len).map(|i| Scalar::from_bits(Type::Bool, ((i + len) % 3) as u64));
        let inputs = [("x", Values::new(ty, &[len], values)), ("p", Values::new(Type::Bool, &[len], mask))];
        let inputs = inputs.map(|(name, values)| (name.into(), values)).into();
        Case { name: format!("tails_{ty} of {len}"), text: text.clone(), inputs }
    })
}

pub fn cases() -> impl Iterator<Item = Case> {
    Type::ALL.into_iter().flat_map(|ty| {
        let registers = VARYING.map(|kind| register_case(ty, kind));
        registers.into_iter().chain([literal_case(ty), heavy_case(ty)]).chain(tail_cases(ty))
    })
}

#[test]
fn every_instruction_agrees_with_the_oracle() {
    let configs = configs();
    let wrong = |case: Case| {
        case.check_round_trips();
        let verdict = case.verdict();
        assert!(verdict.result.is_ok(), "{} fails", case.name);
        let mismatch = case.mismatch(&configs, &verdict)?;
        Some(format!("{}, {}: {}", case.name, mismatch.config.name, mismatch.how))
    };
    let wrong: Vec<String> = cases().filter_map(wrong).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
