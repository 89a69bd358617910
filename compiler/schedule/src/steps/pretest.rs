//! Tests before a loop that some of its checks will pass, and runs a copy without them if so. That serves an `INDEX` which
//! moves evenly with the loop or not at all, and an `ASSERT` of something that the loop does not change.
//!
//! ```text
//! LOOP k, first, end               IF 0 <= first and end-1 < n
//!   INDEX j, k, n, "x"       =>      LOOP k, first, end:  LDG v, x[k]
//!   LDG v, x[j]                    ELSE the loop as it was
//! ```

use super::{Rewrite, rewrite};
use crate::context::{Context, Legal, Site, declares_nothing, require};
use crate::edit::{Editor, Renaming, expand, integer};
use lanevm_isa::{Loop, Op, Operand, Reg, Stmt, StmtId, StmtKind, walk};
use rustc_hash::{FxHashMap, FxHashSet};

/// The most checks that are tested.
const MAX_CHECKS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Motion {
    None,
    /// By 1 or -1, so that it cannot wrap around between the ends.
    Unit,
    Even,
}

/// What a test before the loop can settle.
pub(crate) struct Checks {
    tested: Vec<(Stmt, Motion)>,
    /// The instructions that compute their sources from the index, and from registers that the loop does not change.
    steps: Vec<Stmt>,
    /// The number of checks that would stay.
    pub others: usize,
}

impl Checks {
    pub fn is_empty(&self) -> bool {
        self.tested.is_empty()
    }
}

pub(crate) fn checks(cx: &Context, site: Site) -> Checks {
    let mut writes = FxHashMap::<Reg, u32>::default();
    walk(site.body(), &mut |stmt| stmt.written().into_iter().for_each(|reg| *writes.entry(reg).or_default() += 1));
    // For each register that can be computed before the loop: whether it depends on the index.
    let (mut known, mut steps) = (FxHashMap::from_iter([(site.looped.index, true)]), Vec::new());
    let mut found = Checks { tested: Vec::new(), steps: Vec::new(), others: 0 };
    walk(site.body(), &mut |stmt| {
        let is_fixed = |reg: Reg| reg < site.stmt.first_new && !writes.contains_key(&reg);
        let moves = |reg: Reg| if is_fixed(reg) { Some(false) } else { known.get(&reg).copied() };
        let depends = stmt.reads().try_fold(false, |depends, reg| Some(depends | moves(reg)?));
        let motion = match (&stmt.kind, depends) {
            (&StmtKind::Compute { dst, .. }, Some(depends)) if dst > site.looped.index && writes[&dst] == 1 => {
                known.insert(dst, depends);
                return steps.push(stmt);
            }
            (StmtKind::Assert { condition: Operand::Reg(_), .. } | StmtKind::Subscript { .. }, Some(false)) => {
                Some(Motion::None)
            }
            (StmtKind::Subscript { .. }, Some(true)) => motion(cx, site, stmt.id),
            (StmtKind::Assert { .. } | StmtKind::Subscript { .. }, _) => None,
            _ => return,
        };
        match motion.filter(|_| found.tested.len() < MAX_CHECKS) {
            Some(motion) => found.tested.push((stmt.clone(), motion)),
            None => found.others += 1,
        }
    });
    let mut wanted: FxHashSet<Reg> = found.tested.iter().flat_map(|check| check.0.reads()).collect();
    for step in steps.into_iter().rev() {
        if step.written().is_some_and(|dst| wanted.contains(&dst)) {
            wanted.extend(step.reads());
            found.steps.push(step.clone());
        }
    }
    found.steps.reverse();
    found
}

/// An index that the program tests for itself is likely to leave its axis at an end of the loop.
fn motion(cx: &Context, site: Site, id: StmtId) -> Option<Motion> {
    let (symbols, sides) = (cx.symbols(), &cx.symbols().choices[&id]);
    let slope = symbols.slope(&sides[0], site.id())?;
    let suits = symbols.is_invariant(&sides[1], site.id())
        && (symbols.is_unconditional(id) || !symbols.is_guarded(id, &sides[0]));
    suits.then_some(if matches!(slope.as_constant(), Some(1 | -1)) { Motion::Unit } else { Motion::Even })
}

