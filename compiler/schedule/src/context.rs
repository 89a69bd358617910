//! What is known of the program as it stands, found on demand, and the tests of legality that several steps share.

use crate::registers::{self, any};
use crate::step::Refusal;
use lanevm_isa::analysis::{
    self, AtomKind, Condition, Conflict, Dependence, Independence, Lanes, Launch, Poly, Symbols, Touch,
};
use lanevm_isa::{Access, Buf, Draft, Loop, Op, RedOp, Reg, Stmt, StmtId, StmtKind, walk};
use lanevm_target::Target;
use rustc_hash::{FxHashMap, FxHashSet};

/// What a loop is taken to run for when its bounds are fixed at launch. One that a launch finds short is specialised.
const LAUNCH_TRIPS: f32 = 256.0;

/// What a loop is taken to run for when its bounds depend on data or on an outer loop.
pub(crate) const UNKNOWN_TRIPS: f32 = 32.0;

/// A step may compute with bounds up to this, since nothing that it adds to them overflows.
const MAX_BOUND: i128 = 1 << 60;

pub(crate) type Legal<T = ()> = Result<T, Refusal>;

/// Refuses a step unless `holds`.
pub(crate) fn require(holds: bool, reason: &'static str) -> Legal {
    if holds { Ok(()) } else { Err(Refusal::Form(reason)) }
}

/// The analyses of one version of a program.
pub(crate) struct Facts {
    pub symbols: Symbols,
    independence: FxHashMap<StmtId, Result<Independence, Conflict>>,
    /// The loops that get the lanes, within the top-level statements in `chosen`.
    pub lanes: FxHashMap<StmtId, Lanes>,
    pub chosen: FxHashSet<StmtId>,
}

impl Facts {
    pub fn new(code: &Draft, launch: &Launch) -> Facts {
        let (independence, lanes, chosen) = Default::default();
        Facts { symbols: Symbols::trace(code, launch), independence, lanes, chosen }
    }
}

/// A loop, and where it stands.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub stmt: &'a Stmt,
    pub looped: &'a Loop,
    /// The statement after it.
    pub next: Option<&'a Stmt>,
    /// The top-level statement that holds it.
    pub top: &'a Stmt,
}

impl<'a> Site<'a> {
    pub fn id(&self) -> StmtId {
        self.stmt.id
    }

    pub fn body(&self) -> &'a [Stmt] {
        &self.looped.body
    }

    /// The site of a statement inside this loop, if it is a loop.
    pub fn inner(&self, stmt: &'a Stmt) -> Option<Site<'a>> {
        Some(Site { stmt, looped: stmt.as_loop()?, next: None, top: self.top })
    }

    /// The loop that ends the body, and the statements before it.
    pub fn last_inner(&self) -> Option<(Site<'a>, &'a [Stmt])> {
        let (last, before) = self.body().split_last()?;
        Some((self.inner(last)?, before))
    }

    /// The loops directly in the body.
    pub fn inner_loops(self) -> impl Iterator<Item = Site<'a>> {
        self.body().iter().filter_map(move |stmt| self.inner(stmt))
    }

    /// Whether `reg` is declared before the loop, and keeps its value throughout.
    pub fn is_fixed(&self, reg: Reg) -> bool {
        reg < self.stmt.first_new && !any(self.body(), |stmt| stmt.written() == Some(reg))
    }

    /// Whether the loop declares `buf`, or the buffer that owns its memory.
    pub fn declares(&self, code: &Draft, buf: Buf) -> bool {
        any(self.body(), |stmt| matches!(stmt.kind, StmtKind::Declare(own) if own == buf || own == code.root(buf)))
    }

    /// The accesses in the loop.
    pub fn accesses(&self) -> Vec<Touch<'a>> {
        let mut found = Vec::new();
        walk(self.body(), &mut |stmt| found.extend(Touch::of(stmt)));
        found
    }

    pub fn conflict(&self, Conflict { write, other }: Conflict) -> Refusal {
        let line = |id| registers::first(self.body(), |stmt| stmt.id == id).map_or(self.stmt.line, |stmt| stmt.line);
        Refusal::Conflict(line(write), line(other))
    }
}

