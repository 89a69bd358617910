//! Weighs what products are tuned for, so that a model is compiled again only if that repays it.

use super::{Atom, Dim, Formula, Guard, Term};
use rustc_hash::FxHashMap;

/// What a length that depends on data counts for.
const UNKNOWN_LENGTH: i128 = 256;

/// A kernel serves as long as its ill-tuned products do no more than one in so many of all multiplications.
const SHARES: i128 = 4;

/// The multiplications of a graph's products, by the sizes that their loops are tuned for.
#[derive(Clone, Debug, Default)]
pub struct Tuning(FxHashMap<Vec<Guard>, Formula>);

impl Tuning {
    /// Whether the products that are tuned for other sizes do little of the work, given each name's value.
    pub fn suits(&self, value_of: impl Fn(&str) -> Option<i128>) -> bool {
        let is_ill = |guards: &[Guard]| !guards.iter().all(|guard| guard.holds(&value_of));
        let work = |only_ill: bool| {
            let mut counted = self.0.iter().filter(|(guards, _)| !only_ill || is_ill(guards));
            counted.try_fold(0_i128, |sum, (_, work)| sum.checked_add(work.evaluate(&|name| value_of(name.as_str()))?))
        };
        !self.0.keys().any(|guards| is_ill(guards))
            || work(true).zip(work(false)).is_some_and(|(ill, all)| ill <= all / SHARES)
    }

    pub(super) fn guards(&self) -> impl Iterator<Item = &Guard> {
        self.0.keys().flatten()
    }

    pub(super) fn add(&mut self, guards: Vec<Guard>, work: &Formula) {
        let known = self.0.entry(guards).or_default();
        *known = &*known + work;
    }
}

/// The questions about sizes that the loops of one product are tuned by. A wrong answer only costs time.
#[derive(Default)]
pub(crate) struct Questions(Vec<Guard>);

impl Questions {
    /// Whether `dim` is at most `most`, or `None` if it has no example.
    pub fn at_most(&mut self, dim: &Dim, most: usize) -> Option<bool> {
        dim.compare(&most.into(), |guard| self.0.push(guard))
    }

    /// Notes the answers, for a product of this many multiplications.
    pub fn record(self, work: &Dim) {
        let guess = |term: &Term| {
            let (counted, factors): (Vec<Atom>, _) = term.factors.iter().cloned().partition(Atom::depends_on_data);
            let scale = UNKNOWN_LENGTH.checked_pow(counted.len() as u32)?.checked_mul(term.scale)?;
            Some(Term { factors, scale })
        };
        let work = &Formula::collect(work.0.terms().iter().map(guess)) + &Formula::constant(work.0.offset());
        work.record_work(self.0);
    }
}
