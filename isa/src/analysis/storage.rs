//! Plans memory: the shape of each buffer as registers, what must be cleared, and which locals share space.

use super::LoopPlan;
use super::coverage::Uses;
use super::slots::{self, Life};
use super::symbolic::Symbols;
use crate::{Buf, BufferKind, Draft, Reg, RegisterKind, Size, SizeOp, Stmt, StmtId, StmtKind, Type, walk};
use rustc_hash::FxHashMap;

/// A size that is ready to use: a number, or an `i64` register that is fixed at launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Extent {
    Constant(i64),
    Reg(Reg),
}

/// Where a `.local` lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Home {
    /// Locals with one slot are never live together, so they can share its memory.
    pub slot: usize,
    /// Whether it is declared inside a threaded loop, so that each worker has its own. Alike for a whole slot.
    pub per_worker: bool,
    /// Whether it is declared inside a lane loop, so that each lane has its own.
    pub per_lane: bool,
}

/// How a buffer lies in memory.
#[derive(Clone, Debug)]
pub struct Layout {
    /// The buffer that owns the memory: itself, unless it is a view.
    pub root: Buf,
    /// Elements from the start of the root.
    pub offset: Extent,
    /// Row-major.
    pub shape: Vec<Extent>,
    /// Whether an `.out` or `.local` must be zeroed; if not, the program writes every element before it reads any.
    pub clear: bool,
    /// For a `.local` that is used.
    pub home: Option<Home>,
    /// For a buffer that some `TRIM` names: the register that takes the length. It starts as the first extent.
    pub trimmed: Option<Reg>,
}

/// For each root buffer, the first and last position in `block` of a statement that uses it.
fn uses(code: &Draft, block: &[Stmt]) -> FxHashMap<Buf, (usize, usize)> {
    let mut spans = FxHashMap::default();
    for (position, stmt) in block.iter().enumerate() {
        stmt.walk(&mut |inner| {
            if let Some(access) = inner.access() {
                spans.entry(code.root(access.buf)).or_insert((position, position)).1 = position;
            }
        });
    }
    spans
}

/// Moves each `.local` down to its first use, which shortens its life. Views and unused locals need no statement.
pub(super) fn sink_declarations(code: &Draft, block: &mut Vec<Stmt>) {
    block.iter_mut().flat_map(Stmt::blocks_mut).for_each(|inner| sink_declarations(code, inner));
    if !block.iter().any(|stmt| matches!(stmt.kind, StmtKind::Declare(_))) {
        return;
    }
    let spans = uses(code, block);
    let keyed = block.drain(..).enumerate().filter_map(|(position, stmt)| match stmt.kind {
        StmtKind::Declare(buf) => spans.get(&buf).map(|span| ((span.0, 0), stmt)),
        _ => Some(((position, 1), stmt)),
    });
    let mut keyed: Vec<_> = keyed.collect();
    keyed.sort_by_key(|entry| entry.0);
    block.extend(keyed.into_iter().map(|entry| entry.1));
}

/// The layout of each buffer, and the number of slots. Sizes that are not plain registers get new ones in `code`.
pub(super) fn plan(code: &mut Draft, symbols: &Symbols, loops: &FxHashMap<StmtId, LoopPlan>) -> (Vec<Layout>, usize) {
    let mut named = FxHashMap::default();
    let mut extent = |code: &mut Draft, size: Size| match (size.constant(), size) {
        (Some(value), _) => Extent::Constant(value),
        (_, Size::Reg(reg)) if code[reg].ty == Type::I64 => Extent::Reg(reg),
        (_, size) => Extent::Reg(
            *named
                .entry(size.clone())
                .or_insert_with(|| code.add_register("size", Type::I64, RegisterKind::Size(size))),
        ),
    };
    let mut layouts: Vec<Layout> = Vec::new();
    for buf in (0..code.buffers.len() as u32).map(Buf) {
        let offset = match code[buf].kind.clone() {
            BufferKind::View { of, offset } => match layouts[of.0 as usize].offset {
                Extent::Constant(0) => offset,
                Extent::Constant(base) => Size::binary(SizeOp::Add, base.into(), offset),
                Extent::Reg(base) => Size::binary(SizeOp::Add, base.into(), offset),
            },
            _ => 0.into(),
        };
        layouts.push(Layout {
            root: code.root(buf),
            offset: extent(code, offset),
            shape: code[buf].shape.clone().into_iter().map(|size| extent(code, size)).collect(),
            clear: code[buf].kind == BufferKind::Out,
            home: None,
            trimmed: None,
        });
    }
    let mut trimmed = Vec::new();
    walk(&code.body, &mut |stmt| {
        trimmed.extend(if let StmtKind::Trim { buf, .. } = stmt.kind { Some(buf) } else { None })
    });
    for buf in trimmed {
        let whole = RegisterKind::Size(code[buf].shape[0].clone());
        layouts[buf.0 as usize].trimmed.get_or_insert_with(|| code.add_register("trimmed", Type::I64, whole));
    }
    let uses = Uses::new(code);
    for (buf, layout) in (0..).map(Buf).zip(&mut layouts) {
        layout.clear = layout.clear && !uses.is_covered(symbols, buf, &code.body);
    }
    let mut homes = Homes { code, uses, symbols, loops, layouts, lives: Default::default(), clock: 0 };
    homes.block(&code.body, false, false);
    let Homes { mut layouts, lives, .. } = homes;
    let count = lives.into_iter().fold(0, |first, lives| {
        slots::share(code, lives, first, |buf, slot| {
            layouts[buf.0 as usize].home.iter_mut().for_each(|home| home.slot = slot)
        })
    });
    (layouts, count)
}

struct Homes<'a> {
    code: &'a Draft,
    uses: Uses<'a>,
    symbols: &'a Symbols,
    loops: &'a FxHashMap<StmtId, LoopPlan>,
    layouts: Vec<Layout>,
    /// Of shared locals, then of per-worker ones.
    lives: [Vec<Life>; 2],
    /// Counts statements.
    clock: usize,
}

impl Homes<'_> {
    fn block(&mut self, block: &[Stmt], per_worker: bool, per_lane: bool) {
        let declares = block.iter().any(|stmt| matches!(stmt.kind, StmtKind::Declare(_)));
        let spans = if declares { uses(self.code, block) } else { FxHashMap::default() };
        let mut ending = FxHashMap::<usize, Vec<usize>>::default();
        for (position, stmt) in block.iter().enumerate() {
            self.clock += 1;
            if let StmtKind::Declare(buf) = stmt.kind {
                let ((first, last), lives) = (spans[&buf], &mut self.lives[usize::from(per_worker)]);
                ending.entry(last).or_default().push(lives.len());
                lives.push(Life { buf, span: [self.clock; 2] });
                let layout = &mut self.layouts[buf.0 as usize];
                layout.home = Some(Home { slot: 0, per_worker, per_lane });
                layout.clear = !self.uses.is_covered(self.symbols, buf, &block[first..]);
            }
            let plan = self.loops.get(&stmt.id);
            let threaded = per_worker || plan.is_some_and(|plan| plan.threading.is_some());
            let laned = per_lane || plan.is_some_and(|plan| plan.lanes.is_some());
            stmt.blocks().for_each(|inner| self.block(inner, threaded, laned));
            for ended in ending.remove(&position).unwrap_or_default() {
                self.lives[usize::from(per_worker)][ended].span[1] = self.clock;
            }
        }
    }
}
