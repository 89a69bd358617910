//! Takes the repeats out of a program.
//!
//! Nests of one form may name different variables from outside. The first nest then gets a *carrier* in the place of each,
//! which is loaded before that nest and before each repeat. The value passes through memory, so that nothing that is known
//! of one nest's variable is taken to hold for another's.

use super::form::{Names, Values, form};
use super::{Nest, SetAside};
use crate::edit::{Editor, walk_mut};
use crate::policy::MAX_RESTRUCTURED;
use lanevm_isa::analysis::outer_writes;
use lanevm_isa::{Buf, BufferKind, Draft, Reg, Register, RegisterKind, Stmt, StmtId, StmtKind};
use rustc_hash::FxHashMap;

struct Carrier {
    /// A position in [`Names::data`].
    stands_for: usize,
    reg: Reg,
    cell: Buf,
    is_written: bool,
}

/// A large program without its repeats, if it has any. The result is still to be renumbered.
pub(crate) fn set_aside(source: &Draft) -> Option<(Draft, SetAside)> {
    if source.size() <= MAX_RESTRUCTURED {
        return None;
    }
    let values = Values::of(source);
    // By top-level statement, its names and the position of the first of its form; by that position, all of that form.
    let (mut firsts, mut members) = (FxHashMap::default(), vec![Vec::new(); source.body.len()]);
    let classify = |(position, top)| {
        let (form, names) = lanevm_isa::stop::check().ok().and_then(|()| form(source, &values, top))?;
        let first: usize = *firsts.entry(form).or_insert(position);
        members[first].push(position);
        Some((names, first))
    };
    let nests: Vec<Option<(Names, usize)>> = source.body.iter().enumerate().map(classify).collect();
    drop(firsts);
    if members.iter().all(|own| own.len() <= 1) {
        return None;
    }
    let nest = |position: usize| nests[position].as_ref().filter(|own| members[own.1].len() > 1);
    let names = |position: usize| &nest(position).expect("it is one of several").0;

    let mut code = head(source, |position| nest(position).is_some_and(|own| own.1 != position));
    let (mut aside, mut body, mut carriers) = (SetAside::default(), Vec::new(), FxHashMap::default());
    let mut editor = Editor::new(&mut code);
    for (position, top) in source.body.iter().enumerate() {
        let Some(&(ref own, first)) = nest(position) else {
            let is_local = |buf: Buf| source[buf].kind == BufferKind::Local && !source.is_dynamic(buf);
            aside.locals.extend(matches!(top.kind, StmtKind::Declare(buf) if is_local(buf)).then(|| top.clone()));
            body.push(top.clone());
            continue;
        };
        editor.move_to(top);
        let carriers: &[Carrier] = carriers.entry(first).or_insert_with(|| {
            let (written, mut made) = (outer_writes(top), Vec::new());
            for (stands_for, &like) in own.data.iter().enumerate() {
                let is_same = |&other: &usize| values.first(names(other).data[stands_for]) == values.first(like);
                if !values.is_steady(like) || !members[first].iter().all(is_same) {
                    let cell = editor.local(&mut body, "cell", source[like].ty, vec![1.into()]);
                    let is_written = written.binary_search(&like).is_ok();
                    made.push(Carrier { stands_for, reg: editor.like(like), cell, is_written });
                }
            }
            made
        });
        let pass = |editor: &Editor, from: Reg, cell: Buf, to: Reg| {
            [editor.store(cell, vec![0.into()], from), editor.load(to, cell, vec![0.into()])]
        };
        body.extend(carriers.iter().flat_map(|by| pass(&editor, own.data[by.stands_for], by.cell, by.reg)));
        if position == first {
            let renamed: FxHashMap<Reg, Reg> = carriers.iter().map(|by| (own.data[by.stands_for], by.reg)).collect();
            let mut copy = [top.clone()];
            let mut rename = |reg| renamed.get(&reg).copied().unwrap_or(reg);
            walk_mut(&mut copy, &mut |stmt| stmt.map_names(&mut rename, &mut |buf| buf));
            body.extend(copy);
        } else {
            let buffers = names(first).buffers.iter().copied().zip(own.buffers.iter().copied()).collect();
            let first = source.body[first].id..source.body[first + 1].id;
            aside.nests.push(Nest { id: top.id, line: top.line, first, buffers });
        }
        // What follows a repeat is told from what precedes it by its number.
        editor.id = StmtId(top.id.0 + 1);
        let results = carriers.iter().filter(|by| by.is_written);
        body.extend(results.flat_map(|by| pass(&editor, by.reg, by.cell, own.data[by.stands_for])));
    }
    (code.body, aside.cells) = (body, source.buffers.len() as u32..code.buffers.len() as u32);
    Some((code, aside))
}

/// All of `source` but its body, and the names of the registers in the top-level statements that are `left_out`.
fn head(source: &Draft, left_out: impl Fn(usize) -> bool) -> Draft {
    let Draft { name, source: file, registers: all, buffers, decls, body } = source;
    let start = |position: usize| body.get(position).map_or(all.len(), |top: &Stmt| top.first_new.0 as usize);
    let mut registers = Vec::with_capacity(all.len());
    registers.extend_from_slice(&all[..start(0)]);
    for position in 0..body.len() {
        let own = &all[start(position)..start(position + 1)];
        if left_out(position) {
            let unnamed =
                |own: &Register| Register { name: Default::default(), ty: own.ty, kind: RegisterKind::Variable };
            registers.extend(own.iter().map(unnamed));
        } else {
            registers.extend_from_slice(own);
        }
    }
    let (name, source, buffers, decls) = (name.clone(), file.clone(), buffers.clone(), decls.clone());
    Draft { name, source, registers, buffers, decls, body: Vec::new() }
}