pub(super) fn pretest(cx: &mut Context, site: Site) -> Legal<Rewrite> {
    let found = checks(cx, site);
    require(!found.is_empty(), "it has no check that can be made before it")?;
    declares_nothing(site.body())?;
    rewrite(move |editor, mut looped| {
        let mut test = Test { editor, out: Vec::new(), parts: Vec::new() };
        let results = test.checks(&looped, &found);
        let Test { mut out, parts, .. } = test;
        let condition = parts[1..]
            .iter()
            .fold(parts[0], |all, &part| editor.compute(&mut out, "passes", Op::And, &[all, part]).into());
        let otherwise = vec![editor.copy_loop(&editor.renaming(), &looped, [looped.lo.clone(), looped.hi.clone()])];
        expand(&mut looped.body, &mut |stmt, body| match (results.get(&stmt.id), stmt.written()) {
            (Some(&Some(value)), Some(dst)) => body.push(Stmt { id: stmt.id, ..editor.assign(dst, Op::Mov, &[value]) }),
            (Some(_), _) => {}
            (None, _) => body.push(stmt),
        });
        let then = vec![editor.stmt(StmtKind::Loop(looped))];
        out.push(editor.stmt(StmtKind::If { condition, then, otherwise }));
        out
    })
}

/// The test in the making.
struct Test<'a, 'e> {
    editor: &'a mut Editor<'e>,
    out: Vec<Stmt>,
    /// All must be true.
    parts: Vec<Operand>,
}

impl Test<'_, '_> {
    fn compute(&mut self, op: Op, sources: &[Operand]) -> Operand {
        self.editor.compute(&mut self.out, "test", op, sources).into()
    }

    fn require(&mut self, op: Op, sources: [Operand; 2]) {
        let holds = self.compute(op, &sources);
        self.parts.push(holds);
    }

    fn require_inside(&mut self, index: Operand, size: Operand) {
        self.require(Op::Ge, [index, integer(0)]);
        self.require(Op::Lt, [index, size]);
    }

    /// Appends `steps`, for the iteration whose index is `value`.
    fn iteration(&mut self, looped: &Loop, steps: &[Stmt], value: Operand) -> Renaming {
        let index = self.editor.compute(&mut self.out, "test", Op::Mov, &[value]);
        let mut renaming = self.editor.renaming().with(looped.index, index);
        self.out.extend(self.editor.copy(&mut renaming, steps));
        renaming
    }

    fn source(&mut self, renaming: &mut Renaming, source: Operand) -> Operand {
        if let Operand::Reg(reg) = source { self.editor.renamed(renaming, reg).into() } else { source }
    }

    /// Gives the result of each `INDEX`, and `None` for each `ASSERT`.
    fn checks(&mut self, looped: &Loop, found: &Checks) -> FxHashMap<StmtId, Option<Operand>> {
        let [lo, hi] = [&looped.lo, &looped.hi].map(|bound| self.editor.evaluate(&mut self.out, "test", bound));
        let (step, span) = (integer(looped.step), self.compute(Op::Sub, &[hi, lo]));
        let reach = self.compute(Op::Sub, &[span, integer(1)]);
        // The iterations after the first. A distance that wraps around is negative here.
        let further = self.compute(Op::Div, &[reach, step]);
        self.require(Op::Ge, [further, integer(0)]);
        let indices = [lo, self.compute(Op::Add, &[lo, step]), self.compute(Op::Fma, &[further, step, lo])];
        let mut iterations = indices.map(|index| self.iteration(looped, &found.steps, index));

        let mut results = FxHashMap::default();
        for (check, motion) in &found.tested {
            let [first, second, last] = iterations.each_mut().map(|own| self.source(own, check.operands()[0]));
            let Some(&size) = check.operands().get(1) else {
                self.parts.push(first);
                results.insert(check.id, None);
                continue;
            };
            let size = self.source(&mut iterations[0], size);
            let result = if *motion == Motion::None {
                let (wraps, wrapped) =
                    (self.compute(Op::Lt, &[first, integer(0)]), self.compute(Op::Add, &[first, size]));
                let result = self.compute(Op::Sel, &[wraps, wrapped, first]);
                self.require_inside(result, size);
                result
            } else {
                [first, last].into_iter().for_each(|end| self.require_inside(end, size));
                check.operands()[0]
            };
            if *motion == Motion::Even {
                let slope = self.compute(Op::Sub, &[second, first]);
                self.require(Op::FitsMul, [slope, further]);
            }
            results.insert(check.id, Some(result));
        }
        results
    }
}
