//! Removes the checks and choices that the prover can decide, and the arithmetic that only served them.
//!
//! A front end for a language such as Python checks every subscript and every sum, and gives each array dimensions of its
//! own. What is left after this pass is the program that one would have written by hand.
//!
//! ```text
//! LOOP i, n                        LOOP i, n
//!   FITS.ADD ok, i, k                LDG v, x[i+k]
//!   ASSERT ok, "overflow"    =>    END
//!   ADD t, i, k
//!   INDEX j, t, m, "x"             if the launch finds that 0 <= k and n + k <= m
//!   LDG v, x[j]
//! END
//! ```

mod counters;
mod dead;
mod decide;
mod forward;
mod positions;

use crate::edit::{Editor, sizes_mut, walk_mut};
use crate::outcome;
use crate::plan::LaunchTest;
use crate::scheduler::Scheduler;
use lanevm_isa::{Draft, Reg, walk};

/// The most tests of indices that later analyses are told of.
const MAX_TESTED: usize = 64;

impl Scheduler {
    /// Simplifies the whole program. As a step does, it may rest on tests at launch.
    pub fn simplify(&mut self) {
        self.analyse();
        let mut symbols = self.facts.take().expect("it has been analysed").symbols;
        let decide::Decisions { outcomes, indices, equal } = decide::decide(&self.code, &mut symbols);
        let positions = positions::find(&self.code, &mut symbols);
        self.tests.extend(LaunchTest::of_assumptions(&mut symbols));
        for test in indices {
            if self.tested.len() < MAX_TESTED && !self.tested.contains(&test) {
                self.tested.push(test);
            }
        }
        let mut body = std::mem::take(&mut self.code.body);
        outcome::apply(&mut Editor::new(&mut self.code), &mut body, &outcomes);
        self.code.body = body;
        positions::narrow(&mut self.code, &positions);
        equal.into_iter().for_each(|pair| replace_dimension(&mut self.code, pair));
        self.tidy();
    }

    /// The part of simplifying that needs no proof.
    pub(crate) fn tidy(&mut self) {
        forward::forward(&mut self.code);
        dead::remove(&mut self.code);
        self.facts = None;
        self.renumber();
    }
}

fn replace_dimension(code: &mut Draft, [old, new]: [Reg; 2]) {
    let mut rename = |reg| if reg == old { new } else { reg };
    sizes_mut(code).for_each(|size| size.map_regs(&mut rename));
    walk_mut(&mut code.body, &mut |stmt| stmt.map_names(&mut rename, &mut |buf| buf));
}

/// By register: how many statements write it, and how often it is read.
#[derive(Clone, Copy, Default)]
struct Uses {
    writes: u32,
    reads: u32,
}

fn count_uses(code: &Draft) -> Vec<Uses> {
    let mut uses = vec![Uses::default(); code.registers.len()];
    walk(&code.body, &mut |stmt| {
        stmt.written().into_iter().for_each(|reg| uses[reg.0 as usize].writes += 1);
        stmt.reads().for_each(|reg| uses[reg.0 as usize].reads += 1);
    });
    uses
}
