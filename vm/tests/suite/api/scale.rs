//! Programs at the limits of depth and length, on the stack of an ordinary test thread.

use crate::case::Case;
use crate::configs::one_for_each_engine;
use crate::values::Values;
use lanevm_isa::{MAX_NESTING, Scalar, Type};

fn check(name: &str, body: &str) {
    let text = format!(".program {name}\n.in x i64[n]\n.out y i64[n]\n{body}");
    let x = Values::new(Type::I64, &[37], (0..37).map(|i| Scalar::from_i64(Type::I64, i * 5 % 101)));
    let results =
        Case { name: name.into(), text, inputs: vec![("x".into(), x)] }.check(&one_for_each_engine()).result.unwrap();
    assert!(results[0].1.bits.iter().any(|&bits| bits != 0), "{name} computes nothing");
}

#[test]
fn blocks_nest_to_the_limit() {
    let openers = [
        ("branches", "SET.GT p#, v, #\nIF p#"),
        ("loops", "LOOP j#, 1"),
        ("lanes", "LOOP.PAR j#, n-36"),
        ("skips", "LOOP j#, 0, 1, n\nSET.EQ p#, v, #\nCONTINUE p#, #\nSET.EQ q#, v, 1#\nBREAK q#, #"),
        ("blocks", "LOOP j#, 1\nSET.EQ p#, v, #\nCONTINUE p#\nSET.EQ q#, v, 1#\nBREAK q#, #"),
        ("ragged", "MIN m#, v, 1\nLOOP j#, m#\n.local t# i64[2]\nRED.ADD t#[m#], v\nSET.EQ p#, v, #\nBREAK p#"),
    ];
    for (name, opener) in openers {
        let open: String = (1..MAX_NESTING).map(|depth| opener.replace('#', &depth.to_string()) + "\n").collect();
        let close = "RED.ADD sum, v\nEND\n".repeat(MAX_NESTING - 1);
        let body = format!("LOOP.PAR i, n\nLDG v, x[i]\nMOV.i64 sum, 0\n{open}{close}STG y[i], sum\nEND");
        check(name, &body);
    }
}

#[test]
fn a_loop_holds_twenty_thousand_statements() {
    let step = |k: usize| format!("{} v{}, v{k}, v{}\n", ["ADD", "XOR", "SUB"][k % 3], k + 1, k.saturating_sub(7));
    let chain: String = (0..20_000).map(step).collect();
    check("chain", &format!("LOOP.PAR i, n\nLDG v0, x[i]\n{chain}STG y[i], v20000\nEND"));
}

#[test]
fn a_loop_holds_hundreds_of_jumps() {
    for jump in ["CONTINUE p#", "IF p#\nRED.ADD y[i], 1\nCONTINUE true, 2\nEND", "CONTINUE p#\nBREAK p#"] {
        let step = |k: usize| format!("ADD v, v, j\nSET.EQ p#, v, {}\n{jump}\n", 3 * k).replace('#', &k.to_string());
        let steps: String = (0..300).map(step).collect();
        check("jumps", &format!("LOOP.PAR i, n\nLDG v, x[i]\nLOOP j, 3\n{steps}RED.ADD y[i], v\nEND\nEND"));
    }
}

#[test]
fn a_program_holds_hundreds_of_loops() {
    let nest = |k| format!("LOOP.PAR i, n\nLDG v, x[i]\nSET.GT p, v, {}\nIF p\nRED.ADD y[i], v\nEND\nEND\n", k % 101);
    check("many", &(0..300).map(nest).collect::<String>());
}
