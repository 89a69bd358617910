//! Asks the prover for the outcome of each `INDEX`, `FITS`, `ASSERT`, integer comparison, `MIN`, `MAX`, `ABS` and `REM`.
//!
//! The checks inside loops may rest on tests at launch. A choice needs a proof, since either outcome is as likely.

use super::counters::Counters;
use crate::outcome::{Outcome, Outcomes};
use lanevm_isa::analysis::{AtomKind, Condition, Poly, Symbols};
use lanevm_isa::{Access, Draft, Op, Reg, RegisterKind, Size, Stmt, StmtId, StmtKind, walk};
use rustc_hash::FxHashMap;

/// The most dimensions that give way to others. Each takes a walk over the program.
const MAX_EQUAL: usize = 32;

#[derive(Default)]
pub(super) struct Decisions {
    pub outcomes: Outcomes,
    /// The tests at launch that keep indices in range.
    pub indices: Vec<Condition>,
    /// Dimensions that the launch finds equal. The first of each pair gives way to the second, in this order.
    pub equal: Vec<[Reg; 2]>,
}

/// Adds what the decisions rest on to the assumptions of `symbols`.
pub(super) fn decide(code: &Draft, symbols: &mut Symbols) -> Decisions {
    let mut judge = Judge { code, symbols, counters: None, axes: FxHashMap::default(), found: Decisions::default() };
    walk(&code.body, &mut |stmt| {
        let outcome = lanevm_isa::stop::check().ok().and_then(|()| judge.statement(stmt));
        judge.found.outcomes.extend(outcome.map(|outcome| (stmt.id, outcome)));
    });
    judge.found
}

struct Judge<'a> {
    code: &'a Draft,
    symbols: &'a mut Symbols,
    /// Found when a `FITS` first needs them.
    counters: Option<Counters<'a>>,
    /// The size of the first axis of a matrix that each variable is a subscript of.
    axes: FxHashMap<Reg, Poly>,
    found: Decisions,
}

