//! Applies steps to a program, in rounds. A round analyses the program once, however many loops it rewrites.

use crate::context::{Context, Facts, Site};
use crate::edit::Editor;
use crate::normalise::normalise;
use crate::numbering::{renumber, sink_declarations, with_views_declared};
use crate::plan::{self, LaunchTest};
use crate::policy::MAX_RESTRUCTURED;
use crate::repeats::{SetAside, set_aside};
use crate::step::{Change, Decision, Refusal, Step};
use crate::steps::{self, Rewrite};
use lanevm_isa::analysis::{Condition, Launch};
use lanevm_isa::{Buf, Draft, MAX_NESTING, Program, Stmt, StmtId, StmtKind, walk};
use lanevm_target::Target;
use rustc_hash::{FxHashMap, FxHashSet};

/// A program that is being scheduled.
pub struct Scheduler {
    pub(crate) code: Draft,
    pub(crate) target: Target,
    pub(crate) launch: Launch,
    /// Of `code`, once they have been asked for.
    pub(crate) facts: Option<Facts>,
    /// By statement: the one of the source that it comes from. Empty before the first step.
    pub(crate) origins: Vec<StmtId>,
    /// The number of buffers in the source.
    pub(crate) source_buffers: usize,
    /// The buffers that the source writes in full before it reads them, which may be harder to prove once loops are cut.
    pub(crate) covered: Option<FxHashSet<Buf>>,
    /// What the steps so far rest on.
    pub(crate) tests: Vec<LaunchTest>,
    /// Those of the tests that keep indices in range. The accesses by those indices may rest on them too.
    pub(crate) tested: Vec<Condition>,
    /// Whether the source needed [normalising](normalise).
    pub(crate) is_normalised: bool,
    pub(crate) decisions: Vec<Decision>,
    /// Each pair of the source's loops that have become one, innermost pairs first.
    pub(crate) collapsed: Vec<(StmtId, StmtId)>,
    /// The nests of the source that `code` lacks, since they repeat others.
    pub(crate) set_aside: SetAside,
}

/// Names the changes to try on a loop, in order, until one is legal.
pub(crate) type Chooser<'c> = dyn for<'a> FnMut(&mut Context<'a>, Site<'a>) -> Vec<Change> + 'c;

/// Says whether to look at a loop, or at any inside it.
pub(crate) type Filter<'c> = dyn Fn(&Stmt) -> bool + 'c;

impl Scheduler {
    /// Starts on `program` in its normal form, with no step taken.
    pub fn new(program: &Program, target: &Target, launch: Launch) -> Scheduler {
        Scheduler::start((Draft::clone(program), Vec::new()), program, target, launch)
    }

    /// The same without the program's [repeats](crate::Repeat), if it is large and has any.
    pub(crate) fn without_repeats(program: &Program, target: &Target, launch: &Launch) -> Option<Scheduler> {
        let (mut code, set_aside) = set_aside(program)?;
        let origins = renumber(&mut code);
        Some(Scheduler { set_aside, ..Scheduler::start((code, origins), program, target, launch.clone()) })
    }

    fn start(
        (mut code, origins): (Draft, Vec<StmtId>),
        source: &Program,
        target: &Target,
        launch: Launch,
    ) -> Scheduler {
        let is_normalised = normalise(&mut code);
        sink_declarations(&mut code);
        let (source_buffers, (tests, decisions, collapsed, set_aside)) = (source.buffers.len(), Default::default());
        let mut scheduler = Scheduler {
            code,
            target: *target,
            launch,
            facts: None,
            origins,
            source_buffers,
            covered: None,
            tests,
            tested: Vec::new(),
            is_normalised,
            decisions,
            collapsed,
            set_aside,
        };
        if is_normalised {
            scheduler.renumber();
        }
        scheduler
    }

    /// Every step that could be tried now, legal or not.
    pub fn candidates(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        walk(&self.code.body, &mut |stmt| {
            let changes = stmt.as_loop().map(|looped| steps::all(looped.body.len())).unwrap_or_default();
            steps.extend(changes.into_iter().map(|change| Step { at: stmt.id, change }));
        });
        steps
    }

    /// Takes one step.
    ///
    /// # Errors
    /// If it is not legal. Nothing has then changed.
    pub fn apply(&mut self, step: Step) -> Result<(), Refusal> {
        let earlier = std::mem::take(&mut self.decisions);
        self.round(&|_| true, &mut |_, site| Vec::from_iter((site.id() == step.at).then_some(step.change)));
        let decision = std::mem::replace(&mut self.decisions, earlier).pop();
        let decision = decision.ok_or(Refusal::Form("there is no such loop"))?;
        self.decisions.push(decision.clone());
        decision.refusal.map_or(Ok(()), Err)
    }

    /// Makes sure that there are `facts`.
    pub(crate) fn analyse(&mut self) {
        if self.facts.is_none() {
            self.facts.insert(Facts::new(&self.code, &self.launch)).symbols.note_tested(&self.tested);
        }
    }