pub(crate) struct Context<'a> {
    pub code: &'a Draft,
    pub target: &'a Target,
    pub launch: &'a Launch,
    pub facts: &'a mut Facts,
    /// What the launch must test, if the step that is being tried is taken.
    pub conditions: Vec<Condition>,
}

impl<'a> Context<'a> {
    pub fn symbols(&self) -> &Symbols {
        &self.facts.symbols
    }

    pub fn dependence(&mut self, id: StmtId) -> Dependence<'_> {
        Dependence::new(self.code, &mut self.facts.symbols, id)
    }

    pub fn span(&self, id: StmtId) -> &Poly {
        &self.symbols().loops[&id].span
    }

    /// The number of iterations, if that is constant, and a number that it never exceeds.
    pub fn trips(&self, id: StmtId, looped: &Loop) -> (Option<u64>, u64) {
        let trips = |span: i128| (span.clamp(0, u64::MAX.into()) as u64).div_ceil(looped.step as u64);
        (self.span(id).as_constant().map(trips), trips(self.symbols().atoms.greatest(self.span(id))))
    }

    pub fn typical_trips(&self, id: StmtId, looped: &Loop) -> f32 {
        match self.trips(id, looped) {
            (Some(trips), _) => trips as f32,
            (None, most) if self.walks_an_array(id) => LAUNCH_TRIPS.min(most as f32),
            (None, most) => UNKNOWN_TRIPS.min(most as f32),
        }
    }

    /// Whether the loop's length is fixed at launch, or by a buffer that gets its size once.
    fn walks_an_array(&self, id: StmtId) -> bool {
        let (symbols, span) = (self.symbols(), self.span(id));
        let is_size =
            |atom| symbols.atoms[atom].at_launch || (symbols.atoms[atom].level == 0 && symbols.is_extent(atom));
        !span.is_unknown() && span.atoms().all(is_size)
    }

    /// Whether the loop's length comes from data or from arithmetic that cannot be followed, so that it may often be tiny.
    pub fn is_irregular(&self, id: StmtId) -> bool {
        let (atoms, span) = (&self.symbols().atoms, self.span(id));
        let is_regular = |kind: &AtomKind| match kind {
            AtomKind::Apply(op, _, operands) => {
                matches!(op, Op::Min | Op::Max | Op::Div) && !operands.iter().any(|own| atoms.is_from_data(own))
            }
            kind => *kind == AtomKind::Iteration,
        };
        span.atoms().any(|atom| !atoms[atom].at_launch && !is_regular(&atoms[atom].kind))
    }

    /// Whether the loop only adds up integers that it makes from bytes or 16-bit values. Vector instructions do that
    /// without widening them first.
    pub fn sums_narrow_data(&self, stmt: &Stmt) -> bool {
        let (mut loads, mut sums) = (false, false);
        let is_other = |own: &Stmt| match own.kind {
            StmtKind::Load { dst, .. } => {
                loads = true;
                !self.code[dst].ty.is_integer() || self.code[dst].ty.bytes() > 2
            }
            StmtKind::Compute { dst, .. } => self.code[dst].ty.is_float(),
            StmtKind::Reduce { op: RedOp::Add, target: lanevm_isa::Target::Reg(_), .. } => {
                sums = true;
                false
            }
            _ => own.as_loop().is_none(),
        };
        self.target.integer_idioms && !any(std::slice::from_ref(stmt), is_other) && loads && sums
    }

    /// The elements by which `touch` moves in each iteration of the loop `id`, while the loops inside that stand still.
    /// `None` unless it is a constant.
    pub fn stride(&self, touch: Touch, id: StmtId) -> Option<i128> {
        let (symbols, iteration) = (self.symbols(), self.symbols().loops[&id].iteration);
        let (slope, rest) = symbols.position(touch.id, touch.access).split(iteration);
        let is_even = |atom| {
            let own = &symbols.atoms[atom];
            own.level < symbols.atoms[iteration].level || own.kind == AtomKind::Iteration
        };
        slope.as_constant().filter(|_| !rest.is_unknown() && rest.atoms().all(is_even))
    }

    /// Whether each iteration of the innermost loop around `touch` is at the element after the one before.
    pub fn is_sequential(&self, touch: Touch) -> bool {
        let symbols = self.symbols();
        let slope = |id| symbols.slope(&symbols.position(touch.id, touch.access), id)?.as_constant();
        symbols.loops_around(touch.id).next().and_then(slope) == Some(1)
    }

    pub fn root(&self, access: &Access) -> Buf {
        self.code.root(access.buf)
    }

    /// Whether anything in `block` writes the memory of `access`.
    pub fn is_written(&self, access: &Access, block: &[Stmt]) -> bool {
        any(block, |stmt| Touch::of(stmt).is_some_and(|own| own.writes && self.root(own.access) == self.root(access)))
    }

    /// Whether the iterations of a loop touch different elements.
    pub fn independence(&mut self, stmt: &Stmt) -> &Result<Independence, Conflict> {
        let is_lone = stmt.as_loop().is_some_and(|looped| self.trips(stmt.id, looped).1 <= 1);
        let Facts { symbols, independence, .. } = &mut *self.facts;
        independence.entry(stmt.id).or_insert_with(|| {
            if is_lone && analysis::resizing(self.code, stmt).is_none() {
                Ok(Independence::default())
            } else if lanevm_isa::stop::check().is_err() {
                Err(Conflict { write: stmt.id, other: stmt.id })
            } else {
                Dependence::new(self.code, symbols, stmt.id).independence(stmt)
            }
        })
    }

    /// Whether `stmt` is a `LOOP.PAR` without a conflict.
    pub fn is_parallel(&mut self, stmt: &Stmt) -> bool {
        stmt.as_loop().is_some_and(|looped| looped.parallel) && self.independence(stmt).is_ok()
    }

    /// Rests the step on `condition`, if that is likely to hold.
    pub fn assume(&mut self, condition: Condition) -> bool {
        let is_likely = self.facts.symbols.is_likely(self.code, &condition);
        self.conditions.extend((is_likely && condition != Condition::True).then_some(condition));
        is_likely
    }

    /// Rests the step on `lo <= value <= hi`.
    pub fn assume_between(&mut self, value: &Poly, lo: i128, hi: i128) -> bool {
        self.assume(self.symbols().atoms.between(value, lo, &hi.into()))
    }

    /// Rests the step on `value` being so small that nothing which it adds to it overflows.
    pub fn assume_small(&mut self, value: &Poly) -> bool {
        self.assume_between(value, -MAX_BOUND, MAX_BOUND)
    }

    /// The iterations touch different elements.
    pub fn independent(&mut self, site: Site) -> Legal {
        let conditions = self.independence(site.stmt).clone().map_err(|conflict| site.conflict(conflict))?.conditions;
        self.conditions.extend(conditions);
        Ok(())
    }

    /// Nothing in `early` conflicts with what `late` does in a later iteration of the loop. With `behind`, that is only
    /// asked of iterations in which that inner loop is at least so far behind.
    pub fn ordered(&mut self, site: Site, [early, late]: [&[Stmt]; 2], behind: Option<(StmtId, i128)>) -> Legal {
        let [early, late] = [early, late].map(|block| analysis::touches(self.code, block));
        let mut dependence = Dependence::new(self.code, &mut self.facts.symbols, site.id());
        if let Some((inner, distance)) = behind {
            dependence = dependence.behind(inner, distance);
        }
        for (early, late) in early.iter().filter_map(|(root, early)| Some((early, late.get(root)?))) {
            self.conditions.extend(dependence.all_apart(early, late).map_err(|conflict| site.conflict(conflict))?);
        }
        Ok(())
    }

    /// The access in `stmt` is in range, even if it is moved out to `place`.
    pub fn in_range_at(&mut self, place: StmtId, stmt: &Stmt) -> Legal {
        let Some(access) = stmt.access() else { return Ok(()) };
        for axis in 0..access.subscripts.len() {
            let inside = self.symbols().in_range_at(place, stmt.id, access, axis);
            if !self.facts.symbols.may_assume_range(self.code, &inside) {
                return Err(Refusal::MayFail(stmt.line));
            }
            self.conditions.extend((inside != Condition::True).then_some(inside));
        }
        Ok(())
    }

    /// Nothing in `block` can fail.
    pub fn cannot_fail(&mut self, block: &[Stmt]) -> Legal {
        self.fails_only_as(block, None)
    }

    /// Nothing in `block` can fail but an `ASSERT` with this line and message.
    fn fails_only_as(&mut self, block: &[Stmt], error: Option<(u32, &str)>) -> Legal {
        block.iter().try_for_each(|stmt| match stmt.kind {
            StmtKind::Assert { ref message, .. } if error == Some((stmt.line, message)) => Ok(()),
            StmtKind::Assert { .. } | StmtKind::Trim { .. } | StmtKind::Subscript { .. } => {
                Err(Refusal::MayFail(stmt.line))
            }
            _ if self.code.declares_dynamic(stmt) => Err(Refusal::MayFail(stmt.line)),
            _ => self
                .in_range_at(stmt.id, stmt)
                .and_then(|()| stmt.blocks().try_for_each(|b| self.fails_only_as(b, error))),
        })
    }

    /// The loop runs to its end, and its bounds can be computed with, before it and after it.
    pub fn has_plain_bounds(&mut self, site: Site) -> Legal {
        require(!analysis::breaks(site.body()), "the loop has a BREAK")?;
        require(site.stmt.reads().all(|reg| site.is_fixed(reg)), "the loop changes a register in its bounds")?;
        let facts = &self.symbols().loops[&site.id()];
        let bounds = [facts.lo.clone(), facts.lo.clone() + &facts.span];
        let are_small =
            bounds.iter().all(|bound| self.assume(self.symbols().between_at(site.id(), bound, -MAX_BOUND, MAX_BOUND)));
        require(are_small && site.looped.step < 1 << 16, "its bounds may overflow")
    }

    /// The loop can be cut into pieces, or stop being a `LOOP.PAR`, without changing the order of a float `RED`.
    pub fn has_no_ordered_fold(&self, stmt: &Stmt) -> Legal {
        let folded =
            registers::ordered_fold(self.code, stmt).filter(|_| stmt.as_loop().is_some_and(|own| own.parallel));
        folded.map_or(Ok(()), |reg| Err(Refusal::Reorders(self.code[reg].name.clone())))
    }

    /// The loop's body can be copied, and as far as registers and errors go, its iterations can run in any order.
    pub fn can_reorder(&mut self, site: Site) -> Legal {
        self.has_plain_bounds(site)?;
        declares_nothing(site.body())?;
        for reg in analysis::outer_writes(site.stmt) {
            match registers::reduction(site.body(), reg) {
                Some(op) if op.is_ordered(self.code[reg].ty) => {
                    return Err(Refusal::Reorders(self.code[reg].name.clone()));
                }
                Some(_) => {}
                None => return Err(registers::carrying(self.code, site.body(), reg)),
            }
        }
        // If all failures give one error, any may come first, so long as no iteration can run for ever.
        let mut error = None;
        if !any(site.body(), |stmt| stmt.as_loop().is_some_and(|inner| inner.is_endless())) {
            lanevm_isa::walk(site.body(), &mut |stmt| {
                if let StmtKind::Assert { message, .. } = &stmt.kind {
                    error = Some((stmt.line, &**message));
                }
            });
        }
        self.fails_only_as(site.body(), error)
    }
}

/// A block can be copied only if it has no `.local`, and no view with computed sizes.
pub(crate) fn declares_nothing(block: &[Stmt]) -> Legal {
    require(!any(block, |stmt| matches!(stmt.kind, StmtKind::Declare(_))), "the loop declares a .local")
}
