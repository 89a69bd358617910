//! Finds a variable that is held in NumPy's narrow type, but that a loop may go on changing as one of Python's numbers.
//!
//! A sum that starts as `0.0` and takes `float32`s is best held in `f32` from the start. A clock that takes one only on a rare
//! branch would then lose bits at every tick, and a counter would outgrow a byte. Such a function is built again, with a
//! version of the loop for each type.

use lanevm_isa::{Operand, Reg};
use rustc_hash::{FxHashMap, FxHashSet};

/// After so many steps the search gives up, and takes the safe answer.
const MAX_STEPS: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Drift {
    /// For each register that may hold a Python number in a narrow type: those that it has its value from.
    sources: FxHashMap<Reg, Vec<Reg>>,
    /// Those that arithmetic has written.
    computed: Vec<Reg>,
}

impl Drift {
    pub fn note(&mut self, result: Operand, sources: &[Operand], is_arithmetic: bool) {
        let Operand::Reg(result) = result else { return };
        let regs = sources.iter().filter_map(|own| if let Operand::Reg(reg) = own { Some(*reg) } else { None });
        self.sources.entry(result).or_default().extend(regs.filter(|&reg| reg != result));
        self.computed.extend(is_arithmetic.then_some(result));
    }

    /// Whether some result of arithmetic is computed from its own earlier value.
    pub fn builds_up(&self) -> bool {
        let mut steps = 0;
        self.computed.iter().any(|&start| {
            let (mut seen, mut pending) = (FxHashSet::default(), vec![start]);
            while let Some(reg) = pending.pop() {
                let sources = self.sources.get(&reg).map_or(&[][..], Vec::as_slice);
                steps += sources.len();
                if sources.contains(&start) || steps > MAX_STEPS {
                    return true;
                }
                pending.extend(sources.iter().filter(|&&own| seen.insert(own)));
            }
            false
        })
    }
}
