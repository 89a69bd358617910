//! Writes a plan as statements.

mod access;
mod blocked;
mod body;
mod call;
mod labels;
mod limits;
mod recurrence;
mod search;
mod signature;
mod sizes;
mod sort;
mod tidy;
mod value;

pub(crate) use signature::is_open;

use crate::home::Home;
use crate::nest::Group;
use crate::place::Value;
use crate::stage::{Kind, StageId};
use crate::{NestLabels, Plan};
use lanevm_graph::{Formula, NodeId};
use lanevm_isa::{Buf, BufferKind, Builder, Index, MAX_RANK, Operand, Program, Reg, Size, StmtKind, VerifyError};
use rustc_hash::FxHashMap;
use signature::Signature;
use sizes::Sizes;
use smallvec::SmallVec;
use std::sync::Arc;

const INDEX_NAMES: [&str; MAX_RANK] = ["i", "j", "k", "l", "p", "q", "r", "s"];

pub(crate) fn emit(plan: Plan<'_>, name: &str) -> Result<(Program, NestLabels), VerifyError> {
    let refusal = |message: String| VerifyError { line: 0, message };
    let (mut b, mut sizes) = (Builder::new(name), Sizes::default());
    let signature = Signature::declare(&mut b, &plan, &mut sizes).map_err(refusal)?;
    let mut emitter = Emitter::new(&plan, signature, sizes);
    emitter.block(&mut b, &plan.schedule.body);
    plan.budget.check()?;
    emitter.trim(&mut b);
    let (fault, nests) = (emitter.sizes.fault, std::mem::take(&mut emitter.nests));
    // Freed now, they add neither to the verifier's memory nor to the time that a stop takes.
    drop(emitter);
    drop(plan);
    let program = fault.map_or_else(|| b.finish(), |fault| Err(refusal(fault.into())))?;
    let lines = nests.into_iter().map(|(position, labels)| (program.body[position].line, labels)).collect();
    Ok((program, lines))
}

/// A loop that is being written.
struct OpenLoop {
    /// `None` if it has been merged into the loop before it.
    index: Option<Reg>,
    /// Above every index.
    end: Formula,
}

struct Emitter<'a> {
    plan: &'a Plan<'a>,
    signature: Signature,
    sizes: Sizes,
    /// For each stage, the value or the accumulator of each element.
    values: Vec<SmallVec<[Operand; 1]>>,
    /// What the present run of straight-line code has computed.
    known: FxHashMap<Value, Operand>,
    locals: FxHashMap<StageId, Buf>,
    /// The buffer of each constant array.
    tables: FxHashMap<NodeId, Buf>,
    /// That of each packed one, by the address of its bytes.
    panels: FxHashMap<(usize, lanevm_isa::Type), Buf>,
    /// The buffers of the outcomes of each recurrence and call.
    outcomes: FxHashMap<NodeId, Vec<Buf>>,
    /// The view of each input or outcome that lies in an open buffer.
    sized: FxHashMap<NodeId, Buf>,
    /// The element of a product whose epilogue is being written.
    sum: Option<Reg>,
    open: Vec<OpenLoop>,
    /// By depth.
    views: [access::Views; MAX_RANK + 1],
    /// The labels of the outermost loops, by position in their block.
    nests: Vec<(usize, Vec<Arc<str>>)>,
}

