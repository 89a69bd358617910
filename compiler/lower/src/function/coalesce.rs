//! Merges registers that a `MOV` joins, where their values are never needed at once, and drops that `MOV`.

use super::DECLARATION;
use fixedbitset::FixedBitSet;
use lanevm_isa::{Draft, Op, Operand, Reg, RegisterKind, Stmt, StmtKind, walk};
use rustc_hash::{FxHashMap, FxHashSet};

/// With more candidates, their table of conflicts would be too large, and the moves stay.
const MAX_CANDIDATES: usize = 8192;

/// The two registers of a `MOV`.
fn moved(stmt: &Stmt) -> Option<[Reg; 2]> {
    match &stmt.kind {
        StmtKind::Compute { op: Op::Mov, dst, sources } if let [Operand::Reg(source)] = sources[..] => {
            Some([*dst, source])
        }
        _ => None,
    }
}

struct Conflicts {
    /// The candidates are numbered in the order of their declarations.
    numbers: FxHashMap<Reg, usize>,
    /// For each, those that are live where it is written, and the other way round.
    with: Vec<FixedBitSet>,
    /// For each open loop: what is live after it, and at its head.
    exits: Vec<[FixedBitSet; 2]>,
}

impl Conflicts {
    /// What is live before `block`. One pass finds that; only a pass that `records` walks a loop's body again.
    fn live_before(&mut self, block: &[Stmt], mut live: FixedBitSet, records: bool) -> FixedBitSet {
        for stmt in block.iter().rev() {
            let is_sure = matches!(stmt.operands(), [Operand::Literal(truth)] if truth.bits() != 0);
            match &stmt.kind {
                StmtKind::If { then, otherwise, .. } => {
                    let other = self.live_before(otherwise, live.clone(), records);
                    live = self.live_before(then, live, records);
                    live.union_with(&other);
                }
                StmtKind::Loop(lanevm_isa::Loop { body, .. }) | StmtKind::While { body, .. } => {
                    let mut head = if is_sure { FixedBitSet::with_capacity(live.len()) } else { live.clone() };
                    head.extend(stmt.operands().iter().filter_map(|own| {
                        if let Operand::Reg(reg) = own { self.numbers.get(reg).copied() } else { None }
                    }));
                    self.exits.push([live, head.clone()]);
                    head.union_with(&self.live_before(body, head.clone(), false));
                    if let (Some(exits), true) = (self.exits.last_mut(), records) {
                        exits[1].clone_from(&head);
                        self.live_before(body, head.clone(), true);
                    }
                    self.exits.pop();
                    live = head;
                }
                StmtKind::Break { loops, .. } | StmtKind::Continue { loops, .. } => {
                    if is_sure {
                        live.clear();
                    }
                    live.union_with(
                        &self.exits[self.exits.len() - usize::from(*loops)]
                            [usize::from(matches!(stmt.kind, StmtKind::Continue { .. }))],
                    );
                }
                _ => {}
            }
            if let Some(&written) = stmt.written().and_then(|reg| self.numbers.get(&reg)) {
                let equal = moved(stmt).and_then(|[_, source]| self.numbers.get(&source).copied());
                for other in live
                    .ones()
                    .filter(|&other| records && stmt.id != DECLARATION && other != written && Some(other) != equal)
                {
                    self.with[written].insert(other);
                    self.with[other].insert(written);
                }
                live.set(written, matches!(stmt.kind, StmtKind::Reduce { .. }));
            }
            live.extend(stmt.named_reads().filter_map(|reg| self.numbers.get(&reg).copied()));
        }
        live
    }
}

/// Each `MOV` of `block` between two registers that `is_free` takes, with its depth.
fn moves(block: &[Stmt], depth: usize, is_free: &impl Fn(Reg) -> bool, found: &mut Vec<(usize, [Reg; 2])>) {
    for stmt in block {
        found.extend(moved(stmt).filter(|pair| pair.iter().copied().all(is_free)).map(|pair| (depth, pair)));
        stmt.blocks().for_each(|inner| moves(inner, depth + 1, is_free, found));
    }
}

pub(super) fn coalesce(draft: &mut Draft) {
    let (mut sizes, mut pairs, mut candidates) = (FxHashSet::default(), Vec::new(), Vec::new());
    walk(&draft.body, &mut |stmt| {
        if let StmtKind::Declare(buf) = stmt.kind {
            sizes.extend(draft.computed_sizes(buf))
        }
    });
    moves(&draft.body, 0, &|reg| draft[reg].kind == RegisterKind::Variable && !sizes.contains(&reg), &mut pairs);
    let mut unseen: FxHashSet<Reg> = pairs.iter().flat_map(|own| own.1).collect();
    walk(&draft.body, &mut |stmt| candidates.extend(stmt.written().filter(|reg| unseen.remove(reg))));
    if candidates.len() > MAX_CANDIDATES {
        return;
    }
    let (none, numbers) = (FixedBitSet::with_capacity(candidates.len()), candidates.iter().copied().zip(0..).collect());
    let mut conflicts = Conflicts { numbers, with: vec![none.clone(); candidates.len()], exits: Vec::new() };
    conflicts.live_before(&draft.body, none, true);

    // Both registers of a move are in scope there, so the one that was declared first is in scope wherever the other is.
    let Conflicts { numbers, mut with, .. } = conflicts;
    let mut leaders: Vec<usize> = (0..candidates.len()).collect();
    // A pair that several moves join goes first, so that a value that only one branch assigns needs no move in the other.
    let (mut counts, unordered) = (FxHashMap::<_, usize>::default(), |[a, b]: [Reg; 2]| (a.min(b), a.max(b)));
    pairs.iter().for_each(|own| *counts.entry(unordered(own.1)).or_default() += 1);
    pairs.sort_by_key(|&(depth, pair)| std::cmp::Reverse((counts[&unordered(pair)], depth)));
    for (_, pair) in pairs {
        let [one, other] = pair.map(|reg| leaders[numbers[&reg]]);
        let (first, second) = (one.min(other), one.max(other));
        if first != second && !with[first].ones().any(|rival| leaders[rival] == second) {
            leaders.iter_mut().filter(|leader| **leader == second).for_each(|leader| *leader = first);
            let rivals = std::mem::take(&mut with[second]);
            with[first].union_with(&rivals);
            if draft[candidates[first]].name == "t" {
                draft.registers[candidates[first].0 as usize].name = draft[candidates[second]].name.clone();
            }
        }
    }
    rename(&mut draft.body, &|reg| numbers.get(&reg).map_or(reg, |&number| candidates[leaders[number]]));
}

fn rename(block: &mut Vec<Stmt>, leader: &impl Fn(Reg) -> Reg) {
    block.retain_mut(|stmt| {
        let is_declared_earlier = stmt.id == DECLARATION && stmt.written().is_some_and(|reg| leader(reg) != reg);
        stmt.map_names(&mut |reg| leader(reg), &mut |buf| buf);
        stmt.blocks_mut().for_each(|inner| rename(inner, leader));
        !is_declared_earlier && moved(stmt).is_none_or(|[dst, source]| dst != source)
    });
}
