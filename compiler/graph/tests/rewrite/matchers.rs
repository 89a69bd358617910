//! The compiled matcher against its oracle.

use crate::generate::Generator;
use fastrand::Rng;
use lanevm_graph::rewrite::pattern::*;
use lanevm_graph::rewrite::rules::{ANY, FLOATS, INTEGERS, fast_math};
use lanevm_graph::rewrite::{Compiled, Interpreted, Matcher, Right, Rule};
use lanevm_graph::{NodeId, rules};
use lanevm_isa::Op;

/// How many nodes a rule fired on, of those made to resemble `rules`.
fn compare(rules: Vec<Rule>, seeds: std::ops::Range<u64>) -> usize {
    let (compiled, interpreted, mut firings) = (Compiled::new(rules.clone()), Interpreted(rules), 0);
    for seed in seeds {
        let mut random = Rng::with_seed(seed);
        let mut generator = Generator { nested: &interpreted.0, ..Generator::new(&mut random) };
        let last = interpreted.0.iter().filter_map(|rule| generator.instance(rule)).max();
        for id in (0..last.map_or(0, |last| last.0 + 1)).map(NodeId) {
            let expected = interpreted.rewrite(&mut generator.terms, id);
            assert_eq!(compiled.rewrite(&mut generator.terms, id), expected, "seed {seed}: {:?}", generator.terms[id]);
            firings += usize::from(expected.is_some());
        }
    }
    firings
}

#[test]
fn the_matchers_agree_on_the_real_rules() {
    assert!(compare(fast_math(), 0..200) > 5000);
}

fn random_pattern(random: &mut Rng, depth: u32) -> Pattern {
    if depth == 0 || (depth < 3 && random.u8(..3) == 0) {
        return match random.u8(..8) {
            0 => random.i32(0..3).into(),
            _ => random.choice([x, x, y, y, z, a, b]).unwrap().into(),
        };
    }
    let (first, second) = (random_pattern(random, depth - 1), random_pattern(random, depth - 1));
    match random.u8(..8) {
        0..3 => first + second,
        3 | 4 => first * second,
        5 => first - second,
        6 => u.is(map(Op::Neg, [first])),
        _ => select(lt(first, second), x, y),
    }
}

/// With so many rules on few roots, groups fill up, and the order of rules and of commutative choices decides.
#[test]
fn the_matchers_agree_on_random_rules() {
    for seed in 0..12 {
        let mut random = Rng::with_seed(seed);
        let rule = |_| {
            let term = random_pattern(&mut random, 3);
            let types = random.choice([ANY, INTEGERS, FLOATS]).unwrap();
            let picky = Right::Closure(|m| (m[x].0 % 3 != 0).then_some(m[x]));
            let right = if random.bool() { picky } else { x.into() };
            rules! { term.clone() + x => right.clone(), types, if |m| m[x].0 % 4 != 1; }
        };
        assert!(compare((0..60).flat_map(rule).collect(), 0..10) > 50);
    }
}
