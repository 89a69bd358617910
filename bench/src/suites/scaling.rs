//! The suite `vm/scaling`: how the time from an expression's text to its first result grows with its graph.

use crate::Suite;
use crate::benchmark::Medians;
use crate::case::{Case, Runner, Subject, repeat};
use anyhow::{Result, ensure};
use lanevm::{Arg, Outputs, VmBuilder};

/// Each element of the one input, `x`.
const X: f64 = 1.5;
const SIDE: usize = 5;

/// The nodes of a graph. The default run has the first size, and the second for the first family.
const SIZES: [usize; 3] = [1000, 10_000, 100_000];

/// One operation takes milliseconds or more, and the fewest rounds tell a tenfold step from a hundredfold one.
const TIME_SHARE: f64 = 0.25;

/// A kind of graph, which grows by steps.
#[derive(Clone, Copy)]
struct Family {
    name: &'static str,
    nodes_per_step: usize,
    /// The statement that makes `_K` from `_J`, the step before. `_0` is `x`.
    step: &'static str,
    /// Each element of `_K`, from one of `_J` and `K`.
    value: fn(f64, f64) -> f64,
}

const FAMILIES: [Family; 7] = [
    Family { name: "chain", nodes_per_step: 2, step: "_K = _J * 0.75 + x", value: |last, _| last * 0.75 + X },
    Family { name: "wide_sum", nodes_per_step: 3, step: "_K = _J + x * K", value: |last, k| last + X * k },
    Family {
        name: "reductions",
        nodes_per_step: 4,
        step: "_K = _J + sum(x * K)",
        value: |last, k| last + 25.0 * X * k,
    },
    Family {
        name: "layers",
        nodes_per_step: 4,
        step: "_K = sum(_J, axis=K % 2, keepdims=True) * 0.1 + x",
        value: |last, _| last * 0.5 + X,
    },
    Family {
        name: "row_layers",
        nodes_per_step: 4,
        step: "_K = sum(_J, axis=1, keepdims=True) * 0.1 + x",
        value: |last, _| last * 0.5 + X,
    },
    Family { name: "results", nodes_per_step: 2, step: "_K = x + K; rK = _K", value: |_, k| X + k },
    Family { name: "views", nodes_per_step: 3, step: "_K = _J.T[::-1] * 0.75 + x", value: |last, _| last * 0.75 + X },
];

struct Growing {
    settings: VmBuilder,
    text: String,
    expected: f64,
    outputs: Option<Outputs>,
}

impl Family {
    fn subject(&self, nodes: usize, settings: VmBuilder) -> Growing {
        let steps = nodes / self.nodes_per_step;
        let step = |k: usize| self.step.replace('K', &k.to_string()).replace('J', &(k - 1).to_string()) + "\n";
        let text = format!("_0 = x\n{}out = _{steps}", (1..=steps).map(step).collect::<String>());
        Growing { settings, text, expected: (1..=steps).fold(X, |last, k| (self.value)(last, k as f64)), outputs: None }
    }
}

impl Subject for Growing {
    fn runner(&mut self) -> Runner<'_> {
        repeat(|| {
            let x = Arg::shaped(&[X; SIDE * SIDE], [SIDE, SIDE]);
            self.settings.clone().build()?.eval(&self.text, (("x", x),)).map(|outputs| self.outputs = Some(outputs))
        })
    }

    fn check(&mut self) -> Result<()> {
        let out = self.outputs.as_ref().map_or(Ok(&[][..]), |outputs| outputs["out"].as_slice::<f64>())?;
        let close = |value: &f64| (value / self.expected - 1.0).abs() < 1e-9;
        ensure!(out.len() == SIDE * SIDE && out.iter().all(close), "wrong result: {out:?}, not {}", self.expected);
        Ok(())
    }
}

pub fn suites() -> Vec<Suite> {
    let mut suite = Suite::new("vm", "scaling");
    for (position, family) in FAMILIES.into_iter().enumerate() {
        let name = move |nodes: usize| format!("{}/{nodes}", family.name);
        suite = suite.cases(SIZES.map(|nodes| Case {
            time_share: TIME_SHARE,
            on_request: nodes > SIZES[usize::from(position == 0)],
            ..Case::new(name(nodes), move |settings| Ok(Box::new(family.subject(nodes, settings))))
        }));
        for nodes in SIZES.into_iter().skip(1) {
            let growth = move |time: Medians| {
                Some(time(&name(nodes))? / time(&name(SIZES[0]))? * SIZES[0] as f64 / nodes as f64)
            };
            suite = suite.derive(
                format!("{} against {}", name(nodes), name(SIZES[0])),
                "times the time for each node",
                growth,
            );
        }
    }
    vec![suite]
}

#[cfg(test)]
mod tests {
    use super::*;
    use lanevm::{Engine, Vm};

    /// A quarter of an ordinary thread's stack, so that a quarter of the largest size shows any recursion on nodes.
    const STACK_BYTES: usize = 512 << 10;

    #[test]
    fn large_graphs_compile_and_run_on_a_small_stack() {
        let each = FAMILIES
            .into_iter()
            .flat_map(|family| [(family, Engine::Interpreter, 25_000), (family, Engine::Auto, 2500)]);
        let all = move || {
            for (family, engine, nodes) in each.chain([(FAMILIES[0], Engine::Auto, 100_000)]) {
                let mut subject = family.subject(nodes, Vm::builder().engine(engine));
                let ran = subject.runner()(1);
                ran.and_then(|()| subject.check()).unwrap_or_else(|error| panic!("{}/{nodes}: {error}", family.name));
            }
        };
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(all).unwrap().join().unwrap();
    }
}
