//! The steps. Each has a function that tests its legality and, if it is legal, gives the rewrite.

mod arg_reduce;
mod collapse;
mod distribute;
mod extremum;
mod fuse;
mod induction;
mod interchange;
mod jam;
mod keep;
mod parallelise;
mod peel;
mod pretest;
mod reverse;
mod specialise;
mod tile;
mod version;

pub(crate) use arg_reduce::is_arg_reduction;
pub(crate) use collapse::is_collapsible;
pub(crate) use distribute::parallel_share;
pub(crate) use extremum::extrema;
pub(crate) use induction::has_inductions;
pub(crate) use keep::{has_carried_element, has_kept_element};
pub(crate) use peel::interior;
pub(crate) use pretest::{checks, is_pretest};
pub(crate) use reverse::descends;
pub(crate) use specialise::{MAX_SHORT, short_sizes, substitute};
pub(crate) use tile::panel_loads;
pub(crate) use version::is_independent_at_entry;

use crate::context::{Context, Legal, Site};
use crate::edit::Editor;
use crate::step::{Change, Refusal};
use lanevm_isa::{Loop, Stmt};

/// Gives the statements that take the place of a loop.
pub(crate) type Rewrite = Box<dyn FnOnce(&mut Editor, Loop) -> Vec<Stmt>>;

fn rewrite(apply: impl FnOnce(&mut Editor, Loop) -> Vec<Stmt> + 'static) -> Legal<Rewrite> {
    Ok(Box::new(apply))
}

pub(crate) fn attempt<'a>(cx: &mut Context<'a>, site: Site<'a>, change: Change) -> Legal<Rewrite> {
    match change {
        Change::Parallelise => parallelise::parallelise(cx, site),
        Change::Collapse => collapse::collapse(cx, site),
        _ if !cfg!(feature = "restructure") => Err(Refusal::Form("this build does not have the step")),
        Change::Specialise => specialise::specialise(cx, site),
        Change::Induction => induction::substitute(cx, site),
        Change::Version => version::version(cx, site),
        Change::KeepInRegister => keep::keep(cx, site),
        Change::CarryInRegister => keep::carry(cx, site),
        Change::ArgReduce => arg_reduce::arg_reduce(cx, site),
        Change::Extremum => extremum::extremum(cx, site),
        Change::Pretest => pretest::pretest(cx, site),
        Change::Reverse => reverse::reverse(cx, site),
        Change::Peel => peel::peel(cx, site),
        Change::Interchange => interchange::interchange(cx, site),
        Change::Tile => tile::tile(cx, site),
        Change::UnrollAndJam { factor, skew: 0 } => jam::jam(cx, site, factor.into()),
        Change::UnrollAndJam { factor, skew } => jam::skew(cx, site, factor.into(), skew.into()),
        Change::Unroll => jam::unroll(cx, site),
        Change::Split(position) => distribute::split(cx, site, position),
        Change::Distribute => distribute::distribute(cx, site),
        Change::Fuse => fuse::fuse(cx, site),
    }
}

/// Changes of every kind, for a loop with this many statements in its body.
pub(crate) fn all(statements: usize) -> Vec<Change> {
    use Change::*;
    let plain = [Specialise, Induction, Parallelise, Version, KeepInRegister, CarryInRegister, ArgReduce, Collapse];
    let jams = [(2, 0), (3, 0), (2, 1), (3, 1), (2, 2)].map(|(factor, skew)| UnrollAndJam { factor, skew });
    let nests = [Extremum, Pretest, Reverse, Peel, Interchange, Tile, Unroll, Distribute, Fuse];
    plain.into_iter().chain(jams).chain(nests).chain((1..statements).map(Split)).collect()
}

/// Whether one round may take this step on a loop and on the loops inside it.
pub(crate) fn composes(change: Change) -> bool {
    matches!(change, Change::Specialise | Change::Parallelise | Change::Collapse)
}

/// Whether it stays as plain as before that the loops write all of a buffer.
pub(crate) fn keeps_loops_whole(change: Change) -> bool {
    matches!(change, Change::Specialise | Change::Parallelise | Change::Interchange)
}
