//! Cuts a loop in two: between two of its statements, or between a recurrence and the work that feeds it.
//!
//! ```text
//! LOOP i, n                  LOOP start, 0, n, 256
//!   v = exp(x[i])       =>     LOOP.PAR t, count:  block[t] = exp(x[start+t])
//!   s = s + v                  LOOP t, count:      s = s + block[t]
//! ```

use super::{Rewrite, rewrite};
use crate::context::{Context, Legal, Site, declares_nothing, require};
use crate::cost::code_cost;
use crate::edit::{expr, expr_of};
use crate::registers::any;
use lanevm_isa::analysis::{Condition, Touch};
use lanevm_isa::{Loop, Reg, SizeOp, Stmt, StmtKind, Type, walk};
use rustc_hash::{FxHashMap, FxHashSet};

/// The iterations in a block. A few blocks of this length fit the first-level cache.
const BLOCK: i64 = 256;

pub(super) fn split<'a>(cx: &mut Context<'a>, site: Site<'a>, position: usize) -> Legal<Rewrite> {
    require((1..site.body().len()).contains(&position), "it has no such statement")?;
    let (front, back) = site.body().split_at(position);
    let declared = front[0].first_new..back[0].first_new;
    let crosses = |stmt: &Stmt| stmt.reads().chain(stmt.written()).any(|reg| declared.contains(&reg));
    require(!any(back, crosses), "a register lives across the cut")?;
    cx.can_reorder(site)?;
    cx.ordered(site, [back, front], None)?;
    rewrite(move |editor, mut looped| {
        let back =
            Loop { body: looped.body.split_off(position), lo: looped.lo.clone(), hi: looped.hi.clone(), ..looped };
        let second = editor.copy_loop(&editor.renaming(), &back, [back.lo.clone(), back.hi.clone()]);
        vec![editor.stmt(StmtKind::Loop(looped)), second]
    })
}

/// Which of the two loops a statement goes to.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    /// A subscript or a plain load, which is cheaper to repeat than to pass on.
    Both,
    Parallel,
    Serial,
}

struct Partition {
    /// By statement of the body.
    sides: Vec<Side>,
    /// By statement of the body: the registers that the parallel loop must pass on for it.
    passed: Vec<Vec<Reg>>,
}

/// Whether `load` gives the same if it runs before the writes of earlier iterations, and before those of its own.
fn can_run_early(cx: &mut Context, site: Site, load: Touch) -> bool {
    let root = cx.root(load.access);
    let writes: Vec<Touch> =
        site.accesses().into_iter().filter(|own| own.writes && cx.root(own.access) == root).collect();
    writes.into_iter().all(|write| {
        let mut dependence = cx.dependence(site.id());
        let at_once = match site.body().iter().any(|stmt| stmt.id == load.id) {
            true if load.id < write.id => Condition::True,
            true => dependence.apart_at_once(write, load),
            false => Condition::False,
        };
        let conditions = [dependence.apart(write, load), at_once];
        conditions.into_iter().all(|apart| cx.assume(apart))
    })
}

fn partition(cx: &mut Context, site: Site) -> Partition {
    // Where each register's present value is computed, and those values of the parallel loop that have been passed on.
    let (mut homes, mut arrived) = (FxHashMap::from_iter([(site.looped.index, Side::Both)]), FxHashSet::default());
    let mut partition = Partition { sides: Vec::new(), passed: Vec::new() };
    for stmt in site.body() {
        let (block, mut read, mut written) = (std::slice::from_ref(stmt), Vec::new(), Vec::new());
        walk(block, &mut |inner| {
            read.extend(inner.reads());
            written.extend(inner.written());
        });
        let is_simple = matches!(stmt.kind, StmtKind::Compute { .. } | StmtKind::Load { .. });
        read.extend(written.iter().filter(|_| !is_simple));
        read.retain(|&reg| reg < stmt.first_new);
        let home =
            |reg: &Reg| homes.get(reg).copied().unwrap_or(if site.is_fixed(*reg) { Side::Both } else { Side::Serial });
        let before = cx.conditions.len();
        let is_free = read.iter().all(|reg| home(reg) != Side::Serial)
            && written.iter().all(|&reg| reg >= site.stmt.first_new)
            && !any(block, |inner| Touch::of(inner).is_some_and(|own| own.writes || !can_run_early(cx, site, own)))
            && cx.cannot_fail(block).is_ok();
        if !is_free {
            cx.conditions.truncate(before);
        }
        let is_cheap = match stmt.kind {
            StmtKind::Compute { op, dst, .. } => cx.code[dst].ty == Type::I64 && lanevm_target::cost(op) <= 1,
            _ => is_simple,
        };
        let side = match is_free {
            true if is_cheap && read.iter().all(|reg| home(reg) == Side::Both) => Side::Both,
            true => Side::Parallel,
            false => Side::Serial,
        };
        read.retain(|reg| side == Side::Serial && home(reg) == Side::Parallel && arrived.insert(*reg));
        for reg in written {
            homes.insert(reg, side);
            arrived.remove(&reg);
        }
        partition.sides.push(side);
        partition.passed.push(read);
    }
    partition
}

/// The cost of an iteration that would move to the parallel loop, less that of passing its results on.
pub(crate) fn parallel_share(cx: &mut Context, site: Site) -> f32 {
    let Partition { sides, passed } = partition(cx, site);
    let moved = site.body().chunks(1).zip(sides).filter(|(_, side)| *side == Side::Parallel);
    moved.map(|(stmt, _)| code_cost(cx.code, stmt)).sum::<f32>() - 2.0 * passed.concat().len() as f32
}

pub(super) fn distribute<'a>(cx: &mut Context<'a>, site: Site<'a>) -> Legal<Rewrite> {
    require(site.looped.step == 1, "it does not count by 1")?;
    cx.has_plain_bounds(site)?;
    cx.has_no_ordered_fold(site.stmt)?;
    declares_nothing(site.body())?;
    let Partition { sides, passed } = partition(cx, site);
    require(passed.iter().any(|regs| !regs.is_empty()), "none of its work is free of the recurrence")?;
    rewrite(move |editor, looped| {
        let (start, mut body) = (editor.index("start"), Vec::new());
        let count = expr(SizeOp::Min, expr(SizeOp::Sub, expr_of(&looped.hi), start), BLOCK);
        let count = editor.bound(&mut body, "count", count);
        let [mut front, mut back] = [(); 2].map(|()| {
            let (within, mut body) = (editor.index("within"), Vec::new());
            let index = editor.index_as(&mut body, looped.index, expr(SizeOp::Add, start, within));
            (within, body, editor.renaming().with(looped.index, index))
        });
        for ((stmt, side), passed) in looped.body.chunks(1).zip(sides).zip(passed) {
            for reg in passed {
                let block = editor.local(&mut body, "block", editor.code[reg].ty, vec![BLOCK.into()]);
                let [given, taken] = [&mut front, &mut back].map(|side| editor.renamed(&mut side.2, reg));
                front.1.push(editor.store(block, vec![front.0.into()], given));
                back.1.push(editor.load(taken, block, vec![back.0.into()]));
            }
            for (own, other) in [(&mut front, Side::Serial), (&mut back, Side::Parallel)] {
                own.1.extend(if side == other { Vec::new() } else { editor.copy(&mut own.2, stmt) });
            }
        }
        body.push(editor.looped(true, front.0, [0.into(), count.clone()], front.1));
        body.push(editor.looped(false, back.0, [0.into(), count], back.1));
        vec![editor.stmt(StmtKind::Loop(Loop { parallel: false, index: start, step: BLOCK, body, ..looped }))]
    })
}
