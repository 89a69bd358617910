//! The `rewrite` category: each matcher, with each kind of right side, on an expression whose root one rule rewrites.

use crate::Suite;
use crate::case::{Case, Runner, Subject, Task, repeat};
use crate::data::{Data, Fill, Kind, Slot, Tolerance};
use anyhow::{Result, ensure};
use lanevm::{DType, Tensor};
use lanevm_graph::rewrite::pattern::{a, b, x, y, z};
use lanevm_graph::rewrite::rules::{self, ANY};
use lanevm_graph::rewrite::{Compiled, Interpreted, Match, Matcher, Right, Rule, Terms};
use lanevm_graph::{Graph, NodeId, rules};
use lanevm_isa::{Op, Scalar};
use std::convert::Infallible;
use std::hint::black_box;

/// An operation takes nanoseconds, and there are 72 of them.
const TIME_SHARE: f64 = 0.1;

/// A rule, and a node for it.
#[derive(Clone)]
struct Sample {
    name: &'static str,
    /// With a pattern on the right.
    rule: Rule,
    /// The same right side.
    closure: fn(&mut Match) -> Option<NodeId>,
    dtype: DType,
    /// Assigns the node to `before`, and what it must become to `after`.
    text: &'static str,
}

fn number(m: &mut Match, value: f32) -> NodeId {
    let ty = m.result_type();
    m.terms.constant(Scalar::from_bits(ty, if ty.is_float() { value.to_bits().into() } else { value as u64 }))
}

fn samples() -> Vec<Sample> {
    macro_rules! samples {
        ($($name:literal, $dtype:ident, $left:expr => $right:expr, $text:literal, $closure:expr;)*) => {
            vec![$(Sample {
                name: $name,
                rule: rules! { $left => $right, ANY; }.remove(0),
                closure: $closure,
                dtype: DType::$dtype,
                text: $text,
            }),*]
        };
    }
    samples! {
        "constant", I32, a => a, "before = 3; after = 3", |m| Some(m[a]);
        "add_zero", I32, x + 0 => x, "before = x + 0; after = x", |m| Some(m[x]);
        "times_one", F32, x * 1 => x, "before = x * 1; after = x", |m| Some(m[x]);
        "cancel", F32, (x * y) / y => x, "before = (x * y) / y; after = x", |m| Some(m[x]);
        "double", F32, x + x => x * 2, "before = x + x; after = x * 2", |m| {
            let sources = [m[x], number(m, 2.0)];
            Some(m.terms.map(Op::Mul, &sources))
        };
        "times_zero", I32, x * 0 => 0, "before = x * 0; after = int32(0)", |m| Some(number(m, 0.0));
        "cancel_two", F32, ((x * y) * z) / (y * z) => x, "before = ((x * y) * z) / (y * z); after = x", |m| Some(m[x]);
        "factor", I32, (x & y) | (x & z) => x & (y | z), "before = (x & y) | (x & z); after = x & (y | z)", |m| {
            let sources = [m[x], m.terms.map(Op::Or, &[m[y], m[z]])];
            Some(m.terms.map(Op::And, &sources))
        };
        "gather", I32, (x + a) + b => x + (a + b), "before = (x + 3) + 4; after = x + 7", |m| {
            let sources = [m[x], m.terms.map(Op::Add, &[m[a], m[b]])];
            Some(m.terms.map(Op::Add, &sources))
        };
    }
}

impl Sample {
    /// `others` with `right` as this rule's right side. If they lack the rule, it goes last.
    fn among(&self, mut others: Vec<Rule>, right: Right) -> Vec<Rule> {
        if !others.iter().any(|rule| rule.left == self.rule.left) {
            others.push(self.rule.clone());
        }
        others.iter_mut().filter(|rule| rule.left == self.rule.left).for_each(|rule| rule.right = right.clone());
        others
    }

    fn subject(&self, matcher: impl Matcher + 'static, peer_kernel: Option<String>) -> Result<Box<dyn Subject>> {
        let inputs = ["x", "y", "z"].map(|name| (name, Tensor::input(name, self.dtype, ["n"])));
        let (graph, mut terms) =
            (Graph::through(Terms::default(), &lanevm_graph::parse(self.text, inputs)?)?, Terms::default());
        let ids: Vec<NodeId> = graph.nodes.iter().map(|node| terms.add(node.clone())).collect();
        let [before, after] = [0, 1].map(|result| ids[graph.results[result].1.index()]);
        let before = ids[..=before.index()].to_vec();
        let verdict = Data::generate(&[Slot::new("right", Kind::Uint8, &[1], Fill::Unwritten)])?;
        Ok(Box::new(Rewriting { matcher, terms, before, after, peer_kernel, verdict }))
    }
}

struct Rewriting<M> {
    matcher: M,
    terms: Terms,
    /// The nodes of the expression, with its root last.
    before: Vec<NodeId>,
    after: NodeId,
    peer_kernel: Option<String>,
    /// Where a peer says whether its result is the right node.
    verdict: Data,
}

impl<M: Matcher> Rewriting<M> {
    /// Tries each node, as a pass over a graph does, and gives the root's replacement.
    fn pass(&mut self) -> Option<NodeId> {
        self.before
            .iter()
            .fold(None, |_, &node| black_box(self.matcher.rewrite(&mut self.terms, node).map(|firing| firing.result)))
    }
}

impl<M: Matcher> Subject for Rewriting<M> {
    fn runner(&mut self) -> Runner<'_> {
        repeat(|| Ok::<_, Infallible>(black_box(&mut *self).pass()))
    }

    fn check(&mut self) -> Result<()> {
        let result = self.pass();
        ensure!(result == Some(self.after), "wrong result: {result:?}, not {:?}", self.after);
        Ok(())
    }

    fn task(&mut self) -> Result<Option<Task<'_>>> {
        let tolerance = Tolerance { relative: 0.0, outliers: 0.0 };
        Ok(self.peer_kernel.as_ref().map(|kernel| Task { kernel, data: &mut self.verdict, expected: &[1], tolerance }))
    }
}

fn suite(name: &'static str, others: fn() -> Vec<Rule>) -> Suite {
    let mut suite = Suite::new("rewrite", name);
    for sample in samples() {
        let id = |matcher: &str, side: &str| format!("{}/{matcher}/{side}", sample.name);
        for (side, right) in [("pattern", sample.rule.right.clone()), ("closure", Right::Closure(sample.closure))] {
            let case = |matcher: &'static str| {
                let (own, right) = (sample.clone(), right.clone());
                let case = Case::new(id(matcher, side), move |_| match (matcher, own.among(others(), right.clone())) {
                    ("compiled", rules) => own.subject(Compiled::new(rules), Some(format!("{name}/{}", own.name))),
                    (_, rules) => own.subject(Interpreted(rules), None),
                });
                Case { time_share: TIME_SHARE, ..case }
            };
            suite = suite.cases(["compiled", "interpreted"].map(case));
        }
        let (pattern, closure) = (id("compiled", "pattern"), id("compiled", "closure"));
        let cost = format!("{}: a pattern on the right against a closure", sample.name);
        suite = suite.speedup(&pattern, id("interpreted", "pattern"));
        suite = suite.derive(cost, "times the time", move |time| Some(time(&pattern)? / time(&closure)?));
    }
    suite
}

pub fn suites() -> Vec<Suite> {
    vec![suite("single", Vec::new), suite("rule_set", rules::fast_math)]
}
