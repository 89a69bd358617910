//! Finds a number that is held as a float, but that may be one of Python's `int`s where its type shows.
//!
//! A sum that starts as `0` is best a float from the start, and nearly always nothing can tell. An array of integers that is
//! multiplied by it can. Such a function is traced again, with a version of the code for each type.

use lanevm_isa::{Operand, Reg, Type};
use rustc_hash::FxHashMap;

/// When a float register may stand for an `int`.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Whole {
    #[default]
    Never,
    /// Only by a value that a loop has carried, as after a loop without iterations.
    ThroughLoop,
    Sometimes,
}

#[derive(Default)]
pub struct Merged {
    /// A result, which may stand for an `int` if all of these operands may, up to this much.
    rules: Vec<(Reg, Vec<Reg>, Whole)>,
    /// The registers whose types show, if they are this whole.
    shown: Vec<(Reg, Whole)>,
    /// Whether a type has been seen to show already.
    pub is_certain: bool,
}

impl Merged {
    /// Notes that the float `result` stands for an `int` where all of `sources` do, which have these types.
    pub fn note(&mut self, result: Operand, sources: &[(Operand, Type)], most: Whole) {
        let floats = sources.iter().filter(|own| own.1.limits().is_none());
        let registers = floats.map(|own| if let Operand::Reg(reg) = own.0 { Some(reg) } else { None }).collect();
        if let (Operand::Reg(result), Some(registers)) = (result, registers) {
            self.rules.push((result, registers, most));
        }
    }

    pub fn show(&mut self, value: Operand, least: Whole) {
        self.shown.extend(if let Operand::Reg(reg) = value { Some((reg, least)) } else { None });
    }

    pub fn shows(&self) -> bool {
        let (mut found, mut has_grown) = (FxHashMap::<Reg, Whole>::default(), !self.shown.is_empty());
        while std::mem::take(&mut has_grown) {
            for (result, sources, most) in &self.rules {
                let least = |least: Whole, reg| {
                    found.get(reg).map_or(Whole::Never, |&own| if own < least { own } else { least })
                };
                let whole = sources.iter().fold(*most, least);
                if whole > found.get(result).copied().unwrap_or_default() {
                    found.insert(*result, whole);
                    has_grown = true;
                }
            }
        }
        self.is_certain || self.shown.iter().any(|(reg, least)| found.get(reg).is_some_and(|own| own >= least))
    }
}