impl Emitter<'_> {
    fn new<'a>(plan: &'a Plan<'a>, signature: Signature, mut sizes: Sizes) -> Emitter<'a> {
        let (known, locals, tables, panels, outcomes, sized, open, views, nests) = Default::default();
        sizes.limits.add(plan);
        let values = vec![SmallVec::new(); plan.stages.len()];
        Emitter {
            plan,
            signature,
            sizes,
            values,
            known,
            locals,
            tables,
            panels,
            outcomes,
            sized,
            sum: None,
            open,
            views,
            nests,
        }
    }

    /// Whether the budget is used up. Nothing more is written then, and the program is thrown away.
    fn has_halted(&self, b: &Builder) -> bool {
        !self.plan.budget.admits(b.draft().registers.len())
    }

    fn block(&mut self, b: &mut Builder, groups: &[Group]) {
        let (plan, depth) = (self.plan, self.open.len());
        for group in groups {
            if self.has_halted(b) {
                return;
            }
            let fixed = group.stages.iter().filter(|&&id| !plan.has_computed_sizes(id));
            fixed.for_each(|&id| self.declare(b, id));
            if group.length.is_none() {
                // These stages share the loads and the arithmetic that they have in common.
                self.known = FxHashMap::default();
                for &id in &group.stages {
                    if self.has_halted(b) {
                        return;
                    }
                    self.nest(b, &[id], |this, b| this.stage(b, id));
                }
                continue;
            }
            let folds = || {
                group
                    .stages
                    .iter()
                    .copied()
                    .filter(|&id| plan.stages[id].fold().is_some() && plan.stages[id].kept == depth)
            };
            folds().for_each(|id| self.begin_fold(b, id));
            let chain = plan.merged_loops(group, depth);
            let trips = Formula::product(chain.iter().filter_map(|group| group.length.as_ref()));
            self.nest(b, &group.stages, |this, b| {
                let fill = |this: &mut Self, b: &mut Builder| {
                    this.open.extend(chain[1..].iter().map(|_| OpenLoop { index: None, end: Formula::default() }));
                    this.block(b, &chain[chain.len() - 1].body);
                };
                match folds().next().is_some() && plan.may_stop(group, depth) {
                    true => this.stopping_loop(b, &folds().collect::<Vec<_>>(), &trips, fill),
                    false => this.looped(b, true, [&Formula::default(), &trips], fill),
                }
                folds().for_each(|id| this.end_fold(b, id));
            });
        }
        self.views[depth].by_shape.clear();
    }

    /// What `write` writes for `stages`, after the sizes from data that it needs and the buffers that have those.
    fn nest(&mut self, b: &mut Builder, stages: &[StageId], write: impl FnOnce(&mut Self, &mut Builder)) {
        let (plan, start) = (self.plan, b.draft().body.len());
        stages.iter().filter(|&&id| plan.has_computed_sizes(id)).for_each(|&id| self.declare(b, id));
        write(self, b);
        if self.open.is_empty() {
            b.draft_mut().body.splice(start..start, self.sizes.hoisted.drain(..));
            self.label(b, start, stages);
        }
    }

    /// Declares the buffer of a stage, if this is the block for it: a local, or the view that sizes an open result.
    fn declare(&mut self, b: &mut Builder, id: StageId) {
        let (plan, node) = (self.plan, &self.plan.graph[self.plan.stages[id].node]);
        match plan.homes[id] {
            Home::Local { depth } if depth == self.open.len() => {
                let shape = self.sizes.extents(b, plan.stored_lengths(id));
                self.locals.insert(id, b.buffer("temp", node.ty, shape, BufferKind::Local));
            }
            Home::Output { result, .. } if b.draft()[self.signature.outputs[result]].kind.is_open() => {
                let shape = node.shape.iter().map(|length| self.sizes.extent(b, length.as_ref())).collect();
                let of = self.signature.outputs[result];
                let (name, kind) =
                    (format!("{}_sized", b.draft()[of].name), BufferKind::View { of, offset: Size::Literal(0) });
                self.signature.outputs[result] = b.buffer(&name, node.ty, shape, kind);
            }
            _ => {}
        }
    }

    /// A loop around what `fill` writes.
    fn looped(
        &mut self,
        b: &mut Builder,
        parallel: bool,
        [start, end]: [&Formula; 2],
        fill: impl FnOnce(&mut Self, &mut Builder),
    ) {
        if self.has_halted(b) {
            return;
        }
        let bounds = [start, end].map(|bound| self.sizes.index(b, bound));
        self.apart(b, |this, b| this.counted(b, parallel, bounds, end, fill));
    }

    /// A loop whose index stays below `end`, among others that are written [`apart`](Self::apart).
    fn counted(
        &mut self,
        b: &mut Builder,
        parallel: bool,
        [lo, hi]: [Index; 2],
        end: &Formula,
        fill: impl FnOnce(&mut Self, &mut Builder),
    ) {
        let (depth, name) =
            (self.open.len(), INDEX_NAMES[self.open.iter().filter(|open| open.index.is_some()).count()]);
        self.known = FxHashMap::default();
        b.for_each(name, parallel, lo, hi, 1, |b, index| {
            self.open.push(OpenLoop { index: Some(index), end: end.clone() });
            fill(self, b);
            self.open.truncate(depth);
        });
    }

    /// The loops that `fill` writes, which share no value with the code around them, after the views that they need.
    fn apart(&mut self, b: &mut Builder, fill: impl FnOnce(&mut Self, &mut Builder)) {
        let outside = std::mem::take(&mut self.known);
        let (statements, ()) = b.block(|b| fill(self, b));
        self.known = outside;
        self.views[self.open.len()].pending.drain(..).chain(statements).for_each(|statement| b.push(statement.kind));
    }

    /// Shortens the results that have room for more elements than their data gives.
    fn trim(&mut self, b: &mut Builder) {
        for (&(_, node), &buf) in self.plan.graph.results.iter().zip(&self.signature.outputs) {
            let length = self.plan.graph[node].shape.first().filter(|dim| dim.as_ref().depends_on_data());
            if let Some(length) = length.filter(|_| b.draft()[buf].kind == BufferKind::Out) {
                // A mask's own count shows that the elements before it have been written.
                let masked =
                    self.plan.stage_of.get(&node).filter(|&&id| matches!(self.plan.stages[id].kind, Kind::Compress));
                let len = match masked.and_then(|&id| self.values[id].first()) {
                    Some(&Operand::Reg(kept)) => kept.into(),
                    _ => self.sizes.index(b, length.as_ref()),
                };
                b.draft_mut().body.append(&mut self.sizes.hoisted);
                b.push(StmtKind::Trim { buf, len });
            }
        }
    }
}

impl Plan<'_> {
    /// The lengths of the axes that a stage's buffer has. A mask stores each element before it knows whether to keep it.
    fn stored_lengths(&self, id: StageId) -> Vec<&Formula> {
        let (stage, mut node) = (&self.stages[id], &self.graph[self.stages[id].node]);
        if matches!(stage.kind, Kind::Compress) && node.shape[0].as_ref().capacity().is_none() {
            node = &self.graph[node.sources[0]];
        }
        self.stored_axes(id).iter().map(|axis| node.shape[axis].as_ref()).collect()
    }

    /// Whether a stage's buffer has to wait for a count.
    fn has_computed_sizes(&self, id: StageId) -> bool {
        let from_data = self.graph[self.stages[id].node].shape.iter().any(|dim| dim.as_ref().depends_on_data());
        from_data
            && match self.homes[id] {
                Home::Output { .. } => self.graph.opens_results || is_open(&self.stored_lengths(id)),
                _ => sizes::capacity(&self.stored_lengths(id)).is_none(),
            }
    }
}
