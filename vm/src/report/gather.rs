//! Reads a plan back onto the statements of the source program.

use super::{Argument, Conflict, Facts, Place, Row, Step};
use crate::program::Program;
use lanevm_isa::analysis::{Lanes, Pattern};
use lanevm_isa::{Access, Buf, BufferKind, Decl, Draft, Loop, RegisterKind, Stmt, StmtId, StmtKind, text, walk};
use lanevm_schedule::{LoopPlan, Plan, Shape};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::mem::discriminant;
use std::ops::RangeInclusive;

/// A copy of a loop with no more iterations than this is taken to be a border or a remainder.
const MAX_BORDER: u64 = 16;

const NEVER_RUNS: &str = "removed: it has no effect";

pub(super) fn signature(program: &Program, plan: &Plan) -> Vec<Argument> {
    let arguments = program.signature().iter().map(|parameter| {
        let (default, cleared) = match parameter.decl {
            Decl::Reg(reg) => match program.code()[reg].kind {
                RegisterKind::Param(default) => (default.map(text::print_literal), None),
                RegisterKind::Seed => (Some("random".into()), None),
                _ => (None, None),
            },
            Decl::Buf(buf) => (None, (program.code()[buf].kind == BufferKind::Out).then(|| plan.layout(buf).clear)),
        };
        Argument {
            name: parameter.name().into(),
            role: ["param", "in", "inout", "out"][parameter.role() as usize],
            dtype: parameter.dtype().name(),
            shape: parameter.shape().to_vec(),
            default,
            cleared,
            text: parameter.to_string(),
        }
    });
    arguments.collect()
}

/// The statements of the source, by number.
pub(super) struct Statements<'a> {
    code: &'a Draft,
    by_id: Vec<&'a Stmt>,
}

impl<'a> Statements<'a> {
    pub fn of(code: &'a Draft) -> Statements<'a> {
        let mut by_id = Vec::new();
        walk(&code.body, &mut |stmt| by_id.push(stmt));
        Statements { code, by_id }
    }

    fn get(&self, id: StmtId) -> &'a Stmt {
        self.by_id[id.0 as usize]
    }

    fn place(&self, id: StmtId) -> Place {
        Place { line: self.get(id).line, text: text::print_statement(self.code, self.get(id)) }
    }
}

pub(super) fn steps(source: &Statements, plan: &Plan) -> Vec<Step> {
    let steps = plan.decisions.iter().map(|decision| Step {
        line: source.get(decision.at).line,
        step: decision.change.name(),
        text: decision.change.to_string(),
        applied: decision.refusal.is_none(),
        reason: decision.refusal.as_ref().map(ToString::to_string),
    });
    steps.collect()
}

pub(super) fn statements(source: &Statements, plan: &Plan) -> Vec<Row> {
    let mut owners = FxHashMap::default();
    for &(outer, inner) in plan.collapsed.iter().rev() {
        owners.insert(inner, owners.get(&outer).copied().unwrap_or(outer));
    }
    let (copies, within) = (FxHashMap::default(), StmtId(0)..=StmtId(u32::MAX));
    let survivors = FxHashSet::default();
    let mut gatherer =
        Gatherer { source, code: source.code, plan, copies, survivors, owners, within, distance: 0, rows: Vec::new() };
    gatherer.find_copies(&plan.code.body, Around::default());
    let distances: FxHashMap<StmtId, u32> = plan.repeats.iter().map(|own| (own.nest, own.distance)).collect();
    for top in &source.code.body {
        gatherer.distance = distances.get(&top.id).copied().unwrap_or(0);
        gatherer.block(std::slice::from_ref(top), 0);
    }
    gatherer.rows
}

pub(super) fn clearing(cleared: bool) -> &'static str {
    if cleared { "cleared first" } else { "not cleared: every element is written first" }
}

/// The loops of the plan that have settled how a statement runs.
#[derive(Clone, Copy, Default)]
struct Around<'a> {
    threaded: Option<StmtId>,
    lanes: Option<(StmtId, &'a Lanes)>,
}

impl Around<'_> {
    fn masks(&self, id: StmtId) -> bool {
        self.lanes.is_some_and(|(_, lanes)| lanes.is_divergent(id))
    }
}

/// A statement of the plan.
type Copy<'a> = (&'a Stmt, Around<'a>);

