//! A miss allocates nothing.

use crate::generate::Generator;
use lanevm_graph::NodeId;
use lanevm_graph::rewrite::Matcher;
use lanevm_graph::rewrite::rules::FAST_MATH;

#[test]
fn a_miss_allocates_nothing() {
    let (mut random, rules) = (fastrand::Rng::with_seed(1), FAST_MATH.rules());
    let mut generator = Generator { nested: rules, ..Generator::new(&mut random) };
    let last = (0..20).flat_map(|_| rules).filter_map(|rule| generator.instance(rule)).max().unwrap();
    let mut counts = [(0, 0); 2];
    for id in (0..last.0).map(NodeId) {
        let mut fired = false;
        let heap = allocation_counter::measure(|| fired = FAST_MATH.rewrite(&mut generator.terms, id).is_some());
        let (nodes, allocations) = &mut counts[usize::from(fired)];
        (*nodes, *allocations) = (*nodes + 1, *allocations + heap.count_total);
    }
    let [(misses, by_misses), (_, by_hits)] = counts;
    assert!(misses > 1000 && by_hits > 0, "{counts:?}");
    assert_eq!(by_misses, 0);
}
