//! Loop fusion: arranges the stages in one tree of loops.
//!
//! Two stages may share a loop if each iteration of the reader needs only what the same iteration of the writer makes.
//! Stages are placed from the last to the first, each as late as its readers allow, so values live briefly. But none
//! passes a product, except to join a reader: the operands of a layer's gradient would else wait for the whole pass.

use crate::stage::{Kind, Stage, StageId, Walk};
use lanevm_graph::Formula;
use lanevm_isa::stop::{self, Stopped};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeSet;

/// The most stages that share a loop. Each keeps a pointer or an accumulator alive throughout, and register allocation
/// takes time in proportion to those times the loop's length.
const MAX_SHARERS: usize = 64;

/// A loop, or the work of the stages that have no loop left to share.
pub(crate) struct Group {
    /// Every stage inside, at any depth, in order.
    pub stages: Vec<StageId>,
    /// The trip count, if this is a loop.
    pub length: Option<Formula>,
    /// The loop's body.
    pub body: Vec<Group>,
}

pub(crate) struct Schedule {
    pub body: Vec<Group>,
    /// For each stage, the position of its group at each depth, counted from the end of the block.
    paths: Vec<SmallVec<[u32; 4]>>,
}

impl Schedule {
    pub fn new(stages: &[Stage]) -> Result<Schedule, Stopped> {
        let mut schedule = Schedule { body: Vec::new(), paths: vec![SmallVec::new(); stages.len()] };
        // What needs no loop, even indirectly, goes first: checks on sizes fail before any work is done.
        let mut early = vec![false; stages.len()];
        for (id, stage) in stages.iter().enumerate() {
            early[id] = !stage.has_loops() && stage.earlier().all(|&(source, _)| early[source]);
        }
        let (prologue, rest): (Vec<StageId>, Vec<StageId>) = (0..stages.len()).partition(|&id| early[id]);
        prologue.iter().for_each(|&id| schedule.paths[id].push(u32::MAX));
        let rest = schedule.arrange(stages, &rest, 0)?;
        schedule.body = [Group { stages: prologue, length: None, body: Vec::new() }].into_iter().chain(rest).collect();
        Ok(schedule)
    }

    /// The number of loops that hold both stages.
    pub fn shared_loops(&self, a: StageId, b: StageId) -> usize {
        let loops = &self.paths[a][..self.paths[a].len() - 1];
        loops.iter().zip(&self.paths[b]).take_while(|(a, b)| a == b).count()
    }

    /// Whether `a` stands before `b` in the program's text.
    pub fn precedes(&self, a: StageId, b: StageId) -> bool {
        self.paths[b].cmp(&self.paths[a]).then(a.cmp(&b)).is_lt()
    }

    /// The block of `members`, which share `depth` loops.
    fn arrange(&mut self, stages: &[Stage], members: &[StageId], depth: usize) -> Result<Vec<Group>, Stopped> {
        // The groups run from the end of the block to its start until they are turned round below.
        let mut groups: Vec<Group> = Vec::new();
        let mut by_walk: FxHashMap<Option<&Formula>, [BTreeSet<usize>; 3]> = FxHashMap::default();
        // For each stage, the last group that it may join, and whether a reader is there.
        let mut latest: FxHashMap<StageId, (usize, bool)> = FxHashMap::default();
        let mut product = 0;
        for &id in members.iter().rev() {
            stop::check()?;
            let own = stages[id].loops.get(depth);
            let (length, walk) = (own.map(|own| &own.length), own.map_or(Walk::Any, |own| own.walk));
            let (candidates, (from, reader)) =
                (by_walk.entry(length).or_default(), latest.remove(&id).unwrap_or_default());
            let suitable = [Walk::Any, Walk::Rows, Walk::Columns]
                .into_iter()
                .filter(|&other| other == walk || other == Walk::Any || walk == Walk::Any);
            let first = |from| {
                suitable.clone().filter_map(|other| candidates[other as usize].range(from..).next().copied()).min()
            };
            let found = first(from).filter(|&found| reader && found == from).or_else(|| first(from.max(product)));
            let position = found.unwrap_or(groups.len());
            if depth == 0 && matches!(stages[id].kind, Kind::Blocked(_) | Kind::Recurrence | Kind::Call) {
                product = product.max(position);
            }
            if found.is_none() {
                groups.push(Group { stages: Vec::new(), length: length.cloned(), body: Vec::new() });
            }
            if found.is_none() || walk != Walk::Any {
                candidates[Walk::Any as usize].remove(&position);
                candidates[walk as usize].insert(position);
            }
            groups[position].stages.push(id);
            if own.is_some() && groups[position].stages.len() == MAX_SHARERS {
                candidates.iter_mut().for_each(|open| _ = open.remove(&position));
            }
            self.paths[id].push(position as u32);

            for &(source, ref place) in stages[id].earlier() {
                let straight = own.is_none() && stages[source].loops.len() == depth;
                let apart = !straight && !stages[source].follows(depth, place);
                let bound = latest.entry(source).or_default();
                *bound = (position + usize::from(apart), !apart).max(*bound);
            }
        }
        groups.reverse();
        for group in &mut groups {
            group.stages.reverse();
            if group.length.is_some() {
                group.body = self.arrange(stages, &group.stages, depth + 1)?;
            }
        }
        Ok(groups)
    }
}