struct Gatherer<'a> {
    source: &'a Statements<'a>,
    code: &'a Draft,
    plan: &'a Plan,
    /// For each statement of the source, those of its kind that steps have made of it.
    copies: FxHashMap<StmtId, Vec<Copy<'a>>>,
    /// The statements of the source of which the plan has anything left.
    survivors: FxHashSet<StmtId>,
    /// For each collapsed loop, the loop that it has become part of.
    owners: FxHashMap<StmtId, StmtId>,
    /// The statements of the plan in the main copy of the loop that is being described.
    within: RangeInclusive<StmtId>,
    /// If the nest that is being described repeats an earlier one, their [distance](lanevm_schedule::Repeat::distance). Facts
    /// are looked up under the numbers of the earlier one's statements.
    distance: u32,
    rows: Vec<Row>,
}

impl<'a> Gatherer<'a> {
    fn find_copies(&mut self, block: &'a [Stmt], around: Around<'a>) {
        for stmt in block {
            let (origin, looped) = (self.source.get(self.plan.origin(stmt.id)), self.plan.find_loop(stmt.id));
            let is_alike = match (origin.access(), &origin.kind) {
                (Some(_), _) => stmt.access().is_some(),
                (_, StmtKind::While { .. }) => stmt.as_loop().is_some_and(Loop::is_endless),
                (_, kind) => discriminant(kind) == discriminant(&stmt.kind),
            };
            self.survivors.insert(origin.id);
            if is_alike {
                self.copies.entry(origin.id).or_default().push((stmt, around));
            }
            let inside = Around {
                threaded: around.threaded.or(looped.and_then(|plan| plan.threading.as_ref()).map(|_| stmt.id)),
                lanes: around.lanes.or(looped.and_then(|plan| Some((stmt.id, plan.lanes.as_ref()?)))),
            };
            stmt.blocks().for_each(|inner| self.find_copies(inner, inside));
        }
    }

