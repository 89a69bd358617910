//! Schedules each distinct loop nest of a large program once. A model's layers mostly differ only in their buffers.
//!
//! `find` takes the *repeats* out of the program before it is scheduled, and `restore` says afterwards where they run. A
//! repeat is then the scheduled statement of the first such nest, with other buffers.

mod find;
mod form;
mod restore;

pub(crate) use find::set_aside;

use crate::edit::{Editor, walk_mut};
use lanevm_isa::{Buf, Draft, Stmt, StmtId};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// A top-level loop of a plan that runs again at a later place, on other buffers of the same types and shapes.
#[derive(Serialize, Deserialize)]
pub struct Repeat {
    /// The position in the plan's body of the statement that it comes before.
    pub before: usize,
    /// The position of the loop.
    pub of: usize,
    /// The nest of the source that it stands for.
    pub nest: StmtId,
    /// The line of that.
    pub line: u32,
    /// How many statements of the source lie between the start of the first such nest and the start of this one.
    pub distance: u32,
    /// The number of the loop, and the number that it has here. The statements inside it follow both.
    ids: [StmtId; 2],
    /// Sorted. Any other buffer stands for itself.
    buffers: Vec<(Buf, Buf)>,
}

impl Repeat {
    /// What it uses in the place of the loop's `buf`.
    pub fn buffer(&self, buf: Buf) -> Buf {
        self.buffers.binary_search_by_key(&buf, |pair| pair.0).map_or(buf, |found| self.buffers[found].1)
    }

    /// The number that a statement of the loop has here. It is above those of the plan's own statements.
    pub fn statement(&self, id: StmtId) -> StmtId {
        StmtId(self.ids[1].0 + (id.0 - self.ids[0].0))
    }
}

/// The statement of the plan's own that `id` stands for, and how much further on in the source.
pub(crate) fn resolve(repeats: &[Repeat], id: StmtId) -> (StmtId, u32) {
    let Some(Repeat { ids, distance, .. }) = repeats[..repeats.partition_point(|own| own.ids[1] <= id)].last() else {
        return (id, 0);
    };
    (StmtId(ids[0].0 + (id.0 - ids[1].0)), *distance)
}

/// `code` with a copy of the loop in the place of each repeat.
pub(crate) fn written_out(code: &Draft, repeats: &[Repeat]) -> Draft {
    let (mut whole, mut repeats) = (code.clone(), repeats.iter().peekable());
    let mut own = std::mem::take(&mut whole.body).into_iter();
    for position in 0..=code.body.len() {
        while let Some(repeat) = repeats.next_if(|repeat| repeat.before == position) {
            let mut editor = Editor::new(&mut whole);
            editor.move_to(&code.body[repeat.of]);
            let mut copy = editor.copy(&mut editor.renaming(), &code.body[repeat.of..=repeat.of]);
            walk_mut(&mut copy, &mut |stmt| stmt.map_names(&mut |reg| reg, &mut |buf| repeat.buffer(buf)));
            whole.body.append(&mut copy);
        }
        whole.body.extend(own.next());
    }
    whole
}

/// What has been taken out of a program.
#[derive(Default)]
pub(crate) struct SetAside {
    /// In the order of the source.
    nests: Vec<Nest>,
    /// The top-level declarations of locals whose sizes the launch knows. The scheduler drops those that only repeats use.
    locals: Vec<Stmt>,
    /// The buffers of one element through which registers go into a nest and come out of it.
    cells: Range<u32>,
}

impl SetAside {
    /// A build without the feature sets nothing aside, and needs none of the code for it.
    pub fn is_empty(&self) -> bool {
        !cfg!(feature = "restructure") || self.nests.is_empty()
    }
}

struct Nest {
    id: StmtId,
    line: u32,
    /// The statements of the first nest of its form.
    first: Range<StmtId>,
    /// Each buffer of that nest, with its own.
    buffers: Vec<(Buf, Buf)>,
}
