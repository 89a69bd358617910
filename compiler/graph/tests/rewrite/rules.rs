//! Each rule fires, each exact one keeps the bits, and each fast one is true of ordinary numbers.

use crate::evaluate::{Inputs, difference};
use crate::generate::{Generator, awkward};
use fastrand::Rng;
use lanevm_graph::rewrite::rules::{self, EXACT, FAST_MATH};
use lanevm_graph::rewrite::{Compiled, Matcher, Range, Terms};
use lanevm_graph::{NodeId, Primitive};
use lanevm_isa::{Scalar, Type};

/// How often each rule is judged, if that many of the attempts make it fire.
const FIRINGS: usize = 150;
const ATTEMPTS: u64 = 30_000;

/// The cases in which the rule at `position` gave a result that was not `alike`, and how often it fired.
fn judge(
    set: &Compiled,
    position: usize,
    draw: fn(&mut Rng, Type) -> Scalar,
    alike: fn(&Scalar, &Scalar) -> bool,
) -> Result<(), String> {
    let (rule, mut firings) = (&set.rules()[position], 0);
    for seed in 0..ATTEMPTS {
        let mut random = Rng::with_seed(seed);
        let mut generator = Generator { constants: draw, ..Generator::new(&mut random) };
        let Some(root) = generator.instance(rule) else { continue };
        let mut terms = generator.terms;
        let Some(firing) = set.rewrite(&mut terms, root).filter(|firing| firing.rule as usize == position) else {
            continue;
        };
        let (before, after) = (&terms[root], &terms[firing.result]);
        assert!(after.ty == before.ty && (after.shape == before.shape || after.shape.is_empty()), "{}", rule.text);
        let nodes = terms.into_nodes();
        let values = Inputs::new(seed, draw).evaluate(&nodes);
        if let Some(pair) = difference(&values[root.index()], &values[firing.result.index()], alike) {
            return Err(format!("`{}` gives {pair:x?} with seed {seed}", rule.text));
        }
        firings += 1;
        if firings == FIRINGS {
            break;
        }
    }
    if firings == 0 { Err(format!("`{}` never fires", rule.text)) } else { Ok(()) }
}

#[test]
fn each_exact_rule_fires_and_keeps_the_bits() {
    let faults = (0..EXACT.rules().len()).filter_map(|position| judge(&EXACT, position, awkward, PartialEq::eq).err());
    assert_eq!(faults.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn each_fast_rule_fires_and_holds_for_ordinary_numbers() {
    let ordinary = |random: &mut Rng, ty| Scalar::from_f64(ty, 0.5 + random.f64());
    let close = |first: &Scalar, second: &Scalar| (first.to_f64() - second.to_f64()).abs() < 1e-4;
    let fast = EXACT.rules().len()..FAST_MATH.rules().len();
    assert_eq!(
        fast.filter_map(|position| judge(&FAST_MATH, position, ordinary, close).err()).collect::<Vec<_>>(),
        [""; 0]
    );
}

/// The judge of the exact rules is sharp enough to refuse the others.
#[test]
fn fast_rules_are_not_exact() {
    let fast = EXACT.rules().len()..FAST_MATH.rules().len();
    let unrefuted = fast.filter(|&position| judge(&FAST_MATH, position, awkward, PartialEq::eq).is_ok());
    assert_eq!(unrefuted.map(|position| FAST_MATH.rules()[position].text).collect::<Vec<_>>(), ["x + x => x * 2"]);
}

#[test]
fn rules_upon_rules_keep_bits_shapes_and_ranges() {
    let (all, mut removed) = (rules::fast_math(), 0);
    for seed in 0..1500 {
        let mut random = Rng::with_seed(seed);
        let mut generator = Generator { nested: &all, ..Generator::new(&mut random) };
        for _ in 0..8 {
            let rule = generator.random.choice(&all).unwrap();
            generator.instance(rule);
        }
        let (plain, mut terms, mut simplest) = (generator.terms.into_nodes(), Terms::new(&EXACT), Vec::<NodeId>::new());
        for mut node in plain.clone() {
            node.sources.iter_mut().for_each(|source| *source = simplest[source.index()]);
            simplest.push(terms.add(node));
        }
        let ranges: Vec<Range> = simplest.iter().map(|&id| terms.range(id)).collect();
        let (simplified, mut inputs) = (terms.into_nodes(), Inputs::new(seed, awkward));
        let (expected, actual) = (inputs.evaluate(&plain), inputs.evaluate(&simplified));
        for (position, (before, id)) in plain.iter().zip(simplest).enumerate() {
            let (after, values) = (&simplified[id.index()], &actual[id.index()]);
            assert_eq!((before.ty, &before.shape), (after.ty, &after.shape), "seed {seed}");
            assert_eq!(difference(&expected[position], values, PartialEq::eq), None, "seed {seed}: {before:?}");
            let in_range = |value: &Scalar| Range::new(value.to_i128(), value.to_i128()).within(ranges[position]);
            assert!(values.iter().flatten().all(in_range), "seed {seed}: {after:?}");
            removed +=
                usize::from(matches!(before.primitive, Primitive::Map(_)) && after.primitive != before.primitive);
        }
    }
    assert!(removed > 3000, "only {removed} nodes were rewritten");
}
