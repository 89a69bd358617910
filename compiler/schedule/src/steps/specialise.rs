//! Makes constants of the small sizes that decide a loop's length or a stride in it. The launch tests their values.

use super::{Rewrite, rewrite};
use crate::context::{Context, Legal, Site, require};
use crate::edit::{sizes_mut, walk_mut};
use crate::policy::MAX_CHANNELS;
use lanevm_isa::analysis::{AtomId, AtomKind, Condition, Interval, Launch, Poly, Symbols, Touch};
use lanevm_isa::{Draft, Index, Operand, Reg, RegisterKind, Scalar, Size, Stmt, StmtKind, Type};

/// A size up to this leaves a vector of 4-byte lanes, or the pair of them that most loops run, partly empty.
pub(crate) const MAX_SHORT: i64 = 16;

/// The launch-time registers that `value` is made of, with their atoms.
fn sources(symbols: &Symbols, value: &Poly, found: &mut Vec<(Reg, AtomId)>) {
    let mut pending: Vec<AtomId> = value.atoms().collect();
    // Sizes may share their parts, so the search is bounded.
    for _ in 0..64 {
        let Some(atom) = pending.pop() else { return };
        match &symbols.atoms[atom].kind {
            &AtomKind::Launch(reg) if !found.contains(&(reg, atom)) => found.push((reg, atom)),
            AtomKind::Apply(_, _, operands) => pending.extend(operands.iter().flat_map(Poly::atoms)),
            _ => {}
        }
    }
}

/// The size of the last axis, if the loop goes from row to row and uses only the first few elements of each, as in
/// `points[i, 2]`.
fn row_length<'c>(cx: &'c Context, site: Site, touch: Touch) -> Option<&'c Poly> {
    let symbols = cx.symbols();
    let [.., row, column] = &symbols.subscripts[&touch.id][..] else { return None };
    let is_first_few = symbols.atoms.range(column).within(Interval::new(0, MAX_CHANNELS as i128 - 1));
    let moves = row.atoms().any(|atom| atom == symbols.loops[&site.id()].iteration);
    symbols.shapes[touch.access.buf.0 as usize].last().filter(|_| moves && is_first_few)
}

/// The `i64` dimensions and parameters that decide the length of the loop, and those in its strides.
pub(crate) fn short_sizes(cx: &Context, site: Site) -> Vec<(Reg, AtomId)> {
    let (symbols, mut found) = (cx.symbols(), Vec::new());
    for touch in site.accesses() {
        let slope = symbols.subscripts[&touch.id].last().map(|last| last.split(symbols.loops[&site.id()].iteration).0);
        let strides = symbols.strides.get(&touch.access.buf).into_iter().flatten();
        slope
            .iter()
            .chain(strides)
            .chain(row_length(cx, site, touch))
            .for_each(|slope| sources(symbols, slope, &mut found));
    }
    if symbols.atoms.at_launch(cx.span(site.id())) {
        sources(symbols, cx.span(site.id()), &mut found);
    }
    found.retain(|&(reg, _)| cx.code[reg].ty == Type::I64 && !matches!(cx.code[reg].kind, RegisterKind::Size(_)));
    found
}

pub(super) fn specialise(cx: &mut Context, site: Site) -> Legal<Rewrite> {
    let values = if let Launch::Like(values) = cx.launch { &values[..] } else { &[] };
    let mut fixed = Vec::new();
    for (reg, atom) in short_sizes(cx, site) {
        if let Some(&value @ 1..=MAX_SHORT) = values.get(reg.0 as usize) {
            let excess = Poly::from(atom) + -i128::from(value);
            cx.conditions.push(Condition::All([excess.clone() * -1, excess].map(Condition::NotNegative).into()));
            fixed.push((reg, value));
        }
    }
    require(!fixed.is_empty(), "no size in it is known to be small")?;
    rewrite(move |editor, looped| {
        editor.fixed.extend(fixed);
        vec![editor.stmt(StmtKind::Loop(looped))]
    })
}

/// Puts the values in `fixed` in the place of their registers, throughout `code`.
pub(crate) fn substitute(code: &mut Draft, fixed: &[(Reg, i64)]) {
    let value_of = |reg: Reg| fixed.iter().find(|entry| entry.0 == reg).map(|entry| entry.1);
    sizes_mut(code).for_each(|size| in_size(size, &value_of));
    walk_mut(&mut code.body, &mut |stmt| in_statement(stmt, &value_of));
}

fn in_size(size: &mut Size, value_of: &impl Fn(Reg) -> Option<i64>) {
    match size {
        Size::Reg(reg) if let Some(value) = value_of(*reg) => *size = value.into(),
        Size::Binary(_, sides) => sides.iter_mut().for_each(|side| in_size(side, value_of)),
        _ => {}
    }
}

fn in_index(index: &mut Index, value_of: &impl Fn(Reg) -> Option<i64>) {
    let constant = &mut index.constant;
    index.terms.retain_mut(|term| {
        if let Some(value) = term.factor.and_then(value_of) {
            (term.scale, term.factor) = (term.scale.wrapping_mul(value), None);
        }
        let Some(value) = value_of(term.reg) else { return true };
        term.scale = term.scale.wrapping_mul(value);
        match term.factor.take() {
            Some(factor) => term.reg = factor,
            None => *constant = constant.wrapping_add(std::mem::take(&mut term.scale)),
        }
        term.scale != 0
    });
}

fn in_statement(stmt: &mut Stmt, value_of: &impl Fn(Reg) -> Option<i64>) {
    stmt.for_each_index(|index| in_index(index, value_of));
    for operand in stmt.operands_mut() {
        if let Operand::Reg(reg) = *operand
            && let Some(value) = value_of(reg)
        {
            *operand = Scalar::from_i64(Type::I64, value).into();
        }
    }
}