    /// Takes the steps that `choose` names and that are legal. Returns whether there were any.
    pub(crate) fn round(&mut self, filter: &Filter, choose: &mut Chooser) -> bool {
        self.analyse();
        let (code, target, launch) = (&self.code, &self.target, &self.launch);
        let facts = self.facts.as_mut().expect("it has been analysed");
        let cx = Context { code, target, launch, facts, conditions: Vec::new() };
        let mut search = Search { cx, filter, choose, rewrites: FxHashMap::default(), decisions: Vec::new() };
        search.block(&code.body, None);
        let Search { cx: Context { conditions, .. }, mut rewrites, decisions, .. } = search;
        let cuts_loops = decisions.iter().any(|own| own.refusal.is_none() && !steps::keeps_loops_whole(own.change))
            && self.set_aside.is_empty()
            && self.code.size() <= MAX_RESTRUCTURED;
        decisions.into_iter().for_each(|decision| self.record(decision));
        let Some(Facts { mut symbols, .. }) = self.facts.take_if(|_| !rewrites.is_empty()) else { return false };
        if cuts_loops && self.covered.is_none() {
            self.covered = Some(plan::covered(&self.code, &symbols));
        }
        symbols.assumptions.extend(conditions);
        self.tests.extend(LaunchTest::of_assumptions(&mut symbols));

        let mut body = std::mem::take(&mut self.code.body);
        let mut editor = Editor::new(&mut self.code);
        rewrite(&mut editor, &mut body, &mut rewrites);
        editor.code.body = body;
        if !editor.fixed.is_empty() {
            steps::substitute(editor.code, &editor.fixed);
        }
        let collapsed = editor.collapsed;
        let collapsed: Vec<_> = collapsed.into_iter().map(|pair| (self.origin(pair.0), self.origin(pair.1))).collect();
        self.collapsed.extend(collapsed);
        self.renumber();
        true
    }

    /// Ends a rewrite.
    pub(crate) fn renumber(&mut self) {
        sink_declarations(&mut self.code);
        self.origins = renumber(&mut self.code).into_iter().map(|id| self.origin(id)).collect();
        // Rewrites add blocks, so the result may nest deeper than a source can.
        if cfg!(debug_assertions)
            && depth(&self.code.body) <= MAX_NESTING
            && let Err(error) = with_views_declared(self.code.clone()).verify()
        {
            panic!("line {}: {error}, after {:?}", error.line, self.decisions);
        }
    }

    pub(crate) fn origin(&self, id: StmtId) -> StmtId {
        self.origins.get(id.0 as usize).copied().unwrap_or(id)
    }

    /// A later round may ask again for what was refused, or get it after all.
    fn record(&mut self, decision: Decision) {
        let decision = Decision { at: self.origin(decision.at), ..decision };
        if self.decisions.len() < MAX_COMPARED {
            let is_alike = |own: &Decision| own.at == decision.at && own.change.name() == decision.change.name();
            self.decisions.retain(|own| !is_alike(own) || own.refusal.is_none());
            if decision.refusal.is_some() && self.decisions.iter().any(is_alike) {
                return;
            }
        }
        self.decisions.push(decision);
    }
}

fn depth(block: &[Stmt]) -> usize {
    block.iter().flat_map(Stmt::blocks).map(|inner| 1 + depth(inner)).max().unwrap_or(0)
}

/// Past this many decisions, repeated ones are not looked for.
const MAX_COMPARED: usize = 256;

struct Search<'a, 's> {
    cx: Context<'a>,
    filter: &'s Filter<'s>,
    choose: &'s mut Chooser<'s>,
    rewrites: FxHashMap<StmtId, (Change, Rewrite)>,
    decisions: Vec<Decision>,
}

impl<'a> Search<'a, '_> {
    fn block(&mut self, block: &'a [Stmt], top: Option<&'a Stmt>) {
        let mut rest = block;
        while let Some((stmt, after)) = rest.split_first()
            && lanevm_isa::stop::check().is_ok()
        {
            rest = after;
            let top = top.unwrap_or(stmt);
            let taken = match stmt.as_loop() {
                Some(_) if !(self.filter)(stmt) => continue,
                Some(looped) => self.visit(Site { stmt, looped, next: after.first(), top }),
                None => None,
            };
            match taken {
                Some(Change::Fuse) => rest = &after[1..],
                Some(change) if !steps::composes(change) => {}
                _ => {
                    let count = if steps::is_pretest(self.cx.code, stmt) { 1 } else { usize::MAX };
                    stmt.blocks().take(count).for_each(|inner| self.block(inner, Some(top)));
                }
            }
        }
    }

    fn visit(&mut self, site: Site<'a>) -> Option<Change> {
        let kept = self.cx.conditions.len();
        (self.choose)(&mut self.cx, site)
            .into_iter()
            .find(|&change| {
                self.cx.conditions.truncate(kept);
                let outcome = steps::attempt(&mut self.cx, site, change);
                let refusal = outcome.map(|rewrite| self.rewrites.insert(site.id(), (change, rewrite))).err();
                self.decisions.push(Decision { at: site.id(), change, refusal: refusal.clone() });
                refusal.is_none()
            })
            .or_else(|| {
                self.cx.conditions.truncate(kept);
                None
            })
    }
}

/// Applies the rewrites, innermost first.
fn rewrite(editor: &mut Editor, block: &mut Vec<Stmt>, rewrites: &mut FxHashMap<StmtId, (Change, Rewrite)>) {
    if block.iter().all(|stmt| !rewrites.contains_key(&stmt.id)) {
        return block.iter_mut().flat_map(Stmt::blocks_mut).for_each(|inner| rewrite(editor, inner, rewrites));
    }
    let mut rest = std::mem::replace(block, Vec::with_capacity(block.len())).into_iter();
    while let Some(mut stmt) = rest.next() {
        stmt.blocks_mut().for_each(|inner| rewrite(editor, inner, rewrites));
        match (rewrites.remove(&stmt.id), stmt) {
            (Some((change, rewrite)), Stmt { id, first_new, line, kind: StmtKind::Loop(looped), .. }) => {
                (editor.id, editor.line, editor.first_new) = (id, line, first_new);
                block.extend(rewrite(editor, looped));
                if change == Change::Fuse {
                    rest.next();
                }
            }
            (_, stmt) => block.push(stmt),
        }
    }
}