    /// The copy that does most of a statement's work: one in the main copy of the loop around it, with the most lanes.
    /// A loop that a step has added only to fill a table or a panel does not count.
    fn main_copy(&self, id: StmtId) -> Option<Copy<'a>> {
        let only_fills = |stmt: &Stmt| {
            let (mut stores, mut does_more) = (false, false);
            stmt.walk(&mut |inner| match inner.kind {
                StmtKind::Load { .. } => {}
                _ if self.plan.origin(inner.id) != id => does_more = true,
                _ => stores |= inner.id != stmt.id && inner.access().is_some(),
            });
            stores && !does_more
        };
        let lanes = |id| {
            let plan = self.plan.find_loop(id).filter(|plan| plan.lanes.is_some())?;
            Some(plan.shape.map_or(0, |shape| shape.lanes))
        };
        // A border is short, and the copy that runs when a test before the loop fails has more checks.
        let is_short = |stmt: &Stmt| self.plan.find_loop(stmt.id).is_some_and(|plan| plan.most_trips <= MAX_BORDER);
        let indices = |stmt: &Stmt| {
            let mut count = 0;
            stmt.walk(&mut |inner| count += usize::from(matches!(inner.kind, StmtKind::Subscript { .. })));
            count
        };
        let rank = |&(stmt, around): &Copy| {
            let most_lanes = Reverse((lanes(stmt.id), around.lanes.and_then(|(id, _)| lanes(id))));
            (only_fills(stmt), !self.within.contains(&stmt.id), most_lanes, is_short(stmt), indices(stmt))
        };
        self.copies.get(&id)?.iter().copied().min_by_key(rank)
    }

    fn block(&mut self, block: &[Stmt], depth: usize) {
        for stmt in block {
            let id = StmtId(stmt.id.0 - self.distance);
            let described = match (&stmt.kind, stmt.access()) {
                (_, Some(access)) => Some(self.access(id, access)),
                (StmtKind::Loop(looped), _) => Some(self.looped(id, looped.parallel)),
                (StmtKind::While { .. }, _) => Some(self.looped(id, false)),
                (StmtKind::If { .. }, _) => Some(self.branch(id)),
                (StmtKind::Subscript { .. }, _) => Some(self.index(id)),
                (&StmtKind::Declare(buf), _) if self.code[buf].kind == BufferKind::Local => Some(self.local(buf)),
                _ => None,
            };
            let Some((facts, notes)) = described else { continue };
            self.rows.push(Row { place: self.source.place(stmt.id), depth, facts, notes });
            let outer = self.within.clone();
            if let Some((copy, _)) = self.main_copy(id).filter(|(copy, _)| copy.as_loop().is_some()) {
                copy.walk(&mut |inner| self.within = copy.id..=inner.id);
            }
            stmt.blocks().for_each(|inner| self.block(inner, depth + 1));
            self.within = outer;
        }
    }

    /// The place in the source of a statement of the plan.
    fn place(&self, id: StmtId) -> Place {
        self.source.place(self.here(self.plan.origin(id)))
    }

    fn line(&self, id: StmtId) -> u32 {
        self.source.get(self.here(self.plan.origin(id))).line
    }

    /// The statement of the nest that is being described, for one under which facts are looked up.
    fn here(&self, id: StmtId) -> StmtId {
        StmtId(id.0 + self.distance)
    }

    fn branch(&self, id: StmtId) -> (Facts, Vec<String>) {
        let Some((&Stmt { id, .. }, around)) = self.main_copy(id) else {
            return (Facts::If { masked: false }, vec!["no branch: the optimiser has removed it".into()]);
        };
        let masked = around.masks(id);
        let note = match around.lanes {
            _ if masked => "masked: lanes may take different sides",
            Some(_) => "a branch: all lanes take one side",
            None if self.plan.is_predicated(id) => "no branch: both sides run, and the results are selected",
            None => "a branch",
        };
        (Facts::If { masked }, vec![note.into()])
    }

    fn index(&self, id: StmtId) -> (Facts, Vec<String>) {
        let (range, note) = match self.main_copy(id) {
            Some((copy, _)) if self.within.contains(&copy.id) => ("checked", "checked at each use"),
            Some(_) => ("loop", "checked only at the loop's borders, or if a test before the loop fails"),
            None => ("settled", "not checked: it is proved, or tested once at launch"),
        };
        (Facts::Index { range }, vec![note.into()])
    }

    fn local(&self, buf: Buf) -> (Facts, Vec<String>) {
        let layout = self.plan.layout(buf);
        let notes = match layout.home {
            None => vec!["unused"],
            Some(home) if home.per_lane => vec![clearing(layout.clear), "one for each lane"],
            Some(home) if home.per_worker => vec![clearing(layout.clear), "one for each thread"],
            Some(_) => vec![clearing(layout.clear)],
        };
        (Facts::Local { cleared: layout.clear }, notes.into_iter().map(String::from).collect())
    }

    fn access(&self, id: StmtId, access: &Access) -> (Facts, Vec<String>) {
        let buffer = self.code[access.buf].name.clone();
        let Some(plan) = self.main_copy(id).map(|(stmt, _)| self.plan.of_access(stmt.id)) else {
            let note = if self.survivors.contains(&id) { "kept in a register" } else { NEVER_RUNS };
            return (Facts::Access { buffer, pattern: "scalar", range: "proved" }, vec![note.into()]);
        };
        let pattern = match plan.pattern {
            Pattern::Scalar => "scalar",
            Pattern::Uniform => "uniform",
            Pattern::Contiguous => "contiguous",
            Pattern::Strided => "strided",
            Pattern::Gathered => "gathered",
        };
        let (range, words) = if plan.checked != 0 {
            let checked = access.subscripts.iter().enumerate().filter(|(axis, _)| plan.checked >> axis & 1 == 1);
            let checked: Vec<_> =
                checked.map(|(_, index)| format!("`{}`", text::print_index(self.code, index))).collect();
            ("checked", format!("range of {} checked at each use", checked.join(", ")))
        } else if plan.assumed {
            ("launch", "range tested once at launch".into())
        } else {
            ("proved", "range proved".into())
        };
        let mut notes = vec![format!("{pattern}, {words}")];
        notes.extend(plan.shared.then(|| "several lanes may hit one element".into()));
        (Facts::Access { buffer, pattern, range }, notes)
    }

    fn looped(&self, source: StmtId, parallel: bool) -> (Facts, Vec<String>) {
        let owner = self.owners.get(&source).copied();
        let collapsed_into = owner.map(|owner| self.source.get(self.here(owner)).line);
        let Some((stmt, around)) = self.main_copy(owner.unwrap_or(source)) else {
            let (threaded, lanes, masked, launch_test, vector_bits, conflict, shared) = Default::default();
            let facts = Facts::Loop {
                parallel,
                threaded,
                lanes,
                vector_bits,
                masked,
                collapsed_into,
                conflict,
                launch_test,
                shared,
            };
            let mut survives = false;
            self.source.get(source).walk(&mut |inner| survives |= self.survivors.contains(&inner.id));
            return (facts, vec![if survives { "unrolled" } else { NEVER_RUNS }.into()]);
        };
        let (id, plan) = (stmt.id, self.plan.of_loop(stmt.id));
        let split = around.threaded.filter(|&outer| {
            self.plan.of_loop(outer).threading.iter().flat_map(|threading| &threading.inner).any(|level| level.0 == id)
        });
        // A step may have cut it into a loop over blocks, which has the threads, and a loop within each.
        let is_threaded = plan.threading.is_some()
            || around.threaded.is_some_and(|outer| self.plan.origin(outer) == self.plan.origin(id));
        let conflict =
            plan.conflict.map(|found| Conflict { write: self.place(found.write), other: self.place(found.other) });
        let mut notes = match (collapsed_into, plan.conflict) {
            (Some(line), _) => vec![format!("collapsed into the loop at line {line}")],
            (None, Some(found)) => self.in_order(found.write, found.other),
            (None, None) if plan.parallel => self.independent(stmt, plan, around, (is_threaded, split)),
            (None, None) if around.lanes.is_some() => vec!["in order within each lane".into()],
            (None, None) if plan.compaction.is_some() => vec!["in order, appending a vector at a time".into()],
            (None, None) => vec!["in order".into()],
        };
        let masked = around.masks(id);
        notes.extend((masked && owner.is_none()).then(|| "masked: lanes may leave it at different times".into()));
        let facts = Facts::Loop {
            parallel,
            threaded: is_threaded || split.is_some(),
            lanes: plan.lanes.is_some(),
            vector_bits: plan.shape.map(|shape| shape.bits),
            masked,
            collapsed_into,
            conflict,
            launch_test: plan.assumed,
            shared: plan.shared.iter().map(|&(buf, _)| self.plan.code[buf].name.clone()).collect(),
        };
        (facts, notes)
    }

    fn in_order(&self, write: StmtId, other: StmtId) -> Vec<String> {
        let cite = |id| {
            let Place { line, text } = self.place(id);
            format!("line {line}: {text}")
        };
        let reason = match self.source.get(self.plan.origin(write)).kind {
            StmtKind::Trim { .. } => "the last TRIM is the one that counts",
            StmtKind::Declare(_) => "each iteration gives the buffer another size",
            _ if write == other => "two iterations may write one element",
            _ => "one iteration may write what another uses",
        };
        let cited = [Some(write), (other != write).then_some(other)].into_iter().flatten();
        [format!("in order: {reason}")].into_iter().chain(cited.map(|id| format!("  {}", cite(id)))).collect()
    }

    /// `split` is the enclosing threaded loop, if this one's iterations are shared out along with its own.
    fn independent(
        &self,
        stmt: &Stmt,
        plan: &LoopPlan,
        around: Around,
        (is_threaded, split): (bool, Option<StmtId>),
    ) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some((outer, _)) = around.lanes {
            notes.push(format!("in order within each lane: line {} has the vector lanes", self.line(outer)));
        } else {
            notes.push(match (split, around.threaded) {
                _ if is_threaded => "threaded".into(),
                (Some(outer), _) => format!("threaded together with line {}", self.line(outer)),
                (None, Some(outer)) => format!("on one thread: line {} is threaded", self.line(outer)),
                _ => "not threaded: it is short, so loops inside it are".into(),
            });
            if plan.threading.is_some() && !plan.shared.is_empty() {
                let names: Vec<_> =
                    plan.shared.iter().map(|&(buf, _)| format!("`{}`", self.plan.code[buf].name)).collect();
                notes.push(format!("each thread folds into its own copy of {}", names.join(", ")));
            }
            let mut lanes_inside = false;
            stmt.walk(&mut |inner| lanes_inside |= self.plan.find_loop(inner.id).is_some_and(|p| p.lanes.is_some()));
            if plan.lanes.is_some() {
                notes[0].insert_str(0, "vector lanes, ");
                notes.extend(plan.shape.map(|shape| describe_width(shape, plan)));
            } else if !lanes_inside {
                notes.push(match plan.trips {
                    Some(trips @ ..4) => format!("no vector lanes: it has only {trips} iteration(s)"),
                    _ => "no vector lanes: its work is too scattered or too uneven to gain".into(),
                });
            }
        }
        notes.extend(plan.assumed.then(|| "independent if a test at launch passes, else in order".into()));
        notes
    }
}

fn describe_width(Shape { bits, lanes, fills_registers, .. }: Shape, plan: &LoopPlan) -> String {
    let reason = match plan.trips {
        _ if fills_registers => String::new(),
        Some(trips) if trips < 2 * u64::from(lanes) => format!(": the loop has only {trips}"),
        _ => ": the most for a loop with a local or a float sum".into(),
    };
    format!("{bits}-bit vectors, {lanes} iterations at a time{reason}")
}
