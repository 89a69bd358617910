//! Deep and large sources: what is at a limit assembles, and what is far past it is refused without exhausting the host.

use crate::{assembled, assert_round_trips};
use lanevm_isa::MAX_NESTING;
use lanevm_isa::text::assemble;

const TOO_LARGE: &str =
    "once calls are inlined, the program takes more than 1000000 statements, the limit on statements";

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

/// Functions `f0` to `f{count - 1}`, each with `body` around a call of the one before.
fn chain(count: usize, body: impl Fn(&str) -> String) -> String {
    let rest = lines(count - 1, |n| format!(".func f{}()\n{}\nEND", n + 1, body(&format!("CALL f{n}()"))));
    format!(".func f0()\nEND\n{rest}CALL f{}()", count - 1)
}

#[test]
fn each_kind_of_nesting_stops_at_the_limit() {
    let shapes: [fn(usize) -> String; 10] = [
        |n| "IF true\n".repeat(n) + &"END\n".repeat(n),
        |n| format!(".func f()\n{}{}END\nIF true\nCALL f()\nEND", "IF true\n".repeat(n - 1), "END\n".repeat(n - 1)),
        |n| format!(".size s = 1{}", "+1".repeat(n)),
        |n| format!(".size s = {}1{}", "1*(".repeat(n), ")".repeat(n)),
        |n| format!(".size s = {}1{}", "(".repeat(n), ")".repeat(n)),
        |n| format!(".size s = min(1{})", ", 1".repeat(n)),
        |n| format!("LOOP i, {}1{}\nEND", "(".repeat(n), ")".repeat(n)),
        |n| ".local v0 u8[]\n".to_owned() + &lines(n, |n| format!(".view v{} u8[] = v{n}, 0", n + 1)),
        |n| chain(n, str::to_owned),
        |n| chain(n, |call| format!("LOOP i, 2\n{call}\nEND")),
    ];
    for shape in shapes {
        assert_round_trips(&assembled(&format!(".program p\n{}", shape(MAX_NESTING))));
        for depth in [MAX_NESTING + 1, 20_000] {
            let error = assemble(&format!(".program p\n{}", shape(depth))).unwrap_err();
            assert!(error.message.contains("more than 64 deep"), "{error}");
        }
    }
    let error = assemble(&format!(".program p\n.const c u8[] = {}", "[".repeat(100_000))).unwrap_err();
    assert_eq!(error.message, "lists nest more than 8 deep");
}

#[test]
fn exponential_inlining_is_refused_before_it_starts() {
    let error = assemble(&format!(".program p\n{}", chain(64, |call| format!("{call}\n{call}\n{call}")))).unwrap_err();
    assert_eq!(error.message, TOO_LARGE);
    assert_eq!(error.source_line, "CALL f63()");
}

#[test]
fn the_copies_around_a_call_count_toward_the_limit() {
    let (formals, ones) = (lines(100, |n| format!("a{n} i8,")).replace('\n', ""), "1,".repeat(100));
    let source = format!(".program p\n.func wide({formals})\nEND\n{}", chain(16, |call| format!("{call}\n{call}")));
    let error = assemble(&source.replace(".func f0()\n", &format!(".func f0()\nCALL wide({ones})\n"))).unwrap_err();
    assert_eq!(error.message, TOO_LARGE);
}

/// At this length, a step that took quadratic time would stall the suite.
#[test]
fn long_sources_assemble() {
    const COUNT: usize = 30_000;
    let cases = [
        (lines(COUNT, |n| format!("MOV.f32 r{n}, Inf")), COUNT),
        (lines(COUNT, |n| format!(".func f{n}(u f32[n]) -> v\nLDG v, u[0]\nEND")), 0),
        (".func f(x f32) -> y\nNEG y, x\nEND\n".to_owned() + &"CALL y, f(1)\n".repeat(COUNT), 3 * COUNT),
        (format!(".param k i64\nLOOP i, {}k\nEND", "k + --".repeat(COUNT)), 1),
        (format!(".const c f16[{COUNT}] = [{}]", "0.1,".repeat(COUNT)), 0),
    ];
    for (source, instructions) in cases {
        let program = assembled(&format!(".program p\n{source}"));
        assert_eq!(program.instruction_count(), instructions);
        assert_round_trips(&program);
    }
}
