//! Reads a plan back onto the statements of the source program.

use super::{Argument, Conflict, Facts, Place, Row};
use crate::engine::Width;
use crate::program::Program;
use crate::signature::Role;
use lanevm_isa::analysis::{Lanes, LoopPlan, Pattern, Plan};
use lanevm_isa::{Access, Buf, BufferKind, Decl, Draft, RegisterKind, Stmt, StmtId, StmtKind, text, walk};
use rustc_hash::FxHashMap;

pub(super) fn signature(program: &Program, plan: &Plan) -> Vec<Argument> {
    let arguments = program.signature().iter().map(|parameter| {
        let (default, cleared) = match parameter.decl {
            Decl::Reg(reg) => match program.code()[reg].kind {
                RegisterKind::Param(default) => (default.map(text::print_literal), None),
                _ => (None, None),
            },
            Decl::Buf(buf) => (None, (parameter.role() == Role::Out).then(|| plan.layout(buf).clear)),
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

pub(super) fn statements(code: &Draft, plan: &Plan, widths: Vec<(StmtId, Width)>) -> Vec<Row> {
    let mut source = FxHashMap::default();
    walk(&code.body, &mut |stmt| _ = source.insert(stmt.id, stmt));
    let mut owners = FxHashMap::default();
    for &(outer, inner) in plan.collapsed.iter().rev() {
        owners.insert(inner, owners.get(&outer).copied().unwrap_or(outer));
    }
    let mut gatherer = Gatherer { code, plan, source, owners, widths: widths.into_iter().collect(), rows: Vec::new() };
    gatherer.block(&code.body, Around::default());
    gatherer.rows
}

pub(super) fn clearing(cleared: bool) -> &'static str {
    if cleared { "cleared first" } else { "not cleared: every element is written first" }
}

/// What the enclosing loops have settled for a block.
#[derive(Clone, Copy, Default)]
struct Around<'a> {
    depth: usize,
    threaded: Option<StmtId>,
    lanes: Option<(StmtId, &'a Lanes)>,
}

impl Around<'_> {
    fn masks(&self, id: StmtId) -> bool {
        self.lanes.is_some_and(|(_, lanes)| lanes.is_divergent(id))
    }
}

struct Gatherer<'a> {
    code: &'a Draft,
    plan: &'a Plan,
    source: FxHashMap<StmtId, &'a Stmt>,
    /// For each collapsed loop, the loop of the plan that it has become part of.
    owners: FxHashMap<StmtId, StmtId>,
    widths: FxHashMap<StmtId, Width>,
    rows: Vec<Row>,
}

impl<'a> Gatherer<'a> {
    fn block(&mut self, block: &[Stmt], around: Around<'a>) {
        for stmt in block {
            let described = match (&stmt.kind, stmt.access()) {
                (_, Some(access)) => Some(self.access(stmt.id, access)),
                (StmtKind::Loop(_), _) => Some(self.looped(stmt, around)),
                (StmtKind::If { .. }, _) => Some(branch(stmt.id, around)),
                (&StmtKind::Declare(buf), _) if self.code[buf].kind == BufferKind::Local => Some(self.local(buf)),
                _ => None,
            };
            let Some((facts, notes)) = described else { continue };
            self.rows.push(Row { place: self.place(stmt.id), depth: around.depth, facts, notes });
            let looped = self.plan.find_loop(stmt.id);
            let inside = Around {
                depth: around.depth + 1,
                threaded: around.threaded.or(looped.and_then(|plan| plan.threading.as_ref()).map(|_| stmt.id)),
                lanes: around.lanes.or(looped.and_then(|plan| Some((stmt.id, plan.lanes.as_ref()?)))),
            };
            stmt.blocks().for_each(|inner| self.block(inner, inside));
        }
    }

    fn line(&self, id: StmtId) -> u32 {
        self.source[&id].line
    }

    fn place(&self, id: StmtId) -> Place {
        Place { line: self.line(id), text: text::print_statement(self.code, self.source[&id]) }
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
        let plan = self.plan.of_access(id);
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
        (Facts::Access { buffer: self.code[access.buf].name.clone(), pattern, range }, notes)
    }

    fn looped(&self, stmt: &Stmt, around: Around) -> (Facts, Vec<String>) {
        let owner = self.owners.get(&stmt.id).copied();
        let id = owner.unwrap_or(stmt.id);
        let (plan, masked) = (self.plan.of_loop(id), around.masks(id));
        let split = around.threaded.filter(|&outer| {
            self.plan.of_loop(outer).threading.iter().flat_map(|threading| &threading.inner).any(|level| level.0 == id)
        });
        let conflict =
            plan.conflict.map(|found| Conflict { write: self.place(found.write), other: self.place(found.other) });
        let interchanged = self.plan.interchanged.iter().find(|pair| pair.0 == id || pair.1 == id);
        let mut notes = match (owner, plan.conflict) {
            (Some(owner), _) => vec![format!("collapsed into the loop at line {}", self.line(owner))],
            (None, None) if let Some(&(_, inner)) = interchanged.filter(|pair| pair.0 == id) => {
                vec![format!("interchanged: it runs inside the loop at line {}", self.line(inner))]
            }
            (None, Some(found)) => self.in_order(found.write, found.other),
            (None, None) if plan.parallel => self.independent(stmt, plan, around, split),
            (None, None) if around.lanes.is_some() => vec!["in order within each lane".into()],
            (None, None) => vec!["in order".into()],
        };
        notes.extend((masked && owner.is_none()).then(|| "masked: lanes may leave it at different times".into()));
        let facts = Facts::Loop {
            parallel: plan.parallel,
            threaded: plan.threading.is_some() || split.is_some(),
            lanes: plan.lanes.is_some(),
            vector_bits: self.widths.get(&id).map(|width| width.bits),
            masked,
            collapsed_into: owner.map(|owner| self.line(owner)),
            conflict,
            launch_test: plan.assumed,
            shared: plan.shared.iter().map(|&(buf, _)| self.code[buf].name.clone()).collect(),
        };
        (facts, notes)
    }

    fn in_order(&self, write: StmtId, other: StmtId) -> Vec<String> {
        let cite = |id| {
            let Place { line, text } = self.place(id);
            format!("line {line}: {text}")
        };
        let reason = match self.source[&write].kind {
            StmtKind::Trim { .. } => "the last TRIM is the one that counts",
            _ if write == other => "two iterations may write one element",
            _ => "one iteration may write what another uses",
        };
        let cited = [Some(write), (other != write).then_some(other)].into_iter().flatten();
        [format!("in order: {reason}")].into_iter().chain(cited.map(|id| format!("  {}", cite(id)))).collect()
    }

    /// `split` is the enclosing threaded loop, if this one's iterations are shared out along with its own.
    fn independent(&self, stmt: &Stmt, plan: &LoopPlan, around: Around, split: Option<StmtId>) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some((outer, _)) = around.lanes {
            notes.push(format!("in order within each lane: line {} has the vector lanes", self.line(outer)));
        } else {
            notes.push(match (split, around.threaded) {
                _ if plan.threading.is_some() => "threaded".into(),
                (Some(outer), _) => format!("threaded together with line {}", self.line(outer)),
                (None, Some(outer)) => format!("on one thread: line {} is threaded", self.line(outer)),
                _ => "not threaded: it is short, so loops inside it are".into(),
            });
            if plan.threading.is_some() && !plan.shared.is_empty() {
                let names: Vec<_> = plan.shared.iter().map(|&(buf, _)| format!("`{}`", self.code[buf].name)).collect();
                notes.push(format!("each thread folds into its own copy of {}", names.join(", ")));
            }
            let mut lanes_inside = false;
            stmt.walk(&mut |inner| lanes_inside |= self.plan.find_loop(inner.id).is_some_and(|p| p.lanes.is_some()));
            if plan.lanes.is_some() {
                notes[0].insert_str(0, "vector lanes, ");
                notes.extend(self.widths.get(&stmt.id).map(|&width| describe_width(width, plan)));
            } else if !lanes_inside {
                notes.push(match plan.trips {
                    Some(trips @ ..4) => format!("no vector lanes: it has only {trips} iteration(s)"),
                    _ => {
                        "no vector lanes: its accesses are too scattered, or its inner loops too uneven, to gain".into()
                    }
                });
            }
        }
        notes.extend(plan.assumed.then(|| "independent if a test at launch passes, else in order".into()));
        notes
    }
}

fn describe_width(Width { bits, lanes, narrow }: Width, plan: &LoopPlan) -> String {
    let reason = match plan.trips {
        _ if !narrow => String::new(),
        Some(trips) if trips < 2 * u64::from(lanes) => format!(": the loop has only {trips}"),
        _ => ": the most for a loop with a local or a float sum".into(),
    };
    format!("{bits}-bit vectors, {lanes} iterations at a time{reason}")
}

fn branch(id: StmtId, around: Around) -> (Facts, Vec<String>) {
    let masked = around.masks(id);
    let note = match around.lanes {
        _ if masked => "masked: lanes may take different sides",
        Some(_) => "a branch: all lanes take one side",
        None => "a branch",
    };
    (Facts::If { masked }, vec![note.into()])
}
