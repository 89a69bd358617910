//! Where the time of a launch goes.

use crate::data::Args;
use crate::error::Result;
use crate::kernel::Kernel;
use crate::outputs::Outputs;
use std::sync::Arc;
use std::time::Duration;

/// The time that one part of a program took: a top-level loop nest, or the statements between two threaded ones.
#[derive(Clone, Debug)]
pub struct Timing {
    line: u32,
    time: Duration,
    nodes: Vec<Arc<str>>,
}

impl Timing {
    /// The line at which it starts. For a program that was not assembled from text, it is a line of the disassembly.
    pub fn line(&self) -> u32 {
        self.line
    }

    /// From its start to its end, however many threads worked on it.
    pub fn time(&self) -> Duration {
        self.time
    }

    /// The names of the nodes that it computes, if the program was compiled from a model. Bytecode does not keep them.
    pub fn nodes(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().map(|name| &**name)
    }
}

impl Kernel {
    /// [Runs](Self::run) the program, and times its parts in their order. In the interpreter, all of it is one part.
    ///
    /// ```
    /// let x = [3.0_f32, 1.0, 2.0];
    /// let kernel = lanevm::Vm::new().compile_expression("cumsum(sort(x))", (("x", &x),))?;
    /// let (outputs, timings) = kernel.profile((&x,))?;
    /// assert_eq!(outputs["out"].as_slice::<f32>()?, [1.0, 3.0, 6.0]);
    /// for part in timings {
    ///     println!("line {}: {:?}", part.line(), part.time());
    /// }
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of running.
    pub fn profile<'a>(&self, args: impl Args<'a>) -> Result<(Outputs, Vec<Timing>)> {
        let mut timings = Vec::new();
        let mut observer = |lines: &[u32], time: Duration| {
            let mut nodes: Vec<Arc<str>> =
                lines.iter().flat_map(|&line| self.program().labels(line)).cloned().collect();
            nodes.dedup();
            timings.extend(lines.first().map(|&line| Timing { line, time, nodes }));
        };
        let outputs = args.lend(|args| self.observed(args, Some(&mut observer)))?;
        Ok((outputs, timings))
    }
}