impl Judge<'_> {
    fn statement(&mut self, stmt: &Stmt) -> Option<Outcome> {
        let id = stmt.id;
        match stmt.kind {
            StmtKind::Subscript { .. } => self.index(id),
            StmtKind::Assert { .. } | StmtKind::Compute { op: Op::FitsAdd | Op::FitsSub | Op::FitsMul, .. } => {
                let mut holds = self.symbols.refute_at(id, &self.symbols.truths.get(&id)?[0]);
                if let (StmtKind::Compute { op: Op::FitsAdd | Op::FitsSub, sources, .. }, Condition::False) =
                    (&stmt.kind, &holds)
                {
                    let counters = self.counters.get_or_insert_with(|| Counters::new(self.code));
                    holds = counters.fits(self.symbols, [sources[0], sources[1]]);
                }
                let must_hold = matches!(stmt.kind, StmtKind::Assert { .. }) && self.symbols.is_unconditional(id);
                self.may_assume(id, &holds, must_hold).then(|| {
                    self.assume(id, holds);
                    Outcome::Truth(true)
                })
            }
            StmtKind::Load { from: ref access, .. } | StmtKind::Store { to: ref access, .. } => {
                self.match_axes(id, access);
                None
            }
            StmtKind::Compute { op: op @ (Op::Min | Op::Max | Op::Abs | Op::Rem), .. } => self.choice(id, op),
            _ => {
                let cases = self.symbols.truths.get(&id)?;
                let impossible = cases.iter().position(|case| self.symbols.refute_at(id, case) == Condition::True)?;
                Some(Outcome::Truth(impossible == 0))
            }
        }
    }

    /// Whether to rest a decision about the statement `id` on `condition`. One that `must_hold`, in a program that does not
    /// fail, need not be likely. Outside loops a check costs less than the risk of another plan.
    fn may_assume(&mut self, id: StmtId, condition: &Condition, must_hold: bool) -> bool {
        match condition {
            Condition::True => true,
            _ if self.symbols.loops_around(id).next().is_none() => false,
            _ if must_hold => self.symbols.may_assume_range(self.code, condition),
            _ => self.symbols.is_likely(self.code, condition),
        }
    }

    fn assume(&mut self, id: StmtId, condition: Condition) -> Condition {
        let test = self.symbols.or_never_runs(id, condition);
        self.symbols.assume(test.clone());
        test
    }

    /// Guards are not used: a clamp that they make needless may be what proves a subscript in range for all lanes.
    fn choice(&self, id: StmtId, op: Op) -> Option<Outcome> {
        let (atoms, sides, zero) = (&self.symbols.atoms, self.symbols.choices.get(&id)?, Poly::default());
        let (a, b) = (&sides[0], if op == Op::Abs { &zero } else { &sides[1] });
        let exceeds =
            |a: &Poly, b: &Poly, least: i128| atoms.not_negative(&(a.clone() - b + -least)) == Condition::True;
        let source = match op {
            Op::Rem => (exceeds(a, &zero, 0) && exceeds(b, a, 1)).then_some(0),
            Op::Abs => exceeds(a, b, 0).then_some(0),
            _ if exceeds(a, b, 0) => Some(usize::from(op == Op::Min)),
            _ => exceeds(b, a, 0).then_some(usize::from(op == Op::Max)),
        };
        // A bound that moves with a loop may be what shows that its iterations keep apart, even where a fixed one is tighter.
        let keeps_moving = |&source: &usize| atoms.level([a, b][source]) > 0 || atoms.level([a, b][1 - source]) == 0;
        source
            .filter(keeps_moving)
            .filter(|_| [a, b].iter().all(|side| atoms.fits(side) == Condition::True))
            .map(Outcome::Source)
    }

    fn index(&mut self, id: StmtId) -> Option<Outcome> {
        let sides = &self.symbols.choices[&id];
        let (index, size) = (sides[0].clone(), sides[1].clone());
        // An index beyond its axis is an error, unless the program tests for that itself. A negative one is not.
        let must_hold = self.symbols.is_unconditional(id) || !self.symbols.is_guarded(id, &index);
        let not_negative = self.symbols.not_negative_at(id, &index);
        if !self.may_assume(id, &not_negative, false) {
            let negative = self.symbols.not_negative_at(id, &(index.clone() * -1 + -1));
            if !self.may_assume(id, &negative, false) {
                return None;
            }
            let inside = self.symbols.not_negative_at(id, &(index + &size));
            return self.rest_on(id, [negative, inside], must_hold).then_some(Outcome::Sum);
        }
        let inside = self.symbols.not_negative_at(id, &(size + -1 - &index));
        if self.rest_on(id, [not_negative.clone(), inside.clone()], must_hold) {
            self.identify(&inside);
            return Some(Outcome::Source(0));
        }
        // The access then moves evenly with the loop, which is worth a second check. A gather would gain nothing.
        let is_even = |own| self.symbols.slope(&index, own).is_some_and(|slope| slope.as_constant() != Some(0));
        let fits = self.symbols.between_at(id, &index, i64::MIN.into(), i64::MAX.into());
        let gains = self.symbols.loops_around(id).any(is_even) && self.may_assume(id, &fits, false);
        gains.then(|| {
            self.assume(id, Condition::all([not_negative, fits]));
            Outcome::NotNegative
        })
    }

    /// Assumes that an index has the `sign` that it is likely to have, and is `inside` its axis, if that may be assumed.
    fn rest_on(&mut self, id: StmtId, [sign, inside]: [Condition; 2], must_hold: bool) -> bool {
        let is_safe = self.may_assume(id, &inside, must_hold);
        if is_safe {
            let test = self.assume(id, Condition::all([sign, inside]));
            self.found.indices.extend((test != Condition::True).then_some(test));
        }
        is_safe
    }

    /// Takes each axis of a matrix to be as long as the loop that walks it, or as another axis that has the same subscript.
    fn match_axes(&mut self, id: StmtId, access: &Access) {
        for (axis, subscript) in access.subscripts.iter().enumerate().filter(|_| access.subscripts.len() > 1) {
            let size = self.symbols.shapes[access.buf.0 as usize][axis].clone();
            if self.symbols.is_unconditional(id) {
                let inside =
                    self.symbols.not_negative_at(id, &(size.clone() + -1 - &self.symbols.subscripts[&id][axis]));
                self.identify(&inside);
            }
            if let Some(reg) = subscript.as_reg().filter(|&reg| self.code[reg].kind == RegisterKind::Variable) {
                let first = self.axes.entry(reg).or_insert_with(|| size.clone()).clone();
                self.identify(&Condition::NotNegative(size - &first));
            }
        }
    }

    /// Where a loop over one matrix's axis walks another's, as `inside` says, takes the two to be equally long. The rows of
    /// both then have one stride, and loops over them can be collapsed. For vectors, the inequality is all that is needed.
    fn identify(&mut self, inside: &Condition) {
        let Condition::NotNegative(excess) = inside else { return };
        let dimension = |sign: i128| {
            let (&[atom], _) = excess.terms().find(|term| term.1 == sign)? else { return None };
            let AtomKind::Launch(reg) = self.symbols.atoms[atom].kind else { return None };
            (self.code[reg].kind == RegisterKind::Dimension).then_some(reg)
        };
        let (Some(walked), Some(counted), 2) = (dimension(1), dimension(-1), excess.terms().count()) else { return };
        let is_axis = |reg: Reg, first: usize| {
            let matrices = self.code.buffers.iter().filter(|buffer| buffer.shape.len() > 1 && buffer.strides.is_none());
            matrices.flat_map(|buffer| &buffer.shape[first..]).any(|size| *size == Size::Reg(reg))
        };
        let gains = || is_axis(walked, 1) || (is_axis(walked, 0) && is_axis(counted, 0));
        let equal = Condition::all([inside.clone(), Condition::NotNegative(excess.clone() * -1)]);
        let kept = |reg| self.found.equal.iter().fold(reg, |reg, &[old, new]| if reg == old { new } else { reg });
        let [a, b] = [walked, counted].map(kept);
        if a != b && self.found.equal.len() < MAX_EQUAL && gains() && self.symbols.is_likely(self.code, &equal) {
            self.symbols.assume(equal);
            // The lower number is declared first.
            self.found.equal.push([a.max(b), a.min(b)]);
        }
    }
}
